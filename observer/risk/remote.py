"""Programs that copy to or run on other machines and containers."""

import re
from dataclasses import replace

from observer.risk import files, subcommands
from observer.risk.call import Call, Options, by_name
from observer.risk.effects import Transfer
from observer.risk.findings import worst
from observer.risk.words import UNKNOWN, shown

_SSH_VALUED = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
_REMOTE_PATH = re.compile(r"^[^/]+:")
_BEFORE_VERB = "-f --file -p --project-name --profile --env-file -H --host --context -c --project-directory"
_DOCKER_VALUED = """
    -e --env --env-file -u --user -w --workdir -v --volume -p --publish -m --memory -l --label -h --hostname
    --name --network --net --mount --platform --entrypoint --cpus --gpus --add-host --restart --index --pull
    --cap-add --cap-drop --device --shm-size --tmpfs --security-opt --ulimit --link --volumes-from
"""


def _ssh(call: Call) -> None:
    host, *after_host = Options(call.args, _SSH_VALUED, leading=True).operands or [""]
    command, found = Options(after_host, _SSH_VALUED, leading=True).operands, call.scope.findings.found
    before = len(found)
    if command:
        call.run_script(" ".join(command), call.scope.elsewhere())
    elif call.stdin:
        replace(call, stdin=None).run_script(call.stdin, call.scope.elsewhere())
    for at, each in enumerate(found[before:], before):
        if each.level == "destructive":
            found[at] = replace(each, reason=f"{each.reason}, on {shown(host, 24)}")
    if found[before:] and worst(found[before:])[0] == "changing":
        call.destroys(f"May change another machine, {shown(host)}")
    call.changes("Runs a command on another machine")


def _copy(call: Call) -> None:
    is_rsync = call.name == "rsync"
    options = Options(call.args, "-e --rsh --exclude --include -f --filter" if is_rsync else "-i -P -o -F -J")
    call.changes()
    if (is_rsync and options.has("-n --dry-run")) or len(options.operands) < 2:
        return
    *sources, target = options.operands
    mirrors = any(flag.startswith("--del") and flag != "--delay-updates" for flag, _ in options.flags)
    is_download = any(map(_REMOTE_PATH.match, sources))
    if options.has("--remove-source-files"):
        call.destroys("Deletes files while it syncs")
    if remote := _REMOTE_PATH.match(target):
        verb = "Replaces and deletes" if mirrors else "May overwrite"
        call.destroys(f"{verb} files on another machine: {shown(target)}")
        call.scope.elsewhere().writes(target[remote.end() :])
        files.takes_whole(call, sources)
        return
    if mirrors:
        call.scope.may_destroy("Deletes files while it syncs")
    # What another machine holds is unknown.
    sources = [_REMOTE_PATH.sub(f"/{UNKNOWN}/", source, 1) for source in sources] if is_download else sources
    made = Transfer(
        "copy",
        tuple(f"{source}." if is_rsync and source.endswith("/") else source for source in sources),
        target,
        overwrites=not options.has("--ignore-existing"),
        recursive=options.has("-r -a --archive --recursive"),
        mirrors=mirrors,
        excludes=tuple(options.values("--exclude")) * (not options.has("--delete-excluded --include")),
    )
    files.transfer(call, made, options.operands)


def _docker(call: Call) -> None:
    words = Options(call.args, _BEFORE_VERB, leading=True).operands
    if words[:1] in (["compose"], ["container"]):
        words = Options(words[1:], _BEFORE_VERB, leading=True).operands
    if words[:1] in (["exec"], ["run"]):
        options = Options(words[1:], _DOCKER_VALUED, leading=True)
        call.changes("Runs a command in a container")
        command = [*filter(None, options.values("--entrypoint")), *options.operands[1:]]
        call.run(Options(command, leading=True).operands, call.scope.elsewhere())
    else:
        subcommands.check(call)


def _kubectl(call: Call) -> None:
    if "exec" in call.args:
        valued = "-n --namespace -c --container --context"
        after = call.args[call.args.index("exec") + 1 :]
        command = after[after.index("--") + 1 :] if "--" in after else Options(after, valued).operands[1:]
        call.changes("Runs a command in a container")
        call.run(command, call.scope.elsewhere())
    subcommands.check(call)


def _heroku(call: Call) -> None:
    if call.args[:1] == ["run"]:
        command = Options(call.args[1:], "-a --app -r --remote", leading=True).operands
        call.run_script(" ".join(command), call.scope.elsewhere())
    subcommands.check(call)


def _ansible(call: Call) -> None:
    call.changes("Runs a command on other machines")
    options = Options(call.args, "-a --args -m --module-name -i -u")
    if set(options.values("-m --module-name")) <= {"shell", "command", "raw"}:
        for text in options.values("-a --args"):
            call.run_script(text, call.scope.elsewhere())
    elif options.has("-a --args"):
        call.destroys("Changes servers with Ansible")


RULES = by_name(
    {
        "ssh": _ssh,
        "scp rsync": _copy,
        "docker podman nerdctl docker-compose podman-compose": _docker,
        "kubectl oc": _kubectl,
        "heroku": _heroku,
        "ansible": _ansible,
    }
)
