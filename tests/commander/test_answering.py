"""A card cannot be taken for another, and nothing that is written or tapped on it is lost in silence."""

import re
import time

from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    confirmed,
    connection,
    fully_loaded,
    open_session,
    open_tab,
    sessions,
)
from support.folders import sh
from support.model import bash

QUESTION = {"question": "Which store?", "options": [{"label": "SQLite"}, {"label": "Redis"}]}


def note_box(page):
    return page.get_by_role("textbox", name="Note")


async def test_namesakes_are_told_apart_by_session_folder_and_branch(page, laptop, model):
    for owner, branch in (("acme", "main"), ("beta", "hotfix")):
        folder = laptop.project / owner / "app"
        folder.mkdir(parents=True)
        sh(folder, f"git init -qb {branch}; git commit -qm Start --allow-empty")
        task = f"Release for {owner.title()}"
        model.script(task, bash("git push --force"))
        laptop.claude(task, "--permission-mode", "manual", cwd=folder)
        await expect(card(page, task)).to_contain_text(f"{owner}/app {branch}")
        await expect(sessions(page).filter(has_text=f"{owner}/app")).to_have_count(1)


async def test_drafts_outlive_a_look_elsewhere_and_a_reload_but_not_their_card(page, agent):
    asked = await agent.ask(
        "AskUserQuestion", questions=[QUESTION, {**QUESTION, "question": "And for tests?"}]
    )
    own = page.get_by_role("group", name="And for tests?").get_by_role("textbox")
    await page.get_by_role("radio", name="Redis").first.check()
    await own.fill("In memory")
    await button(page, "Add a note").click()
    await note_box(page).fill("Keep it small")

    await open_session(page)
    await open_tab(page, "Files")
    await open_tab(page, "Chat")
    await page.reload()
    await expect(page.get_by_role("radio", name="Redis").first).to_be_checked()
    await expect(own).to_have_value("In memory")
    await expect(note_box(page)).to_have_value("Keep it small")
    await expect(note_box(page)).not_to_be_focused()

    await button(page, "Answer").click()
    answers = (await asked.decision())["updatedInput"]["answers"]
    assert answers == {"Which store?": "Redis", "And for tests?": "In memory"}
    await agent.finish(asked)
    await confirmed(page, "Answered")
    assert not [key for key in await page.evaluate("Object.keys(localStorage)") if "/card/" in key]


async def test_a_review_of_several_gives_each_reason_and_approves_only_what_is_ticked(page, agent, laptop):
    commands = ("npm test", "git push origin main", "make docs", "npm run lint")
    tests, push, docs, noted = [await agent.ask("Bash", command=each) for each in commands]
    await button(card(page, "lint"), "Add a note").click()
    await note_box(page).fill("Not yet")
    await button(page, "Review 3 together").click()
    calls = page.get_by_role("list", name="Calls").get_by_role("listitem")
    await expect(calls).to_contain_text([each["reason"] for each in laptop.pending()[:3]])
    await calls.filter(has_text="git push").get_by_role("checkbox").uncheck()
    await expect(button(page, "Approve 2 of 3")).to_be_enabled()

    await agent.finish(docs)
    await expect(calls.last).to_contain_text("No longer waiting")
    await audit(page)
    await button(page, "Approve 1 of 3").click()
    assert (await tests.decision())["behavior"] == "allow"
    await agent.finish(tests)
    await expect(card(page)).to_have_count(2)
    assert not push.hook.done() and not noted.hook.done()


async def answer_offline_long_ago(page, laptop):
    """The phone's clock is put back for the tap, so that the laptop too finds the answer old."""
    await expect(card(page)).to_be_visible()
    await fully_loaded(page)
    await laptop.begin_outage()
    await expect(connection(page)).to_contain_text("Last seen")
    await page.clock.set_system_time(time.time() - 400)
    await button(page, "Approve").click()
    await expect(card(page)).to_contain_text(re.compile(r"Sending approval.*Expires in (5:00|4:\d\d)"))
    await page.clock.set_system_time(time.time())
    await expect(card(page)).to_contain_text("Your approval expired")


async def test_an_offline_answer_says_when_it_expires_and_that_it_has(page, agent, laptop):
    asked = await agent.ask("Bash", command="npm test")
    await answer_offline_long_ago(page, laptop)
    await laptop.up()
    await expect(card(page)).to_contain_text("Your last answer was not applied. This took too long")
    await page.reload()
    await expect(card(page)).to_contain_text("Your last answer was not applied")
    assert not asked.hook.done()

    await button(page, "Approve").click()
    assert (await asked.decision())["behavior"] == "allow"


async def test_an_answer_that_has_expired_can_be_replaced_while_still_offline(page, agent, laptop):
    asked = await agent.ask("Bash", command="npm test")
    await answer_offline_long_ago(page, laptop)
    await button(page, "Deny").click()
    await expect(card(page)).to_contain_text("Sending denial")
    await laptop.up()
    assert (await asked.decision())["behavior"] == "deny"
    await expect(page.get_by_role("log")).not_to_contain_text("not applied")
