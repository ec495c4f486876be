"""What the gate found, on the phone: stakes, rules, and the calls that it let through."""

import re

import pytest
from commander.changes import end_turn, sheet
from playwright.async_api import expect

from support.browser import audit, button, card, confirmed, conversation, open_session, section
from support.desk import Terminal
from support.folders import only_copy, sh
from support.hook_player import HookPlayer, SocketHookPlayer, tool_call
from support.model import bash, say
from support.waiting import until

START = """
    git init -qb main; mkdir src prod; for n in $(seq 50); do echo $n > src/$n.txt; done
    git add .; git commit -qm Start
"""
HAND_WRITTEN = """
[[rule]]
action = "deny"
command = "terraform destroy"
reason = "Never from an agent"

[[rule]]
action = "wait"
command = "npm publish"
"""
SCROLL_ON_PRESS = "(list) => list.addEventListener('pointerdown', () => list.scrollBy(0, -2), { once: true })"


@pytest.fixture
async def page(new_phone, scratch):
    sh(scratch.project, START)
    only_copy(scratch.project / "prod" / "data")
    await scratch.up()
    return await new_phone(scratch, reduced_motion="reduce")


def stakes(page):
    return page.get_by_role("list", name="At stake").get_by_role("listitem")


async def test_every_stake_is_on_the_card_with_its_undo_and_stays_once_it_has_expired(page, scratch):
    await scratch.pulse("down")
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    agent = await HookPlayer(scratch).prompt("Release")
    await scratch.gate("rm -rf data && git push --force", cwd=str(scratch.project / "prod"))
    await end_turn(agent)
    await open_session(page)
    await expect(stakes(page)).to_have_text(
        [
            re.compile(r"^rm -rf data.*prod/data.*notes\.md.*Undo covers this$"),
            re.compile(r"^git push --force.*Undo does not cover this$"),
        ]
    )
    await expect(card(page, "Expired")).to_contain_text("Starts in prod")
    await button(page, "Approve and continue").click()
    await expect(page.get_by_role("alert")).to_have_text("Undo covers only part of it.")
    await audit(page)


@pytest.mark.parametrize("reach", ["This folder", "Everywhere"])
async def test_a_rule_is_shown_added_as_shown_listed_and_removed(page, scratch, reach):
    await HookPlayer(scratch).prompt("Clean up")
    held = scratch.gate("rm -rf prod/data")
    await expect(stakes(page)).to_contain_text(["prod/data"])
    await button(page, "More").click()
    await expect(button(page, "This session")).to_have_attribute("aria-pressed", "true")
    await button(page, reach).click()
    shown = await page.get_by_role("region", name="Stop asking").locator("code").inner_text()
    assert ("folder =" in shown) == (reach == "This folder")
    await button(page, "Always allow").click()
    await expect(button(page, "This session")).to_be_disabled()
    await audit(page)
    assert not scratch.paths.rules.exists()
    await button(page, "Yes, run it").click()
    assert (await held).decision == "allow"
    await until(lambda: scratch.paths.rules.exists())
    assert scratch.paths.rules.read_text().strip() == shown
    assert scratch.sessions()[0]["rules"] == []
    assert (await scratch.gate("rm -rf prod/data")).decision is None

    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("link", name="Rules").click()
    await button(section(page, "Let through the gate").filter(has_text="prod/data"), "Remove rule").click()
    await button(page, "Yes, remove it").click()
    await expect(page.get_by_text("No rules")).to_be_visible()
    scratch.gate("rm -rf prod/data")
    await scratch.card()


async def test_rules_written_by_hand_are_listed_and_a_broken_file_says_why(page, scratch):
    scratch.paths.rules.write_text(HAND_WRITTEN)
    await page.goto(f"{scratch.url}/#/rules")
    await expect(section(page, "Always denied")).to_have_text([re.compile("terraform destroy.*Never from")])
    await button(section(page, "Always held for you"), "Remove rule").click()
    await expect(sheet(page)).to_contain_text("may then run without asking you")
    await audit(page)

    scratch.paths.rules.write_text(HAND_WRITTEN + "oops\n")
    await button(page, "Yes, remove it").click()
    await confirmed(page, "The rule was not removed")
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("was refused.*line 10"))
    await expect(section(page, "Always held for you")).to_contain_text(["npm publish"])
    await expect(button(page, "Remove rule").first).to_be_disabled()
    await audit(page)


async def test_a_card_that_your_rule_holds_names_it_and_offers_no_way_round(page, scratch):
    scratch.paths.rules.write_text(HAND_WRITTEN)
    scratch.gate("rm -rf prod/data && npm publish")
    await expect(stakes(page)).to_have_count(2)
    await expect(card(page)).to_contain_text("Your rule: wait `npm publish`")
    await button(page, "More").click()
    await expect(button(page, "Deny and stop")).to_be_visible()
    await expect(button(page, "Always allow")).to_have_count(0)


async def test_a_rule_that_cannot_be_added_does_not_deny_that_the_call_was_approved(page, scratch):
    held = scratch.gate("rm -rf prod/data")
    for name in ("More", "Everywhere", "Always allow"):
        await button(page, name).click()
    scratch.paths.rules.write_text("oops")
    await button(page, "Yes, run it").click()
    assert (await held).decision == "allow"
    await confirmed(page, "The rule was not added The call is approved")


async def test_fifty_passed_calls_stay_one_row_each_and_can_be_undone(page, scratch):
    agent = await SocketHookPlayer(scratch).prompt("Clear out")
    for number in range(1, 51):
        call = tool_call("Bash", command=f"rm src/{number}.txt")
        await agent.fire("PreToolUse", **call)
        (scratch.project / "src" / f"{number}.txt").unlink()
        await agent.fire("PostToolUse", **call, tool_response="")
    await end_turn(agent)

    await open_session(page)
    row = conversation(page).locator("[data-type=tool]").filter(has_text="src/50.txt")
    await expect(row.get_by_role("img", name="not held")).to_be_visible()
    await expect(row).to_have_text("Bashrm src/50.txt")
    await expect(page.get_by_role("main")).not_to_contain_text(re.compile("Approved|decision"))
    await audit(page)
    await row.get_by_text("Bash").click()
    await expect(row).to_contain_text(re.compile("Let through by Pulse.*Deletes src/50.txt"))
    await audit(page)
    await button(row, "Undo").click()
    await button(page, "Undo 50 files").click()
    await confirmed(page, "Undone")
    await expect(sheet(page)).to_have_count(0)
    await expect(row).to_contain_text("Turn 1 was undone")
    assert len(list((scratch.project / "src").iterdir())) == 50
    await expect(conversation(page)).to_contain_text("Undone by")
    # A tap counts even if the list scrolls between the press and the release, as it does for each new row.
    await conversation(page).evaluate(SCROLL_ON_PRESS)
    await button(page, "Redo").click(delay=100)
    await button(page, "Redo 50 files").click()
    await confirmed(page, "Redone")

    await page.goto(f"{scratch.url}/#/audit")
    await expect(section(page, "Decisions")).to_have_count(1)
    await page.get_by_text("50 calls that the gate did not hold").click()
    await audit(page)
    await button(section(page, "Not held").first, "Undo").click()
    await button(page, "Undo 50 files").click()
    await expect(sheet(page)).to_have_count(0)
    await expect(section(page, "Not held").first).to_contain_text("Turn 1 was undone")
    assert len(list((scratch.project / "src").iterdir())) == 50


async def test_a_passed_call_that_the_agent_asks_about_shows_only_your_decision_as_one(page, scratch):
    agent = await HookPlayer(scratch).prompt("Clear out")
    asked = await agent.ask("Bash", command="rm src/1.txt")
    await open_session(page)
    await expect(conversation(page).get_by_role("img", name="Waiting for you")).to_be_visible()
    await button(page, "Approve").click()
    await asked.decision()
    await agent.finish(asked)
    await expect(conversation(page).get_by_text("Approved by")).to_have_count(1)
    await expect(conversation(page).get_by_role("img", name="not held")).to_be_visible()


async def test_a_note_typed_before_approve_reaches_the_model(page, scratch, model):
    model.script("tidy", bash("rm -rf prod/data"), say("Gone."))
    async with Terminal(scratch, "claude") as desk:
        await desk.prompt("tidy")
        await button(page, "Add a note").click()
        note = page.get_by_role("textbox", name="Note")
        await expect(note).to_have_accessible_description(re.compile("With Approve it follows as a message"))
        await note.fill("Then update the README")
        await button(page, "Approve").click()
        await button(page, "Yes, run it").click()
        await until(lambda: "Then update the README" in str(model.requests))
        await open_session(page)
        await expect(conversation(page)).to_contain_text("Then update the README")
        assert not (scratch.project / "prod" / "data").exists()
