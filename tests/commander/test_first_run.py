"""From a pairing link to a notification that opens its session."""

from playwright.async_api import expect

from support.browser import (
    IPHONE,
    PHONE,
    audit,
    button,
    confirmed,
    connection,
    conversation,
    lock_screen,
    open_start_page,
)
from support.hook_player import HookPlayer
from support.push_service import ALLOWED
from support.tray import Tray

# Chromium cannot emulate a display mode.
AS_INSTALLED = """{
    const match = matchMedia;
    window.matchMedia = (query) => (query.includes("standalone") ? { matches: true } : match(query));
}"""


async def iphone(browser, *scripts):
    context = await browser.new_context(
        **PHONE,
        user_agent=IPHONE,
        reduced_motion="reduce",
        permissions=["notifications", "clipboard-read", "clipboard-write"],
    )
    for script in scripts:
        await context.add_init_script(script)
    return await context.new_page()


async def test_an_iphone_installs_pairs_and_is_notified(browser, scratch, service):
    await scratch.up(env=ALLOWED)
    await scratch.pulse("away")
    link = scratch.link()
    safari = await iphone(browser)
    await safari.goto(link)
    await expect(safari.get_by_text("Add to Home Screen")).to_be_visible()
    await button(safari, "Copy the link").click()
    await confirmed(safari, "Copied")
    assert await safari.evaluate("navigator.clipboard.readText()") == link
    devtools = await safari.context.new_cdp_session(safari)
    start = (await devtools.send("Page.getAppManifest"))["manifest"]["startUrl"]
    assert (start, scratch.client.request("GET", "/api/devices")) == (link, [])

    app = await iphone(browser, AS_INSTALLED)
    await app.goto(start)
    offer = app.get_by_role("region", name="Notifications")
    await expect(offer).to_contain_text("Notifications are off")
    await audit(app)
    tray = await Tray(app, service).connect()
    await button(offer, "Turn on").click()
    await confirmed(app, "Notifications are on")
    await expect(offer).to_be_hidden()

    agent = await HookPlayer(scratch).prompt("Tidy the project")
    await agent.fire("Stop", last_assistant_message="All tidy.")
    await tray.deliver("All tidy.")
    await tray.tap("All tidy.")
    await expect(conversation(app)).to_be_attached()

    # With the app closed, iOS ignores the address that the worker asks for, and opens the app at its start.
    await open_start_page(app)
    await tray.deliver("All tidy.")
    await app.goto("about:blank")
    await tray.tap("All tidy.")
    await app.goto(start)
    await expect(app.get_by_role("heading", level=1)).to_have_text("Tidy the project")


async def test_notifications_that_are_off_or_have_lapsed_are_one_tap_from_on(new_phone, scratch, service):
    await scratch.up(env=ALLOWED)
    page = await new_phone(scratch, permissions=["notifications"])
    await Tray(page, service).connect()
    offer = page.get_by_role("region", name="Notifications")
    await button(offer, "Not now").click()
    await page.reload()
    await expect(page.get_by_text("Notifications are off.")).to_be_visible()
    await expect(offer).to_be_hidden()
    await button(page, "Turn on").click()
    await confirmed(page, "Notifications are on")

    await lock_screen(page)
    service.status = 410
    assert (await scratch.pulse("test-push", check=False)).code == 1
    await lock_screen(page, False)
    await expect(offer).to_contain_text("Notifications have lapsed")
    await button(offer, "Turn on").click()
    await expect(offer).to_be_hidden()
    assert await page.evaluate("'unsubscribed' in localStorage")
    service.status = 201
    await scratch.pulse("test-push")
    assert [push["kind"] for push in service.pushes] == ["test"]

    await page.context.clear_permissions()
    await page.reload()
    await expect(connection(page)).to_contain_text("Connected")
    await expect(offer).to_contain_text("Notifications have lapsed")
