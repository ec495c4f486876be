"""The machine's keys, its paired devices and pairing. The keys have their own file, so they outlive the journal."""

import asyncio
import itertools
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from observer.launch import Launch
from observer.model.approval import COMMAND_LINE, DESK, PULSE
from observer.system import atomic
from relay.protocol import crypto, pairing
from relay.protocol.devices import MAX_NAME, Subscription
from relay.protocol.envelopes import PairEnvelope
from relay.protocol.errors import PulseError
from relay.protocol.results import AuditEntry

LINK_SECONDS = 600
HOST_NAME = socket.gethostname().removesuffix(".local")
_AGAIN = "Run `pulse pair` for a new one"


def _new_key() -> str:
    return crypto.encode(secrets.token_bytes(32))


def _visible(name: str) -> str:
    return "".join(filter(str.isprintable, " ".join(name.split()))).strip()


def _checked_name(given: str) -> str:
    if name := _visible(given):
        return name
    raise PulseError("invalid", "A name needs at least one visible character")


class Passkey(BaseModel):
    credential: str
    public_key: str
    sign_count: int


class Device(BaseModel):
    id: str
    name: str
    exchange_key: str
    paired_at: float
    seen_at: float | None = None
    addresses: list[str] = []
    """The machine's addresses at which this device has reached it."""
    origin: str | None = None
    """Of the app that it runs. None if it did not say, which means this machine's own."""
    passkey: Passkey | None = None
    subscription: Subscription | None = None
    pushed_at: float | None = None
    push_problem: str = ""


class Invitation(BaseModel):
    key: str
    expires_at: float
    used_by: str | None = None


class Keys(BaseModel):
    version: Literal[1] = 1
    name: str | None = None
    """The machine's, if the user has given it one."""
    seed: str = Field(default_factory=_new_key)
    exchange_secret: str = Field(default_factory=_new_key)
    content_key: str = Field(default_factory=_new_key)
    epoch: int = 1
    boots: int = 0
    """Keeps state revisions rising across restarts, whatever the clock does."""
    devices: dict[str, Device] = {}
    revoked: list[str] = []
    invitations: dict[str, Invitation] = {}

    @classmethod
    def read(cls, path: Path) -> "Keys":
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise PulseError(
                "failed",
                f"{path} is damaged or from a newer Pulse. Restore it, or move it away and pair again",
            ) from None

    def annotate(self, entries: Iterable[AuditEntry]) -> None:
        """An entry keeps the name that its device had then, which another device may have by now."""
        for entry in entries:
            if entry.device is None:
                continue
            if (device := self.devices.get(entry.device)) is None:
                entry.device_note = f"revoked, id {entry.device[:8]}"
            elif device.name != entry.by:
                entry.device_note = f"now {device.name}"


def _free_name(wanted: str, others: Iterable[Device]) -> str:
    taken = {name.casefold() for name in (*(device.name for device in others), DESK, PULSE, COMMAND_LINE)}
    numbered = (f"{wanted[: MAX_NAME - 4]} {number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name.casefold() not in taken)


class Keyring:
    def __init__(self, path: Path, launch: Launch) -> None:
        self._path = path
        self._launch = launch
        self.listeners: list[Callable[[], None]] = []
        self._writing, self._has_new_times = threading.Lock(), False
        self.keys = Keys.read(path)
        with self.changing() as keys:
            keys.boots += 1
            # A file from Pulse 0.1.0 has no addresses, and may have two devices of one name.
            devices = list(keys.devices.values())
            for index, device in enumerate(devices):
                device.addresses = device.addresses or [launch.first_address]
                device.name = _free_name(device.name, devices[:index])
        self.machine = crypto.signer_id(crypto.decode(self.keys.seed))

    @contextmanager
    def changing(self) -> Iterator[Keys]:
        """A change counts only once it is on disk."""
        keys = self.keys.model_copy(deep=True)
        yield keys
        with self._writing:
            self._write(keys)
            self.keys = keys
        for listener in self.listeners:
            listener()

    def _write(self, keys: Keys) -> None:
        try:
            atomic.write(self._path, keys.model_dump_json(indent=2).encode())
        except OSError as error:
            raise PulseError("failed", f"Pulse cannot write {self._path}: {error.strerror}") from None

    @property
    def paired(self) -> bool:
        return bool(self.current_devices)

    @property
    def current_devices(self) -> list[Device]:
        """Those that count as paired. One that knows only an earlier address could answer no card."""
        return [device for device in self.keys.devices.values() if self._is_current(device)]

    def _is_current(self, device: Device) -> bool:
        return self._launch.address in device.addresses or self._launch.relay_apart in device.addresses

    def _address_for(self, origin: str | None) -> str:
        """A device whose app comes from elsewhere needs only this machine's relay to stay where it is."""
        launch = self._launch
        return launch.address if origin in (None, launch.app_url) else launch.relay_apart or launch.address

    @property
    def name(self) -> str:
        return self.keys.name or HOST_NAME

    def rename_machine(self, name: str | None) -> None:
        with self.changing() as keys:
            keys.name = None if name is None else _checked_name(name)

    def sign(self, message: bytes) -> str:
        return crypto.sign(crypto.decode(self.keys.seed), message)

    def device(self, device_id: str) -> Device:
        if device := self.keys.devices.get(device_id):
            return device
        raise PulseError("revoked", "This device is not paired. Run `pulse pair` to pair it again")

    def update(self, device_id: str, **fields: object) -> None:
        """Does nothing if the device has been revoked meanwhile."""
        if device_id in self.keys.devices:
            with self.changing() as keys:
                keys.devices[device_id] = keys.devices[device_id].model_copy(update=fields)

    def channel_key(self, device: Device) -> bytes:
        secret = crypto.decode(self.keys.exchange_secret)
        return crypto.channel_key(secret, device.exchange_key, self.machine, device.id)

    def heard_from(self, device: Device, now: float) -> None:
        """It does not fail on a full disk, where a device must still deny and stop."""
        self._has_new_times |= device.seen_at is None or device.seen_at // 60 != now // 60
        device.seen_at = now
        if not self._is_current(device):
            device.addresses.append(self._address_for(device.origin))
            with suppress(PulseError):
                self.update(device.id)

    async def save_times(self) -> None:
        """A job of the scheduler's, so that no command waits for the disk to note when its device was seen."""

        def write() -> None:
            with self._writing, suppress(PulseError):
                self._write(self.keys)

        if self._has_new_times:
            self._has_new_times = False
            await asyncio.to_thread(write)

    def _check_listed(self, device_id: str) -> None:
        if device_id not in self.keys.devices:
            raise PulseError("not_found", "No device has that id. `pulse devices` lists them")

    def rename(self, device_id: str, given: str) -> None:
        self._check_listed(device_id)
        name, others = _checked_name(given), [d for d in self.keys.devices.values() if d.id != device_id]
        if _free_name(name, others) != name:
            raise PulseError("conflict", f"The name {name} is taken")
        self.update(device_id, name=name)

    def revoke(self, device_id: str) -> Device:
        self._check_listed(device_id)
        with self.changing() as keys:
            keys.revoked.append(device_id)
            keys.content_key = _new_key()
            keys.epoch += 1
            return keys.devices.pop(device_id)

    def invite(self, app_url: str, now: float, relay: str | None = None) -> str:
        secret = secrets.token_bytes(32)
        with self.changing() as keys:
            keys.invitations = {name: old for name, old in keys.invitations.items() if old.expires_at > now}
            keys.invitations[pairing.invitation_id(secret)] = Invitation(
                key=crypto.encode(pairing.invitation_key(secret)), expires_at=now + LINK_SECONDS
            )
        return pairing.link(app_url, self.machine, secret, relay)

    def pair(self, envelope: PairEnvelope, now: float) -> str:
        """Pairs the device and returns its sealed grant."""
        invitation = self.keys.invitations.get(envelope.invitation)
        if invitation is None or not 0 < invitation.expires_at - now <= LINK_SECONDS:
            raise PulseError("expired", f"This pairing link has expired. {_AGAIN}")
        key = crypto.decode(invitation.key)
        try:
            request = pairing.PairRequest.model_validate_json(
                crypto.unseal(key, envelope.body, envelope.bound_to(self.machine, "pair"))
            )
        except ValidationError as error:
            raise PulseError.invalid("The pairing request", error) from None
        known = self.keys.devices.get(request.device)
        repeated = (
            invitation.used_by == request.device and known and known.exchange_key == request.exchange_key
        )
        if not repeated:
            if invitation.used_by:
                raise PulseError("conflict", f"This pairing link has already been used. {_AGAIN}")
            if known or request.device in self.keys.revoked:
                raise PulseError("conflict", "A device needs new keys each time it pairs")
            device = Device(
                id=request.device,
                name=_free_name(_visible(request.name) or "Device", self.keys.devices.values()),
                exchange_key=request.exchange_key,
                paired_at=now,
                seen_at=now,
                addresses=[self._address_for(request.origin)],
                origin=request.origin,
            )
            self.channel_key(device)  # Refuses an unusable key while the link is still unspent.
            with self.changing() as keys:
                keys.invitations[envelope.invitation].used_by = device.id
                keys.devices[device.id] = device
        exchange_key = crypto.exchange_key(crypto.decode(self.keys.exchange_secret))
        grant = pairing.PairGrant(
            name=self.name,
            exchange_key=exchange_key,
            binding=self.sign(crypto.context("binding", exchange_key, request.device, request.exchange_key)),
            permit=self.sign(crypto.context("pass", self.machine, request.device)),
        )
        return crypto.seal(key, grant.model_dump_json().encode(), envelope.bound_to(self.machine, "grant"))
