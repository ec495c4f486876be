"""From a call to its card, and from the tap to the command, with Claude Code and Chromium, beside the release."""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

from support.browser import chromium, paired_page
from support.desk import Terminal
from support.laptop import Laptop
from support.model import Model, bash
from support.releases import WHEELS, install, run_from
from support.waiting import until

ROUNDS = 15

_WATCH = """() => {
  window.moments = {};
  new MutationObserver(() => {
    const name = document.querySelector("article")?.textContent.match(/ran-\\d+x/)?.[0];
    if (name && !(name in moments)) {
      moments[name] = 0;
      requestAnimationFrame(() => { moments[name] = Date.now(); });
    }
  }).observe(document.body, { childList: true, subtree: true });
  addEventListener("click", () => { moments.tap = Date.now(); }, true);
}"""


class Side:
    """One version of Pulse, with a session whose model makes a call whenever it is told to."""

    async def start(self, stack, browser, wheel, is_headless):
        model = await stack.enter_async_context(Model())
        self.laptop = laptop = await stack.enter_async_context(Laptop(model.url))
        if wheel:
            install(laptop.root / "site", wheel)
            run_from(laptop, laptop.root / "site")
        await laptop.up()
        self.page = await paired_page(browser, laptop)
        await self.page.evaluate(_WATCH)
        self.releases = [asyncio.Event() for _ in range(ROUNDS + 1)]
        calls = [[release, bash(f"touch ran-{n}x")] for n, release in enumerate(self.releases)]
        # The last reply never comes, so that the model is not in mid-write when the session ends.
        model.script("work", *calls, [asyncio.Event()])
        if is_headless:
            laptop.client.command(
                "start", cwd=str(laptop.project), text="work", config={"permission_mode": "manual"}
            )
        else:
            desk = await stack.enter_async_context(Terminal(laptop, "claude", "--permission-mode", "manual"))
            await desk.prompt("work")
        return self

    async def call(self, number):
        name, page = f"ran-{number}x", self.page
        # A real model takes a while, and everything has gone quiet by the time that it answers.
        await asyncio.sleep(1.5)
        called_at = time.time()
        self.releases[number].set()
        await asyncio.sleep(1)
        await page.get_by_role("article").filter(has_text=name).get_by_role("button", name="Approve").click()
        await until((self.laptop.project / name).exists)
        moments = await page.evaluate("moments")
        ran_at = (self.laptop.project / name).stat().st_mtime
        return moments[name] - called_at * 1e3, ran_at * 1e3 - moments["tap"]


async def main() -> None:
    for is_headless in (False, True):
        async with AsyncExitStack() as stack:
            browser = await stack.enter_async_context(chromium())
            sides = [await Side().start(stack, browser, wheel, is_headless) for wheel in (None, WHEELS[-1])]
            rounds = [[await side.call(number) for side in sides] for number in range(ROUNDS + 1)][1:]
        for step, name in enumerate(("call to card on screen", "tap to command run")):
            ours, released = (median(each[side][step] for each in rounds) for side in (0, 1))
            where = "Headless" if is_headless else "Terminal"
            print(f"{where}, {name}: {ours:.0f} ms against {released:.0f} ms, {ours / released:.2f}x")
