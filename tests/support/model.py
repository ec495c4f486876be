"""A stand-in for the Anthropic Messages API that answers from scripts, on loopback."""

import asyncio
import itertools
import json
import re

from aiohttp import web

_ids = itertools.count(1)
# A real model's pieces end in the middle of words. Only a very long text gets longer ones.
PIECE = 5
MAX_PIECES = 200


def say(text):
    return {"type": "text", "text": text}


def think(text):
    return {"type": "thinking", "thinking": text}


def use(tool, **tool_input):
    return {"type": "tool_use", "name": tool, "input": tool_input}


def bash(command, **more):
    return use("Bash", command=command, **more)


def write_plan(text):
    """`ExitPlanMode` reads the plan from a file that the request names."""
    return lambda request: use(
        "Write", file_path=re.search(r"/[^\s\"`]*/plans/[\w-]+\.md", json.dumps(request))[0], content=text
    )


class Billed(dict):
    """Put in a reply, it is the `usage` that the reply reports: `[say("Hi"), Billed(input_tokens=9)]`."""


def _blocks(message):
    content = message["content"]
    return [say(content)] if isinstance(content, str) else content


async def pieces(text):
    """Of a text, or of a list of texts in which an asyncio.Event pauses the stream until it is set."""
    parts = text if isinstance(text, list) else [text]
    size = max(PIECE, sum(len(part) for part in parts if isinstance(part, str)) // MAX_PIECES)
    for part in parts:
        if isinstance(part, asyncio.Event):
            await part.wait()
            continue
        for start in range(0, len(part), size):
            yield part[start : start + size]
            # So that the agent reads them one by one.
            await asyncio.sleep(0.002)


class Model:
    """Replies are chosen by content: the newest line that has a script, and the replies made since it."""

    def __init__(self):
        self.scripts = {}
        self.requests = []
        self.credentials = set()
        self.usage = {"input_tokens": 1000, "output_tokens": 50}
        """What a reply reports unless it holds a `Billed`."""
        self.headers = {}
        """Sent with every reply, such as those that say how much of a quota is used."""
        self.title = "Scripted title"
        """The answer to a request without tools. Claude Code takes only JSON for a title."""

    def script(self, prompt, *replies):
        """A reply is a block or a list of them. A function makes its block from the request, and an
        asyncio.Event pauses the stream until it is set."""
        self.scripts[prompt] = [reply if isinstance(reply, list) else [reply] for reply in replies]

    def tool_results(self):
        """The text of every tool result that the model has been sent, each once."""
        results = {
            block["tool_use_id"]: json.dumps(block.get("content"), ensure_ascii=False)
            for request in self.requests
            for message in request["messages"]
            for block in _blocks(message)
            if block["type"] == "tool_result"
        }
        return list(results.values())

    def prompts(self):
        """The text blocks of the user's turns, in the latest request of the conversation."""
        messages = next(request for request in reversed(self.requests) if request.get("tools"))["messages"]
        blocks = [block for message in messages if message["role"] == "user" for block in _blocks(message)]
        return [block["text"].strip() for block in blocks if block["type"] == "text"]

    def has_read(self, text):
        return any(text in result for result in self.tool_results())

    def _routes(self):
        return [web.post("/v1/messages", self._answer)]

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def _reply_to(self, request):
        if not request.get("tools"):
            return [say(self.title)]
        made = 0
        for message in reversed(request["messages"]):
            if message["role"] == "assistant":
                made += 1
                continue
            for block in reversed(_blocks(message)):
                for prompt, replies in self.scripts.items():
                    if block["type"] == "text" and prompt in block["text"].splitlines():
                        return replies[made] if made < len(replies) else [say("Done.")]
        return [say("Done.")]

    async def _answer(self, http):
        request = await http.json()
        self.requests.append(request)
        self.credentials |= {
            http.headers[name] for name in ("x-api-key", "Authorization") if name in http.headers
        }
        reply = [block(request) if callable(block) else block for block in self._reply_to(request)]
        if reply[0] == "api-error":
            error = {"type": "invalid_request_error", "message": "Scripted failure"}
            return web.json_response({"type": "error", "error": error}, status=400)
        usage = next((block for block in reply if isinstance(block, Billed)), self.usage)
        reply = [block for block in reply if not isinstance(block, Billed)]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **self.headers})
        await response.prepare(http)

        async def send(kind, **fields):
            await response.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

        message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
        so_far = {"input_tokens": 0, **usage, "output_tokens": min(usage.get("output_tokens", 0), 1)}
        await send("message_start", message={**message, "model": request["model"], "usage": so_far})
        blocks = [block for block in reply if isinstance(block, dict)]
        index = 0
        for block in reply:
            if isinstance(block, asyncio.Event):
                await block.wait()
                continue
            await self._stream_block(send, index, block)
            index += 1
        reason = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
        await send("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 0, **usage})
        await send("message_stop")
        return response

    @staticmethod
    async def _stream_block(send, index, block):
        async def add(kind, **fields):
            await send("content_block_delta", index=index, delta={"type": f"{kind}_delta", **fields})

        if (kind := block["type"]) == "tool_use":
            start = {**block, "id": f"toolu_{next(_ids)}", "input": {}}
            await send("content_block_start", index=index, content_block=start)
            whole = json.dumps(block["input"])
            for half in (whole[: len(whole) // 2], whole[len(whole) // 2 :]):
                await add("input_json", partial_json=half)
        else:
            await send("content_block_start", index=index, content_block={"type": kind, kind: ""})
            async for piece in pieces(block[kind]):
                await add(kind, **{kind: piece})
        if kind == "thinking":
            await add("signature", signature="c2NyaXB0ZWQ=")
        await send("content_block_stop", index=index)
