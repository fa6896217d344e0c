"""The releases of a package on conda-forge."""

import datetime
import functools
import re
from dataclasses import dataclass

from packaging.version import Version

from pinbench.build.pythons import PYTHONS, likely_pythons
from pinbench.build.requirements import as_version
from pinbench.build.solve import conda_records

_PYTHON = re.compile(r"py3(\d{1,2})(?!\d)")
# conda-forge's packages have had a timestamp since then.
_UNDATED = datetime.date(2018, 1, 1)


@dataclass(frozen=True)
class CondaRelease:
    version: Version
    spec: str
    dates: dict[str, datetime.date]
    """For each Python, when its first build came out."""

    @property
    def date(self) -> datetime.date:
        return min(self.dates.values())

    @property
    def pythons(self) -> list[str]:
        return [python for python in PYTHONS if python in self.dates]


@functools.cache
def conda_releases(package: str, build: str) -> list[CondaRelease]:
    """Those that have a build which the glob matches, oldest first."""
    releases: dict[Version, CondaRelease] = {}
    for record in conda_records(f"{package} * {build}"):
        date = record.timestamp.date() if record.timestamp else _UNDATED
        named, version = _PYTHON.search(str(record.build)), as_version(str(record.version))
        pythons = [f"3.{named[1]}"] if named else likely_pythons(date, None) * (record.subdir == "noarch")
        for python in set(pythons).intersection(PYTHONS):
            if version and not version.is_prerelease:
                release = releases.setdefault(
                    version, CondaRelease(version, f"{package} =={record.version} {build}", {})
                )
                release.dates[python] = min(date, release.dates.get(python, date))
    return [releases[version] for version in sorted(releases)]
