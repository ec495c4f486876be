"""The gate in a plain `codex`, through the user's own hooks."""

import json
import subprocess

import pytest

from support.agents import READY, Tui, next_card
from support.any_model import write
from support.desk import ENTER, ESCAPE
from support.folders import only_copy
from support.model import bash, say, use
from support.story import turns_ended
from support.waiting import until

pytestmark = pytest.mark.parametrize("agent", ["codex"])

DOWN, CHOSEN = "\x1b[B", "\u203a"
THEIRS = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}\n'


async def trust(terminal):
    await terminal.shows("Trust all and continue")
    await terminal.press_until_gone(DOWN, f"{CHOSEN} 1. Review")
    await terminal.shows(f"{CHOSEN} 2. Trust all")
    await terminal.press_until_gone(ENTER, "Trust all and continue")
    await terminal.shows(READY["codex"])


async def test_a_plain_codex_is_gated_until_the_hook_is_removed(laptop, model, phone):
    for name in ("first", "second", "third"):
        only_copy(laptop.project / name)
    model.script("tidy up", bash("rm -r first"), bash("rm -r second"), bash("touch made"), say("Tidy."))
    model.script("edit", write(laptop.project / "note.txt", "hi\n"))
    model.script("again", bash("rm -r third"))
    model.script("delegate", {**use("spawn_agent", message="again"), "namespace": "multi_agent_v1"})
    assert "trust the hook" in (await laptop.pulse("up", "--codex-hook")).out
    async with Tui(laptop, "codex") as terminal:
        await trust(terminal)
        await terminal.prompt("tidy up")
        card = await next_card(phone, laptop)
        [view] = laptop.sessions()
        assert (view["origin"], "gate" in view["capabilities"]["locked"]) == ("observed", False)
        await phone.decide(card, False, note="Keep that one")
        await next_card(phone, laptop, after=card)
        await laptop.kill("observer")
        await laptop.up()
        [waiting] = laptop.pending()
        await laptop.pulse("approve", waiting["id"])
        assert await turns_ended(laptop, 1) == ["done"]
        assert model.has_read("Keep that one")

        await laptop.pulse("config", view["id"], "--deny-tool", "edit")
        await terminal.prompt("edit")
        await turns_ended(laptop, 2)
        assert model.has_read("switched off Edit")

        await terminal.prompt("again")
        await until(laptop.pending)
        terminal.press(ESCAPE)
        await turns_ended(laptop, 3)
        await until(lambda: not laptop.pending())

        await terminal.prompt("delegate")
        card = await next_card(phone, laptop)
        assert (card["session"], bool(card["subagent"])) == (view["id"], True)
        await phone.decide(card, False)
        await laptop.session_in("idle")
        assert sorted(path.name for path in laptop.project.iterdir()) == ["first", "made", "third"]

        await laptop.pulse("up", "--no-codex-hook")
        await terminal.prompt("hello")
        await until(lambda: "do not reach" in laptop.sessions()[0]["detail"], explain=laptop.sessions)


async def test_the_hook_leaves_alone_what_pulse_does_not_join(laptop, model, phone):
    only_copy(laptop.project / "first")
    model.script("tidy up", bash("rm -r first"))
    model.script("make it", bash("touch made"))
    await laptop.pulse("up", "--codex-hook")
    async with Tui(laptop, "codex") as terminal:
        await trust(terminal)
        await laptop.pulse("run", "--detach", "--agent", "codex", "--gate", "all", "make it")
        await phone.decide(await next_card(phone, laptop), True)
        assert await turns_ended(laptop, 1) == ["done"]
        assert (len(laptop.sessions()), (laptop.project / "made").exists()) == (1, True)

        await laptop.pulse("down")
        await terminal.prompt("tidy up")
        await until(lambda: not (laptop.project / "first").exists())


async def test_the_hook_needs_consent_fails_safe_and_is_removed(laptop, phone):
    file = laptop.home / ".codex" / "hooks.json"
    assert not file.exists()
    file.write_text("{broken")
    assert "was not changed" in (await laptop.pulse("up", "--codex-hook")).out
    file.write_text(THEIRS)
    await laptop.pulse("up", "--codex-hook")
    assert "Installed" not in (await laptop.pulse("up")).out
    [group] = json.loads(file.read_text())["hooks"]["PreToolUse"]

    def run_hook():
        call = {"session_id": "t", "tool_name": "Bash", "tool_input": {"command": "ls"}}
        command = ["/bin/sh", "-c", group["hooks"][0]["command"]]
        ran = subprocess.run(command, input=json.dumps(call), env=laptop.env, capture_output=True, text=True)
        return ran.returncode, ran.stdout

    await laptop.kill("observer")
    launch = json.loads(laptop.paths.launch.read_text())
    laptop.paths.launch.write_text(
        json.dumps({**launch, "command": ["/gone/python", *launch["command"][1:]]})
    )
    answer = json.loads(run_hook()[1])["hookSpecificOutput"]
    assert (answer["hookEventName"], answer["permissionDecision"]) == ("PreToolUse", "deny")
    laptop.paths.launch.write_text(json.dumps(launch))
    await laptop.pulse("down")
    assert run_hook() == (0, "")
    assert "Removed Pulse's hook from" in (await laptop.pulse("install", "--remove")).out
    assert file.read_text() == THEIRS
