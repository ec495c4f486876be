"""Listing and opening the sessions on disk, in the shapes that older versions and IDEs write."""

from pathlib import Path

import pytest

from observer.agents.claude import markup
from observer.journal import store
from support.model import bash, say, use
from support.transcripts import LONG_AGO, Transcript

OPENED_FILE = "<ide_opened_file>The user opened the file a.py in the IDE.</ide_opened_file>"
MODEL = "<command-name>/model</command-name>\n  <command-message>model</command-message>"
REVIEW = "<command-message>r</command-message>\n<command-name>/review</command-name><command-args>12</command-args>"


@pytest.fixture
def new(observer):
    return lambda name=None, **more: Transcript(Path.home(), observer.project, name, **more)


async def opened(observer, transcript):
    view = await observer.sealed("open_past", session=transcript.id)
    return view, (await observer.sealed("history", session=transcript.id))["events"]


async def titles(observer, **arguments):
    return [each["title"] for each in (await observer.sealed("past", **arguments))["sessions"]]


@pytest.mark.parametrize(
    ("blocks", "typed"),
    [
        ([OPENED_FILE, "Fix it"], "Fix it"),
        (
            ["<ide_selection>lines\n1 to 2</ide_selection>\nFix it\n<system-reminder>x</system-reminder>"],
            "Fix it",
        ),
        (
            ["What is <system-reminder>x</system-reminder> for?"],
            "What is <system-reminder>x</system-reminder> for?",
        ),
        (["<div>mine</div>"], "<div>mine</div>"),
        ([f"{OPENED_FILE} {OPENED_FILE} Fix it"], "Fix it"),
        ([MODEL], "/model"),
        ([REVIEW], "/review 12"),
        (["<bash-input>ls <a></bash-input>"], "!ls <a>"),
        (["<user-memory-input>Use tabs</user-memory-input>"], "#Use tabs"),
        ([OPENED_FILE], None),
        (["<local-command-stdout>Bye</local-command-stdout>"], None),
        (['<teammate-message teammate_id="bob">Done</teammate-message>'], None),
        (["[Request interrupted by user for tool use]"], None),
    ],
)
def test_only_what_the_user_typed_is_theirs(blocks, typed):
    found = markup.typed_in(blocks)
    assert (found and found.text) == typed


async def test_the_list_and_the_opened_session_choose_the_same_title(observer, new):
    summarised = new().user("First words")
    expected = {
        "Fix it": new().user(MODEL).user(OPENED_FILE, "Fix it").user("Later words"),
        "/review 12": new().user(REVIEW).user("yes"),
        "/model": new().user(MODEL),
        "Generated": new().user("Words").line(type="ai-title", aiTitle="Generated"),
        "Mine": new()
        .user("Words")
        .line(type="custom-title", customTitle="Mine")
        .line(type="ai-title", aiTitle="No"),
        "Summary": summarised.line(type="summary", summary="Summary", leafUuid=summarised.last),
        "Own words": new().line(type="summary", summary="Of another session", leafUuid="x").user("Own words"),
        "Far in": new().line(type="progress", data="x" * 900_000).user("Far in").reply(say("y" * 300_000)),
    }
    listed = (await observer.sealed("past"))["sessions"]
    assert {each["title"]: each["id"] for each in listed} == {
        title: each.id for title, each in expected.items()
    }
    for title, transcript in expected.items():
        assert (await opened(observer, transcript))[0]["title"] == title


async def test_the_latest_of_the_users_names_holds(observer, new):
    transcript = new().user("Words").line(type="custom-title", customTitle="At the desk")
    await opened(observer, transcript)
    await observer.sealed("rename", session=transcript.id, title="On the phone")
    transcript.line(type="custom-title", customTitle="At the desk")
    assert (await opened(observer, transcript))[0]["title"] == "On the phone"
    assert await titles(observer, query="phone") == ["On the phone"]
    transcript.line(type="custom-title", customTitle="Again")
    assert (await opened(observer, transcript))[0]["title"] == "Again"


async def test_all_are_paged_and_searched_but_no_subagent_or_scrap(observer, new):
    for number in range(130):
        new(at=LONG_AGO + number * 10).user(f"Task {number}").line(type="ai-title", aiTitle=f"Title {number}")
    new("agent-a1").user("A subagent's brief", isSidechain=True)
    new().line(type="summary", summary="Only a title", leafUuid="x")
    new().path.write_bytes(b"\xff not JSON\n")
    new().path.mkdir()
    assert (await observer.sealed("past"))["total"] == 130
    assert await titles(observer, offset=128) == ["Title 1", "Title 0"]
    assert await titles(observer, query="TASK 12", limit=2) == ["Title 129", "Title 128"]


async def test_an_opened_session_keeps_its_age_and_stays_listed(observer, new, monkeypatch):
    monkeypatch.setattr(store, "LISTED", 1)
    await observer.hook("SessionStart")
    await observer.hook("SessionEnd")
    await observer.wait(10)
    transcript = new().user("Old").reply(say("Reply")).line(type="cost-state", totalCostUSD=1)
    view, events = await opened(observer, transcript)
    assert (view["started_at"], view["updated_at"], view["seen_seq"]) == (
        LONG_AGO + 1,
        LONG_AGO + 2,
        len(events),
    )
    observer.store.prune(86_400)
    await observer.restart()
    assert [each["id"] for each in (await observer.sealed("sessions"))["sessions"]] == [transcript.id]


async def test_subagents_of_older_versions_are_nested_and_counted(observer, new):
    new("agent-beside").user("Brief", isSidechain=True).reply(say("From beside"), isSidechain=True)
    transcript = new().user("Delegate").call(use("Task", prompt="Brief"), "Done", {"agentId": "beside"})
    transcript.call(use("Task"), "Done", {"agentId": "gone", "totalToolUseCount": 7, "totalTokens": 900})
    transcript.user("Inline brief", isSidechain=True, parentUuid=None).reply(
        say("From inside"), isSidechain=True
    )
    view, events = await opened(observer, transcript)
    assert [event["text"]["text"] for event in events if event["type"] == "prompt"] == ["Delegate"]
    said = {event["text"]: event["subagent"] for event in events if event["type"] == "text"}
    assert (said["From beside"], bool(said["From inside"])) == ("beside", True)
    totals = [(e["subagent"], e["calls"], e["tokens"]) for e in events if e["type"] == "subagent_progress"]
    assert totals == [("beside", 0, 1050), ("gone", 7, 900)]
    assert (view["usage"]["tokens"]["input"], view["usage"]["cost_incomplete"]) == (4000, True)


async def test_a_subagent_works_between_its_call_and_that_calls_result(observer, new):
    new("agent-helper").user("Brief", isSidechain=True).reply(say("Found it"), isSidechain=True)
    transcript = new().user("Delegate").call(use("Task", prompt="Brief"), "Done", {"agentId": "helper"})
    _, events = await opened(observer, transcript)
    told = [each for each in events if each["type"] in ("tool_call", "subagent", "text", "tool_result")]
    order = [each.get("status", each["type"]) for each in told]
    assert order == ["tool_call", "started", "text", "finished", "ok"]


async def test_refusals_errors_and_a_call_that_never_ended(observer, new):
    refusal = "The user doesn't want to proceed with this tool use. Their reason for the rejection: no"
    transcript = new().user("Go").call(bash("npm i"), refusal, is_error=True)
    transcript.call(
        bash("x"), "<tool_use_error>Bad</tool_use_error>\n<system-reminder>y</system-reminder>", is_error=True
    )
    transcript.call(
        use("TodoWrite", todos=[{"content": "Lint", "status": "pending"}]), "Noted", {"newTodos": []}
    )
    transcript.add(
        "assistant", isApiErrorMessage=True, message={"model": "<synthetic>", "content": "Overloaded"}
    )
    view, events = await opened(observer, transcript.reply({**bash("sleep 9"), "id": "last"}))
    results = [
        (event["status"], event["output"]["text"]) for event in events if event["type"] == "tool_result"
    ]
    assert results == [("denied", ""), ("error", "Bad"), ("ok", "")]
    assert [event["text"]["text"] for event in events if event["type"] == "prompt"] == ["Go", "no"]
    assert [event["text"] for event in events if event["type"] == "notice"] == ["Overloaded"]
    assert [event["summary"] for event in events if event["type"] == "tool_call"][-1] == "sleep 9"
    assert [todo["text"] for todo in view["todos"]] == ["Lint"]


async def test_a_resume_at_an_earlier_reply_is_a_rewind(observer, new):
    transcript = new().user("One").reply(say("1"))
    reply = transcript.last
    transcript.add("system", subtype="turn_duration").user("Two").reply(say("2")).user("Three")
    _, events = await opened(observer, transcript.user("Two again", parentUuid=reply))
    [marker] = [event for event in events if event["type"] == "marker"]
    assert (marker["text"], events[marker["dropped_from"] - 1]["text"]["text"]) == (
        "Rewound by 2 prompts",
        "Two",
    )


async def test_the_command_line_pages_searches_and_takes_a_short_id(laptop):
    for number in range(105):
        Transcript(laptop.home, laptop.project, f"{number:03}-session", LONG_AGO + number).user(
            f"Task {number}"
        )
    old = Transcript(laptop.home, laptop.project, "abcdef", 1000).user("Paint it")
    old.call(bash("make"), "\x1b[31mred\x1b[0m")
    first = await laptop.pulse("past")
    assert (len(first.out.splitlines()), "6 older" in first.err) == (101, True)
    assert len((await laptop.pulse("past", "--page", 2, "--json")).json) == 6
    assert "no page 3" in (await laptop.pulse("past", "--page", 3)).out
    assert len((await laptop.pulse("past", "--all", "--json")).json) == 106
    assert [each["id"] for each in (await laptop.pulse("past", "paint", "--json")).json] == ["abcdef"]
    assert (await laptop.pulse("log", "abc")).out == "> Paint it\n* Bash: make\n  ok  red\n"
    assert "could be any of" in (await laptop.pulse("log", "00", check=False)).err


async def test_a_device_can_tell_that_a_deleted_session_was_read_again(observer, new):
    transcript = new().user("Fix it")
    first, _ = await opened(observer, transcript)
    await observer.sealed("delete", session=transcript.id)
    await observer.wait(1)
    second, _ = await opened(observer, transcript)
    assert (first["started_at"], first["created_at"] < second["created_at"]) == (second["started_at"], True)
