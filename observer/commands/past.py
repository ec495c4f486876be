"""Commands for the sessions that the agents keep on disk, whether or not Pulse has seen them."""

import asyncio

from observer.agents.registry import Agents
from observer.commands.dispatch import Sender
from observer.journal.store import Store
from observer.system.tasks import run_query
from relay.protocol import commands, results, state
from relay.protocol.errors import PulseError


class PastCommands:
    def __init__(self, store: Store, agents: Agents) -> None:
        self._store = store
        self._agents = agents

    async def past(self, command: commands.ListPast, _: Sender) -> results.PastSessions:
        listings = await asyncio.gather(*(adapter.past() for adapter in self._agents.adapters.values()))

        def choose() -> results.PastSessions:
            names, words, found = self._store.history.names(), command.query.casefold().split(), []
            for each in (session for listing in listings for session in listing):
                title = names.get(each.id) or each.title
                about = f"{title}\n{each.prompt}\n{each.cwd}\n{each.agent}".casefold()
                if all(word in about or each.id.casefold().startswith(word) for word in words):
                    found.append(each if title == each.title else each.model_copy(update={"title": title}))
            found.sort(key=lambda session: (-session.updated_at, session.id))
            return results.PastSessions(sessions=found[command.offset :][: command.limit], total=len(found))

        return await run_query(choose)

    async def open(self, command: commands.OpenPast, _: Sender) -> state.Session:
        session = known = self._store.find(command.session)
        if known is None or known.agent == self._agents.claude.name:
            for adapter in self._agents.adapters.values():
                if session := await adapter.open_past(command.session):
                    break
        if session is None:
            raise PulseError("not_found", f"There is no session {command.session} on this machine")
        with self._store.best_effort():
            session.private.opened_at = self._store.clock()
            if known is None:
                # Nothing in it is news.
                session.view.seen_seq = session.view.last_seq
        return session.view
