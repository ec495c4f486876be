"""StoredState, replay, presence and commands, alike on one relay and across two."""

import json

import pytest

from relay import limits
from relay.protocol.errors import PulseError
from support.peers import Device, Machine, batch, state
from support.waiting import until


@pytest.fixture(params=["one relay", pytest.param("two relays", marks=pytest.mark.slow)])
async def sides(request, start_relay):
    """The relay of the machine and the relay of its devices: the same one, or two that share a Redis."""
    if request.param == "one relay":
        return [await start_relay()] * 2
    url = request.getfixturevalue("shared_redis").url
    return [await start_relay(redis_url=url), await start_relay(redis_url=url)]


async def replayed(machine, device, session, cursor):
    # Through Redis, a live copy of a batch may still be on its way. It comes before this state does.
    device.received.clear()
    await machine.announce(state("marker", keep=False))
    await until(lambda: "marker" in [each["key"] for each in device.envelopes("session:state")])
    device.received.clear()
    await device.join(**{session: cursor})
    [replay] = device.all("session:replay")
    return [each["first"] for each in device.envelopes("conversation:message")], replay["gap"]


async def test_replay_starts_after_the_cursor(machine, device):
    await machine.say(batch("s", 1, 3), batch("other", 1), batch("s", 4, 5), batch("s", 6))
    assert await replayed(machine, device, "s", 0) == ([1, 4, 6], False)
    assert await replayed(machine, device, "s", 4) == ([4, 6], False)
    assert await replayed(machine, device, "s", 6) == ([], False)
    assert await replayed(machine, device, "s", 9) == ([], True)
    assert await replayed(machine, device, "unheard", 0) == ([], True)


async def test_replay_leaves_out_what_a_session_held_before_it_was_deleted(machine, device):
    await machine.say(batch("s", 1, 3), batch("s", 4, 9), batch("s", 1, 2), batch("s", 3))
    assert await replayed(machine, device, "s", 2) == ([3], False)
    assert await replayed(machine, device, "s", 4) == ([], True)


async def test_replay_lasts_five_minutes(machine, device, clock):
    await machine.say(batch("s", 1))
    clock.now += 299
    await machine.say(batch("s", 2))
    assert await replayed(machine, device, "s", 0) == ([1, 2], False)
    clock.now += 2
    assert await replayed(machine, device, "s", 0) == ([2], True)
    assert await replayed(machine, device, "s", 1) == ([2], False)


async def test_replay_is_capped_in_bytes(machine, device):
    for seq in range(1, 9):
        await machine.say(batch("s", seq, body="x" * 600_000))
    assert await replayed(machine, device, "s", 0) == ([3, 4, 5, 6, 7, 8], True)


async def test_live_batches_come_in_order_and_only_for_followed_sessions(machine, device):
    await device.join(dropped=0)
    await device.join(s=0)
    await machine.say(batch("dropped", 1))
    for seq in range(1, 41):
        await machine.post(json.dumps(["observer:conversation_message", [batch("s", seq)]]))
    await until(lambda: len(device.all("conversation:message")) >= 40)
    heard = [(each["session"], each["first"]) for each in device.envelopes("conversation:message")]
    assert heard == [("s", seq) for seq in range(1, 41)]


async def test_a_late_device_gets_the_latest_state_with_cards_first(machine, sides, clock):
    await machine.announce(state("s", 1), state("old", 2, "card"), state("open", 3, "card"))
    await machine.announce(state("s", 4), state("old", 5, "card", keep=False))
    clock.now += 3600
    device = await Device(machine).connect(sides[1].url)
    assert await device.join() == {"online": False, "silent_for": 3600}
    assert [each[:2] for each in device.received if each[0] != "machine:presence"] == [
        ["approval:request", [state("open", 3, "card")]],
        ["session:state", [state("s", 4)]],
    ]


async def test_a_device_hears_only_its_own_machine(http, machine, device, sides):
    await device.join(s=0)
    other = await Machine(http).register(sides[0].url)
    await other.announce(state("s", body="theirs"))
    await other.say(batch("s", 1, body="theirs"))
    await machine.say(batch("s", 1, body="ours"))
    await until(lambda: device.all("conversation:message"))
    await device.join(s=0)
    assert "theirs" not in str(device.received)


async def test_state_is_capped_and_removing_some_makes_room(machine, monkeypatch):
    monkeypatch.setattr(limits, "STATE_BYTES", 2000)
    await machine.announce(state("a", body="x" * 1000))
    await machine.announce(state("a", body="y" * 1000))
    with pytest.raises(PulseError, match="state is limited to 2,000 bytes"):
        await machine.announce(state("b", body="x" * 1000))
    await machine.announce(state("a", keep=False), state("b", body="x" * 1000))


async def test_a_command_reaches_the_machine_and_its_answer_returns(machine, device):
    answer = await device.ask("the request")
    [routed] = await until(lambda: machine.all("relay:command"))
    assert routed["envelope"]["body"] == "the request"
    await machine.answer(0, {"body": "the reply"})
    assert await answer == {"body": "the reply"}


async def test_an_answer_that_is_longer_than_asked_for_is_refused(machine, device):
    envelope = {"device": device.id, "id": "c1", "kind": "search", "body": "sealed", "at_most": 4}
    answer = await device.post(json.dumps(["commander:command", envelope]))
    [routed] = await until(lambda: machine.all("relay:command"))
    assert "at_most" not in routed["envelope"]
    await machine.answer(0, {"body": "12345"})
    assert (await answer)["error"]["code"] == "too_large"


@pytest.mark.parametrize("said", [None, "text", {"body": 7}, {"error": {"code": "new"}}])
async def test_a_malformed_answer_is_a_failure(machine, device, said):
    answer = await device.ask()
    await until(lambda: machine.received)
    await machine.answer(0, said)
    assert (await answer)["error"] == {"code": "failed", "message": "The laptop's answer is malformed"}


async def test_a_command_fails_as_soon_as_its_machine_leaves(machine, device):
    answer = await device.ask()
    await until(lambda: machine.received)
    await machine.socket.close()
    assert (await answer)["error"]["message"] == "The laptop is not connected to the relay"
    assert device.all("machine:presence")[-1]["online"] is False
    assert (await (await device.ask()))["error"]["code"] == "offline"


async def test_an_unanswered_command_times_out_and_is_forgotten(machine, device, sides, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 1)
    assert (await (await device.ask()))["error"]["message"] == "The laptop did not answer"
    await until(lambda: machine.received)
    assert sides[1].routing.callbacks
    for relay in sides * 2:
        relay.routing.sweep()
    assert not any(relay.routing.callbacks or relay.commands.pending for relay in sides)


async def test_a_newer_socket_takes_the_machine_over(http, machine, device, sides):
    await machine.say(batch("s", 1))
    await machine.announce(state("stale"))
    newer = await Machine(http, machine.seed).register(sides[1].url)
    with pytest.raises(PulseError, match="observer:register first"):
        await machine.say(batch("s", 2))
    count = len(sides[0].connections.by_sid)
    await machine.socket.close()
    await until(lambda: len(sides[0].connections.by_sid) < count)
    assert await replayed(newer, device, "s", 0) == ([1], False)
    assert not device.all("session:state")
    assert (await device.call("commander:ping"))["online"]


async def test_a_revoked_device_is_cut_off_and_stays_out(machine, device, sides):
    kept = await Device(machine).connect(sides[1].url)
    await machine.call("observer:register", {"revoked": [device.id]})
    await device.closed()
    with pytest.raises(PulseError, match="was revoked"):
        await Device(machine, device.seed).connect(sides[1].url)
    assert (await kept.call("commander:ping"))["online"]
