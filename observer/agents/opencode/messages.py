"""OpenCode's messages, and the actions that they describe. Building an edit's action reads its files."""

import contextlib
import os
import re
from typing import Any

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from observer.agents import edits, patches
from observer.agents.drivers import child
from observer.agents.drivers.child import at
from observer.agents.drivers.driver import AUTOMATIC
from observer.agents.drivers.protocol import PromptAccepted, ToolCallFinished, TurnEnded
from observer.agents.opencode import writes
from observer.model.calls import Action
from relay.protocol.cards import Option, Question
from relay.protocol.errors import PulseError
from relay.protocol.state import Tokens

GATE_PLUGIN = "pulse.gate"
# In place of a session's id, on an MCP server's form.
NO_SESSION = "global"

_NAMES = {
    "shell": "Bash",
    "edit": "Edit",
    "patch": "Edit",
    "write": "Write",
    "read": "Read",
    "grep": "Grep",
    "glob": "Glob",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "subagent": "Agent",
    "question": "AskUserQuestion",
}
# `execute` runs other tools, each of which asks for itself.
_HARMLESS = ("question", "skill", "execute")
_OUTCOMES: dict[str, Any] = {"succeeded": "done", "interrupted": "interrupted"}
_NUMBERS: dict[str, Any] = {"number": "number", "integer": "integer"}
_FIELD_TYPES = ("string", "multiselect", "boolean", *_NUMBERS)
_USAGE_LIMITS = ("provider.go-limit", "provider.free-limit", "provider.chatgpt-limit")


class Payload(child.Payload):
    model_config = ConfigDict(alias_generator=lambda name: to_camel(name).replace("Id", "ID"))


class ServiceFile(Payload):
    url: str
    password: str
    pid: int
    version: str


class Event(Payload):
    type: str
    data: object = None
    session_id: object = at("data.sessionID", None)
    form: object = at("data.form", None)


class Plugin(Payload):
    id: str | None = None
    status: str = at("state.status")


class McpServer(Payload):
    name: str


class ModelInfo(Payload):
    id: str
    provider_id: str
    name: str = ""
    context_size: int = at("limit.context", 0)
    cost: list[object] = []
    """Empty if OpenCode has no price for it. A free model has a price of zero."""

    @property
    def full_id(self) -> str:
        return f"{self.provider_id}/{self.id}"


class Usage(Payload):
    cost: float | None = None
    input: int = at("tokens.input")
    output: int = at("tokens.output")
    reasoning: int = at("tokens.reasoning")
    cache_read: int = at("tokens.cache.read")
    cache_write: int = at("tokens.cache.write")

    def tokens(self) -> Tokens:
        unchanged = self.model_dump(include={"input", "cache_read", "cache_write"})
        return Tokens(output=self.output + self.reasoning, **unchanged)


class Located(Payload):
    directory: str = at("location.directory")


class SessionInfo(Usage, Located):
    id: str
    parent_id: str | None = None
    agent: str | None = None
    model: ModelInfo | None = None
    title: str | None = None
    updated_ms: float = at("time.updated")
    idle_ms: float | None = at("time.idle", None)
    """When its last turn ended."""


class StepStarted(Payload):
    model: ModelInfo


class RetryScheduled(Payload):
    attempt: int
    error: str = at("error.message", "")


class _Refusal(Payload):
    """The body of a provider's error."""

    resets_at: float | None = at("error.resets_at", None)


class ExecutionEnded(Payload):
    """The event, or the stored message that says so."""

    outcome: str = ""
    created_ms: float | None = at("time.created", None)
    error: str = at("error.message", "")
    error_type: str = at("error.type", "")
    retry_after_ms: float | None = at("error.retryAfterMs", None)
    body: str = at("error.response.body", "")

    def event(self, outcome: str, at: float) -> TurnEnded:
        resets_at = at + self.retry_after_ms / 1000 if self.retry_after_ms else None
        with contextlib.suppress(child.UnreadableMessage):
            refusal = child.parse(_Refusal, child.decode(self.body.encode(errors="replace")), "error")
            resets_at = refusal.resets_at or resets_at
        # A quota that never resets is an empty account.
        if self.error_type in _USAGE_LIMITS or (self.error_type == "provider.quota" and resets_at):
            return TurnEnded(outcome="paused", detail=self.error, resets_at=resets_at)
        return TurnEnded(outcome=_OUTCOMES.get(outcome, "failed"), detail=self.error)


class UserPrompt(Payload):
    text: str
    pulse_id: str | None = at("metadata.pulse", None)
    schedule: object = at("metadata.schedule", None)

    def event(self, prompt_id: str) -> PromptAccepted:
        message_id = self.pulse_id if self.schedule is None else AUTOMATIC
        return PromptAccepted(id=prompt_id, text=self.text, message_id=message_id)


class InboxItem(Payload):
    id: str = ""
    type: str
    payload: object = None


class InboxEvent(Payload):
    inbox_id: str
    item: InboxItem | None = None


class TextEvent(Payload):
    assistant_message_id: str
    ordinal: int
    delta: str = ""
    text: str = ""


class Content(Payload):
    type: str
    text: str | None = None
    uri: str = ""

    @property
    def image(self) -> str | None:
        """In base64."""
        return self.uri.partition(",")[2] if self.uri.startswith("data:image/") else None


class ToolState(Payload):
    """A tool call as stored, or the part of it that one event brings. `input` is text while it streams."""

    status: str = ""
    input: dict[str, Any] | str = ""
    content: list[Content] | None = None
    error_type: str | None = at("error.type", None)
    error: str = at("error.message", "")
    exit_code: object = at("metadata.exit", None)

    def result(self, call_id: str) -> ToolCallFinished:
        if self.error_type is not None:
            denied = self.error_type.startswith("permission")
            return ToolCallFinished(id=call_id, status="denied" if denied else "error", output=self.error)
        output = "\n".join(part.text or f"[{part.type}]" for part in self.content or () if not part.image)
        images = [part.image for part in self.content or () if part.image]
        return ToolCallFinished(
            id=call_id, status="error" if self.exit_code else "ok", output=output, images=images
        )


class ToolEvent(ToolState):
    id: str
    name: str = ""


class Part(Content):
    id: str = ""
    name: str = ""
    state: ToolState | None = None


class StoredMessage(Payload):
    id: str
    type: str
    content: list[Part] = []


class PermissionReplied(Payload):
    request_id: str
    reply: str


class Request(Payload):
    """All that is needed to refuse a permission request or a form."""

    id: str
    session_id: str
    server: object = at("metadata.server", None)

    def may_come_from(self, call: Action) -> bool:
        """An MCP server's tools are named after it, and `execute` may run any of them."""
        prefix = re.sub(r"[^\w-]", "_", f"{self.server}_")
        return call.tool == "execute" or call.tool.startswith(prefix)


class FileDiff(Payload):
    file: str
    patch: str
    status: str | None = None


class Permission(Request):
    kind: str = at("action")
    resources: list[str]
    message: str | None = None
    metadata: dict[str, Any] | None = None
    files: list[FileDiff] = at("metadata.files", [])
    call_id: str | None = at("source.id", None)
    message_id: str | None = at("source.messageID", None)

    def action(self, call: Action | None, cwd: str) -> Action:
        """`call` is the tool call that asks. It shows more than the request does, such as the whole command."""
        kind, resources = self.kind, self.resources
        if kind == "external_directory":
            action = call if call and not call.harmless else self._own_action(cwd)
            flags = [*action.flags, f"Reaches outside the project: {', '.join(resources)}"]
            # If only the gate asks, the user's own rules have opened these folders already.
            return action.model_copy(update={"flags": flags, "widens": self.message != GATE_PLUGIN})
        if not (call and (call.tool == _NAMES.get(kind, kind) or (kind == "edit" and call.changes))):
            return self._own_action(cwd)
        action = call.model_copy(deep=True)
        if action.changes:
            # The files may have changed since the call began, as by another call of the same reply.
            tool = "patch" if "patchText" in call.input else call.tool.lower()
            action.changes = tool_action(call.id, tool, call.input, cwd).changes or action.changes
        if len(self.files) == len(action.changes) == 1 and edits.is_unpredicted(action.changes[0]):
            action.changes = [edits.from_unified(action.changes[0].path, self.files[0].patch)]
        return action

    def _own_action(self, cwd: str) -> Action:
        action = _action(
            self.call_id or self.id, self.kind, {**(self.metadata or {}), "resources": self.resources}
        )
        if self.kind == "shell":
            action.command, action.cwd = "\n".join(self.resources), cwd
        elif self.kind == "read" and len(self.resources) == 1:
            action.reads = _path(cwd, self.resources[0])
        elif self.kind == "edit":
            for file in self.files:
                path = _path(cwd, file.file)
                is_deleted = file.status == "deleted"
                action.changes.append(
                    edits.deleted(path) if is_deleted else edits.from_unified(path, file.patch)
                )
        return action


class FormOption(Option):
    value: str


class FormField(Payload):
    key: str
    type: str
    title: str | None = None
    description: str | None = None
    when: object = None
    options: list[FormOption] = []
    required: bool = False
    hidden: bool = False
    custom: bool = False
    default: object = None

    def _values(self) -> dict[str, object]:
        """By label."""
        if self.type == "boolean":
            return {"Yes": True, "No": False}
        return {option.label: option.value for option in self.options}

    def question(self, may_skip: bool) -> Question:
        described = {option.label: option.description for option in self.options}
        options = [Option(label=label, description=described.get(label, "")) for label in self._values()]
        return Question(
            text=self.description or self.title or self.key,
            header=self.title or "",
            options=options,
            multiple=self.type == "multiselect",
            accepts="option" if options and not self.custom else _NUMBERS.get(self.type, "any"),
            optional=may_skip and (not self.required or self.default is not None),
        )

    def value(self, answer: str) -> object:
        values = self._values()
        if not answer.strip():
            return self.default
        if self.type == "multiselect":
            labels = self.question(False).chosen(answer) or answer.split(", ")
            return [values.get(label, label) for label in labels]
        if self.type in _NUMBERS:
            with contextlib.suppress(ValueError):
                return int(answer) if self.type == "integer" else float(answer)
        return values.get(answer, answer)


class Form(Request):
    title: str = ""
    fields: list[FormField]
    call_id: str | None = at("metadata.tool.id", None)
    kind: str = at("metadata.kind", "")
    message: str = at("metadata.message", "")

    @property
    def _shown(self) -> list[FormField]:
        return [field for field in self.fields if not field.hidden]

    def action(self) -> Action:
        if not self._shown or any(field.type not in _FIELD_TYPES or field.when for field in self._shown):
            raise PulseError(
                "invalid", "Pulse cannot show a form with a link, or with fields that depend on others."
            )
        action = _action(self.call_id or self.id, "question", self.model_dump(include={"fields"}))
        action.questions = [field.question(may_skip=self.kind != "question") for field in self._shown]
        if self.kind != "question":
            # A card shows its questions and nothing else, so the first one says who asks, and why.
            first = action.questions[0]
            first.text = "\n\n".join(filter(None, [self.title, self.message[:4000], first.text]))
        return action

    def fill(self, answers: list[str]) -> dict[str, object]:
        given = {field.key: answer for field, answer in zip(self._shown, answers, strict=False)}
        filled = {field.key: field.value(given.get(field.key, "")) for field in self.fields}
        return {key: value for key, value in filled.items() if value is not None}


def _path(cwd: str, path: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))


def _action(call_id: str, tool: str, arguments: dict[str, Any]) -> Action:
    return Action(id=call_id, tool=_NAMES.get(tool, tool), input=arguments, harmless=tool in _HARMLESS)


def tool_action(call_id: str, tool: str, arguments: dict[str, Any], cwd: str) -> Action:
    """The model writes `arguments`, so they may hold anything."""
    action = _action(call_id, tool, arguments)
    match tool, arguments:
        case "shell", {"command": str(text)}:
            action.command, action.cwd = text, _path(cwd, str(arguments.get("workdir") or "."))
            action.flags = ["Runs in the background"] * bool(arguments.get("background"))
        case "write", {"path": str(path), "content": str(content)}:
            action.changes = [writes.write(_path(cwd, path), content)]
        case "edit", {"path": str(path), "oldString": str(old), "newString": str(new)}:
            action.changes = [writes.edit(_path(cwd, path), old, new, bool(arguments.get("replaceAll")))]
        case "patch", {"patchText": str(patch)}:
            action.changes = patches.changes_of(patch, cwd, writes.DIALECT)
        case "read" | "grep" | "glob", _:
            action.reads = _path(cwd, str(arguments.get("path") or "."))
    return action
