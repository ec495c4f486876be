"""Any program under `pulse term`. Pulse shows its screen and types into it, but cannot see its calls."""

import asyncio
import shlex
import signal

from observer.agents.adapter import Adapter, Controller, ProcessSearch
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.system import census
from observer.system.terminate import terminate
from observer.system.text import one_line
from observer.workers import terminal
from relay.protocol.state import Capabilities, Config

SESSION_VARIABLE = "PULSE_TERMINAL"
_LOCKED = dict.fromkeys(Config.model_fields, "Pulse sees only this program's screen.")


class ProgramController(Controller):
    async def poll(self) -> None:
        session = self.session
        if session.private.worker is None:
            return
        ended, probe = await self.workers.check(session), await asyncio.to_thread(self.plan_probe())
        with self.store.best_effort():
            self.review(probe)
            if ended:
                session.notice(ended.describe(session.view.title), "error" if ended.status else "info")
                session.view.capabilities = Capabilities(locked=_LOCKED)
                session.apply(life.Closed())
        if not (ended or session.lifecycle.is_stopped):
            self.terminal.type_next(terminal.PromptBox())

    def interrupt(self) -> None:
        self.terminal.press_after_commit("\x03")

    async def halt(self, again: bool) -> None:
        await terminate(self.worker_agent(), ((0.5, signal.SIGINT), (1, signal.SIGKILL)))

    def search_commands(self) -> ProcessSearch:
        worker, session_id = self.session.private.worker, self.session.id
        spared = worker.process.pid if worker and worker.process else None
        return lambda: census.with_descendants(
            process
            for process, variables in census.environments().items()
            if process.pid != spared and variables.get(SESSION_VARIABLE) == session_id
        )


class ProgramAdapter(Adapter[ProgramController]):
    name = "terminal"
    label = "Terminal"
    starts_tasks = False

    def create_controller(self, session: Session) -> ProgramController:
        return ProgramController(self, session)

    def open_terminal(self, session: Session, request: terminal.TerminalRequest, program: str) -> None:
        terminal.plan(self.workers, session, request, [program, *request.argv[1:]])
        self.workers.own_environments[session.id][SESSION_VARIABLE] = session.id
        view = session.view
        view.title, view.demo = (
            one_line(request.demo_title or shlex.join(request.argv), 80),
            bool(request.demo_title),
        )
        view.capabilities = Capabilities(message="turn", interrupt=True, terminal=True, locked=_LOCKED)
