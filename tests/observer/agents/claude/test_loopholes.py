"""The ways round a stop, the gate and the user's login that the real Claude Code offers."""

import asyncio
import json
import shutil
import time

import pytest

from support.desk import ESCAPE, Terminal
from support.folders import only_copy
from support.laptop import DUMMY_KEY, is_gone
from support.model import bash, say, use
from support.story import turns_ended
from support.waiting import until

BYPASS = "--dangerously-skip-permissions"
ALLOW_BASH = ("--allowedTools", "Bash", "CronCreate", "--permission-mode", "manual")


def notices(laptop, words, session=None):
    return [event for event in laptop.events(session, "notice") if words in event["text"]]


async def sleeper(laptop, number):
    [found] = await until(lambda: laptop.processes(f"sleep {number}", named="sleep"))
    return found


async def test_a_scheduled_prompt_does_not_lift_a_stop(laptop, model, phone):
    model.script("plan it", use("CronCreate", cron="* * * * *", prompt="do the chore"), bash("sleep 621"))
    model.script("do the chore", bash("touch chore"))
    async with Terminal(laptop, "claude", *ALLOW_BASH) as desk:
        await desk.prompt("plan it")
        await sleeper(laptop, 621)
        await laptop.pulse("stop", "--all")
        chore = laptop.project / "chore"
        await until(lambda: notices(laptop, "do the chore") or chore.exists(), 150, explain=desk.text)
        assert (chore.exists(), (await laptop.session_in("stopped"))["state"]) == (False, "stopped")
        assert [event["text"]["text"] for event in laptop.events(kind="prompt")] == ["plan it"]


async def test_a_prompt_that_was_queued_before_a_stop_does_not_lift_it_and_one_queued_after_does(
    laptop, model, phone
):
    for number, typed_first in enumerate((True, False)):
        go_on = asyncio.Event()
        model.script("think", [go_on, bash("touch never")])
        model.script("next job", bash(f"touch queued{number}"))
        async with Terminal(laptop, "claude", *ALLOW_BASH) as desk:
            await desk.prompt("think")
            session = (await laptop.session_in("working"))["id"]
            for step in ("type", "stop") if typed_first else ("stop", "type"):
                await (desk.prompt("next job") if step == "type" else laptop.pulse("stop", session))
                await until(lambda: step == "stop" or len(laptop.events(session, "prompt")) == 2)  # noqa: B023
            go_on.set()
            await until(lambda: len(laptop.events(session, "tool_result")) == 2, explain=desk.text)  # noqa: B023
            await laptop.session_in("stopped" if typed_first else "idle", session)
    assert [path.name for path in laptop.project.iterdir()] == ["queued1"]


@pytest.mark.parametrize("how", ["stop", "deny and stop"])
async def test_a_message_reaches_a_session_that_was_woken_and_then_stopped(laptop, model, phone, how):
    only_copy(laptop.project / "a")
    model.script("> work", bash("sleep 622" if how == "stop" else "rm -rf a"), bash("touch never"))
    model.script("> carry on", bash("touch resumed"))
    async with Terminal(laptop, "claude", *ALLOW_BASH) as desk:
        session = (await laptop.session_in("idle"))["id"]
        await phone.command("send", session=session, text="work")
        if how == "stop":
            await sleeper(laptop, 622)
            await phone.command("stop", session=session)
        else:
            await phone.decide(await phone.card(), False, stop=True)
        await laptop.session_in("stopped")
        await phone.command("send", session=session, text="carry on")
        await until((laptop.project / "resumed").exists, explain=desk.text)
    assert not (laptop.project / "never").exists()


async def test_a_stop_reaches_the_second_terminal_after_the_first_has_left(laptop, model, phone):
    model.script("work", bash("env -i HOME=$HOME sleep 623"), bash("touch never"))
    async with Terminal(laptop, "claude", *ALLOW_BASH) as first:
        await first.prompt("hello")
        await turns_ended(laptop, 1)
        async with Terminal(laptop, "claude", "--resume", laptop.sessions()[0]["id"], *ALLOW_BASH) as second:
            await second.prompt("work")
            command = await sleeper(laptop, 623)
            await first.prompt("/exit")
            await first.exit_status()
            await laptop.pulse("stop", "--all")
            assert is_gone(command)
            await laptop.session_in("stopped")
    assert not (laptop.project / "never").exists()


async def test_stopping_everything_ends_a_job_that_has_outlived_its_session(laptop, model):
    model.script("work", bash("setsid sleep 624 >/dev/null 2>&1 &"))
    await laptop.claude("work", BYPASS)
    job = await sleeper(laptop, 624)
    await laptop.session_in("ended")
    await laptop.pulse("stop", "--all")
    assert is_gone(job)


async def test_a_turn_that_ended_while_pulse_was_off_is_not_shown_as_working(laptop, model):
    go_on = asyncio.Event()
    model.script("work", [go_on, say("All done.")])
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("work")
        await laptop.session_in("working")
        await laptop.pulse("down")
        go_on.set()
        await desk.shows("All done.")
        await laptop.up()
        assert "did not see" in (await laptop.session_in("idle"))["detail"]


async def test_a_typed_skill_with_an_inline_command_lifts_a_stop_and_a_fork_inherits_one(laptop, model):
    skill = laptop.project / ".claude" / "skills" / "look" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: A test\nallowed-tools: Bash\n---\nIt says !`touch looked`\n")
    async with Terminal(laptop, "claude", *ALLOW_BASH) as desk:
        await desk.prompt("hello")
        await turns_ended(laptop, 1)
        parent = laptop.sessions()[0]["id"]
        await laptop.pulse("stop", parent)
        async with Terminal(laptop, "claude", "--resume", parent, "--fork-session"):
            await until(lambda: [session["state"] for session in laptop.sessions()] == ["stopped"] * 2)
        await desk.prompt("/look")
        await until((laptop.project / "looked").exists, explain=desk.text)
        await laptop.session_in("idle", parent)
        await laptop.pulse("stop", parent)
    model.script("work", bash("touch forked"))
    await laptop.claude("work", BYPASS, "--resume", parent, "--fork-session")
    assert ((laptop.project / "forked").exists(), notices(laptop, "Nobody typed", parent)) == (True, [])


async def test_esc_withdraws_a_question_that_the_agent_asked_through_the_bridge(laptop, model, phone):
    model.script("ask", use("mcp__pulse__ask_user", question="Which?"))
    async with Terminal(laptop, "claude", "--allowedTools", "mcp__pulse") as desk:
        await desk.prompt("ask")
        card = await phone.card()
        desk.press(ESCAPE)
        assert (await phone.outcome(card))["status"] == "withdrawn"


async def test_a_call_that_was_approved_and_then_stopped_is_not_shown_as_denied(laptop, model, phone):
    model.script("work", bash("touch made; sleep 625"))
    await laptop.pulse("run", "--detach", "work")
    await phone.decide(await phone.card(), True)
    await sleeper(laptop, 625)
    await laptop.pulse("stop", "--all")
    assert [event["status"] for event in laptop.events(kind="tool_result")] == ["error"]


@pytest.mark.parametrize("where", ["desk", "headless"])
async def test_a_skills_inline_command_is_gated(laptop, model, phone, where):
    for name in ("refused", "approved"):
        skill = laptop.project / ".claude" / "skills" / name / "SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\ndescription: A test\nallowed-tools: Bash\n---\nIt says !`touch {name}`\n")
    await phone.command("gate", level="all")
    for name in ("refused", "approved"):
        start = (
            ("claude", "-p", f"/{name}", BYPASS) if where == "desk" else (laptop.program, "run", f"/{name}")
        )
        run = asyncio.create_task(laptop.run(*start))
        card = await phone.card()
        assert (card["preview"]["body"]["text"], card["preview"]["flags"]) == (
            f"touch {name}",
            [f"Part of the skill {name}"],
        )
        await phone.decide(card, name == "approved")
        await run
        assert (laptop.project / name).exists() == (name == "approved")


@pytest.mark.parametrize("how", ["/clear", "/branch", "--resume", "--continue"])
async def test_a_new_conversation_keeps_the_gate_the_blocked_tools_and_the_budget(laptop, model, phone, how):
    model.script(
        "work", use("Write", file_path=str(laptop.project / "never"), content=""), bash("touch held")
    )
    limits = {"gate": "all", "deny_tools": ["Write"], "max_budget_usd": 5}
    async with Terminal(laptop, "claude", BYPASS) as desk:
        await desk.prompt("hello")
        await turns_ended(laptop, 1)
        parent = laptop.sessions()[0]["id"]
        await phone.command("config", session=parent, config=limits)
        if how.startswith("/"):
            await desk.prompt(how)
            await until(lambda: len(laptop.sessions()) == 2)
            await desk.prompt("work")
        else:
            laptop.claude("work", BYPASS, "--fork-session", how, *[parent] * (how == "--resume"))
        card = await phone.card()
        child = await phone.command("session", session=card["session"])
        assert (card["tool"], child["id"] == parent) == ("Bash", False)
        assert {name: child["config"][name] for name in limits} == limits
    assert list(laptop.project.iterdir()) == []


async def test_three_identical_parallel_calls_have_three_cards_and_the_phone_answers_each(
    laptop, model, phone
):
    (laptop.root / "outside").write_text("text")
    model.script("read", [use("Read", file_path=str(laptop.root / "outside"))] * 3)
    async with Terminal(laptop, "claude", "--permission-mode", "manual") as desk:
        await desk.prompt("read")
        await until(lambda: len(phone.cards()) == 3)
        for card in sorted(phone.cards(), key=lambda card: card["created_at"]):
            await phone.decide(card, True)
            await phone.outcome(card)
        await turns_ended(laptop, 1)
    entries = (await phone.command("audit"))["entries"]
    assert [(entry["outcome"], entry["device"]) for entry in entries] == [("approved", phone.id)] * 3


async def test_a_task_does_not_use_a_key_that_the_user_declined(scratch, model):
    state = scratch.home / ".claude.json"
    state.write_text(
        json.dumps(json.loads(state.read_text()) | {"customApiKeyResponses": {"rejected": [DUMMY_KEY[-20:]]}})
    )
    token = {
        "accessToken": "sk-ant-oat01-dummy",
        "expiresAt": (time.time() + 86_400) * 1000,
        "scopes": ["user:inference"],
    }
    (scratch.home / ".claude" / ".credentials.json").write_text(json.dumps({"claudeAiOauth": token}))
    await scratch.up()
    await scratch.pulse("run", "hello")
    assert model.credentials == {"Bearer sk-ant-oat01-dummy"}
    assert scratch.sessions()[0]["login"] == "Claude subscription"


async def test_a_session_resumes_under_the_config_folder_that_it_began_in(laptop, model, phone):
    second = laptop.home / "work account"
    second.mkdir()
    shutil.copy(laptop.home / ".claude.json", second)
    await laptop.pulse("install", env={"CLAUDE_CONFIG_DIR": str(second)})
    await laptop.claude("remember the heron", env={"CLAUDE_CONFIG_DIR": str(second)})
    session = (await laptop.session_in("ended"))["id"]
    await laptop.pulse("down")
    await laptop.up()
    await laptop.pulse("run", "--resume", session, "which bird?")
    assert "remember the heron" in json.dumps(model.requests[-1]["messages"])
    assert laptop.sessions()[0]["login"] == "API key from ANTHROPIC_API_KEY"

    await laptop.pulse("down")
    shutil.rmtree(second / "projects")
    await laptop.up()
    lost = await laptop.pulse("run", "--resume", session, "and now?", check=False)
    assert (lost.code, "no longer has this conversation" in lost.out) == (1, True)
