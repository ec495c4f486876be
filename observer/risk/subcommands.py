"""What the subcommands of developer tools do, as tables and the matcher that reads them.

A key lists tools, separated by spaces. Its value lists patterns, separated by commas. In a pattern:

    word       the next operand, as a glob; `a|b` is either
    ...        any operands in between
    -x|--long  an option, anywhere
    $          no more operands
"""

import re
from collections import defaultdict
from fnmatch import translate
from functools import cache

from observer.risk import databases, paths
from observer.risk.call import Call, Options, Rule
from observer.risk.words import UNKNOWN, shown

_DOCKER = "docker podman nerdctl"
_NODE = "npm pnpm yarn bun"
_CLOUD_VERBS = "delete*|destroy|remove|rm|purge|deploy"

DESTRUCTIVE: dict[str, dict[str, str]] = {
    "Publishes or withdraws a package with {tool}": {
        _NODE: "publish|unpublish|deprecate|release, npm publish, run release, dist-tag|owner add|rm",
        "cargo": "publish|yank|release",
        "twine": "upload",
        "uv poetry hatch flit pdm rye maturin lerna changeset vsce ovsx jsr deno": "publish|unpublish",
        "setup.py": "... upload",
        "gem": "push|yank",
        "rake": "release",
        "dotnet": "nuget push|delete",
        "nuget": "push|delete",
        "mvn mvnw": "... deploy|deploy:*|release:perform",
        "gradle gradlew sbt": "... publish|*:publish|publishPlugins|publishSigned|publishToSona*|publishAll*",
        "mix": "hex.publish",
        "dart flutter": "pub publish",
        "pod": "trunk push",
        "goreleaser": "release",
        "helm": "push",
        "huggingface-cli hf": "upload",
        _DOCKER: "push, image|manifest|compose push, build|buildx --push",
        "docker-compose podman-compose": "push",
        "gh glab": "release create|upload|edit",
    },
    "Deploys or changes live infrastructure with {tool}": {
        "kubectl oc": (
            "apply|create|delete|replace|patch|edit|scale|drain|cordon|taint|set|expose|run|label|annotate,"
            "rollout restart|undo"
        ),
        "helm": "install|upgrade|uninstall|delete|rollback",
        "helmfile": "apply|sync|destroy",
        "terraform tofu terragrunt": (
            "apply|destroy|taint|import|force-unlock, state rm|mv|push, workspace delete,"
            "run-all apply|destroy"
        ),
        "pulumi": "up|update|destroy, stack rm, state delete",
        "cdk cdktf sam serverless sls sst amplify copilot eb kamal skaffold": (
            "deploy|destroy|remove|delete|terminate|publish|push|sync|run"
        ),
        "aws": (
            "* delete*|terminate-*|remove-*|deregister-*|purge-*|stop-*|reboot-*|revoke-*|detach-*|disable-*,"
            "* deploy|create-*|update-*|put-*|modify-*|run-instances|attach-*|authorize-*|change-*|publish*,"
            "* batch-delete-*|admin-delete-*|schedule-key-deletion|execute-change-set, s3 rm|rb|mv, s3 sync|cp * s3://*,"
            "s3 sync --delete"
        ),
        "gcloud az doctl eksctl hcloud linode-cli": (
            f"... {_CLOUD_VERBS}|create|update|stop|resize|up|*-iam-policy-binding, storage rsync"
        ),
        "gsutil": "rm|rb|mv, rsync -d, rsync|cp * gs://*",
        "rclone": "sync|delete|deletefile|purge|move",
        "vercel": "$, --prod, deploy|remove|rm|promote|rollback|redeploy, env|domains|alias add|rm",
        "netlify ntl": "deploy|sites:delete|env:set|env:unset",
        "fly flyctl": "deploy|launch|scale, ... destroy|delete, secrets set|unset",
        "heroku": (
            "*:destroy|destroy|*:reset|*:release|*:push|*:rollback|rollback|config:set|config:unset|ps:scale"
        ),
        "wrangler": "... deploy|publish|delete|rollback, secret put",
        "firebase": "deploy|*:delete|*:remove|*:disable",
        "railway": "up|down|delete|redeploy",
        "supabase": "db push, functions deploy|delete, projects delete",
        "argocd": "app sync|delete|rollback",
        "nomad": "run|stop, job run|stop",
        "eas": "submit|update",
        "fastlane": "... deploy|release|beta|deliver|pilot|supply",
        "cap": "... deploy",
        "gh": "workflow run *deploy*|*release*|*publish*",
        "mkdocs": "gh-deploy",
        "shopify": "theme push|publish|delete, app deploy|release",
        "stripe": "... delete|cancel",
        "docker": "stack deploy|rm, service update|rm",
    },
    "Drops or resets stored data with {tool}": {
        _DOCKER: "volume rm|remove|prune, system prune|reset, compose down|rm -v|--volumes, rm -v|--volumes",
        "docker podman": "image prune -a|--all, container prune",
        "docker-compose podman-compose": "down|rm -v|--volumes",
        "prisma": "migrate reset|deploy, db push --force-reset|--accept-data-loss",
        "rails rake": "... db:drop*|db:reset|db:purge|db:rollback|db:schema:load|db:*:reset|db:truncate*",
        "manage.py django-admin": "flush|reset_db, migrate * zero",
        "artisan": "migrate:fresh|migrate:reset|migrate:refresh|migrate:rollback|db:wipe",
        "alembic": "downgrade",
        "flask": "db downgrade",
        "mix": "ecto.drop|ecto.reset|ecto.rollback",
        "sequelize sequelize-cli": "db:drop|db:migrate:undo*",
        "knex": "migrate:rollback|migrate:down",
        "typeorm": "schema:drop|migration:revert",
        "drizzle-kit": "drop|push|push:*",
        "flyway liquibase": "... clean|dropAll|drop-all|rollback*",
        "diesel sqlx dbmate goose migrate": "... drop|reset|down|revert|rollback",
        "dotnet": "ef database drop",
        "supabase": "db reset",
        "pg_restore": "-c|--clean",
        "mongorestore": "--drop",
        "mysqladmin": "... drop",
        "bq": "rm",
        "kafka-topics kafka-topics.sh": "--delete",
        "rabbitmqctl": "reset|purge_queue|delete_*",
        "etcdctl": "del",
        "vault": "... delete|destroy",
        "minikube kind k3d vagrant multipass colima": "delete|destroy, cluster delete",
        "zfs zpool": "destroy|rollback",
        "diskutil": "erase*|zeroDisk|partitionDisk|secureErase|reformat, apfs delete*|erase*",
        "tmutil": "delete*|thinlocalsnapshots",
        "simctl": "erase, delete all",
        "defaults": "delete",
        "adb": "uninstall, shell pm uninstall|clear, shell rm",
        "fastboot": "erase|format|flash, -w",
        "robocopy": "... /MIR|/mir|/PURGE|/purge",
        "turso pscale neonctl atlas": "... destroy|delete|drop",
        "dvc": "destroy|gc",
        "restic borg": "forget|prune|delete",
    },
    "Deletes or merges something on the code host with {tool}": {
        "gh glab": ("* delete|delete-asset|archive, pr|mr merge, repo edit --visibility, repo sync --force"),
    },
    "Changes stored credentials with {tool}": {
        "gh glab": "auth login|logout|refresh, secret set|remove, ssh-key add",
        "aws": "configure $, configure set|import",
        "gcloud": "auth login|revoke|activate-service-account",
        "npm": "login|logout|adduser, token create|revoke, config set *_auth*, set *_auth*",
        _DOCKER: "login|logout",
        "cargo": "login",
        "security": "add-*|delete-*",
        "gpg": "--delete-key|--delete-keys|--delete-secret-key|--delete-secret-keys",
    },
    "Changes what the machine runs with {tool}": {
        "systemctl": "enable|disable|mask|edit|reboot|poweroff|halt",
        "launchctl": "load|unload|bootstrap|bootout|enable|disable|remove|submit",
        "ufw": "disable|reset|allow|deny|delete",
    },
    "Changes Claude Code's settings": {"claude": "config set|add|remove|rm"},
    "Runs code straight from the internet": {"deno": "run|install http://*|https://*"},
    "Removes Pulse": {
        "pip pipx uv": "... uninstall ... pulse-remote",
        "setup.py": "--remove",
    },
    "Discards uncommitted changes": {"hg svn": "revert|purge|strip, update -C|--clean"},
}

READ_ONLY: dict[str, str] = {
    _DOCKER: (
        "ps|images|logs|inspect|version|info|top|port|history|stats, compose ps|logs|ls,"
        "image|container|volume|network ls|list|inspect, system df"
    ),
    "docker-compose": "ps|logs",
    "kubectl oc": (
        "get|describe|logs|top|version|explain|api-resources, rollout status|history,"
        "config view|current-context|get-contexts"
    ),
    "helm": "list|ls|status|history|get|version",
    "terraform tofu": "version|show|output, state list|show",
    "gh": "pr|issue|run|release|repo|workflow list|view|status|diff|checks, auth status, search",
    "aws": "s3 ls, sts get-caller-identity, * describe-*|list-*",
    "gcloud": "config|auth|projects list",
    "npm": "ls|list|view|info|outdated|why|explain|root|whoami, config get|list",
    "pnpm": "ls|list|outdated|why",
    "pip": "list|show|freeze|check",
    "uv": "pip list|show|freeze",
    "go": "version|doc",
    "cargo": "version",
    "brew": "list|info",
    "systemctl": "status|is-active|is-enabled|list-units|list-timers|show|cat",
    "launchctl": "list",
}

NEVER_READ_ONLY = (
    "--kubeconfig --web --log --log-file --python --cache-dir --profile-output --logs-dir --github --config"
)
"""Options that make a reading subcommand write a file or start a program."""

TASK_RUNNERS = f"{_NODE} make just task mise poe turbo nx rake invoke composer"
"""Tools whose operands name a project's own scripts."""

TAKE_SQL = ("bq", "wrangler", "turso", "prisma", "manage.py", "heroku", "supabase")

KNOWN_VERSIONS = "rustc gcc g++ clang cmake java ruff mypy pytest tsc eslint black conda bundle"
"""Tools with no row above. As for every tool here, a lone `--version` only reads."""


_DESTROYS: dict[str, list[tuple[str, str]]] = defaultdict(list)
for _reason, _rows in DESTRUCTIVE.items():
    for _tools, _patterns in _rows.items():
        for _tool in _tools.split():
            _DESTROYS[_tool] += [(pattern.strip(), _reason) for pattern in _patterns.split(",")]
_READS = {
    tool: [pattern.strip() for pattern in patterns.split(",")]
    for tools, patterns in READ_ONLY.items()
    for tool in tools.split()
}
_TASK_RUNNERS = frozenset(TASK_RUNNERS.split())
_REHEARSALS = frozenset({"--help", "--dry-run", "--dryrun", "--dry-run=client", "--dry-run=server"})
_DEPLOY_TASK = re.compile(r"(?:deploy|publish)(?:[:_-](?!.*(?:check|test|dry|lint|plan|local)).*)?|.*:deploy")
_DATA_TASK = re.compile(r"(?:db|database|migrate)[:_-](?:reset|drop|wipe|nuke)|(?:reset|drop|wipe)[:_-]db")
_VERB = re.compile(r"[a-z][a-z-]*")
_SELECTORS = "-n --namespace --context -f --file -R --repo --profile --region"


def check(call: Call) -> None:
    if _asks_for_help(call):
        return
    operands, flags = _split(call.args)
    if call.name == "claude" and any("disableAllHooks" in arg for arg in call.args):
        call.destroys(paths.CHANGES_SETTINGS)
    # A task runner hands options that it does not know to a script, which may ignore them.
    is_rehearsal = not _REHEARSALS.isdisjoint(call.args) and "--" not in call.args and "run" not in call.args
    if not is_rehearsal:
        rows = _DESTROYS.get(call.name, ())
        if reason := next((reason for pattern, reason in rows if _matches(pattern, operands, flags)), ""):
            call.destroys(reason.format(tool=call.name))
        elif call.name in _TASK_RUNNERS:
            _check_tasks(call)
            if call.args[:1] == ["create"]:
                _check_scaffold(call)
        elif call.name in _DESTROYS and call.args and call.args[0].startswith(UNKNOWN):
            call.doubts(f"Runs a {call.name} command that is only known at run time")
        if call.name in TAKE_SQL:
            for text in (*call.args, call.stdin or ""):
                if harm := databases.sql_harm(text):
                    call.destroys(harm)
    if not (_only_reads(call) or (call.name == "go" and call.args[:1] == ["env"] and not flags)):
        verb = operands[0][0] if operands and not operands[0][1] else ""
        call.changes(f"Runs {call.name} {shown(verb)}".rstrip())


def _asks_for_help(call: Call) -> bool:
    """A task runner would hand the option to the task."""
    *verbs, last = call.args or [""]
    are_verbs = len(verbs) <= 3 and all(map(_VERB.fullmatch, verbs)) and call.name not in _TASK_RUNNERS
    return (last in ("--help", "-help") and (are_verbs or not verbs)) or call.args == ["--version"]


def check_unknown(call: Call) -> None:
    """For a program with no rule."""
    if call.name.startswith("create-"):
        _check_scaffold(call)
    if not _asks_for_help(call):
        call.changes()


def _check_scaffold(call: Call) -> None:
    """Told to overwrite, a project generator first empties its folder."""
    words = [word for word in call.args if word != "--"]
    options = Options(words, "-t --template")
    if options.has("--overwrite") or "--force" in words:
        folder = (options.operands[0 if call.name.startswith("create-") else 2 :] or ["."])[0]
        call.scope.may_destroy(f"Empties {shown(folder)} for a new project")
        for pattern in ("*", ".[!g]*"):
            call.scope.deletes(f"{folder}/{pattern}", recursive=True)


def check_task(call: Call, name: str) -> None:
    """A script's name is taken at its word, since what it runs may be out of sight."""
    if _DEPLOY_TASK.fullmatch(name):
        call.destroys(f"Runs {shown(name)}, which by its name deploys or publishes")
    elif _DATA_TASK.fullmatch(name):
        call.destroys(f"Runs {shown(name)}, which by its name drops data")


def _check_tasks(call: Call) -> None:
    options = Options(call.args, "-C -f --filter -F --prefix --cwd --dir -w --workspace")
    tasks = options.operands
    if call.name in ("npm", "pnpm", "yarn", "bun"):
        tasks = tasks[1:2] if tasks[:1] in (["run"], ["run-script"]) else tasks[:1]
    if not (call.name in ("make", "just") and options.has("-n")):
        for task in tasks:
            check_task(call, task)


def _only_reads(call: Call) -> bool:
    if call.name not in _READS:
        return False
    options = Options(call.args, _SELECTORS)
    if options.open_ended or options.has(NEVER_READ_ONLY):
        return False
    operands = [(word, False) for word in options.operands]
    return any(_matches(pattern, operands, set()) for pattern in _READS[call.name])


def _split(args: list[str]) -> tuple[list[tuple[str, bool]], set[str]]:
    """Operands, each with whether it could be the value of the option before it; and the options."""
    operands: list[tuple[str, bool]] = []
    flags: set[str] = set()
    after_option = False
    for arg in args:
        is_option = arg.startswith(("-", "+"))
        if is_option:
            flags |= {arg, arg.partition("=")[0]}
            if not arg.startswith("--") and len(arg) <= 4:
                flags |= {"-" + letter for letter in arg[1:]}
        else:
            operands.append((arg, after_option))
        after_option = is_option and "=" not in arg
    return operands, flags


@cache
def _compile(token: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, token.split("|"))))


def _matches(pattern: str, operands: list[tuple[str, bool]], flags: set[str]) -> bool:
    # Any operand after an option may be its value, so every reading is followed at once.
    positions = {0}
    for token in pattern.split():
        if token.startswith("-"):
            if flags.isdisjoint(token.split("|")):
                return False
            continue
        for index, (_, may_be_value) in enumerate(operands):
            if index in positions and (may_be_value or token == "..."):
                positions.add(index + 1)
        if token == "$":
            positions &= {len(operands)}
        elif token != "...":
            word = _compile(token)
            positions = {at + 1 for at in positions if at < len(operands) and word.match(operands[at][0])}
        if not positions:
            return False
    return True


RULES: dict[str, Rule] = dict.fromkeys((*_DESTROYS, *_READS, *_TASK_RUNNERS, *KNOWN_VERSIONS.split()), check)
