"""Times requests to a real observer, and how long they keep it from answering anybody else."""

import asyncio
import json
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import aiohttp

from support.laptop import Laptop
from support.model import Model
from support.phone import Phone
from support.waiting import until

WAYS = ("phone", "REST", "CLI")
# What a request sets off, such as telling the relay, counts towards its hold.
AFTERMATH_SECONDS = 0.1


@dataclass
class Row:
    times: dict[str, float] = field(default_factory=dict)
    held: float = 0
    cpu: float = 0


class Meter:
    def __init__(self, laptop: Laptop, model: Model) -> None:
        self.laptop, self.model, self.phone = laptop, model, Phone(packed=True)
        self.rows: dict[str, Row] = defaultdict(Row)
        self._socket = str(laptop.paths.state / "observer.sock")

    async def __aenter__(self) -> "Meter":
        self._http = aiohttp.ClientSession("http://pulse", connector=aiohttp.UnixConnector(self._socket))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.phone.disconnect()
        await self._http.close()

    async def up(self, **options: object) -> None:
        await self.laptop.up(**options)
        await (await self.phone.pair(self.laptop.link())).connect()
        program, pid = Path(__file__).with_name("pinger.py"), self.laptop.health()["pid"]
        self._pinger = await self.laptop.spawn(
            sys.executable, "-I", program, self._socket, pid, stdin=asyncio.subprocess.PIPE
        )

    async def _holds(self) -> list[float]:
        self._pinger.stdin.write(b"\n")
        return [float(word) for word in (await self._pinger.stdout.readline()).split()]

    @asynccontextmanager
    async def timing(self, name: str, way: str) -> AsyncIterator[None]:
        await self._holds()
        row, started = self.rows[name], perf_counter()
        yield
        row.times[way] = perf_counter() - started
        await asyncio.sleep(AFTERMATH_SECONDS)
        held, cpu = await self._holds()
        row.held, row.cpu = max(row.held, held), max(row.cpu, cpu)

    async def time(self, name: str, way: str, work: Awaitable):
        """`work` must not have started."""
        async with self.timing(name, way):
            return await work

    async def rest(self, path: str, body: object = None):
        async with self._http.request("GET" if body is None else "POST", path, json=body) as response:
            assert response.status == 200, await response.text()
            return json.loads(await response.read())

    async def stream(self, path: str, last: bytes) -> None:
        """Reads server-sent events until one holds `last`."""
        async with self._http.get(path) as response:
            seen = b""
            while last not in seen:
                seen = seen[-len(last) :] + await response.content.readany()

    async def command(self, way: str, kind: str, **fields: object):
        if way == "phone":
            return await self.phone.command(kind, **fields)
        return await self.rest("/api/command", {"type": kind, **fields})

    async def one_way(self, name: str, way: str, kind: str, cli: tuple, /, **fields: object):
        work = self.laptop.pulse(*cli) if way == "CLI" else self.command(way, kind, **fields)
        return await self.time(name, way, work)

    async def each_way(self, name: str, kind: str, cli: tuple = (), /, **fields: object):
        """For a command that can be repeated. Returns its first answer."""
        ways = WAYS if cli else WAYS[:2]
        answers = [await self.one_way(name, way, kind, cli, **fields) for way in ways]
        return answers[0]

    async def cards(self, count: int) -> list[dict]:
        """The open cards, once the phone has that many."""
        await until(lambda: len(self.phone.cards()) == count, 120)
        return self.phone.cards()
