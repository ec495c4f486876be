"""What happened in an open session while the phone was locked or cut off."""

from commander.traffic import commands_after
from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    conversation,
    fully_loaded,
    lock_screen,
    notice_outage,
    open_session,
    outlast_timers,
)
from support.hook_player import HookPlayer, tool_call
from support.waiting import until


def digest(page):
    return page.get_by_role("region", name="Since you last looked")


async def run(agent, command):
    call = tool_call("Bash", command=command)
    await agent.fire("PreToolUse", **call)
    await agent.fire("PostToolUse", **call, tool_response="ok")
    await until(
        lambda: call["tool_use_id"] in [each["id"] for each in agent.laptop.events(kind="tool_result")]
    )


async def all_seen(laptop):
    await until(lambda: (session := laptop.sessions()[0])["seen_seq"] == session["last_seq"])
    return laptop.sessions()[0]["seen_seq"]


async def test_a_digest_follows_a_screen_lock_and_stays_current(page, laptop, agent, edit_states):
    sent = await edit_states(lambda kind, state: None)
    await open_session(page)
    await all_seen(laptop)
    await until(lambda: sent["digest"])
    await commands_after(page, sent, 1.5)
    await run(agent, "make watched")
    seen = await all_seen(laptop)
    await expect(digest(page)).to_have_count(0)

    await lock_screen(page)
    await run(agent, "make one")
    await run(agent, "make two")
    await expect(conversation(page)).to_contain_text("make two")
    await outlast_timers(page, 2)
    assert laptop.sessions()[0]["seen_seq"] == seen

    await lock_screen(page, False)
    await digest(page).get_by_role("button", name="2 commands").click()
    await run(agent, "make three")
    details = page.get_by_role("dialog", name="Since you last looked")
    await expect(details.locator("code")).to_have_text(["make one", "make two", "make three"])
    await agent.ask("Bash", command="make four")
    await expect(details).to_contain_text("It needs approval for Bash")
    await audit(page)
    await button(details, "Close").click()
    await button(digest(page), "Hide this summary").click()
    await all_seen(laptop)
    await expect(digest(page)).to_have_count(0)


async def test_a_digest_follows_an_outage(new_phone, scratch, proxy):
    page = await new_phone(scratch)
    agent = await HookPlayer(scratch).prompt("Build it")
    await run(agent, "make early")
    await open_session(page)
    await expect(digest(page)).to_contain_text("1 command")
    await all_seen(scratch)
    await fully_loaded(page)

    proxy.go_silent()
    await run(agent, "make one")
    await run(agent, "make two")
    await notice_outage(page)
    proxy.restore()
    await expect(digest(page)).to_contain_text("2 commands")
