"""`GET /api/events` and short ids, through the observer's socket."""

import contextlib
import json

import aiohttp
import pytest
from aiohttp import web

from observer.daemon import event_stream


@pytest.fixture
async def http(observer, tmp_path_factory, monkeypatch):
    # The test may itself run under an agent.
    monkeypatch.setattr(observer.app.api, "_refuse_agents", lambda _: observer.settle())
    server, path = (
        web.AppRunner(observer.app.api.app, handler_cancellation=True),
        tmp_path_factory.mktemp("s") / "s",
    )
    await server.setup()
    await web.UnixSite(server, str(path)).start()
    async with aiohttp.ClientSession("http://pulse", connector=aiohttp.UnixConnector(str(path))) as client:
        yield client
    await server.cleanup()


@contextlib.asynccontextmanager
async def stream(http, headers=None, **query):
    async with http.get("/api/events", params=query, headers=headers) as response:
        assert response.content_type == "text/event-stream"

        async def until(kind):
            """The messages up to the next of that kind."""
            messages = []
            while not messages or messages[-1]["event"] != kind:
                lines = (await response.content.readuntil(b"\n\n")).decode().strip().split("\n")
                fields = dict(line.split(": ", 1) for line in lines)
                messages.append(fields | {"data": json.loads(fields["data"])})
            return messages

        yield until


def tell(observer, session, text):
    with observer.store.transaction():
        (observer.store.find(session) or observer.store.create(session, "claude", "/")).notice(text)


def notices(messages):
    return [each["data"]["event"]["text"] for each in messages if each["event"] == "event"]


async def test_a_snapshot_comes_first_and_then_each_change(observer, http):
    first = await observer.gate("rm -rf data")
    async with stream(http) as until:
        [snapshot] = await until("snapshot")
        assert [each["id"] for each in snapshot["data"]["sessions"]] == ["s1"]
        assert [each["id"] for each in snapshot["data"]["cards"]] == [first.card.id]
        tell(observer, "s2", "line one\nline two")
        event, session = await until("session")
        assert (notices([event]), session["data"]["last_seq"]) == (["line one\nline two"], 1)
        await observer.command("decide", **observer.decision(first, False))
        assert (await until("card"))[-1]["data"]["approve"] is False
        await observer.command("delete", session="s2")
        assert (await until("removed"))[-1]["data"] == {"session": "s2"}


async def test_a_cursor_misses_nothing_though_the_newest_rows_were_deleted(observer, http):
    tell(observer, "kept", "old")
    for number in range(5):
        tell(observer, "gone", str(number))
    async with stream(http) as until:
        cursor = (await until("snapshot"))[0]["id"]
    await observer.command("delete", session="gone")
    await observer.wait(1)
    for number in range(450):
        tell(observer, ("kept", "other")[number % 2], str(number))

    async def missed(headers=None, **query):
        async with stream(http, headers, **query) as until:
            messages = await until("snapshot")
            while notices(messages)[-1:] != ["448"]:
                messages += await until("event")
            return notices(messages)

    assert await missed({"Last-Event-ID": cursor}) == list(map(str, range(449)))
    assert await missed(cursor=0, session="kep") == ["old", *map(str, range(0, 449, 2))]


async def test_a_reader_that_is_far_behind_gets_a_new_snapshot(observer, http, monkeypatch):
    monkeypatch.setattr(event_stream, "MAX_BEHIND", 0)
    async with stream(http) as until:
        await until("snapshot")
        held = await observer.gate("rm -rf data")
        assert (await until("snapshot"))[-1]["data"]["cards"][0]["id"] == held.card.id


@pytest.mark.parametrize(("query", "status"), [("cursor=x", 400), ("cursor=-1", 400), ("session=no", 404)])
async def test_a_bad_request_is_refused_before_the_stream_begins(http, query, status):
    assert (await http.get(f"/api/events?{query}")).status == status


async def test_the_start_of_an_id_is_enough_if_it_is_the_only_one(observer, http):
    async def ask(**command):
        answer = await (await http.post("/api/command", json=command)).json()
        return answer.get("id") or answer["error"]["message"]

    for name in ("abc", "abcd-1", "abcd-2", "old-1", *(f"new-{number}" for number in range(60))):
        observer.now += 1
        tell(observer, name, "hello")
    observer.store.unload_old()
    assert await ask(type="session", session="old") == "old-1"
    assert await ask(type="session", session="abc") == "abc"
    assert await ask(type="session", session="abcd") == "abcd could be any of abcd-1, abcd-2"
    card = (await observer.gate("rm -rf data")).card.id
    assert await ask(type="card", card=card[:4]) == card
    assert await ask(type="card", card=card[:3]) == f"There is no card {card[:3]}"
    assert (await (await http.get(f"/api/approval/{card[:6]}")).json())["id"] == card
