"""Reads a session's transcripts into its journal. Live and past sessions both come through here.

What a hook has reported is left out, so a session that Pulse watched ends up with the same conversation as one
that it reads afterwards.
"""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from observer.agents.claude import dialogs, jobs, markup, tools, transcript
from observer.agents.claude.meter import Meter
from observer.agents.claude.prompts import Prompts
from observer.agents.claude.records import Block, Entry
from observer.agents.claude.state import ClaudeState, Move, Tail, conversation_of
from observer.approvals.gate import Gate
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model import task
from observer.model.approval import DESK
from observer.model.calls import Call
from observer.model.session import Session
from observer.system.text import one_line
from relay.protocol import events

log = logging.getLogger(__name__)

# Claude Code writes its last lines a moment after its last hook.
LINGER_SECONDS = 5
PROMPT_SECONDS = 1
MAX_UNREPORTED = 200
ENTRIES_PER_COMMIT = 30
CALLS_PER_PAUSE = 20
BATCH_PAUSE_SECONDS = 0.001
LOOK_AHEAD = 4


@dataclass(frozen=True)
class _Source:
    """A file that is being read."""

    subagent: str | None
    past: bool
    """It was written before Pulse looked, so it says nothing about what the agent does now."""
    inherited: bool = False
    """It is of a subagent that a fork's parent ran."""


def _subagent_of(entry: Entry, source: _Source) -> str | None:
    return source.subagent or (entry.agentId if entry.isSidechain else None)


def _batches(entries: list[Entry]) -> Iterator[range]:
    """A subagent's own file is read just before the result that names it, so that result begins a batch."""
    start = 0
    for end, entry in enumerate(entries[1:], 1):
        if end - start == ENTRIES_PER_COMMIT or entry.subagent_result:
            yield range(start, end)
            start = end
    yield range(start, len(entries))


class Reader:
    """The methods that are not coroutines run in their caller's transaction."""

    def __init__(self, store: Store, gate: Gate, session: Session, meter: Meter, prompts: Prompts) -> None:
        self._store, self._gate, self._session = store, gate, session
        self._meter, self._prompts = meter, prompts
        # Calls that only the transcript has told of. In a live session, they wait for a hook until their result.
        self._unreported: dict[str, Call] = {}
        self._started: deque[str] = deque(maxlen=MAX_UNREPORTED)
        self._awaited: str | None = None
        self.is_on_disk = False

    @property
    def state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    async def catch_up(self) -> None:
        now = self._session.clock()
        self._unreported = dict(list(self._unreported.items())[-MAX_UNREPORTED:])
        for name, tail in list(self.state.tails.items()) if self.state.transcript else ():
            if tail.until is None or now < tail.until:
                await self._read(_Source(name or None, past=tail.offset is None))

    async def read_to_end(self) -> None:
        """For a session that no process runs, as far as Pulse knows."""
        with self._store.best_effort():
            self.state.tails.setdefault("", Tail(offset=0, until=0))
        while await self._read(_Source(None, past=True)):
            pass
        self._unreported = {}

    async def await_prompt(self, prompt_id: str | None) -> None:
        """A turn's first words can come before its prompt is on disk, and must not be recorded before it.

        That matters for a `!` command, which fires no hook, and in a fork, whose parent's turns go first.
        """

        def is_missing() -> bool:
            known = (None, self._awaited, self.state.saved_prompt, *self._session.private.seen)
            return bool(self.state.transcript and (self.state.held_prompt or prompt_id not in known))

        if not await self._read_while(is_missing):
            self._awaited = prompt_id

    async def await_copy(self) -> None:
        """For a headless fork, which learns of its prompt from the transcript, after the parent's turns."""
        with self._store.best_effort():
            state = self.state
            if state.fork and state.fork.transcript and not state.transcript:
                # A local command fires no hook that would name the file.
                state.transcript = str(Path(state.fork.transcript).with_stem(conversation_of(self._session)))
                state.tails[""] = Tail()
        await self._read_while(lambda: self.state.awaits_copy)

    async def _read_while(self, is_missing: Callable[[], bool]) -> bool:
        """False if it gave up."""
        deadline = time.monotonic() + PROMPT_SECONDS
        while is_missing():
            await self.catch_up()
            if time.monotonic() > deadline:
                with self._store.best_effort():
                    self._prompts.stop_awaiting_copy()
                return False
            if is_missing():
                await asyncio.sleep(0.03)
        return True

    def end_subagent(self, subagent: str) -> None:
        self._session.apply(life.SubagentChanged(subagent, False))
        if tail := self.state.tails.get(subagent):
            tail.until = self._session.clock() + LINGER_SECONDS

    async def _read(self, source: _Source) -> bool:
        """Returns whether there was more."""
        session, cwd, name = self._session, self._session.view.cwd, source.subagent or ""
        own, offset = self.state.transcript or "", self.state.tails.get(name, Tail()).offset
        known = {*session.private.calls, *session.private.seen}

        def load() -> tuple[transcript.Chunk, dict[str, Call], bool]:
            chunk = transcript.read_new(transcript.of_subagent(own, name) if name else own, offset)
            uses = [use for entry in chunk.entries for use in entry.blocks("tool_use") if use.id not in known]
            actions = [tools.action_of(use.id, one_line(use.name), use.input, cwd, past=True) for use in uses]
            if any(use.name == "Agent" for use in uses):
                transcript.link_subagents(own, chunk.entries)
            calls = {}
            for count, action in enumerate(actions, 1):
                calls[action.id] = self._gate.assess(action, cwd, cwd)
                # A thread that makes many quick system calls retakes the GIL each time, before the loop can.
                if count % CALLS_PER_PAUSE == 0:
                    time.sleep(BATCH_PAUSE_SECONDS)
            return chunk, calls, os.path.exists(own)

        chunk, calls, self.is_on_disk = await asyncio.to_thread(load)
        if chunk.end == offset:
            return False
        entries = chunk.entries
        self._unreported |= calls
        copies = max((index + 1 for index, entry in enumerate(entries) if entry.copied_from), default=0)
        for batch in _batches(entries):
            if batch:
                inherited = source.inherited or batch.start < copies
                await self._read_subagent(entries[batch.start], source, inherited)
            with self._store.best_effort():
                end = chunk.end if batch.stop == len(entries) else entries[batch.stop - 1].end
                self.state.tails.setdefault(name, Tail()).offset = end
                if chunk.skipped and not batch.start:
                    session.notice(
                        "Pulse joined this session late. Its earliest messages are not shown or counted."
                    )
                for index in batch:
                    try:
                        following = entries[index + 1 : index + 1 + LOOK_AHEAD]
                        self._take(entries[index], following, source, source.inherited or index < copies)
                    except Exception:
                        log.exception("skipped a transcript entry of session %s", session.id)
                self._count_progress(source, entries[batch.start : batch.stop])
            # Another request takes several rounds of the loop, and must not meet a batch in each.
            await asyncio.sleep(BATCH_PAUSE_SECONDS if batch.stop < len(entries) else 0)
        return True

    def _time_of(self, entry: Entry, source: _Source) -> float | None:
        """None for what has only just happened."""
        now = self._session.clock()
        if entry.timestamp is None:
            return self._session.updated_at if source.past else None
        at = min(entry.timestamp.timestamp(), now)
        return at if source.past or now - at > LINGER_SECONDS else None

    # Subagents

    async def _read_subagent(self, entry: Entry, source: _Source, inherited: bool) -> None:
        """The one whose result is in `entry`, if no hook has told of it."""
        if (started := entry.subagent_result) is None or started.agentId in self.state.tails:
            return
        session, subagent, name = self._session, started.agentId, one_line(started.agentType, 80)
        at = self._time_of(entry, source)
        with self._store.best_effort():
            for block in entry.blocks("tool_result"):
                self._record_call(block.tool_use_id, _subagent_of(entry, source), at)
            self.state.tails[subagent] = Tail(offset=0, until=0)
            session.add(events.Subagent(id=subagent, name=name, status="started"), at)
        while await self._read(_Source(subagent, past=True, inherited=inherited)):
            pass
        with self._store.best_effort():
            if not self.state.tails[subagent].offset and started.totalTokens:
                # Its file is gone, so only the call's result tells of its work.
                calls, tokens = started.totalToolUseCount, started.totalTokens
                session.add(events.SubagentProgress(subagent=subagent, calls=calls, tokens=tokens), at)
                if not inherited:
                    self._meter.note_unseen(at)
            session.add(events.Subagent(id=subagent, name=name, status="finished"), at)

    def _count_progress(self, source: _Source, entries: list[Entry]) -> None:
        replies = [entry for entry in entries if entry.is_reply]
        if source.subagent and replies:
            tail, usage = self.state.tails[source.subagent], replies[-1].message.usage
            tail.calls += sum(len(reply.blocks("tool_use")) for reply in replies)
            tokens = usage.context_used if usage else 0
            progress = events.SubagentProgress(subagent=source.subagent, calls=tail.calls, tokens=tokens)
            self._session.add(progress, self._time_of(replies[-1], source))

    # Entries

    def _take(self, entry: Entry, following: Sequence[Entry], source: _Source, is_copy: bool) -> None:
        session, state, at = self._session, self.state, self._time_of(entry, source)
        subagent = _subagent_of(entry, source)
        move = state.move
        if move and move.done and entry.timestamp and entry.timestamp.timestamp() <= move.at:
            # The new transcript begins with a copy of the old one.
            return
        if subagent is None and entry.gitBranch:
            session.view.branch = None if entry.gitBranch == "HEAD" else one_line(entry.gitBranch)
        if subagent is None and entry.type in ("user", "assistant"):
            is_final = entry.is_reply and entry.message.stop_reason == "end_turn"
            state.answered_at = entry.timestamp.timestamp() if is_final and entry.timestamp else 0
        match entry.type:
            case "assistant" if entry.is_reply:
                if subagent is None:
                    state.api_error = ""
                    self._prompts.take_reply(entry, at)
                self._take_reply(entry, following, subagent, at)
                for use in entry.blocks("tool_use") if source.past and not session.lifecycle.live else ():
                    self._record_call(use.id, subagent, at)
                self._meter.count(entry, subagent, at, is_copy)
            case "assistant" if subagent is None:
                if entry.apiError == "usage_limit_reached" and not source.past:
                    state.limited = True
                    session.note_limit(entry.quotaLimits.resetsAt)
                if entry.isApiErrorMessage and not source.past:
                    state.api_error = entry.text
                if entry.isApiErrorMessage and self._prompts.is_turn_missed:
                    session.notice(entry.text, "error", at)
            case "system" if entry.subtype == "compact_boundary":
                self._prompts.take_boundary(entry)
            case "system" if str(entry.content).startswith(markup.UNKNOWN_COMMAND):
                self._prompts.take_unknown_command(entry.content, at)
            case "system" if entry.retryAttempt and session.lifecycle.working and not source.past:
                # A headless agent's stream tells of these sooner.
                if session.lifecycle.origin != "headless":
                    session.note_retry(entry.retryAttempt, entry.maxRetries, entry.retry_error)
            case "queue-operation" if isinstance(entry.content, str):
                for name in jobs.ended_in(entry.content):
                    task.end_job(session, name)
                    self.end_subagent(name)
            case "continued-in" if entry.continuedInSessionId and entry.timestamp and not source.past:
                origin, target = state.agent_session_id or session.id, entry.continuedInSessionId
                state.move = Move(source=origin, target=target, at=entry.timestamp.timestamp())
            case "user" if entry.is_prompt and subagent is None:
                self._prompts.take(entry, following, at, is_copy)
            case "user":
                for block in entry.blocks("tool_result"):
                    self._take_result(entry, block, subagent, at)
            case "custom-title" | "ai-title" | "summary" if subagent is None:
                self._prompts.take_title(entry)
            case "call-started":
                self._started.append(entry.toolUseId)
                dialogs.settle(session, self._gate, entry.toolUseId, ran=True)
            case "cost-state":
                self._meter.take_bill(entry.bill, at, saved=True)

    def _take_reply(
        self, entry: Entry, following: Sequence[Entry], subagent: str | None, at: float | None
    ) -> None:
        session, replies = self._session, self.state.replies
        parts = [part for part in (entry, *following) if part.message.id == entry.message.id]
        call = next(
            filter(session.knows, (use.id for part in parts for use in part.blocks("tool_use"))), None
        )
        for number, block in enumerate(entry.message.content):
            if block.type == "text":
                reply, text = f"{entry.uuid or entry.message.id}:{number}", block.text
                if subagent is None:
                    reply, text = replies.feed("record", reply, text)
                session.record_text(reply, text, subagent=subagent, before=call, at=at)
            elif block.thinking.strip():
                speaks = any(part.blocks("text") for part in parts) or not call
                shown = replies.next_unheard("record") if speaks and subagent is None else None
                thought = session.text(block.thinking.strip())
                session.add(events.Thinking(text=thought, before=shown or call, subagent=subagent), at)

    def _record_call(self, call_id: str, subagent: str | None, at: float | None) -> None:
        if call := self._unreported.get(call_id):
            call.subagent = subagent
            self._session.record_call(call, at=at)

    def _take_result(self, entry: Entry, block: Block, subagent: str | None, at: float | None) -> None:
        session, call_id, details = self._session, block.tool_use_id, entry.toolUseResult
        told = markup.plain_result(tools.output_text(block.content))
        refusal = markup.refusal_in(told) if block.is_error else None
        self._record_call(call_id, subagent, at)
        call = self._unreported.pop(call_id, None)
        if known := session.private.calls.get(call_id):
            if known.touches and isinstance(details, dict) and details.get("type") == "create":
                known.touches[0].operation = "created"
            if call and subagent is None and not block.is_error:
                tools.track_todos(session, call.tool, call.input, details)
            # A call that ran and failed has been reported by its hook, so this one never started.
            by_desk = entry.is_answered_by_person
            refused = dialogs.settle(session, self._gate, call_id, ran=not block.is_error, by_desk=by_desk)
            # A call that is interrupted while it runs gets the words of a refusal too.
            was_asked = known.prompted or (refusal is not None and call_id not in self._started)
            refused |= was_asked and not (known.ran or known.grants)
            status: Literal["ok", "denied", "error"] = (
                "ok" if not block.is_error else "denied" if refused else "error"
            )
            # The details are what a hook reports. The content is worded for the model.
            output = tools.output_text(details) if status == "ok" and isinstance(details, dict) else told
            images = tools.images_in(block.content)
            session.record_result(
                call_id, status, "" if refused and refusal is not None else output, at, images
            )
        if words := refusal or (entry.is_answered_by_person and markup.own_words(entry.text)):
            self._prompts.take_feedback(words, at)
        if source := entry.permissionDecision and entry.permissionDecision.source:
            by_person = entry.is_answered_by_person
            by = DESK if by_person else "another hook" if source == "hook" else "Claude Code's own settings"
            self._gate.correct_audit(session, call_id, by, instead_of_desk=not by_person)
