"""Prints the JSON Schema from which the commander's TypeScript types are generated."""

import json
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from relay.protocol import commands, devices, envelopes, packing, pairing, state

# Described as they are sent: with every field present.
MESSAGES: tuple[type[BaseModel], ...] = (
    commands.Reply,
    devices.Assertion,
    devices.Push,
    envelopes.BatchEnvelope,
    envelopes.CommandEnvelope,
    envelopes.DeviceAuth,
    envelopes.Join,
    envelopes.PairEnvelope,
    envelopes.PairingAuth,
    envelopes.Presence,
    envelopes.Replay,
    envelopes.StateEnvelope,
    pairing.PairGrant,
    pairing.PairRequest,
    state.Machine,
)


class Generator(GenerateJsonSchema):
    """Leaves out what would make json-schema-to-typescript declare a new type for each field."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def record(title: str, properties: dict[str, JsonSchemaValue]) -> JsonSchemaValue:
    return {"title": title, "type": "object", "properties": properties, "required": list(properties)}


def schema() -> JsonSchemaValue:
    """`Commands` and `Results` map a command's `type` to what it takes and to what it answers."""
    union = get_args(commands.Command)[0]
    by_type = {command.model_fields["type"].default: command for command in get_args(union)}
    answers = [command.Result for command in by_type.values()]
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(c, "validation") for c in by_type.values()]
    models += [(model, "serialization") for model in dict.fromkeys([*MESSAGES, *answers])]
    refs, shared = models_json_schema(models, schema_generator=Generator)
    for name, definition in shared["$defs"].items():
        definition["title"] = name.removesuffix("-Output").replace("-", "")
        for field in definition["properties"].values():
            # Any keyword beside a reference would get its type declared a second time.
            if "$ref" in field:
                field.pop("description", None)
    parts = {
        "commands": record("Commands", {kind: refs[c, "validation"] for kind, c in by_type.items()}),
        "results": record("Results", {kind: refs[c.Result, "serialization"] for kind, c in by_type.items()}),
        "message": {"anyOf": [refs[model, "serialization"] for model in MESSAGES]},
    }
    return record("Wire", parts) | shared


if __name__ == "__main__":
    print(json.dumps(schema() | {"x-dictionary": packing.DICTIONARY}, indent=2))
