"""The one gate: for every agent it decides which calls wait, opens their cards, and closes them on the evidence."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

from observer.approvals import authority
from observer.approvals.assess import assess, is_gated
from observer.approvals.rules_file import RulesFile
from observer.checkpoints.tracker import CANNOT_UNDO, Checkpoints
from observer.checkpoints.work import Work
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.approval import DESK, PULSE, STOPPED, Approval, Verdict, WaitPolicy
from observer.model.asks import ABOUT_OWN_ASKS, ASK_TOOL
from observer.model.calls import Action, Call
from observer.model.private import Grant, remember
from observer.model.session import SCRIPT, Session
from observer.model.tool_names import of_bridge
from observer.risk import PathContext
from observer.system import file_state
from observer.system.processes import ProcessId
from relay.protocol.base import GateLevel
from relay.protocol.cards import Outcome
from relay.protocol.commands import Decide
from relay.protocol.errors import PulseError

MAX_OPEN_CARDS = 100
MAX_RULES = 100
AT_DESK_SECONDS = 60
OUTDATED = (
    "Pulse did not let this edit through, because the file changed while it waited for approval. "
    "Read the file again, and make the edit anew if it is still needed."
)


@dataclass(frozen=True)
class ApprovalRequest:
    key: str
    """The same when the agent asks again."""
    call: Call
    stage: Literal["gate", "prompt"]
    """At the `gate` the agent would go on by itself. At a `prompt` it asks for permission."""
    dialog: Literal["none", "open", "hidden"] = "none"
    """The agent's own dialog. At the gate, whether `ask` opens one. A hidden one shows once Pulse has let go."""
    holder: ProcessId | None = None
    pid: int = 0
    may_wait: bool = True
    """False for a prompt that is known to wait in vain."""
    is_scripted: bool = False
    """A program other than Pulse runs the agent unattended, so its prompt cannot wait for ever."""


@dataclass(frozen=True)
class Answer:
    action: Literal["pass", "ask", "allow", "deny"]
    """`pass` leaves the call to the agent's own permissions, and `ask` opens its dialog."""
    message: str = ""
    halt: bool = False
    """With `deny`: also end the turn."""
    input: dict[str, Any] = field(default_factory=dict)
    """With `allow`: what was approved."""
    approval: Approval | None = None


strictness = get_args(GateLevel).index


def cannot_check(cause: str) -> str:
    return f"Pulse denied this call because it could not check it: {cause}."


class Presence:
    """Whether the user is at the desk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.active_at = 0.0

    def note_activity(self, at: float | None = None) -> None:
        now = self._store.clock()
        # A time in the future is left over from before the clock was set back.
        self.active_at = max(each for each in (0, self.active_at, at or now) if each < now + 2)

    def at_desk(self) -> bool:
        return (
            not self._store.preferences.away and -2 < self._store.clock() - self.active_at < AT_DESK_SECONDS
        )


def _has_rule(session: Session, call: Call) -> bool:
    return call.rule is not None and any(rule.id == call.rule.id for rule in session.view.rules)


def _refusal(session: Session, call: Call, limit: authority.Limit | None) -> tuple[str, str] | None:
    """Who forbids the call, and what the model is told."""
    if call.problem:
        return PULSE, cannot_check(call.problem)
    if limit and limit.action == "deny":
        return "the limits of an asked agent", limit.reason
    if call.tool in session.view.config.deny_tools:
        return (
            "the session's list of denied tools",
            f"The user has switched off {call.tool} for this session in Pulse.",
        )
    if call.user_rule and call.user_rule[0] == "deny":
        return (
            f"the rule: {call.user_rule[1]}",
            f"The user's rule in Pulse forbids this: {call.user_rule[1]}.",
        )
    return None


def _auto_approval(session: Session, call: Call, level: GateLevel) -> str | None:
    """When the agent asks: what the user has said before that answers it, if anything."""
    config = session.view.config
    if call.asks != "tool" or call.user_rule:
        return None
    if call.rule and _has_rule(session, call):
        return f"the rule: {call.rule.text}"
    if call.allowed_by or call.tool == ASK_TOOL:
        return call.allowed_by
    if of_bridge(call.tool) in ABOUT_OWN_ASKS:
        return "the approval of its ask"
    if is_gated(call, level) or call.widens:
        return None
    if call.tool in config.allow_tools:
        return f"the session's list of allowed tools ({call.tool})"
    if config.auto_accept_edits and call.edits_project and call.rating.level != "destructive":
        return "auto-accept edits"
    return None


class Gate:
    """Except for `assess` and `recheck`, a method that takes a session runs inside its caller's transaction."""

    def __init__(
        self,
        store: Store,
        rules: RulesFile,
        checkpoints: Checkpoints,
        context: PathContext,
        is_paired: Callable[[], bool],
        timeout: float,
    ) -> None:
        self._store = store
        self._checkpoints = checkpoints
        self._context = context
        self._timeout = timeout
        self.rules = rules
        self.is_paired = is_paired
        self.presence = Presence(store)

    def level(self, session: Session) -> GateLevel:
        """An asked agent has its asker's, unless the user has set a stricter one for it."""
        own, askers = session.view.config.gate, self._store.askers(session)
        if askers:
            own = max(own or "off", self.level(askers[0]), key=strictness)
        return (own or self._store.preferences.gate) if self.is_paired() else "off"

    def work_of(self, session: Session) -> Work:
        return Work(partial(self._checkpoints.record_of, session))

    def assess(self, action: Action, cwd: str, project: str, work: Work | None = None) -> Call:
        """Call it in a thread. `project` is the session's folder. Give `work` for a call that has yet to run."""
        self.rules.refresh()
        return assess(action, replace(self._context, cwd=cwd, project=project), self.rules.rules, work)

    def save_rules(self) -> None:
        if (rules := self.rules.as_stored) != self._store.preferences.rules:
            self._store.prefer(rules=rules)

    def request(self, session: Session, request: ApprovalRequest) -> Answer | None:
        """None means that a card waits. `collect` gives the answer later."""
        self.save_rules()
        known = self._store.card_by_key(session, request.key)
        if known and not (known.card.status == "withdrawn" and known.wait.dialog_open):
            self._deny_if_outdated(session, known, request.call.stamps)
            return self.collect(session, request.key)
        call, level = request.call, self.level(session)
        halt = STOPPED if session.lifecycle.is_stopped else session.budget_problem
        limit = authority.limit(session, self._store.askers(session), call)
        refusal = _refusal(session, call, limit)
        if limit and not refusal:
            call.rating = replace(call.rating, reason=f"{limit.reason}. {call.rating.reason}")
        must_wait = (call.user_rule and call.asks == "tool") or (
            (limit or is_gated(call, level)) and not _has_rule(session, call)
        )
        if request.stage == "gate" and not (halt or refusal or must_wait):
            self._record_pass(session, request, level)
            return Answer("pass")
        session.record_call(call, request.pid)
        if halt or refusal:
            message = halt or (refusal[1] if refusal else "")
            if session.lifecycle.is_stopped:
                session.apply(life.StopTookEffect())
            elif halt:
                session.private.task.cutoff = halt
            if refusal and not halt:
                self._record_ruling(session, request, Verdict(approve=False, message=message), refusal[0])
            session.record_result(call.id, "denied", message)
            return Answer("deny", message, halt=bool(halt))
        opened = session.private.calls.get(call.id)
        if opened:
            opened.prompted |= request.stage == "prompt"
        if opened and call.asks == "tool" and call.grant in opened.grants:
            return Answer("allow", input=call.input)
        # The agent's own call to the bridge may have been approved already. That approval starts one agent.
        for own in session.private.calls.values() if call.tool == ASK_TOOL else ():
            if call.grant in own.grants:
                own.grants = []
                return Answer("allow", input=call.input)
        if call.asks == "tool" and (grant := session.private.grants.pop(call.repeat_key, None)):
            self._record_ruling(session, request, Verdict(approve=True), grant.by, grant)
            if opened:
                opened.grants = [*opened.grants, call.grant]
            return Answer("allow", input=call.input)
        if request.stage == "gate" and request.dialog != "none" and level != "all":
            return Answer("ask", call.rating.reason)
        if request.stage == "prompt":
            if grounds := _auto_approval(session, call, level):
                self._record_ruling(session, request, Verdict(approve=True), grounds)
                if opened:
                    opened.grants = [call.grant]
                return Answer("allow", input=call.input)
            # In a headless session nobody else could be asked, and the command line can answer without a device.
            if session.lifecycle.origin != "headless" and not (self.is_paired() and request.may_wait):
                return Answer("pass")
        return self._open_card(session, request)

    def _record_pass(self, session: Session, request: ApprovalRequest, level: GateLevel) -> None:
        call = request.call
        if call.passed is None or level == "off" or not (call.passed.note or level == "all"):
            return
        session.record_call(call, request.pid)
        # The key is its own, so that a repeat of the request is judged again.
        if not self._store.card_by_key(session, key := f"passed:{request.key}"):
            can_undo = call.passed.can_undo and CANNOT_UNDO not in call.flags
            card = session.new_card(call, WaitPolicy(key=key), request.pid)
            card = card.update(turn=session.private.turns if can_undo else None)
            session.close_card(card, "passed", call.passed.by, call.passed.note[:2000])

    def _record_ruling(
        self,
        session: Session,
        request: ApprovalRequest,
        verdict: Verdict,
        by: str,
        grant: Grant | None = None,
    ) -> None:
        approval = session.new_card(request.call, WaitPolicy(key=request.key), request.pid)
        if grant:
            approval = approval.update(device=grant.device, passkey=grant.passkey)
        session.close_card(approval.update(verdict=verdict), "approved" if verdict.approve else "denied", by)

    def _open_card(self, session: Session, request: ApprovalRequest) -> Answer | None:
        dialog = request.dialog if request.stage == "prompt" else "none"
        if len(session.open_cards) >= MAX_OPEN_CARDS:
            full = f"Pulse denied this call, since the session already has {MAX_OPEN_CARDS} cards waiting."
            return Answer("deny", full) if dialog == "none" else Answer("pass")
        wait = WaitPolicy(
            key=request.key,
            holder=request.holder,
            dialog_open=dialog == "open",
            timeout=self._timeout if request.stage == "gate" or request.is_scripted else None,
            at_timeout="desk" if dialog == "hidden" else "deny",
        )
        session.new_card(request.call, wait, request.pid)
        self.review(session)
        return self.collect(session, request.key)

    async def recheck(self, session: Session, keys: Iterable[str]) -> None:
        """Denies an approved edit whose file has changed since its card was made. Await nothing before `collect`."""
        unchecked = set(keys)

        def stamp(paths: Iterable[str]) -> dict[str, str]:
            return {path: file_state.look(path).stamp for path in paths}

        while due := [
            a for a in session.open_cards if a.wait.key in unchecked and a.stamps and a.card.approve
        ]:
            unchecked.remove(due[0].wait.key)
            stamps = await asyncio.to_thread(stamp, due[0].stamps)
            with self._store.best_effort():
                if approval := session.approvals.get(due[0].card.id):
                    self._deny_if_outdated(session, approval, stamps)

    def _deny_if_outdated(self, session: Session, approval: Approval, stamps: dict[str, str]) -> None:
        card = approval.card
        if card.status == "sent" and card.approve and approval.stamps not in ({}, stamps):
            if call := session.private.calls.get(card.call):
                call.grants = []
            note = f"{card.by} approved it, but the file had changed since the card was made"
            denial = Verdict(approve=False, message=OUTDATED)
            session.save_card(
                approval.update(
                    verdict=denial, approve=False, by=PULSE, note=note, device=None, passkey=False
                )
            )

    def collect(self, session: Session, key: str) -> Answer | None:
        """The answer for the agent, once its card has one. The caller must pass it on."""
        approval = self._store.card_by_key(session, key)
        if approval is None:
            return Answer("deny", cannot_check("its card is lost"))
        card, verdict = approval.card, approval.verdict
        if card.status == "pending" and not session.lifecycle.is_stopped:
            return None
        if session.lifecycle.is_stopped:
            if card.approve or card.status == "pending":
                session.withdraw(approval, "the session was stopped")
                approval = session.approvals.get(card.id, approval)
            verdict = Verdict(approve=False, message=STOPPED, halt=True)
        if approval.card.status == "sent" and not approval.wait.dialog_open:
            outcome: Outcome = "approved" if card.approve else "denied"
            approval = session.close_card(approval, outcome, card.by or PULSE, card.note)
        if verdict is None:
            return Answer("pass", approval=approval)
        if verdict.approve:
            return Answer("allow", input=approval.input, approval=approval)
        if not approval.wait.dialog_open:
            session.record_result(card.call, "denied", verdict.message)
        return Answer("deny", verdict.message, verdict.halt, approval=approval)

    def decide(self, decision: Decide, by: str, device: str | None, passkey: bool) -> Approval:
        approval = self._store.card(decision.card)
        if approval.card.session != decision.session:
            raise PulseError("not_found", f"Session {decision.session} has no card {decision.card}")
        approval = approval.decide(decision, by, self._store.clock()).update(device=device, passkey=passkey)
        session = self._store.get(decision.session)
        if decision.always and approval.rule and approval.rule not in session.view.rules:
            session.view.rules = [*session.view.rules[1 - MAX_RULES :], approval.rule]
        if decision.approve and (call := session.private.calls.get(approval.card.call)):
            call.grants = [*call.grants[-9:], approval.grant]
        return session.save_card(approval)

    def settle(self, session: Session, approval: Approval, *, ran: bool) -> None:
        """The agent has shown that the card's call runs, or that it was refused at its dialog."""
        card = approval.card
        outcome: Outcome = "approved" if ran else "denied"
        if approval.wait.dialog_open or card.status == "desk":
            remember(session.private.decided, card.call, card.id, 16)
        if card.status == "sent" and card.approve == ran:
            session.close_card(approval, outcome, card.by or PULSE, card.note)
        elif approval.wait.dialog_open or card.status == "desk":
            self.presence.note_activity()
            session.close_card(approval.update(verdict=None, device=None, passkey=False), outcome, DESK)
        else:
            session.withdraw(approval, "the agent went on without waiting")

    def correct_audit(self, session: Session, call_id: str, by: str, instead_of_desk: bool) -> None:
        """The agent's own record has named who answered its dialog."""
        if card_id := session.private.decided.pop(call_id, None):
            approval = self._store.card(card_id)
            if (approval.card.by == DESK) == instead_of_desk:
                session.save_card(approval.update(by=by, device=None, passkey=False))

    def review(self, session: Session, gone: Collection[ProcessId] = (), typed_at: float = 0) -> None:
        """Ends the cards whose time is up or whose holder has gone, and gives hidden dialogs back to the desk.

        `typed_at` is the last key in the session's own terminal, which counts even after `pulse away`.
        """
        for approval in session.open_cards:
            card, wait = approval.card, approval.wait
            # After a decision, a holder's exit is normal if the dialog was open. If not, it never got the decision.
            if wait.holder in gone and (
                card.status == "pending" or (card.status == "sent" and not wait.dialog_open)
            ):
                asker = "script" if session.agent == SCRIPT else "agent"
                session.withdraw(approval, f"the {asker} is no longer waiting")
            elif approval.is_overdue(self._store.clock()) or (
                card.status == "pending"
                and wait.at_timeout == "desk"
                and (typed_at > card.created_at or self.presence.at_desk())
            ):
                session.time_out(approval)
