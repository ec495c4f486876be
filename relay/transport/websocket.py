"""The WebSockets under Engine.IO, whose own driver bounds neither what a peer sends nor what it leaves unread.

A peer that sends too fast is read more slowly, and TCP passes the delay back to it. Sending never waits, so a
slow phone holds nobody up; once too much lies unread it is disconnected, and catches up by cursor when it returns.
"""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import socketio
from aiohttp import WSCloseCode, WSMsgType, web

from relay import limits
from relay.counters import Counters
from relay.protocol.envelopes import MAX_FRAME
from relay.transport import packets
from relay.transport.routing import Routing

log = logging.getLogger(__name__)

# The key of a socket's `PeerSocket` in its Socket.IO environ.
ENVIRON_KEY = "pulse.socket"
CLOSE_SECONDS = 1
_LARGE_FRAME = 32_000
_NOOP = "6"

# By cause. The causes are also the labels of the `pulse_hang_ups_total` metric.
_CLOSE_REASONS = {
    "malformed": (WSCloseCode.PROTOCOL_ERROR, "Not a Socket.IO text packet for the default namespace"),
    "stranger": (WSCloseCode.POLICY_VIOLATION, "Authentication timed out, or too much was sent before it"),
    "deaf": (WSCloseCode.TRY_AGAIN_LATER, "Redis connection lost"),
    "stopping": (WSCloseCode.GOING_AWAY, "The relay is shutting down"),
}


class PeerSocket:
    """One WebSocket, with the methods that Engine.IO calls on its driver."""

    def __init__(self, sockets: "PeerSockets", serve: Callable[["PeerSocket"], Awaitable[None]]) -> None:
        self._sockets = sockets
        self._serve = serve
        self._rate_limit = limits.TokenBucket(sockets.bytes_per_second)
        self._unauthenticated_bytes = 0
        self._last_size = 0
        self.wants_packed = False
        self._transport: asyncio.Transport | None = None
        # Ciphertext hardly compresses, and zlib would cost each socket 300 kB.
        self._websocket = web.WebSocketResponse(
            compress=False, autoping=False, max_msg_size=MAX_FRAME, writer_limit=sys.maxsize
        )

    async def __call__(self, environ: dict[str, Any]) -> web.StreamResponse:
        request: web.Request = environ["aiohttp.request"]
        self._transport = request.transport
        environ[ENVIRON_KEY] = self
        try:
            await self._websocket.prepare(request)
        except ConnectionError:
            return web.Response(status=400)
        self._sockets.add(self)
        try:
            await self._serve(self)
        finally:
            self._sockets.remove(self)
        return self._websocket

    async def wait(self) -> str | None:
        """The next packet, or None once the socket has closed."""
        if self._last_size > _LARGE_FRAME:
            # Engine.IO keeps two copies of a packet until the next one comes.
            self._last_size = 0
            return _NOOP
        while True:
            if delay := self._rate_limit.delay(time.monotonic()):
                self._sockets.counters.throttled_seconds += delay
                await asyncio.sleep(delay)
            deadline = self._sockets.unauthenticated.get(self)
            try:
                message = await self._websocket.receive(deadline and max(deadline - time.monotonic(), 0.001))
            except TimeoutError:
                await self.close_for("stranger")
                return None
            if not isinstance(message.data, str | bytes | bytearray):
                return None
            size = self._last_size = len(message.data)
            self._sockets.counters.frames_received += 1
            self._sockets.counters.bytes_received += size
            self.charge(size)
            if deadline:
                self._unauthenticated_bytes += max(size, limits.FRAME_WEIGHT)
            if self._unauthenticated_bytes > limits.UNAUTHENTICATED_BYTES:
                await self.close_for("stranger")
                return None
            if isinstance(message.data, str) and packets.SUPPORTED.match(message.data):
                return message.data
            if message.type is WSMsgType.PING and not isinstance(message.data, str):
                await self._websocket.pong(bytes(message.data))
                self._sockets.watch_backlog(self)
            elif message.type is not WSMsgType.PONG:
                await self.close_for("malformed")
                return None

    async def send(self, text: str) -> None:
        text = packets.with_one_body(text, self.wants_packed)
        await self._websocket.send_str(text)
        self._sockets.counters.bytes_sent += len(text)
        self._sockets.watch_backlog(self)

    async def close(self, code: int = WSCloseCode.OK, reason: str = "") -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._websocket.close(code=code, message=reason.encode())
        # A closed transport would keep unread output for as long as the peer stays.
        if self.backlog() and self._transport:
            self._transport.abort()

    def charge(self, size: int) -> None:
        self._rate_limit.charge(size, time.monotonic())

    def backlog(self) -> int:
        return self._transport.get_write_buffer_size() if self._transport else 0

    async def close_for(self, cause: str) -> None:
        """Closes the connection, and tells the peer why."""
        self._sockets.counters.disconnects[cause] += 1
        await self.close(*_CLOSE_REASONS[cause])

    def drop(self, cause: str) -> None:
        """Drops the connection with no closing handshake, for a peer that is not reading anyway."""
        self._sockets.counters.disconnects[cause] += 1
        self._sockets.remove(self)
        if self._transport:
            self._transport.abort()


class PeerSockets:
    def __init__(self, bytes_per_second: float, counters: Counters) -> None:
        self.bytes_per_second = bytes_per_second
        self.counters = counters
        self.open: set[PeerSocket] = set()
        self.unauthenticated: dict[PeerSocket, float] = {}
        """Each socket with its deadline to authenticate, oldest first."""
        self._lagging: set[PeerSocket] = set()

    def driver(self, serve: Callable[[PeerSocket], Awaitable[None]], _engine: object) -> PeerSocket:
        return PeerSocket(self, serve)

    def add(self, socket: PeerSocket) -> None:
        self.open.add(socket)
        self.mark_unauthenticated(socket)

    def remove(self, socket: PeerSocket) -> None:
        self.open.discard(socket)
        self._lagging.discard(socket)
        self.unauthenticated.pop(socket, None)

    def mark_authenticated(self, socket: PeerSocket) -> None:
        self.unauthenticated.pop(socket, None)

    def mark_unauthenticated(self, socket: PeerSocket) -> None:
        if socket in self.open:
            self.unauthenticated[socket] = time.monotonic() + limits.UNAUTHENTICATED_SECONDS
        # The oldest socket is dropped. Refusing the newest would let idle sockets lock everyone out.
        if len(self.unauthenticated) > limits.UNAUTHENTICATED_SOCKETS:
            next(iter(self.unauthenticated)).drop("crowded")

    def watch_backlog(self, socket: PeerSocket) -> None:
        if not socket.backlog() or socket not in self.open:
            return
        sizes = {each: size for each in (*self._lagging, socket) if (size := each.backlog())}
        self._lagging = set(sizes)
        worst = max(sizes, key=sizes.__getitem__)
        if sizes[worst] > limits.BACKLOG_BYTES or sum(sizes.values()) > limits.TOTAL_BACKLOG_BYTES:
            log.warning("disconnected a slow reader", extra={"unread": sizes[worst]})
            worst.drop("slow")

    async def close_all(self, cause: str) -> None:
        await asyncio.gather(*(socket.close_for(cause) for socket in self.open))


def create_server(routing: Routing, sockets: PeerSockets) -> socketio.AsyncServer:
    # Below this level both libraries log what peers send.
    library_log = logging.getLogger("socketio")
    library_log.setLevel(logging.ERROR)
    sio = socketio.AsyncServer(
        routing,
        async_mode="aiohttp",
        transports=["websocket"],
        serializer=packets.Packet,
        max_http_buffer_size=MAX_FRAME,
        # The relay checks origins itself, because Engine.IO's own check trusts the Host header.
        cors_allowed_origins=[],
        logger=library_log,
        engineio_logger=library_log,
    )
    # Engine.IO has no public way to set options on its WebSockets.
    sio.eio._async = {**sio.eio._async, "websocket": sockets.driver}
    return sio
