"""A plan as the matrices of a GitHub workflow."""

import itertools
import math
from collections.abc import Callable, Sequence

from pinbench.fleet.rows import Row, distinct_builds
from pinbench.system.errors import UsageError

# GitHub allows 256 jobs. The workflow has one that plans, and one that reports.
MOST_JOBS = 254
_HOSTED, _WITH_GPUS = ["ubuntu-latest"], ["self-hosted", "gpu"]
_LONGEST_NAME = 80
Entry = dict[str, object]


def build_matrix(rows: Sequence[Row]) -> list[Entry]:
    """A build needs no GPU."""
    return _packed(distinct_builds(rows), MOST_JOBS // 4, lambda row: row.group.runner or _HOSTED)


def measuring_matrix(rows: Sequence[Row]) -> list[Entry]:
    def runner(row: Row) -> list[str]:
        return (row.group.gpu_runner or _WITH_GPUS) if row.device.startswith("gpu") else row.group.runner or _HOSTED

    return _packed(rows, MOST_JOBS - len(build_matrix(rows)), runner)


def _packed(rows: Sequence[Row], most_jobs: int, runner_of: Callable[[Row], list[str]]) -> list[Entry]:
    """Neighbours go together. They share a workload, so its setups then share a machine."""
    by_runner: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        by_runner.setdefault(tuple(runner_of(row)), []).append(row)
    if len(by_runner) > most_jobs:
        raise UsageError(f"The plan names {len(by_runner)} kinds of runner, and {most_jobs} fit a workflow. Split it.")
    counts = [len(own) for own in by_runner.values()]
    size = next(size for size in itertools.count(1) if sum(math.ceil(each / size) for each in counts) <= most_jobs)
    return [
        _entry(own[start : start + size], runner)
        for runner, own in by_runner.items()
        for start in range(0, len(own), size)
    ]


def _entry(rows: Sequence[Row], runner: Sequence[str]) -> Entry:
    runs = itertools.groupby(enumerate(row.number for row in rows), key=lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return {
        "name": f"{rows[0].number}. {rows[0].name[:_LONGEST_NAME]}" + f" and {len(rows) - 1} more" * (len(rows) > 1),
        "rows": ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans),
        "runner": list(runner),
    }
