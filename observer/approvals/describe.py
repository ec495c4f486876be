"""Rates an `Action`, and describes it as a `Call`. It looks at the disk, so the observer calls it in a thread."""

import json
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

from pydantic import ValidationError

from observer import risk
from observer.model import tool_names
from observer.model.asks import ASK_TOOL, AskRequest
from observer.model.calls import Action, Call, Change
from observer.risk import PathContext, Rating
from observer.risk.findings import Disk
from observer.system.text import content_hash, one_line
from relay.protocol.errors import PulseError
from relay.protocol.events import Operation, ToolKind, Touch
from relay.protocol.state import Rule

MAX_DEPTH = 100
MAX_PATH = 1024
MAX_FILE_FLAGS = 20
_KINDS: dict[str, ToolKind] = {"Agent": "agent", "Task": "agent", "WebFetch": "web", "WebSearch": "web"}
_READ_ONLY = ("Agent", "Task", "WebSearch")
# Without its text or its files, one of these could do anything.
_OPAQUE = ("Bash", "PowerShell", "Edit", "Write")


def describe(action: Action, context: PathContext, disk: Disk | None) -> Call:
    """With `disk`, the scripts that a command runs are read."""
    if _is_too_deep(action.input):
        return unreadable(action, f"its input is nested more than {MAX_DEPTH} levels deep")
    cwd, context = context.cwd, replace(context, cwd=action.cwd or context.cwd)
    if action.command is not None:
        call = _command(action, action.command, context, disk)
    elif action.changes:
        call = _edits(action, context)
    elif action.reads is not None:
        call = _read(action, action.reads, context)
    else:
        call = _ask(action) or _other(action)
    elsewhere = [f"Runs in {context.cwd}"] * (action.command is not None and context.cwd != cwd)
    call.flags = [one_line(flag, 1000) for flag in (*action.flags, *call.flags, *elsewhere)]
    targets = ((touch.path, os.path.realpath(touch.path)) for touch in call.touches)
    call.link_targets = [real.encode(errors="replace").decode() for path, real in targets if real != path]
    call.subagent, call.widens, call.unsandboxed = action.subagent, action.widens, action.unsandboxed
    call.cwd = context.cwd if call.kind == "command" else ""
    call.summary = call.summary if action.summary is None else one_line(action.summary)
    if action.scope:
        call.rule = Rule(id=content_hash(action.tool, action.scope), text=f"{action.scope}, in this session")
    elif action.widens:
        call.rule = None
    elif action.unsandboxed and call.rule:
        text = f"{call.rule.text}, also outside the sandbox"
        call.rule = Rule(id=content_hash(call.rule.id, "unsandboxed"), text=text)
    if call.rule and len(call.rule.text) > 1100:
        call.rule = None
    return call


def unreadable(action: Action, problem: str) -> Call:
    rating = Rating("destructive", "Pulse cannot read this call")
    return Call(
        action.id,
        action.tool,
        {},
        "other",
        rating,
        "",
        "plain",
        "",
        subagent=action.subagent,
        problem=problem,
    )


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for children in nested for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def absolute(path: str, context: PathContext) -> str:
    expanded = context.home + path[1:] if path == "~" or path.startswith("~/") else path
    return os.path.normpath(os.path.join(context.cwd, expanded.replace("\0", "\ufffd")))


def _shown(path: str, context: PathContext) -> str:
    return one_line(path.removeprefix(context.cwd.rstrip("/") + "/"))


def _touch(path: str, operation: Operation | None = None) -> Touch:
    return Touch(
        path=path[:MAX_PATH], operation=operation or ("edited" if os.path.lexists(path) else "created")
    )


def _through_links(rate: Callable[[str, PathContext], Rating], path: str, context: PathContext) -> Rating:
    rating, target = rate(path, context), os.path.realpath(path)
    if target != path and rating.level != "destructive":
        rating = rate(target, context)
    return replace(rating, named=(path, target))


def _fields(action: Action) -> str:
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)}"
        for name, value in action.input.items()
    )


def _command(action: Action, text: str, context: PathContext, disk: Disk | None) -> Call:
    rating = risk.rate_shell(text, context, disk)
    call = Call(action.id, action.tool, action.input, "command", rating, one_line(text), "command", text)
    words = f"Exactly `{text}` in {context.cwd}, in this session"
    call.rule = Rule(id=content_hash(action.tool, text, context.cwd), text=words)
    return call


def _edit(action: Action, change: Change, context: PathContext) -> Call:
    path = absolute(change.path, context)
    if change.deletes:
        rating = risk.rate_shell(shlex.join(["rm", "--", path]), context)
    else:
        rating = _through_links(risk.rate_write, path, context)
    call = Call(
        action.id,
        action.tool,
        action.input,
        "edit",
        rating,
        _shown(path, context),
        "diff",
        change.hunks,
        path,
    )
    call.touches = [_touch(path, "deleted" if change.deletes else None)]
    call.flags, call.stamps = change.flags, {path: change.stamp} if change.stamp else {}
    if not change.deletes:
        words = f"Any edit to {path[:MAX_PATH]}, in this session"
        call.rule = Rule(id=content_hash("edit", os.path.realpath(path)), text=words)
    return call


def _edits(action: Action, context: PathContext) -> Call:
    edits = [_edit(action, change, context) for change in action.changes]
    if len(edits) == 1:
        return edits[0]
    ratings = [edit.rating for edit in edits]
    rating = replace(
        max(ratings, key=lambda rating: get_args(risk.Level).index(rating.level)),
        deletes=tuple(path for rating in ratings for path in rating.deletes),
        findings=tuple(each for rating in ratings for each in rating.findings),
        steps=tuple(each for rating in ratings for each in rating.steps),
        named=tuple(path for rating in ratings for path in rating.named),
    )
    body = "\n".join(
        f"--- {edit.path}\n+++ {'/dev/null' if change.deletes else edit.path}\n{edit.body}"
        for edit, change in zip(edits, action.changes, strict=True)
    )
    summary = one_line(", ".join(edit.summary for edit in edits))
    call = Call(action.id, action.tool, action.input, "edit", rating, summary, "diff", body)
    call.touches = [touch for edit in edits for touch in edit.touches]
    flags = [(edit.summary, flag) for edit in edits for flag in edit.flags]
    named = (
        f"{name if n < MAX_FILE_FLAGS else 'Other files'}: {flag}" for n, (name, flag) in enumerate(flags)
    )
    call.flags = list(dict.fromkeys(named))
    call.stamps = {path: stamp for edit in edits for path, stamp in edit.stamps.items()}
    return call


def _read(action: Action, given: str, context: PathContext) -> Call:
    path = absolute(given, context)
    rating = _through_links(risk.rate_read, path, context)
    call = Call(
        action.id,
        action.tool,
        action.input,
        "read",
        rating,
        _shown(path, context),
        "plain",
        _fields(action),
        path,
    )
    call.touches = [_touch(path, "read")] if os.path.isfile(path) else []
    return call


def _ask(action: Action) -> Call | None:
    """The agent's call to the bridge reads just like the bridge's request, so that one approval serves both."""
    if ASK_TOOL not in (action.tool, tool_names.of_bridge(action.tool)):
        return None
    try:
        ask = AskRequest.model_validate(action.input)
    except ValidationError as error:
        return replace(_other(action), problem=PulseError.invalid("the ask", error).message)
    rights = "may edit files in this folder" if ask.write else "may only read"
    who = f"{ask.agent} ({ask.model})" if ask.model else ask.agent
    reason = f"Starts {who}, which {rights}, for up to {ask.max_tokens:,} tokens"
    rating, summary = (
        Rating("changing" if ask.write else "read-only", reason),
        one_line(f"{who}: {ask.prompt}"),
    )
    call = Call(action.id, action.tool, action.input, "agent", rating, summary, "plain", ask.prompt, ask=ask)
    call.flags = [f"Gives it pull request {ask.pull_request}, read with gh"] * bool(ask.pull_request)
    words = f"Asking {ask.agent}, which {rights}, in this session"
    call.rule = Rule(id=content_hash(ASK_TOOL, ask.agent, ask.write), text=words)
    return call


def _other(action: Action) -> Call:
    tool = action.tool
    is_harmless = action.harmless or tool_names.of_bridge(tool) in tool_names.HARMLESS_IN_BRIDGE
    rating = Rating("changing", f"Pulse cannot tell what {tool} changes")
    if is_harmless or action.questions or tool in _READ_ONLY:
        rating = Rating("read-only", "Changes nothing by itself")
    elif tool == "WebFetch":
        rating = Rating("changing", "Sends a request to a website")
    elif tool == "ExitWorktree" and action.input.get("discard_changes"):
        rating = Rating("destructive", "Removes a worktree with its uncommitted changes and unmerged commits")
    elif tool in _OPAQUE:
        rating = Rating("destructive", "Pulse cannot read this call")
    words = next((value for value in action.input.values() if isinstance(value, str)), "")
    body = _fields(action) if action.body is None else action.body
    call = Call(
        action.id, tool, action.input, _KINDS.get(tool, "other"), rating, one_line(words), "plain", body
    )
    if rating.level != "destructive":
        call.rule = Rule(id=content_hash(tool), text=f"Every use of {tool}, in this session")
    if action.plan is not None:
        call.asks, call.format, call.body = "plan", "markdown", action.plan
    elif action.questions:
        call.asks, call.questions = "question", action.questions
        call.body = "\n".join(question.text for question in action.questions)
        call.summary = one_line(call.body)
    return call
