"""Choosing a Python of a release's time, and one for as many setups as possible."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pinbench.system.errors import UsageError

_RELEASED = {
    "3.6": datetime.date(2016, 12, 23),
    "3.7": datetime.date(2018, 6, 27),
    **{f"3.{minor}": datetime.date(2011 + minor, 10, 15) for minor in range(8, 15)},
}
PYTHONS = list(_RELEASED)
# What has no date of its own is solved as of one fixed day, so that all machines get the same, and can share builds.
SNAPSHOT_DAY = datetime.date(2026, 12, 1)
# A package's dependencies take about this long to publish wheels for a new Python.
_SETTLING = datetime.timedelta(days=183)
_STILL_SUPPORTED = datetime.timedelta(days=365)


@dataclass(frozen=True)
class Period:
    """When a build was made, and the Pythons that it can run on, oldest first."""

    date: datetime.date
    pythons: Sequence[str]


def minor(python: str) -> int:
    return int(python.split(".")[1])


def feature_release(python: str) -> str:
    """3.8, of 3.8.5."""
    return f"3.{minor(python)}"


def last_patch(python: str) -> str:
    """3.8 is installed as its newest patch release, and not as 3.8.0."""
    return python if python.count(".") > 1 else f"{python}.99"


def check_python(typed: str) -> str:
    if not re.fullmatch(r"3\.\d{1,2}(\.\d{1,2})?", typed) or minor(typed) < minor(PYTHONS[0]):
        raise UsageError(f"--python takes a version from {PYTHONS[0]} on, such as 3.8, not {typed!r}.")
    return typed


def allowed_by(requires_python: str | None, pythons: Sequence[str] = PYTHONS) -> list[str]:
    try:
        specifiers = SpecifierSet(re.sub(r"(>=?[\d.]+)\.\*", r"\1", requires_python or ""))
    except InvalidSpecifier:
        return list(pythons)
    return [python for python in pythons if specifiers.contains(f"3.{minor(python)}.99")]


def likely_pythons(date: datetime.date, requires_python: str | None, newest_listed: int | None = None) -> list[str]:
    """For code that names no Python exactly: none that came long after it, or that its classifiers lack."""
    allowed = allowed_by(requires_python)
    recent = [python for python in allowed if _RELEASED[python] <= date + _STILL_SUPPORTED]
    return [python for python in recent if minor(python) <= (newest_listed or minor(python))] or allowed[:1]


def earliest_day(python: str) -> datetime.date:
    """Packages from before it may not run on that Python at all."""
    return _RELEASED.get(feature_release(python), _RELEASED[PYTHONS[-1]] + _STILL_SUPPORTED)


def best_python(period: Period) -> str:
    settled = [
        python for python in period.pythons if python in _RELEASED and _RELEASED[python] + _SETTLING <= period.date
    ]
    return settled[-1] if settled else period.pythons[0]


def share_pythons(periods: Sequence[Period]) -> list[str]:
    """A Python for each, with as few different ones as can be. A group gets that of its oldest member."""
    chosen: dict[int, str] = {}
    while left := [index for index in range(len(periods)) if index not in chosen]:
        # Whichever stops earliest decides how late this group's Python can be.
        latest = min((periods[index].pythons[-1] for index in left), key=minor)
        group = [periods[index] for index in left if latest in periods[index].pythons]
        common = [python for python in group[0].pythons if all(python in period.pythons for period in group)]
        python = best_python(Period(min(period.date for period in group), common))
        chosen |= {index: python for index in left if latest in periods[index].pythons}
    return [chosen[index] for index in range(len(periods))]
