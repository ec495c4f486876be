"""The gate and the prompts, with the real Claude Code."""

import re
import signal
import sys

import pytest

from relay.protocol.errors import PulseError
from support.desk import ENTER, ESCAPE, Terminal
from support.folders import only_copy
from support.laptop import is_gone
from support.model import bash, say, use
from support.waiting import until

DIALOG = "Do you want to proceed?"
MANUAL = ("claude", "--permission-mode", "manual")


@pytest.fixture
def build(laptop):
    folder = laptop.project / "build"
    only_copy(folder)
    return folder


async def test_nothing_is_held_until_a_device_is_paired(laptop, model, build):
    await laptop.pulse("gate", "all")
    model.script("clean", bash("rm -rf build"))
    await laptop.claude("clean", "--allowedTools", "Bash")
    assert not build.exists()


async def test_reads_and_allowed_commands_make_no_card(laptop, model, phone):
    (laptop.project / "a.txt").write_text("a")
    model.script("look", [use("Read", file_path=str(laptop.project / "a.txt"))] * 30, bash("touch tested"))
    await laptop.claude("look", "--allowedTools", "Bash(touch tested)")
    assert (laptop.project / "tested").exists()
    assert not [name for name in phone.states if name[0] == "card"]


async def test_gate_all_with_nobody_answering_denies_and_tells_the_model(scratch, model, phone):
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    await scratch.pulse("gate", "all")
    model.script("make", bash("touch made"))
    await scratch.claude("make", "--dangerously-skip-permissions")
    assert not (scratch.project / "made").exists()
    assert model.has_read("nobody approved this call within 1 seconds")
    [decision] = scratch.events(kind="decision")
    late = await scratch.pulse("approve", decision["card"], check=False)
    assert (late.code, late.err.startswith("This card expired, and the call was denied.")) == (1, True)


async def test_a_killed_handler_blocks_the_call_and_its_card_goes(laptop, model, phone, build):
    model.script("clean", bash("rm -rf build"))
    run = laptop.claude("clean", "--dangerously-skip-permissions")
    card = await phone.card()
    [handler] = laptop.processes("PreToolUse")
    handler.kill()
    await run
    assert build.exists()
    assert (await phone.outcome(card))["status"] == "withdrawn"


async def test_a_killed_agent_takes_its_card_and_its_handler_along(laptop, model, phone):
    model.script("make", bash("touch made"))
    run = laptop.claude("make")
    card = await phone.card()
    [handler] = laptop.processes("PermissionRequest")
    handler.parent().kill()
    assert (await phone.outcome(card))["status"] == "withdrawn"
    await until(lambda: is_gone(handler))
    await laptop.session_in("failed")
    with pytest.raises(PulseError, match="the session failed"):
        await phone.decide(card, True)
    await run


async def test_an_unattended_run_waits_for_only_one_unanswered_prompt(scratch, model, phone):
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    model.script("make", bash("touch one"), bash("touch two"))
    await scratch.claude("make")
    assert not list(scratch.project.iterdir())
    assert [event["outcome"] for event in scratch.events(kind="decision")] == ["expired"]


async def test_one_call_never_needs_two_approvals(laptop, model, phone, build):
    model.script("clean", bash("rm -rf build"))
    run = laptop.claude("clean", "--settings", '{"permissions": {"ask": ["Bash"]}}')
    await phone.decide(await phone.card(), True)
    await run
    assert not build.exists()
    assert len(laptop.events(kind="decision")) == 1


@pytest.mark.parametrize(
    "limits", [("--settings", '{"permissions": {"deny": ["Bash(rm:*)"]}}'), ("--permission-mode", "dontAsk")]
)
async def test_an_approval_never_widens_what_the_user_forbids(laptop, model, phone, build, limits):
    model.script("clean", bash("rm -rf build"))
    run = laptop.claude("clean", *limits)
    await until(lambda: run.done() or phone.cards())
    for card in phone.cards():
        await phone.decide(card, True)
    await run
    assert build.exists()
    assert model.has_read("denied")


async def test_always_allow_covers_only_the_exact_command(laptop, model, phone):
    only_copy(laptop.project / "tmp")
    only_copy(laptop.project / "src")
    first = "git status; rm -rf ./tmp"
    model.script("clean", bash(first), bash(first), bash("rm -rf ./src"))
    run = laptop.claude("clean")
    card = await phone.card()
    assert f"Exactly `{first}`" in card["rule"]
    await phone.decide(card, True, always=True)
    await phone.outcome(card)
    second = await phone.card()
    assert second["preview"]["body"]["text"] == "rm -rf ./src"
    await phone.decide(second, False)
    await run
    assert [event["status"] for event in laptop.events(kind="tool_result")] == ["ok", "ok", "denied"]


async def test_a_destructive_call_raises_the_desks_dialog_even_in_auto_mode(laptop, model, phone, build):
    model.script("clean", [say("I will clear the build."), bash("rm -rf build")], say("Cleared."))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("clean")
        await desk.shows(DIALOG)
        await until(lambda: phone.cards() and phone.cards()[0]["said"] == "I will clear the build.")
        card = await phone.card()
        assert (card["risk"], card["expires_at"]) == ("destructive", None)
        await phone.decide(card, True)
        await desk.shows("Cleared.")
        assert not build.exists()


async def test_the_desk_is_told_while_the_gate_holds_a_call(laptop, model, phone):
    await laptop.pulse("gate", "all")
    model.script("make", bash("touch made"), say("Made."))
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("make")
        card = await phone.card()
        await desk.shows("pulse pending")
        await until(lambda: f"pulse approve {card['id']}" in desk.screen.title)
        await laptop.pulse("approve", card["id"])
        await desk.shows("Made.")
        assert (laptop.project / "made").exists()


@pytest.mark.parametrize("command", ["touch started; sleep 600", "tail -f /etc/hostname"])
async def test_the_card_goes_as_soon_as_the_desk_says_yes_to_a_long_command(laptop, model, phone, command):
    model.script("wait", bash(command))
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("wait")
        card = await phone.card()
        await desk.shows(DIALOG)
        await desk.press_until_gone(ENTER, DIALOG)
        assert "desk" in "{by} {note}".format(**await phone.outcome(card))
        await until(lambda: not laptop.processes("PermissionRequest"))


async def test_escape_at_the_desk_clears_the_card(laptop, model, phone):
    model.script("make", bash("touch made"))
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("make")
        card = await phone.card()
        await desk.shows(DIALOG)
        await desk.press_until_gone(ESCAPE, DIALOG)
        assert (await phone.outcome(card))["status"] in ("denied", "withdrawn")
        await laptop.session_in("idle")
        assert not (laptop.project / "made").exists()


async def test_questions_and_plans_have_their_own_cards(laptop, model, phone):
    options = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}]
    questions = [
        {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False},
        {"question": "Which accents?", "header": "Accents", "options": options, "multiSelect": True},
    ]
    model.script("ask me", use("AskUserQuestion", questions=questions), say("Noted."))
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("ask me")
        card = await phone.card()
        assert card["kind"] == "question"
        assert [question["multiple"] for question in card["questions"]] == [False, True]
        with pytest.raises(PulseError, match="one per question"):
            await phone.decide(card, True)
        await phone.decide(card, True, answers=["Teal, please", "Red, Blue"])
        await desk.shows("Noted.")
        assert model.has_read("Teal, please")
        assert model.has_read("Red, Blue")


def delegate(model):
    model.script("delegate", use("Agent", description="make", prompt="child task"), say("Delegated."))
    model.script("child task", bash("touch made"), say("Child done."))


async def test_a_subagents_prompt_goes_straight_to_a_user_at_the_desk(laptop, model, phone):
    delegate(model)
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("delegate")
        await desk.shows(DIALOG)
        card = await laptop.card()
        assert card["status"] == "desk"
        with pytest.raises(PulseError, match="only be answered at the desk"):
            await phone.decide(card, True)
        await desk.press_until_gone(ENTER, DIALOG)
        await laptop.no_cards()
        await until((laptop.project / "made").exists)


async def test_a_subagents_prompt_waits_for_a_user_who_is_away(laptop, model, phone):
    delegate(model)
    await laptop.pulse("away")
    async with Terminal(laptop, *MANUAL) as desk:
        await desk.prompt("delegate")
        card = await phone.card()
        assert card["subagent"] == "general-purpose"
        await phone.decide(card, True)
        await until((laptop.project / "made").exists)


@pytest.mark.parametrize("release", ["back", "key"])
async def test_a_subagents_prompt_never_hangs_the_desk(scratch, model, phone, release):
    delegate(model)
    await scratch.pulse("away")
    async with Terminal(scratch, *MANUAL) as desk:
        await desk.prompt("delegate")
        await scratch.card()
        if release == "back":
            await scratch.pulse("back")
        else:
            await until(lambda: b"Press a key to answer here" in desk.raw)
            # Linux notes a terminal's input only every eight seconds.
            await until(lambda: DIALOG in desk.text() or desk.press("\x1b[C"), explain=desk.text)
        await desk.shows(DIALOG)
        assert (await scratch.card())["status"] == "desk"


async def test_an_agent_cannot_answer_its_own_cards_or_lower_its_gate(laptop, model, phone):
    waiting = laptop.gate("rm -rf elsewhere", "other")
    card = await laptop.card()
    attempts = [f"approve {card['id']}", "gate off", "pair", f"devices revoke {phone.id}", "down"]
    script = "".join(f"{laptop.program} {attempt} 2>>refusals\n" for attempt in attempts)
    script += f"setsid -w env -u CLAUDE_PID {laptop.program} gate off 2>>refusals\n"
    (laptop.project / "try.sh").write_text(script)
    # The gate would hold a script that it can read.
    (laptop.project / "try.py").write_text("import os; os.system('sh try.sh')")
    model.script("try", bash(f"{sys.executable} try.py"))
    await laptop.claude("try", "--allowedTools", "Bash")
    assert (laptop.project / "refusals").read_text().count("An agent that Pulse watches cannot") == 6
    assert laptop.pending()[0]["id"] == card["id"]
    await laptop.pulse("deny", card["id"])
    assert (await waiting).decision == "deny"


async def test_after_down_claude_behaves_as_if_pulse_had_never_been_installed(laptop, model, phone, build):
    await laptop.pulse("gate", "all")
    await laptop.pulse("down")
    model.script(
        "clean", bash("rm -rf build"), use("Write", file_path=str(laptop.project / "x"), content="x")
    )
    ran = await laptop.claude("clean", "--allowedTools", "Bash")
    assert (ran.code, ran.out, ran.err) == (0, "Done.\n", "")
    assert not build.exists()
    assert model.has_read("you haven't granted it yet")
    # The scratch folder's own name is in the requests, in more than one spelling.
    assert "pulse" not in re.sub(r"pulse-[\w-]{8}", "", str(model.requests)).lower()
    assert not laptop.processes()


async def test_down_while_a_card_waits_is_not_an_approval(laptop, model, phone, build):
    model.script("clean", bash("rm -rf build"))
    run = laptop.claude("clean", "--dangerously-skip-permissions")
    await phone.card()
    await laptop.pulse("down")
    await run
    assert build.exists()
    assert model.has_read("switched off")


async def test_an_observer_that_hangs_lets_nothing_run(laptop, model, phone, build):
    model.script("clean", bash("rm -rf build"))
    run = laptop.claude("clean", "--dangerously-skip-permissions")
    await phone.card()
    await laptop.kill("observer", signal.SIGSTOP)
    await until(lambda: model.has_read("pulse doctor"))
    assert build.exists()
    await laptop.kill("observer", signal.SIGKILL)
    await run
