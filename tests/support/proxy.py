"""A loopback TCP proxy that can record its traffic, be slow, and fail in the ways that a mobile network does."""

import asyncio
import contextlib
import itertools
import math
from dataclasses import dataclass

PACKET_BYTES = 1460
BOOKED_SECONDS = 0.03


@dataclass(eq=False)
class _Connection:
    writers: list[asyncio.StreamWriter]
    is_silent: bool
    """A silent connection drops its data, and tells neither side when the other closes."""


class _Line:
    """One direction of the link. Its connections take turns, a packet at a time."""

    def __init__(self):
        self.bytes = 0
        self._free_at = 0.0

    async def carry(self, size, bytes_per_second):
        """Returns when the packet will have left, on the loop's clock."""
        self.bytes += size
        now = asyncio.get_running_loop().time()
        leaves_at = self._free_at = max(self._free_at, now) + size / bytes_per_second
        # Booking a little ahead keeps the line full although timers fire late.
        if leaves_at - now > BOOKED_SECONDS:
            await asyncio.sleep(leaves_at - now - BOOKED_SECONDS)
        return leaves_at


class Proxy:
    """`round_trip`, in seconds, and `bytes_per_second` may be set at any time. A new connection costs a round trip."""

    def __init__(self, target_port, *, record=False):
        self.round_trip, self.bytes_per_second = 0.0, math.inf
        self.up, self.down = _Line(), _Line()
        self._target_port = target_port
        self._record = record
        self._streams = []
        self._connections = []
        self._is_silent = False
        self._drops_replies = False
        self._flowing = asyncio.Event()
        self._flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self._flowing.set()
        self.reset()

    def reset(self):
        """Aborts every open connection, which both sides notice at once."""
        for connection in self._connections:
            for writer in connection.writers:
                writer.transport.abort()
        self._connections.clear()

    def stall(self, seconds=1.5):
        """Delays all data, and loses none."""
        self._flowing.clear()
        asyncio.get_running_loop().call_later(seconds, self._flowing.set)

    def leave_half_open(self):
        """Silences the open connections for good. New connections work."""
        for connection in self._connections:
            connection.is_silent = True

    def go_silent(self):
        """Silences the open connections for good, and those made before `restore` too."""
        self._is_silent = True
        self.leave_half_open()

    def drop_replies(self):
        """Until `restore`, the target gets what clients send, but they get nothing back."""
        self._drops_replies = True

    def restore(self):
        """Ends an outage for new connections. Those that lived through it have lost data, and stay silent."""
        self.leave_half_open()
        self._is_silent = self._drops_replies = False

    async def _serve(self, from_client, to_client):
        connection = _Connection([to_client], self._is_silent)
        self._connections.append(connection)
        # asyncio logs an error for a connection handler that ends by cancellation.
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(self.round_trip)
            from_target, to_target = await asyncio.open_connection("127.0.0.1", self._target_port)
            connection.writers.append(to_target)
            await asyncio.gather(
                self._forward(from_client, to_target, connection),
                self._forward(from_target, to_client, connection, is_reply=True),
            )
        if not connection.is_silent:
            to_client.close()

    async def _forward(self, reader, writer, connection, is_reply=False):
        self._streams.append(stream := bytearray())
        line, in_flight = self.down if is_reply else self.up, asyncio.Queue()

        async def take():
            with contextlib.suppress(OSError):
                while data := await reader.read(65536 if self.bytes_per_second == math.inf else PACKET_BYTES):
                    if self._record:
                        stream.extend(data)
                    await self._flowing.wait()
                    if not connection.is_silent and not (is_reply and self._drops_replies):
                        leaves_at = await line.carry(len(data), self.bytes_per_second)
                        in_flight.put_nowait((leaves_at + self.round_trip / 2, data))
            in_flight.put_nowait(None)

        async def deliver():
            while packet := await in_flight.get():
                await asyncio.sleep(packet[0] - asyncio.get_running_loop().time())
                if not writer.is_closing():
                    writer.write(packet[1])

        await asyncio.gather(take(), deliver())
        if not connection.is_silent:
            writer.close()

    def recording(self):
        """HTTP as it is, and WebSocket frames unmasked."""
        parts = []
        for stream in self._streams:
            upgrade = stream.lower().find(b"\r\nupgrade: websocket\r\n")
            frames_start = stream.index(b"\r\n\r\n", upgrade) + 4 if upgrade >= 0 else len(stream)
            parts += [stream[:frames_start], *_payloads(stream[frames_start:])]
        return b"".join(parts)


def _payloads(frames):
    at = 0
    while at + 2 <= len(frames):
        assert not frames[at] & 0x40, "A compressed frame would hide its text from the recording"
        is_masked, length = divmod(frames[at + 1], 128)
        at += 2
        if width := {126: 2, 127: 8}.get(length):
            length, at = int.from_bytes(frames[at : at + width]), at + width
        mask = frames[at : at + 4] if is_masked else b"\0"
        at += 4 * is_masked
        yield bytes(byte ^ key for byte, key in zip(frames[at : at + length], itertools.cycle(mask)))
        at += length
