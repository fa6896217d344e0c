"""The one road to installed software: source, wheel, recipe, environment. A result's recipe joins it half way."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pinbench.build.conda_releases import CondaRelease
from pinbench.build.layers import Stack
from pinbench.build.listings import Listing
from pinbench.build.origins import EraSource
from pinbench.build.other_index import take_listed
from pinbench.build.pinning import Pinner, Unbuilt, versions_of
from pinbench.build.resolve import Resolved, stored_dependency, with_stored_source
from pinbench.build.sources.patches import misfit_error
from pinbench.build.targets import ANY_PACKAGE, PROJECT, PYPI, Release
from pinbench.build.wheels import NO_VERSION, IndexRelease, PypiRelease, stated_commit, wheel_facts
from pinbench.request.setup import ENV
from pinbench.results.recipe import BuiltDependency, Pin, Recipe
from pinbench.runtimes import Environment
from pinbench.runtimes.compiler import Wheel, compilation_order, compiled_wheel
from pinbench.runtimes.runtime import Runtime
from pinbench.system import WORKER
from pinbench.system.errors import BuildError
from pinbench.system.platforms import PLATFORM

Made = TypeVar("Made")
# Some wheels ship such modules by mistake, and a workload's own of that name is meant.
_STRAY = re.compile(r"tests?|testing|setup|conftest|docs?|examples?|scripts|tools|utils|src|bench.*|pinbench_worker")


@dataclass(frozen=True)
class Built:
    resolved: Resolved
    environment: Environment
    recipe: Recipe | None
    """None where the user brought the software."""
    package: str | None
    modules: frozenset[str]
    """The top-level modules under test, which nothing else may stand in for."""


class Builder:
    """The setups that it is given share their pins, with each other and with any that it builds later."""

    def __init__(self, runtime: Runtime, setups: Sequence[Resolved]) -> None:
        self.runtime = runtime
        self.setups = setups
        self._wheels: list[tuple[Resolved, Wheel | BuildError]] = []
        self._recipes: list[tuple[Resolved, Recipe | BuildError]] = []
        for resolved in setups:
            runtime.check(resolved)

    def build(self, resolved: Resolved) -> Built:
        if not resolved.is_pinned:
            package = resolved.variant if resolved.setup.target == PYPI else None
            return Built(resolved, self.runtime.own_software(resolved), None, package, frozenset())
        resolved = with_stored_source(resolved)
        recipe = self.recipe(resolved)
        environment = self.runtime.install(Stack.of(recipe, self._shared_wheels(resolved, recipe)))
        return Built(resolved, environment, recipe, *self._under_test(resolved, recipe))

    def recipe(self, resolved: Resolved) -> Recipe:
        """It compiles what has no wheel yet, and installs nothing."""
        if resolved.recipe:
            return (
                resolved.recipe
                if resolved.shared_wheels is not None
                else self._with_own_wheels(resolved, resolved.recipe)
            )
        return _once(self._recipes, resolved, self._new_recipe)

    def _new_recipe(self, resolved: Resolved) -> Recipe:
        origin, pinner = resolved.origin, self._pinner
        wheel = self._wheel(pinner, resolved) if _has_wheel(resolved) else None
        facts = wheel_facts(wheel.wheel) if wheel else None
        built = [(each.entry, self._dependency(each)) for each in pinner.unbuilt(resolved, facts)]
        borrows_adapter = resolved.setup.target in (PROJECT, ENV) and resolved.target != ANY_PACKAGE
        version = facts.version if facts and facts.version != NO_VERSION and not isinstance(origin, EraSource) else None
        commit = stated_commit(wheel.wheel) if wheel and isinstance(origin, IndexRelease) else facts and facts.commit
        return Recipe(
            target=resolved.setup.target,
            variant=resolved.variant,
            version=str(origin.version) if isinstance(origin, Release | CondaRelease) else version,
            commit=resolved.tree.commit if resolved.tree else commit or None,
            platform=PLATFORM.machine,
            dockerfile=resolved.target.dockerfile,
            lock=pinner.lock(resolved, facts, [(entry, each.wheel) for entry, each in built]),
            wheel=wheel.wheel if wheel else None,
            compilation=wheel.compilation if wheel else None,
            built_dependencies=[each for _, each in built],
            adapter=resolved.target.name if borrows_adapter else None,
        )

    def _shared_wheels(self, resolved: Resolved, recipe: Recipe) -> Sequence[Pin] | None:
        """Those of all setups that have its conda packages, if it has them all."""
        if resolved.recipe:
            return resolved.shared_wheels
        locks = [each.lock for each in self._recipes_of(self._pinner.unlocked)]
        if recipe.target == ENV:  # on any Python, so that each is layered as its mixtures are
            versions = [versions_of(lock.wheels) for lock in locks]
            return [pin for pin in recipe.lock.wheels if all(each.get(pin.name) == pin.version for each in versions)]
        locks = [lock for lock in locks if lock.conda == recipe.lock.conda]
        shared = [pin for pin in locks[0].wheels if all(pin in lock.wheels for lock in locks)] if locks else None
        return shared if len(locks) > 1 and all(pin in recipe.lock.wheels for pin in shared or ()) else None

    def _recipes_of(self, setups: Iterable[Resolved]) -> Iterator[Recipe]:
        for resolved in setups:
            with contextlib.suppress(BuildError):  # raised again when this setup's turn comes
                yield self.recipe(resolved)

    def wheel(self, resolved: Resolved) -> Pin:
        """Its own alone, whatever it needs to run."""
        return self._wheel(Pinner(self.setups), resolved).wheel

    def build_ahead(self, resolved: Resolved) -> None:
        """As much of `build` as needs no other setup's wheel, so that several machines can each take one setup."""
        pinner = Pinner(self.setups)
        if pinner.unlocked in ([], [resolved]):
            self.build(resolved)
        elif resolved.tree:
            self._wheel(pinner, resolved)

    @functools.cached_property
    def _pinner(self) -> Pinner:
        """What a source needs at run time is known only once it is a wheel, so all are compiled first."""
        pinner, wheels = Pinner(self.setups), []
        for resolved in filter(_has_wheel, pinner.unlocked):
            with contextlib.suppress(BuildError):  # raised again when this setup's turn comes
                wheels.append((resolved, wheel_facts(self._wheel(pinner, resolved).wheel)))
        pinner.share(wheels)
        return pinner

    def _wheel(self, pinner: Pinner, resolved: Resolved) -> Wheel:
        return _once(self._wheels, resolved, functools.partial(self._obtain, pinner))

    def _obtain(self, pinner: Pinner, resolved: Resolved) -> Wheel:
        origin = resolved.origin
        if isinstance(origin, Release | PypiRelease):
            published = origin.wheel if isinstance(origin, Release) else origin.wheel(pinner.python(resolved))
            assert published
            wheel_facts(published)  # one that cannot be fetched is this setup's failure
            return Wheel(wheel=published, compilation=None)
        order = compilation_order(resolved, *pinner.toolchain(resolved), self.runtime.system)
        made = compiled_wheel(self.runtime, resolved, order)
        assert made.compilation
        for patch in made.compilation.patches[: len(resolved.setup.options.patch)]:
            if not patch.applied:
                raise misfit_error(patch, resolved.setup.build_name, "this build takes none of those files")
        return made

    def _dependency(self, unbuilt: Unbuilt) -> BuiltDependency:
        """With tools of its own time, so that one wheel serves every commit that locks it."""
        made = self._obtain(Pinner([unbuilt.resolved]), unbuilt.resolved)
        how = made.compilation
        assert how
        return BuiltDependency(
            wheel=made.wheel, sdist=how.sdist, path=unbuilt.path, toolchain=how.toolchain, tools=how.tools
        )

    def _with_own_wheels(self, resolved: Resolved, recipe: Recipe) -> Recipe:
        """What the result's author compiled is compiled here, with the same tools. No lock of today's is read."""
        system, dependencies = self.runtime.system, []
        if index := resolved.setup.options.index:
            take_listed(index, [*recipe.lock.wheels, *filter(None, [recipe.wheel])])
        if stored := recipe.compilation:
            order = stored.model_copy(update={"submodules": {}, "patches": resolved.source.patches, "system": system})
            recipe = recipe.model_copy(update=dict(compiled_wheel(self.runtime, resolved, order)))
        for each in recipe.built_dependencies:
            own = stored_dependency(resolved, each)
            made = compiled_wheel(self.runtime, own, compilation_order(own, each.toolchain, each.tools, system))
            dependencies.append(each.model_copy(update={"wheel": made.wheel}))
        return recipe.model_copy(update={"built_dependencies": dependencies})

    def _under_test(self, resolved: Resolved, recipe: Recipe) -> tuple[str | None, frozenset[str]]:
        """The package, and its modules."""
        if recipe.target == ENV:
            recipes = list(self._recipes_of(each for each in self.setups if each.setup.target == ENV)) or [recipe]
            pins = {pin for each in recipes for pin in (*each.lock.wheels, *(x.wheel for x in each.built_dependencies))}
            return None, frozenset(
                name for pin in pins for name in wheel_facts(pin).modules if not _STRAY.fullmatch(name)
            )
        if not recipe.wheel:
            return resolved.target.name, frozenset({resolved.target.module})
        # Of all setups, or the user's checkout would stand in for a module that one commit lacks.
        wheels = [recipe.wheel, *(each.wheel for _, each in self._wheels if isinstance(each, Wheel))]
        wheels += [each.wheel for each in recipe.built_dependencies if each.path]
        # A build may ship its own benchmarks, and pinbench's own ships the worker.
        modules = {name for wheel in wheels for name in wheel_facts(wheel).modules if not name.startswith("bench_")}
        facts = wheel_facts(recipe.wheel)
        return None if facts.version == NO_VERSION else facts.name, frozenset(modules - {WORKER.name})


def _has_wheel(resolved: Resolved) -> bool:
    origin = resolved.origin
    return not (isinstance(origin, CondaRelease | Listing) or (isinstance(origin, Release) and not origin.wheel))


def _once(
    known: list[tuple[Resolved, Made | BuildError]], resolved: Resolved, make: Callable[[Resolved], Made]
) -> Made:
    """A failure is kept too, since every build asks after the other setups."""
    found = next((made for other, made in known if other is resolved), None)
    if found is None:
        try:
            found = make(resolved)
        except BuildError as error:
            found = error
        known.append((resolved, found))
    if isinstance(found, BuildError):
        raise found
    return found
