"""Each feature through the phone's protocol, REST and the CLI, on a small input and on one ten times larger.

`ONLY=files,rules` runs only those scenes.
"""

import os

from benchmarks.features import conversations, devices, projects, sessions, workers
from benchmarks.features.meter import WAYS, Meter, Row
from support.laptop import Laptop
from support.model import Model

SCENES = (*sessions.SCENES, *conversations.SCENES, *projects.SCENES, *workers.SCENES, *devices.SCENES)
MAX_HOLD_SECONDS = 0.05


def _pair(small: float | None, large: float | None) -> str:
    return f"{'' if small is None or large is None else f'{small * 1e3:.0f} / {large * 1e3:.0f}':>15}"


async def _play(scene, scale: int) -> dict[str, Row]:
    async with Model() as model, Laptop(model.url) as laptop, Meter(laptop, model) as meter:
        await scene(meter, scale)
        return meter.rows


async def main() -> None:
    print("In ms, small / large. `held` is the observer's slowest answer to a second client meanwhile, and")
    print(
        "`held, CPU` the most CPU time that it used during one such answer, which other load swells far less."
    )
    print(" " * 34 + "".join(f"{title:>15}" for title in (*WAYS, "held", "held, CPU")))
    only, over = os.environ.get("ONLY"), []
    for scene in (each for each in SCENES if not only or each.__name__ in only.split(",")):
        small, large = await _play(scene, 1), await _play(scene, 10)
        print(f"{scene.__name__}: {scene.__doc__}")
        for name, few in small.items():
            many = large[name]
            times = "".join(_pair(few.times.get(way), many.times.get(way)) for way in WAYS)
            print(f"  {name:32}{times}{_pair(few.held, many.held)}{_pair(few.cpu, many.cpu)}", flush=True)
            over += [f"{scene.__name__}: {name}"] * (max(few.held, many.held) > MAX_HOLD_SECONDS)
    print(f"Held for over {MAX_HOLD_SECONDS * 1e3:.0f} ms: {'; '.join(over) or 'nothing'}")
