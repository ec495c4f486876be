"""Follows what bash would run for a command, within limits, and runs nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from observer.risk import programs, syntax, words
from observer.risk.call import Scope
from observer.risk.findings import Findings, Part
from observer.risk.syntax import TooLong, Unreadable
from observer.risk.walk import Walk
from observer.risk.words import UNKNOWN

MAX_LENGTH = 200_000
"""Characters in a command. Agents write whole files through heredocs, which cost little to skip."""
MAX_DEPTH = 48
"""Levels of nesting, counting syntax, wrappers and scripts inside scripts."""
MAX_STEPS = 5_000
"""Statements and words visited, which bounds the time that any input can take. Script files have as many again."""
MAX_FILE_DEPTH = 2
"""A task that runs a script file is followed there, but not into the files that the script runs."""


class Shell:
    def __init__(self) -> None:
        self._depth = 0
        self._steps = self._file_steps = 0
        self._files: list[str] = []
        self._deferred: list[tuple[Part, Callable[[], object]]] = []

    def check(self, command: str, findings: Findings) -> None:
        try:
            if len(command) > MAX_LENGTH:
                raise TooLong
            if re.search("[\0-\6]", command):
                raise Unreadable
            self.run_script(command, None, Scope(findings, self, findings.places.cwd))
            self._run_deferred(0, findings)
        except Unreadable as error:
            findings.destroys(str(error))

    def run(self, argv: Sequence[str], stdin: str | None, scope: Scope) -> str:
        with self.nested(len(argv)):
            output = programs.run(argv, stdin, scope)
        # Text can be passed along a pipe many times, or doubled by `cat a a > a`.
        self.spend((len(output) + len(stdin or "")) // 500)
        return output

    def run_script(self, text: str, stdin: str | None, scope: Scope) -> None:
        if UNKNOWN in text:
            scope.findings.changes("Runs a command that is put together at run time")
        with self.nested(len(text) // 200):
            script = syntax.parse(words.as_source(text))
            Walk(self, script).visit(script.root, stdin, scope)

    def run_file(self, path: str, texts: Sequence[str], scope: Scope) -> None:
        """Follows a script or a task that was read from the disk. Several texts each get a shell of their own."""
        findings, mark = scope.findings, len(self._deferred)
        if len({*self._files, path}) > MAX_FILE_DEPTH or self._files.count(path) > 4:
            return
        self._files.append(path)
        with findings.within(findings.part):
            findings.script = findings.name(path)
            for text in texts:
                try:
                    self.run_script(text, None, scope.child() if texts[1:] else scope)
                    self._run_deferred(mark, findings)
                except Unreadable:
                    del self._deferred[mark:]
        self._files.pop()

    def defer(self, work: Callable[[], object], scope: Scope) -> None:
        """Until the command or the script file ends."""
        self._deferred.append((replace(scope.findings.part, script=scope.findings.script), work))

    def _run_deferred(self, mark: int, findings: Findings) -> None:
        while self._deferred[mark:]:
            part, work = self._deferred.pop(mark)
            with findings.within(part):
                work()

    def spend(self, steps: int) -> None:
        if self._files:
            self._file_steps += steps
        else:
            self._steps += steps
        if (self._file_steps if self._files else self._steps) > MAX_STEPS:
            raise TooLong

    @contextmanager
    def nested(self, steps: int = 1) -> Iterator[None]:
        self.spend(steps)
        if self._depth >= MAX_DEPTH:
            raise Unreadable("Is nested too deeply to check")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
