"""The cells and labels that tables share."""

import math
import re
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from pinbench.measure.outputs import output_difference
from pinbench.request.values import DEFAULT_THRESHOLD, case_label
from pinbench.results.comparison import MeasureVerdict
from pinbench.results.environment import Build
from pinbench.results.run import Case, Interval, Params, Replicate
from pinbench.stats.intervals import ERROR_RATE, FEWEST_VALUES, location_interval
from pinbench.system.units import format_figure, format_ratio, format_seconds, format_wait, ratio_in_words, significant

MOST_OPERATORS = 8
PURSUE = "To pursue it: "
UNSURE = "Where it is undecided, the ratio of times in brackets may be noise. `pinbench compare` gives verdicts."
_GO_WITHOUT_SAYING = (("dtype", "float32"), ("phase", "inference"))

# A table makes many such claims, and each must be one that `compare` would bear out.
_ERROR_RATE = ERROR_RATE / 10
_LEAST_SPREAD = 0.02


class Named(Protocol):
    @property
    def workload(self) -> str: ...
    @property
    def params(self) -> Params: ...


class Timed(Protocol):
    @property
    def status(self) -> str: ...
    @property
    def seconds(self) -> float | None: ...
    @property
    def interval(self) -> Interval | None: ...
    @property
    def figure_text(self) -> str | None: ...


def notable(params: Params) -> Params:
    return {name: value for name, value in params.items() if (name, value) not in _GO_WITHOUT_SAYING}


def label(case: Named, without: Collection[str] = ()) -> str:
    return case_label(case.workload, {name: each for name, each in notable(case.params).items() if name not in without})


def time_cell(case: Timed) -> str:
    bounds = " ({} – {})".format(*map(format_seconds, case.interval)) if case.interval else ""
    return format_seconds(case.seconds) + bounds if case.seconds else case.figure_text or case.status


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


def differ_in_rounds(a: Case, b: Case, scale: float = 1) -> bool:
    """`scale` multiplies B's times. Processes that ran at different times prove nothing, so only rounds count."""
    theirs = {replicate.seed: replicate for replicate in b.replicates}
    rounds = [(replicate, theirs[replicate.seed]) for replicate in a.replicates if replicate.seed in theirs]
    if len(rounds) < FEWEST_VALUES - 1 or not (a.seconds and b.seconds):
        return False
    values = [math.log(scale * _undisturbed_ratio(*each)) for each in rounds]
    low, high = location_interval(values, _ERROR_RATE, _LEAST_SPREAD)
    is_clear = min(abs(low), abs(high)) > math.log1p(DEFAULT_THRESHOLD) and low * high > 0
    return is_clear and statistics.fmean(values) * math.log(scale * b.seconds / a.seconds) > 0


def _undisturbed_ratio(a: Replicate, b: Replicate) -> float:
    if a.preempted_share is None or b.preempted_share is None:
        return b.seconds / a.seconds
    return b.seconds * (1 - b.preempted_share) / (a.seconds * (1 - a.preempted_share))


def build_title(build: Build) -> str:
    is_package = build.target == "pypi"
    name = " ".join(filter(None, (build.variant if is_package else build.target, build.version))) or "unknown framework"
    details = [
        None if is_package else build.variant,
        build.commit and f"commit {build.commit[:12]}",
        "with uncommitted changes" if build.dirty else None,
        "compiled" if build.recipe and build.recipe.compilation else None,
        None if build.pinned else "unpinned",
    ]
    return ", ".join(filter(None, (name, *details)))


def library_names(build: Build) -> Iterator[str]:
    versioned = {library.name for library in build.libraries if library.version and build.is_used(library)}
    for library in build.libraries:
        is_a_part = library.name in versioned and not (library.version or library.name == "openblas")
        if library.role in ("blas", "dnn", "gpu", "openmp") and build.is_used(library) and not is_a_part:
            core = f"({library.kernels[0]})" if library.name == "openblas" and library.kernels else None
            yield " ".join(filter(None, (library.name, library.version, core)))


def verdict_in_words(verdict: str, ratio: float | None, threshold: float) -> str:
    if ratio and verdict in ("slower", "faster", "larger", "smaller"):
        return ratio_in_words(ratio, is_time=verdict in ("slower", "faster"))
    return f"same, within {threshold * 100:g}%" if verdict == "same" else verdict


def measure_in_words(judged: MeasureVerdict) -> str:
    said = verdict_in_words(judged.verdict, judged.ratio, judged.threshold)
    are_small = [value < judged.floor for value in (judged.a, judged.b) if value is not None and judged.floor]
    if judged.verdict == "same" and are_small and all(are_small):
        return f"same, under {figure_cell(judged.floor, judged.unit)}"
    return "at least " * (any(are_small) and "×" in said) + said


def why_undecided(judged: MeasureVerdict) -> str | None:
    """What it lacked, and what would settle it."""
    if not judged.more_seconds:
        return None
    limit = f"the threshold of {100 * judged.threshold:g}%"
    if not judged.interval:
        lack = "It had too few pairs of processes; a verdict takes about ten."
    elif max(judged.interval[1], 1 / judged.interval[0]) <= 1 + judged.threshold:
        lack = "It still lacks the longer pairs that look for a rare cost."
    elif judged.interval[0] <= (1 + judged.threshold) ** 0.5 and judged.interval[1] >= (1 + judged.threshold) ** -0.5:
        lack = f"Its interval is too wide to tell on which side of {limit} the change lies."
    else:
        lack = f"Its change is close to {limit}, or is not confirmed yet."
    alarm = f"Every pair was far {judged.worse}, which counts as {judged.worse}. " * (judged.alarm == "far-slower")
    # Before there is an interval, the noise is not known yet.
    hope = "would probably settle it" + ("" if judged.interval else ", if the machine is quiet")
    return f"{alarm}{lack} About {format_wait(judged.more_seconds)} more {hope}."


def figure_cell(value: float | None, unit: str) -> str:
    return "" if value is None else format_figure(value, None if unit == "seconds" else unit)


def other_changes(cases: Iterable[tuple[str, Mapping[str, MeasureVerdict]]]) -> Iterator[str]:
    """For each case's label, the clear changes in what was not judged. Each command follows those that it pursues."""
    changes: dict[str, list[str]] = {}
    for case, measures in cases:
        for name, each in measures.items():
            if each.command and each.verdict in ("slower", "faster", "larger", "smaller", "undecided"):
                said = "may have changed" if each.verdict == "undecided" else f"is {measure_in_words(each)}"
                figures = f"{figure_cell(each.a, each.unit)} to {figure_cell(each.b, each.unit)}"
                changes.setdefault(each.command, []).append(f"also: {case}: {name} {said}: {figures}")
    for command, lines in changes.items():
        yield from (*lines, PURSUE + command)


def ratio_with_interval(ratio: float | None, interval: Interval | None) -> str:
    bounds = f" ({format_ratio(interval[0])}–{format_ratio(interval[1])})" if interval else ""
    return format_ratio(ratio) + bounds if ratio else ""


def batch_grid(rates: Mapping[tuple[str, int], str]) -> dict[str, list[str]]:
    """Batch sizes down the side, and a column for each network."""
    batches = sorted({batch for _, batch in rates})
    columns = {name.partition("/")[2]: [rates.get((name, batch), "") for batch in batches] for name, _ in rates}
    return {"batch": list(map(str, batches)), **columns}


def rate_cell(items: int | None, seconds: float | None, interval: Interval | None) -> str:
    if not (items and seconds):
        return ""
    bounds = " ({}–{})".format(*(significant(items / end) for end in reversed(interval))) if interval else ""
    return significant(items / seconds) + bounds


def some_of(labels: Sequence[str]) -> str:
    return ", ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} more"


def short_hashes(text: str, length: int = 10) -> str:
    return re.sub(r"\b[0-9a-f]{40}\b", lambda found: found[0][:length], text)


def operator_cells(calls: float, seconds: float) -> list[str]:
    return [f"{calls:g}", format_seconds(seconds) if calls else ""]
