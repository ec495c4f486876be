"""What the real Claude Code leaves for a user who was away is finished from the phone."""

import asyncio
import json
import re

import pytest
from commander.traffic import commands_after
from playwright.async_api import expect

from support import form_server
from support.browser import (
    audit,
    button,
    card,
    confirmed,
    conversation,
    lock_screen,
    message_box,
    open_session,
    open_start_page,
    outlast_timers,
    section,
    session_state,
)
from support.desk import Terminal
from support.folders import only_copy
from support.limits import SUBSCRIBER, LimitedModel
from support.model import bash, say, use
from support.story import replies
from support.waiting import until

FORM = {
    "message": "Book a room",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "guests": {"type": "integer", "title": "Guests"},
            "size": {"type": "string", "title": "Size", "enum": ["Small", "Large"]},
            "breakfast": {"type": "boolean", "title": "Breakfast"},
        },
        "required": ["guests", "size"],
    },
}


@pytest.fixture
async def model():
    async with LimitedModel() as model:
        yield model


@pytest.fixture
async def page(new_phone, laptop):
    return await new_phone(laptop, reduced_motion="reduce")


async def start(laptop, prompt, *options):
    await laptop.pulse("run", "--detach", "--permission-mode", "bypassPermissions", *options, prompt)


def summary(page, name):
    return page.get_by_role("region", name=name)


async def test_an_expired_call_is_shown_whole_then_approved_or_dismissed(new_phone, scratch, model):
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    command = f"echo {'padding ' * 40}&& rm -rf old"
    for name in ("old", "other"):
        only_copy(scratch.project / name)
    model.script("Clean up", bash(command), bash("rm -rf other"), say("I could not remove them."))
    model.script(json.dumps({"command": command}), bash(command), say("The old folder is gone."))
    page = await new_phone(scratch, reduced_motion="reduce")
    await start(scratch, "Clean up")
    await expect(section(page, "Blocked")).to_contain_text(["2 calls expired"])

    await open_session(page)
    await expect(summary(page, "Task blocked")).to_be_attached()
    await expect(summary(page, "Task done")).to_have_count(0)
    await expect(card(page).locator("pre")).to_have_text([command, "rm -rf other"])
    await button(card(page, "rm -rf other"), "Dismiss").click()
    await expect(card(page)).to_have_count(1)
    await expect(button(page, "Approve and continue")).to_be_enabled()
    await audit(page)
    await button(page, "Approve and continue").click()
    await expect(button(page, "Yes, run it")).to_be_enabled()
    assert scratch.sessions()[0]["state"] == "blocked"
    await button(page, "Yes, run it").click()
    await expect(summary(page, "Task done")).to_be_visible()
    assert [path.name for path in scratch.project.glob("o*")] == ["other"]
    await expect(page).to_have_title("Clean up")
    await audit(page)


async def test_a_form_takes_only_what_its_fields_accept_or_is_declined(new_phone, scratch, model):
    form_server.add_to(scratch)
    await scratch.up()
    page = await new_phone(scratch, reduced_motion="reduce")
    model.script("Book it", use("mcp__forms__book", **FORM), use("mcp__forms__book", **FORM))
    await scratch.pulse("run", "--detach", "--allow-tool", "mcp__forms__book", "Book it")

    guests = card(page, "Book a room").get_by_role("textbox")
    await guests.fill("2.5")
    await page.get_by_role("radio", name="Large").check()
    await page.get_by_role("radio", name="Yes").check()
    await expect(card(page).get_by_role("alert")).to_have_text("Enter a whole number.")
    await expect(button(page, "Deny")).to_be_enabled()
    await expect(button(page, "Answer")).to_be_disabled()
    await audit(page)
    await guests.fill("2")
    await button(page, "Leave unanswered").click()
    await button(page, "Answer").click()
    await expect(guests).to_have_value("")
    await button(page, "Deny").click()

    await until(lambda: len(model.tool_results()) == 2)
    said = [json.loads(result)[0]["text"].removeprefix("The form said ") for result in model.tool_results()]
    assert list(map(json.loads, said)) == [
        {"action": "accept", "content": {"guests": 2, "size": "Large"}},
        {"action": "decline"},
    ]


async def test_a_dialog_needs_the_user_and_leads_to_the_terminal(page, laptop):
    async with Terminal(laptop, str(laptop.program), "term", "claude") as desk:
        await desk.prompt("/model")
        dialog = card(page, "only in the agent's terminal")
        await expect(dialog).to_contain_text((await laptop.session_in("waiting"))["dialog"]["text"])
        await expect(page).to_have_title("(1) Pulse")
        await audit(page)
        await dialog.get_by_role("link", name="Open the terminal").click()
        await button(page, "Esc").click()
        await expect(session_state(page)).to_contain_text("Idle")
        await expect(page).not_to_have_title(re.compile(r"\(1\)"))


async def test_jobs_show_their_output_only_while_watched_and_stop_singly(page, laptop, model, edit_states):
    serve = "echo listening; until [ -e go ]; do sleep 0.1; done; echo GET /cart; sleep 6011"
    model.script(
        "Serve it",
        bash(serve, run_in_background=True, description="Start the dev server"),
        bash("sleep 6012", run_in_background=True),
        use("CronCreate", cron="7 3 1 1 *", prompt="Check the nightly build"),
        say("Both are running."),
    )
    sent = await edit_states(lambda kind, state: None)
    await start(laptop, "Serve it")
    await laptop.session_in("background")
    await expect(section(page, "Working")).to_contain_text(["2 commands running, 1 schedule"])
    await open_session(page)
    await expect(summary(page, "Task continued in the background")).to_be_visible()
    await audit(page)
    assert not sent["read_job"]

    await page.get_by_role("button", name="2 commands running").click()
    jobs = section(page, "Jobs")
    await expect(jobs).to_contain_text(["Running for", "Running for", "Check the nightly build"])
    output = jobs.first.get_by_role("region", name="Latest output")
    await expect(output).to_have_text("listening")
    (laptop.project / "go").touch()
    await expect(output).to_contain_text("GET /cart")
    await audit(page)

    await lock_screen(page)
    await outlast_timers(page, 0.5)
    polls = sent["read_job"]
    await outlast_timers(page, 3)
    assert sent["read_job"] == polls
    await lock_screen(page, False)
    await button(jobs.filter(has_text="sleep 6012"), "Stop").click()
    await expect(jobs).to_have_count(2)
    assert (bool(laptop.processes("sleep 6011")), laptop.processes("sleep 6012")) == (True, [])
    await button(page, "Close").click()
    assert (await commands_after(page, sent, 1.5))["read_job"] == (await commands_after(page, sent, 3))[
        "read_job"
    ]


async def test_messages_wait_for_the_task_and_are_edited_withdrawn_or_sent_now(page, laptop, model):
    go_on = asyncio.Event()
    long = f"{'Mind the details. ' * 30}The end."
    model.script("Work", [say(["Starting.", go_on])])
    model.script(f"{long} Then commit.", say("Committed."))
    await start(laptop, "Work")
    await open_session(page)
    queue = section(page, "Queue")
    for text in (long, "Never mind this", "Use the fast suite"):
        await message_box(page).fill(text)
        await button(page, "Send after").click()
    await expect(queue).to_contain_text(["when the task ends", "follows the message", "follows the message"])
    await expect(conversation(page).get_by_text("Never mind this")).to_have_count(1)
    await message_box(page).fill("And then")
    await audit(page)

    await button(queue.first, "Edit").click()
    editor = page.get_by_role("textbox", name="Queued text")
    await expect(editor).to_have_value(long)
    await editor.fill(f"{long} Then commit.")
    await audit(page)
    await button(page, "Save").click()
    await button(queue.filter(has_text="Never mind"), "Withdraw").click()
    await expect(conversation(page)).to_contain_text(re.compile(r"Never mind this\s*Withdrawn by"))
    await button(queue.filter(has_text="fast suite"), "Send now").click()
    await expect(button(queue.filter(has_text="fast suite"), "Send now")).to_have_count(0)

    await button(queue.filter(has_text="Mind the details"), "Edit").click()
    await expect(editor).to_have_value(f"{long} Then commit.")
    await editor.fill("Too late")
    go_on.set()
    await button(page, "Copy to the message box").click()
    await expect(message_box(page)).to_have_value("And then\nToo late")
    await until(lambda: "Committed." in replies(laptop), explain=laptop.events)
    # Reaching the queue's buttons may have scrolled the list, which then no longer follows new rows.
    await page.reload()
    await expect(conversation(page)).to_contain_text("Committed.")
    await expect(conversation(page).get_by_text("Mind the details")).to_have_count(1)
    asked = json.dumps(model.requests[-1]["messages"])
    assert ("Never mind" in asked, asked.index("fast suite") < asked.index("Then commit")) == (False, True)


async def test_paused_sessions_are_set_to_continue_singly_or_all(new_phone, scratch, model):
    scratch.env |= SUBSCRIBER
    await scratch.up()
    page = await new_phone(scratch, reduced_motion="reduce")
    model.limit(7500)
    for prompt in ("First", "Second"):
        await start(scratch, prompt)
    paused = section(page, "Paused")
    await expect(paused).to_contain_text(["Limit resets at"] * 2)

    def continuing():
        return {each["title"] for each in scratch.sessions() if each["pause"]["continues"]}

    await open_session(page, "First")
    await expect(summary(page, "Task paused")).to_be_visible()
    await audit(page)
    await button(page, "Continue when it resets").click()
    await expect(summary(page, "Usage limit")).to_contain_text(re.compile(r"Continues at \d+:\d\d.*in 2 h"))
    assert continuing() == {"First"}
    await open_start_page(page)
    await audit(page)
    await button(page, "Continue all when it resets").click()
    await confirmed(page, "2 sessions will continue")
    await expect(paused).to_contain_text(["Continues at"] * 2)

    await open_session(page, "Second")
    await button(page, "Do not continue").click()
    await until(lambda: continuing() == {"First"})
    await open_start_page(page)
    await button(page, "Do not continue any").click()
    await until(lambda: continuing() == set())


async def test_a_task_that_its_budget_cuts_off_has_failed_and_says_why(page, laptop, model):
    model.script("Spend", *[bash("true")] * 30)
    await start(laptop, "Spend", "--max-budget-usd", "0.02")
    await expect(section(page, "Failed")).to_contain_text(["Stopped"])
    await audit(page)
    await open_session(page)
    await expect(summary(page, "Task stopped")).to_contain_text("budget")
    await audit(page)
