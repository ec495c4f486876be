"""The parsers that Pulse wrote, on generated input: they answer or refuse, and never crash."""

import contextlib
import json
import os
import uuid

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from observer.agents import hunks
from observer.agents.claude import transcript
from observer.agents.claude.controller import Caller
from observer.agents.claude.state import ReplyDeduplicator
from observer.approvals import rules_file
from observer.workers.screen import Screen
from relay.protocol import crypto
from relay.protocol.commands import Command
from relay.protocol.envelopes import CommandEnvelope, RoutedCommand
from relay.protocol.errors import PulseError
from relay.protocol.state import Screen as ScreenModel
from support.edit_cases import apply_hunks

fuzz = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)),
    suppress_health_check=list(HealthCheck),
)

WORDS = st.sampled_from(
    ["", "a", "c1", "\0", "~", "/", "../x", "\ud800", "text", "rm -rf a", "x" * 300, "1e999"]
)
ATOMS = st.none() | st.booleans() | st.sampled_from([0, -1, 2**70, 1.5, float("inf"), float("nan")]) | WORDS
ANY = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2), max_leaves=4
)


def paths_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, child in items:
        yield (*path, name)
        yield from paths_in(child, (*path, name))


@st.composite
def damaged(draw, samples):
    """A real message with a field or two replaced or missing."""
    value = json.loads(json.dumps(draw(st.sampled_from(samples))))
    for _ in range(draw(st.integers(0, 2))):
        *parents, name = draw(st.sampled_from(list(paths_in(value)) or [("type",)]))
        container = value
        for parent in parents:
            container = container[parent]
        container[name] = draw(ANY)
        if draw(st.integers(0, 4)) == 0:
            del container[name]
    return json.dumps(value).encode()


QUESTION = {
    "question": "Q",
    "header": "H",
    "options": [{"label": "L", "description": "D"}],
    "multiSelect": False,
}
INPUTS = {
    "Bash": {"command": "ls a"},
    "Write": {"file_path": "a", "content": "x"},
    "Edit": {"file_path": "a", "old_string": "x", "new_string": "y"},
    "NotebookEdit": {"notebook_path": "a", "new_source": "x"},
    "Grep": {"pattern": "x", "path": "."},
    "TodoWrite": {"todos": [{"content": "x", "status": "pending"}]},
    "TaskUpdate": {"taskId": "0", "status": "completed", "subject": "s"},
    "AskUserQuestion": {"questions": [QUESTION]},
}
BASE = {
    "session_id": "s1",
    "cwd": "/tmp",
    "agent_id": None,
    "transcript_path": None,
    "context_window": {"context_window_size": 1},
}
HOOKS = [
    {
        **BASE,
        "hook_event_name": event,
        "tool_name": tool,
        "tool_input": given_input,
        "tool_response": {"stdout": "", "stderr": ""},
    }
    for tool, given_input in INPUTS.items()
    for event in ("PreToolUse", "PermissionRequest", "PostToolUse")
] + [
    {
        **BASE,
        "hook_event_name": event,
        "prompt": "p",
        "delta": "d",
        "message_id": "m",
        "last_assistant_message": "d",
    }
    for event in (
        "UserPromptSubmit",
        "MessageDisplay",
        "Stop",
        "StopFailure",
        "SubagentStart",
        "SubagentStop",
        "SessionEnd",
    )
]
USAGE = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 1}
USED = {
    "inputTokens": 1,
    "outputTokens": 1,
    "cacheReadInputTokens": 0,
    "cacheCreationInputTokens": 0,
    "costUSD": 1,
}
CONTENT = [
    {"type": "text", "text": "t"},
    {"type": "tool_use", "id": "c1", "name": "Write", "input": INPUTS["Write"]},
]
RECORDS = [
    {
        "type": "assistant",
        "uuid": "u",
        "gitBranch": "b",
        "timestamp": "2027-01-01T00:00:00Z",
        "message": {"id": "m", "model": "opus", "usage": USAGE, "content": CONTENT},
    },
    {
        "type": "user",
        "toolUseResult": {"type": "create"},
        "message": {"content": [{"type": "tool_result", "tool_use_id": "c1", "content": "r"}]},
    },
    {"type": "user", "promptId": "p", "message": {"content": "hello"}},
    {"type": "call-started", "toolUseId": "c1"},
    {"type": "cost-state", "totalCostUSD": 1, "modelUsage": {"opus": USED}},
]
STREAM = [
    {
        "type": "stream_event",
        "uuid": "u",
        "parent_tool_use_id": None,
        "event": {"type": "content_block_start"},
    },
    {
        "type": "stream_event",
        "parent_tool_use_id": None,
        "event": {"delta": {"type": "text_delta", "text": "t"}},
    },
    {"type": "system", "subtype": "init", "session_id": "s", "model": "m", "permissionMode": "default"},
    {
        "type": "control_response",
        "response": {
            "response": {
                "models": [{"value": "v", "displayName": "n", "description": "d"}],
                "commands": [{"name": "n", "description": "d"}],
            }
        },
    },
    {
        "type": "control_request",
        "request_id": "r",
        "request": {"subtype": "hook_callback", "input": HOOKS[0]},
    },
    {
        "type": "control_request",
        "request_id": "q",
        "request": {
            "subtype": "can_use_tool",
            "tool_name": "Bash",
            "tool_use_id": "c",
            "input": INPUTS["Bash"],
        },
    },
    {"type": "control_cancel_request", "request_id": "q"},
    {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "result": "t",
        "total_cost_usd": 1,
        "user_message_uuids": ["u"],
    },
]


async def survives_a_restart(observer, caplog):
    """All that was taken in can be stored, read back and sent."""
    await observer.restart()
    await observer.wait(0)
    assert not observer.store.quarantined
    assert not [record for record in caplog.records if record.exc_info]
    for session in observer.store.listed():
        for event in observer.store.history.before(session.id, 2**53, 20):
            assert json.loads(event.model_dump_json(), parse_constant=pytest.fail)["at"]


@fuzz
@given(st.lists(damaged(HOOKS), max_size=4))
async def test_hook_payloads(observer, caplog, payloads):
    for raw in payloads:
        with contextlib.suppress(PulseError):
            asked = await observer.ask(json.loads(raw), Caller(uuid.uuid4().hex, None, 0, False))
            assert not asked.output.done() or await asked.decision() != "allow"
    await observer.wait(400)
    await survives_a_restart(observer, caplog)


@fuzz
@given(st.lists(damaged(RECORDS) | st.binary(max_size=20), max_size=5), st.booleans())
async def test_transcripts(observer, tmp_path, caplog, lines, past):
    session = uuid.uuid4().hex
    path = tmp_path / f"{session}.jsonl"
    if not past:
        await observer.hook("SessionStart", session, transcript_path=str(path))
    path.write_bytes(b"\n".join(lines))
    assert transcript.read(path, 0, 1 << 20).end == b"\n".join(lines).rfind(b"\n") + 1
    await observer.hook("UserPromptSubmit", session, transcript_path=str(path))
    await survives_a_restart(observer, caplog)
    await observer.hook("SessionEnd", session)
    await observer.command("delete", session=session)


@fuzz
@given(st.lists(damaged(STREAM), max_size=5))
@example([json.dumps({**STREAM[0], "uuid": {}}).encode()])
async def test_stream_json(observer, caplog, lines):
    worker = observer.worker("claude", uuid.uuid4().hex)
    await worker.write(*lines)
    await observer.wait(400)
    answered = {message["response"]["request_id"] for message in worker.received() if "response" in message}
    assert ("r" in answered) == any(
        line.startswith(b'{"type": "control_request", "request_id": "r"') for line in lines
    )
    assert '"allow"' not in json.dumps(worker.received())
    await survives_a_restart(observer, caplog)
    await worker.exit()
    await observer.command("delete", session=worker.session)


COMMANDS = [
    {
        "at": 0,
        "command": {
            "type": kind.model_fields["type"].default,
            **dict.fromkeys(
                {"session", "card", "group", "blob", "upload", "query", "title", "digest"}
                & set(kind.model_fields),
                "s1",
            ),
        },
    }
    for kind in Command.__origin__.__args__
    if kind.model_fields["type"].default not in ("unpair", "past")
]


@fuzz
@given(damaged(COMMANDS) | st.binary(max_size=30), st.booleans())
@example(b'{"at":0,"command":{"type":"read_blob","session":"s1","blob":"output:99999999999999999999"}}', True)
async def test_sealed_commands(observer, caplog, plain, intact):
    observer.now = 1
    await observer.hook("SessionStart")
    kind = "hello"
    with contextlib.suppress(ValueError, TypeError, KeyError):
        kind = CommandEnvelope(device=observer.device, id="x", kind=json.loads(plain)["command"]["type"]).kind
    envelope = observer.seal("hello").model_copy(update={"kind": kind})
    sealed = crypto.seal(observer.phone.channel, plain, envelope.bound_to(observer.phone.machine, "command"))
    envelope.body = sealed if intact else sealed[len(plain) % 7 + 1 :]
    if intact:
        assert (await observer.send(envelope))["now"] == 1
    else:
        with pytest.raises(PulseError, match="altered"):
            await observer.app.dispatcher.run_sealed(RoutedCommand(envelope=envelope))
    assert not [record for record in caplog.records if record.exc_info]


@fuzz
@given(
    st.lists(
        st.sampled_from(
            [
                "[[rule]]",
                "[rule]",
                "rule = 1",
                "rule = [1]",
                "action = 'deny'",
                "path = '['",
                "command = ' '",
                "x",
                "'",
            ]
        )
    )
)
def test_rules_files(lines):
    try:
        assert all(rule.describe() for rule in rules_file.parse("\n".join(lines)))
    except ValueError as error:
        assert "line" in str(error)


PIECES = [
    b"\x1b",
    b"[",
    b"?",
    b">",
    b"<",
    b"1049",
    b"38;5;300",
    b"38;2",
    b";",
    b"9999",
    b"m",
    b"h",
    b"l",
    b"H",
    b"r",
    b"u",
    b"P",
    b"\\",
    b"\n",
    b"\xf0\x9f\x98",
    b"\x80",
    b"a",
    b"]",
    b"\x07",
    b"J",
    b"@",
]


@fuzz
@given(st.lists(st.lists(st.sampled_from(PIECES)).map(b"".join), max_size=6))
@example([b"\x1b[38;2;9999;1;1ma"])
def test_terminal_output(chunks):
    screen = Screen(4, 12, lambda _: None)
    for chunk in chunks:
        screen.feed(chunk)
    assert len(ScreenModel(**screen.snapshot()).rows) == 4
    assert screen.repaint()


@fuzz
@given(
    *[st.lists(st.sampled_from(["a\n", "b\n", "a\r\n", "\n", "\\", "c\n" * 7]), max_size=14).map("".join)] * 2
)
def test_hunks_turn_the_old_file_into_the_new(old, new):
    shown = hunks.between(old, new)
    assert apply_hunks(old, shown) == hunks.apply(old, shown) == new


@fuzz
@given(
    st.lists(st.sampled_from(["Done.\n", "One\ntwo\n", "One\nthree\n"]), max_size=4),
    st.randoms(use_true_random=False),
)
def test_each_reply_is_reported_once_however_its_sources_interleave(replies, random):
    sources = [
        [
            ("display", f"d{n}", line)
            for n, reply in enumerate(replies)
            for line in reply.splitlines(keepends=True)
        ],
        [("record", f"r{n}", reply) for n, reply in enumerate(replies)],
    ]
    speeches, reported = ReplyDeduplicator(), {}
    while live := [source for source in sources if source]:
        name, text = speeches.feed(*random.choice(live).pop(0))
        reported[name] = reported.get(name, "") + text
    assert list(reported.values()) == replies
