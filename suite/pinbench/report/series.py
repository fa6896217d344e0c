"""The tables of many runs: the newest figures side by side, and each case along its commits or releases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from pinbench.report import Axes, Finding, Panel, Point, Row, grouped
from pinbench.report.cells import label, some_of, time_cell
from pinbench.report.crossover import crossover_in_words
from pinbench.report.figures import UNKNOWN_MACHINE, Figure, RunSummary, Series, build_names, in_order
from pinbench.report.findings import with_warnings
from pinbench.report.steps import IN_ROUNDS, Change, open_gaps, steps_of
from pinbench.system.units import ratio_in_words

# As many as have a shape and a dash of their own.
_MOST_CURVES = 6
_MOST_WARNINGS = 4
_TIME, _RATE = "time of one iteration (95% interval)", "items a second (95% interval)"
_UNPAIRED = "Where none is marked as proven, a difference may be noise. `pinbench compare` gives verdicts."
_OTHER_SURROUNDINGS = "The builds of {} differ in their dependencies or flags too, which may explain a change."
_MAY_DIFFER = "Their hardware is not known, and may differ."
Names = Mapping[RunSummary, str]
_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_AXES = {"commit": "commits, oldest first", "release": "releases, oldest first", "run": "runs, oldest first"}
SUSPECTED = "A suspected step is not confirmed in pairs. Its command measures the two builds in pairs."


def run_panels(figures: Sequence[Figure], series: Mapping[Series, str], proven: Sequence[Change]) -> Iterator[Panel]:
    """Only what ran on the same hardware shares a panel."""
    apart = {id(each.after): each for each in proven if each.before.summary.series != each.after.summary.series}
    for machine, own in grouped(figures, lambda figure: figure.summary.machine).items():
        names = build_names(own, series)
        measured = [figure for figure in own if figure.seconds]
        for name, group in grouped(own, lambda figure: names[figure.summary]).items():  # noqa: B023
            yield _results(name, machine, group)
        for group in grouped(measured, lambda figure: (figure.label, figure.fingerprint)).values():
            if len(group) > 1:
                yield _side_by_side(machine, group, names, apart)
        batched = [figure for figure in measured if figure.items and isinstance(figure.params.get("batch"), int)]
        for group in grouped(batched, lambda figure: (label(figure, ["batch"]), figure.identity)).values():
            yield from _by_batch(machine, group, names)
        sparse = [figure for figure in measured if _density(figure) and "storage" in figure.params]
        for group in grouped(sparse, lambda each: (_sweep(each), each.identity)).values():
            yield from _by_density(machine, group, names)


def _figure_row(figure: Figure, cells: Sequence[str], point: Point | None = None) -> Row:
    return Row(cells, [figure.summary.origin], figure.facts, point, remark=figure.remark)


def _warnings(figures: Sequence[Figure], names: Names) -> list[str]:
    """What casts doubt on setting these figures beside each other. Those of the first runs come first."""
    summaries = list(dict.fromkeys(figure.summary for figure in figures))
    whose = grouped(((warning, each) for each in summaries for warning in each.warnings), lambda entry: entry[0])
    lines = [f"{some_of([names[each] for _, each in own])}: {warning}" for warning, own in whose.items()]
    if (left := len(lines) - _MOST_WARNINGS) > 1:
        lines[_MOST_WARNINGS:] = [f"And {left:,} more warnings, which each figure lists with its run."]
    mixed = (
        _OTHER_SURROUNDINGS.format(series.setup)
        for series, own in grouped(summaries, lambda each: each.series).items()
        if len({each.surroundings for each in own} - {None}) > 1
    )
    return [*dict.fromkeys(mixed), *lines]


def _results(name: str, machine: str, figures: Sequence[Figure]) -> Panel:
    rows = []
    for figure in figures:
        row = _figure_row(figure, [figure.label, time_cell(figure), figure.rate_cell])
        failure = Finding("failed", figure.label, "failed", name, (figure.remark or "").partition("\n")[0])
        rows.append(replace(row, finding=failure) if figure.status == "failed" else row)
    warnings = list(dict.fromkeys(warning for figure in figures for warning in figure.summary.warnings))
    return Panel(["case", _TIME, _RATE], rows, 1, "results", name, machine, warnings=warnings)


def _side_by_side(machine: str, figures: Sequence[Figure], names: Names, apart: Mapping[int, Change]) -> Panel:
    has_rates, (unit, size) = all(figure.rate for figure in figures), _unit_of(figures)
    rows = []
    for figure in sorted(figures, key=lambda each: (each.seconds or 0) / ((each.items or 1) if has_rates else 1)):
        times = [each and each / size for each in (figure.seconds, *(figure.interval or (None, None)))]
        value, low, high = figure.rate if has_rates and figure.rate else times
        name, shown = names[figure.summary], figure.rate_cell if has_rates else time_cell(figure)
        point: Point = {"name": name, "shown": shown, "value": value, "low": low, "high": high}
        change, finding, said = apart.get(id(figure)), None, ""
        if change and any(each is change.before for each in figures):
            words, other = ratio_in_words(change.ratio), names[change.before.summary]
            basis, said = with_warnings(IN_ROUNDS, change.warning_count), f"{words} than {other}"
            finding = Finding("apart", figure.label, words, f"{name}, against {other}", basis, change.ratio, True)
        row = _figure_row(figure, [name, said, time_cell(figure), figure.rate_cell], point)
        rows.append(replace(row, finding=finding))
    axis = "items a second; more is faster" if has_rates else f"{unit} for one iteration; less is faster"
    notes = [_UNPAIRED, *[_MAY_DIFFER] * (machine == UNKNOWN_MACHINE)]
    columns = ["build", "proven", _TIME, _RATE]
    panel = Panel(columns, rows, 2, "frameworks", figures[0].label, machine, "bars", {"x": axis}, notes)
    return replace(panel, warnings=_warnings(figures, names))


def _by_batch(machine: str, figures: Sequence[Figure], names: Names) -> Iterator[Panel]:
    if len({figure.params["batch"] for figure in figures}) < 2:
        return
    rows = []
    for figure in sorted(figures, key=lambda each: int(str(each.params["batch"]))):
        assert figure.rate
        name, batch, (rate, low, high) = names[figure.summary], int(str(figure.params["batch"])), figure.rate
        point: Point = {"name": name, "x": batch, "value": rate, "low": low, "high": high}
        rows.append(_figure_row(figure, [name, str(batch), figure.rate_cell], point))
    axes = {"x": "batch size", "y": "items a second"}
    for panel in _curves("batch", label(figures[0], ["batch"]), machine, ["build", "batch", _RATE], rows, axes):
        yield replace(panel, warnings=_curve_warnings(panel, figures, names))


def _by_density(machine: str, figures: Sequence[Figure], names: Names) -> Iterator[Panel]:
    """The two storages of one run."""
    rows = []
    for (_, density), group in sorted(grouped(figures, lambda each: (names[each.summary], _density(each))).items()):
        sparse, dense = (next((f for f in group if f.params["storage"] == each), None) for each in ("sparse", "dense"))
        if sparse and dense and sparse.seconds and dense.seconds:
            name, gain = names[sparse.summary], dense.seconds / sparse.seconds
            point: Point = {"name": name, "x": 100 * density, "value": gain, "low": None, "high": None}
            said = ratio_in_words(1 / gain)
            if sparse.interval and dense.interval:
                low, high = dense.interval[0] / sparse.interval[1], dense.interval[1] / sparse.interval[0]
                point |= {"low": low, "high": high}
                said = "within the noise" if low <= 1 <= high else said
            cells = [name, f"{100 * density:g}%", time_cell(sparse), time_cell(dense), said]
            origins = list(dict.fromkeys(each.summary.origin for each in (sparse, dense)))
            remark = " ".join(dict.fromkeys(filter(None, (sparse.remark, dense.remark))))
            rows.append(Row(cells, origins, sparse.facts, point, remark=remark or None))
    columns = ["build", "density", "sparse", "dense", "sparse against dense"]
    axes = {"x": "density, in percent", "y": "speed-up of sparse over dense"}
    for panel in _curves("sparse", _sweep(figures[0]), machine, columns, rows, {**axes, "is_ratio": True}):
        curves = grouped((row.point for row in panel.rows if row.point), lambda point: point["name"])
        answers = [f"{name}: {crossover_in_words(points)}" for name, points in curves.items()]
        yield replace(panel, answers=answers, warnings=_curve_warnings(panel, figures, names))


def _curve_warnings(panel: Panel, figures: Sequence[Figure], names: Names) -> list[str]:
    drawn = {row.cells[0] for row in panel.rows}
    return _warnings([figure for figure in figures if names[figure.summary] in drawn], names)


def _curves(
    view: str, title: str, machine: str, columns: Sequence[str], rows: Sequence[Row], axes: Axes
) -> Iterator[Panel]:
    curves = list(grouped(rows, lambda row: row.cells[0]).values())
    notes = [_MAY_DIFFER] * (machine == UNKNOWN_MACHINE and len(curves) > 1)
    for start in range(0, len(curves), _MOST_CURVES):
        shown = [row for curve in curves[start : start + _MOST_CURVES] for row in curve]
        yield Panel(columns, shown, 1, view, title + ", continued" * bool(start), machine, "curves", axes, notes)


def _density(figure: Figure) -> float:
    density = figure.params.get("density", figure.params.get("lhs_density"))
    return density if isinstance(density, int | float) and density > 0 else 0


def _sweep(figure: Figure) -> str:
    return label(figure, ["density", "lhs_density", "storage"])


def history_panels(
    figures: Sequence[Figure],
    names: Mapping[Series, str],
    proven: Sequence[Change],
    threshold_of: Callable[[str], float],
) -> Iterator[Panel]:
    """The first lists every step, the worst first."""
    along = (each for each in proven if each.before.summary.series == each.after.summary.series)
    proven_in = grouped(along, lambda each: (each.after.summary.series, each.after.label))
    panels, steps = [], list[Change]()
    for (series, name), group in grouped(figures, lambda each: (each.summary.series, each.label)).items():
        if len(group) > 1 and any(figure.seconds for figure in group):
            ordered, order = in_order(group)
            found = steps_of(ordered, proven_in.get((series, name), ()), threshold_of(group[0].workload))
            worst = max((step.ratio for step in found.values()), default=0)
            panels.append((-worst, _panel(name, names[series], ordered, order, found)))
            steps += found.values()
    if steps:
        rows = [_step_row(names[each.after.summary.series], each) for each in sorted(steps, key=lambda x: -x.ratio)]
        notes = [SUSPECTED] * (not all(each.is_proven for each in steps))
        yield Panel(["case", "setup", "from", "certainty", "step"], rows, 4, "history", "Steps", notes=notes)
    yield from (panel for _, panel in sorted(panels, key=lambda entry: entry[0]))


def _step_row(series: str, step: Change) -> Row:
    after, origins = step.after, [step.after.summary.origin, step.before.summary.origin]
    cells = [after.label, series, after.summary.ref, step.certainty, step.words]
    return Row(cells, origins, after.facts, command=step.command)


def _panel(name: str, series: str, ordered: Sequence[Figure], order: str, changes: Mapping[int, Change]) -> Panel:
    unit, size = _unit_of(ordered)
    machines = dict.fromkeys(figure.summary.machine for figure in ordered)
    rows, line, last = [], 0, None
    for position, figure in enumerate(ordered):
        summary, change = figure.summary, changes.get(id(figure))
        event, point = _break(last, figure) if last and figure.seconds else "", None
        if figure.seconds:
            line, last = line + bool(event), figure
            point = _point(figure, size) | {"x": position, "line": line}
            point |= {"is_imported": 1} if summary.is_imported else {}
            said = change and ratio_in_words(change.ratio) + ", suspected" * (not change.is_proven)
            point |= {"change": said} if said else {"event": event} if event else {}
        when = f"{summary.started:%Y-%m-%d %H:%M}" if summary.started else ""
        step = f"{change.certainty}: {change.words}" if change else None
        happened = "; ".join(filter(None, (event and f"{event}: the line breaks", step)))
        origins = [summary.origin, *([change.before.summary.origin] if change else [])]
        cells = [summary.ref or summary.file, when, happened, time_cell(figure)]
        command, finding = (change.command, change.finding(series)) if change else (None, None)
        rows.append(Row(cells, origins, figure.facts, point, command, figure.remark, finding))
    columns = [order, "measured (UTC)", "what changed", _TIME]
    axes = {"x": _AXES[order], "y": f"{unit} for one iteration"}
    panel = Panel(columns, rows[::-1], 3, "history", name, f"{series}, on {' and '.join(machines)}", "history", axes)
    refs = {figure.summary: figure.summary.ref or figure.summary.file for figure in ordered}
    gaps = [] if changes else list(open_gaps(ordered, series))
    answers = [f"Undecided: {gap.where}. {gap.basis}" for gap in gaps]
    return replace(panel, answers=answers, warnings=_warnings(ordered[::-1], refs), findings=gaps)


def _unit_of(figures: Sequence[Figure]) -> tuple[str, float]:
    """For an axis of their times, with its size in seconds."""
    longest = max(figure.seconds or 0 for figure in figures)
    return next((each for each in _UNITS if longest >= each[1]), _UNITS[-1])


def _point(figure: Figure, size: float) -> Point:
    values = zip(("value", "low", "high"), (figure.seconds, *(figure.interval or ())), strict=False)
    return {name: float(f"{each / size:.5g}") for name, each in values if each}


def _break(before: Figure, after: Figure) -> str:
    if before.fingerprint != after.fingerprint:
        return "other work"
    if before.may_have_skipped_work != after.may_have_skipped_work:
        return "other timing"
    if before.summary.machine != after.summary.machine:
        return "other hardware"
    return UNKNOWN_MACHINE * (after.summary.machine == UNKNOWN_MACHINE)
