"""Pairing, and what the phone shows and does when the link fails."""

import json
import re

import segno
from playwright.async_api import expect

from support.browser import (
    PHONE,
    button,
    card,
    chromium,
    confirmed,
    connection,
    conversation,
    fully_loaded,
    notice_outage,
    open_session,
    paired_page,
    sessions,
)
from support.hook_player import HookPlayer
from support.laptop import Laptop


async def test_a_tap_during_an_outage_is_applied_once_even_after_a_reload(page, agent, laptop):
    asked = await agent.ask("Bash", command="npm test")
    await expect(card(page)).to_be_visible()
    await fully_loaded(page)
    await laptop.begin_outage()
    await button(page, "Approve").click()
    await expect(card(page)).to_contain_text("Sending approval")

    await page.reload()
    await expect(connection(page)).to_contain_text("Last seen")
    await expect(sessions(page)).to_contain_text("Last known")
    await expect(card(page)).to_contain_text("Sending approval")

    await laptop.up()
    assert (await asked.decision())["behavior"] == "allow"
    await agent.finish(asked)
    await confirmed(page, "Approved")
    assert len(laptop.events(kind="decision")) == 1


async def test_a_link_that_dies_silently_is_noticed_and_caught_up(new_phone, scratch, proxy):
    page = await new_phone(scratch)
    agent = await HookPlayer(scratch).prompt("Count")
    await agent.say("one")
    await open_session(page)
    await expect(conversation(page)).to_contain_text("one")

    await fully_loaded(page)
    proxy.go_silent()
    await agent.say("two")
    # A relay that has restarted holds no replay, so the rest must come from the journal.
    await scratch.kill("relay")
    await scratch.up()
    await agent.say("three")
    await agent.ask("Bash", command="npm test")
    await notice_outage(page)

    proxy.restore()
    await expect(card(page)).to_be_visible()
    await expect(conversation(page).locator(".prose")).to_have_text(["one", "two", "three"])
    await expect(connection(page)).to_contain_text("Connected")


async def test_two_machines_and_two_windows(page, agent, laptop):
    token = json.loads(laptop.paths.launch.read_text())["token"]
    async with Laptop() as second:
        await second.pulse("up", "--relay", laptop.url, env={"SIDECAR_AUTH_TOKEN": token})
        window = await page.context.new_page()
        await window.goto(f"{laptop.url}/#/pair")
        await window.get_by_role("textbox", name="Pairing link").fill(second.link())
        await button(window, "Pair").click()
        await expect(connection(page)).to_contain_text("2 machines")

        other = await HookPlayer(second).prompt("Write the docs")
        await expect(sessions(page).first).to_contain_text("Write the docs")
        here = await agent.ask("Bash", command="npm test")
        await expect(sessions(page).first).to_contain_text(re.compile("Tidy the project.*Needs you"))
        there = await other.ask("Bash", command="make docs")
        await expect(card(page)).to_contain_text(["npm test", "make docs"])

        await open_session(page, "Tidy the project")
        await open_session(window, "Write the docs")
        await button(window, "Deny").click()
        await button(page, "Approve").click()
        assert [(await asked.decision())["behavior"] for asked in (here, there)] == ["allow", "deny"]
        await expect(page.get_by_role("heading", level=1)).to_have_text("Tidy the project")


async def test_a_used_link_is_refused_and_a_revoked_phone_forgets(new_phone, laptop, agent, browser):
    link = laptop.link()
    page = await new_phone(laptop, link=link)
    assert "pair" not in page.url
    latecomer = await browser.new_page()
    await latecomer.goto(link)
    await expect(latecomer.get_by_role("alert")).to_contain_text("pulse pair")
    await latecomer.close()

    [revoked] = (await laptop.pulse("devices", "--json")).json
    other = await new_phone(laptop)
    await expect(sessions(page)).to_have_count(1)
    await laptop.pulse("name", "Studio")
    await expect(connection(page)).to_contain_text("Studio")
    await open_session(page)
    await page.get_by_role("textbox", name="Message").fill("A private draft")
    await page.go_back()
    assert "A private draft" in await page.evaluate("JSON.stringify(localStorage)")
    await laptop.pulse("devices", "revoke", "--", revoked["id"])
    await expect(page.get_by_text("Studio has revoked this device")).to_be_visible()
    assert "A private draft" not in await page.evaluate("JSON.stringify(localStorage)")
    await expect(connection(page)).to_have_text("No longer paired")
    await expect(sessions(page)).to_have_count(0)
    await agent.ask("Bash", command="npm test")
    await expect(card(other)).to_be_visible()

    await page.goto(laptop.link())
    await expect(card(page)).to_be_visible()


async def test_pairing_by_camera(laptop, tmp_path):
    rows = list(segno.make_qr(laptop.link()).matrix_iter(scale=8, border=8))
    side = len(rows)
    light = bytes(16 if dark else 235 for row in rows for dark in row)
    film = tmp_path / "code.y4m"
    film.write_bytes(
        b"YUV4MPEG2 W%d H%d F10:1 C420\nFRAME\n" % (side, side) + light + b"\x80" * (side**2 // 2)
    )
    async with chromium(
        "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"
    ) as browser:
        page = await browser.new_page(**PHONE, permissions=["camera"])
        await page.goto(laptop.url)
        await button(page, "Scan the code").click()
        await expect(connection(page)).to_contain_text("Connected")


async def test_it_works_on_a_page_that_is_not_a_secure_context(scratch):
    await scratch.up("--public-url", f"http://laptop.test:{scratch.port}")
    async with chromium("--host-resolver-rules=MAP laptop.test 127.0.0.1", "--no-proxy-server") as browser:
        page = await paired_page(browser, scratch)
        assert not await page.evaluate("isSecureContext")
        agent = await HookPlayer(scratch).prompt("Test it")
        await agent.say("Ready to test.")
        asked = await agent.ask("Bash", command="npm test")
        await open_session(page)
        await button(page, "Copy reply").click()
        await confirmed(page, "Copied")
        await button(page, "Add a note").click()
        await button(card(page), "Dictate").click()
        await confirmed(page, "needs HTTPS")
        await button(page, "Approve").click()
        assert (await asked.decision())["behavior"] == "allow"
