"""The machine's keys, its paired devices and pairing. The keys have their own file, so they outlive the journal."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from observer.system import atomic
from relay.protocol import crypto, pairing
from relay.protocol.devices import Subscription
from relay.protocol.envelopes import PairEnvelope
from relay.protocol.errors import PulseError

LINK_SECONDS = 600
_AGAIN = "Run `pulse pair` for a new one"


def _new_key() -> str:
    return crypto.encode(secrets.token_bytes(32))


class Passkey(BaseModel):
    credential: str
    public_key: str
    sign_count: int


class Device(BaseModel):
    id: str
    name: str
    exchange_key: str
    paired_at: float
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
    seed: str = Field(default_factory=_new_key)
    exchange_secret: str = Field(default_factory=_new_key)
    content_key: str = Field(default_factory=_new_key)
    epoch: int = 1
    boots: int = 0
    """Keeps state revisions rising across restarts, whatever the clock does."""
    devices: dict[str, Device] = {}
    revoked: list[str] = []
    invitations: dict[str, Invitation] = {}


class Keyring:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.listeners: list[Callable[[], None]] = []
        try:
            self.keys = Keys.model_validate_json(path.read_bytes()) if path.exists() else Keys()
        except ValidationError:
            raise PulseError(
                "failed",
                f"{path} is damaged or from a newer Pulse. Restore it, or move it away and pair again",
            ) from None
        with self.changing() as keys:
            keys.boots += 1
        self.machine = crypto.signer_id(crypto.decode(self.keys.seed))

    @contextmanager
    def changing(self) -> Iterator[Keys]:
        """A change counts only once it is on disk."""
        keys = self.keys.model_copy(deep=True)
        yield keys
        try:
            atomic.write(self._path, keys.model_dump_json(indent=2).encode())
        except OSError as error:
            raise PulseError("failed", f"Pulse cannot write {self._path}: {error.strerror}") from None
        self.keys = keys
        for listener in self.listeners:
            listener()

    @property
    def paired(self) -> bool:
        return bool(self.keys.devices)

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

    def revoke(self, device_id: str) -> Device:
        if device_id not in self.keys.devices:
            raise PulseError("not_found", "No device has that id. `pulse devices` lists them")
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

    def pair(self, envelope: PairEnvelope, machine_name: str, now: float) -> str:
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
            name = "".join(filter(str.isprintable, request.name))
            device = Device(id=request.device, name=name, exchange_key=request.exchange_key, paired_at=now)
            device.origin = request.origin
            self.channel_key(device)  # Refuses an unusable key while the link is still unspent.
            with self.changing() as keys:
                keys.invitations[envelope.invitation].used_by = device.id
                keys.devices[device.id] = device
        exchange_key = crypto.exchange_key(crypto.decode(self.keys.exchange_secret))
        grant = pairing.PairGrant(
            name=machine_name,
            exchange_key=exchange_key,
            binding=self.sign(crypto.context("binding", exchange_key, request.device, request.exchange_key)),
            permit=self.sign(crypto.context("pass", self.machine, request.device)),
        )
        return crypto.seal(key, grant.model_dump_json().encode(), envelope.bound_to(self.machine, "grant"))
