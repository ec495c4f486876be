"""The rating of one tool call, and the findings that it is built from. The level only ever rises."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Protocol

from observer.risk import paths
from observer.risk.effects import Effect
from observer.risk.paths import PathContext
from observer.risk.words import shown

Level = Literal["read-only", "changing", "destructive"]
MAX_PART = 160


class Disk(Protocol):
    """The little that the walk asks about files."""

    def read(self, path: str) -> str | None:
        """None unless it is a text file of a script's size."""

    def exists(self, path: str) -> bool: ...

    def glob(self, pattern: str) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class Part:
    """One program of a command, or one redirect."""

    argv: tuple[str, ...] = ()
    cwd: str = ""
    outer: "Part | None" = None
    """The wrapper or script that runs it."""
    has_input: bool = False
    is_remote: bool = False
    script: str = ""
    """The file that it was read from, if it is not in the command's own text."""
    environment: tuple[str, ...] = ()

    def lineage(self) -> Iterator["Part"]:
        """Itself first."""
        part: Part | None = self
        while part and part.argv:
            yield part
            part = part.outer

    @property
    def is_redirect(self) -> bool:
        return self.argv[:1] == (">",)

    def __str__(self) -> str:
        words = (shlex.quote(word) if " " in word else word for word in self.argv[:40])
        text = " ".join(shown(word, MAX_PART) for word in words)
        return text if len(text) <= MAX_PART else text[: MAX_PART - 1] + "…"


@dataclass(frozen=True)
class Finding:
    part: Part
    level: Level
    reason: str
    is_guess: bool = False
    """It is destructive only if the part's effects turn out to lose something."""


@dataclass(frozen=True)
class Step:
    part: Part
    effect: Effect
    words: tuple[str, ...] = ()
    """The arguments that say what it acts on."""
    is_sure: bool = True
    """It is in no branch or loop."""


@dataclass(frozen=True)
class Rating:
    level: Level
    reason: str
    """One short sentence for a phone card."""
    deletes: tuple[str, ...] = ()
    """Absolute paths that the call literally names as removed."""
    programs: tuple[tuple[str, ...], ...] = ()
    """Each program that it would run, wrappers included, by its bare name and with its arguments."""
    named: tuple[str, ...] = ()
    """Every word that could be a path, made absolute."""
    altered: tuple[str, ...] = ()
    """Every path that it deletes or writes, with its globs and with markers for what is only known at run time."""
    findings: tuple[Finding, ...] = ()
    steps: tuple[Step, ...] = ()
    """In running order."""
    has_unsure_folder: bool = False
    """A `cd` that may not run decides where later parts act."""


def worst(findings: Iterable[Finding]) -> tuple[Level, str]:
    found = max(findings, key=lambda finding: finding.level == "destructive", default=None)
    return (found.level, found.reason) if found else ("read-only", "Only reads")


class Findings:
    def __init__(
        self, places: PathContext, disk: Disk | None = None, missing: frozenset[str] | None = None
    ) -> None:
        self.places, self.disk = places, disk
        self.missing = missing
        """If set, a `cd` to one of these fails, and one in a branch has no effect after the branch."""
        self.found: list[Finding] = []
        self.steps: list[Step] = []
        self.part = Part(cwd=places.cwd)
        self.script = ""
        self.branches = 0
        self.has_unsure_folder = False
        self.globs_match_hidden = False
        # Dictionaries serve as ordered sets.
        self.deleted: dict[str, None] = {}
        self.named: dict[str, None] = {}
        self.altered: dict[str, None] = {}
        self.programs: list[tuple[str, ...]] = []
        self.has_fetched = False
        self.downloads: set[str] = set()
        self.contents: dict[str, str] = {}
        """The text of files that the command itself spells out, in case it goes on to run them."""

    @contextmanager
    def within(self, part: Part) -> Iterator[None]:
        before = self.part, self.script
        self.part, self.script = part, part.script
        try:
            yield
        finally:
            self.part, self.script = before

    def changes(self, reason: str) -> None:
        self.found.append(Finding(self.part, "changing", reason))

    def destroys(self, reason: str, is_guess: bool = False) -> None:
        self.found.append(Finding(self.part, "destructive", reason, is_guess))

    def doubts(self, reason: str) -> None:
        """Most scripts have text that cannot be checked, and are not held for that."""
        (self.changes if self.script else self.destroys)(reason)

    def touches(self, path: str) -> None:
        self.named[path] = None
        if paths.is_protected(path, self.places):
            self.destroys(paths.TOUCHES_PULSE)

    def alters(self, path: str, verb: str, is_guess: bool = False) -> None:
        self.touches(path)
        self.altered[path] = None
        if kind := paths.sensitive_kind(path, self.places):
            self.destroys(f"Changes {kind}: {self.name(path)}", is_guess and kind not in paths.ALWAYS_HELD)
        self.changes(f"{verb} {self.name(path)}")

    def name(self, path: str) -> str:
        return paths.name(path, self.places)

    def rating(self) -> Rating:
        return Rating(
            *worst(self.found),
            tuple(self.deleted),
            tuple(self.programs),
            tuple(self.named),
            tuple(self.altered),
            tuple(self.found),
            tuple(self.steps),
            self.has_unsure_folder,
        )
