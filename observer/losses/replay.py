"""Follows a command's file effects in order, to the real paths that each would delete or overwrite."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from observer.checkpoints.objects import look_at
from observer.checkpoints.project import above, is_within
from observer.checkpoints.regenerable import CACHES
from observer.losses import archives
from observer.losses.disk import Deadline, View, entries, is_folder, is_pattern
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.risk import paths
from observer.risk.effects import Delete, Enter, FileEffect, MakeFolder, Transfer, Unpack, Write
from observer.risk.findings import Step
from observer.risk.words import MANY, STAR, UNKNOWN

MAX_COMPARED_BYTES = 1_000_000
_EVERYTHING = re.compile(rf"(?:[*/]|{MANY}|{STAR}|{UNKNOWN})+")


def _is_same(one: str, other: str) -> bool:
    status = look_at(one)
    is_small = (
        status
        and not os.path.islink(one)
        and status.st_size <= MAX_COMPARED_BYTES
        and os.access(one, os.R_OK)
    )
    return bool(is_small and os.access(other, os.R_OK) and filecmp.cmp(one, other, shallow=False))


class Replay:
    def __init__(self, places: Places, deadline: Deadline, programs: Sequence[Sequence[str]]) -> None:
        self._places, self._deadline, self._programs = places, deadline, programs
        self.view = View(deadline)
        self.removals: list[Removal] = []
        self.losses: list[Loss] = []
        self.changed: list[str] = []
        """Every path that would be made, changed or removed."""
        self.missing: set[str] = set()
        """The folders that a `cd` would not find."""
        self.repositories: set[str] = set()
        """Those that the command makes."""
        self._copies: dict[str, str] = {}
        """By source."""
        self._gone: set[str] = set()
        """What has been deleted with all that it holds, or moved away."""
        self._parked: dict[str, Removal] = {}
        """By the scratch path to which each was moved."""

    def take(self, step: Step, effect: FileEffect) -> None:
        match effect:
            case Delete():
                self._delete(step, effect)
            case Write():
                self._write(step, effect)
            case Transfer():
                self._transfer(step, effect)
            case Unpack():
                self._unpack(step, effect)
            case MakeFolder() if not is_pattern(effect.path):
                for path in self.view.expand(effect.path):
                    if all(os.path.isdir(each) or not os.path.lexists(each) for each in above(path)):
                        self.view.folders.update(above(path))
                    self.changed += [path] * (not (effect.is_repository or os.path.lexists(path)))
                    self.repositories |= {path} if effect.is_repository else set()
            case Enter() if UNKNOWN not in effect.path:
                found = self.view.expand(effect.path)
                is_there = len(found) == 1 and self.view.is_folder(found[0])
                if not is_there or (
                    found[0] not in self.view.folders and self._gone.intersection(above(found[0]))
                ):
                    self.missing.add(effect.path)

    def _name(self, pattern: str, found: Sequence[str]) -> str:
        if not is_pattern(pattern) and found:
            return self._places.name(found[0])
        folder, start, rest = re.split(rf"(/[^/]*[*?{UNKNOWN}]|$)", pattern, maxsplit=1)
        rest = (start + rest).replace(MANY, "**").replace(STAR, "*")
        return self._places.name(os.path.normpath(os.path.realpath(folder or "/") + rest))

    def _files_in(self, folder: str) -> str:
        return f"files in {'the project' if folder == self._places.root else self._places.name(folder)}"

    def _doubt(self, step: Step, text: str) -> None:
        """A script's own paths are mostly built from variables, and it is not held for that."""
        if not step.part.script:
            self.losses.append(Loss(step, text))

    def _guard(self, step: Step, path: str) -> bool:
        """Holds a change to a path that is sensitive whatever it holds. Returns whether it is an .env file."""
        kind = paths.sensitive_kind(path, self._places.context)
        if paths.is_protected(path, self._places.context):
            self.losses.append(Loss(step, paths.TOUCHES_PULSE))
        elif kind and kind != paths.ENV_FILE and not self._places.is_scratch(path):
            self.losses.append(Loss(step, f"Changes {kind}: {self._places.name(path)}", paths=(path,)))
        return kind == paths.ENV_FILE

    def remove(self, removal: Removal) -> None:
        """Adds what earlier parts have moved to its paths, and what they have kept elsewhere."""
        view, named = self.view, set(removal.paths)
        self.changed += [path for path in removal.paths if removal.recursive or not is_folder(path)]

        def is_hit(path: str) -> bool:
            return path in named or (removal.recursive and not named.isdisjoint(above(path)))

        arrived = [
            source for path, source in view.arrivals.items() if is_hit(path) and path not in view.links
        ]
        for source, copy in list(self._copies.items()):
            if is_hit(copy) or any(is_within(path, copy) for path in named):
                del self._copies[source]
                arrived += [source] * any(source in each.copied for each in self.removals)
        if arrived:
            moved = Removal(
                removal.step, removal.verb, removal.name, arrived, recursive=True, is_indirect=True
            )
            self.removals.append(moved)
        removal.paths = [path for path in removal.paths if os.path.lexists(path)]
        if removal.paths:
            if not removal.is_indirect:
                related = (source for source in self._copies if is_hit(source) or source in above(min(named)))
                removal.copied = list(related)
            self.removals.append(removal)

    def _delete(self, step: Step, effect: Delete) -> None:
        pattern = effect.path
        if not paths.is_rooted(pattern):
            text = (
                f"Deletes {'a folder' if effect.recursive else 'files'} that Pulse cannot name before it runs"
            )
            self.losses += [Loss(step, text)] * (effect.recursive or not step.part.script)
            return
        # What a variable holds may have slashes.
        pattern = pattern if effect.recursive else re.sub(f"/{UNKNOWN}$", f"/{MANY}", pattern)
        start = re.split(rf"/[^/]*[*?{UNKNOWN}]", pattern, maxsplit=1)[0]
        if _EVERYTHING.fullmatch(pattern[len(start) :]) and self._places.is_temp_folder(
            os.path.realpath(start)
        ):
            self.losses.append(Loss(step, f"Deletes everything in {start}, which other programs use too"))
            return
        found = self.view.expand(pattern)
        context = self._places.context
        self._gone.update(found * effect.recursive)
        self.view.folders -= self._gone.intersection(found)
        if any(paths.is_protected(path, context) or paths.holds_protected(path, context) for path in found):
            self.losses.append(Loss(step, paths.TOUCHES_PULSE))
        name = self._name(effect.path, found)
        self.remove(
            Removal(
                step, "Deletes", name, found, effect.recursive, UNKNOWN in pattern, self.view.has_redirected
            )
        )

    def _write(self, step: Step, effect: Write) -> None:
        if not paths.is_rooted(effect.path):
            self._guard(step, effect.path.replace(UNKNOWN, "…"))
            if effect.kind == "replace":
                self._doubt(step, "Writes over a file that Pulse cannot name before it runs")
            return
        if UNKNOWN in effect.path and step.part.script:
            return
        found = self.view.expand(f"{effect.path}/.")
        is_indirect, name = self.view.has_redirected, self._name(effect.path, found)
        is_env = any([self._guard(step, path) for path in found or [effect.path]])  # noqa: C419
        if effect.kind == "replace" or (is_env and effect.kind != "touch"):
            verb = "Overwrites" if effect.kind == "replace" else "Changes"
            self.remove(Removal(step, verb, name, found, False, UNKNOWN in effect.path, is_indirect))
        elif effect.kind == "edit":
            self.remove(Removal(step, "Edits", name, found, is_edit=True))
        else:
            self.changed += [path for path in found if effect.recursive or not is_folder(path)]
        self.view.files.update(found)

    def _unpack(self, step: Step, effect: Unpack) -> None:
        if is_pattern(effect.archive + effect.folder):
            return
        folder = self.view.expand(f"{effect.folder}/.")[0]
        names = (
            "/".join(name.split("/")[effect.strips :])
            for name in archives.files(effect.archive, self._deadline)
        )
        found = [os.path.normpath(f"{folder}/{name}") for name in names if name] if is_folder(folder) else []
        name = self._files_in(folder)
        self.remove(Removal(step, "Overwrites", name, [path for path in found if os.path.lexists(path)]))

    def _transfer(self, step: Step, effect: Transfer) -> None:
        if not paths.is_rooted(effect.target):
            self._guard(step, effect.target.replace(UNKNOWN, "…"))
            if effect.overwrites:
                self._doubt(step, "May overwrite a file that Pulse cannot name before it runs")
            return
        if UNKNOWN in effect.target and step.part.script:
            return
        # A name that is unknown may be the same one each time.
        view, targets = self.view, self.view.expand(effect.target) or [effect.target.replace(UNKNOWN, "…")]
        for pattern in effect.sources:
            is_known = paths.is_rooted(pattern)
            for target in targets:
                is_into = view.is_folder(target) if effect.into is None else effect.into
                if is_into or effect.target.endswith("/"):
                    view.folders.add(folder := view.follow(target))
                    name = "" if pattern.endswith("/.") else os.path.basename(pattern.rstrip("/"))
                    if not is_known:
                        unknown = view.expand(f"{folder}/{name or STAR}")
                        self.remove(
                            Removal(step, "Overwrites", self._places.name(folder), unknown, True, True)
                        )
                    for source in view.expand(pattern.rstrip("/")) if is_known else ():
                        inside = os.path.join(folder, os.path.basename(source)) if name else folder
                        self._place(step, effect, source, inside)
                else:
                    sources = view.expand(pattern.rstrip("/")) if is_known else []
                    for source in sources or ["/dev/null"]:
                        self._place(step, effect, source, target)

    def _place(self, step: Step, effect: Transfer, source: str, target: str) -> None:
        view, places = self.view, self._places
        origin = source if source in view.links else view.arrivals.get(source, source)
        is_tree = (
            effect.kind != "link" and view.is_folder(source) and (effect.kind == "copy" or is_folder(origin))
        )
        if source == target or (is_tree and not effect.recursive):
            return
        # A copy writes through a link, where a move or a new link takes its place.
        target = view.follow(target) if effect.kind == "copy" else target
        self._guard(step, target)
        was_free = not os.path.lexists(target)
        # A link to a folder may be copied as a link, which can take a file's place.
        is_tree &= was_free or is_folder(target) or not os.path.islink(origin)
        if effect.mirrors and is_folder(target):
            extra = list(self._missing_from(origin, target, effect.excludes))
            self.remove(Removal(step, "Deletes", self._files_in(target), extra, recursive=True))
        if effect.overwrites and origin != target:
            found = self._counterparts(origin, target, effect.excludes) if is_tree else [(origin, target)]
            pairs = list(found)
            self.changed += [path for _, path in pairs]
            differing = [path for own, path in pairs if own in view.files or not _is_same(own, path)]
            # `sed ... FILE > NEW && mv NEW FILE` is an edit.
            readers = sum(step.words[-1] in program[1:] for program in self._programs)
            is_edit = source in view.files and readers > 1 and effect.kind == "move"
            name = self._files_in(target) if is_tree else places.name(target)
            self.remove(
                Removal(
                    step,
                    "Overwrites",
                    name,
                    differing,
                    is_estimate=is_pattern(effect.target),
                    is_edit=is_edit,
                )
            )
        self.changed += [target] * was_free
        (view.folders if is_tree else view.files).add(target)
        if effect.kind == "link" or (effect.kind == "copy" and effect.recursive and os.path.islink(origin)):
            view.arrivals[target] = origin
            view.links.add(target)
            return
        is_disposable = places.is_scratch(target) or places.is_user_cache(target)
        is_disposable |= not set(CACHES).isdisjoint(os.path.relpath(target, places.root or "/").split("/"))
        will_work = step.is_sure and view.is_folder(os.path.dirname(target)) and not effect.excludes
        if will_work and not is_disposable and origin != target and (effect.overwrites or was_free):
            self._copies[origin] = target
        if effect.kind == "move":
            self._move(step, source, origin, target, is_disposable)

    def _move(self, step: Step, source: str, origin: str, target: str, is_disposable: bool) -> None:
        view, places = self.view, self._places
        self.changed.append(source)
        self._gone.add(source)
        self._guard(step, source)
        view.arrivals.pop(source, None)
        if (parked := self._parked.pop(source, None)) and step.is_sure:
            parked.paths = []
        if os.path.lexists(origin) and origin != target:
            view.arrivals[target] = origin
            if places.is_vital(origin):
                self.losses.append(Loss(step, f"Moves {places.name(origin)}"))
            elif is_disposable:
                name = f"{places.name(origin)} to {places.name(target)}, where nothing is kept for long"
                self.removals.append(parked := Removal(step, "Moves", name, [origin], recursive=True))
                self._parked[target] = parked

    def _counterparts(self, source: str, target: str, excludes: Sequence[str]) -> Iterator[tuple[str, str]]:
        """For a folder that is copied into another: each entry, and where it would go."""
        for entry in entries(source) if is_folder(target) else ():
            self._deadline.left()
            if not _is_excluded(entry.name, excludes):
                if entry.is_dir(follow_symlinks=False) and is_folder(f"{target}/{entry.name}"):
                    yield from self._counterparts(entry.path, f"{target}/{entry.name}", excludes)
                else:
                    yield entry.path, f"{target}/{entry.name}"

    def _missing_from(self, source: str, target: str, excludes: Sequence[str]) -> Iterator[str]:
        for entry in entries(target):
            self._deadline.left()
            if _is_excluded(entry.name, excludes):
                continue
            if not os.path.lexists(f"{source}/{entry.name}"):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False):
                yield from self._missing_from(f"{source}/{entry.name}", entry.path, excludes)


def _is_excluded(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern.rstrip("/")) for pattern in patterns)
