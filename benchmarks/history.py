"""Listing, opening and searching a large history of Claude Code's."""

import asyncio
import shutil

from benchmarks.timing import seconds
from support.laptop import Laptop
from support.model import bash, say
from support.transcripts import Transcript

SESSIONS = 3000
LONG_TURNS = 5000


def _write(laptop: Laptop, name: str, turns: int) -> Transcript:
    transcript = Transcript(laptop.home, laptop.project, name)
    for turn in range(turns):
        transcript.user(f"Task {turn}").reply(
            say("A line of an agent's reply, about as long as they come. " * 8)
        )
        transcript.call(bash(f"make part{turn}"), f"compiled a module of part {turn}\n" * 250)
    return transcript


async def main() -> None:
    async with Laptop() as laptop:
        usual, long = _write(laptop, "usual", 40).path, _write(laptop, "long", LONG_TURNS).path
        for number in range(SESSIONS - 2):
            shutil.copy(usual, usual.with_stem(f"copy{number}"))
        await laptop.up()
        size = sum(path.stat().st_size for path in usual.parent.iterdir())
        print(
            f"{SESSIONS:,} transcripts, {size / 1e6:,.0f} MB; the long one has {long.stat().st_size / 1e6:.0f} MB"
        )

        def command(kind: str, **arguments: str):
            return asyncio.to_thread(laptop.client.command, kind, session="long", **arguments)

        for name, work in (
            ("`pulse sessions`, for comparison", laptop.pulse("sessions")),
            ("`pulse past`, first time", laptop.pulse("past")),
            ("`pulse past`", laptop.pulse("past")),
            ("`pulse past WORDS`", laptop.pulse("past", "task", "long")),
            ("open the long one", command("open_past")),
            ("search it, 50 hits", command("search", query="compiled a module")),
            ("search it, no hit", command("search", query="lighthouse")),
        ):
            print(f"{name:34} {await seconds(work) * 1e3:7.0f} ms")
