"""Shell text to a syntax tree that bash would agree with.

tree-sitter-bash ends a heredoc at the wrong line, fails on `<<EOF 2>&1 | tail` and overlooks substitutions
in a body. So heredocs are cut out by bash's own rule and a plain `<` redirect stands in for each. The parser
still decides what is a heredoc: a stand-in that does not come back as a redirect was quoted text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

# Each false heredoc, and each `)` tried as the end of a substitution, costs another parse.
MAX_ATTEMPTS = 8
MAX_HEREDOCS = 64
# Bytes and `|` signs outside heredoc bodies. The parser's recovery from errors slows down sharply on more.
MAX_PARSED = 16_000
MAX_PIPES = 500

_BASH = Language(tree_sitter_bash.language())
_HEREDOC = re.compile(rb"""(?<!<)<<(-?)[ \t]*('[^'\n]+'|"[^"\n$\\]+"|\\?[\w.-]+)(?=[\s;|&<>)])""")
_REST_OF_LINE = re.compile(rb"(?:\\.|[^\\\n])*\n", re.DOTALL)
# The parser takes these for a break between words, and bash does not.
_FALSE_BREAK = re.compile(rb"[\r\v\f]|[^\s\\&|;](?:\\\n)+[^\s\\]")
_LEADING_JOINS = re.compile(rb"\A(?:\s*\\\n)+")
# Those that only narrow a glob.
_QUALIFIERS = re.compile(
    rb"(\*[\w.]*)\((?:[./@N^-]|[oO][mnL]|[mL][hmwk]?[+-]?\d+|\[[\d,]+\])+\)(?=[\s;|&]|$)"
)
_ONE_LINE = ("command", "redirected_statement", "file_redirect", "declaration_command", "unset_command")
_EXPANDS = re.compile(r"\\.|`|\$\(|@P\}", re.DOTALL)


class Unreadable(Exception):
    """The text cannot be accounted for. The message is the reason for the card."""

    def __init__(self, reason: str = "Uses shell syntax that Pulse cannot check") -> None:
        super().__init__(reason)


class TooLong(Unreadable):
    def __init__(self) -> None:
        super().__init__("Is too long to check")


@dataclass(frozen=True)
class Heredoc:
    body: str
    expands: bool
    written_at: int
    """Where the operator is in the text as it was given."""
    line_end: int
    """Where the operator's line ends in the text as it was parsed."""


@dataclass(frozen=True)
class Script:
    source: bytes
    root: Node
    heredocs: dict[int, Heredoc]
    """By the position of the `<` that stands in for each."""
    herestrings: frozenset[int] = frozenset()
    """The position of each `<` that stands in for a `<<<`."""

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")


def parse(text: str) -> Script:
    written = _LEADING_JOINS.sub(b"", text.encode(errors="replace"))
    quoted: set[int] = set()
    for _ in range(MAX_ATTEMPTS):
        source, heredocs = _cut_heredocs(written, quoted)
        root = _tree(source)
        false = next((doc for at, doc in heredocs.items() if not _is_redirect(root, at, doc)), None)
        if false is None:
            script = _with_lines_apart(_repaired(Script(source, root, heredocs)))
            if not all(_is_quoted(script, found) for found in _FALSE_BREAK.finditer(script.source)):
                break
            return script
        quoted.add(false.written_at)
    raise Unreadable


def substitutions(body: str) -> Iterator[str]:
    """The `$(...)` texts that bash runs in the body of an unquoted heredoc."""
    position = 0
    while match := _EXPANDS.search(body, position):
        position = match.end()
        if match[0] == "$(":
            position = _substitution_end(body, match.start())
            yield body[match.start() : position]
        elif match[0][0] != "\\":
            raise Unreadable("Hides a command inside a heredoc")


def _is_quoted(script: Script, found: re.Match[bytes]) -> bool:
    """In double quotes, a joined line could still make `$(` of two halves."""
    kinds = []
    node = script.root.descendant_for_byte_range(found.end() - 1, found.end())
    while node and node.type != "command_substitution":
        kinds += [node.type] * (node.start_byte <= found.start())
        node = node.parent
    is_plain = not re.search(rb"\$[\w{]*\\\n", script.source[max(found.start() - 64, 0) : found.end()])
    return "raw_string" in kinds or ("string" in kinds and is_plain)


def _repaired(script: Script) -> Script:
    """The parser fails on zsh's glob qualifiers, and on `<<<` after another redirect. A stand-in keeps the length."""
    if not script.root.has_error:
        return script
    source = _QUALIFIERS.sub(lambda found: found[1].ljust(len(found[0])), script.source)
    places = [found.start() for found in re.finditer(rb"<<<", source)]
    root = _tree(source := source.replace(b"<<<", b"<  "))
    operators = (root.descendant_for_byte_range(at, at + 1) for at in places)
    if any(operator is None or operator.type != "<" for operator in operators):
        return script
    return Script(source, root, script.heredocs, frozenset(places))


def _with_lines_apart(script: Script) -> Script:
    """After a long pipeline the parser can take the next line for more arguments. A `;` stops that."""
    for _ in range(MAX_ATTEMPTS):
        ends = list(_missed_line_ends(script)) if b"\n" in script.source else []
        if not ends:
            if script.root.has_error:
                break
            return script
        source = bytearray(script.source)
        for end in ends:
            source[end] = ord(";")
        script = replace(script, source=bytes(source), root=_tree(bytes(source)))
    raise Unreadable


def _missed_line_ends(script: Script) -> Iterator[int]:
    waiting = [script.root]
    while waiting:
        node = waiting.pop()
        if script.source.find(b"\n", node.start_byte, node.end_byte) < 0:
            continue
        waiting += node.children
        if node.type in _ONE_LINE and not node.has_error:
            for left, right in pairwise(child for child in node.children if child.type != "comment"):
                gap = script.source[left.end_byte : right.start_byte]
                if b"#" in gap or b"\n" in gap.replace(b"\\\n", b""):
                    yield left.end_byte


def _tree(source: bytes) -> Node:
    if len(source) > MAX_PARSED or source.count(b"|") > MAX_PIPES or source.count(b"<<") > MAX_HEREDOCS:
        raise TooLong
    # A parser holds state, so sharing one would not be safe across threads.
    return Parser(_BASH).parse(source).root_node


def _substitution_end(body: str, start: int) -> int:
    end = start
    for _ in range(MAX_ATTEMPTS):
        end = body.find(")", end) + 1
        if not end:
            break
        if not _tree(body[start:end].encode(errors="replace")).has_error:
            return end
    raise Unreadable


def _cut_heredocs(written: bytes, quoted: set[int]) -> tuple[bytes, dict[int, Heredoc]]:
    """A stand-in is as long as its operator, so a line's positions hold while its bodies are cut."""
    source = bytearray()
    heredocs: dict[int, Heredoc] = {}
    copied = position = unended = 0
    while first := _HEREDOC.search(written, position):
        line = _REST_OF_LINE.match(written, first.end())
        if line is None:
            break
        shift = len(source) - copied
        source += written[copied : line.end()]
        copied = position = line.end()
        for operator in _HEREDOC.finditer(written, first.start(), line.end()):
            if operator.start() in quoted:
                continue
            expands = operator[2][:1] not in b"'\"\\"
            if found := _body(written, position, operator, expands):
                body, copied = found
                position = copied + written.startswith(b"\n", copied)
                at = operator.start() + shift
                source[at : operator.end() + shift] = b"<".ljust(len(operator[0]), b"_")
                heredocs[at] = Heredoc(body, expands, operator.start(), len(source) - 1)
            else:
                unended += 1
            if unended + len(heredocs) > MAX_HEREDOCS:
                raise TooLong
    return bytes(source + written[copied:]), heredocs


def _body(written: bytes, start: int, operator: re.Match[bytes], expands: bool) -> tuple[str, int] | None:
    """The body that begins at `start`, and where its closing delimiter ends."""
    indent = b"\t*" if operator[1] else b""
    delimiter = operator[2][1:-1] if operator[2][:1] in b"'\"" else operator[2].removeprefix(b"\\")
    # Inside `$(...)`, bash also takes `EOF)` for the end.
    last_line = re.compile(b"^" + indent + re.escape(delimiter) + rb"(?:$|(?=[ \t]*\)))", re.MULTILINE)
    end = last_line.search(written, start)
    if end is None:
        return None
    body = written[start : end.start()]
    if expands:
        body = body.replace(b"\\\n", b"")
        if last_line.search(body):
            raise Unreadable
    return body.decode(errors="replace"), end.end()


def _is_redirect(root: Node, at: int, heredoc: Heredoc) -> bool:
    operator = root.descendant_for_byte_range(at, at + 1)
    if operator is None or operator.type != "<" or not operator.parent:
        return False
    # A quote that opens after the operator and runs past the line's end moves the start of the body.
    around = root.descendant_for_byte_range(heredoc.line_end, heredoc.line_end + 1)
    while around and around.start_byte > at:
        if around.type in ("string", "raw_string", "ansi_c_string", "command_substitution", "expansion"):
            return False
        around = around.parent
    return operator.parent.type == "file_redirect"
