"""The value of a word in a syntax tree, after quotes, variables and substitutions."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from tree_sitter import Node

from observer.risk import paths, syntax, words
from observer.risk.call import Scope
from observer.risk.syntax import Heredoc, Script, Unreadable
from observer.risk.words import BREAK, FRESH, MANY, UNKNOWN, WORD

_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_VARIABLES = ("simple_expansion", "expansion")
_BARE = ("word", "number", "regex", "extglob_pattern", "brace_expression", "variable_name")
WORD_TYPES = frozenset(
    (*_SUBSTITUTIONS, *_VARIABLES, *_BARE, "string", "raw_string", "ansi_c_string", "translated_string")
) | {"concatenation", "arithmetic_expansion", "array", "subscript"}

# Paths from the home folder that these variables hold unless the user has moved them.
_USUAL_FOLDERS = {
    "HOME": "",
    "CLAUDE_CONFIG_DIR": "/.claude",
    "XDG_CONFIG_HOME": "/.config",
    "XDG_DATA_HOME": "/.local/share",
    "XDG_STATE_HOME": "/.local/state",
}
_PLAIN_VARIABLE = re.compile(r"\$(?:(\w+|[@#$])|\{(\w+|[@#])(?:\[0\])?(?::?\?[^}]*)?\})")
_WITH_OPERATOR = re.compile(r"\$\{(\w+)(:?-|%%?|##?|//?)((?:[^{}`\\'\"$]|\$\w+|\$\{\w+\})*)\}")
_INNER_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}")
_HEREDOC_PART = re.compile(r"\\([$`\\])|\$\w+|\$\{[^{}]*\}")
_ESCAPED = re.compile(r"\\.", re.DOTALL)
_RUNS = re.compile(r"`|[$<>]\(")
_RUNS_IN_QUOTES = re.compile(r"`|\$\(")
_RUN_ON = re.compile(r"[\n;]")


def _is_line(output: str) -> bool:
    return output == WORD or ("\n" not in output and not output.startswith(UNKNOWN))


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """`${name%pattern}` and its like."""
    if operator[0] == "/":
        old, _, new = pattern.partition("/")
        is_plain = paths.is_literal(value) and re.fullmatch(r"[^*?\[#%][^*?\[]*", old)
        return value.replace(old, new, 1 if operator == "/" else -1) if is_plain else UNKNOWN
    if UNKNOWN in pattern or len(value) > 300 or len(pattern) > 60:
        return UNKNOWN
    lengths = range(len(value) + 1)
    for length in lengths[::-1] if operator[1:] else lengths:
        at = length if operator[0] == "#" else len(value) - length
        cut, kept = (value[:at], value[at:]) if operator[0] == "#" else (value[at:], value[:at])
        if fnmatchcase(cut, pattern):
            return kept if UNKNOWN not in cut else UNKNOWN
    return value if paths.is_literal(value) else UNKNOWN


class Expander:
    def __init__(
        self, script: Script, visit: Callable[[Node, str | None, Scope], str], spend: Callable[[int], None]
    ) -> None:
        self._script = script
        self._visit = visit
        self._spend = spend

    def arguments(self, nodes: Sequence[Node], scope: Scope) -> list[str]:
        joined: list[str] = []
        end = -1
        for node in nodes:
            value = self._value(node, scope)
            if node.start_byte != end:
                joined.append(self._with_home(node, value, scope))
            elif joined[-1] == "$" and node.type == "string":
                joined[-1] = value
            else:
                joined[-1] += value
            end = node.end_byte
        return [word for text in joined for word in words.as_words(text)]

    def one(self, node: Node, scope: Scope) -> str:
        return words.as_one_word(self._with_home(node, self._value(node, scope), scope))

    def heredoc(self, heredoc: Heredoc, scope: Scope) -> str:
        body = heredoc.body
        if not heredoc.expands:
            return body
        for text in syntax.substitutions(body):
            scope.runner.run_script(": " + text, None, scope.child())
            body = body.replace(text, UNKNOWN)
        return _HEREDOC_PART.sub(lambda match: match[1] or self._variable(match[0], scope), body)

    def _with_home(self, node: Node, value: str, scope: Scope) -> str:
        if self._script.source.startswith(b"~", node.start_byte):
            return paths.expand_home(value, scope.findings.places.home)
        return value

    def _value(self, node: Node, scope: Scope) -> str:
        self._spend(1)
        kind, text = node.type, self._script.text(node)
        if kind in _BARE or not node.is_named:
            plain = _ESCAPED.sub("", text)
            if _RUNS.search(plain) or (kind == "word" and _RUN_ON.search(plain)):
                raise Unreadable
            return words.unescape_bare(text)
        match kind:
            case "raw_string":
                return words.quoted(text[1:-1])
            case "ansi_c_string":
                return words.quoted(words.unescape_ansi(text[2:-1]))
            case "string":
                return words.quoted(self._string(node, scope))
            case "translated_string":
                return self._value(node.named_children[0], scope)
            case "command_name" | "concatenation":
                return "".join([self._value(child, scope) for child in node.children])
            case "simple_expansion" | "expansion":
                self._look_inside(node, scope)
                return re.sub(r"\s+", BREAK, words.quoted(self._variable(text, scope)))
            case "command_substitution":
                output = self._substitute(node, scope).strip()
                is_known = output and (paths.is_listing(output) or _is_line(output))
                return re.sub(r"\s+", BREAK, words.quoted(output)) if is_known else MANY
            case "process_substitution":
                self._substitute(node, scope)
                return "/dev/fd/" + UNKNOWN
        self._look_inside(node, scope)
        return UNKNOWN

    def _string(self, node: Node, scope: Scope) -> str:
        value = ""
        position = node.start_byte + 1
        for child in node.named_children:
            if child.type == "string_content":
                continue
            # The parser counts blanks before an expansion as part of it.
            whole = self._script.text(child)
            text = whole.lstrip()
            value += self._literal(position, child.start_byte) + whole[: len(whole) - len(text)]
            position = child.end_byte
            if child.type == "command_substitution":
                output = self._substitute(child, scope).rstrip("\n")
                value += output if output and (_is_line(output) or text.startswith("$(cat")) else UNKNOWN
            else:
                self._look_inside(child, scope)
                value += self._variable(text, scope)
        return value + self._literal(position, node.end_byte - 1)

    def _literal(self, start: int, end: int) -> str:
        text = self._script.source[start:end].decode(errors="replace")
        if _RUNS_IN_QUOTES.search(_ESCAPED.sub("", text)):
            raise Unreadable
        return words.unescape_double_quoted(text)

    def _variable(self, text: str, scope: Scope) -> str:
        if "PULSE_HOME" in text:
            scope.findings.destroys(paths.TOUCHES_PULSE)
        if match := _PLAIN_VARIABLE.fullmatch(text):
            value = self._look_up(match[1] or match[2], scope)
            return (MANY if "@" in text else UNKNOWN) if value is None else value
        if not (match := _WITH_OPERATOR.fullmatch(text)):
            return MANY if "@" in text or text in ("$*", "${*}") else UNKNOWN
        value, operator = self._look_up(match[1], scope), match[2]
        operand = _INNER_VARIABLE.sub(lambda inner: self._variable(inner[0], scope), match[3])
        if not operator.endswith("-"):
            return UNKNOWN if value is None else _trimmed(value, operator, operand)
        # A variable that the command does not set is taken to be unset, unless it is an unknown argument.
        is_argument = value is None and match[1].isdigit()
        return UNKNOWN if is_argument else value or paths.expand_home(operand, scope.findings.places.home)

    def _look_up(self, name: str, scope: Scope) -> str | None:
        places = scope.findings.places
        if name in scope.variables and name != "_":
            value = scope.variables[name]
            # Variables that are built from each other can double in size at every step.
            self._spend(len(value) // 100)
            return value
        if name in _USUAL_FOLDERS:
            return places.home + _USUAL_FOLDERS[name]
        if name.isdigit() and scope.arguments() is not None:
            return ""
        return {"PWD": scope.cwd, "TMPDIR": places.temp, "$": FRESH, "RANDOM": FRESH}.get(name)

    def _substitute(self, node: Node, scope: Scope) -> str:
        text = self._script.text(node).lstrip()
        # The parser misreads backticks that are nested, or that follow one another.
        if text.startswith("`") and "`" in text[1:-1]:
            raise Unreadable
        inner = scope.child()
        stdin = UNKNOWN if text.startswith(">") else None
        return "".join([self._visit(child, stdin, inner) for child in node.named_children])

    def _look_inside(self, node: Node, scope: Scope) -> None:
        """Follow the substitutions in `${...}`, arithmetic or an array, and refuse any that went unparsed."""
        if node.type == "simple_expansion":
            return
        if self._script.text(node).endswith("@P}"):
            raise Unreadable
        waiting = list(node.children)
        while waiting:
            child = waiting.pop()
            self._spend(1)
            if child.type in _SUBSTITUTIONS:
                self._substitute(child, scope)
            elif child.child_count:
                waiting += child.children
            elif child.is_named and _RUNS.search(_ESCAPED.sub("", self._script.text(child))):
                raise Unreadable("Hides a command inside a variable")
