"""Several frameworks on the same work, fastest first."""

import math
from collections.abc import Iterator, Sequence

from pinbench.report import terminal
from pinbench.report.cells import UNSURE, compile_cell, is_unsure, label, speed_up, time_cell
from pinbench.results.run import Case, Run
from pinbench.system.units import significant
from pinbench.workloads.built_in import TOLERANCES


def is_contest(runs: Sequence[Run]) -> bool:
    """SciPy is a baseline, with tables of its own."""
    return len({run.build.target for run in runs} - {"scipy"}) > 1


def print_rankings(runs: Sequence[Run]) -> None:
    """Only cases with one fingerprint share a table."""
    groups: dict[tuple[str, str | None], list[tuple[Run, Case]]] = {}
    for run in runs:
        for case in run.cases:
            groups.setdefault((label(case), case.fingerprint), []).append((run, case))
    has_doubt = False
    for (title, fingerprint), group in groups.items():
        terminal.line(f"\n{title}, fingerprint {fingerprint}", "bold")
        has_doubt |= _print_ranking(sorted(group, key=lambda entry: _seconds_an_item(entry[1])))
    if any(_error_cell(case) for run in runs for case in run.cases):
        output, gradient = (TOLERANCES[what]["float32"] for what in ("output", "gradient"))
        terminal.line(
            "\nThe error is the distance from one NumPy reference, over its spread. "
            f"In float32, an output may be off by {output:g}, and a gradient by {gradient:g} (more in deep networks)."
        )
    if has_doubt:
        terminal.line(UNSURE)


def _print_ranking(group: Sequence[tuple[Run, Case]]) -> bool:
    """Gives whether some of the order is unsure."""
    cases = [case for _, case in group]
    above = ["", *map(speed_up, cases[1:], cases)]
    columns = {
        "#": [str(place) if case.seconds else "" for place, case in zip(_places(above), cases, strict=True)],
        "setup": [_name(run) for run, _ in group],
        "time of one iteration (95% interval)": list(map(time_cell, cases)),
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "against the first": ["", *(speed_up(case, cases[0]) for case in cases[1:])],
        "against the one above": above if len(cases) > 2 else [""] * len(cases),
        "compiling": list(map(compile_cell, cases)),
        "error": list(map(_error_cell, cases)),
    }
    terminal.filled_columns(columns, left_columns=2)
    return is_unsure([*above, *columns["against the first"]])


def _places(against_the_one_above: Sequence[str]) -> Iterator[int]:
    """A build that is not proven slower than the one above shares its place."""
    place = 1
    for position, cell in enumerate(against_the_one_above, 1):
        place = place if is_unsure([cell]) else position
        yield place


def _name(run: Run) -> str:
    build = run.build
    is_bare = run.setup == build.target and build.variant and build.version
    return f"{build.target}:{build.variant}@{build.version}" if is_bare else run.setup


def _seconds_an_item(case: Case) -> float:
    return case.seconds / (case.items or 1) if case.seconds else math.inf


def _error_cell(case: Case) -> str:
    errors = [each.output_error for each in case.replicates if each.output_error is not None]
    return f"{max(errors):.0e}" if errors and case.seconds else ""
