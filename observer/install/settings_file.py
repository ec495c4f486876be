"""One of an agent's JSON files: read strictly, and saved atomically after a backup.

Edits are made to the text, so every other character stays as the user wrote it.
"""

import codecs
import contextlib
import json
import os
import re
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from observer.system import atomic
from relay.protocol.errors import PulseError

JsonPath = tuple[str | int, ...]
T = TypeVar("T")

EDIT_RETRIES = 10

_BACKUP = ".pulse-backup-"
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")
_PUNCTUATION = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")


@dataclass(frozen=True)
class _Item:
    name: str | int
    start: int
    value_start: int
    end: int


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _items(text: str, opening: int) -> tuple[list[_Item], int]:
    """The members or elements of the container at `opening`, and where it closes."""
    items: list[_Item] = []
    position = _past(_SPACE, text, opening + 1)
    while text[position] not in "]}":
        start, name = position, len(items)
        if text[opening] == "{":
            name, position = _DECODER.raw_decode(text, position)
            position = _past(_PUNCTUATION, text, position)
        end = _DECODER.raw_decode(text, position)[1]
        items.append(_Item(name, start, position, end))
        position = _past(_PUNCTUATION, text, end)
    return items, position


def _index(items: list[_Item], name: str | int) -> int:
    """Of two members with one name, the last counts."""
    return max(index for index, item in enumerate(items) if item.name == name)


def _opening(text: str, path: JsonPath) -> int:
    position = _past(_SPACE, text, 0)
    for name in path:
        items, _ = _items(text, position)
        position = items[_index(items, name)].value_start
    return position


def add_to_text(text: str, path: JsonPath, name: str | None, value: object) -> str:
    """Appends a member to the object at `path` or, with no name, an element to the array there."""
    opening = _opening(text, path)
    items, closing = _items(text, opening)
    indented = re.search(r"\n([ \t]+)\S", text)
    unit = indented[1] if indented else "  "
    outer = ("\r\n" if "\r\n" in text else "\n") + unit * len(path)
    member = "" if name is None else f"{json.dumps(name)}: "
    new = f"\n{member}{json.dumps(value, indent=unit, ensure_ascii=False)}".replace("\n", outer + unit)
    if items:
        return f"{text[: items[-1].end]},{new}{text[items[-1].end :]}"
    return text[: opening + 1] + new + outer + text[closing:]


def remove_from_text(text: str, path: JsonPath) -> str:
    opening = _opening(text, path[:-1])
    items, closing = _items(text, opening)
    index = _index(items, path[-1])
    if len(items) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: items[0].start] + text[items[1].start :]
    return text[: items[index - 1].end] + text[items[index].end :]


class _ChangedMeanwhile(PulseError):
    """Another program wrote the file after it had been read."""


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = self._read()
        try:
            text = (self._original or b"").decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            self.refuse(f"line {line} is not UTF-8 text")
        self._text = self._unchanged = text if text.strip() else "{}\n"
        try:
            if not isinstance(self.value, dict):
                self.refuse("line 1 must open a JSON object")
        except json.JSONDecodeError as error:
            self.refuse(_syntax_fault(error))
        except RecursionError:
            self.refuse("it is nested too deeply")

    def _read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            self.refuse(str(error.strerror))

    def refuse(self, cause: str, kind: type[PulseError] = PulseError) -> NoReturn:
        raise kind("invalid", f"Cannot use {self.path}: {cause}. The file was left unchanged.")

    def expect(self, value: object, kind: type, name: str) -> None:
        if not isinstance(value, kind):
            line = self._text.count("\n", 0, max(self._text.find(json.dumps(name)), 0)) + 1
            self.refuse(
                f"line {line}: {json.dumps(name)} must be {'a list' if kind is list else 'an object'}"
            )

    @property
    def value(self) -> Any:
        def constant(word: str) -> NoReturn:
            raise json.JSONDecodeError(f"{word} is not JSON", self._text, self._text.find(word))

        return json.loads(self._text, parse_constant=constant)

    @property
    def changed(self) -> bool:
        return self._text != self._unchanged

    def add(self, path: JsonPath, name: str | None, value: object) -> None:
        self._text = add_to_text(self._text, path, name, value)

    def remove(self, path: JsonPath) -> None:
        """Also removes the containers that this leaves empty."""
        self._text = remove_from_text(self._text, path)
        container = self.value
        for name in path[:-1]:
            container = container[name]
        if len(path) > 1 and not container:
            self.remove(path[:-1])

    def save(self) -> Path | None:
        """Returns the backup, if there was a file to back up."""
        original, backup, mode = self._original, None, 0o600
        try:
            if original is not None:
                mode = stat.S_IMODE(self.path.stat().st_mode)
                if not (mode & 0o222 and os.access(self.path.resolve().parent, os.W_OK)):
                    self.refuse("it is read-only")
                backup = self._back_up(original)
            if self._read() != original:
                if backup:
                    backup.unlink()
                self.refuse("another program keeps changing it; try again", _ChangedMeanwhile)
            self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
            marked = original is not None and original.startswith(codecs.BOM_UTF8)
            atomic.write(self.path, self._text.encode("utf-8-sig" if marked else "utf-8"), mode)
        except OSError as error:
            self.refuse(str(error.strerror))
        return backup

    def report_save(self, change: str) -> list[str]:
        """Saves the file if it has changed, and says so."""
        if not self.changed:
            return []
        backup = self.save()
        return [f"{change} {self.path}", *([f"  Backup: {backup}"] if backup else [])]

    def report_removal(self, change: str, has_ours: Callable[[str], bool]) -> list[str]:
        """Like `report_save`, but deletes a file that Pulse made if nothing is left in it."""
        try:
            if not self.changed or self.value or self._was_there_before(has_ours):
                return self.report_save(change)
            self.path.unlink()
        except OSError as error:
            self.refuse(str(error.strerror))
        return [f"{change} {self.path}", "  It held nothing else, so it was deleted."]

    def _was_there_before(self, has_ours: Callable[[str], bool]) -> bool:
        """Pulse then left a backup that has none of its own entries."""
        backups = (
            path.read_text(errors="replace") for path in self.path.parent.glob(f"{self.path.name}{_BACKUP}*")
        )
        return self.path.is_symlink() or not all(map(has_ours, backups))

    def _back_up(self, original: bytes) -> Path:
        backup = self.path.with_name(f"{self.path.name}{_BACKUP}{time.strftime('%Y%m%d-%H%M%S')}")
        while backup.exists():
            backup = backup.with_name(f"{backup.name}+")
        atomic.write(backup, original)
        return backup


def edit(path: Path, change: Callable[[SettingsFile], T]) -> T:
    """Runs `change`, which saves the file. A running agent also writes its files, and `change` then starts over."""
    for _ in range(EDIT_RETRIES):
        with contextlib.suppress(_ChangedMeanwhile):
            return change(SettingsFile(path))
    return change(SettingsFile(path))


def _syntax_fault(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and rest.startswith(("}", "]")):
        line = before.count("\n") + 1
        return f"line {line} has a trailing comma, which JSON does not allow"
    if rest.startswith(("//", "/*", "#")):
        return f"line {error.lineno} has a comment, which JSON does not allow"
    return f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})"
