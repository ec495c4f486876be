"""What the phone can do to a plain `claude`, in whose terminal Pulse cannot type."""

import asyncio
import json
import re

import pytest

from relay.protocol.errors import PulseError
from support.desk import Host, Terminal, Tmux
from support.model import bash, say, use
from support.phone import Phone
from support.story import mail, replies, turns_ended
from support.waiting import until

MANUAL = ("claude", "--permission-mode", "manual")
FREE = (*MANUAL, "--allowedTools", "Bash")


def sleeps(laptop, seconds):
    return laptop.processes(f"sleep {seconds}", named="sleep")


async def test_interrupt_ends_the_command_and_the_turn_but_keeps_background_commands(laptop, model, phone):
    after = [bash("touch one"), bash("touch two")]
    model.script("work", bash("sleep 641", run_in_background=True), bash("sleep 642 | cat"), after, after)
    model.script("> again", bash("touch three"))
    async with Terminal(laptop, *FREE) as desk:
        await desk.prompt("work")
        await until(lambda: sleeps(laptop, 642))
        session = laptop.sessions()[0]["id"]
        await phone.command("interrupt", session=session)
        assert await turns_ended(laptop, 1) == ["interrupted"]
        await desk.shows("interrupted this turn through Pulse")
        assert (len(sleeps(laptop, 641)), sleeps(laptop, 642)) == (1, [])
        await phone.command("send", session=session, text="again")
        assert await turns_ended(laptop, 2) == ["interrupted", "done"]
        assert [path.name for path in laptop.project.iterdir()] == ["three"]


@pytest.mark.parametrize("gate", ["risky", "all"], ids=["at a dialog", "held by the gate"])
async def test_interrupt_denies_the_card_that_waits(laptop, model, phone, gate):
    await laptop.pulse("gate", gate)
    model.script("hello", say("Hello."))
    model.script("work", [bash("touch one"), bash("touch two")], bash("touch three"))
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("work")
        card = await phone.card()
        await phone.command("interrupt", session=card["session"])
        assert await turns_ended(laptop, 1) == ["interrupted"]
        assert (await phone.outcome(card))["status"] == "denied"
        await desk.prompt("hello")
        assert await turns_ended(laptop, 2) == ["interrupted", "done"]
        assert list(laptop.project.iterdir()) == []


async def test_interrupt_reaches_an_editors_session_and_its_subagent(laptop, model, phone):
    await laptop.pulse("gate", "off")
    laptop.settings.write_text(
        json.dumps(json.loads(laptop.settings.read_text()) | {"permissions": {"allow": ["Bash"]}})
    )
    model.script(
        "work", use("Agent", description="Help", prompt="help", run_in_background=False), bash("touch one")
    )
    model.script("help", bash("sleep 643"), bash("touch two"))
    async with Host(laptop) as host:
        host.prompt("work")
        await until(lambda: sleeps(laptop, 643))
        await phone.command("interrupt", session=laptop.sessions()[0]["id"])
        await host.next("result")
        assert await turns_ended(laptop, 1) == ["interrupted"]
        assert list(laptop.project.iterdir()) == []


async def test_an_approval_changes_the_mode(laptop, model, phone):
    writes = [use("Write", file_path=str(laptop.project / name), content="x") for name in ("one", "two")]
    model.script(
        "work",
        *writes,
        bash("curl --version"),
        use("Write", file_path=str(laptop.project / "three"), content="x"),
    )
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("work")
        card = await phone.card()
        assert [mode["value"] for mode in card["modes"]] == ["acceptEdits", "auto", "plan"]
        for approve, mode in ((True, "bypassPermissions"), (False, "acceptEdits")):
            with pytest.raises(PulseError, match="can switch to"):
                await phone.decide(card, approve, mode=mode)
        await phone.decide(card, True, mode="acceptEdits")
        [card] = await until(lambda: [each for each in phone.cards() if each["tool"] == "Bash"])
        assert (laptop.project / "two").exists()
        assert laptop.sessions()[0]["permission_mode"] == "acceptEdits"
        await laptop.pulse("approve", card["id"], "--mode", "manual")
        await until(lambda: [each for each in phone.cards() if each["tool"] == "Write"])


async def test_a_plans_approval_chooses_the_mode_that_carries_it_out(laptop, model, phone):
    def write_plan(request):
        path = re.search(r"/[^\s\"`]*/plans/[\w-]+\.md", json.dumps(request))[0]
        return use("Write", file_path=path, content="# The plan")

    made = laptop.project / "made"
    model.script("plan", write_plan, use("ExitPlanMode"), use("Write", file_path=str(made), content="x"))
    async with Terminal(laptop, "claude", "--permission-mode", "plan") as desk:
        await desk.prompt("plan")
        card = await phone.card()
        assert (card["kind"], [mode["value"] for mode in card["modes"]]) == (
            "plan",
            ["manual", "acceptEdits", "auto"],
        )
        await phone.decide(card, True, mode="acceptEdits")
        await until(made.exists, explain=desk.text)


async def test_a_call_that_the_gate_holds_offers_no_mode(laptop, phone):
    await laptop.pulse("gate", "all")
    held = laptop.gate("touch one")
    card = await phone.card()
    with pytest.raises(PulseError, match="no mode"):
        await phone.decide(card, True, mode="acceptEdits")
    await phone.decide(card, True)
    assert (await held).decision == "allow"


async def test_the_desk_shows_the_phones_message_however_it_is_delivered(laptop, model, phone):
    first, second = asyncio.Event(), asyncio.Event()
    model.script("> while idle", [first, bash("ls")], [second, say("Finished.")])
    async with Terminal(laptop, *FREE) as desk:
        session = (await laptop.session_in("idle"))["id"]
        for text, gate in (("while idle", None), ("after a call", first), ("at the end", second)):
            await phone.command("send", session=session, text=text)
            if gate:
                gate.set()
            await desk.shows(f"Message from {phone.name}: {text}")
        await turns_ended(laptop, 1)
        assert "Message from" not in json.dumps(model.requests)


async def test_a_slash_command_is_refused_with_the_reason(laptop, phone):
    await laptop.hook("SessionStart")
    with pytest.raises(PulseError, match=r"/compact cannot run here.*tmux"):
        await phone.command("send", session="s1", text=" /compact keep the plan")
    assert mail(laptop) == []
    queued = await phone.command("send", session="s1", text="/etc/hosts is wrong")
    with pytest.raises(PulseError, match="/clear cannot run here"):
        await phone.command("edit_message", session="s1", message=queued["message"], text="/clear")


async def test_sessions_that_were_open_before_pulse_came_on_are_live(scratch, model):
    model.script("earlier", say("Said before."))
    model.script("think", [done := asyncio.Event(), say("Thought.")])
    async with Tmux(scratch) as pane, Terminal(scratch, *MANUAL) as busy, Phone() as phone:
        await pane.run("claude")
        await pane.prompt("earlier")
        await pane.shows("Said before.")
        await busy.prompt("think")
        await until(lambda: "think" in model.prompts())
        await scratch.up()
        idle = next(each for each in scratch.sessions() if each["capabilities"]["terminal"])
        assert (len(scratch.sessions()), idle["state"], idle["title"]) == (2, "idle", "earlier")
        working = (await scratch.session_in("working"))["id"]
        done.set()
        assert await turns_ended(scratch, 1, working) == ["done"]

        await phone.pair(scratch.link())
        await (await phone.connect()).command("send", session=idle["id"], text="later")
        await until(lambda: replies(scratch, idle["id"]) == ["Said before.", "Done."])

        await scratch.pulse("down")
        await pane.prompt("/clear")
        await pane.hides("Said before.")
        await scratch.up()
        await scratch.session_in("ended", idle["id"])
        assert sorted(each["state"] for each in scratch.sessions()) == ["ended", "idle", "idle"]


async def test_one_that_was_open_before_and_runs_no_hooks_is_still_warned_of(scratch, model):
    model.script("think", [asyncio.Event()])
    async with Terminal(scratch, "claude", "--settings", '{"disableAllHooks": true}') as desk:
        await desk.shows("shift+tab")
        await scratch.up()
        await scratch.session_in("idle")
        await desk.prompt("think")
        await scratch.session_in("working")
        await until(lambda: "without Pulse's hooks" in str(scratch.health()["warnings"]))
