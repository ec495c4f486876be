"""The `allow` rules that a card offers. They cover what it holds, and no more."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from observer.approvals.rules import UserRule
from observer.model.asks import AskRequest
from observer.model.calls import Call
from observer.risk import paths, system
from observer.risk.effects import ForcePush
from observer.risk.findings import MAX_PART, Finding, Step
from observer.risk.words import UNKNOWN
from relay.protocol.cards import RuleOffer

MAX_OFFERED = 5
MAX_RULE = 1000
# No rule lifts these, or a rule for a script would let an agent write rules.
_PULSES_OWN = (
    paths.TOUCHES_PULSE,
    paths.CHANGES_SETTINGS,
    "Changes agent settings",
    system.CONTROLS_PULSE,
    system.ENDS_PULSE,
    "Removes Pulse",
)


@dataclass(frozen=True)
class Point:
    """One thing that a part does."""

    finding: Finding
    undo: bool = False
    paths: Sequence[str] = ()
    step: Step | None = None

    @property
    def is_liftable(self) -> bool:
        return not self.finding.reason.startswith(_PULSES_OWN)


def offer(call: Call, held: Sequence[Point], project: str) -> RuleOffer | None:
    """None unless exact rules can name every part that is held."""
    found: dict[str, UserRule] = {}
    for point in held:
        if call.widens or (rule := _rule_for(call, point)) is None:
            return None
        rule, part = found.setdefault(rule.id, rule), point.finding.part
        if part.script:
            # The agent can edit a script, so the rule names what it runs now.
            rule.runs = list(dict.fromkeys([*(rule.runs or ()), str(part)]))
    rules = list(found.values())
    if len(rules) > MAX_OFFERED or any(len(each.as_toml()) > MAX_RULE for each in rules):
        return None
    return _as_offer(rules, project)


def for_ask(ask: AskRequest, project: str) -> RuleOffer:
    return _as_offer([UserRule(action="allow", agent=ask.agent, write=ask.write)], project)


def _as_offer(rules: Sequence[UserRule], project: str) -> RuleOffer:
    in_folder = [rule.model_copy(update={"folder": rule.folder or project}) for rule in rules]
    everywhere = [rule.model_copy(update={"folder": None}) for rule in rules]
    texts = ["\n".join(dict.fromkeys(rule.as_toml() for rule in some)) for some in (in_folder, everywhere)]
    return RuleOffer(folder=in_folder[0].folder or "", in_folder=texts[0], everywhere=texts[1])


def _rule_for(call: Call, point: Point) -> UserRule | None:
    own, effect = point.finding.part, point.step and point.step.effect
    if (
        not point.is_liftable
        or (call.kind == "command" and not own.argv)
        or (own.script and len(str(own)) >= MAX_PART)
    ):
        return None
    # Which branch it pushes depends on the one that is checked out.
    if isinstance(effect, ForcePush) and effect.refspec in ("", "HEAD"):
        return None
    if call.kind != "command" or (own.is_redirect and not (own.script or own.is_remote)):
        is_one = len(point.paths) == 1 and point.paths[0].isprintable()
        return UserRule(action="allow", path=point.paths[0], exact=True) if is_one else None
    # What a script or another machine runs goes by the name of what starts it, and so does what `find` runs.
    local = [part for part in own.lineage() if not (part.script or part.is_remote)]
    part = next((each for each in local if each.argv[0] == "find"), local[0])
    text = shlex.join([*part.environment, *part.argv])
    # Such a rule would cover whatever is piped in next time.
    if any(each.has_input for each in local) or UNKNOWN in part.cwd or not (text + part.cwd).isprintable():
        return None
    return (
        UserRule(action="allow", command=text, folder=part.cwd, exact=True)
        if "=" not in part.argv[0]
        else None
    )
