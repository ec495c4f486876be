"""Reads the transcripts and the other files that Claude Code keeps. Every function blocks."""

import contextlib
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from observer.agents.claude.records import Entry
from observer.system.text import content_hash, decode_json

log = logging.getLogger(__name__)

# A hook waits for the reading, so a session that is first seen late gets only this much of its past.
CATCH_UP_BYTES = 8_000_000
_WANTED = re.compile(
    rb'type": ?"(?:user|assistant|call-started|cost-state|api_error|queue-operation|continued-in|queued_command'
    rb'|local_command|compact_boundary|custom-title|ai-title|summary)"|content": ?"Unknown command: '
)
_COMPACTED = re.compile(rb'"subtype": ?"compact_boundary"')
_UUID = re.compile(rb'"uuid": ?"([^"]+)"')


@dataclass(frozen=True)
class Chunk:
    entries: list[Entry]
    end: int
    skipped: bool = False
    """The start of the file was left out."""


def locate(folder: Path, session: str) -> list[Path]:
    """Newest first."""
    paths = [path for path in (folder / "projects").glob(f"*/{session}.jsonl") if path.is_file()]
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


def of_subagent(transcript: str, subagent: str) -> str:
    """Before 2.1, it lay beside the session's."""
    beside = Path(transcript).with_name(f"agent-{subagent}.jsonl")
    return str(
        beside
        if os.path.exists(beside)
        else Path(transcript.removesuffix(".jsonl"), "subagents", beside.name)
    )


class _SubagentNote(BaseModel):
    toolUseId: str
    agentType: str


def link_subagents(transcript: str, entries: list[Entry]) -> None:
    """The result of a call that failed does not name its subagent, and others leave out its type. Their notes tell."""
    results = {block.tool_use_id: entry for entry in entries for block in entry.blocks("tool_result")}
    for path in Path(transcript.removesuffix(".jsonl"), "subagents").glob("agent-*.meta.json"):
        with contextlib.suppress(OSError, ValidationError, KeyError):
            note = _SubagentNote.model_validate_json(path.read_bytes())
            entry, name = results[note.toolUseId], path.name.removeprefix("agent-").removesuffix(".meta.json")
            told = entry.toolUseResult if isinstance(entry.toolUseResult, dict) else {}
            entry.toolUseResult = told | {"agentId": name, "agentType": note.agentType}


def config_folder(transcript: str | None) -> Path | None:
    """The `CLAUDE_CONFIG_DIR` that a transcript lies in."""
    parents = Path(transcript or "").parents
    return parents[2] if len(parents) > 2 and parents[1].name == "projects" else None


def ids_since_compaction(path: str) -> list[str]:
    ids: list[str] = []
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            if _COMPACTED.search(line):
                ids = []
            ids += (name.decode(errors="replace") for name in _UUID.findall(line))
    return ids


def read(path: str | Path, offset: int, limit: int) -> Chunk:
    """The whole lines of interest in about `limit` bytes from `offset`."""
    entries = []
    with open(path, "rb") as file:
        file.seek(offset)
        for line in file.readlines(limit):
            if not line.endswith(b"\n"):
                break
            offset += len(line)
            try:
                if _WANTED.search(line):
                    entries.append(Entry.model_validate(decode_json(line)))
                    entries[-1].end = offset
            except (ValueError, RecursionError) as error:
                log.debug("skipped a transcript entry: %s", type(error).__name__)
    _name_sidechains(entries)
    _place_queued(entries)
    return Chunk(_without_foreign_summaries(path, entries), offset)


def _name_sidechains(entries: list[Entry]) -> None:
    """Version 1 wrote subagents into the session's own file, with nothing but their chains to tell them apart."""
    owners: dict[str | None, str] = {}
    for entry in (each for each in entries if each.isSidechain and not each.agentId):
        entry.agentId = owners[entry.uuid] = owners.get(entry.parentUuid) or content_hash(entry.uuid)


def _place_queued(entries: list[Entry]) -> None:
    """A prompt that joins a turn is written when the agent takes it up. Its hook reports it when it is typed."""
    for index, entry in enumerate(entries):
        if entry.is_queued and entry.timestamp and entry.typed:
            place, typed_at = index, entry.timestamp.timestamp()
            while place and ((at := entries[place - 1].timestamp) is None or at.timestamp() > typed_at):
                place -= 1
            entries.insert(place, entries.pop(index))


def _without_foreign_summaries(path: str | Path, entries: list[Entry]) -> list[Entry]:
    """Older versions wrote the title of one conversation into whichever file was open."""
    own: set[bytes] = set()
    if any(entry.type == "summary" for entry in entries):
        with open(path, "rb") as file:
            own = {found for line in file for found in _UUID.findall(line)}
    return [entry for entry in entries if entry.type != "summary" or entry.leafUuid.encode() in own]


def read_new(path: str, offset: int | None) -> Chunk:
    """With no offset, the file's past."""
    with contextlib.suppress(OSError):
        size = os.stat(path).st_size
        if size <= (offset or 0):
            return Chunk([], size)
        start = max(size - CATCH_UP_BYTES, 0) if offset is None else offset
        chunk = read(path, start, CATCH_UP_BYTES)
        return Chunk(chunk.entries, chunk.end, skipped=offset is None and start > 0)
    return Chunk([], offset or 0)


def has_conversation(path: Path) -> bool:
    return any(entry.type in ("user", "assistant") for entry in read(path, 0, CATCH_UP_BYTES).entries)


class _Project(BaseModel):
    hasTrustDialogAccepted: bool = False


class _KeyChoices(BaseModel):
    """Each key is named by its last 20 characters."""

    approved: list[str] = []
    rejected: list[str] = []


class UserState(BaseModel):
    """`.claude.json`."""

    projects: dict[str, _Project] = {}
    customApiKeyResponses: _KeyChoices = _KeyChoices()
    oauthAccount: dict[str, object] | None = None

    @classmethod
    def read(cls, path: Path) -> "UserState":
        with contextlib.suppress(OSError, ValidationError):
            return cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        return cls()
