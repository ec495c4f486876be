"""Finds the session and the process that each hook belongs to."""

import asyncio
from pathlib import Path

from observer.agents.adapter import Adapter
from observer.agents.claude import adoption, desk, processes
from observer.agents.claude.controller import ClaudeController, HeldReply
from observer.agents.claude.mail import Caller
from observer.agents.claude.meter import Meter
from observer.agents.claude.payloads import Hook, Output
from observer.agents.claude.processes import Family
from observer.agents.claude.state import ClaudeState, conversation_of, moved_to, twins_of
from observer.approvals.gate import strictness
from observer.model import lifecycle as life
from observer.model.session import Session
from relay.protocol.errors import PulseError

DEMO_PREFIX = "demo-"
_REVIVING = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PreSkillShellCommand")
MOVE_SECONDS = 2


class HookRouter:
    def __init__(self, adapter: Adapter[ClaudeController]) -> None:
        self._adapter = adapter
        self._store = adapter.store

    async def take(self, hook: Hook, caller: Caller, *, waiter: bool = False) -> Output | HeldReply:
        owner, family = self._in_worker(caller.agent_pid), Family()
        session = owner or self._find(hook.session_id)
        if caller.process and not (session and self._is_known(session, caller)):
            # Pulse's own PATH, since a project can set the agent's.
            path = self._adapter.workers.environment.get("PATH", "") if caller.attended else ""
            family = await asyncio.to_thread(processes.family_of, caller.process.pid, caller.agent_pid, path)
            owner = await self._recognise_worker(hook, family, caller)
            session = owner or self._find(hook.session_id) or await self._moved_here(hook)
        if session and session.agent != self._adapter.name:
            raise PulseError("conflict", f"Session {session.id} belongs to another agent")
        has_moved = self._own_id(hook.session_id) != hook.session_id
        is_straggler = hook.hook_event_name == "SessionEnd" or (
            has_moved and hook.hook_event_name not in _REVIVING
        )
        # The agents view keeps a process ready for its next task. That is a session only once it has a prompt.
        is_spare = family.is_background and hook.source == "startup"
        if session is None and (is_straggler or is_spare):
            return {}
        with self._store.best_effort():
            if owner and owner.private.worker and caller.agent_pid:
                owner.adapter_state(ClaudeState).hooked_by = owner.private.worker.id
            # A headless session reports through its stream, until another process takes the conversation up.
            if (
                session
                and session.lifecycle.origin == "headless"
                and (owner or hook.hook_event_name not in _REVIVING)
            ):
                return {}
            controller = self._adapter.controller(session or self._create(hook, family))
            if owner is None:
                self._attach(controller, hook, caller, family)
            elif hook.source == "resume" and conversation_of(owner) != hook.session_id:
                self._take_up(owner, hook.session_id)
            controller.recorder.state.unheard = False
            if hook.hook_event_name == "SessionStart":
                for twin in twins_of(hook.session_id, self._store.live(), controller.session):
                    self._adapter.controller(twin).release(
                        life.Closed("the session moved to another process")
                    )
        return controller.mail.wait_for_mail(caller) if waiter else await controller.take_hook(hook, caller)

    async def adopt(self) -> None:
        """Takes in the sessions that are open, but that have fired no hook while Pulse was on."""
        for hook, caller in await asyncio.to_thread(adoption.missed_starts):
            known = self._find(hook.session_id)
            if self._in_worker(caller.agent_pid) or (known and known.lifecycle.process(caller.agent_pid)):
                continue
            with self._store.best_effort():
                # The process has switched conversations while Pulse was off.
                for earlier in self._store.live():
                    if earlier.agent == self._adapter.name and earlier.lifecycle.process(caller.agent_pid):
                        departures = self._adapter.controller(earlier).departures
                        departures.leave(life.ProcessExited(caller.agent_pid), caller.agent_pid)
            await self.take(hook, caller)
            with self._store.best_effort():
                if session := self._find(hook.session_id):
                    session.adapter_state(ClaudeState).unheard = True

    def _own_id(self, agent_session_id: str) -> str:
        """While a conversation runs in the background, resuming its old id makes a branch with an id of its own."""
        session, branch = self._store.find(agent_session_id), f"2.{agent_session_id}"
        move = session and session.agent == self._adapter.name and session.adapter_state(ClaudeState).move
        has_moved = move and move.done and move.source == agent_session_id
        runs_there = session and session.lifecycle.live and session.lifecycle.origin != "headless"
        return branch if has_moved and (runs_there or self._store.find(branch)) else agent_session_id

    def _find(self, agent_session_id: str) -> Session | None:
        own = self._store.find(self._own_id(agent_session_id))
        return own or moved_to(agent_session_id, self._store.loaded())

    async def _moved_here(self, hook: Hook) -> Session | None:
        """A move to the background looks like a fork. Only the old transcript tells them apart."""
        if hook.source != "fork":
            return None
        nearby = [each for each in self._store.live() if each.agent == self._adapter.name]
        if reading := [
            self._adapter.tasks.start(self._adapter.controller(each).refresh()) for each in nearby
        ]:
            await asyncio.wait(reading, timeout=MOVE_SECONDS)
        return self._find(hook.session_id)

    def _is_known(self, session: Session, caller: Caller) -> bool:
        process = session.lifecycle.process(caller.agent_pid)
        return bool(process and (process.id or not caller.agent_pid))

    def _with_workers(self) -> list[Session]:
        return [
            each
            for each in self._store.live()
            if each.agent == self._adapter.name and each.lifecycle.worker != "none"
        ]

    def _in_worker(self, agent_pid: int) -> Session | None:
        """The session that Pulse started in that process. It keeps its id through `/clear`."""
        for session in self._with_workers():
            if (agent := session.lifecycle.worker_agent) and agent.pid == agent_pid:
                return session
        return None

    async def _recognise_worker(self, hook: Hook, family: Family, caller: Caller) -> Session | None:
        """The worker's child may be a wrapper, or may not be known yet. A `claude` under another is not Pulse's."""
        for session in self._with_workers():
            if session.private.worker and session.private.worker.process is None:
                await self._adapter.controller(session).refresh()
            worker, state = session.private.worker, session.adapter_state(ClaudeState)
            if not (worker and worker.process and worker.process.pid in family.pids):
                continue
            if family.agent and state.hooked_by != worker.id:
                with self._store.best_effort():
                    session.apply(
                        life.ProcessSeen(
                            life.AgentProcess(pid=caller.agent_pid, id=family.agent, in_worker=True)
                        )
                    )
                return session
            if hook.session_id in (session.id, state.agent_session_id) and not family.agent:
                return session
        return None

    def _attach(self, controller: ClaudeController, hook: Hook, caller: Caller, family: Family) -> None:
        """Learns which process runs the session. It counts only if the hook really descends from it."""
        session, state = controller.session, controller.recorder.state
        process = session.lifecycle.process(caller.agent_pid)
        if process and not (family.agent and process.id is None):
            return
        if caller.process:
            controller.release(life.Closed("the session moved to another process", carries_on=True))
        # A straggler, such as the last line of a reply, must not bring an ended session back.
        if not session.lifecycle.live and hook.hook_event_name not in _REVIVING and state.agent_session_id:
            return
        if session.private.worker is None:
            session.apply(life.Opened("observed"))
            session.view.login = ""
        if caller.process or not session.lifecycle.processes:
            seen = life.AgentProcess(
                pid=caller.agent_pid,
                id=family.agent,
                attended=caller.attended,
                has_host=family.has_host,
                pane=family.pane,
            )
            session.apply(life.ProcessSeen(seen))
            session.view.helper &= not (caller.attended or family.has_host)
            if state.move and not state.move.done and state.move.target == hook.session_id:
                for earlier in session.lifecycle.processes:
                    session.apply(life.ProcessReplaced(earlier.pid, caller.agent_pid))
        session.view.capabilities = desk.capabilities(session)
        state.last_process, state.unanswered_pid = family.agent or state.last_process, None
        if tail := state.tails.get(""):
            tail.until = None
        if family.has_own_environment:
            self._adapter.workers.remember_environment(session, family.environment)

    def _create(self, hook: Hook, family: Family) -> Session:
        parents = self._parents(hook, family)
        session = self._store.create(self._own_id(hook.session_id), self._adapter.name, hook.cwd)
        is_print = not {"-p", "--print"}.isdisjoint(family.arguments)
        session.view.helper = is_print and not family.has_host
        session.view.demo = hook.session_id.startswith(DEMO_PREFIX)
        for parent in parents:
            same_process = family.agent is not None and _last_process(parent) == family.agent
            self._inherit(session, parent, same_process)
        if hook.source == "clear" and len(parents) == 1 and _is_source(parents[0], hook, family):
            parents[0].view.successor = session.id
        if hook.source == "fork" and len(parents) == 1 and _is_source(parents[0], hook, family):
            Meter(self._store, session).fork_from(parents[0])
        return session

    def _parents(self, hook: Hook, family: Family) -> list[Session]:
        """The session that a new one continues, after `/clear` or a fork. If in doubt, all that it may be."""
        continues = hook.source in ("clear", "fork")
        earlier = [session for session in self._store.listed() if session.agent == self._adapter.name]
        for session in earlier if family.agent else ():
            if _last_process(session) == family.agent and (continues or not session.lifecycle.live):
                return [session]
        if not continues:
            return []
        named = (self._store.find(Path(word.rpartition("=")[2]).stem) for word in family.arguments)
        nearby = [session for session in earlier if session.view.cwd == hook.cwd]
        alike = [session for session in nearby if session.view.usage.context_used == hook.context_tokens]
        return [session for session in named if session] or alike or nearby

    def _take_up(self, session: Session, conversation: str) -> None:
        """A session of `pulse term` that resumes a conversation keeps the limits of the last session to have it."""
        known = [*self._store.listed(), *filter(None, [self._find(conversation)])]
        if earlier := twins_of(conversation, known, session):
            _keep_limits(session, max(earlier, key=lambda each: each.updated_at), same_process=False)

    def _inherit(self, session: Session, parent: Session, same_process: bool) -> None:
        ours, state = session.adapter_state(ClaudeState), parent.adapter_state(ClaudeState)
        ours.scheduled = [*ours.scheduled, *state.scheduled][-100:]
        if same_process:
            session.private.jobs, state.cleared_jobs = state.cleared_jobs, {}
        ours.earlier_ids += [*state.earlier_ids[-16:], parent.id] * same_process
        _keep_limits(session, parent, same_process)


def _keep_limits(session: Session, parent: Session, same_process: bool) -> None:
    """The parent's limits carry over, and from several the strictest. What it was allowed does not."""
    config, theirs, before = session.view.config, parent.view.config, session.view.config.model_copy()
    # A lower gate than the machine's is not a limit, but the same terminal keeps it.
    if same_process or strictness(theirs.gate or "off") > strictness(config.gate or "off"):
        config.gate = theirs.gate
    config.deny_tools = list(dict.fromkeys(config.deny_tools + theirs.deny_tools))[:100]
    if theirs.max_budget_usd is not None:
        config.max_budget_usd = min(theirs.max_budget_usd, config.max_budget_usd or theirs.max_budget_usd)
        session.private.spent_before = max(session.private.spent_before, parent.spent_usd)
    if config != before:
        session.notice(f"This session keeps the gate, blocked tools and budget of session {parent.id[:8]}.")
    if parent.lifecycle.is_stopped:
        session.apply(life.StopInherited(parent.lifecycle.stopped_at))


def _is_source(parent: Session, hook: Hook, family: Family) -> bool:
    """Whether more than a shared folder says that a new session was made from this one."""
    same_process = family.agent is not None and _last_process(parent) == family.agent
    named = any(parent.id in word for word in family.arguments)
    return same_process or named or parent.view.usage.context_used == hook.context_tokens


def _last_process(session: Session) -> object:
    return session.adapter_state(ClaudeState).last_process
