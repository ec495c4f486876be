"""Drives the user's own `claude` over stream-json.

Hooks registered through the stream report the calls and carry the gate, so all arrives in one order and works even
where a project has switched hooks off.
"""

import asyncio
import base64
import re
import uuid
from functools import partial
from pathlib import Path
from typing import Literal

from observer.agents import forms
from observer.agents.adapter import Controller, Update
from observer.agents.claude import (
    asked,
    command_line,
    forks,
    jobs,
    live_config,
    login,
    modes,
    stream,
    transcript,
)
from observer.agents.claude.payloads import (
    GATE_EVENTS,
    Output,
    as_context,
    hook_output,
    prompt_decision,
)
from observer.agents.claude.pricing import CostReport
from observer.agents.claude.quota import RateLimitEvent
from observer.agents.claude.recorder import Recorder
from observer.agents.claude.stream import (
    Cancel,
    FormRequest,
    HookRequest,
    Init,
    Initialized,
    JobEnded,
    Message,
    ModeChanged,
    PromptRequest,
    Reply,
    Result,
    Retrying,
    Settings,
    StreamEvent,
    UserEcho,
    control,
)
from observer.agents.runner import Codec, HeadlessRunner, Images
from observer.approvals.gate import Answer
from observer.install.hooks import WEEK
from observer.model import lifecycle as life
from observer.model import task
from observer.model.calls import Call
from observer.model.inbox import InboxMessage
from observer.system.text import one_line
from observer.workers.manager import Exit
from relay.protocol.state import Choice, Config

MAX_COMMANDS = 200
_REPORTS = ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop")
_LIMITS = {
    "error_max_turns": "It reached its limit of turns.",
    "error_max_budget_usd": "It reached its budget.",
}
_REQUEST_ID = re.compile(r'\{"type": ?"control_request", ?"request_id": ?"([^"\\]+)"')


def stop_task(job_id: str) -> Output:
    return control("stop_task", task_id=job_id)


def _response(request_id: str, subtype: Literal["success", "error"], **fields: object) -> Output:
    return {"type": "control_response", "response": {"request_id": request_id, "subtype": subtype, **fields}}


class ClaudeCodec(Codec[Message]):
    label = "Claude Code"
    takes_notes = True

    def __init__(self, controller: Controller, recorder: Recorder) -> None:
        self._store, self._workers, self._session = controller.store, controller.workers, controller.session
        self._recorder, self._checkpoints = recorder, controller.checkpoints
        self._launch_config, self._launch_environment = Config(), dict[str, str]()
        self.runner = HeadlessRunner(controller, self)
        self._live = live_config.LiveConfig(self._session, self.runner.send)

    async def environment(self) -> dict[str, str]:
        state = self._recorder.state
        folder = transcript.config_folder(state.transcript or (state.fork.transcript if state.fork else None))
        own = self._session.id in self._workers.own_environments
        return await asyncio.to_thread(
            login.as_at_the_desk, self._workers.environment_of(self._session), folder, own
        )

    async def resume_command(self, environment: dict[str, str]) -> list[str]:
        return await command_line.resume(self._session, environment)

    async def launch(self) -> tuple[list[str], list[object]]:
        self._launch_environment = await self.environment()
        argv = await self.resume_command(self._launch_environment)
        argv += forks.stop_at(forks.due_rewind(self._session))
        if self._session.private.ask:
            argv += await asyncio.to_thread(asked.flags, self._session.view.cwd)
        self._launch_config = self._session.view.config.model_copy()
        hooks = {
            event: [
                {"hookCallbackIds": [event], "timeout": WEEK}
                | ({"onFailure": "block"} if event in GATE_EVENTS else {})
            ]
            for event in (*GATE_EVENTS, *_REPORTS)
        }
        flags = command_line.flags_for(self._session.view.config, self._session.spent_usd)
        return [*argv, *command_line.STREAMING.split(), *flags], [
            control("initialize", hooks=hooks),
            control("get_settings"),
        ]

    def launched(self) -> None:
        state = self._recorder.state
        state.flags = command_line.fixed_flags(self._launch_config)
        self._live.launched(self._launch_config, self._launch_environment.get("ANTHROPIC_MODEL"))
        state.replies.forget_recorded()
        state.read_on()

    def is_outdated(self) -> bool:
        has_other_flags = self._recorder.state.flags != command_line.fixed_flags(self._session.view.config)
        return has_other_flags or self._live.needs_restart or bool(forks.due_rewind(self._session))

    def apply_config(self) -> None:
        if self._live.changes():
            with self._store.transaction():
                self._live.apply()

    def sent(self, message: InboxMessage) -> None:
        self._live.take_prompt(message.text)

    def accepts_mid_turn(self, message: InboxMessage) -> bool:
        return not (message.text.startswith("/") or self._recorder.state.endings)

    def encode_message(self, message: InboxMessage, images: Images, model: str | None) -> tuple[str, object]:
        content: list[object] = [
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
            for path, kind in images
            for data in [base64.b64encode(Path(path).read_bytes()).decode()]
        ]
        key = str(uuid.uuid5(uuid.NAMESPACE_OID, message.id))
        # The API refuses a block of blank text.
        if message.text.strip():
            content.append({"type": "text", "text": message.as_turn()})
        encoded: Output = {"type": "user", "uuid": key, "message": {"role": "user", "content": content}}
        return key, encoded if message.from_user else {**encoded, "isSynthetic": True}

    def encode_answer(self, request_id: str, style: str, answer: Answer) -> object:
        if answer.approval:
            self._recorder.note_answer(style, answer, answer.approval.card.call)
        if style == "form":
            return _response(request_id, "success", response=forms.result_of(answer))
        output = prompt_decision(answer) if style == "prompt" else hook_output(style, answer)
        return _response(request_id, "success", response=output)

    def encode_interrupt(self) -> object:
        return control("interrupt", cancel_queued=True)

    def encode_refusal(self, head: str, message: str) -> object | None:
        if (request := _REQUEST_ID.match(head)) is None:
            return None
        for word, style in (("can_use_tool", "prompt"), *zip(GATE_EVENTS, ("gate", "skill"), strict=True)):
            if f'"{word}"' in head[:200]:
                return self.encode_answer(request[1], style, Answer("deny", message))
        return _response(request[1], "error", error=message)

    def decode(self, message: object) -> Message | None:
        return stream.decode(message)

    def merge(self, first: Message, second: Message) -> Message | None:
        if isinstance(first, StreamEvent) and isinstance(second, StreamEvent) and second.event.delta.text:
            first.event.delta.text += second.event.delta.text
            return first
        return None

    async def prepare(self, event: Message) -> Update:
        recorder = self._recorder
        if recorder.state.awaits_copy and isinstance(event, StreamEvent | Result):
            await recorder.reader.await_copy()
        match event:
            case HookRequest():
                call = await recorder.read_hook(event.hook, 0, event.request_id)
                if call and event.hook.stage == "gate":
                    await self._checkpoints.before_call(self._session, call, event.hook.cwd)
                return partial(self._take_hook, event, call)
            case PromptRequest():
                cwd = recorder.state.cwd or self._session.view.cwd
                call = await recorder.assess(event.tool_use_id or event.request_id, event, cwd, [])
                self._checkpoints.flag(self._session, call)
                return partial(self._take_prompt, event.request_id, call)
            case FormRequest():
                return partial(self._take_form, event, await recorder.assess_form(event, event.request_id))
            case Init():
                await recorder.switch_to(event.session_id)
            case Initialized() | Result():
                await recorder.catch_up()
        return partial(self._take, event)

    def exited(self, ended: Exit) -> str:
        self._recorder.wind_down()
        return super().exited(ended)

    def _take_prompt(self, request_id: str, call: Call) -> None:
        session = self._session
        self.runner.request(request_id, "prompt", call, "prompt")
        approval = self._store.card_by_key(session, self.runner.card_key(request_id))
        if approval and approval.card.status == "pending":
            session.save_card(modes.offer(approval, session.view.permission_mode))

    def _take_form(self, request: FormRequest, call: Call | None) -> None:
        if call is None:
            self._session.notice(
                f"Cancelled a form from {request.mcp_server_name}, which a card cannot show.", "error"
            )
            self.runner.send(_response(request.request_id, "success", response={"action": "cancel"}))
        else:
            self._session.mark_seen(call.id)
            self.runner.request(request.request_id, "form", call, "prompt")

    def _take_hook(self, request: HookRequest, call: Call | None) -> None:
        session, recorder, hook = self._session, self._recorder, request.hook
        recorder.state.cwd = hook.cwd
        if call and hook.stage == "gate":
            recorder.begin_call(hook, 0, call)
            self.runner.request(request.request_id, hook.answer_style, call, "gate")
            if request.request_id not in session.private.requests:
                recorder.note_answer(hook.answer_style, Answer("pass"), call.id)
            return
        recorder.record_hook(hook, 0, call)
        output: Output = {}
        if hook.hook_event_name == "UserPromptSubmit":
            # A fork's copies of its parent's prompts all take this id.
            if not recorder.state.awaits_copy:
                session.mark_seen(hook.prompt_id or "")
            ours = [
                each.lease for each in session.inbox.leased() if each.as_turn().strip() == hook.prompt.strip()
            ]
            if ours and ours[0]:
                self._delivered(ours[0].key)
                output = as_context(hook, session.take_notes())
            elif reason := recorder.refusal(hook):
                output = {"decision": "block", "reason": reason}
            elif recorder.is_automatic(hook):
                recorder.start_turn(0)
                recorder.note_automatic(hook)
                output = as_context(hook, jobs.stop_note(session, hook.prompt), session.take_notes())
        elif hook.hook_event_name == "Stop":
            # The `result` that follows ends the turn, with its cost.
            recorder.keep_subagents(0, [work.id for work in hook.background_tasks])
        self.runner.send(_response(request.request_id, "success", response=output))

    def _delivered(self, key: str) -> None:
        if self._session.inbox.leased(key):
            self._recorder.start_turn(0)
            if not self._recorder.state.awaits_copy:
                self._session.record_delivery(key)

    def _take(self, message: Message) -> None:
        session, state = self._session, self._recorder.state
        match message:
            case StreamEvent():
                if message.event.type == "content_block_start":
                    state.block = message.uuid
                    self._recorder.start_turn(0)
                session.record_text(*state.replies.feed("display", state.block, message.event.delta.text))
            case UserEcho():
                self._delivered(message.uuid)
            case Init():
                session.view.model, session.view.permission_mode = (
                    one_line(message.model),
                    one_line(message.permissionMode),
                )
            case Initialized():
                self._recorder.meter.start_process()
                self._live.take_first_mode(message.current_permission_mode)
                models = [
                    Choice(value=m.value, label=m.displayName, description=one_line(m.description))
                    for m in message.models
                ]
                self._store.prefer(claude_models=models)
                session.view.capabilities, session.view.login = (
                    command_line.capabilities(self._store),
                    one_line(message.account.describe()),
                )
                session.view.capabilities.commands = [
                    Choice(
                        value=each.name[:100],
                        label=each.name[:100],
                        description=one_line(each.description, 80),
                    )
                    for each in message.commands[:MAX_COMMANDS]
                ]
            case Settings():
                self._live.take_settings(message)
            case Reply():
                self._live.take_reply(message)
            case ModeChanged():
                self._live.take_mode(message.permissionMode)
            case RateLimitEvent():
                message.note(self._store, session)
            case Retrying():
                status = f" ({message.error_status})" if message.error_status else ""
                session.note_retry(
                    message.attempt, message.max_retries, message.error.replace("_", " ") + status
                )
            case JobEnded():
                self._take_job_end(message)
            case Cancel():
                self.runner.cancel_request(message.request_id, "the agent is no longer waiting")
            case Result():
                self._take_result(message)

    def _take_job_end(self, ended: JobEnded) -> None:
        session, lifecycle = self._session, self._session.lifecycle
        # At its budget, Claude Code kills the subagents and starts no turn to say so.
        is_killed = ended.status == "stopped" and ended.task_id in lifecycle.subagents
        if is_killed and session.view.config.max_budget_usd and not lifecycle.working:
            session.private.task.cutoff = _LIMITS["error_max_budget_usd"]
        elif is_killed and not lifecycle.working:
            session.private.task.cutoff = "A subagent was stopped before it had finished."
        task.end_job(session, ended.task_id)
        self._recorder.end_subagent(ended.task_id)

    def _take_result(self, result: Result) -> None:
        session, words = self._session, result.result or ""
        for key in result.user_message_uuids or ():
            self._delivered(key)
        self._live.take_result(words)
        outcome: life.TurnOutcome = "failed" if result.is_error else "done"
        detail = _LIMITS.get(result.subtype) or words or "; ".join(result.errors)
        if "/login" in detail:
            how = "Run `claude` at the desk and log in, or run `pulse up` in a terminal where it works"
            detail = f"Claude Code is not logged in. {how}. It said: {detail}"
        if session.lifecycle.interrupt is not None:
            outcome, detail = "interrupted", ""
            session.inbox.fail(session.inbox.leased(), "The turn was interrupted.")
        elif result.subtype in _LIMITS:
            outcome = "stopped"
        if result.total_cost_usd:
            self._recorder.state.bill = CostReport(
                cost_usd=result.total_cost_usd, by_model=result.modelUsage, at=session.clock()
            )
        self._recorder.end_turn(
            0,
            outcome,
            *((words, "") if outcome == "done" else ("", detail)),
            may_be_limit=outcome == "failed" and result.api_error_status == 429,
        )
