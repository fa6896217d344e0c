"""Operators' counts and times, from MXNet's own profiler."""

import os
from typing import Any, Callable, Dict, Tuple

import mxnet as mx

from pinbench_worker.work import Unsupported, Work

# No workload calls it, so its count shows how often a call is recorded: twice, before 1.6.
_MARKER = "radians"
# MXNet deletes this file first, so it must be in the worker's own scratch folder, and never /dev/null.
_TRACE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "trace.json")
_ENGINES_OWN = ("WaitForVar", "DeleteVariable", "DeleteOperator")


def before_preparing() -> None:
    if not hasattr(mx.profiler, "dumps"):
        raise Unsupported("MXNet {} has no table of operators, which came with 1.2".format(mx.__version__))
    # Otherwise operators are merged under one name.
    os.environ.update(MXNET_EXEC_BULK_EXEC_INFERENCE="0", MXNET_EXEC_BULK_EXEC_TRAIN="0")


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    """The calls and the seconds of each, over all iterations."""
    marked = mx.nd.ones(1)
    mx.profiler.set_config(profile_symbolic=True, profile_imperative=True, aggregate_stats=True, filename=_TRACE)
    mx.nd.waitall()
    _record(getattr(marked, _MARKER))
    times_recorded = _read_table()[_MARKER][0]
    for _ in range(iterations):
        work.before_sample()
        _record(work.step)
    table = {name: figures for name, figures in _read_table().items() if name not in _ENGINES_OWN}
    return {name: (count / times_recorded, time / times_recorded) for name, (count, time) in table.items()}


def _record(action: Callable[[], Any]) -> None:
    mx.profiler.set_state("run")
    action()
    mx.nd.waitall()
    mx.profiler.set_state("stop")


def _read_table() -> Dict[str, Tuple[float, float]]:
    section = mx.profiler.dumps(reset=True).partition("\noperator\n")[2].partition("\n\n")[0]
    rows = [line.rsplit(None, 5) for line in section.splitlines()[3:]]
    return {name: (int(count), float(milliseconds) / 1000) for name, count, milliseconds, *_ in rows}
