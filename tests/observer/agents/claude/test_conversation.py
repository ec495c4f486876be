"""A session that Pulse watched and the same one opened afterwards, with the real Claude Code."""

import asyncio
import json

import pytest

from observer.cli.format_events import in_reading_order
from support.desk import ENTER, ESCAPE, TAB, Terminal
from support.model import bash, say, think, use
from support.story import turns_ended
from support.waiting import until

UP, CLEAR_LINE = "\x1b[A", "\x15"
BYPASS = ("--permission-mode", "bypassPermissions")
REPLY = 0.005


def story(laptop, session, subagent=False):
    """What a reader sees of the conversation itself, in order."""
    lines = []
    for event in in_reading_order(laptop.events(session)):
        match event:
            case _ if bool(event["subagent"]) != subagent:
                pass
            case {"type": "prompt" | "printed" | "thinking" as kind}:
                lines.append((kind, event["text"]["text"].strip()))
            case {"type": "text" | "marker" | "notice" as kind}:
                lines.append((kind, event["text"].strip()))
            case {"type": "tool_call"}:
                lines.append((event["tool"], event["summary"]))
            case {"type": "tool_result"}:
                lines.append((event["status"], event["output"]["text"]))
    return lines


def only(kind, lines):
    return [text for each, text in lines if each == kind]


async def reopened(laptop, session):
    """Its view, once Pulse has forgotten it and read it from Claude Code's files."""
    await laptop.session_in("ended", session)
    laptop.client.command("delete", session=session)
    return laptop.client.command("open_past", session=session)


async def ended(laptop, session):
    await laptop.session_in("ended", session)
    await until(lambda: not laptop.client.command("session", session=session)["usage"]["cost_estimated"])
    return laptop.client.command("session", session=session)


async def run(laptop, *arguments):
    return (await laptop.claude(*arguments, *BYPASS, "--output-format", "json")).json["session_id"]


async def test_all_that_happens_at_the_desk_reads_the_same_live_and_afterwards(laptop, model):
    (laptop.project / ".claude" / "commands").mkdir(parents=True)
    (laptop.project / ".claude" / "commands" / "greet.md").write_text("Greet $ARGUMENTS")
    (notes := laptop.project / "notes.txt").write_text("one\ntwo\n")
    go_on, model.title = asyncio.Event(), json.dumps({"title": "A generated title"})
    model.script(
        "look at the notes",
        [think("Where are they?"), say("Looking.\n"), use("Read", file_path=str(notes))],
        [think("Plan it."), use("TaskCreate", subject="Sort the notes", description="All of them")],
        bash("ls missing"),
        say("Looked."),
    )
    model.script("work slowly", [say("Wait.\n"), go_on, bash("echo slow")], say("Slow done."))
    model.script("hang", say(["Half a reply.\n", asyncio.Event()]))

    async with Terminal(laptop, "claude", *BYPASS, env={"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}) as desk:

        async def turn(words):
            before = len(laptop.events(kind="turn_end"))
            await desk.prompt(words)
            await turns_ended(laptop, before + 1)

        await until(laptop.sessions)
        session = laptop.sessions()[0]["id"]
        await turn("look at the notes")
        await until(lambda: laptop.sessions()[0]["title"] == "A generated title")
        await desk.prompt("/rename My own name")
        await until(lambda: laptop.sessions()[0]["title"] == "My own name")
        desk.press("!")
        await desk.prompt("echo '<b>'")
        await turns_ended(laptop, 2)
        await turn("/greet Bob")
        await desk.prompt("work slowly")
        await desk.shows("Wait.")
        await desk.prompt("and also this")
        go_on.set()
        await turns_ended(laptop, 4)
        await desk.prompt("hang")
        await desk.shows("Half a reply.")
        desk.press(ESCAPE)
        await turns_ended(laptop, 5)
        desk.press("\x1b[200~1\n2\n3\n4\n5\x1b[201~")
        await turn("is pasted")
        await turn("a wrong turn")
        await desk.prompt("/rewind")
        await desk.shows("Rewind")
        desk.press(UP)
        await asyncio.sleep(0.3)
        desk.press(ENTER)
        await desk.shows("Restore conversation")
        await desk.press_until_gone(ENTER, "Restore conversation")
        desk.press(CLEAR_LINE)
        await turn("a better turn")
        await desk.prompt("/compact briefly")
        await until(lambda: len(laptop.events(session, "marker")) == 3)
        await desk.prompt("/exit")
        await desk.exit_status()

    watched, live = await ended(laptop, session), story(laptop, session)
    assert only("prompt", live) == [
        *(
            "look at the notes",
            "/rename My own name",
            "!echo '<b>'",
            "/greet Bob",
            "work slowly",
            "and also this",
        ),
        *("hang", "1\n2\n3\n4\n5\nis pasted", "a wrong turn", "a better turn", "/compact briefly"),
    ]
    assert only("printed", live) == ["Session renamed to: My own name", "<b>"]
    assert live[1:3] == [("thinking", "Where are they?"), ("text", "Looking.")]
    assert only("marker", live) == ["Interrupted", "Rewound by 1 prompt", "Compacted at 1,050 tokens"]
    assert live[live.index(("marker", "Rewound by 1 prompt")) + 1] == ("prompt", "a better turn")
    dropped = laptop.events(session, "marker")[1]["dropped_from"]
    assert laptop.events(session)[dropped - 1]["text"]["text"] == "a wrong turn"

    opened = await reopened(laptop, session)
    assert story(laptop, session) == live
    assert [todo["text"] for todo in opened["todos"]] == ["Sort the notes"]
    assert (opened["title"], opened["todos"]) == ("My own name", watched["todos"])
    assert opened["usage"]["cost_usd"] == pytest.approx(watched["usage"]["cost_usd"])


async def test_a_prompt_that_waits_for_the_turn_to_end_is_there_once(laptop, model):
    go_on = asyncio.Event()
    model.script("talk", say(["Talking.\n", go_on]))
    model.script("then this", say("Next."))
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("talk")
        await desk.shows("Talking.")
        await desk.prompt("and this")
        await desk.prompt("then this")
        go_on.set()
        await desk.shows("Next.")
        await desk.prompt("/exit")
        await desk.exit_status()
    await ended(laptop, session := laptop.sessions()[0]["id"])
    live = story(laptop, session)
    assert only("prompt", live) == ["talk", "and this", "then this"]
    assert await turns_ended(laptop, 2) == ["done", "done"]
    await reopened(laptop, session)
    assert story(laptop, session) == live


async def test_what_is_typed_at_a_dialog_is_the_users(laptop, model, phone):
    go_on = asyncio.Event()
    model.script("touch them", bash("touch a"), [go_on, bash("touch b")], [go_on, say("Left b alone.")])
    async with Terminal(laptop, "claude", "--permission-mode", "manual") as desk:
        await desk.prompt("touch them")
        for command, keys, words in (("touch a", "", "but carefully"), ("touch b", UP, "use make")):
            await until(lambda c=command: c in str(laptop.pending()) and c in desk.text(), explain=desk.text)
            await desk.shows("proceed?")
            for key in filter(None, (keys, TAB, words, ENTER)):
                # A dialog ignores keys for a moment after it appears.
                await asyncio.sleep(0.7)
                go_on.clear()
                desk.press(key)
            await until(lambda w=words: w in str(laptop.events(kind="prompt")))
            go_on.set()
        await turns_ended(laptop, 1)
    live = story(laptop, session := laptop.sessions()[0]["id"])
    assert only("prompt", live) == ["touch them", "but carefully", "use make"]
    assert ("denied", "") in live
    await reopened(laptop, session)
    assert story(laptop, session) == live


async def test_a_subagent_reads_the_same_live_and_afterwards(laptop, model):
    model.script("delegate", use("Agent", description="look", prompt="child task", run_in_background=False))
    model.script(
        "child task", [think("Hm."), say("Child here."), bash("echo 1")], bash("echo 2"), say("Found.")
    )
    session = await run(laptop, "delegate")
    watched = await ended(laptop, session)
    await until(lambda: ("text", "Found.") in story(laptop, session, subagent=True))
    live = story(laptop, session), story(laptop, session, subagent=True)
    finished = "* Subagent general-purpose finished (2 calls, 1,050 tokens)"
    assert finished in (await laptop.pulse("log", session)).out

    opened = await reopened(laptop, session)
    assert (story(laptop, session), story(laptop, session, subagent=True)) == live
    assert finished in (await laptop.pulse("log", session)).out
    assert opened["usage"]["tokens"] == watched["usage"]["tokens"]
    assert opened["usage"]["tokens"]["input"] == 5000


async def test_a_headless_sessions_commands_are_there_once(laptop, model, phone):
    model.script("hello", [think("Greet back."), say("Hello to you.")])
    session = (await phone.command("start", cwd=str(laptop.project), text="hello"))["session"]
    for number, text in enumerate(("/context", "/compact", "bye"), 1):
        await turns_ended(laptop, number)
        await phone.command("send", session=session, text=text)
    await turns_ended(laptop, 4)
    live = story(laptop, session)
    assert [kind for kind, _ in live] == "prompt thinking text prompt text prompt marker prompt text".split()  # noqa: SIM905
    await laptop.pulse("down")
    await laptop.up()
    await reopened(laptop, session)
    assert story(laptop, session) == live


async def test_a_command_that_pulse_types_is_the_message_that_was_sent(laptop):
    async with Terminal(laptop, laptop.program, "term") as desk:
        await desk.shows("❯")  # noqa: RUF001
        session = laptop.sessions()[0]["id"]
        await laptop.pulse("send", session, "/rename From afar")
        await until(lambda: laptop.events(session, "printed"))
    assert (await laptop.pulse("log", session)).out.count("/rename From afar") == 1


@pytest.mark.parametrize("how", ["print", "terminal", "branch"])
async def test_a_fork_shows_its_parent_first_and_pays_only_for_itself(laptop, model, how):
    model.script("first", bash("echo parent"), say("Parent's reply."))
    model.script("second", say("Fork's reply."))
    parent = await run(laptop, "first")
    await ended(laptop, parent)
    if how == "print":
        await run(laptop, "second", "--resume", parent, "--fork-session")
    else:
        forking, quiet = (
            ["--fork-session"] * (how == "terminal"),
            {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0"},
        )
        async with Terminal(laptop, "claude", "--resume", parent, *forking, *BYPASS, env=quiet) as desk:
            if how == "branch":
                await desk.prompt("/branch")
                await desk.shows("Branched")
            await desk.prompt("second")
            await desk.shows("Fork's reply.")
            await desk.prompt("/exit")
            await desk.exit_status()
    [fork] = [each["id"] for each in laptop.sessions() if each["id"] != parent]
    watched, live = await ended(laptop, fork), story(laptop, fork)
    assert live[:4] == story(laptop, parent)[:4]
    assert live[-3:] == [
        ("marker", f"Forked from session {parent[:8]}"),
        ("prompt", "second"),
        ("text", "Fork's reply."),
    ]
    opened = await reopened(laptop, fork)
    assert story(laptop, fork) == live
    for view in (watched, opened):
        assert (view["usage"]["cost_usd"], view["usage"]["turns"]) == (pytest.approx(REPLY), 1)


async def test_turns_taken_while_pulse_was_off_appear(laptop, model):
    session = await run(laptop, "before")
    await ended(laptop, session)
    await laptop.pulse("down")
    model.script("meanwhile", bash("echo unseen"), say("Unwatched."))
    await run(laptop, "meanwhile", "--resume", session)
    await laptop.up()
    await until(lambda: ("text", "Unwatched.") in story(laptop, session))
    await run(laptop, "after", "--resume", session)
    view = await ended(laptop, session)
    assert only("prompt", story(laptop, session)) == ["before", "meanwhile", "after"]
    assert ("ok", "unseen") in story(laptop, session)
    assert view["usage"]["cost_usd"] == pytest.approx(4 * REPLY)
