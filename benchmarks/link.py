"""The app on a mobile link, beside the released version. LINK_ROUNDS sets how many times each is timed."""

import asyncio
import math
import os
import random
import statistics
from contextlib import AsyncExitStack

from playwright.async_api import expect

from benchmarks.commander import OPEN
from support.browser import (
    PHONE,
    button,
    chromium,
    connection,
    conversation,
    open_session,
    paired_page,
    sessions,
)
from support.hook_player import SocketHookPlayer, tool_call
from support.laptop import Laptop
from support.proxy import Proxy
from support.push_service import ALLOWED, PushService
from support.releases import WHEELS, install, run_from
from support.tray import Tray

ROUNDS = int(os.environ.get("LINK_ROUNDS", "5"))
MOBILE = 1_600_000 / 8
STEPS, CALLS, OUTPUT_BYTES = 125, 40, 300
SECONDS_PER_CALL = 0.25

# Notes the time, from the start of the navigation, of the first frame in which a card can be approved.
WATCH = """window.answerable = new Promise(async (done) => {
    while (!document.querySelector("article .card-answers .primary:enabled")) await new Promise(requestAnimationFrame);
    done(performance.now());
})"""


def printed():
    """Different every time, as a real command's output is."""
    lines = (f"tests/test_{random.getrandbits(24):x}.py ok in {random.random():.2f}s\n" for _ in range(20))
    return "".join(lines)[:OUTPUT_BYTES]


class Side:
    """One version of Pulse, with a paired phone behind a proxy. Each measure returns its figures by unit."""

    async def start(self, stack, browser, wheel):
        self.browser, self.laptop = browser, await stack.enter_async_context(Laptop())
        self.proxy = await stack.enter_async_context(Proxy(self.laptop.port))
        if wheel:
            install(self.laptop.root / "site", wheel)
            run_from(self.laptop, self.laptop.root / "site")
        await self.laptop.up("--public-url", self.proxy.url, env=ALLOWED)
        await self.laptop.pulse("away")
        self.agent = await SocketHookPlayer(self.laptop, "cards").prompt("Run the tests")
        page = await paired_page(browser, self.laptop, permissions=["notifications"])
        self.tray = await Tray(page, await stack.enter_async_context(PushService())).connect()
        await page.get_by_role("link", name="Settings").click()
        switch = page.get_by_role("switch", name="Notifications", exact=True)
        await switch.click()
        await expect(switch).to_be_checked()
        self.phone = page.context
        await self.phone.add_init_script(WATCH)
        self.tray_page = page
        await self.leave_app()
        return self

    async def leave_app(self):
        """The tray works through a page, in which a running app would see cards and hold back their pushes."""
        await self.tray_page.goto(f"{self.proxy.url}/health")

    def shape(self, round_trip=0.0, bytes_per_second=math.inf):
        self.proxy.round_trip, self.proxy.bytes_per_second = round_trip, bytes_per_second

    def kilobytes(self):
        return (self.proxy.up.bytes + self.proxy.down.bytes) / 1000

    async def connected_page(self):
        self.shape()
        page = await self.phone.new_page()
        await page.goto(self.proxy.url)
        await expect(connection(page)).to_contain_text("Connected")
        # The app fetches the rest of itself a little after it starts.
        await page.wait_for_function("() => performance.now() > 3000")
        return page

    async def until_answerable(self, context, url, round_trip, is_tapped=False):
        command = f"npm test -- --seed {random.getrandbits(32)}"
        asked = await self.agent.ask("Bash", command=command)
        if is_tapped:
            await self.tray.deliver(command)
            await self.tray.tap(command)
            await self.leave_app()
        page = await context.new_page()
        self.proxy.reset()
        self.shape(round_trip, MOBILE)
        await page.goto(url, wait_until="commit")
        milliseconds = await page.evaluate("window.answerable")
        self.shape()
        await button(page, "Approve").click()
        await asked.decision()
        await self.agent.finish(asked)
        await expect(page.get_by_role("article")).to_have_count(0)
        # The app saves its state a moment after each change.
        await asyncio.sleep(0.5)
        await page.close()
        return {"s": milliseconds / 1000}

    async def cached_app(self, round_trip):
        return await self.until_answerable(self.phone, self.proxy.url, round_trip)

    async def notification(self, round_trip):
        return await self.until_answerable(self.phone, self.proxy.url, round_trip, is_tapped=True)

    async def first_visit(self, round_trip):
        async with await self.browser.new_context(**PHONE) as context:
            await context.add_init_script(WATCH)
            return await self.until_answerable(context, self.laptop.link(), round_trip)

    async def conversation(self, round_trip):
        name = f"long{random.getrandbits(32)}"
        await (await SocketHookPlayer(self.laptop, name).prompt(name)).work(STEPS)
        figures = {}
        for visit in ("", ", seen before"):
            page = await self.connected_page()
            self.shape(round_trip, MOBILE)
            before, link = self.kilobytes(), sessions(page).filter(has_text=name)
            figures[f"s{visit}"] = await link.evaluate(OPEN, f"Step {STEPS - 1} begins.") / 1000
            await asyncio.sleep(1.5)
            figures[f"kB{visit}"] = self.kilobytes() - before
            await page.close()
        return figures

    async def turn(self, round_trip):
        name = f"turn{random.getrandbits(32)}"
        agent = await SocketHookPlayer(self.laptop, name).prompt(name)
        page = await self.connected_page()
        await open_session(page, name)
        await expect(conversation(page)).to_contain_text(name)
        self.shape(round_trip, MOBILE)
        before = self.kilobytes()
        for number in range(CALLS):
            call = tool_call("Bash", command=f"cat logs/run{number}.txt")
            await agent.fire("PreToolUse", **call)
            await agent.fire("PostToolUse", **call, tool_response={"stdout": printed(), "stderr": ""})
            await asyncio.sleep(SECONDS_PER_CALL)
        await agent.say("All read.")
        await expect(conversation(page)).to_contain_text("All read.")
        kilobytes = self.kilobytes() - before
        await page.close()
        return {"kB": kilobytes}

    async def busy_session(self, round_trip):
        """At 50 kB/s, with 200 events that hold 400 kB."""
        name = f"busy{random.getrandbits(32)}"
        agent = await SocketHookPlayer(self.laptop, name).prompt(name)
        for number in range(100):
            call = tool_call("Bash", command=f"make part{number}")
            await agent.fire("PreToolUse", **call)
            await agent.fire("PostToolUse", **call, tool_response="".join(printed() for _ in range(13)))
        await agent.say("All made.")
        page, sockets = await self.connected_page(), []
        page.on("websocket", lambda socket: sockets.append(socket))
        self.shape(round_trip, 50_000)
        milliseconds = await sessions(page).filter(has_text=name).evaluate(OPEN, "All made.")
        await page.close()
        return {"s": milliseconds / 1000, "connections": 1 + len(sockets)}

    async def idle(self, round_trip):
        """Over a minute, once connected."""
        self.shape(round_trip, MOBILE)
        page, sockets, sent = await self.phone.new_page(), [], []
        page.on("websocket", lambda socket: sockets.append(socket))
        page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
        await page.goto(self.proxy.url)
        await asyncio.sleep(3 + 6 * round_trip)
        sent.clear()
        await asyncio.sleep(60)
        await page.close()
        return {"sends": len(sent), "connections": len(sockets)}


def report(title, released, ours):
    for unit in ours[0]:
        old, new = (statistics.median(each[unit] for each in figures) for figures in (released, ours))
        print(f"{title}, {unit}: released {old:.3g}, now {new:.3g}, {new / old:.2f}x", flush=True)


async def main() -> None:
    async with chromium() as browser, AsyncExitStack() as stack:
        sides = [await Side().start(stack, browser, wheel) for wheel in (WHEELS[-1], None)]
        for title, measure, round_trip in (
            ("Cached app until a new card can be answered", Side.cached_app, 0.15),
            ("Cached app until a new card can be answered", Side.cached_app, 0.6),
            ("From a notification", Side.notification, 0.6),
            ("First visit until a card can be answered", Side.first_visit, 0.6),
            ("Opening a conversation of 500 events", Side.conversation, 0.15),
        ):
            # In turns, so that both meet the same load.
            rounds = [[await measure(side, round_trip) for side in sides] for _ in range(ROUNDS)]
            report(f"{title} ({round_trip * 1000:.0f} ms)", *zip(*rounds, strict=True))
        for title, measure, round_trip in (
            (f"Watching a turn of {CALLS} calls", Side.turn, 0.15),
            ("Opening a busy session at 50 kB/s", Side.busy_session, 0.15),
            ("An idle page for a minute", Side.idle, 0.15),
            ("An idle page for a minute", Side.idle, 3),
        ):
            figures = await asyncio.gather(*(measure(side, round_trip) for side in sides))
            report(f"{title} ({round_trip * 1000:.0f} ms)", *([each] for each in figures))
