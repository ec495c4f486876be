"""Moves a session between the desk and a headless agent. The old process has gone before the new one starts."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator

from observer.agents.adapter import Controller
from observer.agents.registry import Agents
from observer.commands.dispatch import Deferred, Effect, Sender
from observer.commands.sessions import SessionCommands, is_active
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.system import census, processes
from observer.system.terminate import Escalation, terminate
from observer.system.text import content_hash, one_line
from observer.workers.manager import Workers
from observer.workers.terminal import OpenedTerminal, TerminalRequest
from relay.protocol import commands, results, state
from relay.protocol.base import Model
from relay.protocol.errors import PulseError

# An agent saves its cost and runs the user's last hooks as it exits.
_CLOSE: Escalation = ((0, signal.SIGTERM), (8, signal.SIGKILL))


class ResumeRequest(TerminalRequest):
    """`POST /api/resume`."""

    argv: list[str] = []
    cwd: str = ""
    session: str
    confirm: str = ""


class ResumeQuestion(Model):
    """Ask again with `confirm`, once the user has agreed that these end."""

    ends: list[str]
    confirm: str


class ResumeCommand(Model):
    """For the caller to run."""

    command: list[str]
    cwd: str
    environment: dict[str, str]


def _check_idle(controller: Controller) -> None:
    if controller.is_changing_hands:
        raise PulseError("conflict", "This session is being handed over already")
    if controller.must_let_go and is_active(controller.session):
        raise PulseError(
            "conflict", "This session is working, or waits for an answer. Let it finish, or interrupt it"
        )


class HandoverCommands:
    def __init__(self, store: Store, agents: Agents, workers: Workers, sessions: SessionCommands) -> None:
        self._store = store
        self._agents = agents
        self._workers = workers
        self._sessions = sessions

    async def _foresee(self, controller: Controller) -> results.HandoverPlan:
        session = controller.session
        await controller.refresh()
        _check_idle(controller)
        await self._sessions.checked_folder(session.view.cwd, from_device=False)
        if controller.must_let_go and session.lifecycle.origin == "observed":
            self._workers.check_room()
        ends = await controller.foresee_handover()
        for job in session.view.jobs if controller.must_let_go else ():
            what = "schedule" if job.kind == "schedule" else "background job"
            ends.append(f"A {what} ends: {one_line(job.text, 200)}")
        pids = [process.pid for process in session.lifecycle.processes]
        return results.HandoverPlan(ends=ends, confirm=content_hash(session.id, pids, ends))

    @contextlib.asynccontextmanager
    async def _vacated(self, controller: Controller, farewell: str) -> AsyncIterator[None]:
        """In its body no process has the conversation. The messages that wait are kept for the next one."""
        session, is_claude = controller.session, controller.adapter is self._agents.claude
        claude = self._agents.claude.controller(session).handover if is_claude else None
        tell_desk = await claude.prepare_farewell(farewell) if claude else lambda: None
        lifecycle = session.lifecycle
        old = await asyncio.to_thread(processes.find_all, lifecycle.process_ids * controller.must_let_go)
        if lifecycle.origin == "headless":
            # The worker's own child may be a driver, with the agent under it.
            old = await asyncio.to_thread(census.with_descendants, old)
        with self._store.transaction():
            _check_idle(controller)
            if session.lifecycle.processes != lifecycle.processes:
                raise PulseError("conflict", "Another process has taken this session up just now")
            if controller.must_let_go:
                controller.let_go(life.Closed("the session was handed over", carries_on=True))
        controller.is_changing_hands = True
        try:
            if await terminate(lambda: old, _CLOSE):
                raise PulseError("failed", f"Pulse could not close {controller.adapter.label}")
            await asyncio.to_thread(tell_desk)
            await controller.refresh()
            await controller.foresee_handover()
            yield
        finally:
            controller.is_changing_hands = False
            if not session.lifecycle.live:
                with self._store.best_effort():
                    session.apply(life.Closed("no agent took the session up"))
            controller.wake()

    @staticmethod
    def _check_vacant(controller: Controller) -> None:
        if controller.must_let_go:
            raise PulseError("conflict", "Another process has taken this session up just now")

    # To the phone

    async def plan(
        self, command: commands.PlanTakeOver | commands.TakeOver, _: Sender
    ) -> results.HandoverPlan:
        session = self._store.get(command.session)
        if not session.view.capabilities.take_over:
            raise PulseError("conflict", "Only Claude Code can be taken over, while it is open at the desk")
        controller = self._agents.claude.controller(session)
        plan = await self._foresee(controller)
        await controller.handover.check_resumable()
        plan.mode = controller.handover.headless_mode()
        plan.confirm = content_hash(plan.confirm, plan.mode and plan.mode.value)
        return plan

    async def take_over(self, command: commands.TakeOver, sender: Sender) -> Effect:
        plan, session = await self.plan(command, sender), self._store.get(command.session)
        if command.confirm != plan.confirm:
            raise PulseError(
                "conflict", "The session has changed since you looked. Check again what this ends"
            )
        self._check_not_stopped_since(session, sender)
        return lambda: Deferred(lambda: self._take_over(session, plan.mode, sender))

    def _check_not_stopped_since(self, session: Session, sender: Sender) -> None:
        stopped_at = max(session.lifecycle.stopped_at, self._store.preferences.stopped_all_at)
        sender.check_not_before(stopped_at, self._store.clock())

    async def _take_over(self, session: Session, mode: state.Choice | None, sender: Sender) -> state.Session:
        controller = self._agents.claude.controller(session)
        news = f"Taken over by {sender.name}. `pulse resume {session.id[:8]}` brings it back to the desk."
        async with self._vacated(controller, f"Pulse: {news}"):
            with self._store.transaction():
                session.view.config.permission_mode = mode.value if mode else None
            resume, start = await controller.prepare_resume(), await controller.runner.prepare_start()
            with self._store.transaction():
                self._check_vacant(controller)
                self._check_not_stopped_since(session, sender)
                session.notice(news)
                # A stopped session gets its agent with the message that lifts the stop.
                if not session.lifecycle.is_stopped:
                    resume()
                    start()
        return session.view

    # To the desk

    async def resume(
        self, request: ResumeRequest, caller_pid: int
    ) -> ResumeQuestion | ResumeCommand | OpenedTerminal:
        session = self._store.get(request.session)
        controller, request.cwd = self._agents.controller(session), session.view.cwd
        if session.view.demo:
            raise PulseError("conflict", "A demo cannot be resumed")
        await controller.refresh()
        if not (session.private.worker and session.lifecycle.origin == "terminal"):
            plan = await self._foresee(controller)
            start = await controller.prepare_desk(request, processes.ProcessId.of(caller_pid))
            if plan.ends and request.confirm != plan.confirm:
                return ResumeQuestion(ends=plan.ends, confirm=plan.confirm)
            async with self._vacated(controller, "Pulse: This session was resumed in another terminal."):
                with self._store.transaction():
                    self._check_vacant(controller)
                    command, session.view.archived = start(), False
            if command:
                account = {name: value for name, value in session.private.account.items() if value}
                return ResumeCommand(command=command, cwd=request.cwd, environment=account)
        assert session.private.worker
        return OpenedTerminal(session=session.id, folder=str(self._workers.folder_of(session.private.worker)))
