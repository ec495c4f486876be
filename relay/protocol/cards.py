"""Cards: the questions that wait for a person."""

from typing import Literal

from relay.protocol.base import Id, Model, Preview, Risk
from relay.protocol.state import Choice

# `passed`: the gate let a call delete or overwrite, since that can be recovered or a rule allows it.
Outcome = Literal["approved", "denied", "expired", "withdrawn", "passed"]


class Option(Model):
    label: str
    description: str = ""


class Question(Model):
    text: str
    header: str = ""
    options: list[Option] = []
    multiple: bool = False
    accepts: Literal["any", "option", "number", "integer"] = "any"
    """With `option`, the user cannot write an answer of their own."""
    optional: bool = False
    """Its answer may be empty."""

    def chosen(self, answer: str) -> list[str]:
        """The labels that an answer is made of, or none if it holds anything else. A label may hold a comma."""
        labels, rest = [], f"{answer}, "
        for _ in self.options if self.multiple else self.options[:1]:
            fits = (option.label for option in self.options if rest.startswith(f"{option.label}, "))
            if label := max(fits, key=len, default=None):
                labels.append(label)
                rest = rest[len(label) + 2 :]
        return [] if rest else labels


class Stake(Model):
    """What one destructive part of a call would lose."""

    part: str
    """That part as a short command. Empty for a tool that is not a shell."""
    text: str
    """In sentences. For files: how many, their size, and which exist nowhere else."""
    undo: bool = False
    """Whether Undo would bring it back."""


class RuleOffer(Model):
    """The `allow` rules that would have let a call pass, exactly as they would be added to rules.toml."""

    folder: str
    in_folder: str
    everywhere: str


class Card(Model):
    id: Id
    session: Id
    call: str
    kind: Literal["tool", "question", "plan"]
    tool: str
    preview: Preview
    risk: Risk
    reason: str
    stakes: list[Stake] = []
    """Every destructive part, in the order in which they would run. With any, `reason` only sums them up."""
    cwd: str = ""
    """The folder in which a command starts."""
    widens: bool = False
    """Approving the card lets the agent out of its sandbox, or grants more than this one call."""
    questions: list[Question] = []
    rule: str | None = None
    """Exactly what "always allow" would cover. Null when it is not offered."""
    offer: RuleOffer | None = None
    digest: str
    """Covers all of the above and the call's whole input. A decision must repeat it."""
    modes: list[Choice] = []
    """The permission modes that an approval can switch the agent to."""
    said: str = ""
    """What the agent said just before."""
    subagent: str | None = None
    """The name of the subagent that asks."""
    created_at: float
    expires_at: float | None = None
    """Null if the card lasts until it is answered."""
    status: Literal["pending", "desk", "sent"] | Outcome = "pending"
    """`desk`: it can only be answered there. `sent`: the agent has a decision, but the desk may have won."""
    approve: bool | None = None
    """The decision that was sent."""
    by: str | None = None
    """Who or what decided: a device's name, "the desk", "the command line" and so on."""
    note: str = ""
