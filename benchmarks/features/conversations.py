"""Long conversations, and large things in one."""

import base64
import contextlib
import os
import shutil
import time

from benchmarks.features.meter import WAYS, Meter
from benchmarks.features.sessions import PROSE
from observer.journal.store import Store
from relay.protocol import crypto, events
from support.hook_player import SocketHookPlayer, tool_call
from support.model import bash, say
from support.pictures import png
from support.transcripts import Transcript

UPLOAD_PIECE = 240_000


def _write_day(meter: Meter, steps: int) -> None:
    meter.laptop.paths.create()
    with contextlib.closing(Store(meter.laptop.paths.journal, time.time)) as store, store.transaction():
        session = store.create("day", "claude", str(meter.laptop.project))
        for step in range(steps):
            for _ in range(3):
                session.record_text(f"reply{step}", PROSE)
            command, files = (
                f"make part{step}",
                [events.Touch(path=f"/src/{step % 900}.py", operation="read")],
            )
            preview = {"format": "command", "body": session.text(command)}
            about = {
                "tool": "Bash",
                "kind": "command",
                "summary": command,
                "preview": preview,
                "risk": "changing",
            }
            session.add(events.ToolCall(id=f"c{step}", **about))
            output = session.text(f"compiled a module of part {step}\n" * 30)
            session.add(events.ToolResult(id=f"c{step}", status="ok", output=output, files=files))
        session.record_text("last", "That is all.")


async def day(meter: Meter, scale: int) -> None:
    """a conversation of 5,000 / 50,000 events"""
    _write_day(meter, 1000 * scale)
    await meter.up()
    await meter.each_way("digest", "digest", ("catchup", "day"), session="day", after=0)
    await meter.each_way("a page of 1,000 events", "history", session="day", limit=1000)
    await meter.each_way("search, 50 hits", "search", session="day", query="compiled a module")
    await meter.each_way("search, no hit", "search", session="day", query="lighthouse")
    await meter.each_way("time travel", "moment", session="day", seq=4000 * scale)
    await meter.time("all its events", "REST", meter.stream("/api/events?cursor=0", b'"id":"last"'))
    await meter.time("all its events", "CLI", meter.laptop.pulse("log", "day"))
    await meter.time("last reply", "REST", meter.rest("/api/sessions/day/reply"))
    await meter.one_way("delete", "phone", "delete", (), session="day")


async def past(meter: Meter, scale: int) -> None:
    """200 / 2,000 transcripts, and one of 100 / 1,000 turns"""
    laptop = meter.laptop
    for name, turns in (("usual", 10), *((way, 100 * scale) for way in WAYS)):
        transcript = Transcript(laptop.home, laptop.project, name)
        for turn in range(turns):
            transcript.user(f"Task {turn}").reply(say(PROSE * 8))
            transcript.call(bash(f"make part{turn}"), f"compiled a module of part {turn}\n" * 250)
    for number in range(200 * scale):
        shutil.copy(transcript.path.with_stem("usual"), transcript.path.with_stem(f"copy{number}"))
    await meter.up()
    await meter.one_way("list, the first time", "phone", "past", ())
    await meter.each_way("search the list", "past", ("past", "task"), query="task")
    for way in WAYS:
        await meter.one_way("open the long one", way, "open_past", ("log", way), session=way)
    await meter.each_way("plan a fork", "plan_fork", session="phone")


async def _download(meter: Meter, way: str, kind: str, **fields: object) -> None:
    offset = 0
    while offset is not None:
        offset = (await meter.command(way, kind, session="s1", offset=offset, **fields))["next"]


async def _upload(meter: Meter, way: str, content: bytes) -> None:
    for offset in range(0, len(content), UPLOAD_PIECE):
        piece = {"offset": offset, "data": crypto.encode(content[offset : offset + UPLOAD_PIECE])}
        await meter.command(way, "upload", upload=way, media_type="application/octet-stream", **piece)
    await meter.command(way, "send", session="s1", text="", files=[{"upload": way, "name": "dump.bin"}])


async def bulk(meter: Meter, scale: int) -> None:
    """a file, an output and an image of 0.4 / 4 MB, and an upload of 1 / 10 MB"""
    laptop, lines = meter.laptop, range(16_000 * scale)
    file, dump = laptop.project / "data.py", laptop.root / "dump.bin"
    file.write_text("".join(f"name_{line:07} = {line:09}\n" for line in lines))
    content = "".join(f"name_{line:07} = {line + (line % 7 == 0):09}\n" for line in lines)
    await meter.up()
    agent = await SocketHookPlayer(laptop).prompt("Work")
    write = tool_call("Write", file_path=str(file), content=content)
    async with meter.timing("a card for rewriting the file", "REST"):
        await agent.fire("PreToolUse", **write)
        hook = agent.fire("PermissionRequest", tool_name="Write", tool_input=write["tool_input"])
        (card,) = await meter.cards(1)
    await meter.time("list cards", "CLI", laptop.pulse("pending"))
    for way in WAYS[:2]:
        blob = card["preview"]["body"]["blob"]
        await meter.time("fetch the card", way, _download(meter, way, "read_blob", blob=blob))
    await meter.one_way("approve", "phone", "decide", (), **meter.phone.decision(card, True))
    await hook
    file.write_text(content)
    async with meter.timing("its result", "REST"):
        await agent.fire("PostToolUse", tool_response="", **write)
    await meter.each_way("diff", "diff", ("diff", "s1"), session="s1")
    picture = {"base64": base64.b64encode(png(int(365 * scale**0.5))).decode(), "type": "image/png"}
    for name, call, response in (
        ("the output", tool_call("Bash", command="cat data.py"), {"stdout": content}),
        ("the image", tool_call("Read", file_path="shot.png"), {"type": "image", "file": picture}),
    ):
        await agent.fire("PreToolUse", **call)
        async with meter.timing(f"{name} comes", "REST"):
            await agent.fire("PostToolUse", tool_response=response, **call)
    (image,) = laptop.events("s1", "tool_result")[-1]["images"]
    await meter.each_way("search", "search", session="s1", query="lighthouse")
    await meter.each_way("audit", "audit", ("audit",))
    dump.write_bytes(os.urandom(1_000_000 * scale))
    for way in WAYS[:2]:
        await meter.time("fetch the file", way, _download(meter, way, "read_file", path="data.py"))
        await meter.time("fetch the image", way, _download(meter, way, "read_image", image=image))
        await meter.time("send the upload", way, _upload(meter, way, dump.read_bytes()))
    await meter.time("send the upload", "CLI", laptop.pulse("send", "s1", "--file", dump))


SCENES = (day, past, bulk)
