"""The panels of the newest figures: every result, builds side by side, batch sizes, and densities."""

from collections.abc import Iterator, Mapping, Sequence

from pinbench.report.pages.figures import Figure, Series, Sitting
from pinbench.report.pages.origins import UNKNOWN_MACHINE
from pinbench.report.pages.panels import Panel, Point, Row
from pinbench.report.pages.series import build_names, grouped
from pinbench.system.units import ratio_in_words

# As many as have a shape and a dash of their own.
_MOST_CURVES = 6
_TIME, _RATE = "time of one iteration (95% interval)", "items a second (95% interval)"
_UNPAIRED = "These were measured at different times. `pinbench compare` gives verdicts."
_MAY_DIFFER = "Their hardware is not known, and may differ."
Names = Mapping[Sitting, str]


def run_panels(figures: Sequence[Figure], series: Mapping[Series, str]) -> Iterator[Panel]:
    """Only what ran on the same hardware shares a panel."""
    for machine, own in grouped(figures, lambda figure: figure.sitting.machine).items():
        names = build_names(own, series)
        measured = [figure for figure in own if figure.seconds]
        for name, group in grouped(own, lambda figure: names[figure.sitting]).items():  # noqa: B023
            yield _results(name, machine, group)
        for group in grouped(measured, lambda figure: (figure.label, figure.fingerprint)).values():
            yield from _side_by_side(machine, group, names) if len(group) > 1 else ()
        batched = [figure for figure in measured if figure.items and isinstance(figure.params.get("batch"), int)]
        for group in grouped(batched, lambda figure: (figure.label_without("batch"), figure.identity)).values():
            yield from _by_batch(machine, group, names)
        sparse = [figure for figure in measured if _density(figure) and "storage" in figure.params]
        for group in grouped(sparse, lambda each: (_sweep(each), each.identity)).values():
            yield from _by_density(machine, group, names)


def figure_row(figure: Figure, cells: Sequence[str], point: Point | None = None) -> Row:
    return Row(cells, [figure.sitting.origin], figure.facts, point, remark=figure.remark)


def _results(name: str, machine: str, figures: Sequence[Figure]) -> Panel:
    rows = [figure_row(figure, [figure.label, figure.time_cell, figure.rate_cell]) for figure in figures]
    warnings = (
        line for figure in figures for line in dict(figure.sitting.origin.facts).get("Warnings", "").splitlines()
    )
    return Panel("results", name, machine, ["case", _TIME, _RATE], rows, notes=list(dict.fromkeys(warnings)))


def _side_by_side(machine: str, figures: Sequence[Figure], names: Names) -> Iterator[Panel]:
    has_rates = all(figure.rate for figure in figures)
    rows = []
    for figure in sorted(figures, key=lambda each: (each.seconds or 0) / ((each.items or 1) if has_rates else 1)):
        value, low, high = (
            figure.rate if has_rates and figure.rate else (figure.seconds, *(figure.interval or (None, None)))
        )
        name, shown = names[figure.sitting], figure.rate_cell if has_rates else figure.time_cell
        point: Point = {"name": name, "shown": shown, "value": value, "low": low, "high": high}
        rows.append(figure_row(figure, [name, figure.time_cell, figure.rate_cell], point))
    axis = "items a second; more is faster" if has_rates else "seconds for one iteration; less is faster"
    notes = [_UNPAIRED, *[_MAY_DIFFER] * (machine == UNKNOWN_MACHINE)]
    yield Panel("frameworks", figures[0].label, machine, ["build", _TIME, _RATE], rows, 1, "bars", {"x": axis}, notes)


def _by_batch(machine: str, figures: Sequence[Figure], names: Names) -> Iterator[Panel]:
    if len({figure.params["batch"] for figure in figures}) < 2:
        return
    rows = []
    for figure in sorted(figures, key=lambda each: int(str(each.params["batch"]))):
        assert figure.rate
        name, batch, (rate, low, high) = names[figure.sitting], int(str(figure.params["batch"])), figure.rate
        point: Point = {"name": name, "x": batch, "value": rate, "low": low, "high": high}
        rows.append(figure_row(figure, [name, str(batch), figure.rate_cell], point))
    axes = {"x": "batch size", "y": "items a second"}
    yield from _curves("batch", figures[0].label_without("batch"), machine, ["build", "batch", _RATE], rows, {**axes})


def _by_density(machine: str, figures: Sequence[Figure], names: Names) -> Iterator[Panel]:
    """The two storages of one run."""
    rows = []
    for (_, density), group in sorted(grouped(figures, lambda each: (names[each.sitting], _density(each))).items()):
        sparse, dense = (next((f for f in group if f.params["storage"] == each), None) for each in ("sparse", "dense"))
        if sparse and dense and sparse.seconds and dense.seconds:
            name, gain = names[sparse.sitting], dense.seconds / sparse.seconds
            point: Point = {"name": name, "x": 100 * density, "value": gain, "low": None, "high": None}
            said = ratio_in_words(1 / gain)
            if sparse.interval and dense.interval:
                low, high = dense.interval[0] / sparse.interval[1], dense.interval[1] / sparse.interval[0]
                point |= {"low": low, "high": high}
                said = "within the noise" if low <= 1 <= high else said
            cells = [name, f"{100 * density:g}%", sparse.time_cell, dense.time_cell, said]
            origins = list(dict.fromkeys(each.sitting.origin for each in (sparse, dense)))
            remark = " ".join(dict.fromkeys(filter(None, (sparse.remark, dense.remark))))
            rows.append(Row(cells, origins, sparse.facts, point, remark=remark or None))
    columns = ["build", "density", "sparse", "dense", "sparse against dense"]
    axes = {"x": "density, in percent", "y": "speed-up of sparse over dense"}
    yield from _curves("sparse", _sweep(figures[0]), machine, columns, rows, {**axes, "is_ratio": True})


def _curves(
    view: str,
    title: str,
    machine: str,
    columns: Sequence[str],
    rows: Sequence[Row],
    axes: dict[str, str | float | bool],
) -> Iterator[Panel]:
    curves = list(grouped(rows, lambda row: row.cells[0]).values())
    notes = [_MAY_DIFFER] * (machine == UNKNOWN_MACHINE and len(curves) > 1)
    for start in range(0, len(curves), _MOST_CURVES):
        shown = [row for curve in curves[start : start + _MOST_CURVES] for row in curve]
        yield Panel(view, title + ", continued" * bool(start), machine, columns, shown, 1, "curves", axes, notes)


def _density(figure: Figure) -> float:
    density = figure.params.get("density", figure.params.get("lhs_density"))
    return density if isinstance(density, int | float) and density > 0 else 0


def _sweep(figure: Figure) -> str:
    return figure.label_without("density", "lhs_density", "storage")
