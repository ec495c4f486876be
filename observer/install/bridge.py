"""Pulse's entry in Claude Code's user-wide MCP servers."""

from typing import Any

from observer.install import hooks
from observer.install.settings_file import SettingsFile
from observer.model.tool_names import BRIDGE_NAMES
from observer.system.paths import PACKAGE, Paths

_MODULE = "mcp_bridge.front"
# While Pulse is off, or after it has been deleted, the shell plays a server with no tools, so that Claude Code
# reports no failure.
_SCRIPT = (
    f'[ -e "$2/on" ] && [ -x "$0" ] && [ -e "$1" ] && exec "$0" -I -S "$1" {_MODULE} "$2"; '
    "while read -r line; do "
    """id=$(printf %s "$line" | sed -n 's/.*"id": *\\([^,}]*\\).*/\\1/p'); """
    """answer='"error":{"code":-32601,"message":"Pulse is off"}'; """
    """case $line in *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{},"""
    """"serverInfo":{"name":"pulse","version":"0"}}';; esac; """
    """[ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\\n' "$id" "$answer"; """
    "done"
)


def _entry(paths: Paths) -> dict[str, Any]:
    arguments = ["-c", _SCRIPT, hooks.interpreter(), str(PACKAGE / "entry.py"), str(paths.state)]
    return {"type": "stdio", "command": "/bin/sh", "args": arguments}


def _ours(file: SettingsFile) -> dict[str, Any]:
    servers = file.value.get("mcpServers", {})
    file.expect(servers, dict, "mcpServers")
    return {
        name: server for name, server in servers.items() if name in BRIDGE_NAMES and _MODULE in str(server)
    }


def is_current(file: SettingsFile, paths: Paths) -> bool:
    wanted = _entry(paths)
    return [{name: server.get(name) for name in wanted} for server in _ours(file).values()] == [wanted]


def remove(file: SettingsFile) -> None:
    for name in _ours(file):
        file.remove(("mcpServers", name))


def install(file: SettingsFile, paths: Paths) -> None:
    if is_current(file, paths):
        return
    remove(file)
    if "mcpServers" not in file.value:
        file.add((), "mcpServers", {})
    free = [name for name in BRIDGE_NAMES if name not in file.value["mcpServers"]]
    if not free:
        file.refuse(f"other MCP servers are called {' and '.join(BRIDGE_NAMES)}; rename one")
    file.add(("mcpServers",), free[0], _entry(paths))
