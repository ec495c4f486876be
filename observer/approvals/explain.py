"""The gate's judgement of a command outside any session, for `pulse explain`."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from observer.approvals.assess import assess, is_gated, path_context
from observer.approvals.rules import UserRule
from observer.checkpoints.project import is_within
from observer.checkpoints.work import Record, Work
from observer.losses.disk import Deadline
from observer.losses.git import Repository
from observer.losses.places import Places
from observer.model.calls import Action, Call
from observer.risk import PathContext
from observer.system.paths import Paths
from relay.protocol.base import GateLevel


def _new_session(context: PathContext) -> Record:
    """What a session that began here now would have: a checkpoint, and no work of its own."""
    if (root := Places(context).root) is None:
        return Record()
    ignored: list[str] = []
    if os.path.lexists(f"{root}/.git"):
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = Repository(root, Deadline()).line(*listing).split("\0")[:-1]
    return Record(
        root, lambda path: not is_within(path, root) or any(is_within(path, f"{root}/{n}") for n in ignored)
    )


async def assess_alone(command: str, context: PathContext, rules: Sequence[UserRule]) -> Call:
    async def fetch(_: bool) -> Record:
        return _new_session(context)

    action = Action(id="explain", tool="Bash", input={"command": command}, command=command)
    return await asyncio.to_thread(assess, action, context, rules, Work(fetch))


def explain_command(
    command: str, cwd: str, level: GateLevel, paths: Paths, rules: Sequence[UserRule]
) -> dict[str, Any]:
    call = asyncio.run(assess_alone(command, replace(path_context(paths), cwd=cwd, project=cwd), rules))
    action, rule = call.user_rule or ("", "")
    outcome = "held" if action or is_gated(call, level) else "passes"
    lifted = call.passed.by if call.passed and call.lifted_to else ""
    return {
        "outcome": "denied" if call.problem or action == "deny" else outcome,
        "level": level,
        "risk": call.rating.level,
        "reason": call.problem or call.rating.reason,
        "stakes": [stake.model_dump() for stake in call.stakes],
        "rule": f"the rule: {rule}" if rule else lifted,
    }
