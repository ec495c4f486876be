"""States that are hard to bring about on a real laptop. The test edits them on their way to the page."""

import re
import time

from commander.gestures import swipe
from commander.traffic import commands_after
from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    fully_loaded,
    message_box,
    open_session,
    open_start_page,
    open_tab,
    section,
    sessions,
)
from support.hook_player import HookPlayer

GATE_PROBLEM = "Claude Code rejects ~/.claude/settings.json, so it runs no hooks. Run `pulse doctor`."
ADDED_SINCE_RELEASE = {
    "machine": "gate_problem quotas sleep",
    "session": "login last_words last_task jobs dialog retry silent_since pause expired queue archived helper"
    " checkpoints",
    "card": "widens stakes cwd offer",
}


async def test_a_card_that_widens_access_is_marked_confirmed_and_never_batched(page, agent, edit_states):
    def edit(kind, state):
        if kind == "card":
            state["widens"] = "install" in state["preview"]["body"]["text"]

    await page.set_viewport_size({"width": 320, "height": 640})
    await edit_states(edit)
    widening, *_ = [
        await agent.ask("Bash", command=each) for each in ("npm install", "npm test", "make docs")
    ]
    await expect(card(page)).to_have_count(3)
    await expect(card(page, "Extra access")).to_contain_text(["npm install"])
    await audit(page)
    await button(page, "Review 2 together").click()
    await expect(page.get_by_role("dialog").locator("pre")).to_have_text(["npm test", "make docs"])
    await button(page, "Close").click()

    await swipe(card(page, "npm install"), 160)
    await expect(button(page, "Yes, allow it")).to_be_enabled()
    assert not widening.hook.done()
    await button(page, "Yes, allow it").click()
    assert (await widening.decision())["behavior"] == "allow"


async def test_a_gate_problem_and_the_login_show_only_while_they_are_set(page, laptop, agent, edit_states):
    fields = {"machine": {"gate_problem": GATE_PROBLEM}, "session": {"login": "Claude Max, ada@example.com"}}
    await edit_states(lambda kind, state: state.update(fields.get(kind, {})))
    warning = page.get_by_role("alert").filter(has_text="The gate is not working")
    await expect(warning).to_contain_text(GATE_PROBLEM.replace("`", ""))
    await expect(warning).to_be_in_viewport(ratio=1)
    await audit(page)

    await page.get_by_role("link", name="Settings").click()
    await expect(page.get_by_role("group", name="Gate (not in force)")).not_to_contain_text("wait for your")
    await expect(warning).to_be_visible()
    await page.go_back()
    await open_session(page)
    await open_tab(page, "Config")
    await expect(page.get_by_label("Gate (not in force)")).to_be_visible()
    await expect(page.locator(".facts")).to_contain_text("LoginClaude Max, ada@example.com")
    await audit(page)

    fields.update(machine={"gate_problem": ""}, session={"login": ""})
    await laptop.pulse("gate", "all")
    await agent.prompt("Go on")
    await expect(page.get_by_label("Gate", exact=True)).to_be_visible()
    await expect(warning).to_have_count(0)
    await expect(page.locator(".facts")).not_to_contain_text("Login")


async def test_state_from_an_older_laptop_is_shown_and_opens_offline(page, laptop, agent, edit_states):
    def as_released(kind, state):
        for name in ADDED_SINCE_RELEASE[kind].split():
            del state[name]

    await edit_states(as_released)
    asked = await agent.ask("Bash", command="npm test")
    await expect(card(page)).to_be_visible()
    await fully_loaded(page)
    await laptop.begin_outage()
    await button(page, "Approve").click()
    await expect(card(page)).to_contain_text("Sending approval")

    await page.reload()
    await expect(sessions(page)).to_contain_text("Last known")
    await expect(card(page)).to_contain_text("Sending approval")
    await expect(page.get_by_role("alert")).to_have_count(0)
    await open_session(page)
    await message_box(page).fill("Then lint")
    await expect(button(page, "Send")).to_be_enabled()
    await expect(button(page, "Send after")).to_have_count(0)
    await open_tab(page, "Config")
    await expect(page.get_by_label("Gate", exact=True)).to_be_visible()
    await expect(button(page, "Archive session")).to_have_count(0)
    await laptop.up()
    assert (await asked.decision())["behavior"] == "allow"

    await open_tab(page, "Files")
    await button(page, "Changes").click()
    await expect(page.get_by_text("No edits reported")).to_be_visible()
    await expect(page.get_by_text("Update Pulse on the laptop")).to_be_visible()
    await expect(button(page, "Project")).to_have_count(0)


async def test_a_session_whose_journal_cannot_grow_is_not_polled(page, laptop, agent, edit_states):
    """With a full disk, the session's state and cards change, but neither `last_seq` nor `seen_seq` does."""
    stuck = {"last_seq": laptop.sessions()[0]["last_seq"], "seen_seq": 0}
    sent = await edit_states(lambda kind, state: kind == "session" and state.update(stuck))
    await open_session(page)
    await agent.ask("Bash", command="npm test")
    await expect(button(page, "Approve")).to_be_enabled()

    assert await commands_after(page, sent, 3) == await commands_after(page, sent, 3)


async def test_usage_limits_are_meters_that_say_when_they_are_out_of_date(page, agent, edit_states):
    now = time.time()

    def quota(agent, window, used, resets_in):
        times = {"resets_at": now + resets_in, "observed_at": now - 730}
        return {"agent": agent, "account": "", "window": window, "used": used, **times}

    quotas = [
        quota("claude", "5 hours", 0.996, 7200),
        quota("claude", "Week", 0.42, 3 * 86_400),
        quota("codex", "5 hours", 1, -400),
    ]
    sleep = "Pulse cannot keep this machine awake: `systemd-inhibit` is not installed."
    await edit_states(lambda kind, state: kind == "machine" and state.update(quotas=quotas, sleep=sleep))
    limits = page.get_by_role("region", name="Usage limits")
    await expect(limits).to_contain_text("claudeReported 12 min ago")
    await expect(limits.get_by_role("listitem")).to_have_text(
        [
            re.compile(r"5 hours99%Resets at \d+:\d\d"),
            re.compile(r"Week42%Resets \w{3} \d+:\d\d"),
            re.compile(r"5 hoursOut of dateReset \d min ago"),
        ]
    )
    await audit(page)
    await page.get_by_role("link", name="Settings").click()
    await expect(page.get_by_role("definition").filter(has_text="awake")).to_have_text(sleep.replace("`", ""))
    await audit(page)


async def test_a_stall_and_an_incomplete_cost_show_in_the_row_and_the_session(page, laptop, edit_states):
    retry = {"attempt": 7, "limit": 10, "error": "529 Overloaded"}
    cases = {"retrying": ({"retry": retry}, 0.429), "silent": ({"silent_since": time.time() - 740}, 0)}

    def edit(kind, state):
        if kind == "session":
            fields, cost = cases[state["id"]]
            state.update(fields)
            state["usage"].update(cost_usd=cost, cost_incomplete=True, context_used=4, context_size=10)

    await edit_states(edit)
    for name in cases:
        await HookPlayer(laptop, name).prompt(f"Be {name}")
    await expect(section(page, "Working")).to_contain_text(
        [
            re.compile("No activity for 12 min.*Cost unknown"),
            re.compile(r"Retrying, 7 of 10.*at least \$0.42"),
        ]
    )
    await open_session(page, "Be retrying")
    await expect(page.get_by_role("status", name="Progress")).to_have_text(
        "Retrying, 7 of 10 · 529 Overloaded"
    )
    await expect(page.get_by_text("at least $0.42")).to_be_in_viewport(ratio=1)
    await audit(page)

    await open_start_page(page)
    await laptop.begin_outage()
    await expect(sessions(page).last).to_contain_text("Last known")
    await expect(page.get_by_role("main")).not_to_contain_text(re.compile("Retrying|No activity"))
