"""Runs git in a user's repository, to change it or only to look."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from relay.protocol.errors import PulseError

GIT_SECONDS = 20
# For what writes a working tree, which may fetch large files and run hooks.
CHECKOUT_SECONDS = 300

_LOOKING = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    "log.showSignature": "false",
    "protocol.allow": "never",
}
# What stands in for each program that a filter or a merge driver names. A merge that needs one counts as a conflict.
_STAND_INS = {"clean": "", "smudge": "", "process": "", "required": "false", "driver": "false"}
FINDS_PROGRAMS = ("config", "-z", "--name-only", "--get-regexp", r"^(filter|merge)\..*\.")


def stand_ins(names: Iterable[str]) -> dict[str, str]:
    """For the settings that `FINDS_PROGRAMS` lists."""
    return {name: _STAND_INS[last] for name in names if (last := name.rpartition(".")[2]) in _STAND_INS}


@dataclass(frozen=True)
class Git:
    cwd: str
    settings: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)

    def with_variables(self, **more: str) -> "Git":
        return replace(self, variables={**self.variables, **more})

    def _environment(self) -> dict[str, str]:
        """The observer may have been started by a git hook, whose variables name another repository."""
        kept = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_SSH")
        found = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(kept)}
        for number, (key, value) in enumerate(self.settings.items()):
            found |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return {
            **found,
            "GIT_CONFIG_COUNT": str(len(self.settings)),
            "GIT_TERMINAL_PROMPT": "0",
            **self.variables,
        }

    async def run(self, *arguments: str, seconds: float = GIT_SECONDS, good: tuple[int, ...] = (0,)) -> str:
        """Its output without the last newline. Raises with git's own words."""
        try:
            process = await asyncio.create_subprocess_exec(
                "git",
                *arguments,
                cwd=self.cwd,
                env=self._environment(),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
            )
        except (OSError, ValueError) as error:
            raise PulseError("failed", f"Cannot run git in {self.cwd}: {error}") from None
        try:
            output, said = await asyncio.wait_for(process.communicate(), seconds)
        except TimeoutError:
            raise PulseError(
                "failed", f"git {arguments[0]} took more than {seconds:g} seconds in {self.cwd}"
            ) from None
        finally:
            if process.returncode is None:
                # On this signal, git removes its locks.
                process.terminate()
        if process.returncode not in good:
            words = (said or output).decode(errors="replace").strip()[-500:]
            raise PulseError("failed", f"git {arguments[0]} failed in {self.cwd}: {words}")
        return output.decode(errors="backslashreplace").removesuffix("\n")

    async def fields(self, *arguments: str, good: tuple[int, ...] = (0,)) -> list[str]:
        """For a command with `-z`."""
        return (await self.run(*arguments, good=good)).split("\0")[:-1]


async def looking_at(cwd: str) -> Git:
    """It takes no lock, and runs no hook, filter or other program that the repository's config names."""
    git = Git(cwd, _LOOKING, {"GIT_OPTIONAL_LOCKS": "0"})
    return replace(git, settings=_LOOKING | stand_ins(await git.fields(*FINDS_PROGRAMS, good=(0, 1))))
