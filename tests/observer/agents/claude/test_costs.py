"""A session's cost, against what the real Claude Code charged in all of its processes."""

import asyncio
import json

import pytest

from support.desk import Terminal
from support.model import Billed, bash, say, use
from support.story import turns_ended
from support.waiting import until

# What the scripted model's usual reply costs on Claude Code's default model.
REPLY = 0.005
LARGE = Billed(input_tokens=50_000, output_tokens=2500)
BYPASS = ("--permission-mode", "bypassPermissions")


def usage(laptop, session):
    return next(each for each in laptop.sessions() if each["id"] == session)["usage"]


async def costs(laptop, session, dollars, estimated):
    """Waits for that cost, and checks that it never fell on the way."""

    def is_there():
        now = usage(laptop, session)
        return (now["cost_usd"], now["cost_estimated"]) == (pytest.approx(dollars), estimated)

    await until(is_there, explain=lambda: usage(laptop, session))
    history = [event["usage"]["cost_usd"] for event in laptop.events(session, "usage")]
    assert history == sorted(history)


async def run(laptop, prompt, *arguments, **options):
    return (await laptop.claude(prompt, "--output-format", "json", *BYPASS, *arguments, **options)).json


async def killed_after_a_large_reply(laptop, model, *arguments):
    """Spends 50 usual replies in a process that writes no bill."""
    model.script("work", [bash("true"), LARGE], [asyncio.Event()])
    asked = len(model.requests)
    claude = await laptop.spawn("claude", "-p", "work", *BYPASS, *arguments)
    await until(lambda: len(model.requests) == asked + 2)
    transcripts = lambda: "".join(path.read_text() for path in laptop.home.glob(".claude/projects/*/*.jsonl"))  # noqa: E731
    await until(lambda: model.requests[-1]["messages"][-1]["content"][0]["tool_use_id"] in transcripts())
    claude.kill()
    await claude.wait()


async def test_replies_subagents_and_compactions_count_before_any_bill(laptop, model):
    cached = Billed(
        input_tokens=10,
        output_tokens=800,
        cache_read_input_tokens=70_000,
        cache_creation_input_tokens=20_000,
        cache_creation={"ephemeral_1h_input_tokens": 20_000},
        speed="fast",
        inference_geo="us",
    )
    delegate = use("Agent", description="look", prompt="child task", model="haiku")
    model.script("delegate", [say("Starting."), delegate, cached], say("Delegated."))
    model.script("child task", [say("Child done."), Billed(input_tokens=150_000, output_tokens=9000)])
    async with Terminal(laptop, "claude", *BYPASS, env={"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0"}) as desk:
        await desk.prompt("delegate")
        await turns_ended(laptop, 1)
        session = (await laptop.session_in("idle"))["id"]
        before, model.usage = usage(laptop, session)["cost_usd"], LARGE
        await desk.prompt("/compact")
        await desk.shows("Compacted")
        await until(lambda: usage(laptop, session)["cost_usd"] > before)
        await desk.prompt("/exit")
        await desk.exit_status()
    await until(lambda: not usage(laptop, session)["cost_estimated"])
    *_, estimate = (
        each["usage"] for each in laptop.events(session, "usage") if each["usage"]["cost_estimated"]
    )
    bill = json.loads((laptop.home / ".claude.json").read_text())["projects"][str(laptop.project)]["lastCost"]
    assert estimate["cost_usd"] == pytest.approx(bill, rel=0.02)
    await costs(laptop, session, bill, estimated=False)


async def test_a_web_search_leaves_the_cost_incomplete_until_the_bill(laptop, model):
    finish = asyncio.Event()
    model.script("search", use("WebSearch", query="pulse"), [finish, say("Found.")])
    running = asyncio.create_task(run(laptop, "search"))
    await until(lambda: any(each["usage"]["cost_incomplete"] for each in laptop.sessions()))
    finish.set()
    result = await running
    await costs(laptop, result["session_id"], 3 * REPLY, estimated=False)
    assert not usage(laptop, result["session_id"])["cost_incomplete"]


async def test_kills_and_resumes_at_the_desk_add_up_and_the_budget_holds(laptop, model):
    await killed_after_a_large_reply(laptop, model)
    session = laptop.sessions()[0]["id"]
    # The search's own call is in the bill, and not in the transcript.
    model.script("search", use("WebSearch", query="pulse"))
    assert (await run(laptop, "search", "--resume", session))["total_cost_usd"] == pytest.approx(3 * REPLY)
    await costs(laptop, session, 53 * REPLY, estimated=False)
    for _ in range(2):
        await killed_after_a_large_reply(laptop, model, "--resume", session)
    await laptop.kill("observer")
    assert (await run(laptop, "search", "--resume", session))["total_cost_usd"] == pytest.approx(6 * REPLY)
    await costs(laptop, session, 156 * REPLY, estimated=False)
    assert usage(laptop, session)["tokens"]["input"] == 156_000

    laptop.client.command("config", session=session, config={"max_budget_usd": 100 * REPLY})
    model.script("more", bash("touch more"))
    await run(laptop, "more", "--resume", session)
    assert not (laptop.project / "more").exists()


async def test_a_kill_that_pulse_did_not_see_is_found_in_the_transcript(scratch, model):
    session = (await run(scratch, "hello"))["session_id"]
    await killed_after_a_large_reply(scratch, model, "--resume", session)
    await run(scratch, "hello", "--resume", session)
    await scratch.up()
    scratch.client.command("open_past", session=session)
    await costs(scratch, session, 52 * REPLY, estimated=False)


async def test_kills_and_a_clear_in_a_headless_session_add_up(laptop, model, phone):
    model.script("large", [say("Large."), LARGE])
    model.script("search", use("WebSearch", query="pulse"))
    config = {"permission_mode": "bypassPermissions"}
    session = (await phone.command("start", cwd=str(laptop.project), text="large", config=config))["session"]
    await costs(laptop, session, 50 * REPLY, estimated=False)

    async def end_agent(how):
        [agent] = laptop.headless_agents()
        getattr(agent, how)()
        await until(lambda: not laptop.processes("stream-json"))
        await laptop.session_in("failed")

    async def send(text, replies):
        ended = len(laptop.events(session, "turn_end"))
        await phone.command("send", session=session, text=text)
        await turns_ended(laptop, ended + 1)
        await costs(laptop, session, replies * REPLY, estimated=False)

    await end_agent("kill")
    await send("search", 53)
    await end_agent("terminate")
    await send("large", 103)
    await end_agent("kill")
    await send("search", 106)
    await send("/clear", 106)
    await send("search", 109)
    await end_agent("kill")
    await send("search", 112)


async def test_taking_a_headless_session_over_at_the_desk_counts_it_once(laptop, model, phone):
    model.script("large", [say("Large."), LARGE])
    session = (await phone.command("start", cwd=str(laptop.project), text="large"))["session"]
    await costs(laptop, session, 50 * REPLY, estimated=False)
    quiet = {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0"}
    async with Terminal(laptop, "claude", "--resume", session, *BYPASS, env=quiet) as desk:
        # The headless agent saves its bill as it exits, which is after the desk has begun to count from zero.
        await until(lambda: not laptop.processes("stream-json"))
        await desk.prompt("large")
        await costs(laptop, session, 100 * REPLY, estimated=True)
        await desk.prompt("/exit")
        await desk.exit_status()
    await costs(laptop, session, 100 * REPLY, estimated=False)


@pytest.mark.parametrize("parent_was_killed", [False, True])
async def test_a_fork_costs_only_its_own_part(laptop, model, parent_was_killed):
    model.script("search", use("WebSearch", query="pulse"))
    parent = (await run(laptop, "search"))["session_id"]
    await costs(laptop, parent, 3 * REPLY, estimated=False)
    if parent_was_killed:
        await killed_after_a_large_reply(laptop, model, "--resume", parent)
        await costs(laptop, parent, 53 * REPLY, estimated=True)
    fork = (await run(laptop, "search", "--resume", parent, "--fork-session"))["session_id"]
    await costs(laptop, fork, 3 * REPLY, estimated=False)


async def test_a_bill_below_the_estimate_lowers_nothing_and_teaches_the_price(laptop, model):
    # Claude Code charges a model that it does not know as its default one, which here costs a quarter.
    options = {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "claude-haiku-4-5"}}
    first = await run(laptop, "hello", "--model", "in-house", **options)
    session = first["session_id"]
    assert first["total_cost_usd"] == pytest.approx(REPLY / 4)
    await laptop.session_in("ended")
    await costs(laptop, session, REPLY, estimated=True)
    model.script("large", [say("Large."), LARGE])
    second = await run(laptop, "large", "--model", "in-house", "--resume", session, **options)
    await costs(laptop, session, second["total_cost_usd"], estimated=False)


async def test_a_session_and_rates_that_the_first_release_stored_carry_on(observer):
    path = observer.project / "t.jsonl"
    path.touch()
    await observer.hook("UserPromptSubmit", prompt="Go", transcript_path=str(path))
    with observer.store.transaction():
        session = observer.store.get("s1")
        session.view.usage.cost_usd, session.view.usage.tokens.input = 3, 750_000
        session.private.adapter = {
            "agent_session_id": "s1",
            "usage_before": {"cost_usd": 1, "tokens": {"input": 250_000}},
            "counted": {"m1": {"input": 500_000}},
        }
    observer.store._db.execute(
        """REPLACE INTO preferences VALUES ('claude_rates', '{"claude-opus-5-6": 3.1}')"""
    )
    await observer.restart()
    await observer.hook("SessionStart", source="resume", transcript_path=str(path))
    reply = {"id": "m2", "model": "claude-opus-5-6", "usage": {"input_tokens": 250_000}}
    path.write_text(json.dumps({"type": "assistant", "message": reply}) + "\n")
    await observer.wait(1)
    assert (observer.view().usage.cost_usd, observer.store.quarantined) == (4, 0)
    unused = {"outputTokens": 0, "cacheReadInputTokens": 0, "cacheCreationInputTokens": 0}
    line = {"claude-opus-5-6": {"inputTokens": 800_000, "costUSD": 3.2, **unused}}
    with path.open("a") as file:
        file.write(json.dumps({"type": "cost-state", "totalCostUSD": 3.2, "modelUsage": line}) + "\n")
    await observer.wait(1)
    assert observer.view().usage.cost_usd == pytest.approx(4.2)
