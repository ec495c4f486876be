"""What starts an agent or a terminal of Pulse's own."""

from functools import partial

from benchmarks.features.meter import WAYS, Meter
from benchmarks.features.sessions import PROSE
from support.model import bash, say, use
from support.story import text_of
from support.transcripts import Transcript
from support.waiting import until


async def terminal(meter: Meter, scale: int) -> None:
    """a shell that prints 20,000 / 200,000 coloured lines"""
    await meter.up()
    started = await meter.time("start", "CLI", meter.laptop.pulse("term", "--detach", "--", "sh"))
    name = started.out.strip()
    await until(lambda: list(meter.laptop.paths.workers.glob("*/pid")))
    await meter.each_way("read the screen", "screen", session=name)

    async def type_until(data: str, words: str) -> None:
        await meter.phone.command("keys", session=name, data=data)
        await until(lambda: words in text_of(meter.phone.state("screen", name)), 120)

    await meter.time("a key until its echo", "phone", type_until("#@\r", "#@"))
    flood = f"seq -f '\\033[32m%g\\033[0m {PROSE}' {20_000 * scale} | xargs -d '\\n' printf '%b\\n'"
    await meter.time("the last line shows", "phone", type_until(f"{flood}; echo end$?\r", "end0"))
    await meter.one_way("stop", "phone", "stop", (), session=name)


async def asking(meter: Meter, scale: int) -> None:
    """the real `claude` asks another, which answers in 6 / 60 kB"""
    laptop, model = meter.laptop, meter.model
    await meter.up()
    laptop.paths.rules.write_text('[[rule]]\naction = "allow"\nagent = "claude"\n')
    model.script("> Look", say(f"Seen. {PROSE * 100 * scale}"))
    model.script("Delegate", use("mcp__pulse__ask_agent", agent="claude", prompt="Look"), say("Heard."))
    await meter.time("a task alone", "CLI", laptop.pulse("run", "Nothing"))
    await meter.time("a task that asks", "CLI", laptop.pulse("run", "Delegate"))
    assert model.has_read("Seen.")


async def branching(meter: Meter, scale: int) -> None:
    """the real `claude` goes on from 30 / 300 turns, until its reply has been recorded"""
    laptop = meter.laptop
    await meter.up()

    def has_replied(words: str) -> bool:
        return any((each["last_words"], each["state"]) == (words, "idle") for each in laptop.sessions())

    for way in WAYS:
        name = f"00000000-0000-4000-8000-00000000000{WAYS.index(way)}"
        transcript = Transcript(laptop.home, laptop.project, name)
        for turn in range(30 * scale):
            transcript.user(f"Task {turn}").call(bash(f"make part{turn}"), PROSE * 8).reply(say(PROSE))
        await meter.command("REST", "open_past", session=name)
        last = laptop.events(name, "prompt")[-1]["seq"]
        for kind, fields in (("fork", {}), ("rewind", {"before": last}), ("send", {})):
            meter.model.script(text := f"{kind} by {way}", say(reply := f"Replied to {text}"))
            async with meter.timing(kind, way):
                if way == "CLI":
                    await laptop.pulse(kind, name, text)
                else:
                    await meter.command(way, kind, session=name, text=text, **fields)
                await until(partial(has_replied, reply), explain=laptop.sessions)
        await meter.each_way("list its tools", "tools", session=name)


SCENES = (terminal, asking, branching)
