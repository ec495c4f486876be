"""A session that a person runs: what Pulse can do for it, and how its processes leave. It all runs in a transaction."""

from observer.agents.adapter import Controller, Probe
from observer.agents.claude import command_line, modes
from observer.agents.claude.payloads import Hook
from observer.agents.claude.recorder import Recorder
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.workers.manager import Exit
from relay.protocol.state import Capabilities, Config

# How long a session that is moving to the background waits for its new process.
MOVE_SECONDS = 20
# A session whose process is unknown is taken to have ended after this much silence.
FORGOTTEN_SECONDS = 24 * 3600
_VANISHED = (
    "Claude Code exited in the middle of its work, and Pulse did not see why. "
    "Its commands may still run; stopping the session ends them."
)
_LOCKED = dict.fromkeys(
    ("model", "permission_mode", "effort", "max_turns", "system_prompt"),
    "Update this in the terminal where it runs.",
)


def capabilities(session: Session) -> Capabilities:
    lifecycle = session.lifecycle
    has_desk = any(each.id and (each.attended or each.has_host) for each in lifecycle.processes)
    return Capabilities(
        message="turn" if lifecycle.has_terminal else "note",
        interrupt=True,
        terminal=lifecycle.has_terminal,
        take_over=has_desk or lifecycle.has_terminal,
        locked=_LOCKED,
    )


def config_after(session: Session) -> Config:
    """For a headless agent that goes on from the desk. A model or mode from before the desk had it is out of date."""
    mode = modes.kept(session.view.permission_mode)
    return session.view.config.model_copy(update={"model": None, "permission_mode": mode})


class Departures:
    def __init__(self, controller: Controller, recorder: Recorder) -> None:
        self._controller, self._store, self._session = controller, controller.store, controller.session
        self._recorder = recorder

    def _is_moving(self) -> bool:
        move = self._recorder.state.move
        return bool(move and not move.done and abs(self._session.clock() - move.at) < MOVE_SECONDS)

    def take_session_end(self, hook: Hook, pid: int) -> None:
        session, private = self._session, self._session.private
        process = session.lifecycle.process(pid)
        self._recorder.end_failed_turn(pid)
        if private.typed:
            # It may have been the `/clear` or `/exit` that ends the session.
            session.inbox.acknowledge(private.typed[0])
        if hook.reason in ("clear", "resume") and not private.worker:
            self._recorder.state.cleared_jobs, private.jobs = private.jobs, {}
            session.inbox.stall("The conversation was cleared")
        if not (self._is_moving() or (process.in_worker if process else private.worker)):
            self.leave(life.ProcessExited(pid) if pid else life.Closed(), pid)

    def review(self, probe: Probe, ended: Exit | None) -> None:
        session = self._session
        if self._is_moving():
            return
        if ended and session.private.worker:
            if ended.status != 0 and not session.lifecycle.is_stopped:
                session.apply(life.Failed(ended.describe(self._controller.adapter.label)))
            self.leave(life.WorkerChanged("none"))
        for process in session.lifecycle.processes:
            if process.id in probe.gone and not process.in_worker:
                # One that leaves in good order says so with a hook.
                self._recorder.end_missed_turn(process.pid)
                was_at_work = session.lifecycle.is_busy or session.view.jobs
                if was_at_work and len(session.lifecycle.processes) == 1 and not session.lifecycle.is_stopped:
                    session.apply(life.Failed(_VANISHED))
                self.leave(life.ProcessExited(process.pid), process.pid)
        unknown = session.lifecycle.live and not (session.lifecycle.process_ids or session.private.worker)
        if unknown and session.clock() - session.updated_at > FORGOTTEN_SECONDS:
            self.leave(life.Closed())
        if session.lifecycle.live:
            # Those in the journal may be an earlier version's.
            session.view.capabilities = capabilities(session)

    def leave(self, event: life.Event, pid: int = 0) -> None:
        session = self._session
        self._recorder.finish_turn(pid)
        session.apply(event)
        if session.lifecycle.live:
            session.view.capabilities = capabilities(session)
        else:
            self._recorder.wind_down()
            # A message now resumes it, headless.
            session.view.config = config_after(session)
            session.view.capabilities = (
                Capabilities() if session.view.demo else command_line.capabilities(self._store)
            )
        self._store.after_commit(self._controller.wake)
