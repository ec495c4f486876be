"""Interrupts a session in whose terminal Pulse cannot press Esc: its hooks end the turn, at the next step."""

import asyncio

import psutil

from observer.agents.adapter import Controller
from observer.agents.claude import jobs, processes
from observer.agents.claude.payloads import Hook, Output, as_context, hook_output
from observer.agents.claude.recorder import Recorder
from observer.approvals.gate import Answer
from observer.model import lifecycle as life
from observer.model.approval import PULSE, Verdict
from observer.model.calls import Call
from observer.system.census import with_descendants
from observer.system.terminate import terminate
from relay.protocol.errors import PulseError

INTERRUPTED = "The user interrupted this turn through Pulse. Stop, and wait for their next message."


class HookInterrupts:
    """Except for `end_commands`, the methods run in their caller's transaction."""

    def __init__(self, controller: Controller, recorder: Recorder) -> None:
        self._controller, self._session, self._recorder = controller, controller.session, recorder
        self._killing: asyncio.Task[list[int]] | None = None

    def _in_background(self, subagent: str | None) -> bool:
        return subagent in self._recorder.state.background_agents

    def begin(self) -> None:
        session = self._session
        if session.has_modal_dialog or any(each.card.status == "desk" for each in session.open_cards):
            raise PulseError("conflict", "A dialog is open at the desk, and only Esc there can close it")
        if not session.lifecycle.working:
            raise PulseError("conflict", "Only background work is left, which an interrupt keeps")
        if session.lifecycle.interrupt is None:
            session.notice("Interrupt sent. Claude Code takes it at its next step.")
        session.apply(life.InterruptSent())
        denial = {"verdict": Verdict(approve=False, message=INTERRUPTED, halt=True), "note": "Interrupted"}
        for approval in session.open_cards:
            if approval.card.status == "pending" and not self._in_background(approval.subagent):
                session.save_card(approval.update(status="sent", approve=False, by=PULSE, **denial))
        self._controller.store.after_commit(self._controller.wake)

    def applies_to(self, hook: Hook, pid: int) -> bool:
        lifecycle = self._session.lifecycle
        is_due = lifecycle.interrupt is not None and pid in lifecycle.working
        # The other calls of the same reply are still tried after the turn has been ended.
        is_over = hook.prompt_id is not None and hook.prompt_id == self._recorder.state.interrupted_prompt
        return (is_due or is_over) and not self._in_background(hook.agent_id)

    def refuses(self, hook: Hook, pid: int) -> bool:
        return hook.hook_event_name in ("PreToolUse", "PermissionRequest") and self.applies_to(hook, pid)

    def deny(self, hook: Hook, pid: int, call: Call) -> Output:
        if hook.stage == "gate":
            self._session.record_call(call, pid)
            self._session.record_result(call.id, "denied", INTERRUPTED)
        self._end_turn(hook, pid)
        return hook_output(hook.answer_style, Answer("deny", INTERRUPTED, halt=True))

    def take_report(self, hook: Hook, pid: int, is_heard: bool) -> Output:
        """`is_heard` is false for a hook that was spooled, and so gets no answer."""
        if hook.hook_event_name == "PostToolUseFailure":
            # This hook cannot end a turn.
            return as_context(hook, INTERRUPTED)
        if is_heard:
            self._end_turn(hook, pid)
        return {"continue": False, "stopReason": INTERRUPTED}

    def _end_turn(self, hook: Hook, pid: int) -> None:
        """No hook follows a turn that a hook has ended."""
        if hook.agent_id:
            self._recorder.end_subagent(hook.agent_id)
        else:
            self._recorder.state.interrupted_prompt = hook.prompt_id
            self._recorder.end_turn(pid, "interrupted", hook.last_assistant_message or "")

    def end_commands(self) -> None:
        """Ends the commands that the turn waits for. No hook would come before they are over."""
        session = self._session
        if session.lifecycle.interrupt is None or (self._killing and not self._killing.done()):
            return
        calls = [call for call in session.private.calls.values() if call.is_command]
        # Nothing tells a background subagent's command from the turn's own, so then both run to their end.
        if not calls or any(self._in_background(call.subagent) for call in calls):
            return
        agents, since = session.lifecycle.process_ids, min(call.at for call in calls)
        background, listed = list(session.private.jobs.values()), session.view.jobs

        def find() -> set[psutil.Process]:
            shells = processes.shells(agents, since)
            kept = {each for job in background for each in jobs.find_processes(job, shells, listed)}
            return with_descendants(shells - kept)

        async def kill() -> list[int]:
            found = await asyncio.to_thread(find)
            return await terminate(lambda: found)

        self._killing = self._controller.tasks.start(kill())
