"""The levels among packages: two environments, the mixtures of two builds, and one package's history in a mixture."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name

from pinbench.build.conda_needs import build_of
from pinbench.build.listings import Listing
from pinbench.build.mixtures import OWN_CODE, PYTHON, Mixtures, Packages, differing, is_wheel, version_in
from pinbench.build.origins import Project
from pinbench.build.releases_between import ReleasesBetween
from pinbench.build.requirements import as_version, exact_version, requirement_name
from pinbench.build.resolve import Resolved, commit_in, resolve
from pinbench.build.sources.commits import CommitTree
from pinbench.build.sources.repository import Repository, open_repository
from pinbench.build.targets import PROJECT, PYPI, target_of_package
from pinbench.build.wheels import PypiRelease
from pinbench.commands.level import AS_RECORDED, Level, Revision
from pinbench.request import Request
from pinbench.request.setup import ENV, Setup, SetupOptions
from pinbench.results.recipe import Pin
from pinbench.runtimes.builder import Built
from pinbench.stats.groups import Carried
from pinbench.system.errors import BuildError, UsageError
from pinbench.system.files import value_hash
from pinbench.system.privacy import scrub

_SETTINGS = ("device", "threads", "set", "targets")


class Upgrade(Level):
    """Two environments. Its constructor refuses bad input."""

    preview = None
    is_among_packages = True

    def __init__(self, old: Setup, new: Setup, skip: Sequence[str]) -> None:
        settings = [(each.variables, *(getattr(each.options, name) for name in _SETTINGS)) for each in (old, new)]
        if old.target != new.target or settings[0] != settings[1]:
            raise UsageError(
                "OLD and NEW must both be environments, with the same variables and settings. "
                "`pinbench explain --test` takes any two setups."
            )
        for typed in (each for each in skip if not exact_version(each)):
            raise UsageError(f"Between two environments, --skip takes a release such as numpy==1.17.0, not {typed!r}.")
        ends = [resolve(old), resolve(new)]
        if not all(each.origin for each in ends):
            raise UsageError(
                "--interpreter and --image have no pins to mix. Give env:FOLDER for a virtual environment."
            )
        if len({each.setup.options.index for each in ends} - {None}) > 1:
            raise UsageError(
                "OLD and NEW name two indexes, and a mixture has one. Give --index one that has all wheels."
            )
        if old == new:
            raise UsageError(f"OLD and NEW are both {old.build_name}. Give two different environments.")
        names = [each.build_name for each in (old, new)] if old.variant != new.variant else ["OLD", "NEW"]
        self.old, self.new = (Revision(scrub(name), False, self) for name in names)
        self._resolved = dict(zip((self.old, self.new), ends, strict=True))

    def setup(self, point: Revision) -> Setup:
        return self._resolved[point].setup.standalone()

    def resolved(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        return self._resolved[point]


class MixtureLevel(Level):
    is_among_packages = True
    title = "mixtures of the packages"

    def __init__(self, ends: Sequence[Revision], built: Sequence[Built], outer: "MixtureLevel | None") -> None:
        """`outer` is the level that its two ends are mixtures of."""
        old, new = (each.recipe for each in built)
        assert old
        assert new
        self.within, self._ends, self._built = ends[0], ends, built
        stated = [text for each in built for text in _stated(each.resolved)]
        self.mixtures = Mixtures(old, new, ends[1].setup.options.index or ends[0].setup.options.index, stated)
        self._outermost: Mixtures = outer._outermost if outer else self.mixtures
        self.is_of_environments = old.target == ENV
        self._carried: dict[str, Carried] = {}

    def point(self, carried: Carried) -> Revision:
        for end, own in zip(self._ends, (Carried(), self.mixtures.keys), strict=True):
            if carried == own:
                return end
        mark = value_hash([self._ends[0].key, self._ends[1].key, sorted(carried)])[:6]
        self._carried[ref := f"mixture {len(carried)} of {len(self.mixtures.keys)} ({mark})"] = carried
        return Revision(ref, False, self)

    def setup(self, point: Revision) -> Setup:
        carried = self._carried[point.ref]
        return self.setup_of(self.mixtures.packages(carried), carried)

    def resolved(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        carried = self._carried[point.ref]
        return self.resolved_of(point, self.mixtures.packages(carried), carried)

    def setup_of(self, packages: Packages, carried: Carried) -> Setup:
        """That of the end whose code it has, with the packages that differ from that end's."""
        is_new = OWN_CODE in carried
        changed = differing(self.mixtures.new if is_new else self.mixtures.old, packages)
        setup = self._ends[is_new].setup
        left_out = tuple(key for key in changed if key not in packages and (is_wheel(key) or self._lists_conda))
        options = dataclasses.replace(
            setup.options, without=tuple(x for x in setup.options.without if x not in packages)
        )
        pins = tuple(self._pins({key: packages[key] for key in changed if key in packages}))
        return self._with_pins(dataclasses.replace(setup, options=options), packages, with_=pins, without=left_out)

    def listed(self, packages: Packages, target: str = ENV, ref: str | None = None, **options: object) -> Setup:
        """A setup that names every package."""
        base = self._ends[0].setup
        settings = {name: value for name, value in base.options.values.items() if name in _SETTINGS}
        lacking = self.mixtures.lacking(packages) if target == ENV else []
        setup = Setup(base.variables, target, None, ref, SetupOptions(**settings))
        return self._with_pins(setup, packages, **options, with_=tuple(self._pins(packages)), without=tuple(lacking))

    def resolved_of(self, point: Revision, packages: Packages, carried: Carried) -> Resolved:
        recipe = self.mixtures.recipe(packages, OWN_CODE in carried)
        return dataclasses.replace(
            self._built[OWN_CODE in carried].resolved,
            setup=dataclasses.replace(self._ends[0].setup, variant=None, ref=str(point)),  # for messages
            recipe=recipe,
            shared_wheels=self._outermost.shared_wheels(recipe),
        )

    @property
    def _lists_conda(self) -> bool:
        return any(isinstance(origin := each.resolved.origin, Listing) and origin.conda for each in self._built)

    def _pins(self, packages: Packages) -> Iterator[str]:
        """Where no list names the conda packages, they follow from the Python."""
        for key, pin in packages.items():
            if is_wheel(key):
                yield f"{key}=={pin.version}"
            elif self._lists_conda and key not in (PYTHON, OWN_CODE):
                yield f"conda:{pin.name}={pin.version}={build_of(pin)}"

    def _with_pins(self, setup: Setup, packages: Packages, **options: object) -> Setup:
        options |= {"python": packages[PYTHON].version, "index": self.mixtures.index}
        return setup.with_own(**{name: value for name, value in options.items() if value}).standalone()


def _stated(resolved: Resolved) -> list[str]:
    """What its list and --with ask for, which may name extras."""
    lock = resolved.origin.lock if isinstance(resolved.origin, Listing) else resolved.project and resolved.project.lock
    return [*(entry.requirement for entry in (lock.installed if lock else ())), *resolved.extras.pypi.values()]


class PackageHistory(Level):
    """One package's releases and commits, while the other packages stay as they are in one mixture."""

    is_among_packages = True
    package: str

    def __init__(
        self,
        outer: MixtureLevel,
        mixtures: tuple[Carried, Carried],
        key: str,
        request: Request,
        wheel_of: Callable[[Resolved], Pin],
    ) -> None:
        before, after = mixtures
        self.outer, self._carried, self._key, self._request, self._wheel_of = outer, before, key, request, wheel_of
        ends = [outer.mixtures.packages(each) for each in (before, after)]
        self._between = ReleasesBetween(outer.mixtures, self._key, ends[0], ends[1])
        self.within, self.package = outer.point(before), self._key.removeprefix("conda:")
        self.title = f"the versions of {self.package}"
        refs = [version_in(each, self._key) for each in ends]
        refs = refs if refs[0] != refs[1] else [each[self._key].file for each in ends]
        self.old, self.new = (Revision(ref, False, self) for ref in refs)
        self._ends = {self.old: outer.point(before), self.new: outer.point(after)}
        self._packages: dict[Revision, Packages] = {self.old: ends[0], self.new: ends[1]}

    def releases(self) -> list[Revision]:
        """Without the withdrawn ones, which no installer would choose."""
        between = (
            Revision(version, False, self) for version, is_withdrawn in self._versions.items() if not is_withdrawn
        )
        return [self.old, *between, self.new]

    def withdrawn(self, before: Revision, last: Revision) -> list[str]:
        refs = [self.old.ref, *self._versions, self.new.ref]
        return [ref for ref in refs[refs.index(before.ref) + 1 : refs.index(last.ref)] if self._versions[ref]]

    def companions(self, before: Revision, after: Revision) -> dict[str, tuple[str, str]]:
        """The other packages that differ between two of its builds."""
        a, b = map(self._packages_at, (before, after))
        others = (key for key in differing(a, b) if key != self._key)
        return {key.removeprefix("conda:"): (version_in(a, key), version_in(b, key)) for key in others}

    def changing_companions(self, before: Revision, after: Revision) -> list[str]:
        """The keys of those that both builds have."""
        a, b = map(self._packages_at, (before, after))
        return [key for key in differing(a, b) if key != self._key and key in a and key in b]

    def key(self, point: Revision) -> str:
        return (
            self._ends[point].key
            if point in self._ends
            else f"{self.package} {point.ref} in {self._ends[self.old].key}"
        )

    def can_be_typed(self, point: Revision) -> bool:
        return self.outer.is_of_environments or not point.is_commit

    def setup(self, point: Revision) -> Setup:
        if point.is_commit:
            return self.standalone(point)
        return self.outer.setup_of(self._packages_at(point), self._carried)

    def standalone(self, point: Revision) -> Setup:
        packages = self._packages_at(point)
        if point.is_commit:
            own = {name: value for name, value in self._own_setup(point).own.items() if name in ("repo", "package")}
            others = {key: pin for key, pin in packages.items() if key != self._key}
            return self.outer.listed(others, PROJECT, point.ref, **own)
        return self.outer.listed(packages) if self.outer.is_of_environments else point.setup

    def resolved(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        if point in self._ends:
            return self._ends[point].level.resolved(self._ends[point])
        return self.outer.resolved_of(
            point, self._with(point, submodules) if submodules else self._packages_at(point), self._carried
        )

    def source(self, point: Revision, submodules: Mapping[str, str] = AS_RECORDED) -> Resolved:
        setup = self._own_setup(point)
        return resolve(setup.with_own(submodule=dict(submodules)) if submodules else setup)

    def skipped(self, commits: bool) -> set[Revision]:
        named = {as_version(exact_version(x)) for x in self._request.skip if requirement_name(x) == self.package} - {
            None
        }
        return set() if commits else {each for each in self.releases()[1:-1] if as_version(each.ref) in named}

    @property
    def repository(self) -> Repository:
        return open_repository(self._location)

    def source_of(self, release: Revision, stated: str | None = None) -> Revision:
        if not (is_wheel(self._key) and as_version(release.ref)):
            raise BuildError("Only a release from an index of wheels is followed into its repository.")
        repository = self.repository
        try:
            return self.commit(repository.resolve(f"{self.package}-{release.ref}"))
        except UsageError:
            return self.commit(commit_in(repository, target_of_package(self.package), release.ref))

    @property
    def _location(self) -> str:
        """Between two environments, --repo is taken to be the guilty package's."""
        named = {canonicalize_name(name): place for name, place in self._request.repo_of.items()}
        shared = self._ends[self.old].setup.options.repo if self.outer.is_of_environments else None
        if not (location := named.get(canonicalize_name(self.package), shared)):
            raise BuildError(f"To go on to its commits, give its repository with --repo-of {self.package}=PATH.")
        return location

    @functools.cached_property
    def _versions(self) -> dict[str, bool]:
        return self._between.versions()

    def _packages_at(self, point: Revision) -> Packages:
        if point not in self._packages:
            self._packages[point] = (
                self._with(point, AS_RECORDED) if is_wheel(self._key) else self._between.with_conda(point.ref)
            )
        return self._packages[point]

    def _with(self, point: Revision, submodules: Mapping[str, str]) -> Packages:
        resolved = self.source(point, submodules)
        if (wheel := self._wheel_of(resolved)).name != self._key:
            raise BuildError(f"{resolved.setup.build_name} builds {wheel.name}, and not {self.package}.")
        dated = resolved.origin if isinstance(resolved.origin, PypiRelease) else resolved.source.tree
        return self._between.with_wheel(wheel, dated.date, not point.is_commit)

    def _own_setup(self, point: Revision) -> Setup:
        """It builds the package alone."""
        python = self._between.before[PYTHON].version
        if not point.is_commit:
            index = self._between.index_of(self._key)
            return Setup({}, PYPI, self.package, point.ref, SetupOptions(python=python, index=index))
        layout = Project(CommitTree(self.repository, point.ref), {}).layout
        folders = [folder for folder in layout.folders if layout.names(folder)[:1] == [self.package]]
        package = folders[0] if folders and self.package not in layout.names("") else None
        options = SetupOptions(repo=self._location, python=python, package=package)
        return Setup({}, PROJECT, None, point.ref, options).standalone()
