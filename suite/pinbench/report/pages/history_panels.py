"""Each case along its commits or releases, with the places where its level changes."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pinbench.report.pages.figures import Figure, Series
from pinbench.report.pages.origins import UNKNOWN_MACHINE, as_argument
from pinbench.report.pages.panels import Panel, Point, Row
from pinbench.report.pages.series import grouped, in_order
from pinbench.stats.change_points import change_points
from pinbench.system.units import ratio_in_words

_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_AXES = {"commit": "commits, oldest first", "release": "releases, oldest first", "run": "runs, oldest first"}
SUSPECTED = "A change point is a suspicion, from runs at different times. Its command measures the two builds in pairs."


@dataclass(frozen=True)
class Change:
    before: Figure
    after: Figure
    ratio: float

    @property
    def words(self) -> str:
        one, other = self.before.sitting, self.after.sitting
        if (one.ref, one.recipe) == (other.ref, other.recipe):
            cause = ", on the same build: look at the machine"
        else:
            cause = f" than up to {one.ref}" + "; dependencies or flags changed too" * (
                one.surroundings != other.surroundings
            )
        return ratio_in_words(self.ratio) + cause

    @property
    def command(self) -> str | None:
        sittings = self.before.sitting, self.after.sitting
        words = ["pinbench", "explain", *(as_argument(each.file) for each in sittings), "--test"]
        return shlex.join(words) if all(each.recipe for each in sittings) else None


def history_panels(
    figures: Sequence[Figure], names: Mapping[Series, str], threshold_of: Callable[[str], float]
) -> Iterator[Panel]:
    """The first lists every change point."""
    panels, changes = [], []
    for (series, label), group in grouped(figures, lambda each: (each.sitting.series, each.label)).items():
        if len(group) > 1 and any(figure.seconds for figure in group):
            ordered, order = in_order(group)
            found = _changes(ordered, threshold_of(group[0].workload))
            panels.append((not found, _panel(label, names[series], ordered, order, found)))
            changes += [_change_row(label, names[series], change) for change in found.values()]
    if changes:
        yield Panel("history", "Change points", "", ["case", "setup", "from", "change"], changes, 3, notes=[SUSPECTED])
    yield from (panel for _, panel in sorted(panels, key=lambda entry: entry[0]))


def _changes(ordered: Sequence[Figure], threshold: float) -> dict[int, Change]:
    """By the id of the first figure at the new level. Other work, or another machine, is never a change."""
    measured = [figure for figure in ordered if figure.seconds and not figure.sitting.is_imported]
    changes = {}
    for alike in grouped(
        measured, lambda figure: (figure.fingerprint, figure.sitting.machine, figure.may_have_skipped_work)
    ).values():
        for at, ratio in change_points([figure.mean_seconds or 0 for figure in alike], threshold):
            changes[id(alike[at])] = Change(alike[at - 1], alike[at], ratio)
    return changes


def _change_row(label: str, series: str, change: Change) -> Row:
    after, origins = change.after, [change.after.sitting.origin, change.before.sitting.origin]
    return Row([label, series, after.sitting.ref, change.words], origins, after.facts, command=change.command)


def _panel(label: str, series: str, ordered: Sequence[Figure], order: str, changes: Mapping[int, Change]) -> Panel:
    longest = max(figure.seconds or 0 for figure in ordered)
    unit, size = next((each for each in _UNITS if longest >= each[1]), _UNITS[-1])
    machines = dict.fromkeys(figure.sitting.machine for figure in ordered)
    rows, line, last = [], 0, None
    for position, figure in enumerate(ordered):
        sitting, change = figure.sitting, changes.get(id(figure))
        event, point = _break(last, figure) if last and figure.seconds else "", None
        if figure.seconds:
            line, last = line + bool(event), figure
            point = _point(figure, size) | {"x": position, "line": line}
            point |= {"change": ratio_in_words(change.ratio)} if change else {"event": event} if event else {}
        when = f"{sitting.started:%Y-%m-%d %H:%M}" if sitting.started else ""
        happened = "; ".join(filter(None, (event and f"{event}: the line breaks", change.words if change else None)))
        origins = [sitting.origin, *([change.before.sitting.origin] if change else [])]
        cells = [sitting.ref or sitting.file, when, happened, figure.time_cell]
        rows.append(Row(cells, origins, figure.facts, point, change.command if change else None, figure.remark))
    columns = [order, "measured (UTC)", "what changed", "time of one iteration (95% interval)"]
    axes = {"x": _AXES[order], "y": f"{unit} for one iteration"}
    return Panel(
        "history", label, f"{series}, on {' and '.join(machines)}", columns, rows[::-1], 3, "history", {**axes}
    )


def _point(figure: Figure, size: float) -> Point:
    values = (figure.seconds, *(figure.interval or ()))
    return {
        name: float(f"{each / size:.5g}") for name, each in zip(("value", "low", "high"), values, strict=False) if each
    }


def _break(before: Figure, after: Figure) -> str:
    if before.fingerprint != after.fingerprint:
        return "other work"
    if before.may_have_skipped_work != after.may_have_skipped_work:
        return "other timing"
    if before.sitting.machine != after.sitting.machine:
        return "other hardware"
    return UNKNOWN_MACHINE * (after.sitting.machine == UNKNOWN_MACHINE)
