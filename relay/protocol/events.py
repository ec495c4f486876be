"""A session's history. `seq` counts from 1 without gaps, and an event never changes."""

from typing import Annotated, Literal

from pydantic import Field

from relay.protocol.base import Model, Preview, Risk, Text
from relay.protocol.cards import Outcome
from relay.protocol.state import TaskOutcome, Usage

Operation = Literal["read", "created", "edited", "deleted"]
ToolKind = Literal["command", "edit", "read", "web", "agent", "other"]


class Touch(Model):
    path: str
    """Absolute."""
    operation: Operation
    uncertain: bool = False
    """Somebody else may have made this change."""


class BaseEvent(Model):
    seq: int = 0
    at: float = 0
    subagent: str | None = None
    """The id of the subagent that it belongs to."""


class Prompt(BaseEvent):
    type: Literal["prompt"] = "prompt"
    text: Text
    images: int = 0
    message: str | None = None
    """The id of the `mail` that became this turn. Show one of the two."""


class Speech(BaseEvent):
    """A piece of assistant Markdown. Pieces with one `id` join in `seq` order."""

    type: Literal["text"] = "text"
    id: str
    text: str
    before: str | None = None
    """It was said before this tool call, although it was reported later."""


class Thinking(BaseEvent):
    """What the model thought before it spoke or acted."""

    type: Literal["thinking"] = "thinking"
    text: Text
    before: str | None = None
    """It came before this reply or tool call, although it was reported later."""


class Printed(BaseEvent):
    """The output of the prompt before it, which was a slash command or a `!` command."""

    type: Literal["printed"] = "printed"
    text: Text


class Marker(BaseEvent):
    """A break in the conversation. All before `forked` is a copy of another session."""

    type: Literal["marker"] = "marker"
    kind: Literal["compacted", "rewound", "interrupted", "forked"]
    text: str
    summary: Text | None = None
    """For `compacted`: what the agent has in place of the earlier conversation."""
    dropped_from: int | None = None
    """For `rewound`: the `seq` of the first prompt that the agent no longer knows of."""
    before: int | None = None
    """It happened before the prompt with this `seq`, although it was reported later."""


class ToolCall(BaseEvent):
    type: Literal["tool_call"] = "tool_call"
    id: str
    tool: str
    kind: ToolKind
    summary: str
    preview: Preview
    risk: Risk


class ToolResult(BaseEvent):
    type: Literal["tool_result"] = "tool_result"
    id: str
    status: Literal["ok", "error", "denied"]
    output: Text
    files: list[Touch] = []
    """Those that a tool for reading or editing named. What a command changed is known only from checkpoints."""
    images: list[str] = []
    """The images that it returned. `read_image` fetches each."""


class Subagent(BaseEvent):
    type: Literal["subagent"] = "subagent"
    id: str
    name: str
    status: Literal["started", "finished"]


class SubagentProgress(BaseEvent):
    """The totals of the subagent that it belongs to."""

    type: Literal["subagent_progress"] = "subagent_progress"
    calls: int
    tokens: int
    """The size of its context, which is the figure that Claude Code shows."""


class Decision(BaseEvent):
    """How a card ended."""

    type: Literal["decision"] = "decision"
    card: str
    call: str
    tool: str
    summary: str
    outcome: Outcome
    by: str
    note: str = ""
    """For `passed`: what the call deletes or overwrites, and why that loses nothing."""
    turn: int | None = None
    """For `passed`: the turn whose undo takes the call back. Null if there is nothing to undo."""


class UsageChanged(BaseEvent):
    type: Literal["usage"] = "usage"
    usage: Usage


class TurnEnd(BaseEvent):
    """The summary of one task, from its prompt to here."""

    type: Literal["turn_end"] = "turn_end"
    outcome: TaskOutcome
    detail: str = ""
    seconds: float
    cost_usd: float
    cost_incomplete: bool = False
    turns: int
    commands: int
    files: list[Touch]
    """Those that changed, at most 100."""
    file_count: int = 0
    turn: int = 0
    """Its number in the session, from 1. 0 for a task from before there were checkpoints."""


class Notice(BaseEvent):
    """What is not part of the conversation."""

    type: Literal["notice"] = "notice"
    level: Literal["info", "error", "agent", "script"] = "info"
    """`agent`: the agent's own notification to the user. `script`: one from `pulse notify`."""
    text: str


class Mail(BaseEvent):
    """A message for the agent. It is recorded again, with the same `id`, when its status or text changes."""

    type: Literal["mail"] = "mail"
    id: str
    sender: str
    from_user: bool
    text: str
    images: int = 0
    status: Literal["queued", "delivered", "failed", "withdrawn"]
    detail: str = ""


Event = Annotated[
    (Prompt | Printed | Speech | Thinking | ToolCall | ToolResult | Subagent | SubagentProgress)
    | (Marker | Decision | UsageChanged | TurnEnd | Notice | Mail),
    Field(discriminator="type"),
]
