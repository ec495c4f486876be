"""The local routes that pair, list and revoke devices."""

from collections.abc import Callable

from observer.commands.devices import listed
from observer.daemon.api import Request, Route
from observer.devices.keyring import Keyring


class DeviceApi:
    def __init__(self, keyring: Keyring, app_url: str, clock: Callable[[], float]) -> None:
        self._keyring = keyring
        self._app_url = app_url
        self._clock = clock
        self.routes = [
            Route("GET", "/api/devices", self._devices, agents_may_call=True),
            Route("DELETE", "/api/devices/{id}", self._revoke),
            Route("POST", "/api/pair", self._pair),
        ]

    async def _devices(self, _: Request) -> object:
        return [device.model_dump() for device in listed(self._keyring).devices]

    async def _revoke(self, request: Request) -> object:
        return self._keyring.revoke(request.id).model_dump(include={"id", "name"})

    async def _pair(self, _: Request) -> object:
        return {"url": self._keyring.invite(self._app_url, self._clock())}
