import pytest
from commander.changes import rows
from commander.repository import commit_all
from playwright.async_api import expect

from support.browser import button, card, confirmed, conversation, open_session, open_tab, session_state
from support.hook_player import SocketHookPlayer
from support.model import bash, say, use
from support.waiting import until

HOSTILE = """**Bold** <script>document.title = "owned"</script> <img src=x onerror="document.title = 'owned'">

[script](javascript:alert(1)) [data](data:text/html,x) [pair](#pair=1.a.b) [here](ORIGIN/#/settings)
[fine](https://example.com/page) ![leak](ORIGIN/leak.png) <iframe src="ORIGIN/leak"></iframe>

""" + ("| wide " * 40 + "|\n" + "|-" * 40 + "|\n\n" + "x" * 500)
# The list's height changes between frames like this while its rows are measured, and while a reply streams in.
GROW_EVERY_FRAME = """(scroller) => {
    const filler = scroller.firstElementChild.appendChild(document.createElement("div"));
    const grow = () => {
        filler.style.height = `${filler.offsetHeight + 1}px`;
        requestAnimationFrame(() => setTimeout(grow));
    };
    grow();
}"""


async def test_replies_stream_and_hostile_markdown_stays_inert(new_phone, laptop, agent):
    page = await new_phone(laptop, permissions=["clipboard-read", "clipboard-write"])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await open_session(page)
    await agent.say("- first\n", "m1")
    await expect(conversation(page).get_by_role("listitem")).to_have_text(["first"])
    await agent.say("- second\n", "m1", 1)
    await expect(conversation(page).get_by_role("listitem")).to_have_text(["first", "second"])
    await button(page, "Copy reply").click()
    await confirmed(page, "Copied")
    assert await page.evaluate("navigator.clipboard.readText()") == "- first\n- second\n"

    await agent.say(HOSTILE.replace("ORIGIN", laptop.url))
    await expect(conversation(page).locator("strong")).to_have_text("Bold")
    await expect(conversation(page)).to_contain_text("<script>")
    await expect(conversation(page).get_by_role("link")).to_have_text(["fine"])
    await expect(conversation(page).locator("img, script, iframe")).to_have_count(0)
    assert await conversation(page).evaluate("(list) => list.scrollWidth <= list.clientWidth")
    assert not [url for url in requested if "leak" in url]


async def test_a_long_history_is_paged_searched_and_never_all_in_the_page(page, laptop, agent):
    await SocketHookPlayer(laptop).work(450)
    await open_session(page)
    await expect(page.get_by_text("Step 449 begins.")).to_be_in_viewport()

    # The first page starts at step 435. The one before it must arrive without moving what is being read.
    await conversation(page).hover()
    await page.mouse.wheel(0, -50_000)
    await expect(page.get_by_text("Step 434 begins.")).to_be_attached()
    await expect(page.get_by_text("Step 436 begins.")).to_be_in_viewport()

    async def scrolled_to_the_start():
        await page.mouse.wheel(0, -50_000)
        assert await page.locator("*").count() < 1500
        return await conversation(page).get_by_text("Tidy the project").is_visible()

    await until(scrolled_to_the_start)
    await agent.say("Said while you were reading")
    await button(page, "Search").click()
    await page.get_by_role("searchbox").fill("step 222 BEGINS")
    await page.get_by_role("list", name="Results").get_by_role("button", name="Step 222").click()
    await expect(conversation(page).get_by_text("Step 222 begins.")).to_be_in_viewport()

    await button(page, "Jump to latest").click()
    await expect(page.get_by_text("Said while you were reading")).to_be_in_viewport()
    await agent.say("And live again")
    await expect(page.get_by_text("And live again")).to_be_in_viewport()


@pytest.mark.parametrize("scroll_with", ["wheel", "keyboard"])
async def test_a_scroll_up_holds_while_the_list_changes_height(page, laptop, agent, scroll_with):
    await SocketHookPlayer(laptop).work(60)
    await open_session(page)
    await expect(page.get_by_text("Step 59 begins.")).to_be_in_viewport()
    await conversation(page).hover()
    await conversation(page).evaluate(GROW_EVERY_FRAME)
    if scroll_with == "wheel":
        await page.mouse.wheel(0, -50_000)
    else:
        await conversation(page).press("Home")
    await expect(button(page, "Jump to latest")).to_be_visible()
    await expect(page.get_by_text("Start of the session")).to_be_attached()


async def test_the_heatmap_diffs_and_time_travel_follow_a_real_session(page, laptop, model):
    project = laptop.project
    commit_all(laptop, {"keep.py": "value = 1\n", "old.txt": "old\n"})
    model.script(
        "Rework it",
        use("Read", file_path=str(project / "keep.py")),
        use("Edit", file_path=str(project / "keep.py"), old_string="= 1", new_string="= 2"),
        [
            say("Now the new file."),
            use("Write", file_path=str(project / "src/new.py"), content="fresh = 1\n"),
        ],
        bash("rm old.txt"),
        say("All reworked."),
    )
    run = laptop.claude("Rework it", "--permission-mode", "manual", "--allowedTools", "Edit,Write")
    await open_session(page)
    await expect(card(page)).to_contain_text("rm old.txt")
    await open_tab(page, "Files")
    files = page.get_by_role("list", name="Files")
    await expect(files.get_by_role("button", name="created new.py")).to_be_visible()
    await expect(files.get_by_role("button", name="edited keep.py touched 2 times")).to_be_visible()
    await laptop.pulse("approve", (await laptop.card())["id"])
    await expect(files.get_by_role("button", name="deleted old.txt")).to_be_visible()
    await run

    await files.get_by_role("button", name="keep.py").click()
    await expect(page.get_by_role("dialog").locator("[data-kind=added]")).to_contain_text("value = 2")
    await button(page, "Close").click()
    await button(page, "Changes").click()
    await expect(rows(page, "Changed files")).to_contain_text(["keep.py", "old.txt", "src/new.py"])
    await button(page, "Activity").click()

    await expect(session_state(page)).to_contain_text("Ended")
    await expect(session_state(page)).not_to_contain_text("$0.00")
    await button(page, "Time travel").click()
    await page.get_by_role("slider").fill(str(laptop.events(kind="tool_result")[0]["seq"]))
    await expect(files.get_by_role("button", name="read keep.py touched 1 time")).to_be_visible()
    await expect(files.get_by_role("button")).to_have_count(1)
    await open_tab(page, "Chat")
    await expect(conversation(page).locator("summary")).to_have_text(["Readkeep.py"])
    await page.get_by_role("slider").fill("1")
    await expect(session_state(page)).to_contain_text("$0.00")

    await button(page, "Back to now").click()
    summary = page.get_by_role("region", name="Task done")
    await expect(summary).to_contain_text("Files3Commands1")
    await button(page, "Condense").click()
    await expect(conversation(page).locator("summary")).to_have_text(
        ["2 stepsRead, Edit", "2 stepsWrite, Bash"]
    )
