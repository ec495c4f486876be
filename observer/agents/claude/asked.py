"""How Claude Code is started when another agent has asked it.

Under `-p` a folder's hooks and MCP servers run unasked and past the gate, and the asker may have written them.
So of the folder's settings only the `deny` and `ask` rules are kept.
"""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from observer.model.asks import ASK_TOOL
from observer.model.tool_names import BRIDGE_NAMES, HARMLESS_IN_BRIDGE
from relay.protocol.errors import PulseError

_TOOLS = (ASK_TOOL, *HARMLESS_IN_BRIDGE)


class _Permissions(BaseModel):
    deny: list[str] = []
    ask: list[str] = []


class _Settings(BaseModel):
    permissions: _Permissions = _Permissions()


def flags(folder: str) -> list[str]:
    """It blocks."""
    kept = _Permissions()
    for path in (Path(folder, ".claude", name) for name in ("settings.json", "settings.local.json")):
        try:
            found = _Settings.model_validate_json(path.read_bytes() if path.is_file() else "{}").permissions
        except ValidationError:
            raise PulseError("invalid", f"Pulse cannot read the permission rules in {path}") from None
        kept = _Permissions(deny=kept.deny + found.deny, ask=kept.ask + found.ask)
    # The gate sees each call to Pulse's own tools, so Claude Code need not ask as well.
    rules = {
        **kept.model_dump(),
        "allow": [f"mcp__{name}__{tool}" for name in BRIDGE_NAMES for tool in _TOOLS],
    }
    return ["--setting-sources=user", f"--settings={json.dumps({'permissions': rules})}"]
