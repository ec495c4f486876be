"""An OpenCode server: a private one with Pulse's gate in it, or the shared service."""

import asyncio
import base64
import contextlib
import json
import os
import secrets
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import aiohttp
import psutil

from observer.agents.drivers import child
from observer.agents.drivers.child import REQUEST_SECONDS, AgentExited, ErrorReply, decode, parse
from observer.agents.drivers.driver import Driver
from observer.agents.drivers.protocol import BRIDGE_SECONDS
from observer.agents.opencode.messages import Event, McpServer, ServiceFile
from observer.model.tool_names import BRIDGE_NAMES
from observer.system.text import one_line
from relay.protocol.errors import PulseError

# Of two that start at once on a new or outdated database, both migrate it and one exits. So it gets another try.
START_PAUSES = (0, 1)

T = TypeVar("T")

TESTED = (2, 2)


class Server:
    def __init__(self, stack: contextlib.AsyncExitStack, url: str, password: str, pid: int | None) -> None:
        login = base64.b64encode(f"opencode:{password}".encode()).decode()
        self._http = aiohttp.ClientSession(url, headers={"Authorization": f"Basic {login}"})
        self.service_pid = pid
        stack.push_async_callback(self._http.close)

    async def call(self, method: str, path: str, body: object = None, **query: str) -> object:
        """Returns the reply's `data`. The query's `directory` names the project that is meant."""
        query = {
            "location[directory]" if name == "directory" else name: value for name, value in query.items()
        }
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                while True:
                    response = await self._http.request(method, f"/api/{path}", json=body, params=query)
                    raw = await response.read()
                    # OpenCode answers 503 if a project's plugins take more than a few seconds to load.
                    if (method, response.status) != ("GET", HTTPStatus.SERVICE_UNAVAILABLE):
                        break
                    await asyncio.sleep(0.2)
        except TimeoutError:
            raise PulseError("failed", f"OpenCode did not answer in {REQUEST_SECONDS} seconds.") from None
        except aiohttp.ClientError:
            raise AgentExited("OpenCode") from None
        if response.status >= 400:
            reason = f"status {response.status}"
            with contextlib.suppress(child.UnreadableMessage):
                reason = decode(raw).get("message", reason)
            raise ErrorReply("failed", f"OpenCode refused: {reason}")
        return decode(raw).get("data") if raw else None

    async def get(self, shape: type[T], path: str, **query: str) -> T:
        return parse(shape, await self.call("GET", path, **query), path)

    async def add_bridge(self, command: list[str], directory: str) -> None:
        """Not through the configuration, where it would replace a server of the user's that has its name."""
        config = {
            "type": "local",
            "command": command,
            "codemode": False,
            "protocol": "auto",
            "timeout": {"execution": BRIDGE_SECONDS * 1000},
        }
        with contextlib.suppress(ErrorReply), child.skip_unreadable():
            taken = {each.name for each in await self.get(list[McpServer], "mcp", directory=directory)}
            for name in [name for name in BRIDGE_NAMES if name not in taken][:1]:
                await self.call("PUT", f"experimental/mcp/{name}", {"config": config}, directory=directory)

    async def subscribe(self, *types: str) -> AsyncIterator[Event]:
        """Once this returns, no later event is missed. No types means all."""
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                response = await self._http.get(
                    "/api/event",
                    params=[("types", kind) for kind in types],
                    timeout=aiohttp.ClientTimeout(total=None),
                )
                if response.status != 200:
                    raise ErrorReply(
                        "failed", f"OpenCode refused to send its events, with status {response.status}."
                    )
                events = _events(response)
                await anext(events)
        except (TimeoutError, aiohttp.ClientError):
            raise AgentExited("OpenCode") from None
        return events


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Event]:
    with contextlib.suppress(aiohttp.ClientError):
        while line := await response.content.readline(max_line_length=child.MAX_MESSAGE_BYTES):
            if line.startswith(b"data:"):
                with child.skip_unreadable():
                    yield parse(Event, decode(line.removeprefix(b"data:")), "event")
    raise AgentExited("OpenCode")


def _check_version(driver: Driver, stated: str) -> None:
    # Version 1 has another API altogether.
    if child.version_in(stated)[:1] == (1,):
        raise PulseError(
            "conflict",
            f"Pulse needs OpenCode 2, and this one says `{one_line(stated, 60)}`. "
            "OpenCode 1 works as an ACP agent: name it in Pulse's agents.toml.",
        )
    driver.note_version(stated, TESTED)


def _config_with_gate() -> str:
    try:
        config = decode((os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}").encode())
        plugins = parse(list[object], config.get("plugins", []), "plugins")
    except child.UnreadableMessage:
        why = "OPENCODE_CONFIG_CONTENT is not a plain JSON object, so Pulse cannot add its gate to it."
        raise PulseError("invalid", why) from None
    return json.dumps({**config, "plugins": [*plugins, str(Path(__file__).with_name("gate_plugin"))]})


async def start(driver: Driver) -> Server:
    """With `--stdio`, the server prints its address and lives only as long as its input is open."""
    _check_version(driver, await child.read_version(driver.config))
    password = secrets.token_urlsafe(32)
    env = {"OPENCODE_SERVER_PASSWORD": password, "OPENCODE_CONFIG_CONTENT": _config_with_gate()}
    if driver.config.asked:
        # A folder's plugins and MCP servers run past the gate, and the asker may have written them.
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    arguments = ("serve", "--stdio", "--hostname", "127.0.0.1", "--port", "0")
    for pause in START_PAUSES:
        await asyncio.sleep(pause)
        output, _ = await driver.stack.enter_async_context(child.spawn(driver.config, *arguments, env=env))
        try:
            line = await asyncio.wait_for(output.readline(), REQUEST_SECONDS)
        except TimeoutError:
            raise PulseError("failed", f"OpenCode did not start in {REQUEST_SECONDS} seconds.") from None
        if line:
            driver.start_task(_discard(output))
            return Server(driver.stack, parse(str, decode(line).get("url"), "address"), password, None)
    raise AgentExited("OpenCode")


async def _discard(output: asyncio.StreamReader) -> None:
    while await output.read(1 << 16):
        pass


async def join(driver: Driver, path: str) -> Server:
    try:
        fields = decode(await asyncio.to_thread(Path(path).read_bytes))
    except (OSError, child.UnreadableMessage):
        raise AgentExited("OpenCode") from None
    service = parse(ServiceFile, fields, "service.json")
    # The file outlives its service, whose port may since have gone to another program.
    if not await asyncio.to_thread(psutil.pid_exists, service.pid):
        raise AgentExited("OpenCode")
    _check_version(driver, service.version)
    return Server(driver.stack, service.url, service.password, service.pid)
