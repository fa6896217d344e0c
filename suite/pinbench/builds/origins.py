"""Where a setup's framework comes from: a locked wheel, a wheel on PyPI, or source."""

import functools
from dataclasses import dataclass

from pinbench.builds.projects import Project
from pinbench.builds.pypi import PypiRelease
from pinbench.builds.sources.patches import try_patches
from pinbench.builds.sources.tree import Tree
from pinbench.builds.targets import Era, Release
from pinbench.results.recipe import Patch


@dataclass(frozen=True)
class Source:
    tree: Tree
    flags: dict[str, str]
    patches: list[Patch]
    """Those of --patch, then those of --patch-if-fits."""


@dataclass(frozen=True)
class EraSource(Source):
    """Compiled by its target's recipe."""

    era: Era


@dataclass(frozen=True)
class ProjectSource(Source):
    """Built by its own packaging, or by the user's command."""

    command: str | None
    folder: str = ""
    """Where its packaging is, if not at the top of the tree."""

    @functools.cached_property
    def project(self) -> Project:
        return Project(self.tree, try_patches(self.patches, self.tree, {}).files, self.folder)


Origin = Release | PypiRelease | EraSource | ProjectSource
