"""`mcp_bridge.server STATE_FOLDER`: the tools."""

import contextlib
import itertools
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from observer import VERSION
from observer.client import Client
from observer.model.asks import MAX_TOKENS
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

# A question or an ask outlives an observer that is back within this time.
RESTART_SECONDS = 60

_READS = ToolAnnotations(read_only_hint=True)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PulseError as error:
        raise ToolError(error.message) from None


def create(client: Client) -> MCPServer:
    server = MCPServer("pulse", version=VERSION, log_level="WARNING", subscriptions=False)

    def call(method: str, path: str, body: object = None) -> Any:
        with _explained():
            return client.request(method, path, body)

    async def post_patiently(path: str, body: object) -> Any:
        """For a request that is safe to repeat. It outlives a restart of the observer."""
        began_at = time.monotonic()
        with _explained():
            while True:
                try:
                    return await anyio.to_thread.run_sync(
                        client.request, "POST", path, body, abandon_on_cancel=True
                    )
                except PulseError as error:
                    if error.code != "offline" or time.monotonic() - began_at > RESTART_SECONDS:
                        raise
                await anyio.sleep(0.5)

    def take(report: dict[str, Any]) -> str:
        """If the acknowledgement is lost, the result also arrives as mail."""
        if report["lease"]:
            with contextlib.suppress(PulseError):
                client.request("POST", "/api/inbox/self/ack", {"lease": report["lease"]})
        return str(report["note"])

    @server.tool(structured_output=False)
    def read_inbox() -> str:
        """Read the messages that wait for this session, from the user's phone or from other sessions."""
        read = call("GET", "/api/inbox/self")
        call("POST", "/api/inbox/self/ack", {"lease": read["lease"]})
        return read["note"] or "The inbox is empty."

    @server.tool(structured_output=False)
    def notify_user(text: str) -> str:
        """Tell the user something on their phone, without waiting for an answer."""
        paired = call("POST", "/api/bridge/notify", {"text": text})["devices"]
        return "Sent." if paired else "Recorded, but no phone is paired with Pulse."

    @server.tool(structured_output=False)
    async def ask_user(question: str, options: list[str] | None = None) -> str:
        """Ask the user a question on their phone, and wait up to an hour. They may answer in their own words."""
        body = {"key": secrets.token_hex(12), "text": question, "options": options or []}
        while True:
            if answer := (await post_patiently("/api/bridge/ask", body))["answer"]:
                return str(answer)

    @server.tool(annotations=_READS, structured_output=False)
    def list_sessions() -> str:
        """List the agent sessions on this machine that have not ended."""
        sessions = [s for s in call("GET", "/api/sessions")["sessions"] if s["state"] != "ended"]
        return json.dumps(
            [{name: s[name] for name in ("id", "agent", "title", "cwd", "state")} for s in sessions]
        )

    @server.tool(structured_output=False)
    def send_mail(session: str, text: str) -> str:
        """Send a message to another session, named by its id. It arrives marked as yours, not the user's."""
        wakes = call("POST", "/api/bridge/mail", {"to": session, "text": text})["wakes"]
        return (
            "Queued."
            if wakes
            else "Queued, but that session will not be woken again until the user prompts it."
        )

    @server.tool(structured_output=False)
    async def ask_agent(
        context: Context[Any, Any],
        agent: str,
        prompt: str,
        wait: bool = True,
        write: bool = False,
        model: str | None = None,
        pull_request: int | None = None,
        new_snapshot: bool = False,
        max_tokens: int = MAX_TOKENS,
    ) -> str:
        """Run another agent (claude, codex or opencode) on a prompt in this session's folder, and get its answer.

        It sees nothing of this conversation. The user must approve it. It may only read, unless you pass `write`.
        With `wait` false you get an id at once, and the result arrives in your inbox. It ends if this session does.
        `pull_request` is a number in this folder's GitHub repository. Every agent that you ask about it gets the
        same snapshot of it, until you pass `new_snapshot`.
        """
        body = {"key": secrets.token_hex(12), "agent": agent, "prompt": prompt, "wait": wait, "write": write}
        body |= {
            "model": model,
            "pull_request": pull_request,
            "new_snapshot": new_snapshot,
            "max_tokens": max_tokens,
        }
        for polls in itertools.count(1):
            report = await post_patiently("/api/bridge/asks", body)
            if report["state"] not in (("starting", "running") if wait else ("starting",)):
                break
            await context.report_progress(polls, message=report["note"])
        note = await anyio.to_thread.run_sync(take, report)
        if report["state"] in ("failed", "stopped"):
            raise ToolError(note)
        return note

    @server.tool(annotations=_READS, structured_output=False)
    def ask_status(id: str) -> str:
        """Say how an ask of yours is going or, once it has ended, repeat its result."""
        return take(call("GET", f"/api/bridge/asks/{quote(id, safe='')}"))

    @server.tool(structured_output=False)
    def cancel_ask(id: str) -> str:
        """Stop an agent that you have asked."""
        return take(call("POST", f"/api/bridge/asks/{quote(id, safe='')}/cancel"))

    return server


class _Client(Client):
    """Tools run in threads, which share the working directory that a client changes to reach its socket.

    So this process stays in the state folder. It enters it anew each time, as the folder may have been replaced.
    """

    def request(self, method: str, path: str, body: object = None) -> Any:
        with contextlib.suppress(OSError):
            os.chdir(self._paths.state)
        return super().request(method, path, body)


def main() -> None:
    state = Path(sys.argv[1])
    create(_Client(Paths(state, state))).run()
