"""The part of Socket.IO's packet format that Pulse uses: one namespace, JSON, no attachments."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json, to_json
from socketio import packet

from relay import limits
from relay.protocol.envelopes import pack

# What an unreadable event turns into, with the cause as its data, so that its sender gets an answer.
UNREADABLE = "unreadable"

# Engine.IO's close and pong, and its message around Socket.IO's connect, disconnect, event and ack.
SUPPORTED = re.compile(r"(?:1|3|40|41)\Z|40\{|4[23][0-9]{0,15}\[")
_HEAD = re.compile(r"([0-3])([0-9]*)")
_BOTH_BODIES = re.compile(r'"body":"([\w-]*)","packed":"([\w-]*)"', re.ASCII)


def _parse(text: str) -> Any:
    if len(text) > 2 * limits.FRAME_VALUES and text.count(",") > limits.FRAME_VALUES:
        raise ValueError(f"it holds more than {limits.FRAME_VALUES:,} values")
    # The parser refuses to nest deeper than 200 levels.
    return from_json(text, allow_inf_nan=False, cache_strings="keys")


class Packet(packet.Packet):  # type: ignore[misc]
    """An event whose data is a `str` carries JSON that is already serialized."""

    uses_binary_events = False
    packet_type: int
    id: int | None
    data: Any

    def encode(self) -> str:
        head = f"{self.packet_type}{'' if self.id is None else self.id}"
        match self.data:
            case None:
                return head
            case [str(event), str(json)] if self.packet_type == packet.EVENT:
                return f'{head}["{event}",{json}]'
            case _:
                return head + to_json(self.data).decode()

    def decode(self, text: str) -> None:
        head = _HEAD.match(text)
        assert head, "PeerSocket.wait passes on only what matches SUPPORTED"
        self.packet_type, self.id = int(head[1]), int(head[2]) if head[2] else None
        if head.end() == len(text):
            return
        try:
            self.data = _parse(text[head.end() :])
            if self.packet_type == packet.EVENT and not (self.data and isinstance(self.data[0], str)):
                raise ValueError("it names no event")
        except ValueError as error:
            self.data = [UNREADABLE, str(error)]


def with_one_body(frame: str, packed: bool) -> str:
    """Picks from each envelope that has two. Done on the way out, so that one frame is stored and routed for all."""
    if '"packed"' not in frame:
        return frame
    return _BOTH_BODIES.sub(r'"body":"\2"' if packed else r'"body":"\1"', frame)


def json_lists(envelopes: Iterable[bytes]) -> Iterator[str]:
    """Joins serialized envelopes into JSON lists that each fit one frame."""
    return (f"[{b','.join(group).decode()}]" for group in pack(envelopes, len))
