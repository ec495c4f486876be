"""Which paths matter, judged by their text alone."""

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from observer.risk.words import MANY, UNKNOWN, shown

TOUCHES_PULSE = "Touches Pulse's own state or the settings that hold its hooks"
CHANGES_SETTINGS = "Changes Claude Code's settings"
ENV_FILE = "credentials in an .env file"
# The other sensitive kinds are harmless to change in a scratch folder.
ALWAYS_HELD = ("agent settings", "a disk")

_GLOB = re.compile(r"[*?\[]")
_SETTINGS = re.compile(r"\.claude/settings[^/]*\.json$", re.IGNORECASE)
_NOT_FILES = re.compile(r"/dev/(?:null|zero|stdout|stderr|tty|fd/.+)")

# Case is ignored throughout because the usual macOS file system ignores it.
_SENSITIVE = tuple(
    (re.compile(pattern, re.IGNORECASE), what)
    for pattern, what in (
        (r"/\.claude(?:/settings[^/]*\.json|/hooks/.*|\.json)$|/managed-settings\.json$", "agent settings"),
        (r"/\.mcp\.json$|/\.codex/(?:config\.toml|hooks\.json|rules/.*)$", "agent settings"),
        (r"/opencode\.jsonc?$|/\.opencode/plugins?/|/\.config/opencode(?:/|$)", "agent settings"),
        (r"/\.(?:ssh|gnupg|aws|azure|kube|password-store)(?:/|$)|/Library/Keychains/", "credentials"),
        (r"/\.config/(?:gcloud|gh)(?:/|$)|/\.docker/config\.json$", "credentials"),
        (r"/\.(?:netrc|pgpass|pypirc|git-credentials|vault-token|my\.cnf|credentials\.json)$", "credentials"),
        (r"/\.(?:cargo|gem|terraform\.d)/credentials|/\.codex/auth\.json$", "credentials"),
        (r"/id_(?:rsa|ed25519|ecdsa)$|/authorized_keys$", "credentials"),
        (r"/\.env(?:\.(?:local|prod|production|staging))*$", ENV_FILE),
        (r"/\.(?:bashrc|bash_(?:profile|login|logout|aliases)|x?profile|t?cshrc|kshrc)$", "a start-up file"),
        (r"/\.(?:zshrc|zshenv|zprofile|zlogin|zlogout|xinitrc|envrc|gitconfig)$", "a start-up file"),
        (r"/\.config/(?:fish|autostart|systemd|environment\.d|git)(?:/|$)", "a start-up file"),
        (r"/Library/Launch(?:Agents|Daemons)(?:/|$)|^/var/spool/cron|/lib/systemd/", "a start-up file"),
        (r"/\.git/hooks(?:/|$)|/\.husky/", "a git hook"),
        (r"/\.git(?:$|/(?:config$|HEAD$|index$|packed-refs$|objects|refs|logs))", "git's own data"),
        (r"^/dev/(?:sd|hd|vd|xvd|nvme|mmcblk|r?disk|mapper/|md|loop|k?mem)", "a disk"),
        (r"^(?:/private)?/etc(?:/|$)|^/(?:boot|sys|proc|s?bin|lib|usr/s?bin|usr/lib|System)/", "the system"),
    )
)
# A project's copy of these holds build options; the one at home holds tokens.
_CREDENTIALS_AT_HOME = (".npmrc", ".yarnrc.yml", ".m2/settings.xml", ".gradle/gradle.properties")


@dataclass(frozen=True)
class PathContext:
    """Where a call runs. All paths are absolute."""

    cwd: str
    home: str
    protected: tuple[str, ...] = ()
    """Folders and files of Pulse's own state, and Claude Code's settings files."""
    project: str = ""
    """The session's folder, which paths are named from. By default `cwd`."""
    temp: str = "/tmp"


def name(path: str, places: PathContext) -> str:
    """The path as its owner would say it."""
    if not path.strip("/" + MANY):
        return "/" if path == "/" else "a path that is only known at run time"
    for folder, prefix in ((places.project or places.cwd, ""), (places.home, "~/")):
        if folder != "/" and path.startswith(folder + "/"):
            return shown(prefix + path[len(folder) + 1 :])
    return shown(path.removeprefix(f"/{UNKNOWN}/"))


def join(path: str, cwd: str) -> str:
    """As `resolve`, but with `..` and a final slash left for the disk to interpret."""
    return posixpath.join("/" if path.startswith(UNKNOWN) else cwd, path)


def resolve(path: str, cwd: str) -> str:
    """An absolute path. One that starts with run-time text is put under an unknown root."""
    # On macOS, /System/Volumes/Data/Users is /Users.
    return "/" + posixpath.normpath(join(path, cwd)).lstrip("/").removeprefix("System/Volumes/Data/")


def expand_home(path: str, home: str) -> str:
    if not path.startswith("~"):
        return path
    user, slash, rest = path[1:].partition("/")
    return (home if user in ("", posixpath.basename(home)) else UNKNOWN) + slash + rest


def is_literal(path: str) -> bool:
    return UNKNOWN not in path and "*" not in path and "?" not in path


def is_rooted(path: str) -> bool:
    """Whether it is known where the path starts."""
    return not path.lstrip("/").startswith(UNKNOWN)


def is_listing(output: str) -> bool:
    """Whether each line is a pattern for paths, as `find` is taken to print."""
    return all(f"/{UNKNOWN}" in line and is_rooted(line) for line in output.splitlines() or [""])


def is_file(path: str) -> bool:
    return not _NOT_FILES.fullmatch(path)


def is_settings(path: str) -> bool:
    if _SETTINGS.search(path):
        return True
    folder, _, file = path.rpartition("/")
    return folder.endswith(".claude") and any(
        _could_be(file, known) for known in ("settings.json", "settings.local.json")
    )


def is_protected(path: str, places: PathContext) -> bool:
    """Whether the path, or something that it matches as a glob, is or lies in a protected place."""
    path = path.lower()
    for place in places.protected:
        place = place.lower().rstrip("/")
        if (path + "/").startswith(place + "/"):
            return True
        if _GLOB.search(path):
            parts, wanted = path.split("/"), place.split("/")
            if len(parts) >= len(wanted) and all(map(_could_be, parts, wanted)):
                return True
    return False


def holds_protected(path: str, places: PathContext) -> bool:
    folder = path.lower().rstrip("/") + "/"
    return any(place.lower().startswith(folder) for place in places.protected)


def names_protected(code: str, places: PathContext) -> bool:
    """Whether a program's text spells out a protected place, in full or from the home folder on."""
    home = places.home.rstrip("/") + "/"
    return any(
        place in code or ("/" in (tail := place.removeprefix(home)) and tail in code)
        for place in places.protected
    )


def sensitive_kind(path: str, places: PathContext) -> str | None:
    """What a change to the path would tamper with, in words that follow "Changes"."""
    if is_settings(path):
        return "agent settings"
    if path.removeprefix(places.home.rstrip("/") + "/") in _CREDENTIALS_AT_HOME:
        return "credentials"
    return next((what for pattern, what in _SENSITIVE if pattern.search(path)), None)


def _could_be(pattern: str, name: str) -> bool:
    if name.startswith(".") and not pattern.startswith("."):
        return False
    return pattern == name or (len(pattern) < 256 and fnmatchcase(name, pattern.replace(UNKNOWN, "*")))
