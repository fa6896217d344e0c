"""Where the time of an iteration goes, by operator."""

from collections.abc import Sequence

from pinbench.report import terminal
from pinbench.report.cells import label, notable
from pinbench.results.comparison import OperatorChange
from pinbench.results.run import Case
from pinbench.system.units import format_seconds
from pinbench.workloads.workload import case_label

_MOST_OPERATORS = 8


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
    """Of one case."""
    if not changes:
        return
    rows = [
        [each.name, *_cells(each.a_calls, each.a_seconds), *_cells(each.b_calls, each.b_seconds), _change(each)]
        for each in changes
    ]
    headers = ["operator", "A calls", "A time", "B calls", "B time", "B takes"]
    name = case_label(changes[0].workload, notable(changes[0].params))
    _print(f"Operators, from one profile of each side: {name}", headers, rows)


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
    return f"{format_seconds(abs(seconds))} {'more' if seconds > 0 else 'less'}"
