"""Claude Code's JSON, checked once at the boundary: hook payloads and answers, and transcript entries."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from observer.agents.claude import modes
from observer.agents.claude.pricing import ApiUsage, Charge, CostReport
from observer.agents.forms import Form, result_of
from observer.approvals.gate import Answer
from observer.system.text import decode_json
from relay.protocol.base import Id
from relay.protocol.errors import PulseError

MAX_PAYLOAD = 32_000_000
# The hooks that come before a call, and can deny it.
GATE_EVENTS = ("PreToolUse", "PreSkillShellCommand")
# Claude Code wraps text that it wrote itself in these.
_MACHINE_MADE = (
    "<task-notification",
    "<system-reminder",
    "<command-",
    "<local-command-",
    "<bash-",
    "[Request int",
)
AFTER_USAGE_LIMIT = "Your claude.ai usage limit has reset"

Output = dict[str, Any]
AnswerStyle = Literal["gate", "restricted gate", "skill", "prompt", "form"]


def is_machine_made(prompt: str) -> bool:
    return prompt.lstrip().startswith((*_MACHINE_MADE, AFTER_USAGE_LIMIT))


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
    if mode := approval.verdict.mode:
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


class Block(BaseModel):
    type: str
    text: str = ""
    id: str = Field(default="", max_length=200)
    name: str = Field(default="", max_length=200)
    input: dict[str, Any] = {}
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Any = None


def _as_blocks(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class ApiMessage(BaseModel):
    id: str = ""
    model: str = ""
    content: Annotated[list[Block], BeforeValidator(_as_blocks)] = []
    usage: ApiUsage | None = None


class _Origin(BaseModel):
    kind: str = "human"


class _PermissionDecision(BaseModel):
    source: str = ""


class _Limit(BaseModel):
    resetsAt: float | None = Field(default=None, allow_inf_nan=False)


class Entry(BaseModel):
    """A line of a transcript."""

    type: Literal[
        "user", "assistant", "call-started", "cost-state", "system", "queue-operation", "continued-in"
    ]
    uuid: str | None = None
    timestamp: datetime | None = None
    cwd: str | None = None
    gitBranch: str | None = None
    message: ApiMessage = ApiMessage()
    promptId: str | None = None
    promptSource: str | None = None
    origin: _Origin | None = None
    sentAtMs: float | None = None
    isMeta: bool | None = None
    isCompactSummary: bool | None = None
    toolUseId: str = ""
    toolUseResult: Any = None
    toolDenialKind: str | None = None
    permissionDecision: _PermissionDecision | None = None
    totalCostUSD: float = Field(default=0, ge=0, allow_inf_nan=False)
    modelUsage: dict[str, Charge] = {}
    startTime: float | None = None
    requestedModel: str | None = None
    apiError: str | None = None
    quotaLimits: _Limit = _Limit()
    retryAttempt: int | None = None
    maxRetries: int | None = None
    retry_error: str = Field(default="", validation_alias=AliasPath("error", "formatted"))
    content: Any = None
    continuedInSessionId: Id | None = None
    end: int = 0
    """Pulse's own: the offset after the line."""

    def blocks(self, kind: str) -> list[Block]:
        return [block for block in self.message.content if block.type == kind]

    @property
    def bill(self) -> CostReport:
        since = self.startTime and self.startTime / 1000
        return CostReport(cost_usd=self.totalCostUSD, by_model=self.modelUsage, since=since)

    @property
    def is_prompt(self) -> bool:
        return self.type == "user" and not self.blocks("tool_result")

    @property
    def is_answered_by_person(self) -> bool:
        """For a call's result: at the terminal's dialog, or at a host's."""
        source = self.permissionDecision.source if self.permissionDecision else ""
        return source.startswith("user") or self.toolDenialKind == "user-rejected"

    @property
    def is_from_elsewhere(self) -> bool:
        return self.promptSource == "system" or (self.origin is not None and self.origin.kind != "human")

    @property
    def is_automatic(self) -> bool:
        return bool(self.isMeta or self.isCompactSummary or self.is_from_elsewhere)

    @property
    def typed_text(self) -> str:
        """The words of a prompt, if a person wrote them."""
        texts = [block.text for block in self.blocks("text") if not is_machine_made(block.text)]
        return "\n".join(texts) if self.is_prompt and not self.is_automatic else ""
