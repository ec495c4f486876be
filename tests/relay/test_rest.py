"""The REST routes, with sealed bodies, through to the real observer."""

import json

from relay.protocol.envelopes import MAX_FRAME
from relay.protocol.routes import ROUTES


async def reply_to(http, phone, route, envelope):
    status, answer = await phone.request(http, route, envelope)
    assert (status, list(answer)) == (200, ["body"])
    return phone.open_reply(envelope, answer)


async def test_every_route_carries_its_command(http, laptop, phone):
    used = set()

    async def call(route, kind, **fields):
        used.add(kind)
        return await reply_to(http, phone, route, phone.seal(kind, **fields))

    gate = laptop.gate("rm -rf build")
    card = await phone.card()
    assert [each["id"] for each in (await call("GET /api/sessions", "sessions"))["result"]["sessions"]] == [
        "s1"
    ]
    assert card["digest"] in str(
        (await call(f"GET /api/approval/{card['id']}", "card", card=card["id"]))["result"]
    )

    decision = phone.seal("decide", **phone.decision(card, True))
    used.add("decide")
    assert not (await reply_to(http, phone, "POST /api/sessions/s1/approve", decision))["repeated"]
    assert (await gate).decision == "allow"
    assert (await phone.send(decision))["repeated"]

    assert not (await call("POST /api/sessions/s1/config", "config", session="s1", config={"gate": "all"}))[
        "error"
    ]
    assert laptop.sessions()[0]["config"]["gate"] == "all"
    assert not (await call("POST /api/inbox/s1", "send", session="s1", text="Use tabs"))["error"]
    assert "Use tabs" in str(laptop.client.request("GET", "/api/inbox/s1"))
    assert not (await call("POST /api/sessions/s1/stop", "stop", session="s1"))["error"]
    assert laptop.sessions()[0]["state"] in ("stopping", "stopped")
    refused = await call("POST /api/sessions", "start", text="Tidy", cwd=str(laptop.root / "missing"))
    assert "missing" in refused["error"]["message"]
    assert used == {kind for _, _, kind, _ in ROUTES}


async def test_a_request_that_does_not_fit_its_route_or_its_seal_decides_nothing(http, laptop, phone):
    gate = laptop.gate("rm -rf build")
    card = await phone.card()
    route, envelope = "POST /api/sessions/s1/approve", phone.seal("decide", **phone.decision(card, True))
    altered = envelope.model_copy(update={"id": "another"})
    for arguments, expected in [
        (("POST /api/sessions/s1/stop", envelope), (400, "takes a `stop` command")),
        ((route, altered), (401, "altered")),
        ((route, envelope, '{"approve": true}'), (400, "The envelope is not valid")),
        ((route, envelope, "[" * 100_000), (400, "The envelope is not valid")),
        ((route, envelope, b"\xff\xfe"), (400, "The envelope is not valid")),
        ((route, envelope, "x" * (MAX_FRAME + 1)), (413, "limited to 1,000,000 bytes")),
    ]:
        status, answer = await phone.request(http, *arguments)
        assert status == expected[0]
        assert expected[1] in answer["error"]["message"]
    assert (await reply_to(http, phone, "POST /api/sessions/s2/approve", envelope))["error"]
    assert [each["id"] for each in laptop.pending()] == [card["id"]]
    await phone.decide(card, False)
    assert (await gate).decision == "deny"

    await laptop.kill("observer")
    status, answer = await phone.request(http, "GET /api/sessions", phone.seal("sessions"))
    assert (status, answer["error"]["code"]) == (503, "offline")


async def test_hello_brings_the_states_that_the_device_lacks(http, laptop, phone):
    laptop.gate("rm -rf build")
    await phone.card()
    envelope = phone.seal("hello")

    async def hello(held):
        raw = json.dumps({**envelope.model_dump(), "held": held})
        return (await phone.request(http, "POST /api/hello", envelope, raw))[1]

    answer = await hello([])
    assert phone.open_reply(envelope, answer)["result"]["epoch"] in phone.keys
    assert [state["kind"] for state in answer["states"]] == ["card", "machine", "session"]
    assert "card" not in [state["kind"] for state in (await hello([answer["states"][0]["rev"]]))["states"]]
    assert (await hello(["x"]))["error"]["code"] == "invalid"
    assert (await phone.request(http, "POST /api/hello", phone.seal("sessions")))[0] == 400
    async with http.post(f"{phone.url}/api/hello", data=envelope.model_dump_json()) as response:
        assert response.status == 401


async def test_pairing_over_http_names_what_is_wrong(http, phone):
    unknown = json.dumps({"invitation": "a" * 43})
    for machine, body, code in (
        ("nobody", unknown, "invalid"),
        (phone.machine, "{", "invalid"),
        (phone.machine, unknown + " " * 5000, "invalid"),
        ("b" * 43, unknown, "offline"),
        (phone.machine, unknown, "expired"),
    ):
        async with http.post(f"{phone.url}/api/pair?machine={machine}", data=body) as response:
            assert (await response.json())["error"]["code"] == code
