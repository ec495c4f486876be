"""A plain `claude` in a pane of the real tmux."""

import asyncio
import json
import re

import pytest

from relay.protocol.errors import PulseError
from support.desk import DOWN, ENTER, ESCAPE, Terminal, Tmux
from support.laptop import is_gone
from support.model import bash, say, use
from support.story import held_back, mail, replies, text_of, turns_ended
from support.waiting import until

CLAUDE = "claude --permission-mode manual"
CLEAR_LINE, SUSPEND, SHIFT_TAB, LEFT = "\x15", "\x1a", "\x1b[Z", "\x1b[D"


@pytest.fixture
async def desk(laptop):
    async with Tmux(laptop, rows=24, columns=90) as desk:
        await desk.run(f"{CLAUDE} --allowedTools 'Bash(sleep:*)'")
        await desk.shows("manual mode")
        yield desk


@pytest.fixture
async def session(laptop, desk):
    return (await laptop.session_in("idle"))["id"]


async def test_it_has_the_live_screen_its_keys_and_slash_commands(laptop, model, phone, desk, session):
    capabilities = laptop.sessions()[0]["capabilities"]
    assert (capabilities["message"], capabilities["terminal"]) == ("turn", True)
    assert "manual mode on" in text_of(await phone.command("screen", session=session))
    await phone.command("keys", session=session, data=SHIFT_TAB)
    await until(lambda: "accept edits on" in text_of(phone.state("screen", session)))

    await laptop.kill("observer")
    await laptop.up()
    await laptop.pulse("send", session, "!touch from-the-shell")
    await until((laptop.project / "from-the-shell").exists, explain=desk.text)
    await laptop.session_in("idle")
    await laptop.pulse("send", session, "/clear")
    await laptop.session_in("ended", session)
    assert mail(laptop, session) == ["queued", "delivered"] * 2
    fresh = (await laptop.session_in("idle"))["id"]
    await laptop.pulse("send", fresh, "afresh")
    await turns_ended(laptop, 1, fresh)
    assert model.prompts()[-1] == "afresh"


async def test_an_unknown_command_fails_and_is_not_completed_to_another(laptop, model, phone, desk, session):
    async def outcome(text):
        count = len(mail(laptop, session))
        await phone.command("send", session=session, text=text)
        await until(lambda: len(mail(laptop, session)) == count + 2, explain=desk.text)
        last = laptop.events(session, "mail")[-1]
        return last["status"], last["detail"].partition(". ")[0]

    assert await outcome("/cle") == ("failed", "Unknown command: /cle")
    assert await outcome("/nonesuch now") == ("failed", "Unknown command: /nonesuch")
    assert await outcome("/rename Known") == ("delivered", "")
    await desk.prompt("/mistyped at the desk")
    [notice] = await until(lambda: laptop.events(session, "notice"))
    assert notice["text"].startswith("Unknown command: /mistyped")
    assert [(each["id"], each["title"]) for each in laptop.sessions()] == [(session, "Known")]


async def test_the_agents_view_adds_no_session_until_it_starts_a_task(laptop, model, desk, session):
    def has_spare():
        listings = (laptop.home / ".claude" / "sessions").glob("*.json")
        return any('"spare":true' in path.read_text() for path in listings)

    await desk.prompt("one")
    await turns_ended(laptop, 1)
    desk.press(LEFT)
    await desk.shows("describe a task")
    await until(has_spare)
    await until(lambda: laptop.events(session, "notice"))
    await laptop.pulse("send", session, "two")
    await turns_ended(laptop, 2, session)
    assert [each["id"] for each in laptop.sessions()] == [session]
    [past] = (await laptop.pulse("past", "--json")).json
    assert laptop.client.command("open_past", session=past["id"])["id"] == session

    await desk.prompt("another task")
    await until(lambda: len(laptop.sessions()) == 2)
    [other] = (each["id"] for each in laptop.sessions() if each["id"] != session)
    assert await turns_ended(laptop, 1, other) == ["done"]


async def test_any_text_arrives_as_the_users_own_words(laptop, model, phone, desk, session):
    (laptop.project / "notes.md").touch()
    texts = [
        "yes, commit it; -t %1 #{pane_id} $HOME",
        "\n".join(f"line {number} of a list" for number in range(40)),
        "word " * 3000 + "end",
        "café 日本語 👩‍👩‍👧 ok",
        "ends in a backslash \\",
        "look at @note",
        "👍",
    ]
    for count, text in enumerate(texts, 1):
        await phone.command("send", session=session, text=text)
        await until(lambda: len(mail(laptop)) == 2 * count)  # noqa: B023
        assert mail(laptop)[-1] == "delivered", desk.text()
        await turns_ended(laptop, count)
        assert text in model.prompts()
    assert all(event["message"] for event in laptop.events(kind="prompt"))
    assert "through Pulse" not in json.dumps(model.prompts())


async def test_it_never_types_over_a_draft_or_into_a_dialog(laptop, model, phone, desk, session):
    model.script("make it", bash("touch made"))
    desk.press("half-written")
    await desk.shows("half-written")
    await phone.command("send", session=session, text="make it")
    await held_back(laptop, "draft")
    desk.press(CLEAR_LINE)
    card = await phone.card()
    await phone.command("send", session=session, text="1")
    await held_back(laptop, "card")
    await phone.decide(card, False)
    await turns_ended(laptop, 2)
    assert not (laptop.project / "made").exists()
    assert "half-written" not in json.dumps(model.requests)

    await desk.prompt("/model")
    await desk.shows("Select model")
    await phone.command("send", session=session, text="later")
    await held_back(laptop, "dialog")
    desk.press(ESCAPE)
    await turns_ended(laptop, 3)
    assert model.prompts()[-1] == "later"


async def test_it_never_types_to_a_subagent_that_the_desk_looks_at(laptop, model, phone, desk, session):
    task = {"description": "helper", "prompt": "subtask", "subagent_type": "general-purpose"}
    model.script("delegate", use("Agent", **task, run_in_background=True), say("Started."))
    model.script("subtask", [say("Busy. "), finish := asyncio.Event()])
    await desk.prompt("delegate")
    await desk.shows("Started.")
    await desk.shows("◯ general-purpose")
    for key in (DOWN, DOWN, ENTER, "x", "\x7f"):
        before = desk.screen.cursor.x, desk.screen.cursor.y, re.sub(r"\d", "", desk.text())
        desk.press(key)
        await until(
            lambda before=before: (
                (desk.screen.cursor.x, desk.screen.cursor.y, re.sub(r"\d", "", desk.text())) != before
            ),
            explain=desk.text,
        )
    await desk.shows("Message @")
    finish.set()
    await laptop.session_in("idle")
    await phone.command("send", session=session, text="for the main agent")
    await held_back(laptop, "subagent's view")
    assert "for the main agent" not in json.dumps(model.requests)


async def test_repeated_interrupts_leave_the_desks_draft(laptop, model, phone, desk, session):
    model.script("think", [say("Partial.\n"), asyncio.Event()])
    await desk.prompt("think")
    await desk.shows("Partial.")
    desk.press("my draft")
    await desk.shows("my draft")
    await asyncio.gather(*(phone.command("interrupt", session=session) for _ in range(4)))
    assert await turns_ended(laptop, 1) == ["interrupted"]
    desk.press(" goes on")
    await desk.shows("my draft goes on")


async def test_a_shell_command_takes_no_file(laptop, desk, session):
    (notes := laptop.project / "notes.md").write_text("x")
    ran = await laptop.pulse("send", session, "!echo hi", "--file", str(notes), check=False)
    assert "cannot take a file" in ran.err


async def test_a_note_with_an_approval_steers_the_turn_and_a_command_waits(
    laptop, model, phone, desk, session
):
    model.script("make it", bash("touch made"), say("Made."))
    await desk.prompt("make it")
    await phone.decide(await phone.card(), True, note="and keep it small")
    await laptop.pulse("send", session, "!touch later")
    await until((laptop.project / "later").exists, explain=desk.text)
    first_turn = next(each for each in map(json.dumps, model.requests) if "tool_result" in each)
    assert ("and keep it small" in first_turn, "touch later" in first_turn) == (True, False)


async def test_it_never_types_into_the_shell_or_shows_it(laptop, model, phone, desk, session):
    desk.press(SUSPEND)
    await desk.shows("Stopped")
    await phone.command("send", session=session, text="touch leaked")
    await held_back(laptop, "suspended")
    for kind, fields in (("screen", {}), ("keys", {"data": "touch leaked\r"})):
        with pytest.raises(PulseError, match="suspended"):
            await phone.command(kind, session=session, **fields)
    desk.press("fg\r")
    await turns_ended(laptop, 1)

    [agent] = laptop.processes("--permission-mode", named="claude")
    agent.kill()
    await until(lambda: is_gone(agent))
    with pytest.raises(PulseError, match=r"has left its pane|has closed"):
        await phone.command("keys", session=session, data="touch leaked\r")
    await laptop.session_in("ended")
    await desk.run("\x03reset; touch proof")
    await until((laptop.project / "proof").exists, explain=desk.text)
    assert not (laptop.project / "leaked").exists()


async def test_copy_mode_and_synchronised_panes_get_none_of_it(laptop, model, phone, desk, session):
    await desk.tmux("split-window", "-d", "-l", "3", "cat > other-pane")
    await desk.tmux("set", "-w", "synchronize-panes", "on", ";", "copy-mode")
    await phone.command("send", session=session, text="only here")
    await turns_ended(laptop, 1)
    assert model.prompts()[-1] == "only here"
    assert (laptop.project / "other-pane").read_text() == ""
    assert await desk.tmux("list-buffers") == ""


async def test_a_stop_ends_the_turn_at_once_and_a_message_lifts_it(laptop, model, phone, desk, session):
    model.script("think", [asyncio.Event()])
    model.script("again", say("Back."))
    await desk.prompt("think")
    await until(lambda: any(request.get("tools") for request in model.requests))
    await phone.command("stop", session=session)
    await laptop.session_in("stopped")
    await phone.command("send", session=session, text="again")
    await until(lambda: replies(laptop) == ["Back."], explain=desk.text)


async def test_interrupt_works_from_vims_insert_mode(laptop, model, phone):
    state = laptop.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"editorMode": "vim"}))
    model.script("work", bash("sleep 633 | cat"))
    async with Tmux(laptop) as desk:
        await desk.run(f"{CLAUDE} --allowedTools Bash")
        await desk.shows("-- INSERT --")
        await desk.prompt("work")
        await until(lambda: laptop.processes("sleep 633"))
        await phone.command("interrupt", session=laptop.sessions()[0]["id"])
        assert await turns_ended(laptop, 1) == ["interrupted"]


async def test_a_suggestion_is_no_draft(laptop, phone):
    async with Tmux(laptop) as desk:
        await desk.run("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=1 claude")
        await desk.shows('Try "')
        await phone.command("send", session=(await laptop.session_in("idle"))["id"], text="hello")
        assert await turns_ended(laptop, 1) == ["done"]


async def test_a_claude_that_only_inherited_the_panes_variables_gets_notes(laptop):
    async with Tmux(laptop) as pane:
        await pane.shows("bash-")
        variables = {"TMUX": f"{laptop.root / 'tmux.sock'},1,0", "TMUX_PANE": "%0"}
        async with Terminal(laptop, "claude", env=variables):
            capabilities = (await laptop.session_in("idle"))["capabilities"]
            assert (capabilities["message"], capabilities["terminal"]) == ("note", False)


async def test_interrupt_is_esc_and_leaves_the_box_free(laptop, model, phone, desk, session):
    model.script("think", [asyncio.Event()])
    model.script("work", bash("sleep 631", run_in_background=True), bash("sleep 632"))
    model.script("again", say("Back."))
    await phone.command("send", session=session, text="think")
    await until(lambda: any(request.get("tools") for request in model.requests))
    await phone.command("interrupt", session=session)
    await phone.command("send", session=session, text="work")
    await until(lambda: laptop.processes("sleep 632"), explain=desk.text)
    await phone.command("interrupt", session=session)
    assert await turns_ended(laptop, 2) == ["interrupted"] * 2
    await until(lambda: not laptop.processes("sleep 632"))
    assert laptop.processes("sleep 631")
    await phone.command("send", session=session, text="again")
    await until(lambda: replies(laptop) == ["Back."])
