"""What a terminal program has drawn, held by pyte, for the phone and for a terminal that attaches later."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from typing import Any

import pyte
from pyte import graphics
from pyte.modes import IRM
from pyte.screens import Char

# Sequences that pyte would print or misread: key-protocol switches, queries, and DCS, APC and PM strings.
_FOREIGN = re.compile(
    rb"\x1b\[[<=>][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*(?:[mnu]|\$p)|\x1b\[[0-9;]*:[0-9;:]*m|\x1b[P_^][^\x1b]*\x1b\\"
)
_UNFINISHED = re.compile(rb"\x1b(?:\[[ -?]{0,64}|[P_^][^\x1b]{0,4096}\x1b?)?\Z")
_PRIVATE_MODE = re.compile(rb"\x1b\[\?([0-9;]{1,40})([hl])")
_KEY_PROTOCOL = re.compile(rb"\x1b\[(?:>[0-9]*u|<[0-9]*u|>4(?:;[0-9])?m)")
# Cursor keys, mouse, focus, the alternate screen and bracketed paste.
_KEPT_MODES = {1, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004, 2031}
_ALTERNATE = {47, 1047, 1049}
_COLOURS = {
    "fg": {name: code for code, name in (graphics.FG_ANSI | graphics.FG_AIXTERM).items()},
    "bg": {name: code for code, name in (graphics.BG_ANSI | graphics.BG_AIXTERM).items()},
}
_STYLES = {"bold": 1, "dim": 2, "italic": 3, "underline": 4, "reverse": 7}


class _Cells(dict[str, Char]):
    """The cells of one style, by character."""

    def __init__(self, style: Char) -> None:
        self._style = style

    def __missing__(self, character: str) -> Char:
        return self.setdefault(character, self._style._replace(data=character))


_cells = lru_cache(maxsize=64)(_Cells)


class _Screen(pyte.Screen):
    """Adds the alternate screen, and keeps dim text in the blink attribute, which nothing here shows."""

    answer: Callable[[str], None]
    _main: dict[int, Any] | None = None

    def write_process_input(self, data: str) -> None:
        self.answer(data)

    def draw(self, data: str) -> None:
        cursor, end = self.cursor, self.cursor.x + len(data)
        if end <= self.columns and data.isascii() and data.isprintable() and IRM not in self.mode:
            # pyte makes a cell for each character, and a program that prints much has to wait for that.
            cells = map(_cells(cursor.attrs).__getitem__, data)
            self.buffer[cursor.y].update(zip(range(cursor.x, end), cells, strict=True))
            cursor.x = end
            return
        # pyte drops the rest of the text after a character that it cannot draw, such as the joiner in an emoji.
        for part in [data] if data.isascii() else data:
            super().draw(part)

    def select_graphic_rendition(self, *attrs: int, **_: Any) -> None:
        mapped, rest = [], list(attrs)
        while rest:
            length = (5 if rest[1:2] == [2] else 3) if rest[0] in (38, 48) else 1
            code, rest = rest[:length], rest[length:]
            mapped += {(2,): [5], (5,): [], (22,): [22, 25]}.get(tuple(code), code)  # type: ignore[arg-type]
        if mapped or not attrs:
            super().select_graphic_rendition(*mapped)

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & set(modes) and self._main is None:
            self._main = dict(self.buffer)
            self.save_cursor()
            self.buffer.clear()
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & set(modes) and self._main is not None:
            self.buffer.clear()
            self.buffer.update(self._main)
            self._main = None
            self.restore_cursor()
        super().reset_mode(*modes, **kwargs)


def _style(char: Any) -> dict[str, Any]:
    return {
        "fg": None if char.fg == "default" else char.fg,
        "bg": None if char.bg == "default" else char.bg,
        "bold": char.bold,
        "dim": char.blink,
        "italic": char.italics,
        "underline": char.underscore,
        "reverse": char.reverse,
    }


def _escape(span: dict[str, Any]) -> str:
    codes = [0, *(code for name, code in _STYLES.items() if span.get(name))]
    for layer, true_colour in (("fg", 38), ("bg", 48)):
        if colour := span.get(layer):
            named = _COLOURS[layer].get(colour)
            codes += [named] if named else [true_colour, 2, *bytes.fromhex(colour)]
    return f"\x1b[{';'.join(map(str, codes))}m{span['text']}"


class Screen:
    def __init__(self, rows: int, columns: int, answer: Callable[[str], None]) -> None:
        """`answer` takes the replies to the program's questions about its terminal."""
        self._screen = _Screen(columns, rows)
        self._screen.answer = answer
        self._stream = pyte.ByteStream(self._screen)
        self._unfinished = b""
        self._key_protocol: dict[bytes, bytes] = {}
        self.modes: set[int] = set()

    def feed(self, data: bytes) -> None:
        data, self._unfinished = self._unfinished + data, b""
        if cut := _UNFINISHED.search(data):
            data, self._unfinished = data[: cut.start()], cut[0]
        for numbers, switch in _PRIVATE_MODE.findall(data):
            modes = {int(number) for number in numbers.split(b";") if number} & _KEPT_MODES
            self.modes = self.modes | modes if switch == b"h" else self.modes - modes
        for switch in _KEY_PROTOCOL.findall(data):
            self._key_protocol[switch[-1:]] = b"" if b"<" in switch else switch
        try:
            self._stream.feed(_FOREIGN.sub(b"", data))
        except (TypeError, ValueError, IndexError):
            # pyte trips over some sequences. The program must not die of that.
            self._stream = pyte.ByteStream(self._screen)

    def resize(self, rows: int, columns: int) -> None:
        self._screen.resize(rows, columns)

    def snapshot(self) -> dict[str, Any]:
        """The fields of the protocol's `Screen`."""
        screen, rows = self._screen, []
        for y in range(screen.lines):
            line = screen.buffer[y]
            cells = [line[x] for x in range(screen.columns)]
            while cells and cells[-1] == screen.default_char:
                cells.pop()
            runs = [list(run) for _, run in groupby(cells, key=lambda cell: cell[1:])]
            spans = [{"text": "".join(cell.data for cell in run), **_style(run[0])} for run in runs]
            rows.append(
                [{name: value for name, value in span.items() if value or name == "text"} for span in spans]
            )
        cursor = screen.cursor
        return {
            "columns": screen.columns,
            "rows": rows,
            "cursor_row": cursor.y,
            "cursor_column": cursor.x,
            "cursor_visible": not cursor.hidden,
        }

    def text(self) -> str:
        return "\n".join("".join(span["text"] for span in row) for row in self.snapshot()["rows"]).strip()

    def repaint(self) -> bytes:
        """Brings a fresh terminal to this state."""
        shot = self.snapshot()
        modes = "".join(f"\x1b[?{mode}h" for mode in sorted(self.modes))
        rows = "".join(
            f"\x1b[{y + 1}H{''.join(map(_escape, row))}\x1b[0m" for y, row in enumerate(shot["rows"])
        )
        cursor = f"\x1b[{shot['cursor_row'] + 1};{shot['cursor_column'] + 1}H"
        visible = f"\x1b[?25{'h' if shot['cursor_visible'] else 'l'}"
        return f"{modes}\x1b[2J{rows}{cursor}{visible}".encode() + b"".join(self._key_protocol.values())

    def reset_sequence(self) -> bytes:
        """Gives a terminal that detaches its ordinary modes back."""
        modes = "".join(f"\x1b[?{mode}l" for mode in sorted(self.modes))
        keys = "\x1b[<u\x1b[>4m" if any(self._key_protocol.values()) else ""
        return f"{keys}{modes}\x1b[0m\x1b[?25h\x1b[{self._screen.lines}H".encode()
