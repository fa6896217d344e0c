"""All that one command was asked to do. A command line, a call of the API and a row of a plan each become one."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pinbench.request import options
from pinbench.request.measures import TIME, Measure
from pinbench.request.setup import ENV, Setup, SetupOptions, parse_setups
from pinbench.request.values import Accepted, Thresholds
from pinbench.system.errors import UsageError
from pinbench.system.privacy import scrub

if TYPE_CHECKING:  # --help loads this package, and does without pydantic
    from pinbench.results.run import Run

_PART = re.compile(r"::([1-9]\d{0,5}|[abAB])$")
# These say what to do with an answer, or where to get it, and change nothing in it.
_NOT_MEASURED = ("output", "as_json", "dry_run", "yes", "fail_on", "on")


@dataclass(frozen=True)
class RunInFile:
    """FILE::2 is the second of several runs, and FILE::a the first side of a comparison."""

    path: Path
    number: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        part = _PART.search(text)
        number = int({"a": "1", "b": "2"}.get(part[1].lower(), part[1])) if part else None
        return cls(Path(_PART.sub("", text)), number)


@dataclass(frozen=True, kw_only=True)
class Request:
    """Most fields are the values of the options of the same names."""

    name: str
    setups: tuple[Setup, ...] = ()
    results: tuple[RunInFile | Run, ...] = ()
    shared: SetupOptions = field(default_factory=SetupOptions)
    """The command's options for all its setups, which have them already."""
    steps: int | None = None
    plan: Path | None = None
    rows: tuple[range, ...] = ()
    workload: tuple[str, ...] = ()
    command: str | None = None
    metric: str | None = None
    metric_unit: str | None = None
    embed: tuple[str, ...] = ()
    data: str | None = None
    profile: bool = False
    measure: tuple[Measure, ...] = ()
    threshold: Thresholds = field(default_factory=Thresholds)
    accept: Accepted = field(default_factory=Accepted)
    fail_on: frozenset[str] = frozenset({"slower"})
    skip: tuple[str, ...] = ()
    first_parent: bool = False
    repo_of: dict[str, str] = field(default_factory=dict)
    thorough: bool = False
    test: bool = False
    yes: bool = False
    budget: float | None = None
    timeout: float | None = None
    runtime: str | None = None
    base_image: str | None = None
    registry: str | None = None
    on: str = "here"
    output: Path | None = None
    as_json: bool = False
    dry_run: bool = False

    @classmethod
    def parse(cls, name: str, arguments: Sequence[object], given: Mapping[str, object]) -> Self:
        """`arguments` are setups or results. It refuses what is wrong whatever they turn out to hold."""
        values = options.read_options(options.OF_COMMAND[name], given)
        shared = SetupOptions(**{each.key: values.pop(each.key) for each in options.SETUP if each.key in values})
        commit = values.pop("commit", None)
        accept = Accepted.parse(values.pop("accept", ()), values.pop("accept_in", ""))
        request = cls(name=name, shared=shared, accept=accept, **values)
        sides = list(map(_text_or_run, arguments))
        texts = [each for each in sides if isinstance(each, str)]
        if name == "reproduce" or (name in ("compare", "explain") and any(map(_is_result, sides))):
            request._check_for_results(sides)
            results = (RunInFile.parse(each) if isinstance(each, str) else each for each in sides)
            return replace(request, results=tuple(results))
        if len(texts) < len(sides):
            raise UsageError(f"{name} takes setups, and not runs.")
        request._check_plan([*texts, *["--commit"] * (commit is not None)])
        if request.plan and not texts:
            return request
        return replace(request, setups=tuple(parse_setups(texts, shared, commit)))

    def naming(self, setups: Iterable[Setup]) -> Self:
        """The same for these setups, which bring all their options."""
        return replace(self, setups=tuple(setups), shared=SetupOptions(), steps=None)

    def naming_briefly(self, a: Setup, b: Setup) -> Self:
        """The same, with the options that both have said once."""
        shared, owns = dict[str, Any](), [each.options.values for each in (a, b)]
        for name, value in a.options.values.items():
            if name in ("with_", "without"):
                shared[name] = tuple(each for each in value if each in owns[1].get(name, ()))
                owns = [own | {name: tuple(x for x in own.get(name, ()) if x not in shared[name])} for own in owns]
            elif owns[1].get(name) == value:
                shared[name], _ = (own.pop(name) for own in owns)
        setups = tuple(replace(setup, own=own) for setup, own in zip((a, b), owns, strict=True))
        return replace(self, setups=setups, shared=SetupOptions(**shared), steps=None)

    def command_line(self) -> str:
        """As a document holds it, so that its reader can measure the same again."""
        written = (each for each in options.OF_COMMAND[self.name] if each.key not in _NOT_MEASURED)
        words = (scrub(word) for option in written for word in option.words(self._value(option)))
        return shlex.join(["pinbench", self.name, *(setup.recorded() for setup in self.setups), *words])

    @property
    def files(self) -> list[Path | str | None]:
        """The files and folders that it names to be read."""
        results = (each.path for each in self.results if isinstance(each, RunInFile))
        return [*results, self.plan, self.data, self.shared.targets]

    def _value(self, option: options.Option) -> object:
        return getattr(self.shared, option.key, None) or getattr(self, option.key, None)

    def _given(self, among: Iterable[options.Option], but: Collection[str] = ()) -> list[str]:
        return [each.opts[0] for each in among if each.key not in but and self._value(each)]

    def _check_for_results(self, sides: Sequence[str | Run]) -> None:
        if self.name != "reproduce" and not all(map(_is_result, sides)):
            raise UsageError(
                "Give two setups or two result files, not one of each. `pinbench run` saves a setup's result."
            )
        for_rebuilding = () if self.name == "compare" else ("repo", "index", "targets", "data")
        measuring = self._given((*options.WORK, options.PROFILE, *options.SETUP, options.PLAN), but=for_rebuilding)
        for word in (*measuring, *["--on"] * (self.on != "here"), *["--measure"] * bool({*self.measure} - {TIME})):
            raise UsageError(f"{word} is for measuring, and saved results are compared whole. Leave it out.")

    def _check_plan(self, builds: Sequence[str]) -> None:
        if self.rows and not self.plan:
            raise UsageError("--rows chooses among the rows of --plan. Give that too.")
        if self.plan and self.name == "compare":
            for word in self._given(options.WORK):
                raise UsageError(f"The plan says what is measured, so leave out {word}.")
        elif self.plan:
            others = self._given((*options.WORK, options.PROFILE, *options.SETUP), but=("set", "threads", "device"))
            for word in (*builds, *["--steps"] * (self.steps is not None), *others):
                raise UsageError(
                    f"The plan says what is measured, so put {word} there. Only --set, --threads and --device beat it."
                )


def _text_or_run(argument: object) -> str | Run:
    from pinbench.results.run import Run

    if not isinstance(argument, str | os.PathLike | Run):
        raise UsageError(f"Expected a setup or a path, not a {type(argument).__name__}.")
    return argument if isinstance(argument, Run) else os.fsdecode(argument)


def _is_result(side: str | Run) -> bool:
    from pinbench.results.store import is_document

    if not isinstance(side, str):
        return True
    if side.lower().startswith(f"{ENV}:"):
        return False
    name = _PART.sub("", side)
    return (name.lower().endswith(".json") and " -" not in name) or (os.path.isfile(name) and is_document(Path(name)))
