"""Wheels: those that a release on PyPI has, the one that suits a Python, and what it says about itself."""

import contextlib
import datetime
import email
import functools
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from packaging import tags
from packaging.utils import BuildTag, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from pinbench.build.index import fetch, published_files
from pinbench.build.other_index import indexed_files, take
from pinbench.build.pythons import PYTHONS, SNAPSHOT_DAY, allowed_by, likely_pythons, minor
from pinbench.build.requirements import applies, as_version, modern_spelling, spellings, without_post
from pinbench.results.recipe import Pin
from pinbench.system.errors import BuildError, TransientBuildError, UsageError, nearest
from pinbench.system.files import file_hash
from pinbench.system.platforms import PLATFORM

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_PLATFORMS = [
    *(f"manylinux_2_{glibc}_{PLATFORM.machine}" for glibc in range(28, 4, -1)),
    *(f"manylinux{year}_{PLATFORM.machine}" for year in ("2014", "2010", "1")),
    f"linux_{PLATFORM.machine}",
]

_VERSION_FILE = re.compile(r"[^/]+/(capi/)?(_?version|__version__|build_and_package_info)\.py")
_STATED_COMMIT = re.compile(
    r"""(?:git|commit)\w*(?:: *[\w|\[\] ]+)? *= *(?:\w+ *= *)?["']g?([0-9a-f]{7,40})["']""", re.I
)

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
        return bool(self.sdist or any(map(self.wheel_file, PYTHONS)))

    @property
    def sdist(self) -> Pin | None:
        return next((self._pin(file) for file in self._usable if file.package_type == "sdist"), None)

    @property
    def wheel_pythons(self) -> list[str]:
        """The Pythons that its wheels are for."""
        fitting = [python for python in PYTHONS if self.wheel_file(python)]
        if PYTHONS[-1] not in fitting or any(
            "-cp3" in file.filename and "abi3" not in file.filename for file in self.files
        ):
            return fitting
        return [python for python in likely_pythons(self.date, None) if python in fitting] or fitting[:1]

    @property
    def place(self) -> Version:
        """In a line of releases, where one that was issued again counts once."""
        return without_post(self.version)

    @property
    def is_final(self) -> bool:
        """Whether a range holds it."""
        return not self.version.is_prerelease

    def wheel_file(self, python: str) -> "DistributionPackage | None":
        files = {file.filename: file for file in self._usable if allowed_by(file.requires_python, [python])}
        return files.get(best_wheel(files, python) or "")

    def wheel(self, python: str) -> Pin | None:
        return self._pin(file) if (file := self.wheel_file(python)) else None

    @property
    def _usable(self) -> list["DistributionPackage"]:
        """A withdrawn file serves only where its whole release was withdrawn."""
        return [file for file in self.files if not file.is_yanked] or self.files

    def _pin(self, file: "DistributionPackage") -> Pin:
        if "sha256" not in file.digests:
            raise BuildError(f"The package index gives no SHA-256 for {file.filename}. Use an index that does.")
        return Pin(name=self.package, version=str(self.version), file=file.filename, sha256=file.digests["sha256"])


@dataclass(frozen=True)
class IndexRelease(PypiRelease):
    """From --index. Such an index often has neither dates nor hashes, and its pre-releases count as releases."""

    @property
    def date(self) -> datetime.date:
        if any(file.upload_time for file in self.files):
            return super().date
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(str(self.version.dev)[:8], "%Y%m%d").date()
        return SNAPSHOT_DAY

    @property
    def place(self) -> Version:
        return self.version

    @property
    def is_final(self) -> bool:
        return True

    def _pin(self, file: "DistributionPackage") -> Pin:
        return take(file, self.package, str(self.version))


def index_releases(package: str, index: str) -> list[PypiRelease]:
    """Oldest first."""
    wheels = (file for file in indexed_files(index, package) if file.package_type == "wheel")
    return [IndexRelease(package, version, files) for version, files in _by_version(wheels)]


def pypi_releases(package: str, index: str | None = None) -> list[PypiRelease]:
    """Oldest first. Where `index` has a version too, that one counts."""
    releases = {
        version: PypiRelease(package, version, files) for version, files in _by_version(published_files(package))
    }
    releases |= {release.version: release for release in (index_releases(package, index) if index else ())}
    return [releases[version] for version in sorted(releases)]


def _by_version(files: Iterable["DistributionPackage"]) -> list[tuple[Version, list["DistributionPackage"]]]:
    grouped: dict[Version, list[DistributionPackage]] = {}
    for file in files:
        if file.package_type in ("wheel", "sdist") and (version := as_version(file.version)):
            grouped.setdefault(version, []).append(file)
    return [(version, grouped[version]) for version in sorted(grouped)]


def final_releases(package: str, index: str | None = None) -> list[PypiRelease]:
    """Those that run here, less pre-releases and withdrawn ones."""
    return [
        each for each in pypi_releases(package, index) if each.is_final and not each.is_withdrawn and each.runs_here
    ]


def find_pypi_release(package: str, ref: str | None, index: str | None = None) -> PypiRelease:
    releases = pypi_releases(package, index)
    if not releases:
        raise UsageError(f"The package index has no package {package!r}. Check its name.")
    if ref is None:
        final = final_releases(package, index)
        return ([each for each in final if isinstance(each, IndexRelease)] or final or releases)[-1]
    wanted = as_version(ref)
    exact = [release for release in releases if release.version == wanted]
    reissued = [release for release in reversed(releases) if wanted in spellings(release.version)]
    fitting = [each for each in (*exact, *reissued) if each.runs_here]
    fitting = [each for each in fitting if isinstance(each, IndexRelease)] or fitting
    check_one_label(package, ref, [each.version for each in fitting])
    for release in (*fitting, *exact):
        return release
    advice = nearest(ref, (str(release.version) for release in reversed(releases)))
    raise UsageError(f"{package} has no release {ref!r}. {advice} For a commit, use project@REF with --repo.")


def check_one_label(package: str, ref: str, versions: Sequence[Version]) -> None:
    """2.7.0+cpu and 2.7.0+cu126 are different builds."""
    if as_version(ref) not in versions and len({version.local for version in versions}) > 1:
        raise UsageError(f"{package}@{ref} is ambiguous. Write {' or '.join(map(str, sorted(set(versions))))}.")


def best_wheel(files: Iterable[str], python: str) -> str | None:
    """The one that pip would choose."""
    ranks = _tag_ranks(minor(python))
    by_build = sorted(files, key=lambda file: _build_and_tags(file)[0])
    wheels = {ranks[tag]: file for file in by_build for tag in _build_and_tags(file)[1] if tag in ranks}
    return wheels[min(wheels)] if wheels else None


@functools.cache
def _tag_ranks(python_minor: int) -> dict[tags.Tag, int]:
    """The preferred tag has the lowest."""
    version, name = (3, python_minor), f"cp3{python_minor}"
    abi = name + "m" * (version < (3, 8))
    wanted = (*tags.cpython_tags(version, [abi], _PLATFORMS), *tags.compatible_tags(version, name, _PLATFORMS))
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(wanted))}


@functools.cache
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
    requires_python: str | None = None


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
        requires_python=metadata["Requires-Python"],
    )


@functools.cache
def wheel_facts(pin: Pin) -> WheelFacts:
    return inspect_wheel(fetch([pin])[0])


def stated_commit(pin: Pin) -> str | None:
    """That a nightly says it was built from: in its version file, or else in its version's label."""
    with zipfile.ZipFile(fetch([pin])[0]) as archive:
        texts = [
            archive.read(name).decode(errors="replace") for name in filter(_VERSION_FILE.fullmatch, archive.namelist())
        ]
    stated = {commit.lower() for text in texts for commit in _STATED_COMMIT.findall(text)}
    labelled = re.search(r"[+.]g(?:it)?\.?([0-9a-f]{7,40})\b", pin.version)
    return wheel_facts(pin).commit or (stated.pop() if len(stated) == 1 else labelled[1] if labelled else None)


def pin_of(path: Path) -> Pin:
    facts = inspect_wheel(path)
    return Pin(name=facts.name, version=facts.version, file=path.name, sha256=file_hash(path))
