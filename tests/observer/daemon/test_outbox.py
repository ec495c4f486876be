"""When a change leaves for the relay, and in what form."""

import asyncio
import json

import pytest

from observer.daemon import outbox as module
from relay.protocol import crypto
from relay.protocol.state import Choice
from support.hook_player import tool_call
from support.phone import unpack
from support.waiting import until


async def send(outbox):
    """Returns the batches and the states of sessions."""
    outbox.ready.clear()
    return await outbox.take_batches(), [
        each for each in await outbox.take_states() if each.kind == "session"
    ]


async def read(observer, session="s1"):
    call = tool_call("Bash", command="ls")
    await observer.hook("PreToolUse", session, **call)
    await observer.hook("PostToolUse", session, **call, tool_response="")
    await observer.settle()


@pytest.fixture
async def outbox(observer, monkeypatch):
    """A batch of the working session s1 has just left."""
    monkeypatch.setattr(module, "RUN_SECONDS", 1000)
    monkeypatch.setattr(module, "COUNTER_SECONDS", 1000)
    await observer.hook("UserPromptSubmit", "quiet", prompt="Wait")
    await read(observer, "quiet")
    outbox = observer.app.relay.outbox
    outbox.start_afresh()
    await observer.hook("UserPromptSubmit", prompt="Look")
    await read(observer)
    await send(outbox)
    return outbox


async def test_a_run_of_calls_shares_a_batch_and_needs_no_state(observer, outbox, monkeypatch):
    await read(observer)
    await read(observer)
    assert not outbox.ready.is_set()
    monkeypatch.setattr(module, "RUN_SECONDS", 0)
    await read(observer)
    await until(outbox.ready.is_set)
    [batch], states = await send(outbox)
    assert (batch.last - batch.first + 1, states) == (6, [])


@pytest.mark.parametrize(
    "news",
    [
        lambda observer: observer.hook("MessageDisplay", message_id="m", index=0, delta="Hello"),
        lambda observer: observer.gate("rm -rf build"),
        lambda observer: observer.command("stop", session="s1"),
        lambda observer: observer.command("rename", session="s1", title="Other"),
    ],
    ids=["reply", "card", "stop", "state"],
)
async def test_anything_else_ends_the_wait(observer, outbox, news):
    await read(observer)
    await news(observer)
    assert outbox.ready.is_set()


async def test_the_first_call_of_a_quiet_session_does_not_wait_for_a_busy_one(observer, outbox, monkeypatch):
    # Long, and yet over for a session that has sent no batch.
    monkeypatch.setattr(module, "RUN_SECONDS", asyncio.get_running_loop().time() / 2)
    await read(observer)
    await read(observer, "quiet")
    await until(outbox.ready.is_set)


async def test_only_the_packed_state_leaves_out_slash_commands(observer, outbox):
    with observer.store.transaction():
        observer.store.get("s1").view.capabilities.commands = [Choice(value="greet", label="greet")]
    _, [state] = await send(outbox)
    key, bound_to = crypto.decode(observer.keyring.keys.content_key), state.bound_to(observer.keyring.machine)
    plain, packed = (
        json.loads(unpack(crypto.unseal(key, each, bound_to))) for each in (state.body, state.packed)
    )
    assert plain["capabilities"]["commands"].pop()["value"] == "greet"
    assert plain == packed


async def test_a_change_between_two_rounds_of_sealing_leaves_with_the_next_states(
    observer, outbox, monkeypatch
):
    monkeypatch.setattr(module, "STATES_PER_ROUND", 1)
    outbox.start_afresh()
    sealing = asyncio.create_task(outbox.take_states())
    await asyncio.sleep(0)
    assert not sealing.done()
    with observer.store.transaction():
        observer.store.get("s1").view.title = "Other"
    assert [each.key for each in await sealing if each.kind == "session"] == ["s1", "quiet"]
    assert [each.key for each in (await send(outbox))[1]] == ["s1"]
