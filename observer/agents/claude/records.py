"""The lines of Claude Code's transcripts, checked once at the boundary."""

import contextlib
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from observer.agents.claude import markup
from observer.agents.claude.pricing import ApiUsage, Charge, CostReport
from relay.protocol.base import Id


class Block(BaseModel):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = Field(default="", max_length=200)
    name: str = Field(default="", max_length=200)
    input: dict[str, Any] = Field(default_factory=dict)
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
    stop_reason: str | None = None


class _Origin(BaseModel):
    kind: str = "human"


class _PermissionDecision(BaseModel):
    source: str = ""


# A default that can change is copied for every line, so these two are frozen.
class _Limit(BaseModel, frozen=True):
    resetsAt: float | None = Field(default=None, allow_inf_nan=False)


class Compaction(BaseModel, frozen=True):
    trigger: str = ""
    preTokens: int = 0


class SubagentResult(BaseModel):
    """What the call that started a subagent returns. One that runs in the background has no totals."""

    agentId: Id
    agentType: str = "subagent"
    totalToolUseCount: int = Field(default=0, ge=0, lt=2**40)
    totalTokens: int = Field(default=0, ge=0, lt=2**40)


class Entry(BaseModel):
    """A line of a transcript."""

    type: Literal[
        "user", "assistant", "system", "call-started", "cost-state", "queue-operation", "continued-in",
        "custom-title", "ai-title", "summary",
    ]  # fmt: skip
    subtype: str = ""
    uuid: str | None = None
    parentUuid: str | None = None
    sessionId: str | None = None
    requestSessionId: str | None = None
    """In a reply that a fork has copied: the session that paid for it."""
    noCommandRan: bool = False
    """It reads as a `/model` that was typed, but the model was changed in another way."""
    isSidechain: bool = False
    agentId: Id | None = None
    entrypoint: str = ""
    timestamp: AwareDatetime | None = None
    cwd: str | None = None
    gitBranch: str | None = None
    message: ApiMessage = ApiMessage()
    promptId: str | None = None
    turnPromptId: str | None = None
    """A fork gives its copies a new `promptId`, and leaves this."""
    promptSource: str | None = None
    origin: _Origin | None = None
    sentAtMs: float | None = None
    isMeta: bool | None = None
    isCompactSummary: bool | None = None
    compactMetadata: Compaction = Compaction()
    title: str = Field(default="", validation_alias=AliasChoices("customTitle", "aiTitle", "summary"))
    leafUuid: str = ""
    isApiErrorMessage: bool = False
    toolUseId: str = ""
    toolUseResult: Any = None
    toolDenialKind: str | None = None
    permissionDecision: _PermissionDecision | None = None
    totalCostUSD: float = Field(default=0, ge=0, allow_inf_nan=False)
    modelUsage: dict[str, Charge] = Field(default_factory=dict)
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
    is_queued: bool = False
    """Pulse's own: a prompt that was taken up in the middle of a turn."""

    @model_validator(mode="before")
    @classmethod
    def _as_user_entry(cls, line: Any) -> Any:
        """Two more kinds of line hold what the user typed."""
        match line:
            case {"type": "system", "subtype": "local_command", "content": str(text)}:
                return line | {"type": "user", "message": {"content": text}}
            case {"attachment": {"type": "queued_command", "prompt": prompt} as queued}:
                own = {"uuid": queued.get("source_uuid") or line.get("uuid"), "is_queued": True}
                about = {name: queued.get(name) for name in ("origin", "isMeta")}
                return line | own | about | {"type": "user", "message": {"content": prompt}}
        return line

    def blocks(self, kind: str) -> list[Block]:
        return [block for block in self.message.content if block.type == kind]

    @property
    def bill(self) -> CostReport:
        since = self.startTime and self.startTime / 1000
        return CostReport(cost_usd=self.totalCostUSD, by_model=self.modelUsage, since=since)

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks("text"))

    @property
    def is_reply(self) -> bool:
        return self.type == "assistant" and self.message.model != "<synthetic>"

    @property
    def copied_from(self) -> str | None:
        return self.requestSessionId if self.requestSessionId != self.sessionId else None

    @property
    def subagent_result(self) -> SubagentResult | None:
        if isinstance(self.toolUseResult, dict) and "agentId" in self.toolUseResult:
            with contextlib.suppress(ValidationError):
                return SubagentResult.model_validate(self.toolUseResult)
        return None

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
    def starts_turn_by_itself(self) -> bool:
        return self.is_from_elsewhere or self.text.startswith(markup.WAKE_UP)

    @property
    def is_automatic(self) -> bool:
        return bool(self.isMeta or self.isCompactSummary or self.is_from_elsewhere)

    @property
    def typed(self) -> markup.Typed | None:
        """What a person typed or ran, if this is their prompt."""
        if not self.is_prompt or self.is_automatic or self.isSidechain:
            return None
        found = markup.typed_in([block.text for block in self.blocks("text")])
        return found or (markup.Typed("words", "") if self.blocks("image") else None)
