"""Reading a conversation: past sessions, what stands beside the dialogue, and landing on a search hit."""

import re

from playwright.async_api import expect

from support.browser import audit, button, conversation, open_session
from support.model import bash, say, think, use
from support.story import turns_ended
from support.transcripts import LONG_AGO, Transcript
from support.waiting import until

# The marked words, if the first of them is what the screen shows at their place.
_MARKED = """() => {
    const ranges = [...(CSS.highlights.get("found") ?? [])];
    const box = ranges[0]?.getClientRects()[0];
    const top = box && document.elementFromPoint(box.x + 2, box.y + box.height / 2);
    return top?.contains(ranges[0].startContainer) ? ranges.map(String) : [];
}"""


async def land_on(page, words):
    await button(page, "Search").click()
    await page.get_by_role("searchbox", name="Search for").fill(words)
    results = page.get_by_role("list", name="Results")
    await expect(results).to_have_attribute("aria-busy", "false")
    await expect(results.locator("mark")).to_have_count(1)
    await results.get_by_role("button").click()

    async def is_marked():
        return await page.evaluate(_MARKED) == [words]

    await until(is_marked)


async def test_search_lands_on_words_in_a_streamed_reply_and_deep_in_long_output(page, laptop, model):
    lines = "\n\n".join(f"Paragraph {number} of the **long** reply." for number in range(80))
    edit = use("Write", file_path=str(laptop.project / "a.txt"), content="x\n" * 60 + "folded away\n")
    model.script("go", [say(lines), bash("seq -f 'row %g' 2500")], edit, say("Finished."))
    await laptop.pulse("run", "go", "--permission-mode", "bypassPermissions")
    await turns_ended(laptop, 1)
    await open_session(page)
    for words in ("Paragraph 70 of the long", "row 2100", "Paragraph 3 of", "folded away"):
        await land_on(page, words)


async def test_a_past_session_is_found_on_any_page_and_read_whole(page, laptop):
    for number in range(25):
        Transcript(laptop.home, laptop.project, at=LONG_AGO + 100 + number).user(f"Chore {number}")
    old = Transcript(laptop.home, laptop.project).user("Paint the shed")
    old.reply(think("Red or green?\n\n" + "Hm. " * 60 + "Red, surely."), say("Painting."))
    old.call(bash("paint"), "\x1b[31mwet paint\x1b[0m").user("[Request interrupted by user]")
    old.call(use("Agent"), "Done", {"agentId": "a", "totalToolUseCount": 7, "totalTokens": 33_854})
    old.user("The shed is red.", isCompactSummary=True)

    await page.get_by_role("link", name="New task").click()
    listed = page.get_by_role("list", name="Past sessions").get_by_role("button")
    await button(page, "Older").click()
    await expect(listed).to_have_count(6)
    await page.get_by_role("searchbox", name="Search past sessions").fill("nothing like it")
    await expect(page.get_by_text("No past session has all of those words.")).to_be_visible()
    await page.get_by_role("searchbox", name="Search past sessions").fill("shed")
    await listed.filter(has_text="Paint the shed").click()

    thread = conversation(page)
    await expect(thread).to_contain_text(re.compile("Painting.*Interrupted.*7 steps · 34K tokens.*Compacted"))
    for folded, inside in (
        ("Thinking", "Red, surely."),
        ("paint", "wet paint"),
        ("Compacted", "The shed is red."),
    ):
        await expect(thread.get_by_text(inside)).to_have_count(0)
        await thread.get_by_text(folded, exact=True).click()
        await expect(thread.get_by_text(inside)).to_be_visible()
    await expect(thread.get_by_text("wet paint")).to_have_css("color", "rgb(176, 33, 26)")
    await audit(page)
