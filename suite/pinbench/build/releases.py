"""Every release of a target that can be installed: the locked ones, the rest of its indexes', and nightlies."""

import datetime
import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from pinbench.build.conda_releases import CondaRelease, conda_releases
from pinbench.build.other_index import lack_error
from pinbench.build.requirements import as_version, spellings, without_post
from pinbench.build.targets import Release, Target, Unlocked, named_releases
from pinbench.build.wheels import IndexRelease, PypiRelease, check_one_label, index_releases, pypi_releases
from pinbench.system.errors import UsageError
from pinbench.system.platforms import PLATFORM

# A release that only mends its Python half runs on the companion that came out just before.
_COMPANION_LEAD = datetime.timedelta(days=30)
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Offer:
    variant: str | None
    """None for a nightly that is none of the target's variants."""
    origin: Release | PypiRelease | CondaRelease

    @property
    def version(self) -> Version:
        return Version(str(self.origin.version))

    @property
    def place(self) -> Version:
        return self.origin.place if isinstance(self.origin, PypiRelease) else without_post(self.version)

    @property
    def is_locked(self) -> bool:
        return isinstance(self.origin, Release)

    @property
    def is_withdrawn(self) -> bool:
        return isinstance(self.origin, PypiRelease) and self.origin.is_withdrawn


def offers(target: Target, variant: str | None, index: str | None = None) -> list[Offer]:
    """Oldest first, and within a version the preferred first. With no variant, those for CPUs."""
    found = list(_nightlies(target, variant, index)) if index else []
    for name in [variant] if variant else default_variants(target):
        found += [Offer(name, release) for release in target.releases if release.variant == name]
        found += _unlocked(target, name)
    distinct: dict[tuple[Version, str | None], Offer] = {}
    for offer in found:
        distinct.setdefault((offer.place, offer.variant), offer)
    return sorted(distinct.values(), key=lambda offer: offer.place)


def default_variants(target: Target) -> list[str]:
    """A run on the CPU is never given gigabytes of CUDA."""
    variants = target.file.variants
    return [name for name, variant in variants.items() if variant.devices[0] == "cpu"] or list(variants)


def find_offer(target: Target, variant: str | None, ref: str | None, index: str | None) -> Offer:
    """With no ref, the newest that is locked, so that a plain name means the same everywhere. That needs no network."""
    wanted = [variant] if variant else default_variants(target)
    locked = [each for each in (named_releases(target, ref) if ref else target.releases) if each.variant in wanted]
    if locked and not index:
        first = next(release for release in locked if release.version == locked[-1].version)
        return Offer(first.variant, first)
    offered = offers(target, variant, index)
    if not offered:
        raise UsageError(
            f"No release of {target.name}{f':{variant}' * bool(variant)} can be installed on {PLATFORM.title}."
        )
    if ref is None:
        newest = [each for each in offered if isinstance(each.origin, IndexRelease)] or offered
        ref = str(next((each for each in reversed(newest) if not each.is_withdrawn), newest[-1]).version)
    named = [offer for offer in offered if as_version(ref) in spellings(offer.version)]
    if not named:
        raise UsageError(_why_not(target, variant, ref, offered))
    check_one_label(target.name, ref, [offer.version for offer in named if isinstance(offer.origin, IndexRelease)])
    return min(named, key=lambda offer: (not isinstance(offer.origin, IndexRelease), offer.version != as_version(ref)))


def companion_of(companion: str, version: Version, index: str | None) -> PypiRelease | None:
    """The newest that is no later than the framework."""
    usable = (each for each in reversed(pypi_releases(companion, index)) if each.is_final and each.wheel_pythons)
    return next((each for each in usable if Version(each.version.public) <= version), None)


def _unlocked(target: Target, variant: str) -> Iterator[Offer]:
    declared = target.file.variants[variant]
    for stretch in declared.unlocked:
        conda = stretch.conda_package
        releases: Sequence[CondaRelease | PypiRelease] = (
            conda_releases(conda, stretch.build) if conda else _wheels(stretch)
        )
        yield from (Offer(variant, each) for each in reversed(releases) if declared.stretch_of(each.version) is stretch)


def _wheels(stretch: Unlocked) -> list[PypiRelease]:
    recent = (each for each in pypi_releases(stretch.package) if each.version >= Version(stretch.since))
    releases = [each for each in recent if each.is_final and each.runs_here]
    companions = pypi_releases(stretch.companion) if stretch.companion else None
    return releases if companions is None else [each for each in releases if _has_companion(each, companions)]


def _has_companion(release: PypiRelease, companions: Sequence[PypiRelease]) -> bool:
    last = next((each for each in reversed(companions) if each.version <= release.version), None)
    return bool(last and (last.version == release.version or abs(release.date - last.date) <= _COMPANION_LEAD))


def _nightlies(target: Target, variant: str | None, index: str) -> Iterator[Offer]:
    last = target.file.variants[variant].stretch_of(None) if variant else None
    if last and last.conda_package:
        raise UsageError(f"{target.name}:{variant} is conda-forge's build. With --index, leave out the variant.")
    stretches = (stretch for each in target.file.variants.values() for stretch in each.unlocked)
    packages = [name for name in target.file.packages if not glob.has_magic(name)]
    packages = list(dict.fromkeys([*packages, *(each.package for each in stretches if not each.conda_package)]))
    for package in packages or [target.name]:
        if releases := index_releases(package, index):
            yield from (Offer(variant or target.variant_of_wheels(package), x) for x in releases if x.runs_here)
            return
    raise lack_error(index, " or ".join(packages or [target.name]))


def _why_not(target: Target, variant: str | None, ref: str, offered: Sequence[Offer]) -> str:
    versions, wanted = sorted({offer.version for offer in offered}), as_version(ref) or Version("0")
    at = sum(version < wanted for version in versions)
    near = ", ".join(map(str, versions[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]))
    others = [
        f"{target.name}:{name}" + " (for GPUs)" * (declared.devices[0] == "gpu")
        for name, declared in target.file.variants.items()
        if name != variant and any(wanted in spellings(offer.version) for offer in offers(target, name))
    ]
    for package in (name for name in target.file.packages[:1] if not (others or glob.has_magic(name))):
        if any(each.version == wanted and each.runs_here for each in pypi_releases(package)):
            return (
                f"The target {target.name} does not cover {ref}; the nearest releases that it has are {near}. "
                f"pypi:{package}@{ref} takes that one from PyPI as it is."
            )
    only = f" It was published only as {' and '.join(others)}." * bool(others)
    return (
        f"{target.name}{f':{variant}' * bool(variant)} has no build of {ref} for this machine ({PLATFORM.title})."
        f"{only} The nearest releases that have one are {near}. `pinbench list` shows them all."
    )
