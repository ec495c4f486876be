"""Shells and language runtimes: where their program comes from, and what inline code plainly does."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from observer.risk import databases, paths, subcommands
from observer.risk.call import Call, Options, by_name
from observer.risk.requests import SENDS_DELETE
from observer.risk.words import UNKNOWN, shown

RUNS_DOWNLOAD = "Runs code straight from the internet"
_STDIN = ("-", "/dev/stdin")


@dataclass(frozen=True)
class _Runtime:
    inline: str
    """Options whose value is a program."""
    valued: str = ""


_RUNTIMES = {
    "python": _Runtime("-c", "-W -X"),
    "node": _Runtime("-e --eval -p --print", "-r --require --import --loader"),
    "tsx": _Runtime("-e --eval"),
    "ts-node": _Runtime("-e --eval"),
    "ruby": _Runtime("-e", "-r -I"),
    "perl": _Runtime("-e -E", "-I -M"),
    "php": _Runtime("-r", "-d"),
    "lua": _Runtime("-e"),
    "rscript": _Runtime("-e"),
    "osascript": _Runtime("-e"),
    "pwsh": _Runtime("-c -Command"),
    "powershell": _Runtime("-c -Command"),
}

_DELETES_TREE = re.compile(
    r"\b(?:rmtree|rm_rf|rm_r|remove_tree)\b[ (]|\brm(?:dir)?(?:Sync)?\([^)]{0,200}recursive"
    r"|Remove-Item[^\n]{0,200}-Recurse"
)
_DROPS_DATA = re.compile(
    r"\.(?:drop_all|flushall|flushdb|dropDatabase|delete_all|destroy_all|deleteMany)\b|all\(\)\.delete"
    r"|::(?:truncate|drop\w*|query\(\)->delete)\(|->truncate\("
)
_EVALUATES = re.compile(r"\b(?:exec|eval)\s*\(")
_FETCHES = re.compile(r"urlopen|requests\.get|fetch\(")
_STRING = r"""(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)')"""
_DELETES_PATH = re.compile(
    rf"\b(rmtree|rm_rf|rm_r|rmSync|rmdirSync|os\.remove|unlink|unlinkSync)\(\s*{_STRING}(?=\s*[,)])"
)
_REPLACES_PATH = re.compile(rf"""\b(?:open(?=\([^()]*,\s*["']wb?["'])|writeFileSync)\(\s*{_STRING}(?=\s*,)""")
_DELETES_FILE = re.compile(r"\bos\.remove\(|\bunlink(?:Sync)?\(")
_LISTS = re.compile(r"glob\(|listdir\(|iterdir\(|\bwalk\(|readdir")
_SENDS_DELETE = re.compile(
    r"""\b(?:requests|httpx|axios)\.delete\(|\bmethod["']?\s*[:=]\s*["']DELETE["']|\.request\(\s*["']DELETE["']"""
)
_SHELLS_OUT = re.compile(
    rf"\b(?:do (?:shell )?script|system|popen|execSync|subprocess\.\w+)\s*\(?\s*f?{_STRING}"
)
_SPAWNS = re.compile(r"\bsubprocess\.\w+\(\s*\[([^\[\]]*)\]")
_QUERIES = re.compile(rf"\b(?:execute|executescript|query)\(\s*f?{_STRING}")
_WRITES = re.compile(r"""write|dump\(|unlink|remove|rename|["'][wa]\+?b?["']""", re.IGNORECASE)
_QUOTED_PATH = re.compile(
    r"""(?:open|Path|expanduser|Sync|File|write|join|remove)\([^'"()]*["']([^'"\s]+)["']"""
)
_NAMES_SETTINGS = re.compile(r"""["'/]\.claude[/"', )]{1,8}settings[\w.]*json["']""")
# A module that is the program of another name.
_MODULES = {"observer": "pulse", "observer.cli": "pulse", "django": "django-admin"}


def run_file(call: Call, path: str, args: Sequence[str], *, is_shell: bool) -> None:
    """Judges a script by its name and its origin. Shell is followed. Other code is searched."""
    findings, is_sourced = call.scope.findings, call.name in ("source", ".")
    resolved = call.scope.resolve(path)
    own = findings.contents.get(resolved)
    text = own or call.scope.read(resolved)
    if resolved in findings.downloads or (findings.has_fetched and path.startswith("/dev/fd/")):
        call.destroys(RUNS_DOWNLOAD)
    elif is_shell and path.startswith("/dev/fd/"):
        call.doubts()
    elif text and is_shell and not re.match(r"#!(?!.*sh\b)", text):
        scope = call.scope if is_sourced else replace(call.scope.child(), exits_on_error=False)
        if not is_sourced:
            scope.set_arguments(args)
        scope.variables |= dict.fromkeys(("BASH_SOURCE", *["0"] * (not is_sourced)), resolved)
        if own:
            call.run_script(text, scope)
        else:
            scope.runner.run_file(resolved, [text], scope)
    elif own:
        check_code(call, own)
    elif text:
        with findings.within(replace(findings.part, outer=findings.part, script=findings.name(resolved))):
            _record_deletes(call, text)
    if resolved.endswith("/scripts/up"):
        call.destroys("Runs scripts/up, the name of the script that starts Pulse")
    subcommands.check_task(call, posixpath.basename(path).partition(".")[0])


def _record_deletes(call: Call, code: str) -> None:
    """Those whose path is spelt out. After a change of folder, it is no longer known what that means."""
    for name, double, single in _DELETES_PATH.findall(code.partition("chdir")[0]):
        call.scope.deletes(double or single, recursive=name not in ("os.remove", "unlink", "unlinkSync"))


def _check_files(call: Call, code: str) -> None:
    _record_deletes(call, code)
    known, _, later = code.partition("chdir")
    unknown = _DELETES_PATH.sub("", known) + later
    for variable in re.findall(r"\b(\w+) ?= ?[\w.]*mkdtemp", code):
        unknown = re.sub(rf"(?:rmtree|rmSync)\({variable}\s*[,)]", "", unknown)
    if _DELETES_TREE.search(code):
        reason = "Runs code that deletes a folder and everything in it"
        (call.destroys if _DELETES_TREE.search(unknown) else call.scope.may_destroy)(reason)
    elif _LISTS.search(code) and _DELETES_FILE.search(unknown):
        call.destroys("Runs code that deletes the files that it finds")
    for double, single in _REPLACES_PATH.findall(known):
        is_read = code.count(path := double or single) > 1
        call.scope.writes(path, "edit" if is_read else "replace")


def check_code(call: Call, code: str) -> None:
    """Other languages are not parsed. This only spots the usual spellings of the worst that they do."""
    findings = call.scope.findings
    _check_files(call, code)
    if _DROPS_DATA.search(code):
        call.destroys("Runs code that deletes data from a database")
    if _SENDS_DELETE.search(code):
        call.destroys(SENDS_DELETE)
    if findings.has_fetched and code.startswith(UNKNOWN):
        call.destroys(RUNS_DOWNLOAD)
    if _EVALUATES.search(code) and (findings.has_fetched or _FETCHES.search(code)):
        call.destroys(RUNS_DOWNLOAD)
    if paths.names_protected(code, findings.places):
        call.destroys(paths.TOUCHES_PULSE)
    for double, single in _SHELLS_OUT.findall(code):
        call.run_script(double or single)
    for items in _SPAWNS.findall(code):
        if items.lstrip().startswith(("'", '"')):
            call.run([double or single for double, single in re.findall(_STRING, items)])
    for double, single in _QUERIES.findall(code):
        if reason := databases.sql_harm(double or single):
            call.destroys(reason)
    if _WRITES.search(code):
        if _NAMES_SETTINGS.search(code):
            call.destroys(paths.CHANGES_SETTINGS)
        for word in _QUOTED_PATH.findall(code):
            path = call.scope.resolve(paths.expand_home(word, findings.places.home))
            if paths.sensitive_kind(path, findings.places):
                findings.alters(path, "Writes")


def _shell(call: Call) -> None:
    args = ["-" + arg[1:] if arg.startswith("+") else arg for arg in call.args]
    options = Options(args, "-o -O --rcfile --init-file", leading=True)
    first, *rest = options.operands or ["-"]
    if call.args == ["--version"] or (options.has("-n") and options.only("-n")):
        return
    if options.has("-c --command"):
        if call.scope.findings.has_fetched and first.startswith(UNKNOWN):
            call.destroys(RUNS_DOWNLOAD)
        scope = call.scope.child()
        scope.variables = {"0": "".join(rest[:1])}
        scope.set_arguments(rest[1:])
        call.run_script(first, scope)
        # Anything more makes the shell read start-up files, and other shells have other syntax.
        if options.only("-c -e -u -x -o") and call.name in ("sh", "bash", "dash"):
            return
    elif first not in _STDIN and not options.has("-s"):
        _run_named(call, first, rest, is_shell=True)
    elif call.stdin:
        if call.scope.findings.has_fetched and call.stdin.startswith(UNKNOWN):
            call.destroys(RUNS_DOWNLOAD)
        replace(call, stdin=None).run_script(call.stdin)
    call.changes()


def _source(call: Call) -> None:
    if call.args and call.args[0] in _STDIN:
        call.run(["sh"])
    elif call.args:
        run_file(call, call.args[0], (), is_shell=True)
    call.changes(f"Runs {shown(''.join(call.args[:1])) or call.name}")


def _run_named(call: Call, script: str, args: list[str], *, is_shell: bool) -> None:
    with call.scope.part([script, *args], call.stdin is not None):
        run_file(call, script, args, is_shell=is_shell)
    call.changes(f"Runs {shown(script)}")
    name = posixpath.basename(script)
    if name in ("artisan", "rails", "manage.py") and {"tinker", "runner", "shell"}.intersection(args[:1]):
        check_code(call, "\n".join([*args[1:], call.stdin or ""]))
    if name in subcommands.RULES or name == "pulse":
        call.run([name, *args])
    elif any(map(paths.is_settings, args)):
        call.destroys(paths.CHANGES_SETTINGS)


def _runtime(call: Call) -> None:
    if call.args in (["--version"], ["-V"]) or (call.args == ["-v"] and call.name != "python"):
        return
    runtime = _RUNTIMES[call.name]
    if call.name == "python" and "-m" in call.args[:-1]:
        at = call.args.index("-m")
        if not Options(call.args[:at], runtime.valued).operands:
            module, *args = call.args[at + 1 :]
            call.run([_MODULES.get(module, module), *args])
            call.changes()
            return
    options = Options(call.args, f"{runtime.inline} {runtime.valued}", leading=True)
    first, *rest = options.operands or ["-"]
    if programs := options.values(runtime.inline):
        for code in programs:
            check_code(call, code)
        if call.name in ("perl", "ruby") and options.has("-i"):
            for path in options.operands:
                call.scope.writes(path, "edit")
    elif first not in _STDIN:
        _run_named(call, first, rest, is_shell=False)
    elif call.stdin:
        check_code(call, call.stdin)
    call.changes()


RULES = by_name({"sh bash dash zsh ksh ash fish": _shell, "source .": _source, " ".join(_RUNTIMES): _runtime})
