"""A comparison on the terminal."""

import json
from collections.abc import Sequence

from pinbench.report import terminal
from pinbench.report.cells import notable
from pinbench.report.profile_tables import print_changes
from pinbench.report.run_tables import build_title
from pinbench.results.comparison import ComparedCase, Comparison, compared_operators
from pinbench.results.run import Interval, Run
from pinbench.system.units import format_bytes, format_ratio, format_seconds, format_wait, ratio_in_words
from pinbench.workloads.workload import case_label, format_value

_LONGEST_VALUE = 60
_ALARMS = {"far-slower": "slower in every pair", "unmeasured": "never measured", "lost": "only A runs it"}


def print_comparison(comparison: Comparison) -> None:
    print_sides(comparison.a, comparison.b)
    for difference in comparison.differences:
        terminal.line(f"differs: {difference.field}: {short(difference.a)} against {short(difference.b)}")
    print_verdicts(comparison.cases)
    print_changes(compared_operators(comparison))
    _print_advice(comparison)
    for warning in comparison_warnings(comparison.a, comparison.b, comparison.warnings):
        terminal.line(f"warning: {warning}", "yellow")


def print_sides(a: Run, b: Run) -> None:
    terminal.line()
    for name, run in (("A", a), ("B", b)):
        is_named = " " in run.setup or run.imported
        terminal.line(f"{name}: {build_title(run.build)}" + (f", as {run.setup}" if is_named else ""), "bold")


def print_verdicts(cases: Sequence[ComparedCase]) -> None:
    terminal.line()
    headers = ["case", "B against A", "B/A (99% interval)", "A", "B", "peak memory"]
    terminal.table(headers, map(_row, cases), left_columns=2)
    terminal.line()
    for (verdict, reason), labels in _by_reason(cases).items():
        about = ", ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} more"
        terminal.line(f"{verdict}: {about}: {reason}", "" if verdict == "unsupported" else "red")
    for case in cases:
        if case.more_seconds:
            wait = format_wait(case.more_seconds)
            # Before there is an interval, the noise is not known yet.
            hope = "would probably settle it" + ("" if case.interval else ", if the machine is quiet")
            alarm = "every pair was far slower, which counts as slower; " * (case.alarm == "far-slower")
            terminal.line(f"undecided: {compared_label(case)}: {alarm}about {wait} more {hope}.")
        for warning in case.warnings:
            terminal.line(f"warning: {compared_label(case)}: {warning}", "yellow")


def _by_reason(cases: Sequence[ComparedCase]) -> dict[tuple[str, str], list[str]]:
    labels: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        if case.reason:
            labels.setdefault((case.verdict, case.reason), []).append(compared_label(case))
    return labels


def verdict_in_words(verdict: str, ratio: float | None, threshold: float) -> str:
    if ratio and verdict in ("slower", "faster"):
        return ratio_in_words(ratio)
    return f"same, within {threshold * 100:g}%" if verdict == "same" else verdict


def compared_verdict(case: ComparedCase) -> str:
    words = verdict_in_words(case.verdict, case.ratio, case.threshold)
    return words + (f", {_ALARMS[case.alarm]}" if case.alarm else "") + ", accepted" * case.accepted


def ratio_with_interval(ratio: float | None, interval: Interval | None) -> str:
    bounds = f" ({format_ratio(interval[0])}–{format_ratio(interval[1])})" if interval else ""
    return format_ratio(ratio) + bounds if ratio else ""


def _row(case: ComparedCase) -> list[str]:
    memory = [format_bytes(size) for size in (case.a_peak_memory_bytes, case.b_peak_memory_bytes) if size]
    return [
        compared_label(case),
        compared_verdict(case),
        ratio_with_interval(case.ratio, case.interval),
        *(format_seconds(seconds) if seconds else "" for seconds in (case.a_seconds, case.b_seconds)),
        " → ".join(memory) if len(memory) == 2 else "",
    ]


def compared_label(case: ComparedCase) -> str:
    other = case.b_params or case.params
    params = {
        name: value if other.get(name) == value else f"{format_value(value)}→{format_value(other.get(name))}"
        for name, value in case.params.items()
    }
    workload = case.workload + f"→{case.b_workload}".replace("inference/", "") * bool(case.b_workload)
    return case_label(workload, notable(params))


def _print_advice(comparison: Comparison) -> None:
    if more := sum(case.more_seconds or 0 for case in comparison.cases):
        spent = sum(pair.seconds for case in comparison.cases for pair in case.pairs)
        terminal.line(f"Try --budget {format_wait(1.5 * (spent + more))}, or a wider --threshold.")


def comparison_warnings(a: Run, b: Run, own: Sequence[str]) -> list[str]:
    sides: dict[str, list[str]] = {}
    for name, run in (("A", a), ("B", b)):
        of_cases = (f"{case_label(case.workload, case.params)}: {each}" for case in run.cases for each in case.warnings)
        for warning in (*run.warnings, *of_cases):
            sides.setdefault(warning, []).append(name)
    return [*(f"{' and '.join(names)}: {warning}" for warning, names in sides.items()), *own]


def short(value: object) -> str:
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"
