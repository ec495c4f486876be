"""Who may talk to the relay. No answer here depends on the caller's address, which a tunnel disguises."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from relay.protocol import crypto
from relay.protocol.envelopes import DeviceAuth, MachineAuth
from relay.protocol.errors import PulseError


def check_machine(auth: MachineAuth, token: str, challenge: bytes) -> None:
    if not hmac.compare_digest(auth.token.encode(), token.encode()):
        raise PulseError("unauthorized", "Wrong token: SIDECAR_AUTH_TOKEN must equal the relay's AUTH_TOKEN")
    if not crypto.is_signed(auth.machine, challenge, auth.proof):
        raise PulseError("unauthorized", "The machine's signature is not valid")


def check_permit(auth: DeviceAuth) -> None:
    if not crypto.is_signed(auth.machine, crypto.context("pass", auth.machine, auth.device), auth.permit):
        raise PulseError("unauthorized", "This device is not paired with that machine")


def check_proof(auth: DeviceAuth, challenge: bytes) -> None:
    if not crypto.is_signed(auth.device, challenge, auth.proof):
        raise PulseError("unauthorized", "The device's signature is not valid")


def check_host(host: str, known_origins: list[str]) -> None:
    """Refuses names that someone else's DNS could point at this relay."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError as error:
        raise PulseError("invalid", "The Host header is malformed") from error
    known_names = ["localhost", *(urlsplit(url).hostname for url in known_origins)]
    if name not in known_names and not _is_address(name):
        raise PulseError("forbidden", "Unknown host name: set PUBLIC_URL, or run `pulse up --public-url URL`")


def is_known_origin(origin: str, host: str, known_origins: list[str]) -> bool:
    return origin in (*known_origins, f"http://{host}", f"https://{host}")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
