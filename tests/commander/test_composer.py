"""Paths, attachments and blocked tools, from the phone to the real Claude Code."""

import json

from playwright.async_api import expect

from support.agents import start
from support.browser import audit, button, confirmed, conversation, message_box, open_session, open_tab
from support.hook_player import HookPlayer
from support.laptop import ROOT
from support.model import bash
from support.story import turns_ended

PICTURE = ROOT / "commander" / "public" / "icon-192.png"


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


async def test_paths_and_attachments_reach_the_model(page, laptop, model, phone):
    (laptop.project / "my notes").mkdir()
    (laptop.project / "my notes" / "plan.md").write_text("Paint the fence")
    (laptop.project / "main.py").write_text("print('mended')")
    await start(phone, laptop, "claude", "hello")
    await turns_ended(laptop, 1)
    await open_session(page)
    box, paths, picker = message_box(page), page.get_by_label("Paths"), page.locator("input[type=file]")
    await box.press_sequentially("Read @")
    await paths.get_by_role("button", name="my notes/").click()
    await paths.get_by_role("button", name="plan.md").click()
    await box.press_sequentially("and @mai")
    await expect(paths.get_by_role("button")).to_have_text(["main.py"])
    await box.press("Tab")
    await expect(box).to_have_value('Read @"my notes/plan.md" and @main.py ')

    await picker.set_input_files(
        [file("build log.txt", b"Linker exploded"), file("empty", b""), file("huge", bytes(10_000_001))]
    )
    await confirmed(page, "The limit is 10 MB")
    await open_tab(page, "Config")
    await open_tab(page, "Chat")
    await expect(page.get_by_label("Attachments").get_by_role("listitem")).to_have_count(2)
    await audit(page)
    await button(page, "Send").click()
    await turns_ended(laptop, 2)
    for words in ("Paint the fence", "mended", "Linker exploded"):
        assert words in json.dumps(model.requests[-1])
    await expect(conversation(page)).to_contain_text("build_log.txt")

    await picker.set_input_files(PICTURE)
    await button(page, "Send").click()
    await turns_ended(laptop, 3)
    assert '"type": "image"' in json.dumps(model.requests[-1]["messages"])
    await expect(conversation(page).get_by_text("1 image")).to_have_count(1)
    await expect(button(page, "Send")).to_be_disabled()


async def test_a_desk_session_gets_an_image_as_a_file_and_a_refused_one_comes_back(page, laptop):
    await HookPlayer(laptop).prompt("Tidy")
    await open_session(page)
    await page.locator("input[type=file]").set_input_files(PICTURE)
    await message_box(page).fill("/compact")
    await button(page, "Send").click()
    await button(page, "Edit").click()
    await expect(page.get_by_label("Attachments")).to_contain_text(PICTURE.name)
    await message_box(page).fill("")
    await button(page, "Send").click()
    await expect(conversation(page)).to_contain_text("Attached: @")
    saved = laptop.events(kind="mail")[0]["text"].removeprefix("Attached: @")
    assert (ROOT / saved).read_bytes() == PICTURE.read_bytes()


async def test_blocked_tools_are_offered_kept_and_checked(page, laptop, model, phone):
    model.script("make it", bash("touch made"))
    session = await start(phone, laptop, "claude", "hello")
    await turns_ended(laptop, 1)
    await open_session(page)
    await open_tab(page, "Config")
    field, offered = page.get_by_label("Blocked tools"), page.get_by_label("Tools to block")
    await field.fill("bash, WebFech")
    await button(offered, "Write").click()
    await open_tab(page, "Chat")
    await open_tab(page, "Config")
    await expect(field).to_have_value("bash, WebFech, Write")
    await expect(button(offered, "Bash")).to_have_attribute("aria-pressed", "true")
    await audit(page)
    await button(page, "Apply").click()
    await confirmed(page, "Did you mean WebFetch?")
    await field.fill("bash")
    await button(page, "Apply").click()
    await expect(field).to_have_value("Bash")

    # Every tool that the real program shows the model can be blocked, and every one on offer exists.
    request = next(request for request in model.requests if request.get("tools"))
    for name in (await phone.command("tools", session=session))["names"]:
        assert name in json.dumps(request)
    names = [tool["name"] for tool in request["tools"] if tool["name"] != "DeferredToolPlaceholder"]
    await phone.command("config", session=session, config={"deny_tools": names})
    refused = await laptop.pulse("run", "--deny-tool", "rm", "hello", check=False)
    assert (refused.code, "would block nothing" in refused.err) == (1, True)
