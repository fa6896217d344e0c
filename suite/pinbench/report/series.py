"""The tables of many runs: the newest figures side by side, and each case along its commits or releases."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pinbench.report import Axes, Panel, Point, Row, grouped
from pinbench.report.cells import label, time_cell
from pinbench.report.figures import UNKNOWN_MACHINE, Figure, RunSummary, Series, as_argument, build_names, in_order
from pinbench.stats.trends import change_points
from pinbench.system.units import ratio_in_words

# As many as have a shape and a dash of their own.
_MOST_CURVES = 6
_TIME, _RATE = "time of one iteration (95% interval)", "items a second (95% interval)"
_UNPAIRED = "These were measured at different times. `pinbench compare` gives verdicts."
_MAY_DIFFER = "Their hardware is not known, and may differ."
Names = Mapping[RunSummary, str]
_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_AXES = {"commit": "commits, oldest first", "release": "releases, oldest first", "run": "runs, oldest first"}
SUSPECTED = "A change point is a suspicion, from runs at different times. Its command measures the two builds in pairs."


def run_panels(figures: Sequence[Figure], series: Mapping[Series, str]) -> Iterator[Panel]:
    """Only what ran on the same hardware shares a panel."""
    for machine, own in grouped(figures, lambda figure: figure.summary.machine).items():
        names = build_names(own, series)
        measured = [figure for figure in own if figure.seconds]
        for name, group in grouped(own, lambda figure: names[figure.summary]).items():  # noqa: B023
            yield _results(name, machine, group)
        for group in grouped(measured, lambda figure: (figure.label, figure.fingerprint)).values():
            if len(group) > 1:
                yield _side_by_side(machine, group, names)
        batched = [figure for figure in measured if figure.items and isinstance(figure.params.get("batch"), int)]
        for group in grouped(batched, lambda figure: (label(figure, ["batch"]), figure.identity)).values():
            yield from _by_batch(machine, group, names)
        sparse = [figure for figure in measured if _density(figure) and "storage" in figure.params]
        for group in grouped(sparse, lambda each: (_sweep(each), each.identity)).values():
            yield from _by_density(machine, group, names)


def _figure_row(figure: Figure, cells: Sequence[str], point: Point | None = None) -> Row:
    return Row(cells, [figure.summary.origin], figure.facts, point, remark=figure.remark)


def _results(name: str, machine: str, figures: Sequence[Figure]) -> Panel:
    rows = [_figure_row(figure, [figure.label, time_cell(figure), figure.rate_cell]) for figure in figures]
    warnings = (
        line for figure in figures for line in dict(figure.summary.origin.facts).get("Warnings", "").splitlines()
    )
    return Panel(["case", _TIME, _RATE], rows, 1, "results", name, machine, notes=list(dict.fromkeys(warnings)))


def _side_by_side(machine: str, figures: Sequence[Figure], names: Names) -> Panel:
    has_rates = all(figure.rate for figure in figures)
    rows = []
    for figure in sorted(figures, key=lambda each: (each.seconds or 0) / ((each.items or 1) if has_rates else 1)):
        times = figure.seconds, *(figure.interval or (None, None))
        value, low, high = figure.rate if has_rates and figure.rate else times
        name, shown = names[figure.summary], figure.rate_cell if has_rates else time_cell(figure)
        point: Point = {"name": name, "shown": shown, "value": value, "low": low, "high": high}
        rows.append(_figure_row(figure, [name, time_cell(figure), figure.rate_cell], point))
    axis = "items a second; more is faster" if has_rates else "seconds for one iteration; less is faster"
    notes = [_UNPAIRED, *[_MAY_DIFFER] * (machine == UNKNOWN_MACHINE)]
    return Panel(["build", _TIME, _RATE], rows, 1, "frameworks", figures[0].label, machine, "bars", {"x": axis}, notes)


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
    yield from _curves("batch", label(figures[0], ["batch"]), machine, ["build", "batch", _RATE], rows, axes)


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
    yield from _curves("sparse", _sweep(figures[0]), machine, columns, rows, {**axes, "is_ratio": True})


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


@dataclass(frozen=True)
class Change:
    before: Figure
    after: Figure
    ratio: float

    @property
    def words(self) -> str:
        one, other = self.before.summary, self.after.summary
        if (one.ref, one.recipe) == (other.ref, other.recipe):
            return f"{ratio_in_words(self.ratio)}, on the same build: look at the machine"
        caveat = "; dependencies or flags changed too" * (one.surroundings != other.surroundings)
        return f"{ratio_in_words(self.ratio)} than up to {one.ref}{caveat}"

    @property
    def command(self) -> str | None:
        summaries = self.before.summary, self.after.summary
        words = ["pinbench", "explain", *(as_argument(each.file) for each in summaries), "--test"]
        return shlex.join(words) if all(each.recipe for each in summaries) else None


def history_panels(
    figures: Sequence[Figure], names: Mapping[Series, str], threshold_of: Callable[[str], float]
) -> Iterator[Panel]:
    """The first lists every change point."""
    panels, changes = [], []
    for (series, name), group in grouped(figures, lambda each: (each.summary.series, each.label)).items():
        if len(group) > 1 and any(figure.seconds for figure in group):
            ordered, order = in_order(group)
            found = _changes(ordered, threshold_of(group[0].workload))
            panels.append((not found, _panel(name, names[series], ordered, order, found)))
            changes += [_change_row(name, names[series], change) for change in found.values()]
    if changes:
        yield Panel(["case", "setup", "from", "change"], changes, 3, "history", "Change points", "", notes=[SUSPECTED])
    yield from (panel for _, panel in sorted(panels, key=lambda entry: entry[0]))


def _changes(ordered: Sequence[Figure], threshold: float) -> dict[int, Change]:
    """By the id of the first figure at the new level. Other work, or another machine, is never a change."""
    measured = [figure for figure in ordered if figure.seconds and not figure.summary.is_imported]
    changes = {}
    for alike in grouped(
        measured, lambda figure: (figure.fingerprint, figure.summary.machine, figure.may_have_skipped_work)
    ).values():
        for at, ratio in change_points([figure.mean_seconds or 0 for figure in alike], threshold):
            changes[id(alike[at])] = Change(alike[at - 1], alike[at], ratio)
    return changes


def _change_row(name: str, series: str, change: Change) -> Row:
    after, origins = change.after, [change.after.summary.origin, change.before.summary.origin]
    return Row([name, series, after.summary.ref, change.words], origins, after.facts, command=change.command)


def _panel(name: str, series: str, ordered: Sequence[Figure], order: str, changes: Mapping[int, Change]) -> Panel:
    longest = max(figure.seconds or 0 for figure in ordered)
    unit, size = next((each for each in _UNITS if longest >= each[1]), _UNITS[-1])
    machines = dict.fromkeys(figure.summary.machine for figure in ordered)
    rows, line, last = [], 0, None
    for position, figure in enumerate(ordered):
        summary, change = figure.summary, changes.get(id(figure))
        event, point = _break(last, figure) if last and figure.seconds else "", None
        if figure.seconds:
            line, last = line + bool(event), figure
            point = _point(figure, size) | {"x": position, "line": line}
            point |= {"change": ratio_in_words(change.ratio)} if change else {"event": event} if event else {}
        when = f"{summary.started:%Y-%m-%d %H:%M}" if summary.started else ""
        happened = "; ".join(filter(None, (event and f"{event}: the line breaks", change.words if change else None)))
        origins = [summary.origin, *([change.before.summary.origin] if change else [])]
        cells = [summary.ref or summary.file, when, happened, time_cell(figure)]
        rows.append(Row(cells, origins, figure.facts, point, change.command if change else None, figure.remark))
    columns = [order, "measured (UTC)", "what changed", _TIME]
    axes = {"x": _AXES[order], "y": f"{unit} for one iteration"}
    return Panel(columns, rows[::-1], 3, "history", name, f"{series}, on {' and '.join(machines)}", "history", axes)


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
