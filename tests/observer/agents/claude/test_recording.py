"""What the journal holds after the real Claude Code has run."""

import asyncio
import json

import pytest

from support.desk import ESCAPE, Terminal
from support.model import bash, say, use
from support.story import replies
from support.waiting import until


async def test_a_whole_run_is_recorded_once_and_in_order(laptop, model, phone):
    notes, old = laptop.project / "notes.txt", laptop.project / "old.txt"
    old.write_text("old\n")
    await laptop.pulse("gate", "off")
    model.script(
        "tidy up",
        [say("Looking.\nOne moment."), use("Read", file_path=str(old))],
        use("Write", file_path=str(notes), content="one\n"),
        bash("rm old.txt"),
        bash("ls missing"),
        say("All tidy."),
    )
    ran = await laptop.claude("tidy up", "--allowedTools", "Write,Bash", "--output-format", "json")
    await until(lambda: not laptop.sessions()[0]["usage"]["cost_estimated"])

    [session] = (await laptop.pulse("sessions", "--json")).json
    assert (session["agent"], session["title"], session["state"]) == ("claude", "tidy up", "ended")
    assert (session["id"], session["cwd"]) == (ran.json["session_id"], str(laptop.project))
    assert session["cost_usd"] == pytest.approx(ran.json["total_cost_usd"])
    usage = session["usage"]
    assert (usage["turns"], usage["tokens"]["input"], usage["tokens"]["output"]) == (5, 5000, 250)
    assert (usage["context_used"] // 100, session["files_touched"]) == (10, 2)
    assert usage["context_size"] > 0
    assert session["model"] in ran.json["modelUsage"]

    events = [
        json.loads(line) for line in (await laptop.pulse("log", session["id"], "--json")).out.splitlines()
    ]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["text"]["text"] for event in events if event["type"] == "prompt"] == ["tidy up"]
    assert events[0]["type"] == "prompt"
    assert replies(laptop) == ["Looking.\nOne moment.", "All tidy."]
    assert [event["status"] for event in events if event["type"] == "tool_result"] == [
        "ok",
        "ok",
        "ok",
        "error",
    ]
    [summary] = [event for event in events if event["type"] == "turn_end"]
    assert {(touch["path"], touch["operation"]) for touch in summary["files"]} == {
        (str(notes), "created"),
        (str(old), "deleted"),
    }
    assert (summary["outcome"], summary["commands"]) == ("done", 2)
    estimates = [
        e["usage"]["cost_usd"] for e in events if e["type"] == "usage" and e["usage"]["cost_estimated"]
    ]
    # The first record may be written before the reply's output tokens, a fifth of its cost, are counted.
    assert estimates[0] == pytest.approx(session["cost_usd"] / 5, rel=0.2)
    assert not [event for event in events if event["type"] == "decision"]


async def test_a_subagent_is_nested_and_its_wake_up_is_not_a_prompt(laptop, model):
    model.script("delegate", use("Agent", description="look", prompt="child task"), say("Delegated."))
    model.script("child task", [say("Child here."), bash("ls")], say("Child done."))
    await laptop.claude("delegate")
    await until(lambda: replies(laptop, subagent=True) == ["Child here.", "Child done."])
    events = laptop.events()
    started, finished = (event for event in events if event["type"] == "subagent")
    assert (started["status"], finished["status"]) == ("started", "finished")
    assert [e["subagent"] for e in events if e["type"] == "tool_call"] == [None, started["id"]]
    assert [e["text"]["text"] for e in events if e["type"] == "prompt"] == ["delegate"]


async def test_text_appears_while_it_streams_and_escape_ends_the_turn(laptop, model):
    model.script("talk", say(["First line.\n", asyncio.Event(), "Never said."]))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("talk")
        await until(lambda: replies(laptop) == ["First line.\n"])
        await laptop.session_in("working")
        desk.press(ESCAPE)
        await laptop.session_in("idle")
        assert [event["outcome"] for event in laptop.events(kind="turn_end")] == ["interrupted"]

        first = laptop.sessions()[0]["id"]
        await desk.prompt("/clear")
        await laptop.session_in("ended", first)
        assert (await laptop.session_in("idle"))["id"] != first


async def test_a_subagent_that_is_interrupted_or_fails_does_not_leave_the_session_working(laptop, model):
    for name, ending in (("hangs", [asyncio.Event()]), ("fails", "api-error")):
        model.script(f"child {name}", ending)
        model.script(
            f"it {name}", use("Agent", description="d", prompt=f"child {name}", run_in_background=False)
        )
    async with Terminal(laptop, "claude", "--permission-mode", "manual") as desk:
        await desk.prompt("it fails")
        await until(lambda: len(laptop.events(kind="subagent")) == 2)
        await laptop.session_in("idle")
    await laptop.session_in("ended")
    session = (await laptop.pulse("run", "--detach", "it hangs")).out.strip()
    await until(lambda: "child hangs" in str(model.requests[-1]["messages"][0]))
    await laptop.pulse("interrupt", session)
    await laptop.session_in("idle", session)


@pytest.mark.parametrize("is_heard", [True, False], ids=["with its hook", "the hook comes too late"])
async def test_an_api_error_shows_as_failed(laptop, model, is_heard):
    if not is_heard:
        settings = json.loads(laptop.settings.read_text())
        del settings["hooks"]["StopFailure"]
        laptop.settings.write_text(json.dumps(settings))
    model.script("break", "api-error")
    await laptop.claude("break")
    session = await laptop.session_in("failed")
    assert "Scripted failure" in session["detail"]


async def test_a_session_that_began_before_pulse_is_seen_with_its_past(scratch, model):
    model.script("early", say("Early reply."))
    model.script("later", bash("ls"), say("Later reply."))
    session = (await scratch.claude("early", "--output-format", "json")).json["session_id"]
    await scratch.up()
    await scratch.claude("later", "--resume", session)
    await scratch.session_in("ended")
    assert [event["text"]["text"] for event in scratch.events(kind="prompt")] == ["early", "later"]
    assert replies(scratch) == ["Early reply.", "Later reply."]


async def test_a_project_that_switches_hooks_off_is_flagged(laptop, model):
    (laptop.project / ".claude").mkdir()
    (laptop.project / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    model.script("think", [asyncio.Event()])
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("think")
        await until(lambda: laptop.client.request("GET", "/health")["warnings"])
        doctor = await laptop.pulse("doctor", check=False)
        assert doctor.code == 1
        assert f"{laptop.project} without Pulse's hooks" in doctor.out


@pytest.mark.parametrize(("is_killed", "outcome"), [(False, "done"), (True, "failed")])
async def test_a_run_that_ends_while_pulse_is_off_is_judged_by_its_transcript(
    laptop, model, is_killed, outcome
):
    goes_on = asyncio.Event()
    model.script("go", say("An earlier turn."))
    session = (await laptop.claude("go", "--output-format", "json")).json["session_id"]
    model.script("again", bash("echo one"), say(["Line one.\n", goes_on, "Line two."]))
    agent = await laptop.spawn("claude", "-p", "again", "--resume", session)
    await until(lambda: laptop.events(kind="tool_result"))
    await laptop.pulse("down")
    if is_killed:
        agent.kill()
    else:
        goes_on.set()
    await agent.wait()
    await laptop.up()
    await until(lambda: len(laptop.events(kind="turn_end")) == 2)
    assert laptop.events(kind="turn_end")[-1]["outcome"] == outcome
    assert is_killed or replies(laptop) == ["An earlier turn.", "Line one.\nLine two."]
