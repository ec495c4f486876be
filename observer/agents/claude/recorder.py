"""Records what Claude Code's hooks tell about a session, and has the reader add what only the transcript holds."""

import asyncio
import re
from collections.abc import Collection

from observer.agents.claude import dialogs, jobs, tools
from observer.agents.claude.markup import AFTER_USAGE_LIMIT, is_machine_made
from observer.agents.claude.meter import Meter
from observer.agents.claude.payloads import Hook, ToolUse
from observer.agents.claude.prompts import Prompts, describe_automatic
from observer.agents.claude.reader import LINGER_SECONDS, Reader
from observer.agents.claude.state import ClaudeState, Ending, Move, Tail
from observer.agents.forms import Form
from observer.approvals.gate import Answer, Gate
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.approval import STOPPED
from observer.model.calls import Call
from observer.model.private import remember
from observer.model.session import Session
from observer.system.text import content_hash

# How long the end of a turn waits for the transcript to catch up.
SETTLE_SECONDS = 0.6
LIMIT_SECONDS = 3
# The last line of a reply can be shown just after the call that it introduces has been announced.
OVERTAKE_SECONDS = 1.0
REMEMBERED = 16
_IN_A_TURN = ("MessageDisplay", "PreToolUse", "Stop", "StopFailure", "Interrupt")
_NAMES_THE_TURN = ("UserPromptSubmit", "Stop", "StopFailure", "Interrupt")
_SCHEDULING_TOOLS = ("CronCreate", "ScheduleWakeup")
# For a run that keeps no transcript.
_LIMIT_WORDS = re.compile(r"hit your .{0,40}limit|usage limit reached", re.IGNORECASE)


class Recorder:
    """The methods that are not coroutines run in their caller's transaction."""

    def __init__(self, store: Store, gate: Gate, session: Session) -> None:
        self._store = store
        self._gate = gate
        self._session = session
        self.meter = Meter(store, session)
        self.prompts = Prompts(session)
        self.reader = Reader(store, gate, session, self.meter, self.prompts)

    @property
    def state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    async def catch_up(self) -> None:
        await self.meter.catch_up()
        await self.reader.catch_up()
        if self.state.endings:
            with self._store.best_effort():
                self._finish_due_turns()

    def settle(self, call_id: str, *, ran: bool) -> None:
        dialogs.settle(self._session, self._gate, call_id, ran=ran)

    # Hooks

    async def read_hook(self, hook: Hook, pid: int, key: str) -> Call | None:
        """Takes in what every payload tells, and what the transcript holds from before it. Returns a new call."""
        await self.switch_to(hook.session_id)
        with self._store.best_effort():
            session, state = self._session, self.state
            if hook.transcript_path:
                # A transcript that has moved still begins with what was read from it.
                state.transcript = hook.transcript_path
                state.tails.setdefault("", Tail())
            if hook.agent_id is None:
                view = session.view
                view.model, view.permission_mode = (
                    hook.model or view.model,
                    hook.permission_mode or view.permission_mode,
                )
                view.usage.context_size = (
                    hook.context_window.context_window_size
                    if hook.context_window
                    else view.usage.context_size
                )
            elif hook.hook_event_name in ("SubagentStart", "PreToolUse"):
                session.apply(life.SubagentChanged(hook.agent_id, True, hook.agent_type or "subagent", pid))
                state.tails.setdefault(hook.agent_id, Tail(offset=0)).until = None
            scheduled = [cron.prompt for cron in hook.session_crons]
            scheduled += [str(hook.tool_input.get("prompt"))] * (hook.tool_name in _SCHEDULING_TOOLS)
            hashes = map(jobs.prompt_key, scheduled)
            state.scheduled = list(dict.fromkeys([*state.scheduled, *hashes]))[-100:]
            state.auto_resumes |= hook.notification_type == "quota_auto_resume_fired"
            state.awaits_copy |= hook.source == "fork" and not (state.move or state.saved_reply)
        if hook.agent_id is None and hook.hook_event_name in _IN_A_TURN:
            await self.reader.await_prompt(hook.prompt_id)
        if hook.hook_event_name == "Elicitation":
            return await self.assess_form(hook, key)
        past = hook.hook_event_name.startswith("PostToolUse")
        if not hook.tool_name or (past and (not hook.tool_use_id or session.knows(hook.tool_use_id))):
            # The frequent hooks that only report leave the transcript to the next hook or poll.
            if hook.hook_event_name not in ("PostToolUse", "MessageDisplay") or state.tails.get("") == Tail():
                await self.catch_up()
            return None
        flags = [f"Part of the skill {hook.command_name}"] * (hook.answer_style == "skill")
        return (
            await asyncio.gather(
                self.assess(hook.tool_use_id or key, hook, hook.cwd, flags, past), self.catch_up()
            )
        )[0]

    async def assess(
        self, call_id: str, use: ToolUse, cwd: str, flags: list[str], past: bool = False
    ) -> Call:
        def read(project: str) -> Call:
            action = tools.action_of(call_id, use.tool_name, use.tool_input, cwd, past=past)
            action.subagent, action.flags = use.agent_id, action.flags + flags
            return self._gate.assess(action, cwd, project, work)

        work = None if past else self._gate.work_of(self._session)
        return await asyncio.to_thread(read, self._session.view.cwd)

    async def assess_form(self, form: Form, key: str) -> Call | None:
        action, cwd = form.as_action(key), self._session.view.cwd
        return await asyncio.to_thread(self._gate.assess, action, cwd, cwd) if action else None

    async def switch_to(self, agent_session_id: str) -> None:
        if (earlier := self.state.agent_session_id) == agent_session_id:
            return
        await self.catch_up()
        with self._store.best_effort():
            state = self.state
            if earlier:
                state.transcript, state.tails, state.saved_prompts = None, {}, []
                self.meter.switch()
                state.earlier_ids = [*state.earlier_ids[-REMEMBERED:], earlier]
                if state.move and state.move.done and state.move.source == agent_session_id:
                    # It is resumed under the id that it had before it moved.
                    at = self._session.updated_at
                    state.move = Move(source=earlier, target=agent_session_id, at=at, done=True)
                elif state.move and state.move.target == agent_session_id:
                    state.move.done, state.tails = True, {"": Tail(offset=0)}
                    self._session.notice("The session moved to the background.")
                else:
                    state.move = None
                    self._session.notice("The conversation was cleared or switched.")
            state.agent_session_id = agent_session_id

    def is_automatic(self, hook: Hook) -> bool:
        state = self.state
        if hook.source:
            return hook.source not in ("user", "sdk") or is_machine_made(hook.prompt)
        return (
            state.auto_resumes
            or is_machine_made(hook.prompt)
            or jobs.prompt_key(hook.prompt) in state.scheduled
        )

    def note_automatic(self, hook: Hook, blocked: bool = False) -> None:
        self.state.auto_resumes, woke = False, hook.prompt.startswith("<task-notification")
        if blocked:
            self._session.apply(life.StopTookEffect())
            what = "a background task's notification" if woke else f"an automatic prompt: {hook.prompt}"
            self._session.notice(f"The session is stopped, so Pulse blocked {what}")
            return
        if not woke:
            self._session.private.task.is_scheduled = jobs.prompt_key(hook.prompt) in self.state.scheduled
        self.prompts.expect(hook.prompt)
        self._session.notice(describe_automatic(hook.prompt))

    def refusal(self, hook: Hook) -> str:
        """Why Claude Code may not go on with this prompt, or ""."""
        session, state = self._session, self.state
        if jobs.is_stopped_schedule(session, hook.prompt) and not session.private.typed:
            return jobs.STOPPED_SCHEDULE
        if self.is_automatic(hook) and session.lifecycle.is_stopped:
            self.note_automatic(hook, blocked=True)
            return STOPPED
        if hook.prompt.startswith(AFTER_USAGE_LIMIT) and state.was_paused and not session.view.pause:
            state.auto_resumes = state.was_paused = False
            return "The task has already been continued through Pulse."
        return ""

    def start_turn(self, pid: int, fresh: bool = False) -> None:
        self.finish_turn(pid)
        if pid not in self._session.lifecycle.working:
            self.state.limited, self.state.api_error = False, ""
        self._session.apply(life.TurnStarted(pid, fresh))

    def begin_call(self, hook: Hook, pid: int, call: Call) -> None:
        """Records the call that a request is about. `PermissionRequest` does not name it, so it is matched."""
        session, held = self._session, {approval.card.call for approval in self._session.open_cards}
        if hook.tool_use_id is None:
            candidates = [
                # Another hook may have rewritten the input, and a plan gains its text.
                ((known.fingerprint == call.fingerprint, bool(known.grants), known.at), name)
                for name, known in session.private.calls.items()
                if (known.tool, known.subagent, known.pid) == (call.tool, call.subagent, pid)
                if not (known.prompted or known.ran is not None or name in held)
            ]
            call.id = max(reversed(candidates), key=lambda found: found[0], default=(None, call.id))[1]
        if hook.agent_id is None and hook.answer_style != "skill" and not session.lifecycle.is_stopped:
            self.start_turn(pid)
        session.record_call(call, pid)

    def note_answer(self, style: str, answer: Answer, call_id: str) -> None:
        if style == "skill" and answer.action != "deny":
            self._session.record_result(
                call_id, "ok", "Claude Code does not report the result of a skill's command."
            )

    def record_hook(self, hook: Hook, pid: int, call: Call | None) -> None:
        """For the hooks that only report."""
        session, call_id = self._session, hook.tool_use_id or ""
        if call:
            session.record_call(call, pid)
        self.meter.take_hook(hook)
        jobs.track(session, hook, pid)
        self._follow_turn(hook, pid)
        match hook.hook_event_name:
            case "PostToolUse":
                self.settle(call_id, ran=True)
                match hook.tool_response:
                    case {"isAsync": True, "agentId": str(subagent)}:
                        self.state.background_agents = [*self.state.background_agents[-50:], subagent]
                output, images = tools.output_text(hook.tool_response), tools.images_in(hook.tool_response)
                session.record_result(call_id, "ok", output, images=images)
                if hook.agent_id is None:
                    tools.track_todos(session, hook.tool_name, hook.tool_input, hook.tool_response)
            case "PostToolUseFailure":
                self.settle(call_id, ran=True)
                session.record_result(call_id, "error", hook.error)
            case "MessageDisplay" if not hook.agent_id:
                self._record_displayed(hook)
            case "SubagentStop" if hook.agent_id:
                self.end_subagent(hook.agent_id)

    def _record_displayed(self, hook: Hook) -> None:
        """Once a piece of a reply has been missed, the later ones cannot be placed. The transcript has the rest."""
        session, state = self._session, self.state
        if hook.index != state.displayed.get(hook.message_id, -1) + 1:
            return
        remember(state.displayed, hook.message_id, hook.index, REMEMBERED)
        just_now = session.clock() - OVERTAKE_SECONDS
        fresh = (
            name for name, each in session.private.calls.items() if not each.subagent and each.at > just_now
        )
        piece = state.replies.feed("display", hook.message_id, hook.delta)
        session.record_text(*piece, before=next(fresh, None))

    def _follow_turn(self, hook: Hook, pid: int) -> None:
        """No hook announces the turn of a `!` command, or of a prompt that waited for the last turn to end."""
        state = self.state
        is_new = (
            hook.hook_event_name == "MessageDisplay"
            and state.turn_prompt != hook.prompt_id == state.saved_prompt
        )
        if hook.prompt_id and not hook.agent_id and (is_new or hook.hook_event_name in _NAMES_THE_TURN):
            state.turn_prompt = hook.prompt_id
            if is_new and not self._session.lifecycle.is_stopped:
                self.start_turn(pid)

    def end_subagent(self, subagent: str) -> None:
        self.reader.end_subagent(subagent)

    def keep_subagents(self, pid: int, still_running: Collection[str]) -> None:
        """One that is interrupted or fails fires no hook. One that is dropped wrongly returns with its next call."""
        asking = {approval.subagent for approval in self._session.open_cards}
        for subagent, (_, owner) in self._session.lifecycle.subagents.items():
            if owner == pid and subagent not in asking and subagent not in still_running:
                self.end_subagent(subagent)

    def end_turn(
        self,
        pid: int,
        outcome: life.TurnOutcome,
        last_reply: str = "",
        detail: str = "",
        may_be_limit: bool = False,
    ) -> None:
        """The turn stays open for a moment, while its last reply, its cost and the desk's answers reach the disk."""
        session, state = self._session, self.state
        if outcome != "done":
            self.keep_subagents(pid, state.background_agents if outcome != "stopped" else ())
        if pid in session.lifecycle.working:
            name = f"stop:{content_hash(session.private.task.started_at, pid, last_reply)}"
            session.record_text(*state.replies.feed("stop", name, last_reply, last=True))
        deadline = session.clock() + (LIMIT_SECONDS if may_be_limit else SETTLE_SECONDS)
        state.endings[pid] = Ending(
            outcome=outcome, detail=detail, deadline=deadline, may_be_limit=may_be_limit
        )
        self._finish_due_turns()

    def _finish_due_turns(self) -> None:
        session, replies = self._session, self.state.replies.replies
        for pid, ending in list(self.state.endings.items()):
            caught_up = ending.outcome == "done" and replies and "record" in replies[-1].heard
            caught_up = caught_up or (ending.may_be_limit and self.state.limited)
            if (
                caught_up
                or not self.reader.is_on_disk
                or not 0 < ending.deadline - session.clock() <= LIMIT_SECONDS
            ):
                self.finish_turn(pid)

    def end_failed_turn(self, pid: int) -> None:
        """`claude -p` does not wait for its `StopFailure` hook, so `SessionEnd` may come first."""
        state = self.state
        if state.api_error and pid in self._session.lifecycle.working and pid not in state.endings:
            self.end_turn(pid, "failed", detail=state.api_error, may_be_limit=state.limited)

    def end_missed_turn(self, pid: int) -> None:
        """For a process that has left unheard, as when Pulse was off. The transcript may show how its turn ended."""
        session, state = self._session, self.state
        self.end_failed_turn(pid)
        self.finish_turn(pid)
        if session.lifecycle.working == (pid,) and state.answered_at > session.private.task.started_at:
            session.apply(life.TurnEnded("done", pid=pid))

    def finish_turn(self, pid: int) -> None:
        state = self.state
        if ending := state.endings.pop(pid, None):
            if state.bill:
                self.meter.take_bill(state.bill)
            state.bill = None
            is_limit = ending.may_be_limit and (state.limited or _LIMIT_WORDS.search(ending.detail))
            state.was_paused |= bool(is_limit)
            self._session.apply(life.TurnEnded("paused" if is_limit else ending.outcome, ending.detail, pid))

    def wind_down(self) -> None:
        """The agent is about to leave the session."""
        for pid in list(self.state.endings):
            self.finish_turn(pid)
        for tail in self.state.tails.values():
            tail.until = tail.until or self._session.clock() + LINGER_SECONDS
