"""The user's own rules, and what each covers. `wait` and `deny` match generously, and `allow` strictly."""

import functools
import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from observer.checkpoints.project import is_within
from observer.model.asks import ASK_TOOL, AskRequest
from observer.model.calls import Call
from observer.risk.effects import FileEffect
from observer.risk.findings import Part, Step
from observer.risk.words import UNKNOWN
from observer.system.text import content_hash

_WORDS = re.compile(r"[^\s;&|()`'\"$]+")


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


@functools.lru_cache(4096)
def _split(command: str) -> tuple[Sequence[str], Sequence[str]]:
    """Every rule is tried on every part of every call."""
    words = shlex.split(command)
    assignments = list(takewhile(re.compile(r"\w+=").match, words))
    return assignments, words[len(assignments) :]


class UserRule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["allow", "wait", "deny"]
    command: str | None = Field(default=None, pattern=r"\S")
    path: str | None = Field(default=None, pattern=r"\S")
    tool: str | None = Field(default=None, pattern=r"\S")
    agent: str | None = Field(default=None, pattern=r"\S")
    """The agent that a session asks."""
    write: bool = False
    """The asked agent may edit."""
    folder: str | None = None
    exact: bool = False
    """Nothing is a pattern, the command has no further arguments, and it runs in `folder` itself."""
    runs: list[str] | None = None
    """For a script or a task: the only parts of it that are covered."""
    reason: str = Field(default="", max_length=200)

    @model_validator(mode="after")
    def _is_complete(self) -> "UserRule":
        if not (self.command or self.path or self.tool or self.agent):
            raise ValueError("unless it names an agent, it needs a command, a path or a tool")
        if self.agent and (self.command or self.path or self.tool):
            raise ValueError("a rule for an agent takes no command, path or tool")
        if self.write and not self.agent:
            raise ValueError("only a rule for an agent takes `write`")
        if self.folder is not None and not re.fullmatch(r"(/|~/|~$)[^\0]*", self.folder):
            raise ValueError("its folder must start with / or ~/")
        if (self.exact or self.runs) and self.action != "allow":
            raise ValueError("only an allow rule takes `exact` and `runs`")
        if self.action == "allow" and self.command and not self._words()[1]:
            raise ValueError("its command names no program")
        return self

    def _words(self) -> tuple[Sequence[str], Sequence[str]]:
        """The assignments that an `allow` rule's command starts with, and the rest."""
        return _split(self.command or "")

    @property
    def id(self) -> str:
        return content_hash(self.model_dump())

    def subject(self) -> str:
        named = ", ".join(f"`{part}`" for part in (self.tool, self.command, self.path) if part)
        if self.agent:
            rights = " with write access" if self.write else " read-only" * (self.action == "allow")
            named = f"asking `{self.agent}`{rights}"
        runs = f", where it runs {', '.join(f'`{part}`' for part in self.runs)}" if self.runs else ""
        return "exactly " * self.exact + named + (f" in {self.folder}" if self.folder else "") + runs

    def describe(self) -> str:
        return f"{self.action} {self.subject()}" + (f" ({self.reason})" if self.reason else "")

    def as_toml(self) -> str:
        fields = self.model_dump(exclude_defaults=True).items()
        return "[[rule]]\n" + "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields
        )

    # `wait` and `deny`

    def covers(self, call: Call, programs: Sequence[Sequence[str]], cwd: str) -> bool:
        return (
            (self.tool is None or fnmatchcase(call.tool, self.tool))
            and (
                self.agent is None
                or bool(call.ask and fnmatchcase(call.ask.agent, self.agent) and call.ask.write >= self.write)
            )
            and (self.command is None or any(_runs(self.command.split(), argv) for argv in programs))
            and (self.path is None or _reaches(self.path, call))
            and (self.folder is None or _acts_in(_real(self.folder), call, cwd))
        )

    # `allow`

    def allows_ask(self, ask: AskRequest, project: str) -> bool:
        """A pattern for tools does not reach this far."""
        is_for_any = self.tool == ASK_TOOL and not (self.command or self.path)
        is_named = is_for_any or fnmatchcase(ask.agent, self.agent or "")
        return self.action == "allow" and is_named and self.write >= ask.write and self._is_in_folder(project)

    def lifts(
        self,
        tool: str,
        part: Part,
        project: str,
        steps: Sequence[Step],
        step: Step | None,
        paths: Sequence[str],
    ) -> bool:
        """For one thing that `part` does. `paths` are the files that it takes, and `steps` those of the whole call."""
        if self.action != "allow" or self.agent or not (self.tool is None or fnmatchcase(tool, self.tool)):
            return False
        if self.path is not None and not (paths and all(self._holds(path, project) for path in paths)):
            return False
        if self.runs is not None and part.script and str(part) not in self.runs:
            return False
        named = [each for each in part.lineage() if self._is_in_folder(each.cwd) and self._names(each)]
        is_unknown = step is not None and isinstance(step.effect, FileEffect) and not paths
        stays_inside = self.folder is None or (
            not is_unknown and all(is_within(path, _real(self.folder)) for path in paths)
        )
        if self.command is None:
            return self._is_in_folder(part.cwd) and (stays_inside or self.path is not None)
        if named != [part] or step is None:
            return bool(named)
        # `rm -rf build` does not cover the `src` of `rm -rf build src`, nor `rm -rf` what lies outside the folder.
        spelt = part.argv[: len(self._words()[1])]
        if any(word in spelt for each in steps if each.part is part for word in each.words):
            return all(word in spelt for word in step.words)
        return stays_inside

    def _is_in_folder(self, cwd: str) -> bool:
        if self.folder is None or UNKNOWN in cwd:
            return self.folder is None
        folder, cwd = _real(self.folder), os.path.realpath(cwd)
        return cwd == folder if self.exact and self.command else is_within(cwd, folder)

    def _names(self, part: Part) -> bool:
        """The rule's words are the first of the part's."""
        if self.command is None or part.is_remote:
            return False
        (assignments, (program, *words)), (given, *arguments) = self._words(), part.argv
        # `RAILS_ENV=production` can change all that a command means.
        if len(assignments) != len(part.environment) or not all(
            map(self._fits, part.environment, assignments)
        ):
            return False
        if len(arguments) < len(words) or (self.exact and len(arguments) > len(words)):
            return False
        if "/" in program and UNKNOWN not in part.cwd + given:
            start = _real(self.folder) if self.folder else part.cwd
            program, given = (
                _real(os.path.join(start, os.path.expanduser(program))),
                _real(os.path.join(part.cwd, given)),
            )
        return program == given and all(map(self._fits, arguments, words))

    def _fits(self, argument: str, word: str) -> bool:
        word = os.path.expanduser(word)
        if self.exact or UNKNOWN in argument or ".." in argument.split("/"):
            return argument == word
        return argument.rstrip("/") == word.rstrip("/") or fnmatchcase(argument, word)

    def _holds(self, path: str, project: str) -> bool:
        """A relative pattern starts at the rule's folder, or else at the session's."""
        start = _real(self.folder) if self.folder else project
        pattern = _real(os.path.join(start, os.path.expanduser(self.path or "").removesuffix("/**")))
        return path == pattern or (not self.exact and fnmatchcase(f"{path}/", f"{pattern}/*"))


def _acts_in(folder: str, call: Call, cwd: str) -> bool:
    places = {cwd, *(finding.part.cwd for finding in call.rating.findings), *call.rating.named}
    return any(is_within(os.path.realpath(path), folder) for path in places if UNKNOWN not in path)


def _runs(words: list[str], argv: Sequence[str]) -> bool:
    """The program is the first word, and the others are among its arguments, in order."""
    arguments = iter(argv[1:])
    return fnmatchcase(argv[0], os.path.basename(words[0])) and all(
        any(fnmatchcase(argument, word) for argument in arguments) for word in words[1:]
    )


def _reaches(pattern: str, call: Call) -> bool:
    """A pattern covers what is inside it. A relative one applies in any folder."""
    pattern = re.sub(r"(/\*\*|/)$", "", os.path.expanduser(pattern)).removeprefix("./").removeprefix("**/")
    whole = pattern if pattern.startswith("/") else f"*/{pattern}"

    def is_covered(path: str) -> bool:
        # The call's own word may be a pattern too, as in `cat .e*`.
        ends = path.split("/")[-len(pattern.split("/")) :]
        globbed = "/".join(ends) != "*" and fnmatchcase(pattern, "/".join(ends))
        return globbed or fnmatchcase(path, whole) or fnmatchcase(path, f"{whole}/*")

    above = any(pattern.startswith(f"{path.rstrip('/')}/") for path in call.rating.deletes)
    return above or any(map(is_covered, call.rating.named))


def restriction(rules: Iterable[UserRule], call: Call, cwd: str) -> UserRule | None:
    """The `wait` or `deny` rule that covers the call. A denial wins."""
    rules = [rule for rule in rules if rule.action != "allow"]
    found = [rule for rule in rules if rule.covers(call, call.rating.programs, cwd)]
    if not found and rules and call.kind == "command" and call.rating.level == "destructive":
        # Shell text that could not be parsed may still spell the command out. That is enough to wait.
        words = _WORDS.findall(call.body[:20_000])
        guesses = [(os.path.basename(word), *words[n + 1 : n + 30]) for n, word in enumerate(words)]
        found = [
            rule.model_copy(update={"action": "wait"}) for rule in rules if rule.covers(call, guesses, cwd)
        ]
    return min(found, key=lambda rule: rule.action != "deny", default=None)
