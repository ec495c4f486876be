"""Real Chromium at the size of a phone, and ways to find and inspect what the commander shows in it."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from support.laptop import ROOT
from support.waiting import PATIENCE, until

PHONE = {
    "viewport": {"width": 390, "height": 844},
    "device_scale_factor": 2,
    "is_mobile": True,
    "has_touch": True,
}
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148 Safari/604.1"
)
AUTHENTICATOR = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Even without a window Chromium draws an address bar, keeps a renderer spare and emulates a graphics card. This
# list replaces Playwright's own, so it repeats the features that Playwright cannot work with.
_UNUSED = """WebUIOmniboxPopup WebUIOmniboxAimPopup SpareRendererForSitePerProcess
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades HttpsFirstBalancedModeAutoEnable
    LensOverlay MediaRouter PaintHolding SuppressFullscreenFromUnfocusedView ThirdPartyStoragePartitioning
    AvoidCorsURLLoaderRestartOnRedirect OptimizationHints NetworkTimeServiceQuerying AimEnabled PreconnectToSearch"""
LEAN = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(_UNUSED.split())}"]
AXE = ROOT / "commander" / "node_modules" / "axe-core" / "axe.min.js"

_FINDINGS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => [id, nodes.map(({ html, failureSummary }) => html + failureSummary)])"""
_TOO_WIDE = """() => [...document.querySelectorAll("html, .app, .scroll, .sheet-body, .button, .quiet")]
    .filter((element) => element.scrollWidth > element.clientWidth).map((element) => element.className)"""
_SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    Object.defineProperty(document, "visibilityState", { value: hidden ? "hidden" : "visible", configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""

expect.set_options(timeout=PATIENCE * 1000)


@asynccontextmanager
async def chromium(*flags):
    """The one named in CHROMIUM or found on PATH, else Playwright's own."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=[*QUIET, *LEAN, *flags])
        try:
            yield browser
        finally:
            await browser.close()


async def paired_page(browser, laptop, link=None, **options):
    """A new phone that has opened a pairing link."""
    context = await browser.new_context(**{**PHONE, **options})
    context.set_default_timeout(PATIENCE * 1000)
    page = await context.new_page()
    await page.goto(link or laptop.link())
    if options.get("user_agent") == IPHONE:
        await button(page, "Pair here, without notifications").click()
    await expect(button(page, "Emergency stop")).to_be_visible()
    await until(lambda: laptop.client.request("GET", "/api/devices"))
    return page


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page, text=""):
    return page.get_by_role("article").filter(has_text=text)


def connection(page):
    return page.get_by_role("status", name="Connection")


def conversation(page):
    return page.get_by_role("region", name="Conversation")


def session_state(page):
    return page.get_by_role("status", name="Session state")


def sessions(page):
    return page.get_by_role("list", name="Sessions", exact=True).get_by_role("link")


def section(page, name):
    """The rows of one section of the start page."""
    return page.get_by_role("list", name=name, exact=True).get_by_role("listitem")


def message_box(page):
    return page.get_by_role("textbox", name="Message")


async def open_start_page(page):
    await page.get_by_role("link", name="Start page").click()


async def lock_screen(page, locked=True):
    """Headless Chromium never hides a page, so this tells the page what a locked phone would."""
    await page.evaluate(_SET_HIDDEN, locked)


async def notice_outage(page):
    """An idle page would take half a minute. One that comes to the front probes its link at once."""
    await lock_screen(page, False)
    await expect(connection(page)).to_contain_text("Last seen")


async def outlast_timers(page, seconds):
    """Returns once every shorter timer of the page has fired."""
    await page.evaluate("(ms) => new Promise((done) => setTimeout(done, ms))", seconds * 1000)


async def open_session(page, title=""):
    await sessions(page).filter(has_text=title).click()
    await expect(conversation(page)).to_be_attached()


async def open_tab(page, name):
    await page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


async def fully_loaded(page):
    """The service worker holds every file, so the page can lose its network."""
    await until(lambda: page.evaluate("navigator.serviceWorker.controller !== null"))


async def confirmed(page, words):
    await expect(page.get_by_role("log")).to_contain_text(words)


async def audit(page):
    """No serious axe finding, nothing wider than the screen, and the emergency stop within reach."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text())
    assert not (findings := await page.evaluate(_FINDINGS)), findings
    assert not (too_wide := await page.evaluate(_TOO_WIDE)), too_wide
    await expect(button(page, "Emergency stop")).to_be_in_viewport(ratio=1)
    await button(page, "Emergency stop").click(trial=True)
