"""Plays an agent to its driver from a recording, with no process. Each agent's tests subclass `Replay`.

A recording holds one JSON object a line: the `result` of a `call` to the agent, or a message that the agent sent.
It was taken from the pinned version of the real program, with ids shortened and bulky unused fields left out.
"""

import asyncio
import contextlib
import copy
import json
import random
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from observer.agents.drivers import child, driver, protocol
from support.waiting import PATIENCE

MARKER = 987_654
ODD_VALUES = [None, True, -1, 1e308, "", "x", "\0", "\ud83d", [], [None], {}, {"type": "x"}, "NESTED:2000"]


def encode(message):
    """The text `NESTED:N` becomes N nested lists, which may be more than `json` can write."""
    text = json.dumps(message)
    for depth in (300, 2000):
        text = text.replace(f'"NESTED:{depth}"', "[" * depth + "]" * depth)
    return text.encode()


def depth_of(value):
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if parts is None else 1 + max(map(depth_of, parts), default=0)


def mutated(message, chance):
    """Returns a copy with one value, at any depth, removed or replaced."""
    message = copy.deepcopy(message)
    places, containers = [], [message]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = chance.choice(places)
    if chance.random() < 0.25:
        del container[key]
    else:
        container[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    return message


class Replay:
    """The agent's end of a session. Each request that the driver reports is answered with `approve`."""

    driver: str
    recording: Path
    session: str

    def __init__(self, shared=False, approve=True):
        rows = [json.loads(line) for line in self.recording.read_text().splitlines()]
        self.results = {row["call"]: row["result"] for row in rows if "call" in row}
        self.stream = [row.get("message", row) for row in rows if "call" not in row]
        self.shared, self.approve = shared, approve
        self.events, self.replies = [], []
        self.output = asyncio.StreamReader(limit=child.MAX_MESSAGE_BYTES)
        self.stack = contextlib.AsyncExitStack()
        self.changed = asyncio.Event()
        self._commands = asyncio.Queue()
        self._markers = 0

    async def __aenter__(self):
        self._tasks_before = asyncio.all_tasks()
        self.stack.enter_context(mock.patch.object(child, "spawn", self._spawn))
        service = await self.set_up()
        joining = {"service": service, "agent_session_id": self.session} if self.shared else {}
        config = protocol.DriverConfig(driver=self.driver, label="Agent", cwd="/laptop/project", **joining)
        self.under_test = agent = driver.create(config, self._emit)
        self.task = asyncio.create_task(agent.run(lambda: agent.serve(self._each_command())))
        self.task.add_done_callback(lambda _: self.changed.set())
        await self.until(lambda: self.of(protocol.Opened))
        assert not self.task.done(), self.events
        return self

    async def __aexit__(self, *_):
        self._commands.put_nowait(None)
        async with self.stack:
            await asyncio.wait_for(self.task, PATIENCE)
        assert asyncio.all_tasks() <= self._tasks_before

    async def set_up(self):
        """Returns the path of the shared service."""

    def received(self, message):
        """Handles a line that the driver wrote to the agent's stdin."""
        if "method" not in message:
            self.replies.append(message)
            self.changed.set()
        elif "id" in message:
            self.write({"id": message["id"], "result": self.results.get(message["method"], {})})

    def write(self, message):
        self.output.feed_data(encode(message) + b"\n")

    async def send(self, message):
        self.write(message)

    def marker(self):
        """Returns a message that makes the driver emit `MARKER` as a context size or a cost."""
        raise NotImplementedError

    def is_request(self, message):
        has_id = type(message.get("id")) in (int, str) and message["id"] != "NESTED:2000"
        return has_id and message.get("method") is not None

    @contextlib.asynccontextmanager
    async def _spawn(self, config, *arguments, **_):
        if arguments == ("--version",):
            yield SimpleNamespace(read=mock.AsyncMock(return_value=self.version.encode())), None
            return
        self.arguments = arguments
        stdin = mock.Mock(write=lambda line: self.received(json.loads(line)), drain=mock.AsyncMock())
        yield self.output, SimpleNamespace(stdin=stdin, returncode=None, wait=asyncio.Event().wait)

    def _emit(self, event):
        # As on the way from a driver's own process to the observer.
        event = protocol.EVENTS.validate_json(json.dumps(event.model_dump()))
        if isinstance(event, protocol.UsageUpdated) and MARKER in (event.context_size, event.cost_usd):
            self._markers += 1
        else:
            self.events.append(event)
        if isinstance(event, protocol.ApprovalRequested):
            self._commands.put_nowait(protocol.Answer(key=event.key, approve=self.approve, answers=["Blue"]))
        self.changed.set()

    async def _each_command(self):
        while command := await self._commands.get():
            yield command

    def command(self, command):
        self._commands.put_nowait(command)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def actions_asked(self):
        return [event.action for event in self.of(protocol.ApprovalRequested)]

    def first(self, word):
        """Returns a copy of the first recorded message that holds this word."""
        return copy.deepcopy(next(message for message in self.stream if word in json.dumps(message)))

    async def until(self, condition):
        """Also returns once the driver has ended."""
        async with asyncio.timeout(PATIENCE):
            while not (condition() or self.task.done()):
                self.changed.clear()
                await self.changed.wait()

    async def play(self, *messages):
        """Waits until each message is handled. A request must get a reply, unless it is left to the terminal."""
        for message in messages:
            await self._play(message)

    async def _play(self, message):
        markers, replies, asked = self._markers, len(self.replies), len(self.actions_asked())
        await self.send(message)
        await self.send(self.marker())
        await self.until(lambda: self._markers > markers)
        if len(self.actions_asked()) > asked or (self.is_request(message) and not self.shared):
            await self.until(lambda: len(self.replies) > replies)

    async def fuzz(self, seed):
        """Plays the recording, with mutants of each message ahead of it, until the driver ends."""
        chance = random.Random(seed)
        for message in self.stream:
            for _ in range(4 if self.is_request(message) else 1):
                if not self.task.done():
                    await self.play(self.renamed(mutated(message, chance)))
            if not self.task.done():
                await self.play(message)

    def renamed(self, message):
        """Returns a request with an id of its own, if the driver would otherwise take it for a repeat."""
        return message
