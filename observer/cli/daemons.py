"""Starts and stops the observer and the local relay."""

import signal
import subprocess
import time
from collections.abc import Callable, Mapping

import psutil

from observer import local_relay
from observer.cli.lookup import observer_health
from observer.launch import Launch
from observer.system import locks, processes, spawn, user_service
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

OBSERVER_MODULE = "observer.daemon.main"
ALL = ("observer", "relay")
START_SECONDS = 40
STOP_SECONDS = 4


def wait(seconds: float, done: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def check_port(paths: Paths, launch: Launch, last: Launch | None) -> None:
    """Fails before anything is changed, so that a busy port leaves a running Pulse and its options alone."""
    may_be_ours = locks.running(paths.state, "relay") and (last is None or last.port == launch.port)
    if launch.way_in != "relay" and not may_be_ours:
        local_relay.check_port(launch)


def await_leftovers(paths: Paths) -> None:
    """The programs of a state folder that has just been deleted leave by themselves, within a moment."""
    modules = {OBSERVER_MODULE, local_relay.MODULE, user_service.MODULE}

    def is_left(process: psutil.Process) -> bool:
        words = processes.arguments(process)
        return str(paths.state) in words and not modules.isdisjoint(words)

    left = list(filter(is_left, psutil.process_iter()))
    wait(STOP_SECONDS, lambda: not any(map(is_left, left)))


def dismiss_service(paths: Paths) -> None:
    if process := locks.running(paths.state, "service"):
        user_service.dismiss(paths)
        wait(STOP_SECONDS, lambda: not process.find())


def stop(paths: Paths, *programs: str) -> None:
    for program in programs:
        _stop(paths, program)


def _stop(paths: Paths, program: str) -> None:
    if process := locks.running(paths.state, program):
        for number in (signal.SIGTERM, signal.SIGKILL):
            process.signal(number)
            # A process counts as gone while its other threads still hold its lock and its port.
            if wait(
                STOP_SECONDS, lambda: not process.find() and locks.running(paths.state, program) != process
            ):
                return


def start(paths: Paths, launch: Launch, environment: Mapping[str, str]) -> None:
    """Starts what is missing, and returns once it serves."""
    observer = relay = None
    if not locks.running(paths.state, "observer"):
        observer = spawn.detach(launch.command, paths.log("observer"), environment)
    if launch.way_in != "relay":
        if not locks.running(paths.state, "relay"):
            relay = local_relay.detach(paths, environment)
        _await_start(paths, "relay", relay, lambda: locks.is_ready(paths.state, "relay"))
    _await_start(paths, "observer", observer, lambda: observer_health(paths))


def _await_start(
    paths: Paths, program: str, child: "subprocess.Popen[bytes] | None", serves: Callable[[], object]
) -> None:
    if wait(START_SECONDS, lambda: serves() or (child and child.poll())) and serves():
        return
    last_line = spawn.last_line(paths.log(program))
    raise PulseError("failed", f"The {program} did not start: {last_line}. Its log is {paths.log(program)}")
