"""Follows a command's file effects in order, to the real paths that each would delete or overwrite."""

import os
import re
from collections.abc import Sequence

from observer.checkpoints.project import above, is_within
from observer.losses import archives
from observer.losses.disk import Deadline, View, is_folder, is_pattern
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.risk import paths
from observer.risk.effects import Delete, Enter, FileEffect, MakeFolder, Unpack, Write
from observer.risk.findings import Step
from observer.risk.words import MANY, STAR, UNKNOWN

_EVERYTHING = re.compile(rf"(?:[*/]|{MANY}|{STAR}|{UNKNOWN})+")


class Replay:
    def __init__(self, places: Places, deadline: Deadline) -> None:
        self._places, self._deadline = places, deadline
        self.view = View(deadline)
        self.removals: list[Removal] = []
        self.losses: list[Loss] = []
        self.changed: list[str] = []
        """Every path that would be made, changed or removed."""
        self.missing: set[str] = set()
        """The folders that a `cd` would not find."""
        self.repositories: set[str] = set()
        """Those that the command makes."""
        self.copies: dict[str, str] = {}
        """Where each source has been copied or moved for safety."""
        self.gone: set[str] = set()
        """What has been deleted with all that it holds, or moved away."""

    def take(self, step: Step, effect: FileEffect) -> None:
        match effect:
            case Delete():
                self._delete(step, effect)
            case Write():
                self._write(step, effect)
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
                    found[0] not in self.view.folders and self.gone.intersection(above(found[0]))
                ):
                    self.missing.add(effect.path)

    def name(self, pattern: str, found: Sequence[str]) -> str:
        if not is_pattern(pattern) and found:
            return self._places.name(found[0])
        folder, start, rest = re.split(rf"(/[^/]*[*?{UNKNOWN}]|$)", pattern, maxsplit=1)
        if _EVERYTHING.fullmatch(start + rest):
            return self.files_in(os.path.realpath(folder or "/"))
        rest = (start + rest).replace(MANY, "**").replace(STAR, "*")
        return self._places.name(os.path.normpath(os.path.realpath(folder or "/") + rest))

    def files_in(self, folder: str) -> str:
        return f"files in {'the project' if folder == self._places.root else self._places.name(folder)}"

    def doubt(self, step: Step, text: str) -> None:
        """A script's own paths are mostly built from variables, and it is not held for that."""
        if not step.part.script:
            self.losses.append(Loss(step, text))

    def can_name(self, step: Step, pattern: str, overwrites: bool) -> bool:
        """For a path that is written. One that it cannot name is held, if it may replace something."""
        if paths.is_rooted(pattern):
            return not (UNKNOWN in pattern and step.part.script)
        self.guard(step, pattern.replace(UNKNOWN, "…"))
        if overwrites:
            self.doubt(step, "May overwrite a file that Pulse cannot name before it runs")
        return False

    def guard(self, step: Step, path: str) -> bool:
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
        for source, copy in list(self.copies.items()):
            if is_hit(copy) or any(is_within(path, copy) for path in named):
                del self.copies[source]
                arrived += [source] * any(source in each.copied for each in self.removals)
        if arrived:
            moved = Removal(
                removal.step, removal.verb, removal.name, arrived, recursive=True, is_indirect=True
            )
            self.removals.append(moved)
        removal.paths = [path for path in removal.paths if os.path.lexists(path)]
        if removal.paths:
            if not removal.is_indirect:
                related = (source for source in self.copies if is_hit(source) or source in above(min(named)))
                removal.copied = list(related)
            self.removals.append(removal)

    def _delete(self, step: Step, effect: Delete) -> None:
        pattern = effect.path
        if effect.only_repositories and is_pattern(pattern):
            return
        if not paths.is_rooted(pattern):
            text = (
                f"Deletes {'a folder' if effect.recursive else 'files'} that Pulse cannot name before it runs"
            )
            self.losses += [Loss(step, text)] * (effect.recursive or not step.part.script)
            return
        # What a variable holds may have slashes.
        pattern = pattern if effect.recursive else re.sub(f"/{UNKNOWN}+$", f"/{MANY}", pattern)
        start = re.split(rf"/[^/]*[*?{UNKNOWN}]", pattern, maxsplit=1)[0]
        if _EVERYTHING.fullmatch(pattern[len(start) :]) and self._places.is_temp_folder(
            os.path.realpath(start)
        ):
            self.losses.append(Loss(step, f"Deletes everything in {start}, which other programs use too"))
            return
        found = self.view.expand(pattern)
        if effect.only_repositories:
            found = [path for path in found if os.path.lexists(f"{path}/.git") and path != self._places.root]
        context = self._places.context
        self.gone.update(found * effect.recursive)
        self.view.folders -= self.gone.intersection(found)
        if any(paths.is_protected(path, context) or paths.holds_protected(path, context) for path in found):
            self.losses.append(Loss(step, paths.TOUCHES_PULSE))
        name = self.name(effect.path, found)
        self.remove(
            Removal(
                step, "Deletes", name, found, effect.recursive, UNKNOWN in pattern, self.view.has_redirected
            )
        )

    def _write(self, step: Step, effect: Write) -> None:
        if not self.can_name(step, effect.path, effect.kind == "replace"):
            return
        found = self.view.expand(f"{effect.path}/.")
        is_indirect, name = self.view.has_redirected, self.name(effect.path, found)
        is_env = any([self.guard(step, path) for path in found or [effect.path]])  # noqa: C419
        if effect.kind == "replace" or (is_env and effect.kind == "edit"):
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
        name = self.files_in(folder)
        self.remove(Removal(step, "Overwrites", name, [path for path in found if os.path.lexists(path)]))
