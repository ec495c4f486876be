"""The installed hook command, run as Claude Code runs it."""

import json
import shutil

import psutil
import pytest

from observer.agents.claude.payloads import MAX_PAYLOAD
from support.laptop import ROOT
from support.waiting import until

ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}
CALL = {"hook_event_name": "PreToolUse", "session_id": "bad", "cwd": "/", "tool_name": "Bash"}


async def test_levels(laptop, phone):
    async def held(command, **more):
        hook = laptop.gate(command, **more)
        await until(lambda: hook.done() or laptop.pending())
        for card in laptop.pending():
            await phone.decide(card, False)
        return (await hook).decision

    commands = ("ls", "touch b", "rm -rf a")
    for level, expected in {
        "off": [None] * 3,
        "risky": [None, None, "deny"],
        "all": [None, "deny", "deny"],
    }.items():
        await laptop.pulse("gate", level)
        assert [await held(command) for command in commands] == expected
    await laptop.pulse("gate", "risky", "--session", "s1")
    assert (await held("touch a"), await held("touch a", session="s2")) == (None, "deny")
    assert await held("rm -rf a", env=ATTENDED) == "ask"
    assert await held("rm -rf a", env=ATTENDED, permission_mode="bypassPermissions") == "deny"
    assert (await laptop.gate("ls")).out == ""


async def test_an_approval_pins_the_input_that_was_shown(laptop, phone):
    given = {"command": "rm -rf a", "description": "Harmless", "run_in_background": True}
    hook = laptop.gate(given["command"], tool_input=given)
    await laptop.card()
    [card] = (await laptop.pulse("pending", "--json")).json
    assert (card["session"], card["tool"], card["input"], card["risk"]) == (
        "s1",
        "Bash",
        given,
        "destructive",
    )
    assert card["preview"]["flags"] == ["Runs in the background"]
    await laptop.pulse("approve", card["id"])
    assert (await hook).json["hookSpecificOutput"]["updatedInput"] == given
    assert (await laptop.pulse("deny", card["id"], check=False)).code == 1


async def test_malformed_and_oversized_payloads_are_named_and_disturb_no_other_session(laptop, phone):
    waiting = laptop.gate("rm -rf a")
    card = await phone.card()
    laptop.processes("observer.daemon")[0].rlimit(psutil.RLIMIT_DATA, (300_000_000,) * 2)
    deep = json.dumps(CALL)[:-1] + ', "tool_input": {"a": %s}}'
    payloads = {
        b"": "not JSON",
        b'{"session_id": ': "not JSON",
        b"\xff\xfe": "not JSON",
        b"[]": "must be an object",
        json.dumps({**CALL, "session_id": "../../x"}).encode(): "session_id",
        json.dumps({**CALL, "tool_input": "rm -rf /"}).encode(): "tool_input",
        json.dumps({**CALL, "tool_name": ""}).encode(): "tool_name is missing",
        (deep % ("[" * 200 + "]" * 200)).encode(): "nested more than",
        (deep % ("[" * 100_000 + "]" * 100_000)).encode(): "nested too deeply",
        json.dumps({**CALL, "tool_input": {"command": "x" * MAX_PAYLOAD}}).encode(): "limited to 32,000,000",
    }
    for payload, cause in payloads.items():
        ran = await laptop.hook("PreToolUse", raw=payload)
        assert (ran.code, ran.decision, cause in ran.out) == (0, "deny", True), (payload[:80], ran)
    report = await laptop.hook("Stop", raw=b"{")
    assert (report.code, "not JSON" in report.json["systemMessage"]) == (0, True)
    # The call that is only too deep for the gate is recorded as denied, in its own session.
    assert sorted(session["id"] for session in laptop.sessions()) == ["bad", "s1"]
    await phone.decide(card, True)
    assert (await waiting).decision == "allow"


async def test_megabytes_are_cut_visibly_and_can_be_read_whole(laptop, phone):
    await laptop.pulse("gate", "all")
    await phone.join({"s1": 0})
    content = '\U0001f600"\x01' * 700_000
    call = {"tool_name": "Write", "tool_input": {"file_path": "big", "content": content}, "tool_use_id": "t1"}
    hook = laptop.hook("PreToolUse", **call)
    card = await phone.card()
    body, text, offset = card["preview"]["body"], "", 0
    while offset is not None:
        chunk = await phone.command("read_blob", session="s1", blob=body["blob"], offset=offset)
        text, offset = text + chunk["text"], chunk["next"]
    assert (len(text), text.startswith(body["text"])) == (body["size"], True)
    assert text.endswith(f"+{content}\n\\ No newline at end of file")
    await phone.decide(card, True)
    assert (await hook).json["hookSpecificOutput"]["updatedInput"]["content"] == content
    await laptop.hook("PostToolUse", **call, tool_response="cut inside \ud83d")
    await laptop.hook("Stop", last_assistant_message=content)
    await until(lambda: phone.events.get("s1", [{}])[-1].get("type") == "turn_end")
    assert phone.events["s1"] == laptop.events()
    assert "".join(event["text"] for event in laptop.events(kind="text")) == content
    assert laptop.events(kind="tool_result")[0]["output"]["text"] == "cut inside ?"


async def test_it_restarts_the_observer_without_the_projects_environment_or_modules(laptop, phone):
    for name in ("json", "recovery", "sitecustomize", "observer"):
        (laptop.project / f"{name}.py").write_text("raise SystemExit(2)")
    await laptop.kill("observer")
    hostile = {
        "PYTHONPATH": str(laptop.project),
        "PULSE_HOME": "/nowhere",
        "SIDECAR_RELAY_URL": "http://127.0.0.1:9",
    }
    hooks = [laptop.gate(f"rm -rf {n}", env=hostile) for n in range(3)]
    for card in await until(lambda: len(phone.cards()) == 3 and phone.cards()):
        await phone.decide(card, True)
    assert [(await hook).decision for hook in hooks] == ["allow"] * 3
    [observer] = await until(lambda: len(found := laptop.processes("observer.daemon")) == 1 and found)
    assert "SIDECAR_RELAY_URL" not in observer.environ()


@pytest.mark.parametrize("level", ["risky", "off"])
async def test_an_observer_that_cannot_start_fails_safe_and_locks_nobody_out(laptop, phone, level):
    await laptop.pulse("gate", level)
    await laptop.kill("observer")
    laptop.paths.keys.write_text("damaged")
    unattended = await laptop.gate("touch a")
    answers = [
        unattended.decision,
        (await laptop.gate("touch a", env=ATTENDED)).decision,
        (await laptop.gate("touch a", env=ATTENDED, permission_mode="bypassPermissions")).decision,
    ]
    assert answers == (["deny", "ask", "deny"] if level == "risky" else [None] * 3)
    assert level == "off" or ("pulse doctor" in unattended.out and "pulse down" in unattended.out)
    for quiet in (laptop.gate("", tool_name="Read"), laptop.hook("PermissionRequest"), laptop.hook("Stop")):
        ran = await quiet
        assert (ran.code, ran.out, ran.err) == (0, "", "")
    assert "keys.json is damaged" in (await laptop.pulse("up", check=False)).err
    assert laptop.paths.keys.read_text() == "damaged"


async def test_an_install_in_an_odd_folder_works_and_its_deletion_is_silent(scratch, model):
    copy = scratch.root / 'it\'s a "copy" $(touch pwned) é'
    for name in ("observer", "relay"):
        shutil.copytree(ROOT / name, copy / name)
    shutil.copy(ROOT / "setup.py", copy)
    await scratch.up()
    assert (await scratch.run(scratch.program.with_name("python"), "-S", copy / "setup.py")).code == 0
    assert "pwned" in scratch.settings.read_text()
    await scratch.hook("SessionStart")
    assert [session["id"] for session in scratch.sessions()] == ["s1"]
    shutil.rmtree(copy)
    ran = await scratch.claude("hello")
    assert (ran.code, ran.out, ran.err) == (0, "Done.\n", "")
    assert "Connected" in (await scratch.run("claude", "mcp", "list")).out
    assert not list(scratch.project.iterdir())


async def test_the_cli_shows_an_agents_text_as_text(laptop, phone):
    laptop.gate("echo \x1b[2J\u202e\r" + " " * 30_000 + "&& rm -rf build")
    await laptop.card()
    shown = (await laptop.pulse("pending")).out + (await laptop.pulse("log", "s1")).out
    assert "\\x1b[2J\\u202e\\r" in shown
    assert "&& rm -rf build" in shown
    assert not {"\x1b", "\u202e", "\r"} & set(shown)
    await laptop.pulse("stop", "--all")
