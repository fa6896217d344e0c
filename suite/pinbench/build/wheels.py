"""Wheels: those that a release on PyPI has, the one that suits a Python, and what it says about itself."""

import datetime
import email
import functools
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from packaging import tags
from packaging.utils import BuildTag, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from pinbench.build.index import fetch, published_files
from pinbench.build.pythons import PYTHONS, allowed_by, likely_pythons, minor
from pinbench.build.requirements import applies, as_version, modern_spelling, without_post
from pinbench.results.recipe import Pin
from pinbench.system.errors import BuildError, TransientBuildError, UsageError, nearest
from pinbench.system.files import file_hash

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_PLATFORMS = [
    *(f"manylinux_2_{glibc}_x86_64" for glibc in range(28, 4, -1)),
    *(f"manylinux{year}_x86_64" for year in ("2014", "2010", "1")),
    "linux_x86_64",
]

# The version of a wheel that pinbench packed itself.
NO_VERSION = "0"


@dataclass(frozen=True)
class PypiRelease:
    package: str
    version: Version
    files: list["DistributionPackage"]

    @property
    def date(self) -> datetime.date:
        dates = [file.upload_time.date() for file in self.files if file.upload_time]
        if not dates:
            raise TransientBuildError(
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
        files = {file.filename: file for file in self._usable if allowed_by(file.requires_python, [python])}
        return self._pin(files[name]) if (name := best_wheel(files, python)) else None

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


def best_wheel(files: Iterable[str], python: str) -> str | None:
    """The one that pip would choose."""
    version = (3, minor(python))
    abi = f"cp3{version[1]}{'m' if version < (3, 8) else ''}"
    by_build = sorted(files, key=lambda file: _build_and_tags(file)[0])
    wheels = {tag: file for file in by_build for tag in _build_and_tags(file)[1]}
    wanted = (
        *tags.cpython_tags(version, [abi], _PLATFORMS),
        *tags.compatible_tags(version, f"cp3{version[1]}", _PLATFORMS),
    )
    return next((wheels[tag] for tag in wanted if tag in wheels), None)


def _build_and_tags(filename: str) -> tuple[BuildTag, frozenset[tags.Tag]]:
    try:
        return parse_wheel_filename(filename)[2:]
    except InvalidWheelFilename:
        return (), frozenset()


@dataclass(frozen=True)
class WheelFacts:
    name: str
    version: str
    commit: str | None
    requirements: list[str]
    all_requirements: list[str]
    """With those of its extras, and of other systems."""
    modules: frozenset[str]
    """The top-level names that it makes importable."""


def inspect_wheel(path: Path) -> WheelFacts:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()

        def texts(suffix: str, depth: int) -> list[bytes]:
            return [archive.read(name) for name in names if name.endswith(suffix) and name.count("/") <= depth]

        metadata = email.message_from_bytes(texts(".dist-info/METADATA", 1)[0])
        commits = {word for text in texts("/COMMIT_HASH", 3) for word in text.decode().split()}
        roots = [f"{line.rstrip('/')}/" for text in texts(".pth", 0) for line in text.decode().splitlines()]
    roots += {name[: name.index("lib/") + 4] for name in names if ".data/purelib/" in name or ".data/platlib/" in name}
    required = list(map(modern_spelling, metadata.get_all("Requires-Dist", [])))
    code = [name for name in names if name.endswith((".py", ".so"))]
    inside = (name.removeprefix(root) for name in code for root in ("", *roots) if name.startswith(root))
    return WheelFacts(
        name=canonicalize_name(metadata["Name"]),
        version=metadata["Version"],
        commit=commits.pop() if len(commits) == 1 else None,
        requirements=[text for text in required if any(applies(text, python) for python in PYTHONS)],
        all_requirements=required,
        modules=frozenset(name.partition("/")[0].partition(".")[0] for name in inside),
    )


@functools.cache
def wheel_facts(pin: Pin) -> WheelFacts:
    return inspect_wheel(fetch([pin])[0])


def pin_of(path: Path) -> Pin:
    facts = inspect_wheel(path)
    return Pin(name=facts.name, version=facts.version, file=path.name, sha256=file_hash(path))
