import asyncio
import json

import psutil

from mcp_bridge import front
from observer.system import spawn
from support.waiting import until

VERSION = "2026-07-28"
METHODS = ("server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list")


async def test_the_recorded_opening_is_what_the_server_says(scratch, tmp_path):
    server = await scratch.spawn(
        *spawn.command("mcp_bridge.server", str(tmp_path)), stdin=asyncio.subprocess.PIPE
    )
    meta = {front.VERSION_FIELD: VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
    said = {}
    for method in METHODS:
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": {"_meta": meta}}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        said[method] = json.loads(await server.stdout.readline())["result"]
    fresh = tmp_path / "opening.json"
    fresh.write_text(json.dumps({VERSION: said}, indent=2) + "\n")
    assert json.loads(front.OPENING.read_text()) == {VERSION: said}, f"Copy {fresh} over {front.OPENING}"


async def test_a_shell_waits_in_its_place_and_loses_no_request(scratch, tmp_path):
    bridge = await scratch.spawn(
        *spawn.command("mcp_bridge.front", str(tmp_path)), stdin=asyncio.subprocess.PIPE
    )
    await until(lambda: psutil.Process(bridge.pid).cmdline()[0] == "sh")
    meta = {front.VERSION_FIELD: VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
    names = [' 100% \\n "é" $HOME ', "second"]
    for name, method in zip(names, ("tools/list", "tools/call"), strict=True):
        params = {"_meta": meta, "name": "list_sessions"}
        bridge.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": name, "method": method, "params": params}).encode() + b"\n"
        )
    listed, called = [json.loads(await bridge.stdout.readline()) for _ in names]
    assert [listed["id"], called["id"]] == names
    assert "Pulse is not running" in str(called["result"])
    bridge.stdin.close()
    await until(lambda: not scratch.processes("mcp_bridge"))
