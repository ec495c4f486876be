"""What commands answer."""

from typing import Literal

from relay.protocol.base import Key, Model, Risk, Text
from relay.protocol.cards import Outcome
from relay.protocol.events import Event, Operation, Touch
from relay.protocol.state import Capabilities, Choice, Session, Usage


class Done(Model):
    pass


class Welcome(Model):
    content_key: Key
    epoch: int


class SessionList(Model):
    sessions: list[Session]


class HandoverPlan(Model):
    ends: list[str]
    """What would end, each in a sentence."""
    mode: Choice | None = None
    """The permission mode that a headless agent would go on in. Null is the agent's default."""
    confirm: str


class Page(Model):
    events: list[Event]
    """In `seq` order. A page may be cut short to fit a frame."""


class Excerpt(Model):
    """A match, with the words around it."""

    before: str
    match: str
    after: str


class Found(Page):
    excerpts: list[Excerpt]
    """One for each of `events`."""


class Chunk(Model):
    text: str
    next: int | None
    """The offset of the next chunk. Null after the last."""


class FileHeat(Model):
    path: str
    operation: Operation
    """The net effect: a file that was created and then edited is `created`."""
    count: int
    last_at: float
    uncertain: bool = False


class Moment(Model):
    """A session as it stood after one event."""

    seq: int
    at: float
    usage: Usage
    files: list[FileHeat]
    """The 1,000 touched most recently."""


class Diff(Model):
    diff: Text
    """Unified, with `---` and `+++` lines before each file's hunks."""
    source: Literal["git", "session"]
    """Checkpoints or, for a session without any, what its editing tools reported."""


class Queued(Model):
    session: str
    message: str
    """The id of its `mail` events."""


class JobOutput(Model):
    text: str
    """The end of what the command has printed."""
    written_at: float | None
    """Null if the agent does not say where the output goes."""


class PastSession(Model):
    id: str
    agent: str
    title: str
    cwd: str
    updated_at: float
    live: bool
    prompt: str = ""
    """The start of its first prompt, if the agent tells."""


class Places(Model):
    agents: list[Choice]
    folders: list[str]
    """Where a device may start a session."""
    worktrees: list[str] = []
    """Those of `folders` that Pulse made for one run. They come last, and are never a default."""
    capabilities: dict[str, Capabilities] = {}
    """By agent: the models, modes and efforts that a new task can have."""


class ForkPoint(Model):
    seq: int
    text: str


class ForkPlan(Model):
    prompts: list[ForkPoint]
    """Those that a fork or a rewind can go back to, newest first."""
    rewind_problem: str = ""


class Tools(Model):
    names: list[str]
    """For `Config.deny_tools`: the agent's main tools, then the others that the session has called."""


class PastSessions(Model):
    sessions: list[PastSession]
    total: int
    """How many match, on all pages."""


class Transcribed(Model):
    text: str


class AuditEntry(Model):
    at: float
    card: str
    session: str
    tool: str
    summary: str
    risk: Risk
    outcome: Outcome
    by: str
    device: str | None
    """The id of the device that decided."""
    device_note: str = ""
    """What tells that device apart, if `by` is no longer its name: `now Work phone`, or `revoked, id 3fKa_9xQ`."""
    passkey: bool
    note: str
    turn: int | None = None
    """As in a `decision` event."""


class UserRule(Model):
    id: str
    action: Literal["allow", "wait", "deny"]
    text: str
    """What it covers, and where, in words."""
    reason: str = ""


class UserRules(Model):
    path: str
    """Of rules.toml."""
    rules: list[UserRule]
    problem: str = ""
    """Why the file was refused. The rules are then the last good ones, and none can be added or removed."""


class Audit(Model):
    entries: list[AuditEntry]
    """Newest first."""
    next: int | None
    """The `before` of the next page."""


class Digest(Model):
    """What happened in a session after event `after`. The lists hold the latest few."""

    after: int
    since: float
    """When the first of those events happened. 0 if there is none."""
    files: list[Touch]
    file_count: int
    commands: list[str]
    command_count: int
    failures: list[str]
    failure_count: int
    decisions: list[str]
    decision_count: int
    cost_usd: float
    cost_incomplete: bool = False
    last_reply: str
    needs: str
    """What it needs now, in a sentence."""


class Summary(Model):
    text: str
    model: str
    """The local model that wrote it. Label it as such."""


class Unsaved(Model):
    session: str
    files: list[str]
    """The first 50."""
    count: int


class MergePlan(Model):
    state: Literal["clean", "conflicts", "blocked", "nothing", "merged"]
    work: str
    """Where the run's work is, in sentences."""
    folder: str
    """Its worktree."""
    branch: str | None = None
    """The one that holds its commits. Null if it made none."""
    commits: int = 0
    uncommitted: int = 0
    """How many of its files no commit holds. A merge commits them first."""
    into: str | None = None
    """The branch that the user has checked out."""
    reason: str = ""
    """The state, in a sentence."""
    files: list[str] = []
    """The first 50 of those that would change, that conflict, or that stand in the way."""
    count: int = 0
    confirm: str | None = None
    """Set only if it is `clean`."""


class Kept(Model):
    unsaved: list[Unsaved]
    """If there is any, nothing was done. Ask the user, and repeat the command with `confirm`."""
    confirm: str | None
    report: str
    """What was kept and removed, in words."""
    merge: MergePlan | None = None
    """For the run that was kept."""
