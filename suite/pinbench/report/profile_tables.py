"""Where the time of an iteration goes, by operator."""

from collections.abc import Sequence

from pinbench.report import terminal
from pinbench.report.cells import label
from pinbench.results.run import Case, Operator
from pinbench.system.units import format_seconds

_MOST_OPERATORS = 8


def print_profile(case: Case) -> None:
    whole = sum(operator.seconds for operator in case.profile or ())
    if not (case.profile and whole):
        return
    rows = [[each.name, *_cells(each), f"{each.seconds / whole:.0%}"] for each in case.profile]
    _print(f"Profile of one iteration: {label(case)}", ["operator", "calls", "time", "share"], rows)


def print_profiles(a: Case, b: Case) -> None:
    """The operator whose time changed most is first."""
    if not (a.profile and b.profile):
        return
    one, other = ({operator.name: operator for operator in profile} for profile in (a.profile, b.profile))
    changes = {name: _seconds(other.get(name)) - _seconds(one.get(name)) for name in one | other}
    rows = [
        [name, *_cells(one.get(name)), *_cells(other.get(name)), _change(changes[name])]
        for name in sorted(changes, key=lambda name: -abs(changes[name]))
    ]
    headers = ["operator", "A calls", "A time", "B calls", "B time", "B takes"]
    _print(f"Profile of one iteration, from one process of each: {label(a)}", headers, rows)


def _print(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    terminal.line(title)
    terminal.table(headers, rows[:_MOST_OPERATORS])
    if len(rows) > _MOST_OPERATORS:
        terminal.line(f"and {len(rows) - _MOST_OPERATORS} more in the result")
    terminal.line()


def _seconds(operator: Operator | None) -> float:
    return operator.seconds if operator else 0


def _cells(operator: Operator | None) -> list[str]:
    return [f"{operator.count:g}", format_seconds(operator.seconds)] if operator else ["0", ""]


def _change(seconds: float) -> str:
    return f"{format_seconds(abs(seconds))} {'more' if seconds > 0 else 'less'}"
