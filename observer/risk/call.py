"""What a rule works with: one program's call, its options, and the ways to report what it does."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol

from observer.risk import paths
from observer.risk.effects import Delete, Effect, Write, WriteKind
from observer.risk.findings import Findings, Part, Step
from observer.risk.words import BREAK, MANY, STAR, UNKNOWN, shown


@cache
def _names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


class Options:
    """Option names are given as one string, separated by spaces: `"-r -R --recursive"`.

    `valued` names the options that take a value. With `leading`, options end at the first operand, as they
    do for a program that runs the rest of its arguments.
    """

    def __init__(self, args: Sequence[str], valued: str = "", *, leading: bool = False) -> None:
        self.flags: list[tuple[str, str]] = []
        self.operands: list[str] = []
        self.open_ended = False
        """Whether an argument that is only known at run time could turn out to be an option."""
        takes_value = _names(valued)
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                self.operands += rest
            elif arg.startswith("--"):
                name, equals, value = arg.partition("=")
                self.flags.append((name, next(rest, "") if name in takes_value and not equals else value))
                self.open_ended |= UNKNOWN in name
            elif arg in takes_value:
                self.flags.append((arg, next(rest, "")))
            elif arg.startswith("-") and arg != "-":
                for index, letter in enumerate(arg[1:], start=2):
                    if "-" + letter in takes_value:
                        self.flags.append(("-" + letter, arg[index:] or next(rest, "")))
                        break
                    self.flags.append(("-" + letter, ""))
                    self.open_ended |= letter == UNKNOWN
            else:
                self.operands.append(arg)
                self.open_ended |= arg.startswith(UNKNOWN)
                if leading:
                    self.operands += rest

    def values(self, names: str) -> list[str]:
        """GNU programs and git accept a long option cut short, so `--rec` counts as `--recursive`."""
        wanted = _names(names)
        return [
            value
            for flag, value in self.flags
            if flag in wanted or (len(flag) > 2 and any(name.startswith(flag) for name in wanted))
        ]

    def has(self, names: str) -> bool:
        return bool(self.values(names))

    def only(self, names: str) -> bool:
        return not self.open_ended and all(flag in _names(names) for flag, _ in self.flags)


class Runner(Protocol):
    """The way back into the shell walk, for a program that runs other programs."""

    def run(self, argv: Sequence[str], stdin: str | None, scope: "Scope") -> str: ...

    def run_script(self, text: str, stdin: str | None, scope: "Scope") -> None: ...

    def run_file(self, path: str, texts: Sequence[str], scope: "Scope") -> None: ...

    def defer(self, work: Callable[[], object], scope: "Scope") -> None: ...


Function = Callable[[Sequence[str], str | None, "Scope"], None]


@dataclass
class Scope:
    """The state of one shell process."""

    findings: Findings
    runner: Runner
    cwd: str
    variables: dict[str, str] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    remote: bool = False
    """On another machine or in a container, so its paths are not the laptop's."""
    status: bool | None = None
    """Whether the last statement succeeded, if that is known."""
    probe: tuple[str, bool] | None = None
    """If the last statement tested for a file: its path, and the status with which it is not there."""
    absent: frozenset[str] = frozenset()
    """The files that a test has found missing, on the way to this statement."""
    environment: tuple[str, ...] = ()
    """Each `NAME=value` that the command's own text exports."""
    has_exited: bool = False
    exits_on_error: bool = False

    def child(self) -> "Scope":
        return replace(self, variables=dict(self.variables))

    def elsewhere(self) -> "Scope":
        return replace(self, cwd="/" + UNKNOWN, variables={}, remote=True)

    def set_arguments(self, arguments: Sequence[str] | None) -> None:
        """`$1` and so on. None makes them unknown."""
        kept = {
            name: value for name, value in self.variables.items() if name.strip("0123456789#@") or name == "0"
        }
        if arguments is not None and MANY not in arguments:
            kept |= {str(number): value for number, value in enumerate(arguments, 1)}
            kept |= {"#": str(len(arguments)), "@": BREAK.join(arguments)}
        self.variables = kept

    def export(self, name: str, value: str) -> None:
        self.environment += (f"{name}={value}",) * (not self.findings.script)

    def arguments(self) -> list[str] | None:
        count = self.variables.get("#", "")
        return [self.variables[str(n + 1)] for n in range(int(count))] if count.isdigit() else None

    def part(self, argv: Sequence[str], has_input: bool = False) -> AbstractContextManager[None]:
        findings = self.findings
        return findings.within(
            Part(
                tuple(argv),
                self.cwd,
                findings.part,
                has_input,
                self.remote,
                findings.script,
                self.environment,
            )
        )

    def resolve(self, path: str) -> str:
        return paths.resolve(path, self.cwd)

    def locate(self, word: str) -> str:
        """The path for an effect."""
        path = paths.join(word, self.cwd)
        return path.replace("*", STAR) if self.findings.globs_match_hidden else path

    def read(self, path: str) -> str | None:
        findings = self.findings
        disk = None if self.remote or UNKNOWN in path else findings.disk
        return findings.contents.get(path) or (disk.read(path) if disk else None)

    def glob(self, pattern: str) -> list[str]:
        return self.findings.disk.glob(pattern) if self.findings.disk and not self.remote else []

    def exists(self, path: str) -> bool:
        return bool(self.findings.disk and not self.remote and self.findings.disk.exists(path))

    def record(self, effect: Effect, *words: str) -> None:
        findings = self.findings
        if not self.remote:
            findings.steps.append(Step(findings.part, effect, words, not findings.branches))

    def may_destroy(self, reason: str) -> None:
        """For a part whose effects are recorded: a look at the disk can clear it."""
        self.findings.destroys(reason, is_guess=not self.remote)

    def writes(self, word: str, kind: WriteKind = "replace") -> None:
        path = self.resolve(word)
        if word and paths.is_file(path):
            self.findings.alters(path, "Writes", is_guess=not self.remote)
            self.record(Write(self.locate(word), "touch" if path in self.absent else kind), word)

    def may_alter(self, word: str) -> None:
        """Only notes the path. It does not change the rating."""
        self.findings.altered[self.resolve(word)] = None

    def removes(self, word: str, verb: str) -> None:
        """Rates a path that will be gone. The caller records the effect."""
        path = self.resolve(word)
        if paths.holds_protected(path, self.findings.places):
            self.findings.destroys(paths.TOUCHES_PULSE)
        if path.endswith("/.claude"):
            self.findings.destroys(paths.CHANGES_SETTINGS)
        self.findings.alters(path, verb, is_guess=not self.remote)
        if paths.is_literal(path) and not self.remote:
            self.findings.deleted[path] = None

    def deletes(self, word: str, recursive: bool = False) -> None:
        if word:
            self.removes(word, "Deletes")
            self.record(Delete(self.locate(word), recursive), word)


@dataclass
class Call:
    name: str
    args: list[str]
    stdin: str | None
    """None when nothing is piped or redirected in."""
    scope: Scope
    output: str = UNKNOWN

    def changes(self, reason: str = "") -> None:
        self.scope.findings.changes(reason or f"Runs {shown(self.name)}")

    def destroys(self, reason: str) -> None:
        self.scope.findings.destroys(reason)

    def doubts(self, reason: str = "Runs a command that is only known at run time") -> None:
        self.scope.findings.doubts(reason)

    def name_of(self, word: str) -> str:
        return self.scope.findings.name(self.scope.resolve(word))

    def run(self, argv: Sequence[str], scope: Scope | None = None) -> None:
        if argv:
            self.output = self.scope.runner.run(argv, self.stdin, scope or self.scope.child())

    def run_script(self, text: str, scope: Scope | None = None) -> None:
        self.scope.runner.run_script(text, self.stdin, scope or self.scope.child())


Rule = Callable[[Call], None]
"""Reports what a call does. A rule that reports nothing vouches that the call only reads."""


def by_name(table: dict[str, Rule]) -> dict[str, Rule]:
    """Spread a table whose keys each list several programs."""
    return {name: rule for names, rule in table.items() for name in names.split()}
