"""Codex, through its app-server."""

from pathlib import Path

from observer.agents.drivers.profile import Profile, Service

PROFILE = Profile(
    name="codex",
    label="Codex",
    driver="observer.agents.codex.driver:Codex",
    command=["codex"],
    reports_cost=False,
    wakes_after_job=False,
    session_variables=("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
    service=Service("CODEX_HOME", ".codex", "app-server-control/app-server-control.sock"),
    resume_arguments=("resume",),
    protected_helper=str(Path(__file__).with_name("hook.py")),
)
