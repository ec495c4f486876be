"""What sets a session going again: queued messages, late approvals, and the reset of a usage limit."""

import json
import logging
import uuid
from collections.abc import Callable

from observer.agents.adapter import failure_text
from observer.commands.dispatch import Effect, Sender
from observer.commands.sessions import SessionCommands, check_command
from observer.journal.store import Changes, Store
from observer.model import status, task
from observer.model.approval import Approval
from observer.model.inbox import InboxMessage
from observer.model.private import Grant
from observer.model.session import LONG_INLINE, Session
from relay.protocol import commands, results
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# The provider's clock may be a little behind this one.
AFTER_RESET_SECONDS = 5
# For a limit whose reset is unknown, or should have come already.
RETRY_SECONDS = 900
EXIT_SECONDS = 5
_AT_RESET = "The usage limit has reset. Continue the task from where it was cut off."


def _approval_text(approval: Approval) -> str:
    card = approval.card
    if card.kind != "tool":
        return f"I am back. Ask me again what your {card.tool} call asked, then continue the task."
    given = json.dumps(approval.input, ensure_ascii=False)
    where = f", in {approval.cwd}" if approval.cwd else ""
    return (
        f"I have now approved the {card.tool} call that Pulse denied because nobody answered. "
        f"Make it again with exactly the same input{where}, then continue the task.\n"
        f"{given if card.preview.format == 'command' and len(given) < LONG_INLINE else approval.summary}"
    )


def _is_about_to_exit(session: Session) -> bool:
    """A `claude -p` run ends its task a moment before it exits, and would leave a message unread."""
    processes, last = session.lifecycle.processes, session.view.last_task
    is_run = any(each.id and not (each.attended or each.has_host or each.in_worker) for each in processes)
    return is_run and last is not None and 0 <= session.clock() - last.at < EXIT_SECONDS


def _continues_at(session: Session) -> float | None:
    pause, last = session.view.pause, session.view.last_task
    if not (pause and last and session.private.continues_at_reset) or session.private.inbox:
        return None
    is_known = pause.resets_at is not None and pause.resets_at > last.at
    return (pause.resets_at or 0) + AFTER_RESET_SECONDS if is_known else last.at + RETRY_SECONDS


class FollowUps:
    def __init__(self, store: Store, sessions: SessionCommands) -> None:
        self._store = store
        self._sessions = sessions
        store.listeners.append(self._on_commit)

    # Queued messages

    async def edit(self, command: commands.EditMessage, sender: Sender) -> Effect:
        session = self._store.get(command.session)
        if command.text is not None:
            await self._sessions.message(command.text, [], sender)
        wake = await self._sessions.prepare_wake(session) if command.send_now else None

        def change() -> results.Done:
            inbox = session.inbox
            message = inbox.editable(command.message)
            if command.text is not None:
                check_command(session, command.text)
                inbox.edit(message, command.text)
            if wake and message in inbox.held:
                wake()
                self._sessions.accept(session, message, sender)
                task.note_request(session)
                inbox.release(message)
                inbox.stall("")
            return results.Done()

        return change

    def withdraw(self, command: commands.WithdrawMessage, sender: Sender) -> results.Done:
        inbox = self._store.get(command.session).inbox
        inbox.withdraw(inbox.editable(command.message), sender.name)
        return results.Done()

    # Expired cards

    def _expired(self, session: Session, card_id: str) -> Approval:
        approval = self._store.card(card_id)
        if card_id not in session.private.expired:
            card = approval.card
            why = (
                "no longer blocks its session"
                if card.status == "expired"
                else f"is {card.status}, not expired"
            )
            raise PulseError("conflict", f"This card {why}")
        return approval

    async def approve_late(self, command: commands.Continue, sender: Sender) -> Effect:
        session = self._store.get(command.session)
        approval = self._expired(session, command.card)
        if command.digest != approval.card.digest:
            raise PulseError("conflict", "That decision is not for what this card shows")
        message = await self._sessions.message(_approval_text(approval), [], sender)
        wake = await self._sessions.prepare_wake(session)

        def grant() -> results.Queued:
            self._expired(session, command.card)
            wake()
            queued = self._sessions.accept(session, message, sender)
            session.inbox.post(message)
            task.dismiss(session, command.card)
            session.private.failure = None
            if all(each.stalled == task.UNFINISHED["blocked"] for each in session.inbox.held):
                session.inbox.stall("")
            session.private.grants[approval.repeat_key] = Grant(
                by=sender.name, device=sender.device, passkey=sender.passkey, message=message.id
            )
            return queued

        return grant

    def dismiss(self, command: commands.Dismiss, sender: Sender) -> results.Done:
        session = self._store.get(command.session)
        approval = self._expired(session, command.card)
        task.dismiss(session, command.card)
        session.notice(f"Left denied, by {sender.name}: {approval.summary or approval.card.tool}")
        return results.Done()

    # Usage limits

    def continue_at_reset(self, command: commands.ContinueAtReset, sender: Sender) -> results.SessionList:
        store, now = self._store, self._store.clock()
        named = [store.get(command.session)] if command.session else store.listed()
        chosen = [
            each
            for each in named
            if each.view.state == "paused" and (command.session or not each.view.archived)
        ]
        if command.on and not chosen:
            raise PulseError(
                "conflict", f"{'This session is not' if command.session else 'No session is'} paused"
            )
        for session in chosen if command.on else named:
            if command.on:
                sender.check_not_before(
                    max(store.preferences.stopped_all_at, session.lifecycle.stopped_at), now
                )
                session.view.archived = False
            session.private.continues_at_reset = command.on
            session.refresh_view()
        if command.session is None:
            resets = [each.view.pause.resets_at or 0 for each in chosen if each.view.pause and command.on]
            store.prefer(continue_until=max(resets, default=0))
        return results.SessionList(sessions=[session.view for session in chosen])

    def _on_commit(self, changes: Changes) -> None:
        for session, event in changes.events:
            paused = event.type == "turn_end" and event.outcome == "paused"
            if paused and event.at < self._store.preferences.continue_until:
                with self._store.best_effort():
                    session.private.continues_at_reset = True

    # What is due

    def _due(self, session: Session) -> InboxMessage | None:
        if not session.has_plans or session.lifecycle.is_stopped:
            return None
        private, at = session.private, _continues_at(session)
        if at is not None and self._store.clock() >= at:
            return InboxMessage(
                id=uuid.uuid4().hex, sender='"Continue when it resets"', from_user=True, text=_AT_RESET
            )
        first = private.held[0] if private.held and not _is_about_to_exit(session) else None
        return (
            first if first and not status.why_held(first, session.view, private, session.lifecycle) else None
        )

    def send_due(self) -> object:
        """A job of the scheduler's. It starts a task only if something is due."""
        due = [session for session in self._store.loaded() if self._due(session)]
        return self._send_all(due) if due else None

    async def _send_all(self, sessions: list[Session]) -> None:
        for session in sessions:
            try:
                self._send(session, await self._sessions.prepare_wake(session))
            except Exception as error:
                if not isinstance(error, PulseError):
                    log.exception("could not send the next message of session %s", session.id)
                elif error.code == "busy":
                    continue
                self._give_up(session, failure_text(error))

    def _send(self, session: Session, wake: Callable[[], None]) -> None:
        if message := self._due(session):
            with self._store.transaction():
                wake()
                self._sessions.check_takes(session, message)
                if message in session.inbox.held:
                    task.note_request(session)
                    session.inbox.release(message)
                else:
                    session.inbox.post(message)

    def _give_up(self, session: Session, why: str) -> None:
        if message := self._due(session):
            with self._store.best_effort():
                if message not in session.inbox.held:
                    session.private.continues_at_reset = False
                    session.inbox.post(message)
                session.inbox.fail([message], f"{why}.")
