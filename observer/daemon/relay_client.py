"""The one outbound connection, to the relay."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import socketio
from pydantic import ValidationError

from observer.commands.dispatch import Dispatcher
from observer.daemon.outbox import Outbox
from observer.devices.keyring import Keyring
from observer.launch import Launch
from observer.system import tls
from observer.system.tasks import wait_for_event
from relay.protocol import crypto
from relay.protocol.envelopes import MachineAuth, PairEnvelope, Register, RoutedCommand, frames
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 15
ACK_SECONDS = 10
# Changes that nobody waits on gather for this long, and then travel as one batch.
GATHER_SECONDS = 0.08
FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 3


class RelayClient:
    def __init__(self, launch: Launch, keyring: Keyring, dispatcher: Dispatcher, outbox: Outbox) -> None:
        self._launch = launch
        self._keyring = keyring
        self._dispatcher = dispatcher
        self.outbox = outbox
        self.problem = "Not connected yet"
        self.refused = False
        self.on_lost: Callable[[], None] = lambda: None
        self._retry = asyncio.Event()
        self._idle = asyncio.Event()

    def retry_now(self) -> None:
        self._retry.set()

    async def drain(self) -> None:
        """Gives the last changes a moment to leave, before the observer exits."""
        if self.outbox.connected:
            self._idle.clear()
            self.outbox.ready.set()
            await wait_for_event(self._idle, 1)

    async def run(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            self._retry.clear()
            try:
                await self._connection()
            except (socketio.exceptions.SocketIOError, OSError, PulseError, TimeoutError) as error:
                problem = str(error) or "The relay stopped answering"
                if problem != self.problem:
                    log.warning("relay: %s", problem)
                self.problem = problem
            pause = FIRST_RETRY_SECONDS if self.outbox.connected else min(pause * 1.5, LAST_RETRY_SECONDS)
            if self.outbox.connected:
                self.on_lost()
            self.outbox.connected = False
            await wait_for_event(self._retry, pause * random.uniform(0.7, 1))

    async def _connection(self) -> None:
        keyring, launch = self._keyring, self._launch
        unreachable = f"Cannot reach {launch.relay_url}"

        async def name_certificate_fault(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            """Socket.IO reports every failure to connect in the same words."""
            try:
                return await send(request)
            except aiohttp.ClientConnectorCertificateError as error:
                raise PulseError("offline", f"{unreachable}: {tls.certificate_fault(error)}") from None

        async with aiohttp.ClientSession(
            # The user's proxy applies to a relay elsewhere, never to the one on this machine.
            trust_env=launch.way_in == "relay",
            connector=tls.connector() if launch.way_in == "relay" else None,
            middlewares=[name_certificate_fault],
        ) as http:
            sio = socketio.AsyncClient(reconnection=False, handle_sigint=False, http_session=http)
            refusals: list[Any] = []
            lost = asyncio.Event()
            sio.on("connect_error", refusals.append)
            sio.on("disconnect", lambda _reason: lost.set())
            sio.on("relay:pair", _answering(self._pair))
            sio.on("relay:command", _answering(self._command))

            def credentials() -> dict[str, Any]:
                proof = keyring.sign(crypto.context("connect", sio.eio.sid))
                return MachineAuth(machine=keyring.machine, token=launch.token, proof=proof).model_dump()

            try:
                await sio.connect(
                    launch.relay_url, auth=credentials, transports=["websocket"], wait_timeout=ACK_SECONDS
                )
            except socketio.exceptions.ConnectionError:
                self.refused = any(
                    isinstance(r, dict) and r.get("data", {}).get("code") == "unauthorized" for r in refusals
                )
                said = [refusal.get("message") for refusal in refusals if isinstance(refusal, dict)]
                raise PulseError("offline", str(said[0])[:300] if said else unreachable) from None
            sending, ending = asyncio.create_task(self._send(sio)), asyncio.create_task(lost.wait())
            try:
                await asyncio.wait([sending, ending], return_when=asyncio.FIRST_COMPLETED)
                if sending.done():
                    sending.result()
                raise PulseError("offline", "The relay closed the connection")
            finally:
                sending.cancel()
                ending.cancel()
                await asyncio.gather(sending, ending, return_exceptions=True)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(sio.eio.disconnect(abort=True), 1)

    async def _send(self, sio: socketio.AsyncClient) -> None:
        """One frame at a time, each acknowledged: that keeps order, and whatever gathers meanwhile is a batch."""

        clock = asyncio.get_running_loop().time
        sent_at = clock()

        async def send(event: str, data: object = None) -> None:
            nonlocal sent_at
            sent_at = clock()
            match await sio.call(event, data, timeout=ACK_SECONDS):
                case {"error": {"message": message}}:
                    raise PulseError("failed", f"The relay refused {event}: {message!s:.300}")

        outbox, epoch = self.outbox, None
        while True:
            keys = self._keyring.keys
            if epoch != keys.epoch:
                epoch = keys.epoch
                await send("observer:register", Register(revoked=keys.revoked[-10_000:]).model_dump())
                outbox.start_afresh()
                self.problem = ""
            outbox.ready.clear()
            outbox.urgent.clear()
            batches, states = await outbox.take_batches(), await outbox.take_states()
            await asyncio.gather(
                _in_order(send, "observer:conversation_message", list(frames(batches))),
                _in_order(send, "observer:event", list(frames(states))),
            )
            if not outbox.ready.is_set():
                self._idle.set()
            await wait_for_event(outbox.ready, sent_at + HEARTBEAT_SECONDS - clock())
            if clock() - sent_at >= HEARTBEAT_SECONDS:
                await send("observer:heartbeat")
            await wait_for_event(outbox.urgent, GATHER_SECONDS)

    async def _pair(self, data: Any) -> str:
        return self._keyring.pair(PairEnvelope.model_validate(data), time.time())

    async def _command(self, data: Any) -> str:
        return await self._dispatcher.run_sealed(RoutedCommand.model_validate(data))


async def _in_order(send: Callable[[str, object], Awaitable[None]], event: str, parts: list[Any]) -> None:
    for part in parts:
        await send(event, part)


def _answering(handler: Callable[[Any], Awaitable[str]]) -> Callable[[Any], Awaitable[Any]]:
    async def answer(data: Any) -> Any:
        try:
            return {"body": await handler(data)}
        except ValidationError as error:
            return PulseError.invalid("The envelope", error).as_json()
        except PulseError as error:
            return error.as_json()

    return answer
