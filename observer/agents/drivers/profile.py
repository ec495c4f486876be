"""All that the observer needs to know of an agent, without importing its driver."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Service:
    """Where an agent keeps the sessions that the user starts."""

    variable: str
    default: str
    """The folder, under HOME, when that variable is not set."""
    file: str
    """In that folder, while the service runs."""


@dataclass(frozen=True)
class Profile:
    name: str
    label: str
    driver: str
    """`module:Class`."""
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    gated: bool = True
    """In a session that Pulse starts, its driver asks before every call."""
    accepts_mid_turn: bool = True
    """The agent takes a message in the middle of a turn."""
    reports_cost: bool = True
    """The agent reports its cost as it goes."""
    keeps_totals: bool = True
    """Its totals carry on when a session is resumed. Otherwise they may start again from zero."""
    wakes_after_job: bool = True
    """It starts a turn when a background command ends."""
    auto_resumes: bool = False
    """The agent's service resumes an interrupted turn, and there Pulse has no gate."""
    session_variables: tuple[str, ...] = ()
    """The variables in which it gives its commands their session's id."""
    service: Service | None = None
    resume_arguments: tuple[str, ...] = ()
    """Followed by a session's id, they open that in the agent's own terminal."""
    protected_helper: str | None = None
    """A file of Pulse's that the agent runs, and that must live to deliver a denial."""

    def limit(self, joined: bool) -> str:
        """What Pulse cannot enforce, in words. Empty if it holds every call."""
        if self.gated and not joined:
            return ""
        where = f"This session runs in {self.label}'s own service, where " if joined else ""
        return (
            f"{where}Pulse can hold only the calls that {self.label} itself asks about. "
            "The gate and your rules do not reach the others."
        )
