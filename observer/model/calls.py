"""A tool call in terms that fit every agent: the `Action` that an agent reports, and the rated `Call`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from observer.model.asks import AskRequest
from observer.risk import Level, Rating
from observer.system.text import content_hash, text_hash
from relay.protocol.base import Model
from relay.protocol.cards import Question, RuleOffer, Stake
from relay.protocol.events import ToolKind, Touch
from relay.protocol.state import Rule


class Change(Model):
    path: str
    hunks: str = ""
    deletes: bool = False
    flags: list[str] = []
    """What the hunks do not make plain, in words."""
    stamp: str | None = None
    """Of the file's state from which the hunks were made."""


class Action(Model):
    """A tool call. The first of `command`, `changes` and `reads` that is set decides how it is rated."""

    id: str
    tool: str
    """Claude Code's name for the like tool, if there is one, so that one rule serves every agent."""
    input: dict[str, Any]
    command: str | None = None
    changes: list[Change] = []
    reads: str | None = None
    harmless: bool = False
    widens: bool = False
    """A yes grants more than this call, so no standing approval can give it."""
    unsandboxed: bool = False
    """Once approved, it runs or may run outside the agent's sandbox."""
    scope: str | None = None
    """For one that widens: what "always allow" may cover, in words. Without it no rule is offered."""
    summary: str | None = None
    body: str | None = None
    """What to show in place of the input."""
    plan: str | None = None
    cwd: str | None = None
    flags: list[str] = []
    questions: list[Question] = []
    subagent: str | None = None


@dataclass(frozen=True)
class Passed:
    """Why the gate lets a call through that deletes or overwrites."""

    by: str
    note: str
    can_undo: bool


@dataclass
class Call:
    id: str
    tool: str
    input: dict[str, Any]
    """The agent's own."""
    kind: ToolKind
    rating: Rating
    summary: str
    format: Literal["command", "diff", "markdown", "plain"]
    body: str
    path: str | None = None
    flags: list[str] = field(default_factory=list)
    touches: list[Touch] = field(default_factory=list)
    """The files that a tool for reading or editing names."""
    link_targets: list[str] = field(default_factory=list)
    """Where those of them lead that have a link in their path."""
    stamps: dict[str, str] = field(default_factory=dict)
    """By path: the state of each file from which an edit's diff was made."""
    rule: Rule | None = None
    """What "always allow" would grant. A later call is covered only if its rule has the same id."""
    asks: Literal["tool", "question", "plan"] = "tool"
    questions: list[Question] = field(default_factory=list)
    subagent: str | None = None
    widens: bool = False
    unsandboxed: bool = False
    edits_project: bool = False
    """Every file that it edits is inside the session's folder, with links followed."""
    outside: str = ""
    """For one that only reads: the first path that it names outside the session's folder."""
    ask: AskRequest | None = None
    """Set if it asks another agent."""
    allowed_by: str | None = None
    """For an ask: the rule in rules.toml that allows it, in words."""
    user_rule: tuple[Literal["wait", "deny"], str] | None = None
    """The rule in rules.toml that covers it: the action, and the rule in words."""
    stakes: list[Stake] = field(default_factory=list)
    offer: RuleOffer | None = None
    passed: Passed | None = None
    lifted_to: Level | None = None
    """The rating of what the user's `allow` rules leave, if they lower it."""
    at_risk: list[str] = field(default_factory=list)
    """The real paths that a command would make, change or remove."""
    problem: str = ""
    """Why Pulse could not check it. Such a call is denied."""
    cwd: str = ""
    fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        self.fingerprint = content_hash(self.tool, self.input)

    @property
    def grant(self) -> str:
        """Names what an approval of this call gives. A later request about the call is covered if it is equal."""
        if self.ask:
            # It comes twice: as the agent's call to the bridge, and then from the bridge.
            return content_hash(self.ask.model_dump())
        return content_hash(self.fingerprint, self.widens and self.flags)

    @property
    def repeat_key(self) -> str:
        """Equal for a later call that does just what this one's card showed. A model words its description anew."""
        return content_hash(
            self.tool, self.cwd, self.flags, text_hash(self.body), self.kind != "command" and self.fingerprint
        )
