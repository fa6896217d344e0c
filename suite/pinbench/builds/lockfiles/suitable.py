"""The Pythons that a lock can be installed on."""

import functools
from collections.abc import Sequence

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from pinbench.builds.extras import Extras
from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.pypi import PypiRelease, pypi_releases
from pinbench.builds.pythons import PYTHONS
from pinbench.builds.timely import kept_solution
from pinbench.system import progress

_NAMES = TypeAdapter(list[str])


def suitable_pythons(lock: ProjectLock, extras: Extras, likely: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """Those on which the fewest packages lack a wheel. If any does, the solver's error then names the right one."""
    lock = lock.under(extras)
    asked = [Entry(text) for text in extras.pypi.values()]
    offered = [entry for entry in lock.offered if not entry.is_optional or entry.name in extras.pypi]

    def shortfall(python: str) -> tuple[bool, int, int, bool]:
        lacking = (_lacking([*lock.installed, *asked], python), _lacking(offered, python))
        return python not in lock.pythons, *lacking, python not in likely

    shortfalls = {python: shortfall(python) for python in PYTHONS if python in (*allowed, *likely)}
    return [python for python in shortfalls if shortfalls[python] == min(shortfalls.values())]


def _lacking(entries: Sequence[Entry], python: str) -> int:
    bounded = [entry for entry in entries if entry.is_bounded and not entry.elsewhere and python in entry.pythons]
    served = {entry.name for entry in bounded if python in _wheel_pythons(entry.requirement, tuple(entry.hashes))}
    return len({entry.name for entry in bounded} - served)


@functools.cache
def _wheel_pythons(text: str, hashes: tuple[str, ...]) -> list[str]:
    def look_up() -> list[str]:
        progress.now_and_then(f"Looking for wheels of {text}")
        wanted = Requirement(text)
        releases = [
            PypiRelease(each.package, each.version, [file for file in each.files if is_listed(file.digests)])
            for each in reversed(pypi_releases(Entry(text).name))
            if wanted.specifier.contains(each.version, prereleases=True)
        ]
        return [python for python in PYTHONS if any(release.wheel(python) for release in releases)]

    def is_listed(digests: dict[str, str]) -> bool:
        return not hashes or digests.get("sha256") in hashes

    return kept_solution(["pythons", text, sorted(hashes)], _NAMES, look_up)
