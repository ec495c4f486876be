"""`pulse resume`, for the agents that have a terminal program of their own."""

import pytest

from support.agents import Tui, start
from support.laptop import is_gone
from support.model import say
from support.story import replies, turns_ended
from support.waiting import until


@pytest.mark.parametrize("agent", ["codex", "opencode"])
async def test_a_headless_session_moves_to_the_agents_own_terminal(laptop, model, phone, agent):
    for prompt, reply in (("first", "One."), ("second", "Two."), ("third", "Three.")):
        model.script(prompt, say(reply))
    session = await start(phone, laptop, agent, "first")
    await turns_ended(laptop, 1)
    [worker] = laptop.processes("pipe_worker")
    headless = worker.children(recursive=True)
    async with Tui(laptop, laptop.program, "resume", session[:8]) as desk:
        await desk.shows("One.")
        assert all(map(is_gone, headless))
        await desk.prompt("second")
        await until(lambda: "Two." in replies(laptop), explain=desk.text)
        await laptop.session_in("idle")
        await phone.command("send", session=session, text="third")
        await desk.shows("Three.")
        assert [(each["id"], each["origin"]) for each in laptop.sessions()] == [(session, "observed")]
        assert not laptop.processes("pipe_worker")


@pytest.mark.parametrize("agent", ["opencode1"])
async def test_an_agent_without_a_known_terminal_is_refused_and_keeps_running(laptop, phone, agent):
    session = await start(phone, laptop, agent, "first")
    await turns_ended(laptop, 1)
    async with Tui(laptop, laptop.program, "resume", session) as desk:
        await desk.shows("cannot resume a session of OpenCode 1")
    assert laptop.sessions()[0]["state"] == "idle"
