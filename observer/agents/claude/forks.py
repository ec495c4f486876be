"""Going on from an earlier point of a conversation: in a copy of it, or in its own place."""

import asyncio

from observer.agents.claude import transcript
from observer.agents.claude.meter import Meter
from observer.agents.claude.prompts import ID_START
from observer.agents.claude.state import ClaudeState, Fork, Rewind, conversation_of
from observer.journal.store import Store
from observer.model.session import Session


def has_reply(session: Session) -> bool:
    return bool(session.adapter_state(ClaudeState).saved_reply)


async def points(session: Session) -> dict[int, str]:
    """The record that each prompt follows, by the prompt's `seq`. Claude Code keeps none from before a compaction."""
    state = session.adapter_state(ClaudeState)
    starts = {prompt.seq: prompt.follows[1] for prompt in state.saved_prompts if prompt.follows}
    ids = await asyncio.to_thread(transcript.ids_since_compaction, state.transcript or "")
    whole = {name[:ID_START]: name for name in ids}
    return {seq: whole[start] for seq, start in starts.items() if start in whole}


def fork(store: Store, session: Session, parent: Session, at: str | None) -> None:
    """Makes a new session begin as a copy of `parent`, up to the record `at`."""
    state, theirs = session.adapter_state(ClaudeState), parent.adapter_state(ClaudeState)
    state.fork = Fork(source=conversation_of(parent), transcript=theirs.transcript, at=at)
    state.awaits_copy, state.live.picked_model = True, theirs.live.picked_model
    session.private.spent_before = parent.spent_usd
    Meter(store, session).fork_from(parent)


def rewind(session: Session, message: str, at: str) -> None:
    """Has that message follow the record `at`. If the message is never sent, nothing is dropped."""
    session.adapter_state(ClaudeState).rewind = Rewind(message=message, at=at)


def due_rewind(session: Session) -> str | None:
    planned = session.adapter_state(ClaudeState).rewind
    is_due = planned and any(message.id == planned.message for message in session.inbox.waiting())
    return planned.at if planned and is_due else None


def stop_at(record: str | None) -> list[str]:
    return [f"--resume-session-at={record}"] if record else []
