"""Listing, renaming and revoking devices, and telling machines of one name apart."""

import json

from playwright.async_api import expect

from observer.devices.keyring import HOST_NAME
from support.browser import AUTHENTICATOR, audit, button, confirmed, fully_loaded
from support.laptop import Laptop
from support.phone import Phone
from support.waiting import until

TITLES = "async () => (await registration.getNotifications()).map(({ title }) => title)"
PUSH = """(push) => new Promise((done) => self.dispatchEvent(
    Object.assign(new PushEvent("push", { data: JSON.stringify(push) }), { waitUntil: done })))"""


async def rename(page, name):
    await page.get_by_role("textbox", name="Name").fill(name)
    await button(page, "Save").click()


async def test_a_phone_on_the_printed_link_renames_and_revokes_another_with_its_passkey(new_phone, laptop):
    link = (await laptop.pulse("pair", "--json")).json["url"]
    page = await new_phone(laptop, link=link, reduced_motion="reduce")
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("WebAuthn.enable")
    authenticator = await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
    await Phone("iPhone").pair(laptop.link())
    async with await Phone("iPhone").pair(laptop.link()) as lost:
        await lost.connect()
        waiting = laptop.gate("rm -rf a")
        await lost.decide(await lost.card(), False)
        await waiting

    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("switch", name="Passkey").click()
    await expect(page.get_by_role("switch", name="Passkey")).to_be_checked()
    devices = page.get_by_role("list", name="Devices").get_by_role("button")
    await expect(devices).to_contain_text(["This device", "iPhone Last seen", "iPhone 2 Last seen"])
    await devices.last.click()
    await audit(page)
    await button(page.get_by_role("dialog"), "Rename").click()
    await rename(page, "iphone")
    await confirmed(page, "The name iphone is taken")
    await rename(page, "Lost phone")
    await devices.filter(has_text="Lost phone").click()
    await button(page, "Revoke").click()
    await devtools.send("WebAuthn.setUserVerified", {**authenticator, "isUserVerified": False})
    await button(page, "Yes, revoke").click()
    await confirmed(page, "Lost phone was not revoked")
    await devtools.send("WebAuthn.setUserVerified", {**authenticator, "isUserVerified": True})
    await button(page, "Yes, revoke").click()
    await expect(devices).to_have_count(2)

    await page.get_by_role("link", name="Decision history").click()
    await expect(page.get_by_text(f"Denied by iPhone 2 (revoked, id {lost.id[:8]})")).to_be_visible()


async def test_two_hosts_of_one_name_differ_in_the_app_and_in_notifications(new_phone, laptop):
    page = await new_phone(laptop, permissions=["notifications"])
    await fully_loaded(page)
    [worker] = page.context.service_workers
    token = json.loads(laptop.paths.launch.read_text())["token"]
    async with Laptop() as second:
        await second.pulse("up", "--relay", laptop.url, env={"SIDECAR_AUTH_TOKEN": token})
        link = second.link()
        machine = link.partition("#pair=")[2].split(".")[1]
        marked = f"{HOST_NAME} ({machine[:4]})"
        await page.goto(link)
        await until(lambda: second.health()["devices"])
        await page.get_by_role("link", name="Settings").click()
        await expect(page.get_by_role("heading", name=marked)).to_be_visible()
        push = {"machine": machine, "title": f"Pulse · {HOST_NAME}", "body": "", "tag": "t", "pending": 0}
        await worker.evaluate(PUSH, push)
        assert await until(lambda: worker.evaluate(TITLES)) == [f"Pulse · {marked}"]

        await button(page.get_by_role("region", name=marked), "Rename").click()
        await rename(page, "Tower")
        for name in ("Tower", HOST_NAME):
            await expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
