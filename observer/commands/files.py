"""Commands that browse a session's project, and fetch its files and images."""

import errno
import heapq
import os
import re
import stat
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, TypeVar

from observer.checkpoints.project import is_within
from observer.checkpoints.review import shown
from observer.checkpoints.tracker import Checkpoints
from observer.commands.changes import ChangeCommands
from observer.commands.dispatch import Sender
from observer.commands.downloads import Downloads
from observer.commands.file_access import IgnoreRules, OwnFiles, check_size, in_git_folder, locked
from observer.journal.store import Store
from observer.model.images import media_type
from observer.model.session import Session
from observer.system.tasks import run_query
from relay.protocol import commands, crypto, files
from relay.protocol.errors import PulseError

T = TypeVar("T")

# On a slow link, a card waits behind one chunk.
CHUNK_BYTES = 48_000
MAX_ENTRIES = 2000
MAX_MATCHES = 200
MAX_LISTING_BYTES = 400_000
_ODD_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


async def _off_loop(work: Callable[[], T], name: str) -> T:
    try:
        return await run_query(work)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            raise PulseError("not_found", f"There is no {name[:300]}, or it is not of that kind") from None
        raise PulseError("failed", f"Pulse cannot read {name[:300]}: {error.strerror}") from None


def _locate(given: str, cwd: str, follow: bool = True) -> str:
    """Also takes a name that is not UTF-8, spelled as listings spell it."""
    if "\0" in given:
        raise PulseError("invalid", "A path cannot hold a NUL character")
    path = os.path.join(os.path.realpath(cwd), os.path.expanduser(given))
    if not os.path.lexists(path):
        path = _ODD_BYTE.sub(lambda byte: os.fsdecode(bytes.fromhex(byte[1])), path)
    return os.path.realpath(path) if follow else "/" + os.path.normpath(path).lstrip("/")


def _chunk(content: bytes, offset: int) -> files.FileChunk:
    end = offset + CHUNK_BYTES
    return files.FileChunk(
        data=crypto.encode(content[offset:end]),
        size=len(content),
        media_type=media_type(content),
        next=end if end < len(content) else None,
    )


def _best_matches(paths: Iterable[str], root: str, query: str) -> list[str]:
    """Each word must be in the path. Those with the last in the file's own name come first, then the shortest."""
    words, ranked = query.casefold().split() or [query], []
    for path in paths:
        name = path[len(root) :].casefold()
        if all(word in name for word in words):
            own = name.rpartition("/")[2]
            ranked.append((not own.startswith(words[-1]), words[-1] not in own, len(name), path))
    return [each[-1] for each in heapq.nsmallest(2 * MAX_MATCHES, ranked)]


def _listing(
    root: str, found: list[tuple[str, os.stat_result]], ignored: set[str], limit: int, more: bool = False
) -> files.Listing:
    entries, size = [], 0
    for path, status in found[:limit]:
        kind: Literal["file", "folder", "link"] = (
            "folder" if stat.S_ISDIR(status.st_mode) else "link" if stat.S_ISLNK(status.st_mode) else "file"
        )
        entry = files.Entry(
            path=shown(path), kind=kind, size=status.st_size * (kind == "file"), ignored=path in ignored
        )
        if (size := size + len(entry.model_dump_json().encode())) > MAX_LISTING_BYTES:
            break
        entries.append(entry)
    return files.Listing(root=shown(root), entries=entries, more=more or len(entries) < len(found))


class FileCommands:
    def __init__(
        self, store: Store, checkpoints: Checkpoints, changes: ChangeCommands, own: OwnFiles
    ) -> None:
        self._store = store
        self._checkpoints = checkpoints
        self._changes = changes
        self._own = own
        self._downloads = Downloads[bytes](CHUNK_BYTES)

    async def _project(self, session: Session) -> IgnoreRules | None:
        root = await self._checkpoints.root_of(session)
        return IgnoreRules(root, self._checkpoints.vault.objects) if root else None

    def _touched(self, session_id: str) -> set[str]:
        """A change that somebody else may have made does not count."""
        changed = {row.path for row in self._checkpoints.vault.log.changes(session_id) if row.certain}
        return changed | self._store.history.reached(session_id)

    def _check(self, session_id: str, project: IgnoreRules | None, path: str, unlock: bool) -> None:
        self._own.check_path(path)
        if project and is_within(path, project.root):
            is_locked = not unlock and path in project.ignored([path])
        elif path in self._touched(session_id):
            is_locked = not unlock
        else:
            raise PulseError("forbidden", "This lies outside the project, and the session has not touched it")
        if in_git_folder(path):
            raise PulseError("forbidden", "Pulse does not show what is inside .git")
        if is_locked:
            raise locked()

    async def read(self, command: commands.ReadFile, sender: Sender) -> files.FileChunk:
        read = partial(self._read_file, self._store.get(command.session), command)
        return _chunk(await self._downloads.content(command, sender, read), command.offset)

    async def _read_file(self, session: Session, command: commands.ReadFile) -> bytes:
        project, cwd = await self._project(session), session.view.cwd

        def admit() -> str:
            # A side of a comparison is what was at that very path, which may be a link.
            path = _locate(command.path, cwd, follow=command.side is None)
            self._check(session.id, project, path, command.unlock)
            return path

        path, saved = await _off_loop(admit, command.path), None
        if command.side or command.seq is not None:
            saved = await self._changes.saved_file(command, shown(path) if command.side else path)
        if saved and saved[1] and not command.unlock:
            raise locked()

        def load() -> bytes:
            content = saved[0] if saved else self._own.read(path)
            check_size(len(content))
            self._own.check_content(content)
            return content

        return await _off_loop(load, command.path)

    async def image(self, command: commands.ReadImage, sender: Sender) -> files.FileChunk:
        read = partial(self._read_image, self._store.get(command.session), command)
        return _chunk(await self._downloads.content(command, sender, read), command.offset)

    async def _read_image(self, session: Session, command: commands.ReadImage) -> bytes:
        project = await self._project(session)

        def load() -> bytes:
            content, source = self._store.history.image(session.id, command.image)
            if source:
                self._check(session.id, project, source, command.unlock)
            return content

        return await _off_loop(load, "such image")

    async def browse(self, command: commands.ListFiles, _: Sender) -> files.Listing:
        session = self._store.get(command.session)
        project, cwd = await self._project(session), session.view.cwd
        if project is None:
            work = partial(self._list_touched, command, cwd)
        elif command.query:
            work = partial(self._search, project, command.query, command.unlock)
        else:
            work = partial(self._list_folder, command, project, cwd)
        return await _off_loop(work, f"folder {command.folder or cwd}")

    def _existing(self, paths: Iterable[str]) -> list[tuple[str, os.stat_result]]:
        found = []
        for path in (path for path in paths if not (self._own.holds(path) or in_git_folder(path))):
            try:
                with self._own.enter(os.path.dirname(path)) as folder:
                    found.append(
                        (path, os.stat(os.path.basename(path), dir_fd=folder, follow_symlinks=False))
                    )
            except (OSError, PulseError):
                continue
        return found

    def _search(self, project: IgnoreRules, query: str, unlock: bool) -> files.Listing:
        found = self._existing(_best_matches(project.files(with_ignored=unlock), project.root, query))
        ignored = project.ignored(path for path, _ in found) if unlock else set()
        return _listing(project.root, found, ignored, MAX_MATCHES)

    def _list_touched(self, command: commands.ListFiles, cwd: str) -> files.Listing:
        """With no project, these are all that there is to see."""
        root, paths = os.path.realpath(cwd), sorted(self._touched(command.session))
        if command.folder and _locate(command.folder, cwd) != root:
            raise PulseError(
                "forbidden", "This session has no project, so only the files that it touched are listed"
            )
        paths = _best_matches(paths, "", command.query) if command.query else paths
        return _listing(root, self._existing(paths), set(paths), MAX_ENTRIES)

    def _list_folder(self, command: commands.ListFiles, project: IgnoreRules, cwd: str) -> files.Listing:
        folder = _locate(command.folder, cwd) if command.folder else project.root
        if not is_within(folder, project.root):
            raise PulseError("forbidden", "Only the project's own folders can be listed")
        self._check(command.session, project, folder, command.unlock)
        with self._own.enter(folder, os.O_RDONLY | os.O_DIRECTORY) as handle, os.scandir(handle) as entries:
            named = [
                (not entry.is_dir(follow_symlinks=False), entry.name.casefold(), entry.name)
                for entry in entries
            ]
        found = self._existing(f"{folder}/{name}" for *_, name in heapq.nsmallest(MAX_ENTRIES, named))
        ignored = project.ignored(path for path, _ in found)
        return _listing(project.root, found, ignored, MAX_ENTRIES, more=len(named) > MAX_ENTRIES)
