"""A setup whose ref is OLD..NEW stands for the releases or the commits between them."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from packaging.version import Version

from pinbench.builds.mending import check_patches_fit_somewhere, where_patches_fit
from pinbench.builds.pypi import final_releases, pypi_releases
from pinbench.builds.releases import is_release_number, without_post
from pinbench.builds.resolve import Resolved, repository_of, resolve, resolve_ref, target_and_variant
from pinbench.builds.setup import Setup
from pinbench.builds.sources.git import git
from pinbench.builds.sources.repository import forget_fetches
from pinbench.builds.targets import PROJECT, PYPI
from pinbench.system import progress
from pinbench.system.cache import forget_checks
from pinbench.system.errors import UsageError

MOST_BUILDS = 200
Item = TypeVar("Item")


def resolve_all(setups: Sequence[Setup], steps: int | None = None) -> list[Resolved]:
    forget_fetches()
    forget_checks()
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
    return setup.target == PYPI or from_index


def releases_between(setup: Setup, old: str, new: str) -> list[str]:
    """With both ends, and with withdrawn ones. A release that was issued again counts once."""
    target, variant = target_and_variant(setup)
    for end in (old, new):
        resolve(dataclasses.replace(setup, ref=end))
    if Version(old) > Version(new):
        raise UsageError(f"{old} is later than {new}. Put the older release first.")
    if setup.target == PYPI:
        versions = [release.version for release in pypi_releases(str(variant)) if not release.version.is_prerelease]
    else:
        compiled = not any(release.variant == variant for release in target.releases)
        versions = [Version(release.version) for release in target.releases if compiled or release.variant == variant]
    first, last = without_post(Version(old)), without_post(Version(new))
    between = sorted(version for version in set(map(without_post, versions)) if first < version < last)
    return list(dict.fromkeys([old, *map(str, between), new]))


def _expand(typed: Setup, steps: int | None) -> list[Setup]:
    setup = where_patches_fit(typed)
    old, _, new = str(setup.ref).partition("..")
    if not old or not new or new.startswith(".") or ".." in new:
        raise UsageError(f"Cannot read the range {setup.ref!r}. Write both ends, as OLD..NEW.")
    refs = releases_between(setup, old, new) if are_releases(setup, old, new) else _commits_between(setup, old, new)
    refs = _without_unfit_releases(setup, refs) if setup.target == PYPI else refs
    refs = spread(refs, steps) if steps else refs
    if len(refs) > MOST_BUILDS:
        raise UsageError(f"{setup.build_name} holds {len(refs):,} builds. Choose up to {MOST_BUILDS} with --steps.")
    setups = [dataclasses.replace(setup, ref=ref) for ref in refs]
    check_patches_fit_somewhere(typed, setups, f"in {setup.build_name}")
    return setups


def _without_unfit_releases(setup: Setup, refs: list[str]) -> list[str]:
    package = str(target_and_variant(setup)[1])
    final = {str(without_post(release.version)) for release in final_releases(package)}
    withdrawn = {str(without_post(release.version)) for release in pypi_releases(package) if release.is_withdrawn}
    left_out = [ref for ref in refs[1:-1] if ref not in final]
    if left_out:
        listed = ", ".join(f"{ref} ({'withdrawn' if ref in withdrawn else 'not for Linux x86-64'})" for ref in left_out)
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
