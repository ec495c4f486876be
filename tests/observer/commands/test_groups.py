"""Fan-out over git worktrees, with the real Claude Code."""

import asyncio
import re
from pathlib import Path

import pytest

from relay.protocol.errors import PulseError
from support.hook_player import tool_call
from support.model import bash, say
from support.story import turns_ended
from support.waiting import until

COMMIT = "git add -A && git -c user.name=T -c user.email=t@example.com commit -qm work"
ALLOW = {"allow_tools": ["Bash"]}


@pytest.fixture
async def repository(laptop):
    (laptop.project / "a.txt").write_text("one\n")
    assert (await laptop.run("sh", "-c", f"git init -q && {COMMIT}")).code == 0
    return laptop.project


async def branches(laptop):
    return (await laptop.run("git", "branch", "--list", "--format=%(refname:short)", "pulse/*")).out.split()


async def test_tasks_run_apart_and_keeping_one_loses_nothing_unasked(laptop, model, phone, repository):
    model.script("keep me", bash("echo kept >> a.txt"))
    model.script("commit", bash(f"echo committed >> a.txt && {COMMIT}"))
    model.script("leave loose", bash("echo loose > new.txt"))
    group = (
        await laptop.pulse("fan", "keep me", "commit", "leave loose", "--allow-tool", "Bash", "--json")
    ).json
    kept, committed, loose = group["sessions"]
    for session in group["sessions"]:
        await turns_ended(laptop, 1, session)
    folders = {session["id"]: Path(session["cwd"]) for session in laptop.sessions()}
    assert (repository / "a.txt").read_text() == "one\n"
    assert len(await branches(laptop)) == 3
    assert await until(lambda: phone.state("machine")["groups"]) == [group]
    for session, line in ((kept, "+kept"), (committed, "+committed"), (loose, "+loose")):
        assert line in (await phone.command("diff", session=session))["diff"]["text"]

    declined = await laptop.pulse("group", "keep", group["id"], kept, given=b"n\n", check=False)
    assert (declined.code, "new.txt" in declined.out) == (1, True)
    asked = await phone.command("keep", group=group["id"], session=kept)
    assert asked["unsaved"] == [{"session": loose, "files": ["new.txt"], "count": 1}]
    (folders[loose] / "later.txt").write_text("written after the question")
    asked = await phone.command("keep", group=group["id"], session=kept, confirm=asked["confirm"])
    assert (asked["unsaved"][0]["count"], all(folder.exists() for folder in folders.values())) == (2, True)
    done = await phone.command("keep", group=group["id"], session=kept, confirm=asked["confirm"])
    assert "holds commits, so it stays" in done["report"]
    assert [folder.exists() for folder in (folders[kept], folders[committed], folders[loose])] == [
        True,
        False,
        False,
    ]
    assert (folders[kept] / "a.txt").read_text() == "one\nkept\n"
    assert len(await branches(laptop)) == 2
    assert (await laptop.pulse("group", "--json")).json == []


async def fanned(laptop, model, *commands):
    """Returns the group's id, and each run's session once it is idle."""
    for number, command in enumerate(commands):
        model.script(f"task {number}", bash(command))
    tasks = [f"task {number}" for number in range(len(commands))]
    group = (await laptop.pulse("fan", *tasks, "--allow-tool", "Bash", "--json")).json
    for session in group["sessions"]:
        await turns_ended(laptop, 1, session)
    return group["id"], [laptop.client.command("session", session=each) for each in group["sessions"]]


async def test_a_folder_in_which_anything_works_is_not_removed(laptop, model, phone, repository):
    group, [run] = await fanned(laptop, model, "mkdir sub")
    inside = Path(run["cwd"]) / "sub"

    async def is_refused(cause):
        with pytest.raises(PulseError, match=cause):
            await phone.command("keep", group=group, session=None)
        assert inside.exists()

    await laptop.hook("SessionStart", "desk", cwd=str(inside))
    await is_refused("Session desk .* works in")
    await laptop.hook("SessionEnd", "desk")

    moved = {"cwd": str(inside), **tool_call("Bash", command="touch x")}
    await laptop.hook("UserPromptSubmit", "visitor", prompt="go there")
    await laptop.hook("PreToolUse", "visitor", **moved)
    await is_refused("Session visitor .* works in")
    await laptop.hook("SessionEnd", "visitor")

    unseen = await laptop.spawn("sleep", "600", cwd=inside)
    await is_refused(f"sleep .process {unseen.pid}")
    unseen.kill()
    await unseen.wait()

    model.script("serve", bash("sleep 600", run_in_background=True))
    await phone.command("send", session=run["id"], text="serve")
    await until(lambda: laptop.client.command("session", session=run["id"])["jobs"])
    await is_refused("background job")
    await laptop.pulse("group", "stop", group)
    await until(lambda: laptop.client.command("session", session=run["id"])["state"] == "stopped")
    await phone.command("keep", group=group, session=None)
    assert not inside.exists()


async def test_keep_offers_a_merge_and_new_tasks_stay_out_of_worktrees(laptop, model, phone, repository):
    await laptop.run("sh", "-c", "git config user.name T && git config user.email t@example.com")
    work = f"git switch -qc own && echo two >> a.txt && {COMMIT} && echo loose > b.txt"
    group, runs = await fanned(laptop, model, work, "cat a.txt")
    assert re.findall(r"\$\S+ +(\d+) +/", (await laptop.pulse("group")).out) == ["2", "0"]
    places = await phone.command("places")
    assert (places["folders"][0], set(places["worktrees"])) == (
        str(repository),
        {each["cwd"] for each in runs},
    )

    said = (await laptop.pulse("group", "keep", group, runs[0]["id"])).out
    assert "The branch own holds 1 commit. No branch holds its 1 changed file" in said
    assert ("Commit and merge it?" in said, (repository / "b.txt").exists()) == (True, False)
    assert (await phone.command("places"))["folders"] == [str(repository), runs[0]["cwd"]]

    stale = (await phone.command("plan_merge", session=runs[0]["id"]))["confirm"]
    (Path(runs[0]["cwd"]) / "b.txt").write_text("changed\n")
    assert (await phone.command("merge", session=runs[0]["id"], confirm=stale))["state"] == "clean"
    assert "Merged into" in (await laptop.pulse("group", "merge", runs[0]["id"][:8], given=b"y\n")).out
    assert [(repository / name).read_text() for name in ("a.txt", "b.txt")] == ["one\ntwo\n", "changed\n"]
    assert "no worktree" in (await laptop.pulse("group", "merge", runs[1]["id"], check=False)).err


async def test_one_task_for_two_models_is_messaged_stopped_and_held_to_one_budget(
    laptop, model, phone, repository
):
    model.script("think", [asyncio.Event()])
    model.script("loop", *[[say("More."), bash("ls")]] * 500)
    tasks = [{"text": "think", "config": {**ALLOW, "model": name}} for name in ("sonnet", "opus")]
    group = await phone.command("fan", cwd=str(repository), tasks=tasks)
    await until(lambda: len({request["model"] for request in model.requests}) == 2)
    with pytest.raises(PulseError, match="still working"):
        await phone.command("keep", group=group["id"], session=None)
    await laptop.pulse("group", "stop", group["id"])
    for session in group["sessions"]:
        await laptop.session_in("stopped", session)

    await laptop.pulse("group", "budget", group["id"], "0.05")
    await laptop.pulse("group", "send", group["id"], "loop")
    for session in group["sessions"]:
        await until(lambda s=session: "the group's budget" in str(laptop.events(s, "notice")))
        await laptop.session_in("stopped", session)
    assert sum(session["usage"]["cost_usd"] for session in laptop.sessions()) >= 0.05
    with pytest.raises(PulseError, match="spent its budget"):
        await phone.command("send_group", group=group["id"], text="more")


async def test_a_fan_that_cannot_start_whole_leaves_nothing_behind(laptop, repository):
    ran = await laptop.pulse("fan", "task", "--agent", "claude", "--agent", "nobody", check=False)
    assert "no agent nobody" in ran.err
    assert (laptop.sessions(), await branches(laptop), list(laptop.root.glob("*-worktrees"))) == ([], [], [])
    assert (
        "needs a git repository" in (await laptop.pulse("fan", "task", "--cwd", laptop.home, check=False)).err
    )
