"""Chains, branches and loops: which statements may run, and what is still known after them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase

from tree_sitter import Node

from observer.risk import conditions, environment, paths
from observer.risk.call import Scope
from observer.risk.effects import Transfer
from observer.risk.expansion import Expander
from observer.risk.syntax import Script
from observer.risk.words import MANY, UNKNOWN

MAX_LOOP_VALUES = 12
"""A `for` loop over this many words or fewer is followed once for each."""
MAX_LOOP_FILES = 60
"""So is a loop that changes files, over a glob with this many matches."""

_ASSIGNED = re.compile(r"(\w+)\+?=")
_CHANGES_FILES = re.compile(r"\b(?:rm|mv|cp|ln)\b|(?<![2&])>(?!&| ?/dev/)")
_IS_TEST = re.compile(r"[\[!]|(?:test|grep|false|ls|which|command|diff|cmp)\b")

Visit = Callable[[Node, str | None, Scope, Sequence[Node]], str]
VisitAll = Callable[[Sequence[Node], str | None, Scope], str]


@contextmanager
def _forgetting(scope: Scope) -> Iterator[None]:
    """What a statement sets is not known after it, if it may not have run."""
    before, has_exited = dict(scope.variables), scope.has_exited
    try:
        yield
    finally:
        scope.has_exited = has_exited
        scope.variables = {
            name: value if before.get(name) == value else UNKNOWN for name, value in scope.variables.items()
        }


@contextmanager
def branch(scope: Scope) -> Iterator[None]:
    """For statements that are as likely to be left out as to run."""
    findings, cwd = scope.findings, scope.cwd
    findings.branches += 1
    try:
        with _forgetting(scope):
            yield
    finally:
        findings.branches -= 1
        findings.has_unsure_folder |= scope.cwd != cwd
        scope.cwd = scope.cwd if findings.missing is None else cwd


def _named(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.is_named]


def _split_clause(node: Node) -> tuple[list[Node], list[Node]]:
    """The condition and the body of an `if`, `elif` or `else`."""
    own = [child for child in node.children if child.type not in ("elif_clause", "else_clause")]
    then = next((at for at, child in enumerate(own) if child.type == "then"), 0)
    return _named(own[:then]), _named(own[then:])


class ControlFlow:
    def __init__(self, script: Script, expander: Expander, visit: Visit, visit_all: VisitAll) -> None:
        self._script, self._expander = script, expander
        self._visit, self._visit_all = visit, visit_all

    def chain(self, node: Node, stdin: str | None, scope: Scope, redirects: Sequence[Node]) -> str:
        # A chain nests to the left, and a long chain is not a deep one.
        links: list[tuple[bool, Node]] = []
        while node.type == "list":
            is_fallback = any(child.type == "||" for child in node.children)
            node, *rest = node.named_children
            links += [(is_fallback, link) for link in reversed(rest)]
        output = self._visit(node, stdin, scope, ())
        with ExitStack() as unsure:
            for is_fallback, link in reversed(links):
                if link.type == "comment":
                    output += self._visit(link, stdin, scope.child(), ())
                    continue
                if (before := conditions.status(scope)) is is_fallback:
                    continue
                if before is None:
                    if is_fallback:
                        unsure.close()
                    elif _IS_TEST.match(self._script.text(node)):
                        unsure.enter_context(branch(scope))
                    unsure.enter_context(branch(scope) if is_fallback else _forgetting(scope))
                # Only a test that starts the chain says for sure why its second link runs.
                with conditions.knowing(
                    scope, scope.probe if link is links[-1][1] else None, not is_fallback
                ):
                    # The parser hangs the last command's redirects on the whole chain.
                    output += self._visit(link, stdin, scope, redirects if link is links[0][1] else ())
                if before is None and scope.status is not is_fallback:
                    scope.status = None
                if is_fallback:
                    unsure.close()
                node = link
        scope.probe = None
        return output

    def choose(self, node: Node, stdin: str | None, scope: Scope) -> None:
        clauses = [node, *(each for each in node.children if each.type in ("elif_clause", "else_clause"))]
        with ExitStack() as unsure:
            for condition, body in map(_split_clause, clauses):
                self._visit_all(condition, stdin, scope)
                status = conditions.status(scope) if condition else True
                if status:
                    self._visit_all(body, stdin, scope)
                    break
                if status is None:
                    cwd, probe = scope.cwd, scope.probe
                    with branch(scope), conditions.knowing(scope, probe, True):
                        self._visit_all(body, stdin, scope)
                    scope.cwd = cwd if clauses[1:] else scope.cwd
                    unsure.enter_context(branch(scope))
                    unsure.enter_context(conditions.knowing(scope, probe, False))
        scope.status = scope.probe = None

    def select(self, node: Node, stdin: str | None, scope: Scope) -> None:
        subject, *items = node.named_children
        value = self._expander.one(subject, scope)
        scope.findings.touches(scope.resolve(value))
        is_decided = (
            conditions.may_skip(scope)
            and conditions.is_decided(value)
            and ";&" not in self._script.text(node)
        )
        for item in (item for item in items if item.type == "case_item"):
            labels = item.children_by_field_name("value")
            patterns = [self._expander.one(label, scope) for label in labels]
            body = [child for child in item.named_children if child not in labels]
            is_decided &= not any(UNKNOWN in pattern or "(" in pattern for pattern in patterns)
            if not is_decided:
                with branch(scope):
                    self._visit_all(body, stdin, scope)
            elif any(fnmatchcase(value, each) for pattern in patterns for each in pattern.split("|")):
                self._visit_all(body, stdin, scope)
                break
        scope.status = None

    def loop(self, node: Node, stdin: str | None, scope: Scope) -> None:
        *header, body = node.named_children
        self._visit_all(header, stdin, scope)
        if node.children[0].type != "while" or conditions.status(scope) is not False:
            self._repeat(body, stdin, scope)

    def _repeat(self, body: Node, stdin: str | None, scope: Scope) -> None:
        """One visit stands for every round, so what the body sets is unknown from its start."""
        text = self._script.text(body)
        scope.variables |= dict.fromkeys(_ASSIGNED.findall(text), UNKNOWN)
        if "shift" in text:
            scope.set_arguments(None)
        with branch(scope):
            self._visit(body, stdin, scope, ())
        scope.status = None

    def for_each(self, node: Node, stdin: str | None, scope: Scope) -> None:
        name, body = self._script.text(node.named_children[0]), node.named_children[-1]
        values = self._expander.arguments(node.children_by_field_name("value"), scope)
        for value in values:
            scope.findings.touches(scope.resolve(value))
        environment.check(name, UNKNOWN, scope)
        if not 0 < len(values) <= MAX_LOOP_VALUES:
            values = [MANY]
        elif _CHANGES_FILES.search(self._script.text(body)):
            values = _matches(values, scope)
        for value in values:
            scope.variables[name] = value
            if paths.is_literal(value):
                with branch(scope):
                    self._visit(body, stdin, scope, ())
            else:
                self._repeat(body, stdin, scope)
        scope.variables[name], scope.status = UNKNOWN, None


def _matches(values: list[str], scope: Scope) -> list[str]:
    """With real names, `mv "$f" "${f%.txt}.md"` shows which files it would replace."""
    findings, found = scope.findings, []
    if any(isinstance(s.effect, Transfer) for s in findings.steps):
        return values
    for value in values:
        path = scope.locate(value)
        is_glob = "*" in value and UNKNOWN not in path and ".." not in value
        matches = scope.glob(path) if is_glob else []
        found += [each.removeprefix(path.removesuffix(value)) for each in matches] or [value]
    return found if len(found) <= MAX_LOOP_FILES else values
