"""What any lock file says, and what that asks of the solver."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pinbench.builds.extras import Extras
from pinbench.builds.pythons import PYTHONS
from pinbench.builds.requirements import exact_version, is_requirement, requirement_name
from pinbench.builds.solve import Limits, UnsolvableError
from pinbench.system.privacy import without_credentials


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

    def under(self, extras: Extras) -> "ProjectLock":
        """Less what --with replaces. A name without a version asks for the locked one."""
        return self._only(lambda entry: not _is_replaced(entry, extras))

    def on(self, python: str) -> "ProjectLock":
        return self._only(lambda entry: python in entry.pythons)

    def without(self, names: Collection[str]) -> "ProjectLock":
        return self._only(lambda entry: entry.name not in names)

    def wanted(self, extras: Extras) -> list[Entry]:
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
            return all(Requirement(text).specifier.contains(version, True) for text in asked), Version(version)

        exact = sorted((entry for entry in self.offered if entry.version), key=rank)
        return [*{entry.name: entry for entry in exact}.values(), *(each for each in self.offered if each not in exact)]


def _is_replaced(entry: Entry, extras: Extras) -> bool:
    if entry.name in extras.pypi:
        return bool(entry.elsewhere) or Requirement(extras.pypi[entry.name]).specifier != SpecifierSet()
    return entry.name in extras.conda_names
