"""Builds a relay from its settings: the routes, the Socket.IO server and the background tasks."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine

from aiohttp import web
from aiohttp.typedefs import Handler

from relay import auth, limits, rest, serving, static
from relay.command_proxy import CommandProxy
from relay.connections import Connections
from relay.counters import Counters
from relay.protocol.envelopes import MAX_FRAME
from relay.protocol.errors import PulseError
from relay.registry import MemoryRegistry, Registry
from relay.settings import RelaySettings
from relay.socket_handlers import SocketHandlers
from relay.transport.routing import Routing
from relay.transport.websocket import PeerSockets, create_server

log = logging.getLogger(__name__)

# How long a stopping relay waits for the answers to commands that it has passed on.
DRAIN_SECONDS = 2
FLUSH_SECONDS = 0.05
_MACHINE_ID = re.compile(r"[A-Za-z0-9_-]{43}")


class Relay:
    registry: Registry
    routing: Routing

    def __init__(self, settings: RelaySettings, clock: Callable[[], float] = time.time) -> None:
        self._origins = settings.origins
        self._background_tasks: list[Callable[[], Coroutine[None, None, None]]] = [self._sweep]
        self._cleanup = contextlib.AsyncExitStack()
        self._stopping = False
        self.counters = Counters()
        self.sockets = PeerSockets(settings.max_mb_per_second * 1e6, self.counters)
        self.connections = Connections(self.sockets, settings.max_sockets)
        if settings.redis_url:
            self._use_redis(settings.redis_url.get_secret_value(), clock)
        else:
            self.registry, self.routing = MemoryRegistry(settings.max_held_mb * 1_000_000, clock), Routing()
        self._sio = create_server(self.routing, self.sockets)
        self.commands = CommandProxy(self._sio, self.registry)
        token = settings.auth_token.get_secret_value()
        SocketHandlers(self._sio, self.registry, self.commands, self.connections, self.counters, token)

        self.app = web.Application(
            middlewares=[serving.refusals, self._check_origin], client_max_size=MAX_FRAME
        )
        self.app.cleanup_ctx.append(self._lifetime)
        self.app.router.add_get("/socket.io/", self._open_socket, allow_head=False)
        self.app.router.add_get("/health", self._health)
        rest.add_routes(self.app, self.commands, self.registry)
        static.add_routes(self.app)

    def _use_redis(self, url: str, clock: Callable[[], float]) -> None:
        try:
            from relay import redis_registry
            from relay.transport import redis_routing
        except ModuleNotFoundError:
            raise PulseError(
                "failed", "REDIS_URL needs Pulse's `redis` extra: pip install '.[redis]'"
            ) from None
        try:
            redis = redis_routing.connect(url)
        except ValueError:
            raise PulseError(
                "invalid", "REDIS_URL must look like redis://host:6379, for Valkey too"
            ) from None
        routing = redis_routing.RedisRouting(redis, lambda: self.sockets.close_all("deaf"))
        self.registry, self.routing = redis_registry.RedisRegistry(redis, clock), routing
        self._background_tasks.append(routing.run)
        self._cleanup.push_async_callback(redis.aclose)

    @web.middleware
    async def _check_origin(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin, is_allowed = request.headers.get("Origin"), False
        try:
            auth.check_host(request.host, self._origins)
            if origin is not None and not auth.is_known_origin(origin, request.host, self._origins):
                await self._check_guest(request)
            is_allowed = True
            response = _preflight() if request.method == "OPTIONS" else await handler(request)
        except PulseError as error:
            self.counters.refusals[error.code] += 1
            response = serving.refusal(error)
        if origin and is_allowed and not response.prepared:
            response.headers["Access-Control-Allow-Origin"] = origin
        return response

    async def _check_guest(self, request: web.Request) -> None:
        """Another machine's app may call if it names a machine of this relay, whose id no passing site knows."""
        machine = request.query.get("machine", "")
        if not (_MACHINE_ID.fullmatch(machine) and await self.registry.status(machine)):
            raise PulseError(
                "forbidden",
                "That origin is not allowed: name a machine of this relay, or add it to ALLOWED_ORIGINS",
            )

    def _check_ready(self) -> None:
        if self._stopping:
            raise PulseError("offline", "The relay is shutting down")
        if not self.routing.is_ready:
            raise PulseError("offline", "Redis connection lost. The relay is reconnecting")

    async def _health(self, _: web.Request) -> web.Response:
        self._check_ready()
        return web.json_response({"status": "ok"})

    async def _open_socket(self, request: web.Request) -> web.StreamResponse:
        self._check_ready()
        asked = (request.query.get("EIO"), request.query.get("transport"), request.query.get("sid"))
        if asked != ("4", "websocket", None) or not web.WebSocketResponse().can_prepare(request):
            raise PulseError(
                "invalid",
                "Use Socket.IO 4 over a WebSocket. A proxy in front must forward the Upgrade header",
            )
        response: web.StreamResponse = await self._sio.handle_request(request)
        return response

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(limits.ANSWER_SECONDS)
            self.registry.sweep()
            self.routing.sweep()

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        async with self._cleanup, asyncio.TaskGroup() as group:
            tasks = [group.create_task(run()) for run in self._background_tasks]
            yield
            await self._sio.shutdown()
            for task in tasks:
                task.cancel()

    async def stop(self) -> None:
        """Lets commands finish, then closes every socket. Call it while the app still serves."""
        log.info("stopping")
        self._stopping = True
        await self.commands.drain(DRAIN_SECONDS)
        # The last answers pass through Socket.IO's tasks and Engine.IO's queues before they are written.
        await asyncio.sleep(FLUSH_SECONDS)
        await self.sockets.close_all("stopping")


def _preflight() -> web.Response:
    allowed = "Authorization, Content-Type, Pulse-Command"
    return web.Response(headers={"Access-Control-Allow-Headers": allowed, "Access-Control-Max-Age": "600"})
