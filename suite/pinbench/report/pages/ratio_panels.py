"""The panels of comparisons and explanations: verdicts, causes, differences and operators."""

import collections
from collections.abc import Iterator, Sequence

from pinbench.report.cells import notable
from pinbench.report.comparison_tables import (
    compared_label,
    compared_verdict,
    comparison_warnings,
    ratio_with_interval,
    short,
)
from pinbench.report.explanation_tables import cause_cells, remainder_cells
from pinbench.report.pages.origins import machine_name, run_origin, stated
from pinbench.report.pages.panels import Origin, Panel, Point, Row
from pinbench.report.pages.series import grouped
from pinbench.report.profile_tables import CHANGE_HEADERS, change_cells
from pinbench.results.comparison import ComparedCase, Comparison, Difference, OperatorChange, compared_operators
from pinbench.results.explanation import Explanation
from pinbench.results.run import Interval
from pinbench.system.units import format_seconds
from pinbench.workloads.workload import case_label

_WORST_FIRST = ("slower", "failed", "incomparable", "undecided", "faster", "same", "unsupported")
_MOST_OPERATORS_DRAWN = 8
RATIO_AXIS = "B's time over A's; right is slower"


def ratio_panels(document: Comparison | Explanation, file: str) -> Iterator[Panel]:
    a, b = document.a, document.b
    origins = [run_origin(a, f"{file}::a", "A"), run_origin(b, f"{file}::b", "B")]
    names = [_side_name(run.setup, run.build.commit if run.build.commit_info else None) for run in (a, b)]
    machines = " and ".join(dict.fromkeys(machine_name(run.hardware, run.settings) for run in (a, b)))
    sides = f"A is {names[0]}, B is {names[1]}, on {machines}"
    cases = sorted(
        document.cases, key=lambda case: (0 if case.alarm else _WORST_FIRST.index(case.verdict), case.accepted)
    )
    columns = ["case", "B against A", "B/A (99% interval)", "A", "B"]
    rows = [_verdict_row(case, origins, document.command) for case in cases]
    notes = [*["It is unfinished."] * (not document.complete), *comparison_warnings(a, b, document.warnings)]
    yield Panel("verdicts", _tally(cases), sides, columns, rows, 2, "ratios", {"x": RATIO_AXIS}, notes)
    if isinstance(document, Explanation):
        yield from _cause_panels(document, sides, origins)
    yield from difference_panels("verdicts", document.differences, sides, origins, document.command)
    operators = document.operators if isinstance(document, Explanation) else compared_operators(document)
    yield from operator_panels(operators, sides, origins, document.command)


def ratio_point(name: str, shown: str, ratio: float | None, interval: Interval | None, verdict: str) -> Point | None:
    low, high = interval or (None, None)
    return (
        {"name": name, "shown": shown, "value": ratio, "low": low, "high": high, "verdict": verdict} if ratio else None
    )


def difference_panels(
    view: str, differences: Sequence[Difference], sides: str, origins: Sequence[Origin], command: str | None
) -> Iterator[Panel]:
    rows = [Row([each.field, short(each.a), short(each.b)], origins, command=command) for each in differences]
    yield from [Panel(view, "What differs", sides, ["", "A", "B"], rows, 3)] if rows else ()


def operator_panels(
    changes: Sequence[OperatorChange], sides: str, origins: Sequence[Origin], command: str | None
) -> Iterator[Panel]:
    for label, own in grouped(changes, lambda each: case_label(each.workload, notable(each.params))).items():
        rows = []
        for place, change in enumerate(own):
            cells = change_cells(change)
            point: Point = {
                "name": change.name,
                "shown": cells[-1],
                "A": 1e3 * change.a_seconds,
                "B": 1e3 * change.b_seconds,
            }
            rows.append(Row(cells, origins, point=point if place < _MOST_OPERATORS_DRAWN else None, command=command))
        notes = ["From one profile of each side, so these have no intervals."]
        yield Panel("operators", label, sides, CHANGE_HEADERS, rows, 1, "operators", {"x": "ms in the operator"}, notes)


def _side_name(setup: str, commit: str | None) -> str:
    return (
        setup.replace(commit, commit[:9])
        if commit and commit in setup
        else setup + f" ({(commit or '')[:9]})" * bool(commit)
    )


def _tally(cases: Sequence[ComparedCase]) -> str:
    counts = collections.Counter(case.verdict + ", accepted" * case.accepted for case in cases)
    return "; ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "No case in common"


def _verdict_row(case: ComparedCase, origins: Sequence[Origin], command: str | None) -> Row:
    label, verdict = compared_label(case), compared_verdict(case)
    times = [format_seconds(seconds) if seconds else "" for seconds in (case.a_seconds, case.b_seconds)]
    facts = {"Pairs": str(len(case.pairs) or "none: two saved results"), "Threshold": f"{100 * case.threshold:g}%"}
    return Row(
        [label, verdict, ratio_with_interval(case.ratio, case.interval), *times],
        origins,
        stated(facts.items()),
        ratio_point(label, verdict, case.ratio, case.interval, case.verdict),
        command,
        " ".join(filter(None, (case.reason, *case.warnings))) or None,
    )


def _cause_panels(explanation: Explanation, sides: str, origins: Sequence[Origin]) -> Iterator[Panel]:
    for left in explanation.unexplained:
        rows = []
        for cause in (
            each for each in explanation.causes if (each.workload, each.params) == (left.workload, left.params)
        ):
            cells = cause_cells(cause)
            point = ratio_point(cells[0], cells[1], cause.ratio, cause.interval, cause.verdict)
            rows.append(Row(cells, origins, point=point, command=explanation.command, remark=cause.reason))
        cells = remainder_cells(left)
        point = ratio_point(cells[0], cells[1], left.ratio, left.interval, "undecided")
        rows.append(Row(cells, origins, point=point, command=explanation.command))
        title = f"Why: {case_label(left.workload, notable(left.params))}"
        columns = ["difference", "effect", "ratio (99% interval)", "share of the gap"]
        notes = [f"No experiment on one machine can carry {', '.join(explanation.untestable)}."] * bool(
            explanation.untestable
        )
        axes = {"x": "the effect of carrying it from A to B; right is slower"}
        yield Panel("verdicts", title, sides, columns, rows, 2, "ratios", {**axes}, notes)
