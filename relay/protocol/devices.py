"""What is particular to one device: its name, its push subscription and its passkey."""

from typing import Annotated, Literal

from pydantic import Field

from relay.protocol.base import Key, Model

Base64 = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=20_000)]
MAX_NAME = 80


class Switches(Model):
    needs_you: bool = True
    finished: bool = True
    failed: bool = True


class Subscription(Model):
    endpoint: str = Field(max_length=2000)
    p256dh: Base64
    auth: Base64
    vapid_key: Key
    """The private P-256 scalar. A subscription is bound to one key, so the device gives it to each machine."""
    switches: Switches = Switches()


class DeviceStatus(Model):
    passkey: bool
    switches: Switches | None
    """Null without a subscription."""
    pushed_at: float | None
    """When the push service last accepted a push."""
    push_problem: str
    """Why the push service refused the latest push. Empty if it did not."""


class PairedDevice(DeviceStatus):
    id: str
    name: str
    """No two of a machine's devices have the same."""
    paired_at: float
    seen_at: float | None
    """When it last sent a command, as the app does whenever it connects. Null if that is not known."""
    earlier_address: str | None
    """Set if it knows the machine only by this address, which the machine has left. It does not count as paired."""


class Devices(Model):
    devices: list[PairedDevice]


class PushedCard(Model):
    id: str
    digest: str
    approvable: bool
    """The notification shows all of a call that is not destructive. Otherwise Approve must open the app."""
    sealed: str | None = None
    """The whole `Card`, packed, under the content key. Null if the push has no room for it."""


class Push(Model):
    """The payload of a Web Push message, which is encrypted to the browser."""

    machine: str
    kind: Literal["needs_you", "finished", "failed", "test"]
    title: str
    body: str
    tag: str
    session: str | None = None
    card: PushedCard | None = None
    pending: int
    """How many of this machine's cards, dialogs and blocked sessions wait, for the app's badge."""
    now: float


class Challenge(Model):
    """For `navigator.credentials`, with user verification required. Valid once, for two minutes."""

    challenge: str
    rp_id: str
    credential: str | None
    """The id of the device's passkey."""


class Assertion(Model):
    challenge: Base64
    client_data: Base64
    authenticator_data: Base64
    signature: Base64


class Attestation(Model):
    challenge: Base64
    credential: Base64
    client_data: Base64
    attestation_object: Base64
