"""Decides which files a session's devices may see, and opens them. All of it blocks."""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from observer.checkpoints import repository
from observer.checkpoints.objects import Git, Objects, joined, look_at, split
from observer.checkpoints.project import above, is_within
from observer.checkpoints.regenerable import CACHES
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

MAX_FILE_BYTES = 10_000_000
# A shorter token could be any word.
MIN_SECRET = 16
HIDDEN = "[hidden by Pulse]"
# Linux can pass through a folder that it may not list.
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY

Identity = tuple[int, int]


def in_git_folder(path: str) -> bool:
    return ".git" in path.lower().split("/")


def locked() -> PulseError:
    return PulseError("forbidden", "Git ignores this, or it lies outside the project. Unlock it first")


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PulseError(
            "too_large",
            f"This file has {size:,} bytes. Pulse shows files of up to {MAX_FILE_BYTES // 10**6} MB",
        )


def _own() -> PulseError:
    return PulseError("forbidden", "Pulse never shows its own keys, state or settings")


def _identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def _identities(paths: Iterable[str]) -> set[Identity]:
    found = set()
    for path in paths:
        with contextlib.suppress(OSError):
            found.add(_identity(os.stat(path)))
    return found


class OwnFiles:
    """Pulse's state and config. They are known by inode and by content too, since a file can have many names."""

    def __init__(self, paths: Paths, secrets: Callable[[], Iterable[str]]) -> None:
        self._folders = {os.path.realpath(folder) for folder in (paths.state, paths.config)}
        self._secrets = secrets

    def holds(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._folders)

    def _files(self, deep: bool) -> Iterator[str]:
        """One at the top may be a link to where a dotfile manager keeps it."""
        for top in self._folders:
            for folder, below, names in os.walk(top):
                yield from (f"{folder}/{name}" for name in names)
                below *= deep

    def among(self, paths: Iterable[str]) -> set[str]:
        known, found = functools.cache(lambda deep: _identities(self._files(deep))), set()
        for path in paths:
            status = look_at(path)
            if self.holds(path) or (status and _identity(status) in known(status.st_nlink > 1)):
                found.add(path)
        return found

    def check_path(self, path: str) -> None:
        if self.among([path]):
            raise _own()

    def _long_secrets(self) -> list[str]:
        return [secret for secret in self._secrets() if len(secret) >= MIN_SECRET]

    def check_content(self, content: bytes) -> None:
        if any(secret.encode() in content for secret in self._long_secrets()):
            raise _own()

    def hide_secrets(self, text: str) -> str:
        for secret in self._long_secrets():
            text = text.replace(secret, HIDDEN)
        return text

    @contextlib.contextmanager
    def enter(self, folder: str, flags: int = _PASS_THROUGH) -> Iterator[int]:
        """Opens a real path a name at a time and follows no link, so one that was put there meanwhile fails."""
        own, names = _identities(self._folders), [name for name in folder.split("/") if name]
        with contextlib.ExitStack() as opened:
            opened.callback(os.close, handle := os.open("/", _PASS_THROUGH))
            for number, name in enumerate(names, 1):
                mode = flags if number == len(names) else _PASS_THROUGH
                opened.callback(os.close, handle := os.open(name, mode | os.O_NOFOLLOW, dir_fd=handle))
                if _identity(os.fstat(handle)) in own:
                    raise _own()
            yield handle

    def read(self, path: str) -> bytes:
        """An ordinary file that is not Pulse's, by its real path."""

        def check(status: os.stat_result) -> None:
            if not stat.S_ISREG(status.st_mode):
                kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not an ordinary file"
                raise PulseError("invalid", f"This is {kind}, so it cannot be read")
            check_size(status.st_size)

        folder, name = os.path.split(path)
        with self.enter(folder) as parent:
            # Merely opening a device can act on it.
            check(os.stat(name, dir_fd=parent, follow_symlinks=False))
            handle = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=parent)
        try:
            check(status := os.fstat(handle))
            if _identity(status) in _identities(self._files(deep=status.st_nlink > 1)):
                raise _own()
            with open(handle, "rb", closefd=False) as file:
                return file.read(MAX_FILE_BYTES + 1)
        finally:
            os.close(handle)


@dataclass(frozen=True)
class IgnoreRules:
    """A project's, as they are now. Without git they are its .gitignore files and the usual caches."""

    root: str
    objects: Objects

    def _plain_git(self, top: str) -> Git:
        """It knows only the .gitignore files."""
        settings = {
            "GIT_CONFIG_KEY_0": "core.ignoreCase",
            "GIT_CONFIG_VALUE_0": str(os.path.exists(top.swapcase())),
        }
        return self.objects.git("browse", top, GIT_CONFIG_COUNT="1", **settings)

    def _git(self, top: str) -> Git:
        return repository.git_in(top) if repository.is_repository(top) else self._plain_git(top)

    def _matching(self, top: str, names: Collection[str]) -> list[str]:
        def ask(git: Git, names: Collection[str], *options: str) -> list[str]:
            return split(git.run("check-ignore", "-z", "--stdin", *options, given=joined(names), good=(0, 1)))

        try:
            # A tracked file is not ignored, but looking for each in a large index is slow.
            matching = ask(git := self._git(top), names, "--no-index")
            return matching and ask(git, matching)
        except PulseError:
            # An agent may have broken the repository, and its work must still be open to review.
            return ask(self._plain_git(top), names, "--no-index")

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those that git ignores, or that lie outside the project."""
        is_link, is_top = functools.cache(os.path.islink), functools.cache(repository.is_repository)
        asked: dict[str, dict[str, list[str]]] = {}
        found = set()
        for path in paths:
            if not is_within(path, self.root):
                found.add(path)
                continue
            # Git answers for nothing beyond a link or inside another repository. Each on the way is asked for its part.
            top = self.root
            for name in reversed(list(above(path[len(top) + 1 :]))):
                step = f"{self.root}/{name}"
                if step == path or is_link(step) or is_top(step):
                    asked.setdefault(top, {}).setdefault(f"./{step[len(top) + 1 :]}", []).append(path)
                    if is_link(top := step):
                        break
        for top, names in asked.items() if os.path.isdir(self.root) else ():
            said = self._matching(top, names)
            caches = [] if is_top(top) else [n for n in names if not set(n.split("/")).isdisjoint(CACHES)]
            found.update(path for name in (*said, *caches) for path in names[name])
        return found

    def files(self, with_ignored: bool, top: str | None = None) -> Iterator[str]:
        """Every file, in submodules too. Caches are left out unless they are tracked. Some may have been deleted."""
        top = top or self.root
        git, skipped = self._git(top), [f"--exclude={name}" for name in CACHES]
        rules = [] if with_ignored else ["--exclude-standard"]
        rules += skipped * (with_ignored or not repository.is_repository(top))
        others = git.start("ls-files", "-z", "--others", *rules)
        try:
            staged = split(git.run("ls-files", "-z", "--stage"))
        finally:
            names = split(git.finish(others))
        names += [entry.partition("\t")[2] + "/" * entry.startswith("160000") for entry in staged]
        for path in (f"{top}/{name}" for name in dict.fromkeys(names)):
            if not path.endswith("/"):
                yield path
            elif repository.is_repository(path) and os.path.realpath(path) == path[:-1]:
                yield from self.files(with_ignored, path[:-1])
