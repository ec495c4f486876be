"""Commands that decide, stop, or change a setting of the machine."""

import asyncio

from observer.agents.emergency_stop import EmergencyStop
from observer.approvals.gate import Gate
from observer.commands.dispatch import Deferred, Sender
from observer.commands.sessions import SessionCommands
from observer.journal.store import Store
from observer.model.session import SCRIPT, Session
from relay.protocol import commands, results
from relay.protocol.cards import Card
from relay.protocol.errors import PulseError


class ControlCommands:
    def __init__(
        self, store: Store, gate: Gate, emergency_stop: EmergencyStop, sessions: SessionCommands
    ) -> None:
        self._store = store
        self._gate = gate
        self._stop = emergency_stop
        self._sessions = sessions

    def decide(self, decision: commands.Decide, sender: Sender) -> Card | Deferred:
        approval = self._gate.decide(decision, sender.name, sender.device, sender.passkey)
        card, session = approval.card, self._store.get(decision.session)
        if decision.stop and not decision.approve:
            self._stop.stop([session], sender.name, sender.device)
        if decision.approve and decision.note.strip() and session.agent != SCRIPT:
            self._sessions.post_note(session, decision.note, sender)

        async def add_rules() -> Card:
            try:
                await asyncio.to_thread(self._gate.rules.add, getattr(card.offer, decision.allow or ""))
            except PulseError as error:
                raise PulseError(
                    "failed", f"The call is approved, but no rule was added. {error.message}"
                ) from None
            return card

        return Deferred(add_rules, card) if decision.allow else card

    async def rules(self, *_: object) -> results.UserRules:
        await asyncio.to_thread(self._gate.rules.refresh)
        return await asyncio.to_thread(self._gate.rules.listing)

    def remove_rule(self, command: commands.RemoveRule, _: Sender) -> Deferred:
        async def remove() -> results.UserRules:
            await asyncio.to_thread(self._gate.rules.remove, command.rule)
            return await self.rules()

        return Deferred(remove)

    def stop(self, command: commands.Stop, sender: Sender) -> Deferred:
        everything = command.session is None
        if command.session is None:
            sessions = [each for each in self._store.loaded() if each.lifecycle.live or each.has_plans]
            self._store.prefer(stopped_all_at=self._store.clock(), continue_until=0)
        else:
            sessions = [self._store.get(command.session)]
        # These were stopped before, and count again only if something of theirs turns out to run.
        at_rest = {each for each in sessions if everything and each.view.state == "stopped"}
        self._stop.stop(sessions, sender.name, sender.device, only_work=everything)

        def views(hit: set[Session]) -> results.SessionList:
            counted = [each for each in sessions if not (each.lifecycle.stop_is_idle or each in at_rest)]
            return results.SessionList(sessions=[each.view for each in dict.fromkeys([*counted, *hit])])

        async def when_stopped() -> results.SessionList:
            leftovers = await self._stop.end_leftovers() if everything else []
            return views(await self._stop.wait([*sessions, *leftovers]))

        return Deferred(when_stopped, views(set()))

    def set_gate(self, command: commands.SetGate, _: Sender) -> results.Done:
        self._store.prefer(gate=command.level)
        return results.Done()

    def set_presence(self, command: commands.SetPresence, _: Sender) -> results.Done:
        """Being back counts as activity and fades like it, so that it cannot silence the phone for good."""
        self._store.prefer(away=bool(command.away))
        if command.away is False:
            self._store.after_commit(self._gate.presence.note_activity)
        return results.Done()
