"""The names in an archive that a command would unpack."""

import contextlib
import os
import tarfile
import zipfile
from collections.abc import Iterator

from observer.losses.disk import Deadline


def files(path: str, deadline: Deadline) -> Iterator[str]:
    """Nothing for one that is not there yet, or of a kind that Python cannot read."""
    if not os.path.isfile(path):
        return
    with contextlib.suppress(OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        if not tarfile.is_tarfile(path):
            with zipfile.ZipFile(path) as zipped:
                yield from (name for name in zipped.namelist() if not name.endswith("/"))
            return
        with tarfile.open(path) as archive:
            for member in archive:
                deadline.left()
                yield from [member.name] * (not member.isdir())
