"""Counts what a Claude Code session spends: estimated from each reply, and corrected by Claude Code's own bill."""

import asyncio
import contextlib
from datetime import datetime

from pydantic import AliasPath, BaseModel, Field, ValidationError

from observer.agents.claude.ledger import Ledger
from observer.agents.claude.payloads import Hook
from observer.agents.claude.pricing import WEB_SEARCH_USD, ApiUsage, CostReport, Spend, plain_name
from observer.agents.claude.records import Entry
from observer.agents.claude.state import ClaudeState
from observer.journal.store import Store
from observer.model.private import remember
from observer.model.session import Session
from observer.system.text import one_line
from relay.protocol.state import Usage

REMEMBERED = 24
# A compaction's usage reaches the disk a moment after its hook.
COMPACTION_SECONDS = 5
# They call a model of their own, whose tokens only the bill tells of.
_CALLS_A_MODEL = ("WebSearch", "WebFetch")


class _Compaction(BaseModel):
    """The line that ends a call in Claude Code's record of the calls that are not part of the conversation."""

    timestamp: datetime
    usage: ApiUsage = Field(validation_alias=AliasPath("attachment", "came", "usage"))


def _read_compactions(transcript: str, offset: int) -> tuple[list[_Compaction], int]:
    found, path = [], f"{transcript.removesuffix('.jsonl')}/subagents/model-calls/calls.jsonl.record"
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                break
            offset += len(line)
            with contextlib.suppress(ValidationError):
                found.append(_Compaction.model_validate_json(line))
    return found, offset


def _as_spend(usage: Usage) -> Spend:
    return Spend(**dict(usage.tokens), cost_usd=usage.cost_usd)


class Meter:
    """The methods that are not coroutines run in their caller's transaction."""

    def __init__(self, store: Store, session: Session) -> None:
        self._store = store
        self._session = session
        self._compacted_at = 0.0

    @property
    def state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    @property
    def _ledger(self) -> Ledger:
        state = self.state
        if state.ledger is None:
            # A stored session may have totals but no ledger. Its next bill replaces this conversation's part.
            earlier = _as_spend(state.usage_before)
            run = _as_spend(self._session.view.usage).beyond(earlier)
            state.ledger = Ledger(earlier=earlier, run=run, counted={"": run}, knows_saved=not run.cost_usd)
        return state.ledger

    def count(self, entry: Entry, subagent: str | None, at: float | None, inherited: bool) -> None:
        """An `inherited` reply was paid for by the session that this one was forked from."""
        message, view, ledger, counted = entry.message, self._session.view, self._ledger, self.state.counted
        given, usage = message.usage or ApiUsage(), view.usage.model_copy()
        made_at = entry.timestamp.timestamp() if entry.timestamp else None
        is_copy = inherited or (made_at is not None and made_at < ledger.switched_at)
        if inherited:
            ledger.replied_before_switch_at = max(ledger.replied_before_switch_at, made_at or 0)
        if subagent is None:
            usage.turns += not (is_copy or message.id in counted)
            usage.context_used = given.context_used
            view.model = one_line(message.model) or view.model
        if subagent is None and not is_copy:
            ledger.replied_at, ledger.awaits_reply = max(ledger.replied_at, made_at or 0), False
        # Claude Code goes by the model that it asked for, whatever a gateway says has answered.
        for number, (model, spend) in enumerate(given.by_model(entry.requestedModel or message.model)):
            name = f"{message.id}:{number}" if number else message.id
            more = spend.beyond(counted.get(name, Spend()))
            remember(counted, name, counted.get(name, Spend()) + more, REMEMBERED)
            if (more.tokens_used or more.searches) and not is_copy:
                self._add(usage, model, more, made_at)
        self._show(usage, at)

    def note_unseen(self, at: float | None) -> None:
        """A model was called, and only the bill will tell for how much."""
        self._ledger.has_unseen = True
        self._show(self._session.view.usage.model_copy(), at)

    def take_hook(self, hook: Hook) -> None:
        """For a hook whose transcript has been read up to it."""
        match hook.hook_event_name, hook.source:
            case "SessionStart", "resume":
                self.start_process()
            case "SessionStart", "compact":
                self._compacted_at = self._session.clock()
            case "PostToolUse", _ if hook.tool_name in _CALLS_A_MODEL:
                self._count_web_call(hook)

    def _count_web_call(self, hook: Hook) -> None:
        if not self._session.mark_seen(f"charged:{hook.tool_use_id}"):
            return
        usage, self._ledger.has_unseen = self._session.view.usage.model_copy(), True
        match hook.tool_response:
            case {"searchCount": int(searches)} if 0 < searches < 1000:
                fees = Spend(searches=searches, cost_usd=searches * WEB_SEARCH_USD)
                self._add(usage, plain_name(hook.model or ""), fees, None)
        self._show(usage, None)

    async def catch_up(self) -> None:
        """Counts compactions, which the transcript does not price."""
        transcript, session = self.state.transcript, self._session
        if transcript and session.clock() - self._compacted_at < COMPACTION_SECONDS:
            found, end = await asyncio.to_thread(_read_compactions, transcript, self.state.compactions_read)
            with self._store.best_effort():
                self.state.compactions_read, usage = end, session.view.usage.model_copy()
                for call in found:
                    if (made_at := call.timestamp.timestamp()) >= self._ledger.switched_at:
                        self._add(usage, *call.usage.by_model(session.view.model or "")[0], made_at)
                self._show(usage, None)

    def start_process(self) -> None:
        """A new process has taken the conversation up, and all that the last one wrote has been read."""
        self._ledger.start_process()

    def switch(self) -> None:
        """The session goes on in another conversation, which may be empty, a copy or an older one."""
        self._ledger.switch(self._session.clock())
        self.state.compactions_read = 0

    def fork_from(self, parent: Session) -> None:
        """A fork is charged only for its own turns, but Claude Code's bill may count on from the parent's."""
        theirs, usage = Meter(self._store, parent)._ledger, parent.view.usage
        ledger = self.state.ledger = Ledger(saved=theirs.saved, replied_at=theirs.replied_at)
        self.switch()
        ledger.saved_here = theirs.saved_here
        self._show(Usage(context_used=usage.context_used, context_size=usage.context_size), None)

    def take_bill(self, bill: CostReport, at: float | None = None, *, saved: bool = False) -> None:
        """A `saved` bill is from the transcript. It also corrects the tokens, which an entry can tell too early."""
        known, usage = self._store.preferences.claude_price_factors, self._session.view.usage.model_copy()
        learned = self._ledger.take_bill(bill, known, saved=saved)
        is_billed = self._ledger.billed_until >= self._ledger.replied_at or not self._ledger.total.cost_usd
        usage.cost_estimated = usage.cost_usd > self._ledger.total.cost_usd + 1e-6 or not is_billed
        self._show(usage, at)
        if (factors := {name: each for name, each in (known | learned).items() if each != 1}) != known:
            self._store.prefer(claude_price_factors=factors)

    def _add(self, usage: Usage, model: str, spend: Spend, made_at: float | None) -> None:
        factor = self._store.preferences.claude_price_factors.get(model, 1)
        self._ledger.count(model, spend, factor, made_at)
        usage.cost_estimated |= made_at is None or made_at > self._ledger.billed_until

    def _show(self, usage: Usage, at: float | None) -> None:
        """An estimate that proves too high stays until the true cost has passed it, so that the cost never falls."""
        ledger = self._ledger
        usage.cost_usd = max(usage.cost_usd, round(ledger.total.cost_usd, 8))
        usage.tokens, usage.cost_incomplete = ledger.total.tokens, ledger.has_unseen
        self._session.record_usage(usage, at)
