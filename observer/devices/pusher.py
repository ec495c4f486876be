"""Sends Web Push messages and content-free nudges."""

import asyncio
import importlib
import logging
import time

import aiohttp
from yarl import URL

from observer.devices.keyring import Device, Keyring
from observer.options import Options
from observer.system import tls
from relay.protocol.devices import Push, Subscription
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# A device names the endpoint, so only push services may be named.
_SERVICES = (".fcm.googleapis.com", ".push.services.mozilla.com", ".push.apple.com", ".notify.windows.com")
# Apple refuses a subject that looks local.
SUBJECT = "mailto:pulse-remote@example.com"
TTL_SECONDS = 3600
SEND_SECONDS = 10
RETRY_PAUSES = (2, 10, 60)


class Pusher:
    def __init__(self, keyring: Keyring, options: Options) -> None:
        self._keyring = keyring
        self._more_hosts = [host.strip() for host in options.push_hosts.split(",") if host.strip()]
        self.nudge_url = options.nudge_url
        self.problems: list[str] = []

    def check_endpoint(self, endpoint: str) -> None:
        try:
            url = URL(endpoint)
        except ValueError:
            url = URL()
        is_known = url.scheme == "https" and f".{url.host}".endswith(_SERVICES)
        if not (is_known or (url.scheme in ("http", "https") and url.host in self._more_hosts)):
            raise PulseError(
                "forbidden", f"{url.host} is not a known push service. SIDECAR_PUSH_HOSTS can allow it"
            )

    async def push(self, device: Device, message: Push, pauses: tuple[float, ...] = RETRY_PAUSES) -> None:
        """What came of it is kept with the device."""
        for pause in (*pauses, None):
            subscription = self._keyring.keys.devices.get(device.id, device).subscription
            if subscription is None or device.id not in self._keyring.keys.devices:
                return
            status, problem = await self._post(subscription, message)
            self._note_result(device.id, status, problem)
            if pause is None or not (status in (0, 429) or status >= 500):
                return
            await asyncio.sleep(pause)

    def _note_result(self, device_id: str, status: int, problem: str) -> None:
        """Only a change of outcome is worth writing the keys file for. The next write saves the time too."""
        if (device := self._keyring.keys.devices.get(device_id)) is None:
            return
        is_news = problem != device.push_problem or device.pushed_at is None
        device.pushed_at = device.pushed_at if problem else time.time()
        if status in (404, 410):
            lapsed = "The subscription has lapsed. Switch notifications on again in the app."
            self._keyring.update(device_id, subscription=None, push_problem=lapsed)
        elif is_news:
            self._keyring.update(device_id, push_problem=problem)

    async def _post(self, subscription: Subscription, message: Push) -> tuple[int, str]:
        """The status, which is 0 if there was no answer, and the problem."""
        pywebpush = await asyncio.to_thread(importlib.import_module, "pywebpush")
        await asyncio.to_thread(tls.context)
        from py_vapid import Vapid

        try:
            async with (
                asyncio.timeout(SEND_SECONDS),
                aiohttp.ClientSession(trust_env=True, connector=tls.connector()) as http,
            ):
                await pywebpush.webpush_async(
                    {
                        "endpoint": subscription.endpoint,
                        "keys": subscription.model_dump(include={"p256dh", "auth"}),
                    },
                    message.model_dump_json(),
                    vapid_private_key=Vapid.from_raw(subscription.vapid_key.encode()),
                    vapid_claims={"sub": SUBJECT},
                    ttl=TTL_SECONDS,
                    headers={"Urgency": "high"},
                    aiohttp_session=http,
                )
        except pywebpush.WebPushException as error:
            if error.response is None:
                return 400, "The subscription's keys are not usable."
            return error.response.status, f"The push service answered {error.response.status}."
        # A certificate error is a ValueError too, so this comes first.
        except (aiohttp.ClientError, TimeoutError) as error:
            host, fault = URL(subscription.endpoint).host, tls.certificate_fault(error)
            return 0, f"Cannot reach {host}: {fault}." if fault else f"Cannot reach {host}."
        except ValueError:
            return 400, "The subscription's keys are not usable."
        return 201, ""

    async def nudge(self, words: str) -> None:
        if self.nudge_url is None:
            return
        try:
            async with (
                asyncio.timeout(SEND_SECONDS),
                aiohttp.ClientSession(
                    trust_env=True, raise_for_status=True, connector=tls.connector()
                ) as http,
                http.post(self.nudge_url, data=words, headers={"Title": "Pulse"}),
            ):
                self.problems = []
        except (aiohttp.ClientError, TimeoutError) as error:
            # The URL is a secret: whoever knows an ntfy topic can read it.
            cause = tls.certificate_fault(error) or getattr(error, "status", None) or type(error).__name__
            self.problems = [f"The last nudge to SIDECAR_NUDGE_URL failed ({cause})."]
