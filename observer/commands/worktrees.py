"""Makes and removes the git worktrees of runs. They lie beside the repository, in `NAME-worktrees`."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from observer.model.private import Worktree
from observer.system.git import CHECKOUT_SECONDS, Git, looking_at
from observer.system.text import content_hash
from relay.protocol.errors import PulseError

MAX_COMMITS = 100
_RUN = re.compile(r"-worktrees/[0-9a-f]{6}-\d-[^/]+")


@dataclass(frozen=True)
class Work:
    tip: str
    branch: str | None
    """Null if no branch ends at the tip."""
    commits: int
    uncommitted: list[str]
    other_branches: list[str]
    """They hold commits that were made in the worktree, and that the tip lacks."""


def origin_of(folder: str) -> str:
    """For a folder in a run's worktree, the same folder in the repository. Any other is its own."""
    return _RUN.sub("", folder)


async def plan(folder: str, group: str, agents: list[str]) -> list[Worktree]:
    try:
        repository, base = (await Git(folder).run("rev-parse", "--show-toplevel", "HEAD")).splitlines()
    except PulseError as error:
        raise PulseError(
            "invalid", f"A new worktree needs a git repository with a commit. {error.message}"
        ) from None
    names = [f"{group}-{number}-{agent.replace(':', '-')}" for number, agent in enumerate(agents, 1)]
    return [
        Worktree(
            repository=repository, path=f"{repository}-worktrees/{name}", branch=f"pulse/{name}", base=base
        )
        for name in names
    ]


async def create(tree: Worktree) -> None:
    await Git(tree.repository).run(
        "worktree", "add", "-b", tree.branch, tree.path, tree.base, seconds=CHECKOUT_SECONDS
    )


@contextlib.asynccontextmanager
async def created(trees: list[Worktree], folder: str) -> AsyncIterator[list[str]]:
    """Gives the counterpart of `folder` in each. If anything fails, the body too, all are removed again."""
    made, folders = [], []
    try:
        for tree in trees:
            await create(tree)
            made.append(tree)
            folders.append(
                os.path.normpath(os.path.join(tree.path, os.path.relpath(folder, tree.repository)))
            )
            await asyncio.to_thread(os.makedirs, folders[-1], exist_ok=True)
        yield folders
    except Exception:
        for tree in made:
            with contextlib.suppress(PulseError):
                await remove(tree)
        raise


async def current_branch(git: Git) -> str | None:
    return (await git.run("symbolic-ref", "--quiet", "HEAD", good=(0, 1))).removeprefix("refs/heads/") or None


async def _branches(git: Git, *condition: str) -> list[str]:
    return (await git.run("for-each-ref", "--format=%(refname:lstrip=2)", *condition, "refs/heads")).split()


async def uncommitted(git: Git, *more: str) -> list[str]:
    """It does not look into submodules, whose own filters would run."""
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
    return [entry[3:] for entry in await git.fields("status", *options, *more)]


async def find_work(tree: Worktree) -> Work:
    """The agent may have left its branch, or come back to it with its commits elsewhere."""
    git = await looking_at(tree.path)
    tip, branch, loose = await git.run("rev-parse", "HEAD"), await current_branch(git), await uncommitted(git)
    log = await git.fields("log", "--walk-reflogs", "-z", f"-n{MAX_COMMITS}", "--format=%H %gs", "HEAD", "--")
    made = [entry.split()[0] for entry in log if entry.partition(" ")[2].startswith("commit")]
    left = (await git.run("rev-list", *made, f"^{tip}", "--")).split() if made else []
    others: list[str] = []
    for commit in (each for each in made if each in left):
        if set(holders := await _branches(git, "--contains", commit)).isdisjoint(others):
            others += (await _branches(git, "--points-at", commit) or holders)[:1]
    if others and not loose and tip == tree.base:
        tip = await git.run("rev-parse", f"refs/heads/{(branch := others.pop(0))}")
    branch = branch or next(iter(await _branches(git, "--points-at", tip)), None)
    return Work(tip, branch, int(await git.run("rev-list", "--count", f"{tree.base}..{tip}")), loose, others)


async def name_detached_commits(tree: Worktree) -> None:
    """Makes a branch for the worktree's commits, if none holds them."""
    git = await looking_at(tree.path)
    head = await git.run("rev-parse", "HEAD")
    if head != tree.base and not await _branches(git, "--contains", head):
        await Git(tree.repository).run("branch", f"{tree.branch}-detached", head)


async def unsaved(tree: Worktree) -> tuple[list[str], str]:
    """The files that no commit holds, ignored ones too, and a stamp that changes when they do.

    A submodule that has been checked out counts whole, since its commits go with the worktree.
    """
    if not os.path.isdir(tree.path):
        return [], ""
    git = await looking_at(tree.path)
    staged = await git.fields("ls-files", "-z", "--stage")
    modules = [entry.partition("\t")[2] for entry in staged if entry.startswith("160000")]
    files = await uncommitted(git, "--ignored=matching")
    files += [name for name in modules if name not in files and os.path.lexists(f"{tree.path}/{name}/.git")]
    return files, content_hash(files, await asyncio.to_thread(_change_times, tree.path, files))


def _change_times(folder: str, files: list[str]) -> list[int]:
    times = []
    for name in files:
        with contextlib.suppress(OSError):
            times.append(os.lstat(os.path.join(folder, name)).st_ctime_ns)
    return times


async def remove(tree: Worktree) -> list[str]:
    """Returns the branches that stay because they hold its commits."""
    git, kept = Git(tree.repository), []
    if os.path.isdir(tree.path):
        await name_detached_commits(tree)
        work = await find_work(tree)
        kept = [*([work.branch] if work.branch and work.commits else []), *work.other_branches]
        await git.run("worktree", "remove", "--force", tree.path, seconds=CHECKOUT_SECONDS)
    else:
        await git.run("worktree", "prune")
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(tree.path))
    tip = await git.run("for-each-ref", "--format=%(objectname)", f"refs/heads/{tree.branch}")
    if tip == tree.base:
        await git.run("branch", "-D", tree.branch)
    return list(dict.fromkeys(kept + [tree.branch] * (tip not in ("", tree.base))))
