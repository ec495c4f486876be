"""The versions of files, kept as git objects in Pulse's own folder.

A `Version` is `MODE:OID`, with the whole mode in octal. A folder has no OID, nothing at the path is the empty string,
and what existed but was not saved begins with `?`.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from relay.protocol.errors import PulseError

Version = str
ABSENT: Version = ""
UNSAVED: Version = "?"
MAX_FILE_BYTES = 50_000_000
GIT_SECONDS = 120

_CONFIG = """[core]
    repositoryformatversion = 0
    looseCompression = 1
    protectHFS = false
    protectNTFS = false
    quotePath = false
[pack]
    compression = 1
"""
# This file outranks every .gitattributes, so git stores each file's own bytes and shows text as text.
_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding !diff !merge\n"


def version(mode: int, oid: str = "") -> Version:
    return f"{stat.S_IFLNK if stat.S_ISLNK(mode) else mode:o}:{oid}"


def unsaved(status: os.stat_result) -> Version:
    return f"?{status.st_size}:{status.st_mtime_ns}:{status.st_mode:o}"


def is_saved(of: Version) -> bool:
    return not of.startswith(UNSAVED)


def mode_of(of: Version) -> int:
    return int(of.partition(":")[0], 8) if of and is_saved(of) else 0


def oid_of(of: Version) -> str:
    return of.partition(":")[2] if is_saved(of) else ""


def is_folder(of: Version) -> bool:
    return stat.S_ISDIR(mode_of(of))


def can_save(path: str, status: os.stat_result) -> bool:
    return stat.S_ISLNK(status.st_mode) or (status.st_size <= MAX_FILE_BYTES and os.access(path, os.R_OK))


def look_at(path: str) -> os.stat_result | None:
    """None unless it is a file, a link or a folder."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR) else None


def _content(path: str) -> bytes:
    return os.fsencode(os.readlink(path)) if os.path.islink(path) else Path(path).read_bytes()


def blob(content: bytes) -> tuple[bytes, str]:
    whole = b"blob %d\0" % len(content) + content
    return whole, hashlib.sha1(whole, usedforsecurity=False).hexdigest()


def oid_at(path: str) -> str:
    return blob(_content(path))[1]


def joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True)
class Git:
    environment: Mapping[str, str]
    cwd: str
    seconds: float = GIT_SECONDS

    def start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                ["git", *arguments], cwd=self.cwd, env=self.environment, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise PulseError("failed", f"Cannot run git: {error}") from None

    def finish(
        self, process: "subprocess.Popen[bytes]", given: bytes = b"", good: Iterable[int] = (0,)
    ) -> bytes:
        try:
            output, said = process.communicate(given, self.seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            raise PulseError("failed", f"git took more than {self.seconds:.0f} seconds") from None
        if process.returncode not in good:
            raise PulseError("failed", f"git failed: {said.decode(errors='replace').strip()[-300:]}")
        return output

    def run(self, *arguments: str, given: bytes = b"", good: Iterable[int] = (0,)) -> bytes:
        return self.finish(self.start(*arguments), given, good)

    def blobs(self, oids: Iterable[str]) -> Iterator[bytes]:
        """In order, and one at a time. One that is missing is an error."""
        with self.start("cat-file", "--batch") as process:
            assert process.stdin and process.stdout
            for oid in oids:
                process.stdin.write(f"{oid}\n".encode())
                process.stdin.flush()
                header = process.stdout.readline().split()
                content = process.stdout.read(int(header[2])) if header[1:2] == [b"blob"] else None
                if content is None or process.stdout.read(1) != b"\n":
                    raise PulseError("not_found", "That version of the file is no longer kept")
                yield content


@dataclass(frozen=True)
class LineCounts:
    added: int = 0
    removed: int = 0
    binary: bool = False
    renamed_from: str | None = None


class Objects:
    """Every project shares them, so the worktrees of one repository cost little more than one."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._objects = folder, folder / "objects"
        self.merge = functools.lru_cache(256)(self._merge)

    def git(self, name: str = "git", cwd: str | None = None, **more: str) -> Git:
        """With a git directory of Pulse's own, and none of the user's config."""
        own = self.folder / name
        if not (own / "HEAD").exists():
            for each in (self._objects / "pack", own / "refs", own / "info"):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            (own / "config").write_text(_CONFIG)
            (own / "info" / "attributes").write_text(_ATTRIBUTES)
            (own / "HEAD").write_text("ref: refs/heads/unused\n")
        places = {
            "HOME": own,
            "GIT_DIR": own,
            "GIT_OBJECT_DIRECTORY": self._objects,
            "GIT_WORK_TREE": cwd or own,
        }
        fixed = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
        return Git({**fixed, **{key: str(value) for key, value in places.items()}, **more}, cwd or str(own))

    def add(self, content: bytes) -> str:
        whole, oid = blob(content)
        path = self._objects / oid[:2] / oid[2:]
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix="tmp_") as file:
                file.write(zlib.compress(whole, 1))
                file.flush()
                with contextlib.suppress(FileExistsError):
                    os.link(file.name, path)
        return oid

    def read(self, of: Version) -> bytes:
        [content] = self.git().blobs([oid_of(of)])
        return content

    def save(self, path: str) -> Version:
        """What is at the path now."""
        if (status := look_at(path)) is None:
            return ABSENT
        if stat.S_ISDIR(status.st_mode):
            return version(status.st_mode)
        if not can_save(path, status):
            return unsaved(status)
        return version(status.st_mode, self.add(_content(path)))

    def _merge(self, ours: Version, base: Version, theirs: Version) -> str | None:
        """The OID of a three-way merge of text. None on a conflict."""
        git = self.git()
        with tempfile.TemporaryDirectory(dir=self.folder, prefix="tmp_") as folder:
            files = [Path(folder, name) for name in "abc"]
            for file, content in zip(files, git.blobs(map(oid_of, (ours, base, theirs))), strict=True):
                file.write_bytes(content)
            with contextlib.suppress(PulseError):
                return self.add(git.run("merge-file", "--stdout", *map(str, files)))
        return None

    def _compare(self, files: Mapping[str, tuple[Version, Version]], *options: str) -> bytes:
        trees = []
        with tempfile.TemporaryDirectory(dir=self.git().cwd, prefix="tmp_") as folder:
            for side in (0, 1):
                git = self.git(GIT_INDEX_FILE=f"{folder}/{side}")
                entries = (
                    f"{mode_of(p[side]):o} {oid_of(p[side])}\t{name}"
                    for name, p in files.items()
                    if oid_of(p[side])
                )
                git.run("update-index", "-z", "--index-info", given=joined(entries))
                trees.append(git.run("write-tree").decode().strip())
        return git.run("diff-tree", "-r", "--find-renames", *options, *trees)

    def patch(self, files: Mapping[str, tuple[Version, Version]]) -> str:
        """By relative name."""
        return self._compare(files, "--patch").decode(errors="replace") if files else ""

    def count_lines(self, files: Mapping[str, tuple[Version, Version]]) -> dict[str, LineCounts]:
        fields, counts = iter(split(self._compare(files, "--numstat", "-z")) if files else ()), {}
        for field in fields:
            added, removed, name = field.split("\t", 2)
            source, name = (None, name) if name else (next(fields), next(fields))
            numbers = (0, 0) if added == "-" else (int(added), int(removed))
            counts[name] = LineCounts(*numbers, added == "-", source)
        return counts

    def size(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.folder):
            total += sum(status.st_blocks * 512 for name in names if (status := look_at(f"{folder}/{name}")))
        return total

    def keep_only(self, wanted: Callable[[], set[str]], exclusive: AbstractContextManager[object]) -> None:
        """Packs what is wanted and deletes the rest. Only the short last step keeps checkpoints waiting."""
        git, packs = self.git(), set[str]()

        def pack(oids: set[str]) -> None:
            found = git.run(
                "cat-file", "--batch-check=%(objectname)", given="".join(f"{o}\n" for o in oids).encode()
            )
            if held := b"".join(line for line in found.splitlines(True) if not line.endswith(b"missing\n")):
                target = str(self._objects / "pack" / "pack")
                packs.update(git.run("pack-objects", "-q", "--window=0", target, given=held).decode().split())

        pack(first := wanted())
        with exclusive:
            pack(wanted() - first)
            for file in (self._objects / "pack").iterdir():
                if file.stem.removeprefix("pack-") not in packs:
                    file.unlink()
            self.merge.cache_clear()
            for loose in self._objects.glob("??"):
                shutil.rmtree(loose)
