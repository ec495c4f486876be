"""`pulse up --tailscale`, against a stand-in for the `tailscale` command."""

import aiohttp
import pytest

from observer.system.tailscale import phone_advice
from support.laptop import free_port
from support.stand_in import StandIn
from support.tailscale import CONNECTED, NAME, Tailscale


async def test_it_serves_the_relay_until_pulse_is_down_or_takes_another_way(scratch):
    tailscale = Tailscale(scratch)
    assert f"https://{NAME}/#pair=" in (await scratch.up("--tailscale")).out
    assert tailscale.proxies() == {f"{NAME}:443": scratch.url}
    async with aiohttp.request(
        "GET", scratch.url, headers={"Host": NAME, "Origin": f"https://{NAME}"}
    ) as page:
        assert page.status == 200

    port = free_port()
    assert f"https://{NAME}/#pair=" in (await scratch.pulse("up", "--port", port)).out
    assert tailscale.proxies() == {f"{NAME}:443": f"http://127.0.0.1:{port}"}
    await scratch.pulse("down")
    assert tailscale.proxies() == {}
    await scratch.pulse("up")
    assert list(tailscale.proxies()) == [f"{NAME}:443"]
    await scratch.pulse("up", "--loopback")
    assert tailscale.proxies() == {}


async def test_the_users_other_serve_settings_are_left_alone(scratch):
    theirs = {
        "TCP": {"443": {"HTTPS": True}},
        "Web": {f"{NAME}:443": {"Handlers": {"/wiki": {"Proxy": "http://127.0.0.1:8080"}}}},
        "AllowFunnel": {f"{NAME}:443": True},
        "Foreground": {"session": {"TCP": {"8443": {"HTTPS": True}}}},
    }
    tailscale = Tailscale(scratch, **theirs)
    for _ in range(2):
        assert f"https://{NAME}:8444/#pair=" in (await scratch.up("--tailscale")).out
    await scratch.pulse("down")
    assert tailscale.config() == theirs
    assert [call for call in tailscale.calls() if "status" not in call] == [
        f"serve --bg --https=8444 --set-path=/ {target}" for target in (scratch.url, "off")
    ]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (
            {"status": {**CONNECTED, "BackendState": "NeedsLogin"}},
            "not connected (NeedsLogin). Run `tailscale up`",
        ),
        ({"status": {**CONNECTED, "CertDomains": None}}, "Switch on MagicDNS and HTTPS"),
        ({"status": {**CONNECTED, "BackendState": "NeedsMachineAuth"}}, "must approve this machine"),
        ({"refusal": "Access denied: serve config denied"}, "serve config denied\nAllow your user"),
    ],
)
async def test_what_tailscale_lacks_is_named_and_pulse_stays_off(scratch, state, cause):
    Tailscale(scratch, **state)
    ran = await scratch.up("--tailscale", check=False)
    assert ran.code == 1
    assert cause in ran.err
    assert not scratch.paths.marker.exists()


@pytest.mark.parametrize(("is_online", "advice"), [(False, "No phone on your tailnet is online"), (True, "")])
def test_a_phone_that_is_not_connected_is_named(monkeypatch, is_online, advice):
    peers = {"a": {"OS": "iOS", "Online": is_online}, "b": {"OS": "linux", "Online": True}}
    monkeypatch.setattr("observer.system.tailscale._read", lambda _: {"Peer": peers})
    assert phone_advice().partition(".")[0] == advice


async def test_pulse_goes_down_even_when_tailscale_is_broken(scratch):
    Tailscale(scratch)
    await scratch.up("--tailscale")
    StandIn(scratch, "tailscale", "sys.exit('tailscaled is not running')")
    ran = await scratch.pulse("down")
    assert f"Tailscale may still serve https://{NAME}" in ran.out
    assert not scratch.paths.marker.exists()
