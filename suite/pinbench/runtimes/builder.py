"""From resolved setups to installed software."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.builds.downloads import fetch
from pinbench.builds.layers import Stack
from pinbench.builds.lockfiles.unbuilt import Unbuilt
from pinbench.builds.origins import EraSource, Source
from pinbench.builds.pinning import Pinner
from pinbench.builds.pypi import PypiRelease
from pinbench.builds.resolve import Resolved
from pinbench.builds.sources.patches import misfit_error
from pinbench.builds.targets import PYPI, Release
from pinbench.builds.wheels import NO_VERSION, WheelFacts, inspect_wheel
from pinbench.results.recipe import BuiltDependency, Compilation, Pin, Recipe
from pinbench.runtimes.compiled import compilation_order, compiled_wheel
from pinbench.runtimes.interface import Environment
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import BuildError
from pinbench.system.paths import WORKER


@dataclass(frozen=True)
class Built:
    resolved: Resolved
    environment: Environment
    recipe: Recipe | None
    """None where the user brought the software."""
    package: str | None
    modules: frozenset[str]
    """The top-level modules under test, which nothing else may stand in for."""


@dataclass(frozen=True)
class _Wheel:
    pin: Pin
    facts: WheelFacts
    compilation: Compilation | None = None


class Builder:
    """The setups that it is given share their pins, with each other and with any that it builds later."""

    def __init__(self, runtime: Runtime, setups: Sequence[Resolved]) -> None:
        self.runtime = runtime
        self.setups = setups
        self._pinner: Pinner | None = None
        self._wheels: list[tuple[Resolved, _Wheel | BuildError]] = []
        for resolved in setups:
            runtime.check(resolved)

    def build(self, resolved: Resolved) -> Built:
        if not resolved.origin:
            package = resolved.variant if resolved.setup.target == PYPI else None
            return Built(resolved, self.runtime.own_software(resolved), None, package, frozenset())
        pinner = self._pinner or self._pin_together()
        if isinstance(resolved.origin, Release) and not resolved.origin.wheel:
            recipe, name = _recipe(resolved, None, pinner), resolved.target.name
            return Built(
                resolved, self.runtime.install(Stack.of(recipe)), recipe, name, frozenset({resolved.target.module})
            )
        wheel = self._wheel(pinner, resolved)
        # Each has tools of its own time, so that one wheel serves every commit that locks it.
        built = [
            (each, self._obtain(Pinner([each.resolved]), each.resolved))
            for each in pinner.unbuilt(resolved, wheel.facts)
        ]
        recipe = _recipe(resolved, wheel, pinner, built)
        package = None if wheel.facts.version == NO_VERSION else wheel.facts.name
        # Of all setups, or the user's checkout would stand in for a module that one commit lacks.
        modules = {name for _, each in self._wheels if isinstance(each, _Wheel) for name in each.facts.modules}
        modules |= {name for each, its in built if each.path for name in its.facts.modules}
        under_test = frozenset(name for name in modules if is_under_test(name))
        return Built(resolved, self.runtime.install(Stack.of(recipe)), recipe, package, under_test)

    def build_ahead(self, resolved: Resolved) -> None:
        """As much of `build` as needs no other setup's wheel, so that several machines can each take one setup."""
        pinner = Pinner(self.setups)
        if pinner.unlocked in ([], [resolved]):
            self.build(resolved)
        elif isinstance(resolved.origin, Source):
            self._wheel(pinner, resolved)

    def _pin_together(self) -> Pinner:
        """What a source needs at run time is known only once it is a wheel, so all are compiled first."""
        pinner = Pinner(self.setups)
        wheels = []
        for resolved in pinner.unlocked:
            with contextlib.suppress(BuildError):  # raised again when this setup's turn comes
                wheels.append((resolved, self._wheel(pinner, resolved).facts))
        pinner.share(wheels)
        self._pinner = pinner
        return pinner

    def _wheel(self, pinner: Pinner, resolved: Resolved) -> _Wheel:
        found = next((wheel for known, wheel in self._wheels if known is resolved), None)
        if found is None:
            try:
                found = self._obtain(pinner, resolved)
            except BuildError as error:
                found = error
            self._wheels.append((resolved, found))
        if isinstance(found, BuildError):
            raise found
        return found

    def _obtain(self, pinner: Pinner, resolved: Resolved) -> _Wheel:
        origin, compilation = resolved.origin, None
        if isinstance(origin, Source):
            compiled = compiled_wheel(
                self.runtime, resolved, compilation_order(resolved, *pinner.toolchain(resolved), self.runtime.system)
            )
            pin, compilation = compiled.wheel, compiled.compilation
            for patch in compilation.patches[: len(resolved.setup.options.patch)]:
                if not patch.applied:
                    raise misfit_error(patch, resolved.setup.build_name, "this build takes none of those files")
        elif isinstance(origin, PypiRelease):
            chosen = origin.wheel(pinner.python(resolved))
            assert chosen
            pin = chosen
        else:
            assert origin
            assert origin.wheel
            pin = origin.wheel
        return _Wheel(pin, inspect_wheel(fetch([pin])[0]), compilation)


def is_under_test(module: str) -> bool:
    """A build may ship its own benchmarks, and pinbench's own ships the worker."""
    return not module.startswith("bench_") and module != WORKER.name


def _recipe(
    resolved: Resolved, wheel: _Wheel | None, pinner: Pinner, built: Sequence[tuple[Unbuilt, _Wheel]] = ()
) -> Recipe:
    origin, facts = resolved.origin, wheel.facts if wheel else None
    version = facts.version if facts and facts.version != NO_VERSION and not isinstance(origin, EraSource) else None
    return Recipe(
        target=resolved.setup.target,
        variant=resolved.variant,
        version=origin.version if isinstance(origin, Release) else version,
        commit=resolved.tree.commit if resolved.tree else facts.commit if facts else None,
        dockerfile=resolved.target.dockerfile,
        lock=pinner.lock(resolved, facts, [(each.entry, its.facts) for each, its in built]),
        wheel=wheel.pin if wheel else None,
        compilation=wheel.compilation if wheel else None,
        built_dependencies=[_dependency(*each) for each in built],
    )


def _dependency(unbuilt: Unbuilt, wheel: _Wheel) -> BuiltDependency:
    made = wheel.compilation
    assert made
    return BuiltDependency(
        wheel=wheel.pin, sdist=made.sdist, path=unbuilt.path, toolchain=made.toolchain, tools=made.tools
    )
