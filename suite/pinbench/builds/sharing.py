"""Giving the setups of one command the same dependencies wherever their requirements allow."""

import dataclasses
import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from pinbench.builds.extras import Extras
from pinbench.builds.lockfiles.model import ProjectLock
from pinbench.builds.requirements import applies, is_requirement, requirement_name
from pinbench.builds.solve import Limits, UnsolvableError
from pinbench.builds.timely import Versions, wheels_of_their_time
from pinbench.results.recipe import Lock, Pin


@dataclass(frozen=True)
class Needs:
    python: str
    date: datetime.date
    requirements: Sequence[str]
    lock: ProjectLock | None = None
    """The project's own, on this Python. What it settles is neither shared with others nor taken from them."""
    built: Sequence[str] = ()
    """Packages that are built from source, and so never taken from the index."""

    @property
    def open_requirements(self) -> list[str]:
        stated = [*self.requirements, *(entry.requirement for entry in (self.lock.installed if self.lock else ()))]
        return [
            text
            for text in stated
            if is_requirement(text) and not (self.lock and self.lock.settles(requirement_name(text)))
        ]


class SharedWheels:
    """Oldest first, setups join a group for as long as one solution serves them all."""

    def __init__(self, needs: Sequence[Needs]) -> None:
        self._groups: list[tuple[Needs, Versions]] = []
        for python in dict.fromkeys(each.python for each in needs):
            members = sorted((each for each in needs if each.python == python), key=lambda each: each.date)
            if not self._start_group(_joined(members)):
                self._start_groups(members)

    def pins(self, needs: Needs, extras: Extras, preferred: Versions | None = None) -> list[Pin]:
        """Also for a setup that came later. --with changes its own setup alone, since that may be the experiment."""
        groups = [group for group in self._groups if group[0].python == needs.python] or self._groups
        group, versions = min(groups, key=lambda group: _unmet(needs, group[1]), default=(needs, {}))
        wishes = {
            name: version for name, version in {**versions, **(preferred or {})}.items() if name not in extras.pypi
        }
        date = group.date if group.python == needs.python else needs.date
        if needs.lock:
            return _locked_pins(dataclasses.replace(needs, date=date), needs.lock.under(extras), extras, wishes)
        limits = Limits(excludes=extras.conda_names)
        return wheels_of_their_time(extras.over_pypi(needs.requirements), needs.python, date, wishes, limits)

    def _start_groups(self, members: Sequence[Needs]) -> None:
        current: list[Needs] = []
        for member in members:
            if current and self._solve(_joined([*current, member])) is None:
                self._start_group(_joined(current))
                current = []
            current.append(member)
        self._start_group(_joined(current))

    def _start_group(self, needs: Needs) -> bool:
        versions = self._solve(needs)
        if versions is not None:
            self._groups.append((needs, versions))
        return versions is not None

    def _solve(self, needs: Needs) -> Versions | None:
        wishes = self._groups[-1][1] if self._groups else {}
        try:
            return versions_of(wheels_of_their_time(needs.requirements, needs.python, needs.date, wishes))
        except UnsolvableError:
            return None


def _locked_pins(needs: Needs, lock: ProjectLock, extras: Extras, wishes: Versions) -> list[Pin]:
    wanted = [*extras.over_pypi(needs.requirements), *(entry.requirement for entry in lock.installed)]
    wanted = [text for text in wanted if applies(text, needs.python) and requirement_name(text) not in needs.built]
    lock.check_from_index(map(requirement_name, wanted))
    limits = dataclasses.replace(lock.limits(wanted), excludes=sorted({*extras.conda_names, *needs.built}))
    wishes = {name: version for name, version in wishes.items() if not lock.settles(name)}
    try:
        pins = wheels_of_their_time(wanted, needs.python, needs.date, wishes, limits)
    except UnsolvableError as error:
        raise UnsolvableError(
            f"What {lock.file} locks cannot be installed. {str(error).rstrip()}\n"
            "If the lock is out of date, lock again. --with NAME==VERSION or --with conda:NAME replaces one package."
        ) from None
    lock.check_from_index(pin.name for pin in pins)
    return pins


def versions_of(pins: Sequence[Pin]) -> dict[str, str]:
    return {pin.name: pin.version for pin in pins}


def unshared_pins(locks: Sequence[Lock]) -> dict[str, list[str]]:
    """The packages that are at several versions among these locks."""
    found: dict[str, dict[str, None]] = {}
    for lock in locks:
        for pin in (*lock.conda, *lock.wheels):
            found.setdefault(pin.name, {})[pin.version] = None
    first = {"python", *(pin.name for lock in locks for pin in lock.wheels)}
    names = sorted(found, key=lambda name: (name != "python", name not in first))
    return {name: list(found[name]) for name in names if len(found[name]) > 1}


def _joined(members: Sequence[Needs]) -> Needs:
    requirements = sorted({text for each in members for text in each.open_requirements})
    return Needs(members[0].python, members[0].date, requirements)


def _unmet(needs: Needs, versions: Versions) -> int:
    found = ((Requirement(text), versions.get(requirement_name(text))) for text in needs.open_requirements)
    return sum(not (version and wanted.specifier.contains(version, prereleases=True)) for wanted, version in found)
