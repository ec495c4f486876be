"""The shell's own commands that change its state: its folder, its arguments, its options and whether it goes on."""

from observer.risk import conditions, environment, paths
from observer.risk.call import Call, Options, by_name
from observer.risk.effects import Enter
from observer.risk.words import MANY, UNKNOWN


def _test(call: Call) -> None:
    for arg in call.args:
        environment.check_subscript(arg)
    conditions.test(call.args, call.scope)


def _read(call: Call) -> None:
    names = Options(call.args, "-d -n -N -p -t -u").operands
    found = (call.stdin or "").splitlines()
    is_listed = len(names) == len(found) == 1 and paths.is_listing(found[0])
    for name in names:
        environment.check_subscript(name)
        environment.check(name, UNKNOWN, call.scope)
        # `read` nearly always drives a loop over a list.
        call.scope.variables[name] = found[0] if is_listed else MANY


def _cd(call: Call) -> None:
    operands, scope = Options(call.args).operands, call.scope
    back = "OLDPWD" if call.name == "cd" else "DIRSTACK"
    call.output = ""
    if call.name == "popd" or operands == ["-"]:
        target, scope.variables[back] = scope.variables.get(back, UNKNOWN), UNKNOWN
        scope.cwd = scope.resolve(target)
        return
    # Arguments are checked after their rule has run, when this one would name another place.
    target, call.args = scope.resolve(operands[0] if operands else scope.findings.places.home), []
    scope.findings.touches(target)
    scope.record(Enter(target))
    if target in (scope.findings.missing or ()):
        scope.status = False
    else:
        scope.variables["OLDPWD"] = scope.variables[back] = scope.cwd
        scope.cwd = target


def _set(call: Call) -> None:
    options = Options(call.args, "-o")
    # Both let a later word or plain variable reach a program's environment.
    if options.has("-a -k") or {"allexport", "keyword"} & set(call.args):
        call.changes()
    if any(arg.startswith("+") for arg in call.args):
        call.scope.exits_on_error = False
    elif options.operands or "--" in call.args:
        call.scope.set_arguments(options.operands)
    else:
        call.scope.exits_on_error |= options.has("-e") or "errexit" in call.args


def _shift(call: Call) -> None:
    arguments, count = call.scope.arguments(), "".join(call.args) or "1"
    call.scope.set_arguments(arguments[int(count) :] if arguments and count.isdecimal() else None)


def _exit(call: Call) -> None:
    call.scope.has_exited = True


def _glob_options(call: Call) -> None:
    call.scope.findings.globs_match_hidden |= any("dot" in arg.lower() for arg in call.args)
    call.changes()


RULES = by_name(
    {
        "test [": _test,
        "read": _read,
        "cd pushd popd": _cd,
        "set": _set,
        "shift": _shift,
        "exit": _exit,
        "shopt setopt": _glob_options,
    }
)
