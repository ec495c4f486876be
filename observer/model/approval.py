"""The life of one card.

    pending -> sent -> approved | denied      a decision, then what came of it
    pending -> desk                           only the agent's own dialog can answer now
    any open status -> approved | denied      the desk answered
    any open status -> expired | withdrawn    nobody answered, or nobody is asking any more

`Approval.decide` is the one place where a person's decision becomes a verdict.
"""

import re
from typing import Any, Literal, Self

from observer.model.lifecycle import Frozen
from observer.system.processes import ProcessId
from relay.protocol.cards import Card, Question
from relay.protocol.commands import Decide
from relay.protocol.errors import PulseError
from relay.protocol.state import Rule

COMMAND_LINE = "the command line"
DESK = "the desk"
PULSE = "Pulse"
STOPPED = "The user stopped this session with Pulse's emergency stop. Do nothing more until they say so."


class Verdict(Frozen):
    approve: bool
    message: str = ""
    """What the model is told about a denial."""
    answers: list[str] = []
    halt: bool = False
    mode: str | None = None


class WaitPolicy(Frozen):
    key: str
    """Names the request, so that one asked again after a restart finds its card."""
    holder: ProcessId | None = None
    """The process that waits. The card goes when it does."""
    dialog_open: bool = False
    """The agent's own dialog is open too, so Pulse's answer may come second."""
    timeout: float | None = None
    at_timeout: Literal["deny", "desk"] = "deny"


_NUMBERS = {
    "integer": (r"-?\d{1,18}", "a whole number"),
    "number": (r"-?(\d{1,18}\.?|\d{0,18}\.\d+)", "a number"),
}


def _check_answer(question: Question, answer: str) -> None:
    labels, needs = [option.label for option in question.options], ""
    if not answer.strip():
        needs = "" if question.optional else "an answer"
    elif question.accepts == "option" and not question.chosen(answer):
        needs = f"{'some' if question.multiple else 'one'} of {', '.join(labels)}"
    elif (number := _NUMBERS.get(question.accepts)) and not re.fullmatch(number[0], answer.strip()):
        needs = number[1]
    if needs:
        raise PulseError("invalid", f"{question.text[:100]} needs {needs}")


class Approval(Frozen):
    """A card, with what the observer keeps to itself about it."""

    card: Card
    wait: WaitPolicy
    input: dict[str, Any]
    summary: str
    subagent: str | None
    rule: Rule | None
    pid: int = 0
    grant: str = ""
    """The call's `grant`."""
    repeat_key: str = ""
    cwd: str = ""
    stamps: dict[str, str] = {}
    """The call's `stamps`."""
    turn: int | None = None
    """For a call that passed: the turn whose undo takes it back."""
    verdict: Verdict | None = None
    device: str | None = None
    passkey: bool = False
    pushed: bool = False
    closed_at: float | None = None

    def update(self, **changes: object) -> Self:
        """A name may be a field of the approval or of its card."""
        own = {name: changes.pop(name) for name in list(changes) if name in Approval.model_fields}
        return self.model_copy(update={**own, "card": self.card.model_copy(update=changes)})

    def is_overdue(self, now: float) -> bool:
        card = self.card
        return card.status == "pending" and card.expires_at is not None and now >= card.expires_at

    def decide(self, decision: Decide, by: str, now: float) -> Self:
        card = self.card
        if card.status != "pending" or self.is_overdue(now):
            raise PulseError("conflict", self._why_too_late())
        if decision.digest != card.digest:
            raise PulseError("conflict", "That decision is not for what this card shows")
        if decision.approve and len(decision.answers) != len(card.questions):
            raise PulseError("invalid", f"This card needs {len(card.questions)} answer(s), one per question")
        for question, answer in zip(
            card.questions, decision.answers if decision.approve else (), strict=False
        ):
            _check_answer(question, answer)
        if decision.always and not (decision.approve and self.rule):
            raise PulseError("invalid", "This card offers no rule to always allow")
        modes = [choice.value for choice in card.modes if decision.approve]
        if decision.mode not in (None, *modes):
            offered = f"only {', '.join(modes)}" if modes else "no mode"
            raise PulseError("invalid", f"This answer to this card can switch to {offered}")
        if decision.allow and not (decision.approve and card.offer):
            raise PulseError("invalid", "This card offers no rule for rules.toml")
        said = f" They said: {decision.note}" if decision.note else ""
        did = "asked for changes to the plan" if card.kind == "plan" and said else "denied this call"
        verdict = Verdict(
            approve=decision.approve,
            message=f"The user {did} through Pulse.{said}",
            answers=decision.answers,
            halt=decision.stop and not decision.approve,
            mode=decision.mode,
        )
        note = decision.note or "; ".join(filter(None, decision.answers))[:2000]
        return self.update(verdict=verdict, status="sent", approve=decision.approve, by=by, note=note)

    def _why_too_late(self) -> str:
        card = self.card
        match card.status, self.wait.at_timeout:
            case ("desk", _) | ("pending", "desk"):
                return "This card can only be answered at the desk now"
            case "expired" | "pending", _:
                return f"This card expired, and the call was denied. To run it: `pulse approve {card.id} --continue`"
            case "withdrawn", _:
                return f"This card is gone: {card.note}"
            case "sent", _:
                return f"This card was already answered by {card.by}"
            case "passed", _:
                return "This call passed the gate, and never waited"
        return f"This card was already {card.status} by {card.by}"
