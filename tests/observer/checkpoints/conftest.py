import os
import shutil
import time

import pytest

from support.folders import make_repository, sh
from support.hook_player import tool_call


class Agent:
    """Plays one session's hooks, and really runs its commands."""

    def __init__(self, observer, session="s1", cwd=None):
        self.observer, self.session, self.cwd = observer, session, cwd or observer.project

    async def hook(self, event, **fields):
        self.observer.now = time.time()
        return await (
            await self.observer.hook(event, self.session, **{"cwd": str(self.cwd), **fields})
        ).output

    async def begin(self):
        told = await self.hook("UserPromptSubmit", prompt="work")
        await self.observer.settle()
        return told

    async def start(self, tool, **given):
        call = tool_call(tool, **given)
        assert await self.hook("PreToolUse", **call) == {}
        return call

    async def finish(self, call):
        await self.hook("PostToolUse", tool_response="", **call)

    async def run(self, command):
        call = await self.start("Bash", command=command)
        sh(self.cwd, command, check=False)
        await self.finish(call)

    async def end(self):
        await self.hook("Stop")
        await self.observer.settle()
        return self.observer.events("turn_end", self.session)[-1]

    async def turn(self, *commands):
        await self.begin()
        for command in commands:
            await self.run(command)
        return await self.end()

    async def ask(self, kind, **fields):
        return await self.observer.command(kind, session=self.session, **fields)

    async def changes(self, **scope):
        found = await self.ask("changes", **scope)
        return {os.path.relpath(f.path, found.root): f.operation + "?" * f.uncertain for f in found.files}

    async def undo(self, **scope):
        plan = await self.ask("plan_undo", **scope)
        return await self.ask("undo", **scope, confirm=plan.confirm) if plan.confirm else plan


@pytest.fixture
async def agent(observer):
    """In a folder without git."""
    (observer.project.parent / "bin").mkdir()
    (observer.project.parent / "bin" / "git").symlink_to(
        shutil.which("git", path="/usr/local/bin:/usr/bin:/bin")
    )
    await observer.command("gate", level="off")
    return Agent(observer)


@pytest.fixture
def other(agent):
    return Agent(agent.observer, "s2")


@pytest.fixture
def repository(agent):
    make_repository(agent.cwd)
    return agent.cwd
