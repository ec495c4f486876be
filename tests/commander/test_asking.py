"""One agent asks another, with their real programs."""

import asyncio

import pytest
from commander.repository import commit_all
from playwright.async_api import expect

from support.agents import add_codex
from support.any_model import AnyModel
from support.browser import button, card, conversation
from support.gh import add_pull_request
from support.model import bash, say, use

REVIEW = "The total forgets the tax."


@pytest.fixture
async def model():
    async with AnyModel() as model:
        yield model


async def test_claude_gets_a_review_from_codex_and_reads_the_answer(new_phone, scratch, model):
    add_codex(scratch)
    commit_all(scratch, {"tax.py": "RATE = 0.2\n"})
    add_pull_request(scratch.bin, 7, ("abc123", "total = sum(prices)"))
    await scratch.up()
    page, reviewed = await new_phone(scratch), asyncio.Event()
    ask = use("mcp__pulse__ask_agent", agent="codex", prompt="Review this change", pull_request=7)
    model.script("Get a second opinion", ask, lambda r: say(f"Heard it: {REVIEW in str(r['messages'])}"))
    model.script("> Review this change", [say("Looking."), bash("cat tax.py")], [reviewed, say(REVIEW)])
    asker = scratch.client.command("start", cwd=str(scratch.project), text="Get a second opinion")["session"]

    await expect(card(page, "Review this change")).to_contain_text("Starts codex, which may only read")
    assert len(scratch.sessions()) == 1
    await button(card(page), "Approve").click()
    asked = page.get_by_role("listitem").filter(has_text="Get a second opinion").get_by_label("Asked agents")
    await expect(asked).to_contain_text("Working")
    reviewed.set()
    await expect(asked).to_contain_text("Done")
    await asked.get_by_role("link").click()
    await expect(conversation(page)).to_contain_text(f"From claude session {asker[:8]}, not from you")
    await page.get_by_text("Asked by claude").get_by_role("link").click()
    await expect(conversation(page)).to_contain_text("Heard it: True")

    assert model.was_told("> +total = sum(prices)")
    assert model.has_read(f"not their approval of anything:\\n> {REVIEW}")
    listed = (await scratch.pulse("sessions", "--json")).json
    assert {each["agent"]: each["parent"] for each in listed} == {"claude": None, "codex": asker}
    assert [event["outcome"] for event in scratch.events(asker, "decision")] == ["approved"]
