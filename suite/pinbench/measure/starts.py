"""Where a pair's two processes come from: each starts afresh, or is a fork of one that has imported for many cases."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pinbench.measure.workers import CaseError, Supervisor, Worker
from pinbench.workloads import Task
from pinbench.workloads.built_in import BuiltIn

Start = Callable[[], AbstractContextManager[Worker]]

# The fields of a spec that do not change what is imported.
_OF_ONE_CASE = {"callable": ("function", "arguments"), "asv": ("name", "index"), "pytest": ("test",)}


class PairError(Exception):
    def __init__(self, side: int, cause: CaseError) -> None:
        super().__init__(str(cause))
        self.side = side
        self.cause = cause


@contextlib.contextmanager
def blaming(side: int) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise PairError(side, error) from None


def imports_of(task: Task) -> str | None:
    """The same for cases that one process can import for. None for a case that always starts afresh."""
    workload = task.workload
    if task.refusal or workload.is_whole_process or workload.prefetches or workload.starts_own_python:
        return None
    spec = task.spec
    if isinstance(workload, BuiltIn):
        return spec["kind"]
    own = _OF_ONE_CASE.get(spec["kind"])
    return json.dumps({name: value for name, value in spec.items() if name not in own}) if own else None


def afresh(supervisors: Sequence[Supervisor], seed: int) -> list[Start]:
    return [partial(supervisor.worker, seed) for supervisor in supervisors]


@contextlib.contextmanager
def loaded_together(
    supervisors: Sequence[Supervisor], tasks: Sequence[Sequence[Task]], seed: int, is_parent: bool = False
) -> Iterator[list[Worker]]:
    """Both sides import at once, one of them on a spare core if there is one. `tasks` are each side's."""
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(supervisor.worker(seed, is_elsewhere=side == seed % 2, is_parent=is_parent))
            for side, supervisor in enumerate(supervisors)
        ]
        together(workers, "load", [{"specs": [task.spec for task in own]} for own in tasks])
        yield workers


def together(workers: Sequence[Worker], order: str, arguments: Sequence[Mapping[str, object]]) -> list[Any]:
    """Their answers to an order that they carry out at once."""
    for worker, own in zip(workers, arguments, strict=True):
        worker.order_ahead(order, **own)
    answers, errors = [], []
    for side, worker in enumerate(workers):
        try:
            answers.append(worker.answer())
        except CaseError as error:  # the other is left to finish, or it might die holding a lock
            errors.append(PairError(side, error))
    if errors:
        raise errors[0]
    return answers


@contextlib.contextmanager
def forks_of(
    supervisors: Sequence[Supervisor], tasks: Sequence[Sequence[Task]], seed: int
) -> Iterator[list[Start] | None]:
    """None where a fork would not be like a fresh process, or the imports fail. Each case then shows its own error."""
    with contextlib.ExitStack() as stack:
        starts: list[Start] | None = None
        with contextlib.suppress(PairError, CaseError):
            parents = stack.enter_context(loaded_together(supervisors, tasks, seed, is_parent=True))
            for parent in parents:
                parent.come_home()
            if all(parent.orders.become_parent() for parent in parents):
                starts = [partial(one.fork, parent) for one, parent in zip(supervisors, parents, strict=True)]
        if not starts:
            stack.close()
        yield starts
