"""The local routes that pair, list and revoke devices."""

from collections.abc import Callable

from observer.commands.devices import listed
from observer.daemon.api import Request, Route
from observer.devices.keyring import Keyring
from observer.launch import Launch
from observer.system.text import only_match
from relay.protocol.base import Model
from relay.protocol.devices import PairedDevice


class Revoked(Model):
    id: str
    name: str


class PairingLink(Model):
    url: str


class DeviceApi:
    def __init__(self, keyring: Keyring, launch: Launch, clock: Callable[[], float]) -> None:
        self._keyring = keyring
        self._launch = launch
        self._clock = clock
        self.routes = [
            Route("GET", "/api/devices", self._devices, agents_may_call=True),
            Route("DELETE", "/api/devices/{id}", self._revoke),
            Route("POST", "/api/pair", self._pair),
        ]

    async def _devices(self, _: Request) -> list[PairedDevice]:
        """Lists the devices."""
        return listed(self._keyring).devices

    async def _revoke(self, request: Request) -> Revoked:
        """Unpairs a device, and rotates the content key."""
        device = self._keyring.revoke(only_match(request.id, self._keyring.keys.devices) or request.id)
        return Revoked(id=device.id, name=device.name)

    async def _pair(self, _: Request) -> PairingLink:
        """Makes a link that pairs one device, within ten minutes."""
        launch = self._launch
        return PairingLink(url=self._keyring.invite(launch.app_url, self._clock(), launch.relay_apart))
