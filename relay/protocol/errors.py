"""The one kind of error that people see. Standard library only, since the installer raises it too."""

import re
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

Code = Literal[
    "invalid",
    "unauthorized",
    "revoked",
    "forbidden",
    "passkey",
    "not_found",
    "conflict",
    "expired",
    "too_large",
    "busy",
    "failed",
    "offline",
]

HTTP_STATUS: dict[Code, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "revoked": 401,
    "forbidden": 403,
    "passkey": 403,
    "not_found": 404,
    "conflict": 409,
    "expired": 410,
    "too_large": 413,
    "busy": 429,
    "failed": 500,
    "offline": 503,
}

_FAULTS_READ = 20
_FAULTS_SHOWN = 3

# What the app and the command line call the fields that a person fills in. Other fields go by their own names.
_FIELD_LABELS = {
    "allow_tools": "the list of allowed tools",
    "answers": "the list of answers",
    "cwd": "the folder",
    "deny_tools": "the list of blocked tools",
    "files": "the list of files",
    "images": "the list of images",
    "max_budget_usd": "the budget",
    "max_turns": "the turn limit",
    "model": "the model",
    "note": "the note",
    "permission_mode": "the permission mode",
    "query": "the search text",
    "system_prompt": "the system prompt",
    "tasks": "the list of tasks",
    "text": "the text",
    "title": "the title",
    "v": "the protocol version",
}
# A fault's location also holds the keys of mappings, which are input, and the branches of unions.
_FIELD = re.compile(r"(?!(?:str|int|float|bool|bytes|none|constrained-\w+)\Z)[\w-]{1,40}")

# By pydantic's error type. Each follows the field's name, and is filled in from the fault's context.
_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a known field. Check its spelling",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "finite_number": "must be a finite number",
    "int_parsing_size": "is too large",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "union_tag_invalid": "has an unknown {discriminator}",
    "union_tag_not_found": "has no {discriminator}",
    "json_invalid": "is not valid JSON",
    "string_unicode": "is not valid Unicode text",
    "recursion_loop": "is nested too deeply",
    "invalid_key": "has a key that is not text",
    "none_required": "must be null",
    "value_error": "is not valid: {error}",
    "assertion_error": "is not valid: {error}",
}
# By the first word of the other error types, such as `int_type`, `int_parsing` and `int_from_float`.
_EXPECTED = {
    "bool": "true or false",
    "bytes": "text",
    "dataclass": "an object with named fields",
    "dict": "an object with named fields",
    "float": "a number",
    "frozen": "a list",
    "int": "a whole number",
    "json": "JSON text",
    "list": "a list",
    "mapping": "an object with named fields",
    "model": "an object with named fields",
    "path": "a path",
    "set": "a list",
    "string": "text",
    "tuple": "a list",
    "url": "a URL",
}
_PATTERNS = {
    r"\S": "must not be blank",
    r"^https?://": "must start with http:// or https://",
    r"^[A-Za-z]{1,40}$": "must be one word of up to 40 letters",
    r"^[A-Za-z0-9][^\s]{0,199}$": "must start with a letter or digit, and have up to 200 characters and no spaces",
    r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$": "must be a name of up to 128 letters, digits and _ . : - characters",
}


class PulseError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message

    @classmethod
    def invalid(cls, subject: str, error: "ValidationError") -> "PulseError":
        """Says what is wrong with the first few fields at fault, and never repeats their values."""
        by_field: dict[str, str] = {}
        for fault in error.errors()[:_FAULTS_READ]:
            name = _field_name(fault["loc"]) or "It"
            by_field.setdefault(name, describe_fault(fault, name))
        return cls(
            "invalid", ". ".join([f"{subject} is not valid", *list(by_field.values())[:_FAULTS_SHOWN]])
        )

    def as_json(self) -> dict[str, dict[str, str]]:
        return {"error": {"code": self.code, "message": self.message}}


def describe_fault(fault: "ErrorDetails", name: str | None = None) -> str:
    """Words one of `ValidationError.errors()` for a person, with no full stop at the end.

    `name` replaces the field's own, as in "AUTH_TOKEN is missing". The value is never repeated, since it may be
    secret or huge. The text of a validator's own `ValueError` is, so it must leave the value out too.
    """
    return f"{name or _field_name(fault['loc']) or 'The value'} {_problem(fault)}"


def _field_name(location: tuple[int | str, ...]) -> str:
    """The innermost field, to begin a sentence with. Empty if the fault is in the input as a whole."""
    is_key = location[-1:] == ("[key]",)
    steps = location[:-2] if is_key else location
    path = [step for step in steps if isinstance(step, int) or _FIELD.fullmatch(step)]
    field = next((step for step in reversed(path) if isinstance(step, str)), None)
    name = _FIELD_LABELS.get(field, f"`{field}`") if field else ""
    if is_key:
        return f"A key in {name}" if name else "A key"
    if path and isinstance(path[-1], int):
        return f"Item {path[-1] + 1} in {name}" if name else f"Item {path[-1] + 1}"
    return name[:1].upper() + name[1:]


def _problem(fault: "ErrorDetails") -> str:
    kind, context = fault["type"], fault.get("ctx", {})
    if kind.endswith(("too_long", "too_short")):
        # A secret's length is checked as a collection's, though its input is text.
        unit = "character" if isinstance(fault.get("input"), str) else "item"
        if "max_length" in context:
            return f"is too long: the limit is {_count(context['max_length'], unit)}"
        if context["min_length"] == 1:
            return "must not be empty"
        return f"is too short: it needs at least {_count(context['min_length'], unit)}"
    if kind == "string_pattern_mismatch":
        return _PATTERNS.get(context["pattern"], "is not in the expected format")
    if kind in _PROBLEMS:
        return _PROBLEMS[kind].format_map({key: _shown(value) for key, value in context.items()})
    expected = _EXPECTED.get(kind.partition("_")[0])
    return f"must be {expected}" if expected else "is not valid"


def _count(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'' if number == 1 else 's'}"


def _shown(value: Any) -> str:
    return f"{value:,}".removesuffix(".0") if isinstance(value, int | float) else str(value)[:200]
