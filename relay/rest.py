"""The REST side: the same sealed commands, for clients without a socket."""

import asyncio
import json
from functools import partial
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from relay import auth, limits
from relay.command_proxy import CommandProxy
from relay.protocol import crypto
from relay.protocol.envelopes import (
    MAX_FRAME,
    CommandEnvelope,
    DeviceAuth,
    HelloEnvelope,
    PairEnvelope,
    PairingAuth,
    RoutedCommand,
)
from relay.protocol.errors import PulseError
from relay.protocol.routes import ROUTES
from relay.registry import Registry, without_held
from relay.transport import packets

# The socket brings the rest, and would bring again whatever is still on its way.
HELLO_STATE_BYTES = 40_000
PAIRING_BYTES = 4000

E = TypeVar("E", bound=CommandEnvelope)


def add_routes(app: web.Application, commands: CommandProxy, registry: Registry) -> None:
    app.router.add_post("/api/pair", partial(_pair, commands))
    app.router.add_post("/api/hello", partial(_hello, commands, registry))
    for method, path, kind, _ in ROUTES:
        app.router.add_route(method, path, _handler(commands, kind))


def _credentials(request: web.Request) -> DeviceAuth:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    try:
        if scheme != "Pulse":
            raise ValueError(scheme)
        machine, device, permit, proof = value.split(".")
        return DeviceAuth(machine=machine, device=device, permit=permit, proof=proof)
    except ValueError:
        raise PulseError("unauthorized", "Send `Authorization: Pulse MACHINE.DEVICE.PERMIT.PROOF`") from None


async def _read(request: web.Request) -> bytes:
    if request.method == "GET":
        return request.headers.get("Pulse-Command", "").encode(errors="replace")
    try:
        async with asyncio.timeout(limits.ANSWER_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise PulseError("too_large", f"A request is limited to {MAX_FRAME:,} bytes") from None
    except (OSError, web.RequestPayloadError):
        raise PulseError("invalid", "The request body is incomplete") from None


async def _authenticated(
    commands: CommandProxy, request: web.Request, kind: str, shape: type[E]
) -> tuple[DeviceAuth, E, RoutedCommand]:
    peer = _credentials(request)
    # The proof covers the body, so the permit is checked first: only a paired device gets its body read.
    auth.check_permit(peer)
    await commands.status(peer.machine, peer.device)
    with commands.reserve(peer.machine, peer.device, min(request.content_length or MAX_FRAME, MAX_FRAME)):
        raw = await _read(request)
    try:
        envelope = shape.model_validate_json(raw)
        routed = RoutedCommand(envelope=envelope, target=request.match_info.get("id"))
    except ValidationError as error:
        raise PulseError.invalid("The envelope", error) from None
    auth.check_proof(peer, crypto.context("request", envelope.body))
    if envelope.kind != kind:
        raise PulseError("invalid", f"This route takes a `{kind}` command")
    return peer, envelope, routed


def _handler(commands: CommandProxy, kind: str) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        peer, _, routed = await _authenticated(commands, request, kind, CommandEnvelope)
        return web.json_response(await commands.command(peer, routed))

    return handle


async def _hello(commands: CommandProxy, registry: Registry, request: web.Request) -> web.StreamResponse:
    """The content key and the state in one round trip, while the device's socket is still connecting."""
    peer, envelope, routed = await _authenticated(commands, request, "hello", HelloEnvelope)
    answer = await commands.command(peer, routed)
    missing = without_held(await registry.states(peer.machine), envelope.held)
    states: list[Any] = []
    room = HELLO_STATE_BYTES
    # By name, cards come first, then the machine's index, then sessions.
    for state in sorted(each for each in missing if not each.name.startswith("screen/")):
        text = packets.with_one_body(state.json.decode(), packed=True)
        if len(text) <= room:
            room -= len(text)
            states.append(json.loads(text))
    return web.json_response({**answer, "states": states})


async def _pair(commands: CommandProxy, request: web.Request) -> web.StreamResponse:
    if not 0 < (request.content_length or 0) <= PAIRING_BYTES:
        raise PulseError("invalid", f"A pairing request needs a Content-Length of at most {PAIRING_BYTES:,}")
    try:
        machine = PairingAuth(machine=request.query.get("machine", "")).machine
        envelope = PairEnvelope.model_validate_json(await _read(request))
    except ValidationError as error:
        raise PulseError.invalid("The pairing request", error) from None
    return web.json_response(await commands.pair(machine, envelope))
