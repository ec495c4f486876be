"""Stopping sessions and changing settings."""

import asyncio

from playwright.async_api import expect

from support.browser import (
    button,
    card,
    confirmed,
    fully_loaded,
    open_session,
    open_start_page,
    open_tab,
    session_state,
    sessions,
)
from support.desk import Terminal
from support.hook_player import HookPlayer
from support.model import bash
from support.waiting import until


async def test_the_stop_acts_on_the_open_session_or_from_the_start_page_on_all(page, laptop, model):
    for name, seconds in (("First", 6001), ("Second", 6002)):
        model.script(name, bash(f"sleep {seconds} || true; sleep {seconds}"), bash("touch after"))
    runs = [laptop.claude(name, "--allowedTools", "Bash") for name in ("First", "Second")]
    await until(lambda: laptop.processes("sleep 6001") and laptop.processes("sleep 6002"))

    await button(page, "2 helper runs 2 running").click()
    await open_session(page, "First")
    await button(page, "Emergency stop").click()
    await runs[0]
    await expect(session_state(page)).to_contain_text("Stopped")
    assert not laptop.processes("sleep 6001")
    assert laptop.processes("sleep 6002")

    await page.get_by_role("link", name="Start page").click()
    await button(page, "Emergency stop").click()
    await runs[1]
    await expect(sessions(page)).to_contain_text(["Stopped", "Stopped"])
    assert not laptop.processes("sleep 6002")

    model.script("Third", bash("touch after"), bash("touch after"))
    run = laptop.claude("Third", "--permission-mode", "manual")
    await button(card(page), "More").click()
    await button(page, "Deny and stop").click()
    await run
    assert not (laptop.project / "after").exists()


async def test_a_second_stop_warns_before_it_closes_a_terminal_and_holds_up_no_other(page, laptop, model):
    model.script("think", [asyncio.Event()])
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("think")
        thinking = (await laptop.session_in("working"))["id"]
        await open_session(page)
        await button(page, "Emergency stop").click()
        await expect(session_state(page)).to_contain_text("Stopping")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        await button(page, "Emergency stop").click()
        await expect(page.get_by_role("dialog")).to_contain_text("closes the session in your terminal")
        await button(page, "Close").click()

        await open_start_page(page)
        other = await HookPlayer(laptop, "other").prompt("Tidy")
        asked = await other.ask("Bash", command="npm test")
        await expect(card(page)).to_be_visible()
        await button(page, "Emergency stop").click()
        assert (await asked.decision())["behavior"] == "deny"
        await other.fire("Stop")
        await laptop.session_in("stopped", "other")
        await laptop.session_in("stopping", thinking)
        assert desk.child.isalive()
        await button(page, "Stop and close it").click()
        await desk.exit_status()


async def test_settings_show_only_what_the_laptop_has_confirmed(new_phone, scratch, proxy):
    page = await new_phone(scratch)
    agent = await HookPlayer(scratch).prompt("Tidy")
    await open_session(page)
    await open_tab(page, "Config")
    reason = scratch.sessions()[0]["capabilities"]["locked"]["model"]
    await expect(page.get_by_label("Model")).to_be_disabled()
    await expect(page.get_by_label("Model")).to_have_accessible_description(reason)

    await page.get_by_label("Blocked tools").fill("WebFetch, Bash")
    await fully_loaded(page)
    proxy.go_silent()
    await button(page, "Apply").click()
    await expect(page.get_by_text("Waiting for")).to_be_visible()
    assert scratch.sessions()[0]["config"]["deny_tools"] == []
    proxy.restore()
    await confirmed(page, "Settings applied")
    assert (await scratch.gate("ls")).decision == "deny"

    await page.get_by_label("Title").fill("Spring <b>cleaning</b>")
    await button(page, "Rename").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Spring <b>cleaning</b>")
    await agent.fire("SessionEnd")
    await button(page, "Delete session").click()
    await button(page, "Yes, delete it").click()
    await expect(page.get_by_text("No sessions yet")).to_be_visible()

    await page.get_by_role("link", name="Settings").click()
    for name in ("All", "Away"):
        await button(page, name).click()
        await expect(button(page, name)).to_have_attribute("aria-pressed", "true")
    await button(page, "Unpair").click()
    await button(page, "Yes, unpair").click()
    await expect(button(page, "Scan the code")).to_be_visible()
    assert (await scratch.pulse("devices", "--json")).json == []
