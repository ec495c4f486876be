"""The messages that a headless Claude Code writes, as far as Pulse has a use for them, and Pulse's requests."""

import secrets

from pydantic import AliasPath, BaseModel, Field

from observer.agents import forms
from observer.agents.claude.modes import BYPASS
from observer.agents.claude.payloads import (
    Hook,
    Output,
    ToolUse,
)
from observer.agents.claude.pricing import Charge
from observer.agents.claude.quota import RateLimitEvent


def control(subtype: str, **fields: object) -> Output:
    request = {"subtype": subtype, **fields}
    return {"type": "control_request", "request_id": f"{subtype}-{secrets.token_hex(4)}", "request": request}


class _Delta(BaseModel):
    text: str = ""


class _ApiEvent(BaseModel):
    type: str
    delta: _Delta = _Delta()


class StreamEvent(BaseModel):
    uuid: str = ""
    parent_tool_use_id: str | None = None
    event: _ApiEvent


class UserEcho(BaseModel):
    uuid: str = ""


class Init(BaseModel):
    session_id: str
    model: str
    permissionMode: str


class _Offer(BaseModel):
    """A model or a slash command."""

    name: str = ""
    value: str = ""
    displayName: str = ""
    description: str = ""


class _Account(BaseModel):
    email: str | None = None
    subscriptionType: str | None = None
    apiKeySource: str | None = None
    tokenSource: str | None = None
    apiProvider: str | None = None

    def describe(self) -> str:
        if self.apiProvider not in (None, "firstParty"):
            return f"{self.apiProvider} credentials"
        if self.apiKeySource not in (None, "none"):
            return f"API key from {self.apiKeySource}"
        token = "" if self.tokenSource in (None, "none") else f"Token from {self.tokenSource}"
        return ", ".join(filter(None, [self.email, self.subscriptionType])) or token


class Initialized(BaseModel):
    models: list[_Offer]
    commands: list[_Offer]
    account: _Account = _Account()
    current_permission_mode: str | None = None


class _Effective(BaseModel):
    model: str | None = None
    effortLevel: str | None = None
    model_variable: str | None = Field(default=None, validation_alias=AliasPath("env", "ANTHROPIC_MODEL"))


class _SettingsFile(BaseModel):
    source: str
    mode: str | None = Field(None, validation_alias=AliasPath("settings", "permissions", "defaultMode"))


class Settings(BaseModel):
    effective: _Effective = _Effective()
    sources: list[_SettingsFile] = []
    """From the weakest."""

    @property
    def default_mode(self) -> str:
        """A file in the project, which an agent could have written, cannot pick a mode that seldom asks."""
        picked = [
            file.mode
            for file in self.sources
            if file.source not in ("projectSettings", "localSettings") or file.mode not in ("auto", BYPASS)
        ]
        return next(filter(None, reversed(picked)), "default")


class Reply(BaseModel):
    """To any other request of Pulse's."""

    request_id: str
    error: str | None = None
    model: str = Field("", validation_alias=AliasPath("response", "model"))


class ModeChanged(BaseModel):
    permissionMode: str


class HookRequest(BaseModel):
    request_id: str
    hook: Hook = Field(validation_alias=AliasPath("request", "input"))


class PromptRequest(ToolUse):
    request_id: str
    tool_name: str = Field(min_length=1, max_length=200)


class FormRequest(forms.Form):
    request_id: str


class Retrying(BaseModel):
    attempt: int
    max_retries: int | None = None
    error: str = ""
    error_status: int | None = None


class JobEnded(BaseModel):
    task_id: str
    status: str = ""


class Cancel(BaseModel):
    request_id: str


class Result(BaseModel):
    subtype: str
    is_error: bool
    result: str | None = None
    errors: list[str] = []
    api_error_status: int | None = None
    user_message_uuids: list[str] | None = None
    total_cost_usd: float = Field(default=0, ge=0, allow_inf_nan=False)
    modelUsage: dict[str, Charge] = {}


Message = (
    StreamEvent
    | UserEcho
    | Init
    | Initialized
    | Settings
    | Reply
    | ModeChanged
    | HookRequest
    | PromptRequest
    | FormRequest
    | Retrying
    | JobEnded
    | Cancel
    | Result
    | RateLimitEvent
)


def decode(message: object) -> Message | None:
    match message:
        case {"type": "stream_event", "parent_tool_use_id": None}:
            piece = StreamEvent.model_validate(message)
            return piece if piece.event.delta.text or piece.event.type == "content_block_start" else None
        case {"type": "user", "isReplay": True}:
            return UserEcho.model_validate(message)
        case {"type": "system", "subtype": "init"}:
            return Init.model_validate(message)
        case {"type": "control_response", "response": {"response": {"models": _} as reply}}:
            return Initialized.model_validate(reply)
        case {"type": "control_response", "response": {"response": {"effective": _} as reply}}:
            return Settings.model_validate(reply)
        case {"type": "control_response", "response": reply}:
            return Reply.model_validate(reply)
        case {"type": "system", "subtype": "status", "permissionMode": str()}:
            return ModeChanged.model_validate(message)
        case {
            "type": "control_request",
            "request": {"subtype": "can_use_tool"} as body,
            "request_id": name,
        }:
            return PromptRequest.model_validate({**body, "request_id": name})
        case {
            "type": "control_request",
            "request": {"subtype": "elicitation"} as body,
            "request_id": name,
        }:
            return FormRequest.model_validate({**body, "request_id": name})
        case {"type": "system", "subtype": "api_retry"}:
            return Retrying.model_validate(message)
        case {"type": "system", "subtype": "task_notification"}:
            return JobEnded.model_validate(message)
        case {"type": "control_request"}:
            return HookRequest.model_validate(message)
        case {"type": "control_cancel_request"}:
            return Cancel.model_validate(message)
        case {"type": "rate_limit_event"}:
            return RateLimitEvent.model_validate(message)
        case {"type": "result"}:
            return Result.model_validate(message)
    return None
