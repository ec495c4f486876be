"""What a call says it will change, and the part of that which lies outside the checkpoint and must be saved first."""

import os
import stat
import tempfile
import time
from collections.abc import Collection, Iterator

from observer.checkpoints import objects
from observer.checkpoints.objects import ABSENT, Objects, Version, look_at
from observer.checkpoints.project import (
    RECENT_SECONDS,
    TICK_SECONDS,
    Change,
    Project,
    above,
    is_cache,
    is_within,
)
from observer.checkpoints.regenerable import CACHES, DATA_FILE
from observer.model.calls import Call
from observer.risk.words import UNKNOWN

# The most that is saved for one call.
MAX_FILES = 10_000
MAX_BYTES = 200_000_000
MAX_TARGETS = 2000
MAX_LOOKS = 1000
# They change nothing but what their arguments name.
_PLAIN = """
    : [ cat cd chmod cp date echo exit false grep head ln ls mkdir mv printf pwd rm rmdir sleep tail tee test touch true
    truncate unlink wc
""".split()  # noqa: SIM905
# They keep a file's time when they copy it, and leave the original where it is.
_COPIERS = ("ditto", "git", "install", "rsync", "tar", "unzip")
_REMOTE = """
    aws az curl docker fly gcloud gh helm kubectl mysql psql rsync scp ssh terraform vercel
""".split()  # noqa: SIM905


def may_change(call: Call) -> bool:
    return call.asks == "tool" and call.kind not in ("read", "web") and call.rating.level != "read-only"


def runs_programs(call: Call) -> bool:
    rating = call.rating
    if call.kind != "command":
        return call.kind != "edit"
    is_plain = all(program[0] in _PLAIN for program in rating.programs)
    return not (is_plain and rating.altered) or any(UNKNOWN in path for path in rating.altered)


def may_move(call: Call) -> bool:
    if call.kind != "command":
        return call.kind != "edit"
    return any(
        name == "mv" or name not in (*_PLAIN, *_COPIERS) or any(word.startswith("--remove") for word in words)
        for name, *words in call.rating.programs
    )


def reaches_beyond(call: Call) -> bool:
    """Whether it may change something that is not a file on this machine."""
    programs = call.rating.programs
    sends = any(
        each[0] in _REMOTE or not {"push", "publish", "deploy"}.isdisjoint(each[1:4]) for each in programs
    )
    return sends or call.tool.startswith("mcp__")


def named_by(call: Call) -> list[str]:
    """Paths and globs. For a link, both the link and what it leads to."""
    given = [touch.path for touch in call.touches] if call.kind == "edit" else call.rating.altered
    found = []
    for path in [path for path in given if UNKNOWN not in path][:MAX_TARGETS]:
        folder, name = os.path.split(path)
        found += [os.path.join(os.path.realpath(folder), name), os.path.realpath(path)]
    return list(dict.fromkeys([*found, *call.at_risk[:MAX_TARGETS]]))


def at_risk(call: Call) -> list[str]:
    """Real paths, without globs."""
    return call.at_risk if call.kind == "command" else named_by(call)


def is_regenerable(path: str, project: Project) -> bool:
    name = path.removeprefix(f"{project.root}/")
    if DATA_FILE.fullmatch(os.path.basename(path)):
        return False
    return is_cache(name, project.tree) if name != path else not set(path.split("/")).isdisjoint(CACHES)


def _is_scratch(path: str) -> bool:
    temporary = tuple(f"{os.path.realpath(folder)}/" for folder in (tempfile.gettempdir(), "/tmp"))
    return path.startswith(temporary) and not path.startswith(f"{os.path.realpath(os.path.expanduser('~'))}/")


def outside(paths: list[str], project: Project, private: Collection[str]) -> list[str]:
    """Those that the checkpoint lacks, or may come to lack: what does not exist yet may turn out to be ignored."""
    found, skipped = [], (*(f"{folder}/" for folder in private), "/dev/", "/proc/", "/sys/")
    for path in paths:
        is_inside = is_within(path, project.root)
        if f"{path}/".startswith(skipped) or not (
            is_inside or os.path.lexists(path) or not _is_scratch(path)
        ):
            continue
        if not os.path.lexists(path):
            # The folders that are made for it are new too.
            found.append([each for each in above(path) if not os.path.lexists(each)][-1])
        elif project.is_ignored(path):
            found.append(path)
        elif os.path.isdir(path) and not os.path.islink(path):
            below = (f"{project.root}/{name}" for name in project.tree.ignored)
            found += [each for each in below if each.startswith(f"{path}/")]
    kept = (path for path in dict.fromkeys(found) if not is_regenerable(path, project))
    return [path for path in kept if "/.git/" not in f"{path}/"]


def _walk(paths: list[str], private: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    waiting = list(paths)
    while waiting:
        if (status := look_at(path := waiting.pop())) and path not in private:
            yield path, status
            if stat.S_ISDIR(status.st_mode) and os.access(path, os.R_OK | os.X_OK):
                waiting += [
                    f"{path}/{name}" for name in os.listdir(path) if name != ".git" and name not in CACHES
                ]


def save(store: Objects, paths: list[str], private: Collection[str]) -> dict[str, Version]:
    """Past the limit, only the paths themselves are noted, as unsaved."""
    found, size = [], 0
    for path, status in _walk(paths, private):
        found.append(path)
        size += status.st_size * (status.st_size <= objects.MAX_FILE_BYTES)
        if len(found) > MAX_FILES or size > MAX_BYTES:
            return {each: objects.unsaved(seen) for each in paths if (seen := look_at(each))}
    return {path: store.save(path) for path in found}


def is_unseen(paths: list[str], project: Project) -> bool:
    """Whether they may hold a version that the last checkpoint lacks. That costs less to find out than a checkpoint."""
    waiting, tree, looks = list(paths), project.tree, 0
    while waiting:
        if project.is_ignored(path := waiting.pop()) or (status := look_at(path)) is None:
            continue
        # Some file systems keep whole seconds.
        lag = RECENT_SECONDS if status.st_ctime.is_integer() else TICK_SECONDS
        if not status.st_ctime + lag <= tree.scanned_at <= time.time():
            return True
        if stat.S_ISDIR(status.st_mode):
            is_known = path.removeprefix(f"{project.root}/") in tree.folders and os.access(path, os.R_OK)
            if not is_known or (looks := looks + len(names := os.listdir(path))) > MAX_LOOKS:
                return True
            waiting += [f"{path}/{name}" for name in names]
    return False


def overlap(paths: list[str], others: list[str]) -> bool:
    """Whether one of either lies in one of the other."""
    ours, theirs = ({each for path in some for each in above(path)} for some in (paths, others))
    return not (ours.isdisjoint(others) and theirs.isdisjoint(paths))


def is_unsaved(call: Call, paths: list[str], project: Project) -> bool:
    """Whether they take in a file that is too large for the checkpoint, or the call removes a `.git`."""
    root, tree = project.root, project.tree
    holders = {each for name in tree.repositories for each in above(f"{root}/{name}")}
    removes_history = any(os.path.realpath(path) in holders for path in call.rating.deletes)
    return removes_history or overlap(paths, [f"{root}/{name}" for name in tree.unsaved])


def compare(before: dict[str, Version], after: dict[str, Version], at: float) -> list[Change]:
    """What lies in a folder that was too large to list is left out."""
    unlisted = {path for path, version in (*before.items(), *after.items()) if not objects.is_saved(version)}
    paths = (
        path
        for path in sorted(before.keys() | after.keys())
        if unlisted.isdisjoint(above(os.path.dirname(path)))
    )
    changes = (Change(path, before.get(path, ABSENT), after.get(path, ABSENT), at, True) for path in paths)
    return [change for change in changes if change.before != change.after]
