"""Steering a plain `claude` from the app, and taking it over."""

from playwright.async_api import expect

from support.browser import audit, button, card, confirmed, conversation, message_box, open_session
from support.desk import Terminal, Tmux
from support.model import bash, say, use
from support.story import turns_ended
from support.waiting import until

TAKE_OVER = "Take over on this phone"


async def test_a_desk_session_changes_mode_is_interrupted_and_is_taken_over(page, laptop, model):
    write = use("Write", file_path=str(laptop.project / "one"), content="x")
    model.script("work", write, bash("sleep 661", run_in_background=True), bash("sleep 662 | cat"))
    model.script("go on", say("Going on."))
    async with Terminal(laptop, "claude", "--permission-mode", "manual", "--allowedTools", "Bash") as desk:
        await desk.prompt("work")
        await open_session(page)
        await button(card(page), "More").click()
        await expect(button(page, TAKE_OVER)).to_be_hidden()
        await button(page, "Accept edits mode").click()
        await desk.shows("accept edits on")
        await until(lambda: laptop.processes("sleep 662"))
        await button(page, "Interrupt").click()
        assert await turns_ended(laptop, 1) == ["interrupted"]

        await message_box(page).fill("/compact")
        await button(page, "Send").click()
        await expect(page.get_by_text("/compact cannot run here").first).to_be_visible()

        await button(page, TAKE_OVER).click()
        sheet = page.get_by_role("dialog", name=TAKE_OVER)
        await expect(sheet).to_contain_text("It runs in Accept edits mode")
        await expect(sheet.get_by_role("listitem").last).to_have_text("A background job ends: sleep 661")
        await audit(page)
        await button(sheet, "Take over").click()
        await confirmed(page, "Taken over")
        await desk.exit_status()
    await message_box(page).fill("go on")
    await button(page, "Send").click()
    await expect(conversation(page)).to_contain_text("Going on.")
    await expect(button(page, TAKE_OVER)).to_be_hidden()


async def test_the_app_follows_a_terminal_through_clear(page, laptop, model):
    async with Tmux(laptop) as desk:
        await desk.run("claude")
        await desk.prompt("old topic")
        await turns_ended(laptop, 1)
        await open_session(page)
        old = page.url
        await message_box(page).fill("/clear")
        await button(page, "Send").click()
        await expect(page).not_to_have_url(old)
        new = page.url
        await message_box(page).fill("new topic")
        await button(page, "Send").click()
        await desk.shows("new topic")
        await expect(conversation(page)).to_contain_text("Done.")
        assert "old topic" not in model.prompts()

        await page.goto(old)
        await audit(page)
        await page.get_by_role("link", name="Open the new one").click()
        await expect(page).to_have_url(new)
