"""OpenCode 2, through its HTTP API and event stream."""

from observer.agents.drivers.profile import Profile, Service

PROFILE = Profile(
    name="opencode",
    label="OpenCode",
    driver="observer.agents.opencode.driver:OpenCode",
    command=["opencode"],
    auto_resumes=True,
    session_variables=("OPENCODE_SESSION_ID",),
    service=Service("XDG_STATE_HOME", ".local/state", "opencode/service.json"),
    resume_arguments=("--session",),
)
