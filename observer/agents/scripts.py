"""The user's own scripts. What they tell and ask is kept in one session for each folder."""

import asyncio
import uuid

from observer.agents.adapter import Adapter, Controller, ProcessSearch
from observer.model import lifecycle as life
from observer.model.session import SCRIPT, Session
from relay.protocol.state import Capabilities, Config

_LOCKED = dict.fromkeys(Config.model_fields, "A script only tells and asks.")


class ScriptController(Controller):
    """The session is live only while a question waits. A stop denies the question, and leaves the script to exit."""

    async def poll(self) -> None:
        probe = await asyncio.to_thread(self.plan_probe())
        with self.store.best_effort():
            self.review(probe)
            if self.session.lifecycle.live and not self.session.open_cards:
                self.session.apply(life.Closed())

    def interrupt(self) -> None:
        pass

    async def halt(self, again: bool) -> None:
        pass

    def search_commands(self) -> ProcessSearch:
        return set

    def release(self, closed: life.Closed) -> bool:
        self.session.apply(closed)
        return True


class ScriptAdapter(Adapter[ScriptController]):
    name = SCRIPT
    label = "Your scripts"
    starts_tasks = False

    def create_controller(self, session: Session) -> ScriptController:
        return ScriptController(self, session)

    def session_in(self, folder: str) -> Session:
        """In a transaction. Running a script is the user's own act, so it lifts an earlier stop of that session."""
        name = str(uuid.uuid5(uuid.NAMESPACE_URL, folder))
        session = self.store.find(name) or self.store.create(name, self.name, folder)
        session.name(self.label, "prompt")
        session.view.capabilities, session.view.archived = Capabilities(locked=_LOCKED), False
        session.apply(life.UserActed(self.store.clock(), at_desk=True))
        return session
