"""From hook start to hook exit, through the relay, with a device that answers at once."""

import asyncio
from statistics import median

from benchmarks.timing import empty_hook, percentile, seconds
from support.folders import only_copy
from support.hook_parent import HookParent
from support.laptop import Laptop
from support.phone import Phone

ROUNDS = 400


async def main() -> None:
    async with Laptop() as laptop, Phone() as phone:
        await laptop.up()
        await (await phone.pair(laptop.link())).connect()

        async def answer(frame) -> None:
            phone._take_states(frame)
            for card in (phone.state("card", envelope["key"]) for envelope in frame):
                if card["status"] == "pending":
                    await phone.decide(card, True)

        phone.sio.on("approval:request", answer)
        baseline, agent = empty_hook(laptop.root), HookParent(laptop)
        empty, held = [], []
        for number in range(ROUNDS):
            only_copy(laptop.project / f"build-{number}")
            # A person's approvals do not come back to back, and the baseline must not share the last one's work.
            await asyncio.sleep(0.02)
            empty.append(await seconds(agent.run(*baseline, given=b"", env={})))
            hook = laptop.gate(f"rm -rf build-{number}", run=agent.run)
            held.append(await seconds(hook))
            assert hook.result().decision == "allow"
    unit = median(empty)
    print(f"Empty hook: median {unit * 1e3:.1f} ms")
    for name, value in (("median", median(held)), ("p99", percentile(held, 0.99))):
        print(f"Approval:   {name} {value * 1e3:.1f} ms, {value / unit:.1f}x")
