"""What every adapter must do, with the real agents and a scripted model."""

import asyncio
import json

import pytest

from support.agents import next_card, prompts, start
from support.any_model import write
from support.laptop import is_gone
from support.model import bash, say
from support.story import replies, turns_ended
from support.waiting import until

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "opencode1"])

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg"


def asking(agent):
    """The ACP agent has no gate, and is set up to ask by itself."""
    return {} if agent == "opencode1" else {"gate": "all"}


async def test_start_stream_interrupt_and_steer(laptop, model, phone, agent):
    go_on = asyncio.Event()
    model.script("talk", say(["Half a sen", asyncio.Event()]))
    model.script("work", say(["Working", go_on, " on it."]))
    model.script("use tabs", say("Tabs it is."))
    session = await start(phone, laptop, agent, "talk")
    await until(lambda: replies(laptop) == ["Half a sen"], explain=laptop.events)
    assert (laptop.sessions()[0]["state"], laptop.sessions()[0]["agent"]) == ("working", agent)
    await phone.command("interrupt", session=session)
    assert await turns_ended(laptop, 1) == ["interrupted"]

    await phone.command("upload", upload="u1", media_type="image/png", offset=0, data=PIXEL)
    await phone.command("send", session=session, text="work", images=["u1"])
    await until(lambda: "Working" in replies(laptop), explain=laptop.events)
    await phone.command("send", session=session, text="use tabs")
    go_on.set()
    await until(lambda: replies(laptop)[-1] == "Tabs it is.", explain=laptop.events)
    view = await laptop.session_in("idle")
    assert prompts(laptop) == ["talk", "work", "use tabs"]
    assert json.dumps(model.requests[-1]["messages"]).count("use tabs") == 1
    assert [mail["status"] for mail in laptop.events(kind="mail")] == ["queued", "delivered"] * 3
    assert "iVBORw0KGgo" in json.dumps(model.requests[-1])
    assert view["model"]
    assert view["usage"]["context_used"] >= 1000


async def test_an_image_alone_and_a_tool_blocked_by_another_spelling(laptop, model, phone, agent):
    model.script("make it", bash("touch made"))
    session = await start(phone, laptop, agent, "hello")
    await turns_ended(laptop, 1)
    await phone.command("upload", upload="u1", media_type="image/png", offset=0, data=PIXEL)
    await phone.command("send", session=session, text="", images=["u1"])
    assert await turns_ended(laptop, 2) == ["done", "done"]
    sent = json.dumps(model.requests[-1]["messages"])
    assert "iVBORw0KGgo" in json.dumps(model.requests[-1])
    assert agent != "claude" or '"text": ""' not in sent
    assert [(e["text"]["text"], e["images"]) for e in laptop.events(kind="prompt")] == [("hello", 0), ("", 1)]
    if agent != "opencode1":
        await laptop.pulse("config", session, "--deny-tool", "bash")
        await phone.command("send", session=session, text="make it")
        await turns_ended(laptop, 3)
        assert model.has_read("switched off Bash")
        assert not (laptop.project / "made").exists()


async def test_approve_and_deny_across_an_observer_restart(laptop, model, phone, agent):
    note = laptop.project / "note.txt"
    steps = [say("Writing."), write(note, "hello\n")], bash("echo once >> made"), bash("touch refused")
    model.script("make it", *steps)
    await start(phone, laptop, agent, "make it", **asking(agent))

    edit = await next_card(phone, laptop)
    assert (edit["preview"]["format"], edit["preview"]["path"]) == ("diff", str(note))
    assert "+hello" in edit["preview"]["body"]["text"].splitlines()
    assert not note.exists()
    await phone.decide(edit, True)

    command = await next_card(phone, laptop, after=edit)
    assert (command["tool"], command["preview"]["body"]["text"]) == ("Bash", "echo once >> made")
    await laptop.kill("observer")
    assert (await laptop.card())["id"] == command["id"]
    assert not (laptop.project / "made").exists()
    await laptop.pulse("approve", command["id"])

    [refused] = await until(lambda: [card for card in laptop.pending() if card["id"] != command["id"]])
    await laptop.pulse("deny", refused["id"], "--message", "not that file")
    assert await turns_ended(laptop, 1) == ["done"]
    assert model.was_told("not that file")
    assert (note.read_text(), (laptop.project / "made").read_text()) == ("hello\n", "once\n")
    assert not (laptop.project / "refused").exists()
    assert [event["outcome"] for event in laptop.events(kind="decision")] == [
        "approved",
        "approved",
        "denied",
    ]
    assert [event["status"] for event in laptop.events(kind="tool_result")] == ["ok", "ok", "denied"]
    assert (len(laptop.events(kind="tool_call")), replies(laptop).count("Writing.")) == (3, 1)
    assert str(note) in [touch["path"] for touch in laptop.events(kind="turn_end")[0]["files"]]


async def test_stop_ends_its_commands_and_no_others_and_a_message_resumes(laptop, model, phone, agent):
    stubborn = "(setsid sleep 612 >/dev/null 2>&1 &); trap '' INT TERM; exec sleep 611"
    model.script("hang", [say("Hanging."), bash(stubborn)])
    model.script("again", say("Resumed."))
    bystander = await laptop.spawn("sleep", "613")
    session = await start(phone, laptop, agent, "hang", allow_tools=["Bash"])

    def sleepers():
        return [p for p in laptop.processes("sleep 61", named="sleep") if p.pid != bystander.pid]

    await until(lambda: len(sleepers()) == 2, explain=laptop.events)
    commands = sleepers()
    await phone.command("stop", session=session)
    await laptop.session_in("stopped")
    assert all(map(is_gone, commands))
    assert bystander.returncode is None
    await until(lambda: not laptop.processes(str(laptop.bin)), explain=laptop.processes)

    await phone.command("send", session=session, text="again")
    assert await turns_ended(laptop, 2) == ["stopped", "done"]
    assert replies(laptop) == ["Hanging.", "Resumed."]
    assert "hang" in json.dumps(model.requests[-1]["messages"])
    assert [listed["id"] for listed in laptop.sessions()] == [session]

    # What Pulse has forgotten, it finds again in the agent's own store.
    await phone.command("delete", session=session)
    await until(lambda: not laptop.processes(str(laptop.bin)), explain=laptop.processes)
    [past] = (await phone.command("past"))["sessions"]
    assert (past["agent"], past["cwd"]) == (agent, str(laptop.project))
    await phone.command("open_past", session=past["id"])
    assert (prompts(laptop), replies(laptop)[-1]) == (["hang", "again"], "Resumed.")
