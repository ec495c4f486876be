"""Pulse's side of the drivers' protocol: words the commands, and records each event once."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from observer.agents import forms, quotas
from observer.agents.adapter import Controller, Update
from observer.agents.drivers import driver, oneshot, protocol
from observer.agents.drivers.jobs import Jobs
from observer.agents.drivers.profile import Profile
from observer.agents.drivers.spending import UNPRICED, Spending
from observer.agents.runner import Codec, HeadlessRunner, Images
from observer.approvals.gate import Answer
from observer.checkpoints import repository
from observer.model import lifecycle as life
from observer.model.approval import STOPPED
from observer.model.calls import Call
from observer.model.inbox import InboxMessage
from observer.model.private import remember
from observer.model.session import Session
from observer.system import spawn
from observer.system.processes import ProcessId
from observer.system.text import one_line
from observer.workers.manager import Exit
from relay.protocol.errors import PulseError
from relay.protocol.state import Dialog, Quota

REMEMBERED = 100
MAX_LISTED = 200
MAX_TODOS = 100
_REQUEST = re.compile(r'\{"type": ?"asked", ?"key": ?"([^"\\]+)"')


def show_limitation(session: Session, limitation: str) -> None:
    """Locks the settings that need the gate or, with "", unlocks them."""
    session.private.limitation, locked = limitation, session.view.capabilities.locked
    for name in ("gate", "deny_tools"):
        if limitation:
            locked[name] = limitation
        else:
            locked.pop(name, None)


class DriverState(Spending):
    agent_session_id: str | None = None
    subagent_ids: list[str] = []
    running: bool = False
    """The agent has confirmed the turn."""
    failure: protocol.Failed | None = None
    version_warning: str = ""
    """The last one shown."""
    recorded: dict[str, int] = {}
    """The latest prompts, replies and calls, each with the length of text that has been recorded."""


@dataclass
class CatchUp:
    """What a shared service has repeated since Pulse joined it."""

    cards: set[str] = field(default_factory=set)
    subagents: set[str] = field(default_factory=set)
    has_jobs: bool = False
    has_new_prompt: bool = False


class DriverCodec(Codec[protocol.AgentEvent]):
    runner: HeadlessRunner[protocol.AgentEvent]

    def __init__(
        self, controller: Controller, profile: Profile, config: Callable[[], Awaitable[protocol.DriverConfig]]
    ) -> None:
        self.label = profile.label
        self._controller, self._session = controller, controller.session
        self._profile = profile
        self._config = config
        self._recorded_of_subagents: dict[str, int] = {}
        self.joined_at = 0.0
        self.catch_up: CatchUp | None = None
        self.jobs = Jobs(controller, profile)
        self._dialogs: dict[str, str] = {}
        """What waits in the terminal, by key. A shared service repeats these whenever Pulse joins."""

    @property
    def state(self) -> DriverState:
        return self._session.adapter_state(DriverState)

    @property
    def _is_shared(self) -> bool:
        return self._session.lifecycle.origin == "observed"

    async def launch(self) -> tuple[list[str], list[object]]:
        return spawn.command(oneshot.HOST), [(await self._config()).model_dump()]

    def launched(self) -> None:
        self.state.running, self.state.is_new_process = False, True

    def joining(self) -> None:
        self.catch_up, self.joined_at, self._dialogs = CatchUp(), self._session.clock(), {}

    def accepts_mid_turn(self, message: InboxMessage) -> bool:
        return self._profile.accepts_mid_turn

    def encode_message(self, message: InboxMessage, images: Images, model: str | None) -> tuple[str, object]:
        prompt = protocol.Prompt(message_id=message.id, text=message.as_turn(), images=images, model=model)
        return message.id, prompt.model_dump()

    def encode_answer(self, request_id: str, style: str, answer: Answer) -> object | None:
        if answer.action == "pass" and style != "gate":
            return None
        card, verdict = (answer.approval.card, answer.approval.verdict) if answer.approval else (None, None)
        return protocol.Answer(
            key=request_id,
            approve=answer.action != "deny",
            message=answer.message,
            noted=bool(card and card.note and card.approve is False and not answer.halt),
            answers=verdict.answers if verdict else [],
            content=forms.result_of(answer).get("content", {}) if card and card.tool == forms.TOOL else {},
        ).model_dump()

    def encode_interrupt(self) -> object:
        return protocol.Interrupt(keep_jobs=not self._session.lifecycle.is_stopped).model_dump()

    def encode_refusal(self, head: str, message: str) -> object | None:
        request = _REQUEST.match(head)
        return request and protocol.Answer(key=request[1], approve=False, message=message).model_dump()

    def decode(self, message: object) -> protocol.AgentEvent:
        return protocol.EVENTS.validate_python(message)

    def merge(self, first: protocol.AgentEvent, second: protocol.AgentEvent) -> protocol.AgentEvent | None:
        match first, second:
            case protocol.TextDelta() as start, protocol.TextDelta() as rest:
                if (rest.id, rest.offset) == (start.id, start.offset + len(start.text)):
                    return start.model_copy(update={"text": start.text + rest.text})
        return None

    async def prepare(self, event: protocol.AgentEvent) -> Update:
        match event:
            case protocol.ToolCallStarted() | protocol.ApprovalRequested():
                cwd = self._session.view.cwd
                gate, waits = self._controller.gate, isinstance(event, protocol.ApprovalRequested)
                work = gate.work_of(self._session) if waits else None
                call = await asyncio.to_thread(gate.assess, event.action, cwd, cwd, work)
                is_past = self.catch_up is not None and not self._session.lifecycle.is_busy
                if waits or not (is_past or call.id in self._recorded(call.subagent)):
                    await self._controller.checkpoints.before_call(
                        self._session, call, call.cwd or cwd, waits, joined_late=self.catch_up is not None
                    )
                if waits and call.rating.level != "read-only":
                    # These agents do not report it, and a card names it.
                    branch = await asyncio.to_thread(repository.branch, cwd)
                    with self._controller.store.best_effort():
                        self._session.view.branch = branch and one_line(branch)
                return partial(self._take_call, event, call)
            case protocol.Opened():
                service = (
                    await asyncio.to_thread(ProcessId.of, event.service_pid) if event.service_pid else None
                )
                return partial(self._open, event, service)
        return partial(self._take, event)

    def exited(self, ended: Exit) -> str:
        state, failure = self.state, self.state.failure
        # A driver that exits in good order, or loses its worker, ends the turn itself.
        if (ended.status or (failure and failure.crashed)) and state.running and self._profile.auto_resumes:
            self._controller.store.after_commit(lambda: self._controller.tasks.start(self._cancel_turn()))
        state.failure, state.running = None, False
        if failure:
            return f"{failure.why} {ended.stderr_tail[-500:] if failure.crashed else ''}".strip()
        return ended.describe(self.label)

    async def _cancel_turn(self) -> None:
        controller, problem = self._controller, ""
        try:
            await oneshot.run(
                await self._config(), "cancel_turn", controller.workers.environment_of(self._session)
            )
        except PulseError as error:
            problem = f"{self.label} may resume this turn by itself, ungated. {error.message}"
        with controller.store.best_effort():
            self._session.notice(
                problem or "The interrupted turn was cancelled.", "error" if problem else "info"
            )

    def _recorded(self, subagent: str | None) -> dict[str, int]:
        """Subagents are never replayed, and must not crowd out what is."""
        return self._recorded_of_subagents if subagent else self.state.recorded

    def _take_call(self, event: protocol.ToolCallStarted | protocol.ApprovalRequested, call: Call) -> None:
        recorded = self._recorded(call.subagent)
        if isinstance(event, protocol.ApprovalRequested):
            stage: Literal["gate", "prompt"] = "gate" if event.at_gate else "prompt"
            self.runner.request(event.key, stage, call, stage)
            if self.catch_up:
                self.catch_up.cards.add(self.runner.card_key(event.key))
        elif call.id not in recorded:
            self._session.record_call(call)
            self._note_model_use()
            self._keep_stopped()
        if self._session.knows(call.id):
            remember(recorded, call.id, 0, REMEMBERED)

    def _keep_stopped(self) -> None:
        """A command that the stop ended can wake the agent again, to tell it so."""
        if self._session.lifecycle.is_stopped and self.state.running:
            self.runner.interrupt(STOPPED)

    def _take(self, event: protocol.AgentEvent) -> None:
        session, state = self._session, self.state
        match event:
            case protocol.TurnStarted():
                # A background command's call stays open, for its result.
                session.apply(life.TurnStarted(fresh=not (self.catch_up or session.view.jobs)))
                state.running = True
            case protocol.TurnEnded():
                self._end_turn(event)
            case protocol.PromptAccepted() if event.id not in state.recorded:
                self._take_prompt(event)
            case protocol.PromptRefused():
                session.inbox.fail(session.inbox.leased(event.message_id), event.why)
                if not state.running:
                    session.apply(life.TurnEnded("failed", event.why))
            case protocol.TextDelta():
                recorded = self._recorded(event.subagent)
                if new := event.text[max(recorded.get(event.id, 0) - event.offset, 0) :]:
                    remember(recorded, event.id, event.offset + len(event.text), REMEMBERED)
                    session.record_text(event.id, new, subagent=event.subagent)
                    self._note_model_use()
                    self._keep_stopped()
            case protocol.ToolCallFinished():
                session.record_result(event.id, event.status, event.output, images=event.images)
            case protocol.ApprovalResolved():
                self._resolve(event)
            case protocol.Unanswerable() if self._is_shared:
                self._dialogs[event.key] = f"{self.label} asks something in its terminal. {event.why}"
                self._show_dialog()
            case protocol.Unanswerable():
                session.notice(f"Refused a request from {self.label}. {event.why}", "error")
            case protocol.Untested() if event.warning != state.version_warning:
                state.version_warning = event.warning
                session.notice(f"{event.warning} It passed Pulse's checks, but some things may not work.")
            case protocol.GateChanged():
                show_limitation(session, self._profile.limit(joined=not event.in_force))
            case protocol.Retrying():
                session.note_retry(event.attempt, event.limit, event.error)
            case protocol.JobsListed():
                self.jobs.take_list(event)
                if self.catch_up:
                    self.catch_up.has_jobs = True
            case protocol.JobRead() | protocol.JobRefused():
                self.jobs.take_reply(event)
            case protocol.QuotasUpdated():
                self._take_quotas(event)
            case protocol.Subagent():
                self._take_subagent(event)
            case protocol.UsageUpdated():
                self._take_usage(event)
            case protocol.TodosUpdated():
                session.view.todos = event.todos[:MAX_TODOS]
            case protocol.Failed():
                state.failure = event

    def _take_prompt(self, event: protocol.PromptAccepted) -> None:
        session = self._session
        remember(self.state.recorded, event.id, 0, REMEMBERED)
        if self.catch_up:
            self.catch_up.has_new_prompt = True
        if event.message_id == driver.AUTOMATIC:
            session.notice(f"Automatic prompt: {event.text}")
        elif not (event.message_id and session.record_delivery(event.message_id)):
            asked_at = session.private.asked_at
            session.record_prompt(event.text)
            if self.catch_up:
                # The jobs that a replayed prompt led to are older than this moment.
                session.private.asked_at = asked_at
            if self._is_shared and event.message_id is None:
                self._controller.gate.presence.note_activity() if self.catch_up is None else None
                # A prompt that is replayed was typed while Pulse was away, so some time before it joined.
                session.apply(
                    life.UserActed(self.joined_at if self.catch_up else session.clock(), at_desk=True)
                )

    def _take_subagent(self, event: protocol.Subagent) -> None:
        session, state = self._session, self.state
        state.subagent_ids = list(dict.fromkeys([*state.subagent_ids, event.id]))[-MAX_LISTED:]
        session.apply(life.SubagentChanged(event.id, event.running, event.name))
        if self.catch_up and event.running:
            self.catch_up.subagents.add(event.id)
        lifecycle = session.lifecycle
        if event.interrupted and lifecycle.has_task and not (lifecycle.working or lifecycle.subagents):
            # The task was open only for its subagents, and would otherwise end as done.
            session.apply(life.TurnStarted())
            cutoff = session.private.task.cutoff
            session.apply(life.TurnEnded("stopped" if cutoff else "interrupted", cutoff))

    def _show_dialog(self) -> None:
        view, text = self._session.view, one_line(next(iter(self._dialogs.values()), ""), 500)
        if text != (view.dialog.text if view.dialog else ""):
            view.dialog = Dialog(text=text, since=self._session.clock()) if text else None

    def _resolve(self, event: protocol.ApprovalResolved) -> None:
        if self._dialogs.pop(event.key, None):
            self._show_dialog()
        approval = self._controller.store.card_by_key(self._session, self.runner.card_key(event.key))
        if approval and approval.closed_at is None and self._is_shared and event.approved is not None:
            self._controller.gate.settle(self._session, approval, ran=event.approved)
        why = "it was answered at the desk" if self._is_shared else "the agent is no longer waiting"
        self.runner.cancel_request(event.key, why)

    def _note_model_use(self) -> None:
        """An agent that need not report its cost may never report any usage."""
        usage = self._session.view.usage
        if not (self._profile.reports_cost or usage.cost_usd or usage.cost_incomplete):
            self._take_usage(protocol.UsageUpdated())

    def _take_usage(self, event: protocol.UsageUpdated) -> None:
        session, view, store = self._session, self._session.view, self._controller.store
        is_news = event.unpriced and not view.usage.cost_incomplete
        session.record_usage(self.state.add(view.usage, event, self._profile))
        has_budget = view.config.max_budget_usd is not None or any(
            group.id == view.group and group.max_budget_usd is not None for group in store.preferences.groups
        )
        problem = session.budget_problem or (
            UNPRICED if event.unpriced and event.replied and has_budget else ""
        )
        if is_news and has_budget:
            session.notice(UNPRICED, "error")
        if problem and (self.state.running or session.lifecycle.subagents):
            if not self.state.running:
                session.private.task.cutoff = problem
            self.runner.interrupt(problem)

    def _take_quotas(self, event: protocol.QuotasUpdated) -> None:
        session = self._session
        reported = [
            Quota(
                agent=session.agent,
                account=one_line(event.account),
                window=", ".join(filter(None, [quotas.window_name(each.minutes), one_line(each.scope, 60)])),
                used=each.used,
                resets_at=each.resets_at,
                observed_at=session.clock(),
            )
            for each in event.windows
        ]
        quotas.note(self._controller.store, reported)

    def _open(self, opened: protocol.Opened, service: ProcessId | None) -> None:
        session, view = self._session, self._session.view
        self.state.agent_session_id = opened.agent_session_id
        view.model = view.config.model or (opened.model and one_line(opened.model)) or view.model
        view.capabilities.images, session.private.own_edits = opened.images, opened.own_edits
        if not self._is_shared:
            view.capabilities.models = opened.models[:MAX_LISTED]
            return
        if service:
            session.apply(life.ProcessSeen(life.AgentProcess(pid=service.pid, id=service, attended=True)))
        repeated, self.catch_up = self.catch_up or CatchUp(), None
        for approval in session.open_cards:
            if approval.wait.dialog_open and approval.wait.key not in repeated.cards:
                session.withdraw(approval, "it was answered at the desk")
        for subagent in session.lifecycle.subagents.keys() - repeated.subagents:
            session.apply(life.SubagentChanged(subagent, False))
        self._show_dialog()
        if not repeated.has_jobs:
            self.jobs.take_list(protocol.JobsListed(jobs=[]))
        if not opened.running:
            session.inbox.fail(session.inbox.leased(), "Pulse was interrupted before the agent had this.")
            ended = opened.last_turn or protocol.TurnEnded(outcome="done")
            # A turn may be over before Pulse can join it, and yet have left its task unfinished.
            goes_on = session.view.jobs or repeated.subagents
            if repeated.has_new_prompt and (goes_on or ended.outcome in ("paused", "failed")):
                session.apply(life.TurnStarted())
            self._end_turn(ended)
        elif session.lifecycle.is_stopped:
            self.runner.interrupt()

    def _end_turn(self, ended: protocol.TurnEnded) -> None:
        session = self._session
        self.state.running = False
        if ended.outcome == "paused" and session.lifecycle.working:
            session.note_limit(ended.resets_at)
        if ended.outcome != "done":
            session.release(life.Release("the turn ended", subagent=None))
            session.inbox.fail(session.inbox.leased(), "The turn ended before the agent read this.")
        session.apply(life.TurnEnded(ended.outcome, ended.detail))
