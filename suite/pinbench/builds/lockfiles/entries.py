"""A locked package as an entry, whichever format it came in."""

from collections.abc import Iterable, Sequence

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from pinbench.builds.lockfiles.model import Entry
from pinbench.builds.pythons import PYTHONS
from pinbench.builds.requirements import holds


def locked_entry(
    name: str,
    version: str | None,
    marker: str | None,
    hashes: Sequence[str],
    elsewhere: str | None,
    groups: frozenset[str] = frozenset(),
) -> Entry:
    requirement = Requirement(name if elsewhere else f"{name}=={Version(str(version))}")
    pythons = [python for python in PYTHONS if not marker or holds(Marker(marker), python, groups)]
    return Entry(str(requirement), pythons, hashes, elsewhere)


def sha256_hashes(hashes: Iterable[str]) -> list[str]:
    return [each.removeprefix("sha256:") for each in hashes if each.startswith("sha256:")]
