"""`pulse up` on a terminal, from the first question to the test card."""

import re

from support.desk import ENTER, Terminal
from support.phone import Phone
from support.push_service import ALLOWED, PushService
from support.tailscale import CONNECTED, NAME, Tailscale

CTRL_C = "\x03"
WAITING = "Waiting for a device to pair"


def up(laptop, *arguments, env=None):
    command = (laptop.program, "up", "--port", laptop.port, *arguments)
    return Terminal(laptop, *command, rows=100, columns=200, env=env)


async def scan(terminal, laptop, name):
    await terminal.shows(WAITING)
    [link] = re.findall(r"http\S+#pair=\S+", terminal.text())
    return await (await Phone(name).pair(link, laptop.url)).connect()


async def test_it_leads_through_tailscale_to_a_notification_and_a_card(scratch):
    Tailscale(scratch, {**CONNECTED, "BackendState": "NeedsLogin"})
    async with PushService() as service, up(scratch, env=ALLOWED) as terminal:
        await terminal.shows("1  Over Tailscale, in HTTPS, from anywhere (found on this machine)")
        await terminal.shows("Choose [1]")
        terminal.press(ENTER)
        await terminal.shows("Run `tailscale up`")
        Tailscale(scratch, {**CONNECTED, "CertDomains": None})
        terminal.press(ENTER)
        await terminal.shows("Switch on MagicDNS and HTTPS")
        Tailscale(scratch, refusal="sending serve config: Access denied: serve config denied")
        terminal.press(ENTER)
        await terminal.shows("[risky]")
        terminal.press(ENTER)
        await terminal.shows("sudo tailscale set --operator=$USER")
        tailscale = Tailscale(scratch)
        terminal.press(ENTER)
        await terminal.shows("No phone is on your tailnet")
        assert tailscale.proxies() == {f"{NAME}:443": scratch.url}

        async with await scan(terminal, scratch, "iPhone") as phone:
            await terminal.shows("Switch notifications on in the app on iPhone")
            await phone.command("subscribe", subscription=service.subscription())
            await terminal.shows("has accepted a test notification")
            assert service.pushes[0]["kind"] == "test"
            await phone.decide(await phone.card(), True, answers=["It works"])
            await terminal.shows("Your answer has arrived")
            assert await terminal.exit_status() == 0

    async with up(scratch) as terminal:
        assert await terminal.exit_status() == 0
        assert WAITING not in terminal.text()


async def test_leaving_at_any_step_leaves_pulse_on(laptop):
    for key, words in ((CTRL_C, "Pulse stays on. `pulse pair`"), (ENTER, "No device is paired yet")):
        async with up(laptop) as terminal:
            await terminal.shows(WAITING)
            terminal.press(key)
            await terminal.shows(words)
            assert await terminal.exit_status() == 0

    async with up(laptop) as terminal, await scan(terminal, laptop, "Pixel") as phone:
        await terminal.shows("Enter skips this")
        terminal.press(ENTER)
        await phone.card()
        terminal.press(CTRL_C)
        assert await terminal.exit_status() == 0
    await laptop.no_cards()
    assert (laptop.paths.marker.exists(), laptop.health()["relay"]["connected"]) == (True, True)


async def test_giving_up_on_tailscale_leaves_pulse_off(scratch):
    Tailscale(scratch, refusal="Access denied")
    async with up(scratch, "--tailscale") as terminal:
        await terminal.shows("[risky]")
        terminal.press(ENTER)
        await terminal.shows("Ctrl-C to give up")
        terminal.press(CTRL_C)
        assert await terminal.exit_status() == 1
    assert (scratch.paths.marker.exists(), scratch.health()) == (False, None)


async def test_plain_http_waits_for_no_notification_and_a_declined_card_is_no_failure(scratch):
    await scratch.up("--public-url", "http://pulse.example")
    async with up(scratch) as terminal, await scan(terminal, scratch, "Pixel") as phone:
        await terminal.shows("Notifications need HTTPS")
        await phone.decide(await phone.card(), False)
        await terminal.shows("denied by Pixel. Pulse is on.")
        assert await terminal.exit_status() == 0
