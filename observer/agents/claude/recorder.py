"""Records what Claude Code's hooks and transcript tell about a session. Hooks report most of it first."""

import asyncio
import logging
import os
import re
from collections.abc import Collection
from typing import Literal

from observer.agents.claude import jobs, tools, transcript
from observer.agents.claude.meter import Meter
from observer.agents.claude.payloads import AFTER_USAGE_LIMIT, Block, Entry, Hook, ToolUse, is_machine_made
from observer.agents.claude.state import ClaudeState, Ending, Move, Tail
from observer.agents.forms import Form
from observer.approvals.gate import Answer, Gate
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model import task
from observer.model.approval import DESK, STOPPED
from observer.model.calls import Call
from observer.model.private import remember
from observer.model.session import Session
from observer.system.text import content_hash, one_line

log = logging.getLogger(__name__)

# How long the end of a turn waits for the transcript to catch up.
SETTLE_SECONDS = 0.6
LIMIT_SECONDS = 3
# Claude Code writes its last lines a moment after its last hook.
LINGER_SECONDS = 5
# The last line of a reply can be shown just after the call that it introduces has been announced.
OVERTAKE_SECONDS = 1.0
REMEMBERED = 16
MAX_UNREPORTED = 200
ENTRIES_PER_COMMIT = 200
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
        # Calls that only the transcript has told of. They are recorded from here if a result comes before a hook.
        self._unreported: dict[str, Call] = {}
        self._on_disk = False

    @property
    def state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    # The transcript

    async def catch_up(self) -> None:
        await self.meter.catch_up()
        state, now = self.state, self._session.clock()
        path = state.transcript
        tails = {
            name: tail.offset for name, tail in state.tails.items() if tail.until is None or now < tail.until
        }
        for subagent, offset in tails.items() if path else ():
            folder = (path or "").removesuffix(".jsonl")
            await self._read(
                f"{folder}/subagents/agent-{subagent}.jsonl" if subagent else path or "", subagent, offset
            )
        if self.state.endings:
            with self._store.best_effort():
                self._finish_due_turns()

    async def read_whole(self, path: str) -> None:
        with self._store.best_effort():
            self.state.tails[""] = Tail(offset=0, until=0)
        while await self._read(path, "", self.state.tails[""].offset, past=True):
            pass

    async def _read(self, path: str, subagent: str, offset: int | None, past: bool = False) -> bool:
        """Returns whether there was more."""
        session, cwd = self._session, self._session.view.cwd
        known = {*session.private.calls, *session.private.seen}

        def load() -> tuple[transcript.Chunk, dict[str, Call], bool]:
            chunk = transcript.read_new(path, offset)
            uses = [use for entry in chunk.entries for use in entry.blocks("tool_use") if use.id not in known]
            actions = [tools.action_of(use.id, one_line(use.name), use.input, cwd, past=True) for use in uses]
            return (
                chunk,
                {action.id: self._gate.assess(action, cwd, cwd) for action in actions},
                os.path.exists(path),
            )

        chunk, calls, exists = await asyncio.to_thread(load)
        self._on_disk = exists if not subagent else self._on_disk
        if chunk.end == offset:
            return False
        self._unreported = dict(list(self._unreported.items())[-MAX_UNREPORTED:]) | calls
        for start in range(0, len(chunk.entries) or 1, ENTRIES_PER_COMMIT):
            with self._store.best_effort():
                rest = chunk.entries[start + ENTRIES_PER_COMMIT - 1 :]
                self.state.tails.setdefault(subagent, Tail()).offset = rest[0].end if rest[1:] else chunk.end
                if chunk.skipped and not start:
                    session.notice(
                        "Pulse joined this session late. Its earliest messages are not shown or counted."
                    )
                self._take_entries(chunk.entries, start, subagent or None, past or offset is None)
            await asyncio.sleep(0)
        return True

    def _take_entries(self, entries: list[Entry], start: int, subagent: str | None, past: bool) -> None:
        for index in range(start, min(start + ENTRIES_PER_COMMIT, len(entries))):
            entry = entries[index]
            try:
                at = entry.timestamp.timestamp() if past and entry.timestamp else None
                self._take_entry(entry, entries[index + 1 : index + 2], subagent, at)
            except Exception:
                log.exception("skipped a transcript entry of session %s", self._session.id)

    def _take_entry(
        self, entry: Entry, following: list[Entry], subagent: str | None, at: float | None
    ) -> None:
        move = self.state.move
        if move and move.done and entry.timestamp and entry.timestamp.timestamp() <= move.at:
            # The new transcript begins with a copy of the old one.
            return
        if subagent is None and entry.gitBranch:
            self._session.view.branch = None if entry.gitBranch == "HEAD" else one_line(entry.gitBranch)
        match entry.type:
            case "assistant" if entry.message.model != "<synthetic>":
                self._take_reply(entry, following, subagent, at)
                self.meter.count(entry, subagent, at)
            case "assistant" if entry.apiError == "usage_limit_reached" and not (subagent or at):
                self.state.limited = True
                self._session.note_limit(entry.quotaLimits.resetsAt)
            case "system" if entry.retryAttempt and self._session.lifecycle.working and not at:
                # A headless agent's stream tells of these sooner.
                if self._session.lifecycle.origin != "headless":
                    self._session.note_retry(entry.retryAttempt, entry.maxRetries, entry.retry_error)
            case "queue-operation" if isinstance(entry.content, str):
                for name in jobs.ended_in(entry.content):
                    task.end_job(self._session, name)
                    self.end_subagent(name)
            case "continued-in" if entry.continuedInSessionId and entry.timestamp and not at:
                source = self.state.agent_session_id or self._session.id
                self.state.move = Move(
                    source=source, target=entry.continuedInSessionId, at=entry.timestamp.timestamp()
                )
            case "user" if entry.is_prompt and subagent is None:
                self._take_saved_prompt(entry, at)
            case "user":
                for block in entry.blocks("tool_result"):
                    self._take_result(entry, block, subagent, at)
            case "call-started":
                self.settle(entry.toolUseId, ran=True)
            case "cost-state":
                self.meter.take_bill(entry.bill, at, saved=True)

    def _take_reply(
        self, entry: Entry, following: list[Entry], subagent: str | None, at: float | None
    ) -> None:
        parts = [part for part in (entry, *following) if part.message.id == entry.message.id]
        before = next(
            filter(self._session.knows, (use.id for part in parts for use in part.blocks("tool_use"))), None
        )
        for number, block in enumerate(entry.message.content):
            if block.type == "text":
                reply, text = f"{entry.uuid or entry.message.id}:{number}", block.text
                if subagent is None:
                    reply, text = self.state.replies.feed("record", reply, text)
                self._session.record_text(reply, text, subagent=subagent, before=before, at=at)

    def _take_saved_prompt(self, entry: Entry, at: float | None) -> None:
        """A hook cannot tell a typed prompt from every automatic one. The transcript can, so it lifts a stop."""
        session, state, text = self._session, self.state, entry.typed_text
        opens_turn, state.saved_prompt = entry.promptId != state.saved_prompt, entry.promptId
        if text and not {entry.promptId, entry.uuid, content_hash(text)} & set(session.private.seen):
            session.record_prompt(text, images=len(entry.blocks("image")), at=at)
        if opens_turn and entry.is_from_elsewhere and entry.promptId and entry.promptId == state.typed_prompt:
            session.notice("Nobody typed that prompt: Claude Code submitted it by itself.")
        by_person = text or (opens_turn and not entry.is_automatic)
        if by_person and entry.timestamp and state.prompted_at >= session.lifecycle.stopped_at:
            typed_at = entry.sentAtMs / 1000 if entry.sentAtMs else entry.timestamp.timestamp()
            session.apply(life.UserActed(typed_at, at_desk=True))

    def _take_result(self, entry: Entry, block: Block, subagent: str | None, at: float | None) -> None:
        session, call_id = self._session, block.tool_use_id
        if call := self._unreported.pop(call_id, None):
            call.subagent = subagent
            if (
                call.touches
                and isinstance(entry.toolUseResult, dict)
                and entry.toolUseResult.get("type") == "create"
            ):
                call.touches[0].operation = "created"
            session.record_call(call, at=at)
        if known := session.private.calls.get(call_id):
            # A call that ran and failed has been reported by its hook, so this one never started.
            refused = self.settle(call_id, ran=not block.is_error, by_desk=entry.is_answered_by_person)
            failure: Literal["denied", "error"] = (
                "denied" if refused or (known.prompted and not (known.ran or known.grants)) else "error"
            )
            session.record_result(
                call_id,
                failure if block.is_error else "ok",
                tools.output_text(block.content),
                at,
                tools.images_in(block.content),
            )
        if source := entry.permissionDecision and entry.permissionDecision.source:
            by_person = entry.is_answered_by_person
            by = DESK if by_person else "another hook" if source == "hook" else "Claude Code's own settings"
            self._gate.correct_audit(session, call_id, by, instead_of_desk=not by_person)

    def settle(self, call_id: str, *, ran: bool, by_desk: bool = True) -> bool:
        """The agent has shown whether a call runs. Returns whether a card was open for it.

        A prompt does not name its call, so among identical calls any card may be the one that was answered: one that
        carries this very answer, or else the oldest, whose dialog the desk shows first.
        """
        session, calls = self._session, self._session.private.calls
        if (call := calls.get(call_id)) is None or call.ran is not None:
            return False
        call.ran = ran
        own = [each for each in session.open_cards if each.card.call == call_id]
        twins = [
            each
            for each in session.open_cards
            if each.wait.dialog_open and (other := calls.get(each.card.call))
            if (other.fingerprint, other.pid, other.subagent) == (call.fingerprint, call.pid, call.subagent)
        ]
        cards = (twins if own[0].wait.dialog_open else own) if own else twins * (ran or by_desk)
        if not cards:
            return False
        chosen = next(
            (each for each in cards if each.card.status == "sent" and each.card.approve == ran), cards[0]
        )
        if own:
            session.save_card(own[0].update(call=chosen.card.call))
        calls[chosen.card.call].prompted, call.prompted = call.prompted, calls[chosen.card.call].prompted
        chosen = chosen.update(call=call_id)
        if ran or by_desk or (chosen.card.status == "sent" and not chosen.card.approve):
            self._gate.settle(session, chosen, ran=ran)
        else:
            session.withdraw(chosen, "the call ended without running, and Pulse did not see who refused it")
        return True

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
                state.transcript, state.tails = None, {}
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
        elif woke:
            self._session.notice(
                f"A {'message' if 'through Pulse' in hook.prompt else 'background task'} woke the agent."
            )
        else:
            self._session.private.task.is_scheduled = jobs.prompt_key(hook.prompt) in self.state.scheduled
            self._session.notice(f"Automatic prompt: {hook.prompt}")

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
        self.state.limited &= pid in self._session.lifecycle.working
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
            case "MessageDisplay" if not hook.agent_id and hook.index > self.state.displayed.get(
                hook.message_id, -1
            ):
                remember(self.state.displayed, hook.message_id, hook.index, REMEMBERED)
                just_now = session.clock() - OVERTAKE_SECONDS
                fresh = (
                    name
                    for name, each in session.private.calls.items()
                    if not each.subagent and each.at > just_now
                )
                piece = self.state.replies.feed("display", hook.message_id, hook.delta)
                session.record_text(*piece, before=next(fresh, None))
            case "SubagentStop" if hook.agent_id:
                self.end_subagent(hook.agent_id)

    def end_subagent(self, subagent: str) -> None:
        self._session.apply(life.SubagentChanged(subagent, False))
        if tail := self.state.tails.get(subagent):
            tail.until = self._session.clock() + LINGER_SECONDS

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
            name = f"stop:{session.private.task.started_at}:{pid}"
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
            if caught_up or not self._on_disk or not 0 < ending.deadline - session.clock() <= LIMIT_SECONDS:
                self.finish_turn(pid)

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
