"""`pulse commander`, in a browser that has the app cached."""

from playwright.async_api import expect

from support.servers import until_health

WORKER_REPLACED = """async () => {
    const replaced = new Promise((resolve) => navigator.serviceWorker.addEventListener("controllerchange", resolve));
    await (await navigator.serviceWorker.ready).update();
    await replaced;
}"""


async def test_a_cached_app_follows_when_its_relay_changes(scratch, browser):
    async def serve(relay):
        settings = {"COMMANDER_PORT": str(scratch.port), "PUBLIC_URL": relay}
        server = await scratch.spawn(scratch.program, "commander", env=settings)
        await until_health(scratch.url)
        return server

    server, page = await serve("https://old.localhost"), await browser.new_page()
    await page.goto(scratch.url)
    await page.wait_for_function("() => navigator.serviceWorker.controller?.state === 'activated'")
    server.terminate()
    assert await server.wait() == 0

    await serve("https://new.localhost")
    await page.evaluate(WORKER_REPLACED)
    response = await page.reload()
    assert response.from_service_worker
    await expect(page.locator("meta[http-equiv=Content-Security-Policy]")).to_have_attribute(
        "content", "connect-src 'self' https://new.localhost wss://new.localhost"
    )
    await expect(page.locator("meta[name=pulse-relay]")).to_have_attribute("content", "https://new.localhost")
