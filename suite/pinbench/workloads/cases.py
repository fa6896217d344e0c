"""From workloads and the user's values to cases."""

import itertools
import math
from collections.abc import Iterable, Sequence

from pinbench.system.errors import UsageError, nearest
from pinbench.workloads.workload import Grid, Task, Workload

MOST_CASES = 10_000


def check_names(workloads: Sequence[Workload], chosen: Grid, settings: Iterable[str], setup: str) -> None:
    known = [*(name for workload in workloads for name in workload.param_names), *settings]
    for name in chosen:
        if name not in known:
            advice = nearest(name, known) if known else "They have none."
            raise UsageError(
                f"The chosen workloads have no parameter {name!r}, and {setup} has no such setting. {advice}"
            )


def expand(workloads: Sequence[Workload], chosen: Grid) -> list[Task]:
    """Every combination of each workload's params, with the chosen values in place of its defaults."""
    tasks: dict[str, Task] = {}
    named: dict[str, Workload] = {}
    for workload in workloads:
        first = named.setdefault(workload.name, workload)
        if first is not workload and first.identity != workload.identity:
            raise UsageError(f"Two different workloads are called {workload.name}. Rename one, or run them apart.")
        for grid in workload.grids(chosen):
            if len(tasks) + math.prod(map(len, grid.values())) > MOST_CASES:
                raise UsageError(f"That is over {MOST_CASES:,} cases. Choose fewer with -w or --set.")
            for combination in itertools.product(*grid.values()):
                task = Task(workload, dict(zip(grid, combination, strict=True)))
                tasks.setdefault(task.label, task)
    if workloads and not tasks:
        raise UsageError(
            "No case has the values of --set. An asv benchmark takes only values that it lists, "
            "and a built-in workload only shapes with as many axes as its own."
        )
    return list(tasks.values())
