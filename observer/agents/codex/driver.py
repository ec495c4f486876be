"""One Codex thread, with the threads of its subagents."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable
from typing import Any

from observer import VERSION
from observer.agents.codex import limits, messages, requests, rpc, thread_config
from observer.agents.codex.hook_server import HookServer
from observer.agents.codex.messages import Item, Page, ThreadReply, ToolItem, TurnMessage, parse_item
from observer.agents.codex.open_requests import OpenRequests
from observer.agents.codex.terminals import Terminals
from observer.agents.codex.user_hook import UserHook
from observer.agents.drivers import child, driver, protocol
from observer.agents.drivers.child import ErrorReply, parse, skip_unreadable
from observer.model.calls import Action
from observer.system.text import one_line
from relay.protocol.errors import PulseError
from relay.protocol.results import JobOutput, PastSession
from relay.protocol.state import Choice, Todo

TESTED = (0, 177)
# A thread cannot be joined until its first turn has reached the disk.
JOIN_TRIES = 25
MAY_LEAVE_SANDBOX = "Once approved, Codex may run it outside its sandbox"
# Codex's terminal gives its prompts ids too, so Pulse marks its own prompts, and its notes on denials.
_PROMPT, _NOTE = "pulse-prompt-", "pulse-note-"
_NO_SANDBOX = "dangerFullAccess"
_STEPS: dict[str, Any] = {"inProgress": "in_progress", "completed": "completed"}


class Codex(driver.Driver):
    def __init__(self, config: protocol.DriverConfig, emit: driver.Emit) -> None:
        super().__init__(config, emit)
        self._hooks = HookServer(self, self._on_hook_call)
        self._user_hook = UserHook(self)
        self._turns: dict[str, str] = {}
        self._starting_turn = ""
        """A turn that Codex has accepted, and may not have announced yet."""
        self._calls: dict[str, Action] = {}
        self._requests = OpenRequests(self, self._calls)
        self._queued: set[str] = set()
        """The ids of the prompts that were seen waiting in Codex's queue."""
        self._sandboxes: dict[str, str | None] = {}

    async def connect(self) -> None:
        if self.config.service:
            self._rpc = await rpc.join(self, self.config.service)
        else:
            self.note_version(await child.read_version(self.config), TESTED)
            self._rpc = await rpc.start(self, await self._hooks.listen())
        self._terminals, self._limits = Terminals(self, self._rpc), limits.Limits(self, self._rpc)
        hello = {
            "clientInfo": {"name": "pulse", "version": VERSION},
            "capabilities": {"experimentalApi": True},
        }
        self.note_version(
            (await self._rpc.fetch(messages.ServerInfo, "initialize", **hello)).user_agent, TESTED
        )
        await self._rpc.send(method="initialized")

    async def open(self) -> None:
        models = []
        if self.shared:
            opened = await self._join(self.session_id)
            await self._catch_up(opened)
        else:
            config = await self._hooks.trust(self._rpc) | await thread_config.additions(
                self.config, self._rpc
            )
            if self.session_id:
                opened = await self._resume(self.session_id, config=config)
            else:
                # The folder is the server's own. Naming it would mark it trusted in the user's configuration.
                opened = await self._rpc.fetch(ThreadReply, "thread/start", config=config)
            if self.config.asked == "to_read" and opened.sandbox != "readOnly":
                raise PulseError("forbidden", "Codex's configuration does not allow its read-only sandbox.")
            with contextlib.suppress(ErrorReply), skip_unreadable():
                models = [
                    Choice(
                        value=model.model, label=model.display_name, description=one_line(model.description)
                    )
                    for model in (await self._rpc.fetch(Page[messages.ModelInfo], "model/list")).data
                ]
        self.session_id = opened.thread.id
        self._sandboxes[self.session_id] = opened.sandbox
        while self.shared and not self._rpc.waiting.empty():
            await self._handle(await self._rpc.next())
        ended = [self._limits.ending(turn) for turn in opened.turns if turn.status != "inProgress"]
        self.emit(
            protocol.Opened(
                agent_session_id=self.session_id,
                running=self.session_id in self._turns,
                model=opened.model,
                models=models,
                own_edits=opened.own_edits(),
                service_pid=self._rpc.service_pid,
                last_turn=next(iter(ended), None),
            )
        )
        if self.shared:
            self.start_task(self._limits.ask())

    async def _resume(self, thread: str, **more: object) -> ThreadReply:
        return await self._rpc.fetch(ThreadReply, "thread/resume", threadId=thread, excludeTurns=True, **more)

    async def _read_thread(self, thread: str) -> messages.Thread:
        return (await self._rpc.fetch(ThreadReply, "thread/read", threadId=thread)).thread

    async def _join(self, thread: str) -> ThreadReply:
        """Subscribes, and has Codex repeat the requests that wait. Only this page has a waiting edit's diff."""
        for _ in range(JOIN_TRIES):
            with contextlib.suppress(ErrorReply):
                return await self._resume(thread, initialTurnsPage={"itemsView": "full", "limit": 1})
            await asyncio.sleep(0.2)
        return await self._resume(thread)

    async def _catch_up(self, opened: ThreadReply) -> None:
        await self._note_queue()
        await self.replay(driver.REPLAY_ON_JOIN)
        await self._replay_running_turn(self.session_id, opened)
        for thread in (await self._rpc.fetch(Page[str], "thread/loaded/list")).data:
            await self.owns(thread)

    async def _note_queue(self) -> None:
        """A prompt that waits in Codex's queue may be delivered after a stop, though it was typed before."""
        with contextlib.suppress(ErrorReply), skip_unreadable():
            page = await self._rpc.fetch(
                Page[messages.QueuedPrompt], "thread/queue/list", threadId=self.session_id
            )
            self._queued |= {prompt.client_user_message_id for prompt in page.data}

    async def _replay_running_turn(self, thread: str, opened: ThreadReply) -> None:
        self._sandboxes[thread] = opened.sandbox
        for turn in opened.turns:
            if turn.status == "inProgress":
                self._turn_started(thread, turn.id)
                for value in turn.items[-driver.REPLAY_ON_JOIN :]:
                    with skip_unreadable():
                        if (item := parse_item(value)).type == "userMessage" or item.status == "inProgress":
                            await self._item_started(item, thread)
        await self._terminals.catch_up(thread)

    async def replay(self, limit: int) -> None:
        entries: list[messages.ItemMessage] = []
        query = {"threadId": self.session_id, "limit": limit, "sortDirection": "desc"}
        while len(entries) < limit:
            page = await self._rpc.fetch(Page[messages.ItemMessage], "thread/items/list", **query)
            entries += page.data
            if not (page.data and page.next_cursor):
                break
            query["cursor"] = page.next_cursor
        for entry in reversed(entries[:limit]):
            with skip_unreadable():
                await self._item_started(item := parse_item(entry.item), self.session_id)
                if item.status != "inProgress":
                    await self._item_completed(item, self.session_id, past=True)

    async def past(self) -> list[PastSession]:
        threads: list[messages.Thread] = []
        cursor = None
        while len(threads) < driver.MAX_LISTED:
            page = await self._rpc.fetch(Page[messages.Thread], "thread/list", limit=100, cursor=cursor)
            threads, cursor = threads + page.data, page.next_cursor
            if not (page.data and cursor):
                break
        return [
            PastSession(
                id=thread.id,
                agent="codex",
                title=one_line(thread.name or thread.preview, 80),
                cwd=thread.cwd,
                updated_at=thread.updated_at,
                live=False,
            )
            for thread in threads
        ]

    async def watch(
        self, found: Callable[[str, str], None], was_missed: Callable[[str, float], bool]
    ) -> None:
        async def check(thread_id: str) -> None:
            with contextlib.suppress(ErrorReply), skip_unreadable():
                thread = await self._read_thread(thread_id)
                # An ephemeral thread is one of Codex's own jobs, such as making a title.
                if (thread.preview or thread.status == "active") and not (
                    thread.ephemeral or thread.parent_thread_id
                ):
                    found(thread.id, thread.cwd)

        for thread_id in (await self._rpc.fetch(Page[str], "thread/loaded/list")).data:
            await check(thread_id)
        while True:
            if (message := await self._rpc.next()).method == "thread/status/changed":
                with skip_unreadable():
                    if (
                        changed := parse(messages.StatusChanged, message.params, message.method)
                    ).status == "active":
                        await check(changed.thread_id)

    async def find_parent(self, session_id: str) -> tuple[str | None, str | None]:
        thread = await self._read_thread(session_id)
        # An ephemeral thread cannot be joined.
        return None if thread.ephemeral else thread.parent_thread_id, thread.agent_nickname

    async def subscribe(self, subagent_id: str) -> None:
        await self._replay_running_turn(subagent_id, await self._join(subagent_id))

    async def listen(self) -> None:
        while True:
            await self._handle(await self._rpc.next())

    async def _handle(self, message: rpc.Message) -> None:
        method, thread = str(message.method), message.thread_id
        if message.id is None and method.startswith("account/"):
            with skip_unreadable():
                await self._limits.take_notification(method, message.params)
            return
        if message.id is None:
            if isinstance(thread, str) and await self.owns(thread):
                with skip_unreadable():
                    await self._on_notification(method, message.params, thread)
            return
        try:
            await self._on_request(message.id, method, message.params)
        except Exception as error:
            cause = driver.refusal(error)
            # In the shared daemon, the terminal answers what Pulse cannot.
            if not self.shared:
                await self._rpc.send(id=message.id, error={"code": -32602, "message": cause})
            if method in requests.REQUESTS and isinstance(thread, str) and await self.owns(thread):
                self._requests.add_unanswerable(message.id, thread, cause)

    async def _on_notification(self, method: str, params: object, thread: str) -> None:
        subagent = self.subagent_id(thread)
        match method:
            case "turn/started":
                self._turn_started(thread, parse(TurnMessage, params, method).turn.id)
                if self.shared and subagent is None:
                    self.start_task(self._user_hook.check_trust(self._rpc))
            case "turn/completed":
                turn = parse(TurnMessage, params, method).turn
                await self._terminals.model_moved_on(thread)
                self._turn_completed(thread, turn)
            case "item/started":
                item = parse_item(parse(messages.ItemMessage, params, method).item)
                if item.type in ("commandExecution", "fileChange") and not (self.shared or self._hooks.calls):
                    raise PulseError(
                        "failed", "Codex made a tool call without asking Pulse, so Pulse closed it."
                    )
                await self._item_started(item, thread)
            case "item/completed":
                await self._item_completed(
                    parse_item(parse(messages.ItemMessage, params, method).item), thread
                )
            case "item/agentMessage/delta":
                delta = parse(messages.Delta, params, method)
                self.continue_reply(delta.item_id, delta.delta, subagent)
            case "item/commandExecution/outputDelta":
                delta = parse(messages.Delta, params, method)
                self._terminals.printed(delta.item_id, delta.delta)
            case "error":
                self._limits.take_error(parse(limits.TurnError, params, method))
            case "serverRequest/resolved":
                self._requests.answered(parse(messages.RequestResolved, params, method).request_id)
            case "thread/queue/changed" if subagent is None:
                await self._note_queue()
            case "thread/settings/updated":
                self._sandboxes[thread] = parse(messages.SettingsUpdated, params, method).sandbox
            case "thread/tokenUsage/updated":
                usage = parse(messages.TokenUsage, params, method)
                self._limits.model_replied()
                await self._terminals.model_moved_on(thread)
                self.emit(
                    protocol.UsageUpdated(
                        subagent=subagent,
                        tokens=usage.tokens(),
                        context_used=usage.context_used,
                        context_size=usage.context_size,
                        replied=self._turns.get(thread) == usage.turn_id,
                    )
                )
            case "turn/plan/updated" if subagent is None:
                todos = [
                    Todo(id=str(n), text=step.step[:300], status=_STEPS.get(step.status, "pending"))
                    for n, step in enumerate(parse(messages.PlanUpdated, params, method).plan)
                ]
                self.emit(protocol.TodosUpdated(todos=todos))

    def _turn_started(self, thread: str, turn: str) -> None:
        self._turns[thread] = turn
        if thread == self.session_id:
            self._limits.turn_started()
        self.emit_turn(thread, protocol.TurnStarted())

    def _turn_completed(self, thread: str, turn: messages.Turn) -> None:
        self._turns.pop(thread, None)
        if turn.id == self._starting_turn:
            self._starting_turn = ""
        self._requests.turn_ended(thread, completed=turn.status == "completed")
        self.emit_turn(thread, self._limits.ending(turn))

    async def _item_started(self, item: Item, thread: str) -> None:
        match item:
            case messages.AgentMessage():
                self.begin_reply(item.id)
            case messages.UserMessage() if thread == self.session_id:
                self._on_prompt(item)
            case ToolItem():
                action = await asyncio.to_thread(item.action)
                action.subagent = self.subagent_id(thread)
                # With the input that the gate saw, an approval there also answers Codex's own request.
                if (gated := self._calls.get(action.id)) and gated.changes:
                    action.input = gated.input
                self._calls[action.id] = action
                if item.type == "commandExecution":
                    self._terminals.started(thread, item.id)
                self.emit(protocol.ToolCallStarted(action=action))

    def _on_prompt(self, item: messages.UserMessage) -> None:
        # A prompt without a client's id comes from Codex itself or from another thread.
        client_id, message_id = item.client_id or "", None
        if client_id.startswith(_PROMPT):
            message_id = client_id.removeprefix(_PROMPT)
        elif not client_id or client_id in self._queued:
            message_id = driver.AUTOMATIC
        if not client_id.startswith(_NOTE):
            text = "\n".join(part.text for part in item.content if part.text is not None)
            self.emit(protocol.PromptAccepted(id=item.id, text=text, message_id=message_id))

    async def _item_completed(self, item: Item, thread: str, past: bool = False) -> None:
        if isinstance(item, messages.AgentMessage):
            self.end_reply(item.id, item.text, self.subagent_id(thread))
        elif item.id not in self._calls:
            await self._item_started(item, thread)
        if isinstance(item, ToolItem):
            del self._calls[item.id]
            self._requests.call_ended(item.id, declined=item.status == "declined")
            result = item.result()
            if item.type == "imageView" and not past:
                result.images = await asyncio.to_thread(item.viewed_image)
            self.emit(result)
            self._terminals.ended(item.id)

    def _ask(self, key: str, action: Action, thread: str, at_gate: bool) -> None:
        action = action.model_copy(update={"subagent": self.subagent_id(thread)})
        sandbox = self._sandboxes.get(thread) or self._sandboxes.get(self.session_id)
        if sandbox != _NO_SANDBOX and action.tool in ("Bash", "Edit") and self.config.asked != "to_read":
            action.flags, action.unsandboxed = [*action.flags, MAY_LEAVE_SANDBOX], True
        self.emit(protocol.ApprovalRequested(key=key, action=action, at_gate=at_gate))

    def _on_hook_call(self, key: str, call: messages.HookCall) -> None:
        # Only a private server has this hook, so reading files here does not block the observer.
        self._ask_at_gate(key, call, call.action())

    async def locate(self, session_id: str) -> tuple[str, str] | None:
        if session_id not in (await self._rpc.fetch(Page[str], "thread/loaded/list")).data:
            return None
        thread = await self._read_thread(session_id)
        while thread.parent_thread_id:
            thread = await self._read_thread(thread.parent_thread_id)
        return None if thread.ephemeral else (thread.id, thread.cwd)

    async def gate_hook(self, key: str, payload: object) -> protocol.Answer:
        try:
            call = parse(messages.HookCall, payload, "PreToolUse")
            self._ask_at_gate(key, call, await asyncio.to_thread(call.action))
        except Exception as error:
            return protocol.Answer(key=key, approve=False, message=driver.refusal(error))
        return await self._user_hook.wait(key)

    def _ask_at_gate(self, key: str, call: messages.HookCall, action: Action) -> None:
        if action.changes:
            self._calls[action.id] = action
        self._ask(key, action, call.agent_id or self.session_id, at_gate=True)

    async def _on_request(self, request_id: object, method: str, params: object) -> None:
        request = parse(requests.REQUESTS.get(method, requests.Request), params, method)
        if await self.owns(request.thread_id):
            key = f"{request.turn_id}:{request_id}"
            action = request.action(self._calls.get(request.item_id))
            action.id = action.id or key
            if request.reason:
                action.flags.append(f"Codex says: {request.reason}")
            self._ask(key, action, request.thread_id, at_gate=False)
            self._requests.add(key, request_id, request)

    async def _steer(self, thread: str, **message: object) -> None:
        await self._rpc.call(
            "turn/steer", threadId=thread, expectedTurnId=self._turns.get(thread, ""), **message
        )

    async def prompt(self, command: protocol.Prompt) -> None:
        content = [{"type": "text", "text": command.text}] if command.text else []
        for kind, data in await driver.encode_images(command):
            content.append({"type": "image", "url": f"data:{kind};base64,{data}"})
        message = {"input": content, "clientUserMessageId": _PROMPT + command.message_id}
        if self.session_id in self._turns:
            # The turn may end first.
            with contextlib.suppress(ErrorReply):
                await self._steer(self.session_id, **message)
                return
        started = await self._rpc.fetch(
            TurnMessage, "turn/start", threadId=self.session_id, model=command.model, **message
        )
        self._starting_turn = started.turn.id

    async def answer(self, command: protocol.Answer) -> None:
        self._hooks.answer(command)
        self._user_hook.answer(command)
        if (request := self._requests.unanswered(command.key)) is None:
            return
        if command.message:
            # Codex's denial has no field for a note, so the note is sent first, as a message.
            note = [{"type": "text", "text": command.message}]
            with contextlib.suppress(ErrorReply):
                await self._steer(
                    request.params.thread_id, input=note, clientUserMessageId=f"{_NOTE}{uuid.uuid4()}"
                )
        request.approved = command.approve
        await self._rpc.send(id=request.id, result=request.params.reply(command))

    async def read_job(self, job_id: str) -> JobOutput:
        return await self._terminals.read(job_id)

    async def stop_job(self, job_id: str) -> None:
        await self._terminals.stop(job_id)

    async def interrupt(self, keep_jobs: bool = False) -> None:
        spared = self._terminals.job_ids if keep_jobs else set()
        for thread, turn in {self.session_id: self._starting_turn, **self._turns}.items():
            with contextlib.suppress(ErrorReply):
                if turn:
                    await self._rpc.call("turn/interrupt", threadId=thread, turnId=turn)
        # An interrupt leaves a running command alive.
        for thread in [self.session_id, *self.subagents]:
            await self._terminals.end_all(thread, spared)
