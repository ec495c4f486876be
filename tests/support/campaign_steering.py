"""The campaign's sessions that change real files, and that a device stops, queues messages for and undoes."""

import asyncio
import itertools
from collections import Counter, defaultdict

from support.hook_player import tool_call

AUTOMATIC = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>"


class Steering:
    """What all of those sessions did, and the promises that were broken."""

    def __init__(self):
        self.done, self.violations = Counter(), defaultdict(list)

    def check(self, holds, promise, about):
        if not holds:
            self.violations[promise].append(about)


class SteeredSession:
    def __init__(self, campaign, agent, devices):
        self._campaign, self._agent, self._devices = campaign, agent, devices
        self._steering, self._folder = campaign.steering, agent.folder
        self._names = (f"{agent.session}-{number}" for number in itertools.count())
        (self._folder / "kept.txt").write_text("the user's\n")

    def _disk(self):
        return {path.name: path.read_text() for path in self._folder.iterdir()}

    async def _command(self, kind, **fields):
        device = self._campaign.random.choice(self._devices)
        return (await device.command(kind, session=self._agent.session, **fields))["result"]

    async def _write(self, name):
        """Returns whether the gate let it."""
        path, content = self._folder / name, next(self._names)
        call = tool_call("Write", file_path=str(path), content=content)
        output = await self._agent.fire("PreToolUse", **call)
        if output is None or output.get("permissionDecision") == "deny":
            return False
        path.write_text(content)
        await self._agent.fire("PostToolUse", **call, tool_response={})
        return True

    async def work_until(self, is_over):
        """Each kind of turn comes at least once."""
        for number, turn in enumerate(itertools.cycle((self._undone, self._queued, self._stopped))):
            if number >= 3 and is_over():
                break
            await self._agent.begin_turn()
            await turn()
        await self._agent.begin_turn()
        await self._agent.end_turn()

    async def _stopped(self):
        if await self._command("stop"):
            self._steering.done["stops"] += 1
            for _ in range(2):
                woken = await self._agent.fire("UserPromptSubmit", prompt=AUTOMATIC)
                self._steering.done["automatic prompts"] += 1
                self._steering.check(woken is None or woken.get("decision"), "woke after a stop", woken)
                self._steering.check(
                    not await self._write("late.txt"), "ran after a stop", self._agent.session
                )
        await self._agent.end_turn()

    async def _queued(self):
        campaign, text = self._campaign, f"later {next(self._names)}"
        is_queued = await self._command("send", text=text, after=True)
        await self._write("notes.txt")
        self._steering.check(text not in campaign.read, "a queued message came early", text)
        await self._agent.end_turn()
        if is_queued:
            campaign.messages.append(text)
            self._steering.done["queued messages"] += 1
            # Before a stop can drop it. One that never comes is found among the lost messages.
            for _ in itertools.takewhile(lambda _: text not in campaign.read, range(100)):
                await asyncio.sleep(0.2)
                await self._agent.begin_turn()
                await self._agent.end_turn()

    async def _undone(self):
        before = self._disk()
        for name in ("a.txt", "b.txt", f"{next(self._names)}.txt"):
            await self._write(name)
        await self._agent.end_turn()
        (self._folder / "kept.txt").write_text(edit := next(self._names))
        before, after = before | {"kept.txt": edit}, self._disk()
        if before != after and await self._reverse(after, before):
            self._steering.done["undos"] += 1
            if await self._reverse(before, after, redo=True):
                self._steering.done["redos"] += 1

    async def _reverse(self, now, wanted, **scope):
        """Returns whether it was done whole. If it was not, Pulse must have said so, and have lost nothing."""
        plan = await self._command("plan_undo", **scope)
        answer = plan and plan["confirm"] and await self._command("undo", confirm=plan["confirm"], **scope)
        if not (answer and answer["done"]):
            # Planning first finishes or rolls back an undo that a kill has cut short.
            await self._command("plan_undo", **scope)
        disk = self._disk()
        if answer and answer["done"] and not (answer["uncertain"] or answer["notes"]):
            self._steering.check(disk == wanted, "an undo left the wrong files", (answer, now, wanted, disk))
        else:
            is_known = all(disk.get(name) in (now.get(name), wanted.get(name)) for name in now | wanted)
            self._steering.check(is_known, "an undo lost something", (answer, now, wanted, disk))
        return disk == wanted
