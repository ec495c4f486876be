"""Sessions that the user starts in Codex's and OpenCode's own terminals."""

import json

import pytest
from playwright.async_api import expect

from support.agents import READY, Tui, add_codex, add_opencode, next_card, prompts
from support.any_model import write
from support.desk import ENTER, ESCAPE
from support.folders import only_copy
from support.laptop import is_gone
from support.model import bash, say
from support.phone import Phone
from support.story import replies, turns_ended
from support.waiting import until

pytestmark = pytest.mark.parametrize("agent", ["codex", "opencode"])

DIALOG = {"codex": "Would you like to", "opencode": "Permission required"}


@pytest.fixture
def ask_about_rm(scratch):
    add_codex(scratch)
    add_opencode(scratch, permission={"bash": {"rm *": "ask"}})


async def card_about(laptop, word):
    def found():
        return [card for card in laptop.pending() if word in json.dumps(card["input"])]

    return (await until(found, explain=laptop.events))[0]


async def test_the_browser_and_the_desk_both_answer(ask_about_rm, laptop, model, page, agent):
    folders = ("first", "second", "third")
    for name in folders:
        only_copy(laptop.project / name)
    first, *others = (bash(f"rm -rf {name}") for name in folders)
    model.script("tidy up", [say("Tidying."), first], *others, say("Tidy."))
    model.script("from afar", say("Heard you."))
    async with Tui(laptop, agent) as terminal:
        await terminal.shows(READY[agent])
        await terminal.prompt("tidy up")
        await terminal.shows(DIALOG[agent])
        await expect(page.get_by_text("rm -rf first").first).to_be_visible()
        await page.get_by_role("button", name="Approve").click()
        await page.get_by_role("button", name="Yes, run it").click()

        card = await card_about(laptop, "second")
        await laptop.kill("observer")
        await laptop.up()
        await laptop.pulse("approve", card["id"])

        await card_about(laptop, "third")
        await terminal.shows("$ rm -rf third")
        await terminal.shows(DIALOG[agent])
        await terminal.press_until_gone(ENTER, DIALOG[agent])
        assert await turns_ended(laptop, 1) == ["done"]
        await laptop.pulse("send", card["session"], "from afar")
        await terminal.shows("Heard you.")
        await turns_ended(laptop, 2)

    assert list(laptop.project.iterdir()) == []
    decisions = [(event["outcome"], event["by"] == "the desk") for event in laptop.events(kind="decision")]
    assert decisions == [("approved", False), ("approved", False), ("approved", True)]
    assert (prompts(laptop), replies(laptop)) == (
        ["tidy up", "from afar"],
        ["Tidying.", "Tidy.", "Heard you."],
    )
    assert [event["status"] for event in laptop.events(kind="tool_result")] == ["ok"] * 3
    [view] = laptop.sessions()
    assert (view["origin"], view["cwd"]) == ("observed", str(laptop.project))
    assert "do not reach" in view["detail"]
    assert "gate" in view["capabilities"]["locked"]


async def test_stop_touches_one_session_of_the_shared_service(ask_about_rm, laptop, model, phone, agent):
    approve_own = f"{laptop.program} gate off 2> refusal"
    only_copy(laptop.project / "kept")
    model.script(
        "hang", bash(f"{approve_own}; (setsid sleep 612 >/dev/null 2>&1 &); trap '' INT TERM; exec sleep 611")
    )
    model.script("other work", bash("sleep 713"))
    model.script("go on", bash("rm -rf kept"))

    def sleepers(number):
        return laptop.processes(f"sleep {number}", named="sleep")

    async with Tui(laptop, agent) as terminal:
        await terminal.shows(READY[agent])
        await terminal.prompt("hang")
        await until(lambda: len(sleepers(61)) == 2, explain=terminal.text)
        session = (await laptop.session_in("working"))["id"]
        async with Tui(laptop, agent) as other:
            await other.shows(READY[agent])
            await other.prompt("other work")
            [bystander], commands = await until(lambda: sleepers(713), explain=other.text), sleepers(61)
            await phone.command("stop", session=session)
            await laptop.session_in("stopped", session)
            assert all(map(is_gone, commands))
            assert not is_gone(bystander)
        assert "agent" in (laptop.project / "refusal").read_text()

        await terminal.prompt("go on")
        card = await next_card(phone, laptop)
        await phone.decide(card, False, note="keep that")
        assert (await phone.outcome(card))["status"] == "denied"
        assert (await turns_ended(laptop, 2, session))[-1] == "done"
        assert model.was_told("keep that")


async def test_an_edit_that_waited_before_pulse_was_up_shows_its_diff(ask_about_rm, scratch, model, agent):
    add_codex(scratch, 'sandbox_mode = "read-only"')
    add_opencode(scratch, permission={"edit": "ask"})
    model.script("jot it down", write(scratch.project / "note.txt", "hello\n"))
    async with Tui(scratch, agent) as terminal, Phone() as phone:
        await scratch.up()
        await phone.pair(scratch.link())
        await scratch.pulse("down")
        await terminal.shows(READY[agent])
        await terminal.prompt("jot it down")
        await terminal.shows(DIALOG[agent])
        await scratch.up()
        await phone.reconnect()
        card = await next_card(phone, scratch)
        assert card["preview"]["body"]["text"].splitlines()[1] == "+hello"
        await terminal.press_until_gone(ESCAPE, DIALOG[agent])
        outcome = await phone.outcome(card)
        await scratch.session_in("idle")
    assert (outcome["status"] in ("denied", "withdrawn"), list(scratch.project.iterdir())) == (True, [])
    assert prompts(scratch) == ["jot it down"]


async def test_a_first_turn_that_ends_before_pulse_has_found_the_service_appears(
    ask_about_rm, laptop, model, agent
):
    model.script("hello", say("Hello yourself."))
    [observer] = laptop.processes("observer.daemon")
    observer.suspend()
    async with Tui(laptop, agent) as terminal:
        await terminal.shows(READY[agent])
        await terminal.prompt("hello")
        await terminal.shows("Hello yourself.")
        await until(lambda: "interrupt" not in terminal.text())
        observer.resume()
        await until(lambda: laptop.sessions() and replies(laptop))
        await laptop.session_in("idle")
    assert (prompts(laptop), replies(laptop)) == (["hello"], ["Hello yourself."])
