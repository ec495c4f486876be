"""One session: what its agent reports goes in, and state and numbered events come out.

Reports may come twice, from different sources or after a restart. Each is recorded once.
A session changes only inside a transaction of the store. A rollback replaces `view`, `private` and the adapter's
state, so nothing may keep a reference to those.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

from pydantic import BaseModel

from observer.model import lifecycle as life
from observer.model import status, task, tool_names
from observer.model.approval import PULSE, STOPPED, Approval, Verdict, WaitPolicy
from observer.model.calls import Call
from observer.model.images import Image, keep
from observer.model.inbox import Inbox
from observer.model.private import OpenCall, Private, TitleSource, net_operation, remember
from observer.system.text import content_hash, one_line, text_hash
from relay.protocol import events, state
from relay.protocol.base import Preview, Text
from relay.protocol.cards import Card, Outcome
from relay.protocol.errors import PulseError

INLINE = 4000
LONG_INLINE = 20_000
MAX_OUTPUT = 2_000_000
REMEMBERED = 128
MAX_OPEN_CALLS = 200
MAX_TASK_FILES = 100
MAX_SAID = 600
MAX_LAST_WORDS = 200
# Stands as the agent of what the user's scripts tell and ask. No name in agents.toml can have a capital.
SCRIPT = "Script"

State = TypeVar("State", bound=BaseModel)


def total_tokens(parts: Iterable[state.Tokens]) -> state.Tokens:
    totals: Counter[str] = Counter()
    for part in parts:
        totals.update(dict(part))
    return state.Tokens(**totals)


@dataclass(frozen=True)
class Snapshot:
    view: str
    private: str
    lifecycle: life.Lifecycle
    approvals: dict[str, Approval]
    event_count: int


@dataclass(frozen=True)
class Attachments:
    """What the journal keeps about a tool's result, beside its event."""

    images: list[Image]
    link_targets: list[str]


class Session:
    def __init__(
        self, view: state.Session, private: Private, lifecycle: life.Lifecycle, clock: Callable[[], float]
    ) -> None:
        self.id, self.agent = view.id, view.agent
        self.clock = clock
        self.on_access: Callable[[Session], None] = lambda _: None
        """Tells the store that the session may be about to change."""
        self._view, self._private, self._lifecycle = view, private, lifecycle
        self.approvals: dict[str, Approval] = {}
        """The open cards, oldest first, and those that the current transaction has closed."""
        self.new_events: list[events.Event] = []
        self.new_blobs: dict[str, str] = {}
        self.new_attachments: dict[int, Attachments] = {}
        """By the `seq` of a new event."""

    @property
    def view(self) -> state.Session:
        """What devices see."""
        self.on_access(self)
        return self._view

    @property
    def private(self) -> Private:
        self.on_access(self)
        return self._private

    @property
    def lifecycle(self) -> life.Lifecycle:
        return self._lifecycle

    @property
    def inbox(self) -> Inbox:
        return Inbox(self.private.inbox, self.private.held, self.add)

    @property
    def open_cards(self) -> list[Approval]:
        return [approval for approval in self.approvals.values() if approval.closed_at is None]

    @property
    def is_current(self) -> bool:
        """A current session stays listed, and is never pruned."""
        is_awaited = self.has_plans or self.has_open_ask or bool(self._view.expired)
        return self._lifecycle.live or self._view.group is not None or is_awaited

    @property
    def has_open_ask(self) -> bool:
        """Another session has asked it, and has yet to get the result."""
        return self._private.ask is not None and self._private.ask.outcome is None

    @property
    def has_plans(self) -> bool:
        """Pulse is to send it a message later."""
        return bool(self._private.held or self._private.continues_at_reset)

    @property
    def category(self) -> tuple[bool, bool, bool]:
        """Each category lists its own latest sessions, so that minor runs crowd out no other, and none a failure."""
        view = self._view
        return view.helper or view.parent is not None, view.archived, view.state == "failed"

    @property
    def updated_at(self) -> float:
        return self._view.updated_at

    @property
    def wanted_at(self) -> float:
        """It is listed and ages by this time, so that an old session stays while the user reads it."""
        return max(self._view.updated_at, self._private.opened_at)

    @property
    def has_modal_dialog(self) -> bool:
        return bool(self._view.dialog and self._view.dialog.modal)

    @property
    def has_mail_due(self) -> bool:
        """Whether a waiting message may start a turn, or keep one from ending."""
        return any(self.lifecycle.may_wake(message.is_awaited) for message in self.inbox.waiting())

    @property
    def spent_usd(self) -> float:
        """All that its budget covers."""
        return self._private.spent_before + self._view.usage.cost_usd

    @property
    def budget_problem(self) -> str:
        budget, ask = self.view.config.max_budget_usd, self.private.ask
        if budget and self.spent_usd >= budget:
            return f"The session has reached its budget of ${budget:.{2 if budget >= 0.01 else 4}f}."
        return ask.overrun(self.view.usage) if ask and self.has_open_ask else ""

    def adapter_state(self, kind: type[State]) -> State:
        """What the agent's adapter keeps about this session. It is saved with the session."""
        stored = self.private.adapter
        if not isinstance(stored, kind):
            stored = self._private.adapter = kind.model_validate(stored or {})
        return stored

    def snapshot(self) -> Snapshot:
        view, private = self._view.model_dump_json(), self._private.model_dump_json()
        return Snapshot(view, private, self._lifecycle, dict(self.approvals), len(self.new_events))

    def restore(self, snapshot: Snapshot) -> None:
        self._view = state.Session.model_validate_json(snapshot.view)
        self._private = Private.model_validate_json(snapshot.private)
        self._lifecycle, self.approvals = snapshot.lifecycle, dict(snapshot.approvals)
        del self.new_events[snapshot.event_count :]

    def apply(self, event: life.Event, effects: bool = True) -> None:
        """Without `effects`, only the life cycle changes. That cannot fail."""
        self.on_access(self)
        self._lifecycle, due = life.step(self._lifecycle, event, self.clock())
        if self._lifecycle.worker == "none":
            self._private.worker = None
        if not self._lifecycle.live:
            self._private.requests, self._private.obstacle, self._view.dialog = {}, "", None
        if isinstance(event, life.StopRequested):
            task.cancel_plans(self)
        for effect in due if effects else ():
            self._carry_out(effect)
        self.refresh_view()

    def refresh_view(self) -> None:
        has_card = any(approval.card.status != "sent" for approval in self.open_cards)
        status.refresh(self._view, self._private, self._lifecycle, has_card)

    def _carry_out(self, effect: life.Effect) -> None:
        match effect:
            case life.BeginTask():
                task.begin(self)
            case life.EndTask():
                task.end(self, effect.outcome, effect.detail)
            case life.DropJobs():
                task.drop_jobs(self, effect.pid)
            case life.ProcessReplaced():
                for job in (job for job in self.private.jobs.values() if job.pid == effect.pid):
                    job.pid = effect.by
            case life.SubagentChanged():
                phase: Literal["started", "finished"] = "started" if effect.running else "finished"
                self.add(events.Subagent(id=effect.id, name=one_line(effect.name, 80), status=phase))
            case life.Release():
                self.release(effect)
            case life.DropMessages():
                self.inbox.fail(self.inbox.messages, effect.reason)
            case life.StopRequested():
                self.notice(f"Emergency stop, by {effect.by}.")
                self.inbox.drop_all("Emergency stop.")
                self._deny_all(effect.by, effect.device)

    def release(self, scope: life.Release) -> None:
        def covers(item: Approval | OpenCall) -> bool:
            return scope.pid in (None, item.pid) and scope.subagent in (True, item.subagent)

        for approval in filter(covers, self.open_cards if scope.cards else []):
            self.withdraw(approval, scope.reason)
        for call_id, call in list(self.private.calls.items()):
            if scope.calls and covers(call):
                self.record_result(call_id, "error", "No result was reported.")

    def configure(self, wanted: state.Config) -> None:
        """Sets the fields that `wanted` names: all of them or, if the session cannot take one, none."""
        view = self.view
        changes = {name: value for name, value in wanted if name in wanted.model_fields_set}
        for name, value in changes.items():
            if value != getattr(view.config, name) and (reason := view.capabilities.locked.get(name)):
                raise PulseError("forbidden", f"{name}: {reason}")
        modes = [choice.value for choice in view.capabilities.permission_modes]
        if wanted.permission_mode not in (None, view.config.permission_mode, *modes):
            raise PulseError("invalid", f"permission_mode: choose from {', '.join(modes)}")
        if changes.get("deny_tools", view.config.deny_tools) != view.config.deny_tools:
            names = (
                tool_names.corrected(name, self.agent, self.private.tools_used) for name in wanted.deny_tools
            )
            changes["deny_tools"] = list(dict.fromkeys(names))
        view.config = view.config.model_copy(update=changes)

    def name(self, title: str, source: TitleSource) -> None:
        """A stronger source replaces a weaker. Of prompts the first counts, and of names the last."""
        rank, title = get_args(TitleSource).index, one_line(title, 200 if source == "user" else 80)
        gain = rank(source) - rank(self.private.title_source)
        if title and (not self.view.title or gain > 0 or (gain == 0 and source in ("generated", "user"))):
            self.view.title, self.private.title_source = title, source

    # Cards

    def new_card(self, call: Call, wait: WaitPolicy, pid: int) -> Approval:
        now, card_id = self.clock(), secrets.token_hex(6)
        rule = call.rule if call.asks == "tool" else None
        offer = call.offer and call.offer.in_folder
        subagent = call.subagent and self.lifecycle.subagents.get(call.subagent, ("subagent", 0))[0]
        card = Card(
            id=card_id,
            session=self.id,
            call=call.id,
            kind=call.asks,
            tool=call.tool,
            preview=self._preview(call, LONG_INLINE),
            risk=call.rating.level,
            reason=call.rating.reason[:500],
            stakes=call.stakes,
            cwd=call.cwd,
            offer=call.offer,
            widens=call.widens or call.unsandboxed,
            questions=call.questions,
            rule=rule.text if rule else None,
            digest=content_hash(
                card_id, self.id, call.fingerprint, text_hash(call.body), rule and rule.id, offer
            ),
            said="" if call.subagent else self.private.said[1].strip(),
            subagent=subagent and one_line(subagent, 80),
            created_at=now,
            expires_at=None if wait.timeout is None else now + wait.timeout,
        )
        about = {"input": call.input, "summary": call.summary, "subagent": call.subagent, "grant": call.grant}
        about |= {"repeat_key": call.repeat_key, "cwd": call.cwd, "stamps": call.stamps}
        return self.save_card(
            Approval.model_validate({"card": card, "wait": wait, "rule": rule, "pid": pid, **about})
        )

    def save_card(self, approval: Approval) -> Approval:
        self.on_access(self)
        self.approvals[approval.card.id] = approval
        return approval

    def close_card(self, approval: Approval, outcome: Outcome, by: str, note: str = "") -> Approval:
        card = approval.card
        about = {"card": card.id, "call": card.call, "tool": card.tool, "summary": approval.summary}
        decision = {**about, "outcome": outcome, "by": by, "note": note, "subagent": approval.subagent}
        self.add(events.Decision.model_validate({**decision, "turn": approval.turn}))
        if approval.subagent is None and outcome != "passed":
            self.private.said = ("", "")
        if outcome == "expired":
            task.block(self, approval)
        elif outcome != "withdrawn":
            task.unblock(self, approval.repeat_key)
        return self.save_card(approval.update(status=outcome, by=by, note=note, closed_at=self.clock()))

    def withdraw(self, approval: Approval, why: str) -> None:
        card = approval.card
        if card.status == "sent" and not card.approve:
            self.close_card(approval, "denied", card.by or PULSE, card.note)
        elif approval.closed_at is None:
            # A dialog that is still open needs no answer from Pulse. Any other call must not run for want of one.
            denial = (
                None if approval.wait.dialog_open else Verdict(approve=False, message=f"Not approved: {why}.")
            )
            self.close_card(
                approval.update(verdict=denial, device=None, passkey=False), "withdrawn", PULSE, why
            )

    def time_out(self, approval: Approval) -> None:
        if approval.wait.at_timeout == "desk":
            self.save_card(approval.update(status="desk", expires_at=None))
        else:
            message = (
                f"Denied by Pulse: nobody approved this call within {approval.wait.timeout:g} seconds. Do not get "
                "the same effect another way. Do what does not depend on it, then end your turn and say what is "
                "left. The user can approve it when they are back."
            )
            self.close_card(
                approval.update(verdict=Verdict(approve=False, message=message)), "expired", PULSE
            )

    def _deny_all(self, by: str, device: str | None) -> None:
        denial = {"verdict": Verdict(approve=False, message=STOPPED, halt=True), "note": "Emergency stop"}
        for approval in self.open_cards:
            # An approval that the agent has not collected yet is overruled too.
            uncollected = approval.card.approve and not approval.wait.dialog_open
            if approval.is_overdue(self.clock()):
                self.time_out(approval)
            elif approval.card.status == "pending" or uncollected:
                self.save_card(approval.update(status="sent", approve=False, by=by, device=device, **denial))

    # Events

    def add(self, event: events.Event, at: float | None = None) -> None:
        view = self.view
        view.last_seq += 1
        view.updated_at = max(view.updated_at, at) if at else self.clock()
        event.seq, event.at = view.last_seq, at or view.updated_at
        self.new_events.append(event)
        if event.type in ("text", "tool_call", "tool_result"):
            view.retry = view.retry if event.subagent else None
        if event.type == "mail" and event.status in ("failed", "withdrawn"):
            grants = self._private.grants.items()
            self._private.grants = {key: grant for key, grant in grants if grant.message != event.id}
        view.silent_since = None

    def mark_seen(self, name: str) -> bool:
        """Returns whether it is new."""
        new = name not in self.private.seen
        self.private.seen = [*self.private.seen, *[name] * new][-REMEMBERED:]
        return new

    def text(self, text: str, inline: int = INLINE) -> Text:
        if len(text) <= inline:
            return Text(text=text, size=len(text))
        self.on_access(self)
        blob = text_hash(text)
        self.new_blobs[blob] = text
        return Text(text=text[:inline], size=len(text), blob=blob)

    def _preview(self, call: Call, inline: int = INLINE) -> Preview:
        path = call.path and call.path[:4096]
        return Preview(format=call.format, body=self.text(call.body, inline), path=path, flags=call.flags)

    def notice(
        self, text: str, level: Literal["info", "error", "agent", "script"] = "info", at: float | None = None
    ) -> None:
        self.add(events.Notice(text=text[:INLINE], level=level), at)
        self.view.helper &= level != "agent"

    def take_notes(self) -> str:
        notes, self.private.notes = self.private.notes, []
        return "\n\n".join(notes)

    def note_retry(self, attempt: int, limit: int | None, error: str) -> None:
        """The agent's next words or call end it."""
        self.view.retry = state.Retry(attempt=attempt, limit=limit, error=one_line(error))
        self.view.updated_at, self.view.silent_since = self.clock(), None

    def note_limit(self, resets_at: float | None) -> None:
        """The task has met a usage limit. Its turn then ends as `paused`."""
        self.private.task.resets_at = resets_at
        if self.view.pause:
            self.view.pause.resets_at = resets_at

    def record_prompt(
        self,
        text: str,
        *,
        images: int = 0,
        message: str | None = None,
        at: float | None = None,
        names_as: TitleSource = "prompt",
    ) -> None:
        self.name(text, names_as)
        self.add(events.Prompt(text=self.text(text, LONG_INLINE), images=images, message=message), at)
        self.private.prompt_seq = self.view.last_seq
        if at is None and message is None:
            # Whoever types at the desk has seen all that came before.
            self.view.seen_seq = self.view.last_seq
            task.note_request(self)

    def record_delivery(self, lease: str) -> bool:
        """The agent has taken those messages as a turn. Returns whether there were any."""
        delivered = self.inbox.acknowledge(lease)
        for message in delivered:
            if message.from_user:
                self.record_prompt(message.text, images=len(message.images), message=message.id)
        return bool(delivered)

    def record_text(
        self,
        reply: str,
        text: str,
        *,
        subagent: str | None = None,
        before: str | None = None,
        at: float | None = None,
    ) -> None:
        for start in range(0, len(text), LONG_INLINE):
            piece = text[start : start + LONG_INLINE]
            self.add(events.Speech(id=reply, text=piece, subagent=subagent, before=before), at)
        if text and subagent is None:
            head = (self.private.reply[1] * (self.private.reply[0] == reply) + text)[:MAX_SAID]
            self.private.reply, self.view.last_words = (reply, head), one_line(head, MAX_LAST_WORDS)
            earlier = self.private.said[1] if self.private.said[0] == reply else ""
            said = (earlier + text)[-MAX_SAID:]
            self.private.said = (reply, said)
            # The agent's words may be reported a moment after the call that they introduce.
            for approval in self.open_cards:
                if approval.subagent is None and approval.card.status == "pending":
                    self.save_card(approval.update(said=said.strip()))

    def knows(self, call_id: str) -> bool:
        return call_id in self.private.calls or call_id in self.private.seen

    def record_call(self, call: Call, pid: int = 0, at: float | None = None) -> None:
        if self.knows(call.id):
            return
        if call.tool not in (used := self.private.tools_used) and len(used) < tool_names.MAX_USED:
            self.private.tools_used = [*used, call.tool]
        opened = OpenCall(
            tool=call.tool,
            fingerprint=call.fingerprint,
            subagent=call.subagent,
            at=self.clock(),
            is_command=call.kind == "command",
            touches=call.touches,
            link_targets=call.link_targets,
            pid=pid,
        )
        remember(self.private.calls, call.id, opened, MAX_OPEN_CALLS)
        event = events.ToolCall(
            id=call.id,
            tool=call.tool,
            kind=call.kind,
            summary=call.summary,
            preview=self._preview(call),
            risk=call.rating.level,
            subagent=call.subagent,
        )
        self.add(event, at)

    def record_result(
        self,
        call_id: str,
        status: Literal["ok", "error", "denied"],
        output: str,
        at: float | None = None,
        images: Sequence[str] = (),
    ) -> None:
        """`images` are in base64."""
        call, totals = self.private.calls.pop(call_id, None), self.private.task
        if call is None:
            return
        self.mark_seen(call_id)
        files = call.touches if status == "ok" else []
        totals.commands += call.is_command and status != "denied"
        has_checkpoints = self.view.checkpoints.root and not self.view.checkpoints.problem
        for touch in [] if has_checkpoints else files:
            if touch.operation != "read" and (
                touch.path in totals.files or len(totals.files) < MAX_TASK_FILES
            ):
                totals.files[touch.path] = net_operation(totals.files.get(touch.path), touch.operation)
        if len(output) > MAX_OUTPUT:
            output = f"{output[:MAX_OUTPUT]}\n[Cut here. The output had {len(output):,} characters.]"
        kept, left_out = keep(
            images, next(iter([*call.link_targets, *(touch.path for touch in call.touches)]), None)
        )
        event = events.ToolResult(
            id=call_id,
            status=status,
            output=self.text("\n".join(filter(None, [output, left_out]))),
            files=files,
            images=list(dict.fromkeys(image.id for image in kept)),
            subagent=call.subagent,
        )
        self.add(event, at)
        self.new_attachments[event.seq] = Attachments(kept, call.link_targets if files else [])

    def record_usage(self, usage: state.Usage, at: float | None = None) -> None:
        if usage != self.view.usage:
            self.view.usage = usage
            self.add(events.UsageChanged(usage=usage), at)
