"""The Python API. `pinbench` exports these names."""

import importlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pinbench.request import Request
from pinbench.results import Record, store
from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison
from pinbench.results.frame import to_frame
from pinbench.results.run import Run, Runs
from pinbench.results.store import Document
from pinbench.session import Job
from pinbench.system.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
_ONLY_FOR_A_TERMINAL = ("as_json", "dry_run", "fail_on", "accept_in")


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
    options |= {"commit": commit, "steps": steps, "plan": plan, "rows": rows, "profile": profile}
    return cast(Run | Runs, _perform("run", setups, budget=budget, timeout=timeout, output=output, **options))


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
    options |= {"profile": profile, "threshold": threshold, "accept": accept, "plan": plan}
    return cast(Comparison, _perform("compare", [a, b], budget=budget, timeout=timeout, output=output, **options))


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
    options |= {"skip": skip, "first_parent": first_parent, "threshold": threshold}
    return cast(Bisection, _perform("bisect", [old, new], budget=budget, timeout=timeout, output=output, **options))


def load(path: PathLike) -> Document:
    """Read a result, whose fields are attributes. A file that is not valid raises ValueError."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Expected a name or a path, not a {type(path).__name__}.")
    return store.load(Path(path))


def frame(*results: PathLike | Document | Iterable[PathLike | Document]) -> "pd.DataFrame":
    """Results, or their files, as a table with a row for each case and a column for each param."""
    flat: list[Any] = []
    for item in results:
        flat += item if isinstance(item, Iterable) and not isinstance(item, str | dict | Record) else [item]
    return to_frame(item if isinstance(item, Document) else load(item) for item in flat)


def prepare(request: Request) -> Job[Document]:
    """Private, for the command line too. Only a plan or a cluster brings in that package."""
    place = "cluster" if request.plan or request.on != "here" else "commands"
    return cast(Job[Document], importlib.import_module(f"pinbench.{place}").prepare(request))


def _perform(name: str, arguments: Sequence[object], /, **options: object) -> Document:
    for option in options.keys() & _ONLY_FOR_A_TERMINAL:
        raise UsageError(f"There is no option {option!r} in Python: the document is returned.")
    return prepare(Request.parse(name, arguments, options)).run()
