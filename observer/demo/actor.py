"""Plays Claude Code's part: fires its hooks, writes its transcript and obeys the answers."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from observer.system.paths import HANDLER, Paths

MODEL = "claude-sonnet-5-6"
BRANCH = "rate-limit"


class Stopped(Exception):
    pass


class Actor:
    def __init__(self, paths: Paths, folder: Path, pace: float) -> None:
        self.session = f"demo-{uuid.uuid4().hex[:8]}"
        self.project = folder / "acme" / "lighthouse"
        self._paths = paths
        self._transcript = folder / "transcript.jsonl"
        self._pace = pace
        self._subagent: dict[str, str] = {}
        self._context = 14_000

    def fire(self, event: str, **fields: object) -> dict[str, Any]:
        payload = {
            "hook_event_name": event,
            "session_id": self.session,
            "cwd": str(self.project),
            "transcript_path": str(self._transcript),
            "permission_mode": "default",
            "model": MODEL,
            "context_window": {"context_window_size": 200_000},
            **self._subagent,
            **fields,
        }
        ran = subprocess.run(
            [sys.executable, "-I", "-S", HANDLER, self._paths.state, event],
            input=json.dumps(payload).encode(),
            stdout=subprocess.PIPE,
            env={"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ATTENDED": "1"},
        )
        return dict(json.loads(ran.stdout or b"{}"))

    def _write(self, kind: str, **message: object) -> None:
        with self._transcript.open("a") as file:
            print(json.dumps({"type": kind, "message": message, "gitBranch": BRANCH}), file=file)

    def pause(self, seconds: float) -> None:
        time.sleep(seconds * self._pace)

    def _spend(self, *content: object) -> None:
        self._context += 2600
        usage = {"input_tokens": 2600, "cache_read_input_tokens": self._context, "output_tokens": 420}
        self._write("assistant", id=uuid.uuid4().hex, model=MODEL, content=content, usage=usage)

    def say(self, text: str) -> None:
        name = str(uuid.uuid4())
        for index, line in enumerate(text.splitlines(keepends=True)):
            self.fire("MessageDisplay", message_id=name, index=index, delta=line)
            self.pause(0.25)
        self._spend({"type": "text", "text": text})

    def use(
        self, tool: str, given: dict[str, Any], effect: Callable[[], object] = str, *, asks: bool = False
    ) -> dict[str, Any] | None:
        """Returns the input as approved, or None if the call was denied."""
        call = {"tool_name": tool, "tool_input": given}
        call_id = f"toolu_{uuid.uuid4().hex[:12]}"
        gate = self.fire("PreToolUse", tool_use_id=call_id, **call)
        ruling = gate.get("hookSpecificOutput", {}).get("permissionDecision")
        if gate.get("continue") is False:
            raise Stopped
        if ruling == "deny":
            return None
        if ruling == "ask" or (asks and ruling != "allow"):
            decision = (
                self.fire("PermissionRequest", **call).get("hookSpecificOutput", {}).get("decision", {})
            )
            if decision.get("behavior") == "deny":
                refusal = {"type": "tool_result", "tool_use_id": call_id, "is_error": True}
                self._write("user", content=[{**refusal, "content": decision["message"]}])
                if decision.get("interrupt"):
                    raise Stopped
                return None
            given = decision.get("updatedInput", given)
        self.pause(0.6)
        after = self.fire("PostToolUse", tool_use_id=call_id, tool_response=effect(), **call)
        if "additionalContext" in after.get("hookSpecificOutput", {}):
            self.say("Your message arrived. A real agent would act on it; this one has a script to follow.")
        self._spend()
        return given

    @contextmanager
    def subagent(self, name: str) -> Iterator[None]:
        self._subagent = {"agent_id": uuid.uuid4().hex[:12], "agent_type": name}
        self.fire("SubagentStart")
        try:
            yield
        finally:
            self.fire("SubagentStop")
            self._subagent = {}
