"""Finds the rule for a program. One that has none is `changing`."""

import re
from collections.abc import Sequence

from observer.risk import (
    builtins,
    databases,
    files,
    find,
    git,
    interpreters,
    paths,
    printers,
    readers,
    remote,
    requests,
    subcommands,
    system,
    task_runners,
    wrappers,
)
from observer.risk.call import Call, Options, Rule, Scope
from observer.risk.words import MANY, UNKNOWN

_RULES: dict[str, Rule] = {
    **subcommands.RULES,
    **readers.RULES,
    **printers.RULES,
    **builtins.RULES,
    **files.RULES,
    **find.RULES,
    **git.RULES,
    **databases.RULES,
    **system.RULES,
    **interpreters.RULES,
    **wrappers.RULES,
    **remote.RULES,
    **requests.RULES,
}
# An unknown program may be a wrapper. These are looked for among its first arguments.
_WRAPPED = {
    *subcommands.RULES,
    *databases.RULES,
    *remote.RULES,
    "git",
    "find",
    "curl",
    "sudo",
    "npx",
    "xargs",
}
_WRAPPED |= {"rm", "rimraf", "shred", "mv", "cp", "sh", "bash", "zsh", "dropdb", "pulse"}
_MAX_BEFORE_WRAPPED = 8
# Options whose value is a command, in programs that otherwise only read.
_COMMAND_OPTIONS = {
    "ag": "--pager",
    "bat": "--pager",
    "man": "-P --pager",
    "cloc": "--extract-with --vcs",
    "sort": "--compress-program",
    "tar": "-I --use-compress-program --to-command --rsh-command --checkpoint-action",
    "git": "--upload-pack --receive-pack",
}
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")
# python3.12, pip3, mkfs.ext4, vercel@latest, psql.exe, Homebrew's grm and zsh's =rm go by their stems.
_VARIANT = re.compile(
    r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$|(?<=^mkfs)\..*|(?<=.)@.*|\.exe$|^=(?=.)"
    r"|^g(?=(?:rm|mv|cp|dd|env|find|tar|xargs|shred|truncate|timeout|nice)$)"
)
_RUN_TIME_NAME = re.compile(rf"[{UNKNOWN}*?]|\[.+\]")
# The parser does not know that `time` and `coproc` can take a compound command, and reads on as plain words.
_KEYWORDS = frozenset({"{", "!", "do", "then", "else", "elif", "if", "while", "until"})
_CLOSERS = frozenset({"}", "done", "fi"})
# The path in `--file=PATH`, `@PATH`, `-oPATH`, `file://PATH` or a mount's `PATH:TARGET`.
_EMBEDDED_PATH = re.compile(r"(?:^-[A-Za-z]|[=@:]|^)(~?/[^:,=]*)")
# Their arguments are text and never files.
_PRINTERS = ("echo", "printf")


def run(argv: Sequence[str], stdin: str | None, scope: Scope) -> str:
    """Report what one program does, and return what it prints if its arguments show that."""
    with scope.part(argv, stdin is not None):
        if function := scope.functions.get(argv[0]):
            function(argv[1:], stdin, scope)
        return UNKNOWN if function and argv[0] not in _RULES else _run(argv, stdin, scope)


def _run(argv: Sequence[str], stdin: str | None, scope: Scope) -> str:
    program, *args = argv
    folder, slash, name = program.rpartition("/")
    # The usual macOS file system finds `rm` for `RM`.
    call = Call(_VARIANT.sub("", name.lower()), args, stdin, scope)
    if program in _KEYWORDS or program in _CLOSERS:
        call.run(args, scope)
        return call.output
    if _RUN_TIME_NAME.search(name) or MANY in folder:
        call.doubts()
        if scope.findings.script:
            _look_through(call)
        return UNKNOWN

    scope.findings.programs.append((name, *args))
    rule = _RULES.get(call.name)
    if "://" in folder:
        call.destroys(interpreters.RUNS_DOWNLOAD)
    is_own_file = bool(slash) and folder not in _SYSTEM_FOLDERS
    if is_own_file:
        interpreters.run_file(call, program, args, is_shell=True)
    if names := _COMMAND_OPTIONS.get(call.name):
        for text in Options(args, names).values(names):
            call.run_script(text.removeprefix("exec="))
    if rule:
        rule(call)
    else:
        _unknown(call)
    task_runners.follow(call)
    if is_own_file or (name != call.name and call.name not in ("python", "pip")):
        call.changes()
    if call.name not in _PRINTERS:
        _check_mentions(call)
    return call.output


def _unknown(call: Call) -> None:
    if any(paths.is_settings(arg) for arg in call.args):
        call.destroys(paths.CHANGES_SETTINGS)
    _look_through(call)
    subcommands.check_unknown(call)


def _look_through(call: Call) -> None:
    for at, word in enumerate(call.args[:-1][:_MAX_BEFORE_WRAPPED]):
        if word in _WRAPPED:
            call.run(call.args[at:])
            call.output = UNKNOWN
            return


def _check_mentions(call: Call) -> None:
    findings = call.scope.findings
    if not findings.places.protected:
        return
    for arg in call.args:
        findings.touches(call.scope.resolve(arg))
        if "/" in arg:
            for path in _EMBEDDED_PATH.findall(arg):
                findings.touches(call.scope.resolve(paths.expand_home(path, findings.places.home)))
