"""Fan-out: several agents on one repository, each in its own worktree, under one budget."""

import asyncio
import contextlib
import secrets
from dataclasses import replace
from functools import partial

from observer.agents.emergency_stop import EmergencyStop
from observer.checkpoints.tracker import Checkpoints
from observer.commands import folder_use, merging, worktrees
from observer.commands.dispatch import Deferred, Effect, Sender
from observer.commands.sessions import SessionCommands, is_active
from observer.journal.store import Store
from observer.model.private import Worktree
from observer.model.session import Session
from observer.system.text import content_hash, count_of, one_line
from relay.protocol import commands, results
from relay.protocol.errors import PulseError
from relay.protocol.state import Capabilities, Group

LISTED_FILES = 50


def _require_rest(sessions: list[Session]) -> None:
    if any(is_active(session) or session.view.jobs for session in sessions):
        raise PulseError(
            "conflict",
            "A session that would be discarded is still working, or has a background job. Stop it first",
        )


class GroupCommands:
    def __init__(
        self, store: Store, sessions: SessionCommands, emergency_stop: EmergencyStop, checkpoints: Checkpoints
    ) -> None:
        self._checkpoints, self._ending = checkpoints, asyncio.Lock()
        self._store = store
        self._sessions = sessions
        self._stop = emergency_stop

    def _save(self, group: Group) -> Group:
        groups = {each.id: each for each in self._store.preferences.groups} | {group.id: group}
        self._store.prefer(groups=list(groups.values()))
        return group

    def enforce_budgets(self) -> None:
        for group in self._store.preferences.groups:
            members = self._store.members(group.id) if self._store.is_spent(group.id) else []
            if running := [
                each for each in members if each.lifecycle.is_busy and not each.lifecycle.is_stopped
            ]:
                with self._store.best_effort():
                    self._stop.stop(running, "the group's budget", None)

    async def fan(self, command: commands.Fan, sender: Sender) -> Effect:
        folder = await self._sessions.checked_folder(command.cwd, sender.device is not None)
        title = one_line(command.tasks[0].text, 80)
        group = Group(id=secrets.token_hex(3), title=title, cwd=folder, max_budget_usd=command.max_budget_usd)
        return lambda: Deferred(partial(self._start_all, command, group, replace(sender, command_id=None)))

    async def _start_all(self, command: commands.Fan, group: Group, sender: Sender) -> Group:
        """All of the tasks start, or none does."""
        trees = await worktrees.plan(group.cwd, group.id, [task.agent for task in command.tasks])
        starters = [await self._sessions.prepare_task(task, sender) for task in command.tasks]
        async with worktrees.created(trees, group.cwd) as folders:
            with self._store.transaction():
                for start, folder, tree in zip(starters, folders, trees, strict=True):
                    session = self._store.get(start(folder).session)
                    session.private.worktree, session.view.branch, session.view.group = (
                        tree,
                        tree.branch,
                        group.id,
                    )
                    if "max_budget_usd" in session.view.capabilities.locked:
                        session.notice(
                            "This agent does not report its cost as it works, so the group's budget may not count it."
                        )
                    group.sessions.append(session.id)
                return self._save(group)

    async def send(self, command: commands.SendGroup, sender: Sender) -> Effect:
        """A member that cannot take it says so in its own conversation, and the others still get it."""
        members, sender = self._store.members(command.group), replace(sender, command_id=None)
        sends = (
            self._sessions.send(commands.Send(session=each.id, text=command.text), sender) for each in members
        )
        changes = await asyncio.gather(*sends, return_exceptions=True)

        def post() -> Group:
            refusals = []
            for session, change in zip(members, changes, strict=True):
                try:
                    if isinstance(change, BaseException):
                        raise change
                    with self._store.transaction():
                        change()
                except PulseError as error:
                    session.notice(f"The group's message was not sent here: {error.message}", "error")
                    refusals.append(error)
            if refusals and len(refusals) == len(members):
                raise refusals[0]
            return self._store.group(command.group)

        return post

    def stop(self, command: commands.StopGroup, sender: Sender) -> Deferred:
        group, members = self._store.group(command.group), self._store.members(command.group)
        self._stop.stop(members, sender.name, sender.device)

        async def when_stopped() -> Group:
            await self._stop.wait(members)
            return group

        return Deferred(when_stopped, group)

    def set_budget(self, command: commands.BudgetGroup, _: Sender) -> Group:
        return self._save(
            self._store.group(command.group).model_copy(update={"max_budget_usd": command.max_budget_usd})
        )

    def keep(self, command: commands.Keep, _: Sender) -> Deferred:
        members = self._store.members(command.group)
        if command.session not in (None, *(session.id for session in members)):
            raise PulseError("not_found", f"Session {command.session} is not in this group")

        async def one_at_a_time() -> results.Kept:
            async with self._ending:
                return await self._discard_others(command, self._store.members(command.group))

        return Deferred(one_at_a_time)

    async def _require_unused(self, tree: Worktree, closing: list[Session]) -> None:
        for session in await folder_use.sessions_in(self._store, self._checkpoints, tree.path):
            if session not in closing:
                name = one_line(session.view.title or session.agent, 60)
                raise PulseError(
                    "conflict", f"Session {session.id[:8]} ({name}) works in {tree.path}. End it first"
                )

    async def _discard(self, sessions: list[Session], confirm: str | None) -> results.Kept:
        """Removes their worktrees. If that would delete work which `confirm` does not cover, it only lists that."""
        trees = {session: self._tree_of(session) for session in sessions}
        _require_rest(sessions)
        for tree in trees.values():
            await self._require_unused(tree, sessions)
        if program := await folder_use.program_in([tree.path for tree in trees.values()], sessions):
            raise PulseError("conflict", f"{program}. End it first")
        found = {session.id: await worktrees.unsaved(tree) for session, tree in trees.items()}
        unsaved = [
            results.Unsaved(session=session_id, files=files[:LISTED_FILES], count=len(files))
            for session_id, (files, _) in found.items()
            if files
        ]
        # The user's yes covers the files that they were shown, as they were then.
        if unsaved and confirm != content_hash(found):
            return results.Kept(unsaved=unsaved, confirm=content_hash(found), report="Nothing was removed.")
        with self._store.transaction():
            _require_rest(sessions)
            for session in sessions:
                self._sessions.close(session, "its worktree was removed")
        report = [f"Removed {count_of(len(sessions), 'worktree')}."] * bool(sessions)
        for session, tree in trees.items():
            # Removing the one before may have taken minutes.
            await self._require_unused(tree, [])
            branches = await worktrees.remove(tree)
            with self._store.best_effort():
                session.private.worktree, session.view.capabilities = None, Capabilities()
                session.notice("Its worktree was removed, so this session cannot go on.")
            report += [f"The branch {branch} holds commits, so it stays." for branch in branches]
        return results.Kept(unsaved=[], confirm=None, report=" ".join(report))

    async def _discard_others(self, command: commands.Keep, members: list[Session]) -> results.Kept:
        runs = [session for session in members if session.private.worktree]
        kept = await self._discard([each for each in runs if each.id != command.session], command.confirm)
        if kept.unsaved:
            return kept
        with self._store.best_effort():
            for session in members:
                session.view.group = None
            self._store.prefer(
                groups=[each for each in self._store.preferences.groups if each.id != command.group]
            )
        for session in (each for each in runs if each.id == command.session):
            with contextlib.suppress(PulseError):
                # The plan names the cause, if the worktree cannot be read.
                await worktrees.name_detached_commits(self._tree_of(session))
            kept.merge = await self._plan(session)
            kept.report = f"{kept.report} Kept run {members.index(session) + 1}. {kept.merge.work}".lstrip()
        return kept

    def remove_worktree(self, command: commands.RemoveWorktree, _: Sender) -> Deferred:
        session = self._store.get(command.session)
        if session.view.group:
            raise PulseError("conflict", "This session belongs to a group. Keep one of its results, or none")

        async def one_at_a_time() -> results.Kept:
            async with self._ending:
                return await self._discard([session], command.confirm)

        return Deferred(one_at_a_time)

    def _tree_of(self, session: Session) -> Worktree:
        if session.private.worktree is None:
            raise PulseError("not_found", "Pulse made no worktree for this session, or has removed it")
        return session.private.worktree

    async def _plan(self, session: Session) -> results.MergePlan:
        tree, obstacle = self._tree_of(session), ""
        for folder in (tree.repository, tree.path):
            if any(map(is_active, await folder_use.sessions_in(self._store, self._checkpoints, folder))):
                obstacle = f"An agent is working in {folder}"
        return await merging.plan(tree, obstacle)

    async def plan_merge(self, command: commands.PlanMerge, _: Sender) -> results.MergePlan:
        return await self._plan(self._store.get(command.session))

    def merge(self, command: commands.Merge, _: Sender) -> Deferred:
        session = self._store.get(command.session)

        async def merge_if_unchanged() -> results.MergePlan:
            async with self._ending:
                plan = await self._plan(session)
                if plan.into is None or plan.confirm != command.confirm:
                    return plan
                await merging.merge(
                    self._tree_of(session), plan.into, session.view.title or "Work by an agent"
                )
            with self._store.best_effort():
                session.notice(f"This result was merged into {plan.into}.")
            return plan.model_copy(
                update={"state": "merged", "reason": f"Merged into {plan.into}.", "confirm": None}
            )

        return Deferred(merge_if_unchanged)
