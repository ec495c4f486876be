"""The names by which a session's tools can be blocked. The gate compares them exactly."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from relay.protocol.errors import PulseError

MAX_USED = 100

_OFFERED = {
    "claude": "Bash Monitor Edit Write NotebookEdit Read WebFetch WebSearch Agent Skill",
    "codex": "Bash Edit Agent",
    "opencode": "Bash Edit Write Read Grep Glob WebFetch WebSearch Agent",
}
# Some of these exist only in some versions, modes or builds.
_RARE = {
    "claude": """
        AskUserQuestion CronCreate CronDelete CronList EnterPlanMode EnterWorktree ExitPlanMode ExitWorktree Glob
        Grep ListAgents ListMcpResourcesTool LSP PowerShell ReadMcpResourceDirTool ReadMcpResourceTool
        ReportFindings ScheduleWakeup SendMessage TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate
        TodoWrite ToolSearch Workflow
    """,
    "codex": "Read update_plan request_user_input",
    "opencode": "AskUserQuestion skill",
}
# What the agents themselves call a tool that Pulse knows by another name.
_SYNONYMS = {
    "shell": "Bash",
    "exec_command": "Bash",
    "apply_patch": "Edit",
    "patch": "Edit",
    "multiedit": "Edit",
    "task": "Agent",
    "subagent": "Agent",
    "spawn_agent": "Agent",
}
# An MCP server's tools are not known until they are called, so only the form of such a name can be checked.
_MCP_FORMS = {"opencode": ("SERVER_TOOL", re.compile(r"(?!mcp__).+_.+"))}
_MCP_FORM = ("mcp__SERVER__TOOL", re.compile(r"mcp__.+__.+"))
# Of Pulse's own MCP server. The second is for a user who already has a server called `pulse`.
BRIDGE_NAMES = ("pulse", "pulse-remote")
HARMLESS_IN_BRIDGE = ("read_inbox", "notify_user", "ask_user", "list_sessions", "ask_status", "cancel_ask")
# As Claude Code and Codex, or OpenCode, name its tools.
_BRIDGE = re.compile(r"mcp__pulse(?:[-_]remote)?__(.+)|pulse(?:-remote)?_(.+)")


def of_bridge(tool: str) -> str | None:
    """The bridge's own name for the tool, if it is one of its."""
    found = _BRIDGE.fullmatch(tool)
    return found and (found[1] or found[2])


def offered(agent: str, used: Sequence[str]) -> list[str]:
    """`used` are the tools that the session has called."""
    return list(dict.fromkeys([*_OFFERED.get(agent, "").split(), *used]))


def corrected(name: str, agent: str, used: Sequence[str]) -> str:
    """Raises if blocking the name would block nothing."""
    known = [*offered(agent, used), *_RARE.get(agent, "").split()]
    if name in known:
        return name
    by_lower = {each.lower(): each for each in known}
    if found := by_lower.get(_SYNONYMS.get(name.lower(), name).lower()):
        return found
    form, pattern = _MCP_FORMS.get(agent, _MCP_FORM)
    if pattern.fullmatch(name):
        return name
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.75)
    advice = (
        f"Did you mean {by_lower[close[0]]}?"
        if close
        else f"Choose from {', '.join(offered(agent, ()))}, or name one tool of an MCP server as {form}."
    )
    raise PulseError(
        "invalid", f"This agent has no tool {name}, so blocking it would block nothing. {advice}"
    )
