"""One OpenCode session, with the sessions of its subagents."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from observer.agents.drivers import driver, protocol
from observer.agents.drivers.child import ErrorReply, UnreadableMessage, parse, skip_unreadable
from observer.agents.opencode import messages, server
from observer.agents.opencode.jobs import Jobs
from observer.agents.opencode.messages import (
    GATE_PLUGIN,
    NO_SESSION,
    Form,
    ModelInfo,
    Permission,
    SessionInfo,
)
from observer.model.calls import Action
from observer.system.text import one_line
from relay.protocol.errors import PulseError
from relay.protocol.results import PastSession
from relay.protocol.state import Choice


class OpenCode(driver.Driver):
    def __init__(self, config: protocol.DriverConfig, emit: driver.Emit) -> None:
        super().__init__(config, emit)
        self._cwd = config.cwd
        self._running: set[str] = set()
        self._tool_names: dict[str, str] = {}
        self._calls: dict[str, Action] = {}
        self._requests: dict[str, Permission | Form] = {}
        self._queued: dict[str, protocol.PromptAccepted] = {}
        """Pulse's prompts that OpenCode has not delivered yet."""
        self._model: str | None = None
        self._models: dict[str, ModelInfo] = {}
        self._step_models: dict[str, str] = {}
        """The model of the latest step, by session."""
        self._at_desk: dict[str, str] = {}
        """The session of each request that only the terminal can answer."""
        self._last_turn: protocol.TurnEnded | None = None

    async def connect(self) -> None:
        service = self.config.service
        self._server = await (server.join(self, service) if service else server.start(self))
        self._call, self._get = self._server.call, self._server.get
        self._jobs = Jobs(self, self._server)

    async def open(self) -> None:
        self._events = await self._server.subscribe()
        if self.session_id:
            session = await self._get(SessionInfo, f"session/{self.session_id}")
        else:
            # What `execute` runs can fetch any address, and never asks.
            rules = {"permissions": [{"action": "execute", "resource": "*", "effect": "deny"}]}
            new = {"location": {"directory": self._cwd}, **(rules if self.config.asked else {})}
            created = await self._call("POST", "session", new)
            session = parse(SessionInfo, created, "session")
        self.session_id, self._cwd = session.id, session.directory
        await (self._catch_up() if self.shared else self._check_gate())
        if self.config.bridge:
            await self._server.add_bridge(self.config.bridge, self._cwd)
        await self._jobs.catch_up(self._cwd)
        self._report_jobs()
        models = await self._get(list[ModelInfo], "model", directory=self._cwd)
        self._models = {model.full_id: model for model in models}
        if model := session.model or await self._call("GET", "model/default", directory=self._cwd):
            self._model = parse(ModelInfo, model, "model").full_id
        unpriced = self._is_unpriced(self._model, session)
        self.emit(protocol.UsageUpdated(tokens=session.tokens(), cost_usd=session.cost, unpriced=unpriced))
        self.emit(
            protocol.Opened(
                agent_session_id=self.session_id,
                running=self.session_id in self._running,
                model=self._model,
                models=[Choice(value=m.full_id, label=m.name, description=m.provider_id) for m in models],
                service_pid=self._server.service_pid,
                last_turn=self._last_turn,
            )
        )

    def _is_unpriced(self, model: str | None, usage: messages.Usage) -> bool:
        known = self._models.get(model or "")
        return bool(usage.input + usage.output and not usage.cost and not (known and known.cost))

    def _report_jobs(self) -> None:
        self._jobs.report(awaited={call.command for call in self._calls.values()})

    async def _check_gate(self) -> None:
        # Listing the agents waits until the project's plugins have loaded.
        await self._call("GET", "agent", directory=self._cwd)
        plugins = await self._get(list[messages.Plugin], "plugin", directory=self._cwd)
        if not any(plugin.id == GATE_PLUGIN and plugin.status == "active" for plugin in plugins):
            raise PulseError(
                "forbidden",
                f"OpenCode did not load the plugin {GATE_PLUGIN}, so Pulse cannot check its tool calls. "
                "Allow it in OpenCode's configuration, or start OpenCode in a terminal",
            )

    async def _catch_up(self) -> None:
        """Fetches what the event stream does not replay. The observer drops whatever comes both ways."""
        active = [
            name for name in await self._get(dict[str, object], "session/active") if await self.owns(name)
        ]
        await self.replay(driver.REPLAY_ON_JOIN)
        for session in active:
            self._turn_started(session)
            for value in await self._get(list[object], f"session/{session}/permission"):
                await self._on_request(Permission, value)
            for value in await self._get(list[object], f"session/{session}/form"):
                await self._on_request(Form, value)
        with contextlib.suppress(ErrorReply):
            for value in await self._get(list[object], f"session/{NO_SESSION}/form", directory=self._cwd):
                await self._on_request(Form, value)
        with skip_unreadable():
            for item in await self._get(list[messages.InboxItem], f"session/{self.session_id}/inbox"):
                self._on_enqueued(item.id, item)

    async def replay(self, limit: int) -> None:
        steps: list[list[protocol.AgentEvent]] = []
        path = f"session/{self.session_id}/message"
        for value in reversed(await self._get(list[object], path, order="desc", limit=str(min(limit, 200)))):
            with skip_unreadable():
                steps += await self._load_message(value)
        for step in steps[-limit:]:
            for event in step:
                self.emit(event)

    async def _load_message(self, value: object) -> list[list[protocol.AgentEvent]]:
        """Notes a stored message's unfinished calls, and returns the events of each prompt, reply and call."""
        message = parse(messages.StoredMessage, value, "message")
        if message.type == "idle":
            ended = parse(messages.ExecutionEnded, value, "message")
            self._last_turn = ended.event(ended.outcome, (ended.created_ms or 0) / 1000)
        if message.type == "user":
            return [[parse(messages.UserPrompt, value, "message").event(message.id)]]
        texts = [part.text or "" for part in message.content if part.type == "text"]
        steps: list[list[protocol.AgentEvent]] = [
            [protocol.TextDelta(id=f"{message.id}:{number}", text=text)] for number, text in enumerate(texts)
        ]
        for part in message.content:
            if part.state and (action := await self._tool_action(part.id, part.name, part.state)):
                steps.append([protocol.ToolCallStarted(action=action)])
                if part.state.status == "running":
                    self._calls[action.id] = action
                else:
                    steps[-1].append(part.state.result(action.id))
        return steps

    async def _tool_action(self, call_id: str, name: str, state: messages.ToolState) -> Action | None:
        """Returns None while the call's input is still streaming, and keeps the tool's name until then."""
        if isinstance(state.input, str):
            self._tool_names[call_id] = name
            return None
        return await asyncio.to_thread(messages.tool_action, call_id, name, state.input, self._cwd)

    async def cancel_turn(self) -> None:
        """Only a turn that runs can be interrupted, so it is woken first. The gate holds any call meanwhile."""
        await self._check_gate()
        await self._call(
            "POST", f"session/{self.session_id}/synthetic", {"text": "The turn was cut off. Stop."}
        )
        await self.interrupt()
        await self._call("POST", f"experimental/session/{self.session_id}/wait")

    async def _newest_sessions(self) -> list[SessionInfo]:
        """Those of private servers too, since all servers share one database."""
        return await self._get(list[SessionInfo], "session", limit=str(driver.MAX_LISTED), parentID="null")

    async def past(self) -> list[PastSession]:
        return [
            PastSession(
                id=session.id,
                agent="opencode",
                title=one_line(session.title or "", 80),
                cwd=session.directory,
                updated_at=session.updated_ms / 1000,
                live=False,
            )
            for session in await self._newest_sessions()
        ]

    async def watch(
        self, found: Callable[[str, str], None], was_missed: Callable[[str, float], bool]
    ) -> None:
        async def check(session_id: str) -> None:
            with contextlib.suppress(ErrorReply), skip_unreadable():
                session = await self._get(SessionInfo, f"session/{session_id}")
                if session.parent_id:
                    await check(session.parent_id)
                else:
                    found(session.id, session.directory)

        events = await self._server.subscribe("session.execution.started", "permission.asked")
        for session_id in await self._get(dict[str, object], "session/active"):
            await check(session_id)
        with contextlib.suppress(ErrorReply), skip_unreadable():
            for session in await self._newest_sessions():
                if session.idle_ms and was_missed(session.id, session.idle_ms / 1000):
                    found(session.id, session.directory)
        async for event in events:
            if isinstance(event.session_id, str):
                await check(event.session_id)

    async def find_parent(self, session_id: str) -> tuple[str | None, str | None]:
        session = await self._get(SessionInfo, f"session/{session_id}")
        return session.parent_id, session.agent

    async def listen(self) -> None:
        async for event in self._events:
            if event.type == "permission.asked":
                await self._on_request(Permission, event.data)
            elif event.type == "form.created":
                await self._on_request(Form, event.form)
            elif event.type.startswith("shell."):
                with skip_unreadable():
                    await self._jobs.take(event.type, event.data)
            elif isinstance(event.session_id, str) and (
                event.session_id == NO_SESSION or await self.owns(event.session_id)
            ):
                with skip_unreadable():
                    await self._on_event(event.type, event.data, event.session_id)

    async def _on_event(self, kind: str, data: object, session: str) -> None:
        subagent = self.subagent_id(session)
        match kind:
            case "session.execution.started":
                self._turn_started(session)
            case "session.execution.succeeded" | "session.execution.interrupted" | "session.execution.failed":
                ended = parse(messages.ExecutionEnded, data, kind).event(kind.rpartition(".")[2], time.time())
                await self._turn_ended(session, ended)
            case "session.retry.scheduled":
                retry = parse(messages.RetryScheduled, data, kind)
                self.emit(protocol.Retrying(attempt=retry.attempt, error=retry.error))
            case "session.inbox.enqueued" | "session.inbox.delivered" | "session.inbox.cancelled" if (
                not subagent
            ):
                inbox = parse(messages.InboxEvent, data, kind)
                if kind == "session.inbox.enqueued" and inbox.item:
                    self._on_enqueued(inbox.inbox_id, inbox.item)
                elif (queued := self._queued.pop(inbox.inbox_id, None)) and kind == "session.inbox.delivered":
                    self.emit(queued)
            case "session.text.started" | "session.text.delta" | "session.text.ended":
                text = parse(messages.TextEvent, data, kind)
                reply_id = f"{text.assistant_message_id}:{text.ordinal}"
                if kind == "session.text.started":
                    self.begin_reply(reply_id)
                elif kind == "session.text.delta":
                    self.continue_reply(reply_id, text.delta, subagent)
                else:
                    self.end_reply(reply_id, text.text, subagent)
            case "session.tool.input.started" | "session.tool.called":
                tool = parse(messages.ToolEvent, data, kind)
                name = self._tool_names.pop(tool.id, tool.name)
                if name and (action := await self._tool_action(tool.id, name, tool)):
                    action.subagent, self._calls[action.id] = subagent, action
                    self.emit(protocol.ToolCallStarted(action=action))
            case "session.tool.success" | "session.tool.failed":
                tool = parse(messages.ToolEvent, data, kind)
                self._calls.pop(tool.id, None)
                self.emit(tool.result(tool.id))
                self._report_jobs()
            case "permission.replied":
                replied = parse(messages.PermissionReplied, data, kind)
                self._resolve(replied.request_id, replied.reply != "reject")
            case "form.replied" | "form.cancelled":
                self._resolve(parse(messages.Request, data, kind).id, kind == "form.replied")
            case "session.usage.updated":
                usage = parse(messages.Usage, data, kind)
                self.emit(
                    protocol.UsageUpdated(subagent=subagent, tokens=usage.tokens(), cost_usd=usage.cost)
                )
            case "session.step.started":
                self._step_models[session] = parse(messages.StepStarted, data, kind).model.full_id
            case "session.step.ended":
                self._step_ended(session, parse(messages.Usage, data, kind))
            case "session.moved" if not subagent:
                self._cwd = parse(messages.Located, data, kind).directory

    def _turn_started(self, session: str) -> None:
        self._running.add(session)
        self.emit_turn(session, protocol.TurnStarted())

    async def _turn_ended(self, session: str, ended: protocol.TurnEnded) -> None:
        self._running.discard(session)
        # A request that was waiting vanishes without an event.
        over = {session} if self._running else {session, NO_SESSION}
        self._requests = {key: r for key, r in self._requests.items() if r.session_id not in over}
        for key in [key for key, owner in self._at_desk.items() if owner in over]:
            self._resolve(key, False)
        if session == self.session_id:
            await self._jobs.read_schedules()
            self._report_jobs()
        self.emit_turn(session, ended)

    def _step_ended(self, session: str, usage: messages.Usage) -> None:
        name = self._step_models.get(session, self._model)
        model = self._models.get(name or "")
        self.emit(
            protocol.UsageUpdated(
                subagent=self.subagent_id(session),
                context_used=sum(usage.tokens().model_dump().values()),
                context_size=model.context_size if model else None,
                replied=True,
                unpriced=self._is_unpriced(name, usage),
            )
        )

    def _on_enqueued(self, prompt_id: str, item: messages.InboxItem) -> None:
        if item.type != "user":
            return
        prompt = parse(messages.UserPrompt, item.payload, "prompt")
        if prompt.pulse_id:
            self._queued[prompt_id] = prompt.event(prompt_id)
        else:
            # Emitted as it is typed, because a prompt that was typed before a stop may be delivered after it.
            self.emit(prompt.event(prompt_id))

    async def _on_request(self, shape: type[Permission | Form], value: object) -> None:
        kind = shape.__name__.lower()
        try:
            address = parse(messages.Request, value, kind)
        except UnreadableMessage as error:
            # Without its ids the request cannot even be refused. In the shared service, the terminal answers.
            if not self.shared:
                raise
            driver.refusal(error)
            return
        if address.id in self._requests or not await self._is_ours(address):
            return
        try:
            request: Permission | Form = parse(shape, value, kind)
            if isinstance(request, Form):
                action, at_gate = request.action(), False
            else:
                action = await asyncio.to_thread(request.action, await self._find_call(request), self._cwd)
                at_gate = not self.shared and request.message == GATE_PLUGIN
            action.subagent = request.session_id if request.session_id in self.subagents else None
            self.emit(protocol.ApprovalRequested(key=request.id, action=action, at_gate=at_gate))
            self._requests[request.id] = request
        except Exception as error:
            cause = driver.refusal(error)
            self.emit(protocol.Unanswerable(key=address.id, why=cause))
            if self.shared:
                self._at_desk[address.id] = address.session_id
            else:
                await self._refuse(shape, address, cause)

    async def _is_ours(self, request: messages.Request) -> bool:
        if request.session_id != NO_SESSION:
            return await self.owns(request.session_id)
        return not self.shared or any(map(request.may_come_from, self._calls.values()))

    def _place(self, request: messages.Request) -> dict[str, str]:
        return {"directory": self._cwd} if request.session_id == NO_SESSION else {}

    async def _find_call(self, request: Permission) -> Action | None:
        if request.message_id and request.call_id not in self._calls:
            path = f"session/{request.session_id}/message/{request.message_id}"
            with contextlib.suppress(ErrorReply), skip_unreadable():
                await self._load_message(await self._call("GET", path))
        return self._calls.get(request.call_id or "")

    def _resolve(self, key: str, approved: bool) -> None:
        if self._requests.pop(key, None) or self._at_desk.pop(key, None):
            self.emit(protocol.ApprovalResolved(key=key, approved=approved))

    async def prompt(self, command: protocol.Prompt) -> None:
        session = f"session/{self.session_id}"
        if not self.shared:
            await self._check_gate()
        if command.model and command.model != self._model:
            provider, _, name = command.model.partition("/")
            if command.model not in self._models:
                raise PulseError(
                    "invalid", f"OpenCode has no model {command.model}. Name one as provider/model"
                )
            await self._call("POST", f"{session}/model", {"model": {"providerID": provider, "id": name}})
            self._model = command.model
        files = [{"uri": f"data:{kind};base64,{data}"} for kind, data in await driver.encode_images(command)]
        body = {"text": command.text, "files": files, "metadata": {"pulse": command.message_id}}
        await self._call("POST", f"{session}/prompt", {**body, "delivery": "steer"})

    async def answer(self, command: protocol.Answer) -> None:
        if (request := self._requests.get(command.key)) is None:
            return
        session = f"session/{request.session_id}"
        try:
            if not command.approve:
                await self._refuse(type(request), request, command.message)
            elif isinstance(request, Form):
                filled = {"answer": request.fill(command.answers)}
                await self._call("POST", f"{session}/form/{request.id}/reply", filled, **self._place(request))
            else:
                await self._call("POST", f"{session}/permission/{request.id}/reply", {"decision": "once"})
        except ErrorReply as error:
            # The terminal answered first, or the answer does not fit the form and the model must not wait on.
            if isinstance(request, Form):
                await self._refuse(Form, request, error.message)

    async def _refuse(self, shape: type[Permission | Form], request: messages.Request, message: str) -> None:
        session = f"session/{request.session_id}"
        with contextlib.suppress(ErrorReply):
            if shape is Form:
                await self._call(
                    "DELETE", f"{session}/form/{request.id}", message=message, **self._place(request)
                )
            else:
                # Without a message, a rejection would end the turn.
                reply = {"decision": "reject", "message": message}
                await self._call("POST", f"{session}/permission/{request.id}/reply", reply)

    async def stop_job(self, job_id: str) -> None:
        await self._jobs.stop(job_id, self._cwd)

    async def interrupt(self, keep_jobs: bool = False) -> None:
        # What Pulse has queued would otherwise be read with the next prompt, after being shown as failed.
        for prompt_id in list(self._queued):
            with contextlib.suppress(ErrorReply):
                await self._call("DELETE", f"session/{self.session_id}/inbox/{prompt_id}")
        for session in [self.session_id, *self._running - {self.session_id}]:
            with contextlib.suppress(ErrorReply):
                await self._call("POST", f"session/{session}/interrupt")
        if not keep_jobs:
            await self._jobs.pause_schedules()
