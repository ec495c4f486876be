"""Commands that fork or rewind a conversation. Only Claude Code can do either."""

from observer.agents.claude import desk, forks
from observer.agents.registry import Agents
from observer.commands.dispatch import Effect, Sender
from observer.commands.sessions import SessionCommands, is_active
from observer.journal.store import Store
from observer.model.session import Session
from observer.system.tasks import run_query
from observer.system.text import one_line
from observer.workers.manager import Workers
from relay.protocol import commands, events, results
from relay.protocol.errors import PulseError
from relay.protocol.state import Config


def _require_rest(session: Session) -> None:
    if is_active(session):
        raise PulseError("conflict", "This session is working. Let it finish, or interrupt it")


def _is_at_desk(session: Session) -> bool:
    return session.lifecycle.live and session.lifecycle.origin != "headless"


def _rewind_problem(session: Session) -> str:
    if _is_at_desk(session):
        return "This session is open at the desk. Use /rewind there, or take it over first"
    if session.view.jobs:
        return "A rewind restarts the agent, which would end its background work. Stop that first"
    return "Messages are waiting for this session. Withdraw them first" if session.inbox.messages else ""


class ForkCommands:
    def __init__(self, store: Store, agents: Agents, workers: Workers, sessions: SessionCommands) -> None:
        self._store, self._agents, self._workers, self._sessions = store, agents, workers, sessions

    async def _at_rest(self, name: str) -> Session:
        session = self._store.get(name)
        if session.agent != self._agents.claude.name or session.view.demo:
            raise PulseError("conflict", "Only a conversation of Claude Code can be forked or rewound")
        await self._agents.controller(session).refresh()
        _require_rest(session)
        if not forks.has_reply(session):
            raise PulseError("conflict", "This conversation has no reply yet")
        return session

    async def _record_before(self, session: Session, prompt: int) -> str:
        if (record := (await forks.points(session)).get(prompt)) is None:
            raise PulseError("conflict", "The conversation cannot go back to that prompt")
        return record

    async def plan(self, command: commands.PlanFork, _: Sender) -> results.ForkPlan:
        session = await self._at_rest(command.session)
        newest_first = sorted(await forks.points(session), reverse=True)

        def read() -> list[results.ForkPoint]:
            found = (
                each for seq in newest_first for each in self._store.history.after(session.id, seq - 1, 1)
            )
            return [
                results.ForkPoint(seq=each.seq, text=one_line(each.text.text, 80))
                for each in found
                if isinstance(each, events.Prompt)
            ]

        return results.ForkPlan(prompts=await run_query(read), rewind_problem=_rewind_problem(session))

    async def fork(self, command: commands.Fork, sender: Sender) -> Effect:
        parent = await self._at_rest(command.session)
        at = await self._record_before(parent, command.before) if command.before else None
        folder = await self._sessions.checked_folder(parent.view.cwd, from_device=False)
        config = desk.config_after(parent) if _is_at_desk(parent) else parent.view.config
        task = commands.Task(agent=parent.agent, text=command.text, config=Config(**dict(config)))
        start = await self._sessions.prepare_task(task, sender)

        def start_fork() -> results.Queued:
            _require_rest(parent)
            if parent.budget_problem:
                raise PulseError("conflict", f"{parent.budget_problem} Raise it first")
            queued = start(folder)
            session = self._store.get(queued.session)
            self._workers.remember_environment(session, self._workers.own_environments.get(parent.id))
            session.private.account = dict(parent.private.account)
            forks.fork(self._store, session, parent, at)
            return queued

        return start_fork

    async def rewind(self, command: commands.Rewind, sender: Sender) -> Effect:
        session = await self._at_rest(command.session)
        at = await self._record_before(session, command.before)
        send = await self._sessions.send(commands.Send(session=session.id, text=command.text), sender)

        def rewind() -> results.Queued:
            _require_rest(session)
            if problem := _rewind_problem(session):
                raise PulseError("conflict", problem)
            queued = send()
            forks.rewind(session, queued.message, at)
            return queued

        return rewind
