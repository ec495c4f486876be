"""Push notifications and passkeys."""

import re

import pytest
from playwright.async_api import expect

from relay.protocol.errors import PulseError
from support.browser import AUTHENTICATOR, audit, button, card, confirmed, open_session
from support.hook_player import HookPlayer
from support.push_service import ALLOWED
from support.tray import Tray
from support.waiting import until


def switch(page, name):
    return page.get_by_role("switch", name=name, exact=True)


async def flip(page, name, on):
    await switch(page, name).click()
    await expect(switch(page, name)).to_be_checked(checked=on)


async def test_a_push_is_shown_by_the_worker_and_answered_from_the_notification(new_phone, scratch, service):
    await scratch.up(env=ALLOWED)
    await scratch.pulse("away")
    page = await new_phone(scratch, permissions=["notifications"])
    tray = await Tray(page, service).connect()
    shown, deliver = tray.shown, tray.deliver

    await page.get_by_role("link", name="Settings").click()
    await flip(page, "Notifications", True)
    await flip(page, "When a task finishes", False)
    service.status = 403
    await button(page, "Test").click()
    await expect(page.get_by_role("alert")).to_contain_text("403")
    service.status = 201
    await button(page, "Test").click()
    await expect(page.get_by_text("last accepted a notification")).to_be_visible()

    # The settings page shows no cards, so it holds back no push.
    agent = await HookPlayer(scratch).prompt("Tidy")
    asked = await agent.ask("Bash", command="npm test")
    doomed = scratch.gate("rm -rf build", "s2")
    # The page reads the list of notifications as a card arrives, which must not meet one being shown.
    await expect(page).to_have_title(re.compile(r"^\(2\)"))
    first = await deliver("npm test")
    assert (first["actions"], first["renotify"]) == (["Deny", "Approve"], True)
    assert (await deliver("rm -rf build"))["actions"] == ["Deny", "Review"]

    await tray.tap("npm test", "approve")
    assert (await asked.decision())["behavior"] == "allow"
    assert (await until(lambda: shown("npm test")))[0]["title"] == "Sent approval"
    await agent.finish(asked)

    async def is_closed():
        return not await shown("npm test")

    await until(is_closed)
    await tray.tap("rm -rf build", "approve")
    await expect(card(page, "rm -rf build")).to_be_focused()
    assert not doomed.done()

    # A push about the machine itself, such as a gate that is not working, names no session.
    await page.get_by_role("link", name="Settings").click()
    warning = await deliver("rm -rf build", body="Nothing is held", tag="gate", session=None, card=None)
    assert warning["actions"] == []
    await tray.tap("Nothing is held", "")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Pulse")


async def test_a_card_on_a_visible_page_is_reported_as_seen(new_phone, laptop, agent):
    page = await new_phone(laptop)
    frames = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: frames.append(frame)))
    await page.reload()
    await agent.ask("Bash", command="npm test")
    await until(lambda: [frame for frame in frames if '"kind":"seen"' in frame])


async def test_a_passkey_guards_destructive_approvals_and_the_gate(new_phone, scratch):
    await scratch.up("--public-url", f"http://localhost:{scratch.port}")
    page = await new_phone(scratch, reduced_motion="reduce")
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("WebAuthn.enable")
    authenticator = await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})

    async def face_matches(matches):
        await devtools.send("WebAuthn.setUserVerified", {**authenticator, "isUserVerified": matches})

    await page.get_by_role("link", name="Settings").click()
    await flip(page, "Passkey", True)
    await face_matches(False)
    await button(page, "Off").click()
    await confirmed(page, "The setting was not changed")
    await expect(button(page, "Risky")).to_have_attribute("aria-pressed", "true")

    await page.get_by_role("link", name="Start page").click()
    doomed = scratch.gate("rm -rf build")
    await button(page, "Approve").click()
    await button(page, "Yes, run it").click()
    await confirmed(page, "Your answer was not applied")
    assert not doomed.done()
    await face_matches(True)
    await button(page, "Approve").click()
    await button(page, "Yes, run it").click()
    assert (await doomed).decision == "allow"
    await expect(card(page)).to_have_count(0)

    await face_matches(False)
    refused = scratch.gate("git push --force")
    await button(page, "Deny").click()
    assert (await refused).decision == "deny"

    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("link", name="Decision history").click()
    await expect(page.get_by_role("list", name="Decisions").get_by_role("listitem")).to_have_text(
        [re.compile(r"Denied by \w+ \w+git push --force"), re.compile(r"Approved by .* Passkeyrm -rf build")]
    )
    await audit(page)


async def test_a_late_approval_of_a_destructive_call_needs_the_passkey(new_phone, scratch):
    await scratch.up(
        "--public-url", f"http://localhost:{scratch.port}", env={"SIDECAR_APPROVAL_TIMEOUT": "1"}
    )
    page = await new_phone(scratch)
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("WebAuthn.enable")
    authenticator = await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
    await page.get_by_role("link", name="Settings").click()
    await flip(page, "Passkey", True)
    await page.go_back()
    await HookPlayer(scratch).prompt("Tidy")
    await scratch.gate("rm -rf build")
    await open_session(page)

    for matches, receipt in ((False, "Your approval was not applied"), (True, "Telling the agent")):
        assert scratch.events(kind="mail") == []
        await devtools.send("WebAuthn.setUserVerified", {**authenticator, "isUserVerified": matches})
        await button(page, "Approve and continue").click()
        await button(page, "Yes, run it").click()
        await confirmed(page, receipt)
    assert "rm -rf build" in scratch.events(kind="mail")[0]["text"]


WEBAUTHN = """async ({ challenge, rp_id, credential }) => {
  const bytes = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
  const text = (data) => btoa(String.fromCharCode(...new Uint8Array(data)))
    .replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const publicKey = { challenge: bytes(challenge), userVerification: "required" };
  if (credential) {
    const allowCredentials = [{ type: "public-key", id: bytes(credential) }];
    const { response } = await navigator.credentials.get({ publicKey: { ...publicKey, allowCredentials } });
    return { challenge, client_data: text(response.clientDataJSON),
      authenticator_data: text(response.authenticatorData), signature: text(response.signature) };
  }
  const { rawId, response } = await navigator.credentials.create({ publicKey: { ...publicKey,
    rp: { id: rp_id, name: "Pulse" }, user: { id: new Uint8Array(8), name: "a", displayName: "a" },
    pubKeyCredParams: [{ type: "public-key", alg: -7 }], authenticatorSelection: { userVerification: "required" } } });
  return { challenge, credential: text(rawId), client_data: text(response.clientDataJSON),
    attestation_object: text(response.attestationObject) };
}"""


async def test_an_assertion_made_for_another_card_is_refused(browser, laptop, phone):
    """The app never makes this mistake, so a protocol client borrows Chromium's authenticator."""
    page = await browser.new_page()
    await page.goto(f"http://localhost:{laptop.port}")
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("WebAuthn.enable")
    await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
    await phone.command(
        "passkey", attestation=await page.evaluate(WEBAUTHN, await phone.command("begin_passkey"))
    )

    async def assertion_for(decision):
        return await page.evaluate(
            WEBAUTHN, (await phone.send(phone.seal("decide", **decision)))["challenge"]
        )

    for command in ("rm -rf a", "rm -rf b"):
        laptop.gate(command)
    cards = await until(lambda: len(phone.cards()) == 2 and phone.cards())
    first, second = (phone.decision(card, True) for card in cards)
    with pytest.raises(PulseError, match="made for something else"):
        await phone.command("decide", assertion=await assertion_for(first), **second)
    assert len(laptop.pending()) == 2
    for decision in (first, second):
        await phone.command("decide", assertion=await assertion_for(decision), **decision)
    await laptop.no_cards()
