"""Replaces a file all at once or not at all."""

import os
import tempfile
from pathlib import Path


def write(path: Path, data: bytes, mode: int = 0o600, syncs: bool = True) -> None:
    """Writes through a symlink, so that a dotfile manager's link survives.

    Without `syncs` it does not wait for the disk, and a power loss may leave the file empty.
    """
    target = path.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            if syncs:
                os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
