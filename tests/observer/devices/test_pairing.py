"""Pairing, revocation, and commands that act once."""

import asyncio
import stat

import pytest

from relay.protocol import crypto
from relay.protocol.envelopes import PairEnvelope
from relay.protocol.errors import PulseError
from relay.protocol.pairing import invitation_id
from support.phone import Phone
from support.waiting import until


async def test_a_link_pairs_one_device_which_may_ask_twice(laptop):
    link = (await laptop.pulse("pair", "--json")).json["url"]
    phone = await Phone("Mine\x1b[2J").pair(link)
    await phone.pair(link)
    with pytest.raises(PulseError, match="already been used"):
        await Phone().pair(link)
    [device] = (await laptop.pulse("devices", "--json")).json
    assert (device["id"], device["name"]) == (phone.id, "Mine[2J")


@pytest.mark.parametrize("later", [601, -5], ids=["after ten minutes", "after the clock was set back"])
async def test_a_link_expires(observer, later):
    keyring = observer.keyring
    secret = crypto.decode(keyring.invite("http://localhost", 1000).rpartition(".")[2])
    with pytest.raises(PulseError, match="expired"):
        keyring.pair(PairEnvelope(invitation=invitation_id(secret)), 1000 + later)


async def test_a_replayed_decision_does_nothing_even_after_a_restart(laptop, phone):
    waiting = laptop.gate("rm -rf a")
    envelope = phone.seal("decide", **phone.decision(await phone.card(), True))
    first, second = await asyncio.gather(phone.send(envelope), phone.send(envelope))
    assert sorted([first["repeated"], second["repeated"]]) == [False, True]
    assert (await waiting).decision == "allow"

    lower = phone.seal("gate", level="off")
    await phone.send(lower)
    await laptop.pulse("gate", "risky")
    await laptop.kill("observer")
    await laptop.up()
    same_again = laptop.gate("rm -rf a")
    await laptop.card()
    assert (await phone.send(envelope))["repeated"]
    assert (await phone.send(lower))["repeated"]
    assert laptop.client.request("GET", "/health")["gate"] == "risky"
    await laptop.pulse("deny", (await laptop.card())["id"])
    assert (await same_again).decision == "deny"


async def test_an_altered_late_or_misdirected_decision_is_refused(laptop, phone):
    waiting = [laptop.gate("rm -rf a"), laptop.gate("rm -rf b")]
    card, other = await until(lambda: len(phone.cards()) == 2 and phone.cards())
    good = phone.seal("decide", **phone.decision(card, True))
    flipped = bytearray(crypto.decode(good.body))
    flipped[40] ^= 1
    for change in ({"body": crypto.encode(flipped)}, {"id": "another"}, {"kind": "stop"}):
        with pytest.raises(PulseError, match="altered"):
            await phone.send(good.model_copy(update=change))
    with pytest.raises(PulseError, match="not for what this card shows"):
        await phone.decide({**card, "digest": other["digest"]}, True)
    for age in (301, -3600):
        with pytest.raises(PulseError, match="not carried out"):
            await phone.command("decide", age=age, **phone.decision(card, True))
    assert len(laptop.pending()) == 2
    await phone.decide(other, False)
    await phone.decide(card, False)
    assert [(await hook).decision for hook in waiting] == ["deny", "deny"]


async def test_two_phones_that_disagree_make_one_decision(laptop, phone):
    async with await Phone("Other").pair(laptop.link()) as other:
        await other.connect()
        waiting = laptop.gate("rm -rf a")
        card = await phone.card()
        yes, no = await asyncio.gather(
            phone.decide(card, True), other.decide(card, False), return_exceptions=True
        )
        assert isinstance(yes, PulseError) != isinstance(no, PulseError)
        assert (await waiting).decision == ("deny" if isinstance(yes, PulseError) else "allow")
        assert len(laptop.events(kind="decision")) == 1


async def test_a_revoked_device_is_cut_off_and_its_key_opens_nothing_new(laptop, phone):
    async with await Phone("Kept").pair(laptop.link()) as kept:
        [old_key] = phone.keys.values()
        await laptop.pulse("devices", "revoke", phone.id)
        await until(lambda: not phone.sio.connected)
        with pytest.raises(PulseError, match="revoked"):
            await phone.connect()
        await laptop.kill("relay")
        await laptop.up()
        with pytest.raises(PulseError, match="revoked"):
            await phone.connect()
        await kept.connect()
        await until(lambda: kept.state("machine"))
        assert old_key not in kept.keys.values()
        assert [device["name"] for device in (await laptop.pulse("devices", "--json")).json] == ["Kept"]


async def test_a_device_that_was_away_finds_every_card_and_pages_what_the_relay_lost(laptop, phone):
    await phone.disconnect()
    waiting = [laptop.gate(f"rm -rf {n}", f"s{n % 2}", agent_id=None if n else "helper") for n in range(3)]
    await until(lambda: len(laptop.pending()) == 3)
    await laptop.kill("relay")
    await laptop.up()
    await phone.reconnect({"s0": 0})
    cards = await until(lambda: len(phone.cards()) == 3 and phone.cards())
    assert (await until(lambda: phone.replays)) == [{"session": "s0", "gap": True}]
    page = (await phone.command("history", session="s0", after=0))["events"]
    assert page[-1]["seq"] == len(page) == phone.state("session", "s0")["last_seq"]
    for card in reversed(cards):
        await phone.decide(card, card["preview"]["body"]["text"] == "rm -rf 1")
    assert [(await hook).decision for hook in waiting] == ["deny", "allow", "deny"]


async def test_state_is_private_to_the_user(laptop, phone):
    await laptop.hook("UserPromptSubmit", prompt="secret")
    assert stat.S_IMODE(laptop.paths.state.stat().st_mode) == 0o700
    for name in ("journal.db", "journal.db-wal", "keys.json", "launch.json", "observer.sock"):
        assert stat.S_IMODE((laptop.paths.state / name).stat().st_mode) == 0o600, name
    stored = b"".join(path.read_bytes() for path in laptop.paths.state.iterdir() if path.is_file())
    assert laptop.env["ANTHROPIC_API_KEY"].encode() not in stored
