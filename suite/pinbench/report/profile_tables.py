"""Where the time of an iteration goes, by operator."""

import itertools
from collections.abc import Sequence

from pinbench.report import terminal
from pinbench.report.cells import label, notable
from pinbench.results.comparison import OperatorChange
from pinbench.results.run import Case
from pinbench.system.units import format_seconds
from pinbench.workloads.workload import case_label

_MOST_OPERATORS = 8
CHANGE_HEADERS = ("operator", "A calls", "A time", "B calls", "B time", "B takes")


def print_profile(case: Case) -> None:
    whole = sum(operator.seconds for operator in case.profile or ())
    if not (case.profile and whole):
        return
    rows = [[each.name, *_cells(each.count, each.seconds), f"{each.seconds / whole:.0%}"] for each in case.profile]
    _print(
        label(case) if case.readings else f"Profile of one iteration: {label(case)}",
        ["operator", "calls", "time", "share"],
        rows,
    )


def print_changes(changes: Sequence[OperatorChange]) -> None:
    for name, own in itertools.groupby(changes, key=lambda change: case_label(change.workload, notable(change.params))):
        _print(f"Operators, from one profile of each side: {name}", CHANGE_HEADERS, list(map(change_cells, own)))


def change_cells(change: OperatorChange) -> list[str]:
    sides = [*_cells(change.a_calls, change.a_seconds), *_cells(change.b_calls, change.b_seconds)]
    return [change.name, *sides, _change(change)]


def _print(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    terminal.line(title)
    terminal.table(headers, rows[:_MOST_OPERATORS])
    if len(rows) > _MOST_OPERATORS:
        terminal.line(f"and {len(rows) - _MOST_OPERATORS} more in the result")
    terminal.line()


def _cells(calls: float, seconds: float) -> list[str]:
    return [f"{calls:g}", format_seconds(seconds) if calls else ""]


def _change(change: OperatorChange) -> str:
    seconds = change.b_seconds - change.a_seconds
    return f"{format_seconds(abs(seconds))} {'more' if seconds > 0 else 'less'}" if seconds else "the same"
