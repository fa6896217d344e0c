"""One case's search: comparing the two ends, finding the steps between them, and following each one down."""

import dataclasses
from dataclasses import dataclass

from pinbench.commands.descent import Descent
from pinbench.commands.environments import Upgrade
from pinbench.commands.line_search import Finding, LineSearch, allowance, total
from pinbench.commands.measures import most_pairs, refusal
from pinbench.commands.verdicts import basis_notes
from pinbench.request.measures import TIME
from pinbench.stats.evidence import Evidence
from pinbench.stats.search import MOST_PAIRS, TOO_CLOSE, UNSETTLED, BrokenError, Search
from pinbench.system import progress


@dataclass
class CaseSearch(LineSearch):
    ends: Evidence | None = None
    findings: list[Finding] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    other_output: str | None = None
    """How NEW's output differs from OLD's, which leaves them incomparable."""
    is_finished: bool = False

    @property
    def has_changed(self) -> bool:
        return bool(self.ends and self.ends.verdict in ("slower", "faster") and not self.other_output)

    @property
    def drift(self) -> float | None:
        """The log ratio that the findings leave, where that is more than their errors could make."""
        if not (self.ends and self.ends.interval and self.has_changed and self.is_finished) or self.has_stopped_early:
            return None
        if any(part.reason not in (TOO_CLOSE, UNSETTLED) for part in self.open_ranges):
            return None
        left = self.ends.estimate - total(self.findings)
        is_left = abs(left) > self.ends.delta + allowance(self.findings, self.ends.interval)
        return left if is_left or not self.findings else None

    @property
    def unsearched(self) -> float | None:
        """The log ratio that the findings leave, where nothing more was looked for."""
        return self.ends.estimate - total(self.findings) if self.ends and self.has_stopped_early else None

    def compare_ends(self) -> None:
        ends = self.pool.history.old, self.pool.history.new
        if refusal(self.task, self.task.measure):
            return
        most = int(min(MOST_PAIRS, most_pairs(self.pool.session.request, self.task)))
        try:
            self.ends = Search(self.line(ends), self.threshold, self.cases).compare(0, 1, most)
            difference = self.pool.output_difference(self.task, *ends)
        except BrokenError:
            self.ends = None
            # Whether NEW has lost the case, or neither end has it.
            for point in (point for point in ends if (self.task.label, point.key) not in self.pool.failures):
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
            history, descent = self.pool.history, Descent(self)
            words = self.in_words(self.ends.estimate)
            progress.say(f"{self.task.label}: {history.new} is {words} than {history.old}. Searching.")
            if isinstance(history, Upgrade):
                self.findings = descent.packages.between(history.old, history.new, self.ends)[0]
            elif history.old.is_commit:
                self.findings = self.among_commits(history.old, history.new, self.ends)
            else:
                self.findings = self.along(history.releases(), self.ends)
            self._follow(list(self.findings), descent)
        self.is_finished = True

    def _follow(self, findings: list[Finding], descent: Descent) -> None:
        """Each level is said at once, and stands in the document until the next one replaces it."""
        for finding in (each for each in findings if not each.above or each.narrows(each.above[-1])):
            candidates = " or ".join(map(str, finding.blamed))
            progress.say(f"Found: {candidates} is {self.in_words(finding.step.log_ratio)} than {finding.before}.")
        for finding in findings:
            found, noted = descent.below(finding)
            # A commit may share the blame with the packages that it moves.
            kept = [each for each in found if each.before.is_commit and each.before == finding.before]
            deeper = [each.below(noted) for each in found if each not in kept]
            at = self.findings.index(finding)
            self.findings[at : at + 1] = [*deeper, *kept] or [noted]
            self.pool.session.save()
            self._follow(deeper, descent)
