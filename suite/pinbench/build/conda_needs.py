"""What conda packages ask of each other."""

import functools
from collections.abc import Sequence

from pydantic import TypeAdapter

from pinbench.build.solve import conda_records, kept_solution
from pinbench.results.recipe import CondaPin, Pin
from pinbench.system.platforms import PLATFORM

Needs = dict[str, list[tuple[str, bool]]]
"""For each file, its specs, and whether their packages must be there."""


def conda_needs(pins: Sequence[CondaPin]) -> Needs:
    """From the channel's index, which corrects them after a package is published."""
    files = {pin.file for pin in pins}

    def look_up() -> Needs:
        return {
            each.file_name: [
                (x, x in each.depends) for x in (*each.depends, *each.constrains) if not x.startswith("__")
            ]
            for each in conda_records(*{pin.name for pin in pins})
            if each.file_name in files
        }

    return kept_solution(["needs", sorted(files)], TypeAdapter(Needs), look_up)


def exact_spec(pin: Pin) -> str:
    return f"{pin.name} =={pin.version} {build_of(pin)}"


@functools.cache
def meets(spec: str, pin: Pin) -> bool:
    import rattler  # a large library, which mixtures of wheels never need

    record = rattler.PackageRecord(pin.name, pin.version, rattler.BuildString(build_of(pin)), 0, PLATFORM.conda_subdir)
    return bool(rattler.MatchSpec(spec).matches(record))


def build_of(pin: Pin) -> str:
    return pin.file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
