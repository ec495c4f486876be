from commander.gestures import finger_on, swipe
from playwright.async_api import expect

from support.browser import button, card, confirmed, open_session

# Records whether a card's Approve button was disabled at the moment that the number of cards changed.
WATCH_APPROVE = """() => {
    window.sightings = [];
    new MutationObserver(() => {
        const cards = [...document.querySelectorAll("article")];
        const approve = cards.at(-1)?.querySelector("[aria-keyshortcuts=A]");
        if (approve) sightings.push([cards.length, approve.disabled]);
    }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["disabled"] });
}"""


async def test_an_approval_shows_as_sent_until_the_agent_confirms_it(page, agent):
    await agent.say("The tests should pass now.")
    asked = await agent.ask("Bash", command="npm test")
    for words in ("project", "The tests should pass now.", "npm test", "Changing"):
        await expect(card(page)).to_contain_text(words)

    await button(page, "Approve").dblclick()
    assert (await asked.decision())["behavior"] == "allow"
    await expect(card(page)).to_contain_text("Sent approval")
    await expect(page.get_by_role("log")).not_to_contain_text("Approved")
    await agent.finish(asked)
    await confirmed(page, "Approved")
    await expect(card(page)).to_have_count(0)

    asked = await agent.ask("Bash", command="npm install left-pad")
    await button(page, "Add a note").click()
    await page.get_by_role("textbox", name="Note").fill("Use padStart")
    await button(page, "Deny").click()
    decision = await asked.decision()
    assert decision["behavior"] == "deny"
    assert "Use padStart" in decision["message"]


async def test_swipes_decide_only_when_they_are_meant(page, agent, laptop):
    first = await agent.ask("Bash", command="npm run build")
    await swipe(card(page), 70)
    await swipe(card(page), 160, 200)
    await expect(button(page, "Approve")).to_be_enabled()
    await swipe(card(page), 160)
    assert (await first.decision())["behavior"] == "allow"
    await agent.finish(first)
    await expect(card(page)).to_have_count(0)

    doomed = laptop.gate("rm -rf build", "s2")
    for words in ("Destructive", "Deletes build", " left"):
        await expect(card(page)).to_contain_text(words)
    await swipe(card(page), 160)
    await expect(button(page, "Yes, run it")).to_be_enabled()
    assert not doomed.done()
    await swipe(card(page), -160)
    assert (await doomed).decision == "deny"


async def test_a_card_that_appears_or_moves_cannot_be_hit_by_accident(page, agent, laptop):
    await page.evaluate(WATCH_APPROVE)
    upper = await agent.ask("Bash", command="npm run lint")
    lower = await agent.ask("Bash", command="npm run format")
    async with finger_on(card(page, "format")) as drag:
        await drag(160)
        await agent.finish(upper)
        await expect(card(page)).to_have_count(1)
    await expect(button(page, "Approve")).to_be_enabled()
    assert not lower.hook.done()
    sightings = await page.evaluate("sightings")
    assert sightings[0] == [1, True]
    assert sightings[-2:] == [[1, True], [1, False]]

    doomed = laptop.gate("git push --force", "s2")
    await button(card(page, "--force"), "Approve").dblclick()
    await expect(button(page, "Yes, run it")).to_be_enabled()
    assert not doomed.done()
    await button(page, "Yes, run it").click()
    assert (await doomed).decision == "allow"


async def test_nothing_on_a_card_is_out_of_sight(page, agent, laptop):
    command = f"echo {'harmless ' * 9000}\u202e\u200b && touch the-very-end"
    asked = await agent.ask("Bash", command=command, description="Says hello")
    await expect(button(page, "Approve")).to_be_enabled()
    assert "U+202EU+200B && touch the-very-end" in await card(page).locator("pre").inner_text()
    await agent.finish(asked)

    source = laptop.project / "long.py"
    source.write_text("".join(f"line_{number} = None\n" for number in range(1, 101)))
    added = "".join(f"added_{number} = True\n" for number in range(400))
    await agent.ask("Edit", file_path=str(source), old_string="line_60 = None\n", new_string=added)
    await expect(card(page).locator("[data-kind=removed]")).to_have_text("60\u2212line_60 = None")
    await expect(card(page).locator("[data-kind=context]").first).to_contain_text("57")
    await expect(card(page).locator("[class^=syntax-]").first).to_be_visible()
    await expect(card(page)).not_to_contain_text("added_399")
    await card(page).get_by_role("button", name="more lines").click()
    await expect(card(page)).to_contain_text("added_399")


async def test_several_cards_at_once_and_a_standing_rule(page, agent, laptop):
    batch = [await agent.ask("Bash", command=command) for command in ("npm test", "npm run build")]
    doomed = laptop.gate("rm -rf src", "s2")
    await expect(card(page)).to_have_count(3)
    await button(page, "Review 2 together").click()
    late = await agent.ask("Bash", command="make docs")
    await expect(card(page)).to_have_count(4)
    await expect(page.get_by_role("dialog").locator("pre")).to_have_text(["npm test", "npm run build"])
    await button(page, "Approve 2 of 2").click()
    for asked in batch:
        assert (await asked.decision())["behavior"] == "allow"
        await agent.finish(asked)
    await expect(card(page)).to_have_count(2)
    assert not doomed.done() and not late.hook.done()

    await button(card(page, "make docs"), "More").click()
    rule = await card(page, "make docs").locator(".card-more code").inner_text()
    await button(page, "Always allow").click()
    await late.decision()
    assert [held["text"] for s in laptop.sessions() for held in s["rules"]] == [rule]
    await agent.finish(late)
    again = await agent.ask("Bash", command="make docs")
    assert (await again.decision())["behavior"] == "allow"


async def test_questions_and_plans_have_their_own_cards(page, agent):
    def question(text, *labels, **more):
        return {"question": text, "options": [{"label": label} for label in labels], **more}

    questions = [
        question("Which store?", "SQLite", "Redis"),
        question("Where?", "Linux", "macOS", multiSelect=True),
    ]
    asked = await agent.ask("AskUserQuestion", questions=questions)
    await page.get_by_role("radio", name="Redis").check()
    await expect(button(page, "Deny")).to_be_enabled()
    await expect(button(page, "Answer")).to_be_disabled()
    for name in ("Linux", "macOS"):
        await page.get_by_role("checkbox", name=name).check()
    await page.get_by_role("group", name="Where?").get_by_role("textbox").fill("WSL")
    await button(page, "Answer").click()
    answers = (await asked.decision())["updatedInput"]["answers"]
    assert answers == {"Which store?": "Redis", "Where?": "Linux, macOS, WSL"}
    await agent.finish(asked)

    asked = await agent.ask("ExitPlanMode", plan="## Steps\n" + "".join(f"1. Step {n}\n" for n in range(200)))
    await expect(card(page).get_by_role("listitem")).to_have_count(200)
    await button(page, "Approve").click()
    assert (await asked.decision())["behavior"] == "allow"


async def test_text_past_a_limit_is_not_sent_and_not_lost(page, agent):
    asked = await agent.ask("Bash", command="npm test")
    await open_session(page)
    await button(page, "Add a note").click()
    for name, action, limit in (("Message", "Send", 50_000), ("Note", "Deny", 10_000)):
        box = page.get_by_role("textbox", name=name)
        await box.fill("x" * (limit + 3))
        await expect(page.get_by_role("alert")).to_contain_text(
            f"3 characters too long: the limit is {limit:,}"
        )
        await expect(button(page, action)).to_be_disabled()
        await expect(box).to_have_value("x" * (limit + 3))
        await box.fill("x" * limit)
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(button(page, action)).to_be_enabled()
    await button(page, "Deny").click()
    assert "x" * 10_000 in (await asked.decision())["message"]
