"""Decides when a push is due.

A card is pushed, unless a visible page confirms it within a moment; if it then stays unanswered, the push
follows. A socket says nothing about that, since a phone that was just locked still looks connected. Nothing is
pushed while the user is at the desk.
"""

import asyncio
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

from observer.approvals.gate import Presence
from observer.devices import reminders
from observer.devices.keyring import Keyring
from observer.devices.pusher import RETRY_PAUSES, Pusher
from observer.journal.store import Changes, Store
from observer.model.approval import Approval
from observer.model.session import Session
from observer.system.tasks import Tasks
from observer.system.text import one_line
from relay.protocol import crypto, events, packing
from relay.protocol.cards import Card
from relay.protocol.devices import Push, PushedCard

CONFIRM_SECONDS = 3
UNANSWERED_SECONDS = 45
BACKGROUND_SECONDS = 120
# What a lock screen is sure to show whole.
SHOWN_WHOLE = 80
MAX_BODY = 300
# A push service takes 4,096 bytes, with the encryption's own.
MAX_PUSH_BYTES = 3900

Kind = Literal["needs_you", "finished", "failed", "test"]

_ENDINGS: dict[str, tuple[Kind, str]] = {
    "done": ("finished", "Finished"),
    "background": ("finished", "Still running in the background"),
    "blocked": ("needs_you", "Blocked"),
    "paused": ("needs_you", "Paused by a usage limit"),
    "stopped": ("failed", "Cut off"),
    "failed": ("failed", "Failed"),
}
_NUDGES: dict[Kind, str] = {
    "needs_you": "A session needs you.",
    "finished": "A session has finished.",
    "failed": "A session has failed.",
    "test": "This is a test.",
}


@dataclass(frozen=True)
class _Unsent:
    kind: Kind
    title: str
    words: str
    event: events.Event


def _delay(session: Session, item: _Unsent) -> float:
    """Background work gets a while to finish, so that a short job costs one push and not two."""
    is_unfinished = item.event.type == "turn_end" and item.event.outcome == "background"
    return BACKGROUND_SECONDS if is_unfinished and session.private.jobs else CONFIRM_SECONDS


def _place(session: Session) -> str:
    """The folder with its parent, since `acme/app` and `beta/app` have one name."""
    folder, branch = "/".join(session.view.cwd.split("/")[-2:]), session.view.branch
    return one_line(f"{folder} ({branch})" if branch else folder, 80)


def _count_waiting(session: Session) -> int:
    cards = sum(approval.card.status != "sent" for approval in session.open_cards)
    return cards or int(session.view.state in ("waiting", "blocked"))


def _is_approvable(approval: Approval) -> bool:
    card, preview = approval.card, approval.card.preview
    whole = preview.format == "command" and preview.body.size <= SHOWN_WHOLE and not preview.flags
    return (
        whole
        and preview.body.text.isprintable()
        and card.status == "pending"
        and card.risk != "destructive"
        and not card.widens
    )


class Notifier:
    def __init__(
        self, store: Store, presence: Presence, keyring: Keyring, pusher: Pusher, tasks: Tasks
    ) -> None:
        self._store = store
        self._presence = presence
        self._tasks = tasks
        self._keyring = keyring
        self.pusher = pusher
        self._confirmed: dict[str, float] = {}
        self._unsent: dict[tuple[str, bool], _Unsent] = {}
        self._still_running: WeakKeyDictionary[Session, float] = WeakKeyDictionary()
        self._store.listeners.append(self._on_saved)

    def confirm(self, cards: list[str]) -> None:
        """Only the first time counts, so that a page left open cannot put the push off for ever."""
        known = {card: self._store.clock() for card in cards} | self._confirmed
        waiting = {approval.card.id for approval in self._store.open_cards()}
        self._confirmed = {card: at for card, at in known.items() if card in waiting}

    def _on_saved(self, changes: Changes) -> None:
        for session, event in changes.events:
            if isinstance(event, events.Notice) and event.level == "agent":
                self._unsent[session.id, False] = _Unsent("needs_you", "From the agent", event.text, event)
            elif isinstance(event, events.Mail) and event.status == "failed" and event.from_user:
                # A stop and an interrupt drop messages on purpose.
                if not (session.lifecycle.is_stopped or session.lifecycle.interrupt is not None):
                    self._unsent[session.id, False] = _Unsent("failed", "Not delivered", event.detail, event)
            elif isinstance(event, events.TurnEnd):
                self._unsent.pop((session.id, True), None)
                if event.outcome in _ENDINGS and (event.outcome != "stopped" or event.detail):
                    words = event.detail or session.private.said[1]
                    self._unsent[session.id, True] = _Unsent(*_ENDINGS[event.outcome], words, event)

    def review(self) -> None:
        devices = self._keyring.current_devices
        if not (self.pusher.nudge_url or any(device.subscription for device in devices)):
            self._unsent.clear()
            return
        if self._presence.at_desk():
            return
        now = self._store.clock()
        for approval in [approval for approval in self._store.open_cards() if self._is_due(approval, now)]:
            with self._store.best_effort():
                self._store.get(approval.card.session).save_card(approval.update(pushed=True))
            self._announce_card(approval)
        for name, item in list(self._unsent.items()):
            session = self._store.find(name[0])
            if session is None or now - item.event.at >= _delay(session, item):
                del self._unsent[name]
                if session:
                    self._announce_news(session, item)
        for session in self._store.loaded():
            self._remind(session, now)

    def _announce_news(self, session: Session, item: _Unsent) -> None:
        view, event, title = session.view, item.event, item.title
        seen_at_desk = not self._store.preferences.away and self._presence.active_at > event.at
        if view.seen_seq >= event.seq or seen_at_desk or view.helper:
            return
        if event.type == "turn_end":
            has_failed_before = view.state == "failed" and item.kind == "finished"
            if has_failed_before or view.state == "working" or (view.pause and view.pause.continues):
                return
            if event.outcome == "background" and view.jobs:
                # A schedule ends a task each time that it fires.
                if self._still_running.get(session) == session.private.asked_at:
                    return
                self._still_running[session] = session.private.asked_at
            elif view.last_task and view.last_task.outcome == "background":
                title = "Finished"
            elif event.outcome == "background" and session.lifecycle.live:
                return
            elif event.outcome == "background":
                title = "Exited before its background work had finished"
        elif event.type == "mail" and view.state == "failed":
            return
        self._announce(
            self._message(item.kind, session, title, item.words or view.title, f"{session.id}:{event.seq}")
        )

    def _remind(self, session: Session, now: float) -> None:
        due = reminders.current(session, now)
        if due is None or session.private.reminded == (due.tag, due.round):
            return
        with self._store.best_effort():
            session.private.reminded = (due.tag, due.round)
        if due.approval:
            self._announce_card(due.approval, due.title)
        else:
            self._announce(self._message("needs_you", session, due.title, due.words, due.tag))

    def _is_due(self, approval: Approval, now: float) -> bool:
        card = approval.card
        due_at = card.created_at + CONFIRM_SECONDS
        if card.id in self._confirmed:
            left = (
                UNANSWERED_SECONDS * 2
                if card.expires_at is None
                else card.expires_at - self._confirmed[card.id]
            )
            due_at = self._confirmed[card.id] + min(UNANSWERED_SECONDS, left / 2)
        return not approval.pushed and card.status != "sent" and now >= due_at

    def _announce_card(self, approval: Approval, reminder: str = "") -> None:
        card = approval.card
        title = {"question": "A question", "plan": "A plan to review"}.get(
            card.kind, f"Approve {one_line(card.tool, 40)}?"
        )
        title = "Answer at the desk" if card.status == "desk" else title
        title = f"{title} · {reminder}" if reminder else title
        words = f"{card.reason}: {approval.summary}" if card.risk == "destructive" else approval.summary
        message = self._message("needs_you", self._store.get(card.session), title, words, card.id)
        message.card = PushedCard(id=card.id, digest=card.digest, approvable=_is_approvable(approval))
        if message.card.approvable:
            message.body = card.preview.body.text
        sealed = self._seal(card)
        if len(message.model_dump_json().encode()) + len(sealed) <= MAX_PUSH_BYTES:
            message.card.sealed = sealed
        self._announce(message)

    def _seal(self, card: Card) -> str:
        """Sealed once more, since each of a device's machines can send it a push in another's name."""
        key, bound_to = self._keyring.keys.content_key, crypto.context("pushed", self._keyring.machine)
        return crypto.seal(crypto.decode(key), packing.pack(card.model_dump_json().encode()), bound_to)

    def _message(self, kind: Kind, session: Session | None, title: str, words: str, tag: str) -> Push:
        place = f"{_place(session)} on " if session else ""
        return Push(
            machine=self._keyring.machine,
            kind=kind,
            title=f"{title} · {place}{self._keyring.name}",
            body=one_line(words, MAX_BODY),
            tag=tag,
            session=session.id if session else None,
            pending=sum(map(_count_waiting, self._store.loaded())),
            now=self._store.clock(),
        )

    def warn(self, title: str, words: str) -> None:
        """For trouble with the machine, which is pushed even while the user is at the desk."""
        self._announce(self._message("needs_you", None, title, words, "warning"))

    def tell(self, session: Session, words: str) -> None:
        """For a script's notice. The user asked for it, so each is pushed at once, at the desk too."""
        tag = f"{session.id}:{session.view.last_seq}"
        self._announce(self._message("needs_you", session, "From your script", words, tag))

    def count_recipients(self) -> int:
        subscriptions = (device.subscription for device in self._keyring.current_devices)
        return sum(each.switches.needs_you for each in subscriptions if each) + bool(self.pusher.nudge_url)

    def _announce(self, message: Push) -> None:
        self._tasks.start(self._send(message, None, RETRY_PAUSES))

    async def _send(self, message: Push, only: str | None, pauses: tuple[float, ...]) -> None:
        pushes = [
            self.pusher.push(device, message, pauses)
            for device in self._keyring.current_devices
            if only in (None, device.id)
            and device.subscription
            and getattr(device.subscription.switches, message.kind, True)
        ]
        await asyncio.gather(self.pusher.nudge(_NUDGES[message.kind]), *pushes)

    async def test(self, device: str | None) -> None:
        await self._send(
            self._message("test", None, "Pulse", "Notifications get through.", "test"), device, ()
        )
