"""The outcome of a `test`, where the text decides it."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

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


def test(words: Sequence[str], scope: Scope) -> None:
    scope.status = _evaluate(words)
    match words:
        case [*negation, "-e" | "-f", path] if negation in ([], ["!"]) and is_decided(path):
            scope.probe = scope.resolve(path), bool(negation)


@contextmanager
def knowing(scope: Scope, probe: tuple[str, bool] | None, outcome: bool) -> Iterator[None]:
    """For what runs only if the statement that left `probe` had this outcome."""
    before = scope.absent
    scope.absent |= {probe[0]} if probe and probe[1] == outcome else set()
    try:
        yield
    finally:
        scope.absent = before


def _evaluate(words: Sequence[str]) -> bool | None:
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
