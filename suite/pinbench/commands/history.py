"""The lines of releases and commits that a bisection walks."""

import dataclasses
from collections.abc import Iterator, Sequence

from packaging.version import Version

from pinbench.build.origins import EraSource
from pinbench.build.ranges import (
    check_patches_fit_somewhere,
    commits_that_patches_feel,
    is_range,
    releases_between,
    where_patches_fit,
)
from pinbench.build.releases import default_variants, offers
from pinbench.build.requirements import as_version, without_post
from pinbench.build.resolve import Resolved, commit_in, repository_of, resolve, resolve_ref
from pinbench.build.sources.repository import Repository
from pinbench.build.targets import ANY_PACKAGE, PROJECT, PYPI, Release, named_releases
from pinbench.commands.level import Level, Revision
from pinbench.request.setup import Setup
from pinbench.system import progress
from pinbench.system.errors import BuildError, UsageError


class History(Level):
    """Its constructor refuses bad input."""

    def __init__(self, old: Setup, new: Setup, skip: Sequence[str]) -> None:
        ends = _ends(where_patches_fit(old), where_patches_fit(new))
        self._setup = dataclasses.replace(old, variant=ends[0].variant)
        self._target = ends[0].target
        self._skip = skip
        versions = [_version(end) for end in ends]
        if versions[0] and versions[1]:
            self.old, self.new = Revision(versions[0], False, self), Revision(versions[1], False, self)
        else:
            self.old, self.new = (self.commit(self._commit_of(end)) for end in ends)
        if self.old == self.new:
            raise UsageError(f"OLD and NEW are both {self.old}. Give two different refs.")
        if self.old.is_commit:
            self.merge_base(self.old, self.new)
        self.skipped(self.old.is_commit)
        check_patches_fit_somewhere(self._setup, map(self.setup, self._patchable()), f"from {self.old} to {self.new}")

    @property
    def repository(self) -> Repository:
        return repository_of(self._setup, ANY_PACKAGE if self._setup.target == PYPI else self._target)

    @property
    def ends(self) -> list[Setup]:
        """With their options as the command's, they give the same history again."""
        return [dataclasses.replace(self._setup, ref=point.ref, own={}) for point in (self.old, self.new)]

    def setup(self, point: Revision) -> Setup:
        """A wheel never stands in for a commit, since it was built in another way."""
        setup, options = dataclasses.replace(self._setup, ref=point.ref), self._setup.options
        if not point.is_commit:
            options = dataclasses.replace(options, repo=None)
        elif setup.target == PYPI:
            setup = dataclasses.replace(setup, target=PROJECT, variant=None)
        elif setup.target != PROJECT:
            options = dataclasses.replace(options, from_="source")
        return where_patches_fit(dataclasses.replace(setup, options=options)).standalone()

    @property
    def preview(self) -> str | None:
        return None if self.old.is_commit else f"The releases to search: {', '.join(map(str, self.releases()))}"

    def releases(self) -> list[Revision]:
        """From OLD to NEW, whichever is the later."""
        ordered = sorted([self.old.ref, self.new.ref], key=Version)
        versions = releases_between(self.setup(self.old), *ordered)
        return [
            Revision(version, False, self) for version in (versions if ordered[0] == self.old.ref else versions[::-1])
        ]

    def source_of(self, release: Revision, stated: str | None = None) -> Revision:
        if self._setup.options.from_ == "wheel":
            raise BuildError("--from wheel rules out source builds.")
        if not (self._setup.options.repo or (self._setup.target != PYPI and self._target.repository)):
            if self._setup.target != PYPI and not self._target.file.commits:
                further = "--repo and --build-command" if self._setup.options.index else "nightly wheels and --index"
                raise BuildError(f"`pip wheel` does not build {self._target.name}. Go on with {further}.")
            raise BuildError("Give the package's repository with --repo to go on to its commits.")
        named = [] if self._setup.target == PYPI else named_releases(self._target, release.ref)
        recorded = next((each.commit for each in named if each.commit and each.variant == self._setup.variant), None)
        version = Version(release.ref)
        if stated and not recorded:
            try:
                return self.commit(self.repository.resolve(stated))
            except UsageError:
                # A release may be built from a private commit. Unlike a nightly, it still has its tag.
                if version.is_devrelease:
                    raise
        return self.commit(commit_in(self.repository, self._target, recorded or str(without_post(version))))

    def skipped(self, commits: bool) -> set[Revision]:
        """What --skip names among the commits, or among the releases."""
        points: set[Revision] = set()
        releases = [] if self.old.is_commit else self.releases()
        for typed in self._skip:
            ends = typed.split("..")
            versions = [version for version in map(as_version, ends) if version and "." in typed]
            if releases and len(versions) == len(ends):
                named = {each for each in releases if min(versions) <= Version(each.ref) <= max(versions)}
                if not named:
                    raise UsageError(f"--skip {typed} names none of {', '.join(map(str, releases))}.")
                points |= named
            elif commits:
                first, last = (self.repository.resolve(end) for end in (ends[0], ends[-1]))
                between = self._list(f"{first}..{last}") or self._list(f"{last}..{first}")
                points |= {self.commit(each) for each in (first, last, *between)}
        return points - {self.old, self.new}

    def _patchable(self) -> Iterator[Revision]:
        old, new = self.old, self.new
        if not old.is_commit:
            yield from self.releases()
            try:
                old, new = self.source_of(old), self.source_of(new)
            except (BuildError, UsageError):  # the search will end at the releases
                return
        for commit in commits_that_patches_feel(self._setup, self.repository, old.ref, new.ref):
            yield self.commit(commit)

    def _commit_of(self, end: Resolved) -> str:
        if end.tree and end.tree.diff_sha256:
            raise UsageError("The working tree has changes, and a bisection names commits. Commit them, or give a ref.")
        commit = end.tree.commit if end.tree else end.origin.commit if isinstance(end.origin, Release) else None
        return commit or resolve_ref(end.setup, end.target, _version(end) or str(end.setup.ref))


def _ends(old: Setup, new: Setup) -> list[Resolved]:
    """In one variant, or a change of library would be blamed on a commit."""
    if is_range(old) or is_range(new):
        raise UsageError("Give the two ends as two setups: bisect TARGET@OLD TARGET@NEW.")
    if dataclasses.replace(old, ref=new.ref, own=new.own) != new:
        raise UsageError("OLD and NEW may differ only in their ref. `pinbench compare` takes any two setups.")
    ends = [resolve(old), resolve(new)]
    if not ends[0].origin:
        raise UsageError("--interpreter and --image have no history to bisect. Leave them out.")
    if ends[0].variant == ends[1].variant:
        return ends
    shared = [variant for variant in _variants(ends[0]) if variant in _variants(ends[1])]
    if not shared and old.options.index:
        raise UsageError(
            f"--index has only one of {old.build_name} and {new.build_name}, "
            "and the other is built in another way. Give two that it has."
        )
    if not shared:
        raise UsageError(f"{old.build_name} and {new.build_name} have no variant in common. Bisect a shorter range.")
    progress.say(f"The two ends have different default variants, so every build is {shared[0]}.")
    return [resolve(dataclasses.replace(setup, variant=shared[0])) for setup in (old, new)]


def _variants(end: Resolved) -> list[str]:
    if isinstance(end.origin, EraSource):
        return list(end.origin.era.variants)
    if not end.release:
        return [end.variant] if end.variant else []
    offered = offers(end.target, None, end.setup.options.index)
    named = {each.variant for each in offered if without_post(each.version) == without_post(Version(end.release))}
    return [variant for variant in default_variants(end.target) if variant in named]


def _version(end: Resolved) -> str | None:
    is_as_typed = end.setup.target == PYPI and not end.setup.options.index
    return str(Version(end.setup.ref)) if is_as_typed and end.setup.ref else end.release
