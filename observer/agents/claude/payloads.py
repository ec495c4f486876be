"""Claude Code's JSON, checked once at the boundary: hook payloads and answers."""

import json
from typing import Any, Literal

from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    ValidationError,
    model_validator,
)

from observer.agents.claude import modes
from observer.agents.forms import Form, result_of
from observer.approvals.gate import Answer
from observer.system.text import decode_json
from relay.protocol.base import Id
from relay.protocol.errors import PulseError

MAX_PAYLOAD = 32_000_000
# The hooks that come before a call, and can deny it.
GATE_EVENTS = ("PreToolUse", "PreSkillShellCommand")

Output = dict[str, Any]
AnswerStyle = Literal["gate", "restricted gate", "skill", "prompt", "form"]


class _ContextWindow(BaseModel):
    context_window_size: int = Field(default=0, ge=0, lt=2**40)


class BackgroundWork(BaseModel):
    id: Id = "unknown"
    type: str = ""
    description: str = ""
    command: str = ""
    prompt: str = ""
    schedule: str = ""
    next_fire_at: float | None = Field(default=None, allow_inf_nan=False)


class ToolUse(BaseModel):
    tool_name: str = Field(default="", max_length=200)
    tool_input: dict[str, Any] = Field(default={}, validation_alias=AliasChoices("tool_input", "input"))
    tool_use_id: str | None = Field(default=None, max_length=200)
    agent_id: Id | None = None


class Hook(ToolUse, Form):
    hook_event_name: str = Field(max_length=100)
    session_id: Id
    cwd: str = Field(min_length=1, max_length=4096)
    transcript_path: str | None = Field(default=None, pattern=r"^[^\x00]*$", max_length=4096)
    permission_mode: str | None = Field(default=None, max_length=100)
    model: str | None = Field(default=None, max_length=200)
    context_window: _ContextWindow | None = None
    context_tokens: int | None = None
    agent_type: str | None = None
    source: str | None = None
    reason: str | None = None
    notification_type: str | None = None
    prompt: str = ""
    prompt_id: str | None = Field(default=None, max_length=200)
    attachments: list[Any] = []
    command_name: str = ""
    invoked_by: str = ""
    tool_response: Any = None
    duration_ms: float | None = None
    """How long the call ran, without the wait for its permission."""
    error: str = ""
    message_id: str = Field(default="", max_length=200)
    index: int = 0
    delta: str = ""
    last_assistant_message: str | None = None
    background_tasks: list[BackgroundWork] = []
    session_crons: list[BackgroundWork] = []

    @model_validator(mode="after")
    def _names_its_tool(self) -> "Hook":
        if self.hook_event_name in (*GATE_EVENTS, "PermissionRequest") and not self.tool_name:
            raise ValueError("tool_name is missing")
        return self

    @classmethod
    def parse(cls, raw: bytes) -> "Hook":
        try:
            return cls.model_validate(decode_json(raw))
        except ValidationError as error:
            raise PulseError.invalid("The hook payload", error) from None
        except ValueError as error:
            raise PulseError("invalid", f"The hook payload is not JSON ({error})") from None
        except RecursionError:
            raise PulseError("invalid", "The hook payload is nested too deeply") from None

    @property
    def stage(self) -> Literal["gate", "prompt"]:
        return "gate" if self.hook_event_name in GATE_EVENTS else "prompt"

    @property
    def answer_style(self) -> AnswerStyle:
        if self.hook_event_name == "PreToolUse":
            # In these modes an `allow` would run what the mode itself refuses.
            return "restricted gate" if self.permission_mode in ("dontAsk", "plan") else "gate"
        if self.hook_event_name == "Elicitation":
            return "form"
        return "skill" if self.hook_event_name == "PreSkillShellCommand" else "prompt"


def printed(output: Output) -> bytes:
    """Only a whole reply ends in a newline. A call that passes gets nothing else, and a waiter gets a JSON string."""
    return json.dumps(output.get("wake", output)).encode() + b"\n" if output else b"\n"


def as_context(hook: Hook, *notes: str) -> Output:
    note = "\n\n".join(filter(None, notes))
    return (
        {"hookSpecificOutput": {"hookEventName": hook.hook_event_name, "additionalContext": note}}
        if note
        else {}
    )


def prompt_decision(answer: Answer) -> Output:
    if answer.action != "allow":
        return {
            "behavior": "deny",
            "message": answer.message or "Pulse has no approval for this call.",
            "interrupt": answer.halt,
        }
    allowed: Output = {"behavior": "allow"}
    if not (approval := answer.approval) or not approval.verdict:
        return allowed
    # Left to itself, a headless agent goes from its plan back to the mode before it, even to bypass.
    if mode := approval.verdict.mode or ("manual" if approval.card.kind == "plan" else None):
        allowed["updatedPermissions"] = [
            {"type": "setMode", "mode": modes.for_hook(mode), "destination": "session"}
        ]
    # Questions and plans ignore a bare yes. Any other call must get one: Claude Code checks an updated input against
    # the user's `ask` rules again, and then refuses it.
    if approval.card.kind == "tool":
        return allowed
    answers = dict(
        zip((question.text for question in approval.card.questions), approval.verdict.answers, strict=True)
    )
    return allowed | {"updatedInput": answer.input | ({"answers": answers} if answers else {})}


def hook_output(style: str, answer: Answer) -> Output:
    if answer.action == "pass" or (style, answer.action) == ("skill", "allow"):
        return {}
    if style == "form":
        return {"hookSpecificOutput": {"hookEventName": "Elicitation", **result_of(answer)}}
    if style == "prompt":
        return {
            "hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": prompt_decision(answer)}
        }
    reason = {"allow": "Approved through Pulse", "ask": f"Pulse: {answer.message}"}.get(
        answer.action, answer.message
    )
    fields: Output = {"permissionDecision": answer.action, "permissionDecisionReason": reason}
    if answer.action == "allow":
        # Another hook could rewrite the input that the card showed.
        fields = {"updatedInput": answer.input} | (fields if style == "gate" else {})
    output = {"hookSpecificOutput": {"hookEventName": GATE_EVENTS[style == "skill"], **fields}}
    return output | {"continue": False, "stopReason": answer.message} if answer.halt else output
