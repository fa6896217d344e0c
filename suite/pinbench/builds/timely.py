"""Solving requirements as they would have been solved on a given day. Solutions are kept, so they never drift."""

import contextlib
import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from pydantic import TypeAdapter

from pinbench.builds.pypi import pypi_releases
from pinbench.builds.pythons import earliest_day
from pinbench.builds.requirements import applies, exact_version, requirement_name
from pinbench.builds.solve import NO_LIMITS, Limits, UnsolvableError, solve_conda, solve_wheels
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system import progress
from pinbench.system.cache import mark_used
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.paths import cache_folder

Versions = Mapping[str, str]
Solution = TypeVar("Solution")

# One fixed day, so that every machine gets the same Python and compiler, and can share builds.
CONDA_SNAPSHOT = datetime.datetime(2026, 12, 1, tzinfo=datetime.UTC)
# Many packages had no wheel at first. These are the delays to try, in days.
_DELAYS = (1, 90, 365, 730, 1460)
# Raise this when the same question would get another answer, so that no cache serves the old one.
_SEARCH_VERSION = 2


def conda_pins(specs: Sequence[str], latest: bool = False) -> list[CondaPin]:
    def solve() -> list[CondaPin]:
        progress.status(f"Solving {', '.join(specs)}")
        return solve_conda(specs, None if latest else CONDA_SNAPSHOT)

    return kept_solution([sorted(specs), latest or str(CONDA_SNAPSHOT)], TypeAdapter(list[CondaPin]), solve)


def wheels_of_their_time(
    requirements: Sequence[str], python: str, date: datetime.date, wishes: Versions, limits: Limits = NO_LIMITS
) -> list[Pin]:
    """Within the limits, each package at its wished version if that can be, and otherwise nearest to the date."""
    if not requirements:
        return []
    key = [_SEARCH_VERSION, sorted(set(requirements)), python, str(date), wishes, dataclasses.asdict(limits)]
    return kept_solution(key, TypeAdapter(list[Pin]), _Search(requirements, python, date, wishes, limits).solve)


def kept_solution(key: object, adapter: TypeAdapter[Solution], solve: Callable[[], Solution]) -> Solution:
    path = cache_folder("solutions") / f"{value_hash(key)}.json"
    with contextlib.suppress(OSError, ValueError):
        mark_used(path)
        return adapter.validate_json(path.read_bytes())
    solution = solve()
    if solution is not None:
        write_atomically(path, adapter.dump_json(solution).decode())
    return solution


class _Search:
    def __init__(
        self, requirements: Sequence[str], python: str, date: datetime.date, wishes: Versions, limits: Limits
    ) -> None:
        self._requirements = sorted(set(requirements))
        self._python = python
        date = max(date, earliest_day(python))
        self._days = [f"{date + datetime.timedelta(days=delay)}T23:59:59Z" for delay in _DELAYS]
        self._wishes = wishes
        self._limits = limits

    def solve(self) -> list[Pin]:
        progress.status(f"Choosing versions of {', '.join(self._requirements[:12])}")
        unbounded = solve_wheels(self._requirements, self._python, limits=self._limits)
        stated = [text for text in (*self._requirements, *self._limits.constraints) if applies(text, self._python)]
        exact = {requirement_name(text) for text in stated if exact_version(text)}
        if exact.issuperset(pin.name for pin in unbounded):
            return unbounded
        granted = self._granted_wishes({name: each for name, each in self._wishes.items() if name not in exact})
        undated = dict.fromkeys([*granted, *(pin.name for pin in unbounded if pin.name in exact)], "false")
        for day in (*self._days, None):
            if (pins := self._try(granted, day, undated)) is not None:
                break
        pins = unbounded if pins is None else pins
        free = [pin.name for pin in pins if pin.name not in undated]
        _require_dates(free)
        # One package without an early wheel must not drag the others forward.
        held_back: dict[str, str] = {}
        for name in free if day != self._days[0] else ():
            if earlier := self._try(granted, day, undated | held_back | {name: self._days[0]}):
                held_back[name], pins = self._days[0], earlier
        return pins

    def _granted_wishes(self, wishes: Versions) -> dict[str, str]:
        if not wishes or self._try(wishes, None, {}) is not None:
            return dict(wishes)
        granted: dict[str, str] = {}
        for name, version in wishes.items():
            if self._try(granted | {name: version}, None, {}) is not None:
                granted[name] = version
        return granted

    def _try(self, versions: Versions, day: str | None, package_days: dict[str, str]) -> list[Pin] | None:
        options = [f"--exclude-newer-package={name}={limit}" for name, limit in package_days.items()]
        options += [f"--exclude-newer={day}"] if day else []
        constraints = [*self._limits.constraints, *(f"{name}=={version}" for name, version in versions.items())]
        try:
            limits = dataclasses.replace(self._limits, constraints=constraints)
            return solve_wheels(self._requirements, self._python, *options, limits=limits)
        except UnsolvableError:
            return None


def _require_dates(packages: Sequence[str]) -> None:
    """uv takes a release without a date for a new one, which would give an old commit today's dependencies."""
    for package in packages:
        for release in pypi_releases(package):
            _ = release.date
