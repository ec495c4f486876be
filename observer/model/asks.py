"""An ask: one agent has another run on a prompt, in a session of its own, and gets its answer."""

from typing import Literal

from pydantic import BaseModel, Field

from relay.protocol.state import MODEL_NAME, Usage

ASK_TOOL = "ask_agent"
ABOUT_OWN_ASKS = ("ask_status", "cancel_ask")
# A card shows this much without folding.
MAX_PROMPT = 20_000
# Every agent reports tokens and replies, and not every one a price.
MAX_TOKENS = 500_000
MAX_REPLIES = 100
# In place of a pid on an ask's job, which none of the asker's processes runs or lists.
NO_PROCESS = -1

# Whether an agent's own settings let it edit its folder: never, after a prompt, or unasked.
OwnEdits = Literal["never", "asked", "free"]
Outcome = Literal["answered", "failed", "stopped"]


class AskRequest(BaseModel):
    # A counted `\w` would cost megabytes, since the regex engine spells out all of Unicode for each repeat.
    agent: str = Field(max_length=100, pattern=r"^[A-Za-z0-9_.-]+$")
    prompt: str = Field(max_length=MAX_PROMPT, pattern=r"\S")
    wait: bool = True
    write: bool = False
    model: str | None = Field(default=None, pattern=MODEL_NAME)
    pull_request: int | None = Field(default=None, ge=1, lt=2**31)
    new_snapshot: bool = False
    max_tokens: int = Field(default=MAX_TOKENS, ge=1, le=MAX_TOKENS)


class Snapshot(BaseModel):
    """Of a pull request."""

    label: str
    """Which pull request, at which commit, in words."""
    blob: str
    """Where the journal keeps its text."""


class Ask(BaseModel):
    """Kept with the asked session."""

    write: bool
    max_tokens: int
    waits: bool
    """The asker's call waits for the result."""
    subject: str = ""
    """The label of the snapshot that it was given."""
    charged_usd: float = 0
    """How much of its cost has been counted against the asker's budget."""
    stop_reason: str = ""
    outcome: Outcome | None = None
    result: str = ""
    """The answer, or why there is none."""

    def overrun(self, usage: Usage) -> str:
        """Tokens that were read from a cache are not counted, as each reply repeats them at a fraction of the price."""
        tokens = usage.tokens
        if tokens.input + tokens.cache_write + tokens.output >= self.max_tokens:
            return f"The asked agent has reached its limit of {self.max_tokens:,} tokens."
        return f"The asked agent has reached its limit of {MAX_REPLIES} replies." * (
            usage.turns >= MAX_REPLIES
        )
