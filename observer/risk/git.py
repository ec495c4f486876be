"""Git: what loses history or uncommitted work, and what only looks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from observer.risk import files
from observer.risk.call import Call, Options, Rule
from observer.risk.effects import (
    Bring,
    Clean,
    Delete,
    Discard,
    DropStash,
    ForcePush,
    GitChange,
    MakeFolder,
    MoveBranch,
    Rewrite,
)
from observer.risk.words import MANY, STAR, UNKNOWN, WORD, shown

_DISCARDS = "Discards uncommitted changes"
_IN_SUBMODULES = "Discards any uncommitted changes in submodules"
_REWRITES = "Rewrites git history"
_DROPS_LOST_COMMITS = "Removes git's way back to lost commits"

_READS = frozenset(
    """
    status log diff show blame annotate shortlog describe grep whatchanged rev-parse rev-list ls-files ls-tree
    ls-remote cat-file show-ref show-branch for-each-ref merge-base name-rev diff-tree diff-files diff-index
    range-diff cherry count-objects check-ignore check-attr check-ref-format var version
    """.split()  # noqa: SIM905
)
_READ_BUT_ACTS = "--output --ext-diff --open-files-in-pager -O --upload-pack --exec"

# The first operands with which each only reads. "" is none.
_READING = {
    "stash": ("list", "show"),
    "reflog": ("", "show", "HEAD"),
    "remote": ("", "show", "get-url"),
    "worktree": ("list",),
    "submodule": ("", "status"),
    "notes": ("", "list", "show"),
    "bisect": ("log",),
    "lfs": ("ls-files", "status"),
}

# For each: the first operands or the options that make it destroy. None means that it always does.
_REWRITING: dict[str, tuple[str | None, str]] = {
    "reflog": ("expire delete drop", _DROPS_LOST_COMMITS),
    "lfs": ("migrate prune", _REWRITES),
    "checkout-index": ("-f --force", _DISCARDS),
    "read-tree": ("--reset", _DISCARDS),
    "update-ref": ("-d", "Deletes a git reference"),
    "gc": ("--prune", _DROPS_LOST_COMMITS),
    "prune": (None, _DROPS_LOST_COMMITS),
    "filter-branch": (None, _REWRITES),
    "filter-repo": (None, _REWRITES),
}
_COMMITTING = ("commit", "merge", "rebase", "cherry-pick", "revert", "am", "pull")
_WHOLE_TREE = (":/",)

_HOLDS_COMMAND = re.compile(
    r"alias\..+|core\.(?:pager|editor|sshcommand|fsmonitor)|diff\.external|sequence\.editor", re.IGNORECASE
)
_RUNS_LATER = re.compile(r"core\.(?:hookspath|sshcommand|fsmonitor)|credential\..*", re.IGNORECASE)
# A branch can be named like a file, so this goes by the usual shapes. `v1.2` and `fix/login` are branches.
_LOOKS_LIKE_PATH = re.compile(
    r"^(?!(?:feat|feature|fix|bugfix|hotfix|chore|release|origin|dependabot|renovate)/)"
    r"(?:[./]|:/|(?:src|lib|tests?)(?:/|$)|README|LICENSE|[A-Z]\w+file$|.*(?:/$|\*|\.(?!x$)[A-Za-z]\w*$))"
)


def _git(call: Call) -> None:
    options = Options(call.args, "-C -c --git-dir --work-tree --namespace --config-env", leading=True)
    scope = call.scope.child()
    for folder in options.values("-C"):
        scope.cwd = scope.resolve(folder)
    if options.has("--git-dir --work-tree") or "GIT_DIR" in scope.variables:
        scope.cwd = "/" + UNKNOWN
    verb, *args = options.operands or ["version"]
    inner = replace(call, name=f"git {verb}", args=args, scope=scope)
    if UNKNOWN in verb:
        call.doubts("Runs a git command that is only known at run time")
    for setting in options.values("-c"):
        key, _, value = setting.partition("=")
        _check_setting(inner, key, value)
    if not options.only("-C --no-pager -P --version --no-optional-locks"):
        inner.changes()
    if args not in (["--help"], ["-h"]):
        _SPECIAL.get(verb, _general)(inner, verb)
    if (
        "--recurse-submodules" in args
        and not {"--hard", "-f", "--force"}.isdisjoint(args)
        and verb != "fetch"
    ):
        call.destroys(_IN_SUBMODULES)
    names_commit = verb in ("rev-parse", "symbolic-ref", "merge-base", "describe") or args == [
        "--show-current"
    ]
    call.output = WORD if names_commit and inner.output == UNKNOWN else inner.output


def _check_setting(call: Call, key: str, value: str) -> None:
    if _HOLDS_COMMAND.fullmatch(key):
        is_git_alias = key.lower().startswith("alias.") and not value.startswith("!")
        call.run_script("git " + value if is_git_alias else value.removeprefix("!"))


def _discards(call: Call, pathspecs: Sequence[str], source: str = "", **how: bool) -> None:
    known = [":/" if UNKNOWN in pathspec else pathspec for pathspec in pathspecs]
    call.scope.record(Discard(call.scope.cwd, tuple(known), source, **how), *pathspecs)


def _moves_branch(call: Call, name: str, to: str | None, reason: str) -> None:
    call.scope.may_destroy(reason)
    call.scope.record(MoveBranch(call.scope.cwd, name, to), *filter(None, [name]))


def _general(call: Call, verb: str) -> None:
    options, scope = Options(call.args, "--output -m --message -S -G --grep --author -e"), call.scope
    first, reading = "".join(options.operands[:1]), _READING.get(verb, ())
    if verb in _REWRITING and not options.has("-n --dry-run"):
        triggers, reason = _REWRITING[verb]
        if triggers is None or options.has(triggers) or first in triggers.split():
            scope.may_destroy(reason)
            scope.record(Rewrite(scope.cwd, reason))
    if verb in ("merge", "rebase", "pull") and (first or verb == "pull"):
        scope.record(Bring(scope.cwd, "@{upstream}" if verb == "pull" else first))
    if verb in _COMMITTING:
        scope.record(GitChange(scope.cwd, "commit"))
    if verb == "submodule" and first in ("deinit", "update") and options.has("-f --force"):
        call.destroys(_IN_SUBMODULES)
    if (verb, call.args) == ("rev-parse", ["--show-toplevel"]) and scope.findings.disk:
        folders = (scope.cwd, *map(str, PurePosixPath(scope.cwd).parents))
        call.output = next((folder for folder in folders if scope.exists(f"{folder}/.git")), UNKNOWN)
    if verb == "ls-files" and options.operands and options.only("-z") and not options.open_ended:
        # Git's `*` also matches slashes.
        specs = [
            f"./{MANY}/{spec}" if spec[0] == "*" else f"./{spec}/{MANY}" for spec in options.operands if spec
        ]
        is_plain = all(re.fullmatch(r"\*[\w.]+|[\w./-]+/", spec) for spec in options.operands)
        call.output = "\n".join(specs).replace("*", STAR) + "\n" if is_plain else UNKNOWN
    if verb == "symbolic-ref" and len(options.operands) == 1 and options.only("--short -q --quiet"):
        return
    if (verb, first) in (("submodule", "foreach"), ("bisect", "run")):
        command = Options(call.args[call.args.index(first) + 1 :], leading=True).operands
        call.run_script(" ".join(command), replace(scope, cwd=f"/{UNKNOWN}") if first == "foreach" else None)
    for path in options.values("--output"):
        call.scope.writes(path)
    if verb == "grep":
        for arg in call.args:
            if pager := re.fullmatch(r"(?:-O|--open-files-in-pager=)(.+)", arg):
                call.run_script(f"{pager[1]} {MANY}")
    # After any other option the word may be a value or a path, as in `git stash -- list`.
    names_action = not first or first in call.args[: 1 + (call.args[0] in ("-v", "--quiet"))]
    if (
        not (verb in _READS or (first in reading and names_action))
        or options.open_ended
        or options.has(_READ_BUT_ACTS)
    ):
        call.changes()


def _stash(call: Call, verb: str) -> None:
    options, scope = Options(call.args, "-m --message"), call.scope
    action, *rest = options.operands or ["push"]
    if action in ("drop", "clear"):
        scope.may_destroy("Throws away stashed work")
        scope.record(DropStash(scope.cwd, None if action == "clear" else "".join(rest) or "0"), *rest)
    elif action in ("pop", "apply"):
        scope.record(GitChange(scope.cwd, "expose"))
    elif action not in _READING[verb]:
        takes_all = action == "push" and not rest and options.only("-m --message -u --include-untracked -q")
        scope.record(GitChange(scope.cwd, "stash", ":/" * takes_all))
    _general(call, verb)


def _worktree(call: Call, verb: str) -> None:
    options = Options(call.args, "-b -B")
    action, *rest = options.operands or [""]
    if action == "remove" and rest:
        if options.has("-f --force"):
            call.scope.may_destroy(_DISCARDS)
        # Even without force, it deletes what git ignores.
        call.scope.deletes(rest[0], recursive=True)
    elif action == "add" and rest:
        call.scope.record(MakeFolder(call.scope.locate(rest[0]), is_repository=True))
    _general(call, verb)


def _creates(call: Call, verb: str) -> None:
    operands = Options(call.args, "-b --branch --depth -o --origin -c --config --reference").operands
    name = operands[-1].rstrip("/").removesuffix(".git").rpartition("/")[2] if operands else "."
    folder = operands[-1] if operands[verb == "clone" :] else name
    call.scope.record(MakeFolder(call.scope.locate(folder), is_repository=True))
    call.changes()


def _push(call: Call, verb: str) -> None:
    options, scope = Options(call.args, "-o --push-option"), call.scope
    remote, *refspecs = options.operands or [""]
    if not options.has("-n --dry-run"):
        if options.has("--mirror --prune") or (options.has("-f --force") and options.has("--all --tags")):
            call.destroys("Force-pushes or deletes any number of branches and tags on the remote")
        for refspec in refspecs or [""]:
            if options.has("-d --delete") or refspec.startswith(":"):
                scope.may_destroy("Deletes a branch or tag on the remote")
                scope.record(
                    ForcePush(scope.cwd, remote, f":{refspec.lstrip(':')}"), *[refspec] * bool(refspec)
                )
            elif options.has("-f --force --force-with-lease") or refspec.startswith("+"):
                scope.may_destroy("Force-pushes over the remote's history")
                scope.record(ForcePush(scope.cwd, remote, refspec.lstrip("+")), *[refspec] * bool(refspec))
        if remote in ("heroku", "dokku"):
            call.destroys("Deploys with git push")
    call.changes("Pushes commits to the remote")


def _clean(call: Call, verb: str) -> None:
    options = Options(call.args, "-e --exclude")
    if not options.has("-n --dry-run") or options.has("--no-dry-run"):
        call.scope.may_destroy("Deletes files that git does not track")
        flags = [flag for flag, _ in options.flags if flag in ("-d", "-x", "-X", "-f")]
        flags += [
            f"--exclude={pattern}" for pattern in options.values("-e --exclude") if UNKNOWN not in pattern
        ]
        widest = ["-dxff", "--", ":/"] * any(UNKNOWN in arg for arg in call.args)
        call.scope.record(
            Clean(call.scope.cwd, tuple(widest or [*flags, "--", *options.operands])), *options.operands
        )
        for folder in options.operands or ["."]:
            call.scope.may_alter(f"{folder}/{MANY}")
        call.changes()
    elif options.open_ended:
        call.changes()


def _checkout(call: Call, verb: str) -> None:
    creates, resets = (
        ("-b --orphan", "-B") if verb == "checkout" else ("-c --create --orphan", "-C --force-create")
    )
    options, scope = Options(call.args, f"{creates} {resets}"), call.scope
    operands = options.operands
    paths = call.args[call.args.index("--") + 1 :] if "--" in call.args else []
    first = "".join(operands[: len(operands) - len(paths)][:1])
    is_switch = verb == "switch" or options.has(f"{creates} {resets} -t --track --detach") or not operands
    takes_side = options.has("--ours --theirs")
    names_paths = paths or len(operands) > 1 or any(map(_LOOKS_LIKE_PATH.search, operands))
    if (
        options.has("-f --force --discard-changes -p --patch")
        or takes_side
        or (names_paths and not is_switch)
    ):
        scope.may_destroy(_DISCARDS)
    if options.has("-f --force --discard-changes -p --patch") and (is_switch or not names_paths):
        _discards(call, _WHOLE_TREE, first or "HEAD")
    elif paths:
        _discards(call, paths, first, takes_side=takes_side)
    elif not is_switch and (names_paths or UNKNOWN not in first or MANY in first):
        _discards(call, operands, may_name_commit=True, takes_side=takes_side)
    for name in options.values(resets):
        _moves_branch(call, name, first or "HEAD", "Resets a branch, dropping the commits on it")
    if not paths and (is_switch or len(operands) == 1):
        if first and not (names_paths and not is_switch):
            scope.record(Bring(scope.cwd, first))
        scope.record(GitChange(scope.cwd, "switch", "".join(options.values(f"{creates} {resets}")) or first))
    call.changes()


def _restore(call: Call, verb: str) -> None:
    options = Options(call.args, "-s --source")
    is_staged = options.has("-S --staged")
    if is_staged and not options.has("-W --worktree"):
        call.scope.record(GitChange(call.scope.cwd, "unstage"))
    else:
        call.scope.may_destroy(_DISCARDS)
        source = "".join(options.values("-s --source")[-1:]) or "HEAD" * is_staged
        _discards(call, options.operands or _WHOLE_TREE, source, takes_side=options.has("--ours --theirs"))
    call.changes()


def _reset(call: Call, verb: str) -> None:
    options, scope = Options(call.args), call.scope
    to = "".join(options.operands[:1]) or "HEAD"
    if options.has("--hard --merge"):
        scope.may_destroy(_DISCARDS)
        _discards(call, _WHOLE_TREE, to)
        scope.record(MoveBranch(scope.cwd, "", to))
    else:
        moves = to != "HEAD" and not options.operands[1:] and not _LOOKS_LIKE_PATH.search(to)
        scope.record(GitChange(scope.cwd, "expose" if moves else "unstage"))
    call.changes()


def _rebase(call: Call, verb: str) -> None:
    for command in Options(call.args, "-x --exec").values("-x --exec"):
        call.run_script(command)
    call.changes()


def _branch_or_tag(call: Call, verb: str) -> None:
    filters = "--contains --no-contains --merged --no-merged --points-at --sort --format"
    options = Options(call.args, f"{filters} -m" if verb == "tag" else filters)
    names, is_forced = options.operands, options.has("-D -M -C -f --force")
    reason = f"Deletes or resets branch {shown(''.join(names[:1]))}, merged or not"
    if verb == "branch" and is_forced and names and not options.has("-r --remotes"):
        if options.has("-D -d --delete"):
            for name in names:
                _moves_branch(call, name, None, reason)
        elif options.has("-M -C -m -c"):
            call.scope.record(MoveBranch(call.scope.cwd, names[-1], ["HEAD", *names][-2]), names[-1])
        else:
            _moves_branch(call, names[0], [*names, "HEAD"][1], reason)
    elif len(names) == 1 and not options.flags:
        call.scope.record(GitChange(call.scope.cwd, "mark"))
    lists = options.only(f"{filters} -l --list -a --all -r --remotes -v --verbose -n --show-current --color")
    if not lists or (options.operands and not options.has("-l --list")):
        call.changes()


def _rm(call: Call, verb: str) -> None:
    options = Options(call.args)
    if options.has("--cached"):
        call.scope.record(GitChange(call.scope.cwd, "expose"))
    elif not options.has("-n --dry-run"):
        if options.has("-r") and options.operands:
            call.scope.may_destroy(f"Deletes {call.name_of(options.operands[0])} and everything in it")
        # Without force, git deletes only what a commit holds.
        if options.has("-f --force"):
            call.scope.may_destroy(_DISCARDS)
            _discards(call, options.operands, "HEAD")
        for path in options.operands:
            call.scope.removes(path, "Deletes")
            call.scope.record(Delete(call.scope.locate(path), recursive=True, only_repositories=True), path)
    call.changes()


def _mv(call: Call, verb: str) -> None:
    is_forced = Options(call.args).has("-f --force")
    files.copy_or_move(replace(call, name="mv", args=["-n"] * (not is_forced) + call.args))


def _config(call: Call, verb: str) -> None:
    options = Options(call.args, "-f --file --type")
    operands = options.operands
    # After the name, git takes `--get` for a value.
    leading = Options(call.args, "-f --file --type", leading=True)
    if leading.has("-l --list --get --get-all --get-regexp") or operands[:1] in (["get"], ["list"]):
        return
    if len(operands) == 1 and "." in operands[0] and options.only("--global --local --system --show-origin"):
        return
    key, *values = operands[operands[:1] == ["set"] :] or [""]
    _check_setting(call, key, " ".join(values))
    if _RUNS_LATER.fullmatch(key):
        call.destroys("Changes what git runs or how it signs in")
    if options.has("--global --system"):
        call.destroys("Changes git's settings for every repository")
    for path in options.values("-f --file"):
        call.scope.writes(path)
    call.changes()


_SPECIAL: dict[str, Callable[[Call, str], None]] = {
    "push": _push,
    "clean": _clean,
    "checkout": _checkout,
    "switch": _checkout,
    "reset": _reset,
    "stash": _stash,
    "worktree": _worktree,
    "clone": _creates,
    "init": _creates,
    "restore": _restore,
    "rebase": _rebase,
    "branch": _branch_or_tag,
    "tag": _branch_or_tag,
    "rm": _rm,
    "mv": _mv,
    "config": _config,
}

RULES: dict[str, Rule] = {"git": _git}
