"""From an agent's `Action` to the `Call` that the gate rules on. All of it reads files, so run it in a thread."""

import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from observer.approvals import authority, describe, judge, offers
from observer.approvals.rules import UserRule, restriction
from observer.checkpoints.work import Work
from observer.losses.disk import Files
from observer.model.calls import Action, Call
from observer.risk import PathContext
from observer.system.paths import PACKAGE, Paths, claude_folder
from relay.protocol.base import GateLevel

log = logging.getLogger(__name__)


def path_context(paths: Paths) -> PathContext:
    settings = [claude_folder() / name for name in ("settings.json", "settings.local.json")]
    # With this password, a command could answer OpenCode's prompts itself.
    service = (
        Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        / "opencode"
        / "service.json"
    )
    guarded = [paths.state, paths.config, PACKAGE / "hooks", *settings, service]
    protected = tuple({str(form) for path in guarded for form in (path, path.resolve())})
    return PathContext(cwd="/", home=str(Path.home()), protected=protected, temp=tempfile.gettempdir())


def assess(action: Action, context: PathContext, rules: Sequence[UserRule], work: Work | None) -> Call:
    """Without `work` the call has already run, and is rated by its text. A failure makes the call denied."""
    try:
        call = describe.describe(action, context, Files() if work else None)
        context = replace(context, cwd=action.cwd or context.cwd)
        if call.kind == "edit":
            inside = os.path.realpath(context.project) + os.sep
            call.edits_project = all(
                os.path.realpath(touch.path).startswith(inside) for touch in call.touches
            )
        rule = restriction(rules, call, context.cwd)
        if call.ask:
            allowing = next((each for each in rules if each.allows_ask(call.ask, context.project)), None)
            if allowing and not rule:
                call.allowed_by, call.lifted_to = f"the rule: {allowing.describe()}", "read-only"
            call.offer = offers.for_ask(call.ask, context.project)
        elif work and not call.problem:
            judge.judge(call, context, [] if rule else rules, work)
        if work and call.rating.level == "read-only":
            call.outside = authority.first_outside(call, context.project)
        if rule:
            call.rule = call.offer = call.passed = None
            call.user_rule = ("deny" if rule.action == "deny" else "wait", rule.describe())
            call.rating = replace(call.rating, reason=f"Your rule: {rule.describe()}. {call.rating.reason}")
    except Exception as error:
        log.exception("could not assess a %s call", action.tool)
        return describe.unreadable(action, f"Pulse failed with {type(error).__name__}")
    return call


def is_gated(call: Call, level: GateLevel) -> bool:
    risk = call.lifted_to or call.rating.level
    return (level == "all" and risk != "read-only") or (level == "risky" and risk == "destructive")
