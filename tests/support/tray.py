"""A browser's notifications: it joins the page to the mock push service, and shows and taps what arrives."""

import json

from support.browser import fully_loaded
from support.waiting import until

# Subscribing needs the browser maker's service. This hands out the mock service's address in its place, and
# another one after each `unsubscribe`.
_SUBSCRIBE = """({ endpoint, p256dh, auth }) => {
    const held = () => ({
        endpoint: `${endpoint}?${localStorage.unsubscribed ?? ""}`,
        toJSON: () => ({ keys: { p256dh, auth } }),
        unsubscribe: async () => (localStorage.unsubscribed = crypto.randomUUID()),
    });
    PushManager.prototype.getSubscription = async () => held();
    PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
        await bindSubscription([...applicationServerKey]);
        return held();
    };
}"""
# Chromium forgets a notification for good if the list is read while it is being shown.
_LIST_BETWEEN_SHOWS = """() => {
    const show = registration.showNotification.bind(registration);
    let showing = 0;
    registration.showNotification = (...given) => (showing++, show(...given).finally(() => showing--));
    self.listed = async () => {
        while (showing) await new Promise((done) => setTimeout(done, 10));
        return registration.getNotifications();
    };
}"""
_NOTIFICATIONS = """async () => (await listed())
    .map(({ title, body, renotify, actions }) =>
        ({ title, body, renotify, actions: actions.map(({ title }) => title) }))"""
# No tool can tap a real notification, so the worker is handed the event that the system would send.
_TAP = """async ([words, action]) => {
    const notification = (await listed()).find(({ body }) => body.includes(words));
    const event = new NotificationEvent("notificationclick", { notification, action });
    await new Promise((done) => self.dispatchEvent(Object.assign(event, { waitUntil: done })));
}"""


class Tray:
    def __init__(self, page, service):
        self._page, self._service = page, service

    async def connect(self):
        context = self._page.context
        await context.expose_function("bindSubscription", self._bind)
        script = f"({_SUBSCRIBE})({json.dumps(self._service.subscription())})"
        await context.add_init_script(script)
        await self._page.evaluate(script)
        await fully_loaded(self._page)
        [self._worker] = context.service_workers
        await self._worker.evaluate(_LIST_BETWEEN_SHOWS)
        self._devtools = await context.new_cdp_session(self._page)
        found = []
        self._devtools.on(
            "ServiceWorker.workerRegistrationUpdated", lambda news: found.extend(news["registrations"])
        )
        await self._devtools.send("ServiceWorker.enable")
        [registration, *_] = await until(lambda: found)
        self._target = {"origin": registration["scopeURL"], "registrationId": registration["registrationId"]}
        return self

    def _bind(self, key):
        self._service.server_key = bytes(key)

    async def shown(self, words):
        return [one for one in await self._worker.evaluate(_NOTIFICATIONS) if words in one["body"]]

    async def deliver(self, words, **changes):
        """Waits for the push with these words, and hands it to the browser."""
        [push] = await until(lambda: [push for push in self._service.pushes if words in push["body"]])
        push = {**push, **changes}
        await self._devtools.send(
            "ServiceWorker.deliverPushMessage", {**self._target, "data": json.dumps(push)}
        )
        return (await until(lambda: self.shown(push["body"])))[0]

    async def tap(self, words, action=""):
        await self._worker.evaluate(_TAP, [words, action])
