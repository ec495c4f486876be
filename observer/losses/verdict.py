"""Decides whether the files that a part takes are a loss, and says what they are."""

from collections import Counter
from collections.abc import Sequence

from observer.checkpoints import objects, targets
from observer.checkpoints.project import is_within
from observer.checkpoints.work import Work
from observer.losses import wording
from observer.losses.inventory import Item, Worth
from observer.losses.loss import Loss, Removal
from observer.losses.places import Places
from observer.system.text import count_of

_DISPOSABLE = ("scratch", "regenerable")
_NEEDS_UNDO = ("own", "copied", "output")
_WHY: dict[Worth, str] = {
    "committed": "in a commit",
    "own": "this session's work",
    "copied": "copied elsewhere",
    "output": "ignored output",
    "trivial": "links or empty",
}


def unsavable(items: Sequence[Item], work: Work) -> set[str]:
    """Of all that a call takes, the paths that Undo could not bring back."""
    kept = [item for item in items if item.worth not in _DISPOSABLE]
    record = work.outline() if kept else None
    if record is None or record.root is None:
        return {item.path for item in kept}
    found = {item.path for item in kept if item.worth in ("history", "clone")}
    found |= {item.path for item in kept if not objects.can_save(item.path, item.status)}
    found |= {item.path for item in kept if any(is_within(item.path, folder) for folder in record.private)}
    outside = [item for item in kept if record.is_ignored(item.path) and item.path not in found]
    found |= {item.path for item in outside if record.is_skipped(item.path)}
    # The tracker counts folders too.
    number = len(outside) + len({item.path.rpartition("/")[0] for item in outside})
    if number > targets.MAX_FILES or sum(item.status.st_size for item in outside) > targets.MAX_BYTES:
        found |= {item.path for item in outside}
    return found


def _subject(removals: Sequence[Removal], files: Sequence[Item], is_partial: bool = False) -> str:
    first = removals[0]
    text = f"{first.verb} {wording.some(list(dict.fromkeys(each.name for each in removals)))}"
    if not files:
        return text
    bound = "at least " if is_partial else "up to " * any(each.is_estimate for each in removals)
    number, size = count_of(len(files), "file"), wording.size(sum(item.status.st_size for item in files))
    return f"{text}: {bound}{number}, {size}"


def unfinished(removals: Sequence[Removal], items: Sequence[Item]) -> Loss:
    files = [item for item in items if not item.is_folder]
    text = f"{_subject(removals, files, is_partial=True)}. That is more than Pulse can check"
    return Loss(removals[0].step, text, paths=tuple(path for each in removals for path in each.paths))


def judge(
    removals: Sequence[Removal], items: Sequence[Item], unsaved: set[str], places: Places
) -> Loss | None:
    """For the removals of one part. None if they take nothing."""
    first, taken = removals[0], tuple(path for each in removals for path in each.paths)
    is_vital = any(places.is_vital(path) for each in removals if each.recursive for path in each.paths)
    if not (items or is_vital):
        return None
    kept = [item for item in items if item.worth not in _DISPOSABLE]
    files = [item for item in kept if not item.is_folder]
    only = sorted((item for item in files if item.worth == "only"), key=lambda item: -item.status.st_mtime)
    problems = []
    if only:
        names = wording.some([places.name(item.path) for item in only])
        exists = "exists" if len(only) == 1 else "exist"
        if first.verb.startswith("Discards"):
            which = "They" if len(only) == len(files) else f"Those to {names}"
            problems.append(f"{which} are not this session's alone, and exist nowhere else")
        elif len(files) == 1 and names == first.name:
            problems.append("It exists nowhere else")
        else:
            problems.append(f"{len(only):,} {exists} nowhere else: {names}")
    history = [item for item in kept if item.worth == "history"]
    if whole := [places.name(item.path) for item in history if item.path.endswith("/.git")]:
        problems.append(f"Git's history goes too: {wording.some(whole)}")
    elif history:
        problems.append("It is git's own data")
    spared = ("own", "trivial", *["committed"] * first.is_edit)
    if any(not item.in_project and item.worth not in spared for item in kept):
        problems.append("It is outside the project")
    if kept and any(each.is_indirect for each in removals):
        problems.append("An earlier part of this command moves or links files there")
    if not problems and any(item.worth in _NEEDS_UNDO and item.path in unsaved for item in kept):
        problems.append("No commit holds it, and Pulse cannot save it")
    subject = _subject(removals, files)
    is_whole = unsaved.isdisjoint(item.path for item in kept) and not any(each.staged for each in removals)
    undo = bool(kept) and is_whole
    if problems or is_vital:
        subject += ", besides build output" * bool(
            files and any(item.worth == "regenerable" for item in items)
        )
        return Loss(first.step, ". ".join([subject, *problems]), undo=undo, paths=taken)
    return Loss(first.step, f"{subject}. {_why(items)}", is_held=False, undo=undo, paths=taken)


def _why(items: Sequence[Item]) -> str:
    counts = Counter(item.worth for item in items)
    known = {worth: words for worth, words in _WHY.items() if counts[worth]}
    parts = [
        f"{counts[worth]:,} {words}" if known.keys() - {worth} else words for worth, words in known.items()
    ]
    parts += ["a clone with no commits of its own"] * bool(counts["clone"])
    parts += ["build output or caches"] * bool(counts["regenerable"]) + ["scratch files"] * bool(
        counts["scratch"]
    )
    return (
        "All of it is in a temp folder"
        if set(counts) == {"scratch"}
        else f"Nothing is lost: {', '.join(parts)}"
    )
