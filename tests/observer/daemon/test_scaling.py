"""Work that must not grow with the square of its input, or be done on the event loop. It is counted, not timed."""

import asyncio
import json
import os
import subprocess
import threading

import psutil
import pytest

from observer.checkpoints import undo
from observer.checkpoints.objects import Objects
from observer.commands import changes, downloads
from observer.commands.file_access import OwnFiles
from observer.daemon import command_watch, hook_state_files, scheduler
from observer.journal import database
from observer.journal.history import History
from observer.system import census, processes, tasks
from relay.protocol import crypto
from relay.protocol.errors import PulseError
from support.waiting import until


@pytest.fixture
def calls_of(monkeypatch):
    """Lists the thread of each call of a function."""

    def watch(owner, name):
        calls, real = [], getattr(owner, name)

        def counted(*arguments, **options):
            calls.append(threading.current_thread())
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)
        return calls

    return watch


async def crowd(observer, count):
    for number in range(count):
        await observer.hook("UserPromptSubmit", session=f"s{number}", prompt="go")
    await observer.settle()
    return observer.store.live()


async def test_searches_that_wait_together_share_a_reading_made_after_they_were_asked(calls_of):
    readings, may_go = calls_of(psutil, "process_iter"), threading.Event()
    busy = [asyncio.create_task(census.search(may_go.wait)) for _ in range(2)]
    waiting = [asyncio.create_task(census.search(census.environments)) for _ in range(40)]
    await asyncio.sleep(0)
    may_go.set()
    await asyncio.gather(*busy, *waiting)
    assert 1 <= len(readings) < 10
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as newcomer:
        assert psutil.Process(newcomer.pid) in await census.search(census.environments)


def test_the_descendants_of_many_processes_take_one_reading(calls_of):
    children = [subprocess.Popen(["sh", "-c", "cat; :"], stdin=subprocess.PIPE) for _ in range(5)]
    try:
        roots = [psutil.Process(child.pid) for child in children]
        asyncio.run(until(lambda: all(root.children() for root in roots)))
        family = {*roots, *(root.children()[0] for root in roots)}
        readings = calls_of(psutil, "_ppid_map")
        assert (census.with_descendants(roots), len(readings)) == (family, 1)
        assert family.isdisjoint(census.with_descendants(processes.ancestors(os.getpid())[1:2]))
    finally:
        for child in children:
            child.communicate()


async def test_a_commit_looks_only_at_the_sessions_that_it_changed(observer, calls_of):
    await crowd(observer, 10)
    await observer.command("config", session="s1", config={"gate": "all"})
    await observer.settle()
    looks = calls_of(hook_state_files, "_limits_of"), calls_of(command_watch, "_cleared_commands")
    await observer.command("config", session="s2", config={"gate": "off"})
    assert list(map(len, looks)) == [1, 1]
    assert json.loads(observer.paths.gate.read_text())["sessions"] == {"s1": "all", "s2": "off"}
    await observer.hook("SessionEnd")
    assert json.loads(observer.paths.gate.read_text())["sessions"] == {"s2": "off"}


async def test_the_loop_goes_round_while_a_crowd_of_sessions_is_polled(observer, monkeypatch):
    polled, per_round = [], []

    async def poll():
        polled.append(None)

    for session in await crowd(observer, 30):
        controller = observer.app.agents.controller(session)
        monkeypatch.setattr(controller, "poll", poll)
        controller.wake()
    while (before := len(polled)) < 30:
        await asyncio.sleep(0)
        per_round.append(len(polled) - before)
    assert max(per_round) <= tasks.PER_ROUND


async def test_a_crowd_of_busy_sessions_is_not_polled_at_every_tick(observer, monkeypatch, calls_of):
    monkeypatch.setattr(scheduler, "MAX_POLLS_PER_SECOND", 0.001)
    await crowd(observer, 1)
    polls = calls_of(observer.app.scheduler, "_wake")
    observer.app.scheduler.tick()
    observer.app.scheduler.tick()
    assert len(polls) == 2
    await crowd(observer, 3)
    await observer.wait(0)
    polls.clear()
    observer.app.scheduler.tick()
    assert polls == []


async def test_stopping_everything_goes_through_the_sessions_only_a_few_times(observer, calls_of):
    await crowd(observer, 30)
    passes = calls_of(observer.store, "loaded")
    assert len((await observer.command("stop", session=None)).sessions) == 30
    assert len(passes) < 30


async def test_a_stop_from_a_device_does_not_wait_for_the_disk_on_the_loop(observer, calls_of):
    await crowd(observer, 1)
    syncs = calls_of(os, "fsync")
    await observer.sealed("stop", session="s0")
    await observer.wait(0)
    assert syncs and threading.main_thread() not in syncs


async def test_a_long_log_is_folded_into_the_journal_by_a_job_and_not_by_a_commit(observer):
    journal, (session,) = observer.paths.journal, await crowd(observer, 1)
    with observer.store.transaction():
        session.record_prompt("x" * 2 * database.MAX_IDLE_LOG_BYTES)
    assert journal.stat().st_size < database.MAX_IDLE_LOG_BYTES
    await observer.wait(0)
    assert journal.stat().st_size > 2 * database.MAX_IDLE_LOG_BYTES
    await observer.command("rename", session="s0", title="Next")
    assert os.path.getsize(f"{journal}-wal") <= database.MAX_IDLE_LOG_BYTES


async def fetch(observer, kind, offset=0, **fields):
    chunks = []
    while offset is not None:
        chunks.append(await observer.sealed(kind, session="s1", offset=offset, **fields))
        offset = chunks[-1]["next"]
    return chunks


async def test_a_long_text_is_read_once_for_all_its_chunks(observer, calls_of):
    text, reads = "é" + "long " * 50_000, calls_of(History, "whole_blob")
    await observer.hook("UserPromptSubmit", prompt=text)
    chunks = await fetch(observer, "read_blob", blob=observer.events("prompt")[0].text.blob)
    assert ("".join(chunk["text"] for chunk in chunks).strip(), len(reads)) == (text.strip(), 1)


@pytest.fixture
async def project(observer, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    await observer.hook("UserPromptSubmit", prompt="go")
    return observer.project


async def test_a_file_is_read_once_and_comes_whole_though_it_changes(observer, project, calls_of):
    (project / "a").write_bytes(b"1" * 200_000)
    reads = calls_of(OwnFiles, "read")
    first = await observer.sealed("read_file", session="s1", path="a")
    (project / "a").write_bytes(b"2" * 200_000)
    chunks = [first, *await fetch(observer, "read_file", first["next"], path="a")]
    assert (b"".join(crypto.decode(chunk["data"]) for chunk in chunks), len(reads)) == (b"1" * 200_000, 1)
    assert crypto.decode((await fetch(observer, "read_file", 1, path="a"))[0]["data"]).startswith(b"2")


async def test_an_unlocked_download_serves_no_other_request_and_is_let_go(observer, project, monkeypatch):
    (project / ".gitignore").write_text("secret\n")
    (project / "secret").write_bytes(b"1" * 200_000)
    monkeypatch.setattr(downloads, "IDLE_SECONDS", 0.2)
    asked = {"session": "s1", "path": "secret"}
    await observer.sealed("read_file", **asked, unlock=True)
    with pytest.raises(PulseError, match="Unlock it first"):
        await observer.sealed("read_file", **asked, offset=1)
    (project / "secret").unlink()
    await asyncio.sleep(downloads.IDLE_SECONDS * 1.1)
    with pytest.raises(PulseError, match="There is no secret"):
        await observer.sealed("read_file", **asked, offset=1, unlock=True)


async def test_the_heatmap_is_made_in_a_thread(observer, project, calls_of):
    call = await observer.call("Bash", {"command": "make"})
    (project / "built").touch()
    await observer.hook("PostToolUse", **{n: v for n, v in call.payload.items() if n.startswith("tool_")})
    threads = calls_of(changes, "_heat")
    assert len((await observer.command("moment", session="s1")).files) == 1
    assert threads and threading.main_thread() not in threads


def test_planning_an_undo_resolves_each_folder_once_however_many_files_it_holds(tmp_path, calls_of):
    store, folder = Objects(tmp_path / "objects"), tmp_path.resolve().joinpath(*"abcdef")
    folder.mkdir(parents=True)
    lookups, counts = calls_of(os.path, "realpath"), []
    for files in (1, 50):
        lookups.clear()
        deleted = {f"{folder}/{number}": [(f"100644:{store.add(b'old')}", "")] for number in range(files)}
        assert len(undo.plan(store, deleted).writes) == files
        counts.append(len(lookups))
    assert counts[0] == counts[1]
