"""Sparse against dense and against SciPy, with density down the side."""

from collections.abc import Iterator, Sequence

from pinbench.report import terminal
from pinbench.report.cells import UNSURE, is_unsure, label, speed_up
from pinbench.results.run import Case, Run
from pinbench.system.units import format_seconds

_AXES = ("density", "storage")


def is_sparse(run: Run, case: Case) -> bool:
    return run.definitions[case.workload].kind == "sparse"


def print_sweeps(runs: Sequence[Run]) -> None:
    """SciPy's runs are the baseline of the others, and have tables of their own if there are several or no others."""
    baselines = [run for run in runs if run.build.target == "scipy"]
    shown = runs if len(baselines) != 1 or len(runs) == 1 else [run for run in runs if run is not baselines[0]]
    cells: list[str] = []
    for run in shown:
        alike = sorted(baselines, key=lambda other: other.settings.threads != run.settings.threads)
        baseline = alike[0] if alike and run.build.target != "scipy" else None
        for title in dict.fromkeys(label(case, _AXES) for case in run.cases if is_sparse(run, case)):
            rows = list(_rows(_sweep(run, title), _sweep(baseline, title) if baseline else None))
            if not any(cell for row in rows for cell in row[3:]):
                continue
            terminal.line(f"\n{run.setup}: {title}", "bold")
            headers = ["density", "sparse", "dense", "sparse against dense", "SciPy", "sparse against SciPy"]
            terminal.table(headers[: len(rows[0])], rows, left_columns=0)
            cells += (cell for row in rows for cell in row)
    if is_unsure(cells):
        terminal.line(UNSURE)


def _sweep(run: Run, title: str) -> dict[tuple[float, str], Case]:
    cases = (case for case in run.cases if label(case, _AXES) == title)
    return {(float(str(case.params.get("density", 0))), str(case.params["storage"])): case for case in cases}


def _rows(own: dict[tuple[float, str], Case], scipy: dict[tuple[float, str], Case] | None) -> Iterator[list[str]]:
    for density in sorted({density for density, _ in own}):
        sparse, dense = own.get((density, "sparse")), own.get((density, "dense"))
        row = [f"{density * 100:g}%" if density else "its own", _time(sparse), _time(dense), speed_up(sparse, dense)]
        baseline = scipy.get((density, "sparse")) if scipy else None
        yield [*row, _time(baseline), speed_up(sparse, baseline)] if scipy else row


def _time(case: Case | None) -> str:
    return "" if case is None else format_seconds(case.seconds) if case.seconds else case.status
