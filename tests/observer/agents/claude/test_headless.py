"""Sessions that Pulse starts and drives over stream-json, with the real Claude Code."""

import asyncio
import base64
import json
import sys
from itertools import pairwise

import pytest

from relay.protocol import crypto
from relay.protocol.errors import PulseError
from support.folders import only_copy
from support.laptop import ROOT, is_gone
from support.model import bash, say, use
from support.story import replies, turns_ended
from support.waiting import until

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
ALLOW_BASH = {"allow_tools": ["Bash"]}


async def start(phone, laptop, text, **fields):
    return (await phone.command("start", cwd=str(laptop.project), text=text, **fields))["session"]


async def test_run_shows_progress_waits_for_a_card_and_exits_with_the_status(laptop, model):
    model.script("make it", [say("Making."), bash("touch made")], say("Made."))
    run = asyncio.create_task(
        laptop.run(sys.executable, ROOT / "observer" / "sidecar.py", "start", "make it")
    )
    card = await laptop.card()
    await laptop.pulse("approve", card["id"])
    ran = await run
    assert ran.code == 0, ran
    [session] = laptop.sessions()
    assert ran.out.splitlines()[0] == session["id"]
    assert ran.out.index("Making.") < ran.out.index("Bash: touch made") < ran.out.index("Made.")
    assert (laptop.project / "made").exists()
    assert [e["text"]["text"] for e in laptop.events(kind="prompt")] == ["make it"]
    assert (replies(laptop), len(laptop.events(kind="tool_call"))) == (["Making.", "Made."], 1)
    usage = session["usage"]
    assert (usage["turns"], usage["tokens"]["output"], usage["cost_estimated"]) == (2, 100, False)
    assert usage["cost_usd"] > 0
    assert session["model"] == model.requests[-1]["model"]
    assert "sonnet" in [choice["value"] for choice in session["capabilities"]["models"]]


async def test_tokens_stream_and_an_interrupt_ends_the_turn(laptop, model, phone):
    model.script("talk", say(["Half a sen", asyncio.Event()]))
    session = await start(phone, laptop, "talk")
    await until(lambda: replies(laptop) == ["Half a sen"])
    await phone.command("interrupt", session=session)
    assert await turns_ended(laptop, 1) == ["interrupted"]
    await laptop.session_in("idle")


async def test_a_message_sent_mid_turn_steers_it_and_leaves_the_card(laptop, model, phone):
    model.script("make it", bash("touch made"))
    session = await start(phone, laptop, "make it")
    card = await phone.card()
    await phone.command("send", session=session, text="use tabs")
    assert [pending["id"] for pending in laptop.pending()] == [card["id"]]
    await phone.decide(card, False, note="not that file")
    await laptop.session_in("idle")
    assert model.has_read("not that file")
    assert json.dumps(model.requests[-1]["messages"]).count("use tabs") == 1
    assert [e["text"]["text"] for e in laptop.events(kind="prompt")] == ["make it", "use tabs"]
    assert [e["status"] for e in laptop.events(kind="mail")] == ["queued", "delivered"] * 2


async def test_config_applies_to_the_next_task_and_keeps_the_conversation(laptop, model, phone):
    model.script("first", say("First reply."))
    model.script("second", bash("touch denied"), bash("ls"), bash("ls"))
    session = await start(phone, laptop, "first")
    await turns_ended(laptop, 1)
    config = (
        "--model",
        "haiku",
        "--system-prompt",
        "Speak like a pirate",
        "--max-turns",
        2,
        "--deny-tool",
        "Bash",
    )
    await laptop.pulse("config", session, *config)
    await laptop.pulse("send", session, "second")
    assert await turns_ended(laptop, 2) == ["done", "stopped"]
    request = model.requests[-1]
    assert "haiku" in request["model"]
    assert "Speak like a pirate" in json.dumps(request["system"])
    assert "First reply." in json.dumps(request["messages"])
    assert model.has_read("switched off Bash")
    assert "limit of turns" in laptop.sessions()[0]["detail"]
    assert len(laptop.sessions()) == len(laptop.headless_agents()) == 1


async def test_the_gate_holds_even_where_a_project_switches_hooks_off(laptop, model, phone):
    (laptop.project / ".claude").mkdir()
    (laptop.project / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    only_copy(laptop.project / "build")
    model.script("clean", bash("rm -rf build"))
    await start(phone, laptop, "clean", config={"permission_mode": "bypassPermissions"})
    await phone.decide(await phone.card(), False, stop=True)
    await laptop.session_in("stopped")
    assert (laptop.project / "build").is_dir()


async def test_edits_are_auto_accepted_only_inside_the_project(laptop, model, phone):
    inside, outside = laptop.project / "in.txt", laptop.home / "out.txt"
    model.script("write", *(use("Write", file_path=str(path), content="x") for path in (inside, outside)))
    await start(phone, laptop, "write", config={"auto_accept_edits": True})
    assert (await phone.card())["preview"]["path"] == str(outside)
    assert inside.exists()


async def test_a_plan_and_a_question_are_cards(laptop, model, phone):
    options = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}]
    question = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": False}

    def write_plan(request):
        [path] = {word for word in json.dumps(request).split() if "/plans/" in word and word.endswith(".md")}
        return use("Write", file_path=path, content="# The plan\n\n1. Paint it.")

    model.script("plan it", use("AskUserQuestion", questions=[question]), write_plan, use("ExitPlanMode"))
    await start(phone, laptop, "plan it", config={"permission_mode": "plan"})
    card = await phone.card()
    await phone.decide(card, True, answers=["Blue"])
    await phone.outcome(card)
    plan = await phone.card()
    assert (plan["kind"], plan["preview"]["body"]["text"]) == ("plan", "# The plan\n\n1. Paint it.")
    await phone.decide(plan, True)
    await turns_ended(laptop, 1)
    assert model.has_read("Blue")
    assert model.has_read("approved your plan")


async def test_images_and_slash_commands(laptop, model, phone):
    commands = laptop.home / ".claude" / "commands"
    commands.mkdir()
    (commands / "greet.md").write_text("Greet $ARGUMENTS warmly")
    await phone.command("upload", upload="u1", media_type="image/png", offset=0, data=crypto.encode(PIXEL))
    session = await start(phone, laptop, "look", images=["u1"])
    await turns_ended(laptop, 1)
    assert '"type": "image"' in json.dumps(model.requests[-1]["messages"])
    assert "greet" in [choice["value"] for choice in laptop.sessions()[0]["capabilities"]["commands"]]
    for count, text in enumerate(("/greet Ada", "/clear", "afresh"), 2):
        await phone.command("send", session=session, text=text)
        await turns_ended(laptop, count)
    assert "Greet Ada warmly" in json.dumps(model.requests)
    assert "Greet Ada" not in json.dumps(model.requests[-1])
    assert [e["text"]["text"] for e in laptop.events(kind="prompt")] == [
        "look",
        "/greet Ada",
        "/clear",
        "afresh",
    ]
    assert [listed["id"] for listed in laptop.sessions()] == [session]
    assert laptop.sessions()[0]["usage"]["cost_usd"] == pytest.approx(
        3 * laptop.events(kind="turn_end")[0]["cost_usd"]
    )


async def test_the_agent_outlives_the_observer_and_the_relay_and_nothing_is_lost_or_doubled(
    laptop, model, phone
):
    steps = [[say(f"Step {n}."), bash(f"echo {n} >> steps")] for n in range(24)]
    model.script("count", *steps, say("Counted."))
    await start(phone, laptop, "count", config=ALLOW_BASH)
    [agent] = await until(laptop.headless_agents)
    await laptop.kill("relay")
    for reached in (3, 10, 17):
        await until(lambda n=reached: len(model.requests) >= n and laptop.sessions())
        await laptop.kill("observer")
    await laptop.session_in("idle")
    assert not is_gone(agent)
    assert (laptop.project / "steps").read_text().split() == [str(n) for n in range(24)]
    events = laptop.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert replies(laptop) == [f"Step {n}." for n in range(24)] + ["Counted."]
    kinds = [event["type"] for event in events if event["type"] in ("text", "tool_call", "tool_result")]
    # A reply comes in any number of pieces.
    kinds = [kind for before, kind in pairwise(["", *kinds]) if (before, kind) != ("text", "text")]
    assert kinds == ["text", "tool_call", "tool_result"] * 24 + ["text"]
    assert laptop.sessions()[0]["usage"]["turns"] == 25


async def test_a_card_outlives_the_observer(laptop, model, phone):
    model.script("make it", bash("echo once >> made"))
    await start(phone, laptop, "make it")
    card = await phone.card()
    await laptop.kill("observer")
    await laptop.card()
    await laptop.pulse("approve", card["id"])
    await turns_ended(laptop, 1)
    assert (laptop.project / "made").read_text() == "once\n"


async def test_stop_ends_a_command_that_ignores_signals_and_nothing_else(laptop, model, phone):
    model.script("hang", bash("trap '' INT TERM; exec sleep 611"))
    model.script("again", say("Resumed."))
    bystander = await laptop.spawn("sleep", "612")
    session = await start(phone, laptop, "hang", config=ALLOW_BASH)
    [command] = await until(lambda: laptop.processes("sleep 611", named="sleep"))
    await phone.command("stop", session=None)
    assert is_gone(command)
    await laptop.session_in("stopped")
    await until(lambda: not laptop.processes("stream-json"))
    assert bystander.returncode is None
    await phone.command("send", session=session, text="again")
    await until(lambda: replies(laptop) == ["Resumed."])


async def test_a_past_session_is_found_read_and_resumed_but_never_twice(scratch, model):
    model.script("long ago", say("Old reply."))
    model.script("and now", [asyncio.Event()])
    session = (await scratch.claude("long ago", "--output-format", "json")).json["session_id"]
    await scratch.up()
    [found] = (await scratch.pulse("past", "--json")).json
    assert (found["id"], found["title"], found["live"]) == (session, "long ago", False)
    assert "> long ago\nOld reply." in (await scratch.pulse("log", session)).out
    await scratch.pulse("send", session, "and now")
    await scratch.pulse("send", session, "and more")
    await until(lambda: "and now" in json.dumps(model.requests[-1]))
    assert "Old reply." in json.dumps(model.requests[-1])
    assert len(scratch.headless_agents()) == 1

    await scratch.pulse("rename", session, "New name")
    assert scratch.sessions()[0]["title"] == "New name"
    assert "still working" in (await scratch.pulse("delete", session, check=False)).err
    await scratch.pulse("stop", session)
    await scratch.session_in("stopped")
    await scratch.pulse("delete", session)
    assert scratch.sessions() == []


async def test_a_phone_starts_sessions_only_in_used_or_allowed_folders(laptop, phone):
    inner = laptop.home / "code" / "inner"
    inner.mkdir(parents=True)
    (laptop.project / "way-out").symlink_to(inner)
    for folder in (inner, laptop.project / "way-out", laptop.project / ".." / "home"):
        with pytest.raises(PulseError, match="pulse folders --add"):
            await phone.command("start", cwd=str(folder), text="hello")
    await laptop.pulse("folders", "--add", inner.parent)
    await phone.command("start", cwd=str(inner), text="hello")
    assert await turns_ended(laptop, 1) == ["done"]


async def test_a_missing_agent_or_folder_is_named_and_the_task_is_kept(laptop, phone):
    ran = await laptop.pulse("run", "--cwd", "/nowhere", "my task", check=False)
    assert (ran.code, "no folder /nowhere" in ran.err, "my task" in ran.err) == (1, True, True)
    (laptop.bin / "claude").unlink()
    ran = await laptop.pulse("run", "my task", check=False, env={"PATH": str(laptop.bin)})
    assert (ran.code, "Claude Code was not found" in ran.err, "my task" in ran.err) == (1, True, True)
    assert laptop.sessions() == []


async def test_a_logged_out_agent_says_so(laptop):
    ran = await laptop.pulse("run", "my task", check=False, env={"ANTHROPIC_API_KEY": ""})
    assert (ran.code, "not logged in" in ran.err, "my task" in ran.err) == (1, True, True), ran
    assert "not logged in" in (await laptop.session_in("failed"))["detail"]


@pytest.mark.parametrize(
    ("victim", "cause"), [("agent", "signal 9"), ("worker", "worker for Claude Code was killed")]
)
async def test_a_crash_fails_the_task_and_it_can_be_sent_again(laptop, model, victim, cause):
    model.script("my task", bash("touch made"))
    run = asyncio.create_task(laptop.pulse("run", "my task", check=False))
    await laptop.card()
    [agent] = laptop.headless_agents()
    (agent if victim == "agent" else agent.parent()).kill()
    ran = await run
    assert (ran.code, cause in ran.err, "my task" in ran.err) == (1, True, True), ran
    session = await laptop.session_in("failed")
    await laptop.no_cards()
    await until(lambda: is_gone(agent))
    assert (await laptop.pulse("run", "--resume", session["id"], "hello")).out.endswith("\n")
    await laptop.session_in("idle")


async def test_a_worker_stays_small_however_much_its_agent_says(laptop, model, phone):
    model.script("flood", say(["word " * 400] * 1500))
    session = await start(phone, laptop, "hello")
    await turns_ended(laptop, 1)
    worker = laptop.headless_agents()[0].parent()
    before = worker.memory_info().rss
    await phone.command("send", session=session, text="flood")
    await turns_ended(laptop, 2)
    assert len(replies(laptop)[-1].strip()) == 3_000_000 - 1
    assert worker.memory_info().rss < min(before + 2e6, 30e6)
    await until(lambda: len(list(laptop.paths.workers.glob("*/out.*"))) == 1)


async def test_down_ends_headless_agents(laptop, model, phone):
    await start(phone, laptop, "hello")
    await turns_ended(laptop, 1)
    await laptop.pulse("down")
    await until(lambda: not [p for p in laptop.processes() if not is_gone(p)])


async def test_an_allowed_command_that_is_interrupted_was_not_denied(laptop, model):
    model.script("work", bash("touch began; sleep 642"))
    session = (await laptop.pulse("run", "--detach", "--allow-tool", "Bash", "work")).out.strip()
    await until((laptop.project / "began").exists)
    await laptop.pulse("interrupt", session)
    await turns_ended(laptop, 1)
    assert [result["status"] for result in await until(lambda: laptop.events(kind="tool_result"))] == [
        "error"
    ]
