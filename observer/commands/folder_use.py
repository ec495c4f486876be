"""Finds the sessions and programs that work in a folder."""

import asyncio
import contextlib
import os
from collections.abc import Collection

import psutil

from observer.checkpoints.project import is_within
from observer.checkpoints.tracker import Checkpoints
from observer.journal.store import Store
from observer.model.session import Session
from observer.system import processes

_SHELLS = ("sh", "bash", "zsh", "fish", "dash", "ksh", "tcsh", "nu")


async def sessions_in(store: Store, checkpoints: Checkpoints, folder: str) -> list[Session]:
    """The live ones that began in it or below it, or have moved there to make changes."""
    vault, homes = checkpoints.vault, {session: session.view.cwd for session in store.live()}

    def is_there(session: Session) -> bool:
        places = [homes[session], *(turn.root for turn in vault.log.turns(session.id))]
        return any(is_within(os.path.realpath(place), os.path.realpath(folder)) for place in places)

    return await vault.run(lambda: list(filter(is_there, homes)))


async def program_in(folders: Collection[str], closing: Collection[Session]) -> str | None:
    """In words. The agents that Pulse runs for `closing` do not count, nor does a shell that waits in a terminal."""
    workers = [session.private.worker.process for session in closing if session.private.worker]

    def find() -> str | None:
        real = [os.path.realpath(folder) for folder in folders]
        agents = set(processes.find_all(workers))
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                inside = [folder for folder in real if is_within(process.cwd(), folder)]
                # Its ancestors are read now, since an agent may have started it a moment ago.
                line = [process, *process.parents()] if inside else []
                is_own_git = any(each.name() == "git" and each.ppid() == os.getpid() for each in line)
                if not inside or is_own_git or not agents.isdisjoint(line):
                    continue
                if not (process.name().lstrip("-") in _SHELLS and processes.terminal(process)):
                    return f"{process.name()} (process {process.pid}) runs in {inside[0]}"
        return None

    return await asyncio.to_thread(find)
