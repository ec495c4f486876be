"""What the app sends and waits for, where round trips and bytes are dear."""

import json

from playwright.async_api import expect

from support.browser import (
    PHONE,
    button,
    card,
    connection,
    conversation,
    fully_loaded,
    lock_screen,
    open_session,
    open_start_page,
    outlast_timers,
    sessions,
)
from support.hook_player import HookPlayer, SocketHookPlayer, tool_call
from support.push_service import ALLOWED
from support.tray import Tray
from support.waiting import until

# Whether Approve was enabled in the very change that first drew it.
FIRST_SIGHT = """window.firstSight = new Promise((done) => new MutationObserver(() => {
    const approve = document.querySelector(".card-answers .primary");
    if (approve) done(!approve.disabled);
}).observe(document, { childList: true, subtree: true }))"""
LATER_SIGHT = f"void ({FIRST_SIGHT.replace('first', 'later').replace('.card-', '.swipe + .swipe .card-')})"
# No timer of more than two round trips of 600 ms fires, however slowly the test runs.
HELD_HELLO = """{
    const { fetch, setTimeout } = window, held = new Promise((done) => (window.sendHello = done));
    window.fetch = async (url, ...more) => (String(url).endsWith("/hello") && (await held), fetch(url, ...more));
    window.setTimeout = (work, ms, ...more) => (ms > 1200 ? 0 : setTimeout(work, ms, ...more));
}"""
RECORDS = """(name) => new Promise((done) => {
    indexedDB.open(`pulse-${name}`).onsuccess = ({ target }) => {
        const all = target.result.transaction("records").objectStore("records").getAll();
        all.onsuccess = () => done(all.result.map((record) => JSON.stringify(record)));
    };
})"""


def record(page):
    """The frames that each of the page's sockets sends, and all that they receive."""
    sockets, received = [], []

    def watch(socket):
        sockets.append(sent := [])
        socket.on("framesent", lambda frame: sent.append(frame))
        socket.on("framereceived", lambda frame: received.append(frame))

    page.on("websocket", watch)
    return sockets, received


async def stored(page, count):
    async def is_so():
        return len(await page.evaluate(RECORDS, "conversations")) == count

    await until(is_so)


async def cached(page, words):
    async def is_so():
        return any(words in record for record in await page.evaluate(RECORDS, "memories"))

    await until(is_so)


async def test_a_first_visit_shows_a_card_without_a_socket(browser, laptop, phone, agent):
    await agent.ask("Bash", command="npm test")
    async with await browser.new_context(**PHONE) as context:
        page = await context.new_page()
        await page.route_web_socket("**/socket.io/**", lambda _: None)
        await page.goto(laptop.link())
        await expect(card(page, "npm test")).to_contain_text("Tidy the project")
        await expect(connection(page)).not_to_contain_text("Connected")


async def test_state_comes_once_and_an_idle_page_is_silent_until_it_wakes(page, agent):
    await expect(sessions(page)).to_have_count(1)
    sockets, received = record(page)
    await lock_screen(page)
    await page.reload()
    await expect(connection(page)).to_contain_text("Connected")
    [sent] = sockets
    assert sum("commander:connect" in frame for frame in sent) == 1
    assert not [frame for frame in received if '"kind":"session"' in frame]

    sent.clear()
    await outlast_timers(page, 3)
    assert sent == []
    await lock_screen(page, False)
    await until(lambda: [frame for frame in sent if "commander:ping" in frame])


async def test_a_tapped_notification_opens_on_its_card_before_any_answer(new_phone, scratch, service):
    await scratch.up(env=ALLOWED)
    await scratch.pulse("away")
    page = await new_phone(scratch, permissions=["notifications"])
    tray = await Tray(page, service).connect()
    await page.get_by_role("link", name="Settings").click()
    await page.get_by_role("switch", name="Notifications", exact=True).click()
    await expect(page.get_by_role("switch", name="Notifications", exact=True)).to_be_checked()
    await page.goto(f"{scratch.url}/health")
    agent = await HookPlayer(scratch).prompt("Tidy")
    asked = await agent.ask("Bash", command="npm test")
    await tray.deliver("npm test")
    await tray.tap("npm test")

    await scratch.begin_outage()
    await page.add_init_script(FIRST_SIGHT)
    await page.goto(scratch.url)
    assert await page.evaluate("firstSight")
    await expect(card(page, "npm test")).to_be_focused()
    await expect(connection(page)).to_contain_text("Last seen")
    await lock_screen(page)
    await cached(page, "npm test")
    await page.reload()
    assert not await page.evaluate("firstSight")

    await button(page, "Approve").click()
    await scratch.up(env=ALLOWED)
    assert (await asked.decision())["behavior"] == "allow"

    await lock_screen(page)
    await agent.ask("Bash", command="npm run lint")
    await tray.deliver("npm run lint")
    [device] = (await scratch.pulse("devices", "--json")).json
    await scratch.pulse("devices", "revoke", "--", device["id"])

    async def is_tray_empty():
        return not await tray.shown("")

    await until(is_tray_empty)


async def test_a_conversation_opens_offline_and_goes_with_its_session_or_its_pairing(new_phone, scratch):
    await scratch.up()
    page = await new_phone(scratch)
    for count, name in enumerate(("first", "second"), 1):
        agent = await SocketHookPlayer(scratch, name).prompt(f"The {name} task")
        await agent.say(f"The {name} reply")
        await open_session(page, name)
        await expect(conversation(page)).to_contain_text(f"The {name} reply")
        await stored(page, count)
        await open_start_page(page)
    await agent.say("Unseen")
    await expect(sessions(page).filter(has_text="second")).to_contain_text("Unseen")
    await fully_loaded(page)
    await lock_screen(page)
    await scratch.begin_outage()
    await page.reload()
    await open_session(page, "second")
    await expect(conversation(page)).to_contain_text("The second reply")
    await expect(conversation(page)).to_contain_text("Later events load when")

    await scratch.up()
    await expect(conversation(page).locator(".prose")).to_have_text(["The second reply", "Unseen"])
    await agent.fire("SessionEnd", reason="other")
    await scratch.session_in("ended", "second")
    scratch.client.command("delete", session="second")
    await stored(page, 1)
    [device] = (await scratch.pulse("devices", "--json")).json
    await scratch.pulse("devices", "revoke", "--", device["id"])
    await stored(page, 0)


async def test_a_stored_conversation_gives_way_when_its_session_was_deleted_and_came_back(page, laptop):
    agent = await SocketHookPlayer(laptop).prompt("The old task")
    for number in range(5):
        await agent.say(f"Old reply {number}")
    await open_session(page)
    await expect(conversation(page)).to_contain_text("Old reply 4")
    await stored(page, 1)
    await lock_screen(page)
    url = page.url
    await page.goto(f"{laptop.url}/health")

    await agent.fire("SessionEnd", reason="other")
    await laptop.session_in("ended")
    laptop.client.command("delete", session="s1")
    await (await agent.prompt("The new task")).say("New reply")
    await page.goto(url)
    await expect(conversation(page).locator(".prose")).to_have_text(["New reply"])


async def test_the_start_page_opens_on_a_new_card_and_guards_a_later_one(new_phone, scratch):
    await scratch.up()
    page = await new_phone(scratch)
    agent = await HookPlayer(scratch).prompt("Tidy")
    await expect(sessions(page)).to_have_count(1)
    await lock_screen(page)
    await page.goto(f"{scratch.url}/health")
    await agent.ask("Bash", command="npm test")
    await page.add_init_script(FIRST_SIGHT)
    await page.add_init_script(HELD_HELLO)
    await page.goto(scratch.url)
    await expect(button(page, "Emergency stop")).to_be_visible()
    await outlast_timers(page, 1.2)
    await expect(page.get_by_role("main").locator("a, button, input")).to_have_count(0)
    await page.evaluate("sendHello()")
    assert await page.evaluate("firstSight")

    await page.evaluate(LATER_SIGHT)
    await agent.ask("Bash", command="npm run lint")
    assert not await page.evaluate("laterSight")


async def test_a_card_is_answered_while_a_download_hangs(page, laptop):
    agent = await SocketHookPlayer(laptop).prompt("Print")
    call = tool_call("Bash", command="make")
    await agent.fire("PreToolUse", **call)
    await agent.fire("PostToolUse", **call, tool_response="a line of output\n" * 5000)
    held = []

    def connect(to_page):
        to_relay, is_side = to_page.connect_to_server(), False

        def from_page(frame):
            nonlocal is_side
            is_side = is_side or (frame.startswith("40") and not json.loads(frame[2:])["listens"])
            (held.append if is_side and frame.startswith("42") else to_relay.send)(frame)

        to_page.on_message(from_page)

    await page.route_web_socket("**/socket.io/**", connect)
    await page.reload()
    await open_session(page, "Print")
    await conversation(page).get_by_text("make").click()
    await expect(conversation(page)).to_contain_text("a line of output")
    await page.get_by_role("button", name="Load all").click()
    await until(lambda: [frame for frame in held if "read_blob" in frame])
    asked = await HookPlayer(laptop).ask("Bash", command="npm test")
    await button(page, "Approve").click()
    assert (await asked.decision())["behavior"] == "allow"


async def test_only_a_long_answer_takes_the_socket_for_downloads(page, laptop):
    agent = await SocketHookPlayer(laptop).prompt("Find the haystack")
    for _ in range(20):
        await agent.say("needle " * 500)
    sockets, _ = record(page)
    await page.reload()
    await open_session(page)
    await button(page, "Search").click()
    for query, hits, searches in (("haystack", 1, [1]), ("needle", 20, [2, 1])):
        await page.get_by_role("searchbox").fill(query)
        await expect(page.get_by_role("list", name="Results").get_by_role("listitem")).to_have_count(hits)
        assert [sum('"kind":"search"' in frame for frame in sent) for sent in sockets] == searches


async def test_a_round_trip_of_three_seconds_holds_one_connection(new_phone, scratch, proxy):
    page = await new_phone(scratch)
    await fully_loaded(page)
    sockets, _ = record(page)
    proxy.round_trip = 3
    await page.reload()
    await expect(connection(page)).to_contain_text("Connected")
    await lock_screen(page, False)
    await HookPlayer(scratch).prompt("Slowly")
    await outlast_timers(page, 3.5)
    await expect(sessions(page)).to_contain_text("Slowly")
    assert len(sockets) == 1
