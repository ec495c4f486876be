"""Many paired devices, their pushes, and the relay's REST routes."""

import contextlib

import aiohttp

from benchmarks.features.meter import WAYS, Meter
from benchmarks.features.sessions import PROSE, ask
from support.hook_player import SocketHookPlayer
from support.phone import Phone
from support.push_service import ALLOWED, PushService
from support.waiting import until


async def _relay_routes(meter: Meter, card: dict) -> None:
    phone = meter.phone
    async with aiohttp.ClientSession() as http:
        for name, route, envelope in (
            ("list sessions", "GET /api/sessions", phone.seal("sessions")),
            ("read a card", f"GET /api/approval/{card['id']}", phone.seal("card", card=card["id"])),
            ("approve", "POST /api/sessions/s0/approve", phone.seal("decide", **phone.decision(card, True))),
            ("send", "POST /api/inbox/s0", phone.seal("send", session="s0", text=PROSE)),
            ("stop", "POST /api/sessions/s0/stop", phone.seal("stop", session="s0")),
        ):
            _, answer = await meter.time(f"relay: {name}", "REST", phone.request(http, route, envelope))
            assert phone.open_reply(envelope, answer)["result"]


async def devices(meter: Meter, scale: int) -> None:
    """4 / 40 connected devices with notifications on, and 10 / 100 sessions"""
    laptop = meter.laptop
    await meter.up(env=ALLOWED)
    await laptop.pulse("away")
    agents = [await SocketHookPlayer(laptop, f"s{number}").prompt(PROSE) for number in range(10 * scale)]
    async with contextlib.AsyncExitStack() as stack:
        service = await stack.enter_async_context(PushService())
        phones = [await stack.enter_async_context(Phone(f"Phone {number}")) for number in range(4 * scale)]
        for phone in phones:
            async with meter.timing("pair and connect", "phone"):
                await (await phone.pair(laptop.link())).connect()
            await phone.command("subscribe", subscription=service.subscription())
        async with meter.timing("a card reaches them all", "phone"):
            hook = ask(agents[0], 0)
            await until(lambda: all(phone.cards() for phone in phones))
        await until(lambda: len(service.pushes) == len(phones))
        await meter.each_way("push to them all", "test_push")
        await _relay_routes(meter, await laptop.card())
        await hook
        await meter.each_way("list", "devices", ("devices",))
        for way, phone in zip(WAYS, phones, strict=False):
            rename = ("devices", "rename", "--", phone.id, way)
            await meter.one_way("rename", way, "rename_device", rename, device=phone.id, name=way)
            revoke = ("devices", "revoke", "--", phone.id)
            await meter.one_way("revoke", way, "revoke_device", revoke, device=phone.id)


SCENES = (devices,)
