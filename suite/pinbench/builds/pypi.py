"""The releases of any package on PyPI."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging import tags
from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from pinbench.builds.indexes import published_files
from pinbench.builds.pythons import PYTHONS, allowed_by, likely_pythons, minor
from pinbench.builds.releases import as_version, without_post
from pinbench.results.recipe import Pin
from pinbench.system.errors import BuildError, PassingBuildError, UsageError, nearest

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_PLATFORMS = [
    *(f"manylinux_2_{glibc}_x86_64" for glibc in range(28, 4, -1)),
    *(f"manylinux{year}_x86_64" for year in ("2014", "2010", "1")),
]


@dataclass(frozen=True)
class PypiRelease:
    package: str
    version: Version
    files: list["DistributionPackage"]

    @property
    def date(self) -> datetime.date:
        dates = [file.upload_time.date() for file in self.files if file.upload_time]
        if not dates:
            raise PassingBuildError(
                f"The package index gives no date for {self.package} {self.version}, so dependencies of its time "
                "cannot be chosen. Set PIP_INDEX_URL to an index that does (PEP 700)."
            )
        return min(dates)

    @property
    def is_withdrawn(self) -> bool:
        return all(file.is_yanked for file in self.files)

    @property
    def runs_here(self) -> bool:
        return bool(self.sdist or any(map(self.wheel, PYTHONS)))

    @property
    def sdist(self) -> Pin | None:
        return next((self._pin(file) for file in self._usable if file.package_type == "sdist"), None)

    @property
    def wheel_pythons(self) -> list[str]:
        """The Pythons that its wheels are for."""
        fitting = [python for python in PYTHONS if self.wheel(python)]
        if PYTHONS[-1] not in fitting or any(
            "-cp3" in file.filename and "abi3" not in file.filename for file in self.files
        ):
            return fitting
        return [python for python in likely_pythons(self.date, None) if python in fitting] or fitting[:1]

    def wheel(self, python: str) -> Pin | None:
        """The one that pip would choose."""
        version = (3, minor(python))
        abi = f"cp3{version[1]}{'m' if version < (3, 8) else ''}"
        wheels = {
            tag: file
            for file in sorted(self._usable, key=lambda file: _build_and_tags(file.filename)[0])
            if allowed_by(file.requires_python, [python])
            for tag in _build_and_tags(file.filename)[1]
        }
        for tag in (*tags.cpython_tags(version, [abi], _PLATFORMS), *tags.compatible_tags(version, None, _PLATFORMS)):
            if tag in wheels:
                return self._pin(wheels[tag])
        return None

    @property
    def _usable(self) -> list["DistributionPackage"]:
        """A withdrawn file serves only where its whole release was withdrawn."""
        return [file for file in self.files if not file.is_yanked] or self.files

    def _pin(self, file: "DistributionPackage") -> Pin:
        if "sha256" not in file.digests:
            raise BuildError(f"The package index gives no SHA-256 for {file.filename}. Use an index that does.")
        return Pin(name=self.package, version=str(self.version), file=file.filename, sha256=file.digests["sha256"])


def pypi_releases(package: str) -> list[PypiRelease]:
    """Oldest first."""
    files: dict[Version, list[DistributionPackage]] = {}
    for file in published_files(package):
        if file.package_type in ("wheel", "sdist") and (version := as_version(file.version)):
            files.setdefault(version, []).append(file)
    return [PypiRelease(package, version, files[version]) for version in sorted(files)]


def final_releases(package: str) -> list[PypiRelease]:
    """Those that run here, less pre-releases and withdrawn ones."""
    return [
        release
        for release in pypi_releases(package)
        if not release.version.is_prerelease and not release.is_withdrawn and release.runs_here
    ]


def find_pypi_release(package: str, ref: str | None) -> PypiRelease:
    releases = pypi_releases(package)
    if not releases:
        raise UsageError(f"The package index has no package {package!r}. Check its name.")
    if ref is None:
        return (final_releases(package) or releases)[-1]
    wanted = as_version(ref)
    exact = [release for release in releases if release.version == wanted]
    # Some versions reached Linux only as a .postN.
    reissued = [release for release in reversed(releases) if without_post(release.version) == wanted]
    for release in (*(each for each in (*exact, *reissued) if each.runs_here), *exact):
        return release
    advice = nearest(ref, (str(release.version) for release in reversed(releases)))
    raise UsageError(f"{package} has no release {ref!r}. {advice} For a commit, use project@REF with --repo.")


def _build_and_tags(filename: str) -> tuple[BuildTag, frozenset[tags.Tag]]:
    try:
        return parse_wheel_filename(filename)[2:]
    except InvalidWheelFilename:
        return (), frozenset()
