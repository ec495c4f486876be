"""Lists the files that removals take, and finds out how each could be had again."""

import contextlib
import filecmp
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from observer.checkpoints import regenerable, repository
from observer.checkpoints.objects import look_at
from observer.checkpoints.project import above, is_within
from observer.checkpoints.work import Work
from observer.losses import authorship
from observer.losses.disk import Deadline, TooMuch, entries
from observer.losses.git import Repository, literal
from observer.losses.loss import Removal
from observer.losses.places import Places

MAX_FILES = 20_000
MAX_REPOSITORIES = 12
SEARCHED_LEVELS = 2
# How an ELF or a Mach-O program starts.
_PROGRAM_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")

# `output` is ignored and likely a tool's. `trivial` is a link or an empty file. `history` is a `.git` folder or its
# content, and `clone` one whose commits are all on a remote.
Worth = Literal[
    "scratch", "regenerable", "trivial", "committed", "own", "copied", "output", "clone", "history", "only"
]


@dataclass
class Item:
    """A file, or a whole folder that needs no listing."""

    path: str
    status: os.stat_result
    top: str | None
    worth: Worth = "only"
    in_project: bool = False

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def name(self) -> str:
        """From the top of its repository."""
        return self.path[len(self.top or "") + 1 :]


def _is_output(item: Item) -> bool:
    return item.worth == "regenerable" and set(regenerable.CACHES).isdisjoint(item.name.split("/"))


def _is_program(item: Item) -> bool:
    with contextlib.suppress(OSError), open(item.path, "rb") as file:
        return file.read(4) in _PROGRAM_MARKS
    return False


class Inventory:
    def __init__(self, places: Places, deadline: Deadline, work: Work) -> None:
        self._places, self._deadline, self._work = places, deadline, work
        self._repositories: dict[str, Repository] = {}
        self._count = 0

    def take(self, removals: Sequence[Removal], found: Sequence[list[Item]]) -> None:
        """Fills a list for each removal. If it raises `TooMuch`, the lists are partial and their worths unknown."""
        for removal, items in zip(removals, found, strict=True):
            for path in removal.paths:
                items += self._list(path, removal.recursive, is_start=True)
        pathspecs: defaultdict[str | None, set[str]] = defaultdict(set)
        for path in (path for removal in removals for path in removal.paths):
            top = self._places.top_of(os.path.dirname(path))
            pathspecs[top].add(path[len(top or "") + 1 :])
        # A folder that turns out to be no cache is listed, and may hold others that look like one.
        waiting = [item for items in found for item in items]
        while waiting := [item for item in waiting if item.worth == "only"]:
            for top, group in _by_top(waiting):
                self._ask_git(top, group, literal(pathspecs.get(top, {""})))
            asked, waiting = set(map(id, waiting)), []
            for items in found:
                opened = [item for item in items if item.is_folder and item.worth == "only"]
                inside = [each for item in opened for each in self._list_folder(item.path)]
                outputs = [
                    item for item in items if item.is_folder and id(item) in asked and _is_output(item)
                ]
                inside += [
                    each for item in outputs for each in self._list_valuables(item.path, SEARCHED_LEVELS)
                ]
                items[:] = [item for item in items if not (item.is_folder and item.worth == "only")] + inside
                waiting += inside
        for removal, items in zip(removals, found, strict=True):
            self._find_copies(removal, items)
        self._find_own([item for items in found for item in items if item.worth in ("only", "history")])
        for removal, items in zip(removals, found, strict=True):
            for item in (item for item in items if item.path in removal.staged):
                item.worth = "only"

    def git(self, top: str) -> Repository:
        if top not in self._repositories:
            if len(self._repositories) == MAX_REPOSITORIES:
                raise TooMuch
            self._repositories[top] = Repository(top, self._deadline)
        return self._repositories[top]

    def _list_folder(self, folder: str) -> Iterator[Item]:
        self._deadline.left()
        for entry in entries(folder):
            yield from self._list(entry.path, recursive=True)

    def _list_valuables(self, folder: str, levels: int) -> Iterator[Item]:
        """A build folder is a usual place to leave a key, a database or a checkout."""
        self._deadline.left()
        for entry in entries(folder):
            is_folder = entry.is_dir(follow_symlinks=False)
            if (
                repository.is_repository(entry.path)
                if is_folder
                else regenerable.DATA_FILE.fullmatch(entry.name)
            ):
                yield from self._list(entry.path, recursive=True)
            elif is_folder and levels > 1 and entry.name not in regenerable.CACHES:
                yield from self._list_valuables(entry.path, levels - 1)

    def _list(self, path: str, recursive: bool, is_start: bool = False) -> Iterator[Item]:
        places, status = self._places, look_at(path)
        if status is None or (stat.S_ISDIR(status.st_mode) and not recursive):
            return
        folder, _, name = path.rpartition("/")
        top = places.top_of(folder or "/")
        item = Item(path, status, top, in_project=places.in_project(path, top))
        if is_start and places.is_scratch(path) and not places.in_project(path, places.top_of(path)):
            item.worth = "scratch"
        elif is_start and places.is_user_cache(path):
            item.worth = "regenerable"
        elif name == ".git" or (is_start and "/.git/" in path):
            # A `.git` file only points to the history, and git leaves lock files behind when it is killed.
            is_history = item.is_folder or not name.endswith((".git", ".lock"))
            item.worth = "history" if is_history else "regenerable"
        elif item.is_folder and name not in regenerable.CACHES and name not in regenerable.BUILD_OUTPUT:
            yield from self._list_folder(path)
            return
        self._count += 1
        if self._count > MAX_FILES:
            raise TooMuch
        yield item

    def _ask_git(self, top: str | None, items: list[Item], pathspecs: list[str]) -> None:
        git = self.git(top) if top else None
        tracked = git.tracked(pathspecs) if git else {}
        holders = {each for name in tracked for each in above(name)}
        changed = git.changes(pathspecs) if git and any(item.name in tracked for item in items) else {}
        rest = []
        for item in items:
            base = top or (self._places.root if item.in_project else self._places.home) or ""
            names = list(above(item.path.removeprefix(f"{base}/")))
            if tracked.get(item.name) and item.name not in changed:
                item.worth = "committed"
            elif any(os.path.basename(each) in regenerable.CACHES and each not in holders for each in names):
                item.worth = "regenerable"
            elif not item.is_folder and (item.status.st_size == 0 or stat.S_ISLNK(item.status.st_mode)):
                item.worth = "trivial"
            elif regenerable.COMPILED_FILE.fullmatch(os.path.basename(item.path)):
                item.worth = "regenerable"
            elif item.name not in tracked:
                rest.append(item)
        ignored = git.ignored({each for item in rest for each in above(item.name)}) if git else set()
        for item in (item for item in rest if item.name in ignored):
            item.worth = _worth_of_ignored(item, ignored, holders)
        if top and repository.is_linked_worktree(top):
            self._find_twins(top, [item for item in items if item.worth == "only" and not item.is_folder])

    def _find_twins(self, top: str, items: list[Item]) -> None:
        """A worktree's `.env` is mostly a copy of the main one's."""
        for item in items:
            self._deadline.left()
            with contextlib.suppress(OSError):
                if filecmp.cmp(item.path, f"{repository.main_worktree(top)}/{item.name}", shallow=False):
                    item.worth = "copied"

    def _find_copies(self, removal: Removal, items: list[Item]) -> None:
        for item in items if removal.copied else ():
            if item.worth == "only" and any(is_within(item.path, source) for source in removal.copied):
                item.worth = "copied"

    def _find_own(self, items: list[Item]) -> None:
        if not items:
            return
        record = self._work.record(self._deadline.extend)
        for top, group in _by_top([item for item in items if item.worth == "only"]):
            origins = {item.path: authorship.origins(item.path, record) for item in group}
            names = {path: path.removeprefix(f"{top}/") for some in origins.values() for path in some}
            known = [name for name in names.values() if not name.startswith("/")]
            commits = self.git(top).blobs(known, ["HEAD", *record.heads]) if top else {}
            for item in group:
                self._deadline.left()
                committed = {oid for path in origins[item.path] for oid in commits.get(names[path], ())}
                if authorship.is_own(item.path, item.status, record, committed):
                    item.worth = "own"
        for item in (item for item in items if item.is_folder and item.path.endswith("/.git")):
            is_temporary = self._is_in_output(item) or authorship.is_born_in_call(item.path, record)
            if is_temporary and item.in_project and item.path != f"{self._places.root}/.git":
                local = self.git(os.path.dirname(item.path)).line(
                    "rev-list", "-n1", "--all", "--not", "--remotes"
                )
                item.worth = "history" if local else "clone"

    def _is_in_output(self, item: Item) -> bool:
        outer = self._places.top_of(os.path.dirname(os.path.dirname(item.path)))
        names = above(os.path.relpath(os.path.dirname(item.path), outer or "/"))
        likely = [name for name in names if regenerable.is_likely_output(os.path.basename(name))]
        return bool(outer and self.git(outer).ignored(likely))


def _by_top(items: Iterable[Item]) -> Iterable[tuple[str | None, list[Item]]]:
    groups: defaultdict[str | None, list[Item]] = defaultdict(list)
    for item in items:
        groups[item.top].append(item)
    return groups.items()


def _worth_of_ignored(item: Item, ignored: set[str], holders: set[str]) -> Worth:
    """`holders` are the folders that have tracked files."""
    own = os.path.basename(item.name)
    folders = {each: os.path.basename(each) for each in list(above(item.name))[not item.is_folder :]}
    whole = [name for each, name in folders.items() if each in ignored and each not in holders]
    if not item.is_folder and regenerable.DATA_FILE.fullmatch(own):
        return "only"
    if any(name in regenerable.BUILD_OUTPUT for name in whole):
        return "regenerable"
    if item.is_folder:
        return "only"
    is_likely = any(
        [regenerable.LIKELY_FILE.fullmatch(own), *map(regenerable.LIKELY_FOLDER.fullmatch, whole)]
    )
    # A `.gitkeep` is often all that git tracks in these.
    is_likely = is_likely or not {"dist", "tmp", "log", "logs"}.isdisjoint(folders.values())
    return "output" if is_likely or (item.status.st_mode & stat.S_IXUSR and _is_program(item)) else "only"
