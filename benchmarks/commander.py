"""What the commander downloads, how its speed depends on a session's length, and how soon it recovers."""

import asyncio
import statistics
import time

from playwright.async_api import expect

from support.browser import (
    button,
    card,
    chromium,
    conversation,
    fully_loaded,
    notice_outage,
    paired_page,
    sessions,
)
from support.hook_player import HookPlayer, SocketHookPlayer
from support.laptop import Laptop
from support.proxy import Proxy

SHORT, LONG = 500, 50_000
EVENTS_PER_STEP = 4
PAGED_BACK = 5000
ROUNDS = 10
OUTAGES = 5

# Timed in the page, from the tap to the frame that shows the session's last reply.
OPEN = """async (link, last) => {
    const start = performance.now();
    link.click();
    const isShown = (line) => line.textContent === last && line.getBoundingClientRect().bottom < innerHeight;
    do await new Promise(requestAnimationFrame);
    while (![...document.querySelectorAll(".prose p")].some(isShown));
    return performance.now() - start;
}"""
FIRST_STEP = "() => Number(/Step (\\d+)/.exec(document.querySelector('main').textContent)?.[1] ?? Infinity)"
DOWNLOADED = """() => performance.getEntriesByType("resource")
    .filter(({ name }) => /\\.(js|css)$/.test(name))
    .reduce((bytes, { encodedBodySize }) => bytes + encodedBodySize, 0)"""


async def first_card(browser, laptop) -> None:
    desk = await paired_page(browser, laptop)
    (laptop.project / "app.py").write_text("retries = 1\n")
    agent = await HookPlayer(laptop, "cards").prompt("Retry more")
    asked = await agent.ask("Edit", file_path=str(laptop.project / "app.py"), old_string="1", new_string="3")
    await desk.context.close()
    page = await paired_page(browser, laptop)
    await expect(button(page, "Approve")).to_be_enabled()
    kilobytes = await page.evaluate(DOWNLOADED) / 1000
    print(f"JS and CSS before a highlighted diff card can be answered: {kilobytes:.0f} KB (limit 170)")
    await agent.finish(asked)
    await page.context.close()


async def long_session(browser, laptop) -> None:
    titles = {size: f"Length {size}." for size in (SHORT, LONG)}
    for size, title in titles.items():
        agent = await SocketHookPlayer(laptop, f"s{size}").prompt(title)
        await agent.work(size // EVENTS_PER_STEP)
    page = await paired_page(browser, laptop)
    await fully_loaded(page)
    times: dict[int, list[float]] = {SHORT: [], LONG: []}
    elements = {}
    for _ in range(ROUNDS):
        # In this order each length follows each length equally often.
        for size in (SHORT, SHORT, LONG, LONG):
            title = titles[size]
            last = f"Step {size // EVENTS_PER_STEP - 1} begins."
            times[size].append(await sessions(page).filter(has_text=title).evaluate(OPEN, last))
            await expect(page.get_by_text(last)).to_be_in_viewport()
            elements[size] = await page.locator("*").count()
            await page.go_back()
            # The digest that this visit asked for must not slow down the next. A second one outlasts it.
            await asyncio.to_thread(laptop.client.command, "digest", session=f"s{size}")
    short, long = (statistics.median(times[size]) for size in titles)
    print(
        f"Opening {LONG:,} events: {long:.0f} ms; {SHORT}: {short:.0f} ms; ratio {long / short:.2f} (limit 1.5)"
    )

    await sessions(page).filter(has_text=titles[LONG]).click()
    await conversation(page).hover()
    most = 0
    while await page.evaluate(FIRST_STEP) > (LONG - PAGED_BACK) // EVENTS_PER_STEP:
        await page.mouse.wheel(0, -50_000)
        most = max(most, await page.locator("*").count())
    print(f"Elements in the page: {elements[LONG]} against {elements[SHORT]}")
    print(f"Elements while paging back {PAGED_BACK:,} events: at most {most}")
    await page.context.close()


async def recovery(browser, laptop, proxy) -> None:
    page = await paired_page(browser, laptop)
    await fully_loaded(page)
    agent = await HookPlayer(laptop, "outages").prompt("Survive")
    delays = []
    for outage in range(OUTAGES):
        proxy.go_silent()
        asked = await agent.ask("Bash", command=f"make target{outage}")
        await notice_outage(page)
        # Outages of different lengths end at different points of the retry cycle.
        await asyncio.sleep(outage * 1.7)
        proxy.restore()
        start = time.monotonic()
        await page.wait_for_function("() => document.querySelector('article')")
        delays.append(time.monotonic() - start)
        await agent.finish(asked)
        await expect(card(page)).to_have_count(0)
    print(f"Caught up after a silent outage: at worst {max(delays):.2f} s in {OUTAGES} (limit 2)")


async def main() -> None:
    async with chromium() as browser, Laptop() as laptop, Proxy(laptop.port) as proxy:
        await laptop.up("--public-url", proxy.url)
        await first_card(browser, laptop)
        await long_session(browser, laptop)
        await recovery(browser, laptop, proxy)
