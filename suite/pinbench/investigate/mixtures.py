"""The differences between two sides that can be carried from one to the other, and the sides that result."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

from pinbench.builds.eras import parse_flags
from pinbench.builds.extras import Extras
from pinbench.builds.resolve import Resolved, resolve
from pinbench.builds.setup import Setup
from pinbench.investigate.revival import Revival
from pinbench.measure.refusals import placed
from pinbench.measure.settings import THREAD_VARIABLES
from pinbench.measure.side import Side
from pinbench.results.run import Settings
from pinbench.runtimes.builder import Builder, Built
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import BuildError, UsageError
from pinbench.workloads.workload import Task

Coordinates = dict[str, Any]
BUILD, THREADS = "build", "threads, with their cores"
_SINGLE_OPTIONS = {"--from": "from_", "--python": "python", "--patch": "patch", "--build-command": "build_command"}


@dataclasses.dataclass(frozen=True)
class Builds:
    """The ways in which two builds differ."""

    factors: list[str]
    mixed: Callable[[Collection[str]], Built] | None = None
    """Builds with some of them, where there are several."""


def whole_builds(a: Built, b: Built) -> Builds:
    is_same = (a.environment.name, a.resolved.target) == (b.environment.name, b.resolved.target)
    return Builds([] if is_same else [BUILD])


def builds_of_setups(a: Built, b: Built, builder: Builder) -> Builds:
    """By their ref, their variant, and each flag and pin, if each can be carried alone."""
    one, other = _build_coordinates(a.resolved), _build_coordinates(b.resolved)
    factors, whole = _differing(one, other), whole_builds(a, b)

    def resolved(carried: Collection[str]) -> Resolved:
        return resolve(_setup(a.resolved.setup, _mixed(one, other, carried)))

    if not (whole.factors and factors and a.recipe and b.recipe and a.recipe.target == b.recipe.target):
        return whole
    try:
        for factor in factors:
            resolved([factor])
    except (UsageError, BuildError):  # a variant that was never published at the other's release, say
        return whole
    return Builds(factors, lambda carried: builder.build(resolved(carried)))


def builds_of_results(a: Revival, b: Revival, whole: Builds, runtime: Runtime) -> Builds:
    """By their framework and their dependencies, if they share a Python."""
    one, other = a.recipe, b.recipe
    is_alike = (one.target, one.variant, one.lock.python) == (other.target, other.variant, other.lock.python)
    if not (is_alike and one.wheel and other.wheel and whole.factors):
        return whole

    def mixed(carried: Collection[str]) -> Built:
        framework, dependencies = (b, a) if "framework" in carried else (a, b)
        return framework.build(runtime, framework.recipe.model_copy(update={"lock": dependencies.recipe.lock}))

    parts = [{"framework": each.compilation or each.wheel, "dependencies": each.lock} for each in (one, other)]
    return Builds(_differing(*parts) or whole.factors, mixed)


class Mixtures:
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
                {name: each[name] for name in each if name[:8] != "setting "} for each in (self._one, self._other)
            )
        self.factors = [*_differing(self._one, self._other), *builds.factors]

    def side(self, carried: Collection[str]) -> Side:
        """With B's value of each factor that is carried, and A's of the rest."""
        of_build = [factor for factor in self._builds.factors if factor in carried]
        whole = self._sides[bool(of_build)]
        is_partial = 0 < len(of_build) < len(self._builds.factors)
        built = self._builds.mixed(of_build) if is_partial and self._builds.mixed else whole.built
        mixed = _mixed(self._one, self._other, carried)
        threads, cpus = mixed.get(THREADS) or (mixed["threads"], mixed["affinity"])
        counts = dict.fromkeys(_thread_variables(whole), str(threads))
        settings = Settings(
            device=mixed["device"],
            threads=threads,
            cpus=cpus,
            variables=counts | _named(mixed, "variable "),
            modes=_named(mixed, "setting ") or whole.settings.modes,
        )
        task = Task(self._tasks[bool(of_build)].workload, _named(mixed, "param "))
        return Side(built, settings, placed([task], built.resolved.target, settings), whole.timeout_seconds)


def _coordinates(side: Side, task: Task, is_apart: bool) -> Coordinates:
    settings = side.settings
    counts = dict.fromkeys(_thread_variables(side), str(settings.threads))
    return {
        **{f"param {name}": value for name, value in task.params.items()},
        "device": settings.device,
        **(
            {"threads": settings.threads, "affinity": settings.cpus}
            if is_apart
            else {THREADS: (settings.threads, settings.cpus)}
        ),
        **{f"variable {name}": value for name, value in settings.variables.items() if counts.get(name) != value},
        **{f"setting {name}": value for name, value in settings.modes.items()},
    }


def _build_coordinates(resolved: Resolved) -> Coordinates:
    options, extras = resolved.setup.options, Extras.of(resolved.setup.options)
    return {
        "ref": (resolved.setup.ref, options.repo),
        "variant": resolved.variant,
        **{typed: getattr(options, name) for typed, name in _SINGLE_OPTIONS.items()},
        **{f"--flag {name}": value for name, value in parse_flags(options.flag).items()},
        **{f"--with {name}": spec for name, spec in extras.pypi.items()},
        **{f"--with conda:{name}": f"conda:{spec}" for name, spec in extras.conda.items()},
    }


def _setup(base: Setup, coordinates: Coordinates) -> Setup:
    (ref, repo), single = coordinates["ref"], {name: coordinates[typed] for typed, name in _SINGLE_OPTIONS.items()}
    flags = tuple(map("=".join, _named(coordinates, "--flag ").items()))
    pins = tuple(_named(coordinates, "--with ").values())
    options = dataclasses.replace(base.options, repo=repo, flag=flags, with_=pins, **single)
    return dataclasses.replace(base, variant=coordinates["variant"], ref=ref, options=options)


def _thread_variables(side: Side) -> list[str]:
    return [*THREAD_VARIABLES, *side.built.resolved.target.file.thread_variables]


def _differing(one: Coordinates, other: Coordinates) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def _mixed(one: Coordinates, other: Coordinates, carried: Collection[str]) -> Coordinates:
    return {name: side[name] for name in one | other if name in (side := other if name in carried else one)}


def _named(coordinates: Coordinates, prefix: str) -> Coordinates:
    return {name.removeprefix(prefix): value for name, value in coordinates.items() if name.startswith(prefix)}
