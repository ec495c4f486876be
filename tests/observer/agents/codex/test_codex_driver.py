"""The Codex driver, against a recording of Codex's app-server."""

import asyncio
import json
import re
import threading
from pathlib import Path
from unittest import mock

import pytest

from observer.agents.codex import messages, requests, rpc
from observer.agents.drivers import driver, protocol
from observer.system import file_state
from support.replay import MARKER, Replay, depth_of, encode

THREAD = "id_1"
COMMAND, EDIT = "item/commandExecution/requestApproval", "item/fileChange/requestApproval"


class Codex(Replay):
    driver = "observer.agents.codex.driver:Codex"
    recording = Path(__file__).with_name("recording.jsonl")
    session = THREAD
    version = "0.177.4"

    async def set_up(self):
        self.stack.enter_context(mock.patch.object(rpc, "join", lambda agent, _: rpc.start(agent, [])))
        self.results["thread/resume"] = self.results["thread/start"]
        self.results["thread/loaded/list"] = self.results["thread/queue/list"] = {"data": []}
        if self.shared:
            self.results["thread/items/list"] = {"data": []}
            self.stream = [message for message in self.stream if "hook" not in message]
        return "socket"

    def received(self, message):
        if message.get("method") == "hooks/list" and not self.shared:
            self._hook = json.loads(re.search(r"command=(.*),timeout", self.arguments[-1])[1])
            self.results["hooks/list"]["data"][0]["hooks"][0]["command"] = self._hook
        if message.get("method") == "thread/read" and message["params"]["threadId"] == "unrelated":
            self.write({"id": message["id"], "error": {"code": -32600, "message": "no such thread"}})
        else:
            super().received(message)

    async def send(self, message):
        if "hook" not in message:
            return self.write(message)
        reader, writer = await asyncio.open_unix_connection(self._hook.split()[-1])
        writer.write(encode(message["hook"]) + b"\0")
        self.replies.append({"hook": (await reader.read()).decode()})
        return writer.close()

    def marker(self):
        usage = {"inputTokens": 0, "outputTokens": 0, "cachedInputTokens": 0, "totalTokens": 0}
        totals = {"total": usage, "last": usage, "modelContextWindow": MARKER}
        return notification("thread/tokenUsage/updated", turnId="", tokenUsage=totals)

    def is_request(self, message):
        return "hook" in message or super().is_request(message)


def notification(method, **params):
    return {"method": method, "params": {"threadId": THREAD, **params}}


def request(method, **params):
    return {"id": 7, **notification(method, **{"turnId": "t", "itemId": "c", **params})}


async def test_a_recorded_session_is_reported_and_answered():
    async with Codex() as codex:
        await codex.play(*codex.stream)
        [past] = await codex.under_test.past()
    asked = [event for event in codex.of(protocol.ApprovalRequested) if not event.at_gate]
    edit, command, question, subagents = (event.action for event in asked)
    assert (edit.changes[0].path, edit.changes[0].hunks) == (
        "/laptop/project/note.txt",
        "@@ -0,0 +1,1 @@\n+hello",
    )
    assert edit.input == codex.actions_asked()[0].input
    assert (command.command, command.unsandboxed, command.widens) == ("echo hi", True, False)
    assert (question.questions[0].options[1].label, question.unsandboxed) == ("Blue", False)
    assert (subagents.command, subagents.subagent) == ("rm -rf build", codex.of(protocol.Subagent)[0].id)
    accept, colour = {"decision": "accept"}, {"answers": {"colour": {"answers": ["Blue"]}}}
    assert [reply["result"] for reply in codex.replies if "id" in reply] == [accept, accept, colour, accept]
    assert {reply["hook"] for reply in codex.replies if "hook" in reply} == {"+"}
    assert "".join(text.text for text in codex.of(protocol.TextDelta)) == "Writing.Done.Left it."
    assert [call.status for call in codex.of(protocol.ToolCallFinished)] == ["ok", "ok", "ok", "denied"]
    assert {(prompt.text, prompt.message_id) for prompt in codex.of(protocol.PromptAccepted)} == {
        ("go", "m1")
    }
    assert codex.of(protocol.UsageUpdated)[0].tokens.input == 1000
    assert codex.of(protocol.TurnEnded) == [protocol.TurnEnded(outcome="done")]
    assert (past.id, past.title) == (THREAD, "go")


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("seed", range(12))
async def test_mutated_messages_crash_nothing_and_approve_nothing(seed, shared, caplog):
    async with Codex(shared, approve=False) as codex:
        await codex.fuzz(seed)
    assert (codex.of(protocol.Failed), "Traceback" in caplog.text) == ([], False)
    assert not re.search(r'"accept"|"\+"', json.dumps(codex.replies))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (request(COMMAND, command=["ls"]), "`command` is missing or has an unexpected value"),
        (request(COMMAND, threadId=None), "`threadId` is missing"),
        (request("item/tool/call"), "cannot answer this kind"),
        (request("mcpServer/elicitation/request", serverName="s", mode="url"), "cannot show this form"),
    ],
)
async def test_a_request_that_cannot_be_shown_is_refused_or_left_to_the_terminal(message, cause, caplog):
    async with Codex() as private:
        await private.play(message)
    assert cause in private.replies[0]["error"]["message"]
    caplog.clear()
    async with Codex(shared=True) as shared:
        await shared.play(message)
    assert (shared.replies, shared.actions_asked(), cause in caplog.text) == ([], [], True)


async def test_a_bug_refuses_the_request_or_fails_the_session_with_a_traceback(monkeypatch, caplog):
    for module in (messages, requests):
        monkeypatch.setattr(module, "command_action", mock.Mock(side_effect=KeyError("secret")))
    async with Codex() as codex:
        await codex.play(codex.first('"command": "echo hi"}, "tool_use_id"'), codex.first(COMMAND))
        assert not codex.task.done()
        await codex.play(codex.first('"type": "commandExecution"'))
    hook, reply = codex.replies
    [failed] = codex.of(protocol.Failed)
    assert hook["hook"][1:] == reply["error"]["message"] == failed.why
    assert ("internal error (KeyError)" in failed.why, caplog.text.count("Traceback")) == (True, 3)


@pytest.mark.parametrize("nested", ["NESTED:300", "NESTED:2000"])
async def test_a_deeply_nested_input_is_cut_and_still_reported(nested):
    hook = {
        "tool_use_id": "c",
        "cwd": "/",
        "tool_name": "mcp__a__b",
        "tool_input": {"x": nested, "y": '[{"]'},
    }
    async with Codex() as codex:
        await codex.play(
            {"hook": hook}, request("item/permissions/requestApproval", permissions={"x": nested})
        )
    assert [100 < depth_of(action.input) <= 120 for action in codex.actions_asked()] == [True, True]
    assert codex.actions_asked()[0].input["y"] == '[{"]'


@pytest.mark.parametrize(
    ("message", "widens", "unsandboxed"),
    [
        (request(COMMAND, command="ls", cwd="/"), False, True),
        (request(COMMAND), False, True),
        (request(COMMAND, command="ls", cwd="/", additionalPermissions={"network": {}}), True, True),
        (request(COMMAND, additionalPermissions={"network": {}}), True, True),
        (request(COMMAND, networkApprovalContext={"host": "example.com"}), True, False),
        (request(EDIT), False, True),
        (request(EDIT, grantRoot="/"), True, True),
        (request("item/permissions/requestApproval", permissions={"network": {}}), True, False),
        (request("mcpServer/elicitation/request", serverName="s", requestedSchema={}), True, False),
    ],
)
async def test_a_request_says_what_approving_it_grants(message, widens, unsandboxed):
    no_sandbox = {"sandboxPolicy": {"type": "dangerFullAccess"}}
    async with Codex() as codex:
        await codex.play(message, notification("thread/settings/updated", threadSettings=no_sandbox), message)
    grants = [(action.widens, action.unsandboxed) for action in codex.actions_asked()]
    assert grants == [(widens, unsandboxed), (widens, False)]


async def test_input_for_a_running_command_is_not_taken_for_that_command():
    async with Codex() as codex:
        await codex.play(
            *(request(COMMAND, kind=k, command="sh", cwd="/") for k in ("command", "writeStdin"))
        )
    command, stdin = codex.actions_asked()
    assert (command.command, stdin.command, stdin.input["kind"]) == ("sh", None, "writeStdin")


async def test_only_a_prompt_just_typed_in_the_terminal_has_no_message_id():
    def prompt(client_id):
        item = {"id": "i", "type": "userMessage", "clientId": client_id, "content": []}
        return notification("item/started", item=item)

    async with Codex(shared=True) as codex:
        codex.results["thread/queue/list"] = {"data": [{"clientUserMessageId": "queued"}]}
        await codex.play(notification("thread/queue/changed"))
        await codex.play(*map(prompt, ["typed", "pulse-prompt-m1", "pulse-note-1", "queued", None]))
    found = [event.message_id for event in codex.of(protocol.PromptAccepted)]
    assert found == [None, "m1", driver.AUTOMATIC, driver.AUTOMATIC]


async def test_a_shared_service_reads_files_off_the_loop_and_ignores_other_sessions(monkeypatch):
    threads = []
    monkeypatch.setattr(file_state, "read_or_none", lambda _: threads.append(threading.current_thread()))
    async with Codex(shared=True) as codex:
        await codex.play(request(COMMAND, threadId="unrelated"))
        for message in (codex.first('"type": "fileChange"'), codex.first(EDIT)):
            codex.write(message)
        await codex.until(lambda: codex.replies)
    assert [event.type for event in codex.events] == ["opened", "called", "asked"]
    assert threads
    assert threading.current_thread() not in threads


async def test_a_reply_gets_past_waiting_notifications_but_their_number_is_bounded(monkeypatch):
    monkeypatch.setattr(rpc, "MAX_WAITING", 3 * rpc.PAUSE_AT)

    async def flood(count, thread):
        """The first message makes the driver look a thread up, and the reply to that comes behind the rest."""
        for message in [notification("noise", threadId=thread), *[notification("noise")] * count]:
            codex.write(message)
        await codex.play(notification("noise"))
        return [event.why for event in codex.of(protocol.Failed)]

    async with Codex() as codex:
        assert await flood(10 * rpc.PAUSE_AT, THREAD) == []
        assert await flood(2 * rpc.PAUSE_AT, "first") == []
        assert await flood(4 * rpc.PAUSE_AT, "second") == [
            "Codex sent messages faster than Pulse could read them."
        ]


async def test_joining_asks_for_a_subscribers_limits_and_names_the_login():
    window = {"usedPercent": 40, "windowDurationMins": 300, "resetsAt": 99}
    codex = Codex(shared=True)
    codex.results["account/read"] = {"account": {"type": "chatgpt", "email": "me@example.com"}}
    codex.results["account/rateLimits/read"] = {"rateLimits": {"limitId": "codex", "primary": window}}
    async with codex:
        await codex.until(lambda: codex.of(protocol.QuotasUpdated))
        codex.results["account/read"]["account"]["email"] = "other@example.com"
        limits = {"limitId": "codex_fast", "limitName": "Fast", "secondary": window}
        await codex.play(
            {"method": "account/updated"},
            {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}},
        )
    reported = [(event.account, *event.windows) for event in codex.of(protocol.QuotasUpdated)]
    assert reported == [
        ("me@example.com", protocol.UsageWindow(minutes=300, used=0.4, resets_at=99)),
        ("other@example.com", protocol.UsageWindow(minutes=300, scope="Fast", used=0.4, resets_at=99)),
    ]
