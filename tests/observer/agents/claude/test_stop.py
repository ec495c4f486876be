"""The emergency stop, on sessions that Pulse did not start."""

import asyncio

from support.desk import Terminal
from support.folders import only_copy
from support.laptop import is_gone
from support.model import bash, say
from support.waiting import until

BYPASS = "--dangerously-skip-permissions"
STUBBORN = "trap '' INT TERM; exec sleep"


async def test_stop_ends_every_command_and_the_turn_but_keeps_the_terminal(laptop, model, phone):
    model.script(
        "work",
        bash("sleep 601", run_in_background=True),
        bash("setsid sleep 602 >/dev/null 2>&1 &"),
        bash(f"{STUBBORN} 603"),
        bash("touch after"),
    )
    model.script("carry on", bash("touch resumed"), say("Back at work."))
    bystander = await laptop.spawn("sleep", "604")
    async with Terminal(laptop, "claude", "--allowedTools", "Bash", "--permission-mode", "manual") as desk:
        await desk.prompt("work")

        def sleepers():
            found = [p for p in laptop.processes("sleep 60", named="sleep") if p.pid != bystander.pid]
            return len(found) == 3 and found

        commands = await until(sleepers, explain=desk.text)
        await phone.command("stop", session=laptop.sessions()[0]["id"])
        assert all(map(is_gone, commands))
        await laptop.session_in("stopped")
        assert bystander.returncode is None
        assert not (laptop.project / "after").exists()
        assert [event["outcome"] for event in laptop.events(kind="turn_end")] == ["stopped"]

        await desk.prompt("carry on")
        await desk.shows("Back at work.")
        await laptop.session_in("idle")
        assert (laptop.project / "resumed").exists()


async def test_stop_denies_the_cards_and_leaves_other_sessions_alone(laptop, model, phone):
    only_copy(laptop.project / "build")
    model.script("clean", bash("rm -rf build"), bash("touch after"))
    model.script("other", bash("touch began; sleep 605"))
    other = laptop.claude("other", BYPASS)
    [sleeper] = await until(lambda: laptop.processes("sleep 605", named="sleep"))
    run = laptop.claude("clean", BYPASS)
    card = await phone.card()
    await laptop.pulse("stop", card["session"])
    await run
    assert (await phone.outcome(card))["status"] == "denied"
    await laptop.session_in("stopped", card["session"])
    assert not (laptop.project / "after").exists()
    assert not is_gone(sleeper)

    await laptop.pulse("stop", "--all")
    await other
    assert is_gone(sleeper)


async def test_it_shows_stopping_until_the_turn_ends_and_only_a_second_press_interrupts(laptop, model, phone):
    model.script("think", [asyncio.Event()])
    async with Terminal(laptop, "claude") as desk:
        await desk.prompt("think")
        session = (await laptop.session_in("working"))["id"]
        [stopping] = (await phone.command("stop", session=session))["sessions"]
        assert stopping["state"] == "stopping"
        assert desk.child.isalive()
        await phone.command("stop", session=session)
        await desk.exit_status()
        await laptop.session_in("stopped")
