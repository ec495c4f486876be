"""The project's files and the agent's images, on the phone."""

import shutil

import pytest
from commander.changes import claude_turn, close, open_files, phone_with_passkey, pick, rows, sheet
from commander.traffic import commands_after
from playwright.async_api import expect

from support.browser import audit, button, conversation, open_session, open_start_page, open_tab
from support.folders import sh
from support.hook_player import HookPlayer
from support.laptop import ROOT
from support.model import bash, use
from support.pictures import png

ICON = ROOT / "commander" / "public" / "icon-192.png"
PROJECT = """mkdir -p src/app lib data; printf '.env\\ndata\\n' > .gitignore; echo KEY=1 > .env; echo 1 > data/rows.csv
for n in $(seq 400); do echo "const value$n = \\"text\\"; // line $n"; done > src/app/main.ts
echo a > src/util.py; echo b > lib/util.py; echo '{}' > package.json; printf 'a\\0b' > blob.bin; seq 500000 > big.log
echo '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>' | tee logo.svg > fake.png; git init -q"""
REPLY = """Node.js and/or `res.json` are fine, e.g. in `package.json`. See src/app/main.ts:300,
[the helper](lib/util.py) and util.py.

![drawn](logo.svg) ![posing](fake.png) ![far](https://example.com/a.png) ![chart](chart.png)

I saved it as `out/shot.png`, not out/absent.png."""


@pytest.fixture
async def page(new_phone, laptop):
    sh(laptop.project, PROJECT)
    return await new_phone(laptop, reduced_motion="reduce")


async def is_drawn(scope, name, width):
    await expect(scope.get_by_role("img", name=name, exact=True)).to_have_js_property("naturalWidth", width)


async def test_the_project_is_browsed_and_searched(page, laptop, agent):
    (laptop.project / "noise.png").write_bytes(png(600))
    await open_session(page)
    await open_files(page, "Project")
    listed = rows(page, "Project files")
    await expect(listed).to_contain_text(["data", "lib", "src", ".env", "big.log3.4 MB"])
    await audit(page)
    for name, words in {
        ".env": "KEY=1",
        "blob.bin": "A binary file",
        "logo.svg": "onload",
        "big.log": "This is the first 2 MB of 3.4 MB",
    }.items():
        await pick(page, name, "Project files")
        await expect(sheet(page)).to_contain_text(words)
        await expect(sheet(page).locator("img")).to_have_count(0)
        assert await rows(page, "Content").count() < 100
        await close(page)
    await pick(page, "noise.png", "Project files")
    await is_drawn(sheet(page), "noise.png", 600)
    await close(page)

    await pick(page, "src", "Project files")
    await pick(page, "app", "Project files")
    await expect(listed).to_contain_text(["main.ts"])
    await button(page.get_by_role("navigation", name="Folder"), "src").click()
    await expect(listed).to_contain_text(["app", "util.py"])
    await page.get_by_label("Find a file").fill("UTIL")
    await expect(listed).to_contain_text(["lib/util.py", "src/util.py"])
    await page.get_by_label("Find a file").fill("nothing like it")
    await expect(page.get_by_text("No file has that name")).to_be_visible()


async def test_paths_in_a_reply_are_links_and_its_images_show(page, laptop, model):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    (laptop.project / "seen.png").write_bytes(png(40))
    (laptop.project / "chart.png").write_bytes(png(60))
    await claude_turn(
        laptop,
        model,
        use("Read", file_path=str(laptop.project / "seen.png")),
        bash(f"mkdir out; cp {ICON} out/shot.png"),
        reply=REPLY,
    )
    (laptop.project / "out/shot.png").write_bytes(png(10))
    await page.set_viewport_size({"width": 390, "height": 1400})
    await open_session(page)
    chat = conversation(page)
    for name, width in {"seen.png": 40, "chart": 60, "shot.png": 192}.items():
        await is_drawn(chat, name, width)
    await expect(chat.get_by_role("link")).to_have_text(
        [
            "package.json",
            "src/app/main.ts:300",
            "the helper",
            "util.py",
            "drawn",
            "out/shot.png",
            "out/absent.png",
        ]
    )
    await expect(chat).to_contain_text("posing: It is not an image")
    await expect(chat.locator("img")).to_have_count(3)
    assert all(url.removeprefix("blob:").startswith(laptop.url) for url in requested)
    await audit(page)

    await chat.get_by_role("link", name="main.ts").click()
    line = sheet(page).locator("[aria-current]")
    await expect(line).to_have_text('300const value300 = "text"; // line 300')
    await expect(line).to_be_in_viewport()
    await expect(line.locator(".syntax-keyword")).to_have_text("const")
    await audit(page)
    await close(page)
    await chat.get_by_role("link", name="util.py").click()
    await expect(rows(page, "Project files")).to_have_count(2)
    await audit(page)
    await close(page)
    await chat.get_by_role("link", name="absent.png").click()
    await button(page, "Search for its name").click()
    await expect(sheet(page)).to_contain_text("No file has that name")
    await close(page)
    await close(page)
    await button(chat, "shot.png").click()
    await expect(sheet(page)).to_contain_text("192 \u00d7 192")


async def test_in_low_data_mode_an_image_waits_for_a_tap(page, laptop, agent, edit_states):
    shutil.copy(ICON, laptop.project / "shot.png")
    sent = await edit_states(lambda kind, state: None)
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("switch", name="Low-data").click()
    await agent.say("Here: ![the page](shot.png)")
    await open_start_page(page)
    await open_session(page)
    await expect(button(page, "Show the page")).to_be_visible()
    assert "read_file" not in await commands_after(page, sent, 1.5)
    await button(page, "Show the page").click()
    await is_drawn(page, "the page", 192)


async def test_with_a_passkey_ignored_files_ask_for_it_only_on_a_tap(new_phone, scratch):
    page, uses = await phone_with_passkey(new_phone, scratch)
    sh(scratch.project, PROJECT)
    (scratch.project / "data/shot.png").write_bytes(png(600))
    agent = await HookPlayer(scratch).prompt("Look")
    await agent.say("I made `data/shot.png`.")
    await open_session(page)
    await expect(button(page, "Unlock shot.png")).to_be_visible()
    await audit(page)
    await open_files(page, "Project")
    await pick(page, ".env", "Project files")
    await expect(button(page, "Unlock with passkey")).to_be_visible()
    await audit(page)
    assert uses() == 0

    await button(page, "Unlock with passkey").click()
    await expect(rows(page, "Content")).to_have_text(["1KEY=1"])
    await close(page)
    await open_tab(page, "Chat")
    await is_drawn(page, "shot.png", 600)
    assert uses() == 1
