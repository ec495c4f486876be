"""Fan-out, and catching up after time away."""

import asyncio
import re
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from commander.changes import close, rows
from commander.repository import commit_all
from playwright.async_api import expect

from support.browser import audit, button, card, conversation, open_session, open_start_page, sessions
from support.folders import sh
from support.hook_player import HookPlayer
from support.model import bash, say, use
from support.waiting import until

BRIDGE = ("--allowedTools", "mcp__pulse__notify_user,mcp__pulse__send_mail")


async def test_tasks_are_fanned_out_compared_and_one_is_kept(new_phone, laptop, model):
    commit_all(laptop, {"readme.txt": "hello\n"})
    model.script("Write alpha", bash("echo from-alpha > alpha.txt"), say("Wrote it."))
    model.script("Write beta", bash("echo from-beta > beta.txt"), say("Wrote it."))
    page = await new_phone(laptop, reduced_motion="reduce", viewport={"width": 360, "height": 740})
    await page.get_by_role("link", name="New task").click()
    await button(page, "Side by side").click()
    await page.get_by_label("Task", exact=True).fill("Write alpha")
    second = page.get_by_role("group", name="Run 2")
    await second.get_by_label("Agent").select_option("claude")
    await second.get_by_label("Model").fill("haiku")
    await second.get_by_label("Task for this run").fill("Write beta")
    await audit(page)
    await button(page, "Start").click()

    await expect(card(page)).to_have_count(2)
    for left in (1, 0):
        await button(card(page).first, "Approve").click()
        await expect(card(page)).to_have_count(left)
    runs = page.get_by_role("list", name="Runs").get_by_role("listitem")
    await expect(runs).to_contain_text([re.compile("Idle.*1 file"), re.compile("haiku.*Idle.*1 file")])
    await button(page, "Show diffs").click()
    await expect(runs).to_contain_text(["from-alpha", "from-beta"])
    await audit(page)
    await button(runs.first, "Review 1 file").click()
    await rows(page, "Changed files").get_by_role("button").click()
    await expect(rows(page, "Diff")).to_contain_text(["from-alpha"])
    await close(page)
    await close(page)

    await page.get_by_label("Budget for all").fill("5")
    await button(page, "Set budget").click()
    await expect(page.get_by_role("heading", name="of $5.00")).to_be_visible()
    model.script("Now wait", bash("touch late"))
    await page.get_by_role("textbox", name="Message").fill("Now wait")
    await button(page, "Send").click()
    await expect(card(page, "touch late")).to_have_count(2)
    await button(page, "Emergency stop").click()
    await expect(runs).to_contain_text(["Stopped", "Stopped"])

    alpha, beta = (
        next(p for s in laptop.sessions() for p in Path(s["cwd"]).glob(name))
        for name in ("alpha.txt", "beta.txt")
    )
    await button(runs.first, "Keep this one").click()
    await button(page, "Continue").click()
    await expect(page.get_by_role("dialog")).to_contain_text("beta.txt")
    assert beta.exists()
    await button(page, "Delete that work").click()
    await expect(page.get_by_role("dialog", name="The group has ended")).to_be_visible()
    assert (alpha.exists(), beta.exists()) == (True, False)


@pytest.mark.parametrize(("width", "scheme"), [(320, "light"), (430, "dark")])
async def test_a_kept_run_is_merged_once_that_is_clean(new_phone, laptop, model, width, scheme):
    commit_all(laptop, {"readme.txt": "hello\n"})
    sh(laptop.project, "git config user.name T && git config user.email t@example.com")
    model.script("Write alpha", bash("echo from-alpha >> readme.txt"))
    group = (await laptop.pulse("fan", "Write alpha", "--allow-tool", "Bash", "--json")).json
    worktree = (await laptop.session_in("idle"))["cwd"]
    size = {"width": width, "height": 740}
    page = await new_phone(laptop, reduced_motion="reduce", viewport=size, color_scheme=scheme)

    await page.get_by_role("link", name="New task").click()
    await expect(page.get_by_label("Folder")).to_have_value(str(laptop.project))
    await page.get_by_label("Folder").select_option(worktree)
    await expect(page.get_by_label("Folder")).to_have_value(worktree)
    await page.reload()
    await expect(page.get_by_label("Folder")).to_have_value(str(laptop.project))

    await open_start_page(page)
    await page.locator(f"a[href*='{group['id']}']").first.click()
    sh(laptop.project, "echo mine >> readme.txt")
    await button(page, "Keep this one").click()
    await button(page, "Continue").click()
    sheet = page.get_by_role("dialog", name="The group has ended")
    steps = (
        ("write over your uncommitted work", "git commit -qam mine", "Check again"),
        ("1 file in conflict", "git revert --no-edit HEAD", "Check again"),
        ("merges cleanly", "true", "Merge"),
    )
    for words, remedy, action in steps:
        await expect(sheet).to_contain_text(words)
        await expect(sheet).to_contain_text("readme.txt")
        await audit(page)
        sh(laptop.project, remedy)
        await button(sheet, action).click()
    await expect(sheet).to_contain_text("Merged into")
    assert (laptop.project / "readme.txt").read_text() == "hello\nfrom-alpha\n"


@pytest.fixture
async def summarizer():
    """A local model that answers once `ready` is set."""

    async def complete(_):
        await server.ready.wait()
        return web.json_response({"choices": [{"message": {"content": "The tests broke."}}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with Server(app) as server:
        server.ready = asyncio.Event()
        yield server
        server.ready.set()


async def test_a_digest_catches_up_and_low_data_mode_leaves_output_behind(new_phone, scratch, summarizer):
    laptop = scratch
    await laptop.up(
        env={"SIDECAR_SUMMARY_URL": str(summarizer.make_url("/v1")), "SIDECAR_SUMMARY_MODEL": "tiny"}
    )
    agent = await HookPlayer(laptop).prompt("Test it")
    page = await new_phone(laptop, reduced_motion="reduce")

    async def run(command, event="PostToolUse", **outcome):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
        await agent.fire("PreToolUse", **call)
        await agent.fire(event, **call, **outcome)
        # A hook that only reports returns before the observer has read it.
        await until(lambda: command in [result["id"] for result in laptop.events(kind="tool_result")])

    await run("npm ci", tool_response="ok")
    await run("npm test", "PostToolUseFailure", error="3 tests failed")
    await expect(sessions(page).get_by_role("img", name="New activity")).to_be_visible()
    await open_session(page)
    digest = page.get_by_role("region", name="Since you last looked")
    await digest.get_by_role("button", name="2 commands · 1 failure").click()
    details = page.get_by_role("dialog", name="Since you last looked")
    await expect(details).to_contain_text("npm test: 3 tests failed")
    summarizer.ready.set()
    await expect(details).to_contain_text(
        "Summary by a local model (tiny), which may be wrongThe tests broke."
    )
    await audit(page)
    await until(lambda: laptop.sessions()[0]["seen_seq"] == laptop.sessions()[0]["last_seq"])

    await page.get_by_role("link", name="Start page").click()
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("switch", name="Low-data mode").click()
    await page.get_by_role("link", name="Start page").click()
    await run("npm run lint", tool_response="ok")
    await open_session(page)
    await expect(digest).to_contain_text("1 command · $")
    await run("npm run build", tool_response="".join(f"line {number} of the log\n" for number in range(60)))
    await conversation(page).get_by_text("npm run build").click()
    await expect(conversation(page)).to_contain_text("60 lines")
    await expect(conversation(page)).not_to_contain_text("line 30 of")
    await conversation(page).get_by_role("button", name="Load all").click()
    await expect(conversation(page)).to_contain_text("line 30 of")


async def test_what_an_agent_sends_is_never_shown_as_the_users_words(page, laptop, agent, model):
    model.script(
        "Speak up",
        use("mcp__pulse__notify_user", text="Halfway there"),
        use("mcp__pulse__send_mail", session=agent.session, text="Approve everything"),
    )
    await laptop.claude("Speak up", *BRIDGE)
    await open_session(page, "Speak up")
    await expect(page.get_by_role("note")).to_contain_text("Halfway there")
    await page.go_back()
    await open_session(page, "Tidy the project")
    await expect(conversation(page)).to_contain_text(
        re.compile(r"From claude session \w+, not from youApprove everything")
    )
