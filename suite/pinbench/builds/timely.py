"""Solving requirements as they would have been solved on a given day. Solutions are kept, so they never drift."""

import contextlib
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from pydantic import TypeAdapter

from pinbench.builds.pythons import earliest_day
from pinbench.builds.solve import UnsolvableError, solve_conda, solve_wheels
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system import progress
from pinbench.system.cache import mark_used, scratch_folder
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.paths import cache_folder

Versions = Mapping[str, str]
Solution = TypeVar("Solution")

# One fixed day, so that every machine gets the same Python and compiler, and can share builds.
CONDA_SNAPSHOT = datetime.datetime(2026, 12, 1, tzinfo=datetime.UTC)
# Many packages had no wheel at first. These are the delays to try, in days.
_DELAYS = (1, 90, 365, 730, 1460)


def conda_pins(specs: Sequence[str], latest: bool = False) -> list[CondaPin]:
    def solve() -> list[CondaPin]:
        progress.status(f"Solving {', '.join(specs)}")
        return solve_conda(specs, None if latest else CONDA_SNAPSHOT)

    return _kept([sorted(specs), latest or str(CONDA_SNAPSHOT)], TypeAdapter(list[CondaPin]), solve)


def wheels_of_their_time(requirements: Sequence[str], python: str, date: datetime.date, wishes: Versions) -> list[Pin]:
    """Each package at its wished version if that can be, and otherwise as near to the date as can be."""
    if not requirements:
        return []
    key = [sorted(set(requirements)), python, str(date), wishes]
    return _kept(key, TypeAdapter(list[Pin]), _Search(requirements, python, date, wishes).solve)


def _kept(key: object, adapter: TypeAdapter[Solution], solve: Callable[[], Solution]) -> Solution:
    path = cache_folder("solutions") / f"{value_hash(key)}.json"
    with contextlib.suppress(OSError, ValueError):
        mark_used(path)
        return adapter.validate_json(path.read_bytes())
    solution = solve()
    write_atomically(path, adapter.dump_json(solution).decode())
    return solution


class _Search:
    def __init__(self, requirements: Sequence[str], python: str, date: datetime.date, wishes: Versions) -> None:
        self._requirements = sorted(set(requirements))
        self._python = python
        date = max(date, earliest_day(python))
        self._days = [f"{date + datetime.timedelta(days=delay)}T23:59:59Z" for delay in _DELAYS]
        self._wishes = wishes

    def solve(self) -> list[Pin]:
        progress.status(f"Choosing versions of {', '.join(self._requirements)}")
        unbounded = solve_wheels(self._requirements, self._python)
        granted = self._granted_wishes()
        for day in (*self._days, None):
            if (pins := self._try(granted, day, {})) is not None:
                break
        if pins is None:
            return unbounded
        # One package without an early wheel must not drag the others forward.
        held_back: dict[str, str] = {}
        for name in [pin.name for pin in pins if pin.name not in granted and day != self._days[0]]:
            if earlier := self._try(granted, day, held_back | {name: self._days[0]}):
                held_back[name], pins = self._days[0], earlier
        return pins

    def _granted_wishes(self) -> dict[str, str]:
        if not self._wishes or self._try(self._wishes, None, {}) is not None:
            return dict(self._wishes)
        granted: dict[str, str] = {}
        for name, version in self._wishes.items():
            if self._try(granted | {name: version}, None, {}) is not None:
                granted[name] = version
        return granted

    def _try(self, versions: Versions, day: str | None, package_days: dict[str, str]) -> list[Pin] | None:
        exceptions = dict.fromkeys(versions, "false") | package_days
        options = [f"--exclude-newer-package={name}={limit}" for name, limit in exceptions.items()]
        options += [f"--exclude-newer={day}"] if day else []
        with scratch_folder() as scratch:
            (scratch / "constraints.txt").write_text("".join(f"{name}=={each}\n" for name, each in versions.items()))
            try:
                constraints = f"--constraints={(scratch / 'constraints.txt').as_uri()}"
                return solve_wheels(self._requirements, self._python, constraints, *options)
            except UnsolvableError:
                return None
