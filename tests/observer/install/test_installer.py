"""`python setup.py`, with no package installed."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observer.install import codex
from observer.install.settings_file import add_to_text, edit, remove_from_text
from observer.system.paths import Paths
from relay.protocol.errors import PulseError
from support.laptop import ROOT

THEIRS = """{
    "model": "opus",   "price": 1.50,
    "note": "caf\\u00e9 naïve",
    "permissions": {"allow": ["Bash(npm test)"]},
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "their-guard"}]}]
    }
}
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude" / "settings.json"


@pytest.fixture
def setup(tmp_path):
    def run(*arguments, **env):
        argv = [sys.executable, "-S", ROOT / "setup.py", *arguments]
        return subprocess.run(
            argv, env={"HOME": str(tmp_path), **env}, cwd=tmp_path, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    "original",
    [
        THEIRS.encode(),
        THEIRS.encode("utf-8-sig"),
        THEIRS.replace("\n", "\r\n").encode(),
        THEIRS.replace("    ", "\t").rstrip().encode(),
        b'{"model":"opus"}',
        b"{}",
    ],
    ids=["plain", "byte-order mark", "CRLF", "tabs", "one line", "empty object"],
)
def test_it_merges_once_and_removal_restores_every_byte(file, setup, original):
    file.write_bytes(original)
    file.chmod(0o640)
    assert setup("--verify").returncode == 1
    assert f"in {file}" in setup().stdout
    installed = file.read_bytes()
    before, after = (json.loads(data.decode("utf-8-sig")) for data in (original, installed))
    assert {**after, "hooks": None} == {**before, "hooks": None}
    assert after["hooks"]["PreToolUse"][:-1] == before.get("hooks", {}).get("PreToolUse", [])
    assert b"\r" not in original or installed.count(b"\n") == installed.count(b"\r\n")
    assert "Nothing changed" in setup().stdout
    assert (setup("--verify").returncode, file.read_bytes()) == (0, installed)
    assert [backup.read_bytes() for backup in file.parent.glob("*backup*")] == [original]
    setup("--remove")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (original, 0o640)
    assert "Nothing changed" in setup("--remove").stdout


def test_removal_deletes_the_files_that_only_pulse_has_used(file, setup, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / ".codex"))
    for state in ("first place", "second place"):
        codex.install(Paths(tmp_path / state, tmp_path / state))
    setup()
    assert file.exists() and codex.hooks_path().exists()
    assert setup("--remove").stdout.count("it was deleted") == 2
    assert not file.exists() and not codex.hooks_path().exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  "a": 1,\n}', "line 2 has a trailing comma"),
        (b'{\n\n  // mine\n  "a": 1\n}', "line 3 has a comment"),
        (b'{\n  "a": 1\n  "b": 2\n}', "line 3, column 3"),
        (b'{\n  "a": NaN\n}', "line 2"),
        (b'{\n  "a": "caf\xe9"\n}', "line 2 is not UTF-8"),
        ("{}".encode("utf-16"), "line 1 is not UTF-8"),
        (b"[]", "must open a JSON object"),
        (b'{\n  "hooks": []\n}', 'line 2: "hooks" must be an object'),
        (b'{"hooks": {\n  "Stop": {}\n}}', 'line 2: "Stop" must be a list'),
    ],
)
def test_a_file_that_it_cannot_read_is_refused_and_left_alone(tmp_path, file, setup, content, cause):
    file.write_bytes(content)
    for arguments in ((), ("--remove",), ("--verify",)):
        ran = setup(*arguments)
        assert (ran.returncode, cause in ran.stderr, str(file) in ran.stderr) == (1, True, True), ran.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]
    assert file.read_bytes() == content


def test_a_dotfile_managers_link_survives_and_its_read_only_file_is_refused(tmp_path, file, setup):
    target = tmp_path / "dotfiles.json"
    target.write_text("")
    file.symlink_to(target)
    target.chmod(0o444)
    assert "read-only" in setup().stderr
    target.chmod(0o644)
    setup()
    assert file.is_symlink()
    assert "PreToolUse" in json.loads(target.read_text())["hooks"]


def test_a_moved_install_is_replaced_and_a_hook_beside_ours_is_kept(file, setup):
    old, theirs = (
        {"command": "/gone/observer/hooks/sidecar_hook.py"},
        {"type": "command", "command": "theirs"},
    )
    file.write_text(
        json.dumps({"hooks": {"Stop": [{"hooks": [old, theirs]}], "Notification": [{"hooks": [old]}]}})
    )
    setup()
    assert "/gone/" not in file.read_text()
    setup("--remove")
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


def test_the_config_folder_is_honoured_and_another_server_called_pulse_is_kept(tmp_path, setup):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    original = '{"mcpServers": {"pulse": {"command": "theirs"}}}'
    (folder / ".claude.json").write_text(original)
    setup(CLAUDE_CONFIG_DIR=str(folder))
    assert list(json.loads((folder / ".claude.json").read_text())["mcpServers"]) == ["pulse", "pulse-remote"]
    assert ((folder / "settings.json").exists(), (tmp_path / ".claude").exists()) == (True, False)
    setup("--remove", CLAUDE_CONFIG_DIR=str(folder))
    assert (folder / ".claude.json").read_text() == original


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=4), VALUES, st.sampled_from([None, 2, "\t"]))
def test_adding_and_removing_members_changes_nothing_else(document, value, indent):
    text = json.dumps(document, indent=indent)
    added = add_to_text(text, (), "a new name", value)
    assert json.loads(added) == {**document, "a new name": value}
    assert remove_from_text(added, ("a new name",)) == text
    for name in document:
        assert json.loads(remove_from_text(text, (name,))) == {k: v for k, v in document.items() if k != name}


def edit_beside_a_writer(file, their_writes):
    counts = iter(range(1, their_writes + 1))

    def change(settings):
        settings.add((), "ours", True)
        if count := next(counts, None):
            file.write_text(json.dumps({"theirs": count}))
        return settings.save()

    file.write_text("{}")
    return edit(file, change)


def test_an_edit_keeps_what_a_running_agent_writes_meanwhile(file):
    backup = edit_beside_a_writer(file, their_writes=3)
    assert json.loads(file.read_text()) == {"theirs": 3, "ours": True}
    assert (json.loads(backup.read_text()), set(file.parent.iterdir())) == ({"theirs": 3}, {file, backup})


def test_a_file_that_never_stops_changing_is_left_to_its_writer(file):
    with pytest.raises(PulseError, match="another program keeps changing it"):
        edit_beside_a_writer(file, their_writes=1000)
    assert (list(json.loads(file.read_text())), list(file.parent.iterdir())) == (["theirs"], [file])
