"""Machines with relays of their own, in one app."""

import json
import re

from playwright.async_api import expect

from relay.protocol import crypto
from support.browser import (
    AUTHENTICATOR,
    PHONE,
    audit,
    button,
    card,
    connection,
    paired_page,
    section,
)
from support.hook_player import HookPlayer
from support.laptop import Laptop, free_port
from support.proxy import Proxy
from support.push_service import ALLOWED
from support.tray import Tray

STORE_PAIRING = """(value) => new Promise((done) => {
    const opening = indexedDB.open("pulse-pairings");
    opening.onupgradeneeded = () => opening.result.createObjectStore("records");
    opening.onsuccess = () => {
        const writing = opening.result.transaction("records", "readwrite");
        writing.objectStore("records").put({ format: 1, value }, value.machine);
        writing.oncomplete = () => done();
    };
})"""
REACHES = "(url) => fetch(url, { mode: 'no-cors', cache: 'no-store' }).then(() => true, () => false)"


async def enter(page, link):
    await page.evaluate("location.hash = '#/pair'")
    await page.get_by_role("textbox", name="Pairing link").fill(link)
    await button(page, "Pair").click()


def identifiers(laptop):
    [device] = laptop.client.request("GET", "/api/devices")
    return [laptop.link().split(".")[-2].encode(), device["id"].encode()]


async def test_the_second_laptop_is_approved_while_the_first_is_off(new_phone, scratch, service):
    first = scratch
    async with (
        Laptop() as second,
        Proxy(first.port, record=True) as to_first,
        Proxy(second.port, record=True) as to_second,
    ):
        # Another host name than the second's, so that its passkey cannot work by chance.
        await first.up("--public-url", to_first.url.replace("127.0.0.1", "localhost"))
        await second.up("--public-url", to_second.url, env=ALLOWED)
        await second.pulse("away")
        page = await new_phone(first, permissions=["notifications"], reduced_motion="reduce")
        tray = await Tray(page, service).connect()
        other_window = await page.context.new_page()
        await other_window.goto(page.url)
        await expect(connection(other_window)).to_contain_text("Connected")

        await enter(page, second.link())
        await expect(page.get_by_text(to_second.url)).to_be_visible()
        await audit(page)
        assert to_second.recording() == b""
        await button(page, "Pair").click()
        for window in (page, other_window):
            await expect(connection(window)).to_have_text("Connected to 2 machines")
        await other_window.close()

        of_first = identifiers(first)
        await first.pulse("down")
        await page.reload()
        machines = section(page, "Machines")
        await expect(machines.filter(has_text="localhost")).to_contain_text("reconnecting")
        await expect(machines.filter(has_text="127.0.0.1")).to_contain_text("Connected")
        agent = await HookPlayer(second).prompt("Write the docs")
        asked = await agent.ask("Bash", command="make docs")
        await button(card(page), "Approve").click()
        assert (await asked.decision())["behavior"] == "allow"
        await agent.finish(asked)

        devtools = await page.context.new_cdp_session(page)
        await devtools.send("WebAuthn.enable")
        await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
        await button(page.get_by_role("region", name="Notifications"), "Turn on").click()
        await expect(page.get_by_role("region", name="Notifications")).to_be_hidden()
        await page.get_by_role("link", name="Settings").click()
        passkey = page.get_by_role("switch", name="Passkey")
        await passkey.click()
        await expect(passkey).to_be_checked()

        asked = await agent.ask("Bash", command="npm test")
        await expect(page).to_have_title(re.compile(r"^\(1\)"))
        await tray.deliver("npm test")
        await tray.tap("npm test", "approve")
        assert (await asked.decision())["behavior"] == "allow"
        await agent.finish(asked)

        await page.go_back()
        doomed = second.gate("rm -rf build", "s2")
        await button(card(page, "rm -rf build"), "Approve").click()
        await button(page, "Yes, run it").click()
        assert (await doomed).decision == "allow"

        # The first comes back, so that anything queued for the wrong relay would now be seen.
        await first.up()
        await expect(connection(page)).to_have_text("Connected to 2 machines")
        for ids, own, other in ((of_first, to_first, to_second), (identifiers(second), to_second, to_first)):
            assert [(each in own.recording(), each in other.recording()) for each in ids] == [
                (True, False)
            ] * 2


async def test_a_relay_that_was_not_accepted_is_out_of_reach(browser, laptop):
    page = await paired_page(browser, laptop)
    fragment = f"#pair=1.{'A' * 43}.{'B' * 43}"
    async with Proxy(laptop.port, record=True) as stranger:
        await enter(page, f"{stranger.url}/{fragment}")
        await button(page, "Cancel").click()
        assert not await page.evaluate(REACHES, f"{stranger.url}/health")
        assert await page.evaluate(REACHES, f"{laptop.url}/health")
        assert stranger.recording() == b""

    await enter(page, link := f"http://127.0.0.1:{free_port()}/{fragment}")
    await button(page, "Pair").click()
    await expect(page.get_by_role("alert")).to_contain_text("This device cannot reach 127.0.0.1")
    await expect(page.get_by_role("textbox", name="Pairing link")).to_have_value(link)


async def test_a_pairing_that_names_no_relay_uses_the_apps_own(browser, laptop, phone, agent):
    """The record is as version 0.1.0 stored it, and `phone` pairs as that did, without naming its origin."""
    await phone.disconnect()
    page = await browser.new_page(**PHONE)
    await page.goto(f"{laptop.url}/health")
    keys = {"seed": crypto.encode(phone.seed), "channelKey": crypto.encode(phone.channel)}
    await page.evaluate(
        STORE_PAIRING,
        {"machine": phone.machine, "name": "Laptop", "device": phone.id, "permit": phone.permit, **keys},
    )
    await page.goto(laptop.url)
    asked = await agent.ask("Bash", command="npm test")
    await button(page, "Approve").click()
    assert (await asked.decision())["behavior"] == "allow"

    # A machine that shares the relay, and whose links lead to an app elsewhere, is paired without a question.
    token = {"SIDECAR_AUTH_TOKEN": json.loads(laptop.paths.launch.read_text())["token"]}
    async with Laptop() as second:
        await second.pulse("up", "--relay", laptop.url, "--public-url", "https://app.example", env=token)
        await enter(page, second.link())
        await expect(connection(page)).to_have_text("Connected to 2 machines")
