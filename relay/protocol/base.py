"""The building blocks of every wire model."""

import ast
import functools
import inspect
import itertools
import sys
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, StringConstraints

from relay.protocol.errors import Code

# Ids are joined with newlines into associated data and appear in URLs, so their alphabet is narrow.
Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$")]
# 32 bytes in unpadded base64url. A machine's or a device's id is its Ed25519 public key.
Key = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{43}$")]
Signature = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{86}$")]

Risk = Literal["read-only", "changing", "destructive"]
GateLevel = Literal["off", "risky", "all"]


@functools.cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class, then by field."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        kind.name: {
            ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(after.value))
            for field, after in itertools.pairwise(kind.body)
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
        }
        for kind in tree.body
        if isinstance(kind, ast.ClassDef)
    }


class Model(BaseModel):
    """Times are seconds since the epoch on the laptop's clock."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Describes each field by its docstring. `use_attribute_docstrings` would read the source at every start."""
        schema = handler(core)
        fields = handler.resolve_ref_schema(schema)["properties"]
        for kind in reversed(cls.__mro__):
            if issubclass(kind, Model):
                for name, words in _field_docstrings(kind.__module__).get(kind.__name__, {}).items():
                    fields[name]["description"] = words
        return schema


class Problem(Model):
    code: Code
    """Only `offline` and `busy` are worth retrying."""
    message: str
    """For the person: what happened and what to do next."""


class Text(Model):
    """Text that may be too long to travel whole."""

    text: str
    size: int
    """The true length, in characters."""
    blob: str | None = None
    """Set when `text` is only the start. `read_blob` fetches all of it."""


class Preview(Model):
    """What a tool call will do."""

    format: Literal["command", "diff", "markdown", "plain"]
    """A `diff` is unified hunks with the file's own line numbers."""
    body: Text
    path: str | None = None
    flags: list[str] = []
    """Other inputs that change what the call does, in words."""
