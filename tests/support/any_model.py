"""The scripted model, also behind the two OpenAI APIs, so that one script serves every agent.

`bash(...)` and `write(...)` become each agent's own tool. Any other tool is passed on as it is.
"""

import asyncio
import json
import uuid

from aiohttp import web

from support.model import Model, pieces, say, use


def write(path, content):
    return use("Write", file_path=str(path), content=content)


def _words(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""


def _as_messages(items):
    """In the shape that `Model` reads. All that the model made in one reply is one message."""
    messages = []
    for item in items:
        if call := item.get("tool_call_id") or ("output" in item and item.get("call_id", "none")):
            output = _words(item.get("output") or item.get("content"))
            result = {"type": "tool_result", "tool_use_id": call, "content": output}
            messages.append({"role": "user", "content": [result]})
        elif item.get("role") == "user":
            messages.append({"role": "user", "content": _words(item["content"])})
        elif item.get("role", "assistant") == "assistant":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": []})
            messages[-1]["content"].append(say(_words(item.get("content"))))
    return messages


def _native(block, request):
    """The tool's name and arguments, for the agent that sent this request."""
    offered = {tool.get("function", tool).get("name") for tool in request["tools"]}
    match block["name"], block["input"]:
        case "Bash", {"command": command, **more} if "exec_command" in offered:
            return "exec_command", {"cmd": command, "yield_time_ms": 30_000, **more}
        case "Bash", given:
            return ("shell", given) if "shell" in offered else ("bash", {"description": "Runs it", **given})
        case "Write", {"file_path": path, "content": content} if "exec_command" in offered:
            lines = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch"
            return "exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}
        case "Write", {"file_path": path, "content": content}:
            return "write", {"path" if "shell" in offered else "filePath": path, "content": content}
    return block["name"], block["input"]


class AnyModel(Model):
    refusal = None
    """The status and the `error` with which the OpenAI APIs refuse every request."""

    def _routes(self):
        paths = ("/v1/responses", "/v1/chat/completions")
        return [*super()._routes(), *(web.post(path, self._answer_openai) for path in paths)]

    def was_told(self, text):
        """In a prompt or in a tool's result."""
        return any(text in json.dumps(r["messages"]) for r in self.requests if r.get("tools"))

    async def _answer_openai(self, http):
        raw = await http.json()
        is_chat = "messages" in raw
        request = {**raw, "raw": raw, "messages": _as_messages(raw["messages" if is_chat else "input"])}
        self.requests.append(request)
        if self.refusal:
            return web.json_response({"error": self.refusal[1]}, status=self.refusal[0], headers=self.headers)
        reply = [block(request) if callable(block) else block for block in self._reply_to(request)]
        if reply[0] == "api-error":
            return web.json_response({"error": {"message": "Scripted failure"}}, status=400)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **self.headers})
        await response.prepare(http)
        async for event in (self._chat if is_chat else self._responses)(reply, request):
            await response.write(f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode())
        return response

    @staticmethod
    async def _responses(reply, request):
        for block in reply:
            if isinstance(block, asyncio.Event):
                await block.wait()
                continue
            if block["type"] == "text":
                item, text = {"type": "message", "role": "assistant", "id": f"msg_{uuid.uuid4().hex}"}, ""
                yield {"type": "response.output_item.added", "item": {**item, "content": []}}
                async for piece in pieces(block["text"]):
                    text += piece
                    yield {"type": "response.output_text.delta", "delta": piece}
                item["content"] = [{"type": "output_text", "text": text}]
            else:
                name, arguments = _native(block, request)
                item = {"type": "function_call", "call_id": f"call_{uuid.uuid4().hex}", "name": name}
                item["arguments"] = json.dumps(arguments)
                if namespace := block.get("namespace"):
                    item["namespace"] = namespace
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
        yield {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}}

    @staticmethod
    async def _chat(reply, request):
        calls = 0
        for block in reply:
            if isinstance(block, asyncio.Event):
                await block.wait()
            elif block["type"] == "text":
                async for piece in pieces(block["text"]):
                    yield {"choices": [{"index": 0, "delta": {"content": piece}}]}
            else:
                name, arguments = _native(block, request)
                call = {"index": calls, "id": f"call_{uuid.uuid4().hex}", "type": "function"}
                call["function"] = {"name": name, "arguments": json.dumps(arguments)}
                calls += 1
                yield {"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}
        yield {
            "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050},
        }
        yield "[DONE]"
