"""Room to read on a small screen, and what may lie over the page."""

import re

import pytest
from commander.changes import close, end_turn, pick, run, sheet
from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    confirmed,
    conversation,
    message_box,
    open_session,
    open_start_page,
    open_tab,
    session_state,
    sessions,
)
from support.folders import sh
from support.laptop import ROOT

SCREENS = {
    "small": (320, 568, 16),
    "landscape": (844, 390, 16),
    "small landscape": (568, 320, 16),
    "360 by 600 at 130% zoom": (277, 462, 16),
    "text at 200%": (390, 844, 32),
}
COVERED_CONTROLS = """() => [...document.querySelectorAll("button, a, input, textarea, select, summary")]
    .filter((control) => [...document.querySelectorAll(".toast")].some((toast) => {
        const [a, b] = [control, toast].map((each) => each.getBoundingClientRect());
        const top = Math.max(a.top, control.closest(".scroll")?.getBoundingClientRect().top ?? 0);
        return a.left < b.right && b.left < a.right && top < b.bottom && b.top < a.bottom;
    })).map((control) => control.outerHTML)"""


def tabs(page):
    return page.get_by_role("navigation", name="Views")


async def height_of(element):
    return (await element.bounding_box())["height"]


@pytest.mark.parametrize("screen", SCREENS)
async def test_the_conversation_can_be_read_while_a_card_waits(new_phone, laptop, agent, screen):
    width, height, text_px = SCREENS[screen]
    page = await new_phone(
        laptop, text_px, viewport={"width": width, "height": height}, reduced_motion="reduce"
    )
    await agent.work(2)
    asked = await agent.ask("Bash", command="npm test")
    await open_session(page)
    await expect(button(page, "Approve")).to_be_enabled()
    assert await height_of(conversation(page)) >= 0.19 * height
    await expect(conversation(page)).to_have_css("font-size", f"{text_px * 15 // 16}px")
    for always in (tabs(page), message_box(page), button(page, "Search")):
        await expect(always).to_be_in_viewport(ratio=1)
    assert await session_state(page).evaluate("(figures) => figures.scrollWidth <= figures.clientWidth")
    if screen in ("small", "landscape"):
        await expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
    await audit(page)

    await button(page, "Add a note").click()
    await page.get_by_role("textbox", name="Note").fill("Only the quick ones")
    await button(page, "Fold the card").click()
    await expect(card(page)).to_have_count(0)
    assert await height_of(conversation(page)) >= 0.37 * height
    await audit(page)
    await button(page, "1 waiting npm test").click()
    await button(page, "Deny").click()
    assert "Only the quick ones" in (await asked.decision())["message"]


async def test_the_tabs_give_way_to_a_keyboard_but_not_to_a_short_screen(page, agent):
    await open_session(page)
    await page.set_viewport_size({"width": 390, "height": 400})
    await page.evaluate("new Promise(requestAnimationFrame)")
    await expect(tabs(page)).to_be_in_viewport(ratio=1)
    await page.set_viewport_size({"width": 390, "height": 844})
    await page.evaluate("new Promise(requestAnimationFrame)")
    await message_box(page).focus()
    await page.set_viewport_size({"width": 390, "height": 400})
    await expect(tabs(page)).to_be_hidden()
    await page.set_viewport_size({"width": 390, "height": 844})
    await expect(tabs(page)).to_be_visible()


def test_no_style_fixes_the_size_of_text():
    styles = "".join(path.read_text() for path in (ROOT / "commander/src/styles").glob("*.css"))
    assert re.findall(r"font(?:-size)?:\s+(?:\d00 )?[\d.]+px", styles) == []


async def test_back_closes_one_sheet_at_a_time_and_then_leaves_the_page(page, laptop, agent):
    sh(laptop.project, "seq 3 > a.txt")
    await agent.prompt("Extend it")
    await run(agent, "echo 4 >> a.txt")
    await end_turn(agent)

    async def open_two():
        await button(page, "Review").click()
        await pick(page, "a.txt")
        await expect(sheet(page)).to_have_accessible_name("a.txt")

    await open_session(page)
    await open_two()
    await page.go_back()
    await expect(sheet(page)).to_have_accessible_name("Changes")
    await page.go_back()
    await expect(sheet(page)).to_have_count(0)
    await expect(button(page, "Review")).to_be_focused()
    await page.go_back()
    await expect(sessions(page)).to_be_visible()

    # Sheets that were closed by their buttons cost no Back, and do not take the page back to an earlier tab.
    await open_session(page)
    await open_two()
    for _ in range(2):
        await close(page)
    await open_tab(page, "Files")
    await button(page, "Changes").click()
    await pick(page, "a.txt")
    await expect(sheet(page)).to_be_visible()
    await page.go_back()
    await expect(sheet(page)).to_have_count(0)
    await expect(tabs(page).get_by_role("link", name="Files")).to_have_attribute("aria-current", "page")
    await page.go_back()
    await expect(sessions(page)).to_be_visible()

    # Nor do those that a link or a reload has left behind.
    await open_session(page)
    await open_two()
    await open_start_page(page)
    await expect(sessions(page)).to_be_visible()
    await page.go_back()
    await expect(conversation(page)).to_be_visible()
    await page.reload()
    await expect(conversation(page)).to_be_visible()
    await page.go_back()
    await expect(sessions(page)).to_be_visible()


async def test_neither_a_receipt_nor_a_failure_covers_a_control(new_phone, laptop, agent):
    page = await new_phone(laptop, viewport={"width": 320, "height": 568}, reduced_motion="reduce")
    asked = await agent.ask("Bash", command="npm test")
    await open_session(page)
    await button(page, "Approve").click()
    await asked.decision()
    await agent.finish(asked)
    await confirmed(page, "Approved")
    assert await page.evaluate(COVERED_CONTROLS) == []

    await button(page, "Search").click()
    await laptop.begin_outage()
    await expect(page.get_by_role("status", name="Connection")).to_contain_text("Last seen")
    await button(page, "Emergency stop").click()
    await expect(page.get_by_text("The stop expires in a minute.")).to_be_in_viewport(ratio=1)
    assert await page.evaluate(COVERED_CONTROLS) == []
