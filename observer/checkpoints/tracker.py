"""Decides when checkpoints are taken, and keeps each session up to date with what they find.

A call that may change files has a window, from when it is let go until its result. A checkpoint is taken when a turn
begins, soon after each window closes, now and then while one is open, and when the task ends. A call waits only if it
is the turn's first, or for what it would destroy to be saved. A checkpoint that fails never fails the call.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from observer.checkpoints import repository, review, targets
from observer.checkpoints.attribution import Window
from observer.checkpoints.project import TooLarge
from observer.checkpoints.vault import Key, Vault
from observer.checkpoints.windows import HEARD_LATE_SECONDS, Watched, Windows
from observer.checkpoints.work import Record
from observer.journal.store import Changes, Store
from observer.model import task
from observer.model.calls import Call
from observer.model.session import MAX_TASK_FILES, SCRIPT, Session
from observer.system.tasks import Tasks
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

WAIT_SECONDS = 30
# A checkpoint this young serves as the one before a turn's first call.
FRESH_SECONDS = 0.5
# In this long without a checkpoint, the user may have edited a file that a call will change too.
STALE_SECONDS = 10
# The pause between checkpoints is at least this, and at least this many times what the last one took.
AFTER_CALL = (0.3, 5)
MEANWHILE = (2, 30)
# A call that was open when Pulse went away for longer than this may have ended long ago.
AWAY_SECONDS = 60
CANNOT_UNDO = "Pulse cannot save all that it destroys, so it cannot be undone"


@dataclass
class _Folder:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    began_at: float = 0
    """When its last checkpoint began."""
    seconds: float = 0
    problem: str = ""
    refresh: asyncio.Task[None] | None = None


@dataclass
class _Turn:
    number: int
    began_at: float
    baseline: asyncio.Task[None]
    roots: set[str] = field(default_factory=set)
    """Where it has made a changing call."""


def _cannot_undo(call: Call) -> None:
    """The look at the disk has mostly seen it coming, and then its stakes say which part it is."""
    if all(stake.undo for stake in call.stakes) and CANNOT_UNDO not in call.flags:
        call.flags = [*call.flags, CANNOT_UNDO]
        call.stakes = [stake.model_copy(update={"undo": False}) for stake in call.stakes]


def _pause(session: Session, window: Window, folder: _Folder) -> float:
    """How long a window lets its folder go without a checkpoint."""
    if window.has_ended and not window.is_compared:
        return max(AFTER_CALL[0], AFTER_CALL[1] * folder.seconds)
    least = max(MEANWHILE[0], MEANWHILE[1] * folder.seconds)
    if window.has_ended:
        return least if session.lifecycle.is_busy else math.inf
    return max(least, (session.clock() - session.updated_at) / 2)


class Checkpoints:
    def __init__(self, store: Store, tasks: Tasks, vault: Vault) -> None:
        self._store, self._tasks, self.vault = store, tasks, vault
        self._folders: defaultdict[str, _Folder] = defaultdict(_Folder)
        self._turns: dict[str, _Turn] = {}
        self._windows = Windows(self._adopt_soon)
        self._endings: dict[str, asyncio.Task[None]] = {}
        self._starting: asyncio.Task[None] | None = None
        self._collecting = asyncio.Lock()
        store.listeners.append(self._on_commit)

    async def start(self) -> None:
        """Everything else waits for this: it takes back an undo that was cut off, and picks up the open windows."""
        self._starting = self._starting or self._tasks.start(self._start())
        if not self._starting.done():
            await asyncio.shield(self._starting)

    async def _start(self) -> None:
        try:
            self._windows.by_call = await self.vault.run(self.vault.log.windows)
            cut_off = await self.vault.run(self.vault.recover)
        except PulseError as error:
            log.warning("checkpoints: %s", error)
            return
        for session in filter(None, map(self._store.find, cut_off)):
            with self._store.best_effort():
                session.notice(
                    "Pulse was interrupted in an undo or a redo, and has put the files back.", "error"
                )
        for approval in self._store.open_cards():
            self._windows.follow_card(approval.card)
        for window in self._windows.by_call.values():
            known = self._store.find(window.session)
            if not window.has_ended:
                # Its call may have ended unseen.
                window.runs_programs, window.is_detached = False, True
                window.is_certain = bool(known and known.clock() - known.updated_at < AWAY_SECONDS)

    # Before a call

    async def before_turn(self, session: Session) -> None:
        """For an agent whose calls will not wait."""
        await self._within_limit(session, self._tasks.start(self._baseline(session)))

    async def before_call(
        self, session: Session, call: Call, cwd: str, waits: bool = True, joined_late: bool = False
    ) -> None:
        """`waits` says that the agent waits for Pulse. If the call is too large to undo, it gains a flag."""
        key = (session.id, call.id)
        if not session.lifecycle.live or not targets.may_change(call):
            return
        known = self._windows.calls.get(key)
        if not (known and (known.waited or not waits)):
            self._windows.calls[key] = Watched(call, cwd, waits, joined_late)
            await self._within_limit(
                session, self._tasks.start(self._open_window(session, key, self._windows.calls[key]))
            )
        self.flag(session, call)

    def note_duration(self, session: Session, call_id: str, seconds: float) -> None:
        self._windows.note_duration((session.id, call_id), seconds)

    def flag(self, session: Session, call: Call) -> None:
        """A later request about a call shows what the first found."""
        twins = (each.call for key, each in self._windows.calls.items() if key[0] == session.id)
        is_large = any(CANNOT_UNDO in twin.flags for twin in twins if twin.fingerprint == call.fingerprint)
        if is_large:
            _cannot_undo(call)

    async def record_of(self, session: Session, whole: bool) -> Record:
        """For `Work`."""
        if session.lifecycle.live:
            await asyncio.shield(self._turn_of(session).baseline)
        vault, root = self.vault, session.view.checkpoints.root
        if root is None or self._folders[root].problem:
            return Record()
        project = await vault.run(partial(vault.project, root))
        record = Record(root, project.is_ignored, vault.private, calls=list(self._windows.ran[session.id]))
        record.is_skipped, record.read = partial(targets.is_regenerable, project=project), vault.objects.read
        if whole:
            await self.settle(session)
            await vault.run(partial(record.read_log, vault.log, session.id))
        return record

    async def before_approved(self, session: Session) -> None:
        """The files may have changed while a card waited, so what its call would destroy is saved again."""
        for approval in session.open_cards:
            key, card = (session.id, approval.card.call), approval.card
            window = self._windows.by_call.get(key)
            if (
                card.status == "sent"
                and card.approve
                and window
                and window.is_paused
                and key in self._windows.calls
            ):
                if session.clock() - card.created_at > STALE_SECONDS:
                    await self._within_limit(session, self._tasks.start(self.checkpoint(window.root)))
                await self._within_limit(
                    session, self._tasks.start(self._open_window(session, key, self._windows.calls[key]))
                )

    async def _within_limit(self, session: Session, work: asyncio.Task[None]) -> None:
        if not (await asyncio.wait([work], timeout=WAIT_SECONDS))[0]:
            with self._store.best_effort():
                session.notice(
                    "A checkpoint is taking too long, so what happens next may not be undoable.", "error"
                )

    async def root_of(self, session: Session) -> str | None:
        """A script's session has no project, so that running one opens no folder to a device."""
        await self.start()
        if session.view.checkpoints.root is None and session.agent != SCRIPT:
            try:
                root = await self.vault.run(partial(self.vault.root_of, session.view.cwd))
            except PulseError as error:
                self._report(session, error.message)
            else:
                with self._store.best_effort():
                    session.view.checkpoints.root = root
        return session.view.checkpoints.root

    def _report(self, session: Session, problem: str) -> None:
        sentence = (
            problem and f"This session's changes are not tracked and cannot be undone, because {problem}."
        )
        if sentence != session.view.checkpoints.problem and self._store.has(session):
            with self._store.best_effort():
                session.view.checkpoints.problem = sentence

    def _note_gap(self, session: Session, turn: int) -> None:
        if turn not in (known := session.private.untracked_turns) and self._store.has(session):
            with self._store.best_effort():
                session.private.untracked_turns = [*known[-99:], turn]

    async def _baseline(self, session: Session) -> None:
        if root := await self.root_of(session):
            await self.checkpoint(root, reread_rules=True)
            self._report(session, self._folders[root].problem)

    def _turn_of(self, session: Session) -> _Turn:
        number = session.private.turns + (not (session.lifecycle.is_busy or session.private.ending))
        turn = self._turns.get(session.id)
        if turn is None or turn.number != number:
            turn = self._turns[session.id] = _Turn(
                number, time.time(), self._tasks.start(self._baseline(session))
            )
        return turn

    def _root_for(self, own: str, cwd: str) -> str:
        """An agent that has moved to another repository, or to a worktree, is followed there. It blocks."""
        with contextlib.suppress(PulseError):
            found = self.vault.root_of(cwd)
            is_apart = repository.is_linked_worktree(found) or self.vault.project(own).is_ignored(found)
            return found if is_apart and repository.is_repository(found) else own
        return own

    async def _open_window(self, session: Session, key: Key, watched: Watched) -> None:
        turn, call, vault = self._turn_of(session), watched.call, self.vault
        heard_at = max(time.time() - HEARD_LATE_SECONDS, turn.began_at)
        await asyncio.shield(turn.baseline)
        if (own := session.view.checkpoints.root) is None or self._folders[own].problem:
            # It has no checkpoints, but what it names in another session's project is not that session's.
            self._note_gap(session, turn.number)
            named = await vault.run(partial(targets.named_by, call))
            self._windows.by_call[key] = Window(
                session=session.id, turn=turn.number, root="", start=heard_at, targets=named, is_compared=True
            )
            return
        try:
            root = own if watched.cwd == own else await vault.run(partial(self._root_for, own, watched.cwd))
            if root not in turn.roots:
                if watched.waited and time.time() - self._folders[root].began_at > FRESH_SECONDS:
                    await self.checkpoint(root, reread_rules=root != own)
                await vault.run(
                    lambda: vault.log.begin_turn(
                        session.id, turn.number, root, repository.head(root), turn.began_at
                    )
                )
                turn.roots.add(root)
            elif watched.waited and targets.runs_programs(call):
                await self._before_program(root)
            window = Window(
                session=session.id,
                turn=turn.number,
                root=root,
                start=heard_at,
                runs_programs=targets.runs_programs(call),
                is_command=call.kind == "command",
                may_move=targets.may_move(call),
            )
            if not await vault.run(
                partial(self._save, key, window, watched, self._windows.awaiting_comparison())
            ):
                await self.checkpoint(root)
                await vault.run(partial(self._save, key, window, watched, None))
        except PulseError as error:
            self._report(session, f"a checkpoint failed ({error.message})")
            self._note_gap(session, turn.number)
            return
        self._windows.open(key, window, watched)
        if watched.waited and self._folders[root].lock.locked():
            # The checkpoint that is under way does not know of this window.
            self._adopt_soon(window)

    async def _before_program(self, root: str) -> None:
        """A formatter may change a file that the user has just edited. That edit must be in a checkpoint first."""
        folder = self._folders[root]
        if (age := time.time() - folder.began_at) > STALE_SECONDS:
            await self.checkpoint(root)
        elif age > FRESH_SECONDS:
            folder.refresh = self._tasks.start(self.checkpoint(root))

    def _save(self, key: Key, window: Window, watched: Watched, pending: list[str] | None) -> bool:
        """It blocks. Unless `pending` is None, it gives up if a checkpoint must come first.

        That is so if the call would destroy what the last one has not seen, or touch what an earlier call has yet
        to be compared on.
        """
        vault, call, project = self.vault, watched.call, self.vault.project(window.root)
        window.targets = targets.named_by(call)
        if watched.waited:
            at_risk = targets.at_risk(call)
            if pending is not None and (
                targets.overlap(at_risk, pending) or targets.is_unseen(at_risk, project)
            ):
                return False
            window.watched = targets.outside(at_risk, project, vault.private)
            window.saved = targets.save(vault.objects, window.watched, vault.private)
            if any(version.startswith("?") for version in window.saved.values()) or targets.is_unsaved(
                call, at_risk, project
            ):
                _cannot_undo(call)
            window.start = time.time()
        vault.log.open_window(key[1], window)
        return True

    # While calls run

    def _on_commit(self, changes: Changes) -> None:
        for session in changes.sessions:
            self._windows.follow_prompts(session)
        for approval in changes.cards:
            self._windows.follow_card(approval.card)
        for session, event in changes.events:
            call = event.type == "tool_result" and self._windows.close((session.id, event.id), event.status)
            if call:
                ended = self._windows.by_call[session.id, call.id]
                self._tasks.start(self.vault.run(partial(self.vault.log.update_window, call.id, ended)))
            if call and targets.reaches_beyond(call):
                note = partial(self.vault.log.note_effect, session.id, session.private.turns, call.summary)
                self._tasks.start(self.vault.run(note))
        for session in changes.sessions:
            private = session.private
            if session.lifecycle.has_task:
                if self._turn_of(session).roots and not private.task.is_tracked:
                    with self._store.best_effort():
                        private.task.is_tracked = True
            elif private.ending:
                self._finish_soon(session)

    def _adopt_soon(self, window: Window) -> None:
        self._tasks.start(self._adopt(window))

    async def _adopt(self, window: Window) -> None:
        async with self._folders[window.root].lock:
            has_adopted = await self.vault.run(partial(self.vault.log.adopt, window))
            if has_adopted and (session := self._store.find(window.session)):
                await self.recount(session)

    def review(self) -> None:
        """A job of the scheduler's."""
        if self._starting is None:
            self._tasks.start(self.start())
        for key, window in list(self._windows.by_call.items()):
            session, folder = self._store.find(key[0]), self._folders[window.root]
            self._windows.review(key, session)
            is_free = window.root and not folder.problem and (folder.refresh is None or folder.refresh.done())
            if session and is_free and time.time() - folder.began_at > _pause(session, window, folder):
                folder.refresh = self._tasks.start(self.checkpoint(window.root))
        for session in (each for each in self._store.loaded() if each.private.ending):
            self._finish_soon(session)

    # Checkpoints

    def roots_of(self, session: Session) -> set[str]:
        """Where its present turn has changed files."""
        return self._turns[session.id].roots if session.id in self._turns else set()

    def lock(self, root: str) -> asyncio.Lock:
        """While it is held, no checkpoint of that project is taken, and no turn there makes its first change."""
        return self._folders[root].lock

    async def checkpoint(self, root: str, reread_rules: bool = False) -> None:
        """Returns once one has been taken that began after this call."""
        folder, asked_at = self._folders[root], time.time()
        await self.start()
        async with folder.lock:
            if reread_rules or not asked_at < folder.began_at <= time.time():
                await self.checkpoint_locked(root, reread_rules)

    async def checkpoint_locked(self, root: str, reread_rules: bool = False, by_pulse: bool = False) -> None:
        folder, windows = self._folders[root], {} if by_pulse else dict(self._windows.by_call)
        closed = [key for key, w in windows.items() if w.root == root and w.has_ended and not w.is_compared]
        folder.began_at, changed = time.time(), set[str]()
        try:
            changed = await self.vault.run(
                partial(self.vault.checkpoint, root, windows, closed, reread_rules)
            )
            folder.problem = ""
        except Exception as error:
            if not isinstance(error, PulseError):
                log.exception("could not take a checkpoint")
            cause = error.message if isinstance(error, PulseError) else type(error).__name__
            folder.problem = (
                f"its folder is too large: {cause}"
                if isinstance(error, TooLarge)
                else f"a checkpoint failed ({cause})"
            )
            for session in filter(
                None, map(self._store.find, {w.session for w in windows.values() if w.root == root})
            ):
                self._report(session, folder.problem)
            for key in closed:
                if owner := self._store.find(key[0]):
                    self._note_gap(owner, windows[key].turn)
        folder.seconds = time.time() - folder.began_at
        for key in closed:
            windows[key].is_compared, windows[key].saved = True, {}
        for session in filter(None, map(self._store.find, changed)):
            await self.recount(session)

    async def settle(self, session: Session) -> None:
        """Brings the session's changes up to date with the disk."""
        await self.start()
        for root in {w.root for w in self._windows.of(session).values() if not w.is_compared}:
            await self.checkpoint(root)

    async def recount(self, session: Session) -> None:
        vault, turn = self.vault, session.private.turns

        def count() -> tuple[list[review.NetChange], list[review.NetChange], int, list[int], bool]:
            rows = vault.log.changes(session.id)
            whole = review.net(vault.objects, review.select(rows))
            touched = self._store.history.touched(session.id) | {review.shown(each.path) for each in whole}
            undone = review.undone_turns(rows)
            in_turn = review.net(vault.objects, review.select(rows, turn))
            return whole, in_turn, len(touched), sorted(undone), bool(vault.log.undos(session.id))

        whole, in_turn, touched, undone, can_redo = await vault.run(count)
        if not self._store.has(session):
            return
        with self._store.best_effort():
            view, totals = session.view.checkpoints, session.private.task
            view.changed, view.undone, view.can_redo = len(whole), undone[-100:], can_redo
            view.version, session.view.files_touched = view.version + 1, touched
            if turn == session.private.turns:
                listed = [each.touch for each in in_turn[:MAX_TASK_FILES]]
                totals.files, totals.file_count = {each.path: each.operation for each in listed}, len(in_turn)
                totals.uncertain = [each.path for each in listed if each.uncertain]

    def _finish_soon(self, session: Session) -> None:
        if session.id not in self._endings:
            self._endings[session.id] = self._tasks.start(self._finish(session))

    async def _finish(self, session: Session) -> None:
        """The task has ended. Its summary follows its last checkpoint."""
        ending, vault = session.private.ending, self.vault
        try:
            await self.start()
            self._windows.end_formatting(session.id)
            for key in (own := self._windows.of(session)):
                self._windows.review(key, session)
            await asyncio.wait(
                [self._tasks.start(self._last_checkpoints(session, {w.root for w in own.values()} - {""}))],
                timeout=WAIT_SECONDS,
            )
            await vault.run(
                partial(vault.log.end_turns, session.id, ending.turn if ending else 0, time.time())
            )
        finally:
            del self._endings[session.id]
            if self._store.has(session) and ending and session.private.ending == ending:
                with self._store.best_effort():
                    task.publish_ending(session)

    async def _last_checkpoints(self, session: Session, roots: Collection[str]) -> None:
        for root in roots:
            await self.checkpoint(root)
        await self.recount(session)

    async def await_endings(self, seconds: float) -> None:
        if self._endings:
            await asyncio.wait(self._endings.values(), timeout=seconds)

    # Cleaning up

    async def collect_soon(self) -> None:
        """Waits only a moment for it, since packing a large store takes longer than a caller should wait."""
        await asyncio.wait([self._tasks.start(self.collect())], timeout=5)

    async def collect(self) -> None:
        """Frees the checkpoints of sessions that have left the journal, and of the oldest while there are too many."""
        store, vault = self._store, self.vault
        async with self._collecting:
            await self.start()
            gone = await vault.run(lambda: set(vault.log.sessions()) - store.history.sessions())
            gone -= {session.id for session in store.loaded()}
            busy = {session.id for session in store.live() if session.lifecycle.is_busy}
            roots = {root for session in store.loaded() if (root := session.view.checkpoints.root)}
            for name in gone:
                self._windows.ran.pop(name, None)
            self._turns = {name: turn for name, turn in self._turns.items() if name in busy}
            for session in filter(None, map(store.find, await vault.collect(gone, busy, roots))):
                with store.best_effort():
                    session.notice("Its checkpoints were deleted to stay within SIDECAR_CHECKPOINT_MB.")
                await self.recount(session)
