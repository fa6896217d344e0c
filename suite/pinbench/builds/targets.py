"""A target is a folder under images/: target.toml, a Dockerfile, locks and an adapter."""

import fnmatch
import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from pinbench.results.base import Record
from pinbench.results.recipe import Lock, Pin
from pinbench.system.errors import UsageError, nearest
from pinbench.system.paths import IMAGES


class Variant(Record):
    loads: list[str]
    """Libraries that a process of this variant must have."""
    lacks: list[str] = []
    switches: list[str] = []
    """Variables that, set to 0, leave those libraries unused on purpose."""
    wheels: dict[str, str] = {}
    """For each release, the published wheel as NAME==VERSION."""
    locks: dict[str, str] = {}
    """For each release that is a conda package, the lock that holds it."""


class Requirements(Record):
    """What `nox -s lock` solves into one lock."""

    releases: list[str] = []
    conda: list[str]
    pypi: list[str] = []


class SourceVariant(Record):
    toolchain: str
    """The lock that compiles it."""
    lock: str
    """The lock that it runs on."""
    flags: dict[str, str] = {}
    """The flags that make it this variant, and which --flag cannot change."""
    submodules: list[str] = []
    downloads: list[str] = []
    """Published wheels, as VARIANT@VERSION, that hold what the build would otherwise download."""


class Era(Record):
    """A stretch of the history that builds in one way. The first whose markers all hold is a checkout's."""

    name: str
    has: list[str] = []
    mentions: dict[str, str] = {}
    """For a file, a regular expression that it must match."""
    flag_files: list[str]
    """Globs of the build files. A flag that none of them names is refused."""
    flags: dict[str, str] = {}
    submodules: list[str] = []
    """Paths, nested ones too. Those that a commit does not have are passed over."""
    variants: dict[str, SourceVariant]
    """The first is the default."""


class SourceRecipes(Record):
    repository: str
    caveat: str | None = None
    """Said before each compilation."""
    moved_submodules: dict[str, list[str]] = {}
    """For a glob of recorded URLs, other URLs to try."""
    eras: list[Era]


class TargetFile(Record):
    """The content of target.toml."""

    packages: list[str] = []
    """Globs of the PyPI packages that its adapter can drive."""
    build_flags: list[str] = []
    """Globs of the names that only a build reads."""
    variants: dict[str, Variant] = {}
    """In order of preference: the first that a release has is its default."""
    locks: dict[str, Requirements] = {}
    source: SourceRecipes | None = None


class Release(Record):
    """A published wheel, with the commit that it says it was built from."""

    version: str
    variant: str
    commit: str | None
    lock: str
    wheel: Pin | None
    """None where the framework is a conda package of the lock."""


RELEASE_LIST = TypeAdapter(list[Release])


@dataclass(frozen=True)
class Target:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def adapter(self) -> Path:
        return self.folder / "adapter"

    @property
    def dockerfile(self) -> str:
        return (self.folder / "Dockerfile").read_text()

    @property
    def compile_script(self) -> str:
        return (self.folder / "compile.py").read_text()

    @functools.cached_property
    def file(self) -> TargetFile:
        return TargetFile.model_validate(tomllib.loads((self.folder / "target.toml").read_text()))

    @functools.cached_property
    def releases(self) -> list[Release]:
        """Oldest first, and within a version in the variants' order."""
        return RELEASE_LIST.validate_json(self.lock_path("releases").read_bytes())

    def lock_path(self, name: str) -> Path:
        return self.folder / "locks" / f"{name}.json"

    def lock(self, name: str) -> Lock:
        return Lock.model_validate_json(self.lock_path(name).read_bytes())


# pypi:NAME and project have no versions of their own, so they share this Dockerfile and adapter.
ANY_PACKAGE = Target(IMAGES / "python")
PYPI, PROJECT = "pypi", "project"


@functools.cache
def all_targets() -> dict[str, Target]:
    folders = (path.parent for path in sorted(IMAGES.glob("*/target.toml")))
    return {folder.name: Target(folder) for folder in folders if folder != ANY_PACKAGE.folder}


def find_target(name: str) -> Target:
    targets = all_targets()
    if name not in targets:
        raise UsageError(
            f"There is no target {name!r}. {nearest(name, [*targets, PROJECT])} A released package is {PYPI}:NAME."
        )
    return targets[name]


def target_of_package(package: str) -> Target:
    """The target whose adapter can drive a package from PyPI."""
    for target in all_targets().values():
        if any(fnmatch.fnmatchcase(package, pattern) for pattern in target.file.packages):
            return target
    return ANY_PACKAGE
