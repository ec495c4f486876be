"""Holds what a client fetches in chunks, so that it is read once, and every chunk is of the same version."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from observer.commands.dispatch import Sender
from relay.protocol import commands

Content = TypeVar("Content", str, bytes)

# A download that pauses for longer, or is crowded out, reads its content again.
IDLE_SECONDS = 15
MAX_DOWNLOADS = 4


class Downloads(Generic[Content]):
    def __init__(self, chunk_size: int) -> None:
        self._chunk_size = chunk_size
        self._held: dict[object, tuple[Content, asyncio.TimerHandle]] = {}

    def _drop(self, key: object) -> Content:
        content, expiry = self._held.pop(key)
        expiry.cancel()
        return content

    async def content(
        self,
        command: commands.ReadBlob | commands.ReadFile | commands.ReadImage,
        sender: Sender,
        read: Callable[[], Awaitable[Content]],
    ) -> Content:
        """The whole of it. `read` also decides whether it may be seen, so only the same request gets it again."""
        key = (sender.device, command.model_dump_json(exclude={"offset"}))
        content = self._held[key][0] if command.offset and key in self._held else await read()
        if key in self._held:
            self._drop(key)
        if command.offset + self._chunk_size < len(content):
            self._held[key] = content, asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, key)
            if len(self._held) > MAX_DOWNLOADS:
                self._drop(next(iter(self._held)))
        return content
