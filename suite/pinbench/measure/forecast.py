"""How long a run will take: first from its arithmetic, then corrected by the processes that have run."""

from collections.abc import Iterable

from pinbench.workloads.workload import Task

_START_SECONDS = 1.5
# The first, those of the warm-up, and the timed ones.
_ITERATIONS = 7
_SHARE_OF_PEAK, _PEAK_IF_UNKNOWN, _BYTES_A_SECOND = 0.3, 1e11, 2e9


class Forecast:
    def __init__(self, tasks: Iterable[Task], peak_flops: float | None) -> None:
        flops = _SHARE_OF_PEAK * (peak_flops or _PEAK_IF_UNKNOWN)
        self._guesses = {task.label: _guess(task, flops) for task in tasks}
        self._seen: dict[str, float] = {}

    def saw(self, task: Task, seconds: float) -> None:
        self._seen[task.label] = seconds

    def seconds(self, processes: Iterable[Task]) -> float:
        correction = sum(self._seen.values()) / (sum(map(self._guesses.__getitem__, self._seen)) or 1) or 1
        return sum(self._seen.get(task.label, self._guesses[task.label] * correction) for task in processes)


def _guess(task: Task, flops_a_second: float) -> float:
    if task.refusal:
        return 0
    workload, params = task.workload, task.params
    arithmetic = (workload.flops(params, workload.expected_items(params)) or 0) / flops_a_second
    return _START_SECONDS + _ITERATIONS * (arithmetic + (workload.memory_bytes(params) or 0) / _BYTES_A_SECOND)
