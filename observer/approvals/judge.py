"""Puts a call's text, the look at the disk and the user's `allow` rules together into what the gate acts on."""

import os
from collections.abc import Sequence
from dataclasses import replace

from observer import risk
from observer.approvals import offers
from observer.approvals.offers import Point
from observer.approvals.rules import UserRule
from observer.checkpoints.project import is_within
from observer.checkpoints.work import Work
from observer.losses.disk import Files
from observer.losses.look import Grouping, Look, look
from observer.model.calls import Call, Passed
from observer.risk import PathContext, Rating
from observer.risk.effects import Write
from observer.risk.findings import Finding, Part, Step, worst
from relay.protocol.cards import Stake

MAX_STAKES = 30


def judge(call: Call, context: PathContext, rules: Sequence[UserRule], work: Work) -> None:
    """Changes the call's rating, and sets what follows from it. It blocks."""
    rating, project = call.rating, os.path.realpath(context.project) if rules else ""
    edited = [os.path.realpath(touch.path) for touch in call.touches] if rules and call.kind == "edit" else []

    def lifted_by(part: Part, step: Step | None, taken: Sequence[str]) -> UserRule | None:
        if call.kind == "command" and not part.argv:
            return None
        part = part if part.cwd else Part(cwd=context.cwd)
        taken = taken or edited
        return next(
            (each for each in rules if each.lifts(call.tool, part, project, rating.steps, step, taken)), None
        )

    found = _look(call, context, work, lambda step, taken: lifted_by(step.part, step, taken) is None)
    own = rating.findings or [Finding(Part(), rating.level, rating.reason)] * (rating.level != "read-only")
    # A guess that the look has cleared leaves only a change.
    points = [Point(replace(each, level="changing") if each.is_guess else each) for each in own]
    losses = [
        Point(
            Finding(each.step.part, "destructive" if each.is_held else "changing", each.text),
            each.undo,
            each.paths,
            each.step,
        )
        for each in found.losses
    ]
    order = {part: at for at, part in enumerate(dict.fromkeys(each.part for each in own))}
    held = [each for each in (*points, *losses) if each.finding.level == "destructive"]
    held.sort(key=lambda each: order.get(each.finding.part, len(order)))
    guessed = {each.part for each in own if each.is_guess}
    recoverable = [
        each
        for each in losses
        if each.finding.level == "changing" and (each.undo or each.finding.part in guessed)
    ]

    def rule_for(point: Point) -> UserRule | None:
        part = point.finding.part
        taken = point.paths or [path for each in losses if each.finding.part is part for path in each.paths]
        is_change = point.finding.level == "changing"
        return lifted_by(part, point.step, taken if is_change else point.paths) if point.is_liftable else None

    call.stakes, call.at_risk = _stakes(held), found.changed
    plain = [each for each in own if not each.is_guess]
    reason = _summary(call.stakes) or _summary(_stakes(recoverable)) or worst(plain or own)[1]
    if held or own:
        call.rating = replace(rating, level="destructive" if held else "changing", reason=reason)
    unlifted = [each for each in held if not rule_for(each)]
    used = [rule for each in (*held, *points) if (rule := rule_for(each))]
    if used and not unlifted:
        call.lifted_to = "read-only" if len(used) == len(held) + len(points) else "changing"
    if unlifted:
        call.offer = offers.offer(call, unlifted, context.project)
    elif held or recoverable or call.lifted_to == "read-only":
        by = f"the rule: {used[0].describe()}" if held or not recoverable else "Pulse, as it can be recovered"
        told = _stakes([*held, *recoverable])
        call.passed = Passed(by, " ".join(f"{each.text}." for each in told), any(each.undo for each in told))


def _look(call: Call, context: PathContext, work: Work, grouping: Grouping) -> Look:
    rating = call.rating
    if call.kind == "edit":
        rating = replace(rating, steps=tuple(filter(None, (_edit_step(call, s, work) for s in rating.steps))))

    def rate_again(missing: frozenset[str]) -> Rating:
        return risk.rate_shell(call.body, context, Files(), missing)

    return look(rating, rate_again, context, work, grouping)


def _edit_step(call: Call, step: Step, work: Work) -> Step | None:
    """A tool's edit needs no look, unless the path is sensitive or it replaces a file that no checkpoint holds."""
    if not isinstance(step.effect, Write) or call.rating.level == "destructive":
        return step
    if call.tool != "Write" or call.touches[0].operation == "created":
        return None
    path, record = os.path.realpath(step.effect.path), work.outline()
    if not record.is_ignored(path) or any(is_within(path, folder) for folder in record.private):
        return None
    is_inside = record.root is not None and is_within(path, record.root)
    return replace(step, effect=Write(path, "replace" if is_inside else "edit"))


def _stakes(points: Sequence[Point]) -> list[Stake]:
    found: dict[str, Stake] = {}
    for point in points:
        part, text = point.finding.part, point.finding.reason
        source = f" (in {part.script})" if part.script else ""
        found.setdefault(text, Stake(part=str(part) and f"{part}{source}", text=text[:1000], undo=point.undo))
    stakes = list(found.values())
    if len(stakes) > MAX_STAKES:
        stakes, rest = stakes[: MAX_STAKES - 1], stakes[MAX_STAKES - 1 :]
        text = f"{len(rest)} more parts, which are not listed"
        stakes.append(Stake(part="", text=text, undo=all(each.undo for each in rest)))
    return stakes


def _summary(stakes: Sequence[Stake]) -> str:
    """As many as fit a line of the desk's dialog."""
    shown = [each.text for each in stakes[:1]]
    while stakes[len(shown) :] and len(". ".join([*shown, stakes[len(shown)].text])) < 450:
        shown.append(stakes[len(shown)].text)
    more = len(stakes) - len(shown)
    return ". ".join([*shown, *[f"And {more} more"] * bool(more)])
