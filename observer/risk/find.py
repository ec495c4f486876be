"""`find` and `fd`. What they find is a list of patterns that match at least every path that they would."""

import re
from itertools import takewhile

from observer.risk.call import Call, Options, by_name
from observer.risk.effects import Delete
from observer.risk.words import MANY, STAR, UNKNOWN

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_VALUED = """
    -name -iname -path -ipath -regex -newer -mtime -mmin -user -type -maxdepth -mindepth -size -perm -printf
""".split()  # noqa: SIM905
_NEGATIONS = ("!", "-not")


def _names(tests: list[str]) -> list[str] | None:
    """The names of which every path that passes these tests has one. None if it may have any."""
    found: list[str] = []
    alternative: list[str] | None = None
    is_pruned, at = False, 0
    while at <= len(tests):
        word, is_negated = "".join(tests[at : at + 1]), at > 0 and tests[at - 1] in _NEGATIONS
        if word in ("-o", "-or", ",") or at == len(tests):
            is_pruned &= at < len(tests)
            if alternative is None and not is_pruned:
                return None
            found += [] if is_pruned else alternative or []
            alternative, is_pruned = None, False
        elif word == "(":
            end = at + 1
            while end < len(tests) and tests[at:end].count("(") > tests[at:end].count(")"):
                end += 1
            alternative = alternative or (None if is_negated else _names(tests[at + 1 : end - 1]))
            at = end - 1
        elif word in _VALUED and tests[at + 1 :]:
            at += 1
            if word in ("-name", "-iname") and not is_negated and alternative is None:
                either_case = re.sub(r"[a-zA-Z]", lambda c: f"[{c[0].lower()}{c[0].upper()}]", tests[at])
                alternative = [tests[at] if word == "-name" or "[" in tests[at] else either_case]
        is_pruned |= word == "-prune"
        at += 1
    return found


def _patterns(starts: list[str], tests: list[str], is_shallow: bool) -> list[str]:
    names = [name.replace("*", STAR) for name in _names(tests) or ["*"]]
    below = [name if is_shallow and name.startswith(UNKNOWN) else f"{MANY}/{name}" for name in names]
    return [f"{start.rstrip('/')}/{path}" for start in starts for path in below]


def _find(call: Call) -> None:
    args = call.args[sum(arg in ("-H", "-L", "-P", "-E", "-x") for arg in call.args[:2]) :]
    count = next((at for at, arg in enumerate(args) if arg.startswith(("-", "(", "!"))), len(args))
    # Every path found starts with a starting point, so none can pass for an option.
    starts, rest = args[:count] or ["."], iter(args[count:])
    is_shallow = "-maxdepth 1 " in " ".join(args) + " "
    tests: list[str] = []
    if any(start.startswith(UNKNOWN) for start in starts):
        call.changes()
    for arg in rest:
        if arg in ("-delete", "-rm"):
            call.scope.may_destroy(f"Deletes every match under {call.name_of(starts[0])}")
            loses_nothing = "-empty" in tests and {"-o", *_NEGATIONS}.isdisjoint(tests)
            for pattern in _patterns(starts, tests, is_shallow) * (not loses_nothing):
                call.scope.may_alter(pattern)
                call.scope.record(Delete(call.scope.locate(pattern)), *starts)
            call.changes()
        elif arg in _WRITES:
            call.scope.writes(next(rest, UNKNOWN))
        elif arg in _RUNS:
            command = list(takewhile(lambda word: word not in (";", "+"), rest))
            for pattern in _patterns(starts, tests, is_shallow):
                call.run([word.replace("{}", pattern) for word in command])
            tests.append("-exec")
        else:
            tests += [arg, *([next(rest, "")] if arg in _VALUED else [])]
            if arg.startswith((UNKNOWN, "-" + UNKNOWN)):
                call.changes()
    is_plain = {"-exec", "-printf", "-ls"}.isdisjoint(tests)
    call.output = "\n".join(_patterns(starts, tests, is_shallow)) + "\n" if is_plain else UNKNOWN


def _fd(call: Call) -> None:
    runs = (at for at, arg in enumerate(call.args) if re.fullmatch(r"-[A-Za-z]*[xX]|--exec(?:-batch)?", arg))
    at = next(runs, None)
    options = Options(call.args[:at], "-e --extension -t --type -E --exclude -d --max-depth")
    names = [f"{STAR}.{extension}" for extension in options.values("-e --extension")] or [STAR]
    patterns = [f"{start}/{MANY}/{name}" for start in options.operands[1:] or ["."] for name in names]
    if at is not None:
        for pattern in patterns:
            call.run([*(word for word in call.args[at + 1 :] if word != "{}"), pattern])
    elif options.open_ended or options.has("-x -X --exec --exec-batch"):
        call.changes()
    else:
        call.output = "\n".join(patterns) + "\n"


RULES = by_name({"find": _find, "fd fdfind": _fd})
