"""What a command would do to files and to git, as far as its text shows. Only the disk can tell what that would lose.

A path is absolute but not normalised, since `link/..` and `link/` depend on the link. It may hold globs and the markers
of `words`. `MANY` as a whole component stands for any number of folders.
"""

from dataclasses import dataclass
from typing import Literal

# `edit` keeps what it does not mean to change, `append` keeps all, and `touch` at most makes the file or sets its mode.
WriteKind = Literal["replace", "edit", "append", "touch"]


@dataclass(frozen=True)
class Delete:
    path: str
    recursive: bool = False
    only_repositories: bool = False


@dataclass(frozen=True)
class Write:
    path: str
    kind: WriteKind = "replace"
    recursive: bool = False


@dataclass(frozen=True)
class MakeFolder:
    path: str
    is_repository: bool = False


@dataclass(frozen=True)
class Enter:
    """A `cd`. If it fails, what follows may run where the shell already is."""

    path: str


@dataclass(frozen=True)
class Transfer:
    kind: Literal["copy", "move", "link"]
    sources: tuple[str, ...]
    """One that ends in `/.` stands for what the folder holds."""
    target: str
    into: bool | None = None
    """Whether the target is a folder to put them in. None if it is so only when a folder is there."""
    overwrites: bool = True
    recursive: bool = True
    mirrors: bool = False
    """It deletes what the source lacks."""
    excludes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unpack:
    archive: str
    folder: str
    strips: int = 0


@dataclass(frozen=True)
class GitEffect:
    cwd: str


@dataclass(frozen=True)
class Discard(GitEffect):
    pathspecs: tuple[str, ...]
    source: str = ""
    """The commit that the files are taken from. Empty for the index."""
    may_name_commit: bool = False
    """As in `git checkout A B`, where only git knows whether A is a file."""
    takes_side: bool = False


@dataclass(frozen=True)
class Bring(GitEffect):
    """A switch or a merge. Git spares changed and untracked files, but overwrites ignored ones."""

    source: str


@dataclass(frozen=True)
class Clean(GitEffect):
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class MoveBranch(GitEffect):
    name: str
    """Empty for the one that is checked out."""
    to: str | None
    """None deletes it."""


@dataclass(frozen=True)
class DropStash(GitEffect):
    entry: str | None
    """None is all of them."""


@dataclass(frozen=True)
class ForcePush(GitEffect):
    remote: str
    refspec: str
    """Either may be empty, for git's default. `:NAME` deletes."""


@dataclass(frozen=True)
class Rewrite(GitEffect):
    """It harms any repository that is worth keeping."""

    reason: str


@dataclass(frozen=True)
class GitChange(GitEffect):
    """It loses nothing, but a later part of the command finds the repository changed.

    `expose` turns stashed or committed work into uncommitted changes. `mark` gives HEAD another name.
    """

    kind: Literal["switch", "commit", "stash", "unstage", "expose", "mark"]
    name: str = ""


FileEffect = Delete | Write | MakeFolder | Enter | Transfer | Unpack
Effect = FileEffect | GitEffect
