"""The app as a PWA, hosted apart from its relay."""

import re
import shutil

from aiohttp import web
from aiohttp.test_utils import TestServer as Host
from playwright.async_api import expect

from support.browser import IPHONE, button, card, connection, fully_loaded
from support.hook_player import HookPlayer
from support.laptop import ROOT


def edit(path, pattern, replacement):
    text, changes = re.subn(pattern, replacement, path.read_text())
    assert changes
    path.write_text(text)


async def test_it_installs_updates_and_opens_offline(new_phone, scratch, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "commander" / "dist", site, ignore=shutil.ignore_patterns("*.br", "*.gz"))
    edit(site / "index.html", 'name="pulse-relay" content=""', f'name="pulse-relay" content="{scratch.url}"')

    async def serve(request):
        path = site / (request.match_info["name"] or "index.html")
        return web.FileResponse(path, headers={"Cache-Control": "no-store"})

    app = web.Application()
    app.router.add_get("/{name:.*}", serve)
    async with Host(app) as host:
        await scratch.up("--public-url", f"http://127.0.0.1:{host.port}")
        page = await new_phone(scratch, user_agent=IPHONE)
        await (await HookPlayer(scratch).prompt("Test it")).ask("Bash", command="npm test")
        await expect(card(page)).to_be_visible()
        await fully_loaded(page)
        devtools = await page.context.new_cdp_session(page)
        obstacles = (await devtools.send("Page.getInstallabilityErrors"))["installabilityErrors"]
        assert {obstacle["errorId"] for obstacle in obstacles} <= {"in-incognito"}

        edit(site / "index.html", '<html lang="en"', '<html lang="en" data-build="next"')
        edit(site / "sw.js", r"\b[0-9a-f]{16}\b", "next")
        await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        await button(page, "Reload").click()
        await expect(page.locator("html")).to_have_attribute("data-build", "next")

    await scratch.begin_outage()
    await page.reload()
    await expect(connection(page)).to_contain_text("Last seen")
    await expect(card(page)).to_contain_text("npm test")
    await page.get_by_role("link", name="Settings").click()
    await expect(page.get_by_text("In Safari, tap Share")).to_be_visible()
