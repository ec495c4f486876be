"""Writes transcripts in the shapes that Claude Code has used, for what the installed version cannot produce."""

import json
import re
import uuid
from datetime import UTC, datetime

LONG_AGO = 1_700_000_000


class Transcript:
    """Each record follows the one before it, a second later."""

    def __init__(self, home, cwd, name=None, at=LONG_AGO):
        self.id, self.cwd, self.at, self.last = name or str(uuid.uuid4()), str(cwd), at, None
        self.path = home / ".claude" / "projects" / re.sub(r"[\W_]", "-", self.cwd) / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def line(self, **record):
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)
        return self

    def add(self, kind, **fields):
        parent, self.last, self.at = self.last, str(uuid.uuid4()), self.at + 1
        when = datetime.fromtimestamp(self.at, UTC).isoformat()
        if isinstance(message := fields.get("message"), dict):
            fields["message"] = {"role": kind, **message}
        return self.line(
            **{
                "type": kind,
                "uuid": self.last,
                "parentUuid": parent,
                "timestamp": when,
                "cwd": self.cwd,
                **fields,
            }
        )

    def user(self, *texts, **fields):
        return self.add(
            "user", message={"content": [{"type": "text", "text": text} for text in texts]}, **fields
        )

    def reply(self, *blocks, **fields):
        usage = {"input_tokens": 1000, "output_tokens": 50}
        message = {"id": uuid.uuid4().hex, "model": "claude-opus-5-6", "content": blocks, "usage": usage}
        return self.add("assistant", message=message, **fields)

    def call(self, block, content, details=None, is_error=False):
        name = uuid.uuid4().hex
        result = {"type": "tool_result", "tool_use_id": name, "content": content, "is_error": is_error}
        return self.reply({**block, "id": name}).add(
            "user", message={"content": [result]}, toolUseResult=details
        )
