"""The REST API on the observer's socket, in plain JSON."""

import asyncio
import contextlib
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel, TypeAdapter, ValidationError

from observer.agents.adapter import failure_text
from observer.agents.claude.controller import HeldReply
from observer.agents.claude.mail import Caller
from observer.agents.claude.payloads import MAX_PAYLOAD, Hook, printed
from observer.agents.registry import Agents
from observer.commands import short_ids
from observer.commands.dispatch import Dispatcher, Sender
from observer.daemon.hook_spool import HookSpool
from observer.journal.store import Store
from observer.model.approval import COMMAND_LINE
from observer.model.session import Session
from observer.system import processes
from observer.system.processes import ProcessId
from relay.protocol.commands import Command
from relay.protocol.errors import HTTP_STATUS, PulseError
from relay.protocol.routes import ROUTES

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.5
# A script that asks just after an agent has exited should find the summary of its task.
ENDING_SECONDS = 0.5
LOCAL = Sender(COMMAND_LINE)
_COMMAND: TypeAdapter[Command] = TypeAdapter(Command)

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    id: str
    """From the path."""
    pid: int
    """The caller's."""
    http: web.Request

    def read(self, kind: type[M]) -> M:
        try:
            return kind.model_validate(self.body)
        except ValidationError as error:
            raise PulseError.invalid("The request", error) from None


@dataclass(frozen=True)
class Route:
    """A route for clients on this machine that is not a command."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[object]]
    agents_may_call: bool = False
    takes: type[BaseModel] | None = None
    """What the handler reads from the request."""
    is_public: bool = True
    """False for what only Pulse's own programs call. It is left out of the OpenAPI description."""


class WithEnvironment(BaseModel):
    environment: dict[str, str] | None = None


def _respond(value: object, status: int = 200) -> web.Response:
    return web.Response(
        text=json.dumps(value, default=BaseModel.model_dump) + "\n",
        status=status,
        content_type="application/json",
    )


def _caller_pid(request: web.Request) -> int:
    if request.transport is None:
        raise ConnectionError
    return processes.peer_pid(request.transport.get_extra_info("socket"))


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if (request.content_length or 0) > MAX_PAYLOAD:
            # The sender writes it all before it reads the answer.
            while await request.content.readany():
                pass
            raise web.HTTPRequestEntityTooLarge(MAX_PAYLOAD, 0)
        return await handler(request)
    except PulseError as refusal:
        error = refusal
    except web.HTTPRequestEntityTooLarge:
        error = PulseError("too_large", f"A request is limited to {MAX_PAYLOAD:,} bytes")
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        error = PulseError("not_found", "There is no such route. docs/API.md lists them")
    except ConnectionError:
        error = PulseError("invalid", "The caller has gone")
    except Exception as fault:
        log.exception("%s %s failed", request.method, request.path)
        error = PulseError("failed", failure_text(fault))
    return _respond(error.as_json(), HTTP_STATUS[error.code])


async def is_agents_process(store: Store, agents: Agents, pid: int) -> bool:
    family = await asyncio.to_thread(
        lambda: {p.pid: processes.environment(p) for p in processes.ancestors(pid)}
    )
    # A caller that has already exited cannot be cleared.
    return (
        not family
        or any(process.pid in family for session in store.live() for process in session.lifecycle.process_ids)
        or any(
            adapter.started(variables)
            for adapter in agents.adapters.values()
            for variables in family.values()
        )
    )


async def own_session(store: Store, pid: int) -> Session:
    """The session of the agent that the process descends from."""
    ancestors = await asyncio.to_thread(processes.ancestors, pid)
    by_pid = {process.pid: each for each in store.live() for process in each.lifecycle.process_ids}
    for process in (process for process in ancestors if process.pid in by_pid):
        return by_pid[process.pid]
    raise PulseError("not_found", "Pulse is not watching this session. The user can run `pulse doctor`")


class Api:
    def __init__(
        self,
        store: Store,
        agents: Agents,
        dispatcher: Dispatcher,
        spool: HookSpool,
        routes: list[Route],
        is_on: Callable[[], bool],
    ) -> None:
        self._store = store
        self._agents = agents
        self._dispatcher = dispatcher
        self._spool = spool
        self._is_on = is_on
        self.routes = routes
        self.app = web.Application(middlewares=[_errors_as_json], client_max_size=MAX_PAYLOAD)
        self.app.router.add_post("/api/hook", self._hook)
        commands = [
            Route(method, path, partial(self._command, kind, id_field), agents_may_call=True)
            for method, path, kind, id_field in (("POST", "/api/command", None, None), *ROUTES)
        ]
        for route in (*commands, *routes):
            self.app.router.add_route(route.method, route.path, partial(self._handle, route))

    async def _refuse_agents(self, pid: int) -> None:
        if await is_agents_process(self._store, self._agents, pid):
            raise PulseError(
                "forbidden", "An agent that Pulse watches cannot do this. Use a terminal of your own"
            )

    async def _handle(self, route: Route, http: web.Request) -> web.StreamResponse:
        try:
            body = json.loads(await http.read() or b"{}")
        except (ValueError, RecursionError) as error:
            raise PulseError("invalid", f"The body is not JSON ({error})") from None
        if not isinstance(body, dict):
            raise PulseError("invalid", "The body must be a JSON object")
        request = Request(body, http.match_info.get("id", ""), _caller_pid(http), http)
        await self._spool.take_all()
        await self._agents.checkpoints.await_endings(ENDING_SECONDS)
        if not route.agents_may_call:
            await self._refuse_agents(request.pid)
        answer = await route.handler(request)
        return answer if isinstance(answer, web.StreamResponse) else _respond(answer)

    async def _command(self, kind: str | None, id_field: str | None, request: Request) -> object:
        sender = replace(LOCAL, environment=request.read(WithEnvironment).environment)
        fields = {name: value for name, value in request.body.items() if name != "environment"}
        fields |= ({"type": kind} if kind else {}) | ({id_field: request.id} if id_field else {})
        for name, value in fields.items():
            fields[name] = short_ids.expand(self._store, name, value) if isinstance(value, str) else value
        try:
            command = _COMMAND.validate_python(fields)
        except ValidationError as error:
            raise PulseError.invalid("The command", error) from None
        if not self._dispatcher.specs[type(command)].agents_may_send:
            await self._refuse_agents(request.pid)
        return (await self._dispatcher.run(command, sender)).model_dump()

    async def _hook(self, request: web.Request) -> web.StreamResponse:
        """A reply ends in a newline. Before it, a held call gets a space every so often."""
        headers, raw, pid = request.headers, await request.read(), _caller_pid(request)
        if not self._is_on():
            return web.Response(body=printed({}))
        named, waiter, hooks = (
            headers.get("Pulse-Agent-Pid", ""),
            "Pulse-Wait" in headers,
            self._agents.claude.hooks,
        )
        agent_pid, key = (
            int(named) if named.isdecimal() else 0,
            headers.get("Pulse-Hook", "")[:64] or secrets.token_hex(12),
        )
        if "Pulse-Codex" in headers:
            reply = await self._agents.codex.take_hook(f"hook:{key}", raw)
            return await _hold(request, reply, HEARTBEAT_SECONDS) if reply else web.Response(body=printed({}))
        parsing = asyncio.to_thread(lambda: (Hook.parse(raw), ProcessId.of(pid)))
        (hook, process), _ = await asyncio.gather(parsing, self._spool.take(agent_pid))
        caller = Caller(key, process, agent_pid, headers.get("Pulse-Attended") == "1")
        output = await (self._spool.reply_to(key) or hooks.take(hook, caller, waiter=waiter))
        if not isinstance(output, dict):
            return await _hold(request, output, None if waiter else HEARTBEAT_SECONDS)
        carries_mail = "additionalContext" in output.get("hookSpecificOutput", {})
        return web.Response(
            body=printed(output),
            content_type="application/json",
            headers={"Pulse-Mail": "1"} if carries_mail else {},
        )


async def _hold(request: web.Request, reply: HeldReply, heartbeat: float | None) -> web.StreamResponse:
    output, response = (
        asyncio.create_task(reply),
        web.StreamResponse(headers={"Content-Type": "application/json"}),
    )
    try:
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while not output.done():
                await response.write(b" ")
                await asyncio.wait([output], timeout=heartbeat)
            await response.write(printed(output.result()))
        return response
    finally:
        output.cancel()
