"""The pairing link, and the two sealed messages that follow it."""

from urllib.parse import quote

from pydantic import Field

from relay.protocol.base import Key, Model, Signature
from relay.protocol.crypto import VERSION, context, derive, encode


class PairRequest(Model):
    device: Key
    exchange_key: Key
    name: str = Field(min_length=1, max_length=80)
    origin: str | None = Field(default=None, pattern=r"^https?://[A-Za-z0-9_.:\[\]-]+$", max_length=300)
    """Of the app on the device, which another machine may have served. Its passkey belongs to that origin."""


class PairGrant(Model):
    name: str
    """The machine's name."""
    exchange_key: Key
    """The machine's public exchange key."""
    binding: Signature
    """The machine's signature of `binding(its exchange key, device, the device's exchange key)`."""
    permit: Signature


def link(app_url: str, machine: str, secret: bytes, relay: str | None = None) -> str:
    """`relay` is for a relay that is not at the app's address."""
    query = f"?relay={quote(relay, safe=':/')}" if relay else ""
    return f"{app_url.rstrip('/')}/{query}#pair={VERSION}.{machine}.{encode(secret)}"


def invitation_id(secret: bytes) -> str:
    return encode(derive(secret, context("invitation")))


def invitation_key(secret: bytes) -> bytes:
    return derive(secret, context("pairing"))
