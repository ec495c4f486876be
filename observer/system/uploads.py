"""Images, recordings and other files that a device sends in pieces."""

import binascii
import re
import shutil
import tempfile
import time
from pathlib import Path

from relay.protocol import crypto
from relay.protocol.commands import MAX_UPLOAD, AttachedFile, Upload
from relay.protocol.errors import PulseError

KEPT_SECONDS = 24 * 3600
MAX_TOTAL = 500_000_000
# In characters, of which 60 fit in the 255 bytes of a file's name.
MAX_NAME = 60


def _plain_name(name: str) -> str:
    """One word that names no other folder, and needs no quotes in a shell."""
    return re.sub(r"[^\w.-]+", "_", name)[-MAX_NAME:].rstrip(".") or "file"


def _mention(path: Path) -> str:
    """Without quotes, Claude Code ends a path at its last ASCII letter or digit."""
    return f"@{path}" if re.search(r"[A-Za-z0-9]$", path.name) else f'@"{path}"'


class Uploads:
    """A file's name is `ID@TYPE@SUBTYPE`, and `ID.copy` links to the folder of its copy. Every method blocks."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "uploads"

    def add(self, piece: Upload) -> None:
        """A piece may be sent again."""
        try:
            data = crypto.decode(piece.data)
        except binascii.Error:
            raise PulseError("invalid", "The upload's data is not base64url") from None
        if piece.offset + len(data) > MAX_UPLOAD:
            raise PulseError("too_large", f"An upload is limited to {MAX_UPLOAD:,} bytes")
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if sum(path.lstat().st_size for path in self._folder.iterdir()) > MAX_TOTAL:
            raise PulseError("too_large", f"A day's uploads are limited to {MAX_TOTAL:,} bytes")
        path = self._folder / f"{piece.upload}@{piece.media_type.replace('/', '@')}"
        if piece.offset > (path.stat().st_size if path.exists() else 0):
            raise PulseError("conflict", "An earlier piece of this upload is missing")
        path.touch(0o600)
        with path.open("r+b") as file:
            file.seek(piece.offset)
            file.write(data)

    def find(self, upload: str, kind: str) -> tuple[Path, str]:
        """The file and its media type. `kind` is `image`, `audio` or `application`."""
        for path in self._folder.glob(f"{upload}@{kind}@*"):
            return path, path.name.partition("@")[2].replace("@", "/")
        what = "file" if kind == "application" else kind
        raise PulseError("not_found", f"The {what} has not reached the laptop. Attach it again")

    def attach(self, text: str, files: list[AttachedFile]) -> str:
        """Returns the text with each file's path. In a user turn, Claude Code reads a path after an `@`."""
        lines = "\n".join(f"Attached: {_mention(self._copy(file))}" for file in files)
        return "\n\n".join(filter(None, [text, lines]))

    def _copy(self, file: AttachedFile) -> Path:
        """The gate keeps agents out of the state folder, and in the project the file could get committed."""
        source, link = self.find(file.upload, "application")[0], self._folder / f"{file.upload}.copy"
        try:
            if not link.exists():
                link.unlink(missing_ok=True)
                link.symlink_to(tempfile.mkdtemp(prefix="pulse-"))
            return shutil.copyfile(source, link.readlink() / _plain_name(file.name))
        except OSError as error:
            raise PulseError("failed", f"The laptop cannot save the file: {error.strerror}") from None

    def prune(self) -> None:
        for path in self._folder.glob("*"):
            if path.lstat().st_mtime < time.time() - KEPT_SECONDS:
                if path.is_symlink():
                    shutil.rmtree(path.readlink(), ignore_errors=True)
                path.unlink()
