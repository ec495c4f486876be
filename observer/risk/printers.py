"""Programs whose output the text shows, so that a pipe or a `$(...)` can be followed through them."""

import posixpath
import re

from observer.risk import environment, paths
from observer.risk.call import Call, Options, by_name
from observer.risk.effects import MakeFolder
from observer.risk.words import FRESH, UNKNOWN

# The most files whose known text `cat` passes on, which bounds how fast that text can grow.
_MAX_JOINED = 4


def _echo(call: Call) -> None:
    text = " ".join(arg for arg in call.args if arg not in ("-n", "-e"))
    call.output = text.replace("\\n", "\n") + "\n"


def _printf(call: Call) -> None:
    if call.args and call.args[0].startswith("-v"):
        name = call.args[0][2:] or "".join(call.args[1:2])
        environment.check(name, UNKNOWN, call.scope)
        call.scope.variables[name] = UNKNOWN
    elif call.args:
        template, *values = call.args
        if template == "%s\\n" or "%" not in template:
            call.output = "\n".join(values or [template]).replace("\\n", "\n") + "\n"
        else:
            call.output = " ".join([UNKNOWN, *call.args])


def _cat(call: Call) -> None:
    if len(call.args) > _MAX_JOINED:
        return
    contents = call.scope.findings.contents
    call.output = "".join(
        call.stdin or UNKNOWN if path == "-" else contents.get(call.scope.resolve(path), UNKNOWN)
        for path in call.args or ["-"]
    )


def _pwd(call: Call) -> None:
    call.output = call.scope.cwd if paths.is_rooted(call.scope.cwd) else UNKNOWN


def _piece_of_path(call: Call) -> None:
    options = Options(call.args)
    if not options.operands or options.operands[0].startswith(UNKNOWN):
        return
    path, *more = options.operands
    if call.name == "dirname" and not more:
        call.output = posixpath.dirname(path.rstrip("/")) or "."
    elif call.name == "basename" and not options.flags:
        call.output = posixpath.basename(path.rstrip("/")).removesuffix("".join(more))
    elif options.operands == [call.scope.variables.get("0")] and call.name in ("realpath", "readlink"):
        # A script that looks for itself. Any other path may be a link to anywhere.
        call.output = call.scope.resolve(path)


def _date(call: Call) -> None:
    options = Options([arg for arg in call.args if not arg.startswith("-I")], "-d --date -r -f -v")
    if options.has("-s --set") or not all(word.startswith("+") for word in options.operands):
        call.changes("Sets the clock")
    elif re.search("%[sSNTM]", "".join(options.operands)) and options.only("-u"):
        call.output = FRESH


def _mktemp(call: Call) -> None:
    options, scope = Options(call.args, "-p --suffix"), call.scope
    name = "".join(options.operands[:1]) or "tmp"
    in_temp = options.has("-t --tmpdir") or not options.operands
    folder = "".join(options.values("-p --tmpdir")[-1:]) or scope.findings.places.temp * in_temp
    # Each gets a name of its own.
    call.output = posixpath.join(folder, f"{name.rstrip('X.')}.{FRESH}{len(scope.findings.programs)}")
    if options.has("-d --directory"):
        scope.record(MakeFolder(scope.locate(call.output)))
    call.changes("Makes a temporary file")


RULES = by_name(
    {
        "echo": _echo,
        "printf": _printf,
        "cat": _cat,
        "pwd": _pwd,
        "dirname basename realpath readlink": _piece_of_path,
        "date": _date,
        "mktemp": _mktemp,
    }
)
