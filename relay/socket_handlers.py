"""The Socket.IO side: authenticates sockets and passes envelopes between a machine and its devices."""

import contextlib
import logging
import sys
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import socketio
from pydantic import FailFast, TypeAdapter, ValidationError

from relay import auth, limits
from relay.command_proxy import CommandProxy
from relay.connections import Connection, Connections
from relay.counters import Counters
from relay.protocol import crypto
from relay.protocol.envelopes import (
    Auth,
    BatchEnvelope,
    DeviceAuth,
    Join,
    MachineAuth,
    PairEnvelope,
    Presence,
    Register,
    Replay,
    RoutedCommand,
    SocketEnvelope,
    StateEnvelope,
)
from relay.protocol.errors import PulseError
from relay.registry import Batch, MachineStatus, Registry, StoredState, after_cursor, without_held
from relay.transport import packets
from relay.transport.routing import Routing
from relay.transport.websocket import ENVIRON_KEY, PeerSocket

log = logging.getLogger(__name__)

# Observers send a heartbeat every 15 seconds.
SILENT_SECONDS = 40
# Cards queue behind a replay, so past this a device on a slow link pages instead. It counts both bodies.
PACKED_REPLAY_BYTES = 40_000

_AUTH: TypeAdapter[Auth] = TypeAdapter(Auth)
_STATE, _BATCH = TypeAdapter(StateEnvelope), TypeAdapter(BatchEnvelope)

EventHandler = Callable[[Connection, Any], Awaitable[Any]]


def _presence(status: MachineStatus) -> Presence:
    online = status.address is not None and status.silent_for < SILENT_SECONDS
    return Presence(online=online, silent_for=status.silent_for)


def _in_order(handler: EventHandler) -> EventHandler:
    async def handle(connection: Connection, data: Any) -> Any:
        if connection.queued >= limits.QUEUED_EVENTS:
            raise PulseError(
                "busy", "Too many events are unacknowledged. Wait for acknowledgements before sending more"
            )
        connection.queued += 1
        try:
            async with connection.lock:
                return await handler(connection, data)
        finally:
            connection.queued -= 1

    return handle


class SocketHandlers:
    def __init__(
        self,
        sio: socketio.AsyncServer,
        registry: Registry,
        commands: CommandProxy,
        connections: Connections,
        counters: Counters,
        token: str,
    ) -> None:
        self._sio = sio
        self._routing: Routing = sio.manager
        self._registry = registry
        self._commands = commands
        self._connections = connections
        self._counters = counters
        self._token = token
        self._routing.on_change = self._machine_changed
        sio.on("connect", self._connect)
        sio.on("disconnect", self._disconnect)
        sio.on(packets.UNREADABLE, self._unreadable)
        sio.on("*", self._unknown)
        states, batches = (
            Annotated[list[StateEnvelope], FailFast()],
            Annotated[list[BatchEnvelope], FailFast()],
        )
        self._on("observer:register", "machine", Register, _in_order(self._register))
        self._on("observer:heartbeat", "machine", Any, _in_order(self._heartbeat))
        self._on("observer:event", "machine", states, _in_order(self._states))
        self._on("observer:conversation_message", "machine", batches, _in_order(self._batches))
        self._on("commander:pair", "pairing", PairEnvelope, self._pair)
        self._on("commander:connect", "device", Join, _in_order(self._join))
        self._on("commander:ping", "device", Any, _in_order(self._ping))
        for name in ("approve", "new_task", "emergency_stop", "command"):
            self._on(f"commander:{name}", "device", SocketEnvelope, self._command)

    def _on(self, event: str, role: str, shape: Any, handler: EventHandler) -> None:
        adapter = TypeAdapter(shape)

        async def checked(sid: str, data: Any = None, *_: Any) -> Any:
            try:
                connection = self._connections.by_sid.get(sid)
                if connection is None or connection.auth.role != role:
                    raise PulseError("forbidden", f"Only a {role} socket may send {event}")
                return await handler(connection, adapter.validate_python(data)) or {}
            except ValidationError as error:
                return self._refuse(PulseError.invalid(f"The {event} event", error))
            except PulseError as error:
                return self._refuse(error)

        self._sio.on(event, checked)

    def _refuse(self, error: PulseError) -> dict[str, dict[str, str]]:
        self._counters.refusals[error.code] += 1
        return error.as_json()

    async def _unreadable(self, _sid: str, cause: Any = "", *_: Any) -> Any:
        return self._refuse(PulseError("invalid", f"The relay cannot read the frame: {cause!s:.200}"))

    async def _unknown(self, *_: Any) -> Any:
        return self._refuse(PulseError("invalid", "The relay does not know that event"))

    async def _connect(self, sid: str, environ: Any = None, credentials: Any = None, *_: Any) -> Any:
        # Socket.IO also hands events named `connect` and `disconnect` to these two handlers.
        if not self._routing.is_pre_connected(sid, "/"):
            return await self._unknown()
        try:
            await self._authenticate(sid, environ[ENVIRON_KEY], credentials)
        except PulseError as error:
            await self._remove(sid)
            problem = self._refuse(error)["error"]
            raise socketio.exceptions.ConnectionRefusedError(error.message, problem) from None
        return None

    async def _authenticate(self, sid: str, socket: PeerSocket, credentials: Any) -> None:
        try:
            peer = _AUTH.validate_python(credentials)
        except ValidationError:
            raise PulseError("unauthorized", "Credentials are missing or malformed") from None
        challenge = crypto.context("connect", self._routing.eio_sid_from_sid(sid, "/"))
        connection = Connection(sid, f"{self._routing.host_id}/{sid}", peer, socket)
        if isinstance(peer, MachineAuth):
            auth.check_machine(peer, self._token, challenge)
            self._connections.add(connection)
            await self._sio.enter_room(sid, connection.address)
            return
        if isinstance(peer, DeviceAuth):
            auth.check_permit(peer)
            auth.check_proof(peer, challenge)
        await self._commands.status(peer.machine, connection.device)
        self._connections.add(connection)
        if isinstance(peer, DeviceAuth):
            socket.wants_packed = peer.packed
            if peer.listens:
                await self._sio.enter_room(sid, peer.machine)
            await self._routing.follow(peer.machine)
            # A revocation may have been announced before this relay listened for it.
            await self._commands.status(peer.machine, connection.device)

    async def _disconnect(self, sid: str, *_: Any) -> Any:
        if self._routing.is_connected(sid, "/"):
            return await self._unknown()
        return await self._remove(sid)

    async def _remove(self, sid: str) -> None:
        connection = self._connections.remove(sid)
        if connection is None:
            return
        # Without Redis the change cannot be announced. Devices then see the machine's heartbeat stop.
        with contextlib.suppress(PulseError):
            if connection.device and not self._connections.devices(connection.machine):
                await self._routing.unfollow(connection.machine)
            if connection.auth.role == "machine":
                async with connection.lock:
                    if await self._registry.leave(connection.machine, connection.address):
                        log.info("machine left", extra={"machine": connection.machine[:8]})
                        await self._routing.announce(connection.machine)

    async def _machine_changed(self, machine: str) -> None:
        """Runs on every relay that has a device of this machine."""
        for connection in self._connections.devices(machine):
            status = await self._registry.status(machine, connection.device)
            if status and status.revoked:
                await self._sio.disconnect(connection.sid, ignore_queue=True)
        if status := await self._registry.status(machine):
            await self._sio.emit("machine:presence", _presence(status), to=machine, ignore_queue=True)
            self._commands.fail_stale(machine, status.address)

    async def _register(self, connection: Connection, register: Register) -> None:
        await self._registry.register(connection.machine, connection.address, register.revoked)
        log.info("machine registered", extra={"machine": connection.machine[:8]})
        await self._routing.announce(connection.machine)

    async def _heartbeat(self, connection: Connection, _: Any) -> None:
        await self._registry.put_states(connection.machine, connection.address, [])

    async def _states(self, connection: Connection, envelopes: list[StateEnvelope]) -> None:
        states = [
            StoredState(f"{each.kind}/{each.key}", _STATE.dump_json(each), each.keep) for each in envelopes
        ]
        await self._registry.put_states(connection.machine, connection.address, states)
        await self._send_states(states, connection.machine)

    async def _send_states(self, states: list[StoredState], to: str, *, local: bool = False) -> None:
        # Cards go first, so that the index which names them never arrives alone.
        for event, cards in (("approval:request", True), ("session:state", False)):
            for frame in packets.json_lists(s.json for s in states if s.name.startswith("card/") == cards):
                await self._sio.emit(event, frame, to=to, ignore_queue=local)

    async def _batches(self, connection: Connection, envelopes: list[BatchEnvelope]) -> None:
        now = self._registry.clock()
        batches = [Batch(sys.intern(e.session), e.first, e.last, _BATCH.dump_json(e), now) for e in envelopes]
        await self._registry.put_batches(connection.machine, connection.address, batches)
        for session, group in _by_session(batches).items():
            await self._send_batches(group, f"{connection.machine}/{session}")

    async def _send_batches(self, batches: list[Batch], to: str, *, local: bool = False) -> None:
        for frame in packets.json_lists(batch.json for batch in batches):
            await self._sio.emit("conversation:message", frame, to=to, ignore_queue=local)

    async def _join(self, connection: Connection, join: Join) -> Presence:
        machine, sid = connection.machine, connection.sid
        status = await self._commands.status(machine, connection.device)
        if not self._routing.is_connected(sid, "/"):
            return _presence(status)
        # Rooms first: a batch that arrives meanwhile then comes twice, rather than not at all.
        for session in connection.sessions - join.cursors.keys():
            await self._sio.leave_room(sid, f"{machine}/{session}")
        for session in join.cursors:
            await self._sio.enter_room(sid, f"{machine}/{session}")
        connection.sessions = set(join.cursors)
        states = await self._registry.states(machine) if join.state else []
        held = await self._registry.batches(machine) if join.cursors else []
        sessions = _by_session(held)
        replays = {
            name: after_cursor(sessions.get(name, []), cursor) for name, cursor in join.cursors.items()
        }
        if connection.socket.wants_packed:
            replays = {
                name: replay if _is_short(replay[0]) else ([], True) for name, replay in replays.items()
            }
        # One small frame asked for all of this. What is only scanned costs far less than what is sent.
        connection.socket.charge(
            sum(len(each.json) for each in states)
            + sum(each.weight for batches, _ in replays.values() for each in batches)
            + sum(each.weight for each in held) // limits.UNSENT_DISCOUNT
        )
        await self._send_states(without_held(states, join.held), sid, local=True)
        for session, (batches, gap) in replays.items():
            await self._send_batches(batches, sid, local=True)
            await self._sio.emit(
                "session:replay", Replay(session=session, gap=gap), to=sid, ignore_queue=True
            )
        return _presence(status)

    async def _ping(self, connection: Connection, _: Any) -> Presence:
        return _presence(await self._commands.status(connection.machine, connection.device))

    async def _pair(self, connection: Connection, envelope: PairEnvelope) -> Any:
        return await self._commands.pair(connection.machine, envelope)

    async def _command(self, connection: Connection, envelope: SocketEnvelope) -> Any:
        assert isinstance(connection.auth, DeviceAuth)
        answer = await self._commands.command(connection.auth, RoutedCommand(envelope=envelope))
        if envelope.at_most is not None and len(answer["body"]) > envelope.at_most:
            raise PulseError("too_large", f"The answer is longer than {envelope.at_most:,} bytes")
        return answer


def _is_short(batches: list[Batch]) -> bool:
    return sum(len(batch.json) for batch in batches) <= PACKED_REPLAY_BYTES


def _by_session(batches: list[Batch]) -> dict[str, list[Batch]]:
    sessions: dict[str, list[Batch]] = {}
    for batch in batches:
        sessions.setdefault(batch.session, []).append(batch)
    return sessions
