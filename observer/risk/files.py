"""Programs that delete, move and write files."""

import posixpath
import re
from dataclasses import replace

from observer.risk import paths
from observer.risk.call import Call, Options, Rule, by_name
from observer.risk.effects import MakeFolder, Transfer, Unpack, Write, WriteKind
from observer.risk.words import MANY, UNKNOWN

_DATABASE_FILE = re.compile(r"\.(?:db|sqlite3?|duckdb|rdb|tfstate)$")
_EVERYTHING = re.compile(r"(?:^|/)\.?\*+(?:\.\*)?$|\*\*")

_SED_ADDRESS = r"(?:\d+(?:~\d+)?|\$|/(?:\\.|[^/\\\n])*/I?)"
_SED_RANGE = rf"(?:{_SED_ADDRESS}(?:\s*,\s*(?:{_SED_ADDRESS}|[+~]\d+))?)?"
_SED_FIELD = r"(?:\\.|(?!(?P=mark))[^\\\n])*(?P=mark)"
_SED_EDIT = rf"[sy](?P<mark>[^\\\n\w]){_SED_FIELD}{_SED_FIELD}"
# Everything in a sed script except `e`, `w` and what is too rare to be worth telling apart from them.
_SED_HARMLESS = re.compile(
    rf"[\s;]*+{_SED_RANGE}\s*+!?\s*+(?:\{{|(?:{_SED_EDIT}[gpiImM\d]*|[pPdDnNgGhHxlqQz=}}])(?=[\s;}}]|$))"
)
_SED_WRITES = re.compile(r"(?:^|[\s;/$\d])[gp]*[wW] +([^\n]+)")
_SED_RUNS = re.compile(r"(?:^|[;\n])[\d$]*e +([^\n]+)")
_SED_RUNS_RESULT = re.compile(rf"(?:^|[;\n])\s*(?:e|{_SED_RANGE}{_SED_EDIT}[gpiI]*e[gpiI]*)\s*(?:$|;)")


def _rm(call: Call) -> None:
    options, scope = Options(call.args), call.scope
    targets = options.operands
    is_unsure = any(UNKNOWN in flag for flag, _ in options.flags)
    recursive = call.name in ("rimraf", "del-cli") or options.has("-r -R --recursive")
    if MANY in "".join(targets):
        scope.may_destroy("Deletes every file in a list that is made at run time")
    elif recursive:
        scope.may_destroy(_recursive_reason(call, targets))
    elif is_unsure:
        scope.may_destroy("Deletes with options that are only known at run time")
    for target in targets:
        if _EVERYTHING.search(target):
            scope.may_destroy(f"Deletes every file that matches {call.name_of(target)}")
        elif _DATABASE_FILE.search(target):
            scope.may_destroy(f"Deletes the data in {call.name_of(target)}")
        scope.deletes(target, recursive or is_unsure)
    call.changes()


def _recursive_reason(call: Call, targets: list[str]) -> str:
    if not targets or targets[0] == UNKNOWN:
        return "Deletes a folder that is only known at run time"
    first = call.name_of(targets[0])
    if len(targets) == 1:
        return f"Deletes {first} and everything in it"
    others = call.name_of(targets[1]) if len(targets) == 2 else f"{len(targets) - 1} more"
    return f"Deletes {first} and {others}, with everything in them"


def _rmdir(call: Call) -> None:
    """It takes only empty folders."""
    for target in Options(call.args).operands:
        call.scope.removes(target, "Deletes")
    call.changes()


def _shred(call: Call) -> None:
    call.scope.may_destroy("Erases files for good")
    for target in Options(call.args, "-n -s").operands:
        call.scope.deletes(target)


def takes_whole(call: Call, folders: list[str]) -> None:
    """A copy or an archive of a folder above Pulse's state carries off its keys."""
    if any(paths.holds_protected(call.scope.resolve(word), call.scope.findings.places) for word in folders):
        call.destroys(paths.TOUCHES_PULSE)


def transfer(call: Call, made: Transfer, words: list[str]) -> None:
    """Rates and records one whose paths are still the command's own words."""
    scope, target = call.scope, made.target
    takes_whole(call, list(made.sources))
    made = replace(made, overwrites=False) if scope.resolve(target) in scope.absent else made
    is_folder = made.into or len(made.sources) > 1 or target.endswith(("/", "/.")) or target in (".", "..")
    for source in made.sources:
        inside = scope.resolve(posixpath.join(target, posixpath.basename(source.rstrip("/"))))
        written = inside if is_folder else scope.resolve(target)
        if made.kind == "move":
            scope.removes(source, "Moves")
        if scope.resolve(source) in scope.findings.downloads:
            scope.findings.downloads |= {scope.resolve(target), inside}
        if written.endswith("/.claude"):
            call.destroys(paths.CHANGES_SETTINGS)
        if paths.is_file(scope.resolve(target)):
            scope.findings.alters(written, "Writes", is_guess=not scope.remote)
            # The text does not show whether the target is a folder, so it may be judged as both.
            if "." not in posixpath.basename(target)[1:]:
                scope.findings.alters(inside, "Writes", is_guess=not scope.remote)
            scope.may_alter(inside)
    if paths.is_file(scope.resolve(target)) and made.sources:
        located = tuple(map(scope.locate, made.sources))
        scope.record(replace(made, sources=located, target=scope.locate(target)), *words)


def copy_or_move(call: Call) -> None:
    options = Options(call.args, "-t --target-directory -S" + (" -m -o -g" if call.name == "install" else ""))
    words, folders = options.operands, options.values("-t --target-directory")
    if call.name == "install" and options.has("-d"):
        return _mkdir(call)
    *sources, target = [*words, *folders[-1:]] + ["."] * (len(words) + len(folders) < 2)
    if call.name == "mv" and target == "/dev/null":
        call.destroys("Throws files away by moving them to /dev/null")
    is_link = call.name == "ln" or (call.name == "cp" and options.has("-s --symbolic-link"))
    if call.name == "ln" and options.has("-s --symbolic") and not options.has("-r --relative"):
        sources = [posixpath.join(posixpath.dirname(target), source) for source in sources]
    is_exact = options.has("-T --no-target-directory") or (call.name == "ln" and options.has("-n -h"))
    keeps = (
        options.has("-n --no-clobber -i -b --backup") if call.name != "ln" else not options.has("-f --force")
    )
    made = Transfer(
        "link" if is_link else "move" if call.name == "mv" else "copy",
        tuple(sources),
        target,
        into=True if folders else False if is_exact else None,
        overwrites=not keeps,
        recursive=call.name not in ("cp", "install") or options.has("-r -R --recursive -a --archive"),
    )
    transfer(call, made, words)
    return call.changes()


def _writes_operands(kind: WriteKind, valued: str = "") -> Rule:
    def rule(call: Call) -> None:
        for path in Options(call.args, valued).operands:
            call.scope.writes(path, kind)
        call.changes()

    return rule


def _trash(call: Call) -> None:
    for target in Options(call.args).operands:
        call.scope.removes(target, "Moves to the trash:")
        call.scope.findings.alters(call.scope.resolve(target), "Moves to the trash:")
    call.changes()


def _tee(call: Call) -> None:
    findings = call.scope.findings
    call.output = call.stdin or UNKNOWN
    options = Options(call.args)
    for path in options.operands:
        call.scope.writes(path, "append" if options.has("-a --append") else "replace")
        if call.output != UNKNOWN:
            findings.contents[call.scope.resolve(path)] = call.output
        elif findings.has_fetched:
            findings.downloads.add(call.scope.resolve(path))


def _truncate(call: Call) -> None:
    for path in Options(call.args, "-s --size -r --reference").operands:
        call.scope.may_destroy(f"Cuts off the contents of {call.name_of(path)}")
        call.scope.writes(path)
    call.changes()


def _mkdir(call: Call) -> None:
    for path in Options(call.args, "-m --mode").operands:
        call.scope.may_alter(path)
        call.scope.record(MakeFolder(call.scope.locate(path)))
    call.changes("Makes a folder")


def _permissions(call: Call) -> None:
    options = Options(call.args)
    places = call.scope.findings.places
    for word in options.operands:
        path = call.scope.resolve(word)
        call.scope.may_alter(word)
        call.scope.record(Write(call.scope.locate(word), "touch", options.has("-R --recursive")), word)
        is_vast = path == places.home or path.count("/") == 1 or paths.holds_protected(path, places)
        if options.has("-R --recursive") and is_vast and UNKNOWN not in path:
            call.destroys(f"Changes who may use everything in {call.name_of(word)}")
        if paths.sensitive_kind(path, places):
            call.scope.findings.alters(path, "Changes", is_guess=not call.scope.remote)
    call.changes("Changes file permissions")


def _dd(call: Call) -> None:
    for arg in call.args:
        if arg.startswith("of="):
            call.scope.writes(paths.expand_home(arg[3:], call.scope.findings.places.home))
    call.changes()


def _sed(call: Call) -> None:
    # BSD sed takes the backup suffix as a word of its own, nearly always an empty one.
    args = ["-i" if re.fullmatch(r"-[Ernsz]*i.*", arg) else arg for arg in call.args if arg]
    options = Options(args, "-e --expression -f --file -l")
    scripts, inputs = options.values("-e --expression"), options.operands
    if not scripts and not options.has("-f --file"):
        scripts, inputs = inputs[:1], inputs[1:]
    if options.has("-i -I --in-place"):
        for path in inputs:
            call.scope.writes(path, "edit")
    for script in scripts:
        position = 0
        while match := _SED_HARMLESS.match(script, position):
            position = match.end()
        rest = script[position:].lstrip("; \n")
        for path in _SED_WRITES.findall(rest) if not re.match(r"\S*[aic][\\ ]", rest) else ():
            call.scope.writes(path)
        for command in _SED_RUNS.findall(rest):
            call.run_script(command)
        if _SED_RUNS_RESULT.match(rest):
            call.doubts()
        if rest or UNKNOWN in script:
            call.changes()
    if options.open_ended or options.has("-i -I --in-place -f --file"):
        call.changes()


def _unpacks(call: Call, archives: list[str], folders: list[str], strips: str = "") -> None:
    folder = call.scope.locate(posixpath.join(".", *folders))
    for archive in archives[:1]:
        call.scope.record(
            Unpack(call.scope.locate(archive), folder, int(strips) if strips.isdecimal() else 0)
        )


def _tar(call: Call) -> None:
    args = ["-" + arg if index == 0 and arg.isalpha() else arg for index, arg in enumerate(call.args)]
    options = Options(args, "-f --file -C --directory --to-command --strip-components")
    if options.has("--remove-files"):
        call.destroys("Deletes the files that it archives")
    if options.has("-c --create"):
        base = options.values("-C --directory")[-1:]
        takes_whole(call, [posixpath.join(*base, word) for word in options.operands])
        for path in options.values("-f --file"):
            if path != "-":
                call.scope.writes(path)
    if options.has("-x --extract"):
        for folder in options.values("-C --directory"):
            call.scope.findings.alters(call.scope.resolve(folder), "Unpacks into")
        strips = "".join(options.values("--strip-components")[-1:])
        if not options.has("-k --keep-old-files --skip-old-files -O --to-stdout"):
            _unpacks(call, options.values("-f --file"), options.values("-C --directory"), strips)
    if not (options.has("-t --list") and options.only("-t --list -f --file -v -z -j -J")):
        call.changes()


def _zip(call: Call) -> None:
    options = Options(call.args, "-x")
    operands = options.operands
    for path in operands[1:] * options.has("-m --move"):
        call.scope.deletes(path, options.has("-r"))
    takes_whole(call, operands[1:])
    for archive in operands[:1]:
        call.scope.writes(archive, "edit")
    call.changes()


def _virtual_environment(call: Call) -> None:
    options = Options(call.args, "--prompt -p --python")
    for folder in options.operands * options.has("--clear"):
        call.scope.deletes(folder, recursive=True)
    call.changes()


def _unzip(call: Call) -> None:
    options = Options(call.args, "-d")
    for folder in options.values("-d"):
        call.scope.findings.alters(call.scope.resolve(folder), "Unpacks into")
    if options.has("-o"):
        _unpacks(call, options.operands, options.values("-d"))
    if not (options.flags and options.only("-l -p -t")):
        call.changes()


RULES = by_name(
    {
        "rm unlink rimraf del-cli": _rm,
        "rmdir": _rmdir,
        "trash trash-put": _trash,
        "shred srm": _shred,
        "cp mv ln install": copy_or_move,
        "touch": _writes_operands("touch", "-d -r -t --date --reference"),
        "sponge vi vim nvim nano emacs ed ex dos2unix": _writes_operands("edit", "-c"),
        "patch": _writes_operands("edit", "-p -i -d"),
        "tee": _tee,
        "truncate": _truncate,
        "mkdir": _mkdir,
        "chmod chown chgrp chattr": _permissions,
        "dd": _dd,
        "sed gsed": _sed,
        "tar": _tar,
        "zip": _zip,
        "venv virtualenv": _virtual_environment,
        "unzip": _unzip,
    }
)
