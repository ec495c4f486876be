"""What the relay has yet to hear, sealed at the moment of sending.

It holds names, not messages: state is read afresh and events come from the journal, so a slow or absent relay
costs no memory.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from observer.devices.keyring import Keyring
from observer.journal.outputs import drop_long_outputs
from observer.journal.store import Changes, Store
from relay.protocol import crypto, packing
from relay.protocol.base import Model
from relay.protocol.envelopes import MAX_BODY, BatchEnvelope, StateEnvelope, StateKind
from relay.protocol.errors import PulseError
from relay.protocol.events import Event
from relay.protocol.state import Machine, Screen, Session

BATCH_EVENTS = 500
# After a reconnection or a stop hundreds are due. This many are sealed in one round of the event loop.
STATES_PER_ROUND = 20
COUNTER_SECONDS = 2.0
_COUNTERS = {"last_seq", "updated_at", "usage", "last_words"}
# Half of a small batch is envelope and seal, so a quick run of calls shares one this often.
RUN_SECONDS = 0.5
_RUN_EVENTS = {"tool_call", "tool_result", "usage", "subagent_progress"}

Name = tuple[StateKind, str]


def _as_json(events: list[Event]) -> bytes:
    return f"[{','.join(event.model_dump_json() for event in events)}]".encode()


def _packed(session: Session) -> bytes:
    """Slash commands are two thirds of a headless session's state, so a device fetches them when one is typed."""
    capabilities = session.capabilities.model_copy(update={"commands": []})
    return packing.pack(session.model_copy(update={"capabilities": capabilities}).model_dump_json().encode())


def _without_counters(session: Session) -> str:
    return session.model_dump_json(exclude=_COUNTERS)


@dataclass
class _Sent:
    """What last left for one session. Times are the loop's."""

    state: str = ""
    state_at: float = 0
    batch_at: float = 0


class Outbox:
    def __init__(
        self, store: Store, keyring: Keyring, machine: Callable[[], Machine], screens: Mapping[str, Screen]
    ) -> None:
        self._store = store
        self._keyring = keyring
        self._machine = machine
        self._screens = screens
        self._rev = keyring.keys.boots << 32
        self._changed: set[Name] = set()
        self._announced: set[Name] = set()
        self._sent_machine: Machine | None = None
        self._sent_screens: dict[str, Screen] = {}
        self._sent: defaultdict[str, _Sent] = defaultdict(_Sent)
        self._sent_seq: dict[str, int] = {}
        self._later: asyncio.TimerHandle | None = None
        self.connected = False
        self.ready = asyncio.Event()
        self.urgent = asyncio.Event()
        store.listeners.append(self._on_commit)

    def flush_now(self) -> None:
        self.ready.set()
        self.urgent.set()

    def _on_commit(self, changes: Changes) -> None:
        if self.connected:
            for session, event in changes.events:
                self._sent_seq.setdefault(session.id, event.seq - 1)
            self._changed.update(("session", session.id) for session in changes.sessions)
            self._changed.update(("card", approval.card.id) for approval in changes.cards)
            if self._is_routine(changes):
                self._wake_by(min(self._sent[each.id].batch_at for each in changes.sessions) + RUN_SECONDS)
            elif changes.cards or not changes.events:
                self.flush_now()
            else:
                self.ready.set()

    def _is_routine(self, changes: Changes) -> bool:
        """Sessions have made calls or counted, and nothing else has happened."""
        return (
            bool(changes.sessions)
            and not changes.cards
            and all(event.type in _RUN_EVENTS for _, event in changes.events)
            and all(_without_counters(each.view) == self._sent[each.id].state for each in changes.sessions)
        )

    def _wake_by(self, when: float) -> None:
        if self._later is None or when < self._later.when():
            if self._later:
                self._later.cancel()
            self._later = asyncio.get_running_loop().call_at(when, self._wake)

    def _wake(self) -> None:
        self._later = None
        self.ready.set()

    def start_afresh(self) -> None:
        """After registering. Devices that missed events see that in `last_seq`, and page them."""
        self._sent_machine, self._changed, self._announced, self._sent_seq = None, set(), set(), {}
        self.connected = True
        self.flush_now()

    async def take_states(self) -> list[StateEnvelope]:
        machine = self._machine()
        kinds: dict[StateKind, list[str]] = {
            "session": machine.sessions,
            "card": machine.cards,
            "screen": list(self._screens),
        }
        current = {(kind, key) for kind, keys in kinds.items() for key in keys}
        due, self._changed = self._changed | (current ^ self._announced), set()
        due |= {
            ("screen", key) for key, screen in self._screens.items() if screen != self._sent_screens.get(key)
        }
        # Sessions come first, so that a card is never shown without its session.
        states = {name: self._state(name, name in current) for name in sorted(due, reverse=True)}
        sealed, self._sent_screens = [], dict(self._screens)
        for count, (name, state) in enumerate(states.items(), 1):
            if not self._can_wait(name, state):
                sealed.append(self._seal(name, state, name in current))
            if count % STATES_PER_ROUND == 0:
                await asyncio.sleep(0)
        self._announced = current
        for gone in self._sent.keys() - set(machine.sessions):
            del self._sent[gone]
        if machine != self._sent_machine:
            self._sent_machine = machine
            sealed.append(self._seal(("machine", "machine"), machine, True))
        return sealed

    def _state(self, name: Name, is_current: bool) -> Model | None:
        kind, key = name
        if kind == "session" and is_current:
            view = self._store.get(key).view
            # Devices page events from the journal, so they hear only of those that it holds.
            return (
                view.model_copy(update={"last_seq": self._store.saved_seq(key)})
                if self._store.problem
                else view
            )
        with contextlib.suppress(PulseError):
            return (
                self._store.card(key).card
                if kind == "card"
                else self._screens.get(key)
                if kind == "screen"
                else None
            )
        return None

    def _can_wait(self, name: Name, state: Model | None) -> bool:
        """A session's state moves with every streamed word. If only its counters have, it goes less often."""
        if not isinstance(state, Session):
            return False
        rest, sent, now = _without_counters(state), self._sent[state.id], asyncio.get_running_loop().time()
        due_at = sent.state_at + COUNTER_SECONDS
        if can_wait := rest == sent.state and name in self._announced and now < due_at:
            self._changed.add(name)
            self._wake_by(due_at)
        else:
            sent.state, sent.state_at = rest, now
        return can_wait

    def _seal(self, name: Name, state: Model | None, keep: bool) -> StateEnvelope:
        self._rev += 1
        envelope = StateEnvelope(
            kind=name[0], key=name[1], rev=self._rev, epoch=self._keyring.keys.epoch, keep=keep
        )
        plain = state.model_dump_json().encode() if state else b"null"
        # Only a session is announced often enough to be worth packing.
        self._fill(envelope, plain, _packed(state) if isinstance(state, Session) else None)
        return envelope

    def _fill(self, envelope: StateEnvelope | BatchEnvelope, plain: bytes, packed: bytes | None) -> None:
        key, bound_to = (
            crypto.decode(self._keyring.keys.content_key),
            envelope.bound_to(self._keyring.machine),
        )
        envelope.body = crypto.seal(key, plain, bound_to)
        if packed and len(envelope.body) + len(sealed := crypto.seal(key, packed, bound_to)) <= MAX_BODY:
            envelope.packed = sealed

    def _read_batch(self, session: str, after: int) -> tuple[list[Event], bytes, bytes]:
        """The events, their JSON, and their packed form. It blocks."""
        page = self._store.history.after(session, after, BATCH_EVENTS)
        plain = _as_json(page)
        drop_long_outputs(page)
        return page, plain, packing.pack(_as_json(page))

    async def take_batches(self) -> list[BatchEnvelope]:
        batches = []
        for session_id, sent in list(self._sent_seq.items()):
            session = self._store.find(session_id)
            if session is None or session.view.last_seq <= sent:
                del self._sent_seq[session_id]
                continue
            self._sent[session_id].batch_at = asyncio.get_running_loop().time()
            page, plain, packed = await asyncio.to_thread(self._read_batch, session_id, sent)
            if page:
                last = self._sent_seq[session_id] = page[-1].seq
                batch = BatchEnvelope(
                    session=session_id, first=page[0].seq, last=last, epoch=self._keyring.keys.epoch
                )
                self._fill(batch, plain, packed)
                batches.append(batch)
                if session.view.last_seq > last:
                    self.flush_now()
        return batches
