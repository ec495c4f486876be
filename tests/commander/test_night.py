"""One night with nobody at the desk. In the morning every session is finished from the phone alone."""

import json
import re

import pytest
from playwright.async_api import expect

from observer.system import locks
from support.browser import button, card, conversation, open_start_page, section
from support.desk import Terminal
from support.folders import only_copy
from support.limits import SUBSCRIBER, LimitedModel
from support.model import bash, say, use
from support.push_service import ALLOWED, PushService
from support.servers import until_health
from support.waiting import until

OPTIONS = [{"label": label, "description": label} for label in ("SQLite", "Redis")]
QUESTION = {"question": "Which store?", "header": "Store", "multiSelect": False, "options": OPTIONS}
TESTS = "echo 41 passed; until [ -e go ]; do sleep 0.2; done"
AT_RESET = "> The usage limit has reset. Continue the task from where it was cut off."


@pytest.fixture
async def model():
    async with LimitedModel() as model:
        model.script(
            "Add a cache", use("AskUserQuestion", questions=[QUESTION]), bash("touch cache"), say("Cached.")
        )
        model.script("Refactor", bash("rm -rf legacy"), say("The old code is still there."))
        model.script(json.dumps({"command": "rm -rf legacy"}), bash("rm -rf legacy"), say("Refactored."))
        model.script("Run the tests", bash(TESTS, run_in_background=True), say("They are running."))
        model.script(AT_RESET, bash("touch report"), say("All tests pass."))
        yield model


async def test_a_night_of_questions_holds_jobs_limits_and_crashes(scratch, model, new_phone):
    laptop, at_desk = scratch, ("claude", "--allowedTools", "Bash", "--permission-mode", "manual")
    laptop.env |= SUBSCRIBER
    only_copy(laptop.project / "legacy")
    async with PushService() as service:
        await laptop.up(
            env={**ALLOWED, "SIDECAR_APPROVAL_TIMEOUT": "3", "SIDECAR_NUDGE_URL": f"{service.url}/nudge"}
        )
        page = await new_phone(laptop, reduced_motion="reduce")
        await page.goto("about:blank")
        async with Terminal(laptop, *at_desk) as asking, Terminal(laptop, *at_desk) as testing:
            await asking.prompt("Add a cache")
            await testing.prompt("Run the tests")
            await laptop.pulse("run", "--detach", "--permission-mode", "bypassPermissions", "Refactor")
            await laptop.pulse("away")

            for state in ("waiting", "background", "blocked"):
                await laptop.session_in(state)
            for program in ("relay", "observer", "relay"):
                await laptop.kill(program)
                # A killed relay may hold its lock a moment longer, so only an answer shows that a new one serves.
                await until_health(laptop.url)
                await until(lambda: locks.is_ready(laptop.paths.state, "relay") and laptop.health())
            model.limit(15, about="<status>completed")
            (laptop.project / "go").touch()
            await laptop.session_in("paused")
            await until(lambda: service.nudges)
            assert not any("finished" in nudge for nudge in service.nudges)

            await page.goto(laptop.url)
            await expect(card(page, "Which store?")).to_be_visible()
            await expect(section(page, "Blocked")).to_contain_text(["The old code is still there."])
            await expect(section(page, "Paused")).to_contain_text(["Run the tests"])
            await expect(section(page, "Ready to review")).to_have_count(0)

            await page.get_by_role("radio", name="Redis").check()
            await button(page, "Answer").click()
            await page.get_by_role("button", name=re.compile("^Continue")).click()
            await section(page, "Blocked").get_by_role("link").first.click()
            await button(page, "Approve and continue").click()
            await button(page, "Yes, run it").click()
            await expect(conversation(page)).to_contain_text("Refactored.")
            await open_start_page(page)
            for words in ("Cached.", "All tests pass."):
                await expect(section(page, "Ready to review").filter(has_text=words)).to_be_visible()
            assert [session["last_task"]["outcome"] for session in laptop.sessions()] == ["done"] * 3
    assert (model.has_read("Redis"), sorted(path.name for path in laptop.project.iterdir())) == (
        True,
        ["cache", "go", "report"],
    )
