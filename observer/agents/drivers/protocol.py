"""What passes between the observer and a driver: a config and commands one way, events the other."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from observer.model.asks import OwnEdits
from observer.model.calls import Action
from relay.protocol.base import Model
from relay.protocol.results import JobOutput, PastSession
from relay.protocol.state import Choice, Todo, Tokens

# Set to the session's id for every agent that Pulse starts, and so inherited by its commands.
SESSION_VARIABLE = "PULSE_SESSION"
# Some tools of Pulse's MCP server wait for a person.
BRIDGE_SECONDS = 7 * 24 * 3600


class Message(Model):
    """A driver's process outlives an upgrade of Pulse, so the names in its JSON never change."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class DriverConfig(Message):
    driver: str
    """`module:Class`."""
    label: str
    job: Literal["session", "list", "read", "cancel_turn"] = "session"
    argv: list[str] = []
    env: dict[str, str] = {}
    """Added to the agent's environment."""
    service: str | None = None
    """The file that leads to the agent's shared service. With it, the driver joins and starts nothing."""
    cwd: str = "/"
    agent_session_id: str | None = Field(default=None, alias="native")
    """The agent's own id for the session. None starts a new one."""
    bridge: list[str] = []
    """The command that starts Pulse's MCP server."""
    asked: Literal["to_read", "to_write"] | None = None
    """Set if another agent has asked this one."""


class Prompt(Message):
    """Starts a turn, or steers the one that runs."""

    type: Literal["prompt"] = "prompt"
    message_id: str = Field(alias="letter")
    text: str
    images: list[tuple[str, str]] = []
    """Path and media type."""
    model: str | None = None


class Answer(Message):
    type: Literal["answer"] = "answer"
    key: str
    approve: bool
    message: str = ""
    """What the model is told about a denial."""
    noted: bool = False
    """The message holds a person's own words."""
    answers: list[str] = []
    content: dict[str, Any] = {}
    """For an MCP server's form: the answers, in the types that it asks for."""


class Interrupt(Message):
    type: Literal["interrupt"] = "interrupt"
    keep_jobs: bool = False


class ReadJob(Message):
    """`JobRead` answers it."""

    type: Literal["read_job"] = "read_job"
    id: str


class StopJob(Message):
    """The next `JobsListed` lacks the job, or `JobRefused` says why not."""

    type: Literal["stop_job"] = "stop_job"
    id: str


DriverCommand = Prompt | Answer | Interrupt | ReadJob | StopJob


class TurnStarted(Message):
    type: Literal["began"] = "began"


class TurnEnded(Message):
    type: Literal["ended"] = "ended"
    outcome: Literal["done", "paused", "interrupted", "stopped", "failed"]
    detail: str = ""
    resets_at: float | None = None
    """When the usage limit that paused it resets."""


class Opened(Message):
    """The session takes commands, and every request that waits has been reported."""

    type: Literal["opened"] = "opened"
    agent_session_id: str = Field(alias="native")
    running: bool = False
    model: str | None = None
    models: list[Choice] = []
    images: bool = True
    own_edits: OwnEdits = "asked"
    service_pid: int | None = None
    last_turn: TurnEnded | None = None
    """In a shared service: how the latest turn ended, which Pulse may have missed."""


class Retrying(Message):
    type: Literal["retrying"] = "retrying"
    attempt: int
    limit: int | None = None
    error: str = ""


class PromptAccepted(Message):
    """The agent has taken a prompt, from Pulse or from the desk."""

    type: Literal["heard"] = "heard"
    id: str
    text: str
    message_id: str | None = Field(default=None, alias="letter")


class PromptRefused(Message):
    type: Literal["refused"] = "refused"
    message_id: str = Field(alias="letter")
    why: str


class TextDelta(Message):
    type: Literal["said"] = "said"
    id: str
    text: str
    offset: int = 0
    """Where in the reply this piece starts, so that it may be told twice."""
    subagent: str | None = None


class ToolCallStarted(Message):
    type: Literal["called"] = "called"
    action: Action


class ToolCallFinished(Message):
    type: Literal["finished"] = "finished"
    id: str
    status: Literal["ok", "error", "denied"]
    output: str = ""
    images: list[str] = []
    """In base64."""


class ApprovalRequested(Message):
    """The agent waits for an `Answer`."""

    type: Literal["asked"] = "asked"
    key: str
    action: Action
    at_gate: bool = False
    """The agent asks only because of Pulse's gate. A yes leaves its own rules and prompts in force."""


class ApprovalResolved(Message):
    """The agent no longer waits. `approved` is None when the driver cannot tell what the answer was."""

    type: Literal["resolved"] = "resolved"
    key: str
    approved: bool | None = None


class Untested(Message):
    """The session has opened, with a version of the agent that Pulse is not tested with."""

    type: Literal["untested"] = "untested"
    warning: str


class GateChanged(Message):
    """In a shared service: whether the agent asks Pulse before every call."""

    type: Literal["gate_changed"] = "gate_changed"
    in_force: bool


class Unanswerable(Message):
    """A request that no card can show. It waits at the desk until `ApprovalResolved`; elsewhere it was refused."""

    type: Literal["unanswerable"] = "unanswerable"
    key: str
    why: str


class RunningJob(Message):
    id: str
    kind: Literal["command", "schedule"] = "command"
    text: str
    description: str = ""
    started_at: float = 0
    next_at: float | None = None
    output: str | None = None
    """The file that it prints to. Without one, the driver is asked."""


class JobsListed(Message):
    """All that runs in the background, for the session and its subagents."""

    type: Literal["jobs"] = "jobs"
    jobs: list[RunningJob]


class JobRead(Message):
    type: Literal["job_read"] = "job_read"
    id: str
    output: JobOutput


class JobRefused(Message):
    type: Literal["job_refused"] = "job_refused"
    id: str
    why: str


class UsageWindow(Message):
    minutes: int = Field(gt=0)
    scope: str = ""
    """Names the models that it limits, unless it limits all."""
    used: float
    resets_at: float | None = None


class QuotasUpdated(Message):
    type: Literal["quotas"] = "quotas"
    account: str = ""
    windows: list[UsageWindow]


class Subagent(Message):
    type: Literal["subagent"] = "subagent"
    id: str
    name: str = "subagent"
    running: bool
    interrupted: bool = False


class UsageUpdated(Message):
    """Totals of the session itself or of one subagent. What is None has not changed."""

    type: Literal["spent"] = "spent"
    subagent: str | None = None
    tokens: Tokens | None = None
    cost_usd: float | None = None
    context_used: int | None = None
    context_size: int | None = None
    replied: bool = False
    unpriced: bool = False
    """The agent has used a model for which it has no price."""


class TodosUpdated(Message):
    type: Literal["planned"] = "planned"
    todos: list[Todo]


class SessionsListed(Message):
    type: Literal["listed"] = "listed"
    sessions: list[PastSession]


class Failed(Message):
    """The driver's last event."""

    type: Literal["failed"] = "failed"
    why: str
    crashed: bool = False
    """The agent exited, so its last words on stderr may say more."""


AgentEvent = (
    Opened
    | TurnStarted
    | TurnEnded
    | PromptAccepted
    | PromptRefused
    | TextDelta
    | ToolCallStarted
    | ToolCallFinished
    | ApprovalRequested
    | ApprovalResolved
    | Untested
    | GateChanged
    | Unanswerable
    | Retrying
    | JobsListed
    | JobRead
    | JobRefused
    | QuotasUpdated
    | Subagent
    | UsageUpdated
    | TodosUpdated
    | SessionsListed
    | Failed
)

_LAZY = ConfigDict(defer_build=True)
COMMANDS: TypeAdapter[DriverCommand] = TypeAdapter(
    Annotated[DriverCommand, Field(discriminator="type")], config=_LAZY
)
EVENTS: TypeAdapter[AgentEvent] = TypeAdapter(
    Annotated[AgentEvent, Field(discriminator="type")], config=_LAZY
)
