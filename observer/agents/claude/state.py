"""What the adapter remembers about one Claude Code session."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from observer.agents.claude.ledger import Ledger
from observer.agents.claude.pricing import CostReport, Spend
from observer.agents.claude.transcript import config_folder
from observer.model.lifecycle import TurnOutcome
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system.paths import claude_folder
from observer.system.processes import ProcessId
from relay.protocol.state import Usage

# Two sources mean the same reply if one's opening words begin the other's.
OPENING = 200
REMEMBERED_REPLIES = 12


class Reply(BaseModel):
    id: str
    opening: str = ""
    length: int = 0
    """How much of it has been reported."""
    heard: dict[str, tuple[str, int]] = {}
    """Per source: its name for the reply, and how much of the text it has told."""


class ReplyDeduplicator(BaseModel):
    """Reports each reply once, although up to three sources tell of it, in any order and in different pieces."""

    replies: list[Reply] = []

    def feed(self, source: str, name: str, piece: str, *, last: bool = False) -> tuple[str, str]:
        """Takes the next piece of what `source` calls `name`. Returns the reply's id and the text that is new.

        With `last`, the piece is the turn's final reply, so it cannot be an earlier one.
        """
        reply = next((r for r in self.replies if source in r.heard and r.heard[source][0] == name), None)
        if reply is None:
            piece = piece.lstrip()
            if not piece:
                return name, ""
            reply = self._match(source, piece, self.replies[-1:] if last else self.replies) or self._add(name)
            reply.heard[source] = (name, 0)
        told = reply.heard[source][1]
        reply.heard[source] = (name, told + len(piece))
        new = piece[max(reply.length - told, 0) :]
        reply.length += len(new)
        reply.opening = (reply.opening + new[:OPENING])[:OPENING]
        return reply.id, new

    def forget_recorded(self) -> None:
        """A new process will not tell of the replies on disk, but one of its own may begin with the same words."""
        self.replies = [reply for reply in self.replies if "record" not in reply.heard]

    def next_unheard(self, source: str) -> str | None:
        """The id of the reply that another source has told of, and that this one will tell of next."""
        return next((reply.id for reply in self._ahead(source, self.replies)), None)

    @staticmethod
    def _ahead(source: str, replies: list[Reply]) -> list[Reply]:
        """A source tells of replies in order, so it cannot go back before one that it has told of."""
        return replies[max((n + 1 for n, reply in enumerate(replies) if source in reply.heard), default=0) :]

    def _match(self, source: str, piece: str, replies: list[Reply]) -> Reply | None:
        opening = piece[:OPENING].rstrip()
        for reply in self._ahead(source, replies):
            if opening.startswith(reply.opening.rstrip()) or reply.opening.startswith(opening):
                return reply
        return None

    def _add(self, name: str) -> Reply:
        self.replies = [*self.replies[1 - REMEMBERED_REPLIES :], Reply(id=name)]
        return self.replies[-1]


class Tail(BaseModel):
    """A place in one transcript file."""

    offset: int | None = None
    until: float | None = None
    """The writer has finished, so the file is not worth reading after this time."""
    calls: int = 0
    """How many a subagent has made."""


class SavedPrompt(BaseModel):
    """A prompt's place in the conversation. A later one that follows the same record replaces it."""

    follows: list[str]
    """The starts of the ids of the record and of the reply before it."""
    seq: int


class Fork(BaseModel):
    """The conversation that a headless session begins as a copy of."""

    source: str
    transcript: str | None
    at: str | None
    """The last record to copy, if not all."""


class Rewind(BaseModel):
    message: str
    at: str
    """The record that the message is to follow."""


class Ending(BaseModel):
    """A turn has ended, but its last reply and its cost may not be on disk yet."""

    outcome: TurnOutcome
    detail: str = ""
    deadline: float
    may_be_limit: bool = False
    """The provider refused it as too many requests. The transcript tells whether a usage limit was the cause."""


class Move(BaseModel):
    """The conversation goes on in the background, in a new process and under a new id."""

    source: str
    target: str
    at: float
    done: bool = False


class LiveState(BaseModel):
    """The model, mode and effort of a headless process, by the names of their fields in `Config`."""

    applied: dict[str, str | None] = {}
    asked: dict[str, tuple[str, str | None]] = {}
    """The field and value of each request that has no reply yet, by its id."""
    defaults: dict[str, str | None] | None = None
    """From the user's settings, once the agent has told them."""
    model_variable: str | None = None
    """`ANTHROPIC_MODEL` in its environment."""
    picked_model: str | None = None
    """The last that the config has named, in any process."""
    first_mode: str | None = None
    command: list[str] = []
    """The words of a `/model` or `/effort` that is being run."""


class ClaudeState(BaseModel):
    agent_session_id: str | None = None
    """Claude Code's id. In a session that Pulse started it changes at `/clear`, and Pulse's does not."""
    earlier_ids: list[str] = []
    """The ids that the same process had before. Its commands may still carry them."""
    last_process: ProcessId | None = None
    usage_before: Usage = Usage()
    """What was spent under earlier ids, in a session that was stored without a ledger."""
    ledger: Ledger | None = None
    compactions_read: int = 0
    """The place in Claude Code's record of them."""
    transcript: str | None = None
    tails: dict[str, Tail] = {}
    """By subagent id. The session's own is under ""."""
    replies: ReplyDeduplicator = ReplyDeduplicator()
    displayed: dict[str, int] = {}
    """The last piece of each message that `MessageDisplay` has given."""
    counted: dict[str, Spend] = {}
    """The usage already counted, by message id. The transcript repeats it for each block."""
    endings: dict[int, Ending] = {}
    """By pid."""
    scheduled: list[str] = []
    """Hashes of the prompts that Claude Code will submit by itself."""
    stopped_jobs: dict[str, str] = {}
    """The jobs that the user has stopped, by id. A schedule's value is the key of its prompt."""
    background_agents: list[str] = []
    """The subagents that outlive a turn which is interrupted or fails."""
    cleared_jobs: dict[str, TrackedJob] = {}
    """They ran when the conversation was cleared, and go on in the next one."""
    was_paused: bool = False
    limited: bool = False
    """The transcript has shown that this turn met a usage limit."""
    api_error: str = ""
    """The transcript's last word in this turn, if that is an error."""
    answered_at: float = 0
    """When the transcript's last message was written, if that is a reply which ends the turn."""
    move: Move | None = None
    auto_resumes: bool = False
    """Claude Code has announced that its next prompt is its own."""
    typed_prompt: str | None = None
    """The id of the last prompt that was recorded as typed."""
    saved_prompt: str | None = None
    """The id of the last prompt that has reached the transcript."""
    turn_prompt: str | None = None
    """The id of the prompt whose turn Pulse saw last."""
    unsaved_prompts: list[str] = []
    """Hashes of the prompts that a hook has reported and the transcript has not."""
    saved_prompts: list[SavedPrompt] = []
    """The latest that the user typed and has not rewound."""
    saved_reply: str = ""
    """The id of the last reply's record."""
    fork: Fork | None = None
    rewind: Rewind | None = None
    awaits_copy: bool = False
    """This is a fork, and its copy of the parent's turns is not on disk yet."""
    held_prompt: tuple[str, int] | None = None
    """The text and the number of images of a prompt that waits for that copy."""
    copying_from: str | None = None
    """The parent, while its turns are being read."""
    custom_title: str = ""
    """Claude Code repeats it, which must not undo a later rename in Pulse."""
    prompted_at: float = 0
    """When a hook last reported a prompt that may have been typed."""
    unanswered_pid: int | None = None
    """An unattended run that has waited for a prompt's card in vain."""
    interrupted_prompt: str | None = None
    """The id of the prompt whose turn a hook has ended for an interrupt."""
    unheard: bool = False
    """It was open before Pulse came on, and has fired no hook since."""
    hooked_by: str | None = None
    """The worker whose agent has been recognised by a hook."""
    flags: list[str] = []
    """The config that the headless process was started with, and cannot change."""
    live: LiveState = LiveState()
    block: str = ""
    """Names the text that the headless process is streaming."""
    cwd: str | None = None
    bill: CostReport | None = None
    """Claude Code's own figure, applied once the turn's estimates have all been counted."""

    @property
    def config_folder(self) -> Path:
        return config_folder(self.transcript) or claude_folder()

    def read_on(self) -> None:
        """A new process is about to write to the transcripts."""
        for tail in self.tails.values():
            tail.until = None


def conversation_of(session: Session) -> str:
    """The id that Claude Code resumes it by."""
    return session.adapter_state(ClaudeState).agent_session_id or session.id


def moved_to(conversation: str, sessions: Iterable[Session]) -> Session | None:
    """The session that goes on under that id, since it moved to the background."""
    for session in (each for each in sessions if each.agent == "claude"):
        if (move := session.adapter_state(ClaudeState).move) and move.target == conversation:
            return session
    return None


def twins_of(conversation: str, live: list[Session], own: Session | None) -> list[Session]:
    """The other sessions that have this conversation open. One that Pulse started can switch to any."""
    others = (each for each in live if each is not own and each.agent == "claude")
    return [each for each in others if conversation_of(each) == conversation]
