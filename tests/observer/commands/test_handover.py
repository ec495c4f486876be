"""Moving a conversation between the desk and the phone, with the real agents."""

import asyncio
import contextlib
import json
import shlex
import sys

import psutil
import pytest

from observer.system.processes import arguments
from relay.protocol.errors import PulseError
from support.desk import Host, Terminal, Tmux
from support.laptop import claude_binary
from support.model import bash, say, use
from support.story import held_back, mail, replies, turns_ended
from support.waiting import until

MANUAL = ("claude", "--permission-mode", "manual")


def claudes(laptop):
    found = []
    for process in laptop.processes():
        with contextlib.suppress(psutil.Error):
            # A child that has yet to `exec` looks like its parent. With `--bare`, Pulse checks the settings.
            is_agent = process.exe() == str(claude_binary().resolve()) != process.parent().exe()
            if is_agent and (words := arguments(process)) and "--bare" not in words:
                found.append(words)
    return found


@contextlib.asynccontextmanager
async def never_two(laptop):
    most = []

    async def watch():
        nonlocal most
        while True:
            most = max(most, claudes(laptop), key=len)
            await asyncio.sleep(0.02)

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()
    assert len(most) == 1, most


async def take_over(phone, session):
    plan = await phone.command("plan_take_over", session=session)
    return await phone.command("take_over", session=session, confirm=plan["confirm"])


def resume(laptop, session, *options):
    return Terminal(laptop, laptop.program, "resume", session[:8], *options)


async def test_a_conversation_goes_to_the_phone_and_back(laptop, model, phone):
    model.script("first", bash("sleep 651", run_in_background=True), say("One."))
    model.script("second", say("Two."))
    model.script("third", say("Three."))
    async with Tmux(laptop) as desk, never_two(laptop):
        await desk.run("claude --permission-mode acceptEdits --allowedTools Bash")
        await desk.prompt("first")
        session = (await laptop.session_in("background"))["id"]
        stale = await phone.command("plan_take_over", session=session)
        desk.press("unsent")
        await desk.shows("unsent")
        with pytest.raises(PulseError, match="has changed since you looked"):
            await phone.command("take_over", session=session, confirm=stale["confirm"])
        plan = await phone.command("plan_take_over", session=session)
        assert plan["ends"] == [
            "Claude Code closes at the desk.",
            "The draft in its prompt box is lost.",
            "The options that it was started with no longer apply: --allowedTools.",
            "A background job ends: sleep 651",
        ]
        view = await take_over(phone, session)
        assert (view["origin"], view["config"]["permission_mode"]) == ("headless", "acceptEdits")
        await desk.shows(f"pulse resume {session[:8]}")
        await until(lambda: laptop.headless_agents() and not laptop.processes("sleep 651"))
        await phone.command("send", session=session, text="second")
        await until(lambda: "Two." in replies(laptop))
        await laptop.session_in("idle")

        await desk.run(f"cd /; {shlex.quote(str(laptop.program))} resume {session[:8]}")
        await desk.shows("accept edits on")
        await desk.shows("Two.")
        await desk.prompt("third")
        await until(lambda: "Three." in replies(laptop))
        assert [each for each in model.prompts() if each in ("first", "second", "third")] == [
            "first",
            "second",
            "third",
        ]
        [view] = laptop.sessions()
        assert (view["origin"], view["capabilities"]["terminal"]) == ("terminal", True)
        assert [event["text"]["text"] for event in laptop.events(kind="prompt")] == [
            "first",
            "second",
            "third",
        ]

        await laptop.session_in("idle")
        assert (await take_over(phone, session))["origin"] == "headless"
        await phone.command("send", session=session, text="/compact")
        await until(lambda: mail(laptop)[-1] == "delivered")
    assert "failed" not in await turns_ended(laptop, 3)


async def test_only_an_idle_session_is_handed_over(laptop, model, phone):
    model.script("think", [done := asyncio.Event(), say("Thought.")])
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("think")
        session = (await laptop.session_in("working"))["id"]
        with pytest.raises(PulseError, match="is working"):
            await take_over(phone, session)
        async with resume(laptop, session, "--yes") as other:
            assert await other.exit_status() == 1
            await other.shows("is working")
        done.set()
        await turns_ended(laptop, 1)
        await desk.prompt("/model")
        await desk.shows("Select model")
        with pytest.raises(PulseError, match=r"dialog open|waits for an answer"):
            await take_over(phone, session)
        assert desk.child.isalive()


async def test_the_desk_stays_open_if_its_conversation_could_not_be_resumed(laptop, phone):
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("first")
        await turns_ended(laptop, 1)
        projects = laptop.home / ".claude" / "projects"
        projects.rename(laptop.root / "moved")
        projects.touch()
        with pytest.raises(PulseError, match="no longer has this conversation"):
            await take_over(phone, laptop.sessions()[0]["id"])
        assert desk.child.isalive()


async def test_a_message_that_could_not_wake_the_desk_is_read_after_the_take_over(scratch, model):
    async with Terminal(scratch, *MANUAL) as desk:
        await desk.prompt("first")
        await desk.shows("Done.")
        await scratch.up()
        session = (await scratch.session_in("idle"))["id"]
        await scratch.pulse("send", session, "second")
        await held_back(scratch, "take the session over")
        plan = scratch.client.command("plan_take_over", session=session)
        await asyncio.to_thread(scratch.client.command, "take_over", session=session, confirm=plan["confirm"])
        await turns_ended(scratch, 1)
        assert {"first", "second"} <= set(model.prompts())
        assert mail(scratch) == ["queued", "delivered"]


async def test_two_take_overs_and_a_message_at_once_start_one_agent(laptop, model, phone):
    async with Host(laptop) as host, never_two(laptop):
        host.prompt("first")
        await turns_ended(laptop, 1)
        session = (await laptop.session_in("idle"))["id"]
        plan = await phone.command("plan_take_over", session=session)
        both = [
            asyncio.create_task(phone.command("take_over", session=session, confirm=plan["confirm"]))
            for _ in "ab"
        ]
        await until(lambda: not laptop.sessions()[0]["capabilities"]["take_over"])

        async def sent():
            with contextlib.suppress(PulseError):
                return await phone.command("send", session=session, text="second")

        await until(sent)
        outcomes = await asyncio.gather(*both, return_exceptions=True)
        assert sorted(isinstance(each, PulseError) for each in outcomes) == [False, True]
        assert await turns_ended(laptop, 2) == ["done", "done"]


async def test_resume_asks_before_it_closes_another_terminal_and_joins_one_of_its_own(laptop, model):
    model.script("first", say("One."))
    async with Terminal(laptop, *MANUAL) as desk, never_two(laptop):
        await desk.prompt("first")
        await turns_ended(laptop, 1)
        session = (await laptop.session_in("idle"))["id"]
        ran = await laptop.pulse("resume", session, "--yes", check=False)
        assert (ran.code, "needs a terminal" in ran.err) == (1, True)
        async with resume(laptop, session) as declined:
            await declined.shows("Claude Code closes at the desk.")
            declined.press("n\r")
            assert (await declined.exit_status(), desk.child.isalive()) == (1, True)
        async with resume(laptop, session) as second:
            await second.shows("Resume it here?")
            second.press("y\r")
            await second.shows("One.")
            await desk.exit_status()
            async with resume(laptop, session) as third:
                await third.shows("One.")


async def test_a_past_session_resumes_and_a_stop_holds_until_a_prompt(scratch, model):
    model.script("first", say("One."))
    model.script("again", bash("touch made"))
    session = json.loads((await scratch.claude("first", "--output-format", "json")).out)["session_id"]
    await scratch.up()
    await scratch.pulse("run", "--resume", session, "--permission-mode", "acceptEdits", "second")
    await scratch.pulse("stop", session)
    await scratch.session_in("stopped")
    async with resume(scratch, session) as desk:
        await desk.shows("One.")
        assert scratch.sessions()[0]["state"] == "stopped"
        await desk.prompt("again")
        await until((scratch.project / "made").exists, explain=desk.text)


async def test_resuming_under_pulse_term_closes_the_headless_agent(laptop, model):
    session = (await laptop.pulse("run", "first")).out.split()[0]
    async with Terminal(laptop, laptop.program, "term", "claude", "--resume", session) as desk:
        await desk.shows("Done.")
        await laptop.session_in("ended", session)
        await until(lambda: len(claudes(laptop)) == 1)
        ran = await laptop.pulse("send", session, "second", check=False)
        assert "open in another Claude Code" in ran.err


@pytest.mark.parametrize("how", ["--resume", "--continue"])
async def test_a_conversation_resumed_under_pulse_term_keeps_its_limits_and_its_stop(laptop, model, how):
    model.script("again", bash("touch made"), say("Tried."))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("first")
        await desk.shows("Done.")
        first = (await laptop.session_in("idle"))["id"]
        await laptop.pulse("config", first, "--gate", "all", "--deny-tool", "Bash")
        await laptop.pulse("stop", first)
        await laptop.session_in("stopped")
    options = [how, first] if how == "--resume" else [how]
    async with Terminal(laptop, laptop.program, "term", "claude", *options, "--allowedTools", "Bash") as desk:
        await desk.shows("Done.")
        [second] = await until(
            lambda: [
                each for each in laptop.sessions() if each["id"] != first and each["state"] == "stopped"
            ],
            explain=laptop.sessions,
        )
        assert (second["config"]["gate"], second["config"]["deny_tools"]) == ("all", ["Bash"])
        await desk.prompt("again")
        await desk.shows("Tried.")
        assert not (laptop.project / "made").exists()


@pytest.mark.parametrize("way", ["message", "fork", "resume"])
async def test_a_conversation_goes_on_in_the_desks_mode_and_not_a_looser_default(laptop, model, way):
    loose = {"permissions": {"defaultMode": "acceptEdits"}}
    laptop.settings.write_text(json.dumps(json.loads(laptop.settings.read_text()) | loose))
    model.script("write", use("Write", file_path=str(laptop.project / "made"), content="x"))
    async with Terminal(laptop, *MANUAL) as desk, contextlib.AsyncExitStack() as others:
        await desk.prompt("first")
        await turns_ended(laptop, 1)
        session = laptop.sessions()[0]["id"]
        if way == "message":
            await desk.prompt("/exit")
            await desk.exit_status()
            await laptop.session_in("ended")
        if way == "resume":
            second = await others.enter_async_context(resume(laptop, session, "--yes"))
            await second.shows("Done.")
            await second.prompt("write")
        else:
            await laptop.pulse("fork" if way == "fork" else "send", session, "write")
        await laptop.session_in("waiting")
        assert not (laptop.project / "made").exists()


async def test_bypass_does_not_come_back_after_the_desk_has_had_the_session(laptop, model):
    model.script("write", use("Write", file_path=str(laptop.project / "made"), content="x"))
    session = (await laptop.pulse("run", "--permission-mode", "bypassPermissions", "first")).out.split()[0]
    async with resume(laptop, session) as desk:
        await desk.shows("bypass permissions on")
        while "manual mode on" not in desk.text():
            before = desk.text()
            desk.press("\x1b[Z")
            await until(lambda before=before: desk.text() != before)
        await desk.prompt("second")
        await turns_ended(laptop, 2)
        await desk.prompt("/exit")
        await desk.exit_status()
    await laptop.session_in("ended")
    await laptop.pulse("send", session, "write")
    await until(laptop.pending)
    assert not (laptop.project / "made").exists()


async def test_a_take_over_reads_the_mode_from_the_screen(laptop, model, phone):
    async with Tmux(laptop) as desk:
        await desk.run("claude --permission-mode acceptEdits")
        await desk.prompt("first")
        await turns_ended(laptop, 1)
        desk.press("\x1b[Z")
        await desk.shows("plan mode on")
        taken = await take_over(phone, laptop.sessions()[0]["id"])
        assert taken["config"]["permission_mode"] == "plan"


async def test_an_agent_can_hand_nothing_over(laptop, model):
    post = (
        "import json, sys; from observer.client import Client; from observer.system.paths import Paths; "
        "Client(Paths.find()).request('POST', '/api/' + sys.argv[1], json.loads(sys.argv[2]))"
    )
    bodies = [
        ("command", {"type": "plan_take_over", "session": "s1"}),
        ("command", {"type": "take_over", "session": "s1", "confirm": ""}),
        ("resume", {"session": "s1", "environment": {}}),
    ]
    commands = [shlex.join([sys.executable, "-c", post, route, json.dumps(body)]) for route, body in bodies]
    model.script("try", *map(bash, commands))
    await laptop.claude("try", "--permission-mode", "bypassPermissions")
    assert ["An agent that Pulse watches cannot do this" in each for each in model.tool_results()] == [
        True
    ] * 3
