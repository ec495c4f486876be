"""How long the gate's look at the disk takes, against `git status` in the same tree."""

import asyncio
import subprocess
import time
from statistics import median

from benchmarks.checkpoints import make_project, timed
from observer.approvals.assess import assess
from observer.checkpoints.work import Record, Work
from observer.model.calls import Action
from observer.risk import PathContext
from support.folders import sh
from support.laptop import Laptop

ROUNDS = 9
COMMANDS = (
    "pytest -q",
    "npm test",
    "rm notes.md",
    "rm -rf node_modules",
    "rm -r pkg1/mod1",
    "git checkout pkg0",
    "git reset --hard",
    "git clean -fdx",
    "find . -name '*.pyc' -delete",
    "rm -rf *",
)


async def measure(laptop):
    root = str(laptop.project)
    context = PathContext(root, str(laptop.home), project=root)

    async def record(_):
        return Record(root, lambda _: False)

    def status():
        subprocess.run(["git", "status"], cwd=root, env=laptop.env, capture_output=True)

    for command in COMMANDS:
        action, ours, theirs = Action(id="c", tool="Bash", input={}, command=command), [], []
        for _ in range(ROUNDS):
            theirs.append(timed(status))
            started = time.perf_counter()
            call = await asyncio.to_thread(assess, action, context, [], Work(record))
            ours.append(time.perf_counter() - started)
        ours, theirs = median(ours) * 1e3, median(theirs) * 1e3
        print(f"  {command}: {ours:.1f} ms, {ours / theirs:.2f}x `git status`, {call.rating.level}")


async def main() -> None:
    for count in (5000, 50_000):
        print(f"{count:,} files")
        async with Laptop() as laptop:
            await asyncio.to_thread(make_project, laptop.project, count)
            sh(
                laptop.project,
                """echo x > notes.md; echo '{"scripts": {"test": "tsc && vitest"}}' > package.json""",
            )
            await measure(laptop)
