"""Runs on the terminal: what ran, on what, how fast, and which was the faster."""

import collections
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
    speed_up,
    time_cell,
)
from pinbench.report.printed.notes import Notes, counted, without_shared_params
from pinbench.results.run import Case, Run, Runs, runs_of
from pinbench.system.units import format_ratio, format_seconds, ratio_in_words, significant
from pinbench.workloads.built_in import TOLERANCES

_COLUMN_GAP = 3
_MOST_IN_OVERVIEW = 12
_AXES = ("density", "storage")


def print_runs(document: Run | Runs) -> None:
    runs, notes = _one_for_each_setup(runs_of(document)), Notes()
    terminal.line(_answer(runs), "bold")
    shared = _print_shared(runs, notes)
    is_ranked = len({run.build.target for run in runs} - {"scipy"}) > 1  # SciPy is a baseline, with tables of its own
    groups = grouped(((run, case) for run in runs for case in run.cases), lambda entry: label(entry[1]))
    is_by_case = len(groups) <= _MOST_IN_OVERVIEW and len({run.build.target == "scipy" for run in runs}) == 1
    for run in runs if len(runs) > 1 else ():
        if not (is_ranked or is_by_case) or run is runs[0]:
            terminal.line()
        own = "".join(f"; {fact}" for fact in _facts(run) if fact not in shared)
        marks = notes.marks("warning", [each for each in run.warnings if each not in shared])
        terminal.line(_title(run) + own + marks, "" if is_ranked or is_by_case else "bold")
        if not (is_ranked or is_by_case):
            _print_run(run, notes)
    if is_ranked:
        _print_rankings(runs, notes)
    elif len(runs) == 1:
        _print_run(runs[0], notes)
    else:
        _print_overview(runs, notes)
    _print_sweeps(runs)
    for run, case in (entry for own in groups.values() for entry in own):
        _print_profile(case, f" on {run.setup}" * (len(runs) > 1))
    for failure in document.failures if isinstance(document, Runs) else ():
        terminal.line(f"not measured: {failure.setup}: {failure.error.splitlines()[0]}", "red")
    for name in document.unfinished if isinstance(document, Runs) else ():
        terminal.line(f"unfinished: {name}", "yellow")
    notes.print()


def _one_for_each_setup(runs: Sequence[Run]) -> list[Run]:
    """A plan has a run for each workload of a setup."""
    joined = []
    for alike in grouped(runs, lambda run: (run.setup, run.build.model_dump_json(), *_facts(run))).values():
        cases = [case for run in alike for case in run.cases]
        whole = {
            "cases": cases,
            "definitions": {name: each for run in alike for name, each in run.definitions.items()},
            "warnings": list(dict.fromkeys(each for run in alike for each in run.warnings)),
        }
        has_repeats = len(set(map(label, cases))) < len(cases)
        joined += alike if has_repeats else [alike[0].model_copy(update=whole)]
    return joined


def _answer(runs: Sequence[Run]) -> str:
    cases = [case for run in runs for case in run.cases]
    counts = collections.Counter(case.status for case in cases)
    others = "".join(f", {counts[status]} {status}" for status in ("failed", "unsupported") if counts[status])
    timed = sorted((case for case in cases if case.seconds), key=lambda case: case.seconds or 0)
    if not counts["ok"]:
        return f"No case gave a figure{others.replace(',', ':', 1)}."
    if len(runs) > 1:
        return _largest_difference(runs) + f" ({counted(len(cases), 'case')}{others})" * bool(others) + "."
    name = build_title(runs[0].build).partition(",")[0]
    if len(cases) == 1:
        figure = f"takes {format_seconds(timed[0].seconds or 0)}" if timed else f"gives {cases[0].figure_text}"
        return f"{label(cases[0])} {figure} on {name}."
    ends = dict.fromkeys(format_seconds(each.seconds or 0) for each in (*timed[:1], *timed[-1:]))
    span = f", in {' to '.join(ends)} an iteration" * bool(timed)
    return f"{name} ran {counted(counts['ok'], 'case')}{span}{others.replace(',', ';', 1)}."


def _largest_difference(runs: Sequence[Run]) -> str:
    entries = ((run, case) for run in runs for case in run.cases if case.seconds)
    found = []
    for group in grouped(entries, lambda entry: (label(entry[1]), entry[1].fingerprint)).values():
        (fast, quick), (slow, case) = (pick(group, key=lambda x: _seconds_an_item(x[1])) for pick in (min, max))
        if case is not quick and not (words := speed_up(case, quick)).startswith("incomparable"):
            ratio = _seconds_an_item(case) / _seconds_an_item(quick)
            found.append((not is_unsure([words]), ratio, _name(slow), _name(fast), label(case)))
    if not found:
        return _own_figures(runs) or f"The {len(runs)} setups have no case on which they can be compared"
    is_proven, ratio, slower, faster, case_name = max(found)
    if is_proven:
        said = f"The largest difference: {slower} is {ratio_in_words(ratio)} than {faster} on {case_name}"
    else:
        gap = f"{slower} took {format_ratio(ratio)}× as long as {faster} on {case_name}"
        said = f"No difference is proven, though {gap}"
    return short_hashes(said, 12)


def _own_figures(runs: Sequence[Run]) -> str | None:
    """Those that the work itself gives, of the first case on which they differ."""
    entries = ((run, case) for run in runs for case in run.cases if case.figure is not None)
    groups = [each for each in grouped(entries, lambda x: (label(x[1]), x[1].fingerprint)).values() if each[1:]]
    if not groups:
        return None
    group = min(groups, key=lambda each: len({case.figure_text for _, case in each}) == 1)
    (one, low), *_, (other, high) = sorted(group, key=lambda entry: entry[1].figure or 0)
    said = f"{label(low)} gives {low.figure_text} on {_name(one)}, and {high.figure_text} on {_name(other)}"
    return short_hashes(said, 12)


def _title(run: Run) -> str:
    return build_title(run.build) + ("" if run.setup.count(" ") == 0 else f", as {run.setup}")


def _facts(run: Run) -> list[str]:
    settings = run.settings
    threads = counted(settings.threads or 0, "thread")
    threads += f" on each of {settings.device}" * (len(settings.devices) > 1 and not settings.is_gpu)
    facts = [
        *(gpu.model for gpu in run.hardware.gpus if settings.is_gpu),
        run.hardware.cpu.model or "unknown CPU",
        threads if settings.threads else "",
        f"imported from a {run.imported.format}" if run.imported else f"{run.runtime.kind} runtime",
        *(f"{name}={value}" for name, value in settings.modes.items()),
        *dict.fromkeys(library_names(run.build)),
    ]
    return list(filter(None, facts))


def _print_shared(runs: Sequence[Run], notes: Notes) -> list[str]:
    """Gives the facts and the warnings that every run has."""
    if not runs:
        return []
    facts = [fact for fact in _facts(runs[0]) if all(fact in _facts(run) for run in runs)]
    warnings = [each for each in runs[0].warnings if all(each in run.warnings for run in runs)]
    terminal.line(f"\n{_title(runs[0])}" if len(runs) == 1 else "")
    terminal.line("All: " * (len(runs) > 1) + ", ".join(facts) + notes.marks("warning", warnings))
    return [*facts, *warnings]


def _marks(case: Case, notes: Notes) -> str:
    return notes.marks(case.status, [case.error]) + notes.marks("warning", case.warnings)


def _print_run(run: Run, notes: Notes) -> None:
    networks = [case for case in run.cases if _is_network(run, case)]
    if networks:
        terminal.line(f"\nImages per second{' (95% interval)' * (not run.imported)}; more is faster")
        _print_grid(networks, notes)
        if compiles := [case.compile_seconds for case in networks if case.compile_seconds]:
            terminal.line(f"Compiling took up to {format_seconds(max(compiles))} more, once in each process.")
    if others := [case for case in run.cases if not _is_network(run, case)]:
        terminal.line()
        terminal.table(
            Panel.of_columns({"case": without_shared_params(list(map(label, others)))} | _columns(others, notes))
        )


def _print_profile(case: Case, where: str) -> None:
    if whole := sum(operator.seconds for operator in case.profile or ()):
        rows = [
            Row([each.name, *operator_cells(each.count, each.seconds), f"{each.seconds / whole:.0%}"])
            for each in case.profile or ()
        ]
        terminal.line(f"\n{'Profile of one iteration: ' * (not case.readings)}{label(case)}{where}")
        terminal.table(Panel(["operator", "calls", "time", "share"], rows), MOST_OPERATORS)


def _columns(cases: Sequence[Case], notes: Notes) -> dict[str, list[str]]:
    time_header = "time of one iteration" + " (95% interval)" * any(case.replicates or case.interval for case in cases)
    time_header += ", or its own figure" * any(case.unit for case in cases)
    return {
        time_header: [time_cell(case) + _marks(case, notes) for case in cases],
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "GFLOP/s": [significant(case.gflops) if case.gflops else "" for case in cases],
        "of peak": [_percent(case.peak_share) for case in cases],
        "waiting for data": [_percent(case.waiting_share) for case in cases],
        "scaling efficiency": [_percent(case.scaling_efficiency) for case in cases],
        "compiling": list(map(compile_cell, cases)),
    }


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _print_overview(runs: Sequence[Run], notes: Notes) -> None:
    """Each case down the setups."""
    is_against_scipy = sorted(run.build.target == "scipy" for run in runs) == [False, True]
    shown = ((run, case) for run in runs for case in run.cases if not (is_against_scipy and _is_sparse(run, case)))
    groups = grouped(shown, lambda entry: label(entry[1]))
    has_doubt = False
    for title, group in groups.items() if len(groups) <= _MOST_IN_OVERVIEW else ():
        against = ["", *(speed_up(case, group[0][1]) for _, case in group[1:])]
        setups = [short_hashes(run.setup, 12) for run, _ in group]
        time, *others = _columns([case for _, case in group], notes).items()
        terminal.line()
        terminal.table(Panel.of_columns(dict([(title, setups), time, ("against the first", against), *others])))
        has_doubt |= is_unsure(against)
    if has_doubt:
        terminal.line(UNSURE)


def _is_network(run: Run, case: Case) -> bool:
    is_built_in = run.definitions[case.workload].kind == "graph"
    return is_built_in and case.workload.startswith("inference/") and list(notable(case.params)) == ["batch"]


def _print_grid(cases: Sequence[Case], notes: Notes) -> None:
    """Networks that do not fit across continue in another table."""
    rates = {
        (each.workload, int(str(each.params["batch"]))): (
            rate_cell(each.items, each.seconds, each.interval) or each.status
        )
        + _marks(each, notes)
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


def _print_rankings(runs: Sequence[Run], notes: Notes) -> None:
    """Only cases with one fingerprint share a table."""
    entries = ((run, case) for run in runs for case in run.cases)
    groups = grouped(entries, lambda entry: (label(entry[1]), entry[1].fingerprint))
    has_doubt = False
    for (title, fingerprint), group in groups.items():
        terminal.line(f"\n{title}, fingerprint {fingerprint}", "bold")
        has_doubt |= _print_ranking(sorted(group, key=lambda entry: _seconds_an_item(entry[1])), notes)
    if any(_error_cell(case) for run in runs for case in run.cases):
        output, gradient = (TOLERANCES[what]["float32"] for what in ("output", "gradient"))
        terminal.line(
            "\nThe error is the distance from one NumPy reference, over its spread. "
            f"In float32, an output may be off by {output:g}, and a gradient by {gradient:g} (more in deep networks)."
        )
    if has_doubt:
        terminal.line(UNSURE)


def _print_ranking(group: Sequence[tuple[Run, Case]], notes: Notes) -> bool:
    """Gives whether some of the order is unsure."""
    cases = [case for _, case in group]
    above = ["", *map(speed_up, cases[1:], cases)]
    columns = {
        "#  setup": [
            f"{place if case.seconds else '':<2} {_name(run)}"
            for place, (run, case) in zip(places(cases), group, strict=True)
        ],
        "time of one iteration (95% interval)": [time_cell(case) + _marks(case, notes) for case in cases],
        "items/s": [significant(case.throughput) if case.throughput else "" for case in cases],
        "against the first": ["", *(speed_up(case, cases[0]) for case in cases[1:])],
        "against the one above": above if len(cases) > 2 else [""] * len(cases),
        "compiling": list(map(compile_cell, cases)),
        "error": list(map(_error_cell, cases)),
    }
    terminal.table(Panel.of_columns(columns))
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
