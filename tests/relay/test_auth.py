"""No credentials, a foreign Origin or a foreign Host. Every caller here comes from loopback, as through a tunnel."""

import aiohttp
import pytest

from relay.protocol import crypto
from relay.protocol.errors import PulseError
from relay.protocol.routes import ROUTES
from support.peers import Device, Machine, Peer, authorization, state

FOREIGN = [
    {"Origin": "https://evil.example"},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Host": "evil.example"},
    {"Host": "evil.example", "Origin": "http://evil.example"},
    {"Host": "evil.example", "X-Forwarded-Host": "localhost", "X-Forwarded-For": "127.0.0.1"},
]


def stop_request(device, **changes):
    credentials = {**device.credentials(crypto.context("request", "sealed")), **changes}
    envelope = {"device": device.id, "id": "c1", "kind": "stop", "body": "sealed"}
    return {"headers": authorization(credentials), "json": envelope}


async def test_every_rest_route_needs_credentials(http, relay, machine):
    for method, path, *_ in ROUTES:
        async with http.request(method, relay.url + path.format(id="s"), json={}) as response:
            assert (response.status, (await response.json())["error"]["code"]) == (401, "unauthorized")
    assert not machine.received


@pytest.mark.parametrize("path", ["/api/hook", "/api/pair", "/api/inbox/s", "/api/devices", "/metrics"])
async def test_the_observers_own_routes_and_the_metrics_are_not_served(http, relay, path):
    async with http.get(relay.url + path) as response:
        assert response.status == 404


@pytest.mark.parametrize("forged", ["permit", "proof"])
async def test_a_forged_pass_or_proof_is_refused(http, relay, machine, forged):
    device = Device(machine)
    forgery = {forged: crypto.sign(device.seed, b"something else")}
    async with http.post(f"{relay.url}/api/sessions/s/stop", **stop_request(device, **forgery)) as response:
        assert response.status == 401
    await device.dial(relay.url)
    with pytest.raises(PulseError) as refusal:
        await device.log_in({**device.credentials(device.challenge), **forgery})
    assert (refusal.value.code, machine.received) == ("unauthorized", [])


@pytest.mark.parametrize("headers", FOREIGN, ids=str)
async def test_a_foreign_origin_or_host_is_refused_even_with_credentials(http, relay, machine, headers):
    device = Device(machine)
    request = stop_request(device)
    request["headers"] |= headers
    for method, path in (("POST", "/api/sessions/s/stop"), ("OPTIONS", "/api/sessions"), ("GET", "/")):
        async with http.request(method, relay.url + path, **request) as response:
            assert (response.status, response.headers.get("Access-Control-Allow-Origin")) == (403, None)
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await device.connect(relay.url, **headers)
    assert not machine.received


async def test_another_app_is_let_in_only_if_it_names_a_machine_of_this_relay(http, relay, machine):
    origin = {"Origin": "https://other-laptop.example"}
    url = f"{relay.url}/api/sessions/s/approve"
    for named, headers, expected in (
        (machine.id, origin, (200, origin["Origin"])),
        ("A" * 43, origin, (403, None)),
        ("*", origin, (403, None)),
        (machine.id, {**origin, "Host": "evil.example"}, (403, None)),
    ):
        async with http.options(url, params={"machine": named}, headers=headers) as response:
            assert (response.status, response.headers.get("Access-Control-Allow-Origin")) == expected
    async with http.post(url, params={"machine": machine.id}, headers=origin, json={}) as response:
        assert response.status == 401


async def test_the_public_url_and_allowed_origins_are_let_in(http, start_relay):
    relay = await start_relay(public_url="https://Relay.example:443/", allowed_origins="https://app.example")
    machine = await Machine(http).register(relay.url)
    for origin in ("https://relay.example", "https://app.example"):
        headers = {"Host": "relay.example", "Origin": origin}
        assert (await (await Device(machine).connect(relay.url, **headers)).join())["online"]
        async with http.options(f"{relay.url}/api/sessions", headers=headers) as response:
            assert response.headers["Access-Control-Allow-Origin"] == origin


@pytest.mark.parametrize("credentials", [{}, {"role": "machine"}, {"role": "admin"}, {"token": "x"}], ids=str)
async def test_a_socket_needs_credentials(http, relay, credentials):
    with pytest.raises(PulseError, match="Credentials are missing or malformed"):
        await (await Peer(http).dial(relay.url)).log_in(credentials)


async def test_a_machine_needs_the_token_and_its_own_key(http, relay, machine):
    other = await Machine(http).dial(relay.url)
    with pytest.raises(PulseError, match="Wrong token"):
        await other.log_in({**other.credentials(other.challenge), "token": "wröng"})
    with pytest.raises(PulseError, match="signature is not valid"):
        await other.log_in({**other.credentials(other.challenge), "machine": machine.id})


async def test_credentials_are_good_for_one_connection(http, relay, device):
    with pytest.raises(PulseError, match="signature is not valid"):
        await (await Peer(http).dial(relay.url)).log_in(device.credentials(device.challenge))


async def test_each_role_may_send_only_its_own_events(http, relay, machine, device):
    pairing = await (await Peer(http).dial(relay.url)).log_in({"role": "pairing", "machine": machine.id})
    for peer, event in (
        (device, "observer:event"),
        (machine, "commander:ping"),
        (pairing, "commander:connect"),
    ):
        with pytest.raises(PulseError, match=f"socket may send {event}"):
            await peer.call(event, {})
    with pytest.raises(PulseError, match="not the device that sent it"):
        await device.call("commander:approve", {"device": Device(machine).id, "id": "c", "kind": "decide"})
    await machine.announce(state("s"))
    with pytest.raises(PulseError, match="does not know that event"):
        await pairing.call("anything")
    assert pairing.received == machine.received == []


async def test_polling_is_refused_with_advice(http, relay):
    async with http.get(f"{relay.url}/socket.io/?EIO=4&transport=polling") as response:
        assert response.status == 400
        assert "must forward the Upgrade header" in await response.text()
