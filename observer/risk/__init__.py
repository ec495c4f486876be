"""How much harm a tool call could do, by its text. Paths are resolved lexically, and all I/O is behind `Disk`.

A shell command goes from `syntax` (the tree) through `walk` and `expansion` (the programs that it would run)
to `programs`, which picks a rule for each. Rules report to `findings`, where the worst report wins, and record
`effects`, which `observer.losses` checks against the disk.
"""

from observer.risk import paths
from observer.risk.call import Scope
from observer.risk.findings import Disk, Findings, Level, Rating
from observer.risk.paths import PathContext
from observer.risk.shell import Shell

__all__ = ["Level", "PathContext", "Rating", "rate_read", "rate_shell", "rate_write"]


def rate_shell(
    command: str, places: PathContext, disk: Disk | None = None, missing: frozenset[str] | None = None
) -> Rating:
    """Rate a bash command. Text that cannot be accounted for is destructive. With `disk`, scripts are read."""
    findings = Findings(places, disk, missing)
    try:
        Shell().check(command, findings)
    except Exception:
        # A fault in a rule must hold the call, where a crash in the hook might let it through.
        findings.destroys("Could not be checked")
    return findings.rating()


def rate_write(path: str, places: PathContext) -> Rating:
    """Rate a tool that edits or writes one file."""
    findings = Findings(places)
    Scope(findings, Shell(), places.cwd).writes(_resolve(path, places), "edit")
    return findings.rating()


def rate_read(path: str, places: PathContext) -> Rating:
    """Rate a tool that reads one file or folder."""
    findings = Findings(places)
    findings.touches(_resolve(path, places))
    return findings.rating()


def _resolve(path: str, places: PathContext) -> str:
    at_home = path == "~" or path.startswith("~/")
    return paths.resolve(places.home + path[1:] if at_home else path, places.cwd)
