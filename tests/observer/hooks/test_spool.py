"""Hooks that ask through the spool, as those of a real Claude Code do."""

import itertools
import json
import os
import signal

import psutil
import pytest

from support.hook_parent import HookParent
from support.model import bash
from support.waiting import until

ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}


@pytest.fixture
def agent(laptop):
    return HookParent(laptop)


def spy_on_python(laptop):
    """Returns a file that gains the event of each hook that starts Python."""
    python, log = laptop.bin / "spy", laptop.root / "started"
    real = laptop.program.with_name("python")
    python.write_text(f'#!/bin/sh\necho "$5" >>"{log}"\nexec "{real}" "$@"\n')
    python.chmod(0o755)
    laptop.settings.write_text(laptop.settings.read_text().replace(f"set -- {real}", f"set -- {python}"))
    log.touch()
    return log


def hooks_of(agent):
    return psutil.Process(agent.process.pid).children() if agent.process else []


async def test_the_calls_of_a_real_turn_start_no_python(laptop, phone, model):
    started = spy_on_python(laptop)
    model.script("go", *[bash(f"echo {n}") for n in range(10)])
    await laptop.claude("go")
    assert [event["output"]["text"].strip() for event in laptop.events(kind="tool_result")] == list(
        "0123456789"
    )
    events = started.read_text().split()
    # On a busy machine the observer may take more than a second now and then.
    assert ("Stop" in events, events.count("PreToolUse") < 5, "PostToolUse" in events) == (True, True, False)
    assert list(laptop.paths.spool.iterdir()) == []


@pytest.mark.parametrize("shell", ["/bin/sh", "bash"])
async def test_each_answer_comes_back_whole(laptop, phone, agent, shell):
    def gate(command, **more):
        def run(_, *argv, **options):
            return agent.run(*[shell, "--posix"][: 1 + (shell == "bash")], *argv, **options)

        return laptop.gate(command, run=run, **more)

    passed = await gate("ls")
    assert (passed.code, passed.out, passed.err) == (0, "", "")
    assert (await gate("rm -rf a", env=ATTENDED)).decision == "ask"
    given = {"command": "rm -rf a", "description": "%s \\n $(touch pwned) `x` é\n" * 5000}
    held = gate("rm -rf a", tool_input=given)
    await phone.decide(await phone.card(), True)
    ran = await held
    assert (ran.decision, ran.json["hookSpecificOutput"]["updatedInput"], ran.err) == ("allow", given, "")
    await laptop.pulse("stop", "--all")
    assert (await gate("ls")).json["continue"] is False
    assert [event["type"] for event in laptop.events()].count("decision") == 1
    assert not (laptop.project / "pwned").exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_the_handler_takes_over_from_a_silent_observer_and_one_card_comes(laptop, phone, agent, number):
    [observer] = laptop.processes("observer.daemon")
    await laptop.kill("observer", number)
    held = laptop.gate("rm -rf a", run=agent.run)
    await until(lambda: set(hooks_of(agent)) & set(laptop.processes(named="python.*")))
    if number == signal.SIGSTOP:
        observer.resume()
    await phone.decide(await phone.card(), True)
    assert (await held).decision == "allow"
    assert len((await laptop.pulse("audit", "--json")).out.splitlines()) == 1
    assert (laptop.pending(), list(laptop.paths.spool.iterdir())) == ([], [])


async def test_a_signal_alone_lets_nothing_through(laptop, phone, agent):
    [observer] = laptop.processes("observer.daemon")
    observer.suspend()
    held = laptop.gate("rm -rf a", run=agent.run)
    await until(lambda: any(path.stat().st_size for path in laptop.paths.spool.iterdir()))
    os.kill(hooks_of(agent)[0].pid, signal.SIGURG)
    await until(lambda: set(hooks_of(agent)) & set(laptop.processes(named="python.*")))
    observer.resume()
    await phone.decide(await phone.card(), False)
    assert (await held).decision == "deny"


async def test_a_hook_that_was_killed_before_the_observer_read_it_makes_no_card(laptop, phone, agent):
    [observer] = laptop.processes("observer.daemon")
    observer.suspend()
    held = laptop.gate("rm -rf a", run=agent.run)
    await until(lambda: any(path.stat().st_size for path in laptop.paths.spool.iterdir()))
    hooks_of(agent)[0].kill()
    assert (await held).code != 0
    observer.resume()
    await until(lambda: not list(laptop.paths.spool.iterdir()))
    assert (laptop.pending(), laptop.sessions()) == ([], [])


async def test_a_hook_that_an_earlier_observer_had_half_taken_is_asked_again(laptop, phone, agent):
    [observer] = laptop.processes("observer.daemon")
    observer.suspend()
    held = laptop.gate("rm -rf a", run=agent.run)
    [answer] = await until(lambda: list(laptop.paths.spool.glob("*.answer")))
    await until(lambda: answer.with_suffix("").stat().st_size)
    answer.unlink()
    observer.resume()
    await phone.decide(await phone.card(), False)
    assert (await held).decision == "deny"


@pytest.mark.parametrize("limit", ["ulimit -f 0; trap '' XFSZ", "no folder"])
async def test_a_hook_that_cannot_write_asks_through_the_socket(laptop, phone, agent, limit):
    def run(*argv, **options):
        return agent.run(*argv[:-1], argv[-1] if limit == "no folder" else f"{limit}; {argv[-1]}", **options)

    if limit == "no folder":
        script = laptop.paths.state / "hooks" / "run.sh"
        script.write_text(script.read_text().replace("/spool/", "/missing/"))
    passed = await laptop.gate("ls", run=run)
    assert (passed.code, passed.out, passed.err) == (0, "", "")
    held = laptop.gate("rm -rf a", run=run)
    await phone.decide(await phone.card(), False)
    assert (await held).decision == "deny"


async def test_a_malformed_payload_is_denied_by_name(laptop, phone, agent):
    ran = await laptop.hook("PreToolUse", raw=json.dumps({"session_id": "s1"}).encode(), run=agent.run)
    assert (ran.decision, "hook_event_name" in ran.out or "hook event name" in ran.out) == ("deny", True)
    await until(lambda: not list(laptop.paths.spool.iterdir()))


def spool_line(observer, index, writer, written_at):
    line = {"hook_event_name": "MessageDisplay", "session_id": "s1", "cwd": str(observer.project)}
    path = observer.paths.spool / f".{writer}"
    path.write_text(json.dumps({**line, "message_id": "m", "index": index, "delta": f"{index}\n"}))
    os.utime(path, (written_at, written_at))


async def test_lines_keep_their_order_when_pids_wrap_around_or_the_clock_steps_back(observer):
    await observer.hook("UserPromptSubmit", prompt="go")
    for index, (writer, written_at) in enumerate(((32766, 9), (32767, 9), (300, 9), (301, 5))):
        spool_line(observer, index, writer, written_at)
    await observer.app.spool.take(0)
    assert "".join(event.text for event in observer.events("text")) == "0\n1\n2\n3\n"


@pytest.mark.parametrize("torn", [1, 2])
async def test_no_line_is_lost_to_a_listing_that_has_only_the_later_one(observer, monkeypatch, torn):
    await observer.hook("UserPromptSubmit", prompt="go")
    spool_line(observer, 0, 300, 1)
    listdir, listings = os.listdir, itertools.count()

    def interrupted(folder):
        if folder != observer.paths.spool or next(listings) != torn:
            return listdir(folder)
        for index in (1, 2):
            spool_line(observer, index, 300 + index, 1 + index)
        return [".300", ".302"]

    monkeypatch.setattr(os, "listdir", interrupted)
    for _ in range(2):
        await observer.app.spool.take(0)
    assert "".join(event.text for event in observer.events("text")) == "0\n1\n2\n"


async def test_a_spool_that_is_deleted_comes_back(laptop, phone, agent):
    laptop.paths.spool.rmdir()
    await laptop.pulse("pending")
    assert (await laptop.gate("rm -rf a", run=agent.run, env=ATTENDED)).decision == "ask"
    assert (laptop.paths.spool.stat().st_mode & 0o777) == 0o700
