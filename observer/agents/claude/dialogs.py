"""Closes a card by the agent's own evidence of what came of its call."""

from observer.approvals.gate import Gate
from observer.model.session import Session


def settle(session: Session, gate: Gate, call_id: str, *, ran: bool, by_desk: bool = True) -> bool:
    """The agent has shown whether a call runs. Returns whether a card was open for it.

    A prompt does not name its call, so among identical calls any card may be the one that was answered: one that
    carries this very answer, or else the oldest, whose dialog the desk shows first.
    """
    calls = session.private.calls
    if (call := calls.get(call_id)) is None or call.ran is not None:
        return False
    call.ran = ran
    own = [each for each in session.open_cards if each.card.call == call_id]
    twins = [
        each
        for each in session.open_cards
        if each.wait.dialog_open and (other := calls.get(each.card.call))
        if (other.fingerprint, other.pid, other.subagent) == (call.fingerprint, call.pid, call.subagent)
    ]
    cards = (twins if own[0].wait.dialog_open else own) if own else twins * (ran or by_desk)
    if not cards:
        return False
    chosen = next(
        (each for each in cards if each.card.status == "sent" and each.card.approve == ran), cards[0]
    )
    if own:
        session.save_card(own[0].update(call=chosen.card.call))
    calls[chosen.card.call].prompted, call.prompted = call.prompted, calls[chosen.card.call].prompted
    chosen = chosen.update(call=call_id)
    if ran or by_desk or (chosen.card.status == "sent" and not chosen.card.approve):
        gate.settle(session, chosen, ran=ran)
    else:
        session.withdraw(chosen, "the call ended without running, and Pulse did not see who refused it")
    return True
