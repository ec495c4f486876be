"""Build steps. They keep the user's environment, which says where pip and npm find packages."""

import asyncio
import os
import sys
from pathlib import Path

BUILD_SECONDS = 600
# Python compiles what it imports, which is a small part of what pip installs.
_QUICKER = {"npm_config_prefer_offline": "true", "PIP_COMPILE": "false"}


async def build(*argv, cwd=None):
    # The interpreter that runs the tests is also the `python` of any shell step.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    child = await asyncio.create_subprocess_exec(
        *map(str, argv),
        cwd=cwd,
        env={**os.environ, "PATH": path, **_QUICKER},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await asyncio.wait_for(child.communicate(), BUILD_SECONDS)
    assert child.returncode == 0, output.decode()
