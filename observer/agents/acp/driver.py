"""One session of an ACP agent, through the protocol's own SDK. The driver always has a process of its own."""

import asyncio
import contextlib
import logging
import os
import secrets
import uuid
from collections.abc import Awaitable
from datetime import datetime
from typing import Any, TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

from observer import VERSION
from observer.agents.acp import tools
from observer.agents.drivers import child, driver, protocol
from observer.agents.drivers.child import REQUEST_SECONDS, AgentExited
from observer.system.text import one_line
from relay.protocol.errors import PulseError
from relay.protocol.results import PastSession
from relay.protocol.state import Choice, Todo

T = TypeVar("T")

_AUTH_REQUIRED, _INTERNAL_ERROR = -32000, -32603
_ENDINGS = {
    "end_turn": protocol.TurnEnded(outcome="done"),
    "cancelled": protocol.TurnEnded(outcome="interrupted"),
    "max_tokens": protocol.TurnEnded(outcome="stopped", detail="The agent reached its token limit."),
    "max_turn_requests": protocol.TurnEnded(outcome="stopped", detail="The agent reached its turn limit."),
}


def _drop_traceback(record: logging.LogRecord) -> bool:
    """The SDK logs each message that it cannot parse. Its traceback would bury the agent's own errors on stderr."""
    record.exc_info = None
    return True


class Acp(driver.Driver):
    """Also the SDK's `Client`. It offers the agent no files and no terminals, so two methods suffice."""

    def __init__(self, config: protocol.DriverConfig, emit: driver.Emit) -> None:
        super().__init__(config, emit)
        self._muted = False
        self._reply: tuple[str | None, str] | None = None
        """The agent's id and Pulse's for the reply that is being streamed."""
        self._calls: dict[str, schema.ToolCallUpdate] = {}
        self._started_calls: set[str] = set()
        self._requests: dict[str, asyncio.Future[bool | None]] = {}
        self._notes: list[str] = []
        self._model_option: schema.SessionConfigOptionSelect | None = None
        self._failure: Exception | None = None
        """A bug in a callback, which the SDK would swallow. `listen` raises it."""

    async def connect(self) -> None:
        logging.getLogger("acp.connection").addFilter(_drop_traceback)
        # `opencode acp` also opens an HTTP API on loopback, with no password unless this is set.
        env = {} if os.environ.get(name := "OPENCODE_SERVER_PASSWORD") else {name: secrets.token_urlsafe(32)}
        output, self._process = await self.stack.enter_async_context(child.spawn(self.config, env=env))
        self._agent = acp.connect_to_agent(cast(acp.Client, self), child.JsonLines(output, self._process))
        self.stack.push_async_callback(self._agent.close)
        client = schema.Implementation(name="pulse", version=VERSION)
        hello = await self._request(self._agent.initialize(acp.PROTOCOL_VERSION, client_info=client))
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise PulseError(
                "conflict",
                f"Pulse speaks version {acp.PROTOCOL_VERSION} of the Agent Client Protocol, "
                f"and {self.config.label} speaks version {hello.protocol_version}.",
            )
        offered = hello.agent_capabilities or schema.AgentCapabilities()
        self._can_load = offered.load_session
        self._takes_images = bool(offered.prompt_capabilities and offered.prompt_capabilities.image)
        self._session_capabilities = offered.session_capabilities or schema.SessionCapabilities()

    async def _request(self, request: Awaitable[T], seconds: float | None = REQUEST_SECONDS) -> T:
        label = self.config.label
        try:
            return await asyncio.wait_for(request, seconds)
        except acp.RequestError as error:
            hint = " Log in to it in a terminal." * (error.code == _AUTH_REQUIRED)
            raise PulseError("failed", f"{label} refused: {error}.{hint}") from None
        except ValidationError as error:
            raise child.UnreadableMessage(error.title, error) from None
        except TimeoutError:
            why = (
                f"{label} did not answer in {seconds:g} seconds. Check that its command starts an ACP agent."
            )
            raise PulseError("failed", why) from None
        except ConnectionError:
            raise AgentExited(label) from None

    async def open(self) -> None:
        opened: schema.NewSessionResponse | schema.ResumeSessionResponse | schema.LoadSessionResponse
        where: dict[str, Any] = {"cwd": self.config.cwd, "mcp_servers": []}
        # The journal already has the history that a resumed session replays.
        self._muted = True
        if not self.session_id:
            opened = await self._request(self._agent.new_session(**where))
            self.session_id = opened.session_id
        elif self._session_capabilities.resume:
            opened = await self._request(self._agent.resume_session(session_id=self.session_id, **where))
        elif self._can_load:
            opened = await self._request(self._agent.load_session(session_id=self.session_id, **where))
        else:
            raise PulseError("conflict", f"{self.config.label} cannot resume a session. Start a new one.")
        self._muted = False
        event = protocol.Opened(agent_session_id=self.session_id, images=self._takes_images)
        for option in opened.config_options or ():
            if isinstance(option, schema.SessionConfigOptionSelect) and option.category == "model":
                self._model_option, event.model = option, option.current_value
                event.models = [
                    Choice(value=model.value, label=model.name)
                    for entry in option.options
                    for model in (
                        entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry]
                    )
                ]
        self.emit(event)

    async def replay(self, limit: int) -> None:
        if self._can_load:
            await self._request(self._agent.load_session(self.config.cwd, self.session_id, mcp_servers=[]))

    async def past(self) -> list[PastSession]:
        if not self._session_capabilities.list:
            return []
        page = await self._request(self._agent.list_sessions())
        sessions = page.sessions
        while page.sessions and page.next_cursor and len(sessions) < driver.MAX_LISTED:
            page = await self._request(self._agent.list_sessions(cursor=page.next_cursor))
            sessions = sessions + page.sessions
        return [
            PastSession(
                id=found.session_id,
                agent="acp",
                title=one_line(found.title or "", 80),
                cwd=found.cwd,
                updated_at=child.parse(datetime, found.updated_at or 0, "session/list").timestamp(),
                live=False,
            )
            for found in sessions[: driver.MAX_LISTED]
        ]

    async def listen(self) -> None:
        # Not wait(): that also waits for any command that has inherited the agent's pipes.
        while self._process.returncode is None and self._failure is None:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
        raise self._failure or AgentExited(self.config.label)

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        try:
            if session_id == self.session_id and not self._muted:
                self._on_update(update)
        except Exception as error:
            self._failure = error

    def _on_update(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if self._reply is None or self._reply[0] != update.message_id:
                    self._reply = (update.message_id, uuid.uuid4().hex)
                    self.begin_reply(self._reply[1])
                self.continue_reply(self._reply[1], text)
            case schema.UserMessageChunk(content=schema.TextContentBlock(text=text)) if (
                self.config.job == "read"
            ):
                self._reply = None
                self.emit(protocol.PromptAccepted(id=uuid.uuid4().hex, text=text))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._reply = None
                self._on_tool_call(self._merge(update))
            case schema.AgentPlanUpdate(entries=steps):
                todos = [Todo(id=str(n), text=s.content[:300], status=s.status) for n, s in enumerate(steps)]
                self.emit(protocol.TodosUpdated(todos=todos))
            case schema.UsageUpdate(cost=cost, used=used, size=size):
                dollars = cost.amount if cost and cost.currency == "USD" else None
                self.emit(protocol.UsageUpdated(cost_usd=dollars, context_used=used, context_size=size))

    def _merge(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> schema.ToolCallUpdate:
        """Returns the whole call. An update holds only what has changed."""
        call = self._calls.setdefault(
            update.tool_call_id, schema.ToolCallUpdate(tool_call_id=update.tool_call_id)
        )
        for field, value in update:
            if value is not None and field in schema.ToolCallUpdate.model_fields:
                setattr(call, field, value)
        return call

    def _on_tool_call(self, call: schema.ToolCallUpdate) -> None:
        # While a call is pending, its input may still be streaming.
        if call.status not in (None, "pending") and call.tool_call_id not in self._started_calls:
            self._started_calls.add(call.tool_call_id)
            self.emit(protocol.ToolCallStarted(action=tools.action_of(call, self.config.cwd)))
        if call.status in ("completed", "failed"):
            self._started_calls.remove(call.tool_call_id)
            self.emit(tools.result_of(self._calls.pop(call.tool_call_id)))

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        by_kind = {option.kind: option.option_id for option in reversed(options)}
        try:
            # A lasting yes or no would change the agent's own rules, which the card does not ask for.
            approve = await self._ask(tool_call) if "allow_once" in by_kind else False
        except Exception as error:
            raise acp.RequestError(_INTERNAL_ERROR, driver.refusal(error)) from None
        choice = None if approve is None else by_kind.get("allow_once" if approve else "reject_once")
        if choice is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=choice)
        )

    async def _ask(self, update: schema.ToolCallUpdate) -> bool | None:
        """Returns None if the turn is interrupted first."""
        key, action = uuid.uuid4().hex, tools.action_of(self._merge(update), self.config.cwd)
        self._requests[key] = asyncio.get_running_loop().create_future()
        try:
            self.emit(protocol.ApprovalRequested(key=key, action=action))
            return await self._requests[key]
        finally:
            del self._requests[key]
            self.emit(protocol.ApprovalResolved(key=key))

    async def answer(self, command: protocol.Answer) -> None:
        if (request := self._requests.get(command.key)) and not request.done():
            request.set_result(command.approve)
            if command.noted:
                self._notes.append(command.message)

    async def prompt(self, command: protocol.Prompt) -> None:
        option = self._model_option
        if command.images and not self._takes_images:
            raise PulseError("invalid", f"{self.config.label} cannot take images")
        if command.model and not option:
            raise PulseError("invalid", f"{self.config.label} offers no choice of model")
        if command.model and option and command.model != option.current_value:
            await self._request(self._agent.set_config_option(option.id, self.session_id, command.model))
            option.current_value = command.model
        content: list[Any] = [schema.TextContentBlock(type="text", text=command.text)]
        for kind, data in await driver.encode_images(command):
            content.append(schema.ImageContentBlock(type="image", data=data, mime_type=kind))
        self.emit(protocol.TurnStarted())
        self.emit(
            protocol.PromptAccepted(id=command.message_id, text=command.text, message_id=command.message_id)
        )
        self.start_task(self._run_turn(content))
        # Yields to that task, so that a cancel cannot overtake the prompt.
        await asyncio.sleep(0)

    async def _run_turn(self, content: list[Any]) -> None:
        self._notes = []
        try:
            while content:
                self._reply = None
                reason = (await self._request(self._agent.prompt(self.session_id, content), None)).stop_reason
                # ACP's denial has no field for a note, so the user's note follows as a prompt.
                content, self._notes = [schema.TextContentBlock(type="text", text=n) for n in self._notes], []
            ended = _ENDINGS.get(reason) or protocol.TurnEnded(
                outcome="failed", detail=f"The agent stopped: {reason}."
            )
        except AgentExited:
            return
        except PulseError as error:
            ended = protocol.TurnEnded(outcome="failed", detail=error.message)
        except Exception as error:
            self._failure = error
            return
        self._calls, self._started_calls = {}, set()
        self.emit(ended)

    async def interrupt(self, keep_jobs: bool = False) -> None:
        self._notes = []
        await self._request(self._agent.cancel(self.session_id))
        for request in self._requests.values():
            if not request.done():
                request.set_result(None)
