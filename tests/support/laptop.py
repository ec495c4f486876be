"""A scratch machine: its own HOME, a cleared environment, and the real Pulse on loopback."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil

from observer.client import Client
from observer.system import locks
from observer.system.paths import Paths
from observer.system.processes import arguments, environment
from relay.protocol.errors import PulseError
from support.folders import put_at_stake
from support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
AGENTS = ROOT / "tests" / "agents" / "node_modules"
DUMMY_KEY = "sk-ant-dummy-00000000000000000000"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# For macOS, which has none.
_SETSID = f"""#!{sys.executable} -IS
import os, sys
waits = sys.argv[1] == "-w"
if os.getpgrp() == os.getpid() and os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]) if waits else 0)
os.setsid()
os.execvp(sys.argv[1 + waits], sys.argv[1 + waits :])
"""


def claude_binary():
    found = sorted(AGENTS.glob("@anthropic-ai/claude-code-*/claude"))
    assert found, "Claude Code is missing. Run scripts/setup dev"
    return found[0]


def free_port():
    """Below the range that the kernel hands out, and apart from other test workers' ports."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    while True:
        port = 20_000 + uuid.uuid4().int % 750 * 16 + worker % 16
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def decision(self):
        """What a hook decided: allow, deny, ask or None."""
        output = json.loads(self.out or "{}").get("hookSpecificOutput", {})
        return output.get("permissionDecision") or output.get("decision", {}).get("behavior")


class Laptop:
    def __init__(self, model_url="http://127.0.0.1:9"):
        # Not pytest's tmp_path: agents put sockets in TMPDIR, and those paths must be short.
        self.root = Path(tempfile.mkdtemp(prefix="pulse-")).resolve()
        self.home, self.project, self.bin = self.root / "home", self.root / "project", self.root / "bin"
        for folder in (self.home / ".claude", self.project, self.bin, self.root / "tmp"):
            folder.mkdir(parents=True)
        (self.bin / "claude").symlink_to(claude_binary())
        if not shutil.which("setsid", path=SYSTEM_PATH):
            (self.bin / "setsid").write_text(_SETSID)
            (self.bin / "setsid").chmod(0o755)
        self.program = Path(sys.executable).with_name("pulse")
        self.paths = Paths(self.home / "pulse state", self.home / "pulse state")
        self.settings = self.home / ".claude" / "settings.json"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.app_url = f"http://localhost:{self.port}"
        self.env = {
            "HOME": str(self.home),
            "PULSE_HOME": str(self.paths.state),
            "TMPDIR": str(self.root / "tmp"),
            "PATH": f"{self.bin}:{SYSTEM_PATH}",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            # Claude Code refuses bypass mode to root without it.
            "IS_SANDBOX": "1",
            # So that the real `systemd-inhibit` never reaches this machine's logind.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.root / 'no-bus'}",
        }
        if "PYTEST_CURRENT_TEST" in os.environ:
            # Claude Code and OpenCode run on Bun, whose optimising compiler costs a short test more than it saves.
            self.env["BUN_JSC_useDFGJIT"] = "0"
        onboarded = {
            "hasCompletedOnboarding": True,
            "bypassPermissionsModeAccepted": True,
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
        }
        (self.home / ".claude.json").write_text(json.dumps(onboarded, indent=2))
        self.client = Client(self.paths)
        self._children = []
        self._outage = contextlib.ExitStack()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        """Ends what this laptop started, which is all that has its scratch HOME."""
        self.paths.marker.unlink(missing_ok=True)
        self._outage.close()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for child in self._children:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), 5)
        logs = "".join(log.read_text() for log in self.paths.state.glob("*.log"))
        if "PYTEST_CURRENT_TEST" in os.environ:
            print(logs)
        shutil.rmtree(self.root, ignore_errors=True)
        assert "Traceback" not in logs, logs[logs.index("Traceback") :][:4000]

    def _is_own(self, process):
        """macOS shows no environment for its own programs, such as /bin/sleep."""
        if variables := environment(process):
            return variables.get("HOME") == str(self.home)
        return Path(process.cwd()).is_relative_to(self.root)

    def processes(self, word="", named=".*"):
        """Those with `word` in their arguments, and a name that the pattern `named` matches whole."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if (
                    self._is_own(process)
                    and word in " ".join(arguments(process))
                    and re.fullmatch(named, process.name())
                ):
                    found.append(process)
        return found

    def headless_agents(self):
        """Not their workers, nor a Claude Code that the observer has started to ask about its settings."""
        found = set(self.processes("--replay-user-messages")) - set(self.processes("pipe_worker"))
        return sorted(found, key=lambda process: process.pid)

    async def spawn(
        self, *argv, env=None, cwd=None, stdin=asyncio.subprocess.DEVNULL, output=asyncio.subprocess.PIPE
    ):
        child = await asyncio.create_subprocess_exec(
            *map(str, argv),
            env={**self.env, **(env or {})},
            cwd=cwd or self.project,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
            limit=1 << 26,
        )
        self._children = [*(other for other in self._children if other.returncode is None), child]
        return child

    async def run(self, *argv, given=b"", seconds=PATIENCE * 2, **options):
        child = await self.spawn(*argv, stdin=asyncio.subprocess.PIPE, **options)
        out, err = await asyncio.wait_for(child.communicate(given), seconds)
        return Ran(child.returncode, out.decode(), err.decode())

    async def pulse(self, *arguments, check=True, **options):
        if arguments[:1] in (("up",), ("down",)):
            self._outage.close()
        ran = await self.run(self.program, *arguments, **options)
        assert not check or ran.code == 0, ran
        return ran

    async def up(self, *arguments, **options):
        return await self.pulse("up", "--port", self.port, *arguments, **options)

    def claude(self, prompt, *arguments, **options):
        """Starts `claude -p`. Await the task for how it ended."""
        return asyncio.create_task(self.run("claude", "-p", prompt, *arguments, **options))

    def hook(self, event, session="s1", *, raw=None, env=None, run=None, **fields):
        """Runs the installed hook command as Claude Code would. Await the task for its answer."""
        command = json.loads(self.settings.read_text())["hooks"][event][-1]["hooks"][0]["command"]
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(self.project), **fields}
        given = json.dumps({"permission_mode": "default", **payload}).encode() if raw is None else raw
        return asyncio.create_task((run or self.run)("/bin/sh", "-c", command, given=given, env=env))

    def gate(self, command, session="s1", **more):
        put_at_stake(self.project, command)
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": uuid.uuid4().hex}
        return self.hook("PreToolUse", session, **{**call, **more})

    def link(self):
        """On loopback it leads to `url`, where the relay also answers, so that a page stays on one origin."""
        link = self.client.request("POST", "/api/pair")["url"]
        is_loopback = json.loads(self.paths.launch.read_text())["way_in"] == "loopback"
        return link.replace("//localhost:", "//127.0.0.1:") if is_loopback else link

    def _ask(self, path):
        try:
            return self.client.request("GET", path)
        except PulseError:
            return None

    def health(self):
        return self._ask("/health")

    def pending(self):
        return self._ask("/api/pending")

    def sessions(self):
        return (self._ask("/api/sessions") or {}).get("sessions", [])

    def events(self, session=None, kind=None):
        session, events = session or self.sessions()[0]["id"], []
        while page := self.client.command("history", session=session, after=len(events), limit=1000)[
            "events"
        ]:
            events += page
        return [event for event in events if kind in (None, event["type"])]

    async def card(self):
        return (await until(self.pending))[0]

    async def no_cards(self):
        await until(lambda: self.pending() == [], explain=self.pending)

    async def session_in(self, state, session=None):
        def found():
            return [s for s in self.sessions() if s["state"] == state and session in (None, s["id"])]

        return (await until(found, explain=self.sessions))[0]

    async def kill(self, program, number=signal.SIGKILL):
        process = psutil.Process(int((self.paths.state / f"{program}.pid").read_text()))
        process.send_signal(number)
        if number != signal.SIGSTOP:
            await until(lambda: is_gone(process))

    async def begin_outage(self):
        """Kills the relay, and keeps the observer from restarting it until the next `pulse up`."""
        self._outage.enter_context(locks.startup_lock(self.paths.state))
        await self.kill("relay")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
