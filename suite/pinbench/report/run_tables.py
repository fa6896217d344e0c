"""A run on the terminal: what ran, on what, and how fast."""

import re
from collections.abc import Callable, Iterator, Sequence

from pinbench.report import terminal
from pinbench.report.cells import UNSURE, compile_cell, is_unsure, label, notable, speed_up, time_cell
from pinbench.report.profile_tables import print_profile
from pinbench.report.ranking import is_contest, print_rankings
from pinbench.report.sparse_tables import is_sparse, print_sweeps
from pinbench.results.build import Build
from pinbench.results.run import Case, Run, Runs, runs_of
from pinbench.system.units import format_seconds, significant

_COLUMN_GAP = 3
_MOST_IN_OVERVIEW = 12
_LONG_HASH = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{28}\b")


def print_runs(document: Run | Runs) -> None:
    runs = runs_of(document)
    if is_contest(runs):
        _print_contest(runs)
    else:
        for run in runs:
            print_run(run)
        if len(runs) > 1:
            _print_overview(runs)
    print_sweeps(runs)
    for failure in document.failures if isinstance(document, Runs) else ():
        terminal.line(f"not measured: {failure.setup}: {failure.error.splitlines()[0]}", "red")
    for name in document.unfinished if isinstance(document, Runs) else ():
        terminal.line(f"unfinished: {name}", "yellow")


def _print_contest(runs: Sequence[Run]) -> None:
    for run in runs:
        _print_heading(run)
        for case in run.cases:
            print_profile(case)
        print_problems(run)
    print_rankings(runs)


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
    for case in run.cases:
        print_profile(case)
    print_problems(run)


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


def print_problems(run: Run) -> None:
    for error, labels in _grouped(run.cases, lambda case: [f"{case.status}\0{case.error}"] if case.error else []):
        status, _, cause = error.partition("\0")
        terminal.line(f"{status}: {labels}: {cause}", "red" if status == "failed" else "")
    for warning, labels in _grouped(run.cases, lambda case: case.warnings):
        terminal.line(f"warning: {labels}: {warning}", "yellow")
    for warning in run.warnings:
        terminal.line(f"warning: {warning}", "yellow")


def _print_cases(cases: Sequence[Case]) -> None:
    columns = {
        "case": list(map(label, cases)),
        "time of one iteration" + " (95% interval)" * any(case.replicates for case in cases): list(
            map(time_cell, cases)
        ),
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "GFLOP/s": [significant(case.gflops) if case.gflops else "" for case in cases],
        "of peak": [_percent(case.peak_share) for case in cases],
        "waiting for data": [_percent(case.waiting_share) for case in cases],
        "scaling efficiency": [_percent(case.scaling_efficiency) for case in cases],
        "compiling": list(map(compile_cell, cases)),
    }
    terminal.filled_columns(columns)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _print_overview(runs: Sequence[Run]) -> None:
    """Each case down the setups."""
    groups: dict[str, list[tuple[Run, Case]]] = {}
    is_against_scipy = sorted(run.build.target == "scipy" for run in runs) == [False, True]
    for run in runs:
        for case in (case for case in run.cases if not (is_against_scipy and is_sparse(run, case))):
            groups.setdefault(label(case), []).append((run, case))
    has_doubt = False
    for title, group in groups.items() if len(groups) <= _MOST_IN_OVERVIEW else ():
        against = ["", *(speed_up(case, group[0][1]) for _, case in group[1:])]
        rows = [
            [_LONG_HASH.sub(r"\1", run.setup), time_cell(case), cell]
            for (run, case), cell in zip(group, against, strict=True)
        ]
        terminal.line()
        terminal.table([title, "time of one iteration", "against the first"], rows)
        has_doubt |= is_unsure(against)
    if has_doubt:
        terminal.line(UNSURE)


def _is_network(run: Run, case: Case) -> bool:
    is_built_in = run.definitions[case.workload].kind == "graph"
    return is_built_in and case.workload.startswith("inference/") and list(notable(case.params)) == ["batch"]


def _print_grid(cases: Sequence[Case]) -> None:
    """Batch sizes down the side. Networks that do not fit across continue in another table."""
    batches = list(dict.fromkeys(str(case.params["batch"]) for case in cases))
    cells = {(case.workload, str(case.params["batch"])): _rate_cell(case) for case in cases}
    columns = [
        [workload.partition("/")[2], *(cells.get((workload, batch), "") for batch in batches)]
        for workload in dict.fromkeys(case.workload for case in cases)
    ]
    while columns:
        shown = [["batch", *batches], columns.pop(0)]
        while columns and _width([*shown, columns[0]]) <= terminal.console().width:
            shown.append(columns.pop(0))
        headers, *rows = zip(*shown, strict=True)
        terminal.table(headers, rows, left_columns=0)
        if columns:
            terminal.line()


def _width(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(len, column)) + _COLUMN_GAP for column in columns) - _COLUMN_GAP


def _rate_cell(case: Case) -> str:
    if not (case.throughput and case.items):
        return case.status
    if not case.interval:
        return significant(case.throughput)
    slowest, fastest = (significant(case.items / seconds) for seconds in reversed(case.interval))
    return f"{significant(case.throughput)} ({slowest}–{fastest})"


def library_names(build: Build) -> Iterator[str]:
    versioned = {library.name for library in build.libraries if library.version and build.is_used(library)}
    for library in build.libraries:
        is_a_part = library.name in versioned and not (library.version or library.name == "openblas")
        if library.role in ("blas", "dnn", "gpu", "openmp") and build.is_used(library) and not is_a_part:
            core = f"({library.kernels[0]})" if library.name == "openblas" and library.kernels else None
            yield " ".join(filter(None, (library.name, library.version, core)))


def _grouped(cases: Sequence[Case], messages_of: Callable[[Case], list[str]]) -> Iterator[tuple[str, str]]:
    """Each message once, with the cases that it is about."""
    labels: dict[str, list[str]] = {}
    for case in cases:
        for message in messages_of(case):
            labels.setdefault(message, []).append(label(case))
    for message, about in labels.items():
        yield message, ", ".join(about) if len(about) <= 2 else f"{about[0]} and {len(about) - 1} more"
