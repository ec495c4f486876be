"""Every screen, at every size, from the demo."""

import pytest
from commander.changes import close, end_turn, open_files, pick, rows, run, sheet
from commander.gestures import swipe
from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    confirmed,
    conversation,
    open_session,
    open_start_page,
    open_tab,
    sessions,
)
from support.folders import sh
from support.hook_player import HookPlayer

SIZES = {
    "small": {"viewport": {"width": 320, "height": 568}, "color_scheme": "light"},
    "large text": {"viewport": {"width": 320, "height": 568}, "color_scheme": "dark", "text_px": 24},
    "phone": {"viewport": {"width": 390, "height": 844}, "color_scheme": "dark"},
    "landscape": {"viewport": {"width": 844, "height": 390}, "color_scheme": "light"},
    "desktop": {
        "viewport": {"width": 1280, "height": 800},
        "color_scheme": "dark",
        "is_mobile": False,
        "has_touch": False,
    },
}


@pytest.mark.parametrize("size", SIZES)
async def test_the_demo_from_end_to_end(new_phone, laptop, size):
    page = await new_phone(laptop, reduced_motion="reduce", **SIZES[size])
    await laptop.spawn(laptop.program, "demo", "--fast")
    await page.get_by_role("radio").first.check()
    await expect(sessions(page).first).to_contain_text("rate-limit")
    await audit(page)
    await sessions(page).filter(has_text="a terminal").click()
    await open_tab(page, "Terminal")
    await expect(page.get_by_text("watching tests, run 1")).to_be_visible()
    await audit(page)
    await page.goto(f"{laptop.url}/#/")
    await page.get_by_role("radio").first.check()
    await button(page, "Answer").click()
    await expect(card(page).get_by_role("listitem")).to_have_count(3)
    await button(page, "Approve").click()

    edit = card(page, "const guard")
    await expect(button(edit, "Approve")).to_be_enabled()
    if size == "small":
        for needed in (edit.locator("[data-kind=added]").last, button(edit, "Approve")):
            await expect(needed).to_be_in_viewport(ratio=1)
    await audit(page)
    if size == "desktop":
        await page.keyboard.press("j")
        await page.keyboard.press("a")
    else:
        await swipe(edit, 150 if page.viewport_size["width"] < 390 else 185)
    await expect(card(page, "npm test")).to_be_visible()

    await open_session(page, "rate limiting")
    await button(card(page, "npm test"), "Approve").click()
    await button(card(page, "2 exist nowhere else"), "Approve").click()
    await expect(button(page, "Yes, run it")).to_be_enabled()
    await audit(page)
    await button(page, "Yes, run it").click()
    await expect(page.get_by_role("region", name="Task done")).to_be_in_viewport()
    await expect(page.get_by_role("progressbar", include_hidden=True)).to_have_attribute("value", "5")

    await button(page, "Search").click()
    await page.get_by_role("searchbox", name="Search for").fill("function listBeacons")
    await expect(page.get_by_role("list", name="Results").get_by_role("button")).to_have_count(1)
    await audit(page)
    await page.get_by_role("list", name="Results").get_by_role("button").click()
    nested = conversation(page).locator("[data-depth='1']").filter(has_text="beacons.ts")
    await expect(nested).to_contain_text("export function listBeacons")
    await audit(page)

    await open_tab(page, "Files")
    await button(page, "Time travel").click()
    await expect(page.get_by_role("button", name="created rateLimit.ts")).to_be_visible()
    await audit(page)
    await open_tab(page, "Config")
    await expect(page.get_by_label("Gate")).to_be_visible()
    await audit(page)
    await page.goto(f"{laptop.url}/#/settings")
    await expect(button(page, "Unpair")).to_be_visible()
    await audit(page)


@pytest.mark.parametrize("size", ["small", "large text"])
async def test_the_screens_that_the_demo_does_not_reach(new_phone, laptop, size):
    sh(laptop.project, "seq 30 > a.txt; seq 9 > b.txt; git init -q; git add .; git commit -qm Start")
    page = await new_phone(laptop, reduced_motion="reduce", **SIZES[size])
    agent = await HookPlayer(laptop).prompt("Tidy the project")
    await run(agent, "sed -i 3d a.txt; rm b.txt")
    await end_turn(agent)
    laptop.client.command("gate", level="risky")

    async def see(what):
        await expect(what).to_be_visible()
        await audit(page)

    await open_session(page)
    await see(button(page, "Review"))
    await button(page, "Review").click()
    await see(rows(page, "Changed files").first)
    await pick(page, "a.txt")
    await sheet(page).locator(".commentable").first.click()
    await see(page.get_by_role("textbox", name="Comment on line"))
    for _ in range(2):
        await close(page)
    await button(page, "Undo").click()
    await see(button(page, "Undo 2 files"))
    await close(page)
    await open_files(page, "Project")
    await see(page.get_by_role("button", name="a.txt"))

    await open_start_page(page)
    await agent.prompt("Go on")
    first, _ = [await agent.ask("Bash", command=each) for each in ("npm test", "git push origin main")]
    await button(page, "Review 2 together").click()
    await see(button(page, "Approve 2 of 2"))
    await close(page)
    for name in ("Add a note", "More"):
        await button(card(page).first, name).click()
    await button(page, "Always allow").scroll_into_view_if_needed()
    await see(button(page, "Always allow"))
    await button(page, "Always allow").click()
    await first.decision()
    await agent.finish(first)
    await confirmed(page, "Approved")

    pages = {"new": "Side by side", "audit": "npm test", "rules": "No rules", "pair": "Scan the code"}
    for place, words in pages.items():
        await page.goto(f"{laptop.url}/#/{place}")
        await see(page.get_by_role("main").get_by_text(words))


async def test_keyboard_shortcuts_act_only_on_the_focused_card(new_phone, laptop, agent):
    page = await new_phone(laptop, **SIZES["desktop"])
    first, second = [await agent.ask("Bash", command=command) for command in ("npm test", "make docs")]
    await expect(button(card(page, "make docs"), "Deny")).to_be_enabled()
    for key in "ajjd":
        await page.keyboard.press(key)
    assert (await second.decision())["behavior"] == "deny"
    assert not first.hook.done()

    await open_session(page)
    await page.keyboard.press("/")
    await page.keyboard.type("Stand")
    await expect(page.get_by_role("searchbox", name="Search for")).to_have_value("Stand")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await page.keyboard.press("Shift+S")
    await confirmed(page, "Stopp")
    assert (await first.decision())["behavior"] == "deny"
