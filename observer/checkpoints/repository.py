"""Reads the user's own repository. Nothing here writes to it, locks it, or runs a program that it configures."""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from observer.checkpoints.objects import Git, split
from relay.protocol.errors import PulseError
from relay.protocol.files import Commit

MAX_COMMITS = 100
_SETTINGS = {"core.fsmonitor": "", "log.showSignature": "false", "protocol.allow": "never"}
_MAKES_COMMIT = re.compile(
    r"commit|cherry-pick|revert|am\b|rebase.*\((pick|reword|squash|fixup|continue)|.*Merge made"
)


@dataclass(frozen=True)
class Turn:
    number: int
    root: str
    head: str
    started_at: float
    ended_at: float


def git_in(folder: str) -> Git:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for number, (key, value) in enumerate(_SETTINGS.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return Git(environment | {"GIT_CONFIG_COUNT": str(len(_SETTINGS)), "GIT_OPTIONAL_LOCKS": "0"}, folder)


def _ask(folder: str, *arguments: str) -> bytes:
    """Nothing where there is no repository, commit or such setting."""
    with contextlib.suppress(PulseError):
        return git_in(folder).run(*arguments)
    return b""


def _line(folder: str, *arguments: str) -> str:
    return os.fsdecode(_ask(folder, *arguments)).removesuffix("\n")


def is_repository(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def main_worktree(folder: str) -> str:
    """For a linked worktree, the folder that holds its repository. For any other folder, itself."""
    with contextlib.suppress(OSError), open(os.path.join(folder, ".git"), "rb") as file:
        shared, name = os.path.split(
            os.path.dirname(os.fsdecode(file.read(4096).strip().removeprefix(b"gitdir: ")))
        )
        if name == "worktrees":
            return os.path.realpath(os.path.join(folder, shared.removesuffix("/.git")))
    return folder


def is_linked_worktree(folder: str) -> bool:
    return main_worktree(folder) != folder


def top_of(folder: str, home: str) -> str | None:
    """The repository around a folder. One at HOME keeps dotfiles, and is no project."""
    for above in (folder, *map(str, Path(folder).parents)):
        if above in (home, "/"):
            return None
        if is_repository(above):
            return above
    return None


def excludes(root: str) -> bytes:
    """The user's ignore patterns that no .gitignore holds."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    names = [_line(root, "config", "--path", "core.excludesFile") or usual]
    names += [_line(root, "rev-parse", "--git-path", "info/exclude")]
    files = [Path(root, name) for name in names]
    return b"".join(
        file.read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n" for file in files if file.is_file()
    )


def tracked_but_ignored(root: str) -> list[str]:
    return split(_ask(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))


def head(root: str) -> str:
    return _line(root, "rev-parse", "--verify", "--quiet", "HEAD") if is_repository(root) else ""


def branch(folder: str) -> str | None:
    """The one that is checked out."""
    return _line(folder, "symbolic-ref", "--quiet", "--short", "HEAD") or None


def default_branch(root: str) -> tuple[str, str]:
    """Its name, and the commit at which HEAD left it."""
    remote = _line(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    names = [
        remote,
        _line(root, "config", "init.defaultBranch"),
        "main",
        "master",
        "origin/main",
        "origin/master",
    ]
    for name in filter(None, names if is_repository(root) else ()):
        if base := _line(root, "merge-base", "--end-of-options", name, "HEAD"):
            return name, base
    raise PulseError("not_found", "This folder has no default branch to compare with")


def files_at(root: str, commit: str) -> dict[str, tuple[int, str]]:
    """The mode and OID of each, without those that a sparse checkout leaves out."""
    absent = {entry[2:] for entry in split(_ask(root, "ls-files", "-z", "-t")) if entry.startswith("S")}
    found = {}
    for entry in split(git_in(root).run("ls-tree", "-r", "-z", commit)):
        about, _, name = entry.partition("\t")
        if name not in absent or os.path.lexists(os.path.join(root, name)):
            found[name] = (int(about[:6], 8), about.rpartition(" ")[2])
    return found


def commits(root: str, turns: Sequence[Turn]) -> list[Commit]:
    """Those that were made here during the turns and that a branch, a tag or HEAD still holds. Newest first."""
    if not (turns and is_repository(root)):
        return []
    made, since = {}, f"--since={int(min(turn.started_at for turn in turns)) - 86_400} +0000"
    reflog = _ask(
        root, "log", "-g", "-z", "-n2000", "--date=unix", "--format=%H%x00%gd%x00%gs%x00%s", "HEAD", "--"
    )
    fields = reflog.decode(errors="replace").split("\0")[:-1]
    for oid, selector, action, subject in zip(*(fields[start::4] for start in range(4)), strict=True):
        at = int(re.sub(r"\D", "", selector))
        # The reflog counts whole seconds, so it takes a turn's first HEAD to tell what came before the turn.
        turns = [turn for turn in turns if not (oid == turn.head and at <= turn.started_at)]
        if _MAKES_COMMIT.match(action) and any(int(turn.started_at) <= at <= turn.ended_at for turn in turns):
            made[oid] = (subject[:200], at)
    if not made:
        return []
    kept = set(_line(root, "rev-list", since, "--branches", "--tags", "--remotes", "HEAD", "--").split())
    pushed = set(_line(root, "rev-list", since, "--remotes", "--").split())
    found = [
        Commit(id=oid, subject=text, at=at, pushed=oid in pushed)
        for oid, (text, at) in made.items()
        if oid in kept
    ]
    return found[:MAX_COMMITS]
