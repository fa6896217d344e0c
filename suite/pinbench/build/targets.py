"""A target is a folder, under images/ or --targets: target.toml, a Dockerfile, locked releases and an adapter."""

import datetime
import fnmatch
import functools
import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from packaging.version import Version
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from pinbench.build.requirements import as_version, without_post
from pinbench.results import Record
from pinbench.results.recipe import Lock, Pin
from pinbench.system import IMAGES
from pinbench.system.errors import UsageError, nearest
from pinbench.system.platforms import PLATFORM, X86_64

Loaded = TypeVar("Loaded")
Modes = dict[str, Annotated[list[str], Field(min_length=1)]]
"""The ways in which an adapter can run built-in work. The first value of each is its default."""

_COMMIT_PREFIX = re.compile(r"[0-9a-f]{4,40}")


class Unlocked(Record):
    """A stretch of a variant's releases that have no lock. Each is solved as of its date."""

    package: str
    """Its name on PyPI, or conda:NAME."""
    since: Annotated[str, AfterValidator(lambda text: str(Version(text)))] = "0"
    """The stretch ends where the next begins."""
    build: str = "*"
    """A glob of the conda package's builds."""
    extras: list[str] = []
    companion: str | None = None
    """A package that holds the compiled half of the framework, and is released with it."""
    conda: list[str] = []
    links: dict[str, str] = {}
    flags: dict[str, str] = {}
    """For compiling it. A user's --flag of the same name is appended."""
    tools: list[str] = []
    """The conda packages that compiling it needs."""

    @property
    def conda_package(self) -> str | None:
        return self.package.removeprefix("conda:") if self.package.startswith("conda:") else None


class Variant(Record):
    devices: Annotated[list[Literal["cpu", "gpu"]], Field(min_length=1)] = ["cpu"]
    """The first is its default."""
    modes: Modes = {}
    variables: dict[str, str] = {}
    gpu_variables: dict[str, str] = {}
    loads: list[str] = []
    """Libraries that a process of this variant must have."""
    lacks: list[str] = []
    switches: list[str] = []
    """Variables that, set to 0, leave those libraries unused on purpose."""
    wheels: dict[str, str] = {}
    """For each release, the published wheel as NAME==VERSION."""
    locks: dict[str, str] = {}
    """For each release that is a conda package, the lock that holds it."""
    unlocked: list[Unlocked] = []
    """Oldest first."""

    def stretch_of(self, version: Version | None) -> Unlocked | None:
        """A commit has no version yet, and gets the last."""
        begun = (each for each in reversed(self.unlocked) if not version or _is_from(version, each))
        return next(begun, None)


def _is_from(version: Version, stretch: Unlocked) -> bool:
    """The pre-releases of its first release belong to it."""
    return Version(version.base_version) >= Version(stretch.since)


class Requirements(Record):
    """What `pinbench lock` solves into one lock."""

    releases: list[str] = []
    variants: list[str] | None = None
    """Whose wheels of those releases run on it, if not every variant's."""
    conda: list[str]
    unsolved: list[str] = []
    """conda packages that are taken without their dependencies."""
    pypi: list[str] = []
    links: dict[str, str] = {}
    gpu_code: list[str] = []
    """The compute capabilities that its framework holds code for, where it can compile none for others."""
    oldest_card: str | None = None
    """The least compute capability that it runs on, where that is more than its CUDA asks for."""
    date: datetime.date | None = None
    """For an old release, the day as of which the packages that a workload imports are chosen."""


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


class Commits(Record):
    """For a framework that `pip wheel` builds."""

    repository: str | None = None
    """Left out where a build takes hours, so that none starts without --repo."""
    tag: str = "{version}"
    """Of a release. A leading v is tried anyway."""
    conda: list[str] = []
    links: dict[str, str] = {}
    """Those two are for a commit or a nightly that is none of the variants."""


class OnArm(Record):
    """A target's variants and locks on aarch64."""

    keeps: list[str] = []
    """The names of those that are as on x86-64."""
    variants: dict[str, Variant] = {}
    locks: dict[str, Requirements] = {}


class TargetFile(Record):
    """The content of target.toml."""

    packages: list[str] = []
    """Globs of the PyPI packages that its adapter can drive."""
    requires: list[str] = []
    """The PyPI packages that its adapter imports, for builds that have no lock."""
    module: str | None = None
    """What the framework is imported as, if not as the target's name."""
    core: str | None = None
    """How the file name of its compiled core starts."""
    build_flags: list[str] = []
    """Globs of the names that only a build reads."""
    tuning: list[str] = []
    """Globs of its own variables that are taken from the user's shell."""
    thread_variables: list[str] = []
    variables: dict[str, str] = {}
    modes: Modes = {}
    gpu_modes: Modes = {}
    variants: dict[str, Variant] = {}
    """In order of preference: the first that a release has is its default."""
    locks: dict[str, Requirements] = {}
    source: SourceRecipes | None = None
    commits: Commits | None = None
    aarch64: OnArm | None = None

    def on_this_platform(self) -> "TargetFile":
        if PLATFORM == X86_64:
            return self
        arm = self.aarch64 or OnArm()
        variants = {name: each for name, each in self.variants.items() if name in arm.keeps} | arm.variants
        locks = {name: each for name, each in self.locks.items() if name in arm.keeps} | arm.locks
        return self.model_copy(update={"variants": variants, "locks": locks, "source": None})


class Release(Record):
    """A published wheel, with the commit that it says it was built from."""

    version: str
    variant: str
    commit: str | None
    lock: str
    wheel: Pin | None
    """None where the framework is a conda package of the lock."""


_RELEASE_LIST = TypeAdapter(list[Release])


@dataclass(frozen=True)
class Target:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def module(self) -> str:
        return self.file.module or self.name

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
        path = self.folder / "target.toml"
        read = _read(path, lambda data: TargetFile.model_validate(tomllib.loads(data.decode("utf-8-sig"))), "Mend it.")
        return read.on_this_platform()

    @property
    def runs_here(self) -> bool:
        return PLATFORM == X86_64 or bool(self.file.aarch64)

    @functools.cached_property
    def releases(self) -> list[Release]:
        """The locked ones: oldest first, and within a version in the variants' order."""
        return self._locked("releases", _RELEASE_LIST.validate_json) if self.file.locks else []

    @property
    def repository(self) -> str | None:
        how = self.file.source or self.file.commits
        return how.repository if how else None

    def variant_of_wheels(self, package: str | None = None) -> str | None:
        """The first for CPUs whose unlocked releases are wheels, of that package."""
        for name, variant in self.file.variants.items():
            last = variant.stretch_of(None)
            if last and variant.devices[0] == "cpu" and not last.conda_package and package in (None, last.package):
                return name
        return None

    def variant_for(self, device: str) -> str | None:
        """The preferred one that runs on a `cpu` or a `gpu`."""
        return next((name for name, variant in self.file.variants.items() if device in variant.devices), None)

    def lock_path(self, name: str) -> Path:
        return self.folder / "locks" / ("" if PLATFORM == X86_64 else PLATFORM.machine) / f"{name}.json"

    def lock(self, name: str) -> Lock:
        return self._locked(name, Lock.model_validate_json)

    def _locked(self, name: str, parse: Callable[[bytes], Loaded]) -> Loaded:
        advice = f"`pinbench lock --targets {shlex.quote(str(self.folder))}` writes the locks."
        return _read(self.lock_path(name), parse, advice)


def _read(path: Path, parse: Callable[[bytes], Loaded], advice: str) -> Loaded:
    try:
        return parse(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except OSError as error:
        cause = str(error.strerror)
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise UsageError(f"Cannot read {path}: {cause}. {advice}")


# pypi:NAME and project have no versions of their own, so they share this Dockerfile and adapter.
ANY_PACKAGE = Target(IMAGES / "python")
PYPI, PROJECT = "pypi", "project"


@functools.cache
def _own_targets() -> dict[str, Target]:
    folders = (path.parent for path in sorted(IMAGES.glob("*/target.toml")))
    return {folder.name: Target(folder) for folder in folders if folder != ANY_PACKAGE.folder}


def outside_targets(typed: str) -> dict[str, Target]:
    """--targets names one target's folder, or a folder of them."""
    folder = Path(typed).expanduser().resolve()
    folders = [path.parent for path in sorted(folder.glob("target.toml")) or sorted(folder.glob("*/target.toml"))]
    if not folders:
        raise UsageError(f"--targets {typed} holds no target.toml, and no folder with one. Check the path.")
    for each in folders:
        if each.name in (*_own_targets(), PYPI, PROJECT) or not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", each.name):
            raise UsageError(f"Rename {each}: a target's name is in lower case, and is none that pinbench has.")
        for part in ("Dockerfile", "adapter/__init__.py"):
            if not (each / part).is_file():
                raise UsageError(f"The target {each} has no {part}. docs/reference/adding-a-framework.md shows one.")
    return {each.name: Target(each) for each in folders}


def all_targets(outside: str | None = None) -> dict[str, Target]:
    return _own_targets() | (outside_targets(outside) if outside else {})


def find_target(name: str, outside: str | None = None) -> Target:
    targets = all_targets(outside)
    if name not in targets:
        raise UsageError(
            f"There is no target {name!r}. {nearest(name, [*targets, PROJECT])} A released package is {PYPI}:NAME."
        )
    return targets[name]


def target_of_package(package: str, outside: str | None = None) -> Target:
    """The target whose adapter can drive a package from PyPI."""
    for target in all_targets(outside).values():
        if any(fnmatch.fnmatchcase(package, pattern) for pattern in target.file.packages):
            return target
    return ANY_PACKAGE


def target_that_publishes(package: str, outside: str | None = None) -> Target | None:
    """Also one whose adapter needs what only a variant installs."""
    return next((target for target in all_targets(outside).values() if target.variant_of_wheels(package)), None)


def find_release(target: Target, variant: str | None, ref: str | None) -> Release:
    """With no ref, the newest release of the variant; with no variant, the release's default."""
    of_variant = [release for release in target.releases if variant in (None, release.variant)]
    if not of_variant:
        raise UsageError(f"{target.name} was never published as {variant}. Leave out --from wheel to compile it.")
    ref = ref or of_variant[-1].version
    named = named_releases(target, ref)
    if not named:
        raise UsageError(_unknown_ref(target, ref, of_variant))
    for release in named:
        if release in of_variant:
            return release
    raise UsageError(
        f"{target.name}@{ref} was not published as {variant}, only as "
        f"{' and '.join(release.variant for release in named)}. "
        f"The {variant} releases are {', '.join(release.version for release in of_variant)}. "
        "--from source compiles others."
    )


def named_releases(target: Target, ref: str) -> list[Release]:
    """The variants of the one release that a ref names, if there is one."""
    named = [each for each in target.releases if ref_matches(ref, (each.wheel or each).version, each.commit)]
    if len({release.version for release in named}) > 1:
        commits = ", ".join(dict.fromkeys(f"{release.commit} ({release.version})" for release in named))
        raise UsageError(f"{ref!r} is ambiguous: {commits}. Give more of the hash.")
    return named


def published_builds(target: Target) -> str:
    builds = {release.version: release.commit for release in reversed(target.releases)}
    listed = (f"{version} ({commit[:7]})" if commit else version for version, commit in reversed(builds.items()))
    return f"These published builds need no source: {', '.join(listed)}."


def ref_matches(ref: str, version: str | None, commit: str | None) -> bool:
    """Whether a ref is this version (with or without its .postN), or a prefix of this commit."""
    if _looks_like_commit(ref) and commit and commit.startswith(ref.lower()):
        return True
    wanted, found = as_version(ref), as_version(version)
    return wanted is not None and found is not None and wanted in (found, without_post(found))


def _looks_like_commit(ref: str) -> bool:
    return bool(_COMMIT_PREFIX.fullmatch(ref.lower()))


def _unknown_ref(target: Target, ref: str, releases: list[Release]) -> str:
    if _looks_like_commit(ref):
        return f"No published {target.name} wheel was built from commit {ref}. {published_builds(target)}"
    advice = nearest(ref, (release.version for release in releases))
    return f"{target.name} has no published release {ref!r}. {advice} --from source compiles a tag."
