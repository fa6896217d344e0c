"""What a workload must know of the project under test, to tell its own files from the project's."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

# Where in a project its modules may lie.
HOMES = ("", "src", "python", "lib")
Export = Callable[[Path], None]
"""Writes the files of a side's commit into a folder."""


@dataclass(frozen=True)
class Checkout:
    """A working tree of the user's, of a repository that a setup is built from."""

    top: Path
    tracked: frozenset[str]
    has_commit: bool = False
    """Whether this side has a commit to take the tracked files from. A package from an index has none."""

    def tracks(self, path: Path) -> bool:
        return os.path.relpath(os.path.realpath(path), self.top) in self.tracked


@dataclass(frozen=True)
class Project:
    modules: Collection[str] = ()
    """The top-level modules that the build provides."""
    checkouts: Sequence[Checkout] = ()

    def checkout_for(self, folder: Path) -> Checkout | None:
        """The innermost that holds the folder, or else the first."""
        holding = [each for each in self.checkouts if folder.is_relative_to(each.top)]
        return max(holding, key=lambda each: len(each.top.parts)) if holding else next(iter(self.checkouts), None)

    def provides(self, path: Path, top: Path, homes: Sequence[str] = HOMES) -> bool:
        """Whether it is, or lies in, a copy of one of the build's modules."""
        inside = (path.relative_to(top / home).parts for home in homes if path.is_relative_to(top / home))
        return any(parts and parts[0].removesuffix(".py") in self.modules for parts in inside)
