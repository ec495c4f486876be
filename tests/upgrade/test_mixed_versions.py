"""A phone's cached app and its laptop are not upgraded at the same moment."""

import shutil

import pytest
from playwright.async_api import expect

from support.browser import button, conversation, open_session, paired_page
from support.hook_player import HookPlayer, tool_call
from support.releases import WHEELS, install, run_from


@pytest.mark.parametrize("released", ["app", "laptop"])
async def test_the_app_of_one_version_works_with_the_laptop_of_the_other(scratch, browser, released):
    site, other = scratch.root / "site", scratch.root / "other"
    install(other if released == "app" else site, WHEELS[-1])
    install(site if released == "app" else other)
    shutil.rmtree(site / "relay" / "app")
    shutil.move(other / "relay" / "app", site / "relay")
    run_from(scratch, site)
    await scratch.up()
    page = await paired_page(browser, scratch)
    agent = await HookPlayer(scratch).prompt("Print")
    await open_session(page)
    await expect(conversation(page)).to_contain_text("Print")

    call = tool_call("Bash", command="make")
    await agent.fire("PreToolUse", **call)
    await agent.fire("PostToolUse", **call, tool_response="a line of output\n" * 500 + "the end")
    await conversation(page).get_by_text("make").click()
    await page.get_by_role("button", name="Load all").click()
    await expect(conversation(page)).to_contain_text("the end")
    asked = await agent.ask("Bash", command="npm test")
    await button(page, "Approve").click()
    assert (await asked.decision())["behavior"] == "allow"
    await page.context.close()
