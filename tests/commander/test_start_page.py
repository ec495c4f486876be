"""The start page sorts, finds and archives sessions."""

import asyncio
import re

from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    confirmed,
    open_session,
    open_start_page,
    section,
    sessions,
)
from support.hook_player import SocketHookPlayer
from support.model import say
from support.waiting import until


async def finished(laptop, name, title, reply="All done.", folder="project"):
    agent, cwd = SocketHookPlayer(laptop, name), laptop.root / folder
    cwd.mkdir(exist_ok=True)
    await agent.fire("UserPromptSubmit", prompt=title, cwd=str(cwd))
    await agent.fire("Stop", last_assistant_message=reply, cwd=str(cwd))
    await until(lambda: laptop.events(name, "turn_end"))
    return agent


def headings(page):
    return page.get_by_role("main").get_by_role("heading", level=2)


async def test_the_morning_is_sorted_by_what_needs_the_user(new_phone, scratch, model):
    laptop = scratch
    await laptop.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    page = await new_phone(laptop, reduced_motion="reduce")
    model.script("Name this commit", say("Fix a typo"))
    await asyncio.gather(*(laptop.claude("Name this commit") for _ in range(2)))
    await finished(laptop, "read", "Bump the version")
    laptop.client.command("seen", sessions={"read": 1000})
    await SocketHookPlayer(laptop, "busy").prompt("Port the parser")
    await finished(
        laptop, "done", "Add rate limiting", "The limiter is in, and all 212 tests pass on both backends."
    )
    broken = await SocketHookPlayer(laptop, "broken").prompt("Migrate the database")
    await broken.fire("StopFailure", error="server_error", last_assistant_message="API Error: 500")
    stuck = await SocketHookPlayer(laptop, "stuck").prompt("Clean the build")
    await laptop.gate("rm -rf build", "stuck")
    await stuck.fire("Stop", last_assistant_message="I could not remove the old build.")
    await laptop.session_in("blocked")
    await laptop.spawn(laptop.program, "demo", "--fast")

    await expect(card(page, "Question")).to_contain_text("Waiting <1 min")
    await expect(headings(page)).to_contain_text(
        ["Needs you", "Blocked", "Failed", "Ready to review", "Working", "Earlier"]
    )
    await expect(section(page, "Blocked")).to_have_text(
        [re.compile("Clean the build.*claude · pulse-.*/project.*could not remove.*Expired: rm -rf build")]
    )
    await expect(section(page, "Failed")).to_contain_text(["Migrate the database"])
    await expect(section(page, "Ready to review").last).to_contain_text(re.compile("212 tests pass.*Done"))
    await expect(page).to_have_title("(2) Pulse")
    await expect(sessions(page).filter(has_text="Name this commit")).to_have_count(0)
    await audit(page)
    await button(page, "2 helper runs").click()
    await expect(section(page, "Helper runs")).to_contain_text(["Fix a typo"] * 2)

    await open_session(page, "212 tests pass")
    await expect(page.get_by_role("link", name="Start page, 2 waiting")).to_be_visible()
    await until(
        lambda: (done := laptop.client.command("session", session="done"))["seen_seq"] == done["last_seq"]
    )
    await open_start_page(page)
    await expect(section(page, "Earlier").filter(has_text="212 tests pass")).to_be_visible()


async def test_sessions_are_searched_and_grouped_by_project(new_phone, laptop, agent):
    await finished(laptop, "a", "Fix the checkout", "The cart keeps its coupons now.", "shop")
    await finished(laptop, "b", "Write the post", "A draft is ready.", "blog")
    page = await new_phone(laptop, reduced_motion="reduce")
    await agent.ask("Bash", command="npm test")
    search = page.get_by_role("searchbox", name="Find a session")

    await search.fill("COUPONS shop")
    await expect(sessions(page)).to_contain_text(["Fix the checkout"])
    await expect(sessions(page)).to_have_count(1)
    await audit(page)
    await open_session(page)
    await open_start_page(page)
    await expect(search).to_have_value("COUPONS shop")
    await search.fill("coupons blog")
    await expect(page.get_by_text("No session matches")).to_be_visible()
    await page.get_by_role("button", name="1 waiting for you").click()
    await expect(card(page, "npm test")).to_be_visible()

    await button(page, "Group by project").click()
    await page.reload()
    await expect(headings(page)).to_have_text(
        ["Needs you 1", *(f"{laptop.root.name}/{name} 1" for name in ("project", "blog", "shop"))]
    )
    await audit(page)


async def test_sessions_are_archived_singly_or_all_that_were_reviewed_and_come_back(new_phone, laptop):
    agents = [await finished(laptop, f"s{number}", f"Task {number}.") for number in range(4)]
    laptop.client.command("seen", sessions={"s0": 1000, "s1": 1000})
    page = await new_phone(laptop, reduced_motion="reduce")

    await button(page, "Archive 2 reviewed").click()
    await confirmed(page, "Archived 2 sessions")
    await button(section(page, "Ready to review").filter(has_text="Task 2."), "Archive").click()
    await expect(sessions(page)).to_have_text([re.compile("Task 3.")])
    await button(page, "Archived 3").click()
    await audit(page)

    await button(section(page, "Archived").filter(has_text="Task 0."), "Restore").click()
    await expect(section(page, "Earlier")).to_contain_text(["Task 0."])
    await agents[1].prompt("More")
    await expect(section(page, "Working")).to_contain_text(["Task 1."])
    await expect(section(page, "Archived")).to_have_text([re.compile("Task 2.")])


async def test_stop_all_counts_only_the_sessions_at_work(page, laptop, agent):
    await finished(laptop, "idle", "Rest")
    await expect(section(page, "Ready to review")).to_have_count(1)
    await expect(button(page, "Emergency stop")).to_have_attribute("title", "Stops 1 session at work")
    await button(page, "Emergency stop").click()
    await confirmed(page, re.compile(r"Stopp\w+ 1 session"))
    await expect(sessions(page).filter(has_text="Rest")).to_contain_text("Done")
