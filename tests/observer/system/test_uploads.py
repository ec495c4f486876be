import tempfile
from pathlib import Path

import pytest

from observer.system import uploads
from relay.protocol import crypto
from relay.protocol.commands import AttachedFile, Upload
from relay.protocol.errors import PulseError


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store = uploads.Uploads(tmp_path)
    store.add(Upload(upload="u", media_type="application/octet-stream", offset=0, data=crypto.encode(b"hi")))
    return store


def attach(store, name, upload="u"):
    return Path(
        store.attach("", [AttachedFile(upload=upload, name=name)]).removeprefix("Attached: @").strip('"')
    )


@pytest.mark.parametrize(
    ("name", "saved"),
    [("../../a b.txt", ".._.._a_b.txt"), ("..", "file"), ("$(x)\n\0.é", "_x_.é"), ("字" * 300, "字" * 60)],
)
def test_a_file_is_saved_in_a_private_folder_whatever_its_name(store, tmp_path, name, saved):
    path = attach(store, name)
    assert (path.name, path.read_bytes(), path.parent.parent) == (saved, b"hi", tmp_path)
    assert path.parent.stat().st_mode & 0o077 == 0
    assert attach(store, name) == path


@pytest.mark.parametrize(("name", "is_quoted"), [("a.txt", False), ("メモ", True), ("notes-", True)])
def test_a_path_that_claude_code_would_cut_short_is_quoted(store, name, is_quoted):
    assert store.attach("", [AttachedFile(upload="u", name=name)]).endswith('"') == is_quoted


def test_a_copy_goes_with_its_upload(store, tmp_path, monkeypatch):
    attach(store, "a")
    monkeypatch.setattr(uploads, "KEPT_SECONDS", -10)
    store.prune()
    assert list(tmp_path.rglob("*")) == [tmp_path / "uploads"]
    with pytest.raises(PulseError, match="The file has not reached the laptop"):
        attach(store, "a")
