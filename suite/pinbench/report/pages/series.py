"""Putting runs in order, choosing the newest, and naming them so that none is taken for another."""

import datetime
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from packaging.version import InvalidVersion, Version

from pinbench.report.pages.figures import Figure, Series, Sitting

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
MOST_BUILDS_SHOWN = 4
_NEVER = datetime.datetime.min.replace(tzinfo=datetime.UTC)


def grouped(items: Iterable[Item], key_of: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key_of(item), []).append(item)
    return groups


def in_order(figures: Sequence[Figure]) -> tuple[list[Figure], str]:
    """Of one series, with what they are ordered by."""
    by_time = sorted(figures, key=lambda figure: figure.sitting.started or _NEVER)
    orders: dict[str, Callable[[Sitting], Any]] = {
        "commit": lambda each: each.commit_info and (each.commit_info.committed, each.commit_info.height),
        "release": lambda each: as_release(each.version),
    }
    for name, place in orders.items():
        if all(place(figure.sitting) for figure in figures):
            return sorted(by_time, key=lambda figure: place(figure.sitting)), name
    return by_time, "run"


@functools.cache
def as_release(version: str | None) -> Version | None:
    try:
        return Version(version or "")
    except InvalidVersion:
        return None


def newest(figures: Sequence[Figure], most_builds: float = MOST_BUILDS_SHOWN) -> list[Figure]:
    """Each build's last measurement of a case. Of a series with many builds, only the last build."""
    kept = []
    for group in grouped(figures, lambda each: (each.sitting.series, each.sitting.machine, each.label)).values():
        ordered = in_order(group)[0]
        builds = {
            (each.sitting.ref, each.sitting.recipe or each.sitting.file, each.fingerprint): each for each in ordered
        }
        kept += list(builds.values()) if len(builds) <= most_builds else ordered[-1:]
    return kept


def series_names(sittings: Iterable[Sitting]) -> dict[Series, str]:
    distinct = dict.fromkeys(sitting.series for sitting in sittings)
    return told_apart({series: (series.setup, dict(series.circumstances)) for series in distinct})


def build_names(figures: Iterable[Figure], names: Mapping[Series, str]) -> dict[Sitting, str]:
    """For the figures of one machine."""
    facts = {}
    for sitting in dict.fromkeys(figure.sitting for figure in figures):
        name = names[sitting.series] + f" at {sitting.ref}" * bool(
            sitting.ref and sitting.ref not in sitting.series.setup
        )
        facts[sitting] = name, {"recipe": sitting.recipe[:8]} if sitting.recipe else {"file": sitting.file}
    return told_apart(facts)


def told_apart(things: Mapping[Key, tuple[str, Mapping[str, str]]]) -> dict[Key, str]:
    """Each has a name and facts. Those that share a name also get the facts in which they differ."""
    names = {}
    for name, alike in grouped(things, lambda key: things[key][0]).items():
        keys = dict.fromkeys(fact for key in alike for fact in things[key][1])
        differing = [fact for fact in keys if len({things[key][1].get(fact) for key in alike}) > 1]
        for key in alike:
            own = things[key][1]
            names[key] = ", ".join([name, *(f"{fact} {own[fact]}" for fact in differing if fact in own)])
    return names
