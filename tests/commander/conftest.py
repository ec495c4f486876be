import json
from collections import Counter

import pytest
from playwright.async_api import expect

from relay.protocol import crypto
from relay.protocol.envelopes import StateEnvelope
from support.browser import connection, paired_page
from support.hook_player import HookPlayer
from support.phone import unpack
from support.proxy import Proxy
from support.push_service import PushService

# As with a relay that lacks the route, all state then comes over the socket.
WITHOUT_HTTP_HELLO = """{
    const { fetch } = window;
    window.fetch = (url, ...more) => fetch(String(url).replace("/api/hello", "/api/none"), ...more);
}"""


@pytest.fixture
async def new_phone(browser):
    """Pairs a phone, whose uncaught errors and breaches of the CSP fail the test.

    `text_px` is the system's text size, which is 16 by default.
    """
    faults = []

    def note_breach(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    async def pair(laptop, text_px=None, **options):
        page = await paired_page(browser, laptop, **{"device_scale_factor": 1, **options})
        if text_px:
            devtools = await page.context.new_cdp_session(page)
            await devtools.send("Page.enable")
            await devtools.send("Page.setFontSizes", {"fontSizes": {"standard": text_px}})
        page.context.on("weberror", lambda report: faults.append(report.error))
        page.context.on("console", note_breach)
        return page

    yield pair
    assert faults == []


@pytest.fixture
async def page(new_phone, laptop):
    return await new_phone(laptop)


@pytest.fixture
async def agent(laptop):
    return await HookPlayer(laptop).prompt("Tidy the project")


@pytest.fixture
async def proxy(scratch):
    """Pulse is up, and phones reach it through this proxy."""
    async with Proxy(scratch.port) as proxy:
        await scratch.up("--public-url", proxy.url)
        yield proxy


@pytest.fixture
async def service():
    async with PushService() as service:
        yield service


@pytest.fixture
def edit_states(page, phone):
    """Passes each announced state through `edit(kind, state)`. Returns a count of what the page sends."""

    def reseal(sealed, edit):
        envelope = StateEnvelope(**sealed)
        key, bound_to = phone.keys[envelope.epoch], envelope.bound_to(phone.machine)
        if state := json.loads(unpack(crypto.unseal(key, envelope.body, bound_to))):
            edit(envelope.kind, state)
        return {**sealed, "body": crypto.seal(key, json.dumps(state).encode(), bound_to)}

    async def start(edit):
        sent = Counter()

        def connect(to_page):
            to_relay = to_page.connect_to_server()

            def from_relay(frame):
                if frame.startswith(('42["session:state"', '42["approval:request"')):
                    event, envelopes = json.loads(frame[2:])
                    frame = f"42{json.dumps([event, [reseal(each, edit) for each in envelopes]])}"
                to_page.send(frame)

            def from_page(frame):
                if frame.startswith("42"):
                    event, *data = json.loads(frame[frame.index("[") :])
                    sent[data[0].get("kind", event) if data else event] += 1
                to_relay.send(frame)

            to_relay.on_message(from_relay)
            to_page.on_message(from_page)

        # An accessibility audit would misjudge the contrast of text that is still fading in.
        await page.emulate_media(reduced_motion="reduce")
        await page.route_web_socket("**/socket.io/**", connect)
        await page.add_init_script(WITHOUT_HTTP_HELLO)
        # The page ignores a state that it has already, so it starts again with none.
        url = page.url
        await page.goto(f"{url.partition('#')[0]}health")
        await page.evaluate(
            "new Promise((done) => (indexedDB.deleteDatabase('pulse-memories').onsuccess = done))"
        )
        await page.goto(url)
        await expect(connection(page)).to_contain_text("Connected")
        return sent

    return start
