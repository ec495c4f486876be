"""The adapter and the controller for any agent that has a driver."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import psutil
from pydantic import ValidationError

from observer.agents.adapter import Adapter, Controller, DeskStart, ProcessSearch, Update
from observer.agents.drivers import oneshot, protocol
from observer.agents.drivers.child import decode, parse
from observer.agents.drivers.codec import DriverCodec, DriverState, show_limitation
from observer.agents.drivers.profile import Profile
from observer.agents.drivers.shared_service import ServiceRunner, ServiceWatcher
from observer.agents.runner import HeadlessRunner
from observer.model import lifecycle as life
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system import census, processes, spawn
from observer.system.processes import ProcessId
from observer.workers.manager import find_program
from observer.workers.terminal import TerminalRequest
from relay.protocol.errors import PulseError
from relay.protocol.results import JobOutput, PastSession
from relay.protocol.state import Capabilities

log = logging.getLogger(__name__)

PAST_SECONDS = 30
# Less than the hook handler waits in all.
JOIN_SECONDS = 12


class DriverController(Controller):
    def __init__(self, adapter: "DriverAdapter", session: Session) -> None:
        super().__init__(adapter, session)
        self._drivers = adapter
        self._bridge = spawn.command("mcp_bridge.front", str(self.paths.state))
        self.codec = DriverCodec(self, adapter.profile, self._worker_config)
        self._worker = HeadlessRunner(self, self.codec)
        self.service = ServiceRunner(self, self.codec, lambda: self._for_session(adapter.service_config()))

    @property
    def runner(self) -> HeadlessRunner[protocol.AgentEvent]:
        return self.service if self.session.lifecycle.origin == "observed" else self._worker

    def _for_session(self, config: protocol.DriverConfig) -> protocol.DriverConfig:
        config.cwd, config.agent_session_id = self.session.view.cwd, self.codec.state.agent_session_id
        return config

    async def _worker_config(self) -> protocol.DriverConfig:
        config = await asyncio.to_thread(self._drivers.own_config, self.workers.environment_of(self.session))
        config.env[protocol.SESSION_VARIABLE], config.bridge = self.session.id, self._bridge
        if ask := self.session.private.ask:
            config.asked = "to_write" if ask.write else "to_read"
        return self._for_session(config)

    async def poll(self) -> None:
        if self.session.lifecycle.live:
            self.codec.runner = self.runner
            await self.runner.poll()
            probe = await asyncio.to_thread(self.plan_probe())
            with self.store.best_effort():
                self.review(probe)
            await self.runner.deliver()

    async def prepare_resume(self) -> Update:
        # A session from the desk may still be open there, so it goes on in the service while that runs.
        from_desk = self.session.lifecycle.origin == "observed" and self.codec.state.agent_session_id
        if from_desk and self._drivers.watcher.connected:
            return lambda: self._drivers.open(self.session, "observed")
        await self._check_not_at_desk()
        return await super().prepare_resume()

    async def _check_not_at_desk(self) -> None:
        if await asyncio.to_thread(processes.find_all, [self.session.private.resumed_in]):
            raise PulseError("conflict", "This session is open in a terminal that Pulse has not joined")

    @property
    def must_let_go(self) -> bool:
        """Any number of terminals can show a session of the service."""
        return self.session.lifecycle.live and self.session.lifecycle.origin == "headless"

    async def prepare_desk(self, request: TerminalRequest, caller: ProcessId | None) -> DeskStart:
        session, profile = self.session, self._drivers.profile
        if not (profile.resume_arguments and (conversation := self.codec.state.agent_session_id)):
            return await super().prepare_desk(request, caller)
        if not self._drivers.watcher.connected:
            await self._check_not_at_desk()
        program = await asyncio.to_thread(
            find_program, profile.command[0], profile.label, request.environment
        )

        def start() -> list[str]:
            session.private.resumed_in = caller
            if not session.lifecycle.live:
                # From now on a message goes through the service, as for any session from the desk.
                self._drivers.open(session, "observed")
                session.apply(life.Closed())
            return [program, *profile.resume_arguments, conversation]

        return start

    def interrupt(self) -> None:
        self.runner.interrupt()

    async def read_job(self, job: TrackedJob) -> JobOutput:
        if job.output or job.job.kind != "command":
            return await super().read_job(job)
        output = await self.codec.jobs.ask(self.runner.send, protocol.ReadJob(id=job.job.id))
        assert output
        return output

    async def stop_job(self, job: TrackedJob) -> None:
        await self.codec.jobs.ask(self.runner.send, protocol.StopJob(id=job.job.id))

    async def halt(self, again: bool) -> None:
        if self.session.lifecycle.live:
            # A driver that is still starting would pass its prompt on before it read the interrupt.
            with self.store.best_effort():
                if not self.codec.state.running:
                    self.signal_agent(signal.SIGTERM)
            await self.runner.halt()

    def release(self, closed: life.Closed) -> bool:
        self.runner.release(closed)
        return True

    def search_commands(self) -> ProcessSearch:
        session, profile, state = self.session, self._drivers.profile, self.codec.state
        ids = {state.agent_session_id, *state.subagent_ids} - {None}

        def is_marked(variables: dict[str, str]) -> bool:
            named = any(variables.get(name) in ids for name in profile.session_variables)
            return named or variables.get(protocol.SESSION_VARIABLE) == session.id

        def is_machinery(process: psutil.Process, host: psutil.Process) -> bool:
            with contextlib.suppress(OSError, psutil.Error):
                if os.getpgid(process.pid) == os.getpgid(host.pid):
                    return True
                # An MCP server leads a group of its own, which the tools' process joins.
                if processes.arguments(psutil.Process(os.getpgid(process.pid)))[-3:] == self._bridge[-3:]:
                    return True
            helper = profile.protected_helper
            return helper is not None and any(helper in word for word in processes.arguments(process))

        def search() -> set[psutil.Process]:
            agents = processes.find_all(session.lifecycle.process_ids)
            spared, hosts = {psutil.Process(), *agents}, self.worker_agent()()
            marked = [
                process
                for process, variables in census.environments().items()
                if process not in spared and is_marked(variables)
            ]
            # While its driver lives, the agent is interrupted and closed instead, so that it saves its session.
            found = census.with_descendants([*hosts, *marked]) - spared
            return {process for process in found if not any(is_machinery(process, host) for host in hosts)}

        return search


class DriverAdapter(Adapter[DriverController]):
    def configure(self, profile: Profile) -> "DriverAdapter":
        self.name, self.label, self.profile = profile.name, profile.label, profile
        self.gates_own_sessions, self.reports_cost = profile.gated, profile.reports_cost
        self.watcher = ServiceWatcher(
            self.service_config, self._found, lambda name: bool(self._session_of(name))
        )
        self._past: list[PastSession] = []
        self._listed_at = -float("inf")
        return self

    def create_controller(self, session: Session) -> DriverController:
        return DriverController(self, session)

    def service_config(self) -> protocol.DriverConfig:
        service = self.profile.service
        assert service
        folder = self.workers.environment.get(service.variable) or Path.home() / service.default
        file = os.path.join(folder, service.file)
        return protocol.DriverConfig(driver=self.profile.driver, label=self.label, service=file)

    def own_config(self, environment: dict[str, str]) -> protocol.DriverConfig:
        profile = self.profile
        argv = [find_program(profile.command[0], self.label, environment | profile.env), *profile.command[1:]]
        return protocol.DriverConfig(
            driver=profile.driver, label=self.label, argv=argv, env=dict(profile.env)
        )

    def check_installed(self, environment: dict[str, str]) -> None:
        self.own_config(environment)

    def open_headless(self, session: Session) -> None:
        self.open(session, "headless")

    def open(self, session: Session, origin: life.Origin) -> None:
        shared = origin == "observed"
        locked = dict.fromkeys(
            ("permission_mode", "effort", "max_turns", "system_prompt"),
            f"Pulse cannot set this for {self.label}.",
        )
        if shared:
            locked["model"] = "Update this in the terminal where it runs."
        if not self.profile.reports_cost:
            locked["max_budget_usd"] = f"{self.label} does not report its cost as it goes."
        models = [] if shared else session.view.capabilities.models
        session.view.capabilities = Capabilities(
            message="turn", interrupt=True, images=True, models=models, locked=locked
        )
        show_limitation(session, self.profile.limit(shared))
        session.apply(life.Opened(origin))

    def started(self, environment: dict[str, str]) -> bool:
        # Whatever the id, since a session's first command can run before Pulse has joined the service.
        return any(
            name in environment for name in (protocol.SESSION_VARIABLE, *self.profile.session_variables)
        )

    def _session_of(self, agent_session_id: str) -> Session | None:
        for session in self.store.loaded():
            state = session.adapter_state(DriverState) if session.agent == self.name else DriverState()
            if agent_session_id in (state.agent_session_id, *state.subagent_ids):
                return session
        older = self.store.find(agent_session_id)
        return older if older and older.agent == self.name else None

    def _adopt(self, agent_session_id: str, cwd: str) -> Session | None:
        """None if the agent's id cannot be one of Pulse's."""
        if self.store.find(agent_session_id) is None:
            with contextlib.suppress(ValidationError):
                session = self.store.create(agent_session_id, self.name, cwd)
                session.adapter_state(DriverState).agent_session_id = agent_session_id
                return session
        return None

    def _found(self, agent_session_id: str, cwd: str) -> None:
        known = self._session_of(agent_session_id)
        with self.store.best_effort():
            session = known or self._adopt(agent_session_id, cwd)
            if session is None or (session.private.worker and session.lifecycle.is_busy):
                return
            if session.private.worker:
                self.controller(session).release(
                    life.Closed("the session moved to the desk", carries_on=True)
                )
            if not session.lifecycle.live:
                self.open(session, "observed")
        self.controller(session).wake()

    async def take_hook(self, key: str, raw: bytes) -> Coroutine[Any, Any, dict[str, Any]] | None:
        """Returns what waits for the hook's output, or None for a session that is not in the shared service."""
        payload = await asyncio.to_thread(decode, raw)
        named = parse(str, payload.get("session_id"), "hook")
        session, agent = self._session_of(named), None
        if not (session and session.lifecycle.live and session.lifecycle.origin == "observed"):
            if (found := await self.watcher.locate(named)) is None:
                return None
            self._found(*found)
            session = self._session_of(found[0])
        if session:
            with contextlib.suppress(TimeoutError):
                agent = await asyncio.wait_for(self.controller(session).service.joined(), JOIN_SECONDS)
        if agent is None:
            raise PulseError("failed", f"it could not join this {self.label} session")

        async def output() -> dict[str, Any]:
            answer = await agent.gate_hook(key, payload)
            denial = {
                "permissionDecision": "deny",
                "permissionDecisionReason": answer.message or "Denied in Pulse.",
            }
            # A yes has no output, which leaves the agent's own rules and prompts in force.
            return {} if answer.approve else {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}

        return output()

    async def run(self) -> None:
        if self.profile.service:
            await self.watcher.run()

    async def warnings(self) -> list[str]:
        problem = self.watcher.problem
        return [f"Pulse cannot watch the {self.label} sessions at the desk. {problem}"] if problem else []

    async def _run_once(self, job: str, **where: str) -> list[protocol.AgentEvent]:
        config = await asyncio.to_thread(self.own_config, self.workers.environment)
        return await oneshot.run(config.model_copy(update=where), job, self.workers.environment)

    async def past(self) -> list[PastSession]:
        clock = asyncio.get_running_loop().time
        if clock() - self._listed_at > PAST_SECONDS:
            try:
                events = await self._run_once("list")
                self._past = [each for event in events if event.type == "listed" for each in event.sessions]
            except PulseError as error:
                log.info("could not list the sessions of %s: %s", self.label, error.message)
            self._listed_at = clock()
        return [self._as_known(found) for found in self._past]

    def _as_known(self, found: PastSession) -> PastSession:
        session = self._session_of(found.id)
        known = {"id": session.id, "live": session.lifecycle.live} if session else {}
        return found.model_copy(update={"agent": self.name, **known})

    async def open_past(self, session_id: str) -> Session | None:
        await self.past()
        found = next((found for found in self._past if found.id == session_id), None)
        if found is None or (known := self._session_of(session_id)):
            return known if found else None
        events = await self._run_once("read", agent_session_id=session_id, cwd=found.cwd)
        with self.store.transaction():
            if (session := self._adopt(session_id, found.cwd)) is None:
                return self._session_of(session_id)
            self.open_headless(session)
            session.apply(life.Closed())
            session.name(found.title, "generated")
        for event in events:
            change = await self.controller(session).codec.prepare(event)
            with self.store.best_effort():
                change()
        with self.store.best_effort():
            session.apply(life.Closed())
            session.view.started_at = session.view.updated_at = found.updated_at
        return session
