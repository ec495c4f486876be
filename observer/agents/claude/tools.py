"""What Claude Code's tools do, and what their results say."""

import json
import os
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from observer.agents import edits
from observer.agents.claude import writes
from observer.model.calls import Action, Change
from observer.model.session import Session
from observer.system import file_state
from relay.protocol.cards import Option, Question
from relay.protocol.state import Todo

MAX_TODOS = 100

# They change nothing outside the conversation. A subagent's own calls are rated one by one.
_HARMLESS = """
    AskUserQuestion CronList EnterPlanMode ExitPlanMode ListAgents ListMcpResourcesTool LSP ReadMcpResourceTool
    ReadNotifications ReportFindings StructuredOutput SubagentHandback TaskCreate TaskGet TaskList TaskOutput
    TaskUpdate TodoWrite ToolSearch
""".split()  # noqa: SIM905
_FLAGS = {
    "run_in_background": "Runs in the background",
    "dangerouslyDisableSandbox": "Runs outside the sandbox",
}


class _Option(BaseModel):
    label: str = Field(max_length=500)
    description: str = Field(default="", max_length=2000)


class _Question(BaseModel):
    question: str = Field(max_length=4000)
    header: str = Field(default="", max_length=200)
    options: list[_Option] = Field(default=[], max_length=8)
    multiSelect: bool = False


_QUESTIONS = TypeAdapter(list[_Question])


def action_of(call_id: str, tool: str, given: dict[str, Any], cwd: str, *, past: bool = False) -> Action:
    """Reads the file of an edit. A `past` call has already run, so the disk no longer shows what it found."""
    action = Action(id=call_id, tool=tool, input=given, harmless=tool in _HARMLESS)

    def predict(
        path: str, asked: tuple[str, str], write: Callable[..., Change], *more: object
    ) -> list[Change]:
        if past:
            return [
                Change(path=path, hunks=edits.as_asked([asked]), flags=[edits.FROM_EDIT] * bool(asked[0]))
            ]
        return [write(path, file_state.look(os.path.join(cwd, os.path.expanduser(path))), *more)]

    match tool, given:
        case "Bash" | "Monitor", {"command": str(text)}:
            action.command, action.flags = text, [words for name, words in _FLAGS.items() if given.get(name)]
            if given.get("dangerouslyDisableSandbox"):
                action.widens, action.scope = True, f"Exactly `{text}` in {cwd}, outside the sandbox"
        case "Write", {"file_path": str(path), "content": str(content)}:
            action.changes = predict(path, ("", content.removesuffix("\n")), writes.write, content)
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            everywhere = bool(given.get("replace_all"))
            action.changes = predict(path, (old, new), writes.edit, old, new, everywhere)
            action.flags = ["Replaces every occurrence"] * everywhere
        case "NotebookEdit", {"notebook_path": str(path)}:
            action.changes = predict(
                path, ("", str(given.get("new_source", ""))), writes.edit_notebook, given
            )
            action.flags = [f"Cell {given.get('cell_id', 'at the top')}: {given.get('edit_mode', 'replace')}"]
        case "Read", {"file_path": str(path)}:
            action.reads = path
        case "Grep" | "Glob", _:
            action.reads, action.summary = str(given.get("path") or "."), str(given.get("pattern", ""))
        case "SandboxNetworkAccess", _:
            action.widens, action.flags = True, ["Lets sandboxed commands reach this host"]
            action.scope = f"Network access to {given['host']}" if given.get("host") else None
        case "ExitPlanMode", _:
            action.plan = str(given.get("plan", ""))
        case "TodoWrite", {"todos": list(items)}:
            todos = [(item.get("status"), item.get("content")) for item in items if isinstance(item, dict)]
            action.body = "\n".join(
                f"[{'x' if status == 'completed' else ' '}] {text}" for status, text in todos
            )
            action.summary = next((str(text) for status, text in todos if status == "in_progress"), "")
        case "AskUserQuestion", _:
            action.questions = _questions(given.get("questions"))
    return action


def _questions(given: Any) -> list[Question]:
    try:
        asked = _QUESTIONS.validate_python(given)
    except ValidationError:
        return []
    return [
        Question(
            text=question.question,
            header=question.header,
            options=[
                Option(label=option.label, description=option.description) for option in question.options
            ],
            multiple=question.multiSelect,
        )
        for question in asked[:4]
    ]


def output_text(response: Any) -> str:
    match response:
        case (
            None
            | {"structuredPatch": _}
            | {"isAsync": True}
            | {"newTodos": _}
            | {"type": "image"}
            | {"isImage": True}
        ):
            return ""
        case str():
            return response
        case {"stdout": str(out), "stderr": str(err)}:
            return "\n".join(filter(None, [out, err]))
        case {"type": "pdf" | "document" as kind}:
            return f"[{kind}]"
        case {"type": "text", "text": str(text)} | {"file": {"content": str(text)}} | {"result": str(text)}:
            return text
        case {"file": {"cells": list(cells)}}:
            return "\n\n".join(map(output_text, cells))
        case {"cellType": _, "source": str(source)}:
            printed = (each.get("text") for each in response.get("outputs") or () if isinstance(each, dict))
            return "\n".join([source, *(text for text in printed if text and isinstance(text, str))])
        case {"content": str() | list() as content} if content:
            return output_text(content)
        case {"filenames": list(items)} | list(items):
            return "\n".join(filter(None, map(output_text, items)))
        case _:
            return json.dumps(response, ensure_ascii=False, indent=2)


def images_in(response: Any) -> list[str]:
    """In base64. A hook, a transcript and an MCP server each have their own shape for one."""
    match response:
        case (
            {"type": "image", "file": {"base64": str(data)}}
            | {"type": "image", "source": {"data": str(data)}}
            | {"type": "image", "data": str(data)}
            | {"image": {"image_data": str(data)}}
        ):
            return [data]
        case {"isImage": True, "stdout": str(address)}:
            return [address.partition(",")[2]]
        case (
            {"content": list(items)}
            | {"file": {"cells": list(items)}}
            | {"outputs": list(items)}
            | list(items)
        ):
            return [image for item in items for image in images_in(item)]
    return []


def track_todos(session: Session, tool: str, given: dict[str, Any], response: Any) -> None:
    todos = {todo.id: todo for todo in session.view.todos}
    try:
        match tool, given, response:
            case "TodoWrite", {"todos": list(items)}, _:
                todos = {
                    str(n): Todo(id=str(n), text=item["content"][:300], status=item["status"])
                    for n, item in enumerate(items)
                }
            case "TaskCreate", {"subject": str(text)}, {"task": {"id": str(task)}}:
                todos[task] = Todo(id=task[:100], text=text[:300], status="pending")
            case "TaskUpdate", {"taskId": str(task), "status": "deleted"}, _:
                todos.pop(task, None)
            case "TaskUpdate", {"taskId": str(task)}, _ if task in todos:
                text, status = given.get("subject", todos[task].text), given.get("status", todos[task].status)
                todos[task] = Todo(id=task, text=text[:300], status=status)
    except (KeyError, TypeError, ValidationError):
        return
    session.view.todos = list(todos.values())[-MAX_TODOS:]
