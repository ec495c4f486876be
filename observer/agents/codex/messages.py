"""Codex's messages, and the actions that they describe. Building an edit's action reads its files."""

import base64
import os
import re
import shlex
from dataclasses import replace
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict

from observer.agents import edits, hunks, patches
from observer.agents.codex import writes
from observer.agents.drivers.child import Payload, at, parse
from observer.agents.drivers.protocol import ToolCallFinished
from observer.model.asks import OwnEdits
from observer.model.calls import Action, Change
from observer.model.images import MAX_IMAGE_BYTES
from observer.system import file_state
from relay.protocol.state import Tokens

T = TypeVar("T")

_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z|da)?sh")
_PATCH_COMMAND = re.compile(
    r"apply_patch <<'(\w+)'\n(\*\*\* Begin Patch\n.*\n\*\*\* End Patch)\n\1\n?", re.DOTALL
)
_AGENT_TOOLS = ("spawn_agent", "resume_agent", "send_input", "wait_agent", "close_agent")
_HARMLESS = ("update_plan", "request_user_input", "list_agent_models", "get_goal", "tool_search")


class Page(Payload, Generic[T]):
    data: list[T]
    next_cursor: str | None = None


class ServerInfo(Payload):
    user_agent: str


class ModelInfo(Payload):
    model: str
    display_name: str
    description: str


class Hook(Payload):
    key: str
    command: str | None = None
    enabled: bool
    current_hash: str
    trust_status: str = ""


class HookList(Payload):
    hooks: list[Hook]


class Thread(Payload):
    id: str
    cwd: str
    name: str | None = None
    preview: str
    updated_at: float
    status: str = at("status.type")
    ephemeral: bool
    parent_thread_id: str | None = None
    agent_nickname: str | None = None
    path: str | None = None
    """Its history file."""


class Turn(Payload):
    id: str
    status: str
    items: list[object] = []
    error: str = at("error.message", "")
    error_kind: object = at("error.codexErrorInfo", None)
    completed_at: float | None = None


class ThreadReply(Payload):
    """Only a reply to starting or resuming the thread has more than `thread`."""

    thread: Thread
    model: str | None = None
    sandbox: str | None = at("sandbox.type", None)
    approval_policy: object = None
    turns: list[Turn] = at("initialTurnsPage.data", [])

    def own_edits(self) -> OwnEdits:
        if self.sandbox not in ("workspaceWrite", "dangerFullAccess"):
            return "never"
        return "asked" if self.approval_policy == "untrusted" else "free"


class Settings(Payload):
    mcp_servers: dict[str, object] = at("config.mcp_servers", {})


class TurnMessage(Payload):
    turn: Turn


class ItemMessage(Payload):
    item: object


class QueuedPrompt(Payload):
    client_user_message_id: str


class StatusChanged(Payload):
    thread_id: str
    status: str = at("status.type")


class SettingsUpdated(Payload):
    sandbox: str = at("threadSettings.sandboxPolicy.type")


class Delta(Payload):
    item_id: str
    delta: str


class RequestResolved(Payload):
    request_id: int | str


class PlanStep(Payload):
    step: str
    status: str


class PlanUpdated(Payload):
    plan: list[PlanStep]


class TokenUsage(Payload):
    turn_id: str
    input: int = at("tokenUsage.total.inputTokens")
    output: int = at("tokenUsage.total.outputTokens")
    cache_read: int = at("tokenUsage.total.cachedInputTokens")
    cache_write: int = at("tokenUsage.total.cacheWriteInputTokens", 0)
    context_used: int = at("tokenUsage.last.totalTokens")
    context_size: int | None = at("tokenUsage.modelContextWindow", None)

    def tokens(self) -> Tokens:
        fresh = max(self.input - self.cache_read - self.cache_write, 0)
        return Tokens(input=fresh, **self.model_dump(include={"output", "cache_read", "cache_write"}))


class Content(Payload):
    type: str
    text: str | None = None
    data: str = ""
    """An image's, in base64."""


class FileChange(Payload):
    path: str
    diff: str
    kind: str = at("kind.type")
    move_path: str | None = at("kind.move_path", None)

    def changes(self) -> list[Change]:
        before = file_state.look(self.path)
        if self.kind == "add":
            return [edits.change(self.path, before, self.diff.encode())]
        if self.kind == "delete":
            return [edits.deleted(self.path, replace(before, content=self.diff.encode()))]
        diff = self.diff.removesuffix(f"\n\nMoved to: {self.move_path}")
        if not self.move_path:
            return [edits.from_unified(self.path, diff, before)]
        target, after = (
            file_state.look(self.move_path),
            hunks.apply("".join(edits.loosely_read(before)), diff),
        )
        if after is None or before.content is None:
            moved = edits.unpredicted(self.move_path, target, hunks.without_header(diff), edits.NOT_FOUND)
        else:
            moved = edits.change(self.move_path, target, after.encode())
        return [edits.deleted(self.path, before), moved]


class Item(Payload):
    """A step of a turn. `parse_item` picks the subclass for the types that Pulse shows."""

    id: str
    type: str
    status: str | None = None


class UserMessage(Item):
    client_id: str | None = None
    content: list[Content]


class AgentMessage(Item):
    text: str


class ToolItem(Item):
    """A tool call. Each type has its own few of these fields."""

    command: str | None = None
    cwd: str = "/"
    changes: list[FileChange] = []
    server: str = ""
    tool: str = ""
    arguments: object = None
    query: str = ""
    path: str = ""
    prompt: str | None = None
    aggregated_output: str | None = None
    error: str = at("error.message", "")
    content: list[Content] = at("result.content", [])

    def action(self) -> Action:
        match self.type:
            case "commandExecution" if self.command is not None:
                return command_action(self.id, without_shell(self.command), self.cwd)
            case "fileChange":
                changes = [change for file in self.changes for change in file.changes()]
                return Action(
                    id=self.id, tool="Edit", input=self.model_dump(include={"changes"}), changes=changes
                )
            case "mcpToolCall":
                return Action(
                    id=self.id, tool=f"mcp__{self.server}__{self.tool}", input=_named(self.arguments)
                )
            case "webSearch":
                return Action(id=self.id, tool="WebSearch", input={"query": self.query})
            case "imageView":
                return Action(id=self.id, tool="Read", input={"path": self.path}, reads=self.path)
            case "collabAgentToolCall":
                return Action(id=self.id, tool="Agent", input={"prompt": self.prompt, "action": self.tool})
        return Action(id=self.id, tool="Bash", input={})

    def result(self) -> ToolCallFinished:
        output = self.aggregated_output or self.error
        output += "".join(part.text or f"[{part.type}]" for part in self.content if part.type != "image")
        images = [part.data for part in self.content if part.type == "image"]
        if self.status == "declined":
            return ToolCallFinished(id=self.id, status="denied", output=output)
        return ToolCallFinished(
            id=self.id, status="error" if self.status == "failed" else "ok", output=output, images=images
        )

    def viewed_image(self) -> list[str]:
        """Codex names the file that it has just looked at, and does not send it. It blocks."""
        content = file_state.look(self.path, MAX_IMAGE_BYTES).content
        return [base64.b64encode(content).decode()] if content else []


_TOOL_ITEMS = (
    "commandExecution",
    "fileChange",
    "mcpToolCall",
    "webSearch",
    "imageView",
    "collabAgentToolCall",
)
_ITEMS: dict[str, type[Item]] = {
    "userMessage": UserMessage,
    "agentMessage": AgentMessage,
    "plan": AgentMessage,
}


def parse_item(value: object) -> Item:
    kind = parse(Item, value, "item").type
    return parse(ToolItem if kind in _TOOL_ITEMS else _ITEMS.get(kind, Item), value, kind)


class HookCall(Payload):
    model_config = ConfigDict(alias_generator=None)

    tool_use_id: str
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    cwd: str
    tool_name: str
    tool_input: object

    def action(self) -> Action:
        """A patch that is given as a command reaches the hook twice. Both must come out as the same call."""
        call_id, tool, arguments = self.tool_use_id, self.tool_name, _named(self.tool_input)
        match tool, arguments:
            case "Bash", {"command": str(text)}:
                patch = _PATCH_COMMAND.fullmatch(text)
                if patch and patch[1] not in patch[2].split("\n"):
                    return _patch(call_id, patch[2], self.cwd)
                return command_action(call_id, text, self.cwd)
            case "apply_patch", {"command": str(text)}:
                return _patch(self.parent_tool_use_id or call_id, text, self.cwd)
            case "view_image", {"path": str(path)}:
                return Action(id=call_id, tool="Read", input=arguments, reads=os.path.join(self.cwd, path))
        name = "Agent" if tool in _AGENT_TOOLS else tool
        return Action(id=call_id, tool=name, input=arguments, harmless=tool in _HARMLESS)


def command_action(call_id: str, text: str, cwd: str) -> Action:
    return Action(id=call_id, tool="Bash", input={"command": text, "cwd": cwd}, command=text, cwd=cwd)


def _patch(call_id: str, patch: str, cwd: str) -> Action:
    arguments = {"patch": patch.strip(), "cwd": cwd}
    return Action(
        id=call_id, tool="Edit", input=arguments, changes=patches.changes_of(patch, cwd, writes.DIALECT)
    )


def without_shell(command: str) -> str:
    """Returns the model's own text, without the `bash -lc` that Codex puts around it."""
    try:
        shell, flag, text = shlex.split(command)
    except ValueError:
        return command
    return text if _SHELL.fullmatch(shell) and flag in ("-c", "-lc") else command


def _named(arguments: object) -> dict[str, Any]:
    return arguments if isinstance(arguments, dict) else {"input": arguments}
