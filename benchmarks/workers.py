"""The memory of Pulse's own processes beside an agent, before and after a long run."""

from support.laptop import Laptop
from support.model import Model, say
from support.story import turns_ended
from support.waiting import until

TURNS = 10


def _report(laptop: Laptop, moment: str) -> None:
    names = ("pipe_worker", "terminal_worker", "mcp_bridge.front", "Wait")
    sizes = {name: max(p.memory_info().rss for p in laptop.processes(name)) / 1e6 for name in names}
    print(f"{moment:28}", ", ".join(f"{name} {size:.1f} MB" for name, size in sizes.items()))


async def main() -> None:
    async with Model() as model, Laptop(model.url) as laptop:
        model.script("talk", say(["A line of a long reply.\n" * 10] * 200))
        await laptop.up()
        headless = (await laptop.pulse("run", "--detach", "hello")).out.strip()
        terminal = (await laptop.pulse("term", "--detach")).out.strip()
        await laptop.pulse("send", terminal, "hello")
        for turn in range(1, TURNS + 2):
            for session in (headless, terminal):
                await turns_ended(laptop, turn, session)
            if turn in (1, TURNS + 1):
                await until(lambda: all(each.name() == "sh" for each in laptop.processes("mcp_bridge.front")))
                _report(laptop, f"After {(turn - 1) * 2000:,} lines:")
            for session in (headless, terminal) if turn <= TURNS else ():
                await laptop.pulse("send", session, "talk")
