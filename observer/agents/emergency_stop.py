"""The emergency stop. A session shows `stopped` only once its turn and its commands have ended."""

import asyncio
import logging
from collections.abc import Callable, Collection
from functools import partial
from typing import Literal
from weakref import WeakSet

from observer.agents.adapter import Controller, ProcessSearch, failure_text
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.system import census
from observer.system.lineage import Lineage
from observer.system.tasks import Tasks
from observer.system.terminate import terminate

log = logging.getLogger(__name__)

RETRY_SECONDS = 3
_SESSION_VARIABLES = ("_SESSION_ID", "PULSE_SESSION", "PULSE_TERMINAL")


def _session_ids_in_use() -> set[str]:
    environments = census.environments().values()
    return {
        value for each in environments for name, value in each.items() if name.endswith(_SESSION_VARIABLES)
    }


def _finds(session: Session, only_work: bool) -> Literal["work", "plans", "nothing"]:
    view = session.view
    if not session.lifecycle.live:
        return "plans" if session.has_plans else "nothing"
    is_at_rest = view.state in ("idle", "failed", "blocked", "stopped") and not session.lifecycle.is_busy
    has_more = view.jobs or session.open_cards or session.private.inbox or session.has_plans
    return "nothing" if only_work and is_at_rest and not has_more else "work"


class EmergencyStop:
    def __init__(
        self, store: Store, tasks: Tasks, controller_of: Callable[[Session], Controller], lineage: Lineage
    ) -> None:
        self._store = store
        self._tasks = tasks
        self._controller_of = controller_of
        self._lineage = lineage
        self._sweeps: dict[Session, asyncio.Task[float | None]] = {}
        self._hit: WeakSet[Session] = WeakSet()

    def stop(
        self, sessions: Collection[Session], by: str, device: str | None, only_work: bool = False
    ) -> None:
        """Runs in a transaction. Whatever fails for one session, the others are stopped and its commands ended.

        With `only_work`, a session in which nothing runs keeps its state and its agent. The stop holds there too.
        """
        for session in self._with_asked(sessions):
            request = life.StopRequested(by, device, _finds(session, only_work))
            self._hit.discard(session)
            again = session.view.state == "stopping" and not session.lifecycle.resume_after_stop
            try:
                with self._store.best_effort():
                    session.apply(request)
            except Exception:
                log.exception("could not record the stop of session %s", session.id)
                session.apply(request, effects=False)
            self._store.after_commit(partial(self._start, session, again))

    def _with_asked(self, sessions: Collection[Session]) -> list[Session]:
        return list(dict.fromkeys([*sessions, *self._store.asked_by(*sessions)]))

    async def wait(self, sessions: Collection[Session]) -> set[Session]:
        """Until their commands have ended. Returns the sessions that had any."""
        if sweeps := [self._sweeps[each] for each in self._with_asked(sessions) if each in self._sweeps]:
            await asyncio.wait(sweeps)
        return {session for session in sessions if session in self._hit}

    async def end_leftovers(self) -> list[Session]:
        """Ends the commands that have outlived their sessions. They carry the session's id in their environment."""
        names = await census.search(lambda: _session_ids_in_use() | self._lineage.sessions())
        found = (self._store.find(name) for name in names)
        ended = [session for session in found if session and not session.lifecycle.live]
        for session in ended:
            self._start(session, again=None)
        return ended

    def review(self) -> None:
        """A call that slipped past the gate may start late, so the last sweep comes after the turn."""
        stopping = [session for session in self._store.loaded() if session.lifecycle.stop == "stopping"]
        self._sweeps = {
            each: sweep for each, sweep in self._sweeps.items() if each in stopping or not sweep.done()
        }
        for session in stopping:
            if (sweep := self._sweeps.get(session)) is None:
                self._start(session, again=False)
            elif sweep.done():
                failed_at = sweep.result()
                if (
                    abs(session.clock() - failed_at) >= RETRY_SECONDS
                    if failed_at
                    else session.lifecycle.is_settled
                ):
                    self._start(session, again=None)

    def _start(self, session: Session, again: bool | None) -> None:
        self._sweeps[session] = self._tasks.start(self._try_sweep(session, again))

    async def _try_sweep(self, session: Session, again: bool | None) -> float | None:
        """Returns the time, if it failed."""
        try:
            await self._sweep(session, again)
        except Exception as error:
            log.exception("could not end the commands of session %s", session.id)
            with self._store.best_effort():
                session.apply(
                    life.CommandsEnded(False, f"{failure_text(error)}. It keeps trying to end the commands.")
                )
            return session.clock()
        return None

    def _search(self, controller: Controller) -> ProcessSearch:
        session, commands = controller.session, controller.search_commands()
        return lambda: commands() | self._lineage.strays(session.id, session.lifecycle.process_ids)

    async def _sweep(self, session: Session, again: bool | None) -> None:
        """With `again` None, the agent has been halted already."""
        controller, before = self._controller_of(session), session.lifecycle
        try:
            search = self._search(controller)
            # Listed first: once the agent has been interrupted, its children may lose their parent.
            if found := await census.search(search):
                self._hit.add(session)
                with self._store.best_effort():
                    session.apply(life.StopTookEffect())
        finally:
            halts = again is not None and not session.lifecycle.stop_is_idle
            halting = self._tasks.start(controller.halt(bool(again))) if halts else None

        def is_resumed() -> bool:
            return session.lifecycle.live and not session.lifecycle.is_stopped

        survivors = await terminate(lambda: found if is_resumed() else found | search())
        if halting:
            await asyncio.wait([halting])
            await controller.refresh()
        if session.lifecycle.stopped_at == before.stopped_at:
            problem = f"Pulse could not kill these processes: {', '.join(map(str, survivors[:20]))}."
            with self._store.best_effort():
                session.apply(life.CommandsEnded(before.is_settled, problem if survivors else ""))
            if (
                session.lifecycle.stop == "stopping"
                and session.lifecycle.is_settled
                and not before.is_settled
            ):
                await self._sweep(session, None)
        controller.wake()
