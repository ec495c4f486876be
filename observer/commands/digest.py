"""Commands that tell the user what they missed. The digest is counted from events, without a model."""

import asyncio

import aiohttp

from observer.commands.changes import ChangeCommands
from observer.commands.dispatch import Sender
from observer.devices.notifier import Notifier
from observer.journal.history import History
from observer.journal.store import Store
from observer.model.private import net_operation
from observer.model.session import Session
from observer.options import Options
from observer.system import tls
from observer.system.tasks import run_query
from observer.system.text import one_line, without_escapes
from relay.protocol import commands, events, results
from relay.protocol.errors import PulseError
from relay.protocol.state import Usage

LISTED = 5
LISTED_FILES = 12
MAX_REPLY = 600
SUMMARY_SECONDS = 50
MAX_SUMMARY = 1500
_INSTRUCTION = (
    "That is a log of what a coding agent did while its user was away. In two or three plain sentences, tell "
    "the user what it did and what it needs now. Use only facts from the log."
)
_STATUS = {
    "working": "Still running.",
    "background": "It has replied, and its background work still runs.",
    "blocked": "Blocked: a call expired without your approval.",
    "paused": "Paused by a usage limit.",
    "idle": "Waiting for your next message.",
    "ended": "The session has ended.",
    "stopping": "Stopping.",
}


def _needs(session: Session) -> str:
    view, cards = session.view, [each.card for each in session.open_cards if each.card.status != "sent"]
    if view.dialog and not cards:
        return f"It needs you at its terminal: {view.dialog.text}"
    if not cards:
        return f"{_STATUS.get(view.state, f'{view.state.capitalize()}.')} {view.detail}".strip()
    first = {"question": "an answer", "plan": "its plan reviewed"}.get(
        cards[0].kind, f"approval for {cards[0].tool}"
    )
    return f"It needs {first}" + (f", and has {len(cards) - 1} more waiting." if cards[1:] else ".")


def _count(history: History, session_id: str, after: int, usage: Usage, needs: str) -> results.Digest:
    since, reply, reached = 0.0, ("", ""), after
    files: dict[str, events.Operation] = {}
    calls: dict[str, tuple[str, str]] = {}
    commands, failures, decisions = [], [], []
    while page := history.after(session_id, reached, 1000):
        since, reached = since or page[0].at, page[-1].seq
        for event in page:
            match event:
                case events.ToolCall():
                    calls[event.id] = (event.kind, event.summary or event.tool)
                case events.ToolResult():
                    kind, summary = calls.pop(event.id, ("", "A call"))
                    if kind == "command" and event.status != "denied":
                        commands.append(summary)
                    if event.status == "error":
                        failures.append(
                            f"{one_line(summary, 80)}: {one_line(without_escapes(event.output.text))}"
                        )
                    for touch in (touch for touch in event.files if touch.operation != "read"):
                        files[touch.path] = net_operation(files.pop(touch.path, None), touch.operation)
                case events.Decision() if event.outcome != "passed":
                    decisions.append(
                        f"{event.outcome.capitalize()} by {event.by}: {event.summary or event.tool}"
                    )
                case events.TurnEnd(outcome="failed"):
                    failures.append(event.detail or "The task failed")
                case events.Mail(status="failed"):
                    failures.append(f"A message was not delivered: {event.detail}")
                case events.Speech(subagent=None):
                    reply = (event.id, (reply[1] * (reply[0] == event.id) + event.text)[: MAX_REPLY + 1])
    words = reply[1].strip()
    return results.Digest(
        after=after,
        since=since,
        files=[events.Touch(path=path, operation=how) for path, how in list(files.items())[-LISTED_FILES:]],
        file_count=len(files),
        commands=commands[-LISTED:],
        command_count=len(commands),
        failures=[one_line(text, 240) for text in failures[-LISTED:]],
        failure_count=len(failures),
        decisions=[one_line(text, 240) for text in decisions[-LISTED:]],
        decision_count=len(decisions),
        cost_usd=max(usage.cost_usd - history.usage_at(session_id, after).cost_usd, 0),
        cost_incomplete=usage.cost_incomplete,
        last_reply=words if len(words) <= MAX_REPLY else f"{words[:MAX_REPLY]}…",
        needs=needs,
    )


def _as_log(session: Session, found: results.Digest) -> str:
    parts = {
        "Task": [session.view.title],
        "Files": [
            f"{touch.operation} {touch.path.removeprefix(session.view.cwd + '/')}" for touch in found.files
        ],
        "Commands run": found.commands,
        "Failures": found.failures,
        "Decisions": found.decisions,
        "The agent's last words": [found.last_reply],
        "What it needs now": [found.needs],
    }
    return "\n".join(f"{name}: {'; '.join(items)}" for name, items in parts.items() if any(items))


class DigestCommands:
    def __init__(self, store: Store, notifier: Notifier, changes: ChangeCommands, options: Options) -> None:
        self._changes = changes
        self._store = store
        self._notifier = notifier
        self._options = options

    def seen(self, command: commands.Seen, _: Sender) -> results.Done:
        self._notifier.confirm(command.cards)
        for session_id, seq in command.sessions.items():
            if session := self._store.find(session_id):
                session.view.seen_seq = max(session.view.seen_seq, min(seq, session.view.last_seq))
        return results.Done()

    async def digest(self, command: commands.GetDigest | commands.GetSummary, _: Sender) -> results.Digest:
        session = self._store.get(command.session)
        after = session.view.seen_seq if command.after is None else command.after
        changes = await self._changes.net(session, after)
        found = await run_query(
            _count, self._store.history, session.id, after, session.view.usage, _needs(session)
        )
        if changes is not None:
            latest = sorted(changes, key=lambda each: each.last_at)[-LISTED_FILES:]
            found.files, found.file_count = [each.touch for each in latest], len(changes)
        return found

    async def summary(self, command: commands.GetSummary, sender: Sender) -> results.Summary:
        if self._options.summary_url is None:
            raise PulseError("not_found", "No local model is set. See SIDECAR_SUMMARY_URL")
        log = _as_log(self._store.get(command.session), await self.digest(command, sender))
        base = self._options.summary_url.rstrip("/").removesuffix("/v1")
        try:
            async with (
                asyncio.timeout(SUMMARY_SECONDS),
                aiohttp.ClientSession(raise_for_status=True, connector=tls.connector()) as http,
            ):
                model = (
                    self._options.summary_model
                    or (await (await http.get(f"{base}/v1/models")).json())["data"][0]["id"]
                )
                messages = [{"role": "user", "content": f"{log}\n\n{_INSTRUCTION}"}]
                request = {"model": model, "messages": messages, "max_tokens": 200, "temperature": 0}
                reply = await (await http.post(f"{base}/v1/chat/completions", json=request)).json()
                text = reply["choices"][0]["message"]["content"].strip()
                return results.Summary(text=text[:MAX_SUMMARY], model=model.rpartition("/")[2][:100])
        except (
            aiohttp.ClientError,
            TimeoutError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            cause = getattr(error, "status", None) or type(error).__name__
            raise PulseError(
                "failed", f"The local model at SIDECAR_SUMMARY_URL gave no summary ({cause})"
            ) from None
