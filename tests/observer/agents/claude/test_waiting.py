"""What the real Claude Code waits for while nobody is at the desk: prompts, expired holds, forms and dialogs."""

import asyncio
import json

import pytest

from support import form_server
from support.desk import ENTER, ESCAPE, Terminal
from support.folders import only_copy
from support.model import bash, say, use
from support.story import turns_ended
from support.waiting import until

BYPASS = "--dangerously-skip-permissions"
QUESTION = {
    "question": "Which?",
    "header": "Pick",
    "multiSelect": False,
    "options": [{"label": label, "description": label} for label in ("Red", "Blue")],
}
FORM = {
    "message": "Book a room",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "guests": {"type": "integer"},
            "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small, quiet"}]},
            "breakfast": {"type": "boolean"},
        },
        "required": ["name", "guests"],
    },
}


@pytest.fixture
async def laptop(scratch):
    form_server.add_to(scratch)
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "2"})
    return scratch


async def test_a_question_outlasts_a_hold_which_ends_blocked_and_can_be_continued(laptop, model, phone):
    only_copy(laptop.project / "old")
    only_copy(laptop.project / "spare")
    model.script("ask", use("AskUserQuestion", questions=[QUESTION]))
    model.script("clean", bash("rm -rf old", description="Tidy"), say("I could not remove it."))
    await laptop.pulse("run", "--detach", "ask")
    question = await phone.card()
    ran = await laptop.pulse("run", "--permission-mode", "bypassPermissions", "clean", check=False)
    blocked = await laptop.session_in("blocked")
    [expired] = blocked["expired"]
    assert (ran.code, "= blocked" in ran.out, f"approve {expired['id']} --continue" in ran.out) == (
        1,
        True,
        True,
    )
    assert model.has_read("Do not get the same effect another way")
    assert "--continue" in (await laptop.pulse("approve", expired["id"], check=False)).err

    assert (question["expires_at"], phone.cards()) == (None, [question])
    await phone.decide(question, True, answers=["Blue"])
    await until(lambda: model.has_read("Blue"))

    await laptop.pulse("down")
    await laptop.up(env={"SIDECAR_APPROVAL_TIMEOUT": "2"})
    assert "rm -rf old" in (await laptop.pulse("pending")).out
    told = json.dumps({"command": "rm -rf old", "description": "Tidy"})
    model.script(
        told, bash("rm -rf old", description="In other words"), bash("mv spare old"), bash("rm -rf old")
    )
    await laptop.pulse("approve", expired["id"], "--continue")
    await until(
        lambda: len(laptop.events(blocked["id"], "turn_end")) == 2,
        explain=lambda: laptop.events(blocked["id"]),
    )
    results = [event["status"] for event in laptop.events(blocked["id"], "tool_result")]
    assert (results, (laptop.project / "old").exists()) == (["denied", "ok", "ok", "denied"], True)
    decisions = [(event["outcome"], event["by"]) for event in laptop.events(blocked["id"], "decision")]
    assert decisions == [("expired", "Pulse"), ("approved", "the command line"), ("expired", "Pulse")]


async def test_an_expired_hold_at_the_desk_is_continued_from_the_phone(laptop, model, phone):
    await phone.command("gate", level="all")
    model.script("work", bash("touch made"))
    model.script("> " + json.dumps({"command": "touch made"}), bash("touch made"))
    async with Terminal(laptop, "claude", "--permission-mode", "manual") as desk:
        await desk.prompt("work")
        session = await laptop.session_in("blocked")
        card = await phone.command("card", card=session["expired"][0]["id"])
        await phone.command("continue", session=session["id"], card=card["id"], digest=card["digest"])
        await turns_ended(laptop, 2)
        assert [event["outcome"] for event in laptop.events(kind="turn_end")] == ["blocked", "done"]
        assert (laptop.project / "made").exists()


@pytest.mark.parametrize("answered", ["desk", "phone"])
async def test_in_bypass_mode_the_desk_gets_a_dialog_that_waits(laptop, model, phone, answered):
    only_copy(laptop.project / "old")
    model.script("clean", bash("rm -rf old"))
    async with Terminal(laptop, "claude", BYPASS) as desk:
        await desk.prompt("clean")
        await desk.shows("Do you want to proceed?")
        card = await phone.card()
        assert (card["expires_at"], (laptop.project / "old").exists()) == (None, True)
        if answered == "desk":
            await desk.press_until_gone(ENTER, "Do you want to proceed?")
        else:
            await phone.decide(card, True)
        await turns_ended(laptop, 1)
    assert not (laptop.project / "old").exists()


@pytest.mark.parametrize("where", ["desk", "headless"])
async def test_an_mcp_form_is_a_card(laptop, model, phone, where):
    model.script("book", use("mcp__forms__book", **FORM), use("mcp__forms__book", **FORM))
    await laptop.pulse("away")
    async with Terminal(laptop, "claude", "--allowedTools", "mcp__forms") as desk:
        if where == "desk":
            await desk.prompt("book")
        else:
            await laptop.pulse("run", "--detach", "--allow-tool", "mcp__forms__book", "book")
        card = await phone.card()
        assert [question["accepts"] for question in card["questions"]] == [
            "any",
            "integer",
            "option",
            "option",
        ]
        assert (card["questions"][0]["text"], card["expires_at"]) == ("Book a room\n\nname", None)
        answers = ["--answer=Ada", "--answer=two", "--answer=", "--answer="]
        assert (
            "guests needs a whole number"
            in (await laptop.pulse("approve", card["id"], *answers, check=False)).err
        )
        await phone.decide(card, True, answers=["Ada", "2", "Small, quiet", ""])
        await phone.outcome(card)
        await phone.decide(await phone.card(), False)
        await until(lambda: len(model.tool_results()) == 2)
    said = [
        json.loads(json.loads(result)[0]["text"].removeprefix("The form said "))
        for result in model.tool_results()
    ]
    assert said == [
        {"action": "accept", "content": {"name": "Ada", "guests": 2, "size": "s"}},
        {"action": "decline"},
    ]


async def test_a_form_goes_to_the_desk_when_the_user_returns(laptop, model, phone):
    model.script("book", use("mcp__forms__book", **FORM))
    await laptop.pulse("away")
    async with Terminal(laptop, "claude", "--allowedTools", "mcp__forms") as desk:
        await desk.prompt("book")
        await phone.card()
        await laptop.pulse("back")
        await desk.shows("requests your input")
        assert (await laptop.session_in("waiting"))["dialog"] is None
        await desk.press_until_gone(ESCAPE, "requests your input")
        await laptop.session_in("idle")
    assert [event["note"] for event in laptop.events(kind="decision")] == ["it was answered at the desk"]


async def test_a_dialog_without_a_hook_needs_the_user_and_a_message_says_that_it_waits_for_it(
    laptop, model, phone
):
    model.script("> go on", bash("touch went"))
    async with Terminal(laptop, "claude", "--allowedTools", "Bash") as desk:
        await desk.prompt("/model")
        session = await laptop.session_in("waiting")
        assert "waits in its own terminal" in (await laptop.pulse("pending")).out
        assert "A dialog is open" in (await laptop.pulse("send", session["id"], "go on")).out
        desk.press(ESCAPE)
        await until((laptop.project / "went").exists, explain=desk.text)
        assert (await laptop.session_in("idle"))["dialog"] is None


async def test_a_task_is_not_done_while_its_subagents_work_and_its_summary_counts_them(laptop, model):
    go_on = asyncio.Event()
    writes = [use("Write", file_path=str(laptop.project / name), content="x") for name in "ab"]
    model.script("delegate", use("Agent", description="Work", prompt="do the part"), say("It is under way."))
    model.script("do the part", [go_on, *writes], bash("true"), bash("echo 1"), bash("echo 2"))
    async with Terminal(laptop, "claude", BYPASS) as desk:
        await desk.prompt("delegate")
        await until(lambda: laptop.sessions()[0]["last_words"] == "It is under way.")
        await desk.shows("Waiting for 1 background agent")
        assert (laptop.sessions()[0]["state"], laptop.events(kind="turn_end")) == ("working", [])
        go_on.set()
        session = await laptop.session_in("idle")
    [ended] = laptop.events(kind="turn_end")
    assert (ended["outcome"], len(ended["files"]), ended["commands"]) == ("done", 2, 3)
    assert ended["cost_usd"] == pytest.approx(session["usage"]["cost_usd"])


@pytest.mark.parametrize("where", ["desk", "headless"])
@pytest.mark.parametrize("who", ["main", "subagent"])
async def test_a_task_that_its_budget_cuts_off_says_so(laptop, model, phone, where, who):
    model.script("main", *[bash("true")] * 30)
    model.script("subagent", use("Agent", description="Work", prompt="main"), say("It is under way."))
    async with Terminal(laptop, "claude", BYPASS) as desk:
        session = (await laptop.session_in("idle"))["id"]
        if where == "desk":
            await laptop.pulse("config", session, "--max-budget-usd", "0.03")
            await desk.prompt(who)
        else:
            session = (await laptop.pulse("run", "--detach", "--max-budget-usd", "0.03", who)).out.strip()
        await until(
            lambda: (found := laptop.client.command("session", session=session))["last_task"] and found
        )
    ended = laptop.events(session, "turn_end")[-1]
    assert (ended["outcome"], "budget" in ended["detail"]) == ("stopped", True)
