"""A local client may name a session, a card or a group by the start of its id."""

from observer.journal.store import Store
from observer.model.session import Session
from observer.system.text import only_match

# A shorter one could be a slip that approves some other call.
SHORTEST_CARD = 4


def expand(store: Store, field: str, given: str) -> str:
    """What matches nothing is returned as it is, for the command to refuse."""
    if not given or not given.isascii():
        return given
    if field == "session":
        if given in (saved := store.history.ids("sessions", given)):
            return given
        return only_match(given, [each.id for each in store.listed()]) or only_match(given, saved) or given
    if field == "card" and len(given) >= SHORTEST_CARD:
        unsaved = (card for each in store.loaded() for card in each.approvals)
        return only_match(given, {*unsaved, *store.history.ids("cards", given)}) or given
    if field == "group":
        return only_match(given, [group.id for group in store.preferences.groups]) or given
    return given


def session(store: Store, given: str) -> Session:
    return store.get(expand(store, "session", given))
