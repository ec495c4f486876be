"""Decoding, shortening, matching and hashing text."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from relay.protocol.errors import PulseError

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")


def decode_json(raw: bytes) -> Any:
    """JavaScript may cut a string inside a character. The half that is left becomes a question mark."""
    value = json.loads(raw.decode(errors="replace"))
    if _SURROGATE.search(raw):
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def one_line(text: str, limit: int = 160) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def without_escapes(output: str) -> str:
    """Without colour codes and a terminal's other commands."""
    return _ESCAPES.sub("", output)


def content_hash(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def count_of(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def only_match(given: str, ids: Iterable[str]) -> str | None:
    """The id that begins with `given`. Raises if several do."""
    matches = sorted(name for name in ids if name.startswith(given))
    if len(matches) > 1 and given not in matches:
        raise PulseError("invalid", f"{given} could be any of {', '.join(matches[:10])}")
    return next(iter(matches), None)
