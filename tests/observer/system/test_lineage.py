"""A stop finds the jobs whose environment cannot be read, and nobody else's."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from observer.system import census, processes
from observer.system import lineage as module
from observer.system.lineage import Descendant, Lineage, Origin
from observer.system.processes import ProcessId
from support.desk import Terminal
from support.laptop import is_gone
from support.mac import Mac
from support.model import bash, say
from support.story import replies
from support.waiting import until

# Runs each line as an agent runs a command: in a shell with a process session of its own.
AGENT = """
import subprocess, sys
while line := sys.stdin.readline():
    subprocess.run(["/bin/sh", "-c", "echo $$; read go; " + line], start_new_session=True)
    print("ended", flush=True)
"""


class Agent:
    def __init__(self, jobs):
        argv, marks = [sys.executable, "-c", AGENT], {"PATH": "/usr/bin:/bin"}
        self.process = subprocess.Popen(
            argv, env=marks, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.id, self._jobs = ProcessId.of(self.process.pid), jobs
        jobs.append(self.id)

    def start_job(self, look, command="sleep 661"):
        """`look` runs while the shell lives, before it starts the job. Returns the job, once it has no parent."""
        self.process.stdin.write(f"{command} >/dev/null 2>&1 & echo $!\n".encode())
        self.process.stdout.readline()
        look()
        self.process.stdin.write(b"\n")
        self._jobs.append(job := ProcessId.of(int(self.process.stdout.readline())))
        assert self.process.stdout.readline() == b"ended\n"
        return job.find()


@pytest.fixture
def agents(monkeypatch):
    Mac(monkeypatch)
    jobs = []
    started = Agent(jobs), Agent(jobs)
    yield started
    for process in census.with_descendants(processes.find_all(jobs)):
        with contextlib.suppress(psutil.Error):
            process.kill()
    for agent in started:
        agent.process.communicate()


def test_on_a_mac_each_session_gets_its_own_jobs_even_after_a_restart(agents, tmp_path):
    first, second = agents
    lineage = Lineage(tmp_path / "lineage.json")

    def look():
        lineage.look({first.id: "first", second.id: "second"})

    own, other = first.start_job(look), second.start_job(look)
    unseen = first.start_job(lambda: None)
    assert processes.environment(own) == {}
    assert (lineage.strays("first", []), lineage.strays("second", [])) == ({own}, {other})
    assert unseen.is_running()
    lineage.save()
    restarted = Lineage(tmp_path / "lineage.json")
    assert (restarted.sessions(), restarted.strays("first", [])) == ({"first", "second"}, {own})
    assert restarted.strays("after /clear", [second.id]) == {other}


async def test_a_job_whose_environment_can_be_read_is_left_to_that(agents, tmp_path):
    lineage = Lineage(tmp_path / "lineage.json")
    command = f"{sys.executable} -c 'import time; time.sleep(662)'"
    job = agents[0].start_job(lambda: lineage.look({agents[0].id: "first"}), command)
    await until(lambda: processes.environment(psutil.Process(job.pid)))
    assert lineage.strays("first", []) == set()


def test_a_number_that_may_have_been_reused_matches_nothing(agents, tmp_path, monkeypatch):
    first, second = agents
    other = second.start_job(lambda: None)
    leader, origin = os.getsid(other.pid), Origin(first.id, "first")
    own = first.start_job(lambda: None)
    # An earlier process with the leader's pid, and one that has since left a group of that number.
    remembered = [
        Descendant(ProcessId(leader, 0), origin, frozenset({leader})),
        Descendant(ProcessId.of(own.pid), origin, frozenset({leader})),
    ]
    (tmp_path / "lineage.json").write_bytes(module._SAVED.dump_json(remembered))
    assert Lineage(tmp_path / "lineage.json").strays("first", []) == {own}


@pytest.mark.parametrize("where", ["desk", "headless", "ended"])
async def test_a_stop_ends_a_loop_that_shows_no_environment(laptop, model, where):
    def script(name):
        loop = f"env -i /bin/sh -c 'while :; do /bin/sleep 663; done' {name} >/dev/null 2>&1 &"
        model.script(name, bash(f"sleep 1; {loop}"), say(f"Started {name}."))

    async def loop_of(name):
        await until(lambda: f"Started {name}." in str([replies(laptop, s["id"]) for s in laptop.sessions()]))
        # For a moment after a fork, its child has the same command line.
        return min(await until(lambda: laptop.processes(f"done {name}")), key=lambda each: each.create_time())

    script("mine"), script("theirs")
    await laptop.pulse("gate", "off")
    allowed = ("--allowedTools", "Bash", "--permission-mode", "manual")
    async with contextlib.AsyncExitStack() as stack:
        if where == "desk":
            desk = await stack.enter_async_context(Terminal(laptop, "claude", *allowed))
            await desk.prompt("mine")
        elif where == "headless":
            await laptop.pulse("run", "--detach", "mine")
            await laptop.pulse("approve", (await laptop.card())["id"])
        else:
            await laptop.claude("mine", *allowed)
        mine, [session] = await loop_of("mine"), laptop.sessions()
        await until(lambda: laptop.paths.lineage.exists())
        await laptop.kill("observer")
        await laptop.claude("theirs", *allowed)
        theirs = await loop_of("theirs")

        await laptop.pulse("stop", session["id"] if where != "ended" else "--all")
        assert (is_gone(mine), is_gone(theirs)) == (True, where == "ended")


async def test_a_stop_spares_what_an_observer_runs_that_the_sessions_own_hook_started(laptop, model):
    model.script("think", [asyncio.Event()])
    async with Terminal(laptop, "claude") as desk:
        session = (await laptop.session_in("idle"))["id"]
        await until(lambda: laptop.processes(" Wait"))
        await laptop.kill("relay", signal.SIGKILL)
        await laptop.kill("observer")
        await until(lambda: (laptop._ask("/health") or {}).get("relay", {}).get("connected"))
        [observer] = laptop.processes("observer.daemon.main")
        assert desk.child.pid in [parent.pid for parent in observer.parents()]
        await laptop.pulse("run", "--detach", "think")
        await until(lambda: model.requests)
        others = laptop.processes("pipe_worker") + laptop.processes("relay_process")
        await laptop.pulse("stop", session)
        assert (len(others), any(map(is_gone, others))) == (2, False)
