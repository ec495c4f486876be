"""How the agents' calls are read and rated."""

import pytest
from acp.schema import ToolCallUpdate

from observer.agents.acp import tools as acp
from observer.agents.codex import messages as codex
from observer.agents.codex import requests
from observer.agents.opencode import messages as opencode
from observer.approvals.describe import describe as describe_action
from observer.risk import PathContext


@pytest.fixture
def describe(tmp_path):
    places = PathContext(cwd=str(tmp_path), home=str(tmp_path / "home"), protected=(str(tmp_path / "pulse"),))
    return lambda action: describe_action(action, places, None)


def hooked(tool, command, cwd):
    hook = {"tool_use_id": "c1", "cwd": str(cwd), "tool_name": tool, "tool_input": {"command": command}}
    return codex.HookCall(**hook).action()


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def test_a_patch_shows_every_file_and_takes_the_worst_rating(tmp_path, describe):
    (tmp_path / "a").write_text("".join(f"{n}\n" for n in range(1, 21)))
    (tmp_path / "old").write_text("bye\n")
    text = patch(
        "*** Update File: a", "@@", " 9", "-10", "+ten", "*** Delete File: old", "*** Add File: pulse/x", "+x"
    )
    call = describe(hooked("apply_patch", text, tmp_path))
    assert {"@@ -7,7 +7,7 @@", "-10", "+ten", "-bye", "+++ /dev/null", "+x"} <= set(call.body.splitlines())
    assert [touch.operation for touch in call.touches] == ["edited", "deleted", "created"]
    assert (call.rating.level, call.rule) == ("destructive", None)
    assert str(tmp_path / "a") in call.rating.named


def test_a_move_is_rated_at_both_ends(tmp_path, describe):
    text = patch("*** Update File: a", "*** Move to: pulse/on", "@@", "-x", "+y")
    call = describe(hooked("apply_patch", text, tmp_path))
    assert [touch.path for touch in call.touches] == [str(tmp_path / "a"), str(tmp_path / "pulse" / "on")]
    assert call.rating.level == "destructive"


def test_a_command_hidden_in_a_patch_stays_a_command(tmp_path, describe):
    text = patch("*** Add File: a", "+x", "EOF", "rm -rf src", "cat <<'EOF'")
    call = describe(hooked("Bash", f"apply_patch <<'EOF'\n{text}\nEOF", tmp_path))
    assert (call.kind, call.rating.level) == ("command", "destructive")


@pytest.mark.parametrize(("shell", "shown"), [("/bin/zsh", "ls"), ("/tmp/bin/bash", "/tmp/bin/bash -lc ls")])
def test_only_a_system_shell_is_left_off_the_card(shell, shown):
    item = {"id": "c1", "type": "commandExecution", "command": f"{shell} -lc ls", "cwd": "/"}
    assert codex.parse_item(item).action().command == shown


def test_a_call_that_cannot_be_read_is_destructive_and_offers_no_rule(describe):
    unreadable = [
        acp.action_of(ToolCallUpdate(tool_call_id="c1", kind="execute", title="Tidies up"), "/"),
        requests.FileChangeRequest(threadId="t1", itemId="c1").action(None),
        opencode.tool_action("c1", "patch", {"patchText": "nonsense"}, "/"),
    ]
    assert [(call.rating.level, call.rule) for call in map(describe, unreadable)] == [
        ("destructive", None)
    ] * 3


def test_a_request_from_a_script_is_rated_for_itself(describe):
    script = opencode.tool_action("c1", "execute", {"code": "..."}, "/")
    request = {"id": "p1", "action": "shell", "resources": ["ls", "rm -rf src"], "source": {"id": "c1"}}
    call = describe(opencode.Permission(sessionID="s1", **request).action(script, "/"))
    assert (call.body, call.rating.level) == ("ls\nrm -rf src", "destructive")
