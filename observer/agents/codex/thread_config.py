"""What Pulse adds to the configuration of a thread that it starts. Nothing is written to the user's own."""

import contextlib

from observer.agents.codex.messages import Settings
from observer.agents.codex.rpc import Rpc
from observer.agents.drivers.child import ErrorReply, skip_unreadable
from observer.agents.drivers.protocol import BRIDGE_SECONDS, DriverConfig
from observer.model.tool_names import BRIDGE_NAMES


async def additions(config: DriverConfig, rpc: Rpc) -> dict[str, object]:
    added: dict[str, object] = {}
    if config.asked:
        # It runs at the provider, so it would not pass the gate.
        added["web_search"] = "disabled"
    if config.asked == "to_read":
        # The gate does not see what is typed into a running command. With no prompts, nothing leaves the sandbox.
        added |= {"sandbox_mode": "read-only", "approval_policy": "never"}
    with contextlib.suppress(ErrorReply), skip_unreadable():
        taken = (await rpc.fetch(Settings, "config/read", cwd=config.cwd)).mcp_servers
        for name in [name for name in BRIDGE_NAMES if config.bridge and name not in taken][:1]:
            added[f"mcp_servers.{name}"] = {
                "command": config.bridge[0],
                "args": config.bridge[1:],
                "tool_timeout_sec": BRIDGE_SECONDS,
                # The gate sees each of these calls, so Codex need not ask as well.
                "default_tools_approval_mode": "approve",
            }
    return added
