"""From a setup to the exact wheel or source that it names, before anything is built."""

import contextlib
import dataclasses
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from pinbench.build.conda_releases import CondaRelease
from pinbench.build.listings import Listing, read_listing
from pinbench.build.origins import EraSource, Origin, Project, ProjectSource, Source, era_flags, recognise_era
from pinbench.build.other_index import lack_error
from pinbench.build.project_locks import Choice
from pinbench.build.pythons import feature_release
from pinbench.build.releases import find_offer
from pinbench.build.requirements import UserPins, as_version, is_release_number
from pinbench.build.sources import SdistTree, SubmoduleChoice, Tree
from pinbench.build.sources.commits import CommitTree, WorkingTree
from pinbench.build.sources.patches import misfit_error, read_patch, try_patches
from pinbench.build.sources.repository import Repository, UnreachableError, open_repository
from pinbench.build.targets import (
    ANY_PACKAGE,
    PROJECT,
    PYPI,
    Release,
    Target,
    Unlocked,
    Variant,
    all_targets,
    find_release,
    find_target,
    named_releases,
    published_builds,
    target_of_package,
    target_that_publishes,
)
from pinbench.build.wheels import PypiRelease, find_pypi_release, index_releases
from pinbench.request.setup import BUILDING_OPTIONS, COMPILING_OPTIONS, ENV, LAYOUT_OPTIONS, Setup
from pinbench.results.recipe import BuiltDependency, Compilation, Patch, Pin, Recipe
from pinbench.system.errors import BuildError, UsageError, nearest
from pinbench.system.platforms import PLATFORM, check_platform

_INSTALLING = re.compile(r"\bpip3? +install\b|setup\.py\b[^;&|]* (install|develop)\b")
_PACKAGE_NAME = re.compile(r"[a-z0-9]([\w.-]*[a-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class Resolved:
    setup: Setup
    target: Target
    """Whose Dockerfile and adapter it has."""
    variant: str | None
    origin: Origin | None
    """None where the user brings the software, with --interpreter or --image, or a result brings its recipe."""
    recipe: Recipe | None = None
    """That of a result, which is built again as it stands. With an origin too, it is a mixture of two builds."""
    shared_wheels: Sequence[Pin] | None = None
    """Those that all such mixtures have, and install once."""
    workload_requirements: tuple[str, ...] = ()
    workload_tools: tuple[str, ...] = ()
    """What its workloads import, and what runs them."""
    workload_conda: tuple[str, ...] = ()
    """The framework that runs a model, where the build under test is none."""

    @property
    def is_pinned(self) -> bool:
        return bool(self.origin or self.recipe)

    @property
    def source(self) -> Source:
        """Of a setup that is compiled."""
        assert isinstance(self.origin, Source)
        return self.origin

    @property
    def extras(self) -> UserPins:
        return UserPins.of(self.setup.options)

    @property
    def declared_variant(self) -> Variant | None:
        return None if self.setup.target == PYPI else self.target.file.variants.get(self.variant or "")

    @property
    def release(self) -> str | None:
        """The version, unless it is built from a repository."""
        origin = self.origin
        if isinstance(origin, Source):
            return origin.tree.sdist.version if origin.tree.sdist else None
        return str(origin.version) if origin and not isinstance(origin, Listing) else None

    @property
    def unlocked(self) -> Unlocked | None:
        """What its variant says of a build that has no lock."""
        variant = None if isinstance(self.origin, Release | EraSource) else self.declared_variant
        if self.variant is None and self.setup.target != PROJECT and (commits := self.target.file.commits):
            return Unlocked(package=self.target.name, conda=commits.conda, links=commits.links)
        return variant.stretch_of(as_version(self.release)) if variant else None

    @property
    def tree(self) -> Tree | None:
        return self.origin.tree if isinstance(self.origin, Source) else None

    @property
    def submodules(self) -> SubmoduleChoice:
        source, recipes = self.origin, self.target.file.source
        if not (isinstance(source, EraSource) and recipes):
            return SubmoduleChoice()
        return SubmoduleChoice([*source.era.submodules, *source.era_variant.submodules], recipes.moved_submodules)

    @property
    def project(self) -> Project | None:
        return self.origin.project if isinstance(self.origin, ProjectSource) else None

    @property
    def fixed_setup(self) -> Setup:
        """It names the same build after a branch has moved, or a release has come out."""
        origin, ref = self.origin, self.setup.ref
        if isinstance(origin, Source) and not origin.tree.diff_sha256:
            ref = origin.tree.commit or origin.tree.version
        elif isinstance(origin, Release | PypiRelease | CondaRelease) and not self.setup.options.repo:
            ref = str(origin.version)
        return dataclasses.replace(self.setup, ref=ref).standalone()


def resolve(setup: Setup) -> Resolved:
    resolved = _resolve(setup)
    if setup.options.patch:
        for patch, reason in patch_misfits(resolved)[: len(setup.options.patch)]:
            if reason is not None:
                raise misfit_error(patch, setup.build_name, reason)
    return resolved


def patch_misfits(resolved: Resolved) -> list[tuple[Patch, str | None]]:
    """Each patch, with the reason if it does not apply."""
    source, recipes = resolved.source, resolved.target.file.source
    trial = try_patches(source.patches, source.tree, recipes.moved_submodules if recipes else {})
    return list(zip(source.patches, trial.misfits, strict=True))


def _resolve(setup: Setup) -> Resolved:
    options = setup.options
    check_platform(is_pinned=not (options.interpreter or options.image))
    target, variant = target_and_variant(setup)
    if options.interpreter or options.image:
        if building := options.given(*BUILDING_OPTIONS):
            raise UsageError(f"{building[0]} changes a build, and --interpreter and --image build nothing.")
        return Resolved(setup, target, variant, None)
    UserPins.of(options)  # refuses a bad --python or --with before anything is fetched
    if options.from_ == "wheel" and (compiling := options.given(*COMPILING_OPTIONS)):
        raise UsageError(f"{compiling[0]} needs a build from source. Leave out --from wheel.")
    if setup.target == ENV:
        return _environment(setup)
    if (laid_out := options.given(*LAYOUT_OPTIONS)) and setup.target != PROJECT:
        raise UsageError(f"{laid_out[0]} is for a project or an environment. --with adds a package to any build.")
    if setup.target == PYPI:
        return Resolved(setup, target, variant, _from_pypi(setup, str(variant)))
    if setup.target == PROJECT:
        if options.from_ == "wheel":
            raise UsageError("A project is always built from its source. For a published wheel, use pypi:NAME.")
        return Resolved(setup, target, None, _project(setup, _tree(setup, target, setup.ref)))
    setup = dataclasses.replace(setup, variant=variant)
    if target.file.source and not names_a_nightly(setup, setup.ref):
        origin = _by_recipes(setup, target)
        return Resolved(setup, target, origin.variant, origin)
    resolved = _commit(setup, target) if _is_commit(setup, target) else _release(setup, target)
    resolved.extras.check_beside_conda(target.name, resolved.unlocked.conda if resolved.unlocked else ())
    return resolved


def _environment(setup: Setup) -> Resolved:
    options = setup.options
    for word in (*options.given(*COMPILING_OPTIONS, "from_"), *["A ref"] * bool(setup.ref)):
        raise UsageError(f"{word} is for a build of one package, and {ENV}:PATH installs a list of them. Leave it out.")
    listing = read_listing(setup.variant, Choice.of(options), UserPins.of(options))
    if listing.lock.indexes and not options.index and (index := listing.other_index()):
        setup = setup.with_own(index=index)
    return Resolved(setup, ANY_PACKAGE, None, listing)


def names_a_nightly(setup: Setup, ref: str | None) -> bool:
    is_version = not setup.options.repo if ref is None else "." in ref and as_version(ref) is not None
    return bool(setup.options.index) and is_version and not _wants_source(setup)


def _is_commit(setup: Setup, target: Target) -> bool:
    """With --repo, a version is a tag of that repository, which may not be what was published."""
    ref = setup.ref
    if names_a_nightly(setup, ref):
        return False
    is_release = ref is None or ("." in ref and as_version(ref)) or named_releases(target, ref)
    return bool(setup.options.repo) or not is_release


def _release(setup: Setup, target: Target) -> Resolved:
    offer = find_offer(target, setup.variant, setup.ref, setup.options.index)
    origin, python = offer.origin, setup.options.python
    if _wants_source(setup) and isinstance(origin, Release) and origin.wheel:
        published = find_pypi_release(origin.wheel.name, origin.wheel.version)
        origin = published if published.sdist else origin
    resolved = Resolved(setup, target, offer.variant, origin)
    if _wants_source(setup) and not isinstance(origin, PypiRelease):
        return _commit(dataclasses.replace(setup, ref=str(origin.version)), target)
    if isinstance(origin, CondaRelease) and python and feature_release(python) not in origin.pythons:
        raise UsageError(
            f"{setup.build_name} is built for Python {', '.join(origin.pythons)}. Give --python one of them."
        )
    if isinstance(origin, PypiRelease):
        return dataclasses.replace(resolved, origin=_wheel_or_sdist(setup, origin, resolved.unlocked))
    return resolved


def _commit(setup: Setup, target: Target) -> Resolved:
    options, variant = setup.options, setup.variant or target.variant_of_wheels()
    if options.from_ == "wheel":
        raise UsageError(f"{setup.build_name} names a commit, and --from wheel a release. Leave one out.")
    if not (target.file.commits or options.build_command):
        raise UsageError(
            f"`pip wheel` does not build {target.name}, so it has no {setup.ref or 'build'} from source. "
            "Name a release, give --repo with --build-command, or take nightly wheels with --index."
        )
    if not (options.repo or target.repository):
        raise UsageError(
            f"Compiling {target.name} takes long, so {setup.build_name} needs --repo. Or name a release, or take "
            "nightly wheels with --index."
        )
    stretch = target.file.variants[variant].stretch_of(None) if variant else None
    if variant and (not stretch or stretch.conda_package):
        raise UsageError(f"{target.name}:{variant} is a published build. For a commit, leave out the variant.")
    return Resolved(setup, target, variant, _project(setup, _tree(setup, target, setup.ref), stretch))


def repository_of(setup: Setup, target: Target) -> Repository:
    return open_repository(setup.options.repo or target.repository or ".")


def commit_in(repository: Repository, target: Target, ref: str) -> str:
    """A release's number stands for its tag."""
    if target.file.commits and is_release_number(ref):
        with contextlib.suppress(UsageError):
            return repository.resolve(target.file.commits.tag.replace("{version}", ref))
    return repository.resolve(ref)


def resolve_ref(setup: Setup, target: Target, ref: str) -> str:
    try:
        return commit_in(repository_of(setup, target), target, ref)
    except UnreachableError as error:
        advice = f"\n{published_builds(target)}" if target.releases else ""
        raise UnreachableError(f"{error}\nGive a clone that you have, or another URL, with --repo.{advice}") from None


def _wants_source(setup: Setup) -> bool:
    return setup.options.from_ == "source" or bool(setup.options.given(*COMPILING_OPTIONS))


def target_and_variant(setup: Setup) -> tuple[Target, str | None]:
    if setup.target == PYPI:
        if not _PACKAGE_NAME.fullmatch(setup.variant or ""):
            raise UsageError(
                f"{setup.build_name} names no package. Write pypi:NAME@VERSION, such as pypi:numpy@1.19.5."
            )
        package = canonicalize_name(str(setup.variant))
        return target_of_package(package, setup.options.targets), package
    if setup.target == ENV:
        return ANY_PACKAGE, None
    target = ANY_PACKAGE if setup.target == PROJECT else find_target(setup.target, setup.options.targets)
    variants, is_brought = target.file.variants, setup.options.interpreter or setup.options.image
    if not (target == ANY_PACKAGE or target.runs_here or is_brought):
        others = [name for name, each in all_targets(setup.options.targets).items() if each.runs_here]
        raise UsageError(
            f"{target.name} has no build for {PLATFORM.title}. Name one that has: {', '.join(others)}, "
            f"{PYPI}:NAME or {PROJECT}."
        )
    if setup.variant and setup.variant not in variants:
        advice = nearest(setup.variant, variants) if variants else "Use --flag to vary its build."
        raise UsageError(f"{setup.target} has no variant {setup.variant!r}. {advice}")
    for name, value in setup.variables.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in target.file.build_flags):
            raise UsageError(
                f"{name} is a build flag, and as a variable it changes nothing. Use --flag {name}={value}."
            )
    # On Arm, the user's own build may have a GPU where no variant has.
    is_free = not variants or (
        is_brought and not setup.variant and (target.file.gpu_modes or target.variant_for("gpu"))
    )
    return target, _gpu_variant(setup, target) if setup.options.wants_gpu and not is_free else setup.variant


def _gpu_variant(setup: Setup, target: Target) -> str | None:
    preferred = target.variant_for("gpu")
    if not preferred:
        raise UsageError(f"The target {target.name} has no GPU variant. Run it on the CPU, or leave it out.")
    if setup.variant and "gpu" not in target.file.variants[setup.variant].devices:
        raise UsageError(f"{setup.build_name} runs only on CPUs. For --device gpu, write {target.name}:{preferred}.")
    return setup.variant or preferred


def _by_recipes(setup: Setup, target: Target) -> Release | EraSource:
    options, ref = setup.options, setup.ref
    assert target.file.source
    if options.build_command:
        raise UsageError(f"{target.name} is compiled by its own recipes. For --build-command, use project@REF.")
    was_published = any(setup.variant in (None, release.variant) for release in target.releases)
    may_be_wheel = was_published and not _wants_source(setup)
    if not options.repo:
        named = named_releases(target, ref or target.releases[-1].version)
        if options.from_ == "wheel" or (may_be_wheel and (named or is_release_number(ref))):
            return find_release(target, setup.variant, ref)
        ref = (named[0].commit or named[0].version) if named else ref
    tree = _tree(setup, target, ref)
    wheels = [release for release in target.releases if release.commit == tree.commit and not tree.diff_sha256]
    for release in wheels if may_be_wheel else ():
        if setup.variant in (None, release.variant):
            return release
    if options.from_ == "wheel":
        raise UsageError(f"No such wheel was built from commit {tree.commit}. {published_builds(target)}")
    era = recognise_era(target.file.source, tree)
    variant = setup.variant or next(iter(era.variants))
    if variant not in era.variants:
        raise UsageError(f"{setup.build_name} is of the era {era.name}, whose variants are {', '.join(era.variants)}.")
    return EraSource(tree, era_flags(era, variant, tree, options.flag), _patches(setup), era, variant)


def _from_pypi(setup: Setup, package: str) -> PypiRelease | ProjectSource:
    options = setup.options
    if "repo" in setup.own:
        raise UsageError(f"{setup.build_name} comes from the package index. With --repo, use project@REF.")
    if options.index and not options.with_ and not index_releases(package, options.index):
        raise lack_error(options.index, package)
    return _wheel_or_sdist(setup, find_pypi_release(package, setup.ref, options.index), None)


def _wheel_or_sdist(setup: Setup, release: PypiRelease, stretch: Unlocked | None) -> PypiRelease | ProjectSource:
    options, package = setup.options, release.package
    has_wheel = release.wheel_file(options.python) if options.python else release.wheel_pythons
    if has_wheel and not _wants_source(setup):
        return release
    if options.from_ == "wheel" or not release.sdist:
        wheels = f"wheels for Python {', '.join(release.wheel_pythons)}" if release.wheel_pythons else "no wheel"
        raise UsageError(
            f"{package} {release.version} has {wheels} on {PLATFORM.title}, and "
            f"{'a' if release.sdist else 'no'} source distribution. Check the version, --python and --from."
        )
    return _project(setup, SdistTree(release.sdist, release.date), stretch)


def _project(setup: Setup, tree: Tree, stretch: Unlocked | None = None) -> ProjectSource:
    options = setup.options
    if _INSTALLING.search(options.build_command or ""):
        raise UsageError("--build-command must not install. Build in place, or leave a wheel: `pip wheel --no-deps .`")
    own = stretch.flags if stretch else {}
    flags = own | {name: f"{own[name]} {value}" if name in own else value for name, value in options.flag.items()}
    whole = ProjectSource(tree, flags, _patches(setup), options.build_command, "", Choice.of(options))
    if options.package and (folder := whole.project.layout.folder_of(options.package)):
        part = whole.part(folder, whole.choice)
        return dataclasses.replace(part, command=options.build_command or part.command)
    if not options.build_command and "python/setup.py" in tree.paths and not Project(tree, {}).is_packaged:
        raise UsageError("Its packaging is in python/. Give --package python.")
    return whole


def _patches(setup: Setup) -> list[Patch]:
    return list(map(read_patch, (*setup.options.patch, *setup.options.patch_if_fits)))


def _tree(setup: Setup, target: Target, ref: str | None) -> Tree:
    repository = repository_of(setup, target)
    if ref is None and repository.has_working_tree and (tree := WorkingTree(repository)).diff_sha256:
        if setup.options.submodule:
            raise UsageError("--submodule changes a commit, and the working tree has changes of its own. Give a ref.")
        return tree
    return CommitTree(repository, resolve_ref(setup, target, ref or "HEAD")).with_submodules(setup.options.submodule)


def with_own_adapter(resolved: Resolved) -> Resolved:
    """A project that is a framework runs built-in work through that framework's adapter."""
    outside = resolved.setup.options.targets
    if isinstance(resolved.origin, Listing):
        return _with_listed_adapter(resolved, resolved.origin)
    for name in resolved.project.names if resolved.project and resolved.setup.target == PROJECT else ():
        if (target := target_of_package(name, outside)) != ANY_PACKAGE:
            return dataclasses.replace(resolved, target=target)
        if owner := target_that_publishes(name, outside):
            return dataclasses.replace(resolved, target=owner, variant=owner.variant_of_wheels(name))
    return resolved


def _with_listed_adapter(resolved: Resolved, listing: Listing) -> Resolved:
    names = {
        *(entry.name for entry in listing.lock.under(resolved.extras).wanted(resolved.extras)),
        *resolved.extras.pypi,
    }
    names |= {"torch" if pin.name == "pytorch" else pin.name for pin in listing.conda}
    found = {
        each.name: each
        for name in names
        if (each := target_of_package(name, resolved.setup.options.targets)) != ANY_PACKAGE
    }
    if len(found) > 1:
        raise UsageError(
            f"{resolved.setup.build_name} has several frameworks that could run this work: {', '.join(sorted(found))}. "
            "Leave all but one out with --without."
        )
    return dataclasses.replace(resolved, target=next(iter(found.values()), ANY_PACKAGE))


def with_stored_source(resolved: Resolved) -> Resolved:
    """With the source that a result's recipe was compiled from. Its setup says where that is, with --repo."""
    if resolved.origin or not (stored := resolved.recipe and resolved.recipe.compilation):
        return resolved
    tree, recipes = _stored_tree(resolved.setup, stored), resolved.target.file.source
    patches = [patch.model_copy(update={"applied": False}) for patch in stored.patches]
    if not stored.era:
        return dataclasses.replace(resolved, origin=ProjectSource(tree, stored.flags, patches, stored.command))
    for era in recipes.eras if recipes else ():
        if era.name == stored.era and stored.variant in era.variants:
            return dataclasses.replace(resolved, origin=EraSource(tree, stored.flags, patches, era, stored.variant))
    raise BuildError(f"This pinbench has no era {stored.era} with the variant {stored.variant}. Upgrade it.")


def stored_dependency(resolved: Resolved, dependency: BuiltDependency) -> Resolved:
    if dependency.sdist:
        return dataclasses.replace(resolved, origin=ProjectSource(SdistTree(dependency.sdist), {}, [], None))
    if not (isinstance(resolved.origin, ProjectSource) and dependency.path):
        raise UsageError("The result's recipe is none that pinbench writes. Do not trust it.")
    return dataclasses.replace(resolved, origin=resolved.origin.part(dependency.path))


def _stored_tree(setup: Setup, compilation: Compilation) -> Tree:
    if compilation.sdist:
        return SdistTree(compilation.sdist)
    if not (setup.options.repo and compilation.commit):
        raise UsageError("The result does not say where its source is. Give a clone with --repo.")
    try:
        repository = open_repository(setup.options.repo)
        tree = CommitTree(repository, repository.resolve(compilation.commit))
    except (UsageError, BuildError) as error:
        raise type(error)(f"{error}\nGive a clone that has commit {compilation.commit} with --repo.") from None
    if not compilation.diff_sha256:
        return tree.with_submodules(compilation.moved_submodules)
    working = WorkingTree(repository) if repository.has_working_tree else None
    if not (working and (working.commit, working.diff_sha256) == (tree.commit, compilation.diff_sha256)):
        raise UsageError(
            "It was built from uncommitted changes, and a result holds only their hash. "
            "Give that very working tree with --repo, or ask for a result of a commit."
        )
    return working
