"""The steps of a history: those that one run's rounds prove, and those that are only suspected."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.report import Finding, grouped
from pinbench.report.figures import Figure, as_argument
from pinbench.report.findings import with_warnings
from pinbench.results.run import Interval
from pinbench.stats.trends import change_points
from pinbench.system.units import format_ratio, ratio_in_words

IN_ROUNDS = "the two took turns in one run"

# In so few runs, large changes pass for the noise by which a step is judged.
_SHORT_HISTORY = 8
_WIDE_GAP = 1.25


@dataclass(frozen=True)
class Change:
    before: Figure
    after: Figure
    ratio: float
    is_proven: bool = False
    is_newest: bool = False
    """Whether the new level has only the newest run."""

    @property
    def certainty(self) -> str:
        return "proven" if self.is_proven else "suspected"

    @property
    def words(self) -> str:
        if self._is_same_build:
            return f"{ratio_in_words(self.ratio)}, on the same build: look at the machine"
        return f"{ratio_in_words(self.ratio)} than {self._earlier}{self._caveat}"

    @property
    def command(self) -> str | None:
        summaries = self.before.summary, self.after.summary
        words = ["pinbench", "explain", *(as_argument(each.file) for each in summaries), "--test"]
        return shlex.join(words) if all(each.recipe for each in summaries) else None

    @property
    def warning_count(self) -> int:
        return len(
            {each for side in (self.before, self.after) for each in (*side.summary.warnings, side.remark) if each}
        )

    def finding(self, series: str) -> Finding:
        against = "the same build earlier: look at the machine" if self._is_same_build else self._earlier
        where = f"{series} at {self.after.summary.ref or self.after.summary.file}, against {against}"
        basis = IN_ROUNDS if self.is_proven else "a step in its history" + ", in the newest run alone" * self.is_newest
        return Finding(
            "slower" if self.ratio > 1 else "faster",
            self.after.label,
            ratio_in_words(self.ratio),
            where,
            with_warnings(basis + self._caveat, self.warning_count),
            self.ratio,
            self.is_proven,
        )

    @property
    def _is_same_build(self) -> bool:
        one, other = self.before.summary, self.after.summary
        return (one.ref, one.recipe) == (other.ref, other.recipe)

    @property
    def _earlier(self) -> str:
        """A suspected step is from a level of several builds."""
        return "the runs up to " * (not self.is_proven) + self.before.summary.ref

    @property
    def _caveat(self) -> str:
        differ = self.before.summary.surroundings != self.after.summary.surroundings
        return "; dependencies or flags changed too" * differ


def steps_of(ordered: Sequence[Figure], proven: Sequence[Change], threshold: float) -> dict[int, Change]:
    """By the id of the first figure at the new level. Other work, or another machine, is never a step."""
    steps = {_refs(each): each for each in proven if max(each.ratio, 1 / each.ratio) > 1 + threshold}
    changes = {}
    newest = next((figure for figure in reversed(ordered) if figure.seconds), None)
    for alike in _comparable(ordered):
        times = [figure.mean_seconds or 0 for figure in alike]
        for at, ratio in change_points(times, threshold, list(map(_interval_of_mean, alike))):
            change = Change(alike[at - 1], alike[at], ratio, is_newest=alike[at] is newest)
            if _refs(change) not in steps:
                changes[id(change.after)] = change
    return changes | {id(each.after): each for each in steps.values()}


def open_gaps(ordered: Sequence[Figure], series: str) -> Iterator[Finding]:
    """For a history with no step. A short one whose figures lie far apart must not pass for a steady one."""
    for alike in (each for each in _comparable(ordered) if len(each) <= _SHORT_HISTORY):
        quick, slow = (pick(alike, key=lambda figure: figure.seconds or 0) for pick in (min, max))
        gap = (slow.seconds or 1) / (quick.seconds or 1)
        overlap = quick.interval and slow.interval and slow.interval[0] <= quick.interval[1]
        if gap > _WIDE_GAP and not overlap:
            slow_ref, quick_ref = (each.summary.ref or each.summary.file for each in (slow, quick))
            where = f"{series} took {format_ratio(gap)}× as long at {slow_ref} as at {quick_ref}"
            basis = "So few runs cannot tell a step from noise. `pinbench compare` on the two would settle it."
            yield Finding("undecided", slow.label, "undecided", where, basis)


def _comparable(ordered: Sequence[Figure]) -> list[list[Figure]]:
    measured = (figure for figure in ordered if figure.seconds and not figure.summary.is_imported)
    alike = grouped(measured, lambda each: (each.fingerprint, each.summary.machine, each.may_have_skipped_work))
    return list(alike.values())


def _refs(change: Change) -> tuple[str, str, str]:
    return change.before.summary.ref, change.after.summary.ref, change.after.summary.machine


def _interval_of_mean(figure: Figure) -> Interval | None:
    if not (figure.interval and figure.seconds and figure.mean_seconds):
        return None
    scale = figure.mean_seconds / figure.seconds
    return scale * figure.interval[0], scale * figure.interval[1]
