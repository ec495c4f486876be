"""Task runners: finds the text of the task that a call names in the project's files, and follows it."""

import contextlib
import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from observer.risk import interpreters
from observer.risk.call import Call, Options
from observer.risk.makefile import Makefile
from observer.risk.words import UNKNOWN

MAX_WORKSPACES = 40

_FOLDER = "-C --directory --prefix --cwd --dir --cd --working-dir"
_WORKSPACE = "-w --workspace --filter -F --scope"
_FILE = "-f --file --makefile --justfile --taskfile"
# These are the package manager's own commands, whatever scripts there are.
_NOT_SCRIPTS = ("install", "add", "remove", "update", "link", "pack", "publish", "why", "list")
_INCLUDE = re.compile(r"(?m)^-?include +(.+)")
_TEMPLATE = re.compile(r"\{\{\s*\.?([^{}]*?)\s*\}\}")
_JUST_VARIABLE = re.compile(r"""(?m)^(?:export )?([\w-]+)\s*:=\s*(?:"([^"]*)"|'([^']*)')\s*$""")
_JUST_RECIPE = re.compile(r"(?m)^@?([\w-]+)((?: [^:\n]*)?):(?!=)(.*)\n((?:(?:[ \t].*)?\n)*)")


def _manifest(call: Call, names: Sequence[str]) -> tuple[str, str]:
    """The path and the text of the nearest. The call moves to its folder. Raises LookupError."""
    folder = call.scope.cwd
    while True:
        for path in (posixpath.join(folder, name) for name in names):
            if text := call.scope.read(path):
                call.scope.cwd = folder
                return path, text
        if folder in ("/", call.scope.findings.places.home):
            raise LookupError
        folder = posixpath.dirname(folder)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * bool(value)


def _filled(text: str, values: dict[str, Any]) -> str:
    return _TEMPLATE.sub(
        lambda match: value if isinstance(value := values.get(match[1]), str) else UNKNOWN, text
    )


def _follow(call: Call, path: str, texts: Sequence[str], arguments: Sequence[str] = ()) -> None:
    """The arguments go to the last text."""
    last = [f"{text} {shlex.join(arguments)}" for text in texts[-1:]]
    call.scope.runner.run_file(path, [*texts[:-1], *last], call.scope.child())


def _package_script(call: Call, options: Options) -> None:
    words, wanted = options.operands, options.values(_WORKSPACE)
    if words[0] == "workspace":
        wanted, words = words[1:2], words[2:]
    is_monorepo_tool = call.name in ("turbo", "lerna") or words[0] == "workspaces"
    words = words[(words[0] == "workspaces") + (words[1:2] == ["foreach"]) :]
    if words[0] in ("run", "run-script"):
        words = words[1:]
    elif words[0] in _NOT_SCRIPTS or (call.name == "npm" and words[0] not in ("test", "start", "stop")):
        return
    name, *arguments = words
    if wanted or is_monorepo_tool or not {"-r", "--recursive", "--workspaces"}.isdisjoint(call.args):
        manifests = _workspaces(call, wanted or ["*"])
    else:
        manifests = [_manifest(call, ["composer.json" if call.name == "composer" else "package.json"])]
    for path, text in manifests:
        call.scope.cwd, scripts = posixpath.dirname(path), json.loads(text).get("scripts", {})
        for each in (f"pre{name}", name, f"post{name}") if name in scripts else ():
            _follow(call, path, _listed(scripts.get(each)), arguments if each == name else ())


def _workspaces(call: Call, wanted: Sequence[str]) -> list[tuple[str, str]]:
    """The manifests of those whose name or folder is wanted."""
    scope, found = call.scope, []
    given = json.loads(_manifest(call, ["package.json"])[1]).get("workspaces")
    patterns = given.get("packages", []) if isinstance(given, dict) else _listed(given)
    patterns += re.findall(
        r"""(?m)^ *- *["']?([\w./*-]+)""", scope.read(f"{scope.cwd}/pnpm-workspace.yaml") or ""
    )
    paths = (path for each in patterns for path in scope.glob(scope.resolve(f"{each}/package.json")))
    for path in islice(dict.fromkeys(paths), MAX_WORKSPACES):
        text = scope.read(path) or "{}"
        names = (json.loads(text).get("name", ""), posixpath.relpath(posixpath.dirname(path), scope.cwd))
        if any(fnmatchcase(name, each.strip("./")) for name in names for each in wanted):
            found.append((path, text))
    return found


def _several_scripts(call: Call, options: Options) -> None:
    scripts = json.loads(_manifest(call, ["package.json"])[1])["scripts"]
    for name in (name for pattern in options.operands for name in scripts if fnmatchcase(name, pattern)):
        _package_script(replace(call, name="npm"), Options(["run", name]))


def _deno(call: Call, options: Options) -> None:
    if options.operands[0] == "task":
        path, text = _manifest(call, ["deno.json"])
        task = json.loads(text)["tasks"][options.operands[1]]
        _follow(call, path, [task if isinstance(task, str) else task["command"]], options.operands[2:])


def _make(call: Call, options: Options) -> None:
    scope = call.scope
    paths = map(scope.resolve, options.values(_FILE) or ["GNUmakefile", "makefile", "Makefile"])
    path, text = [(path, text) for path in paths if (text := scope.read(path))][0]  # noqa: RUF015
    given = dict(word.split("=", 1) for word in options.operands if "=" in word)
    inherited = {**scope.variables, "HOME": scope.findings.places.home}
    goals = [word for word in options.operands if "=" not in word and not word.isdigit()]
    text = _INCLUDE.sub(
        lambda line: "\n".join(scope.read(scope.resolve(name)) or "" for name in line[1].split()), text
    )
    makefile = Makefile(text, scope.cwd, given, inherited)
    _follow(call, path, makefile.lines(goals, lambda target: scope.exists(scope.resolve(target))))


def _just(call: Call, options: Options) -> None:
    path, text = _manifest(call, options.values(_FILE) or ["justfile", "Justfile", ".justfile"])
    recipes = {match[1]: match.groups()[1:] for match in _JUST_RECIPE.finditer(text + "\n")}
    variables = {name: double or single for name, double, single in _JUST_VARIABLE.findall(text)}

    def lines(name: str, arguments: list[str]) -> Iterator[str]:
        parameters, needs, body = recipes.pop(name)
        values = dict(variables)
        for parameter in parameters.split():
            key, _, default = parameter.lstrip("+*$").partition("=")
            values[key] = arguments.pop(0) if arguments else default.strip("'\"")
        for need in re.findall(r"[\w-]+", needs.partition("#")[0]):
            yield from lines(need, [UNKNOWN] * 9 * ("(" in needs)) if need in recipes else ()
        own = [line.lstrip(" \t@-") for line in _filled(body, values).replace("\\\n", "").splitlines()]
        yield from ["\n".join(own)] if body.lstrip().startswith("#!") else own

    words = options.operands or list(recipes)[:1]
    while words:
        _follow(call, path, list(lines(words.pop(0), words)))


def _mise(call: Call, options: Options) -> None:
    name, *arguments = options.operands[options.operands[0] in ("run", "r") :]
    for folder in ("mise-tasks", ".mise/tasks", ".mise-tasks", ".config/mise/tasks"):
        if call.scope.exists(call.scope.resolve(file := f"{folder}/{name.replace(':', '/')}")):
            interpreters.run_file(call, file, arguments, is_shell=True)
    path, text = _manifest(call, ["mise.toml", ".mise.toml"])
    tasks = tomllib.loads(text)["tasks"]

    def lines(name: str) -> Iterator[str]:
        task = tasks.pop(name, {})
        task = task if isinstance(task, dict) else {"run": task}
        for need in _listed(task.get("depends")):
            yield from lines(need)
        for line in _listed(task.get("run")):
            folder = f"cd {shlex.quote(task['dir'])} || exit\n" if "dir" in task else ""
            yield _filled(folder + line.rstrip(), {"config_root": call.scope.cwd})

    _follow(call, path, list(lines(name)), arguments)


def _taskfile(call: Call, options: Options) -> None:
    import yaml

    path, text = _manifest(call, options.values(_FILE) or ["Taskfile.yml", "Taskfile.yaml", "taskfile.yml"])
    try:
        whole = yaml.safe_load(text)
    except yaml.YAMLError:
        return

    def lines(name: str) -> Iterator[str]:
        task = whole["tasks"].pop(name, {})
        task = task if isinstance(task, dict) else {"cmds": task}
        values = {"ROOT_DIR": call.scope.cwd, **whole.get("vars", {}), **task.get("vars", {})}
        folder = f"cd {shlex.quote(task['dir'])} || exit\n" if "dir" in task else ""
        needs = [need if isinstance(need, dict) else {"task": need} for need in _listed(task.get("deps"))]
        for step in [*needs, *_listed(task.get("cmds") or task.get("cmd"))]:
            if isinstance(step, dict) and "task" in step:
                yield from lines(step["task"])
            else:
                yield _filled(folder + (step if isinstance(step, str) else step.get("cmd", "")), values)

    _follow(call, path, [line for name in options.operands or ["default"] for line in lines(name)])


def _pyproject(call: Call, options: Options) -> None:
    name, *arguments = options.operands[options.operands[0] == "run" :]
    path, text = _manifest(call, ["pyproject.toml"])
    task = tomllib.loads(text)["tool"][call.name]["tasks" if call.name == "poe" else "scripts"][name]
    line = task if isinstance(task, str) else task.get("cmd") or task["shell"]
    _follow(call, path, [line if isinstance(line, str) else shlex.join(line)], arguments)


_READERS: dict[str, Callable[[Call, Options], None]] = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "composer", "turbo", "lerna"), _package_script),
    **dict.fromkeys(("npm-run-all", "run-s", "run-p"), _several_scripts),
    **dict.fromkeys(("make", "gmake"), _make),
    **dict.fromkeys(("poe", "pdm"), _pyproject),
    "deno": _deno,
    "just": _just,
    "mise": _mise,
    "task": _taskfile,
}


def follow(call: Call) -> None:
    reader = _READERS.get(call.name)
    if reader is None or call.scope.findings.disk is None:
        return
    options = Options(call.args, f"{_FOLDER} {_FILE} {_WORKSPACE}")
    if reader in (_make, _just, _taskfile) and options.has("-n --dry-run --list --help --version"):
        return
    call = replace(call, scope=call.scope.child())
    call.scope.set_arguments(None)
    for folder in options.values(_FOLDER):
        call.scope.cwd = call.scope.resolve(folder)
    # The runner, too, runs nothing if there is no such task or its file is malformed.
    with contextlib.suppress(LookupError, ValueError, TypeError, AttributeError, RecursionError):
        reader(call, options)
