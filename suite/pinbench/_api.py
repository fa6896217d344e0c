"""The Python API. `pinbench` exports these names."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinbench.builds.options import SetupOptions
from pinbench.builds.setup import parse_setups
from pinbench.fleet.commands import Measuring, prepare_bisection, prepare_comparison, prepare_run
from pinbench.fleet.overwriting import check_output
from pinbench.investigate.accepting import Accepted
from pinbench.investigate.history import History
from pinbench.investigate.saved import are_results, compare_saved, load_run
from pinbench.investigate.thresholds import Thresholds
from pinbench.measure.journal import Keeper
from pinbench.results import store
from pinbench.results.base import Record
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison
from pinbench.results.frame import to_frame
from pinbench.results.run import Run, Runs
from pinbench.results.schema import Document
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import UsageError
from pinbench.workloads.selection import select

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]


def run(
    *setups: str,
    commit: str | None = None,
    steps: int | None = None,
    plan: PathLike | None = None,
    rows: str | None = None,
    profile: bool = False,
    budget: str | float | None = None,
    timeout: str | float | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Run | Runs:
    """Measure setups, as `pinbench run` does. Every keyword is one of that command's options.

    A file is written only if `output` names one. Bad input raises ValueError. A case that fails
    raises nothing: its status says so.
    """
    _check_strings(*setups, commit, rows)
    if not isinstance(steps, int | None):
        raise UsageError(f"steps is a whole number, not {steps!r}.")
    how = _measuring(options, budget, timeout, output, profile)
    return prepare_run(setups, commit, steps, _path(plan), rows, how).job.run()


def compare(
    a: PathLike | Run,
    b: PathLike | Run,
    *,
    profile: bool = False,
    threshold: str | Sequence[str] = (),
    accept: str | Sequence[str] = (),
    plan: PathLike | None = None,
    budget: str | float | None = None,
    timeout: str | float | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Comparison:
    """Compare two setups, or two runs or their files, as `pinbench compare` does."""
    how, accepted = _measuring(options, budget, timeout, output, profile), Accepted(_texts(accept))
    # A run that is already loaded counts as a file.
    names = ["run.json" if isinstance(side, Run) else _texts([side])[0] for side in (a, b)]
    if not are_results(names[0], names[1], [*how.choosing_words, *["plan"] * bool(plan)]):
        return prepare_comparison(names[0], names[1], _thresholds(threshold), accepted, _path(plan), how).job.run()
    check_output(how.output, [Path(side) for side in (a, b) if not isinstance(side, Run)])
    one, other = (side if isinstance(side, Run) else load_run(Path(side)) for side in (a, b))
    comparison = compare_saved(one, other, Thresholds(_thresholds(threshold)), accepted)
    Keeper(how.output).finish(comparison)
    return comparison


def bisect(
    old: str,
    new: str,
    *,
    skip: str | Sequence[str] = (),
    first_parent: bool = False,
    threshold: str | Sequence[str] = (),
    budget: str | float | None = None,
    timeout: str | float | None = None,
    output: PathLike | None = None,
    **options: Any,
) -> Bisection:
    """Find what changed the speed between two setups, as `pinbench bisect` does."""
    how = _measuring(options, budget, timeout, output)
    ends = parse_setups(_texts([old, new]), how.shared)
    history = History(ends[0], ends[1], _texts(skip))
    return prepare_bisection(history, _thresholds(threshold), first_parent, how).job.run()


def load(path: PathLike) -> Document:
    """Read a result, whose fields are attributes. A file that is not valid raises ValueError."""
    return store.load(Path(_texts([path])[0]))


def frame(*results: PathLike | Document | Iterable[PathLike | Document]) -> "pd.DataFrame":
    """Results, or their files, as a table with a row for each case and a column for each param."""
    flat = [one for item in results for one in _listed(item)]
    return to_frame(item if isinstance(item, Document) else load(item) for item in flat)


def _measuring(
    options: dict[str, Any],
    budget: str | float | None,
    timeout: str | float | None,
    output: PathLike | None,
    profile: bool = False,
) -> Measuring:
    """The keywords that every function that measures takes."""
    runtime = [options.pop(name, None) for name in ("runtime", "base_image", "registry")]
    command = [options.pop(name, None) for name in ("command", "metric", "metric_unit")]
    _check_strings(*runtime, *command)
    data = _path(options.pop("data", None))
    workloads = _texts(options.pop("workload", None) or ())
    embed = _texts(options.pop("embed", None) or ())
    selection = select(workloads, command[0], command[1], command[2], str(data) if data else None, profile, embed=embed)
    on = options.pop("on", None)
    shared = SetupOptions.from_keywords(options)
    return Measuring(shared, selection, Runtime(*runtime), budget, timeout, _path(output), on)


def _thresholds(typed: object) -> list[str]:
    return list(map(str, _listed(typed)))


def _check_strings(*values: object) -> None:
    for value in values:
        if not isinstance(value, str | None):
            raise UsageError(f"Expected one string, not {value!r}.")


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(_texts([path])[0])


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str | dict | Record) else [items]


def _texts(paths: PathLike | Sequence[PathLike]) -> list[str]:
    listed = _listed(paths)
    for path in listed:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Expected a name or a path, not a {type(path).__name__}.")
    return list(map(os.fspath, listed))
