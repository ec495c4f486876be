"""Forking and rewinding a conversation of the real Claude Code."""

import json

import pytest

from support.desk import Terminal
from support.model import bash, say
from support.story import replies, turns_ended
from support.waiting import until


def story(laptop, session):
    """Its prompts and markers."""
    told = (event for event in laptop.events(session) if event["type"] in ("prompt", "marker"))
    return [event.get("kind") or event["text"]["text"] for event in told]


def last_heard(model):
    return [text for text in model.prompts() if text in ("one", "two", "three", "other", "more")]


@pytest.fixture
async def parent(laptop, model):
    for prompt in ("one", "two", "three", "other"):
        model.script(prompt, [say("Looking."), bash("ls")], say(f"After {prompt}."))
    session = (await laptop.pulse("run", "--model", "sonnet", "one")).out.split()[0]
    for prompt in ("two", "three"):
        await laptop.pulse("run", "--resume", session, prompt)
    return session


async def test_a_fork_shows_its_parents_turns_first_and_pays_only_for_its_own(laptop, model, parent):
    def view(session):
        return laptop.client.command("session", session=session)

    spent = view(parent)["usage"]["cost_usd"]
    for back, kept in ((0, ["one", "two", "three"]), (2, ["one"])):
        fork = (await laptop.pulse("fork", parent[:8], "other", "--back", back)).out.strip()
        assert await turns_ended(laptop, 1, fork) == ["done"]
        assert last_heard(model) == [*kept, "other"]
        assert story(laptop, fork) == [*kept, "forked", "other"]
        assert replies(laptop, fork)[1::2] == [f"After {prompt}." for prompt in (*kept, "other")]
        assert view(fork)["usage"]["cost_usd"] == pytest.approx(spent / 3)
        assert (view(fork)["config"]["model"], view(fork)["queue"]) == ("sonnet", [])
    await laptop.pulse("run", "--resume", fork, "--max-turns", 9, "more")
    assert last_heard(model) == ["one", "other", "more"]
    await laptop.pulse("run", "--resume", parent, "more")
    assert last_heard(model) == story(laptop, parent) == ["one", "two", "three", "more"]


async def test_a_fork_that_begins_with_a_command_is_marked_and_is_a_parent_in_turn(laptop, model):
    parent = (await laptop.pulse("run", "one")).out.split()[0]
    await laptop.pulse("run", "--resume", parent, "/context")
    for command, markers in (("/rename Mine", []), ("/compact", ["compacted"])):
        fork = (await laptop.pulse("fork", parent, command)).out.strip()
        await turns_ended(laptop, 1, fork)
        assert story(laptop, fork) == ["one", "/context", "forked", command, *markers]
    second = (await laptop.pulse("fork", fork, "other")).out.strip()
    await turns_ended(laptop, 1, second)
    assert laptop.events(second, "marker")[-1]["text"] == f"Forked from session {fork[:8]}"

    await laptop.pulse("run", "--resume", parent, "/vim")
    assert story(laptop, parent) == ["one", "/context", "/vim"]
    assert all(prompt["message"] for prompt in laptop.events(parent, "prompt"))


async def test_a_rewind_drops_the_later_turns_for_good(laptop, model, parent):
    ran = await laptop.pulse("rewind", parent, "other", "--back", 3, check=False)
    assert "can go back by 2 prompts" in ran.err
    await laptop.pulse("rewind", parent, "other", "--back", 2)
    await turns_ended(laptop, 4)
    assert last_heard(model) == ["one", "other"]
    assert [marker["text"] for marker in laptop.events(kind="marker")] == ["Rewound by 2 prompts"]
    assert (
        "2 prompts ---\n> [delivered, from the command line] other" in (await laptop.pulse("log", parent)).out
    )
    await laptop.pulse("run", "--resume", parent, "--max-turns", 9, "more")
    assert last_heard(model) == ["one", "other", "more"]
    plan = laptop.client.command("plan_fork", session=parent)
    assert [prompt["text"] for prompt in plan["prompts"]] == ["more", "other"]

    await laptop.pulse("run", "--resume", parent, "/compact")
    assert "other" not in json.dumps(laptop.client.command("plan_fork", session=parent))


async def test_a_session_at_the_desk_can_be_forked_but_not_rewound(laptop, model):
    async with Terminal(laptop, "claude") as desk:
        for count, prompt in enumerate(("one", "two"), 1):
            await desk.prompt(prompt)
            await turns_ended(laptop, count)
        parent = laptop.sessions()[0]["id"]
        await until(lambda: laptop.client.command("plan_fork", session=parent)["prompts"])
        assert "open at the desk" in (await laptop.pulse("rewind", parent, "other", check=False)).err
        fork = (await laptop.pulse("fork", parent, "other", "--back", 1)).out.strip()
        await turns_ended(laptop, 1, fork)
        assert story(laptop, fork) == ["one", "forked", "other"]
        assert desk.child.isalive()
