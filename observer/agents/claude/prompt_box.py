"""The box in which Claude Code's TUI takes a prompt, as read from its screen."""

import asyncio
import re
import time
import unicodedata
from itertools import zip_longest

from observer.agents.adapter import Controller
from observer.agents.claude import modes
from observer.workers.terminal import PASTE_SECONDS, PromptBox, ScreenSnapshot, as_paste
from relay.protocol.errors import PulseError
from relay.protocol.state import Screen, Span

_RULE, _PROMPT, _SHELL_PROMPT, _SCROLLED = "\u2500" * 3, "\u276f", "!", "\u2191"
_VIM_INSERT = "-- INSERT --"
# What an empty box shows while the desk looks at a subagent, which then gets all that is typed.
_TO_SUBAGENT = re.compile(rf"{_PROMPT}\sMessage @")
_MODE_LABELS = {
    "manual mode on": "manual",
    "accept edits on": "acceptEdits",
    "auto mode on": "auto",
    "plan mode on": "plan",
    "bypass permissions on": modes.BYPASS,
}
# An Esc after the turn has ended clears the desk's draft, or opens the rewind dialog.
REPEAT_SECONDS = 2
REFUSAL_SECONDS = 2
# The model is told that a paste of four lines or 900 characters may not be the user's own words.
_PIECE = re.compile(r"[^\n]{1,300}\n?|\n")
# Such as "[Image #1]", which stands for a path, or for the middle of a long text.
_PLACEHOLDER = re.compile(r"\[[^\[\]]*#\d+[^\[\]]*\]")


def _text(row: list[Span]) -> str:
    return "".join(span.text for span in row)


def _typed(row: list[Span]) -> str:
    """Dim text is only a suggestion. The cursor may be drawn over its first letter."""
    pairs = zip_longest(row, row[1:], fillvalue=Span(text=""))
    return _text([span for span, after in pairs if not (span.dim or (span.reverse and after.dim))])


def draft_in(screen: Screen, *, to_cursor: bool = False) -> str | None:
    """What shows of the text in the box that holds the cursor. None if the screen looks unfamiliar."""
    rows, cursor = screen.rows, screen.cursor_row
    rules = [y for y, row in enumerate(rows) if _text(row).startswith(_RULE)]
    top = max((y for y in rules if y < cursor), default=None)
    bottom = min((y for y in rules if y > cursor), default=None)
    if top is None or bottom is None:
        return None
    if not (_text(rows[top + 1]).startswith((_PROMPT, _SHELL_PROMPT)) or _SCROLLED in _text(rows[top])):
        return None
    lines = list(map(_typed, rows[top + 1 : cursor + 1 if to_cursor else bottom]))
    if to_cursor:
        lines[-1] = lines[-1][: screen.cursor_column]
    return "\n".join(lines).removeprefix(_PROMPT).strip()


def mode_in(screen: Screen) -> str | None:
    """The permission mode that the line under the box names."""
    below = "\n".join(map(_text, screen.rows[screen.cursor_row + 1 :])).rpartition(_RULE)[2]
    return next((mode for label, mode in _MODE_LABELS.items() if label in below), None)


def _letters(text: str) -> str:
    """What survives wrapping and drawing."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def shows_only(draft: str | None, text: str) -> bool:
    """Whether the draft is the end of that text, with nothing else typed into it."""
    parts, whole = [_letters(part) for part in _PLACEHOLDER.split(draft or "")], _letters(text)
    return bool(draft) and whole.endswith(parts[-1]) and all(part in whole for part in parts)


class ClaudePromptBox(PromptBox):
    def __init__(self, controller: Controller) -> None:
        self._store, self._session, self._terminal = controller.store, controller.session, controller.terminal
        self._refresh = controller.refresh
        self.last_prompt = ""
        self._interrupted: tuple[str, float] | None = None

    def is_at_rest(self) -> bool:
        """While the agent works, a dialog can open at any moment and would take Pulse's Enter for a yes."""
        session = self._session
        return not (session.lifecycle.is_busy or session.open_cards or session.has_modal_dialog)

    def is_clear(self, snapshot: ScreenSnapshot) -> bool:
        screen = snapshot.screen
        is_empty = self.is_at_rest() and draft_in(screen) == ""
        return is_empty and not _TO_SUBAGENT.match(_text(screen.rows[screen.cursor_row]))

    def keys_for(self, snapshot: ScreenSnapshot, text: str) -> str:
        # Without the space, Enter would complete a last `@word` or `/word`, or follow a backslash with a new line.
        # Only a second line closes the menu of commands, whose first entry Enter would run: `/clear` for `/cle`.
        ending = " \n" if text.startswith("/") else " "
        return "".join(map(as_paste, _PIECE.findall(text + ending)))

    def holds(self, snapshot: ScreenSnapshot, text: str) -> bool:
        # After the cursor, a slash command shows a hint of its arguments.
        return self.is_at_rest() and shows_only(draft_in(snapshot.screen, to_cursor=True), text)

    async def await_refusal(self, text: str) -> None:
        """The transcript tells of a command that is unknown or has run, but not of one that has opened a dialog."""
        deadline = time.monotonic() + REFUSAL_SECONDS
        while text.startswith("/") and self._session.inbox.leased() and time.monotonic() < deadline:
            await asyncio.sleep(PASTE_SECONDS)
            await self._refresh()

    async def interrupt(self) -> None:
        """Before the first reply, Esc puts the prompt back in the box. It would block every message there."""
        terminal, prompt = self._terminal, self.last_prompt
        if (last := self._interrupted) and last[0] == prompt and time.monotonic() - last[1] < REPEAT_SECONDS:
            return
        self._interrupted = prompt, time.monotonic()
        try:
            before = await terminal.snapshot()
            if any(_VIM_INSERT in _text(row) for row in before.screen.rows[before.screen.cursor_row + 1 :]):
                # This one only leaves that mode.
                await terminal.press("\x1b")
                await asyncio.sleep(PASTE_SECONDS)
                before = await terminal.snapshot()
            await terminal.press("\x1b")
        except PulseError as error:
            with self._store.best_effort():
                self._session.notice(f"It was not interrupted. {error.message}.", "error")
            return
        before.keystrokes += 1
        is_back = prompt and draft_in(before.screen) == "" and await terminal.comes_to_hold(self, prompt)
        if is_back and not self._session.inbox.leased():
            await terminal.press("\x03", before)
