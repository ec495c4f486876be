"""One Claude Code session, however it was started: answers its hooks and keeps up with its processes."""

import asyncio
import contextlib
import re
import signal
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any, Literal

from observer.agents import forms
from observer.agents.adapter import Adapter, Controller, Probe, ProcessSearch, Update
from observer.agents.claude import headless, jobs, listing, processes, transcript
from observer.agents.claude.headless import ClaudeCodec
from observer.agents.claude.mail import Caller, HookMail
from observer.agents.claude.payloads import GATE_EVENTS, Hook, Output, hook_output
from observer.agents.claude.recorder import Recorder
from observer.approvals.gate import Answer, ApprovalRequest
from observer.model import lifecycle as life
from observer.model.calls import Call
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system.paths import claude_folder
from observer.system.processes import ProcessId
from observer.system.terminate import WAIT_INTERRUPT_KILL, terminate
from observer.system.text import content_hash, one_line
from observer.workers.manager import Exit
from observer.workers.terminal import ScreenSnapshot
from relay.protocol.errors import PulseError
from relay.protocol.state import Capabilities, Dialog, Span

# Earlier versions may take `ask` for a yes in bypass mode. This is the first that is known not to.
ASKS_IN_BYPASS = (2, 1, 358)
# How long a session that is moving to the background waits for its new process.
MOVE_SECONDS = 20
STOP_JOB_SECONDS = 5
# A hook that waits longer for a checkpoint is held, so that its handler hears that the observer is alive.
SAVE_SECONDS = 1
_VANISHED = (
    "Claude Code exited in the middle of its work, and Pulse did not see why. "
    "Its commands may still run; stopping the session ends them."
)
_BLOCKING = ("permission_prompt", "elicitation_dialog", "elicitation_url_dialog", "agent_needs_input")
# How long a stopped session's hook waits for the transcript to say who wrote the prompt.
PROMPT_SECONDS = 2
# A session whose process is unknown is taken to have ended after this much silence.
FORGOTTEN_SECONDS = 24 * 3600

LOCKED = dict.fromkeys(
    ("model", "permission_mode", "max_turns", "system_prompt"), "Update this in the terminal where it runs."
)
AT_DESK = Capabilities(message="note", locked=LOCKED)

HeldReply = Coroutine[Any, Any, Output]


def prompt_box(snapshot: ScreenSnapshot) -> str | None:
    """What is typed in the TUI's box that holds the cursor. None if the screen looks unfamiliar."""

    def text(row: list[Span]) -> str:
        return "".join(span.text for span in row)

    rows, cursor = snapshot.screen.rows, snapshot.screen.cursor_row
    rules = [y for y, row in enumerate(rows) if text(row).startswith("\u2500" * 4)]
    top = max((y for y in rules if y < cursor), default=None)
    bottom = min((y for y in rules if y > cursor), default=None)
    if top is None or bottom is None or not text(rows[top + 1]).startswith("\u276f"):
        return None
    # Dim text is only a suggestion.
    typed = "\n".join(text([span for span in row if not span.dim]) for row in rows[top + 1 : bottom])
    return typed.removeprefix("\u276f").strip()


class ClaudeController(Controller):
    def __init__(self, adapter: Adapter[Controller], session: Session) -> None:
        super().__init__(adapter, session)
        self.recorder = Recorder(self.store, self.gate, session)
        self._codec = ClaudeCodec(self, self.recorder)
        self.runner = self._codec.runner
        self.mail = HookMail(self.store, session)
        self._awaited_in_vain: str | None = None
        self._asks_in_bypass: dict[ProcessId, bool] = {}

    def wake(self) -> None:
        self.mail.wake()
        super().wake()

    @property
    def _config_folder(self) -> Path:
        return transcript.config_folder(self.recorder.state.transcript) or claude_folder()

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
            await self._learn_version(caller.agent_pid)
        with self.store.best_effort():
            if probe:
                self.review(probe)
            if hook.hook_event_name == "Elicitation":
                output = self._request_form(hook, caller, call)
            elif call and hook.hook_event_name in (*GATE_EVENTS, "PermissionRequest"):
                output = self._request(hook, caller, call)
            else:
                output = self._react(hook, caller, call)
        return self._await_answer(hook, caller) if output is None else output

    async def _learn_version(self, pid: int) -> None:
        process = self.session.lifecycle.process(pid)
        if process and process.id and process.id not in self._asks_in_bypass:
            for found in await asyncio.to_thread(processes.listings, self._config_folder, pid):
                version = tuple(map(int, re.findall(r"\d+", found.version)[:3]))
                self._asks_in_bypass[process.id] = version >= ASKS_IN_BYPASS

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
                process, private = self.session.lifecycle.process(pid), self.session.private
                if hook.reason in ("clear", "resume") and not private.worker:
                    recorder.state.cleared_jobs, private.jobs = private.jobs, {}
                    self.session.inbox.stall("The conversation was cleared")
                if not (self._is_moving() or (process.in_worker if process else self.session.private.worker)):
                    self._leave(life.ProcessExited(pid) if pid else life.Closed(), pid)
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
        self.recorder.prompts.record_typed(hook.prompt, len(hook.attachments), message)
        if message is None:
            state.prompted_at, state.typed_prompt = session.clock(), hook.prompt_id
            # Otherwise the transcript must confirm that a person wrote it.
            if hook.source or not (hook.transcript_path and hook.prompt_id and session.lifecycle.is_stopped):
                session.apply(life.UserActed(session.clock(), at_desk=True))
            if caller.attended:
                self.gate.presence.note_activity()

    def _request(self, hook: Hook, caller: Caller, call: Call) -> Output | None:
        session, pid, process = (
            self.session,
            caller.agent_pid,
            self.session.lifecycle.process(caller.agent_pid),
        )
        has_host = bool(process and process.has_host)
        dialog: Literal["none", "open", "hidden"] = "none"
        if hook.hook_event_name == "PermissionRequest" and (caller.attended or has_host):
            # The terminal hides a subagent's dialog for as long as this hook runs.
            dialog = "hidden" if hook.agent_id and not has_host else "open"
        elif hook.hook_event_name == "PreToolUse" and caller.attended:
            asks = process and process.id and self._asks_in_bypass.get(process.id)
            dialog = "open" if asks or hook.permission_mode not in (None, "bypassPermissions") else "none"
        if self.store.card_by_key(session, caller.key) is None:
            # A typed skill's command comes before its prompt. One that was queued runs while the stop is incomplete.
            if hook.invoked_by == "user" and session.lifecycle.stop == "stopped":
                session.apply(life.UserActed(session.clock(), at_desk=True))
            self.recorder.begin_call(hook, pid, call)
        may_wait = dialog != "none" or self.recorder.state.unanswered_pid != pid
        request = ApprovalRequest(
            caller.key, call, hook.stage, dialog, caller.process, pid, may_wait, dialog == "none"
        )
        if answer := self.gate.request(session, request):
            return self._output(hook, pid, answer, call.id)
        if hook.stage == "gate" or dialog == "hidden":
            self._tell_desk(caller)
        return None

    def _tell_desk(self, caller: Caller) -> None:
        """While a hook waits and no dialog is open, Claude Code itself shows only a spinner."""
        approval = self.store.card_by_key(self.session, caller.key)
        process = self.session.lifecycle.process(caller.agent_pid)
        if not (approval and process and process.id):
            return
        card = approval.card
        if approval.wait.at_timeout == "desk":
            words = f"Pulse is asking your phone ({card.tool}). Press a key to answer here"
        else:
            how = f"Answer on your phone, or run `pulse approve {card.id}`"
            words = f"Pulse holds a {card.tool} call: {card.reason}. {how}"
        tell = partial(processes.tell_terminal, process.pid, words, in_tui=process.attended)
        self.store.after_commit(lambda: self.tasks.start(asyncio.to_thread(tell)))

    def _request_form(self, hook: Hook, caller: Caller, call: Call | None) -> Output | None:
        """The desk's form appears only once this hook has let go, so it is held only if Pulse can see the user."""
        process = self.session.lifecycle.process(caller.agent_pid)
        is_watched = caller.attended or (process and process.has_host and self.store.preferences.away)
        # A link may lead back to the laptop, so the desk's browser must open it.
        if call is None or hook.url or not is_watched:
            return {}
        self.session.mark_seen(call.id)
        request = ApprovalRequest(caller.key, call, "prompt", "hidden", caller.process, caller.agent_pid)
        if answer := self.gate.request(self.session, request):
            return hook_output("form", answer)
        self._tell_desk(caller)
        return None

    async def _await_answer(self, hook: Hook, caller: Caller) -> Output:
        while True:
            changed = self.mail.changed
            await self.checkpoints.before_approved(self.session)
            await self.gate.recheck(self.session, [caller.key])
            with self.store.best_effort():
                if answer := self.gate.collect(self.session, caller.key):
                    return self._output(hook, caller.agent_pid, answer, hook.tool_use_id or "")
            await changed.wait()

    def _output(self, hook: Hook, pid: int, answer: Answer, call_id: str) -> Output:
        if hook.stage == "prompt" and answer.approval and answer.approval.card.status == "expired":
            self.recorder.state.unanswered_pid = pid
        self.recorder.note_answer(hook.answer_style, answer, call_id)
        # No hook follows a turn that the gate ends.
        if answer.halt and hook.stage == "gate" and hook.agent_id:
            self.recorder.end_subagent(hook.agent_id)
        elif answer.halt and hook.stage == "gate":
            self.recorder.end_turn(pid, "stopped", detail=answer.message)
        return hook_output(hook.answer_style, answer)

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
        probe, folder = self.plan_probe(), self._config_folder
        found, listings = await asyncio.to_thread(
            lambda: (probe(), [each for pid in pids for each in processes.listings(folder, pid)])
        )
        await self.recorder.catch_up()
        with self.store.best_effort():
            self.review(found)
            listing.review(session, self.gate, self.recorder, listings, found.typed_at)
            if session.lifecycle.origin != "headless" and not self._is_moving():
                self._review_processes(found, ended)
            if session.lifecycle.origin == "observed":
                session.private.obstacle = self.mail.obstacle
        if session.lifecycle.origin == "headless":
            await self.runner.deliver()
        elif session.private.worker and self._is_at_rest() and session.has_mail_due:
            self.terminal.type_next(
                lambda screen: self._draft(screen) == "", lambda screen: bool(self._draft(screen))
            )

    def _is_moving(self) -> bool:
        move = self.recorder.state.move
        return bool(move and not move.done and abs(self.session.clock() - move.at) < MOVE_SECONDS)

    def _review_processes(self, probe: Probe, ended: Exit | None) -> None:
        session = self.session
        if ended and session.private.worker:
            if ended.status != 0 and not session.lifecycle.is_stopped:
                session.apply(life.Failed(ended.describe(self.adapter.label)))
            self._leave(life.WorkerChanged("none"))
        for process in session.lifecycle.processes:
            if process.id in probe.gone and not process.in_worker:
                # One that leaves in good order says so with a hook.
                self.recorder.finish_turn(process.pid)
                was_at_work = session.lifecycle.is_busy or session.view.jobs
                if was_at_work and len(session.lifecycle.processes) == 1 and not session.lifecycle.is_stopped:
                    session.apply(life.Failed(_VANISHED))
                self._leave(life.ProcessExited(process.pid), process.pid)
        unknown = session.lifecycle.live and not (session.lifecycle.process_ids or session.private.worker)
        if unknown and session.clock() - session.updated_at > FORGOTTEN_SECONDS:
            self._leave(life.Closed())

    def _leave(self, event: life.Event, pid: int = 0) -> None:
        session = self.session
        self.recorder.finish_turn(pid)
        session.apply(event)
        if session.lifecycle.live:
            session.view.capabilities = session.view.capabilities if session.private.worker else AT_DESK
        else:
            self.recorder.wind_down()
            # A message now resumes it, headless.
            session.view.capabilities = (
                Capabilities() if session.view.demo else headless.capabilities(self.store)
            )
        self.store.after_commit(self.wake)

    def _is_at_rest(self) -> bool:
        """While the agent works, a dialog can open at any moment and would take Pulse's Enter for a yes."""
        return not (
            self.session.lifecycle.is_busy or self.session.open_cards or self.session.has_modal_dialog
        )

    def _draft(self, screen: ScreenSnapshot) -> str | None:
        return prompt_box(screen) if self._is_at_rest() else None

    # Commands

    async def prepare_resume(self) -> Update:
        wanted = self.recorder.state.agent_session_id or self.session.id
        if any(
            each.sessionId == wanted
            for each in await asyncio.to_thread(processes.listings, self._config_folder)
        ):
            raise PulseError(
                "conflict", "This session is open in another Claude Code, which Pulse has not heard from"
            )
        return await super().prepare_resume()

    def interrupt(self) -> None:
        if self.session.lifecycle.origin == "headless":
            self.runner.interrupt()
        else:
            self.terminal.press_after_commit("\x1b")

    async def halt(self, again: bool) -> None:
        """At the desk the gate denies the next call. SIGINT would also close the user's terminal session."""
        lifecycle = self.session.lifecycle
        for process in lifecycle.processes if again else ():
            if process.id and not process.in_worker:
                await asyncio.to_thread(process.id.signal, signal.SIGINT)
        if lifecycle.origin == "headless":
            await self.runner.halt()
        elif self.session.private.worker and lifecycle.is_busy:
            with contextlib.suppress(PulseError):
                await self.terminal.press("\x1b")
            await terminate(
                self.worker_agent(), WAIT_INTERRUPT_KILL, lambda: not self.session.lifecycle.is_busy
            )

    async def stop_job(self, job: TrackedJob) -> None:
        session = self.session
        if job.job.kind == "schedule":
            with self.store.transaction():
                jobs.note_stopped(session, job.job)
            return
        with self.store.best_effort():
            jobs.note_stopped(session, job.job)
            if session.lifecycle.origin == "headless":
                self.runner.send(headless.stop_task(job.job.id))
        try:
            await (self._await_end(job.job.id) if session.lifecycle.origin == "headless" else self._kill(job))
        except PulseError:
            with self.store.best_effort():
                self.recorder.state.stopped_jobs.pop(job.job.id, None)
            raise

    async def _await_end(self, job_id: str) -> None:
        for _ in range(STOP_JOB_SECONDS * 20):
            await asyncio.sleep(0.05)
            if all(job.id != job_id for job in self.session.view.jobs):
                return
        raise PulseError("failed", "Claude Code has not confirmed that it stopped this job")

    async def _kill(self, job: TrackedJob) -> None:
        commands, others = self.search_commands(), self.session.view.jobs
        if not (found := await asyncio.to_thread(lambda: jobs.find_processes(job, commands(), others))):
            raise PulseError("not_found", "Pulse cannot tell which process runs this job. Stop the session")
        if survivors := await terminate(lambda: found | jobs.find_processes(job, commands(), others)):
            raise PulseError(
                "failed", f"Pulse could not kill these processes: {', '.join(map(str, survivors[:20]))}"
            )

    def release(self, closed: life.Closed) -> bool:
        if is_ours := self.session.lifecycle.origin == "headless":
            self.recorder.wind_down()
            self.runner.release(closed)
        return is_ours

    def search_commands(self) -> ProcessSearch:
        state, session = self.recorder.state, self.session
        ids = {state.agent_session_id or session.id, *state.earlier_ids}
        return lambda: processes.commands(ids, session.lifecycle.process_ids)
