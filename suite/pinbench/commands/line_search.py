"""One case's search along a line of candidates, and into the branches that merges brought in."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pinbench.commands.build_pool import BuildPool, Left, RevisionLine
from pinbench.commands.level import Revision
from pinbench.results.bisection import OpenRange
from pinbench.results.comparison import is_time
from pinbench.stats.evidence import Evidence
from pinbench.stats.search import MOST_PAIRS, BrokenError, Proof, Search, Step, noise_allowance, why_undecided
from pinbench.system.units import ratio_in_words
from pinbench.workloads import Task

_BROKEN_END = "one of its ends is skipped, or cannot be built or measured"


@dataclass(frozen=True)
class Finding:
    before: Revision
    candidates: list[Revision]
    step: Step
    notes: tuple[str, ...] = ()
    is_missing_from_new: bool = False
    """It is on OLD's side of the merge base, so it changes NEW over OLD the other way."""
    weight: float = 1
    """A step on a branch weighs more or less once it is merged into a faster or slower main line."""
    above: tuple["Finding", ...] = ()
    """What was blamed at each level above, the outermost first."""
    together_with: tuple[str, ...] = ()
    """The packages without which it changes little."""
    caveats: tuple[str, ...] = ()
    """Notes that hold for the levels below it too."""
    is_whole_upgrade: bool = False
    """It is from one version of a package to another, and the releases between them are still to be searched."""
    ends: Evidence | None = None
    has_searched_dependencies: bool = False
    """They change at the same step, and have been searched."""

    @property
    def log_ratio(self) -> float:
        return -self.step.log_ratio if self.is_missing_from_new else self.step.log_ratio

    def noting(self, note: str) -> "Finding":
        return dataclasses.replace(self, notes=(*self.notes, note))

    @property
    def blamed(self) -> list[Revision]:
        """As a level that led to another."""
        return self.candidates[-1:] if self.is_whole_upgrade else self.candidates

    def narrows(self, outer: "Finding") -> bool:
        return (self.before, self.blamed) != (outer.before, outer.blamed)

    def below(self, outer: "Finding") -> "Finding":
        """It takes that one's place."""
        return dataclasses.replace(
            self,
            above=(*outer.above, outer, *self.above),
            weight=self.weight * outer.weight,
            is_missing_from_new=self.is_missing_from_new != outer.is_missing_from_new,
            together_with=(*outer.together_with, *self.together_with),
            caveats=(*outer.caveats, *self.caveats),
        )


def total(findings: Iterable[Finding]) -> float:
    return sum(finding.log_ratio * finding.weight for finding in findings)


def allowance(findings: Iterable[Finding], whole: tuple[float, float]) -> float:
    """How far their total may lie from a change with this interval through noise alone."""
    return noise_allowance([whole, *(finding.step.interval for finding in findings)])


@dataclass
class LineSearch:
    task: Task
    threshold: float
    cases: int
    pool: BuildPool
    open_ranges: list[OpenRange] = dataclasses.field(default_factory=list)
    has_stopped_early: bool = False

    def in_words(self, log_ratio: float) -> str:
        return ratio_in_words(math.exp(log_ratio), is_time(self.task.measure.name))

    def line(
        self, points: Sequence[Revision], skipped: Collection[Revision] = (), left: Left | None = None
    ) -> RevisionLine:
        return RevisionLine(self.pool, self.task, points, skipped, left)

    def compare(self, a: Revision, b: Revision, most_pairs: int = MOST_PAIRS) -> Evidence | None:
        """None if one of them cannot be built or measured."""
        if any(self.pool.visit(point).error for point in (a, b)):
            return None
        try:
            return Search(self.line([a, b]), self.threshold, self.cases).compare(0, 1, most_pairs)
        except BrokenError:
            return None

    def along(self, points: Sequence[Revision], ends: Evidence | None = None) -> list[Finding]:
        """`ends` compares its first and last, where that has been done."""
        steps = self.steps(points, ends)
        findings = [Finding(points[at.before], list(points[at.before + 1 : at.after + 1]), at) for at in steps]
        findings = list(map(self.with_output_note, findings))
        return self._with_reverts(findings, points, steps) if points[0].is_commit else findings

    def steps(
        self, points: Sequence[Revision], ends: Evidence | None, proof: Proof | None = None, left: Left | None = None
    ) -> list[Step]:
        """`proof` and `left` are for a line of mixtures."""
        skipped, low, high = points[0].level.skipped(points[0].is_commit), 0, len(points) - 1
        if not ends:
            working = self.line(points, skipped).working_ends()
            for outside in (points[: working[0] + 1], points[working[1] :]) if working else [points]:
                self._leave_open(outside, _BROKEN_END)
            if not working:
                return []
            low, high = working
            ends = self.compare(points[low], points[high])
        if not ends or ends.verdict == "undecided":
            self._leave_open(points[low : high + 1], why_undecided(ends) if ends else _BROKEN_END)
        if not ends or ends.verdict not in ("slower", "faster"):
            return []
        line = self.line(points, skipped - {points[low], points[high]}, left)
        search = Search(line, self.threshold, self.cases, self.pool.session.request.thorough, proof)
        search.explain(low, high, ends)
        self.has_stopped_early |= search.has_stopped_early
        for part in search.unfinished:
            self._leave_open(points[part.before : part.after + 1], part.reason, part.log_ratio)
        return search.steps

    def with_output_note(self, finding: Finding) -> Finding:
        try:
            difference = self.pool.output_difference(self.task, finding.before, finding.candidates[-1])
        except BrokenError:
            difference = "On one side of this step the work fails when it is timed, so it may not be the same work."
        return finding.noting(difference) if difference else finding

    def _with_reverts(
        self, findings: list[Finding], points: Sequence[Revision], steps: Sequence[Step]
    ) -> list[Finding]:
        """If a culprit was reverted in a stretch whose ends are alike, a later commit there made the lasting change."""
        edges = sorted([0, len(points) - 1, *(edge for step in steps for edge in (step.before, step.after))])
        flat = [points[low : high + 1] for low, high in zip(edges[::2], edges[1::2], strict=True)]
        found = []
        for finding in findings:
            for revert in (each for commit in finding.candidates for each in commit.level.reverts(commit, points[-1])):
                finding = finding.noting(f"{revert} says that it reverts this change.")
                for stretch in [each for each in flat if revert in each[1:-1]]:
                    flat.remove(stretch)
                    at = stretch.index(revert)
                    found += self.along(stretch[: at + 1]) + self.along(stretch[at:])
            found.append(finding)
        return found

    def _leave_open(self, line: Sequence[Revision], reason: str, log_ratio: float | None = None) -> None:
        if candidates := len(line) - 1:
            self.open_ranges.append(
                OpenRange(
                    before=_name(line[0]),
                    last=_name(line[-1]),
                    candidates=candidates,
                    reason=reason,
                    ratio=None if log_ratio is None else math.exp(log_ratio),
                    subject=line[-1].level.subject(line[-1]) if candidates == 1 and line[-1].is_commit else None,
                )
            )

    def among_commits(self, old: Revision, new: Revision, ends: Evidence) -> list[Finding]:
        base = old.level.merge_base(old, new)
        if base == old:
            return self._with_merges(old.level.line(old, new), [old], ends)
        findings = [] if base == new else self._with_merges(old.level.line(base, new), [base])
        note = "NEW lacks this commit, which is on OLD's side of their merge base. The ratio is that of lacking it."
        lacking = self._with_merges(old.level.line(base, old), [base])
        return findings + [dataclasses.replace(each, is_missing_from_new=True).noting(note) for each in lacking]

    def _with_merges(self, line: list[Revision], known: list[Revision], ends: Evidence | None = None) -> list[Finding]:
        """`known` are commits whose whole history has been accounted for."""
        return [found for finding in self.along(line, ends) for found in self._inside_merge(finding, known)]

    def _inside_merge(self, finding: Finding, known: list[Revision]) -> list[Finding]:
        merges = [point for point in finding.candidates if point.level.is_merge(point)]
        if not merges:
            return [finding]
        if self.pool.session.request.first_parent:
            return [finding.noting("It is a merge. Without --first-parent, the search goes on into its branch.")]
        known = [*known, finding.before]
        lines = [
            line for merge in merges for line in merge.level.merged_lines(merge, [*known, *_before(finding, merge)])
        ]
        if not lines and len(known) > 2 and finding.candidates == merges:
            return []  # it brought the main line into a branch, and the main line has its own search
        open_before = len(self.open_ranges)
        inside = [found for line in lines for found in self._with_merges(line, known)]
        copies = {commit for merge in merges for commit in merge.level.copies(finding.before, merge)}
        inside = [found for found in inside if not copies.issuperset(found.candidates)]
        if inside and self._add_up(inside, finding, fork=lines[0][0]):
            weight = finding.log_ratio / total(inside)
            return [dataclasses.replace(found, weight=found.weight * weight) for found in inside]
        is_open = len(self.open_ranges) > open_before
        outcome = "could not be searched to the end" if is_open else "has no commits that add up to this change"
        finding = finding.noting(f"{merges[-1]} is a merge, whose branch {outcome}.")
        for found in inside:
            commits = " or ".join(f"{commit} ({commit.level.subject(commit)})" for commit in found.candidates)
            finding = finding.noting(f"On the branch, {commits} is {self.in_words(found.log_ratio)}.")
        return [finding]

    def _add_up(self, inside: Sequence[Finding], merge: Finding, fork: Revision) -> bool:
        """Whether the branch's steps give the merge's, as a factor, as added time, or as something between."""
        as_factor, allowed = total(inside), math.log1p(self.threshold) + allowance(inside, merge.step.interval)
        if as_factor * merge.log_ratio <= 0:
            return False
        if abs(as_factor - merge.log_ratio) <= allowed:
            return True
        is_comparable = fork != merge.before and fork not in fork.level.skipped(True)
        level = self.compare(merge.before, fork) if is_comparable else None
        if not (level and level.interval):
            return False
        as_time = math.log(max(1e-9, 1 + math.expm1(as_factor) * math.exp(level.estimate)))
        return min(as_factor, as_time) - allowed <= merge.log_ratio <= max(as_factor, as_time) + allowed


def _name(point: Revision) -> str:
    return str(point) if point.level.within else point.ref


def _before(finding: Finding, candidate: Revision) -> list[Revision]:
    return finding.candidates[: finding.candidates.index(candidate)]
