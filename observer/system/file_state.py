"""What a file holds at one moment."""

import hashlib
import os
import stat
from dataclasses import dataclass

from observer.system.slow_reads import read_or_none
from observer.system.text import content_hash

MAX_BYTES = 4_000_000


@dataclass(frozen=True)
class FileState:
    content: bytes | None
    """Empty if there is no file. None if it is not an ordinary one, is too large, or cannot be read now."""
    stamp: str
    """It differs once the path leads elsewhere, or to other bytes."""
    exists: bool = True


def _read(path: str, limit: int) -> FileState | None:
    try:
        real = os.path.realpath(os.path.normpath(path))
        if not os.path.lexists(real):
            return FileState(b"", content_hash(real), exists=False)
        status = os.stat(real)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return FileState(None, content_hash(real, status.st_size, status.st_mtime_ns))
        with open(os.open(real, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            content = file.read(limit + 1) or b""
    except (OSError, ValueError):
        return None
    return FileState(content, content_hash(real, hashlib.sha256(content).hexdigest()))


def look(path: str, limit: int = MAX_BYTES) -> FileState:
    """It blocks, but not for long."""
    return read_or_none(lambda: _read(path, limit)) or FileState(None, "unreadable")
