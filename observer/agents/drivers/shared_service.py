"""Sessions that the user starts: they live in the agent's shared service, which the observer joins."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator, Callable

from observer.agents.adapter import Controller
from observer.agents.drivers import driver, protocol
from observer.agents.drivers.codec import DriverCodec
from observer.agents.runner import HeadlessRunner
from observer.model import lifecycle as life
from observer.workers.pipe import GATHER_SECONDS, Line
from relay.protocol.errors import PulseError

LOOK_SECONDS = 2
# A service that could not be joined is tried again after this long, or as soon as its file changes.
RETRY_SECONDS = 30
CONFIRM_SECONDS = 3600
# A connection that falls this far behind, either way, is given up.
MAX_QUEUED = 10_000


class ServiceRunner(HeadlessRunner[protocol.AgentEvent]):
    """In place of a worker, it has a driver in this process, with its own connection to the service."""

    def __init__(
        self, controller: Controller, codec: DriverCodec, config: Callable[[], protocol.DriverConfig]
    ) -> None:
        super().__init__(controller, codec)
        self._driver_codec = codec
        self._config = config
        self._connection: asyncio.Task[None] | None = None
        self._events: list[protocol.AgentEvent] = []
        self._commands: asyncio.Queue[bytes] = asyncio.Queue(MAX_QUEUED)
        self._driver: driver.Driver | None = None
        self._joined = asyncio.Event()

    async def joined(self) -> driver.Driver:
        """Waits until the driver has opened the session."""
        await self._joined.wait()
        assert self._driver
        return self._driver

    async def poll(self) -> None:
        session, codec = self._session, self._driver_codec
        if self._connection is None:
            config = self._config()
            agent = self._driver = await asyncio.to_thread(driver.create, config, self._receive)
            codec.joining()
            self._connection = self._controller.tasks.start(
                agent.run(lambda: agent.serve(self._each_command()))
            )
        await self._answer_waiting()
        self._extend_leases()
        lost = self._connection.done()
        events, self._events = self._events, []
        if events:
            encode = lambda: [Line(json.dumps(event.model_dump()).encode(), 0) for event in events]  # noqa: E731
            await self._take(await asyncio.to_thread(encode))
        if lost:
            with self._store.best_effort():
                failure, codec.state.failure = codec.state.failure, None
                refusal = failure.why if failure and not failure.crashed else ""
                why = refusal or f"{codec.label}'s service has stopped."
                session.inbox.fail(session.inbox.messages, why)
                if refusal or session.lifecycle.working:
                    session.apply(life.Failed(why))
                self.release(life.Closed("Pulse lost the agent's service"))

    def _extend_leases(self) -> None:
        """The agent keeps a message until its step ends, and a step may wait for the user all night."""
        session = self._session
        for lease in [each.lease for each in session.inbox.leased() if self._driver_codec.state.running]:
            if lease and lease.until and lease.until - session.clock() < CONFIRM_SECONDS / 2:
                with self._store.best_effort():
                    for message in session.inbox.leased(lease.key):
                        message.lease = lease.model_copy(update={"until": self._lease_deadline()})

    async def _each_command(self) -> AsyncIterator[protocol.DriverCommand]:
        while True:
            yield protocol.COMMANDS.validate_json(await self._commands.get())

    def _receive(self, event: protocol.AgentEvent) -> None:
        if not self._events:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._controller.wake)
        self._events.append(event)
        if isinstance(event, protocol.Opened):
            self._joined.set()
        if len(self._events) > MAX_QUEUED and self._connection:
            self._connection.cancel()

    def _write(self, data: bytes) -> None:
        self._store.after_commit(lambda: self._commands.put_nowait(data))

    def close(self) -> None:
        self.release(life.Closed("the session is idle"))

    def release(self, closed: life.Closed) -> None:
        """The service is only left. Its turn goes on."""
        self._driver_codec.state.running = False
        self._session.apply(closed)
        self._store.after_commit(self._leave)

    def _leave(self) -> None:
        self._joined.clear()
        if self._connection:
            self._connection.cancel()
        self._connection, self._events, self._commands = None, [], asyncio.Queue(MAX_QUEUED)

    async def halt(self) -> None:
        with self._store.best_effort():
            self.interrupt()

    async def deliver(self) -> None:
        if self._connection and self._driver_codec.catch_up is None:
            await super().deliver()

    def _is_connected(self) -> bool:
        return True

    def _idle_since(self) -> float:
        return max(self._session.updated_at, self._driver_codec.joined_at)

    def _lease_deadline(self) -> float:
        return self._session.clock() + CONFIRM_SECONDS


class ServiceWatcher:
    """Finds the service by its file, and hears which of its sessions start a turn."""

    def __init__(
        self,
        config: Callable[[], protocol.DriverConfig],
        found: Callable[[str, str], None],
        is_known: Callable[[str], bool],
    ) -> None:
        self._config = config
        self._found = found
        self._is_known = is_known
        self._watched_until = time.time()
        self.connected = False
        self.problem = ""

    def _stamp(self) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            stat = os.stat(self._config().service or "")
            return stat.st_ino, stat.st_mtime_ns
        return None

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        tried, retry_at = None, 0.0
        while True:
            stamp = await asyncio.to_thread(self._stamp)
            if stamp is None:
                self.problem = ""
            elif stamp != tried or clock() > retry_at:
                tried, retry_at = stamp, clock() + RETRY_SECONDS
                await self._watch(service_started_at=stamp[1] / 1e9)
            await asyncio.sleep(LOOK_SECONDS)

    async def _watch(self, service_started_at: float) -> None:
        agent = await asyncio.to_thread(driver.create, self._config(), self._note)
        # The first terminal starts the service, and its first turn may be over before the service is found.
        unwatched_since = max(service_started_at, self._watched_until)

        def was_missed(session_id: str, ended_at: float) -> bool:
            return ended_at >= unwatched_since and not self._is_known(session_id)

        async def watch() -> None:
            self.connected, self.problem = True, ""
            await agent.watch(self._found, was_missed)

        try:
            await agent.run(watch)
        finally:
            if self.connected:
                self.connected, self._watched_until = False, time.time()

    async def locate(self, session_id: str) -> tuple[str, str] | None:
        """It has a connection of its own, since a first call may come before the watcher has found the service."""
        events: list[protocol.AgentEvent] = []
        agent, found = await asyncio.to_thread(driver.create, self._config(), events.append), None

        async def locate() -> None:
            nonlocal found
            found = await agent.locate(session_id)

        await agent.run(locate)
        for event in events:
            if isinstance(event, protocol.Failed) and not event.crashed:
                raise PulseError("failed", event.why.rstrip("."))
        return found

    def _note(self, event: protocol.AgentEvent) -> None:
        # A service that has stopped leaves its file behind, which is nobody's problem.
        if isinstance(event, protocol.Failed):
            self.problem = "" if event.crashed else event.why
