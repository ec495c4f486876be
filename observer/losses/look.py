"""The look at the disk, from a rating's steps to their losses."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from observer.checkpoints import objects
from observer.checkpoints.regenerable import DATA_FILE
from observer.checkpoints.work import Work
from observer.losses import verdict
from observer.losses.disk import Deadline, TooMuch
from observer.losses.git_effects import GitEffects
from observer.losses.inventory import Inventory, Item
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.losses.replay import Replay
from observer.losses.transfers import Transfers
from observer.risk import PathContext, Rating
from observer.risk.effects import Enter, GitChange, GitEffect, Transfer
from observer.risk.findings import Step
from relay.protocol.errors import PulseError

# Removals are judged together only if it gives them the same value.
Grouping = Callable[[Step, tuple[str, ...]], object]


@dataclass
class Look:
    losses: list[Loss] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """Every path that the call would make, change or remove."""
    missing: frozenset[str] = frozenset()


def look(
    rating: Rating,
    rate_again: Callable[[frozenset[str]], Rating],
    context: PathContext,
    work: Work,
    grouping: Grouping,
) -> Look:
    """`rate_again` rates the call as if a `cd` to those folders failed."""
    if all(isinstance(step.effect, Enter | GitChange) for step in rating.steps):
        return Look()
    places, deadline = Places(context), Deadline()
    found = _look(rating, places, deadline, work, grouping)
    if found.missing or rating.has_unsure_folder:
        other, known = _look(rate_again(found.missing), places, deadline, work, grouping), found.losses
        cause = "If its `cd` is skipped"
        if found.missing:
            cause = f"If its `cd` fails, as there is no {places.name(min(found.missing))}"
        new = [loss for loss in other.losses if loss.text not in {each.text for each in known}]
        found.losses += [replace(loss, text=f"{cause}: {loss.text}") for loss in new]
        found.changed += other.changed
    return found


def _look(rating: Rating, places: Places, deadline: Deadline, work: Work, grouping: Grouping) -> Look:
    replay = Replay(places, deadline)
    git, transfers = (
        GitEffects(replay, places, deadline, work),
        Transfers(replay, places, deadline, rating.programs),
    )
    for step in rating.steps:
        try:
            if isinstance(step.effect, GitEffect):
                git.take(step, step.effect)
            elif isinstance(step.effect, Transfer):
                transfers.take(step, step.effect)
            else:
                replay.take(step, step.effect)
        except TooMuch:
            replay.losses.append(Loss(step, "Takes more than Pulse can check"))
        except PulseError as error:
            replay.losses.append(Loss(step, f"Pulse cannot tell what it would lose: {error.message}"))
    removals = [each for each in replay.removals if _narrow(each, places)]
    found: list[list[Item]] = [[] for _ in removals]
    try:
        Inventory(places, deadline, work).take(removals, found)
        unsaved = verdict.unsavable([item for items in found for item in items], work)
    except (TooMuch, PulseError):
        unsaved = None
    groups: defaultdict[object, tuple[list[Removal], dict[str, Item]]] = defaultdict(lambda: ([], {}))
    for removal, items in zip(removals, found, strict=True):
        group = groups[removal.step.part, removal.verb, grouping(removal.step, tuple(removal.paths))]
        group[0].append(removal)
        group[1].update((item.path, item) for item in items)
    for together, by_path in groups.values():
        items = list(by_path.values())
        if unsaved is None:
            replay.losses.append(verdict.unfinished(together, items))
        elif loss := verdict.judge(together, items, unsaved, places):
            replay.losses.append(loss)
    valuables = (
        item.path for items in found for item in items if DATA_FILE.fullmatch(os.path.basename(item.path))
    )
    changed = list(dict.fromkeys([*replay.changed, *valuables]))
    if any(item.worth != "scratch" for items in found for item in items):
        # Scratch files must not use up the room in which the others are saved.
        changed = [path for path in changed if not (places.is_scratch(path) and os.path.isdir(path))]
    return Look(replay.losses, changed, frozenset(replay.missing))


def _narrow(removal: Removal, places: Places) -> bool:
    """Undo covers an edit inside the project, unless the file is too large. Returns whether any path is left."""

    def is_covered(path: str) -> bool:
        is_inside = places.in_project(path, places.top_of(os.path.dirname(path)))
        status = objects.look_at(path)
        return places.is_scratch(path) or status is None or (is_inside and objects.can_save(path, status))

    if removal.is_edit:
        removal.paths = [path for path in removal.paths if not is_covered(path)]
    return bool(removal.paths)
