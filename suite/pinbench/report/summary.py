"""What a report opens with: what got slower or faster in all its documents, the worst first."""

import collections
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pinbench.report import Finding, Outcome, Panel, grouped
from pinbench.results.comparison import is_time

_TITLES: dict[Outcome, str] = {
    "slower": "Slower",
    "failed": "Failed or incomparable",
    "undecided": "Undecided",
    "faster": "Faster",
    "apart": "Differences between setups",
}
_OF_SIZES: dict[Outcome, str] = {"slower": " or larger", "faster": " or smaller"}
_CERTAINTY = (
    "Proven: a verdict, a culprit, or builds that took turns in one run. Suspected: not confirmed in pairs yet."
)
_LEADING_SLOWDOWNS, _LEADING_OTHERS = 5, 3


@dataclass(frozen=True)
class Entry:
    finding: Finding
    panel: int
    row: int | None
    """The two are positions, and lead to its evidence."""

    @property
    def certainty(self) -> str:
        if self.finding.outcome in ("failed", "undecided"):
            return ""
        return "proven" if self.finding.is_proven else "suspected"


@dataclass(frozen=True)
class Group:
    outcome: Outcome
    title: str
    entries: Sequence[Entry]

    def leading(self, times: int = 1) -> Iterator[bool]:
        """Whether each entry is among the first of its certainty, so that no suspicion crowds out what is proven."""
        most = times * (_LEADING_SLOWDOWNS if self.outcome == "slower" else _LEADING_OTHERS)
        seen = collections.Counter[str]()
        for entry in self.entries:
            seen[entry.certainty] += 1
            yield seen[entry.certainty] <= most


@dataclass(frozen=True)
class Summary:
    headline: str
    tally: str
    groups: Sequence[Group]
    legend: str


def summary_of(panels: Sequence[Panel], missing: int) -> Summary:
    """`missing` counts the files and setups that the report lacks."""
    entries = sorted(_distinct(_entries(panels)), key=lambda entry: -abs(math.log(entry.finding.ratio or 1)))
    found = grouped(entries, lambda entry: entry.finding.outcome)
    groups = [
        Group(outcome, _title(outcome, found[outcome]), found[outcome]) for outcome in _TITLES if outcome in found
    ]
    steady = sum(panel.chart == "history" and _is_steady(panel) for panel in panels)
    failed, undecided, apart, same = (len(found.get(each, ())) for each in ("failed", "undecided", "apart", "same"))
    counts = [
        (failed, "failed or incomparable"),
        (undecided, "undecided"),
        *(
            (len(own), f"{'smaller' if is_size else 'faster'} ({certainty})")
            for (is_size, certainty), own in _by_kind(found.get("faster", ()))
        ),
        (apart, f"proven difference{'s' * (apart > 1)} between setups"),
        (same, "same"),
        (steady, f"{'histories' if steady > 1 else 'history'} with no step"),
        (missing, "missing from this report"),
    ]
    tally = ", ".join(f"{count:,} {words}" for count, words in counts if count)
    measures = {entry.finding.measure for entry in entries} | ({"time"} if steady else set())
    if "slower" in found:
        headline = " ".join(_worsenings(*kind, own) for kind, own in _by_kind(found["slower"]))
    elif failed or undecided or missing:
        headline = "No slowdown was found, but not every case has an answer."
    elif measures and "time" not in measures:
        headline = "The time of a call was not judged, and no other figure grew."
    elif steady or any(not each.finding.is_proven for each in found.get("faster", ())):
        headline = "Nothing got slower, as far as these runs can tell."
    elif same or "faster" in found:
        headline = "Nothing got slower." if measures == {"time"} else "Nothing that was timed got slower."
    else:
        headline = "No case here has an earlier time to be judged against."
    has_changes = any(entry.certainty for group in groups for entry in group.entries)
    return Summary(headline, tally and f"{tally}.", groups, _CERTAINTY * has_changes)


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The very same ratio comes from a copy of a file, or from a search that went on with its measurements."""
    seen = set[Finding]()
    for entry in entries:
        if entry.finding not in seen:
            yield entry
        if entry.finding.ratio:
            seen.add(entry.finding)


def _entries(panels: Sequence[Panel]) -> Iterator[Entry]:
    for place, panel in enumerate(panels):
        yield from (Entry(row.finding, place, at) for at, row in enumerate(panel.rows) if row.finding)
        yield from (Entry(finding, place, None) for finding in panel.findings)


def _is_steady(history: Panel) -> bool:
    """Across a break in its line, nothing was compared."""
    lines = [row.point["line"] for row in history.rows if row.point and "is_imported" not in row.point]
    return len(set(lines)) < len(lines) and not (history.findings or any(row.finding for row in history.rows))


def _title(outcome: Outcome, entries: Sequence[Entry]) -> str:
    has_sizes = not all(is_time(entry.finding.measure) for entry in entries)
    return _TITLES[outcome] + _OF_SIZES.get(outcome, "") * has_sizes


def _by_kind(entries: Sequence[Entry]) -> list[tuple[tuple[bool, str], list[Entry]]]:
    """By whether it is a size and not a time, and by certainty."""
    return sorted(grouped(entries, lambda entry: (not is_time(entry.finding.measure), entry.certainty)).items())


def _worsenings(is_size: bool, certainty: str, worst_first: Sequence[Entry]) -> str:
    count, worst = len(worst_first), worst_first[0].finding.change
    return (
        f"{count:,} {certainty} {'increase' if is_size else 'slowdown'}{'s, the worst' if count > 1 else ':'} {worst}."
    )
