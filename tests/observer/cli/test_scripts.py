"""What the user's own scripts can do: run, wait, follow, notify and ask."""

import asyncio
import json
import signal
from typing import get_args

import pytest

from observer.cli import follow, sessions
from relay.protocol import state
from relay.protocol.errors import PulseError
from support.desk import Terminal
from support.folders import only_copy
from support.model import bash, say, use
from support.phone import Phone
from support.push_service import ALLOWED, PushService
from support.waiting import until


def start(laptop, *arguments, **options):
    return asyncio.create_task(laptop.pulse(*arguments, check=False, **options))


async def read_until(child, words):
    seen = ""
    while words not in seen:
        more = await asyncio.wait_for(child.stdout.read(4096), 60)
        assert more, seen
        seen += more.decode()
    return seen


def test_every_state_can_be_listed():
    assert tuple(sessions.STATES) == get_args(state.SessionState)


@pytest.mark.parametrize(
    ("now", "last", "queue", "continues", "outcome"),
    [
        ("idle", None, [], None, "done"),
        ("ended", "background", [], None, "done"),
        ("idle", "interrupted", [], None, "interrupted"),
        ("stopped", "done", [], None, "stopped"),
        ("failed", "done", [], None, "failed"),
        ("background", "background", [], None, None),
        ("idle", "done", [False], None, None),
        ("idle", "done", [True], None, None),
        ("blocked", "blocked", [True], None, "blocked"),
        ("paused", "paused", [], False, "paused"),
        ("paused", "paused", [], True, None),
    ],
)
def test_a_wait_ends_when_nothing_more_will_happen_unasked(now, last, queue, continues, outcome):
    view = {"state": now, "last_task": last and {"outcome": last}, "queue": [{"after": a} for a in queue]}
    assert follow.outcome_of(view | {"pause": continues is not None and {"continues": continues}}) == outcome


async def test_a_task_from_standard_input_runs_as_json_lines(laptop, model):
    model.script("日本語", bash("echo hi"), say("It looks fine. " * 100))
    ran = await laptop.pulse("run", "--json", "Check this", "-", given="\ufeff日本語\r\nline\r\n".encode())
    first, *events, last = map(json.loads, ran.out.splitlines())
    assert (first["type"], last["type"], last["outcome"]) == ("start", "result", "done")
    assert last["reply"].strip() == ("It looks fine. " * 100).strip()
    assert events == laptop.events(first["session"])[: len(events)] and "turn_end" in str(events)
    assert laptop.events(kind="prompt")[0]["text"]["text"] == "Check this\n\n日本語\nline"

    for given, cause in ((b"", "text"), (b"\xff\xfe", "not UTF-8"), (b"x" * 300_000, "more than 200,000")):
        refused = await laptop.pulse("run", given=given, check=False)
        assert (refused.code, cause in refused.err) == (1, True), refused
    assert len(laptop.sessions()) == 1


async def test_wait_and_a_followed_log_outlast_the_observer(laptop, model, phone):
    model.script("clean", bash(f"rm -rf {only_copy(laptop.project / 'data')}"), say("Cleaned up."))
    short = (await laptop.pulse("run", "--detach", "clean")).out[:8]
    card = await phone.card()
    log = await laptop.spawn(laptop.program, "log", "-f", "--json", short)
    waiting = start(laptop, "wait", short, "--json")
    seen = await read_until(log, "tool_call")
    assert (await laptop.pulse("wait", short, "--timeout", "0.2", check=False)).code == 124
    assert [s["state"] for s in (await laptop.pulse("sessions", "--state", "waiting", "--json")).json] == [
        "waiting"
    ]
    assert "No session is idle" in (await laptop.pulse("sessions", "--state", "idle")).out

    await laptop.kill("observer")
    await until(laptop.pending)
    await laptop.pulse("approve", card["id"][:5])
    waited = await waiting
    assert (waited.code, waited.json["outcome"], waited.json["reply"]) == (0, "done", "Cleaned up.")
    seen += await read_until(log, "turn_end")
    await laptop.pulse("delete", short)
    rest, complaint = await log.communicate()
    numbers = [json.loads(line)["seq"] for line in (seen + rest.decode()).splitlines()]
    assert numbers == list(range(1, len(numbers) + 1))
    assert (log.returncode, "was deleted" in complaint.decode()) == (1, True)


async def test_a_wait_after_a_message_to_the_desk_covers_the_turn_that_it_starts(laptop, model):
    model.script("> second", bash("echo done"), say("The second."))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("first")
        session = await until(lambda: [s["id"] for s in laptop.sessions() if s["last_task"]])
        await laptop.pulse("send", session[0], "second")
        assert (await laptop.pulse("wait", session[0], "--json")).json["reply"] == "The second."


async def test_a_script_asks_and_gets_the_answer(laptop, phone):
    asking = start(laptop, "ask", "Deploy?", "--option", "yes", "--option", "not now")
    card = await phone.card()
    await laptop.kill("observer")
    await until(laptop.pending)
    refused = await laptop.pulse("approve", card["id"], "--answer", "maybe", check=False)
    assert "one of yes, not now" in refused.err
    await laptop.pulse("approve", card["id"], "--answer", "not now", "-m", "after lunch")
    assert ((await asking).code, (await asking).out) == (0, "not now\n")
    assert "after lunch" in (await asking).err
    session = await laptop.session_in("ended")
    (laptop.project / "private.txt").write_text("Not an agent's.")
    with pytest.raises(PulseError):
        await phone.command("read_file", session=session["id"], path="private.txt")


async def test_a_question_that_gets_no_answer_fails_and_leaves_no_card(laptop, phone):
    asking = start(laptop, "ask", given=b"Which?\n")
    await phone.decide(await laptop.card(), False, note="Ask tomorrow")
    assert ((await asking).code, (await asking).out) == (1, "")
    assert "denied by Test phone: Ask tomorrow" in (await asking).err

    asking = start(laptop, "ask", "And now?")
    await laptop.card()
    await laptop.pulse("stop", "--all")
    assert "Emergency stop" in (await asking).err

    child = await laptop.spawn(laptop.program, "ask", "Still there?")
    await laptop.card()
    child.send_signal(signal.SIGINT)
    assert await child.wait() == 130
    await laptop.no_cards()
    assert (await laptop.pulse("ask", "Quick?", "--timeout", "0.3", check=False)).code == 124
    await laptop.no_cards()


async def test_each_notice_is_pushed_and_an_agent_cannot_pass_for_a_script(scratch, model):
    await scratch.up(env=ALLOWED)
    elsewhere = scratch.root / "tmp"
    assert "no device has notifications on" in (await scratch.pulse("notify", "early", cwd=elsewhere)).err
    assert "pulse pair" in (await scratch.pulse("ask", "Anyone?", check=False)).err
    assert str(elsewhere) not in scratch.client.request("POST", "/api/folders", {})["used"]
    async with PushService() as service, await Phone().pair(scratch.link()) as phone:
        await (await phone.connect()).command("subscribe", subscription=service.subscription())
        await scratch.pulse("notify", "one")
        await scratch.kill("observer")
        await scratch.pulse("notify", "two")
        await until(lambda: "two" in [push["body"] for push in service.pushes])
        assert service.pushes[-1]["title"].startswith("From your script")

        model.script("tell", bash(f"{scratch.program} notify three"))
        await scratch.claude("tell", "--allowedTools", "Bash")
        [session] = [s["id"] for s in scratch.sessions() if s["agent"] == "claude"]
        assert [(e["level"], e["text"]) for e in scratch.events(session, "notice")] == [("agent", "three")]


async def test_a_run_shows_the_cards_of_an_agent_that_it_asks(laptop, model):
    laptop.paths.rules.write_text('[[rule]]\naction = "allow"\nagent = "claude"\n')
    model.script("delegate", use("mcp__pulse__ask_agent", agent="claude", prompt="Look"), say("Heard."))
    model.script("> Look", bash(f"cat {only_copy(laptop.home / 'private')}/notes.md"), say("Seen."))
    run = await laptop.spawn(laptop.program, "run", "delegate")
    await read_until(run, "outside the folder")
    await laptop.pulse("deny", (await laptop.card())["id"])
    assert await run.wait() == 0
    asker, asked = (await laptop.pulse("sessions")).out.splitlines()[1:]
    assert (asker.endswith("delegate"), asked.endswith("↳ claude: Look")) == (True, True)


async def test_an_agent_that_outlived_the_observer_can_still_ask_a_writer(laptop, model):
    laptop.paths.rules.write_text('[[rule]]\naction = "allow"\nagent = "claude"\nwrite = true\n')
    restarted, ask = asyncio.Event(), use("mcp__pulse__ask_agent", agent="claude", prompt="Add", write=True)
    model.script("delegate", [restarted, ask], use("mcp__pulse__ask_status", id="none"), say("Heard."))
    model.script("> Add", use("Write", file_path=str(laptop.project / "w.txt"), content="x"), say("Added."))
    session = (await laptop.pulse("run", "--detach", "--permission-mode", "acceptEdits", "delegate")).out[:8]
    await until(lambda: "delegate" in str(model.requests))
    await laptop.kill("observer")
    await until(laptop.health)
    restarted.set()
    await laptop.pulse("wait", session)
    assert model.has_read("> Added.") and model.has_read("has no ask none")
    assert "has changed 1 file" in (await laptop.pulse("log", session)).out
    assert "has changes of its own" in (await laptop.pulse("diff", session)).out
