"""rules.toml in Pulse's config folder: reading it, and adding and removing a rule. No project file is ever read."""

import os
import re
import threading
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from observer.approvals.rules import UserRule
from observer.system import atomic
from relay.protocol import results
from relay.protocol.errors import PulseError, describe_fault

MAX_BYTES = 200_000

_HEADER = re.compile(r"\s*\[\[\s*rule\s*\]\]")


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rule: list[UserRule] = []


def parse(text: str) -> list[UserRule]:
    """Raises ValueError, naming the line."""
    try:
        return _File.model_validate(tomllib.loads(text)).rule
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(str(error).replace("end of document", f"line {len(text.splitlines())}")) from None
    except ValidationError as error:
        # A misspelt key also makes one go missing, and the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        name = f"`{fault['loc'][-1]}`" if isinstance(fault["loc"][-1], str) else "the rule"
        raise ValueError(f"{describe_fault(fault, name)} (at line {_line_of(text, fault['loc'])})") from None


def _line_of(text: str, place: tuple[int | str, ...]) -> int:
    lines = text.split("\n")
    headers = [number for number, line in enumerate(lines) if _HEADER.match(line)]
    start, end = 0, len(lines)
    if len(place) > 1 and isinstance(place[1], int) and place[1] < len(headers):
        start, end = [*headers, end][place[1] : place[1] + 2]
    key = re.compile(rf"[\s\[\"']*{re.escape(str(place[-1]))}\b")
    return next((number for number in range(start, end) if key.match(lines[number])), start) + 1


class RulesFile:
    """Reading blocks. The journal keeps the last good rules, so a mistake loosens nothing after a restart."""

    def __init__(self, path: Path, last_good: Iterable[Mapping[str, object]]) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._stamp: object = None
        self._take([UserRule.model_validate(rule) for rule in last_good])
        self.refresh()

    def _take(self, rules: list[UserRule]) -> None:
        self.as_stored = [rule.model_dump() for rule in rules]
        self.rules, self.problems = rules, list[str]()

    def refresh(self) -> None:
        with self._lock:
            self._reload()

    def _reload(self) -> None:
        try:
            found = os.stat(self.path) if os.path.lexists(self.path) else None
            stamp = (found.st_ctime_ns, found.st_size) if found else "missing"
            if stamp == self._stamp:
                return
            self._stamp = stamp
            if found and found.st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
            rules = parse(self.path.read_text("utf-8-sig")) if found else []
        except (OSError, ValueError) as error:
            self.problems = [f"{self.path} was refused: {error}. The last good rules stay in force."]
            return
        self._take(rules)

    def listing(self) -> results.UserRules:
        rules = [
            results.UserRule(id=rule.id, action=rule.action, text=rule.subject(), reason=rule.reason)
            for rule in self.rules
        ]
        return results.UserRules(path=str(self.path), rules=rules, problem="".join(self.problems))

    def add(self, text: str) -> None:
        """Appends the rules in `text` that are not there yet."""
        with self._lock:
            old = self._text_to_edit()
            new = [rule for rule in parse(text) if rule not in self.rules]
            lines = "".join(f"\n{rule.as_toml()}" for rule in new)
            lines = ("\n" * (not old.endswith("\n")) + lines) if old else lines.lstrip()
            self._write(old + lines.replace("\n", "\r\n" if "\r\n" in old else "\n"), [*self.rules, *new])

    def remove(self, rule_id: str) -> None:
        """Comments stay, since one above the next rule cannot be told from one below this."""
        with self._lock:
            lines = self._text_to_edit().splitlines(keepends=True)
            number = next((n for n, rule in enumerate(self.rules) if rule.id == rule_id), None)
            if number is None:
                raise PulseError("not_found", f"{self.path} has no such rule any more")
            headers = [at for at, line in enumerate(lines) if _HEADER.match(line.lstrip("\ufeff"))]
            start, end = [*headers[number : number + 2], len(lines), len(lines)][:2]
            kept = [line for line in lines[start:end] if line.lstrip().startswith("#")]
            self._write(
                "".join(lines[:start] + kept + lines[end:]), self.rules[:number] + self.rules[number + 1 :]
            )

    def _text_to_edit(self) -> str:
        self._reload()
        if self.problems:
            raise PulseError("conflict", f"{self.problems[0]} Fix the file first")
        return self.path.read_bytes().decode() if self.path.exists() else ""

    def _write(self, text: str, wanted: list[UserRule]) -> None:
        try:
            if len(text.encode()) > MAX_BYTES or parse(text.lstrip("\ufeff")) != wanted:
                raise ValueError
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            atomic.write(
                self.path, text.encode(), self.path.stat().st_mode & 0o777 if self.path.exists() else 0o600
            )
        except ValueError:
            raise PulseError(
                "conflict", f"Pulse cannot edit {self.path} as it is laid out. Edit it by hand"
            ) from None
        except OSError as error:
            raise PulseError("failed", f"Pulse cannot write {self.path}: {error.strerror}") from None
        self._stamp = None
        self._reload()
