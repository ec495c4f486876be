"""Commands that take a session's changes back, and put them back again."""

import contextlib
import os
import time
from dataclasses import dataclass, field, replace
from functools import partial

from observer.checkpoints import repository, review, targets, undo
from observer.checkpoints.log import Row, Undo, Write
from observer.checkpoints.objects import is_folder
from observer.checkpoints.project import is_within
from observer.checkpoints.tracker import Checkpoints
from observer.checkpoints.vault import cause_of
from observer.commands.dispatch import Deferred, Sender
from observer.journal.store import Store
from observer.model.session import Session
from observer.system.text import content_hash, count_of
from relay.protocol import commands, files
from relay.protocol.errors import PulseError

LISTED = 500
NAMED = 5
TOLD = 30


@dataclass
class _Proposal:
    record: Undo
    plan: undo.Plan
    uncertain: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _names(paths: list[str], root: str, limit: int = NAMED) -> str:
    names = [review.shown(path.removeprefix(f"{root}/")) for path in paths[:limit]]
    return ", ".join(names) + f" and {len(paths) - limit:,} more" * (len(paths) > limit)


def _files(writes: list[Write]) -> list[Write]:
    """Folders are worth naming only if nothing else changes."""
    return [
        each for each in writes if any(version and not is_folder(version) for version in each[1:])
    ] or writes


def _turns_in_words(turns: list[int]) -> str:
    return (
        f"turn {turns[0]}" if len(turns) == 1 else f"turns {', '.join(map(str, turns[:-1]))} and {turns[-1]}"
    )


class UndoCommands:
    def __init__(self, store: Store, checkpoints: Checkpoints) -> None:
        self._store = store
        self._checkpoints = checkpoints
        self._vault = checkpoints.vault

    async def plan(self, command: commands.PlanUndo, _: Sender) -> files.UndoPlan:
        return await self._run(command, None, "")

    def undo(self, command: commands.Undo, sender: Sender) -> Deferred:
        return Deferred(partial(self._run, command, command.confirm, sender.name))

    def _require_rest(self, roots: set[str]) -> None:
        for each in self._store.live():
            folders = filter(None, (each.view.checkpoints.root, each.view.cwd))
            is_near = any(is_within(folder, root) for folder in folders for root in roots)
            is_near |= targets.overlap([*roots], [*self._checkpoints.roots_of(each)])
            if is_near and (each.lifecycle.is_busy or each.view.state in ("working", "stopping")):
                name = each.view.title or each.id[:8]
                raise PulseError(
                    "conflict", f"An agent is working in this folder ({name}). Wait for it, or stop it first"
                )

    async def _run(self, command: commands.UndoCommand, confirm: str | None, by: str) -> files.UndoPlan:
        session, vault, checkpoints = self._store.get(command.session), self._vault, self._checkpoints
        if (root := await checkpoints.root_of(session)) is None:
            raise PulseError(
                "conflict", session.view.checkpoints.problem or "This session has no checkpoints"
            )
        await checkpoints.await_endings(5)
        roots = {root, *(each.root for each in await vault.run(partial(vault.log.turns, session.id)))}
        async with contextlib.AsyncExitStack() as locks:
            for each in sorted(roots):
                await locks.enter_async_context(checkpoints.lock(each))
                await checkpoints.checkpoint_locked(each)
            self._require_rest(roots)
            propose = (
                self._propose_redo
                if command.redo
                else partial(
                    self._propose_undo, command, session.private.turns, session.private.untracked_turns
                )
            )

            def run() -> tuple[_Proposal, files.UndoPlan]:
                with vault.undoing:
                    vault.recover()
                    answer = self._describe(proposal := propose(session.id, root), root)
                    if answer.confirm and answer.confirm == confirm:
                        self._write(proposal)
                        answer.done = True
                return proposal, answer

            proposal, answer = await vault.run(run)
            if answer.done:
                if proposal.plan.writes:
                    self._announce(session, command, proposal, by)
                for each in roots:
                    await checkpoints.checkpoint_locked(each, by_pulse=True)
                await checkpoints.recount(session)
        return answer

    def _choose(
        self, command: commands.UndoCommand, rows: list[Row], last: int
    ) -> tuple[list[Row], list[int]]:
        standing = [row for row in rows if not row.undone_at]
        if command.turn and command.turn > last:
            raise PulseError("not_found", f"This session has no turn {command.turn}. Its last is {last}")
        if command.path is not None:
            in_scope = [row for row in standing if command.turn in (None, row.turn) or command.later_turns]
            changes, names = review.net(self._vault.objects, in_scope), {command.path}
            for one in (each for each in changes if review.shown(each.path) == command.path):
                pair = review.with_rename_source(self._vault.objects, changes, one)
                names = {review.shown(each.path) for each in pair}
            standing = [row for row in standing if review.shown(row.path) in names]
            if not standing:
                raise PulseError("not_found", f"This session has no change to {command.path} left to undo")
        turn = command.turn
        if turn is None and command.path is None:
            undone = review.undone_turns(rows)
            turn = next((number for number in range(last, 0, -1) if number not in undone), 0)
            turn = (
                max(undone, default=turn)
                if command.include_uncertain and any(r.turn > turn for r in standing)
                else turn
            )
        chosen = [
            row
            for row in standing
            if turn is None or row.turn == turn or (command.later_turns and row.turn > turn)
        ]
        if not undo.steps_of(chosen):
            left = [row.turn for row in review.undoable(rows) if row.turn != turn]
            what = (
                f"Turn {turn} has no change left to undo"
                if turn
                else "This session has no change left to undo"
            )
            raise PulseError(
                "conflict", what + f". The last turn that has is {max(left, default=0)}" * bool(left)
            )
        return chosen, sorted({row.turn for row in chosen})

    def _propose_undo(
        self, command: commands.UndoCommand, last: int, untracked: list[int], session_id: str, root: str
    ) -> _Proposal:
        vault = self._vault
        rows, turns = self._choose(command, vault.log.changes(session_id), last)
        # A file is taken back whole or not at all, since half of its history may not apply alone.
        doubtful = set() if command.include_uncertain else {row.path for row in rows if not row.certain}
        own = [row for row in rows if row.path not in doubtful]
        plan = undo.plan(vault.objects, undo.steps_of(own))
        record = Undo(
            0,
            session_id,
            "undoing",
            [r.id for r in own if r.path not in plan.unsaved],
            turns,
            plan.writes,
            plan.writes,
        )
        uncertain = [
            each.path for each in review.net(vault.objects, [row for row in rows if row.path in doubtful])
        ]
        first, end = command.turn or turns[0], last if command.later_turns else turns[-1]
        gaps = [
            f"A checkpoint failed during turn {turn}, so some of its changes may be missing here, and will stay."
            for turn in untracked
            if first <= turn <= end
        ]
        notes = [*gaps, *self._beyond_files(session_id, turns)]
        return _Proposal(record, plan, uncertain, notes * (command.path is None))

    def _beyond_files(self, session_id: str, numbers: list[int]) -> list[str]:
        log, notes = self._vault.log, []
        turns = [each for each in log.turns(session_id) if numbers[0] <= each.number <= numbers[-1]]
        for root in dict.fromkeys(each.root for each in turns):
            own = [each for each in turns if each.root == root]
            if own[0].head != repository.head(root):
                made = repository.commits(root, own)
                what = (
                    f"The {count_of(len(made), 'commit')} that it made will stay"
                    if made
                    else "HEAD has moved, and stays where it is"
                )
                began = (
                    f"began at commit {own[0].head[:10]}" if own[0].head else "began before the first commit"
                )
                notes.append(f"{what}. Turn {own[0].number} {began}.")
        effects = log.effects(session_id, range(numbers[0], numbers[-1] + 1))
        notes += [f"This cannot be reversed: {summary}" for summary in effects[:NAMED]]
        return notes + [f"Nor can {count_of(len(effects) - NAMED, 'more call')}."] * (len(effects) > NAMED)

    def _propose_redo(self, session_id: str, root: str) -> _Proposal:
        for last in self._vault.log.undos(session_id)[-1:]:
            plan = undo.plan(
                self._vault.objects, {path: [(before, after)] for path, before, after in last.writes}
            )
            return _Proposal(replace(last, status="redoing", in_progress=plan.writes), plan)
        raise PulseError("conflict", "This session has no undo to reverse")

    def _describe(self, proposal: _Proposal, root: str) -> files.UndoPlan:
        plan, notes, listed = proposal.plan, list(proposal.notes), _files(proposal.plan.writes)
        if plan.conflicts and not os.path.isdir(root):
            raise PulseError("conflict", f"The session's folder is gone: {review.shown(root)}")
        if plan.unsaved:
            notes.append(
                f"Pulse has no copy of these as they were, so it leaves them: {_names(sorted(plan.unsaved), root)}."
            )
        if plan.left:
            notes.append(
                f"These folders stay, since they hold other things: {_names(sorted(plan.left), root)}."
            )
        # Somebody has done it by hand. It still counts, so that the next one goes a step further.
        is_done = not any((plan.writes, plan.conflicts, plan.unsaved, plan.left, proposal.uncertain))
        notes += ["The files are already as this would leave them."] * is_done
        return files.UndoPlan(
            root=review.shown(root),
            turns=proposal.record.turns,
            files=[
                files.Restore(
                    path=review.shown(path),
                    action="revert" if now and target else "restore" if target else "delete",
                )
                for path, now, target in listed[:LISTED]
            ],
            count=len(listed),
            conflicts=list(map(review.shown, sorted(set(plan.conflicts))[:LISTED])),
            uncertain=list(map(review.shown, proposal.uncertain[:LISTED])),
            notes=notes,
            confirm=content_hash(plan.writes) if is_done or (plan.writes and not plan.conflicts) else None,
        )

    def _write(self, proposal: _Proposal) -> None:
        vault, is_undo = self._vault, proposal.record.status == "undoing"
        record = replace(proposal.record, id=vault.log.begin_undo(proposal.record))
        try:
            undo.write(vault.objects, record.in_progress)
            vault.log.end_undo(record, time.time() if is_undo else None)
        except (OSError, PulseError) as error:
            vault.recover()
            raise PulseError("failed", f"Nothing was changed. {cause_of(error)}") from error

    def _announce(
        self, session: Session, command: commands.UndoCommand, proposal: _Proposal, by: str
    ) -> None:
        root, paths = session.view.checkpoints.root or "", [each[0] for each in _files(proposal.plan.writes)]
        turns = _turns_in_words(proposal.record.turns)
        told = (
            "brought back the changes of yours that they had undone"
            if command.redo
            else "undone changes that you made"
        )
        with self._store.best_effort():
            session.notice(
                f"{'Redone' if command.redo else 'Undone'} by {by}, from {turns}: {_names(paths, root)}"
            )
            session.private.notes = [
                *session.private.notes[-9:],
                f"Through Pulse, the user has {told} earlier in this conversation. These files have changed on disk, "
                f"so read them again before you rely on them: {_names(paths, root, TOLD)}. Commits are as they were.",
            ]
