"""One table of cases for the gate, put to it in each way that an agent can ask."""

import itertools
import json

import pytest

from observer.approvals import describe
from support.folders import put_at_stake

NAMES = (f"r{number}" for number in itertools.count())


class AtTheDesk:
    session = "s1"

    def __init__(self, observer):
        self.observer, self.asked = observer, {}

    async def open(self):
        await self.observer.hook("SessionStart")

    async def ask(self, name, stage, given, call):
        event = "PreToolUse" if stage == "gate" else "PermissionRequest"
        call_id = call if stage == "gate" else None
        self.asked[name] = await self.observer.call("Bash", given, event, tool_use_id=call_id)

    async def answer(self, name):
        output = self.asked[name].output
        return output.done() and (await self.asked[name].decision() != "deny", json.dumps(output.result()))

    async def restarted(self):
        for name, asked in self.asked.items():
            self.asked[name] = await self.observer.ask(asked.payload, asked.caller)


class HeadlessClaude:
    session, agent = "w1", "claude"

    def __init__(self, observer):
        self.observer = observer

    async def open(self):
        self.worker = self.observer.worker(self.agent)

    def request(self, name, stage, given, call):
        use = {"tool_name": "Bash", "tool_use_id": call}
        where = {"session_id": "w1", "cwd": str(self.observer.project)}
        hook = {"hook_event_name": "PreToolUse", **where, **use, "tool_input": given}
        at_gate = {"subtype": "hook_callback", "callback_id": "PreToolUse", "input": hook}
        request = at_gate if stage == "gate" else {"subtype": "can_use_tool", **use, "input": given}
        return {"type": "control_request", "request_id": name, "request": request}

    async def ask(self, *arguments):
        await self.worker.write(self.request(*arguments))

    async def answer(self, name):
        sent = [json.dumps(each) for each in self.worker.received() if f'"{name}"' in json.dumps(each)]
        assert len(sent) <= 1
        return bool(sent) and ('"deny"' not in sent[0] and '"approve": false' not in sent[0], sent[0])

    async def restarted(self):
        pass


class Codex(HeadlessClaude):
    agent = "codex"

    def request(self, name, stage, given, call):
        action = {"id": call, "tool": "Bash", "input": given, "command": given["command"]}
        action["widens"] = "dangerouslyDisableSandbox" in given
        return {"type": "asked", "key": name, "action": action, "at_gate": stage == "gate"}


class OpenCode(Codex):
    agent = "opencode"


@pytest.fixture(params=[AtTheDesk, HeadlessClaude, Codex, OpenCode])
async def agent(request, observer):
    agent = request.param(observer)
    await agent.open()
    return agent


async def ask(agent, command, stage="gate", call=None, **more):
    name = next(NAMES)
    put_at_stake(agent.observer.project, command)
    await agent.ask(name, stage, {"command": command, **more}, call or f"call-{name}")
    return name


async def outcome(agent, name):
    await agent.observer.wait(0)
    answer = await agent.answer(name)
    return "waits" if not answer else "runs" if answer[0] else f"denied: {answer[1]}"


async def decide(agent, approve, **more):
    [approval] = agent.observer.store.open_cards()
    await agent.observer.sealed("decide", **agent.observer.decision(approval, approve, **more))


RULES = '[[rule]]\naction = "deny"\ncommand = "mkdir"\n[[rule]]\naction = "wait"\ncommand = "date"\n'
DEEP = {"extra": json.loads('{"a":' * 210 + "1" + "}" * 210)}
UNSANDBOXED = {"dangerouslyDisableSandbox": True}
CASES = [
    ({"gate": "off"}, "gate", "rm -rf a", {}, "runs"),
    ({}, "gate", "touch a", {}, "runs"),
    ({}, "gate", "rm -rf a", {}, "waits"),
    ({}, "gate", "arch -arm64 rm -rf src", {}, "waits"),
    ({"gate": "all"}, "gate", "ls", {}, "runs"),
    ({"gate": "all"}, "gate", "touch a", {}, "waits"),
    ({"gate": "off"}, "gate", "date", {}, "waits"),
    ({"gate": "off"}, "gate", "mkdir a", {}, "forbids"),
    ({"gate": "off"}, "prompt", "mkdir a", {}, "forbids"),
    ({"deny_tools": ["Bash"]}, "gate", "ls", {}, "switched off Bash"),
    ({"deny_tools": ["Bash"]}, "prompt", "ls", {}, "switched off Bash"),
    ({}, "prompt", "touch a", {}, "waits"),
    ({"allow_tools": ["Bash"]}, "prompt", "touch a", {}, "runs"),
    ({"allow_tools": ["Bash"]}, "gate", "rm -rf a", {}, "waits"),
    ({"allow_tools": ["Bash"]}, "prompt", "rm -rf a", {}, "waits"),
    ({"allow_tools": ["Bash"]}, "prompt", "date", {}, "waits"),
    ({"allow_tools": ["Bash"]}, "prompt", "touch a", UNSANDBOXED, "waits"),
    ({"gate": "off"}, "gate", "ls", DEEP, "nested more than 100"),
]


@pytest.mark.parametrize(("config", "stage", "command", "more", "expected"), CASES)
async def test_what_a_call_meets(agent, config, stage, command, more, expected):
    agent.observer.paths.rules.write_text(RULES)
    await agent.observer.command("config", session=agent.session, config=config)
    name = await ask(agent, command, stage, **more)
    found = await outcome(agent, name)
    assert found == expected or (found.startswith("denied") and expected in found)
    await agent.observer.restart()
    assert not agent.observer.store.quarantined


async def test_one_approval_serves_a_call_across_a_restart_and_serves_no_other(agent):
    name = await ask(agent, "rm -rf a", call="c1")
    await agent.observer.restart()
    await agent.restarted()
    assert await outcome(agent, name) == "waits"
    await decide(agent, True)
    assert await outcome(agent, name) == "runs"
    assert await outcome(agent, await ask(agent, "rm -rf a", "prompt", call="c1")) == "runs"
    assert await outcome(agent, await ask(agent, "rm -rf a")) == "waits"


async def test_always_allow_covers_what_it_showed_and_not_the_same_outside_the_sandbox(agent):
    await ask(agent, "rm -rf a")
    await decide(agent, True, always=True)
    assert await outcome(agent, await ask(agent, "rm -rf a")) == "runs"
    assert await outcome(agent, await ask(agent, "rm -rf a", "prompt", **UNSANDBOXED)) == "waits"
    assert agent.observer.store.open_cards()[0].card.widens


async def test_a_denial_carries_its_note_and_silence_denies(agent):
    name = await ask(agent, "rm -rf a")
    await decide(agent, False, note="not that one")
    assert "not that one" in await outcome(agent, name)
    name = await ask(agent, "rm -rf a")
    await agent.observer.wait(301)
    assert "nobody approved" in await outcome(agent, name)
    assert agent.observer.audit() == [("denied", "Phone"), ("expired", "Pulse")]


async def test_a_stop_overrules_an_approval_that_the_agent_has_not_collected(agent):
    name = await ask(agent, "rm -rf a")
    [approval] = agent.observer.store.open_cards()
    await agent.observer.command("decide", **agent.observer.decision(approval, True))
    await agent.observer.command("stop", session=None)
    assert "emergency stop" in await outcome(agent, name)
    assert agent.observer.audit() == [("denied", "Phone")]


async def test_on_a_full_disk_a_call_passes_or_can_be_denied_and_nothing_can_be_approved(agent):
    name = await ask(agent, "rm -rf a")
    agent.observer.break_journal()
    assert await outcome(agent, await ask(agent, "touch a")) == "runs"
    with pytest.raises(Exception, match="Nothing was changed"):
        await decide(agent, True, always=True)
    with pytest.raises(Exception, match="Nothing was changed"):
        await agent.observer.command("gate", level="off")
    assert await outcome(agent, name) == "waits"
    await decide(agent, False)
    assert "denied" in await outcome(agent, name)
    agent.observer.break_journal(False)
    assert await outcome(agent, await ask(agent, "rm -rf a")) == "waits"
    assert agent.observer.audit() == [("denied", "Phone")]


async def test_a_bug_while_rating_a_call_denies_it_with_the_cause(agent, monkeypatch, caplog):
    with monkeypatch.context() as broken:
        broken.setattr(describe, "describe", lambda *_: 1 / 0)
        assert "ZeroDivisionError" in await outcome(agent, await ask(agent, "ls"))
    assert any(record.exc_info for record in caplog.records)
    assert await outcome(agent, await ask(agent, "ls")) == "runs"


@pytest.mark.parametrize("kind", [HeadlessClaude, Codex])
@pytest.mark.parametrize("stage", ["gate", "prompt"])
async def test_a_request_that_cannot_be_handled_is_denied_and_the_next_is_read(
    observer, monkeypatch, kind, stage
):
    await (agent := kind(observer)).open()
    with monkeypatch.context() as broken:
        broken.setattr(type(observer.app.gate), "request", lambda *_: 1 / 0)
        assert "ZeroDivisionError" in await outcome(agent, await ask(agent, "ls", stage))
    too_deep = json.dumps(agent.request("deep", stage, {"command": "ls", "a": "X"}, "c1"))
    await agent.worker.write(too_deep.replace('"X"', "[" * 5000 + "]" * 5000).encode(), b"not JSON")
    assert "nested too deeply" in await outcome(agent, "deep")
    assert await outcome(agent, await ask(agent, "ls")) == "runs"
    assert len(observer.events("notice", "w1")) == 2
