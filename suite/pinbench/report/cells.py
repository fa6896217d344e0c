"""The cells and labels that a run's tables share."""

from collections.abc import Collection, Iterable

from pinbench.measure.outputs import output_difference
from pinbench.report.claims import differ_in_rounds
from pinbench.results.run import Case, Params
from pinbench.system.units import format_ratio, format_seconds, ratio_in_words
from pinbench.workloads.workload import case_label

UNSURE = "Where it is undecided, the ratio of times in brackets may be noise. `pinbench compare` gives verdicts."
_GO_WITHOUT_SAYING = (("dtype", "float32"), ("phase", "inference"))


def notable(params: Params) -> Params:
    return {name: value for name, value in params.items() if (name, value) not in _GO_WITHOUT_SAYING}


def label(case: Case, without: Collection[str] = ()) -> str:
    return case_label(case.workload, {name: each for name, each in notable(case.params).items() if name not in without})


def time_cell(case: Case) -> str:
    if case.seconds is None:
        return case.status
    interval = f" ({format_seconds(case.interval[0])} – {format_seconds(case.interval[1])})" if case.interval else ""
    return format_seconds(case.seconds) + interval


def compile_cell(case: Case) -> str:
    return format_seconds(case.compile_seconds) if case.compile_seconds else ""


def speed_up(case: Case | None, other: Case | None) -> str:
    """Of the first against the second, for each item."""
    if not (case and other and case.seconds and other.seconds):
        return ""
    if case.params == other.params and output_difference(other.replicates, case.replicates):
        return "incomparable: other output"
    scale = other.items / case.items if case.items and other.items else 1
    ratio = case.seconds * scale / other.seconds
    return ratio_in_words(ratio) if differ_in_rounds(other, case, scale) else f"undecided ({format_ratio(ratio)})"


def is_unsure(cells: Iterable[str]) -> bool:
    return any(cell.startswith(("undecided", "incomparable")) for cell in cells)
