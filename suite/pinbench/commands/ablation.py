"""The ways in which two sides differ, and a side that has some of them from the other."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from pinbench.build.resolve import Resolved, resolve
from pinbench.measure.settings import THREAD_VARIABLES
from pinbench.measure.side import Side, placed
from pinbench.request.setup import Setup
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Built
from pinbench.stats.groups import Carried
from pinbench.system.errors import BuildError, UsageError
from pinbench.workloads import Task

_SINGLE_OPTIONS = {"--from": "from_", "--python": "python", "--patch": "patch", "--build-command": "build_command"}


class Factor(NamedTuple):
    """One way in which two sides may differ."""

    name: str
    kind: Literal["", "param", "variable", "setting", "--flag", "--with"] = ""

    def __str__(self) -> str:
        return self.name if self.kind in ("", "variable") else f"{self.kind} {self.name}"


Coordinates = dict[Factor, Any]
_BUILD, _FRAMEWORK, _DEPENDENCIES, _REF, _VARIANT = map(
    Factor, ("build", "framework", "dependencies", "ref", "variant")
)
_DEVICE, _THREADS, _AFFINITY, _PLACED = map(Factor, ("device", "threads", "affinity", "threads, with their cores"))


@dataclasses.dataclass(frozen=True)
class Builds:
    """The ways in which two builds differ."""

    factors: list[Factor]
    mixed: Callable[[Collection[Factor]], Built] | None = None
    """Builds with some of them, where there are several."""


def whole_builds(a: Built, b: Built) -> Builds:
    is_same = (a.environment.name, a.resolved.target) == (b.environment.name, b.resolved.target)
    return Builds([] if is_same else [_BUILD])


def builds_of_setups(a: Built, b: Built, build: Callable[[Resolved], Built]) -> Builds:
    """By their ref, their variant, and each flag and pin, if each can be carried alone."""
    one, other = _build_coordinates(a.resolved), _build_coordinates(b.resolved)
    factors, whole = _differing(one, other), whole_builds(a, b)

    def resolved(carried: Collection[Factor]) -> Resolved:
        mixed = resolve(_setup(a.resolved.setup, _mixed(one, other, carried)))
        return dataclasses.replace(a.resolved, setup=mixed.setup, variant=mixed.variant, origin=mixed.origin)

    if not (whole.factors and factors and a.recipe and b.recipe and a.recipe.target == b.recipe.target):
        return whole
    try:
        for factor in factors:
            resolved([factor])
    except (UsageError, BuildError):  # a variant that was never published at the other's release, say
        return whole
    return Builds(factors, lambda carried: build(resolved(carried)))


def builds_of_results(a: Built, b: Built, build: Callable[[Resolved], Built]) -> Builds:
    """By their framework and their dependencies, if they share a Python."""
    one, other, whole = a.resolved.recipe, b.resolved.recipe, whole_builds(a, b)
    if not (one and other and one.wheel and other.wheel and whole.factors):
        return whole
    if (one.target, one.variant, one.lock.python) != (other.target, other.variant, other.lock.python):
        return whole

    def mixed(carried: Collection[Factor]) -> Built:
        resolved, recipe, lock = (
            (b.resolved, other, one.lock) if _FRAMEWORK in carried else (a.resolved, one, other.lock)
        )
        return build(dataclasses.replace(resolved, recipe=recipe.model_copy(update={"lock": lock})))

    parts = [{_FRAMEWORK: each.compilation or each.wheel, _DEPENDENCIES: each.lock} for each in (one, other)]
    return Builds(_differing(*parts) or whole.factors, mixed)


class Ablation:
    """For one case."""

    def __init__(self, sides: tuple[Side, Side], tasks: tuple[Task, Task], builds: Builds) -> None:
        self._sides, self._tasks, self._builds = sides, tasks, builds
        # More threads on the other side's few cores would be slow for a reason that neither side has.
        is_apart = (
            sides[0].settings.threads == sides[1].settings.threads or sides[0].settings.cpus == sides[1].settings.cpus
        )
        self._one, self._other = (_coordinates(side, task, is_apart) for side, task in zip(sides, tasks, strict=True))
        if sides[0].built.resolved.target != sides[1].built.resolved.target:
            # A framework's settings mean nothing to another, so they go with it.
            self._one, self._other = (
                {name: each[name] for name in each if name.kind != "setting"} for each in (self._one, self._other)
            )
        self.factors = [*_differing(self._one, self._other), *builds.factors]

    def side(self, names: Carried) -> Side:
        """With B's value of each factor that is carried, and A's of the rest."""
        carried = [factor for factor in self.factors if str(factor) in names]
        of_build = [factor for factor in self._builds.factors if factor in carried]
        whole = self._sides[bool(of_build)]
        is_partial = 0 < len(of_build) < len(self._builds.factors)
        built = self._builds.mixed(of_build) if is_partial and self._builds.mixed else whole.built
        mixed = _mixed(self._one, self._other, carried)
        threads, cpus = mixed.get(_PLACED) or (mixed[_THREADS], mixed[_AFFINITY])
        counts = dict.fromkeys(_thread_variables(whole), str(threads))
        settings = Settings(
            device=mixed[_DEVICE],
            threads=threads,
            cpus=cpus,
            variables=counts | _named(mixed, "variable"),
            modes=_named(mixed, "setting") or whole.settings.modes,
        )
        task = Task(self._tasks[bool(of_build)].workload, _named(mixed, "param")).on(self._tasks[0].measure)
        return Side(built, settings, placed([task], built.resolved.target, settings), whole.timeout_seconds)


def _coordinates(side: Side, task: Task, is_apart: bool) -> Coordinates:
    settings = side.settings
    counts = dict.fromkeys(_thread_variables(side), str(settings.threads))
    placing = {_THREADS: settings.threads, _AFFINITY: settings.cpus}
    return {
        **{Factor(name, "param"): value for name, value in task.params.items()},
        _DEVICE: settings.device,
        **(placing if is_apart else {_PLACED: tuple(placing.values())}),
        **{Factor(name, "variable"): value for name, value in settings.variables.items() if counts.get(name) != value},
        **{Factor(name, "setting"): value for name, value in settings.modes.items()},
    }


def _build_coordinates(resolved: Resolved) -> Coordinates:
    options, extras = resolved.setup.options, resolved.extras
    return {
        _REF: (resolved.setup.ref, options.repo, options.index),
        _VARIANT: resolved.variant,
        **{Factor(typed): getattr(options, name) for typed, name in _SINGLE_OPTIONS.items()},
        **{Factor(name, "--flag"): value for name, value in options.flag.items()},
        **{Factor(name, "--with"): spec for name, spec in extras.pypi.items()},
        **{Factor(f"conda:{name}", "--with"): f"conda:{spec}" for name, spec in extras.conda.items()},
    }


def _setup(base: Setup, coordinates: Coordinates) -> Setup:
    ref, repo, index = coordinates[_REF]
    single = {name: coordinates[Factor(typed)] for typed, name in _SINGLE_OPTIONS.items()} | {"index": index}
    pins = tuple(_named(coordinates, "--with").values())
    options = dataclasses.replace(base.options, repo=repo, flag=_named(coordinates, "--flag"), with_=pins, **single)
    return dataclasses.replace(base, variant=coordinates[_VARIANT], ref=ref, options=options)


def _thread_variables(side: Side) -> list[str]:
    return [*THREAD_VARIABLES, *side.built.resolved.target.file.thread_variables]


def _differing(one: Coordinates, other: Coordinates) -> list[Factor]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def _mixed(one: Coordinates, other: Coordinates, carried: Collection[object]) -> Coordinates:
    return {name: side[name] for name in one | other if name in (side := other if name in carried else one)}


def _named(coordinates: Coordinates, kind: str) -> dict[str, Any]:
    return {factor.name: value for factor, value in coordinates.items() if factor.kind == kind}
