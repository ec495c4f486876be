"""The installed hooks when the observer, Pulse's Python or the package has gone, and in other programs."""

import codecs
import json
import shutil
import sys
import sysconfig

import pytest

from observer.install.health import GateCheck
from support.desk import Terminal
from support.folders import only_copy
from support.laptop import ROOT
from support.model import bash, use
from support.phone import Phone

ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}
UNPAIRED = {"paired": False, "rules": False, "level": "risky", "sessions": {}}
SHELL = {"tool_name": "Shell", "tool_input": {"command": "rm -rf src"}, "session_id": "theirs"}
# By program: what its payload has that Claude Code's lacks, and its environment.
OTHER_PROGRAMS = {
    "Cursor": (
        {"hook_event_name": "preToolUse", "cursor_version": "3.1", "workspace_roots": ["/"], "cwd": ""},
        {},
    ),
    "Grok": ({"hookEventName": "pre_tool_use", "sessionId": "theirs", "cwd": "/"}, {}),
    "Copilot": ({"hook_event_name": "PreToolUse", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/"}, {}),
    "Devin": ({"hook_event_name": "PreToolUse"}, {"DEVIN_PROJECT_DIR": "/"}),
}


def is_silent(ran):
    return (ran.code, ran.out, ran.err) == (0, "", "")


async def break_observer(laptop, **gate):
    await laptop.kill("observer")
    laptop.paths.keys.write_text("damaged")
    if gate:
        laptop.paths.gate.write_text(json.dumps({**UNPAIRED, **gate}))


@pytest.fixture
async def install(scratch):
    """The folder of a running Pulse with a venv of its own, paired, that a test may damage."""
    copy = scratch.root / "it's a copy"
    for name in ("observer", "relay"):
        shutil.copytree(ROOT / name, copy / name)
    (copy / "commander").symlink_to(ROOT / "commander")
    await scratch.run(sys.executable, "-m", "venv", "--without-pip", copy / ".venv")
    [packages] = copy.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pulse = (copy / ".venv/bin/python", "-I", copy / "observer/entry.py", "observer.cli")
    ran = await scratch.run(*pulse, "up", "--port", scratch.port)
    assert ran.code == 0, ran
    async with Phone() as phone:
        await phone.pair(scratch.link())
    only_copy(scratch.project / "src")
    return copy


@pytest.mark.parametrize("gone", [".venv", "observer", ""], ids=["the venv", "the package", "both"])
async def test_a_running_observer_keeps_gating_without_its_files(scratch, install, model, gone):
    (scratch.bin / "python3").symlink_to(sys.executable)
    shutil.rmtree(install / gone)
    model.script("go", bash("rm -rf src"))
    turn = scratch.claude("go", "--dangerously-skip-permissions")
    await scratch.pulse("deny", (await scratch.card())["id"])
    assert ((await turn).out, (scratch.project / "src").exists()) == ("Done.\n", True)
    assert GateCheck(scratch.paths).problem(scratch.env) == ""


async def test_a_deleted_pulse_is_silent_once_its_observer_has_ended(scratch, install, model):
    await scratch.kill("observer")
    shutil.rmtree(install)
    model.script("go", bash("rm -rf src"))
    ran = await scratch.claude("go", "--dangerously-skip-permissions")
    assert (ran.out, ran.err, (scratch.project / "src").exists()) == ("Done.\n", "", False)
    assert is_silent(await scratch.gate("rm -rf src"))
    assert not list(scratch.paths.spool.iterdir())


@pytest.mark.parametrize("other_python", [True, False])
async def test_without_its_python_it_fails_safe_and_names_the_way_out(scratch, install, other_python):
    await scratch.kill("observer")
    shutil.rmtree(install / ".venv")
    if other_python:
        (scratch.bin / "python3").symlink_to(sys.executable)
    scratch.env["PATH"] = str(scratch.bin)
    denied = await scratch.gate("rm -rf src")
    assert (denied.decision, f"delete {scratch.paths.marker} to switch" in denied.out) == ("deny", True)
    assert (await scratch.gate("rm -rf src", env=ATTENDED)).decision == "ask"
    assert (
        await scratch.gate("rm -rf src", env=ATTENDED, permission_mode="bypassPermissions")
    ).decision == "deny"
    assert (await scratch.hook("PreSkillShellCommand", env=ATTENDED, tool_name="Bash")).decision == "deny"
    assert ("Python or files are gone" in GateCheck(scratch.paths).problem(scratch.env)) != other_python
    assert is_silent(await scratch.hook("Stop"))
    assert is_silent(await scratch.gate("ls", cursor_version="3.1"))
    for gate in (UNPAIRED, {**UNPAIRED, "paired": True, "level": "off", "halted": {}}):
        scratch.paths.gate.write_text(json.dumps(gate))
        assert is_silent(await scratch.gate("rm -rf src"))
    scratch.paths.gate.write_text(json.dumps({**UNPAIRED, "halted": {"s1": "Stopped."}}))
    assert (await scratch.gate("ls", env=ATTENDED)).decision == "deny"
    scratch.paths.marker.unlink()
    assert is_silent(await scratch.gate("rm -rf src"))


async def test_the_desk_is_asked_when_there_is_no_python_at_all(scratch, install, model):
    shutil.rmtree(install / ".venv")
    model.script("go", bash("rm -rf src"))
    (scratch.bin / "bash").symlink_to(shutil.which("bash"))
    arguments = ("--permission-mode", "manual", "--allowedTools", "Bash")
    async with Terminal(scratch, "claude", *arguments, env={"PATH": str(scratch.bin)}) as desk:
        await desk.prompt("go")
        await desk.shows("Pulse's Python is gone")
    assert (scratch.project / "src").exists()


async def test_stops_and_blocked_tools_hold_while_the_observer_is_down(laptop):
    stops = {"halted": {"s1": "Over budget."}, "denied_tools": {"s2": ["Read"]}}
    await break_observer(laptop, **stops, processes={"41": "s1", "42": "s2", "43": "s3"})
    for session, pid in (("s1", ""), ("cleared", "41")):
        ran = await laptop.gate("", session, tool_name="Read", env={**ATTENDED, "CLAUDE_PID": pid})
        assert (ran.decision, ran.json["continue"], ran.json["stopReason"]) == ("deny", False, "Over budget.")
    for session, pid in (("s2", ""), ("cleared", "42")):
        ran = await laptop.gate("", session, tool_name="Read", env={**ATTENDED, "CLAUDE_PID": pid})
        assert (ran.decision, "switched off Read" in ran.out, "continue" in ran.json) == ("deny", True, False)
    assert is_silent(await laptop.gate("touch a", "s2"))
    assert is_silent(await laptop.gate("touch a", "s3", env={"CLAUDE_PID": "41"}))
    laptop.paths.gate.write_text(json.dumps(UNPAIRED))
    assert is_silent(await laptop.gate("touch a"))


async def test_a_halted_turn_ends_while_the_observer_is_down(laptop, model):
    session = "11111111-1111-4111-8111-111111111111"
    await break_observer(laptop, halted={session: "The user stopped this session."})
    model.script("go", bash("touch one"), bash("touch two"))
    await laptop.claude("go", "--session-id", session, "--dangerously-skip-permissions")
    assert (list(laptop.project.iterdir()), model.tool_results()) == ([], [])


async def test_a_skills_command_is_denied_while_the_observer_is_down(laptop, model):
    skill = laptop.home / ".claude" / "skills" / "tidy"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\n!`touch made`\n")
    await break_observer(laptop, paired=True)
    await laptop.claude("/tidy", "--dangerously-skip-permissions")
    assert not (laptop.project / "made").exists()
    assert (await laptop.hook("PreSkillShellCommand", env=ATTENDED, tool_name="Bash")).decision == "deny"
    laptop.paths.gate.write_text(json.dumps(UNPAIRED))
    await laptop.claude("/tidy", "--dangerously-skip-permissions")
    assert (laptop.project / "made").exists()


@pytest.mark.parametrize("observer_runs", [True, False])
async def test_other_programs_that_run_the_hooks_are_left_alone(laptop, phone, observer_runs):
    await laptop.pulse("gate", "all")
    if not observer_runs:
        await laptop.kill("observer")
    hooks = json.loads(laptop.settings.read_text())["hooks"]
    commands = {entry["command"] for groups in hooks.values() for entry in groups[0]["hooks"]}
    for program, (fields, env) in OTHER_PROGRAMS.items():
        payload = codecs.BOM_UTF8 * (program == "Cursor") + json.dumps({**SHELL, **fields}).encode()
        for command in commands:
            ran = await laptop.run("/bin/sh", "-c", command, given=payload, env={**ATTENDED, **env})
            assert is_silent(ran), (program, command, ran)
    assert (list(laptop.paths.spool.iterdir()), laptop.sessions()) == ([], [])
    assert bool(laptop.processes("observer.daemon")) == observer_runs


async def test_claude_code_cannot_pass_for_another_program(laptop, phone, model):
    assert (await laptop.hook("PreToolUse", raw=b'{"cursor_version": "3.1", ')).decision == "deny"
    later_version = laptop.gate("rm -rf a", timestamp=1, env={"CLAUDE_PID": "99999999"})
    await phone.decide(await phone.card(), False)
    assert (await later_version).decision == "deny"
    nested = {"tool_name": "mcp__a__b", "tool_input": {"cursor_version": 1}, "tool_use_id": "t1"}
    await laptop.pulse("gate", "all")
    hook = laptop.hook("PreToolUse", **nested)
    await laptop.pulse("approve", (await laptop.card())["id"])
    assert (await hook).decision == "allow"
    await laptop.hook("PostToolUse", **nested, tool_response="found")
    assert laptop.events("s1", "tool_result")[-1]["output"]["text"] == "found"

    model.script("go", use("Write", file_path=str(laptop.project / "made"), content='{"cursor_version": 1}'))
    in_their_terminal = {"CURSOR_VERSION": "3.1", "DEVIN_PROJECT_DIR": "/"}
    turn = laptop.claude("go", "--dangerously-skip-permissions", env=in_their_terminal)
    await laptop.pulse("deny", (await laptop.card())["id"])
    await turn
    assert not (laptop.project / "made").exists()
