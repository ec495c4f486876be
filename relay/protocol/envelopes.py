"""All that the relay can see: credentials, and routing fields around sealed bodies."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from relay.protocol.base import Id, Key, Model, Signature
from relay.protocol.crypto import VERSION, context

# Socket.IO closes the link on a larger frame.
MAX_FRAME = 1_000_000
# Sealed bodies stay well under it, so that a sender just past the limit gets an error and keeps its link.
MAX_BODY = 700_000
# The most that an envelope's JSON adds to its body.
_ROUTING_BYTES = 300

T = TypeVar("T")

Body = Annotated[str, Field(max_length=MAX_BODY)]
StateKind = Literal["machine", "session", "card", "screen"]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Revisions = Annotated[list[Count], Field(max_length=10_000)]


class MachineAuth(Model):
    role: Literal["machine"] = "machine"
    machine: Key
    token: str = Field(max_length=512)
    proof: Signature
    """The machine's signature of `connect(Engine.IO session id)`."""


class DeviceAuth(Model):
    role: Literal["device"] = "device"
    machine: Key
    device: Key
    permit: Signature
    """The device's certificate: the machine's signature of `pass(machine, device)`."""
    proof: Signature
    """The device's signature of `connect(Engine.IO session id)`, or over REST of `request(body)`."""
    listens: bool = True
    """False for a socket that only sends commands. It gets no state and no presence."""
    packed: bool = False
    """Wherever an envelope has a packed body, this socket gets that as its `body`."""


class PairingAuth(Model):
    """May only send `commander:pair`, to a machine that is online."""

    role: Literal["pairing"] = "pairing"
    machine: Key


Auth = Annotated[MachineAuth | DeviceAuth | PairingAuth, Field(discriminator="role")]


class Envelope(Model):
    v: Literal[1] = VERSION
    body: Body = ""


class Broadcast(Envelope):
    """For all of a machine's devices."""

    packed: Body | None = Field(default=None, exclude_if=lambda body: body is None)
    """From the observer only: the body once more, packed. The relay gives each device one of the two."""


class StateEnvelope(Broadcast):
    """The latest state of one thing, under the content key. A higher `rev` replaces a lower one."""

    kind: StateKind
    key: Id
    rev: Count
    epoch: Count
    """Which content key sealed it."""
    keep: bool = True
    """False tells the relay to pass it on and forget the thing. The body is then its last state, or `null`."""

    def bound_to(self, machine: str) -> bytes:
        return context("state", machine, self.kind, self.key, self.rev, self.epoch, int(self.keep))


class BatchEnvelope(Broadcast):
    """A session's events `first` to `last` as a JSON list, under the content key."""

    session: Id
    first: Count
    last: Count
    epoch: Count

    def bound_to(self, machine: str) -> bytes:
        return context("events", machine, self.session, self.first, self.last, self.epoch)


class CommandEnvelope(Envelope):
    """A `Request`, under the channel key. The answer is `{"body": sealed Reply}` or `{"error": Problem}`."""

    device: Key
    id: Id
    kind: Id
    """The command's `type`."""

    def bound_to(self, machine: str, purpose: Literal["command", "reply"]) -> bytes:
        return context(purpose, machine, self.device, self.id, self.kind)


class SocketEnvelope(CommandEnvelope):
    """A command on a socket."""

    at_most: Count | None = None
    """A longer answer is refused as `too_large`, although the command has run. So it is only for reads."""


class HelloEnvelope(CommandEnvelope):
    """`POST /api/hello`. The answer also has `states`."""

    held: Revisions = []
    """As in `Join`."""


class RoutedCommand(Model):
    envelope: CommandEnvelope
    target: Id | None = None
    """The id in the REST path. The observer refuses a command that is about something else."""


class PairEnvelope(Envelope):
    """A `PairRequest`, under a key derived from the link's secret. The answer's body is a `PairGrant`."""

    body: str = Field(default="", max_length=2000)
    invitation: Key
    """Derived from the secret: it names the link without revealing it."""

    def bound_to(self, machine: str, purpose: Literal["pair", "grant"]) -> bytes:
        return context(purpose, machine, self.invitation)


class Register(Model):
    """`observer:register`. The relay forgets the machine's state, and the observer announces it afresh."""

    revoked: list[Key] = Field(default=[], max_length=10_000)


class Join(Model):
    """`commander:connect`. Replaces the set of sessions whose events the device receives."""

    cursors: dict[Id, Count] = Field(default={}, max_length=64)
    """The last `seq` that the device holds of each."""
    state: bool = True
    """Also send every state envelope that the relay holds."""
    held: Revisions = []
    """Except those with these `rev`s, which the device has already."""


class Replay(Model):
    """`session:replay`, sent after the held batches of one session."""

    session: Id
    gap: bool
    """Events after the cursor may be missing: page `history` from the laptop."""


class Presence(Model):
    """`machine:presence`, and the answer to `commander:connect`."""

    online: bool
    silent_for: float
    """Seconds since the relay last heard from the machine."""


def pack(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Splits items, in order, into lists that each fit one frame."""
    frame: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if frame and total + size > MAX_BODY:
            yield frame
            frame, total = [], 0
        frame.append(item)
        total += size
    if frame:
        yield frame


def frames(envelopes: Iterable[Broadcast]) -> Iterator[list[dict[str, Any]]]:
    """Groups envelopes into lists that each fit one frame, ready for Socket.IO to send."""
    for frame in pack(envelopes, lambda each: len(each.body) + len(each.packed or "") + _ROUTING_BYTES):
        yield [envelope.model_dump() for envelope in frame]
