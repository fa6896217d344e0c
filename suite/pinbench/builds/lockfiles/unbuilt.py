"""The locked packages that have no wheel: source distributions, and other folders of the project."""

import dataclasses
import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.lockfiles.suitable import locked_sdist, wheel_pythons
from pinbench.builds.origins import ProjectSource
from pinbench.builds.pythons import minor
from pinbench.builds.resolve import Resolved
from pinbench.builds.sources.sdist import SdistTree
from pinbench.builds.targets import PYPI


@dataclass(frozen=True)
class Unbuilt:
    entry: Entry
    resolved: Resolved
    """As if it were a setup of its own."""
    path: str | None
    """Inside the project."""


def unbuilt_packages(resolved: Resolved, lock: ProjectLock, python: str) -> Iterator[Unbuilt]:
    """For a lock that is `on` that Python."""
    project, setup = resolved.origin, resolved.setup
    assert isinstance(project, ProjectSource)
    options = dataclasses.replace(setup.options, python=python, patch=())
    for entry in lock.under(resolved.extras).wanted(resolved.extras):
        path = entry.elsewhere and posixpath.normpath(entry.elsewhere.removeprefix("file:"))
        if path and path != "." and any(f"{each}/".startswith(f"{path}/") for each in project.tree.paths):
            own = dataclasses.replace(setup, variant=path, options=options)
            yield Unbuilt(entry, Resolved(own, resolved.target, None, part_of(project, path)), path)
        elif entry.version and f"3.{minor(python)}" not in wheel_pythons(entry) and (found := locked_sdist(entry)):
            own = dataclasses.replace(setup, target=PYPI, variant=entry.name, ref=entry.version, options=options)
            yield Unbuilt(
                entry, Resolved(own, resolved.target, None, ProjectSource(SdistTree(*found), {}, [], None)), None
            )


def part_of(project: ProjectSource, path: str) -> ProjectSource:
    command = f"python -m pip wheel --verbose --no-deps --wheel-dir pinbench-wheel {shlex.quote(f'./{path}')}"
    return dataclasses.replace(project, command=command, folder=path)
