"""The OpenCode driver, against a recording of OpenCode's server."""

import asyncio
import json
import os
import tempfile
import threading
import uuid
from pathlib import Path
from unittest import mock

import pytest
from aiohttp import web

from observer.agents.drivers import driver, protocol
from observer.agents.opencode import messages
from observer.system import file_state
from support.replay import MARKER, Replay, depth_of, encode

SESSION = "ses_1"


class OpenCode(Replay):
    driver = "observer.agents.opencode.driver:OpenCode"
    version = "2.2.5"
    recording = Path(__file__).with_name("recording.jsonl")
    session = SESSION

    async def set_up(self):
        self.results |= {f"GET session/{SESSION}": self.results["POST session"], "GET session/active": {}}
        self.results[f"GET session/{SESSION}/inbox"] = []
        self._lines = asyncio.Queue()
        runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        self.stack.callback(self._lines.put_nowait, None)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        service = {
            "url": f"http://127.0.0.1:{runner.addresses[0][1]}",
            "password": "",
            "version": self.version,
        }
        self.write(service)
        await self.send({"type": "server.connected"})
        path = Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "service.json")
        path.write_text(json.dumps({**service, "pid": os.getpid()}))
        return str(path)

    async def _handle(self, request):
        call = f"{request.method} {request.path.removeprefix('/api/')}"
        if call == "GET event":
            response = web.StreamResponse()
            await response.prepare(request)
            while line := await self._lines.get():
                await response.write(line)
            return response
        if request.method != "GET" and call not in self.results and not call.endswith("/interrupt"):
            self.replies.append(await request.json() if request.can_read_body else dict(request.query))
            self.changed.set()
        if request.method == "GET" and call not in self.results:
            return web.json_response({"message": "Not found"}, status=404)
        return web.json_response({"data": self.results.get(call)})

    async def send(self, message):
        self._lines.put_nowait(b"data: " + encode(message) + b"\n\n")

    def marker(self):
        tokens = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
        return event("session.usage.updated", cost=MARKER, tokens=tokens)

    def is_request(self, message):
        return message.get("type") in ("permission.asked", "form.created")

    def renamed(self, message):
        if self.is_request(message) and isinstance(data := message.get("data"), dict):
            request = data.get("form", data)
            if isinstance(request, dict) and isinstance(request.get("id"), str):
                request["id"] = uuid.uuid4().hex
        return message


def event(kind, **data):
    return {"type": kind, "data": {"sessionID": SESSION, **data}}


def permission(**data):
    return event(
        "permission.asked", **{"id": uuid.uuid4().hex, "action": "shell", "resources": ["ls"], **data}
    )


async def test_a_recorded_session_is_reported_and_answered():
    async with OpenCode() as opencode:
        await opencode.play(*opencode.stream)
        [past] = await opencode.under_test.past()
    assert [(e.action.tool, e.at_gate, e.action.widens) for e in opencode.of(protocol.ApprovalRequested)] == [
        ("Write", True, False),
        ("Bash", True, False),
        ("Write", True, False),
        ("Write", True, False),
        ("AskUserQuestion", True, False),
        ("AskUserQuestion", False, False),
        ("Agent", True, False),
        ("Bash", True, False),
    ]
    edit, _, outside, *_, subagents = opencode.actions_asked()
    assert (edit.changes[0].path, "+hello" in edit.changes[0].hunks) == ("/laptop/project/note.txt", True)
    assert outside.flags == ["Reaches outside the project: /laptop/home/outside/*"]
    assert (subagents.command, subagents.subagent) == ("rm -rf build", opencode.of(protocol.Subagent)[0].id)
    assert opencode.replies == [
        *[{"decision": "once"}] * 5,
        {"answer": {"q0": "Blue"}},
        *[{"decision": "once"}] * 2,
    ]
    assert "".join(text.text for text in opencode.of(protocol.TextDelta)) == "Writing.Done."
    assert [(prompt.text, prompt.message_id) for prompt in opencode.of(protocol.PromptAccepted)] == [
        ("go", "m1")
    ]
    assert opencode.of(protocol.TurnEnded) == [protocol.TurnEnded(outcome="done")]
    assert (past.id, past.cwd) == (SESSION, "/laptop/project")


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("seed", range(12))
async def test_mutated_messages_crash_nothing_and_approve_nothing(seed, shared, caplog):
    async with OpenCode(shared, approve=False) as opencode:
        await opencode.fuzz(seed)
    assert "Traceback" not in caplog.text
    # Only a private server's request that has lost its ids ends the session, since nobody could answer it.
    assert [f.why for f in opencode.of(protocol.Failed) if shared or "cannot read" not in f.why] == []
    assert not any(reply.get("decision") == "once" or "answer" in reply for reply in opencode.replies)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (permission(resources=None), "`resources` is missing or has an unexpected value"),
        (event("form.created", form={"id": "f", "sessionID": SESSION}), "`fields` is missing"),
        (
            event(
                "form.created",
                form={"id": "f", "sessionID": SESSION, "fields": [{"key": "k", "type": "external"}]},
            ),
            "a form with a link",
        ),
    ],
)
async def test_a_request_that_cannot_be_shown_is_refused_or_left_to_the_terminal(message, cause, caplog):
    async with OpenCode() as private:
        await private.play(message)
    assert cause in private.replies[0]["message"]
    caplog.clear()
    async with OpenCode(shared=True) as shared:
        await shared.play(message)
    assert (shared.replies, shared.actions_asked(), cause in caplog.text) == ([], [], True)


async def test_a_bug_refuses_the_request_or_fails_the_session_with_a_traceback(monkeypatch, caplog):
    monkeypatch.setattr(messages, "_action", mock.Mock(side_effect=KeyError("secret")))
    async with OpenCode() as opencode:
        await opencode.play(permission(), opencode.first("tool.input.started"), opencode.first("tool.called"))
    [failed] = opencode.of(protocol.Failed)
    assert opencode.replies == [{"decision": "reject", "message": failed.why}]
    assert ("internal error (KeyError)" in failed.why, caplog.text.count("Traceback")) == (True, 2)


@pytest.mark.parametrize("nested", ["NESTED:300", "NESTED:2000"])
async def test_a_deeply_nested_input_is_cut_and_still_reported(nested):
    async with OpenCode() as opencode:
        await opencode.play(permission(metadata={"x": nested}))
    assert 100 < depth_of(opencode.actions_asked()[0].input) <= 120


@pytest.mark.parametrize("known_call", [False, True])
async def test_opening_a_folder_outside_the_project_grants_more_than_the_call(known_call):
    async with OpenCode() as opencode:
        outside = opencode.first("external_directory")
        del outside["data"]["message"]
        call = [m for m in opencode.stream if m["data"].get("id") == outside["data"]["source"]["id"]]
        await opencode.play(*call[:2] * known_call, outside)
    [action] = opencode.actions_asked()
    assert (action.widens, bool(action.changes)) == (True, known_call)


async def test_only_a_prompt_just_typed_in_the_terminal_has_no_message_id():
    def enqueued(text, kind="user", **metadata):
        item = {"type": kind, "payload": {"text": text, "metadata": metadata}}
        return event("session.inbox.enqueued", inboxID=text, item=item)

    prompts = enqueued("typed"), enqueued("timed", schedule={"run": 1}), enqueued("sent", pulse="m1")
    async with OpenCode(shared=True) as opencode:
        opencode.events.clear()
        await opencode.play(*prompts, enqueued("notice", "synthetic"))
        before_delivery = [(prompt.text, prompt.message_id) for prompt in opencode.events]
        opencode.events.clear()
        for name in ("typed", "timed", "sent", "notice"):
            await opencode.play(event("session.inbox.delivered", inboxID=name))
    assert before_delivery == [("typed", None), ("timed", driver.AUTOMATIC)]
    assert [(prompt.text, prompt.message_id) for prompt in opencode.events] == [("sent", "m1")]


async def test_joining_replays_the_history_and_reads_files_off_the_loop(monkeypatch):
    threads = []
    monkeypatch.setattr(file_state, "read_or_none", lambda _: threads.append(threading.current_thread()))
    async with OpenCode(shared=True) as opencode:
        await opencode.play(permission(sessionID="unrelated"))
    replayed = ["heard", "said", "called", "finished", "said"]
    assert [event.type for event in opencode.events] == [*replayed, "spent", "opened"]
    assert threads
    assert threading.current_thread() not in threads
