"""Transactions, and what an unwritable or partly unreadable journal costs."""

import contextlib
import json
import sqlite3
import time

import pytest

from observer.journal import store as store_module
from observer.journal.store import Store
from observer.model import lifecycle as life
from relay.protocol.errors import PulseError


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "journal.db", time.time)) as store:
        with store.transaction():
            store.create("s1", "claude", "/").apply(life.Opened("observed"))
        yield store


def change_everything(store, actions):
    session = store.get("s1")
    session.notice("x" * 5000)
    session.view.title, session.private.typed = "changed", ("a", "b")
    session.apply(life.StopRequested("Phone"))
    store.prefer(gate="off")
    store.create("s2", "claude", "/")
    store.remember_reply("command", "reply")
    store.after_commit(lambda: actions.append("ran"))


def everything(store):
    session = store.get("s1")
    return session.snapshot(), store.preferences, bool(store.find("s2")), store.reply_to("command")


def reopened(tmp_path):
    with contextlib.closing(Store(tmp_path / "journal.db", time.time)) as store:
        return everything(store), store.history.after("s1", 0, 99)


@pytest.mark.parametrize("fault", ["exception", "unwritable"])
def test_a_failed_transaction_changes_nothing_now_or_later(store, tmp_path, fault):
    before, actions = everything(store), []
    store.listeners.append(actions.append)
    store._db.execute(f"PRAGMA query_only = {fault == 'unwritable'}")
    with pytest.raises((KeyError, PulseError)), store.transaction():
        change_everything(store, actions)
        if fault == "exception":
            raise KeyError
    store._db.execute("PRAGMA query_only = 0")
    with store.transaction():
        assert everything(store) == before
    assert (actions, reopened(tmp_path)) == ([], (before, []))


def test_a_best_effort_change_holds_in_memory_and_is_saved_once_it_can_be(store, tmp_path):
    actions = []
    store._db.execute("PRAGMA query_only = 1")
    with store.best_effort():
        change_everything(store, actions)
    changed = everything(store)
    with pytest.raises(PulseError, match="Nothing was changed"), store.transaction():
        store.get("s1").apply(life.UserActed(time.time(), at_desk=True))
    assert (everything(store), actions, "cannot write" in store.problem) == (changed, ["ran"], True)
    store._db.execute("PRAGMA query_only = 0")
    store.retry()
    saved, events = reopened(tmp_path)
    assert (saved, [event.seq for event in events], store.problem) == (changed, [1, 2], "")


def test_what_waits_to_be_saved_is_bounded(store, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_UNSAVED", 20_000)
    store._db.execute("PRAGMA query_only = 1")
    for _ in range(50):
        with store.best_effort():
            store.get("s1").notice("x" * 4000)
    store._db.execute("PRAGMA query_only = 0")
    with store.best_effort():
        store.get("s1").notice("after")
    seqs = [event.seq for event in reopened(tmp_path)[1]]
    assert seqs == list(range(1, store.get("s1").view.last_seq + 1))
    assert 4 <= len(seqs) <= 7


def test_a_savepoint_rolls_back_alone(store):
    with store.transaction():
        store.get("s1").notice("kept")
        with contextlib.suppress(KeyError), store.transaction():
            store.get("s1").notice("dropped")
            store.delete(store.get("s1"))
            raise KeyError
    assert [event.text for event in store.history.after("s1", 0, 9)] == ["kept"]


async def test_an_unreadable_row_costs_only_itself(observer, caplog):
    for session in ("s1", "s2", "s3"):
        await observer.hook("UserPromptSubmit", session, prompt="work")
    held, other = await observer.gate("rm -rf a"), await observer.gate("rm -rf b", session="s2")
    await observer.command("gate", level="all")
    await observer.close()
    deep = json.dumps(json.loads('{"a":' * 210 + "1" + "}" * 210))
    with contextlib.closing(sqlite3.connect(observer.paths.journal)) as db, db:
        db.execute("UPDATE cards SET body = json_set(body, '$.input', json(?)) WHERE session = 's1'", (deep,))
        db.execute("UPDATE sessions SET private = '{' WHERE id = 's3'")
        db.execute("UPDATE events SET body = 'x' WHERE session = 's2' AND seq = 1")
        db.execute("UPDATE preferences SET value = '7' WHERE name = 'gate'")
    await observer.restart()
    await observer.wait(0)

    assert [approval.card.id for approval in observer.store.open_cards()] == [other.card.id]
    assert [event.type for event in observer.events(session="s2")] == ["notice", "tool_call"]
    assert observer.store.preferences.gate == "all"
    assert "3 unreadable" in observer.app.status.snapshot().warnings[0]
    assert any(record.exc_info for record in caplog.records)
    assert (await observer.ask(held.payload, held.caller)).card.status == "pending"
    await observer.hook("UserPromptSubmit", "s3", prompt="again")
    assert [event.text.text for event in observer.events(session="s3")] == ["work", "again"]


async def test_later_sessions_do_not_crowd_out_a_failed_one(observer):
    for name in ("failed", *(f"later-{number}" for number in range(60))):
        observer.now += 1
        with observer.store.transaction():
            session = observer.store.create(name, "claude", "/")
            session.private.failure = "It broke." if name == "failed" else None
    for _ in range(2):
        assert [each.id for each in observer.store.listed() if each.view.state == "failed"] == ["failed"]
        await observer.restart()
