"""Reads a pull request through GitHub's `gh`, with the user's own login."""

import asyncio
import shutil
from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from relay.protocol.errors import PulseError

GH_SECONDS = 60
TRIES = 3


class PullRequest(BaseModel):
    """The fields are named as `gh` names them."""

    title: str
    body: str
    url: str
    baseRefName: str
    headRefName: str
    headRefOid: str


def find_gh(environment: Mapping[str, str]) -> str:
    if program := shutil.which("gh", path=environment.get("PATH", "")):
        return program
    raise PulseError("not_found", "Reading a pull request needs GitHub's `gh`, and there is none on PATH")


async def _run(arguments: list[str], cwd: str, environment: Mapping[str, str]) -> bytes:
    program, name = await asyncio.to_thread(find_gh, environment), f"`gh {' '.join(arguments[:3])}`"
    # These two would put colours into its JSON.
    plain = {
        key: value for key, value in environment.items() if key not in ("GH_FORCE_TTY", "CLICOLOR_FORCE")
    }
    try:
        process = await asyncio.create_subprocess_exec(
            program,
            *arguments,
            cwd=cwd,
            env=plain,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise PulseError("failed", f"Cannot run {name} in {cwd}: {error.strerror}") from None
    try:
        output, said = await asyncio.wait_for(process.communicate(), GH_SECONDS)
    except TimeoutError:
        raise PulseError("failed", f"{name} took more than {GH_SECONDS} seconds") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise PulseError("failed", f"{name} failed: {said.decode(errors='replace').strip()[-500:]}")
    return output


async def read(number: int, cwd: str, environment: Mapping[str, str]) -> tuple[PullRequest, str]:
    """With its diff. `gh` does not say which commit a diff is of, so the head must be the same before and after."""

    async def view() -> PullRequest:
        fields = ",".join(PullRequest.model_fields)
        try:
            return PullRequest.model_validate_json(
                await _run(["pr", "view", str(number), "--json", fields], cwd, environment)
            )
        except ValidationError:
            raise PulseError("failed", f"Pulse cannot read what `gh pr view {number}` printed") from None

    found = await view()
    for _ in range(TRIES):
        diff = await _run(["pr", "diff", str(number), "--color", "never"], cwd, environment)
        before, found = found, await view()
        if found.headRefOid == before.headRefOid:
            return found, diff.decode(errors="replace")
    raise PulseError("conflict", f"Pull request {number} keeps getting new commits. Try again in a moment")
