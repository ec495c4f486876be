"""Describes the local API in OpenAPI 3.1, from its routes and their models."""

import inspect
from collections.abc import Iterable
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from observer import VERSION
from observer.daemon import event_stream
from observer.daemon.api import Route, WithEnvironment
from relay.protocol.base import Model, Problem
from relay.protocol.commands import Command
from relay.protocol.routes import ROUTES

Schema = dict[str, Any]
_COMMANDS = {each.model_fields["type"].default: each for each in get_args(get_args(Command)[0])}
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "schema": {"type": "string"},
    "description": "The start of an id is enough, if no other has it.",
}


class Refusal(Model):
    error: Problem


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


class _Document:
    """A schema is asked for as an empty dict, and all are filled in at the end, so that they share definitions."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Schema, JsonSchemaMode, Any]] = []
        self._trimmed: list[tuple[Schema, set[str]]] = []
        self._paths: dict[str, Schema] = {}

    def schema(self, kind: Any, mode: JsonSchemaMode = "serialization") -> Schema:
        schema: Schema = {}
        self._wanted.append((schema, mode, kind))
        return schema

    def command_body(self, kind: type[BaseModel], filled: set[str]) -> Schema:
        """Without the fields that the route fills in."""
        self._trimmed.append((schema := self.schema(kind, "validation"), filled))
        return schema

    def add(self, method: str, path: str, about: str, body: Schema | None, answer: Schema) -> Schema:
        responses = {
            "200": {"description": "Done.", "content": answer},
            "default": {"description": "Refused.", "content": _json(self.schema(Refusal))},
        }
        operation: Schema = {"summary": about, "parameters": [_ID] * ("{id}" in path), "responses": responses}
        if body is not None:
            operation["requestBody"] = {"content": _json(body)}
        self._paths.setdefault(path, {})[method.lower()] = operation
        return operation

    def finish(self) -> Schema:
        adapters = [(number, mode, TypeAdapter(kind)) for number, (_, mode, kind) in enumerate(self._wanted)]
        found, shared = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")
        for number, (schema, mode, _) in enumerate(self._wanted):
            schema |= found[number, mode]
        for schema, filled in self._trimmed:
            whole = shared["$defs"][schema.pop("$ref").rpartition("/")[2]]
            fields = {name: field for name, field in whole["properties"].items() if name not in filled}
            fields |= WithEnvironment.model_json_schema()["properties"]
            schema |= whole | {
                "properties": fields,
                "required": [n for n in whole.get("required", ()) if n in fields],
            }
        info = {"title": "Pulse's local API", "version": VERSION, "description": "Served on observer.sock."}
        return {
            "openapi": "3.1.0",
            "info": info,
            "paths": self._paths,
            "components": {"schemas": shared["$defs"]},
        }


def _add_commands(document: _Document) -> None:
    results = list(dict.fromkeys(each.Result for each in _COMMANDS.values()))
    answer = _json({"anyOf": list(map(document.schema, results))})
    operation = document.add(
        "POST", "/api/command", "Any command.", document.schema(Command, "validation"), answer
    )
    operation["x-results"] = {name: document.schema(each.Result) for name, each in _COMMANDS.items()}
    for method, path, name, id_field in ROUTES:
        kind = _COMMANDS[name]
        body = document.command_body(kind, {"type", id_field or ""}) if method == "POST" else None
        document.add(method, path, f"The command `{name}`.", body, _json(document.schema(kind.Result)))


def _add_stream(document: _Document, route: Route, about: str) -> None:
    messages = {name: document.schema(kind) for name, kind in event_stream.MESSAGES.items()}
    answer = {"text/event-stream": {"schema": {"type": "string"}, "x-events": messages}}
    document.add(route.method, route.path, about, None, answer)["parameters"] = [
        {"name": name, "in": "query", "schema": schema}
        for name, schema in event_stream.Follow.model_json_schema()["properties"].items()
    ]


def describe(routes: Iterable[Route]) -> Schema:
    """It blocks. A route's summary is its handler's docstring, and its answer the type that the handler returns."""
    document = _Document()
    _add_commands(document)
    for route in (route for route in routes if route.is_public):
        about = (inspect.getdoc(route.handler) or "").replace("\n", " ")
        if route.takes is event_stream.Follow:
            _add_stream(document, route, about)
        else:
            body = document.schema(route.takes, "validation") if route.takes else None
            answer = document.schema(get_type_hints(route.handler)["return"])
            document.add(route.method, route.path, about, body, _json(answer))
    return document.finish()
