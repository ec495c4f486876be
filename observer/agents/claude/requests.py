"""Takes the hooks that ask for something to the gate, and holds them until their card has an answer."""

import asyncio
import re
from functools import partial
from typing import Literal

from observer.agents.adapter import Controller
from observer.agents.claude import modes, processes
from observer.agents.claude.interrupts import INTERRUPTED
from observer.agents.claude.mail import Caller, HookMail
from observer.agents.claude.payloads import Hook, Output, hook_output
from observer.agents.claude.recorder import Recorder
from observer.approvals.gate import Answer, ApprovalRequest
from observer.model import lifecycle as life
from observer.model.calls import Call
from observer.system.processes import ProcessId

# Earlier versions may take `ask` for a yes in bypass mode. This is the first that is known not to.
ASKS_IN_BYPASS = (2, 1, 358)


class HookRequests:
    """The methods that are not coroutines run in their caller's transaction. None means that a card waits."""

    def __init__(self, controller: Controller, recorder: Recorder, mail: HookMail) -> None:
        self._store, self._gate, self._session = controller.store, controller.gate, controller.session
        self._tasks, self._checkpoints = controller.tasks, controller.checkpoints
        self._recorder, self._mail = recorder, mail
        self._asks_in_bypass: dict[ProcessId, bool] = {}

    async def learn_version(self, pid: int) -> None:
        process = self._session.lifecycle.process(pid)
        if process and process.id and process.id not in self._asks_in_bypass:
            for found in await asyncio.to_thread(processes.listings, self._recorder.state.config_folder, pid):
                version = tuple(map(int, re.findall(r"\d+", found.version)[:3]))
                self._asks_in_bypass[process.id] = version >= ASKS_IN_BYPASS

    def request(self, hook: Hook, caller: Caller, call: Call) -> Output | None:
        session, pid, process = (
            self._session,
            caller.agent_pid,
            self._session.lifecycle.process(caller.agent_pid),
        )
        has_host = bool(process and process.has_host)
        dialog: Literal["none", "open", "hidden"] = "none"
        if hook.hook_event_name == "PermissionRequest" and (caller.attended or has_host):
            # The terminal hides a subagent's dialog for as long as this hook runs.
            dialog = "hidden" if hook.agent_id and not has_host else "open"
        elif hook.hook_event_name == "PreToolUse" and caller.attended:
            asks = process and process.id and self._asks_in_bypass.get(process.id)
            dialog = "open" if asks or hook.permission_mode not in (None, modes.BYPASS) else "none"
        if self._store.card_by_key(session, caller.key) is None:
            # A typed skill's command comes before its prompt. One that was queued runs while the stop is incomplete.
            if hook.invoked_by == "user" and session.lifecycle.stop == "stopped":
                session.apply(life.UserActed(session.clock(), at_desk=True))
            self._recorder.begin_call(hook, pid, call)
        may_wait = dialog != "none" or self._recorder.state.unanswered_pid != pid
        request = ApprovalRequest(
            caller.key, call, hook.stage, dialog, caller.process, pid, may_wait, dialog == "none"
        )
        if answer := self._gate.request(session, request):
            return self._output(hook, pid, answer, call.id)
        if hook.stage == "gate" or dialog == "hidden":
            self._tell_desk(caller)
        if hook.stage == "prompt" and (approval := self._store.card_by_key(session, caller.key)):
            session.save_card(modes.offer(approval, hook.permission_mode))
        return None

    def _tell_desk(self, caller: Caller) -> None:
        """While a hook waits and no dialog is open, Claude Code itself shows only a spinner."""
        approval = self._store.card_by_key(self._session, caller.key)
        process = self._session.lifecycle.process(caller.agent_pid)
        if not (approval and process and process.id):
            return
        card = approval.card
        if approval.wait.at_timeout == "desk":
            words = f"Pulse is asking your phone ({card.tool}). Press a key to answer here"
        else:
            how = f"Answer on your phone, or run `pulse approve {card.id}`"
            words = f"Pulse holds a {card.tool} call: {card.reason}. {how}"
        tell = partial(processes.tell_terminal, process.pid, words, in_tui=process.attended)
        self._store.after_commit(lambda: self._tasks.start(asyncio.to_thread(tell)))

    def request_form(self, hook: Hook, caller: Caller, call: Call | None) -> Output | None:
        """The desk's form appears only once this hook has let go, so it is held only if Pulse can see the user."""
        process = self._session.lifecycle.process(caller.agent_pid)
        is_watched = caller.attended or (process and process.has_host and self._store.preferences.away)
        # A link may lead back to the laptop, so the desk's browser must open it.
        if call is None or hook.url or not is_watched:
            return {}
        self._session.mark_seen(call.id)
        request = ApprovalRequest(caller.key, call, "prompt", "hidden", caller.process, caller.agent_pid)
        if answer := self._gate.request(self._session, request):
            return hook_output("form", answer)
        self._tell_desk(caller)
        return None

    async def await_answer(self, hook: Hook, caller: Caller) -> Output:
        while True:
            changed = self._mail.changed
            await self._checkpoints.before_approved(self._session)
            await self._gate.recheck(self._session, [caller.key])
            with self._store.best_effort():
                if answer := self._gate.collect(self._session, caller.key):
                    return self._output(hook, caller.agent_pid, answer, hook.tool_use_id or "")
            await changed.wait()
            await self._tasks.take_turn("answers")

    def _output(self, hook: Hook, pid: int, answer: Answer, call_id: str) -> Output:
        if hook.stage == "prompt" and answer.approval and answer.approval.card.status == "expired":
            self._recorder.state.unanswered_pid = pid
        self._recorder.note_answer(hook.answer_style, answer, call_id)
        # No hook follows a turn that the gate ends.
        if answer.halt and hook.stage == "gate" and hook.agent_id:
            self._recorder.end_subagent(hook.agent_id)
        elif answer.halt and hook.stage == "gate":
            if answer.message == INTERRUPTED:
                self._recorder.state.interrupted_prompt = hook.prompt_id
                self._recorder.end_turn(pid, "interrupted")
            else:
                self._recorder.end_turn(pid, "stopped", detail=answer.message)
        return hook_output(hook.answer_style, answer)
