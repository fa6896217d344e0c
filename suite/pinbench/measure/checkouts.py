"""The working trees that a workload lies in, and the commit that stands in for them on each side."""

import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path

from pinbench.build.origins import Source
from pinbench.build.resolve import Resolved
from pinbench.build.sources import SubmoduleChoice
from pinbench.build.sources.commits import CommitTree
from pinbench.build.sources.patches import apply_patch
from pinbench.build.sources.repository import Repository, git, open_repository, try_git
from pinbench.build.targets import PROJECT, Release
from pinbench.runtimes.builder import Built
from pinbench.workloads.selection import Selection
from pinbench.workloads.user import HOMES, Checkout


def checkouts_for(resolved: Resolved, selection: Selection) -> list[Checkout]:
    """It adds this setup's to those that the selection knows."""
    tree = _commit_of(resolved) if selection.folders else None
    own = list(_working_trees(tree.repository, selection.folders)) if tree else []
    for top in (top for top in own if top not in selection.checkouts):
        tracked = git(top, "ls-files", "-z", "--recurse-submodules").split("\0")
        selection.checkouts[top] = Checkout(top, frozenset(tracked))
    # Two projects are two versions of one, even if their histories are apart.
    is_project = tree is not None and resolved.setup.target == PROJECT
    return [dataclasses.replace(each, has_commit=is_project or top in own) for top, each in selection.checkouts.items()]


def export_commit(built: Built, destination: Path) -> None:
    """With the submodules and the patches that the build had."""
    tree, compilation = _commit_of(built.resolved), built.recipe and built.recipe.compilation
    if not tree:
        return
    tree.export(destination, SubmoduleChoice(list(compilation.submodules) if compilation else []))
    for patch in compilation.patches if compilation else ():
        if patch.applied:
            apply_patch(patch, destination)
    # A published wheel is never mixed with the source that it was made from.
    for folder in () if compilation else (destination / home / module for home in HOMES for module in built.modules):
        shutil.rmtree(folder, ignore_errors=True)


def _commit_of(resolved: Resolved) -> CommitTree | None:
    origin, location = resolved.origin, resolved.setup.options.repo
    if isinstance(origin, Source):
        return origin.tree if isinstance(origin.tree, CommitTree) else None
    if isinstance(origin, Release) and origin.commit and location:
        repository = open_repository(location)
        return CommitTree(repository, origin.commit) if repository.has(origin.commit) else None
    return None


def _working_trees(repository: Repository, folders: list[Path]) -> Iterator[Path]:
    """Its own, and that of any clone of it which holds a workload."""
    own = repository.folder.resolve()
    if repository.has_working_tree:
        yield own
    for folder in dict.fromkeys(folders):
        status, top, _ = try_git(folder, "rev-parse", "--show-toplevel")
        if not status and Path(top) != own:
            commits = try_git(folder, "rev-list", "--max-parents=0", "HEAD")[1].split()
            if any(map(repository.has, commits)):
                yield Path(top)
