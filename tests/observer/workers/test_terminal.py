"""`pulse term`: the real TUI and other programs, mirrored and typed into."""

import asyncio
import json

from support.desk import ESCAPE, Terminal
from support.laptop import is_gone
from support.model import bash, say
from support.story import mail, replies, text_of, turns_ended
from support.waiting import until

DETACH, CLEAR_LINE = "\x1d", "\x15"
MANUAL = ("claude", "--permission-mode", "manual")
SHELL = ("bash", "--norc", "--noprofile")


async def looked_again(laptop, phone, session):
    """Returns after the observer has had several chances to type."""
    for _ in range(8):
        await phone.command("screen", session=session)
        await asyncio.sleep(0.15)


async def test_at_the_desk_it_is_a_plain_terminal(laptop):
    async with Terminal(laptop, laptop.program, "term", "--", *SHELL, rows=30, columns=90) as desk:
        await desk.shows("bash-")
        desk.press("stty size; printf '\\033[38;2;1;2;3m%s\\033[0m\\n' café\r")
        await desk.shows("30 90")
        await until(lambda: "\x1b[38;2;1;2;3mcafé".encode() in desk.raw)
        desk.child.setwinsize(25, 70)
        desk.press("until [ \"$(stty size)\" != '30 90' ]; do :; done; stty size\r")
        await desk.shows("25 70")
        desk.press("\x1b[200~echo " + "x" * 20_000 + " | wc -c\x1b[201~\r")
        await until(lambda: b"20001" in desk.raw)
        desk.press("exit 7\r")
        assert await desk.exit_status() == 7
    assert "status 7" in (await until(lambda: laptop.events(kind="notice")))[-1]["text"]


async def test_it_survives_the_terminal_and_pulse_itself(laptop):
    async with Terminal(laptop, laptop.program, "term", "--", *SHELL) as desk:
        await desk.shows("bash-")
        desk.press("kept=yes; echo $((6 * 7))\r")
        await desk.shows("42")
    session = laptop.sessions()[0]["id"]
    await laptop.pulse("down")
    async with Terminal(laptop, laptop.program, "attach", session[:8]) as desk:
        await desk.shows("42")
        desk.press("echo kept-$kept\r")
        await desk.shows("kept-yes")
        desk.press(DETACH)
        assert await desk.exit_status() == 0
        await desk.shows("pulse attach")


async def test_the_phone_sees_types_in_and_stops_any_program(laptop, phone):
    session = (await laptop.pulse("term", "--detach", "--", *SHELL)).out.strip()
    await until(lambda: laptop.processes("--norc") and list(laptop.paths.workers.glob("*/pid")))
    await phone.command("screen", session=session)
    await phone.command("keys", session=session, data="echo $((6 * 7))\r")
    await until(lambda: "42" in text_of(phone.state("screen", session)))
    await phone.command("send", session=session, text="trap '' INT TERM HUP; setsid sleep 621 & sleep 622")
    sleepers = await until(lambda: len(found := laptop.processes(named="sleep")) == 2 and found)
    await phone.command("stop", session=session)
    assert all(map(is_gone, sleepers))
    await laptop.session_in("stopped")


async def test_a_missing_program_is_named(laptop):
    ran = await laptop.pulse("term", "--", "no-such-program", check=False)
    assert (ran.code, "no `no-such-program` on PATH" in ran.err) == (1, True)


async def test_a_message_becomes_a_true_turn_but_never_over_a_draft_or_into_a_dialog(laptop, model, phone):
    model.script("second line", say("Got both lines."))
    model.script("make it", bash("touch made"), say("Made."))
    model.script("1", say("Got the digit."))
    async with Terminal(laptop, laptop.program, "term", "--", *MANUAL) as desk:
        await desk.shows("manual mode")
        session = laptop.sessions()[0]["id"]
        desk.press("half-written")
        await desk.shows("half-written")
        desk.press("\x01")
        await phone.command("send", session=session, text="first line\x1b[201~\nsecond line")
        await looked_again(laptop, phone, session)
        assert mail(laptop) == ["queued"]
        desk.press("\x05" + CLEAR_LINE)
        await desk.shows("Got both lines.")
        sent = json.dumps(model.requests[-1]["messages"])
        assert ("half-written" in sent, "through Pulse" in sent) == (False, False)
        assert "Got both lines." in text_of(await phone.command("screen", session=session))

        await turns_ended(laptop, 1)
        await desk.prompt("make it")
        card = await phone.card()
        await phone.command("send", session=session, text="1")
        await looked_again(laptop, phone, session)
        assert not (laptop.project / "made").exists()
        await phone.decide(card, False)
        await desk.shows("Got the digit.")
        assert not (laptop.project / "made").exists()
        assert mail(laptop) == ["queued", "delivered"] * 2
        assert [bool(event["message"]) for event in laptop.events(kind="prompt")] == [True, False, True]

        await turns_ended(laptop, 3)
        await desk.prompt("/model")
        await desk.shows("Select model")
        await phone.command("send", session=session, text="/clear")
        await looked_again(laptop, phone, session)
        assert mail(laptop)[-1] == "queued"
        desk.press(ESCAPE)
        await until(lambda: "cleared" in str(laptop.events(kind="notice")), explain=desk.text)
        assert [listed["id"] for listed in laptop.sessions()] == [session]
        [worker] = laptop.processes("terminal_worker")
        assert worker.memory_info().rss < 30e6
        await desk.prompt("/exit")
        assert await desk.exit_status() == 0
    await laptop.session_in("ended")


async def test_stop_interrupts_the_tui_and_a_message_resumes_it(laptop, model, phone):
    model.script("hang", bash("trap '' INT TERM; exec sleep 623"), [asyncio.Event()])
    model.script("again", say("Resumed."))
    session = (await laptop.pulse("term", "--detach", "--", *MANUAL, "--allowedTools", "Bash")).out.strip()
    await laptop.pulse("send", session, "hang")
    [command] = await until(lambda: laptop.processes("sleep 623", named="sleep"))
    await phone.command("stop", session=session)
    assert is_gone(command)
    await laptop.session_in("stopped")
    await laptop.pulse("send", session, "again")
    await until(lambda: replies(laptop) == ["Resumed."])
