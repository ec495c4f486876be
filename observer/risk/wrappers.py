"""Programs whose job is to run another one."""

import re
from dataclasses import dataclass, replace
from functools import partial

from observer.risk import environment, paths, subcommands
from observer.risk.call import Call, Options, Scope, by_name
from observer.risk.words import MANY, UNKNOWN


@dataclass(frozen=True)
class _Wrapper:
    valued: str = ""
    """Options that take a value."""
    skip: int = 0
    """Operands that come before the command."""
    script: str = ""
    """Options whose value is shell text."""
    folder: str = ""
    """Options whose value is the folder to run in."""
    harmless: str | None = None
    """Options with which it does nothing of its own. None means that it is never read-only."""


MAX_ITEMS = 24
"""What `xargs` reads is followed up to this many words."""

_NPX = _Wrapper("-p --package -w --workspace --filter", script="-c --call")
_UV = _Wrapper(
    "--with --from --python -p --project --package --extra --group --env-file --with-requirements --spec",
    folder="--directory",
)
_CONDA = _Wrapper("-n --name -p --prefix", folder="--cwd")

_WRAPPERS = {
    "sudo": _Wrapper("-u --user -g --group -h -p -C -r -t -T -U", folder="-D --chdir"),
    "doas": _Wrapper("-u -C"),
    "su": _Wrapper("-s --shell", skip=1, script="-c --command"),
    "runuser": _Wrapper("-u -g", script="-c --command"),
    "env": _Wrapper("-u --unset", script="-S --split-string", folder="-C --chdir", harmless="-i -u -0"),
    "time": _Wrapper("-f --format -o --output", harmless="-p -v -l -f"),
    "timeout": _Wrapper("-s --signal -k --kill-after", skip=1, harmless="-s -k --signal --foreground"),
    "nice": _Wrapper("-n --adjustment", harmless="-n"),
    "stdbuf": _Wrapper("-i -o -e", harmless="-i -o -e"),
    "ionice": _Wrapper("-c -n"),
    "exec": _Wrapper("-a", harmless=""),
    "flock": _Wrapper("-w --timeout -E", skip=1, script="-c --command"),
    "script": _Wrapper(skip=1, script="-c --command"),
    "chroot": _Wrapper(skip=1),
    "taskset": _Wrapper(skip=1),
    "strace": _Wrapper("-e -o -p -s"),
    "sshpass": _Wrapper("-p -f"),
    "xvfb-run": _Wrapper("-s -n"),
    "dotenv": _Wrapper("-e -f -c"),
    "nix-shell": _Wrapper(skip=99, script="--run --command"),
    "xcrun": _Wrapper("-sdk --sdk -toolchain --toolchain"),
    "sandbox-exec": _Wrapper("-f -n -p -D"),
    "systemd-run": _Wrapper("-u --unit -p --property -E --setenv"),
    **dict.fromkeys(("setarch", "chrt", "repeat"), _Wrapper(skip=1)),
    **dict.fromkeys(("nocorrect", "rtk"), _Wrapper(harmless="")),
    **dict.fromkeys(("linux32", "linux64", "shx"), _Wrapper()),
    **dict.fromkeys(("nohup", "setsid", "coproc", "busybox", "caffeinate", "unbuffer"), _Wrapper()),
    **dict.fromkeys(("cross-env", "pkexec", "chronic", "unshare", "corepack", "noglob"), _Wrapper()),
    **dict.fromkeys(("npx", "pnpx", "bunx"), _NPX),
    "uvx": _UV,
}

# Tools that wrap a command under these subcommands, and are judged by the subcommand tables otherwise.
_SUBCOMMANDS = {
    "npm": {"exec": _NPX, "x": _NPX},
    "pnpm": {"exec": _NPX, "dlx": _NPX},
    "yarn": {"exec": _NPX, "dlx": _NPX},
    "bun": {"x": _NPX},
    "uv": {"run": _UV},
    "direnv": {"exec": _Wrapper(skip=1)},
    "aws-vault": {"exec": _Wrapper(skip=1)},
    **{name: {"exec": _Wrapper()} for name in ("bundle", "asdf", "pyenv", "rbenv", "mise")},
    **{name: {"run": _UV} for name in ("poetry", "pipenv", "pdm", "pipx", "rye", "hatch", "pixi")},
    **{name: {"run": _CONDA} for name in ("conda", "mamba", "micromamba")},
    **{name: {"run": _Wrapper("-c -p --env-file")} for name in ("doppler", "op", "dotenvx", "railway")},
}
# These run a project's own programs by bare name, as in `yarn prisma migrate reset`.
_RUN_BY_NAME = ("yarn", "pnpm", "bun")
_BEFORE_SUBCOMMAND = "--filter -F -C --dir --cwd --prefix --directory --project -w"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


def _unwrap(call: Call, args: list[str], wrapper: _Wrapper) -> None:
    valued = f"{wrapper.valued} {wrapper.script} {wrapper.folder}"
    options = Options(args, valued, leading=True)
    command = options.operands[wrapper.skip :]
    scripts = options.values(wrapper.script)
    if wrapper.skip:
        # More options can follow the operand, as in `flock FILE -c TEXT` and `su - USER -c TEXT`.
        if wrapper.script and not scripts and (wrapper.skip > 1 or call.name == "su"):
            scripts = Options(args, valued).values(wrapper.script)
        later = Options(command, valued, leading=True)
        command, scripts = later.operands, scripts + later.values(wrapper.script)
    scope = call.scope.child()
    for folder in options.values(wrapper.folder):
        scope.cwd = scope.resolve(folder)
    for text in scripts:
        call.run_script(" ".join([text, *command]), scope)
    if not scripts:
        starts_shell = call.name == "su" or (call.name == "sudo" and options.has("-s -i"))
        call.run(_without_assignments(command, scope) or (["sh"] if starts_shell else []), scope)
    if wrapper.harmless is None or not options.only(wrapper.harmless):
        call.changes()


def _without_assignments(command: list[str], scope: Scope) -> list[str]:
    for index, word in enumerate(command):
        if match := _ASSIGNMENT.fullmatch(word):
            environment.check(match[1], match[2], scope)
            scope.variables[match[1]] = match[2]
            scope.export(match[1], match[2])
        elif word != "-":
            return command[index:]
    return []


def _wrapper(call: Call) -> None:
    _unwrap(call, call.args, _WRAPPERS[call.name])


def _tool(call: Call) -> None:
    verb, *rest = Options(call.args, _BEFORE_SUBCOMMAND, leading=True).operands or [""]
    if (call.name, verb, rest[:1]) == ("uv", "tool", ["run"]):
        verb, *rest = rest
    if (call.name, verb) == ("yarn", "workspace"):
        call.run(["yarn", *rest[1:]])
    if wrapper := _SUBCOMMANDS[call.name].get(verb):
        _unwrap(call, rest, wrapper)
        return
    subcommands.check(call)
    if call.name in _RUN_BY_NAME and (verb in subcommands.RULES or verb == "rimraf"):
        call.run([verb, *rest])


def _command(call: Call) -> None:
    options = Options(call.args, leading=True)
    if not options.has("-v -V"):
        call.run(options.operands, call.scope)


def _arch(call: Call) -> None:
    """GNU's prints the machine's type. That of macOS runs a command, and `-arm64e` is one option."""
    args = list(call.args)
    while args and args[0].startswith("-"):
        if args.pop(0) in ("-arch", "-d", "-e"):
            del args[:1]
    call.run(args)
    if "-e" in call.args:
        call.changes()


def _jobs(call: Call) -> None:
    options = Options(call.args, leading=True)
    if options.has("-x") or options.open_ended:
        call.run(options.operands)


def _eval(call: Call) -> None:
    call.run_script(" ".join(call.args), call.scope)


def _trap(call: Call) -> None:
    for text in Options(call.args, leading=True).operands[:1]:
        if text.isidentifier():
            # The function that it names may be defined later, and use variables that are set later.
            call.scope.runner.defer(partial(call.run_script, text), call.scope)
        else:
            call.run_script(text)


def _alias(call: Call) -> None:
    for arg in call.args:
        if "=" in arg and not call.scope.findings.script:
            call.run_script(arg.partition("=")[2])
            call.changes()


def _watch(call: Call) -> None:
    call.run_script(" ".join(Options(call.args, "-n --interval -q --equexit", leading=True).operands))


def _xargs(call: Call) -> None:
    valued = "-I -J -n -P -d -L -R -S -s -a -E --max-chars --max-args --max-procs --delimiter --arg-file"
    options = Options(call.args, valued, leading=True)
    command = options.operands or ["echo"]
    marks = options.values("-I -J") or (["{}"] if options.has("-i --replace") else [])
    text = call.stdin or UNKNOWN
    is_known = not options.has("-a --arg-file -d --delimiter") and (
        paths.is_listing(text) or UNKNOWN not in text
    )
    items = (text.splitlines() if marks or UNKNOWN in text else text.split()) if is_known else [MANY]
    items = items if 0 < len(items) <= MAX_ITEMS else [MANY]
    filled = [[word.replace(marks[0] or "{}", item) for word in command] for item in items if marks]
    for argv in filled or [[*command, *items]]:
        replace(call, stdin=None).run(argv)
    if options.has("--process-slot-var"):
        call.changes()


def _parallel(call: Call) -> None:
    command = Options(call.args, "-j --jobs -n -N -a -S", leading=True).operands
    command, inputs = (command[: command.index(":::")], command) if ":::" in command else (command, [])
    if command:
        call.run_script(f"{' '.join(command).replace('{}', MANY)} {MANY}")
        call.run([word.replace("{}", MANY) for word in command] * bool(command[1:]))
    for text in [] if command else inputs[1:] or [call.stdin or UNKNOWN]:
        call.run_script(text)
    call.changes()


def _each_operand(call: Call) -> None:
    for text in Options(call.args, "-n --names -c -w --warmup -r --runs").operands:
        call.run_script(re.sub(r"^(p?npm|yarn):", r"\1 run ", text))
    call.changes()


def _multiplexer(call: Call) -> None:
    """What tmux or screen starts, or types into a pane, is taken for shell text."""
    if call.name == "screen":
        call.run(Options(call.args, "-S -p -t", leading=True).operands)
    else:
        verb, *rest = Options(call.args, "-L -S -f", leading=True).operands or [""]
        if verb.startswith(("new", "split", "send", "run")):
            text = Options(rest, "-s -t -n -c -x -y -e", leading=True).operands
            call.run_script(" ".join(word for word in text if word not in ("Enter", "C-m")))
    call.changes()


RULES = by_name(
    {
        " ".join(_WRAPPERS): _wrapper,
        " ".join(_SUBCOMMANDS): _tool,
        "command builtin": _command,
        "arch": _arch,
        "jobs": _jobs,
        "eval": _eval,
        "trap": _trap,
        "alias": _alias,
        "watch": _watch,
        "xargs": _xargs,
        "parallel": _parallel,
        "concurrently hyperfine": _each_operand,
        "tmux screen": _multiplexer,
    }
)
