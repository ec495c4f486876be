"""Starting a task as it should go on: its mode, model and worktree, and the cards that change its mode."""

import json
import re
from pathlib import Path

from commander.repository import commit_all
from playwright.async_api import expect

from support.browser import (
    audit,
    button,
    card,
    confirmed,
    conversation,
    fully_loaded,
    message_box,
    open_session,
    open_start_page,
)
from support.desk import Tmux
from support.model import bash, say, use, write_plan
from support.story import turns_ended

IDENTITY = "-c user.name=T -c user.email=t@example.com"


async def open_form(page):
    await page.get_by_role("link", name="New task").click()


def field(page, name):
    return page.get_by_label(name, exact=True)


async def start(page, text):
    await field(page, "Task").fill(text)
    await button(page, "Start").click()


async def git(laptop, *arguments):
    ran = await laptop.run("git", *arguments)
    assert ran.code == 0, ran
    return ran.out.strip()


async def test_a_feature_goes_from_prompt_to_pushed_branch_in_three_approvals_and_on_to_the_desk(
    page, laptop, model
):
    commit_all(laptop, {"shop.py": "PRICE = 10\n"})
    remote = laptop.root / "remote.git"
    await git(laptop, "init", "--bare", remote)
    await git(laptop, "remote", "add", "origin", remote)

    def in_worktree(tool, name, **more):
        return lambda _: use(tool, file_path=f"{laptop.sessions()[0]['cwd']}/{name}", **more)

    model.script(
        "Add coupons",
        in_worktree("Read", "shop.py"),
        write_plan("# Coupons\n\n1. Add `discounted`.\n2. Test it.\n3. Push."),
        use("ExitPlanMode"),
        in_worktree("Edit", "shop.py", old_string="10\n", new_string="10\nCOUPON = 2\n"),
        in_worktree("Write", "coupon.py", content="from shop import *\ndiscounted = PRICE - COUPON\n"),
        in_worktree("Write", "test_coupon.py", content="import coupon\nassert coupon.discounted == 8\n"),
        bash("python3 -B test_coupon.py"),
        bash("git status --short"),
        bash(f"git add -A && git {IDENTITY} commit -m 'Add coupons' && git push -u origin HEAD"),
        say("Coupons are pushed."),
    )
    model.script("What next?", say("Open a pull request."))
    await open_form(page)
    await field(page, "Mode").select_option("plan")
    await field(page, "Model").select_option("sonnet")
    await field(page, "Effort").select_option("high")
    await field(page, "In a new worktree").click()
    await start(page, "Add coupons")
    await button(card(page, "Coupons"), "Approve, accept edits").click()
    await button(card(page, "python3 -B"), "Approve").click()
    await button(card(page, "git push"), "Approve").click()
    await expect(page.get_by_role("region", name="Task done")).to_be_visible()

    [session] = laptop.sessions()
    assert len((await laptop.pulse("audit", "--json")).out.splitlines()) == 3
    assert await git(laptop, "-C", remote, "log", "-1", "--format=%s", session["branch"]) == "Add coupons"
    assert "COUPON" in await git(laptop, "-C", remote, "show", f"{session['branch']}:shop.py")
    assert Path(session["cwd"]).parent.name == "project-worktrees"
    assert (laptop.project / "shop.py").read_text() == "PRICE = 10\n"

    async with Tmux(laptop) as desk:
        await desk.run(f"{laptop.program} resume {session['id'][:8]}")
        await desk.shows("Coupons are pushed.")
        await desk.shows("accept edits on")
        await desk.prompt("What next?")
        await expect(conversation(page)).to_contain_text("Open a pull request.")
    request = next(request for request in reversed(model.requests) if request.get("tools"))
    assert "Coupons are pushed." in json.dumps(request["messages"])
    assert ("sonnet" in request["model"], request["output_config"]["effort"]) == (True, "high")
    assert not laptop.headless_agents()


async def test_a_task_with_a_file_is_merged_from_its_worktree_which_is_then_removed(page, laptop, model):
    commit_all(laptop, {".gitignore": "*.log\n"})
    for setting in ("user.name", "user.email"):
        await git(laptop, "config", setting, "t@example.com")
    model.script("Mend it", bash("echo mended > fix.txt; echo kept > run.log"))
    await open_form(page)
    log = {"name": "build.txt", "mimeType": "text/plain", "buffer": b"Linker exploded"}
    await page.locator("input[type=file]").set_input_files(log)
    await field(page, "In a new worktree").click()
    await field(page, "Mode").select_option("bypassPermissions")
    await start(page, "Mend it")
    await turns_ended(laptop, 1)
    [session] = laptop.sessions()
    assert (session["title"], session["worktree_of"]) == ("Mend it", str(laptop.project))
    assert "Linker exploded" in json.dumps(model.requests[-1])

    await button(page, "Worktree Merge or remove").click()
    await expect(page.get_by_role("dialog")).to_contain_text("It merges cleanly")
    await audit(page)
    await button(page, "Merge").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Merged into")
    assert (laptop.project / "fix.txt").read_text() == "mended\n"
    await button(page, "Remove").click()
    await button(page, "Continue").click()
    await expect(page.get_by_role("dialog", name="This work was never committed")).to_contain_text("run.log")
    assert Path(session["cwd"], "run.log").exists()
    await button(page, "Delete that work").click()
    await confirmed(page, "Worktree removed")
    assert not Path(session["cwd"]).exists()
    await expect(message_box(page)).to_be_disabled()
    await expect(button(page, "Worktree Merge or remove")).to_have_count(0)


async def test_a_plan_is_sent_back_and_one_edit_accepts_the_rest(page, laptop, model):
    writes = [use("Write", file_path=str(laptop.project / name), content="x\n") for name in "abc"]
    plans = [step for text in ("# First", "# Second") for step in (write_plan(text), use("ExitPlanMode"))]
    model.script("Plan it", *plans, *writes, bash("python3 -V && touch d | cat; python3 -c 1"))
    await laptop.pulse("run", "--detach", "--permission-mode", "plan", "Plan it")
    await expect(button(card(page, "First"), "Approve in auto mode")).to_be_enabled()
    await audit(page)
    await button(page, "Ask for changes").click()
    await field(page, "Note").fill("Use three files")
    await button(page, "Send changes").click()
    await button(card(page, "Second"), "Approve").click()
    assert model.has_read("asked for changes to the plan through Pulse. They said: Use three files")

    await button(page, "Accept all edits").click()
    await expect(card(page, "python3")).to_be_visible()
    await expect(button(page, "Accept all edits")).to_have_count(0)
    assert all((laptop.project / name).exists() for name in "abc")


async def test_choices_are_remembered_by_folder_and_a_task_can_be_written_offline(new_phone, scratch, proxy):
    other = scratch.root / "other"
    other.mkdir()
    await scratch.pulse("folders", "--add", other)
    page = await new_phone(scratch, reduced_motion="reduce")
    await open_form(page)
    await field(page, "Model").select_option("haiku")
    await field(page, "Folder").select_option(str(other))
    await expect(field(page, "Model")).to_have_value("")
    await field(page, "In a new worktree").click()
    await start(page, "Tidy")
    await expect(page.get_by_role("alert")).to_contain_text("needs a git repository")
    await audit(page)
    await field(page, "Folder").select_option(str(scratch.project))
    await open_start_page(page)
    await fully_loaded(page)

    proxy.go_silent()
    await page.reload()
    await open_form(page)
    await expect(field(page, "Model")).to_have_value("haiku")
    await expect(field(page, "In a new worktree")).not_to_be_checked()
    await expect(page.get_by_text("is out of reach")).to_be_visible()
    await start(page, "Never mind")
    await expect(button(page, "Waiting")).to_be_disabled()
    await button(page, "Cancel").click()
    await start(page, "Tidy")
    assert scratch.sessions() == []
    proxy.restore()
    proxy.reset()
    await turns_ended(scratch, 1)
    [session] = scratch.sessions()
    assert (session["title"], "haiku" in session["model"]) == ("Tidy", True)


async def test_a_conversation_is_rewound_and_forked(page, laptop, model):
    for prompt in ("Red", "Green", "Blue", "Teal"):
        model.script(prompt, say(f"{prompt} it is."))
    session = (await laptop.pulse("run", "Red")).out.split()[0]
    await laptop.pulse("run", "--resume", session, "Green")
    await open_session(page)
    await button(page, "Fork or rewind").click()
    await field(page, "Next prompt").fill("Blue")
    await expect(button(page, "Rewind")).to_be_disabled()
    await field(page, "Go on from").select_option(label="Before: Green")
    await button(page, "Rewind").click()
    await expect(conversation(page)).to_contain_text(re.compile("Rewound by 1 prompt.*Blue it is"))

    await button(page, "Fork or rewind").click()
    await field(page, "Next prompt").fill("Teal")
    await button(page, "Fork").click()
    await expect(conversation(page)).to_contain_text(
        re.compile("Red it is.*Blue it is.*Forked.*Teal.*Teal it is")
    )
    await expect(conversation(page)).not_to_contain_text("Green")
    assert session not in page.url
