"""The state of a machine and of its sessions. Nothing here depends on which agent runs."""

from typing import Literal

from pydantic import Field

from relay.protocol.base import GateLevel, Id, Model, Risk, Text

SessionState = Literal[
    "working", "waiting", "background", "paused", "blocked", "idle", "stopping", "stopped", "failed", "ended"
]
# `background`: the agent has replied, but a job of this task still runs. `blocked`: a card expired.
# `paused`: a usage limit cut it off.
TaskOutcome = Literal["done", "background", "blocked", "paused", "interrupted", "stopped", "failed"]


class Tokens(Model):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Usage(Model):
    """Totals since the session began."""

    cost_usd: float = 0
    cost_estimated: bool = False
    """Estimated from tokens, until the agent reports its own figure."""
    cost_incomplete: bool = False
    """Some tokens have no known price, so the true cost is higher than `cost_usd`."""
    tokens: Tokens = Tokens()
    turns: int = 0
    """Replies of the model."""
    context_used: int = 0
    context_size: int = 0
    """0 when unknown."""


class Todo(Model):
    id: str
    text: str
    status: Literal["pending", "in_progress", "completed"]


class Choice(Model):
    value: str
    label: str
    description: str = ""


class Rule(Model):
    """An "always allow" that the user granted, for this session."""

    id: str
    text: str


MODEL_NAME = r"^[A-Za-z0-9][^\s]{0,199}$"
Effort = Literal["low", "medium", "high", "xhigh", "max"]


class Config(Model):
    """Null means the agent's or the machine's default."""

    model: str | None = Field(default=None, pattern=MODEL_NAME)
    permission_mode: str | None = Field(default=None, pattern=r"^[A-Za-z]{1,40}$")
    effort: Effort | None = None
    max_turns: int | None = Field(default=None, ge=1, le=100_000)
    max_budget_usd: float | None = Field(default=None, gt=0)
    allow_tools: list[Id] = Field(default=[], max_length=100)
    """Tool names whose prompts are answered yes. The gate still applies."""
    deny_tools: list[Id] = Field(default=[], max_length=100)
    system_prompt: str | None = Field(default=None, max_length=20_000)
    """Appended to the agent's own."""
    auto_accept_edits: bool = False
    gate: GateLevel | None = None


class Capabilities(Model):
    message: Literal["turn", "note"] | None = None
    """`turn`: a message is a true user turn. `note`: the agent gets it as a note passed on by Pulse."""
    interrupt: bool = False
    images: bool = False
    terminal: bool = False
    take_over: bool = False
    """It runs at the desk, and can be moved to a headless agent while it is idle."""
    models: list[Choice] = []
    permission_modes: list[Choice] = []
    efforts: list[Choice] = []
    commands: list[Choice] = []
    """Slash commands, without the slash."""
    locked: dict[str, str] = {}
    """The `Config` fields that cannot be set here, each with the reason."""


class Group(Model):
    """Sessions fanned out over one repository, each in its own worktree and branch."""

    id: Id
    title: str
    cwd: str
    sessions: list[str] = []
    max_budget_usd: float | None = None
    """For all of the group's sessions together."""


class Job(Model):
    """Work that goes on between turns."""

    id: Id
    kind: Literal["command", "schedule", "agent", "other"]
    """An `agent` is one that this session has asked. The job has the id of that agent's session."""
    text: str
    """The command, or the prompt of a schedule or an asked agent."""
    description: str = ""
    """The agent's own, or a schedule's cron expression."""
    started_at: float = 0
    next_at: float | None = None
    """When a schedule fires next."""
    can_stop: bool = True


class Dialog(Model):
    """Something that blocks the agent and has no card, so it can only be answered in the agent's terminal."""

    text: str
    since: float
    modal: bool = True
    """The agent reads no message while it is open."""


class Retry(Model):
    """The agent is repeating a request to its model."""

    attempt: int
    limit: int | None = None
    error: str = ""


class Pause(Model):
    """A usage limit has cut the task off."""

    resets_at: float | None = None
    continues: bool = False
    """Pulse will tell the agent to continue when the limit resets."""


class ExpiredCard(Model):
    """A call that was denied because nobody answered. `card` fetches what it showed."""

    id: Id
    tool: str
    summary: str
    risk: Risk
    expired_at: float


class QueuedMessage(Model):
    id: str
    """The id of its `mail` events."""
    text: Text
    after: bool
    """It waits for the task to end."""
    editable: bool
    """False once it is on its way."""
    reason: str
    """Why it has not been delivered, in a sentence."""


class LastTask(Model):
    outcome: TaskOutcome
    seq: int
    """Of its `turn_end` event. The user has reviewed the task once `seen_seq` has reached this."""
    at: float


class Checkpoints(Model):
    root: str | None = None
    """The project. Null until the first checkpoint, and if there are none."""
    problem: str = ""
    """Why changes are not tracked and cannot be undone, in a sentence."""
    changed: int = 0
    """How many files differ by the session's work."""
    version: int = 0
    """It rises whenever its changes do."""
    undone: list[int] = []
    """The turns that have been undone whole."""
    can_redo: bool = False


class Quota(Model):
    """How much of a subscription's usage window is spent, as the agent last said."""

    agent: str
    window: str
    """In words, such as "5 hours" or "Week"."""
    used: float
    """From 0 to 1."""
    resets_at: float | None = None
    """Past this time, `used` is out of date."""
    observed_at: float
    account: str = ""
    """Tells several logins of one agent apart."""


class Session(Model):
    id: Id
    agent: str
    title: str = ""
    cwd: str
    branch: str | None = None
    origin: Literal["observed", "headless", "terminal"] = "observed"
    state: SessionState = "idle"
    detail: str = ""
    """Why the session failed or stopped, or what Pulse cannot do for it."""
    demo: bool = False
    model: str | None = None
    permission_mode: str | None = None
    login: str = ""
    """The account that the agent says it uses, in words. Empty if it has not said."""
    usage: Usage = Usage()
    files_touched: int = 0
    checkpoints: Checkpoints = Checkpoints()
    todos: list[Todo] = []
    config: Config = Config()
    rules: list[Rule] = []
    capabilities: Capabilities = Capabilities()
    created_at: float = 0
    """When Pulse made its record of the session, which is later than `started_at` for a past one."""
    started_at: float
    updated_at: float
    last_seq: int = 0
    seen_seq: int = 0
    """How far the user had looked, on a device or at the desk."""
    group: str | None = None
    parent: Id | None = None
    """The session that asked this one, and gets its answer."""
    worktree_of: str | None = None
    """The repository, if Pulse has made the session a worktree of it and has not removed that."""
    successor: Id | None = None
    """The session that its terminal went on to, after `/clear`."""
    last_words: str = ""
    """The start of the agent's latest reply, on one line."""
    last_task: LastTask | None = None
    """Null before the first task has ended, and while one runs."""
    jobs: list[Job] = []
    dialog: Dialog | None = None
    retry: Retry | None = None
    silent_since: float | None = None
    """Set while a session that is working has shown no sign of it for two minutes."""
    pause: Pause | None = None
    expired: list[ExpiredCard] = []
    """These keep the session `blocked`, until the user continues, dismisses them or sends a message."""
    queue: list[QueuedMessage] = []
    """The user's messages that the agent has not read."""
    archived: bool = False
    """It comes back when it begins a task or needs the user."""
    helper: bool = False
    """A short `claude -p` run that has not needed the user. It is folded away, and sends no push."""


class Machine(Model):
    """A laptop's state. The lists are the index: a session or card that is not named here is gone."""

    name: str
    version: str
    home: str
    gate: GateLevel
    gate_problem: str = ""
    """Set while the gate cannot hold Claude Code's calls at the desk, whatever its level: the cause and the fix."""
    away: bool | None = None
    """What `pulse away` or `pulse back` set. Null follows activity at the desk."""
    sessions: list[str]
    cards: list[str]
    """The cards that are `pending`, `desk` or `sent`."""
    groups: list[Group] = []
    features: list[str] = []
    """Optional abilities: `transcribe` and `summary`."""
    warnings: list[str] = []
    quotas: list[Quota] = []
    sleep: str = ""
    """Whether Pulse keeps the machine awake now and, if it would but cannot, why not. In a sentence."""


class Span(Model):
    text: str
    fg: str | None = None
    """An ANSI colour's name, or six hex digits."""
    bg: str | None = None
    bold: bool = False
    dim: bool = False
    italic: bool = False
    underline: bool = False
    reverse: bool = False


class Screen(Model):
    """A terminal session's screen. It is announced, under the session's id, while a device watches."""

    columns: int
    rows: list[list[Span]]
    cursor_row: int
    cursor_column: int
    cursor_visible: bool
