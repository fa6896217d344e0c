"""What the index has for a lock, and so the Pythons that suit it."""

import dataclasses
import datetime
from collections.abc import Sequence

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from pinbench.builds.extras import Extras
from pinbench.builds.lockfiles.model import Entry, ProjectLock
from pinbench.builds.pypi import PypiRelease, pypi_releases
from pinbench.builds.pythons import PYTHONS
from pinbench.builds.timely import kept_solution
from pinbench.results.recipe import Pin
from pinbench.system import progress

_NAMES = TypeAdapter[list[str] | None](list[str] | None)
_DATED_PIN = TypeAdapter[tuple[Pin, datetime.date] | None](tuple[Pin, datetime.date] | None)


def suitable_pythons(lock: ProjectLock, extras: Extras, likely: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """Those on which the fewest packages lack a wheel."""
    lock = lock.under(extras)
    asked = [Entry(text) for text in extras.pypi.values()]
    offered = [entry for entry in lock.offered if not entry.is_optional or entry.name in extras.pypi]

    def shortfall(python: str) -> tuple[bool, int, int, bool]:
        lacking = (_lacking([*lock.installed, *asked], python), _lacking(offered, python))
        return python not in lock.pythons, *lacking, python not in likely

    shortfalls = {python: shortfall(python) for python in PYTHONS if python in (*allowed, *likely)}
    return [python for python in shortfalls if shortfalls[python] == min(shortfalls.values())]


def wheel_pythons(entry: Entry) -> list[str]:
    def look_up() -> list[str] | None:
        progress.now_and_then(f"Looking for wheels of {entry.requirement}")
        releases = _releases(entry)
        if not any(release.files for release in releases):
            return None  # which is not kept, since another index may have it
        return [python for python in PYTHONS if any(release.wheel(python) for release in releases)]

    return kept_solution(["pythons", entry.requirement, sorted(entry.hashes)], _NAMES, look_up) or []


def locked_sdist(entry: Entry) -> tuple[Pin, datetime.date] | None:
    def look_up() -> tuple[Pin, datetime.date] | None:
        return next(((release.sdist, release.date) for release in _releases(entry) if release.sdist), None)

    return kept_solution(["sdist", entry.requirement, sorted(entry.hashes)], _DATED_PIN, look_up)


def _lacking(entries: Sequence[Entry], python: str) -> int:
    bounded = [entry for entry in entries if entry.is_bounded and not entry.elsewhere and python in entry.pythons]
    served = {entry.name for entry in bounded if python in wheel_pythons(entry)}
    return len({entry.name for entry in bounded} - served)


def _releases(entry: Entry) -> list[PypiRelease]:
    """Newest first, each with only the files that the lock allows."""
    versions, releases = Requirement(entry.requirement).specifier, []
    for release in reversed(pypi_releases(entry.name)):
        if versions.contains(release.version, prereleases=True):
            files = [file for file in release.files if not entry.hashes or file.digests.get("sha256") in entry.hashes]
            releases.append(dataclasses.replace(release, files=files))
    return releases
