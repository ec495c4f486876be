"""Commands that show what a session has changed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from observer.checkpoints import repository, review
from observer.checkpoints.objects import ABSENT, Version, is_saved, oid_of
from observer.checkpoints.review import NetChange
from observer.checkpoints.tracker import Checkpoints
from observer.commands.dispatch import Sender
from observer.commands.file_access import IgnoreRules, OwnFiles
from observer.commands.recent_diffs import RecentDiffs
from observer.journal.history import MAX_FILES
from observer.journal.store import Store
from observer.model.session import Session
from observer.system.tasks import run_query
from relay.protocol import commands, files, results
from relay.protocol.errors import PulseError

T = TypeVar("T")

PAGE = 500
# Each page costs the whole comparison, so a client on this machine gets fewer and longer ones.
LOCAL_PAGE = 5000
MAX_PATCH = 2_000_000
MAX_PATCHED_FILES = 2000


@dataclass(frozen=True)
class Compared:
    root: str
    changes: list[NetChange]
    branch: str | None = None

    def find(self, path: str) -> NetChange | None:
        return next((each for each in self.changes if review.shown(each.path) == path), None)


def _heat(touched: list[results.FileHeat], changes: list[NetChange]) -> list[results.FileHeat]:
    # A file whose edits came to nothing has only been looked at.
    heat = {each.path: each.model_copy(update={"operation": "read"}) for each in touched}
    for change in changes:
        touch = change.touch
        count = max(change.count, known.count if (known := heat.get(touch.path)) else 0)
        heat[touch.path] = results.FileHeat(**dict(touch), count=count, last_at=change.last_at)
    return sorted(heat.values(), key=lambda each: -each.last_at)[:MAX_FILES]


class ChangeCommands:
    def __init__(self, store: Store, checkpoints: Checkpoints, diffs: RecentDiffs, own: OwnFiles) -> None:
        self._diffs, self._own = diffs, own
        self._store = store
        self._checkpoints = checkpoints
        self._vault = checkpoints.vault

    async def _time_of(self, session: Session, seq: int | None) -> float:
        if seq is None or seq >= session.view.last_seq:
            return math.inf
        return await run_query(self._store.history.time_of, session.id, seq)

    def _by_todays_rules(self, root: str, changes: list[NetChange]) -> list[NetChange]:
        """A file may have come to be ignored since it changed. It blocks."""
        inside = (each.path for each in changes if each.path.startswith(f"{root}/"))
        ignored = IgnoreRules(root, self._vault.objects).ignored(inside)
        return [replace(each, ignored=True) if each.path in ignored else each for each in changes]

    async def _compare(self, command: commands.Comparison, then: Callable[[Compared], T]) -> T:
        """`then` runs in a thread, while the versions that it is given are sure to be kept."""
        session, vault = self._store.get(command.session), self._vault
        if (command.turn is not None) + (command.seq is not None) + command.branch > 1:
            raise PulseError("invalid", "Ask for a turn, a moment or the default branch, not for several")
        if command.turn and command.turn > session.private.turns:
            raise PulseError(
                "not_found", f"This session has no turn {command.turn}. Its last is {session.private.turns}"
            )
        root = await self._checkpoints.root_of(session)
        if root is None:
            raise PulseError(
                "conflict", session.view.checkpoints.problem or "This session has no checkpoints"
            )
        if command.branch:
            async with self._checkpoints.lock(root):
                await self._checkpoints.checkpoint_locked(root, reread_rules=True)

                def against_branch() -> T:
                    branch, changes = review.against_branch(vault.objects, vault.project(root))
                    return then(Compared(root, self._by_todays_rules(root, changes), branch))

                return await vault.run(against_branch)
        await self._checkpoints.settle(session)
        until = await self._time_of(session, command.seq)

        def compare() -> T:
            rows = review.select(vault.log.changes(session.id), command.turn, until=until)
            return then(Compared(root, self._by_todays_rules(root, review.net(vault.objects, rows))))

        return await vault.run(compare)

    async def changes(self, command: commands.GetChanges, sender: Sender) -> files.Changes:
        vault, end = self._vault, command.offset + (PAGE if sender.device else LOCAL_PAGE)
        problem = self._store.get(command.session).view.checkpoints.problem

        def describe(found: Compared) -> files.Changes:
            if problem and not found.changes:
                raise PulseError("conflict", problem)
            turns = [each for each in vault.log.turns(command.session) if command.turn in (None, each.number)]
            spans = {
                root: [each for each in turns if each.root == root] for root in {each.root for each in turns}
            }
            return files.Changes(
                root=review.shown(found.root),
                files=review.describe(vault.objects, found.changes[command.offset : end]),
                count=len(found.changes),
                next=end if end < len(found.changes) else None,
                branch=found.branch,
                commits=[
                    each
                    for root in spans
                    if not command.offset
                    for each in repository.commits(root, spans[root])
                ],
            )

        return await self._compare(command, describe)

    async def diff(self, command: commands.GetDiff, sender: Sender) -> results.Diff:
        session, vault, path = self._store.get(command.session), self._vault, command.path

        def patch(found: Compared) -> str:
            chosen = [each for each in found.changes if command.unlock or not each.ignored]
            if path is not None:
                one = found.find(path)
                if one and one not in chosen:
                    raise PulseError(
                        "forbidden", "Git ignores this file, or it lies outside the project. Unlock it first"
                    )
                chosen = review.with_rename_source(vault.objects, chosen, one) if one else []
            own = self._own.among(each.path for each in chosen[:MAX_PATCHED_FILES])
            text = review.patch(
                vault.objects,
                [each for each in chosen[:MAX_PATCHED_FILES] if each.path not in own],
                found.root,
            )
            is_cut = len(text) > MAX_PATCH or len(chosen) > MAX_PATCHED_FILES
            return f"{text[:MAX_PATCH]}\n\\ Cut here. Ask for one file at a time\n" if is_cut else text

        has_checkpoints = command.branch or (
            session.view.checkpoints.root and session.view.checkpoints.version
        )
        if has_checkpoints:
            text = await self._compare(command, patch)
        else:
            reported = await run_query(self._store.history.edits, session.id, path)
            named = (
                (file.removeprefix(f"{session.view.cwd}/"), hunks)
                for file, hunks in reported
                if not self._own.holds(file)
            )
            text = "".join(f"--- a/{name}\n+++ b/{name}\n{hunks}\n" for name, hunks in named)
        diff = self._diffs.add(session.id, sender.device, self._own.hide_secrets(text), command.unlock)
        return results.Diff(diff=diff, source="git" if has_checkpoints else "session")

    async def saved_file(self, command: commands.ReadFile, path: str) -> tuple[bytes, bool] | None:
        """A side of a comparison, or a file as it was at `seq`, and whether it is ignored. None if it is as on disk."""
        vault, session = self._vault, self._store.get(command.session)

        def read(version: Version, ignored: bool) -> tuple[bytes, bool]:
            if not oid_of(version):
                raise PulseError(
                    "not_found",
                    "It did not exist then" if is_saved(version) else "That version was not saved",
                )
            return vault.objects.read(version), ignored

        def side(found: Compared) -> tuple[bytes, bool]:
            change = found.find(path)
            return read(
                getattr(change, command.side or "after") if change else ABSENT,
                bool(change and change.ignored),
            )

        if command.side:
            return await self._compare(command, side)
        until = await self._time_of(session, command.seq)
        if until == math.inf or (root := session.view.checkpoints.root) is None:
            return None
        await self._checkpoints.checkpoint(root)
        row = await vault.run(lambda: vault.log.next_change(path, until))
        return await vault.run(lambda: read(row.before, row.ignored)) if row else None

    async def net(self, session: Session, after: int = 0, seq: int | None = None) -> list[NetChange] | None:
        """Between two events. None if only the agent's tools can tell what this session changed."""
        await self._checkpoints.settle(session)
        if not session.view.checkpoints.version:
            return None
        since = await run_query(self._store.history.time_of, session.id, after)
        until, vault = await self._time_of(session, seq), self._vault
        return await vault.run(
            lambda: review.net(
                vault.objects, review.select(vault.log.changes(session.id), None, since, until)
            )
        )

    async def moment(self, command: commands.GetMoment, _: Sender) -> results.Moment:
        session = self._store.get(command.session)
        changes = await self.net(session, seq=command.seq)
        last = session.view.last_seq
        found = await run_query(
            self._store.history.moment, session.id, last if command.seq is None else min(command.seq, last)
        )
        if changes is not None:
            found.files = await run_query(_heat, found.files, changes)
        return found
