"""A session's life cycle. `step` is its only writer: an event goes in, and a new state and effects come out.

    stop:    none -> stopping -> stopped -> none
    worker:  none -> running -> closing -> none

- Only `UserActed`, dated after the stop, lifts a stop.
- A session is `stopped` only once it had no turn, no subagent and no headless worker, and its commands were gone.
- Each process has its own turn, subagents and cards. The session's turn lasts while any process has one.
- A task outlasts its turn while its subagents work, and takes in the turn that their results start.
- A session that is not live has no process, task, subagent or worker.
"""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from observer.system.processes import ProcessId

Origin = Literal["observed", "headless", "terminal"]
TurnOutcome = Literal["done", "paused", "interrupted", "stopped", "failed"]
# Other agents' mail starts or prolongs at most this many turns in a row. After that it waits for a person.
MAX_AGENT_WAKES = 5
# When a subagent or a job ends, the agent is given this long to take up its result.
WAKE_SECONDS = 2


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Pane(Frozen):
    """Of tmux."""

    program: str
    socket: str
    id: str
    escapes_pastes: bool = False
    """Its tmux spells out the control characters in a paste, unless told not to."""


class AgentProcess(Frozen):
    pid: int
    """As the agent's hooks name it. 0 if they do not."""
    id: ProcessId | None = None
    """Set once the pid is known to be the agent's."""
    in_worker: bool = False
    attended: bool = False
    """A terminal shows it."""
    has_host: bool = False
    """A program such as an IDE shows its dialogs."""
    pane: Pane | None = None


class Lifecycle(Frozen):
    live: bool = False
    origin: Origin = "observed"
    worker: Literal["none", "running", "closing"] = "none"
    closing_at: float = 0
    processes: tuple[AgentProcess, ...] = ()
    working: tuple[int, ...] = ()
    """The pids that are in a turn. An agent that reports through a driver or a stream counts as 0."""
    subagents: dict[str, tuple[str, int]] = {}
    """Those that run, by id: the name and the pid."""
    lingering_since: float | None = None
    """Set while the task is open and has no turn: when that turn, or a subagent since, ended."""
    interrupt: str | None = None
    """Set once Pulse has asked the agent to end its turn: the reason, or "" if a person asked."""
    failed: bool = False
    detail: str = ""
    stop: Literal["none", "stopping", "stopped"] = "none"
    stopped_at: float = 0
    """When it was last stopped. This outlasts the stop, so that what was sent before it never acts."""
    stop_is_idle: bool = False
    """A stop of every session found nothing running in this one. It holds all the same, but is not shown."""
    resume_after_stop: bool = False
    agent_wakes: int = 0

    @property
    def has_task(self) -> bool:
        return bool(self.working) or self.lingering_since is not None

    @property
    def is_busy(self) -> bool:
        return self.has_task or bool(self.subagents)

    @property
    def is_stopped(self) -> bool:
        return self.stop != "none"

    @property
    def is_settled(self) -> bool:
        """Nothing is left that could start a command."""
        return not self.is_busy and (self.origin != "headless" or self.worker == "none" or self.stop_is_idle)

    @property
    def worker_agent(self) -> ProcessId | None:
        return next((process.id for process in self.processes if process.in_worker), None)

    @property
    def process_ids(self) -> list[ProcessId]:
        return [process.id for process in self.processes if process.id]

    @property
    def in_pane(self) -> tuple[Pane, ProcessId] | None:
        """With a second process on the conversation, nobody could tell which of them a message is for."""
        match self.processes:
            case [AgentProcess(pane=Pane() as pane, id=ProcessId() as agent)]:
                return pane, agent
        return None

    @property
    def has_terminal(self) -> bool:
        """Pulse can see its screen and type in it."""
        return bool(self.in_pane) or (self.live and self.origin == "terminal")

    def process(self, pid: int) -> AgentProcess | None:
        return next((process for process in self.processes if process.pid == pid), None)

    def may_wake(self, by_user: bool) -> bool:
        return not self.is_stopped and (by_user or self.agent_wakes < MAX_AGENT_WAKES)


def predates(at: float, stopped_at: float, now: float) -> bool:
    """A stop that seems to lie in the future means that the clock was set back, and dates nothing."""
    return at < stopped_at <= now


@dataclass(frozen=True)
class Opened:
    """An agent runs the session, or is about to."""

    origin: Origin


@dataclass(frozen=True)
class Closed:
    """No agent runs the session any more."""

    reason: str = "the agent exited"
    carries_on: bool = False
    """Another process is about to run it, so its messages stay."""


@dataclass(frozen=True)
class ProcessSeen:
    process: AgentProcess


@dataclass(frozen=True)
class ProcessExited:
    pid: int


@dataclass(frozen=True)
class ProcessReplaced:
    """An event, and its effect. Another of the session's processes takes over this one's turn, subagents and jobs."""

    pid: int
    by: int


@dataclass(frozen=True)
class WorkerChanged:
    """`none` also ends the session, unless a process at the desk still runs it."""

    phase: Literal["none", "running", "closing"]


@dataclass(frozen=True)
class TurnStarted:
    pid: int = 0
    fresh: bool = True
    """False if Pulse sees the turn from its middle, when the open calls may be its own."""


@dataclass(frozen=True)
class TurnEnded:
    outcome: TurnOutcome
    detail: str = ""
    pid: int = 0


@dataclass(frozen=True)
class Failed:
    """The session failed, in a turn or outside one."""

    detail: str


@dataclass(frozen=True)
class SubagentChanged:
    """An event, and the effect that records it."""

    id: str
    running: bool
    name: str = "subagent"
    pid: int = 0


@dataclass(frozen=True)
class InterruptSent:
    reason: str = ""


@dataclass(frozen=True)
class StopRequested:
    """An event, and the effect that denies the cards and drops the messages."""

    by: str
    device: str | None = None
    finds: Literal["work", "plans", "nothing"] = "work"
    """`plans`: no agent runs, but Pulse would start one later."""


@dataclass(frozen=True)
class StopTookEffect:
    """A stop that seemed to find nothing has ended a command or refused something."""


@dataclass(frozen=True)
class TimePassed:
    pass


@dataclass(frozen=True)
class StopInherited:
    """A new session continues one that is stopped."""

    stopped_at: float


@dataclass(frozen=True)
class CommandsEnded:
    """The result of ending the session's commands."""

    was_settled: bool
    """Whether the session was settled when the search for them began."""
    problem: str = ""
    """Why some may still run."""


@dataclass(frozen=True)
class UserActed:
    at: float
    at_desk: bool
    """A typed prompt is running already. A message can wait until the stop is complete."""


@dataclass(frozen=True)
class WokenByAgent:
    pass


@dataclass(frozen=True)
class DropMessages:
    reason: str


@dataclass(frozen=True)
class DropJobs:
    pid: int | None


@dataclass(frozen=True)
class BeginTask:
    pass


@dataclass(frozen=True)
class EndTask:
    outcome: TurnOutcome
    detail: str


@dataclass(frozen=True)
class Release:
    """Closes what can no longer finish: in one process or in all, for one subagent, the main thread or all."""

    reason: str
    pid: int | None = None
    subagent: str | Literal[True] | None = True
    cards: bool = True
    calls: bool = True


Event = (
    (Opened | Closed | ProcessSeen | ProcessExited | ProcessReplaced | WorkerChanged)
    | (TurnStarted | TurnEnded | Failed | SubagentChanged | InterruptSent | TimePassed)
    | (StopRequested | StopTookEffect | StopInherited | CommandsEnded | UserActed | WokenByAgent)
)
Effect = (
    BeginTask
    | EndTask
    | Release
    | DropMessages
    | DropJobs
    | ProcessReplaced
    | SubagentChanged
    | StopRequested
)
Step = tuple[Lifecycle, list[Effect]]


def _with(state: Lifecycle, *effects: Effect, **changes: object) -> Step:
    return state.model_copy(update=changes), list(effects)


def _chain(first: Step, now: float, *events: Event) -> Step:
    state, effects = first
    for event in events:
        state, more = step(state, event, now)
        effects = effects + more
    return state, effects


def _leave(state: Lifecycle, now: float, reason: str, pid: int | None) -> Step:
    """One process, or with None each one, has gone with all that it was doing."""
    subagents = [
        SubagentChanged(name, False) for name, (_, of) in state.subagents.items() if pid in (None, of)
    ]
    why = "The agent exited before it had finished."
    turns = [TurnEnded("interrupted", why, of) for of in state.working if pid in (None, of)]
    processes = tuple(process for process in state.processes if pid not in (None, process.pid))
    left = _with(state, Release(reason, pid), DropJobs(pid), processes=processes)
    state, effects = _chain(left, now, *subagents, *turns)
    if state.lingering_since is not None and not state.subagents and (subagents or pid is None):
        return _end_task(state, effects, *(("interrupted", why) if subagents else ("done", "")))
    return state, effects


def _replace(state: Lifecycle, event: ProcessReplaced) -> Step:
    def heir(pid: int) -> int:
        return event.by if pid == event.pid else pid

    return _with(
        state,
        Release("the session moved to another process", event.pid),
        event,
        processes=tuple(process for process in state.processes if process.pid != event.pid),
        working=tuple(dict.fromkeys(map(heir, state.working))),
        subagents={key: (name, heir(pid)) for key, (name, pid) in state.subagents.items()},
    )


def _end_turn(state: Lifecycle, event: TurnEnded, now: float) -> Step:
    working = tuple(pid for pid in state.working if pid != event.pid)
    release = Release("the turn ended", event.pid, subagent=None, calls=False)
    if working or not state.working:
        return _with(state, release, working=working)
    if event.outcome == "done" and state.subagents and not state.is_stopped:
        return _with(state, release, working=(), interrupt=None, lingering_since=now)
    return _end_task(state, [release], event.outcome, event.detail[:1000])


def _end_task(state: Lifecycle, before: list[Effect], outcome: TurnOutcome, detail: str) -> Step:
    if state.is_stopped:
        outcome, detail = "stopped", ""
    elif state.interrupt and outcome == "interrupted":
        outcome, detail = "stopped", state.interrupt
    over = {"working": (), "lingering_since": None, "interrupt": None, "stop_is_idle": False}
    return _with(state, *before, EndTask(outcome, detail), **over, failed=outcome == "failed", detail=detail)


def _stop(state: Lifecycle, event: StopRequested, now: float) -> Step:
    holds = state.live or state.is_stopped or event.finds == "plans"
    is_idle = event.finds == "nothing" and not state.is_busy and (state.stop_is_idle or not state.is_stopped)
    acts = event.finds == "plans" or (state.live and event.finds == "work")
    stop = {"stop": "stopping" if holds else "none", "stopped_at": now, "resume_after_stop": False}
    return _with(state, *[event] * acts, **stop, stop_is_idle=holds and is_idle)


def _finish_stop(state: Lifecycle, event: CommandsEnded) -> Step:
    if event.problem:
        return _with(state, detail=event.problem, stop_is_idle=False)
    if state.is_busy:
        return _with(state, detail="Commands killed. If the agent keeps going, press Stop again.")
    if not (event.was_settled and state.is_settled):
        return state, []
    detail = state.detail if state.stop_is_idle else ""
    if state.resume_after_stop:
        return _with(state, stop="none", detail=detail, resume_after_stop=False, stop_is_idle=False)
    return _with(state, stop="stopped", detail=detail)


def step(state: Lifecycle, event: Event, now: float) -> Step:
    match event:
        case Opened():
            return _with(state, live=True, origin=event.origin, detail=state.detail if state.live else "")
        case Closed():
            state, effects = _leave(state, now, event.reason, None)
            dropped = DropMessages(
                f"It was not read, because {event.reason}. Send it again to resume the session."
            )
            return _with(
                state,
                *effects,
                *[dropped] * (not event.carries_on),
                live=False,
                worker="none",
                interrupt=None,
            )
        case ProcessSeen() if state.live:
            # A worker has one agent. What was taken for it may have been a wrapper.
            new = event.process
            others = [
                each
                for each in state.processes
                if each.pid != new.pid and not (each.in_worker and new.in_worker)
            ]
            return _with(state, processes=(*others, new))
        case ProcessExited() if state.live:
            if state.worker == "none" and all(process.pid == event.pid for process in state.processes):
                return step(state, Closed(), now)
            return _leave(state, now, "the agent exited", event.pid)
        case ProcessReplaced() if state.process(event.by) and event.pid != event.by:
            return _replace(state, event)
        case WorkerChanged(phase="none"):
            own = [ProcessExited(process.pid) for process in state.processes if process.in_worker]
            if len(own) == len(state.processes):
                return step(state, Closed(), now)
            return _chain(_with(state, worker="none", origin="observed"), now, *own)
        case WorkerChanged() if state.live and (event.phase == "running" or state.worker == "running"):
            return _with(state, worker=event.phase, closing_at=now)
        case TurnStarted() if state.live and event.pid not in state.working:
            stale = [Release("a new turn began", event.pid, subagent=None, cards=False)] * event.fresh
            if state.has_task:
                return _with(state, *stale, working=(*state.working, event.pid), lingering_since=None)
            fresh = {"failed": False, "detail": "", "interrupt": None}
            return _with(state, *stale, BeginTask(), working=(event.pid,), **fresh)
        case TurnEnded():
            return _end_turn(state, event, now)
        case Failed():
            opened = [BeginTask()] * (not state.has_task)
            begun = _with(state, *opened, working=state.working or (0,), lingering_since=None)
            turns = [TurnEnded("failed", event.detail, pid) for pid in begun[0].working]
            return _chain((begun[0], [Release("the session failed"), *begun[1]]), now, *turns)
        case SubagentChanged(running=True) if state.live and event.id not in state.subagents:
            return _with(state, event, subagents={**state.subagents, event.id: (event.name, event.pid)})
        case SubagentChanged(running=False) if event.id in state.subagents:
            rest = dict(state.subagents)
            finished = SubagentChanged(event.id, False, *rest.pop(event.id))
            release = Release("the subagent finished", subagent=event.id, calls=False)
            since = None if state.lingering_since is None else now
            return _with(state, release, finished, subagents=rest, lingering_since=since)
        case TimePassed() if state.lingering_since is not None and not state.subagents:
            if state.is_stopped or not 0 <= now - state.lingering_since < WAKE_SECONDS:
                return _end_task(state, [], "done", "")
        case InterruptSent() if state.working and state.interrupt is None:
            return _with(state, interrupt=event.reason)
        case StopRequested():
            return _stop(state, event, now)
        case StopTookEffect():
            return _with(state, stop_is_idle=False)
        case StopInherited() if not state.is_stopped:
            return _with(state, stop="stopping", stopped_at=event.stopped_at, stop_is_idle=False)
        case CommandsEnded() if state.stop == "stopping":
            return _finish_stop(state, event)
        case UserActed() if not predates(event.at, state.stopped_at, now):
            if state.stop == "stopping" and not event.at_desk:
                return _with(state, resume_after_stop=True, agent_wakes=0)
            detail = "" if state.is_stopped and not state.stop_is_idle else state.detail
            lifted = {"stop": "none", "resume_after_stop": False, "stop_is_idle": False}
            return _with(state, **lifted, agent_wakes=0, detail=detail)
        case WokenByAgent():
            return _with(state, agent_wakes=state.agent_wakes + 1)
    return state, []
