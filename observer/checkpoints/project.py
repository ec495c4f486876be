"""Takes the checkpoints of one folder: finds what has changed since the last, and saves the new versions.

A git index of Pulse's own holds the files, and `Tree` what git leaves out. Each scan writes a new index, which counts
only once its changes are in the log. So a scan that is cut off is simply taken again.
"""

import contextlib
import functools
import math
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from pydantic import BaseModel

from observer.checkpoints import objects, repository
from observer.checkpoints.objects import (
    ABSENT,
    UNSAVED,
    Git,
    Objects,
    Version,
    is_saved,
    joined,
    look_at,
    oid_of,
    split,
)
from observer.checkpoints.regenerable import BUILD_OUTPUT, CACHES
from observer.system.text import content_hash
from relay.protocol.errors import PulseError

# The most that one checkpoint takes in: files and bytes.
REPOSITORY_LIMITS = (200_000, 2_000_000_000)
FOLDER_LIMITS = (20_000, 500_000_000)
# Git compares times in whole seconds, so Pulse itself watches the files that changed this recently.
RECENT_SECONDS = 2
# A file's times lag the clock by a tick of the kernel.
TICK_SECONDS = 0.012
MAX_PATHSPECS = 50
PACK_FROM = 200


class TooLarge(PulseError):
    def __init__(self, limits: tuple[int, int]) -> None:
        super().__init__("too_large", f"it has more than {limits[0]:,} files or {limits[1] // 10**6:,} MB")


@dataclass(frozen=True)
class Change:
    path: str
    """Absolute."""
    before: Version
    after: Version
    at: float
    ignored: bool = False
    """It lies outside the checkpoint."""
    earliest: float | None = None
    """Set if the disk does not tell when it happened, but only that it was between this and `at`."""
    written_at: float = math.inf
    """Set if its content may have been moved here and exist nowhere else: when that was written."""


class Tree(BaseModel):
    """Paths are relative to the root."""

    generation: int = 0
    scanned_at: float = 0
    group_writes: bool = False
    """Files are usually writable by their group here."""
    modes: dict[str, int] = {}
    """Of the files whose mode git's two kinds do not tell."""
    folders: dict[str, int] = {}
    ignored: set[str] = set()
    """An ignored folder stands for all that it holds."""
    unsaved: dict[str, Version] = {}
    repositories: list[str] = []
    """Each `.git`. No checkpoint holds what is in them."""
    recent: dict[str, int] = {}
    """The change time of each."""


def is_cache(name: str, tree: Tree) -> bool:
    """For an ignored path, relative to the root: whether a tool can make it again. A `build` may hold sources."""
    return any(
        (part := os.path.basename(each)) in CACHES or (part in BUILD_OUTPUT and each not in tree.folders)
        for each in above(name)
    )


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def above(name: str) -> Iterable[str]:
    """The name and each folder that it lies in."""
    while name.strip("/"):
        yield name
        name = name.rpartition("/")[0]


@functools.cache
def _packs_in_bulk(path: str) -> bool:
    """Before 2.37, `update-index` would write a pack for each file."""
    said = Git({"PATH": path}, "/").run("version").decode()
    return tuple(map(int, re.findall(r"\d+", said)[:2])) >= (2, 37)


def _entries(output: bytes) -> dict[str, tuple[int, str]]:
    """From `ls-files --stage`."""
    return {entry[50:]: (int(entry[:6], 8), entry[7:47]) for entry in split(output)}


class Project:
    def __init__(self, store: Objects, root: str, tree: Tree, private: Collection[str]) -> None:
        """`private` are Pulse's own folders, which no checkpoint holds."""
        self.root, self.tree = root, tree
        self._store, self._name = store, f"projects/{content_hash(root)}"
        self.folder = store.folder / self._name
        self._private = {path.removeprefix(f"{root}/") for path in private}

    def _index(self, generation: int) -> str:
        return f"{self.folder}/index.{generation}"

    def _git(self, generation: int) -> Git:
        # In place of a root that has been deleted stands an empty folder.
        exists = os.path.isdir(self.root)
        settings = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.ignoreCase"}
        settings["GIT_CONFIG_VALUE_0"] = str(os.path.exists(self.root.swapcase()))
        cwd = self.root if exists else f"{self.folder}/refs"
        return self._store.git(self._name, cwd, GIT_INDEX_FILE=self._index(generation), **settings)

    def _version(self, tree: Tree, name: str, entry: tuple[int, str] | None) -> Version:
        if entry:
            usual = entry[0] | stat.S_IWGRP * tree.group_writes
            return objects.version(tree.modes.get(name, usual), entry[1])
        return objects.version(tree.folders[name]) if name in tree.folders else tree.unsaved.get(name, ABSENT)

    def files(self) -> dict[str, Version]:
        """As of the last checkpoint."""
        tree = self.tree
        listed = _entries(self._git(tree.generation).run("ls-files", "-z", "--stage"))
        return {name: self._version(tree, name, entry) for name, entry in listed.items()} | tree.unsaved

    def is_ignored(self, path: str) -> bool:
        """Whether the last checkpoint left it out, as it does all that lies outside the root."""
        name = path.removeprefix(f"{self.root}/")
        return path != self.root and (name == path or any(each in self.tree.ignored for each in above(name)))

    def commit(self, tree: Tree) -> None:
        self.tree = tree
        for index in self.folder.glob("index.*"):
            if str(index) != self._index(tree.generation):
                index.unlink()

    def scan(self, reread_rules: bool, saved: Mapping[str, Version]) -> tuple[Tree, list[Change]]:
        """The first gives no changes. Save the tree with them, and then `commit` it.

        `saved` are the ignored paths of which there is a copy.
        """
        for last_try in (False, False, True):
            try:
                return self._scan(reread_rules or not self.tree.generation, saved)
            except PulseError as error:
                # Git gives up on a file that shrinks or goes while it is read.
                if last_try or isinstance(error, TooLarge):
                    raise
        raise AssertionError

    def _read_rules(self) -> tuple[bool, list[str]]:
        """Whether the ignore patterns have changed, and the files that are kept in spite of them."""
        in_git, file = repository.is_repository(self.root), self.folder / "info" / "exclude"
        patterns = repository.excludes(self.root) if in_git else "\n".join(CACHES).encode()
        if has_changed := not file.exists() or file.read_bytes() != patterns:
            file.write_bytes(patterns)
        return has_changed, repository.tracked_but_ignored(self.root) if in_git else []

    def _scan(self, reread_rules: bool, saved: Mapping[str, Version]) -> tuple[Tree, list[Change]]:
        old, started, git = self.tree, time.time(), self._git(self.tree.generation)
        comparing = git.start("diff-files", "-z", "--raw", "--no-abbrev", "--no-renames")
        listing = git.start("ls-files", "-z", "--others", "--directory")
        new = old.model_copy(update={"scanned_at": started, "ignored": set(), "unsaved": {}})
        if not old.generation:
            new.group_writes = bool(os.stat(self.root).st_mode & stat.S_IWGRP)
        try:
            new_rules, forced = self._read_rules() if reread_rules else (False, [])
            new.folders = self._check_folders()
        finally:
            fields, others = split(git.finish(comparing)), split(git.finish(listing))
        before = {
            name: (int(about[1:7], 8), about[15:55])
            for about, name in zip(fields[::2], fields[1::2], strict=True)
        }
        gone = {name for about, name in zip(fields[::2], fields[1::2], strict=True) if about.endswith("D")}
        missed = [
            n
            for n, at in old.recent.items()
            if n not in before and (s := self._look(n)) and s.st_ctime_ns != at
        ]
        before |= self._staged(git, missed)
        found = {name: status for name in before.keys() - gone if (status := self._look(name))}
        # Git does not list a folder that has taken a file's place.
        others = [name.rstrip("/") for name in others if name != "./"] + [
            n for n in gone if self._is_folder(new, n)
        ]
        others += os.listdir(git.cwd) if not (others or old.generation) else []
        new_rules |= any(
            os.path.basename(name) == ".gitignore" for name in (*before, *others) if name not in old.ignored
        )
        found |= self._explore(git, new, others, set() if new_rules else old.ignored)
        folders = ["", *new.folders] if reread_rules else new.folders.keys() - old.folders.keys()
        markers = {*old.repositories, *(os.path.join(name, ".git") for name in folders)}
        new.repositories = sorted(name for name in markers if self._look(name))
        known = self._staged(git, forced).keys() | found.keys()
        found |= {name: status for name in set(forced) - known if (status := self._look_straight(name))}
        found = {name: status for name, status in found.items() if not stat.S_ISDIR(status.st_mode)}
        after = self._save(new, found, [*(before.keys() - found.keys()), *missed], before)
        new.recent = {name: at for name, at in old.recent.items() if name not in before}
        new.recent |= {name: found[name].st_ctime_ns for name in after}
        new.recent = {name: at for name, at in new.recent.items() if at > (started - RECENT_SECONDS) * 1e9}
        return new, self._changes(new, before, after, found, saved) if old.generation else []

    def _look(self, name: str) -> os.stat_result | None:
        return look_at(f"{self.root}/{name}")

    def _look_straight(self, name: str) -> os.stat_result | None:
        """Not through a link."""
        folder = os.path.dirname(f"{self.root}/{name}")
        return self._look(name) if os.path.realpath(folder) == folder else None

    def _is_folder(self, new: Tree, name: str) -> bool:
        parent = name.rpartition("/")[0]
        return (not parent or parent in new.folders) and bool(
            (s := self._look(name)) and stat.S_ISDIR(s.st_mode)
        )

    def _check_folders(self) -> dict[str, int]:
        """A folder comes after the one that holds it."""
        found: dict[str, int] = {}
        for name in self.tree.folders:
            parent = name.rpartition("/")[0]
            if (
                (not parent or parent in found)
                and (status := self._look(name))
                and stat.S_ISDIR(status.st_mode)
            ):
                found[name] = status.st_mode
        return found

    def _staged(self, git: Git, names: Collection[str]) -> dict[str, tuple[int, str]]:
        if not names:
            return {}
        only = [f":(literal){name}" for name in names] if len(names) <= MAX_PATHSPECS else []
        listed = _entries(git.run("ls-files", "-z", "--stage", "--", *only))
        return {name: listed[name] for name in names if name in listed}

    def _explore(self, git: Git, new: Tree, level: list[str], ignored: set[str]) -> dict[str, os.stat_result]:
        """What the index lacks, a level of folders at a time. It goes into submodules, which git would not."""
        limits = REPOSITORY_LIMITS if repository.is_repository(self.root) else FOLDER_LIMITS
        found: dict[str, os.stat_result] = {}
        size = 0
        while level:
            unknown = [f"./{name}" for name in level if name not in ignored and name not in new.folders]
            said = unknown and git.run(
                "check-ignore", "-z", "--stdin", "--no-index", given=joined(unknown), good=(0, 1)
            )
            excluded, below = {name[2:] for name in split(said or b"")}, []
            for name in level:
                path = f"{self.root}/{name}"
                if (
                    name in ignored
                    or name in excluded
                    or name in self._private
                    or name.lower().endswith("/.git")
                ):
                    new.ignored.add(name)
                elif name.lower() == ".git" or (status := look_at(path)) is None:
                    continue
                elif not stat.S_ISDIR(status.st_mode):
                    found[name] = status
                    size += status.st_size * objects.can_save(path, status)
                elif repository.is_linked_worktree(path) or not os.access(path, os.R_OK | os.X_OK):
                    new.ignored.add(name)
                else:
                    new.folders[name] = status.st_mode
                    with contextlib.suppress(OSError):
                        below += [f"{name}/{each}" for each in os.listdir(path) if each != ".git"]
                if len(found) > limits[0] or size > limits[1]:
                    raise TooLarge(limits)
            level = below
        return found

    def _save(
        self, new: Tree, found: dict[str, os.stat_result], dropped: list[str], before: Collection[str]
    ) -> dict[str, tuple[int, str]]:
        """Writes the next index. Returns the entries of the files that it has read."""
        new.unsaved = {
            n: objects.unsaved(s) for n, s in found.items() if not objects.can_save(f"{self.root}/{n}", s)
        }
        saved, dropped = (
            found.keys() - new.unsaved.keys(),
            [*dropped, *(n for n in new.unsaved if n in before)],
        )
        if not (saved or dropped) and new.generation:
            return {}
        new.generation += 1
        for leftover in self.folder.glob(f"index.{new.generation}*"):
            leftover.unlink()
        with contextlib.suppress(FileNotFoundError):
            os.link(self._index(self.tree.generation), self._index(new.generation))
        git = self._git(new.generation)
        if dropped:
            git.run("update-index", "--force-remove", "-z", "--stdin", given=joined(dropped))
        in_bulk = len(saved) >= PACK_FROM and _packs_in_bulk(git.environment["PATH"])
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        if saved:
            git.run(*["-c", "core.bigFileThreshold=1"] * in_bulk, *adding, given=joined(sorted(saved)))
        after = self._staged(git, saved)
        new.modes = {name: mode for name, mode in new.modes.items() if name not in before}
        for name, (kind, _) in after.items():
            if stat.S_ISREG(kind) and found[name].st_mode != kind | stat.S_IWGRP * new.group_writes:
                new.modes[name] = found[name].st_mode
        return after

    def _changes(
        self,
        new: Tree,
        before: dict[str, tuple[int, str]],
        after: dict[str, tuple[int, str]],
        found: dict[str, os.stat_result],
        saved: Mapping[str, Version],
    ) -> list[Change]:
        old, changes = self.tree, []
        lost = [name for name in old.ignored - new.ignored if not self._look(name)]
        lost = [name for name in lost if f"{self.root}/{name}" not in saved and not is_cache(name, old)]
        lost += [name for name in old.repositories if name not in new.repositories]
        folders = {name for name, _ in old.folders.items() ^ new.folders.items()}
        for name in sorted({*before, *after, *folders, *old.unsaved, *new.unsaved}):
            was, now = self._version(old, name, before.get(name)), self._version(new, name, after.get(name))
            if was == ABSENT and any(each in old.ignored for each in above(name)):
                # It is no longer ignored. It may well have been there, so it must never count as created.
                was = UNSAVED if name in found and found[name].st_ctime >= old.scanned_at else now
            elif now == ABSENT and name in old.unsaved and self._look(name):
                continue
            if was != now:
                changes.append(self._change(name, was, now, new))
        changes += [replace(self._change(name, UNSAVED, ABSENT, new), ignored=True) for name in lost]
        return self._mark_moves(changes, new, saved)

    def _mark_moves(self, changes: list[Change], new: Tree, saved: Mapping[str, Version]) -> list[Change]:
        """Sets `written_at` where taking a change back might delete the only copy of something."""
        old, times = self.tree, {}
        held = {oid_of(version) for version in (*saved.values(), *(each.before for each in changes))}
        # What has gone without a copy may now lie in any new file, such as an archive.
        gone = [path for path, version in saved.items() if not is_saved(version) and not look_at(path)]
        gone += [each.path for each in changes if not (is_saved(each.before) or each.after)]
        for each in changes:
            if oid_of(each.after) and oid_of(each.after) not in held and (status := look_at(each.path)):
                if gone and status.st_size and not each.before:
                    times[each.path] = 0.0
                elif status.st_mtime < max(status.st_ctime, old.scanned_at) - TICK_SECONDS:
                    times[each.path] = status.st_mtime
        if times:
            held = set(map(oid_of, self.files().values()))
            times = {
                e.path: times[e.path] for e in changes if e.path in times and oid_of(e.after) not in held
            }
        # The files of a repository that has moved must stay with its `.git`.
        left, arrived = (
            {*one.repositories} - {*other.repositories} for one, other in ((old, new), (new, old))
        )
        if left and arrived:
            folders = tuple(f"{self.root}/{name.removesuffix('.git')}" for name in left | arrived)
            times |= {each.path: 0.0 for each in changes if f"{each.path}/".startswith(folders)}
        return [replace(each, written_at=times.get(each.path, math.inf)) for each in changes]

    def _change(self, name: str, was: Version, now: Version, new: Tree) -> Change:
        """What was deleted, or moved with its folder, happened no later than the nearest folder last changed."""
        path, since = f"{self.root}/{name}", self.tree.scanned_at
        own = self._look(name)
        if own and own.st_ctime >= since and not stat.S_ISDIR(own.st_mode):
            return Change(path, was, now, min(own.st_ctime, time.time()))
        times = [status.st_ctime for each in (*above(name), ".") if (status := self._look(each))]
        at = next((at for at in times if at >= since), max(times, default=0))
        at = min(at, time.time()) if at >= since - TICK_SECONDS else new.scanned_at
        return Change(path, was, now, at, earliest=since)
