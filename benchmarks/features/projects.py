"""Turns that change many files, and worktrees."""

import asyncio
from pathlib import Path

from benchmarks.features.meter import WAYS, Meter
from support.folders import sh
from support.hook_player import SocketHookPlayer, tool_call
from support.model import say
from support.waiting import until


def _write(folder: Path, count: int, version: str) -> None:
    """Half of the files share a folder, and the rest lie up to 30 folders deep."""
    for number in range(count):
        file = folder / ("flat" if number % 2 else "deep/" * (number % 30 + 1)) / f"f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            f"{version} = {number}\n" + "".join(f"name_{line} = {number}\n" for line in range(40))
        )


async def _up_in_repository(meter: Meter, count: int) -> None:
    await asyncio.to_thread(_write, meter.laptop.project, count, "first")
    commit = "git init -q; git config user.name A; git config user.email a@b.c; git config gc.auto 0"
    await asyncio.to_thread(sh, meter.laptop.project, f"{commit}; git add -A; git commit -qm first")
    await meter.up()


async def _undo(meter: Meter, way: str, redo: bool) -> None:
    if way == "CLI":
        await meter.laptop.pulse("redo" if redo else "undo", "s1", "--yes")
    else:
        plan = await meter.command(way, "plan_undo", session="s1", redo=redo)
        assert (await meter.command(way, "undo", session="s1", redo=redo, confirm=plan["confirm"]))["done"]


async def files(meter: Meter, scale: int) -> None:
    """a turn that changes 300 / 3,000 files"""
    laptop, count, call = meter.laptop, 300 * scale, tool_call("Bash", command="make format")
    await _up_in_repository(meter, count)
    async with meter.timing("the turn begins", "REST"):
        agent = await SocketHookPlayer(laptop).prompt("Format")
        await agent.fire("PreToolUse", **call)
    await asyncio.to_thread(_write, laptop.project, count, "second")
    async with meter.timing("the turn ends", "REST"):
        await agent.fire("PostToolUse", tool_response="", **call)
        await agent.fire("Stop")
        await until(lambda: meter.phone.state("session", "s1")["last_task"])
    await meter.each_way("list the changes", "changes", ("diff", "s1", "--stat"), session="s1")
    await meter.each_way("diff", "diff", ("diff", "s1"), session="s1")
    await meter.each_way("one file's diff", "diff", session="s1", path=str(laptop.project / "flat/f1.py"))
    await meter.each_way("against the branch", "changes", session="s1", branch=True)
    await meter.each_way("heatmap", "moment", session="s1")
    await meter.each_way("digest", "digest", ("catchup", "s1"), session="s1", after=0)
    await meter.each_way("browse a folder", "list_files", session="s1", folder="flat")
    await meter.each_way("find a file", "list_files", session="s1", query="f2")
    for way in WAYS:
        await meter.time("plan and undo", way, _undo(meter, way, False))
        await meter.time("plan and redo", way, _undo(meter, way, True))


async def worktrees(meter: Meter, scale: int) -> None:
    """two runs of the real `claude` on 300 / 3,000 files, one of which changes a third"""
    laptop = meter.laptop
    await _up_in_repository(meter, 300 * scale)
    meter.model.script("Try", say("Done."))
    tasks = [{"text": "Try"}] * 2
    group = await meter.one_way("fan out", "REST", "fan", (), cwd=str(laptop.project), tasks=tasks)
    kept, _ = [await laptop.session_in("idle", name) for name in group["sessions"]]
    await asyncio.to_thread(_write, Path(kept["cwd"]), 100 * scale, "second")
    await meter.each_way("set the budget", "budget_group", group=group["id"], max_budget_usd=5)
    await meter.time("wait for a finished task", "CLI", laptop.pulse("wait", kept["id"]))
    plan = await meter.each_way("plan a merge", "plan_merge", session=kept["id"])
    await meter.one_way("merge", "phone", "merge", (), session=kept["id"], confirm=plan["confirm"])
    await meter.one_way("keep one", "phone", "keep", (), group=group["id"], session=kept["id"])


SCENES = (files, worktrees)
