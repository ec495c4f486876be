"""The digest, the local model's summary and low-data mode."""

import asyncio

import pytest
from aiohttp import web

from relay.protocol.errors import PulseError
from support.folders import only_copy
from support.in_process import InProcess
from support.model import bash, say, use
from support.waiting import until


async def test_the_digest_covers_what_happened_since_the_user_last_looked(laptop, model, phone):
    notes = laptop.project / "notes.txt"
    only_copy(laptop.project / "a")
    only_copy(laptop.project / "b")
    model.script("before", bash("echo early"))
    model.script(
        "after",
        use("Write", file_path=str(notes), content="x"),
        bash("ls missing"),
        bash("rm -rf a"),
        [say("One more."), bash("rm -rf b")],
    )
    config = {"allow_tools": ["Write", "Bash"]}
    session = (await phone.command("start", cwd=str(laptop.project), text="before", config=config))["session"]
    looked = await laptop.session_in("idle")
    await phone.command("seen", sessions={session: looked["last_seq"]})
    await phone.command("send", session=session, text="after")
    await phone.outcome(await phone.decide(await phone.card(), False))
    await phone.card()
    digest = await phone.command("digest", session=session)
    assert digest["files"] == [{"path": str(notes), "operation": "created", "uncertain": False}]
    assert (digest["commands"], digest["decisions"][1:]) == (
        ["ls missing"],
        [f"Denied by {phone.name}: rm -rf a"],
    )
    assert "No such file" in digest["failures"][0]
    assert (digest["last_reply"], digest["needs"]) == ("One more.", "It needs approval for Bash.")
    await until(lambda: laptop.sessions()[0]["usage"]["turns"] == 6)
    digest = await phone.command("digest", session=session)
    assert digest["cost_usd"] == pytest.approx(2 * looked["usage"]["cost_usd"], rel=0.2)
    assert "1 failure" in (await laptop.pulse("catchup")).out
    assert (await laptop.pulse("catchup")).out == "Nothing is new.\n"


async def test_low_data_history_describes_output_and_never_touches_a_command(observer):
    command, lines = "echo " + "x" * 500, "\n".join(f"line {n}" for n in range(200))
    await observer.gate(command, tool_use_id="c")
    await observer.gate(command, event="PostToolUse", tool_use_id="c", tool_response=lines)
    call, result = (await observer.sealed("history", session="s1", brief=True))["events"]
    assert call["preview"]["body"]["text"] == command
    assert (result["output"]["text"], result["output"]["size"]) == (
        "line 0 … 200 lines … line 199",
        len(lines),
    )
    assert (await observer.sealed("read_blob", session="s1", blob=result["output"]["blob"]))["text"] == lines


async def test_a_slow_or_dead_summarizer_delays_nothing(tmp_path, monkeypatch):
    asked, answer = [], asyncio.Event()

    async def complete(request):
        asked.append(await request.json())
        await answer.wait()
        return web.json_response({"choices": [{"message": {"content": " It wants to delete a folder. "}}]})

    async def models(_):
        return web.json_response({"data": [{"id": "/models/tiny.gguf"}]})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/models", models)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with InProcess(
        tmp_path, monkeypatch, summary_url=f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    ) as observer:
        held = await observer.gate("rm -rf a")
        summary = asyncio.create_task(observer.sealed("summary", session="s1", after=0))
        await until(lambda: asked)
        await observer.sealed("decide", **observer.decision(held, True))
        assert await held.decision() == "allow"
        answer.set()
        assert await summary == {"text": "It wants to delete a folder.", "model": "tiny.gguf"}
        assert "approval for Bash" in asked[0]["messages"][0]["content"]
        await runner.cleanup()
        with pytest.raises(PulseError, match="gave no summary"):
            await observer.sealed("summary", session="s1", after=0)
        assert (await observer.sealed("digest", session="s1"))["decision_count"] == 1
