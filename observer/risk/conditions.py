"""The outcome of a `test`, where the text decides it."""

import operator
import re
from collections.abc import Callable, Sequence

from observer.risk.call import Scope
from observer.risk.words import BREAK, FRESH, UNKNOWN

_UNDECIDED = re.compile(rf"[{UNKNOWN}{BREAK}*?\[]|{FRESH}")
_TEXT: dict[str, Callable[[str, str], bool]] = {"=": operator.eq, "==": operator.eq, "!=": operator.ne}
_NUMBERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "gt", "ge", "lt", "le")}


def may_skip(scope: Scope) -> bool:
    """Every branch of a command's own text is rated once. A script file has modes, of which a call picks one."""
    return bool(scope.findings.script) or scope.findings.missing is not None


def status(scope: Scope) -> bool | None:
    return scope.status if may_skip(scope) else None


def is_decided(word: str) -> bool:
    return not _UNDECIDED.search(word)


def evaluate(words: Sequence[str]) -> bool | None:
    if not all(map(is_decided, words)):
        return None
    match words:
        case ["-z" | "-n" as test, value]:
            return bool(value) == (test == "-n")
        case [left, test, right] if test in _TEXT:
            return _TEXT[test](left, right)
        case [left, test, right] if test in _NUMBERS and re.fullmatch(r"\d{1,9} \d{1,9}", f"{left} {right}"):
            return bool(_NUMBERS[test](int(left), int(right)))
    return None
