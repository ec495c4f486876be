"""Names, when a device was last seen, revoking another, and pairings from an earlier address."""

import json

import pytest

from observer.devices.keyring import HOST_NAME, Keys
from observer.system import atomic
from relay.protocol import crypto
from relay.protocol.devices import Subscription
from relay.protocol.errors import PulseError
from support.authenticator import Authenticator
from support.in_process import ORIGIN
from support.phone import Phone
from support.push_service import PushService
from support.waiting import until

MOVED = "https://moved.example"


def add_device(observer, name):
    phone = Phone()
    exchange_key = crypto.exchange_key(phone.exchange_secret)
    with observer.keyring.changing() as keys:
        keys.devices[phone.id] = keys.devices[observer.device].model_copy(
            update={"id": phone.id, "name": name, "exchange_key": exchange_key, "passkey": None}
        )
    return phone.id


async def listed(observer, field):
    """Asked from this machine, which does not count as hearing from the device."""
    return [getattr(device, field) for device in (await observer.command("devices")).devices]


async def move(observer, url, **more):
    observer.launch = observer.launch.model_copy(update={"app_url": url, **more})
    await observer.restart()


async def test_a_name_is_visible_text_and_no_other_devices(observer):
    other = add_device(observer, "Tablet")
    await observer.sealed("rename_device", device=other, name=" Kitchen\n\u202etablet ")
    await observer.sealed("rename_device", device=observer.device, name="PHONE")
    for device, name, cause in (
        (other, "phone", "is taken"),
        (other, "The command line", "is taken"),
        (other, " \u200b ", "visible character"),
        (other, "x" * 81, "80 characters"),
        (Phone().id, "Ghost", "No device has that id"),
    ):
        with pytest.raises(PulseError, match=cause):
            await observer.sealed("rename_device", device=device, name=name)
    await observer.restart()
    assert await listed(observer, "name") == ["PHONE", "Kitchen tablet"]


async def test_revoking_another_device_needs_the_passkey(observer):
    other, passkey = add_device(observer, "Tablet"), Authenticator(ORIGIN)
    await observer.sealed("passkey", attestation=passkey.create(await observer.sealed("begin_passkey")))
    challenge = (await observer.send(observer.seal("revoke_device", device=other)))["challenge"]
    assert await listed(observer, "name") == ["Phone", "Tablet"]
    await observer.sealed("revoke_device", device=other, assertion=passkey.get(challenge))
    assert (await listed(observer, "name"), observer.keyring.keys.epoch) == (["Phone"], 2)


async def test_when_a_device_was_last_seen_outlives_a_restart_and_needs_no_disk(observer, monkeypatch):
    await observer.sealed("hello")
    seen_at = observer.now
    await observer.wait(3600)
    await observer.restart()
    assert await listed(observer, "seen_at") == [seen_at]

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(atomic, "write", full)
    await observer.sealed("stop", session=None)
    assert await listed(observer, "seen_at") == [observer.now]


async def test_the_audit_says_what_became_of_a_device(observer):
    async def notes():
        return [(entry.by, entry.device_note) for entry in (await observer.command("audit")).entries]

    asked = await observer.gate("rm -rf a")
    await observer.sealed("decide", **observer.decision(asked, False))
    await asked.decision()
    assert await notes() == [("Phone", "")]
    await observer.sealed("rename_device", device=observer.device, name="Old phone")
    add_device(observer, "Phone")
    assert await notes() == [("Phone", "now Old phone")]
    await observer.sealed("unpair")
    assert await notes() == [("Phone", f"revoked, id {observer.device[:8]}")]


async def test_devices_and_pushes_use_the_machines_name(observer):
    async with PushService() as service:
        observer.keyring.update(observer.device, subscription=Subscription(**service.subscription()))
        await observer.sealed("rename_machine", name="Work laptop")
        await observer.restart()
        await observer.sealed("test_push")
    assert (observer.app.status.snapshot().name, service.pushes[0]["title"]) == (
        "Work laptop",
        "Pulse · Work laptop",
    )
    await observer.sealed("rename_machine", name=None)
    assert observer.app.status.snapshot().name == HOST_NAME


async def test_a_device_from_an_earlier_address_counts_again_only_once_it_gets_through(observer):
    async with PushService() as service:
        observer.keyring.update(observer.device, subscription=Subscription(**service.subscription()))
        await move(observer, MOVED)
        observer.app.status._notifier.warn("Trouble", "Nobody could open this")
        await observer.settle()
    assert (await listed(observer, "earlier_address"), service.pushes) == ([ORIGIN], [])
    assert (await observer.gate("rm -rf a")).card is None
    assert not json.loads(observer.paths.gate.read_text())["paired"]

    await observer.sealed("hello")
    assert json.loads(observer.paths.gate.read_text())["paired"]
    assert (await observer.gate("rm -rf b")).card
    await move(observer, ORIGIN)
    assert await listed(observer, "earlier_address") == [None]


@pytest.mark.parametrize(
    ("origin", "outlasts_app"), [(ORIGIN, False), ("https://other-laptop.example", True)]
)
async def test_a_device_with_another_machines_app_depends_only_on_the_relay(observer, origin, outlasts_app):
    observer.keyring.update(observer.device, origin=origin)
    await move(observer, ORIGIN, way_in="relay", relay_url="https://relay.example")
    await observer.sealed("hello")
    await move(observer, MOVED)
    assert observer.keyring.paired == outlasts_app
    await move(observer, ORIGIN, relay_url="https://another-relay.example")
    assert not observer.keyring.paired


@pytest.mark.parametrize(("url", "earlier"), [(ORIGIN, None), (MOVED, ORIGIN)])
async def test_keys_without_an_address_belong_to_the_first_known_one(observer, url, earlier):
    add_device(observer, "Phone")
    released = {"devices": {"__all__": {"addresses", "seen_at"}}, "name": True}
    observer.paths.keys.write_text(Keys.read(observer.paths.keys).model_dump_json(exclude=released))
    await move(observer, url)
    assert await listed(observer, "earlier_address") == [earlier, earlier]
    assert await listed(observer, "name") == ["Phone", "Phone 2"]


async def test_the_command_line_tells_two_phones_of_one_kind_apart(laptop):
    async with await Phone("iPhone").pair(laptop.link()) as first:
        second = await Phone("iPhone").pair(laptop.link())
        await first.connect()
        waiting = laptop.gate("rm -rf a")
        await first.decide(await first.card(), False)
        await waiting
    await until(lambda: laptop.client.command("audit")["entries"])
    renamed = await laptop.pulse("devices", "rename", "iphone", "Old", "phone")
    assert renamed.out == "Renamed iPhone to Old phone.\n"
    assert "iPhone (now Old phone)" in (await laptop.pulse("audit")).out
    assert "No device has that id or name" in (await laptop.pulse("devices", "revoke", "", check=False)).err
    assert (await laptop.pulse("devices", "revoke", "--", second.id[:8])).out == "Revoked iPhone 2.\n"
    assert (await laptop.pulse("name", "Work", "laptop")).out == "Work laptop\n"
    assert (await laptop.pulse("name", "--reset")).out == f"{HOST_NAME}\n"
