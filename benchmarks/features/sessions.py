"""Many sessions, cards, messages, rules and processes."""

import asyncio

from benchmarks.features.meter import WAYS, Meter
from support.hook_player import SocketHookPlayer, tool_call
from support.model import bash, say
from support.waiting import until

PROSE = "A sentence of the length that people and agents usually write. "


def ask(agent: SocketHookPlayer, number: int, lines: int = 1) -> asyncio.Task:
    command = f"make part{number}" + f"\n# {PROSE}" * (lines - 1)
    return agent.fire("PermissionRequest", tool_name="Bash", tool_input={"command": command})


async def approve_three(meter: Meter, cards: list[dict]) -> None:
    for way, card in zip(WAYS, cards, strict=False):
        decision = meter.phone.decision(card, True)
        await meter.one_way("approve", way, "decide", ("approve", card["id"]), **decision)


async def crowd(meter: Meter, scale: int) -> None:
    """30 / 300 live sessions, each with a card"""
    await meter.up()
    agents, hooks = [SocketHookPlayer(meter.laptop, f"s{number}") for number in range(30 * scale)], []
    for agent in agents:
        await (await agent.prompt(PROSE)).work(1)
        hooks.append(ask(agent, 0))
    cards = await meter.cards(len(agents))
    await meter.time("wait for 3 s", "REST", asyncio.sleep(3))
    await meter.time("connect", "phone", meter.phone.connect())
    await meter.each_way("list sessions", "sessions", ("sessions",))
    await meter.time("list cards", "REST", meter.rest("/api/pending"))
    await meter.time("list cards", "CLI", meter.laptop.pulse("pending"))
    await meter.time("status and usage", "REST", meter.rest("/health"))
    await meter.time("status and usage", "CLI", meter.laptop.pulse("usage"))
    await meter.time("the stream's snapshot", "REST", meter.stream("/api/events", b"\n\n"))
    await meter.time("catch up on all", "CLI", meter.laptop.pulse("catchup"))
    await meter.each_way("folders", "places", ("folders",))
    await meter.each_way("set a budget", "config", ("config", "s7", "--max-budget-usd", 5), session="s7")
    await meter.each_way("set the gate", "gate", ("gate", "all"), level="all")
    await meter.time("notify", "REST", meter.rest("/api/notify", {"text": PROSE}))
    await meter.time("notify", "CLI", meter.laptop.pulse("notify", PROSE))
    await approve_three(meter, cards)
    await meter.each_way("stop all", "stop", ("stop", "--all"), session=None)
    await asyncio.gather(*hooks)
    await meter.each_way("audit", "audit", ("audit",))


async def backlog(meter: Meter, scale: int) -> None:
    """one session with 9 / 90 cards and 4 / 40 queued messages, of 10 kB each"""
    await meter.up()
    agent, text = await SocketHookPlayer(meter.laptop).prompt("Work"), PROSE * 160
    for _ in range(4 * scale):
        queued = await meter.command("REST", "send", session="s1", text=text, after=True)
    async with meter.timing("the cards come at once", "REST"):
        hooks = [ask(agent, number, 160) for number in range(9 * scale)]
        cards = await meter.cards(len(hooks))
    await meter.time("the agent speaks", "REST", agent.say(PROSE))
    await meter.time("list cards", "REST", meter.rest("/api/pending"))
    await meter.time("list cards", "CLI", meter.laptop.pulse("pending"))
    await meter.each_way(
        "queue", "send", ("send", "s1", "--after", text), session="s1", text=text, after=True
    )
    message = queued["message"]
    edit = ("queue", "s1", "--edit", message, PROSE)
    await meter.each_way("edit a message", "edit_message", edit, session="s1", message=message, text=PROSE)
    await approve_three(meter, cards)
    for way in ("REST", "CLI"):
        async with meter.timing("a script's question, answered", way):
            asking = asyncio.create_task(
                meter.rest("/api/ask", {"text": way}) if way == "REST" else meter.laptop.pulse("ask", way)
            )
            (card,) = await until(lambda: [each for each in meter.phone.cards() if each["questions"]])
            await meter.phone.decide(card, True, answers=["Yes"])
            await asking
    await meter.each_way("stop", "stop", ("stop", "s1"), session="s1")
    await asyncio.gather(*hooks)


async def rules(meter: Meter, scale: int) -> None:
    """200 / 2,000 rules"""
    await meter.up()
    kinds = (
        '"allow"\ncommand = "tool{} run"',
        '"deny"\npath = "~/work/part{}"',
        '"wait"\ntool = "mcp__s{}__*"',
    )
    written = "".join(f"[[rule]]\naction = {kinds[n % 3].format(n)}\n\n" for n in range(200 * scale))
    agent = await SocketHookPlayer(meter.laptop).prompt("Work")
    meter.laptop.paths.rules.write_text(written)
    listed = (await meter.each_way("list", "rules", ("rules",)))["rules"]
    await meter.time("status", "REST", meter.rest("/health"))
    command = "cat a b c | sort > d && make test && cp d e"
    async with meter.timing("judge a call", "REST"):
        await agent.fire("PreToolUse", **tool_call("Bash", command=command))
    await meter.time("judge a call", "CLI", meter.laptop.pulse("explain", command))
    for way, rule in zip(WAYS, listed, strict=False):
        await meter.one_way("remove", way, "remove_rule", ("rules", "--remove", rule["id"]), rule=rule["id"])


async def jobs(meter: Meter, scale: int) -> None:
    """the real `claude` with 30 / 300 processes in the background"""
    laptop, count = meter.laptop, 30 * scale
    await meter.up()
    spawn = f"for n in $(seq {count}); do sleep 987 & done; seq {count * 1000}; wait"
    meter.model.script("Serve", bash(spawn, run_in_background=True), say("Serving."))
    for way in WAYS:
        config = {"allow_tools": ["Bash"]}
        task = await meter.command("REST", "start", cwd=str(laptop.project), text="Serve", config=config)
        name = task["session"]
        (job,) = (await laptop.session_in("background", name))["jobs"]
        await until(lambda: len(laptop.processes("sleep 987")) >= count)
        await meter.one_way("read a job", way, "read_job", ("jobs", name), session=name, job=job["id"])
        await meter.one_way("stop", way, "stop", ("stop", name), session=name)


SCENES = (crowd, backlog, rules, jobs)
