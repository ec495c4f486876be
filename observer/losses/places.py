"""Where a path lies: in the project, in a scratch folder, or elsewhere."""

import os
import re
from functools import cached_property

from observer.checkpoints import repository
from observer.checkpoints.project import is_within
from observer.checkpoints.regenerable import USER_CACHES
from observer.risk import PathContext, paths

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_MAC_TEMP = re.compile(r"(?:/private)?/var/folders/[^/]+/[^/]+/T(?=/|$)")


class Places:
    """Every path here has its links resolved."""

    def __init__(self, context: PathContext) -> None:
        self.context = context
        self._tops: dict[str, str | None] = {"/": None}

    @cached_property
    def home(self) -> str:
        return os.path.realpath(self.context.home)

    @cached_property
    def _folder(self) -> str:
        return os.path.realpath(self.context.project or self.context.cwd)

    @cached_property
    def root(self) -> str | None:
        """The project. A session in HOME or above it has none."""
        root = repository.top_of(self._folder, self.home) or self._folder
        return None if is_within(self.home, root) else root

    @cached_property
    def _temp_folders(self) -> set[str]:
        return {os.path.realpath(folder) for folder in (self.context.temp, *_TEMP_FOLDERS)}

    def name(self, path: str) -> str:
        if path == self.home:
            return "your home folder"
        if path == self.root:
            return "the whole project"
        return paths.name(path, PathContext(self._folder, self.home))

    def top_of(self, folder: str) -> str | None:
        """The nearest repository."""
        if folder not in self._tops:
            is_top = repository.is_repository(folder)
            self._tops[folder] = folder if is_top else self.top_of(os.path.dirname(folder))
        return self._tops[folder]

    def in_project(self, path: str, top: str | None) -> bool:
        """Its other worktrees count."""
        if self.root is None or is_within(path, self.root):
            return self.root is not None
        return top is not None and repository.main_worktree(top) == repository.main_worktree(self.root)

    def is_vital(self, path: str) -> bool:
        """Whether it is or holds the project or HOME."""
        return any(is_within(each, path) for each in (self.home, self.root) if each)

    def is_temp_folder(self, path: str) -> bool:
        return path in self._temp_folders or bool(_MAC_TEMP.fullmatch(path))

    def is_scratch(self, path: str) -> bool:
        found = [*self._temp_folders, *_MAC_TEMP.findall(path)]
        temp = max((each for each in found if is_within(path, each)), key=len, default=path)
        inside = (each for each in (self.home, self.root) if each and is_within(each, temp))
        return temp != path and not any(is_within(path, each) or is_within(each, path) for each in inside)

    def is_user_cache(self, path: str) -> bool:
        is_named = any(is_within(path, f"{self.home}/{name}") for name in USER_CACHES)
        return is_named and not (self.is_vital(path) or self.in_project(path, None))
