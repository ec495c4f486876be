"""Reads the disk within a time limit: scripts for the walk, and the paths that a pattern matches."""

import glob
import os
import re
import stat
import time
from collections.abc import Iterator
from fnmatch import translate
from itertools import islice

from observer.checkpoints.objects import look_at
from observer.checkpoints.regenerable import CACHES
from observer.risk.words import MANY, STAR, UNKNOWN

LOOK_SECONDS = 3
MAX_SCRIPT_BYTES = 200_000
MAX_MATCHES = 20_000

_WILD = re.compile(rf"[*?{UNKNOWN}]|!\(")
# A class or an extended glob is taken to match anything that fits.
_ROUGH = re.compile(rf"{MANY}|{STAR}|{UNKNOWN}|[!@+]\([^)]*\)|\[(?:\^|\[:).*\]")


class TooMuch(Exception):
    """The look has reached a limit."""


class Deadline:
    def __init__(self) -> None:
        self._at = time.monotonic() + LOOK_SECONDS

    def left(self) -> float:
        """Raises once the time is up."""
        if (left := self._at - time.monotonic()) <= 0:
            raise TooMuch
        return left

    def extend(self, seconds: float) -> None:
        self._at += seconds


class Files:
    """The real `risk.Disk`."""

    def read(self, path: str) -> str | None:
        status = look_at(os.path.realpath(path))
        if not (status and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SCRIPT_BYTES):
            return None
        try:
            with open(path, encoding="utf-8-sig") as file:
                text = file.read()
        except (OSError, UnicodeError):
            return None
        return None if re.search("[\0-\6]", text) else text

    def exists(self, path: str) -> bool:
        return UNKNOWN not in path and os.path.lexists(path)

    def glob(self, pattern: str) -> list[str]:
        return sorted(islice(glob.iglob(pattern), 1000))


def is_pattern(path: str) -> bool:
    return bool(_WILD.search(path))


def is_folder(path: str) -> bool:
    """A link to one is not."""
    return bool((status := look_at(path)) and stat.S_ISDIR(status.st_mode))


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(islice(found, 10 * MAX_MATCHES))
    except OSError:
        return []


def _matcher(name: str) -> re.Pattern[str]:
    skips_hidden = name.startswith(("*", "?", "["))
    return re.compile(rf"{re.escape(name)}\Z|" + r"(?!\.)" * skips_hidden + translate(_ROUGH.sub("*", name)))


class View:
    """The disk as a part of the command will find it, with what the earlier parts have added."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self.folders: set[str] = set()
        self.files: set[str] = set()
        self.arrivals: dict[str, str] = {}
        """Where each moved path is now, or what a new link leads to."""
        self.links: set[str] = set()
        self.has_redirected = False
        """Whether the last pattern led through an arrival."""

    def follow(self, path: str) -> str:
        if path in self.arrivals:
            self.has_redirected = True
            return os.path.realpath(self.arrivals[path])
        return os.path.realpath(path) if os.path.islink(path) else path

    def is_folder(self, path: str) -> bool:
        return path in self.folders or os.path.isdir(self.arrivals.get(path, path))

    def _children(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Each with whether it is a folder."""
        self._deadline.left()
        yield from ((entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries(folder))
        for path in {*self.folders, *self.files, *self.arrivals}:
            if os.path.dirname(path) == folder and not os.path.lexists(path):
                yield path, path not in self.links and self.is_folder(path)

    def _below(self, top: str, name: re.Pattern[str] | None) -> Iterator[str]:
        """What matches at any depth or, without a name, every folder. Nothing in a cache is of interest."""
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            yield from [folder] * (name is None)
            for path, is_dir in self._children(folder):
                own = path.rpartition("/")[2]
                if name and name.match(own):
                    yield path
                if is_dir and own not in CACHES:
                    waiting.append(self.follow(path) if path in self.arrivals else path)

    def expand(self, pattern: str) -> list[str]:
        """Links are followed in all but the last name. Quoting is unknown, so a name also matches itself."""
        found, names, self.has_redirected = ["/"], pattern.split("/")[1:], False
        while names:
            name, starts = names.pop(0), found
            folders = list(dict.fromkeys(map(self.follow, found)))
            if name in ("", "."):
                found = folders
            elif name == "..":
                found = [os.path.dirname(folder) for folder in folders]
            elif name in (MANY, "**"):
                last = (names.pop() if names else UNKNOWN) if len(names) < 2 and names != [""] else None
                matcher = _matcher(last) if last else None
                below = (path for folder in folders for path in self._below(folder, matcher))
                # `find` also tests where it starts.
                own = [path for path in starts if matcher and matcher.match(os.path.basename(path))]
                found = [path for path in own if last not in (STAR, UNKNOWN) or not is_folder(path)]
                found += islice(below, MAX_MATCHES + 1)
            elif is_pattern(name) or "[" in name:
                matcher = _matcher(name)
                children = (path for folder in folders for path, _ in self._children(folder))
                found = [path for path in children if matcher.match(path.rpartition("/")[2])]
                found = found or [os.path.join(each, name) for each in folders if not is_pattern(name)]
            else:
                found = [os.path.join(folder, name) for folder in folders]
            if len(found) > MAX_MATCHES:
                raise TooMuch
        return sorted(set(found))
