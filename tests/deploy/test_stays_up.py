"""The relay comes back by itself, and so does all of Pulse after a reboot."""

import asyncio
import signal
import socket

import pytest

from observer.system import locks
from observer.system.backoff import Backoff
from support.desk import Terminal
from support.folders import only_copy
from support.laptop import free_port, is_gone
from support.model import bash, say
from support.phone import Phone
from support.push_service import ALLOWED, PushService
from support.servers import RelayProcess, accepts, use_relay
from support.waiting import until


def relay_of(laptop):
    found = locks.running(laptop.paths.state, "relay")
    return found and found.find()


def health(laptop):
    return laptop.client.request("GET", "/health")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
async def test_the_observer_replaces_its_relay_and_a_card_gets_through(laptop, phone, number):
    held, before = laptop.gate("rm -rf a"), relay_of(laptop)
    card = await phone.card()
    await phone.disconnect()
    await laptop.kill("relay", number)
    await until(lambda: is_gone(before))
    await phone.reconnect()
    await phone.decide(card, True)
    assert ((await held).decision, health(laptop)["warnings"]) == ("allow", [])


async def test_pulse_up_replaces_a_hung_relay(laptop):
    before = relay_of(laptop)
    await laptop.kill("observer")
    await laptop.kill("relay", signal.SIGSTOP)
    await laptop.up()
    assert is_gone(before)


async def test_a_port_that_was_taken_is_shown_and_pushed_once_and_taken_back(scratch):
    await scratch.up(env=ALLOWED)
    async with PushService() as service, await Phone().pair(scratch.link()) as phone:
        await (await phone.connect()).command("subscribe", subscription=service.subscription())
        with locks.startup_lock(scratch.paths.state):
            await scratch.kill("relay")
            await until(lambda: not accepts(scratch.port))
            taken = socket.create_server(("127.0.0.1", scratch.port))
        with taken:
            [warning] = await until(lambda: health(scratch)["warnings"])
            assert f"Cannot listen on port {scratch.port}: Address already in use" in warning
            assert warning in (await scratch.pulse("status")).out
            await until(lambda: service.pushes)
        await phone.reconnect()
        await until(lambda: not health(scratch)["warnings"])
        assert [push["body"] for push in service.pushes] == [warning]


async def test_a_relay_that_exits_as_it_starts_is_named_with_its_cause(laptop):
    (laptop.paths.state / "relay.lock").rename(laptop.paths.state / "aside")
    (laptop.paths.state / "relay.lock").symlink_to(laptop.root / "nowhere" / "lock")
    [warning] = await until(lambda: health(laptop)["warnings"])
    assert "No such file or directory" in warning
    (laptop.paths.state / "relay.lock").unlink()
    await until(lambda: health(laptop)["relay"]["connected"] and not health(laptop)["warnings"])


def test_a_program_that_keeps_dying_is_started_ever_later_and_a_sound_one_at_once():
    backoff, starts = Backoff(), []
    for now in range(100):
        if backoff.is_due(now):
            backoff.note_start(now)
            starts.append(now)
    assert starts == [0, 1, 3, 7, 15, 31, 61, 91]
    backoff.note_start(1000)
    assert backoff.is_due(1001)


async def test_pulse_down_and_other_options_win_over_a_restart_under_way(laptop):
    async def kill_and_await_restart():
        await laptop.kill("relay")
        await until(lambda: laptop.processes("relay_process"))

    await kill_and_await_restart()
    port = free_port()
    await laptop.pulse("up", "--port", port)
    await until(lambda: len(laptop.processes("relay_process")) == 1)
    assert (accepts(laptop.port), accepts(port)) == (False, True)

    await kill_and_await_restart()
    await laptop.pulse("down")
    assert not laptop.processes()


async def test_a_relay_elsewhere_is_not_restarted(scratch):
    relay = await RelayProcess(scratch).start()
    await use_relay(scratch, relay.url, "--port", scratch.port)
    await relay.kill()
    await until(lambda: "Cannot reach" in health(scratch)["relay"]["problem"])
    assert (scratch.processes("relay_process"), health(scratch)["warnings"]) == ([], [])
    await relay.start()
    await until(lambda: health(scratch)["relay"]["connected"])
    assert not accepts(scratch.port)


async def test_after_a_reboot_plain_claude_brings_everything_back(laptop, phone, model):
    model.script("think", [asyncio.Event()])
    model.script("clean", bash("rm -rf build"), say("Cleaned."))
    only_copy(laptop.project / "build")
    (laptop.project / "build" / "only-copy").touch()
    await laptop.pulse("gate", "all")
    cut_off = (await laptop.pulse("run", "--detach", "think")).out.strip()
    await until(lambda: model.requests)
    everything = laptop.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in everything:
            if not is_gone(process):
                process.send_signal(number)
    await until(lambda: all(map(is_gone, everything)))
    bystander = await laptop.spawn("sleep", "641")
    state = laptop.paths.state
    for file in (
        state / "observer.pid",
        state / "relay.pid",
        state / "relay.ready",
        *state.glob("workers/*/pid"),
    ):
        file.write_text(str(bystander.pid))

    async with Terminal(laptop, "claude") as desk:
        await phone.reconnect()
        await laptop.session_in("failed", cut_off)
        await desk.prompt("clean")
        await phone.decide(await phone.card(), True)
        await desk.shows("Cleaned.")
    await laptop.pulse("stop", "--all")
    await laptop.pulse("down")
    assert bystander.returncode is None
