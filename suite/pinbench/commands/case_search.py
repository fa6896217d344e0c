"""One case's search: through releases, then commits, then the branches that merges brought in."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pinbench.build.sources.repository import UnreachableError
from pinbench.commands.build_pool import BuildPool, RevisionLine
from pinbench.commands.history import History, Revision
from pinbench.commands.measures import most_pairs, refusal
from pinbench.commands.verdicts import basis_notes
from pinbench.request.measures import TIME
from pinbench.results.bisection import OpenRange
from pinbench.results.comparison import is_time
from pinbench.stats.evidence import Evidence
from pinbench.stats.search import MOST_PAIRS, TOO_CLOSE, UNSETTLED, BrokenError, Search, Step, why_undecided
from pinbench.system import progress
from pinbench.system.errors import BuildError, TransientBuildError, UsageError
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

    @property
    def log_ratio(self) -> float:
        return -self.step.log_ratio if self.is_missing_from_new else self.step.log_ratio

    def noting(self, note: str) -> "Finding":
        return dataclasses.replace(self, notes=(*self.notes, note))


def total(findings: Iterable[Finding]) -> float:
    return sum(finding.log_ratio * finding.weight for finding in findings)


def noise_allowance(findings: Iterable[Finding], whole: tuple[float, float]) -> float:
    """How far their total may lie from a change with this interval through noise alone."""
    return math.hypot(*((high - low) / 2 for low, high in [whole, *(finding.step.interval for finding in findings)]))


@dataclass
class CaseSearch:
    task: Task
    threshold: float
    cases: int
    pool: BuildPool
    ends: Evidence | None = None
    findings: list[Finding] = dataclasses.field(default_factory=list)
    open_ranges: list[OpenRange] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    other_output: str | None = None
    """How NEW's output differs from OLD's, which leaves them incomparable."""
    is_finished: bool = False

    @property
    def history(self) -> History:
        return self.pool.history

    @property
    def has_changed(self) -> bool:
        return bool(self.ends and self.ends.verdict in ("slower", "faster") and not self.other_output)

    @property
    def drift(self) -> float | None:
        """The log ratio that the findings leave, where that is more than their errors could make."""
        if not (self.ends and self.ends.interval and self.has_changed and self.is_finished):
            return None
        if any(part.reason not in (TOO_CLOSE, UNSETTLED) for part in self.open_ranges):
            return None
        left = self.ends.estimate - total(self.findings)
        is_left = abs(left) > self.ends.delta + noise_allowance(self.findings, self.ends.interval)
        return left if is_left or not self.findings else None

    def compare_ends(self) -> None:
        ends = self.history.old, self.history.new
        if refusal(self.task, self.task.measure):
            return
        most = int(min(MOST_PAIRS, most_pairs(self.pool.session.request, self.task)))
        try:
            self.ends = Search(self._line(ends), self.threshold, self.cases).compare(0, 1, most)
            difference = self.pool.output_difference(self.task, *ends)
        except BrokenError:
            self.ends = None
            # Whether NEW has lost the case, or neither end has it.
            for point in (point for point in ends if (self.task.label, point.ref) not in self.pool.failures):
                self.pool.try_alone(self.task, point)
            return
        self.warnings = [*self.task.workload.notes, *(basis_notes(self.ends) if self.task.measure == TIME else ())]
        if difference:
            if self.ends.verdict == "slower":
                self.warnings.append(difference)
            else:
                self.other_output = difference

    def search(self) -> None:
        if self.ends and self.has_changed:
            words = self._in_words(self.ends.estimate)
            progress.say(f"{self.task.label}: {self.history.new} is {words} than {self.history.old}. Searching.")
            if self.history.old.is_commit:
                self.findings = self._among_commits(self.history.old, self.history.new, self.ends)
            else:
                self.findings = self._along(self.history.releases(), self.ends)
                self.findings = [found for finding in self.findings for found in self._in_source(finding)]
        self.is_finished = True

    def _in_words(self, log_ratio: float) -> str:
        return ratio_in_words(math.exp(log_ratio), is_time(self.task.measure.name))

    def _line(self, points: Sequence[Revision], skipped: Collection[Revision] = ()) -> RevisionLine:
        return RevisionLine(self.pool, self.task, points, skipped)

    def _compare(self, a: Revision, b: Revision) -> Evidence | None:
        """None if one of them cannot be built or measured."""
        if any(self.pool.visit(point).error for point in (a, b)):
            return None
        try:
            return Search(self._line([a, b]), self.threshold, self.cases).compare(0, 1)
        except BrokenError:
            return None

    def _along(self, points: Sequence[Revision], ends: Evidence | None = None) -> list[Finding]:
        """`ends` compares its first and last, where that has been done."""
        skipped = self.history.skipped(points[0].is_commit)
        if not ends:
            working = self._line(points, skipped).working_ends()
            for outside in (points[: working[0] + 1], points[working[1] :]) if working else [points]:
                self._leave_open(outside, _BROKEN_END)
            if not working:
                return []
            points = points[working[0] : working[1] + 1]
            ends = self._compare(points[0], points[-1])
        if not ends or ends.verdict == "undecided":
            self._leave_open(points, why_undecided(ends) if ends else _BROKEN_END)
        if not ends or ends.verdict not in ("slower", "faster"):
            return []
        search = Search(self._line(points, skipped - {points[0], points[-1]}), self.threshold, self.cases)
        search.explain(0, len(points) - 1, ends)
        for part in search.unfinished:
            self._leave_open(points[part.before : part.after + 1], part.reason, part.log_ratio)
        findings = [Finding(points[at.before], list(points[at.before + 1 : at.after + 1]), at) for at in search.steps]
        findings = list(map(self._with_output_note, findings))
        return self._with_reverts(findings, points, search.steps) if points[0].is_commit else findings

    def _with_output_note(self, finding: Finding) -> Finding:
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
            for revert in (each for commit in finding.candidates for each in self.history.reverts(commit, points[-1])):
                finding = finding.noting(f"{revert} says that it reverts this change.")
                for stretch in [each for each in flat if revert in each[1:-1]]:
                    flat.remove(stretch)
                    at = stretch.index(revert)
                    found += self._along(stretch[: at + 1]) + self._along(stretch[at:])
            found.append(finding)
        return found

    def _leave_open(self, line: Sequence[Revision], reason: str, log_ratio: float | None = None) -> None:
        if candidates := len(line) - 1:
            self.open_ranges.append(
                OpenRange(
                    before=line[0].ref,
                    last=line[-1].ref,
                    candidates=candidates,
                    reason=reason,
                    ratio=None if log_ratio is None else math.exp(log_ratio),
                    subject=self.history.subject(line[-1]) if candidates == 1 and line[-1].is_commit else None,
                )
            )

    def _in_source(self, finding: Finding) -> list[Finding]:
        """The commits behind a change between two releases, or else that change with the reason."""
        try:
            old, new = (
                self.history.source_of(release, self.pool.commit_of(release))
                for release in (finding.before, finding.candidates[-1])
            )
            self.history.merge_base(old, new)
            self.pool.share_pins_of([old, new])
        except (BuildError, UsageError) as error:
            # A machine may never reach the repository, and the releases are an answer without it.
            if isinstance(error, TransientBuildError) and not isinstance(error, UnreachableError):
                raise
            advice = (
                ""
                if any(word in str(error) for word in ("--repo", "--from", "--index"))
                else " Give a clone with --repo."
            )
            return [
                finding.noting(f"The search ends at these releases. {str(error).splitlines()[0].rstrip('.')}.{advice}")
            ]
        ends = self._compare(old, new)
        if not ends:
            reason = "Their source cannot be built or measured. --patch may mend that."
        elif ends.verdict == "undecided":
            reason = f"Their source builds could not be told apart, because {why_undecided(ends)}."
        elif ends.verdict == "same" or ends.estimate * finding.log_ratio < 0:
            reason = "Built from source in one way, they do not show this change, so look at how the wheels were built."
        elif found := self._among_commits(old, new, ends):
            return [
                each.noting(f"The releases {finding.before} and {finding.candidates[-1]} differ by it.")
                for each in found
            ]
        else:
            reason = "Their source builds differ too, but no single commit was found."
        return [finding.noting(f"The search ends at these releases. {reason}")]

    def _among_commits(self, old: Revision, new: Revision, ends: Evidence) -> list[Finding]:
        base = self.history.merge_base(old, new)
        if base == old:
            return self._with_merges(self.history.line(old, new), [old], ends)
        findings = [] if base == new else self._with_merges(self.history.line(base, new), [base])
        note = "NEW lacks this commit, which is on OLD's side of their merge base. The ratio is that of lacking it."
        lacking = self._with_merges(self.history.line(base, old), [base])
        return findings + [dataclasses.replace(each, is_missing_from_new=True).noting(note) for each in lacking]

    def _with_merges(self, line: list[Revision], known: list[Revision], ends: Evidence | None = None) -> list[Finding]:
        """`known` are commits whose whole history has been accounted for."""
        return [found for finding in self._along(line, ends) for found in self._inside_merge(finding, known)]

    def _inside_merge(self, finding: Finding, known: list[Revision]) -> list[Finding]:
        merges = [point for point in finding.candidates if self.history.is_merge(point)]
        if not merges:
            return [finding]
        if self.pool.session.request.first_parent:
            return [finding.noting("It is a merge. Without --first-parent, the search goes on into its branch.")]
        known = [*known, finding.before]
        lines = [
            line for merge in merges for line in self.history.merged_lines(merge, [*known, *_before(finding, merge)])
        ]
        if not lines and len(known) > 2 and finding.candidates == merges:
            return []  # it brought the main line into a branch, and the main line has its own search
        open_before = len(self.open_ranges)
        inside = [found for line in lines for found in self._with_merges(line, known)]
        copies = {commit for merge in merges for commit in self.history.copies(finding.before, merge)}
        inside = [found for found in inside if not copies.issuperset(found.candidates)]
        if inside and self._add_up(inside, finding, fork=lines[0][0]):
            weight = finding.log_ratio / total(inside)
            return [dataclasses.replace(found, weight=found.weight * weight) for found in inside]
        is_open = len(self.open_ranges) > open_before
        outcome = "could not be searched to the end" if is_open else "has no commits that add up to this change"
        finding = finding.noting(f"{merges[-1]} is a merge, whose branch {outcome}.")
        for found in inside:
            commits = " or ".join(f"{commit} ({self.history.subject(commit)})" for commit in found.candidates)
            finding = finding.noting(f"On the branch, {commits} is {self._in_words(found.log_ratio)}.")
        return [finding]

    def _add_up(self, inside: Sequence[Finding], merge: Finding, fork: Revision) -> bool:
        """Whether the branch's steps give the merge's, as a factor, as added time, or as something between."""
        as_factor, allowed = total(inside), math.log1p(self.threshold) + noise_allowance(inside, merge.step.interval)
        if as_factor * merge.log_ratio <= 0:
            return False
        if abs(as_factor - merge.log_ratio) <= allowed:
            return True
        is_comparable = fork != merge.before and fork not in self.history.skipped(True)
        level = self._compare(merge.before, fork) if is_comparable else None
        if not (level and level.interval):
            return False
        as_time = math.log(max(1e-9, 1 + math.expm1(as_factor) * math.exp(level.estimate)))
        return min(as_factor, as_time) - allowed <= merge.log_ratio <= max(as_factor, as_time) + allowed


def _before(finding: Finding, candidate: Revision) -> list[Revision]:
    return finding.candidates[: finding.candidates.index(candidate)]
