"""Copies, moves and links: where each source lands, what it replaces there, and whether it is then safe."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from observer.checkpoints.objects import look_at
from observer.checkpoints.project import above
from observer.checkpoints.regenerable import BUILD_OUTPUT, CACHES
from observer.losses.disk import Deadline, entries, is_folder, is_pattern
from observer.losses.git import Repository
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.losses.replay import Replay
from observer.risk import paths
from observer.risk.effects import Transfer
from observer.risk.findings import Step
from observer.risk.words import STAR, UNKNOWN

MAX_COMPARED_BYTES = 1_000_000


def _is_same(one: str, other: str) -> bool:
    status = look_at(one)
    is_small = status and not os.path.islink(one) and status.st_size <= MAX_COMPARED_BYTES
    are_readable = os.access(one, os.R_OK) and os.access(other, os.R_OK)
    return bool(is_small and are_readable and filecmp.cmp(one, other, shallow=False))


class Transfers:
    def __init__(
        self, replay: Replay, places: Places, deadline: Deadline, programs: Sequence[Sequence[str]]
    ) -> None:
        self._replay, self._view = replay, replay.view
        self._places, self._deadline, self._programs = places, deadline, programs
        self._parked: dict[str, Removal] = {}
        """By the disposable path to which each was moved."""
        self._is_output: dict[str, bool] = {}

    def take(self, step: Step, effect: Transfer) -> None:
        replay, view = self._replay, self._view
        if not replay.can_name(step, effect.target, effect.overwrites):
            return
        # A name that is unknown may be the same one each time.
        for target in view.expand(effect.target) or [effect.target.replace(UNKNOWN, "…")]:
            is_into = (
                view.is_folder(target) if effect.into is None else effect.into
            ) or effect.target.endswith("/")
            if is_into:
                target = view.follow(target)
            for pattern in effect.sources:
                name = "" if pattern.endswith("/.") else os.path.basename(pattern.rstrip("/"))
                if not paths.is_rooted(pattern):
                    self._take_unknown(step, effect, f"{target}/{name or STAR}" if is_into else target)
                    continue
                for source in view.expand(pattern.rstrip("/")) or [os.devnull] * (not is_into):
                    inside = os.path.join(target, os.path.basename(source))
                    self._place(step, effect, source, inside if is_into and name else target)

    def _take_unknown(self, step: Step, effect: Transfer, target: str) -> None:
        if effect.kind == "move" and self._is_disposable(target):
            self._replay.doubt(step, "Moves files that Pulse cannot name to where nothing is kept for long")
        elif effect.overwrites and not step.part.script:
            found = self._view.expand(target)
            name = self._replay.name(target, found)
            self._replay.remove(Removal(step, "Overwrites", name, found, recursive=True, is_estimate=True))

    def _place(self, step: Step, effect: Transfer, source: str, target: str) -> None:
        replay, view = self._replay, self._view
        self._deadline.left()
        origin = source if source in view.links else view.arrivals.get(source, source)
        is_tree = (
            effect.kind != "link" and view.is_folder(source) and (effect.kind == "copy" or is_folder(origin))
        )
        if source == target or (is_tree and not effect.recursive):
            return
        # A copy writes through a link, where a move or a new link takes its place.
        target = view.follow(target) if effect.kind == "copy" else target
        replay.guard(step, target)
        is_free = not (os.path.lexists(target) or target in view.files or target in view.arrivals)
        # A link to a folder may be copied as a link, which can take a file's place.
        is_tree &= is_free or is_folder(target) or not os.path.islink(origin)
        if is_free:
            replay.changed.append(target)
        elif origin != target:
            self._replace(step, effect, origin, target, is_tree)
        (view.folders if is_tree else view.files).add(target)
        if effect.kind == "link" or (effect.kind == "copy" and effect.recursive and os.path.islink(origin)):
            view.arrivals[target] = origin
            view.links.add(target)
            return
        will_work = (
            step.is_sure and view.is_folder(os.path.dirname(target)) and (effect.overwrites or is_free)
        )
        if will_work and origin != target and not (effect.excludes or self._is_disposable(target)):
            replay.copies[origin] = target
        if effect.kind == "move":
            self._move(step, source, origin, target)

    def _replace(self, step: Step, effect: Transfer, origin: str, target: str, is_tree: bool) -> None:
        replay, is_new = self._replay, origin in self._view.files
        name = replay.files_in(target) if is_tree else self._places.name(target)
        if effect.mirrors and is_folder(target):
            extra = list(self._missing_from(origin, target, effect.excludes))
            replay.remove(Removal(step, "Deletes", name, extra, recursive=True))
        if effect.overwrites:
            pairs = (
                list(self._counterparts(origin, target, effect.excludes)) if is_tree else [(origin, target)]
            )
            replay.changed += [path for _, path in pairs]
            removal = Removal(
                step, "Overwrites", name, [path for own, path in pairs if is_new or not _is_same(own, path)]
            )
            removal.is_estimate = is_pattern(effect.target)
            # `sed ... FILE > NEW && mv NEW FILE` is an edit.
            is_read = sum(step.words[-1] in program[1:] for program in self._programs) > 1
            removal.is_edit = is_new and is_read and effect.kind == "move"
            replay.remove(removal)

    def _move(self, step: Step, source: str, origin: str, target: str) -> None:
        replay, places = self._replay, self._places
        replay.changed.append(source)
        replay.gone.add(source)
        replay.guard(step, source)
        self._view.arrivals.pop(source, None)
        if (parked := self._parked.pop(source, None)) and step.is_sure:
            parked.paths = []
        if os.path.lexists(origin) and origin != target:
            self._view.arrivals[target] = origin
            if places.is_vital(origin):
                replay.losses.append(Loss(step, f"Moves {places.name(origin)}"))
            elif self._is_disposable(target):
                verb = "Moves to a temp or build folder:"
                replay.removals.append(
                    parked := Removal(step, verb, places.name(origin), [origin], recursive=True)
                )
                self._parked[target] = parked

    def _is_disposable(self, path: str) -> bool:
        """Whether the gate would let a later call delete what is put there."""
        places, folder = self._places, os.path.dirname(path)
        top = places.top_of(folder)
        names = list(above(path.removeprefix(f"{top or places.root}/")))
        if (
            places.is_scratch(path)
            or places.is_user_cache(path)
            or any(os.path.basename(n) in CACHES for n in names)
        ):
            return True
        outputs = [name for name in names if os.path.basename(name) in BUILD_OUTPUT and UNKNOWN not in name]
        if top and outputs and folder not in self._is_output:
            self._is_output[folder] = bool(
                Repository(top, self._deadline).ignored([f"{n}/" for n in outputs])
            )
        return bool(outputs) and self._is_output.get(folder, False)

    def _entries(self, folder: str, excludes: Sequence[str]) -> Iterator[os.DirEntry[str]]:
        self._deadline.left()
        for entry in entries(folder):
            if not any(fnmatchcase(entry.name, pattern.rstrip("/")) for pattern in excludes):
                yield entry

    def _counterparts(self, source: str, target: str, excludes: Sequence[str]) -> Iterator[tuple[str, str]]:
        """For a folder that is copied into another: each entry, and where it would go."""
        for entry in self._entries(source, excludes) if is_folder(target) else ():
            if entry.is_dir(follow_symlinks=False) and is_folder(f"{target}/{entry.name}"):
                yield from self._counterparts(entry.path, f"{target}/{entry.name}", excludes)
            else:
                yield entry.path, f"{target}/{entry.name}"

    def _missing_from(self, source: str, target: str, excludes: Sequence[str]) -> Iterator[str]:
        for entry in self._entries(target, excludes):
            if not os.path.lexists(f"{source}/{entry.name}"):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False):
                yield from self._missing_from(f"{source}/{entry.name}", entry.path, excludes)
