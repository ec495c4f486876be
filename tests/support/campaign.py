"""A seeded fault campaign: real relay, observer and hook handlers, under kills, broken links and a full disk.

The agents are stand-ins that treat the hooks as Claude Code does: a call runs only if its hook exits with 0
and allows it. Which faults come, and in what order, follows from the seed. Their timing does not.
"""

import asyncio
import contextlib
import difflib
import json
import random
import re
import resource
import sys
from collections import Counter

import psutil
import socketio

from relay.protocol.errors import PulseError
from support.campaign_steering import SteeredSession, Steering
from support.hook_parent import HookParent
from support.hook_player import HookPlayer, tool_call
from support.laptop import free_port
from support.phone import Phone
from support.proxy import Proxy
from support.waiting import until

TOKEN = "campaign-token-0123456789"
LINK_ERRORS = (socketio.exceptions.SocketIOError, PulseError, TimeoutError, OSError)


# Set in each hook command's environment, so that a fault can choose its victim by event.
EVENT_VARIABLE = "CAMPAIGN_HOOK_EVENT"


class _Agent(HookPlayer):
    """A headless session, which notes the messages that its hooks pass on to the model."""

    def __init__(self, laptop, session, received, folder):
        super().__init__(laptop, session, attended=False)
        self._received, self.folder = received, folder
        # The hooks of the other half start the handler at once.
        self._run = HookParent(laptop).run if int(session[1:]) % 2 else None
        folder.mkdir(exist_ok=True)

    async def begin_turn(self):
        while await self.fire("UserPromptSubmit", prompt="work") is None:
            pass

    async def end_turn(self):
        while await self.fire("Stop") != {}:
            pass

    async def fire(self, event, **fields):
        """Returns the hook's output, or None if the hook failed or was killed."""
        ran = await self.laptop.hook(
            event, self.session, env={EVENT_VARIABLE: event}, run=self._run, cwd=str(self.folder), **fields
        )
        if ran.code:
            return None
        whole = json.loads(ran.out or "{}")
        output = whole.get("hookSpecificOutput", {}) | {
            name: whole[name] for name in whole.keys() & {"decision"}
        }
        self._received += re.findall(r"^> (.*)$", output.get("additionalContext", ""), re.MULTILINE)
        return output


def _killable_hooks():
    """This process's running hook commands, except those that carry text: nobody would send that text again."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if child.environ().get(EVENT_VARIABLE) not in (None, "MessageDisplay"):
                found.append(child)
    return found


async def _cancel(tasks):
    """In Python 3.11 `wait_for`, which Socket.IO uses too, can swallow a cancellation."""
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=1)


def _changed_lines(said, events):
    recorded = "".join(event["text"] for event in events if event["type"] == "text")
    return list(difflib.unified_diff(said.splitlines(True), recorded.splitlines(True), n=0))


class Device:
    """Does what docs/API.md asks of a device, and answers every card that it sees."""

    def __init__(self, campaign, phone):
        self.campaign, self.phone = campaign, phone
        self.held = {session: [] for session in campaign.sessions}
        self.answering = {}
        """By card, the task that answers it."""

    async def stay_connected(self):
        while True:
            try:
                await asyncio.wait_for(
                    self.phone.connect({s: len(events) for s, events in self.held.items()}), 4
                )
                while True:
                    await self.phone.sio.call("commander:ping", timeout=2.5)
                    await asyncio.sleep(0.3)
            except LINK_ERRORS:
                await self.phone.drop()
                await asyncio.sleep(0.1)

    async def command(self, kind, **fields):
        """Sends until a sealed reply comes, and now and then once more, as a hostile relay could."""
        envelope = self.phone.seal(kind, **fields)
        for _ in range(1 + (self.campaign.random.random() < 0.3)):
            while True:
                with contextlib.suppress(*LINK_ERRORS):
                    if self.phone.sio:
                        reply = await self.phone.send(envelope, timeout=2.5)
                        if (reply["error"] or {}).get("code") != "busy":
                            break
                await asyncio.sleep(0.1)
        return reply

    async def answer_cards(self, tasks):
        while True:
            for card in self.phone.cards():
                if card["id"] not in self.answering:
                    self.answering[card["id"]] = tasks.create_task(self._answer(card))
            await asyncio.sleep(0.01)

    async def _answer(self, card):
        approve = self.campaign.random.random() < 0.9
        if (await self.command("decide", **self.phone.decision(card, approve)))["result"]:
            self.campaign.confirmed.append((card["call"], approve))

    def _take(self, session, events):
        for event in events:
            if event["seq"] == len(self.held[session]) + 1:
                self.held[session].append(event)

    async def follow_events(self):
        while True:
            for session, held in self.held.items():
                self._take(session, self.phone.events.pop(session, []))
                if (self.phone.state("session", session) or {"last_seq": 0})["last_seq"] > len(held):
                    page = await self.command("history", session=session, after=len(held), limit=1000)
                    self._take(session, page["result"]["events"])
            await asyncio.sleep(0.2)


class Campaign:
    def __init__(self, laptop, *, seed, sessions, calls, lines, steered=0, program=None, patience=90):
        """Each session makes `calls` calls, and says `lines` lines before each. `steered` more work meanwhile."""
        self.laptop, self.random, self._seed = laptop, random.Random(seed), seed
        self.sessions = [f"s{n}" for n in range(sessions + steered)]
        self._calls, self._lines, self.steering = calls, lines, Steering()
        self._program = program or [laptop.program]
        self.confirmed, self.messages, self.read = [], [], []
        self.outcomes, self.said, self.faults = {}, dict.fromkeys(self.sessions, ""), Counter()
        self._agents = [_Agent(laptop, name, self.read, laptop.project) for name in self.sessions[:sessions]]
        self._steered = [
            _Agent(laptop, name, self.read, laptop.home / name) for name in self.sessions[sessions:]
        ]
        self._patience = patience

    async def _start_relay(self):
        env = {"AUTH_TOKEN": TOKEN, "PORT": str(self._port)}
        self._relay = await self.laptop.spawn(
            *self._program, "relay", env=env, output=asyncio.subprocess.DEVNULL
        )

    async def run(self):
        """Returns the violations."""
        self._port = free_port()
        await self._start_relay()
        async with contextlib.AsyncExitStack() as stack:
            self._proxies = [await stack.enter_async_context(Proxy(self._port)) for _ in range(3)]
            return await self._run_through(*self._proxies)

    async def _run_through(self, observer_proxy, *device_proxies):
        up = await self.laptop.run(
            *self._program, "up", "--relay", observer_proxy.url, env={"SIDECAR_AUTH_TOKEN": TOKEN}
        )
        assert up.code == 0, up
        devices = [
            Device(self, await Phone().pair(self.laptop.link(), proxy.url)) for proxy in device_proxies
        ]
        for agent in self._agents:
            await agent.prompt("work")
        try:
            async with asyncio.TaskGroup() as tasks:
                loops = [
                    tasks.create_task(loop)
                    for device in devices
                    for loop in (device.stay_connected(), device.answer_cards(tasks), device.follow_events())
                ]
                loops.append(tasks.create_task(self._revive_observer()))
                work = asyncio.gather(*(self._work(agent, devices) for agent in self._agents))
                steered = (SteeredSession(self, agent, devices) for agent in self._steered)
                everything = asyncio.gather(work, *(each.work_until(work.done) for each in steered))
                await asyncio.gather(everything, self._inject_faults(everything.done))
                violations = await self._find_violations(devices)
                await _cancel(loops)
                # With nothing left to restore its link, an answer that is still on its way would never end.
                await _cancel([task for device in devices for task in device.answering.values()])
        finally:
            for device in devices:
                await device.phone.drop()
        return violations

    async def _work(self, agent, devices):
        session, sending = agent.session, []
        for number in range(self._calls):
            name = f"{session}-{number}"
            for index in range(self._lines):
                line = f"{name} line {index}\n"
                if await agent.say(line, name, index) is not None:
                    self.said[session] += line
            if number % 3 == 0:
                sending.append(
                    asyncio.create_task(self._write(self.random.choice(devices), session, f"mail {name}"))
                )
            call = {**tool_call("Bash", command=f"git push --force origin {name}"), "tool_use_id": name}
            output = await agent.fire("PreToolUse", **call)
            self.outcomes[name] = "killed" if output is None else output.get("permissionDecision", "passed")
            if self.outcomes[name] in ("allow", "passed"):
                await agent.fire("PostToolUse", **call, tool_response="done")
        await asyncio.gather(*sending)
        await agent.end_turn()

    async def _revive_observer(self):
        """Any hook starts it again. At a real desk, the waiter of an idle session does."""
        while True:
            await asyncio.sleep(1)
            await self._agents[0].fire("Notification", message="", notification_type="auth_success")

    async def _write(self, device, session, text):
        if (await device.command("send", session=session, text=text))["result"]:
            self.messages.append(text)

    async def _inject_faults(self, is_over):
        """Ends between two faults, so that the relay runs and the disk has room."""
        plan = random.Random(self._seed)
        while True:
            kinds = ["relay", "observer", "handler", "handler", "reset", "reset", "stall", "leave_half_open"]
            kinds += ["disk"] * (sys.platform == "linux")
            plan.shuffle(kinds)
            for fault in kinds:
                await asyncio.sleep(plan.uniform(0.2, 1.4))
                if is_over():
                    return
                proxy = plan.choice(self._proxies)
                with contextlib.suppress(OSError, ValueError, psutil.Error):
                    if fault == "relay":
                        self._relay.kill()
                        await self._relay.wait()
                        await self._start_relay()
                    elif fault == "observer":
                        [observer, *_] = self.laptop.processes("observer.daemon")
                        observer.kill()
                    elif fault == "disk":
                        await self._fill_disk(plan.uniform(0.3, 1.5))
                    elif fault == "handler":
                        [victim, *_] = self.random.sample(_killable_hooks(), 1)
                        victim.kill()
                    else:
                        getattr(proxy, fault)()
                    self.faults[fault] += 1

    async def _fill_disk(self, seconds):
        """What the observer cannot save is held in memory, so no kill comes until it has been saved."""
        if self.laptop.health():
            observer = psutil.Process(int((self.laptop.paths.state / "observer.pid").read_text()))
            observer.rlimit(psutil.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
            try:
                await asyncio.sleep(seconds)
            finally:
                observer.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            await until(lambda: "cannot write" not in str(self.laptop.health()))

    async def _find_violations(self, devices):
        laptop = self.laptop
        await self._agents[0].fire("SessionStart")

        async def settled(condition):
            with contextlib.suppress(AssertionError):
                return await until(condition, self._patience)
            return False

        def journal():
            return {session: laptop.events(session) for session in self.sessions}

        def caught_up():
            lengths = {session["id"]: session["last_seq"] for session in laptop.sessions()}
            return all({s: len(events) for s, events in device.held.items()} == lengths for device in devices)

        calm = await settled(
            lambda: laptop.pending() == [] and all(s["state"] == "idle" for s in laptop.sessions())
        )
        # A decision may have been applied although its reply is still being asked for.
        answered = {call for call, outcome in self.outcomes.items() if outcome != "killed"}
        await settled(lambda: answered <= {call for call, _ in self.confirmed} and caught_up())
        stored = journal()
        decided, self.events = dict(self.confirmed), sum(map(len, stored.values()))
        endings = Counter(e["call"] for events in stored.values() for e in events if e["type"] == "decision")
        ran = {call for call, outcome in self.outcomes.items() if outcome in ("allow", "passed")}
        checks = {
            "ran without approval": [call for call in ran if not decided.get(call)],
            "approved but did not run": [
                c for c, yes in decided.items() if yes and self.outcomes[c] == "deny"
            ],
            "denied by no one": [
                c for c, outcome in self.outcomes.items() if outcome == "deny" and c not in decided
            ],
            "decided twice": [
                c for c, count in (Counter(c for c, _ in self.confirmed) | endings).items() if count > 1
            ],
            "decision missing from the journal": [call for call in decided if call not in endings],
            "message lost or doubled": [
                m
                for m in {*self.messages, *self.read}
                if (self.read.count(m), self.messages.count(m)) != (1, 1)
            ],
            "text lost, doubled or reordered": [
                line for s, events in stored.items() for line in _changed_lines(self.said[s], events)
            ],
            "a device's history differs": [
                s for device in devices for s in stored if device.held[s] != stored[s]
            ],
            "card or session stuck": [] if calm else [laptop.pending(), laptop.sessions()],
            "hook process stuck": laptop.processes("sidecar_hook"),
        }
        return {name: found for name, found in (checks | self.steering.violations).items() if found}

    def summary(self):
        return (
            f"{len(self.outcomes)} calls ({dict(Counter(self.outcomes.values()))}), {self.events} events, "
            f"{len(self.messages)} messages, {len(self.sessions)} sessions, {dict(self.steering.done)}; "
            f"faults: {dict(self.faults)}"
        )
