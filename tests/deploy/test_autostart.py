"""`pulse up --autostart`, against stand-ins for `systemctl` and `launchctl`. The service runs for real."""

import asyncio
import configparser
import json
import shutil
import signal
import sys

import psutil
import pytest

from observer.cli import up_down
from observer.launch import Launch
from observer.system import locks, platform, spawn, user_service
from support.laptop import is_gone
from support.model import say
from support.servers import accepts
from support.stand_in import StandIn
from support.story import replies
from support.waiting import until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")

# Either manager starts the service with the login's environment, and none of the shell's.
MANAGER = """
import os, plistlib, shlex, subprocess
home = pathlib.Path(os.environ["HOME"])
match arguments:
    case ["--user", "restart", name]:
        unit = (home / ".config/systemd/user" / name).read_text()
        argv = shlex.split(unit.partition("ExecStart=")[2].partition("\\n")[0])
    case ["bootstrap", _, file]:
        argv = plistlib.loads(pathlib.Path(file).read_bytes())["ProgramArguments"]
    case _:
        sys.exit()
login = {"HOME": str(home), "SSH_AUTH_SOCK": "/this/login", "FROM_LOGIN": "1"}
with open(home / "service.log", "a") as log:
    subprocess.Popen(argv, env=login, stdout=log, stderr=log, start_new_session=True)
"""
RELEASED_UNIT = (
    "[Service]\nType=oneshot\nRemainAfterExit=yes\nKillMode=process\nExecStart=old\nExecStop=old\n"
)


@pytest.fixture
def manager(scratch):
    yield StandIn(scratch, "systemctl" if sys.platform == "linux" else "launchctl", MANAGER)
    log = scratch.home / "service.log"
    assert not log.exists() or log.read_text() == ""


def unit_file(laptop):
    if sys.platform == "linux":
        return laptop.home / ".config/systemd/user/pulse-remote.service"
    return laptop.home / "Library/LaunchAgents/pulse-remote.plist"


def running(laptop, program):
    found = locks.running(laptop.paths.state, program)
    return found and found.find()


def service_command(laptop, action):
    return spawn.command(user_service.MODULE, action, str(laptop.paths.state), str(laptop.paths.config))


async def connected(laptop):
    await until(lambda: (laptop._ask("/health") or {}).get("relay", {}).get("connected"))


async def test_it_restarts_an_observer_that_crashes_and_leaves_one_that_runs(scratch, manager):
    shell = {
        "SSH_AUTH_SOCK": "/last/login",
        "HTTPS_PROXY": "http://proxy:1",
        "http_proxy": "http://a:b@proxy:1",
    }
    assert "Pulse starts at login" in (await scratch.up("--autostart", env=shell)).out
    service, relay = running(scratch, "service"), running(scratch, "relay")
    assert running(scratch, "observer").ppid() != service.pid
    assert "ok    User service" in (await scratch.pulse("doctor")).out

    for _ in range(2):
        await scratch.kill("observer")
        await connected(scratch)
    observer = running(scratch, "observer")
    assert (observer.ppid(), running(scratch, "relay")) == (service.pid, relay)
    variables = observer.environ()
    assert [variables.get(name) for name in (*shell, "FROM_LOGIN")] == [
        "/this/login",
        "http://proxy:1",
        None,
        "1",
    ]

    service.suspend()
    await scratch.kill("observer")
    await scratch.hook("SessionStart")
    from_hook = running(scratch, "observer")
    service.resume()
    await scratch.kill("relay")
    await until(lambda: running(scratch, "relay"))
    await connected(scratch)
    assert scratch.processes("observer.daemon.main") == [from_hook]


async def test_it_ends_with_pulse_down_and_returns_with_pulse_up(scratch, manager):
    await scratch.up("--autostart")
    await scratch.pulse("down")
    assert not scratch.processes()
    # As at the next login. Any other status would have it restarted.
    assert (await scratch.run(*service_command(scratch, "watch"))).code == 0
    assert not scratch.processes()

    await scratch.up()
    service = running(scratch, "service")
    await scratch.up()
    assert service and running(scratch, "service") == service
    shutil.rmtree(scratch.paths.state)
    await until(lambda: not scratch.processes(), explain=scratch.processes)


async def test_stopping_the_service_stops_pulse_and_leaves_workers_alive(scratch, model, manager):
    await scratch.up("--autostart")
    restarted = asyncio.Event()
    model.script("think", [restarted, say("Still here.")])
    await scratch.pulse("run", "--detach", "think")
    await until(lambda: model.requests)
    agents, observer = scratch.headless_agents(), running(scratch, "observer")
    await scratch.kill("service", signal.SIGTERM)
    assert is_gone(observer)
    await scratch.spawn(*service_command(scratch, "watch"))
    await connected(scratch)
    assert agents and not any(map(is_gone, agents))
    restarted.set()
    await until(lambda: replies(scratch) == ["Still here."])


async def test_a_released_unit_still_works_and_pulse_up_rewrites_it(laptop, manager):
    assert (await laptop.run(*service_command(laptop, "stop"))).code == 0
    assert not laptop.processes()
    assert (await laptop.run(*service_command(laptop, "start"))).code == 0
    await connected(laptop)

    unit_file(laptop).parent.mkdir(parents=True)
    unit_file(laptop).write_text(RELEASED_UNIT)
    await laptop.up()
    assert "watch" in unit_file(laptop).read_text()
    assert running(laptop, "service")


async def test_it_follows_a_moved_pulse_and_can_be_removed(scratch, manager):
    await scratch.up("--autostart")
    written, before, observer = (
        unit_file(scratch).read_text(),
        running(scratch, "service"),
        running(scratch, "observer"),
    )
    unit_file(scratch).write_text(written.replace("entry.py", "moved.py"))
    await scratch.up()
    assert (unit_file(scratch).read_text(), is_gone(before)) == (written, True)
    service = running(scratch, "service")
    await scratch.up("--no-autostart")
    assert (unit_file(scratch).exists(), is_gone(service), is_gone(observer)) == (False, True, False)
    assert accepts(scratch.port)


async def test_where_the_service_has_no_login_pulse_up_replaces_its_observer(scratch, manager, monkeypatch):
    await scratch.up("--autostart")
    launch = Launch.read(scratch.paths)
    monkeypatch.setattr(platform.current, "service_has_logins", platform.MacOS.service_has_logins)
    assert up_down._stale(scratch.paths, launch, launch) == ()
    assert "ok    Login" in (await scratch.pulse("doctor")).out

    await scratch.kill("observer")
    await connected(scratch)
    assert up_down._stale(scratch.paths, launch, launch) == ("observer",)
    assert "This terminal has one, so run `pulse up` here" in (await scratch.pulse("doctor")).out
    await scratch.up()
    assert "ok    Login" in (await scratch.pulse("doctor")).out


async def test_an_observer_that_cannot_start_is_tried_again_until_it_can(scratch, manager):
    await scratch.up("--autostart")
    sound = scratch.paths.launch.read_text()
    scratch.paths.launch.write_text(json.dumps({"version": 0}))
    await scratch.kill("observer")
    await until(lambda: "cannot start the observer" in scratch.paths.log("observer").read_text())
    scratch.paths.launch.write_text(sound)
    await connected(scratch)
    assert running(scratch, "service").status() != psutil.STATUS_ZOMBIE


@on_linux
async def test_systemd_restarts_the_service_and_spares_what_it_started(scratch, manager):
    await scratch.up("--autostart")
    name = "pulse-remote.service"
    assert manager.calls() == ["--user daemon-reload", f"--user enable {name}", f"--user restart {name}"]
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(unit_file(scratch))
    assert (unit["Service"]["Restart"], unit["Service"]["KillMode"]) == ("on-failure", "process")
    await scratch.kill("service")
    assert "FAIL  User service" in (await scratch.pulse("doctor", check=False)).out
    await scratch.pulse("install", "--remove")
    assert f"--user disable {name}" in manager.calls()


@on_linux
async def test_without_a_user_systemd_the_cause_is_named_and_no_unit_is_left(scratch):
    StandIn(scratch, "systemctl", "sys.exit('Failed to connect to bus')")
    ran = await scratch.up("--autostart", check=False)
    assert ran.code == 1
    assert ran.err.startswith("Pulse is on, but will not start at login.")
    assert "Failed to connect to bus" in ran.err
    assert not unit_file(scratch).exists()
