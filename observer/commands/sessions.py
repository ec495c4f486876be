"""Commands that start, resume, steer, configure and delete sessions."""

import asyncio
import contextlib
import os
import re
import secrets
import uuid
from collections.abc import Callable
from functools import partial

from observer.agents.registry import Agents
from observer.commands import worktrees
from observer.commands.dispatch import Deferred, Effect, Sender
from observer.commands.worktrees import origin_of
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model import tool_names
from observer.model.inbox import InboxMessage
from observer.model.session import Session
from observer.model.task import UNFINISHED, dismiss, is_unfinished, note_request
from observer.system.tasks import Tasks
from observer.system.uploads import Uploads
from observer.workers.manager import Workers
from relay.protocol import commands, results, state
from relay.protocol.errors import PulseError

# Past this, a delete is answered while its disk is still being freed.
FREE_SECONDS = 15
MAX_PLACES = 200
MAX_RUN_PLACES = 50
_SLASH_COMMAND = re.compile(r"\s*(/[\w:-]{1,100})(?:\s|$)")


def is_active(session: Session) -> bool:
    return session.view.state in ("working", "waiting", "stopping") or bool(session.open_cards)


def check_command(session: Session, text: str) -> None:
    if session.view.capabilities.message == "note" and (command := _SLASH_COMMAND.match(text)):
        raise PulseError(
            "conflict",
            f"{command[1]} cannot run here, since Pulse cannot type in this session's terminal. "
            "Take the session over first, or run Claude Code in tmux",
        )


def _written_by(sender: Sender, text: str, images: list[str]) -> InboxMessage:
    name = sender.command_id or uuid.uuid4().hex
    return InboxMessage(id=name, sender=sender.name, from_user=True, text=text, images=images)


class SessionCommands:
    def __init__(
        self, store: Store, agents: Agents, workers: Workers, uploads: Uploads, tasks: Tasks
    ) -> None:
        self._tasks = tasks
        self._store = store
        self._agents = agents
        self._workers = workers
        self._uploads = uploads

    async def used_folders(self) -> list[str]:
        """Where an agent has run, or has been trusted. A folder's own hooks run unasked in a headless session."""
        seen = [
            folder
            for s in self._store.listed()
            if not s.view.demo and s.agent not in (self._agents.program.name, self._agents.scripts.name)
            # A run was started from its repository.
            for folder in (origin_of(s.view.cwd), s.view.cwd)
        ]

        def find() -> list[str]:
            trusted = [
                folder for adapter in self._agents.adapters.values() for folder in adapter.trusted_folders()
            ]
            return list(filter(os.path.isdir, dict.fromkeys(seen + trusted)))

        return await asyncio.to_thread(find)

    async def checked_folder(self, given: str, from_device: bool) -> str:
        used, roots = await self.used_folders() if from_device else [], self._store.preferences.folders

        def check() -> str:
            folder = os.path.expanduser(given)
            if "\0" in folder or not os.path.isabs(folder) or not os.path.isdir(folder):
                raise PulseError("not_found", f"There is no folder {given} on this machine")
            folder = os.path.realpath(folder)
            allowed = os.path.join(folder, "").startswith(
                tuple(os.path.join(os.path.realpath(r), "") for r in roots)
            )
            if from_device and not allowed and folder not in map(os.path.realpath, used):
                raise PulseError(
                    "forbidden",
                    f"No agent has been used in {given}. Allow it at the desk: `pulse folders --add`",
                )
            return folder

        return await asyncio.to_thread(check)

    async def message(self, text: str, images: list[str], sender: Sender) -> InboxMessage:
        if not (text.strip() or images):
            raise PulseError("invalid", "The message is empty")
        for upload in images:
            await asyncio.to_thread(self._uploads.find, upload, "image")
        return _written_by(sender, text, images)

    def check_takes(self, session: Session, message: InboxMessage) -> None:
        view = session.view
        if view.group and self._store.is_spent(view.group):
            raise PulseError("conflict", "This session's group has spent its budget. Raise it first")
        if view.capabilities.message is None:
            raise PulseError("conflict", "This session cannot take messages")
        check_command(session, message.text)
        if message.images and not view.capabilities.images:
            raise PulseError("invalid", "This session cannot take images")
        if session.budget_problem:
            raise PulseError("conflict", f"{session.budget_problem} Raise it first")

    def accept(self, session: Session, message: InboxMessage, sender: Sender) -> results.Queued:
        """The user has sent this message, so it lifts an earlier stop. The caller puts it in the inbox."""
        now = self._store.clock()
        sender.check_not_before(self._store.preferences.stopped_all_at, now)
        sender.check_not_before(session.lifecycle.stopped_at, now)
        self.check_takes(session, message)
        session.apply(life.UserActed(sender.sent_at, at_desk=False))
        session.view.helper = session.view.archived = False
        return results.Queued(session=session.id, message=message.id)

    def _post(
        self, session: Session, message: InboxMessage, sender: Sender, hold: bool = False
    ) -> results.Queued:
        queued = self.accept(session, message, sender)
        if not hold:
            note_request(session)
        message.follows = session.private.asked_at
        session.inbox.post(message, hold)
        if hold and session.view.state in ("blocked", "failed"):
            session.inbox.stall(UNFINISHED[session.view.state])
        return queued

    def post_note(self, session: Session, text: str, sender: Sender) -> None:
        """What the user wrote along with an approval."""
        self._post(session, _written_by(sender, text, []), sender)

    async def prepare_task(
        self, task: commands.Task | commands.Start, sender: Sender
    ) -> Callable[[str], results.Queued]:
        """Returns what starts it in a folder, inside a transaction."""
        images, files = (task.images, task.files) if isinstance(task, commands.Start) else ([], [])
        text = await asyncio.to_thread(self._uploads.attach, task.text, files)
        adapter, message = self._agents.for_task(task.agent), await self.message(text, images, sender)
        await asyncio.to_thread(adapter.check_installed, sender.environment or self._workers.environment)

        def start(folder: str) -> results.Queued:
            self._workers.check_room()
            session = self._store.create(str(uuid.uuid4()), adapter.name, folder)
            session.name(task.text, "prompt")
            self._workers.remember_environment(session, sender.environment)
            adapter.open_headless(session)
            session.configure(task.config)
            return self._post(session, message, sender)

        return start

    async def start(self, command: commands.Start, sender: Sender) -> Effect:
        folder = await self.checked_folder(command.cwd, sender.device is not None)
        start = await self.prepare_task(command, sender)
        if not command.worktree:
            return partial(start, folder)
        [tree] = await worktrees.plan(folder, secrets.token_hex(3), [command.agent])

        async def start_in_worktree() -> results.Queued:
            async with worktrees.created([tree], folder) as [inside]:
                with self._store.transaction():
                    queued = start(inside)
                    session = self._store.get(queued.session)
                    session.private.worktree, session.view.branch = tree, tree.branch
                    return queued

        return lambda: Deferred(start_in_worktree)

    async def prepare_wake(self, session: Session) -> Callable[[], None]:
        """Returns what resumes the session, inside a transaction, if no agent runs it."""
        controller = self._agents.controller(session)
        await controller.refresh()
        resume = None
        if not (session.lifecycle.live or controller.is_changing_hands) and session.view.capabilities.message:
            await self.checked_folder(session.view.cwd, from_device=False)
            resume = await controller.prepare_resume()

        def wake() -> None:
            if controller.is_changing_hands:
                raise PulseError("busy", "This session is being handed over. Try again in a moment")
            if not session.lifecycle.live and session.view.capabilities.message:
                if resume is None or not self._store.has(session):
                    raise PulseError("conflict", "The session ended just now. Send it again to resume it")
                self._workers.check_room()
                resume()

        return wake

    async def send(self, command: commands.Send, sender: Sender) -> Callable[[], results.Queued]:
        session = self._store.get(command.session)
        if command.files and command.text.startswith("!") and session.lifecycle.has_terminal:
            raise PulseError(
                "invalid", "A `!` command cannot take a file. Send the file in a message of its own"
            )
        text = await asyncio.to_thread(self._uploads.attach, command.text, command.files)
        message, wake = await self.message(text, command.images, sender), await self.prepare_wake(session)

        def post() -> results.Queued:
            hold = command.after and is_unfinished(session)
            if not hold:
                wake()
            return self._post(session, message, sender, hold)

        return post

    def interrupt(self, command: commands.Interrupt, _: Sender) -> results.Done:
        session = self._store.get(command.session)
        if not session.view.capabilities.interrupt:
            raise PulseError("conflict", "This session cannot be interrupted, only stopped")
        if not session.lifecycle.live or not (
            is_active(session) or session.agent == self._agents.program.name
        ):
            raise PulseError("conflict", "This session is not working on anything")
        if session.lifecycle.origin == "headless" and not session.lifecycle.is_busy:
            session.inbox.fail(session.inbox.waiting(), "The task was interrupted before it began.")
        self._agents.controller(session).interrupt()
        return results.Done()

    def configure(self, command: commands.Configure, _: Sender) -> state.Session:
        session = self._store.get(command.session)
        session.configure(command.config)
        session.view.rules = [rule for rule in session.view.rules if rule.id not in command.remove_rules]
        self._store.after_commit(self._agents.controller(session).wake)
        return session.view

    async def tools(self, command: commands.GetTools, _: Sender) -> results.Tools:
        session = self._store.get(command.session)
        return results.Tools(names=tool_names.offered(session.agent, session.private.tools_used))

    def rename(self, command: commands.Rename, _: Sender) -> state.Session:
        session = self._store.get(command.session)
        session.name(command.title, "user")
        return session.view

    def archive(self, command: commands.Archive, _: Sender) -> state.Session:
        session = self._store.get(command.session)
        if command.archived:
            session.view.dialog = session.view.dialog if session.has_modal_dialog else None
            session.refresh_view()
            if is_active(session) or session.view.jobs or session.has_plans:
                raise PulseError(
                    "conflict", "This session still has work under way or planned. Stop it first"
                )
            for card in session.view.expired:
                dismiss(session, card.id)
            session.view.seen_seq = session.view.last_seq
        session.view.archived = command.archived
        session.refresh_view()
        return session.view

    def close(self, session: Session, reason: str) -> None:
        if session.lifecycle.live and not self._agents.controller(session).release(life.Closed(reason)):
            raise PulseError("conflict", "This session is still open. Close it first")

    def delete(self, command: commands.Delete, _: Sender) -> Deferred:
        session = self._store.get(command.session)
        if is_active(session) or session.view.jobs:
            raise PulseError("conflict", "This session is still working. Stop it first")
        if session.view.group:
            raise PulseError(
                "conflict", "This session belongs to a group. Keep one of the group's results, or none, first"
            )
        self.close(session, "the session was deleted")
        self._store.delete(session)

        async def free_disk() -> results.Done:
            freeing = self._tasks.start(self._store.free_disk())
            await self._agents.checkpoints.collect_soon()
            await asyncio.wait([freeing], timeout=FREE_SECONDS)
            return results.Done()

        return Deferred(free_disk, results.Done())

    async def places(self, _: commands.GetPlaces, __: Sender) -> results.Places:
        agents, offers = [], {}
        for adapter in (adapter for adapter in self._agents.adapters.values() if adapter.starts_tasks):
            with contextlib.suppress(PulseError):
                # Claude Code stays listed, so that its absence is explained when a task is started.
                if adapter is not self._agents.claude:
                    await asyncio.to_thread(adapter.check_installed, self._workers.environment)
                agents.append(state.Choice(value=adapter.name, label=adapter.label))
                offers[adapter.name] = adapter.task_capabilities()
        known = dict.fromkeys([*await self.used_folders(), *self._store.preferences.folders])
        folders = await asyncio.to_thread(lambda: list(filter(os.path.isdir, known)))
        runs = [folder for folder in folders if origin_of(folder) != folder][:MAX_RUN_PLACES]
        others = [folder for folder in folders if origin_of(folder) == folder][:MAX_PLACES]
        return results.Places(agents=agents, folders=others + runs, worktrees=runs, capabilities=offers)
