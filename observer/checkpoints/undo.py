"""Works out what taking changes back would write, and writes all of it or none."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field

from observer.checkpoints import objects
from observer.checkpoints.log import Row, Write
from observer.checkpoints.objects import ABSENT, Objects, Version, is_folder, is_saved, mode_of, oid_of
from observer.checkpoints.project import above
from observer.checkpoints.regenerable import CACHES
from observer.system.text import content_hash

Step = tuple[Version, Version]


def steps_of(rows: Iterable[Row]) -> dict[str, list[Step]]:
    """Each path's changes, oldest first. They are joined unless somebody else changed it in between."""
    found: dict[str, list[Step]] = {}
    for row in rows:
        steps = found.setdefault(row.path, [])
        start = steps.pop()[0] if steps and steps[-1][1] == row.before else row.before
        steps += [(start, row.after)] * (start != row.after)
    return {path: steps for path, steps in found.items() if steps}


def revert(store: Objects, steps: list[Step], current: Version) -> Version | None:
    """What is left of `current` without those steps. None if a later change stands in the way."""
    for before, after in reversed(steps):
        if current in (before, after):
            current = before
        elif all(stat.S_ISREG(mode_of(each)) for each in (before, after, current)):
            old, new, now = map(oid_of, (before, after, current))
            oid = old if now == new else now if old in (new, now) else store.merge(current, after, before)
            if oid is None:
                return None
            current = objects.version(mode_of(before if mode_of(current) == mode_of(after) else current), oid)
        elif is_folder(after) and before == ABSENT and (is_folder(current) or current == ABSENT):
            current = ABSENT
        elif not (is_folder(current) and is_folder(before)):
            return None
    return current


@dataclass
class Plan:
    writes: list[Write] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    unsaved: list[str] = field(default_factory=list)
    """These stay as they are, since one of their versions was not saved."""
    left: list[str] = field(default_factory=list)
    """Folders that stay, since they hold other things."""


def _is_linked(folder: str) -> bool:
    return os.path.realpath(folder) != folder


def plan(store: Objects, changes: dict[str, list[Step]]) -> Plan:
    """It saves what is on the disk now, so whatever it overwrites can be brought back."""
    made, wanted = Plan(), {}
    # Each answer costs a look at every folder above, and thousands of files may share them.
    is_linked = functools.cache(_is_linked)
    for path, steps in changes.items():
        if not all(is_saved(version) for step in steps for version in step):
            made.unsaved.append(path)
            continue
        current = ABSENT if is_linked(os.path.dirname(path)) else store.save(path)
        target = revert(store, steps, current) if is_saved(current) else None
        if target is None:
            made.conflicts.append(path)
        elif target != current:
            wanted[path] = (current, target)
    for path in sorted(wanted, reverse=True):
        current, target = wanted[path]
        holds = is_folder(current) and not is_folder(target) and os.listdir(path)
        if kept := [name for name in holds or () if wanted.get(f"{path}/{name}", ("", "stays"))[1] != ABSENT]:
            del wanted[path]
            (made.conflicts if target else made.left).extend([path] * bool(target or set(kept) - set(CACHES)))
    will_be_folder = functools.cache(lambda path: _will_be_folder(path, wanted))
    for path, (_, target) in wanted.items():
        if target and not all(map(will_be_folder, above(os.path.dirname(path)))):
            made.conflicts.append(path)
    made.writes = [(path, *pair) for path, pair in sorted(wanted.items())]
    return made


def _will_be_folder(path: str, wanted: dict[str, Step]) -> bool:
    """One that is missing is made."""
    if path in wanted:
        return is_folder(wanted[path][1])
    return (
        _is_linked(os.path.dirname(path)) or not os.path.lexists(path) or stat.S_ISDIR(os.lstat(path).st_mode)
    )


def _temporary(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".pulse-{content_hash(path)[:12]}")


def _put(path: str, version: Version, content: bytes) -> None:
    temporary = _temporary(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if stat.S_ISLNK(mode_of(version)):
        os.symlink(content, os.fsencode(temporary))
    else:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            if os.geteuid() == 0 and (was := objects.look_at(path) or objects.look_at(os.path.dirname(path))):
                os.fchown(file.fileno(), was.st_uid, was.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(mode_of(version)))
    os.replace(temporary, path)


def write(store: Objects, writes: list[Write]) -> None:
    """Each path changes in one step. A read-only folder is writable meanwhile."""
    parents = {os.path.dirname(path) for path, _, _ in writes}
    modes = {each: os.stat(each).st_mode for each in parents if os.path.isdir(each)}
    locked = {each: mode for each, mode in modes.items() if not mode & stat.S_IWUSR}
    try:
        for folder, mode in locked.items():
            os.chmod(folder, mode | stat.S_IWUSR)
        _write(store, writes)
        for path, _, _ in writes:
            locked.pop(path, None)
    finally:
        for folder in filter(os.path.isdir, locked):
            os.chmod(folder, locked[folder])


def _write(store: Objects, writes: list[Write]) -> None:
    """Removals come first and go upwards, and the rest goes downwards."""
    for path, current, target in reversed(writes):
        if current and (not target or is_folder(current) != is_folder(target)):
            (os.rmdir if is_folder(current) else os.unlink)(path)
    folders = [(path, target) for path, _, target in writes if is_folder(target)]
    for path, _ in folders:
        os.makedirs(path, exist_ok=True)
        os.chmod(path, 0o700)
    files = [(path, target) for path, _, target in writes if oid_of(target)]
    contents = store.git().blobs(oid_of(target) for _, target in files)
    for (path, target), content in zip(files, contents, strict=True):
        try:
            _put(path, target, content)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(_temporary(path))
            raise OSError(error.errno, error.strerror, path) from error
    for path, target in reversed(folders):
        os.chmod(path, stat.S_IMODE(mode_of(target)))


def roll_back(store: Objects, writes: list[Write]) -> None:
    """Puts back what a write that was cut off had changed. What somebody has changed since is left alone."""
    for path, _, _ in writes:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(_temporary(path))
    back: dict[str, list[Step]] = {}
    for path, original, target in writes:
        now = ABSENT if _is_linked(os.path.dirname(path)) else store.save(path)
        is_between = now == ABSENT and is_folder(original) != is_folder(target)
        if now != original and (now == target or is_between or (is_folder(now) and is_folder(target))):
            back[path] = [(original, now)]
    made = plan(store, back)
    write(store, [each for each in made.writes if each[0] not in made.conflicts])
