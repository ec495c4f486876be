"""JSON-RPC with a Codex app-server: over a private one's stdio, or over the shared daemon's socket."""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from observer.agents.drivers import child
from observer.agents.drivers.child import REQUEST_SECONDS, AgentExited, ErrorReply, Payload, at, parse
from observer.agents.drivers.driver import Driver
from observer.system import processes
from relay.protocol.errors import PulseError

T = TypeVar("T")

# Reading pauses while this many messages wait, unless a call needs its reply, which may be behind them.
PAUSE_AT = 100
MAX_WAITING = 20_000


class Message(Payload):
    """Codex's request ids overlap ours, so only `method` tells its request from its reply."""

    id: int | str | None = None
    method: Any = None
    params: Any = None
    thread_id: Any = at("params.threadId", None)
    result: Any = None
    error: Any = None
    error_message: Any = at("error.message", "no reason given")


class Rpc:
    def __init__(
        self,
        driver: Driver,
        send: Callable[[dict[str, Any]], Awaitable[None]],
        receive: Callable[[], Awaitable[object]],
        service_pid: int | None = None,
    ) -> None:
        self._send = send
        self.service_pid = service_pid
        self._ids = itertools.count(1)
        self._calls: dict[object, asyncio.Future[Message]] = {}
        # The last place is for the None that marks the end.
        self.waiting: asyncio.Queue[Message | None] = asyncio.Queue(MAX_WAITING + 1)
        self._unpause = asyncio.Event()
        self._reader = driver.start_task(self._read(receive))
        self._failure: Exception = AgentExited("Codex")

    async def _read(self, receive: Callable[[], Awaitable[object]]) -> None:
        try:
            while (value := await receive()) is not None:
                with child.skip_unreadable():
                    self._route(parse(Message, value, "JSON-RPC"))
                while self.waiting.qsize() >= PAUSE_AT and not self._calls:
                    self._unpause.clear()
                    await self._unpause.wait()
        except Exception as error:
            if not isinstance(error, OSError):
                self._failure = error
        self.waiting.put_nowait(None)

    def _route(self, message: Message) -> None:
        if message.method is None:
            if call := self._calls.pop(message.id, None):
                call.set_result(message)
        elif self.waiting.qsize() < MAX_WAITING:
            self.waiting.put_nowait(message)
        else:
            raise PulseError("busy", "Codex sent messages faster than Pulse could read them.")

    async def next(self) -> Message:
        """Returns the server's next notification or request."""
        self._unpause.set()
        if message := await self.waiting.get():
            return message
        raise self._failure

    async def send(self, **message: object) -> None:
        if self._reader.done():
            raise self._failure
        try:
            await self._send(message)
        except OSError:
            raise AgentExited("Codex") from None

    async def call(self, method: str, **params: object) -> object:
        number = next(self._ids)
        reply = self._calls[number] = asyncio.get_running_loop().create_future()
        self._unpause.set()
        try:
            await self.send(id=number, method=method, params=params)
            either: list[asyncio.Future[Any]] = [reply, self._reader]
            if not (await asyncio.wait(either, timeout=REQUEST_SECONDS, return_when="FIRST_COMPLETED"))[0]:
                raise PulseError("failed", f"Codex did not answer {method} in {REQUEST_SECONDS} seconds.")
        finally:
            self._calls.pop(number, None)
        if not reply.done():
            raise self._failure
        if reply.result().error is not None:
            raise ErrorReply("failed", f"Codex refused: {reply.result().error_message}")
        return reply.result().result

    async def fetch(self, shape: type[T], method: str, **params: object) -> T:
        return parse(shape, await self.call(method, **params), method)


async def start(driver: Driver, arguments: list[str]) -> Rpc:
    process = child.spawn(driver.config, "app-server", *arguments)
    lines = child.JsonLines(*await driver.stack.enter_async_context(process))
    return Rpc(driver, lines.send, lines.receive)


async def join(driver: Driver, path: str) -> Rpc:
    # Imported late: a private server has no use for aiohttp, which would double the size of the driver's process.
    import aiohttp

    # The link's own path may be too long for a socket address.
    connector = aiohttp.UnixConnector(await asyncio.to_thread(os.path.realpath, path))
    http = await driver.stack.enter_async_context(aiohttp.ClientSession(connector=connector))
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            socket = await http.ws_connect(
                "http://localhost/",
                max_msg_size=child.MAX_MESSAGE_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
    except (aiohttp.ClientError, OSError):
        raise AgentExited("Codex") from None
    driver.stack.push_async_callback(socket.close)

    async def receive() -> object:
        async for frame in socket:
            with child.skip_unreadable():
                if frame.type is aiohttp.WSMsgType.TEXT:
                    return child.decode(frame.data.encode())
        return None

    return Rpc(driver, socket.send_json, receive, processes.peer_pid(socket.get_extra_info("socket")))
