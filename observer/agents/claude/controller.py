"""One Claude Code session, however it was started: answers its hooks and keeps up with its processes."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from observer.agents import forms
from observer.agents.adapter import Adapter, Controller, DeskStart, ProcessSearch, Update
from observer.agents.claude import adoption, desk, job_stop, jobs, listing, processes
from observer.agents.claude.handover import Handover
from observer.agents.claude.headless import ClaudeCodec
from observer.agents.claude.interrupts import HookInterrupts
from observer.agents.claude.mail import Caller, HookMail
from observer.agents.claude.payloads import GATE_EVENTS, Hook, Output
from observer.agents.claude.prompt_box import ClaudePromptBox
from observer.agents.claude.recorder import Recorder
from observer.agents.claude.requests import HookRequests
from observer.model import lifecycle as life
from observer.model.calls import Call
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system.processes import ProcessId
from observer.system.terminate import WAIT_INTERRUPT_KILL, terminate
from observer.system.text import content_hash, one_line
from observer.workers.terminal import TerminalRequest
from relay.protocol.state import Dialog

# A hook that waits longer for a checkpoint is held, so that its handler hears that the observer is alive.
SAVE_SECONDS = 1
_BLOCKING = ("permission_prompt", "elicitation_dialog", "elicitation_url_dialog", "agent_needs_input")
# How long a stopped session's hook waits for the transcript to say who wrote the prompt.
PROMPT_SECONDS = 2

HeldReply = Coroutine[Any, Any, Output]


class ClaudeController(Controller):
    def __init__(self, adapter: Adapter[Controller], session: Session) -> None:
        super().__init__(adapter, session)
        self.recorder = Recorder(self.store, self.gate, session)
        self._codec = ClaudeCodec(self, self.recorder)
        self.runner = self._codec.runner
        self.mail = HookMail(self.store, session)
        self.departures = desk.Departures(self, self.recorder)
        self.handover = Handover(self, self._codec)
        self._requests = HookRequests(self, self.recorder, self.mail)
        self._interrupts = HookInterrupts(self, self.recorder)
        self._prompt_box = ClaudePromptBox(self)
        self._awaited_in_vain: str | None = None

    def wake(self) -> None:
        self.mail.wake()
        super().wake()

    # Hooks

    async def take_hook(self, hook: Hook, caller: Caller) -> Output | HeldReply:
        async with self.lock:
            call = await self.recorder.read_hook(hook, caller.agent_pid, caller.key)
            if call and hook.stage == "gate":
                saving = self.tasks.start(self.checkpoints.before_call(self.session, call, hook.cwd))
                if not (await asyncio.wait([saving], timeout=SAVE_SECONDS))[0]:
                    return self._after_saving(saving, hook, caller, call)
            elif call:
                self.checkpoints.flag(self.session, call)
            return await self._answer_hook(hook, caller, call)

    async def _after_saving(
        self, saving: asyncio.Task[None], hook: Hook, caller: Caller, call: Call
    ) -> Output:
        await asyncio.shield(saving)
        async with self.lock:
            output = await self._answer_hook(hook, caller, call)
        return output if isinstance(output, dict) else await output

    async def _answer_hook(self, hook: Hook, caller: Caller, call: Call | None) -> Output | HeldReply:
        if hook.hook_event_name in ("PreToolUse", "Stop"):
            await self._await_prompt(hook.prompt_id)
        # A receipt says that a message was delivered, and a keystroke that a hidden dialog is awaited.
        probes = self.session.inbox.leased() or (
            hook.hook_event_name == "Elicitation"
            or (hook.agent_id and hook.hook_event_name == "PermissionRequest")
        )
        probe = await asyncio.to_thread(self.plan_probe()) if probes else None
        if hook.permission_mode == "bypassPermissions" and caller.attended:
            await self._requests.learn_version(caller.agent_pid)
        with self.store.best_effort():
            if probe:
                self.review(probe)
            output: Output | None
            if call and self._interrupts.refuses(hook, caller.agent_pid):
                output = self._interrupts.deny(hook, caller.agent_pid, call)
            elif hook.hook_event_name == "Elicitation":
                output = self._requests.request_form(hook, caller, call)
            elif call and hook.hook_event_name in (*GATE_EVENTS, "PermissionRequest"):
                output = self._requests.request(hook, caller, call)
            else:
                output = self._react(hook, caller, call)
        return self._requests.await_answer(hook, caller) if output is None else output

    async def _await_prompt(self, prompt_id: str | None) -> None:
        for _ in range(PROMPT_SECONDS * 20):
            state, lifecycle = self.recorder.state, self.session.lifecycle
            may_lift = lifecycle.is_stopped and state.prompted_at >= lifecycle.stopped_at
            if not may_lift or prompt_id in (state.saved_prompt, self._awaited_in_vain):
                return
            await asyncio.sleep(0.05)
            await self.recorder.catch_up()
        self._awaited_in_vain = prompt_id

    def _react(self, hook: Hook, caller: Caller, call: Call | None) -> Output:
        recorder, pid = self.recorder, caller.agent_pid
        if hook.duration_ms is not None and hook.tool_use_id:
            self.checkpoints.note_duration(self.session, hook.tool_use_id, hook.duration_ms / 1000)
        recorder.record_hook(hook, pid, call)
        if hook.hook_event_name in ("UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Interrupt"):
            self.session.view.dialog = self.session.view.dialog if hook.agent_id else None
        match hook.hook_event_name:
            case "PostToolUse" | "PostToolUseFailure" | "Stop" if self._interrupts.applies_to(hook, pid):
                return self._interrupts.take_report(hook, pid, is_heard=caller.process is not None)
            case "Notification":
                self._on_notification(hook, pid)
            case "UserPromptSubmit":
                return self._on_prompt(hook, caller)
            case "PostToolUse" | "PostToolUseFailure":
                return self.mail.as_context(hook, caller)
            case "Stop":
                if mail := self.mail.as_context(hook, caller):
                    return mail
                recorder.keep_subagents(pid, [task.id for task in hook.background_tasks])
                recorder.end_turn(pid, "done", hook.last_assistant_message or "")
            case "StopFailure" if hook.agent_id:
                recorder.end_subagent(hook.agent_id)
            case "StopFailure":
                detail = hook.last_assistant_message or hook.error
                recorder.end_turn(pid, "failed", detail=detail, may_be_limit=hook.error == "rate_limit")
            case "Interrupt":
                dialogs = [
                    each for each in self.session.open_cards if each.wait.dialog_open and each.pid == pid
                ]
                for approval in (
                    dialogs[:1] if (hook.source, hook.reason) == ("user", "permission_denied") else ()
                ):
                    recorder.settle(approval.card.call, ran=False)
                recorder.end_turn(pid, "interrupted")
            case "SessionEnd":
                self.departures.take_session_end(hook, pid)
        return {}

    def _on_notification(self, hook: Hook, pid: int) -> None:
        session = self.session
        cards = [approval for approval in session.open_cards if approval.pid == pid]
        if hook.notification_type in _BLOCKING and not cards:
            session.view.dialog = session.view.dialog or Dialog(text="", since=session.clock(), modal=False)
            session.view.dialog.text = one_line(hook.message, 300)
        elif hook.notification_type == "elicitation_response":
            session.view.dialog = None
            for approval in (
                each for each in cards if each.card.status == "desk" and each.card.tool == forms.TOOL
            ):
                session.withdraw(approval, "it was answered at the desk")

    def _on_prompt(self, hook: Hook, caller: Caller) -> Output:
        session, recorder = self.session, self.recorder
        is_new, automatic = session.mark_seen(caller.key), recorder.is_automatic(hook)
        if reason := recorder.refusal(hook):
            return {"decision": "block", "reason": reason}
        if is_new:
            recorder.state.interrupted_prompt, self._prompt_box.last_prompt = None, hook.prompt
            recorder.start_turn(caller.agent_pid, fresh=True)
            session.mark_seen(hook.prompt_id or content_hash(hook.prompt))
            if automatic:
                recorder.note_automatic(hook)
            else:
                self._on_typed_prompt(hook, caller)
        return self.mail.as_context(hook, caller, jobs.stop_note(session, hook.prompt), session.take_notes())

    def _on_typed_prompt(self, hook: Hook, caller: Caller) -> None:
        session, state = self.session, self.recorder.state
        typed, session.private.typed = session.private.typed, None
        message = typed[0] if typed and typed[1].split() == hook.prompt.split() else None
        if message:
            session.inbox.acknowledge(message)
        self.recorder.prompts.record_typed(hook.prompt, len(hook.attachments), message)
        if message is None:
            state.prompted_at, state.typed_prompt = session.clock(), hook.prompt_id
            # Otherwise the transcript must confirm that a person wrote it.
            if hook.source or not (hook.transcript_path and hook.prompt_id and session.lifecycle.is_stopped):
                session.apply(life.UserActed(session.clock(), at_desk=True))
            if caller.attended:
                self.gate.presence.note_activity()

    # Processes

    async def poll(self) -> None:
        session, ended = self.session, None
        if session.lifecycle.origin == "headless":
            await self.runner.poll()
        elif session.private.worker:
            ended = await self.workers.check(session)
        quiet = session.view.dialog or session.clock() - session.updated_at > listing.MISSED_HOOK_SECONDS
        at_desk = session.lifecycle.origin != "headless" and (quiet or session.open_cards)
        pids = [process.pid for process in session.lifecycle.processes if at_desk]
        probe, folder = self.plan_probe(), self.recorder.state.config_folder
        found, listings = await asyncio.to_thread(
            lambda: (probe(), [each for pid in pids for each in processes.listings(folder, pid)])
        )
        await self.recorder.catch_up()
        with self.store.best_effort():
            self.review(found)
            listing.review(session, self.gate, self.recorder, listings, found.typed_at)
            adoption.follow(self.recorder, listings)
            if session.lifecycle.origin != "headless":
                self.departures.review(found, ended)
            if session.lifecycle.origin == "observed" and not session.lifecycle.has_terminal:
                session.private.obstacle = self.mail.obstacle
        if session.lifecycle.origin == "headless":
            await self.runner.deliver()
        elif session.lifecycle.has_terminal:
            if self._prompt_box.is_at_rest() and session.has_mail_due:
                self.terminal.type_next(self._prompt_box)
        else:
            self._interrupts.end_commands()

    # Commands

    async def prepare_resume(self) -> Update:
        await self.handover.check_alone()
        resume = await super().prepare_resume()

        def resume_alone() -> None:
            self.handover.check_no_twin()
            resume()

        return resume_alone

    async def foresee_handover(self) -> list[str]:
        return await self.handover.foresee()

    def let_go(self, closed: life.Closed) -> None:
        if not self.release(closed):
            self.departures.leave(closed)

    async def prepare_desk(self, request: TerminalRequest, caller: ProcessId | None) -> DeskStart:
        return await self.handover.prepare_desk(request)

    def interrupt(self) -> None:
        if self.session.lifecycle.origin == "headless":
            self.runner.interrupt()
        elif self.session.lifecycle.has_terminal:
            self.store.after_commit(lambda: self.tasks.start(self._prompt_box.interrupt()))
        else:
            self._interrupts.begin()

    async def halt(self, again: bool) -> None:
        """At the desk the gate denies the next call. SIGINT would also close the user's terminal session."""
        lifecycle = self.session.lifecycle
        for process in lifecycle.processes if again else ():
            if process.id and not process.in_worker:
                await asyncio.to_thread(process.id.signal, signal.SIGINT)
        if lifecycle.origin == "headless":
            await self.runner.halt()
        elif lifecycle.has_terminal and lifecycle.is_busy:
            self.tasks.start(self._prompt_box.interrupt())
            await terminate(
                self.worker_agent(), WAIT_INTERRUPT_KILL, lambda: not self.session.lifecycle.is_busy
            )

    async def stop_job(self, job: TrackedJob) -> None:
        await job_stop.stop(self, self.runner, job)

    def release(self, closed: life.Closed) -> bool:
        if is_ours := self.session.lifecycle.origin == "headless":
            self.recorder.wind_down()
            self.runner.release(closed)
        return is_ours

    def search_commands(self) -> ProcessSearch:
        state, session = self.recorder.state, self.session
        ids = {state.agent_session_id or session.id, *state.earlier_ids}
        return lambda: processes.commands(ids, session.lifecycle.process_ids)
