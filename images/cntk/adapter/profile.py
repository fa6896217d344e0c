"""Nodes' counts and times, from CNTK's node timing."""

import re
from typing import Any, Dict, List, Tuple

import cntk

from pinbench_worker.printing import printed_by_libraries
from pinbench_worker.work import Work

_NODE = re.compile(r"^([A-Za-z]+)\S* +forward avg ([\d.]+)s, backward avg ([\d.]+)s \(fwd# (\d+)\|bwd# (\d+)", re.M)
timed: List[Any] = []
"""The function or the trainer that was made last."""


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    table: Dict[str, Tuple[float, float]] = {}
    cntk.debugging.set_node_timing(True)
    for _ in range(iterations):
        work.before_sample()
        _read_nodes()
        work.step()
        for name, forward, backward, forwards, backwards in _read_nodes():
            count, seconds = table.get(name, (0, 0))
            seconds += float(forward) * int(forwards) + float(backward) * int(backwards)
            table[name] = count + int(forwards) + int(backwards), seconds
    return {name: figures for name, figures in table.items() if figures[0]}


def _read_nodes() -> List[Tuple[str, ...]]:
    """Reading sets the timers back."""
    with printed_by_libraries() as printed:
        timed[0].print_node_timing()
    return _NODE.findall(printed.getvalue())
