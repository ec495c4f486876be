"""What the observer keeps to itself about a session. It is stored in the journal, so new fields need defaults."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from observer.model.asks import Ask, OwnEdits, Snapshot
from observer.model.inbox import InboxMessage
from observer.system.processes import ProcessId
from relay.protocol import events
from relay.protocol.state import Job

V = TypeVar("V")
# From the weakest to the strongest. A `command` is one such as `/model`, which says little about the session.
TitleSource = Literal["command", "prompt", "generated", "user"]


def remember(recent: dict[str, V], name: str, value: V, limit: int) -> None:
    """Adds to a stored dict that keeps only its newest entries."""
    recent[name] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]


def net_operation(before: events.Operation | None, latest: events.Operation) -> events.Operation:
    if before is not None and (latest == "read" or (before, latest) == ("created", "edited")):
        return before
    return latest


class Worker(BaseModel):
    id: str
    argv: list[str]
    planned_at: float
    process: ProcessId | None = None
    read: int = 0
    """Bytes of the agent's output that are in the journal."""
    written: int = 0
    """Messages written for the agent."""


class Worktree(BaseModel):
    repository: str
    path: str
    branch: str
    base: str
    """The commit that it started from."""


class OpenCall(BaseModel):
    tool: str
    fingerprint: str
    subagent: str | None
    at: float
    is_command: bool
    touches: list[events.Touch]
    link_targets: list[str] = []
    pid: int = 0
    grants: list[str] = []
    """What a person has approved for this call, so that it needs no second card."""
    prompted: bool = False
    ran: bool | None = None
    """Set once the agent has shown whether it runs."""


class TaskTotals(BaseModel):
    started_at: float = 0
    cost_usd: float = 0
    turns: int = 0
    commands: int = 0
    files: dict[str, events.Operation] = {}
    uncertain: list[str] = []
    file_count: int = 0
    is_tracked: bool = False
    """Checkpoints watch one of its calls, so its summary waits for the last of them."""
    cutoff: str = ""
    """Why Pulse kept it from finishing, such as its budget."""
    is_scheduled: bool = False
    """A schedule began it."""
    resets_at: float | None = None
    """When the usage limit that it has met resets."""


class TrackedJob(BaseModel):
    job: Job
    pid: int = 0
    output: str | None = None
    """The file that it prints to."""
    ended_at: float | None = None
    """It is kept for a moment, since its result may start a turn."""


class Grant(BaseModel):
    """An approval that was given after its card had expired. It covers one repeat of that call."""

    by: str
    device: str | None
    passkey: bool
    message: str
    """The id of the message that tells the agent so."""


class Private(BaseModel):
    task: TaskTotals = TaskTotals()
    turns: int = 0
    """How many tasks have begun."""
    ending: events.TurnEnd | None = None
    """The summary of the task that has just ended, until a checkpoint has told its files."""
    untracked_turns: list[int] = []
    """Those in which a checkpoint failed, so that some of their changes may be unknown."""
    notes: list[str] = []
    """What the agent is told along with its next prompt."""
    calls: dict[str, OpenCall] = {}
    said: tuple[str, str] = ("", "")
    """The id and the end of the latest reply."""
    seen: list[str] = []
    """The latest prompts and calls that have been recorded."""
    decided: dict[str, str] = {}
    """The cards of the latest calls that were answered at a dialog, by call."""
    worker: Worker | None = None
    requests: dict[str, str] = {}
    """The agent's requests that wait on a card: the id, and how its codec words the answer."""
    worktree: Worktree | None = None
    inbox: list[InboxMessage] = []
    held: list[InboxMessage] = []
    obstacle: str = ""
    """Why the adapter cannot deliver a message now, if the life cycle does not tell."""
    reply: tuple[str, str] = ("", "")
    """The id and the start of the latest reply."""
    asked_at: float = 0
    """When the user last set it to work. Older jobs are no part of what they asked for then."""
    jobs: dict[str, TrackedJob] = {}
    expired: dict[str, str] = {}
    """The `repeat_key` of each card in the view's `expired`."""
    grants: dict[str, Grant] = {}
    """By `repeat_key`."""
    failure: str | None = None
    """A task has failed, and the user has not acted since. A turn that starts by itself does not change that."""
    continues_at_reset: bool = False
    reminded: tuple[str, int] = ("", 0)
    """The tag and the round of the last reminder."""
    typed: tuple[str, str] | None = None
    """The id and text of the message last typed into its terminal."""
    account: dict[str, str] = {}
    """The variables that say where its agent keeps its login. An empty one was not set."""
    resumed_in: ProcessId | None = None
    """The agent's own terminal program, which `pulse resume` has become."""
    spent_before: float = 0
    """What the session that it continues, and the agents that it asked, have spent. The budget covers them all."""
    ask: Ask | None = None
    """Set if another session asked this one."""
    ask_times: list[float] = []
    """When it, or an agent that it asked, last asked others."""
    snapshots: dict[str, Snapshot] = {}
    """By the number of their pull request."""
    own_edits: OwnEdits = "asked"
    """For an agent that has no permission modes."""
    limitation: str = ""
    """What Pulse cannot enforce here."""
    tools_used: list[str] = []
    title_source: TitleSource = "user"
    """A title of unknown origin may be the user's own, so it stays."""
    prompt_seq: int = 0
    """Of the latest prompt."""
    opened_at: float = 0
    """When the user last opened it as a past session."""
    adapter: Any = None
    """See `Session.adapter_state`."""
