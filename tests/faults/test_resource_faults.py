"""A full disk, a damaged journal, a clock that jumps, and a laptop that sleeps."""

import resource
import signal
import sqlite3

import psutil
import pytest

from observer.journal import database
from observer.model import lifecycle as life
from relay.protocol.errors import PulseError
from support.folders import only_copy
from support.laptop import is_gone
from support.model import bash, say
from support.story import replies, turns_ended
from support.waiting import until


async def test_a_full_disk_is_named_approves_nothing_and_loses_nothing(laptop, phone):
    await laptop.hook("UserPromptSubmit", prompt="before")
    waiting = laptop.gate("rm -rf a")
    envelope = phone.seal("decide", **phone.decision(await phone.card(), True))
    [observer] = laptop.processes("observer.daemon")
    # To SQLite, a file that may not grow is a disk with no room.
    observer.rlimit(psutil.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    refusal = (await phone.send(envelope))["error"]
    assert (refusal["code"], "cannot write its journal" in refusal["message"]) == ("busy", True)
    assert (await laptop.gate("touch b", "s2")).decision is None
    await until(lambda: "cannot write its journal" in str(phone.state("machine")["warnings"]))
    assert (await phone.command("history", session="s1"))["events"][0]["text"]["text"] == "before"
    assert not waiting.done()

    observer.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (await phone.send(envelope))["result"]["approve"]
    assert (await waiting).decision == "allow"
    await until(lambda: phone.state("machine")["warnings"] == [])
    assert [event["type"] for event in laptop.events("s1")] == ["prompt", "tool_call", "decision"]
    assert [event["type"] for event in laptop.events("s2")] == ["tool_call"]


async def test_on_a_full_disk_a_headless_agent_goes_on_and_can_be_denied_and_stopped(laptop, model, phone):
    steps = (
        bash("rm -rf a"),
        [say("x" * 100_000), bash("touch passed")],
        bash("sleep 631"),
        bash("touch never"),
    )
    only_copy(laptop.project / "a")
    model.script("work", *steps)
    await laptop.pulse("run", "--detach", "--allow-tool", "Bash", "work")
    card, limited = await phone.card(), laptop.processes("observer.daemon") + laptop.processes("pipe_worker")
    for process in limited:
        process.rlimit(psutil.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    await laptop.pulse("deny", card["id"])
    [command] = await until(lambda: laptop.processes("sleep 631", named="sleep"))
    assert card["session"] in (await laptop.pulse("stop", "--all")).out
    assert is_gone(command)
    await until(lambda: phone.state("session", card["session"])["state"] == "stopped")
    assert {path.name for path in laptop.project.iterdir()} == {"a", "passed"}

    limited[0].rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert await turns_ended(laptop, 1) == ["stopped"]
    assert replies(laptop) == ["x" * 100_000]


async def test_a_damaged_journal_is_kept_aside_and_pairings_and_the_gate_stay(laptop, phone):
    lower = phone.seal("gate", level="off")
    await phone.send(lower)
    await laptop.pulse("gate", "all")
    await laptop.pulse("down")
    damaged = b"not a database" + laptop.paths.journal.read_bytes()[14:]
    laptop.paths.journal.write_bytes(damaged)
    await laptop.up()
    [kept] = laptop.paths.state.glob("journal.damaged-*.db")
    assert kept.read_bytes() == damaged
    assert f"kept as {kept}" in (await laptop.pulse("status")).out
    await phone.reconnect()
    assert "lost its journal" in (await phone.send(lower))["error"]["message"]
    waiting = laptop.gate("touch a")
    await phone.decide(await phone.card(), True)
    assert (await waiting).decision == "allow"


def test_a_journal_from_a_newer_pulse_is_refused_untouched(tmp_path):
    with sqlite3.connect(tmp_path / "journal.db") as db:
        db.execute("PRAGMA user_version = 999")
    db.close()
    before = (tmp_path / "journal.db").read_bytes()
    with pytest.raises(PulseError, match="newer Pulse"):
        database.connect(tmp_path / "journal.db")
    assert (tmp_path / "journal.db").read_bytes() == before


async def test_a_clock_that_leaps_ahead_denies_and_deletes_nothing(observer):
    await observer.hook("UserPromptSubmit", "old", prompt="keep me")
    await observer.hook("SessionEnd", "old")
    asked = await observer.gate("rm -rf a")
    tap = observer.seal("decide", **observer.decision(asked, True))
    observer.now += 400 * 86_400
    assert "not carried out" in (await observer.send(tap))["error"]["message"]
    await observer.wait(0)
    assert await asked.decision() == "deny"
    observer.store.prune(30 * 86_400)
    assert observer.store.find("old")


async def test_old_sessions_age_out_once_pulse_has_run_past_them(observer):
    await observer.hook("UserPromptSubmit", "old", prompt="forget me")
    await observer.hook("SessionEnd", "old")
    for _ in range(31):
        observer.now += 86_400
        await observer.hook("UserPromptSubmit", "current", prompt="still here")
        observer.store.prune(30 * 86_400)
    await observer.store.free_disk()
    assert (observer.store.find("old"), observer.store.history.after("old", 0, 9)) == (None, [])
    assert observer.store.find("current")


async def test_a_clock_that_is_set_back_does_not_revive_a_command(observer):
    lower = observer.seal("gate", level="off")
    await observer.send(lower)
    await observer.command("gate", level="all")
    late = observer.seal("gate", level="off")
    observer.now += 120
    assert (await observer.send(late))["error"]["code"] == "expired"
    observer.now -= 120
    for envelope in (lower, late):
        assert (await observer.send(envelope))["repeated"]
    assert observer.store.preferences.gate == "all"


async def test_a_card_outlives_the_laptops_sleep(laptop, phone):
    waiting = laptop.gate("rm -rf a")
    card = await phone.card()
    [handler] = laptop.processes("PreToolUse")
    await laptop.kill("observer", signal.SIGSTOP)
    # The handler gives its first connection up and looks for the observer, as when it is the first to wake.
    await until((laptop.paths.state / "starting").exists)
    handler.suspend()
    await laptop.kill("relay")
    psutil.Process(int((laptop.paths.state / "observer.pid").read_text())).resume()
    await laptop.up()
    handler.resume()
    await phone.reconnect()
    await phone.decide(card, True)
    assert (await waiting).decision == "allow"


async def test_a_session_whose_agent_is_no_longer_set_up_ends_and_does_not_break_the_stop(observer):
    with observer.store.transaction():
        observer.store.create("gone", "removed-agent", "/").apply(life.Opened("headless"))
    await observer.hook("UserPromptSubmit", prompt="work")
    await observer.restart()
    assert [session["id"] for session in (await observer.sealed("stop", session=None))["sessions"]] == ["s1"]
    assert observer.store.get("gone").view.state == "ended"
