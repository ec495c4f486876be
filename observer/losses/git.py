"""Questions to the user's git. They take no lock, and run no hook or filter."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from observer.checkpoints import repository
from observer.checkpoints.objects import joined, split
from observer.losses.disk import Deadline
from observer.system.git import FINDS_PROGRAMS, stand_ins

MAX_PATHSPECS = 50
MAX_COMMITS = 1000


class Commit(NamedTuple):
    id: str
    parents: str
    at: str
    author: str
    email: str
    subject: str


class Repository:
    def __init__(self, folder: str, deadline: Deadline) -> None:
        self._git, self._deadline = repository.git_in(folder), deadline

    def run(self, *arguments: str, given: bytes = b"", good: Sequence[int] = (0,)) -> bytes:
        git = replace(self._git, environment={**self._git.environment, "LC_ALL": "C"})
        return replace(git, seconds=self._deadline.left()).run(*arguments, given=given, good=good)

    def line(self, *arguments: str) -> str:
        """Empty where there is no such ref or setting."""
        return os.fsdecode(self.run(*arguments, good=(0, 1, 128))).removesuffix("\n")

    def commit(self, name: str) -> str:
        return self.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def commits(self, *revisions: str) -> list[Commit]:
        said = self.run(
            "log", "-z", f"-n{MAX_COMMITS}", "--format=%H%n%P%n%ct%n%an%n%ae%n%s", *revisions, "--"
        )
        return [Commit(*entry.split("\n", 5)) for entry in said.decode(errors="replace").split("\0")[:-1]]

    def added_by(self, commit: str, pathspecs: Sequence[str]) -> list[str]:
        """The files that it has and the index lacks. None if there is no such commit."""
        options = ("--cached", "-z", "--name-only", "--no-renames", "--diff-filter=D", "--end-of-options")
        is_known = commit.isprintable()
        return (
            split(self.run("diff-index", *options, commit, "--", *pathspecs, good=(0, 128)))
            if is_known
            else []
        )

    def brought(self, *commits: str) -> list[tuple[str, str, str]]:
        """For a commit, or from one to another: each file that it writes, with the version before and after."""
        options = ("-r", "-z", "--root", "--no-commit-id", "--no-renames", "--diff-filter=d")
        fields = split(self.run("diff-tree", *options, *commits))
        pairs = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [(name, about[2], about[3]) for about, name in pairs]

    @cached_property
    def _without_filters(self) -> list[str]:
        names = split(self.run(*FINDS_PROGRAMS, good=(0, 1)))
        return [word for name, value in stand_ins(names).items() for word in ("-c", f"{name}={value}")]

    def changes(self, pathspecs: Sequence[str]) -> dict[str, str]:
        """Git's two letters for each tracked file that differs from HEAD, by its name from the top."""
        options = ("-z", "--porcelain", "--untracked-files=no", "--no-renames", "--ignore-submodules")
        found = split(self.run(*self._without_filters, "status", *options, "--", *pathspecs))
        return {entry[3:]: entry[:2] for entry in found}

    def tracked(self, pathspecs: Sequence[str]) -> dict[str, bool]:
        """With whether git would notice a change to each, which `assume-unchanged` prevents."""
        found = split(self.run("ls-files", "-z", "-v", "--full-name", "--", *pathspecs))
        return {entry[2:]: entry[0] in "HM" for entry in found}

    def ignored(self, names: Collection[str]) -> set[str]:
        given = joined(f"./{name}" for name in names)
        said = given and self.run("check-ignore", "-z", "--stdin", "--no-index", given=given, good=(0, 1))
        return {name[2:] for name in split(said)}

    def blobs(self, names: Sequence[str], commits: Sequence[str]) -> dict[str, set[str]]:
        """The versions of each file that those commits hold. An empty commit stands for the index."""
        asked = [(name, commit) for name in names if "\n" not in name for commit in commits]
        given = b"".join(os.fsencode(f"{commit}:./{name}\n") for name, commit in asked)
        said = self.run("cat-file", "--batch-check=%(objectname)", given=given) if given else b""
        found: dict[str, set[str]] = {name: set() for name in names}
        for (name, _), oid in zip(asked, os.fsdecode(said).split("\n"), strict=False):
            found[name].add(oid)
        return found


def literal(names: Collection[str]) -> list[str]:
    """Pathspecs that cover at least these."""
    return [f":(literal){name}" for name in names] if len(names) <= MAX_PATHSPECS and "" not in names else []
