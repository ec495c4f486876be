"""The shell lines that `make` would run for its goals. Pattern rules are not followed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from observer.risk.words import UNKNOWN

MAX_EXPANSIONS = 2000
MAX_LINE = 20_000

_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*([:?+!]*)=\s*(.*)")
_RULE = re.compile(r"([^\s:#][^:#=]*)::?(?!=)([^;#]*)(?:;(.*))?")
_CONDITIONALS = ("ifeq", "ifneq", "ifdef", "ifndef")
_BUILT_IN = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "c++"}


def _replaced(old: str, new: str, text: str) -> str:
    pattern = re.escape(old).replace("%", "(.*)", 1) if "%" in old else f"(.*){re.escape(old)}"
    new = new if "%" in old else f"%{new}"
    matches = ((word, re.fullmatch(pattern, word)) for word in text.split())
    return " ".join(new.replace("%", match[1], 1) if match else word for word, match in matches)


class Makefile:
    def __init__(self, text: str, cwd: str, given: Mapping[str, str], inherited: Mapping[str, str]) -> None:
        """`given` are set on the command line, and `inherited` in the environment."""
        self._variables = {**_BUILT_IN, "CURDIR": cwd, "PWD": cwd, **inherited, **given}
        self._needs: defaultdict[str, list[str]] = defaultdict(list)
        self._recipes: defaultdict[str, list[str]] = defaultdict(list)
        self._expansions = 0
        targets: list[str] = []
        text = re.sub(r"(?ms)^define\b.*?^endef\b", "", re.sub(r"\\\n\s*", " ", text))
        for line in self._chosen(text.split("\n")):
            if line.startswith("\t"):
                for target in targets:
                    self._recipes[target].append(line)
            elif assignment := _ASSIGNMENT.fullmatch(line.partition("#")[0].strip()):
                if assignment[1] not in given:
                    self._assign(*assignment.groups())
            elif rule := _RULE.match(line):
                for target in (targets := self._expand(rule[1]).split()):
                    self._needs[target] += self._expand(rule[2]).split() if "=" not in rule[2] else []
                    self._recipes[target] += filter(None, [rule[3]])

    def _chosen(self, lines: list[str]) -> Iterator[str]:
        """Leaves out the branches that are not taken. Where only a shell could tell, both stay."""
        # For each open conditional, the outcomes of its branches so far.
        outcomes: list[list[bool | None]] = []
        for line in lines:
            word, _, rest = line.strip().partition(" ")
            if word in _CONDITIONALS:
                outcomes.append([self._decide(word, rest)])
            elif word == "else" and outcomes:
                outcomes[-1].append(self._decide(*rest.partition(" ")[::2]) if rest else True)
            elif word == "endif":
                del outcomes[-1:]
            elif not any(any(each[:-1]) or each[-1] is False for each in outcomes):
                yield line

    def _decide(self, word: str, text: str) -> bool | None:
        if word in ("ifdef", "ifndef"):
            return bool(self._variables.get(text.strip())) == (word == "ifdef")
        # A variable that nothing sets is empty.
        text = self._expand(
            re.sub(r"\$\((\w+)\)", lambda found: found[0] * (found[1] in self._variables), text)
        )
        sides = re.fullmatch(r"\s*\(([^,$*\0]*),\s*([^,$*\0]*)\)\s*", text)
        return (sides[1] == sides[2]) == (word == "ifeq") if sides else None

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        if operator != "?" or name not in self._variables:
            self._variables[name] = f"$(shell {value})" if operator == "!" else value

    def _expand(self, text: str, depth: int = 0) -> str:
        done, at = "", 0
        while (start := text.find("$", at)) >= 0 and len(done) < MAX_LINE:
            end, opener = start + 2, text[start + 1 : start + 2]
            if closer := {"(": ")", "{": "}"}.get(opener):
                while (end := text.find(closer, end) + 1) and text.count(opener, start, end) > text.count(
                    closer, start, end
                ):
                    pass
            inner = text[start + 2 : end - 1] if closer else opener
            self._expansions += 1
            is_lost = not end or depth > 8 or self._expansions > MAX_EXPANSIONS
            done += text[at:start] + (UNKNOWN if is_lost else self._value(inner, depth + 1))
            at = end or len(text)
        return done + text[at:]

    def _value(self, reference: str, depth: int) -> str:
        if reference == "$":
            return "$"
        name, _, argument = self._expand(reference, depth).partition(" ")
        match name, argument.split(",", 2):
            case "shell", _:
                return f"$({argument})"
            case "wildcard", _:
                # It stays a pattern, so that no conditional takes the file to be there.
                return " ".join(word if "*" in word else f"{word}*" for word in argument.split())
            case "strip" | "sort" | "abspath", _:
                return argument
            case "patsubst", [old, new, words]:
                return _replaced(old.strip(), new.strip(), words)
        name, _, change = name.partition(":")
        value = UNKNOWN if argument else self._expand(self._variables.get(name, UNKNOWN), depth)
        old, equals, new = change.partition("=")
        return _replaced(old, new, value) if equals else value

    def lines(self, goals: Sequence[str], exists: Callable[[str], bool]) -> list[str]:
        """A prerequisite that is a file is build output, and its recipe is left out."""
        first = [target for target in self._needs if not target.startswith(".") and "%" not in target][:1]
        goals = goals or self._variables.get(".DEFAULT_GOAL", "").split() or first
        phony, seen = self._needs[".PHONY"], set()
        found: list[str] = []

        def visit(target: str, depth: int) -> None:
            if target in seen or target not in self._recipes or depth > 20:
                return
            seen.add(target)
            for need in self._needs[target]:
                visit(need, depth + 1)
            if target in phony or not exists(target):
                self._variables |= {"@": target, "<": "".join(self._needs[target][:1])}
                found.extend(self._expand(line).lstrip("\t @+-") for line in self._recipes[target])

        for goal in goals:
            visit(goal, 0)
        return ["\n".join(found)] if ".ONESHELL" in self._needs else found
