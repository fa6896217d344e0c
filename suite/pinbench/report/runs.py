"""Runs on the terminal: what ran, on what, how fast, and which was the faster."""

import math
from collections.abc import Iterator, Sequence

from pinbench.report import Panel, Row, grouped, terminal
from pinbench.report.cells import (
    MOST_OPERATORS,
    UNSURE,
    batch_grid,
    build_title,
    compile_cell,
    is_unsure,
    label,
    library_names,
    notable,
    operator_cells,
    rate_cell,
    short_hashes,
    some_of,
    speed_up,
    time_cell,
)
from pinbench.results.run import Case, Run, Runs, runs_of
from pinbench.system.units import format_seconds, significant
from pinbench.workloads.built_in import TOLERANCES

_COLUMN_GAP = 3
_MOST_IN_OVERVIEW = 12
_AXES = ("density", "storage")


def print_runs(document: Run | Runs) -> None:
    runs = runs_of(document)
    if len({run.build.target for run in runs} - {"scipy"}) > 1:  # SciPy is a baseline, with tables of its own
        for run in runs:
            _print_heading(run)
            _print_details(run)
        _print_rankings(runs)
    else:
        for run in runs:
            print_run(run)
        if len(runs) > 1:
            _print_overview(runs)
    _print_sweeps(runs)
    for failure in document.failures if isinstance(document, Runs) else ():
        terminal.line(f"not measured: {failure.setup}: {failure.error.splitlines()[0]}", "red")
    for name in document.unfinished if isinstance(document, Runs) else ():
        terminal.line(f"unfinished: {name}", "yellow")


def _print_heading(run: Run) -> None:
    settings = run.settings
    terminal.line()
    terminal.line(build_title(run.build) + ("" if run.setup.count(" ") == 0 else f", as {run.setup}"), "bold")
    threads = f"{settings.threads} thread{'s' * (settings.threads != 1)}"
    threads += f" on each of {settings.device}" * (len(settings.devices) > 1 and not settings.is_gpu)
    facts = [
        *(gpu.model for gpu in run.hardware.gpus if settings.is_gpu),
        run.hardware.cpu.model or "unknown CPU",
        settings.threads and threads,
        f"imported from a {run.imported.format}" if run.imported else f"{run.runtime.kind} runtime",
        *(f"{name}={value}" for name, value in settings.modes.items()),
    ]
    terminal.line(", ".join(fact for fact in facts if fact))
    if libraries := ", ".join(dict.fromkeys(library_names(run.build))):
        terminal.line(libraries)


def print_run(run: Run) -> None:
    _print_heading(run)
    networks = [case for case in run.cases if _is_network(run, case)]
    if networks:
        terminal.line(f"\nImages per second{' (95% interval)' * (not run.imported)}; more is faster")
        _print_grid(networks)
        if compiles := [case.compile_seconds for case in networks if case.compile_seconds]:
            terminal.line(f"Compiling took up to {format_seconds(max(compiles))} more, once in each process.")
    if others := [case for case in run.cases if not _is_network(run, case)]:
        terminal.line()
        _print_cases(others)
    terminal.line()
    _print_details(run)


def _print_details(run: Run) -> None:
    """Its profiles, and then each message once, with the cases that it is about."""
    for case in run.cases:
        _print_profile(case)
    terminal.reasons((case.status, label(case), case.error) for case in run.cases)
    of_cases = grouped(((each, label(case)) for case in run.cases for each in case.warnings), lambda pair: pair[0])
    terminal.warnings(f"{some_of([name for _, name in own])}: {warning}" for warning, own in of_cases.items())
    terminal.warnings(run.warnings)


def _print_profile(case: Case) -> None:
    if whole := sum(operator.seconds for operator in case.profile or ()):
        rows = [
            Row([each.name, *operator_cells(each.count, each.seconds), f"{each.seconds / whole:.0%}"])
            for each in case.profile or ()
        ]
        terminal.line(label(case) if case.readings else f"Profile of one iteration: {label(case)}")
        terminal.table(Panel(["operator", "calls", "time", "share"], rows), MOST_OPERATORS)
        terminal.line()


def _print_cases(cases: Sequence[Case]) -> None:
    time_header = "time of one iteration" + " (95% interval)" * any(case.replicates or case.interval for case in cases)
    time_header += ", or its own figure" * any(case.unit for case in cases)
    columns = {
        "case": list(map(label, cases)),
        time_header: list(map(time_cell, cases)),
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "GFLOP/s": [significant(case.gflops) if case.gflops else "" for case in cases],
        "of peak": [_percent(case.peak_share) for case in cases],
        "waiting for data": [_percent(case.waiting_share) for case in cases],
        "scaling efficiency": [_percent(case.scaling_efficiency) for case in cases],
        "compiling": list(map(compile_cell, cases)),
    }
    terminal.table(Panel.of_columns(columns))


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _print_overview(runs: Sequence[Run]) -> None:
    """Each case down the setups."""
    is_against_scipy = sorted(run.build.target == "scipy" for run in runs) == [False, True]
    shown = ((run, case) for run in runs for case in run.cases if not (is_against_scipy and _is_sparse(run, case)))
    groups = grouped(shown, lambda entry: label(entry[1]))
    has_doubt = False
    for title, group in groups.items() if len(groups) <= _MOST_IN_OVERVIEW else ():
        against = ["", *(speed_up(case, group[0][1]) for _, case in group[1:])]
        rows = [
            Row([short_hashes(run.setup, 12), time_cell(case), cell])
            for (run, case), cell in zip(group, against, strict=True)
        ]
        terminal.line()
        terminal.table(Panel([title, "time of one iteration", "against the first"], rows))
        has_doubt |= is_unsure(against)
    if has_doubt:
        terminal.line(UNSURE)


def _is_network(run: Run, case: Case) -> bool:
    is_built_in = run.definitions[case.workload].kind == "graph"
    return is_built_in and case.workload.startswith("inference/") and list(notable(case.params)) == ["batch"]


def _print_grid(cases: Sequence[Case]) -> None:
    """Networks that do not fit across continue in another table."""
    rates = {
        (each.workload, int(str(each.params["batch"]))): rate_cell(each.items, each.seconds, each.interval)
        or each.status
        for each in cases
    }
    batches, *columns = batch_grid(rates).items()
    while columns:
        shown = [batches, columns.pop(0)]
        while columns and _width([*shown, columns[0]]) <= terminal.console().width:
            shown.append(columns.pop(0))
        terminal.table(Panel.of_columns(dict(shown), text_columns=0))
        if columns:
            terminal.line()


def _width(columns: Sequence[tuple[str, Sequence[str]]]) -> int:
    return sum(max(map(len, (header, *cells))) + _COLUMN_GAP for header, cells in columns) - _COLUMN_GAP


def _print_rankings(runs: Sequence[Run]) -> None:
    """Only cases with one fingerprint share a table."""
    entries = ((run, case) for run in runs for case in run.cases)
    groups = grouped(entries, lambda entry: (label(entry[1]), entry[1].fingerprint))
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
        "#": [str(place) if case.seconds else "" for place, case in zip(places(cases), cases, strict=True)],
        "setup": [_name(run) for run, _ in group],
        "time of one iteration (95% interval)": list(map(time_cell, cases)),
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "against the first": ["", *(speed_up(case, cases[0]) for case in cases[1:])],
        "against the one above": above if len(cases) > 2 else [""] * len(cases),
        "compiling": list(map(compile_cell, cases)),
        "error": list(map(_error_cell, cases)),
    }
    terminal.table(Panel.of_columns(columns, text_columns=2))
    return is_unsure([*above, *columns["against the first"]])


def places(fastest_first: Sequence[Case]) -> Iterator[int]:
    """One more than the number of builds that are proven faster."""
    for position, case in enumerate(fastest_first):
        yield 1 + sum(not is_unsure([speed_up(case, other)]) for other in fastest_first[:position])


def _name(run: Run) -> str:
    build = run.build
    is_bare = run.setup == build.target and build.variant and build.version
    return f"{build.target}:{build.variant}@{build.version}" if is_bare else run.setup


def _seconds_an_item(case: Case) -> float:
    return case.seconds / (case.items or 1) if case.seconds else math.inf


def _error_cell(case: Case) -> str:
    errors = [each.output_error for each in case.replicates if each.output_error is not None]
    return f"{max(errors):.0e}" if errors and case.seconds else ""


def _is_sparse(run: Run, case: Case) -> bool:
    return run.definitions[case.workload].kind == "sparse"


def _print_sweeps(runs: Sequence[Run]) -> None:
    """SciPy's runs are the baseline of the others, and have tables of their own if there are several or no others."""
    baselines = [run for run in runs if run.build.target == "scipy"]
    shown = runs if len(baselines) != 1 or len(runs) == 1 else [run for run in runs if run is not baselines[0]]
    cells: list[str] = []
    for run in shown:
        alike = sorted(baselines, key=lambda other: other.settings.threads != run.settings.threads)
        baseline = alike[0] if alike and run.build.target != "scipy" else None
        for title in dict.fromkeys(label(case, _AXES) for case in run.cases if _is_sparse(run, case)):
            rows = list(_rows(_sweep(run, title), _sweep(baseline, title) if baseline else None))
            if not any(cell for row in rows for cell in row[3:]):
                continue
            terminal.line(f"\n{run.setup}: {title}", "bold")
            headers = ["density", "sparse", "dense", "sparse against dense", "SciPy", "sparse against SciPy"]
            terminal.table(Panel(headers[: len(rows[0])], list(map(Row, rows)), text_columns=0))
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
