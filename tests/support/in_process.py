"""The observer with a real journal and a clock that the test moves, but no socket, relay or agent."""

import asyncio
import itertools
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from observer.agents.claude.mail import Caller
from observer.agents.claude.payloads import Hook
from observer.commands.dispatch import Sender
from observer.daemon.app import Observer
from observer.devices.keyring import Device
from observer.launch import Launch
from observer.model import lifecycle as life
from observer.options import Options
from observer.system.paths import Paths
from observer.system.processes import ProcessId
from relay.protocol import crypto
from relay.protocol.commands import Command
from relay.protocol.envelopes import RoutedCommand
from relay.protocol.errors import PulseError
from support.folders import put_at_stake
from support.hook_player import tool_call
from support.phone import Phone

COMMAND = TypeAdapter(Command)
ORIGIN = "https://pulse.example"
OWN_PROCESS = ProcessId.of(os.getpid())
# Above every real pid, so that no stop can find a process by them.
FIRST_PID, SECOND_PID = 900_000_001, 900_000_002


@dataclass
class HookRequest:
    key: str
    payload: dict
    caller: Caller
    card: object
    output: asyncio.Future

    async def decision(self):
        output = (await self.output).get("hookSpecificOutput", {})
        return output.get("permissionDecision") or output.get("decision", {}).get("behavior")


class StandInWorker:
    """A headless session whose worker is the test. It appends to the output file and reads the input files."""

    def __init__(self, observer, agent, session):
        self._observer, self.session = observer, session
        with observer.store.transaction():
            created = observer.store.create(session, agent, str(observer.project))
            adapter = observer.app.agents.adapters[agent]
            adapter.open_headless(created)
            adapter.workers.plan(created, "never.started")
            created.private.worker.process = OWN_PROCESS
            agent_process = life.AgentProcess(pid=FIRST_PID, id=ProcessId(FIRST_PID, 0), in_worker=True)
            created.apply(life.ProcessSeen(agent_process))
            self.folder = adapter.workers.folder_of(created.private.worker)
        self.folder.mkdir(parents=True)

    async def write(self, *messages):
        with open(self.folder / "out.0", "ab") as output:
            for message in messages:
                output.write(
                    (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"
                )
        await self._observer.wait(0)

    def received(self):
        files = sorted(self.folder.glob("in.*"), key=lambda path: int(path.suffix[1:]))
        return [json.loads(data) for path in files if (data := path.read_bytes())]

    async def exit(self, status=0):
        (self.folder / "exit.json").write_text(json.dumps({"status": status, "stderr_tail": ""}))
        await self._observer.wait(0)


class InProcess:
    def __init__(self, folder, monkeypatch, **options):
        for name in os.environ.keys() - {"PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER"}:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(folder))
        monkeypatch.setenv("PATH", str(folder / "bin"))
        self.paths, self.project = Paths(folder / "state", folder / "config"), folder / "project"
        for path in (self.paths.state, self.paths.config, self.project):
            path.mkdir(exist_ok=True)
        self.launch = Launch(
            way_in="public",
            port=1,
            app_url=ORIGIN,
            relay_url="",
            token="",
            approval_timeout=300,
            retention_days=30,
            command=[],
            environment={},
            code=0,
            options=Options(**options),
        )
        self.now = time.time()
        self._names = itertools.count()
        self._start()
        self.phone = Phone()
        self.device, self.phone.machine = self.phone.id, self.keyring.machine
        exchange_key = crypto.exchange_key(self.phone.exchange_secret)
        with self.keyring.changing() as keys:
            keys.devices[self.device] = Device(
                id=self.device, name="Phone", exchange_key=exchange_key, paired_at=0, addresses=[ORIGIN]
            )
        self.phone.channel = self.keyring.channel_key(self.keyring.device(self.device))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.close()

    def _start(self):
        self.app = Observer(self.paths, self.launch, lambda: self.now)
        self.store, self.keyring = self.app.store, self.app.keyring
        # No hooks are installed here, which is not what these tests are about.
        self.app.status._gate_check.problem = lambda _: ""

    async def close(self):
        await self.app.tasks.cancel()
        self.store.close()
        self.app.checkpoints.vault.log.close()

    async def restart(self):
        """As after `kill -9`: only the journal and the keys remain."""
        await self.close()
        self._start()

    def break_journal(self, broken=True):
        self.store._db.execute(f"PRAGMA query_only = {broken}")

    async def ask(self, payload, caller):
        hook = Hook.parse(json.dumps(payload).encode())
        answer = await self.app.agents.claude.hooks.take(hook, caller)
        output = asyncio.get_running_loop().create_future()
        if isinstance(answer, dict):
            output.set_result(answer)
        else:
            output = self.app.tasks.start(answer)
        session = self.store.find(hook.session_id)
        approval = session and self.store.card_by_key(session, caller.key)
        card = approval.card if approval and not output.done() else None
        return HookRequest(caller.key, payload, caller, card, output)

    async def hook(self, event, session="s1", attended=False, pid=0, **fields):
        """Returns once the hook has been answered, or is held."""
        where = {"session_id": session, "cwd": str(self.project), "permission_mode": "default"}
        caller = Caller(f"key{next(self._names)}", OWN_PROCESS, pid, attended)
        return await self.ask({"hook_event_name": event, **where, **fields}, caller)

    async def call(self, tool, given, event="PreToolUse", **more):
        return await self.hook(event, **{**tool_call(tool, **given), **more})

    async def gate(self, command, **more):
        put_at_stake(Path(more.get("cwd", self.project)), command)
        return await self.call("Bash", {"command": command}, **more)

    def worker(self, agent, session="w1"):
        return StandInWorker(self, agent, session)

    async def settle(self):
        """Waits for all work but what waits on a person or a worker."""
        waiting = ("_listen", "await_answer", "wait_for_mail")
        while True:
            await asyncio.sleep(0)
            working = [task for task in self.app.tasks._tasks if task.get_coro().__name__ not in waiting]
            if not working:
                return
            await asyncio.wait(working)

    async def wait(self, seconds):
        """Lets that much time pass, and the work that it starts finish."""
        self.now += seconds
        await self.settle()
        self.app.scheduler.tick(everything=True)
        await self.settle()

    def view(self, session="s1"):
        return self.store.get(session).view

    def events(self, kind=None, session="s1"):
        return [event for event in self.store.history.after(session, 0, 1000) if kind in (None, event.type)]

    def audit(self):
        return [(entry.outcome, entry.by) for entry in reversed(self.store.history.audit(None).entries)]

    async def command(self, kind, **fields):
        command = COMMAND.validate_python({"type": kind, **fields})
        return await self.app.dispatcher.run(command, Sender("Phone", self.device))

    def seal(self, kind, **fields):
        self.phone.clock_offset = self.now - time.time()
        return self.phone.seal(kind, **fields)

    async def send(self, envelope):
        body = await self.app.dispatcher.run_sealed(RoutedCommand(envelope=envelope))
        return self.phone.open_reply(envelope, {"body": body})

    async def sealed(self, kind, **fields):
        reply = await self.send(self.seal(kind, **fields))
        if reply["error"]:
            raise PulseError(**reply["error"])
        return reply["result"]

    def decision(self, asked, approve, **more):
        return self.phone.decision(getattr(asked, "card", asked).model_dump(), approve, **more)
