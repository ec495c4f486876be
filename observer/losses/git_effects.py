"""Follows a command's git effects in order, to the files and commits that each would lose."""

import codecs
import os
from collections import defaultdict
from dataclasses import dataclass, field

from observer.checkpoints import repository
from observer.checkpoints.project import above
from observer.checkpoints.work import Work
from observer.losses import authorship, wording
from observer.losses.disk import Deadline, is_pattern
from observer.losses.git import MAX_COMMITS, Commit, Repository
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.losses.replay import Replay
from observer.risk import paths
from observer.risk.effects import (
    Bring,
    Clean,
    Discard,
    DropStash,
    ForcePush,
    GitChange,
    GitEffect,
    MoveBranch,
    Rewrite,
)
from observer.risk.findings import Step
from observer.risk.words import UNKNOWN, shown
from observer.system.text import count_of

_AFTER_EARLIER = "what an earlier part of this command leaves there, which Pulse cannot see yet"


@dataclass
class _State:
    """What earlier parts of the command have done in one repository."""

    done: list[GitChange] = field(default_factory=list)
    """Those of its changes that matter for a later part."""
    sure: list[GitChange] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)

    def has(self, *kinds: str) -> bool:
        return any(change.kind in kinds for change in self.done)


class GitEffects:
    def __init__(self, replay: Replay, places: Places, deadline: Deadline, work: Work) -> None:
        self._replay, self._places, self._deadline, self._work = replay, places, deadline, work
        self._states: defaultdict[str, _State] = defaultdict(_State)

    def _hold(self, step: Step, text: str) -> None:
        self._replay.losses.append(Loss(step, text))

    def take(self, step: Step, effect: GitEffect) -> None:
        places, view = self._places, self._replay.view
        if isinstance(effect, Discard) and _is_branch_alone(effect):
            return
        if is_pattern(effect.cwd):
            if not isinstance(effect, GitChange | Bring):
                self._hold(step, "May lose work in a repository that Pulse cannot name before it runs")
            return
        cwd = view.expand(f"{effect.cwd}/.")[0]
        folder = next((each for each in above(cwd) if os.path.isdir(each)), "/")
        top = places.top_of(folder) or (folder if os.path.exists(f"{folder}/HEAD") else None)
        is_new = any(each in self._replay.repositories and each != top for each in above(cwd))
        if isinstance(effect, GitChange):
            state = self._states[top or ""]
            state.done += [effect] * (not is_new)
            state.sure += [effect] * (step.is_sure and not is_new)
        elif isinstance(effect, ForcePush):
            git = Repository(folder, self._deadline) if top and not is_new else None
            self._hold(step, self._force_push(effect, git, self._states[top or ""]))
        elif isinstance(effect, Bring):
            if top and not is_new and os.path.lexists(f"{top}/.git"):
                self._bring(step, effect, Repository(top, self._deadline), top)
        elif is_new and folder == cwd and os.listdir(cwd) and not places.is_scratch(cwd):
            self._hold(step, f"Acts on {_AFTER_EARLIER}")
        elif top and not is_new and not places.is_scratch(repository.main_worktree(top)):
            self._judge(step, effect, Repository(folder, self._deadline), folder, top)

    def _judge(self, step: Step, effect: GitEffect, git: Repository, folder: str, top: str) -> None:
        state = self._states[top]
        match effect:
            case Discard():
                self._discard(step, effect, git, top)
            case Clean() if state.has("expose", "unstage") or self._replay.view.arrivals:
                self._hold(step, f"Deletes the untracked files among {_AFTER_EARLIER}")
            case Clean():
                said = git.run("clean", "--dry-run", *effect.arguments).splitlines()
                names = [_unquoted(line[13:]) for line in said if line.startswith(b"Would remove ")]
                found = [os.path.normpath(f"{folder}/{name}") for name in names]
                self._replay.remove(
                    Removal(step, "Deletes", "what git does not track", found, recursive=True)
                )
            case MoveBranch():
                self._move_branch(step, effect, git, top)
            case DropStash():
                self._drop_stash(step, effect, git, top)
            case Rewrite():
                self._hold(step, effect.reason)

    def _bring(self, step: Step, effect: Bring, git: Repository, top: str) -> None:
        names = [name for name in git.added_by(effect.source, ()) if os.path.lexists(f"{top}/{name}")]
        found = [f"{top}/{name}" for name in sorted(git.ignored(names))]
        self._replay.remove(
            Removal(step, "Overwrites", wording.some([*map(self._places.name, found)]), found)
        )

    def _discard(self, step: Step, effect: Discard, git: Repository, top: str) -> None:
        state, source, pathspecs = self._states[top], effect.source, effect.pathspecs
        if effect.may_name_commit and git.commit(pathspecs[0]):
            source, pathspecs = pathspecs[0], pathspecs[1:]
        if not pathspecs:
            return
        if state.has("expose") or self._replay.view.arrivals:
            self._hold(step, f"Discards uncommitted changes among {_AFTER_EARLIER}")
            return
        from_index = not (source or state.has("unstage"))
        is_stashed = any(change.kind == "stash" and change.name for change in state.sure)
        changes = {} if is_stashed else git.changes(pathspecs)
        is_conflict = {name for name, letters in changes.items() if "U" in letters or letters in ("AA", "DD")}
        names = {name for name, letters in changes.items() if not (from_index and letters[1] == " ")}
        names -= is_conflict if effect.takes_side else set()
        # Git does not look at these, but it does overwrite them.
        names |= {name for name, is_watched in git.tracked(pathspecs).items() if not is_watched}
        names.update(git.added_by(source, pathspecs) if source not in ("", "HEAD") else ())
        found = [f"{top}/{name}" for name in sorted(names)]
        staged = {name for name, letters in changes.items() if letters[0] in "MA" and letters[1] != " "}
        name = wording.some([self._places.name(path) for path in found if os.path.lexists(path)])
        removal = Removal(step, "Discards the changes to", name, found)
        removal.staged = set() if from_index else {f"{top}/{name}" for name in staged - is_conflict}
        if lost := [path for path in removal.staged if not os.path.lexists(path)]:
            self._hold(step, f"Discards {self._places.name(lost[0])}, which only git's index still holds")
        self._replay.remove(removal)

    def _checked_out(self, git: Repository, state: _State) -> str:
        switches = [change for change in state.done if change.kind == "switch"]
        if not switches:
            return git.line("symbolic-ref", "--quiet", "--short", "HEAD") or "HEAD"
        return switches[-1].name if switches[-1] in state.sure and switches[-1].name != "-" else UNKNOWN

    def _move_branch(self, step: Step, effect: MoveBranch, git: Repository, top: str) -> None:
        state = self._states[top]
        name = effect.name or self._checked_out(git, state)
        if not effect.name and effect.to == "HEAD":
            return
        if is_pattern(name):
            self._hold(step, "Deletes or resets a branch that Pulse cannot name before it runs")
            return
        verb = f"Deletes branch {shown(name)}" if effect.to is None else f"Resets {shown(name)}"
        was_current = not effect.name or any(change.name == name for change in state.done)
        if was_current and state.has("commit"):
            self._hold(step, f"{verb}, with the commits that an earlier part of this command makes")
            return
        tip = git.commit("HEAD" if name == "HEAD" else f"refs/heads/{name}")
        state.moved.append(name)
        if not tip or (not effect.name and any(change.kind == "mark" for change in state.sure)):
            return
        # A name that is relative to HEAD means another commit after a switch.
        to = effect.to and effect.to.replace("HEAD", self._checked_out(git, state), 1)
        kept = git.commit(to) if to and UNKNOWN not in to else ""
        others = [*(f"--exclude={each}" for each in state.moved), "--branches", "--tags", "--remotes"]
        lost = git.commits(tip, "--not", *filter(None, [kept]), *others)
        if lost and effect.to is None and (into := self._squashed_into(lost, name, git, state)):
            text = f"{verb}, whose changes are all in {shown(into)}. For a while git can still find it as {tip[:10]}"
            self._replay.losses.append(Loss(step, text, is_held=False))
        elif lost:
            self._drop(step, f"{verb}, which drops {_count(lost)} that no other branch holds", lost, git, top)
        elif effect.name:
            self._replay.losses.append(
                Loss(step, f"{verb}. Other branches hold all its commits", is_held=False)
            )

    def _squashed_into(self, lost: list[Commit], name: str, git: Repository, state: _State) -> str:
        """The branch that has every file as these commits left it."""
        base = lost[-1].parents.partition(" ")[0]
        written = {name: after for name, _, after in git.brought(base, lost[0].id)} if base else {}
        for branch in sorted({self._checked_out(git, state), "origin/HEAD"} - {name, UNKNOWN, *state.moved}):
            held = git.blobs(list(written), [branch])
            if written and all(oid in held[file] for file, oid in written.items()):
                return branch
        return ""

    def _drop_stash(self, step: Step, effect: DropStash, git: Repository, top: str) -> None:
        state, found = self._states[top], git.commits("-g", "refs/stash") if git.commit("refs/stash") else []
        number = (effect.entry or "").removeprefix("stash@{").removesuffix("}")
        chosen = found[int(number) :][:1] if number.isdecimal() and not state.moved else found
        state.moved.append("stash")
        if state.has("stash"):
            self._hold(step, "Throws away the work that an earlier part of this command stashes")
        elif chosen:
            self._drop(step, f"Throws away {count_of(len(chosen), 'stash', 'stashes')}", chosen, git, top)

    def _drop(self, step: Step, text: str, commits: list[Commit], git: Repository, top: str) -> None:
        record, text = self._work.record(self._deadline.extend), f"{text}: {_subjects(commits)}"
        if authorship.are_own_commits(commits, git, top, record, isinstance(step.effect, DropStash)):
            text += f". That is this session's work, and for a while git can still find it as {commits[0].id[:10]}"
            self._replay.losses.append(Loss(step, text, is_held=False))
        else:
            self._hold(step, text)

    def _force_push(self, effect: ForcePush, git: Repository | None, state: _State) -> str:
        source, colon, target = effect.refspec.partition(":")
        deletes = bool(colon) and not source
        unknown = (
            "Deletes a branch or tag on the remote" if deletes else "Force-pushes over the remote's history"
        )
        if git is None or is_pattern(effect.remote + effect.refspec):
            return unknown
        current = self._checked_out(git, state)
        source = current if source in ("", "HEAD") else source
        branch = (target or source).removeprefix("refs/heads/")
        if UNKNOWN in source + branch:
            return unknown
        remote = effect.remote or git.line("config", f"branch.{source}.remote") or "origin"
        name, tip = shown(f"{remote}/{branch}"), git.commit(f"refs/remotes/{remote}/{branch}")
        verb = f"Deletes {name} on the remote" if deletes else f"Force-pushes to {name}"
        kept = (
            [f"--exclude={remote}/{branch}", "--exclude=*/HEAD", "--remotes"]
            if deletes
            else [git.commit(source)]
        )
        if not (tip and kept[0]):
            return f"{verb}. What it holds now has not been fetched"
        lost, own = git.commits(tip, "--not", *kept), git.line("config", "user.email").lower()
        others = [commit.author for commit in lost if commit.email.lower() != own]
        whose = (
            f"{len(others)} by other people ({wording.some([shown(each) for each in dict.fromkeys(others)])})"
        )
        subjects = _subjects(lost)
        drops = f"Drops {_count(lost)} from {name}, {whose if others else 'none by other people'}: {subjects}"
        caveat = "the last fetch"
        if state.has("commit", "expose") or state.moved:
            caveat += ", and before the earlier parts of this command"
        return f"{verb}. {drops if lost else 'Drops no commit'}. That is as of {caveat}"


def _is_branch_alone(effect: Discard) -> bool:
    """`git checkout main` needs no question to git."""
    first = effect.pathspecs[0]
    is_lone = effect.may_name_commit and len(effect.pathspecs) == 1
    return is_lone and not (
        is_pattern(first) or first[:1] == ":" or os.path.lexists(paths.join(first, effect.cwd))
    )


def _subjects(commits: list[Commit]) -> str:
    return wording.some([f"“{shown(commit.subject[:60], 60)}”" for commit in commits])


def _count(commits: list[Commit]) -> str:
    return "at least " * (len(commits) == MAX_COMMITS) + count_of(len(commits), "commit")


def _unquoted(name: bytes) -> str:
    return os.fsdecode(codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name)
