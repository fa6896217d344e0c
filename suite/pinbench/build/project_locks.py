"""What a project's lock file says, what that asks of the solver, and the Pythons that suit it."""

import dataclasses
import datetime
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import TypeAdapter

from pinbench.build.pythons import PYTHONS, allowed_by
from pinbench.build.requirements import UserPins, as_version, exact_version, is_requirement, requirement_name
from pinbench.build.solve import Limits, UnsolvableError, kept_solution
from pinbench.build.wheels import PypiRelease, pypi_releases
from pinbench.request.setup import SetupOptions
from pinbench.results.recipe import Pin
from pinbench.system import progress
from pinbench.system.privacy import without_credentials

_PYTHON_LIST = TypeAdapter[list[str] | None](list[str] | None)
_DATED_PIN = TypeAdapter[tuple[Pin, datetime.date] | None](tuple[Pin, datetime.date] | None)


@dataclass(frozen=True)
class Entry:
    requirement: str
    """Without a marker."""
    pythons: Sequence[str] = tuple(PYTHONS)
    """Those on which it counts, on Linux."""
    hashes: Sequence[str] = ()
    """The SHA-256 of each file that may serve. Any may, if there are none."""
    elsewhere: str | None = None
    """A repository, folder or URL that it comes from, and not from the index."""
    is_optional: bool = False
    """It is for development, or for an extra."""
    is_constraint: bool = False
    """It says which version, and not whether the package is needed."""
    line: str | None = dataclasses.field(default=None, compare=False)
    """Where a requirements file has it, for a message."""

    @property
    def name(self) -> str:
        return requirement_name(self.requirement)

    @property
    def version(self) -> str | None:
        return exact_version(self.requirement)

    @property
    def extras(self) -> set[str]:
        return Requirement(self.requirement).extras

    @property
    def is_bounded(self) -> bool:
        """Whether it holds its package back from the newest release."""
        return any(each.operator not in (">", ">=", "!=") for each in Requirement(self.requirement).specifier)


@dataclass(frozen=True)
class Choice:
    """What --package, --extra and --group ask for."""

    package: str | None = None
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: SetupOptions) -> Self:
        return cls(options.package, options.extra, options.group)

    def check(self, extras: Iterable[str], groups: Iterable[str]) -> None:
        """Raises ValueError for a name that is not among these."""
        for kind, wanted, known in (("extra", self.extras, extras), ("group", self.groups, groups)):
            names = sorted({canonicalize_name(each) for each in known})
            for name in (name for name in wanted if name not in names):
                raise ValueError(
                    f"it has no {kind} {name}, " + (f"only {', '.join(names)}" if names else "nor any other")
                )


NO_CHOICE = Choice()


@dataclass(frozen=True)
class ProjectLock:
    file: str
    installed: Sequence[Entry] = ()
    offered: Sequence[Entry] = ()
    """Installed only where something requires them."""
    pythons: Sequence[str] = tuple(PYTHONS)
    overridden: Sequence[str] = ()
    """Packages whose locked version stands, whatever the others ask of them."""
    own_extras: Sequence[str] = ()
    """Those of the project itself that it asks for."""
    indexes: Sequence[tuple[str, str]] = ()
    """Those that a requirements file names, each with its line."""
    members: Sequence[str] = ()
    """The packages of a workspace, which are the project's own."""

    def under(self, extras: UserPins) -> "ProjectLock":
        """Less what --with replaces. A name without a version asks for the locked one."""
        return self._only(lambda entry: not _is_replaced(entry, extras) and entry.name not in extras.left_out)

    def on(self, python: str) -> "ProjectLock":
        return self._only(lambda entry: python in entry.pythons)

    def without(self, names: Collection[str]) -> "ProjectLock":
        return self._only(lambda entry: entry.name not in names)

    def wanted(self, extras: UserPins) -> list[Entry]:
        """What its own tool would install, and what --with names. One entry for each package."""
        offered = (entry for entry in self._one_version_each([]) if not entry.is_optional or entry.name in extras.pypi)
        stated = {entry.name: entry for entry in self.installed}
        held = {entry.name: entry for entry in offered if entry.name in stated or not entry.is_constraint}
        settled = {name: entry for name, entry in stated.items() if entry.version or entry.elsewhere}
        return list((stated | held | settled).values())

    def settles(self, name: str) -> bool:
        entries = (entry for entry in (*self.installed, *self.offered) if entry.name == name)
        return any(entry.elsewhere or entry.is_bounded for entry in entries)

    def limits(self, requirements: Sequence[str]) -> Limits:
        """For a lock that is `on` one Python."""
        entries = [entry for entry in (*self.installed, *self._one_version_each(requirements)) if not entry.elsewhere]
        held = {f"{entry.name}{Requirement(entry.requirement).specifier}" for entry in entries}
        return Limits(
            constraints=sorted(held),
            overrides=sorted(text for text in held if requirement_name(text) in self.overridden),
            hashes={entry.name: sorted(entry.hashes) for entry in entries if entry.hashes},
        )

    def check_from_index(self, names: Iterable[str]) -> None:
        """The index's package of that name would be other code."""
        needed = set(names)
        for entry in (*self.installed, *self.offered):
            if entry.elsewhere and entry.name in needed:
                raise UnsolvableError(
                    f"{self.file} takes {entry.name} from {without_credentials(entry.elsewhere)}, and pinbench "
                    f"takes dependencies only from the index and from the commit. "
                    f"--with {entry.name}==VERSION takes a release instead."
                )

    def _only(self, keeps: Callable[[Entry], bool]) -> "ProjectLock":
        return dataclasses.replace(
            self, installed=[*filter(keeps, self.installed)], offered=[*filter(keeps, self.offered)]
        )

    def _one_version_each(self, requirements: Sequence[str]) -> list[Entry]:
        """Where a lock offers several and does not say when, its tool takes the newest that is allowed."""

        def rank(entry: Entry) -> tuple[bool, Version]:
            version = str(entry.version)
            asked = (text for text in requirements if is_requirement(text) and requirement_name(text) == entry.name)
            return all(Requirement(text).specifier.contains(version, True) for text in asked), as_version(
                version
            ) or Version("0")

        exact = sorted((entry for entry in self.offered if entry.version), key=rank)
        return [*{entry.name: entry for entry in exact}.values(), *(each for each in self.offered if each not in exact)]


def _is_replaced(entry: Entry, extras: UserPins) -> bool:
    if entry.name in extras.pypi:
        return bool(entry.elsewhere) or Requirement(extras.pypi[entry.name]).specifier != SpecifierSet()
    return entry.name in extras.conda_names


def suitable_pythons(lock: ProjectLock, extras: UserPins, likely: Sequence[str], requires: str | None) -> list[str]:
    """Those on which the fewest packages lack a wheel. `requires` is the project's requires-python."""
    lock = lock.under(extras)
    asked = [Entry(text) for text in extras.pypi.values()]
    offered = [entry for entry in lock.offered if not entry.is_optional or entry.name in extras.pypi]

    def shortfall(python: str) -> tuple[bool, int, int, bool]:
        lacking = (_lacking([*lock.installed, *asked], python), _lacking(offered, python))
        return python not in lock.pythons, *lacking, python not in likely

    shortfalls = {python: shortfall(python) for python in PYTHONS if python in (*allowed_by(requires), *likely)}
    return [python for python in shortfalls if shortfalls[python] == min(shortfalls.values())]


def wheel_pythons(entry: Entry) -> list[str]:
    def look_up() -> list[str] | None:
        progress.now_and_then(f"Looking for wheels of {entry.requirement}", progress.PACKAGES)
        releases = _releases(entry)
        if not any(release.files for release in releases):
            return None  # which is not kept, since another index may have it
        return [python for python in PYTHONS if any(release.wheel(python) for release in releases)]

    return kept_solution(["pythons", entry.requirement, sorted(entry.hashes)], _PYTHON_LIST, look_up) or []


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
