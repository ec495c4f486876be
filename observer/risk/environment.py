"""What setting a variable does to the programs that run after it."""

import re

from observer.risk.call import Scope
from observer.risk.syntax import Unreadable
from observer.risk.words import UNKNOWN, shown

# Programs take orders from upper-case names (PATH, PAGER, LD_PRELOAD, GIT_DIR), too many to list. So only
# these and lower-case names are harmless, less the lower-case ones that zsh, npm or HTTP clients obey.
_HARMLESS = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|CLICOLOR\w*|CI|IFS"
    r"|[A-Z]|DIR|FILE|FILES|ROOT|SRC|OUT|LOG|NAME|COUNT|BRANCH"
    r"|(?!(?:cd|f|module_)?path$|npm_|\w+_proxy$)[a-z_][a-z0-9_]*"
)
_HOLDS_COMMAND = re.compile(
    r"(?:GIT_|MAN|GH_)?PAGER|(?:GIT_|GIT_SEQUENCE_)?EDITOR|VISUAL|GIT_SSH_COMMAND|GIT_EXTERNAL_DIFF"
    r"|PROMPT_COMMAND"
)
# A name without a dot is a container's, or this machine's.
_REMOTE_DATABASE = re.compile(r"[\w+]+://(?:[^/]*@)?(?!127\.|0\.0\.|host\.docker)([\w-]+\.[\w.-]+)(?=[:/]|$)")
_SUBSCRIPT_COMMAND = re.compile(r"\w\[[^\]\[]*(?:\$\(|`)")


def check(name: str, value: str, scope: Scope) -> None:
    check_subscript(value)
    if _HOLDS_COMMAND.fullmatch(name) and UNKNOWN not in value:
        scope.runner.run_script(value, None, scope.child())
        if name.endswith("PAGER") and value in ("", "cat"):
            return
    if value:
        scope.findings.touches(scope.resolve(value))
    if name.endswith("DATABASE_URL") and (host := _REMOTE_DATABASE.match(value)):
        scope.findings.destroys(f"Runs against a database on another machine, {shown(host[1])}")
    if name in ("GIT_DIR", "GIT_WORK_TREE"):
        scope.variables["GIT_DIR"] = value
    if not _HARMLESS.fullmatch(name):
        scope.findings.changes(f"Runs with {shown(name)} set")


def check_subscript(value: str) -> None:
    """Bash runs the command in `'a[$(cmd)]'` when it takes the text for a number or a variable's name."""
    if _SUBSCRIPT_COMMAND.search(value):
        raise Unreadable("Hides a command inside a variable")
