"""A device that speaks the protocol directly, written from docs/API.md."""

import asyncio
import json
import secrets
import time
import uuid
import zlib

import socketio
from yarl import URL

from relay.protocol import crypto, packing, pairing
from relay.protocol.envelopes import BatchEnvelope, CommandEnvelope, PairEnvelope, StateEnvelope
from relay.protocol.errors import PulseError
from support.peers import authorization
from support.waiting import until

EVENTS = {"decide": "approve", "start": "new_task", "send": "new_task", "stop": "emergency_stop"}


async def open_socket(url, auth, **options):
    """`auth` takes the challenge. A refusal raises its problem."""
    sio = socketio.AsyncClient(reconnection=False, handle_sigint=False)
    refusals = []
    sio.on("connect_error", refusals.append)
    try:
        await sio.connect(
            url,
            auth=lambda: auth(crypto.context("connect", sio.eio.sid)),
            transports=["websocket"],
            wait_timeout=20,
            **options,
        )
    except asyncio.CancelledError:
        if sio.eio.http:
            await sio.eio.http.close()
        raise
    except socketio.exceptions.ConnectionError as error:
        await sio.eio.disconnect(abort=True)
        if sio.eio.http:
            await sio.eio.http.close()
        said = [refusal["data"] for refusal in refusals if isinstance(refusal, dict) and "data" in refusal]
        raise PulseError(**said[0]) if said else PulseError("offline", str(error)) from None
    return sio


def body_of(answer):
    if "error" in answer:
        raise PulseError(**answer["error"])
    return answer["body"]


def unpack(plain):
    if plain[0] != 1:
        return plain
    _, texts, deflated = plain.split(b"\1", 2)
    first, *rest = zlib.decompressobj(-15, packing.DICTIONARY.encode()).decompress(deflated).split(b"\0")
    return first + b"".join(b'"%s"%s' % pair for pair in zip(texts.split(b"\0"), rest, strict=False))


class Phone:
    def __init__(self, name="Test phone", *, packed=False):
        self.name = name
        self._asks = {"packed": True} if packed else {}
        self.seed, self.exchange_secret = secrets.token_bytes(32), secrets.token_bytes(32)
        self.id = crypto.signer_id(self.seed)
        self.sio = None
        self.keys, self.states, self.events, self.replays = {}, {}, {}, []
        self.clock_offset = 0

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.disconnect()

    async def pair(self, link, url=None):
        address, _, fragment = link.partition("#pair=")
        _, self.machine, secret = fragment.split(".")
        self.url, secret = url or URL(address).query.get("relay", address.rstrip("/")), crypto.decode(secret)
        key, own = pairing.invitation_key(secret), crypto.exchange_key(self.exchange_secret)
        envelope = PairEnvelope(invitation=pairing.invitation_id(secret))
        request = pairing.PairRequest(device=self.id, exchange_key=own, name=self.name)
        envelope.body = crypto.seal(
            key, request.model_dump_json().encode(), envelope.bound_to(self.machine, "pair")
        )
        sio = await open_socket(self.url, lambda _: {"role": "pairing", "machine": self.machine})
        try:
            sealed = body_of(await sio.call("commander:pair", envelope.model_dump()))
        finally:
            await sio.disconnect()
        grant = json.loads(crypto.unseal(key, sealed, envelope.bound_to(self.machine, "grant")))
        binding = crypto.context("binding", grant["exchange_key"], self.id, own)
        assert crypto.is_signed(self.machine, binding, grant["binding"])
        self.permit = grant["permit"]
        self.channel = crypto.channel_key(self.exchange_secret, grant["exchange_key"], self.machine, self.id)
        return self

    def credentials(self, challenge):
        proof = crypto.sign(self.seed, challenge)
        return {
            "role": "device",
            "machine": self.machine,
            "device": self.id,
            "permit": self.permit,
            "proof": proof,
            **self._asks,
        }

    async def connect(self, cursors=None):
        await self.disconnect()
        self.sio = await open_socket(self.url, self.credentials)
        self.sio.on("session:state", self._take_states)
        self.sio.on("approval:request", self._take_states)
        self.sio.on("conversation:message", self._take_batches)
        self.sio.on("session:replay", self.replays.append)
        welcome = await self.command("hello")
        self.keys[welcome["epoch"]] = crypto.decode(welcome["content_key"])
        await self.join(cursors)
        return self

    async def reconnect(self, cursors=None):
        async def connected():
            try:
                return await self.connect(cursors)
            except PulseError:
                return None

        await until(connected)

    async def join(self, cursors=None):
        return await self.sio.call("commander:connect", {"cursors": cursors or {}})

    async def disconnect(self):
        if self.sio:
            await self.sio.disconnect()
            self.sio = None

    async def drop(self):
        """Gives up on a link that may be dead, without waiting for the other end."""
        sio, self.sio = self.sio, None
        if sio:
            for task in filter(None, (sio.eio.read_loop_task, sio.eio.write_loop_task)):
                task.cancel()
            if sio.eio.http:
                await sio.eio.http.close()

    def _open(self, envelope):
        return self._read(self.keys[envelope.epoch], envelope.body, envelope.bound_to(self.machine))

    def _read(self, key, body, bound_to):
        plain = crypto.unseal(key, body, bound_to)
        return json.loads(unpack(plain) if self._asks else plain)

    def _take_states(self, frame):
        for state in map(StateEnvelope.model_validate, frame):
            if state.epoch in self.keys and state.rev > self.states.get((state.kind, state.key), (0,))[0]:
                self.states[state.kind, state.key] = (state.rev, self._open(state))

    def _take_batches(self, frame):
        for batch in map(BatchEnvelope.model_validate, frame):
            if batch.epoch in self.keys:
                self.events.setdefault(batch.session, []).extend(self._open(batch))

    def state(self, kind, key="machine"):
        return self.states.get((kind, key), (0, None))[1]

    def cards(self):
        listed = [self.state("card", name) for name in (self.state("machine") or {"cards": []})["cards"]]
        return [card for card in listed if card and card["status"] == "pending"]

    async def card(self):
        return (await until(self.cards))[0]

    async def outcome(self, card):
        await until(lambda: self.state("card", card["id"])["status"] not in ("pending", "sent"))
        return self.state("card", card["id"])

    def seal(self, kind, *, age=0, assertion=None, **fields):
        envelope = CommandEnvelope(device=self.id, id=uuid.uuid4().hex, kind=kind)
        request = {"at": time.time() + self.clock_offset - age, "command": {"type": kind, **fields}}
        request |= self._asks
        request["assertion"] = assertion
        bound_to = envelope.bound_to(self.machine, "command")
        envelope.body = crypto.seal(self.channel, json.dumps(request).encode(), bound_to)
        return envelope

    def open_reply(self, envelope, answer):
        reply = self._read(self.channel, body_of(answer), envelope.bound_to(self.machine, "reply"))
        self.clock_offset = reply["now"] - time.time()
        return reply

    async def send(self, envelope, timeout=60):
        event = f"commander:{EVENTS.get(envelope.kind, 'command')}"
        return self.open_reply(envelope, await self.sio.call(event, envelope.model_dump(), timeout=timeout))

    async def request(self, http, route, envelope, raw=None):
        """Through one of the relay's REST routes. Returns the status and the answer."""
        method, path = route.split()
        headers = authorization(self.credentials(crypto.context("request", envelope.body)))
        body = envelope.model_dump_json() if raw is None else raw
        if method == "GET":
            headers["Pulse-Command"], body = body, None
        async with http.request(method, self.url + path, headers=headers, data=body) as response:
            return response.status, await response.json()

    async def command(self, kind, **fields):
        reply = await self.send(self.seal(kind, **fields))
        if reply["error"]:
            raise PulseError(**reply["error"])
        return reply["result"]

    def decision(self, card, approve, **more):
        return {
            "session": card["session"],
            "card": card["id"],
            "digest": card["digest"],
            "approve": approve,
            **more,
        }

    async def decide(self, card, approve, **more):
        return await self.command("decide", **self.decision(card, approve, **more))
