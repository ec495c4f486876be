"""Keeps a headless Claude Code's model, mode and effort the same as the session's config, without a restart.

It goes both ways. What the agent changes by itself, as when a plan is approved, is written to the config, so that
neither the next change nor the next process undoes it. Every method runs in its caller's transaction.
"""

import contextlib
from collections.abc import Callable

from pydantic import ValidationError

from observer.agents.claude import modes
from observer.agents.claude.payloads import Output
from observer.agents.claude.state import ClaudeState, LiveState
from observer.agents.claude.stream import Reply, Settings, control
from observer.model.session import Session
from observer.system.text import one_line
from relay.protocol.state import Config

FIELDS = ("model", "permission_mode", "effort")
_COMMANDS = {"/model": "model", "/effort": "effort"}


def _request(field: str, value: str | None) -> Output:
    if field == "model":
        return control("set_model", model=value)
    if field == "effort":
        return control("apply_flag_settings", settings={"effortLevel": value})
    return control("set_permission_mode", mode=modes.for_hook(value or "manual"))


class LiveConfig:
    def __init__(self, session: Session, send: Callable[[object], None]) -> None:
        self._session, self._send = session, send

    @property
    def _state(self) -> LiveState:
        return self._session.adapter_state(ClaudeState).live

    def _told(self, field: str) -> str | None:
        """What the agent has once it has answered every request."""
        asked = [value for name, value in self._state.asked.values() if name == field]
        return asked[-1] if asked else self._state.applied.get(field)

    def _resolve(self, field: str, value: str | None) -> str | None:
        """Told to use no model or effort, Claude Code takes its own default rather than the user's."""
        return value or (self._state.defaults or {}).get(field)

    def launched(self, config: Config, model_variable: str | None) -> None:
        applied = config.model_dump(include=set(FIELDS))
        # With no `--model`, a resumed conversation keeps its last model, even one that has been unpicked since.
        applied["model"] = config.model or self._state.picked_model
        self._session.adapter_state(ClaudeState).live = LiveState(
            applied=applied, picked_model=applied["model"], model_variable=model_variable
        )

    @property
    def needs_restart(self) -> bool:
        """Only a process that was started in bypass mode can enter it."""
        state, wanted = self._state, self._session.view.config.permission_mode
        is_bypass = self._resolve("permission_mode", wanted) == modes.BYPASS
        return is_bypass and state.first_mode != modes.BYPASS and wanted != self._told("permission_mode")

    def changes(self) -> dict[str, str | None]:
        wanted = self._session.view.config.model_dump(include=set(FIELDS))
        if self.needs_restart:
            del wanted["permission_mode"]
        knows_defaults = self._state.defaults is not None
        return {
            field: value
            for field, value in wanted.items()
            if value != self._told(field) and (value or knows_defaults)
        }

    def apply(self) -> None:
        for field, value in self.changes().items():
            request = _request(field, self._resolve(field, value))
            self._state.asked[request["request_id"]] = (field, value)
            self._send(request)

    def take_first_mode(self, mode: str | None) -> None:
        self._state.first_mode = modes.from_hook(mode)

    def take_settings(self, settings: Settings) -> None:
        state, effective = self._state, settings.effective
        state.defaults = {
            "model": effective.model_variable or state.model_variable or effective.model,
            "effort": effective.effortLevel,
            "permission_mode": modes.from_hook(settings.default_mode),
        }
        self.apply()

    def take_reply(self, reply: Reply) -> None:
        if reply.error and reply.request_id.startswith("get_settings"):
            self.take_settings(Settings())
        if (asked := self._state.asked.pop(reply.request_id, None)) is None:
            return
        (field, value), view = asked, self._session.view
        if reply.error is None:
            self._note_applied(field, value)
            view.model = one_line(reply.model) or view.model
            return
        what = f"{field.replace('_', ' ')} to {value or 'the default'}"
        self._session.notice(f"Claude Code did not change the {what}: {one_line(reply.error, 300)}", "error")
        if getattr(view.config, field) == value:
            view.config = view.config.model_copy(update={field: self._told(field)})

    def take_mode(self, reported: str) -> None:
        self._session.view.permission_mode, mode = one_line(reported), modes.from_hook(reported)
        is_news = mode != self._resolve("permission_mode", self._told("permission_mode"))
        if is_news and mode in modes.MODES:
            self._adopt("permission_mode", mode)

    def take_prompt(self, text: str) -> None:
        """As it is sent, since the transcript can tell of its delivery before the stream does."""
        if text.startswith(tuple(_COMMANDS)):
            self._state.command = text.split()[:2]

    def take_result(self, words: str) -> None:
        """Only its words tell whether a `/model` or an `/effort` worked."""
        command, self._state.command = self._state.command, []
        if len(command) == 2 and command[0] in _COMMANDS and words.startswith("Set "):
            self._adopt(_COMMANDS[command[0]], command[1])

    def _adopt(self, field: str, value: str) -> None:
        """A change of the user's that is still on its way to the agent comes later, and wins."""
        view = self._session.view
        if any(name == field for name, _ in self._state.asked.values()):
            return
        with contextlib.suppress(ValidationError):
            if getattr(view.config, field) == self._told(field):
                view.config = Config(**view.config.model_dump() | {field: value})
            self._note_applied(field, value)

    def _note_applied(self, field: str, value: str | None) -> None:
        self._state.applied[field] = value
        if field == "model" and value:
            self._state.picked_model = value
