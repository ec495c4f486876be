"""The options of a Claude Code that Pulse starts: what the user can choose, and the command line that results."""

import asyncio
import uuid
from typing import get_args

from observer.agents.claude import forks, live_config, login, modes, transcript
from observer.agents.claude.state import ClaudeState
from observer.journal.store import Store
from observer.model.session import Session
from observer.workers.manager import find_program
from relay.protocol.errors import PulseError
from relay.protocol.state import Capabilities, Choice, Config, Effort

STREAMING = (
    "-p --input-format stream-json --output-format stream-json --verbose --include-partial-messages "
    "--replay-user-messages --permission-prompt-tool stdio "
    # Without this, a resumed session ignores a changed system prompt.
    "--system-prompt-snapshot off"
)
_LABELS = {"xhigh": "Extra high"}


def capabilities(store: Store) -> Capabilities:
    """The models are those that Claude Code listed last or, until it has, the aliases that it always takes."""
    aliases = [Choice(value=name, label=name.title()) for name in ("opus", "sonnet", "haiku")]
    return Capabilities(
        message="turn",
        interrupt=True,
        images=True,
        models=store.preferences.claude_models or aliases,
        permission_modes=list(modes.MODES.values()),
        efforts=[Choice(value=level, label=_LABELS.get(level, level.title())) for level in get_args(Effort)],
    )


def flags_for(config: Config, spent: float = 0) -> list[str]:
    """Claude Code counts its budget from its own start, so it is given what is left."""
    given = {
        "model": config.model,
        "permission-mode": config.permission_mode,
        "effort": config.effort,
        "max-turns": config.max_turns,
        "max-budget-usd": config.max_budget_usd and max(round(config.max_budget_usd - spent, 6), 0.0001),
        "append-system-prompt": config.system_prompt,
    }
    return [f"--{flag}={value}" for flag, value in given.items() if value]


def fixed_flags(config: Config) -> list[str]:
    """Those that only a restart can change."""
    return flags_for(config.model_copy(update=dict.fromkeys(live_config.FIELDS)))


async def resume(session: Session, environment: dict[str, str]) -> list[str]:
    """The program, with the options that make it take up the session's conversation."""
    state = session.adapter_state(ClaudeState)
    wanted, has_replied = state.agent_session_id or session.id, bool(state.counted)

    def arguments() -> list[str]:
        program, files = (
            find_program("claude", "Claude Code", environment),
            transcript.locate(login.folder_in(environment), wanted),
        )
        if any(map(transcript.has_conversation, files)):
            return [program, "--resume", wanted]
        # A conversation that has moved to the background gets its new transcript only with its next turn.
        earlier = transcript.locate(login.folder_in(environment), state.move.source) if state.move else []
        if state.move and any(map(transcript.has_conversation, earlier)):
            return [program, "--resume", state.move.source]
        if has_replied and not files:
            raise PulseError(
                "not_found",
                f"Claude Code no longer has this conversation in {login.folder_in(environment)}",
            )
        fork = state.fork
        copy = ["--resume", fork.source, "--fork-session", *forks.stop_at(fork.at)] if fork else []
        # After a start that failed, Claude Code will neither resume that id nor use it again.
        return [program, *copy, "--session-id", str(uuid.uuid4()) if files else wanted]

    return await asyncio.to_thread(arguments)
