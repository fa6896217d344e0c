"""A setup whose ref is OLD..NEW stands for the releases or the commits between them.

A patch need not fit all of them, but must fit one.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from packaging.version import Version

from pinbench.build.releases import offers
from pinbench.build.requirements import is_release_number, without_post
from pinbench.build.resolve import (
    Resolved,
    names_a_nightly,
    patch_misfits,
    repository_of,
    resolve,
    resolve_ref,
    target_and_variant,
)
from pinbench.build.sources.patches import read_patch, touched_paths
from pinbench.build.sources.repository import Repository, git
from pinbench.build.targets import PROJECT, PYPI
from pinbench.build.wheels import IndexRelease, final_releases, pypi_releases
from pinbench.request.setup import Setup
from pinbench.system import progress
from pinbench.system.errors import BuildError, TransientBuildError, UsageError
from pinbench.system.platforms import PLATFORM

MOST_BUILDS = 200
Item = TypeVar("Item")


def resolve_all(setups: Sequence[Setup], steps: int | None = None) -> list[Resolved]:
    if steps is not None and not any(map(is_range, setups)):
        raise UsageError("--steps spreads over a range. Write one as TARGET@OLD..NEW.")
    if steps is not None and steps < 2:
        raise UsageError(f"--steps counts both ends, so it is at least 2, not {steps}.")
    return [resolve(one) for setup in setups for one in (_expand(setup, steps) if is_range(setup) else [setup])]


def is_range(setup: Setup) -> bool:
    return ".." in (setup.ref or "")


def spread(items: Sequence[Item], steps: int) -> list[Item]:
    """Evenly, with both ends."""
    positions = (round(step * (len(items) - 1) / (steps - 1)) for step in range(steps))
    return list(items) if steps >= len(items) else [items[position] for position in positions]


def are_releases(setup: Setup, *refs: str) -> bool:
    from_index = setup.target != PROJECT and not setup.options.repo and all(map(is_release_number, refs))
    are_nightlies = setup.target != PROJECT and all(names_a_nightly(setup, ref) for ref in refs)
    return setup.target == PYPI or from_index or are_nightlies


def releases_between(setup: Setup, old: str, new: str) -> list[str]:
    """With both ends, and with withdrawn ones. A release that was issued again counts once."""
    target, variant = target_and_variant(setup)
    index, ends = setup.options.index, [resolve(dataclasses.replace(setup, ref=end)) for end in (old, new)]
    if Version(old) > Version(new):
        raise UsageError(f"{old} is later than {new}. Put the older release first.")
    found: list[tuple[Version, object]]
    if setup.target == PYPI:
        found = [(release.place, release) for release in pypi_releases(str(variant), index) if release.is_final]
    elif index or not target.file.source:
        variants = {end.variant for end in ends}
        found = [(each.place, each.origin) for each in offers(target, variant, index) if each.variant in variants]
    else:
        compiled = not any(release.variant == variant for release in target.releases)
        found = [(Version(each.version), each) for each in target.releases if compiled or each.variant == variant]
    nightlies = [end.origin.version if isinstance(end.origin, IndexRelease) else None for end in ends]
    first, last = (nightly or without_post(Version(ref)) for nightly, ref in zip(nightlies, (old, new), strict=True))
    # A release is cut from a branch, so it does not lie between two nightlies.
    versions = {version for version, origin in found if isinstance(origin, IndexRelease) or not all(nightlies)}
    if index:
        versions = _of_one_kind(versions, first, last)
    between = sorted(version for version in versions if first < version < last)
    return list(dict.fromkeys([old, *map(str, between), new]))


def _of_one_kind(versions: Iterable[Version], first: Version, last: Version) -> set[Version]:
    """An index may hold +cpu and +cu126 of each night."""
    kept = {version for version in versions if _kind_of_build(version) in map(_kind_of_build, (first, last))}
    inside = (each for each in kept if Version(first.public) <= Version(each.public) <= Version(last.public))
    for one, other in itertools.pairwise(sorted(inside)):
        if one.public == other.public and _kind_of_build(one) == _kind_of_build(other):
            raise UsageError(
                f"{one} and {other} differ only in a hash, so nothing says which is the later. "
                "Give their versions a date or a count, or search the commits with --repo."
            )
    return kept


def _kind_of_build(version: Version) -> str:
    """Its label, without any commit or date."""
    return re.sub(r"(^|\.)(g|git|d)?[0-9a-f]{7,}", "", version.local or "")


def _expand(typed: Setup, steps: int | None) -> list[Setup]:
    setup = where_patches_fit(typed)
    old, _, new = str(setup.ref).partition("..")
    if not old or not new or new.startswith(".") or ".." in new:
        raise UsageError(f"Cannot read the range {setup.ref!r}. Write both ends, as OLD..NEW.")
    refs = releases_between(setup, old, new) if are_releases(setup, old, new) else _commits_between(setup, old, new)
    refs = _without_unfit_releases(setup, refs) if are_releases(setup, old, new) else refs
    refs = spread(refs, steps) if steps else refs
    if len(refs) > MOST_BUILDS:
        raise UsageError(f"{setup.build_name} holds {len(refs):,} builds. Choose up to {MOST_BUILDS} with --steps.")
    setups = [dataclasses.replace(setup, ref=ref) for ref in refs]
    check_patches_fit_somewhere(typed, setups, f"in {setup.build_name}")
    return setups


def _without_unfit_releases(setup: Setup, refs: list[str]) -> list[str]:
    (target, variant), index = target_and_variant(setup), setup.options.index
    is_package = setup.target == PYPI
    releases = pypi_releases(str(variant), index) if is_package else offers(target, variant, index)
    withdrawn = {str(release.place) for release in releases if release.is_withdrawn}
    final = {str(release.place) for release in (final_releases(str(variant), index) if is_package else ())}
    left_out = [ref for ref in refs[1:-1] if (ref not in final if is_package else ref in withdrawn)]
    if left_out:
        foreign = f"not for {PLATFORM.title}"
        listed = ", ".join(f"{ref} ({'withdrawn' if ref in withdrawn else foreign})" for ref in left_out)
        progress.say(f"note: {setup.build_name} leaves out {listed}. To measure a withdrawn one, name it as a setup.")
    return [ref for ref in refs if ref not in left_out]


def _commits_between(setup: Setup, old: str, new: str) -> list[str]:
    """Along first parents, so that each commit follows the one before."""
    target, _ = target_and_variant(setup)
    first, last = (resolve_ref(setup, target, ref) for ref in (old, new))
    repository = repository_of(setup, target)
    if not repository.is_ancestor(first, last):
        advice = repository.shallow_advice or "Put the older commit first, or start from their merge base."
        raise UsageError(f"{old} is not an ancestor of {new} in {repository.location}. {advice}")
    descendants = set(git(repository.folder, "rev-list", "--ancestry-path", f"{first}..{last}").split())
    line = git(repository.folder, "rev-list", "--first-parent", "--reverse", f"{first}..{last}").split()
    return [first, *(commit for commit in line if commit in descendants)]


def where_patches_fit(setup: Setup) -> Setup:
    """With --patch-if-fits for each --patch, so that its text gives the same build in any command."""
    options = setup.options
    options = dataclasses.replace(options, patch=(), patch_if_fits=(*options.patch, *options.patch_if_fits))
    own = {name: value for name, value in setup.own.items() if name != "patch"}
    own |= {"patch_if_fits": (*setup.own["patch"], *own.get("patch_if_fits", ()))} if "patch" in setup.own else {}
    return dataclasses.replace(setup, options=options, own=own)


def check_patches_fit_somewhere(typed: Setup, setups: Iterable[Setup], stretch: str) -> None:
    """`setups` are made by `where_patches_fit`, and are read only as far as need be."""
    unfit = dict.fromkeys(range(len(typed.options.patch)), "none of them can be built")
    for setup in setups if unfit else ():
        try:
            misfits = patch_misfits(resolve(setup))
        except TransientBuildError:
            raise
        except (BuildError, UsageError):
            continue
        unfit = {index: reason for index in unfit if (reason := misfits[index][1]) is not None}
        if not unfit:
            return
    for index, reason in unfit.items():
        raise BuildError(
            f"The patch {typed.options.patch[index]} applies nowhere {stretch} ({reason}). "
            "Make it again from a source that it should mend, or leave it out."
        )


def commits_that_patches_feel(setup: Setup, repository: Repository, old: str, new: str) -> Iterator[str]:
    """Any other commit between the two has the patched files just as one of these has them."""
    paths = {path for name in setup.options.patch for path in touched_paths(read_patch(name))}
    submodules = {
        line.partition("\t")[2]
        for commit in (old, new)
        for line in git(repository.folder, "ls-tree", "-rdz", commit).split("\0")
        if line.startswith("160000")
    }
    wanted = [path for path in paths if path in submodules or not any(each.startswith(f"{path}/") for each in paths)]
    yield from (old, new)
    yield from git(repository.folder, "merge-base", old, new).split()
    listing = ("--literal-pathspecs", "rev-list", "--full-history", f"{old}...{new}", "--", *wanted)
    yield from git(repository.folder, *listing).split()
