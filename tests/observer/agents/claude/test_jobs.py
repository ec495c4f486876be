"""The real Claude Code's background commands, schedules and background sessions."""

import asyncio
import json
import re
import signal
import time

import pytest

from observer.agents.claude.listing import MISSED_HOOK_SECONDS
from support.desk import ESCAPE, Terminal
from support.laptop import is_gone
from support.model import bash, say, use
from support.story import replies, turns_ended
from support.waiting import until

ALLOWED = ("--allowedTools", "Bash", "Monitor", "CronCreate", "--permission-mode", "manual")
BYPASS = "--dangerously-skip-permissions"
UNTIL_TOLD = "echo begun; until [ -e go ]; do sleep 0.1; done"


async def start(laptop, desk, where, prompt):
    if where == "desk":
        await desk.prompt(prompt)
    else:
        await laptop.pulse("run", "--detach", "--permission-mode", "bypassPermissions", prompt)
    return await laptop.session_in("background")


@pytest.mark.parametrize("where", ["desk", "headless"])
async def test_each_job_shows_its_output_and_stops_alone(laptop, model, where):
    commands = [f"echo 'job {number}'; sleep 64{number}" for number in (1, 2)]
    monitor = use("Monitor", command="sleep '643'", description="Watch", timeout_ms=600_000)
    model.script("start", *(bash(text, run_in_background=True) for text in commands), monitor)
    async with Terminal(laptop, "claude", *ALLOWED) as desk:
        session = await start(laptop, desk, where, "start")
        assert session["last_task"]["outcome"] == "background"
        listed = (await laptop.pulse("jobs", "--json")).json
        assert [(job["text"], job["output"]) for job in listed[:2]] == [
            (commands[0], "job 1\n"),
            (commands[1], "job 2\n"),
        ]
        sleepers = [laptop.processes(f"sleep 64{n}", named="sleep")[0] for n in (1, 2, 3)]
        for job in (listed[0], listed[2]):
            await laptop.pulse("jobs", "--stop", job["id"])
        await until(lambda: list(map(is_gone, sleepers)) == [True, False, True])
        assert [job["text"] for job in (await laptop.pulse("jobs", "--json")).json] == [commands[1]]
        if where == "desk":
            await until(lambda: "The user stopped the background task" in str(model.requests[-1]))
        await laptop.pulse("jobs", "--stop", listed[1]["id"])
        await laptop.session_in("idle", session["id"])


@pytest.mark.parametrize("where", ["desk", "headless"])
async def test_a_message_sent_after_waits_for_the_job_and_for_the_turn_that_its_end_starts(
    laptop, model, where
):
    model.script("test", bash(UNTIL_TOLD, run_in_background=True))
    model.script("<status>completed</status>", bash("touch reviewed"))
    for prompt in ("commit", "> commit"):
        model.script(prompt, bash("cp reviewed committed"))
    async with Terminal(laptop, "claude", *ALLOWED) as desk:
        session = (await start(laptop, desk, where, "test"))["id"]
        assert (
            "when the background work ends" in (await laptop.pulse("send", session, "comit", "--after")).out
        )
        await laptop.pulse("send", session, "never mind", "--after")
        first, second = (await laptop.pulse("queue", "--json")).json
        await laptop.pulse("queue", "--edit", first["id"][:8], "commit", "--withdraw", second["id"][:8])
        (laptop.project / "go").touch()
        await until(
            lambda: len(laptop.events(session, "turn_end")) == 3, explain=lambda: laptop.events(session)
        )
    assert [event["outcome"] for event in laptop.events(session, "turn_end")] == [
        "background",
        "done",
        "done",
    ]
    assert ((laptop.project / "committed").exists(), "never mind" in str(model.requests)) == (True, False)


async def test_pulse_run_waits_for_the_background_work(laptop, model):
    model.script("test", bash(UNTIL_TOLD, run_in_background=True))
    model.script("<status>completed</status>", say("All tests pass."))
    run = asyncio.create_task(laptop.pulse("run", "--permission-mode", "bypassPermissions", "test"))
    await laptop.session_in("background")
    (laptop.project / "go").touch()
    assert "All tests pass." in (await run).out


async def test_a_message_sent_after_resumes_a_run_that_has_exited(laptop, model):
    go_on = asyncio.Event()
    model.script("work", [go_on, say("First part done.")])
    model.script("next", say("Second part done."))
    run = laptop.claude("work")
    await laptop.pulse("send", (await laptop.session_in("working"))["id"], "next", "--after")
    go_on.set()
    assert (await run).out == "First part done.\n"
    await until(lambda: laptop.sessions()[0]["last_words"] == "Second part done.", explain=laptop.events)


async def test_a_session_sent_to_the_background_stays_one_session_with_its_job_and_takes_messages(
    laptop, model, phone
):
    model.script("start", bash("echo begun; sleep 644", run_in_background=True), say("It runs."))
    model.script("> more", use("Write", file_path=str(laptop.project / "more"), content="x"), say("Written."))
    async with Terminal(laptop, "claude", *ALLOWED) as desk:
        before = await start(laptop, desk, "desk", "start")
        await desk.prompt("/background")
        await desk.exit_status()
    await until(
        lambda: any("moved to the background" in event["text"] for event in laptop.events(kind="notice"))
    )
    await phone.command("send", session=before["id"], text="more")
    card = await phone.card()
    await phone.decide(card, True)
    await turns_ended(laptop, 2)
    [after] = laptop.sessions()
    assert (after["id"], after["state"], card["expires_at"]) == (before["id"], "background", None)
    assert "".join(event["text"] for event in laptop.events(kind="text")) == "It runs.Written."
    assert [event["tool"] for event in laptop.events(kind="tool_call")] == ["Bash", "Write"]
    [job] = (await laptop.pulse("jobs", "--json")).json
    assert job["output"] == "begun\n"
    await laptop.pulse("jobs", "--stop", job["id"])
    assert laptop.processes("sleep 644") == []


async def test_a_session_started_in_the_background_takes_messages(laptop, model, phone):
    model.script("> more", say("Heard."))
    await laptop.run("claude", "--bg", "hello")
    await turns_ended(laptop, 1)
    await phone.command("send", session=laptop.sessions()[0]["id"], text="more")
    await until(
        lambda: [(each["last_words"], each["helper"]) for each in laptop.sessions()] == [("Heard.", False)]
    )


async def test_a_job_follows_its_terminal_through_clear_and_a_killed_agent_is_a_failure(laptop, model):
    model.script("start", bash("sleep 645", run_in_background=True))
    async with Terminal(laptop, "claude", *ALLOWED) as desk:
        first = await start(laptop, desk, "desk", "start")
        await desk.prompt("/clear")
        await laptop.session_in("ended", first["id"])
        second = await laptop.session_in("background")
        assert (second["jobs"], laptop.events(first["id"], "notice")) == (first["jobs"], [])
        desk.child.kill(signal.SIGKILL)
        assert "may still run" in (await laptop.session_in("failed", second["id"]))["detail"]
    await laptop.pulse("stop", second["id"])
    assert laptop.processes("sleep 645") == []


async def test_esc_leaves_a_background_subagent_working(laptop, model):
    model.script("delegate", use("Agent", description="Work", prompt="do the part"), say("Under way."))
    model.script("do the part", bash(UNTIL_TOLD))
    model.script("think", [asyncio.Event(), say("Never.")])
    async with Terminal(laptop, "claude", BYPASS) as desk:
        await desk.prompt("delegate")
        await desk.shows("Under way.")
        await desk.prompt("think")
        await until(lambda: '"think"' in json.dumps(model.requests[-1]["messages"][-2:]))
        desk.press(ESCAPE)
        assert await turns_ended(laptop, 1) == ["interrupted"]
        session = laptop.sessions()[0]
        await until(lambda: time.time() - session["updated_at"] > 3 * MISSED_HOOK_SECONDS)
        assert laptop.sessions()[0]["state"] == "working"
        (laptop.project / "go").touch()
        await laptop.session_in("idle")


@pytest.mark.parametrize("how", ["a message", "--resume"])
async def test_a_background_session_that_was_stopped_before_its_next_turn_resumes_as_one(laptop, model, how):
    model.script("remember the heron", say("Noted."))
    model.script("which bird?", say("The heron."))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("remember the heron")
        await turns_ended(laptop, 1)
        await desk.prompt("/background")
        await desk.exit_status()
    await until(lambda: laptop.events(kind="notice"))
    session = laptop.sessions()[0]["id"]
    await laptop.run("claude", "stop", re.search(r"claude stop (\w+)", desk.text())[1])
    await laptop.session_in("ended")
    await (
        laptop.pulse("run", "--resume", session, "which bird?")
        if how == "a message"
        else laptop.claude("which bird?", "--resume", session)
    )
    await turns_ended(laptop, 2)
    assert (len(laptop.sessions()), replies(laptop)) == (1, ["Noted.", "The heron."])
    assert "remember the heron" in json.dumps(model.requests[-1])
