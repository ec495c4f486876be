"""Walks the statements of a shell script in running order, and hands each program to its rule."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Protocol

from tree_sitter import Node

from observer.risk import conditions, environment
from observer.risk.call import Runner, Scope
from observer.risk.control_flow import ControlFlow, branch
from observer.risk.expansion import WORD_TYPES, Expander
from observer.risk.syntax import Script, TooLong, Unreadable
from observer.risk.words import UNKNOWN

_REDIRECTS = ("file_redirect", "herestring_redirect")
_SEQUENCES = ("program", "list", "do_group", "compound_statement", "subshell")
_BRANCHES = ("if_statement", "elif_clause", "else_clause", "case_item")
_ESCAPED_BLANK = re.compile(rb"\\[ \t\n]")
# Where a variable can be set other than by a plain assignment.
_SETS_VARIABLES = re.compile(
    rb"\b(?:read|unset|mapfile|readarray|getopts|let|select|(?:declare|local|typeset) +-\w*n)\b[^\n;]*"
    rb"|\(\([^\n]*|\$\{\w+:?="
)


class Limited(Runner, Protocol):
    def spend(self, steps: int) -> None: ...

    def nested(self, steps: int = 1) -> AbstractContextManager[None]: ...


class Walk:
    """Each visit returns what the statement prints, as far as the text shows it."""

    def __init__(self, shell: Limited, script: Script) -> None:
        self.shell = shell
        self.script = script
        self.expander = Expander(script, self.visit, shell.spend)
        self.flow = ControlFlow(script, self.expander, self.visit, self._sequence)

    def visit(self, node: Node, stdin: str | None, scope: Scope, redirects: Sequence[Node] = ()) -> str:
        with self.shell.nested():
            scope.status = scope.probe = None
            match node.type:
                case "command":
                    return self._command(node, stdin, scope, redirects)
                case "redirected_statement" if body := node.child_by_field_name("body"):
                    return self.visit(body, stdin, scope, [*node.named_children[1:], *redirects])
                case "pipeline":
                    return self._pipeline(node, stdin, scope, redirects)
                case "list":
                    return self.flow.chain(node, stdin, scope, redirects)
                case "negated_command":
                    output = self.visit(node.named_children[0], stdin, scope, redirects)
                    scope.status = None if scope.status is None else not scope.status
                    scope.probe = scope.probe and (scope.probe[0], not scope.probe[1])
                    return output
            stdin, targets, stray = self._redirect(redirects, stdin, scope)
            if stray:
                raise Unreadable
            return self._print(self._compound(node, stdin, scope), targets, scope)

    def _compound(self, node: Node, stdin: str | None, scope: Scope) -> str:
        match node.type:
            case "comment":
                self._comment(node)
                return ""
            case "variable_assignment":
                self._assign(node, scope)
                return ""
            case "file_redirect" | "herestring_redirect" | "heredoc_redirect":
                if self._redirect([node], stdin, scope)[2]:
                    raise Unreadable
            case "for_statement":
                self.flow.for_each(node, stdin, scope)
            case "while_statement" | "c_style_for_statement":
                self.flow.loop(node, stdin, scope)
            case "if_statement":
                self.flow.choose(node, stdin, scope)
            case "case_statement":
                self.flow.select(node, stdin, scope)
            case "test_command" | "declaration_command" | "unset_command":
                self._builtin(node, scope)
            case "function_definition":
                self._function(node, scope)
            case kind if kind in WORD_TYPES:
                scope.findings.touches(scope.resolve(self.expander.one(node, scope)))
            case "subshell":
                return self._sequence(node.named_children, stdin, scope.child())
            case "program" | "do_group" | "compound_statement":
                return self._sequence(node.named_children, stdin, scope)
            case _:
                with branch(scope):
                    return self._sequence(node.named_children, stdin, scope) + UNKNOWN
        return UNKNOWN

    def _sequence(self, statements: Sequence[Node], stdin: str | None, scope: Scope) -> str:
        output = ""
        for statement in statements:
            if scope.has_exited and conditions.may_skip(scope):
                break
            is_background = bool(statement.next_sibling and statement.next_sibling.type == "&")
            try:
                output += self.visit(statement, stdin, scope.child() if is_background else scope)
            except Unreadable as error:
                # In a script file, what follows may still be readable.
                if isinstance(error, TooLong) or not scope.findings.script:
                    raise
                output += UNKNOWN
            scope.has_exited |= scope.exits_on_error and scope.status is False and statement.type == "command"
        return output

    def _pipeline(self, node: Node, stdin: str | None, scope: Scope, redirects: Sequence[Node]) -> str:
        stages = node.named_children
        for stage in stages:
            # Around a redirect the parser can put a whole chain into one stage, `cd` and all.
            body = stage.children[0] if stage.type == "redirected_statement" else stage
            inner = scope if body.type in ("list", "pipeline") else scope.child()
            output = self.visit(stage, stdin, inner, redirects if stage is stages[-1] else ())
            stdin = stdin if stage.type == "comment" else output
        scope.status = None
        return output

    def _command(self, node: Node, stdin: str | None, scope: Scope, outer: Sequence[Node]) -> str:
        parts: list[Node] = []
        redirects: list[Node] = []
        exported: dict[str, str] = {}
        for child in node.children:
            if child.type == "variable_assignment":
                exported |= self._assign(child, scope)
            elif child.type in _REDIRECTS:
                redirects.append(child)
            elif child.type in ("subshell", "comment"):
                self.visit(child, stdin, scope)
            else:
                parts.append(child)
        stdin, targets, stray = self._redirect([*redirects, *outer], stdin, scope)
        argv = self.expander.arguments([*parts, *stray], scope)
        scope.status, before = None, scope.environment
        for name, value in exported.items():
            scope.variables[name] = value
            scope.export(name, value)
        output = self.shell.run(argv, stdin, scope) if argv else UNKNOWN
        scope.variables |= dict.fromkeys(exported, UNKNOWN)
        scope.environment = before if exported else scope.environment
        return self._print(output, targets, scope)

    def _print(self, output: str, targets: Sequence[str], scope: Scope) -> str:
        for path in targets:
            contents = scope.findings.contents
            if output != UNKNOWN:
                contents[path] = contents.get(path, "") + output
            elif scope.findings.has_fetched:
                scope.findings.downloads.add(path)
        return "" if targets else output

    def _redirect(
        self, redirects: Sequence[Node], stdin: str | None, scope: Scope
    ) -> tuple[str | None, list[str], list[Node]]:
        """Returns the input, where the output goes, and arguments that the parser took for part of a redirect."""
        targets: list[str] = []
        stray: list[Node] = []
        for redirect in redirects:
            if redirect.type not in _REDIRECTS:
                raise Unreadable
            operator, *rest = [child for child in redirect.children if child.type != "file_descriptor"]
            if operator.type.endswith("-") or not rest:
                stray += rest
                continue
            # In zsh, `>!` is `>|`.
            rest = rest[len(rest) > 1 and self.script.text(rest[0]) == "!" :]
            length = 1
            while length < len(rest) and rest[length].start_byte == rest[length - 1].end_byte:
                length += 1
            stray += rest[length:]
            if heredoc := self.script.heredocs.get(operator.start_byte):
                stdin = self.expander.heredoc(heredoc, scope)
                continue
            word = " ".join(self.expander.arguments(rest[:length], scope))
            path = scope.resolve(word)
            is_output = self.script.text(redirect).startswith((">", "1>", "&>"))
            if operator.type == "<<<" or operator.start_byte in self.script.herestrings:
                stdin = word
            elif operator.type.startswith("<"):
                stdin = scope.findings.contents.get(path, "" if path == "/dev/null" else UNKNOWN)
                scope.findings.touches(path)
                if path.startswith(("/dev/tcp/", "/dev/udp/")):
                    scope.findings.changes("Opens a network connection")
            elif operator.type == ">&" and word.isdigit():
                targets += ["/dev/stderr"] * (is_output and word != "1")
            else:
                with scope.part([">", word]):
                    scope.writes(word, "append" if operator.type.endswith(">>") else "replace")
                targets += [path] * (is_output and path != "/dev/stdout")
        return stdin, targets, stray

    def _assign(self, node: Node, scope: Scope) -> dict[str, str]:
        """Returns what is set for one command alone."""
        target, value_node = node.children[0], node.child_by_field_name("value")
        name = self.script.text(target)
        if target.type == "subscript":
            self.expander.one(target, scope)
        value = self.expander.one(value_node, scope) if value_node else ""
        environment.check(name, value, scope)
        if node.parent and node.parent.type == "command":
            return {name: value}
        statement = node.parent if node.parent and node.parent.type == "declaration_command" else node
        if statement.children[0].type == "export":
            scope.export(name, value)
        is_plain = node.children[1].type == "=" and target.type != "subscript"
        is_followed = self._always_runs(statement) and name.encode() not in self._set_otherwise
        scope.variables[name.partition("[")[0]] = value if is_plain and is_followed else UNKNOWN
        scope.status = None
        return {}

    def _always_runs(self, statement: Node) -> bool:
        """Once its block does."""
        return statement.parent is not None and statement.parent.type in (*_SEQUENCES, *_BRANCHES)

    @cached_property
    def _set_otherwise(self) -> set[bytes]:
        return set(re.findall(rb"\w+", b" ".join(_SETS_VARIABLES.findall(self.script.source))))

    def _builtin(self, node: Node, scope: Scope) -> None:
        single_bracket = node.children[0].type == "["
        waiting = list(reversed(node.children))
        # By where each ends, since the parser splits a word such as `--all` in two.
        tested: dict[int, str] = {}

        def note(child: Node, word: str) -> None:
            tested[child.end_byte] = tested.pop(child.start_byte, "") + word

        while waiting:
            child = waiting.pop()
            if child.type.endswith("_expression"):
                self.shell.spend(1)
                waiting += reversed(child.children)
            elif child.type in WORD_TYPES:
                word = self.expander.one(child, scope)
                note(child, word)
                environment.check_subscript(word)
                scope.findings.touches(scope.resolve(word))
                if node.type == "declaration_command" and ("=" in word or UNKNOWN in word):
                    name, _, value = word.partition("=")
                    environment.check(name, value, scope)
                    scope.variables[name] = UNKNOWN
                if node.children[0].type == "export":
                    scope.export(word, scope.variables.get(word, UNKNOWN))
            elif child.is_named and child.type != "test_operator":
                note(child, UNKNOWN)
                self.visit(child, None, scope)
            elif single_bracket and child.type in (">", ">>", "|", "||", "&", "&&"):
                # `[` is an ordinary command, so to bash these are a redirect or another command.
                raise Unreadable
            else:
                note(child, self.script.text(child))
        scope.status = None
        if node.type == "test_command":
            conditions.test([*tested.values()][1:-1], scope)

    def _function(self, node: Node, scope: Scope) -> None:
        name, *rest = node.named_children
        called = re.escape(self.script.text(name))
        if re.search(rf"{called}\s*\|\s*{called}\s*&", self.script.text(node)):
            scope.findings.destroys("Starts processes without end")
        is_running = was_called = False

        def run(arguments: Sequence[str] | None, stdin: str | None, caller: Scope) -> None:
            nonlocal is_running, was_called
            if is_running:
                return
            is_running = was_called = True
            outer = caller.arguments()
            caller.set_arguments(arguments)
            try:
                # A `return` may cut it short anywhere.
                with branch(caller):
                    self._sequence(rest, stdin, caller)
            finally:
                is_running, caller.status = False, None
                caller.set_arguments(outer)

        scope.functions[self.script.text(name)] = run
        if not scope.findings.script:
            # It may be called in a way that the walk does not follow.
            self.shell.defer(lambda: None if was_called else run(None, UNKNOWN, scope.child()), scope)

    def _comment(self, node: Node) -> None:
        before = self.script.source[max(node.start_byte - 2, 0) : node.start_byte]
        if before and (before[-1:] not in b" \t\n;&|(" or _ESCAPED_BLANK.fullmatch(before)):
            raise Unreadable
