"""WebAuthn, checked here on the laptop. A challenge stands for one exact command from one device."""

import secrets
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import urlsplit

from observer.devices.keyring import Device, Keyring, Passkey
from observer.system.text import content_hash
from relay.protocol import crypto
from relay.protocol.commands import BaseCommand, BeginPasskey
from relay.protocol.devices import Assertion, Attestation, Challenge
from relay.protocol.errors import PulseError

CHALLENGE_SECONDS = 120
UNLOCK_SECONDS = 180
MAX_CHALLENGES = 200

# What one check unlocks, and in which session.
Scope = tuple[Literal["terminal", "files"], str]


def _subject(device: Device, command: BaseCommand) -> str:
    return content_hash(device.id, command.model_dump(exclude_unset=True))


class Passkeys:
    def __init__(self, keyring: Keyring, app_url: str, clock: Callable[[], float]) -> None:
        self._keyring = keyring
        self._clock = clock
        self._app_url = app_url
        self._challenges: dict[str, tuple[str, float]] = {}
        self._unlocked: dict[tuple[str, Scope], float] = {}

    def _origin(self, device: Device) -> str:
        # A passkey needs a name, and the loopback address has one.
        return (device.origin or self._app_url).replace("//127.0.0.1", "//localhost")

    def _rp_id(self, device: Device) -> str:
        return urlsplit(self._origin(device)).hostname or ""

    def challenge(self, device: Device, command: BaseCommand) -> Challenge:
        challenge = secrets.token_urlsafe(32)
        self._challenges = dict(list(self._challenges.items())[-MAX_CHALLENGES:])
        self._challenges[challenge] = (_subject(device, command), self._clock())
        credential = device.passkey.credential if device.passkey else None
        return Challenge(challenge=challenge, rp_id=self._rp_id(device), credential=credential)

    def _spend(self, challenge: str, device: Device, command: BaseCommand) -> dict[str, Any]:
        """Returns what the browser must have signed."""
        subject, made_at = self._challenges.pop(challenge, (None, 0))
        if subject is None or not 0 <= self._clock() - made_at <= CHALLENGE_SECONDS:
            raise PulseError("expired", "That passkey check has expired. Try again")
        if subject != _subject(device, command):
            raise PulseError("forbidden", "That passkey check was made for something else")
        return {
            "expected_challenge": crypto.decode(challenge),
            "expected_rp_id": self._rp_id(device),
            "expected_origin": self._origin(device),
            "require_user_verification": True,
        }

    def add(self, device: Device, given: Attestation) -> None:
        import webauthn

        expected = self._spend(given.challenge, device, BeginPasskey(type="begin_passkey"))
        response = {"clientDataJSON": given.client_data, "attestationObject": given.attestation_object}
        try:
            made = webauthn.verify_registration_response(
                credential=_credential(given.credential, response), **expected
            )
        except (webauthn.helpers.exceptions.WebAuthnException, ValueError) as error:
            raise PulseError("forbidden", f"The passkey was not accepted: {error}") from None
        passkey = Passkey(
            credential=crypto.encode(made.credential_id),
            public_key=crypto.encode(made.credential_public_key),
            sign_count=made.sign_count,
        )
        self._keyring.update(device.id, passkey=passkey)

    def verify(self, device: Device, command: BaseCommand, given: Assertion) -> None:
        import webauthn

        expected, passkey = self._spend(given.challenge, device, command), device.passkey
        if passkey is None:
            raise PulseError("invalid", "This device has no passkey")
        response = {
            "clientDataJSON": given.client_data,
            "authenticatorData": given.authenticator_data,
            "signature": given.signature,
        }
        try:
            checked = webauthn.verify_authentication_response(
                credential=_credential(passkey.credential, response),
                credential_public_key=crypto.decode(passkey.public_key),
                credential_current_sign_count=passkey.sign_count,
                **expected,
            )
        except (webauthn.helpers.exceptions.WebAuthnException, ValueError) as error:
            raise PulseError("forbidden", f"The passkey check failed: {error}") from None
        if checked.new_sign_count != passkey.sign_count:
            self._keyring.update(
                device.id, passkey=passkey.model_copy(update={"sign_count": checked.new_sign_count})
            )

    def unlock(self, device: Device, scope: Scope) -> None:
        self._unlocked[device.id, scope] = self._clock()

    def is_unlocked(self, device: Device, scope: Scope) -> bool:
        return 0 <= self._clock() - self._unlocked.get((device.id, scope), 0) <= UNLOCK_SECONDS


def _credential(name: str, response: dict[str, str]) -> dict[str, Any]:
    return {"id": name, "rawId": name, "type": "public-key", "response": response}
