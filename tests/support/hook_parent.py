"""A process that stands for Claude Code. Only hooks that are children of their CLAUDE_PID ask through the spool."""

import asyncio
import json
import sys

from support.laptop import Ran

_PROGRAM = """
import json, os, signal, subprocess, sys
signal.signal(signal.SIGINT, lambda *_: None)
for line in sys.stdin:
    argv, given, env = json.loads(line)
    env = {**os.environ, "CLAUDE_PID": str(os.getpid()), **env}
    ran = subprocess.run(argv, input=given, env=env, capture_output=True, text=True)
    print(json.dumps([ran.returncode, ran.stdout, ran.stderr]), flush=True)
"""


class HookParent:
    """Pass its `run` to `Laptop.hook`. It runs one hook at a time."""

    def __init__(self, laptop):
        self._laptop, self._lock, self.process = laptop, asyncio.Lock(), None

    async def run(self, *argv, given, env):
        async with self._lock:
            # As under an IDE, it takes one prompt after another.
            program = (sys.executable, "-I", "-S", "-c", _PROGRAM, "--permission-prompt-tool=stdio")
            self.process = self.process or await self._laptop.spawn(*program, stdin=asyncio.subprocess.PIPE)
            self.process.stdin.write(json.dumps([argv, given.decode(), env or {}]).encode() + b"\n")
            return Ran(*json.loads(await self.process.stdout.readline()))
