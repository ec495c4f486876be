"""What a look finds."""

from dataclasses import dataclass, field

from observer.risk.findings import Step


@dataclass(frozen=True)
class Loss:
    step: Step
    text: str
    is_held: bool = True
    """Otherwise it can be recovered."""
    undo: bool = False
    paths: tuple[str, ...] = ()


@dataclass
class Removal:
    """Paths whose content one step takes away."""

    step: Step
    verb: str
    name: str
    """What the step names, for a sentence."""
    paths: list[str]
    recursive: bool = False
    is_estimate: bool = False
    """The text does not show which of the paths it will really take."""
    is_indirect: bool = False
    """An earlier part of the command has moved or linked them there."""
    is_edit: bool = False
    copied: list[str] = field(default_factory=list)
    """What an earlier part has copied or moved to a safe place."""
    staged: set[str] = field(default_factory=set)
    """Those of which git's index holds a third version, which goes too."""
