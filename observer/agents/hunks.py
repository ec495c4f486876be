"""Unified hunks, made and applied. A line ends at LF only, and keeps any CR."""

import difflib
import io
import re

CONTEXT = 3
# Matching is quadratic. A change longer than this is shown as one replacement.
MAX_MATCHED_LINES = 3000
NO_NEWLINE = "\\ No newline at end of file"
_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+")

Step = tuple[str, int, int, int, int]


def lines_of(text: str) -> list[str]:
    # Not splitlines(): it would also break at form feeds and U+2028, and so shift the line numbers.
    return io.StringIO(text, newline="\n").readlines()


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(sign: str, lines: list[str]) -> list[str]:
    return [sign + line[:-1] if line.endswith("\n") else f"{sign}{line}\n{NO_NEWLINE}" for line in lines]


def steps(old: list[str], new: list[str]) -> list[Step]:
    """In the form of difflib's opcodes."""
    start = _shared(old, new)
    same_end = _shared(old[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old) - same_end, len(new) - same_end
    middle: list[Step] = [("replace", start, old_end, start, new_end)]
    if old_end + new_end - 2 * start <= MAX_MATCHED_LINES:
        matcher = difflib.SequenceMatcher(None, old[start:old_end], new[start:new_end])
        middle = [
            (tag, a + start, b + start, c + start, d + start) for tag, a, b, c, d in matcher.get_opcodes()
        ]
    return [("equal", 0, start, 0, start), *middle, ("equal", old_end, len(old), new_end, len(new))]


def _groups(found: list[Step]) -> list[list[Step]]:
    """The steps of each hunk, with its context."""
    groups: list[list[Step]] = [[]]
    for number, step in enumerate(found):
        tag, old_start, old_end, new_start, new_end = step
        is_first, is_last, size = not number, number == len(found) - 1, min(old_end - old_start, CONTEXT)
        if tag != "equal" or not (is_first or is_last or old_end - old_start > 2 * CONTEXT):
            groups[-1].append(step)
        else:
            groups[-1].append((tag, old_start, old_start + size, new_start, new_start + size))
            groups.append([(tag, old_end - size, old_end, new_end - size, new_end)])
    return [group for group in groups if any(step[0] != "equal" for step in group)]


def between(before: str, after: str) -> str:
    old, new = lines_of(before), lines_of(after)
    out: list[str] = []
    for group in _groups(steps(old, new)):
        first, last = group[0], group[-1]
        out.append(f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@")
        for tag, old_start, old_end, new_start, new_end in group:
            out += _marked(" " if tag == "equal" else "-", old[old_start:old_end])
            out += [] if tag == "equal" else _marked("+", new[new_start:new_end])
    return "\n".join(out)


def unchanged(text: str) -> str:
    """All of it, as context."""
    whole = _range(0, len(lines := lines_of(text)))
    return "\n".join([f"@@ -{whole} +{whole} @@", *_marked(" ", lines)]) if lines else ""


def without_header(diff: str) -> str:
    start = re.search(r"^@@", diff, re.MULTILINE)
    return diff[start.start() :].rstrip("\n") if start else ""


def apply(text: str, diff: str) -> str | None:
    """None unless every line that the diff keeps or removes is there, exactly and where it says."""
    old, new, position = lines_of(text), list[str](), 0
    for sign, rest, is_bare in re.findall(r"([^\n])([^\n]*)\n(\\[^\n]*\n)?", f"{without_header(diff)}\n"):
        line = sign + rest + "\n" * (not is_bare)
        if header := _HEADER.match(line):
            start = int(header[1]) - (header[2] != "0")
            if not position <= start <= len(old):
                return None
            new += old[position:start]
            position = start
        elif sign == "+":
            new.append(line[1:])
        elif sign in " -" and old[position : position + 1] == [line[1:]]:
            new += [line[1:]] * (sign == " ")
            position += 1
        else:
            return None
    return "".join(new + old[position:])
