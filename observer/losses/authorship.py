"""Whether all that is uncommitted in a file is the session's own work."""

import contextlib
import os
from collections.abc import Collection, Sequence

from observer.checkpoints import objects
from observer.checkpoints.objects import ABSENT, oid_of
from observer.checkpoints.project import TICK_SECONDS, is_within
from observer.checkpoints.work import Record
from observer.losses.git import Commit, Repository
from observer.system import platform
from relay.protocol.errors import PulseError

MAX_OWN_COMMITS = 10


def are_own_commits(
    commits: Sequence[Commit], git: Repository, top: str, record: Record, is_stash: bool
) -> bool:
    """The session made them, and of nothing but its own work. A stash is such a commit too."""
    for commit in commits:
        at, parents = int(commit.at), commit.parents.split()
        if len(commits) > MAX_OWN_COMMITS or not any(start - 1 <= at <= end for start, end in record.calls):
            return False
        # A stash keeps the index and the untracked files in further parents.
        files = git.brought(*parents[:1], commit.id) + [
            each for more in parents[1:] for each in git.brought(more)
        ]
        for name, before, after in files:
            path = f"{top}/{name}"
            # Stashing what a checkpoint had seen would have left a change, so this was written in the same call.
            is_brief = is_stash and record.root and path not in record.changes and not record.is_ignored(path)
            if not is_brief and not (
                path in record.changes
                and _leads_back(path, after, len(record.changes[path]), record, {before})
            ):
                return False
    return True


def origins(path: str, record: Record) -> set[str]:
    """The path, and those from which the session has moved something to it."""
    sources = map(record.moved_from, record.changes.get(path, ()))
    return {path, *(source.path for source in sources if source)} & record.changes.keys()


def is_own(path: str, status: os.stat_result, record: Record, committed: Collection[str]) -> bool:
    """`committed` are the versions that commits hold of it, and of the files that it was moved from."""
    if not objects.can_save(path, status):
        return False
    if path in record.changes:
        return _leads_back(path, objects.oid_at(path), len(record.changes[path]), record, committed)
    # No checkpoint sees what a program writes among ignored files, so their times must tell.
    is_ignored = record.root is not None and is_within(path, record.root) and record.is_ignored(path)
    times = (status.st_mtime, status.st_ctime)
    return is_ignored and all(_in_call(at, record) for at in times) and is_born_in_call(path, record)


def _leads_back(path: str, oid: str, count: int, record: Record, committed: Collection[str]) -> bool:
    """Follows the first `count` changes from the content `oid` back to nothing, or to a commit."""
    for row in reversed(record.changes[path][:count]):
        if oid in committed:
            break
        if oid_of(row.after) != oid:
            continue
        if not row.certain:
            return False
        if source := record.moved_from(row):
            # It is no more the session's own than the file that it was.
            earlier = sum(each.id < source.id for each in record.changes[source.path])
            return _leads_back(source.path, oid, earlier, record, committed)
        if row.before == ABSENT:
            return True
        oid = oid_of(row.before)
    return bool(oid and committed) and (oid in committed or _with_line_feeds(oid, record) in committed)


def _with_line_feeds(oid: str, record: Record) -> str:
    """Git may keep with LF what it checks out with CRLF."""
    with contextlib.suppress(PulseError):
        return objects.blob(record.read(f":{oid}").replace(b"\r\n", b"\n"))[1]
    return ""


def _in_call(at: float, record: Record) -> bool:
    return any(start - TICK_SECONDS <= at <= end for start, end in record.calls)


def is_born_in_call(path: str, record: Record) -> bool:
    born_at = platform.current.file_birth(path)
    return born_at is not None and _in_call(born_at, record)
