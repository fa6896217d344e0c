"""From a case's pairs, or its two saved sets of replicates, to its verdict."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from pinbench.investigate.differences import case_notes
from pinbench.results.comparison import ComparedCase, PairRatios
from pinbench.results.run import Case, Params
from pinbench.stats.hidden import HiddenChanges
from pinbench.stats.sequence import RatioSequence
from pinbench.stats.unpaired import DRIFT_ALLOWANCE, FEWEST_REPLICATES, unpaired_interval, unpaired_verdict

# After the verdict, at most this many pairs go to a suspicion of a hidden change.
_MOST_PAIRS_ON_SUSPICION = 80


class Evidence:
    """The pairs of one case so far."""

    def __init__(self, threshold: float, cases: int) -> None:
        self.threshold = threshold
        self.pairs: list[PairRatios] = []
        self.sequence = RatioSequence(threshold, cases)
        self._hidden = HiddenChanges(threshold)
        self._long_pairs: list[PairRatios] = []
        self._pairs_while_decided = 0

    def add(self, pair: PairRatios) -> None:
        if self.wants_long_pair:
            self._hidden.add_long(pair.typical, pair.total)
            self._long_pairs.append(pair)
        self.pairs.append(pair)
        self.sequence.add(pair.typical)
        self._hidden.add(pair.typical, pair.total)
        self._pairs_while_decided += self.sequence.verdict != "undecided"

    @property
    def wants_more(self) -> bool:
        verdict = self.sequence.verdict
        may_hide = verdict == "same" and self._pairs_while_decided < _MOST_PAIRS_ON_SUSPICION
        return verdict == "undecided" or (may_hide and (self._hidden.is_suspicious or self.wants_long_pair))

    @property
    def wants_long_pair(self) -> bool:
        return self.sequence.verdict == "same" and self._hidden.may_hold_rare_cost

    def warnings(self) -> Iterator[str]:
        if not self.pairs:
            return
        total = statistics.median(pair.total for pair in self._long_pairs or self.pairs)
        if self.sequence.verdict in ("slower", "faster"):
            # Other work interrupts long and short iterations unequally, so only a cost that cancels the change counts.
            sign, winner = (1, "A") if self.sequence.verdict == "slower" else (-1, "B")
            if self._hidden.periodic_cost == winner and sign * total < self.sequence.delta:
                yield _periodic_warning(winner, total)
            return
        if side := self._hidden.slow_minority:
            sign = 1 if side == "B" else -1
            far = [sign * pair.typical for pair in self.pairs if sign * pair.typical > math.log(1.1)]
            if len(far) < len(self.pairs) / 2:
                yield (
                    f"The median hides a change: {len(far)} of {side}'s {len(self.pairs)} processes were about "
                    f"{math.exp(statistics.median(far)):.2f}× slower. Look for what varies between its processes."
                )
        if side := self._hidden.periodic_cost:
            yield _periodic_warning(side, total)


def _periodic_warning(side: str, total: float) -> str:
    return (
        f"The median hides a change: some of {side}'s iterations cost much more than the rest. "
        f"In total time the ratio is {math.exp(total):.2f}. Time several iterations as one to judge that."
    )


def paired_case(a: Case, b: Case, evidence: Evidence, took_turns: bool) -> ComparedCase:
    sequence = evidence.sequence
    fields: dict[str, Any] = {"pairing": "turns" if took_turns else "processes", "pairs": evidence.pairs}
    if sequence.verdict == "undecided":
        fields["more_seconds"] = sequence.values_needed() * statistics.fmean(pair.seconds for pair in evidence.pairs)
    fields |= _figures(sequence.estimate, sequence.interval)
    # The two runs' own medians are not paired, so on a restless machine they could contradict the ratio.
    if a.seconds and b.seconds:
        middle, half = math.sqrt(a.seconds * b.seconds), math.exp(sequence.estimate / 2)
        fields |= {"a_seconds": middle / half, "b_seconds": middle * half}
    warnings = [*evidence.warnings(), *case_notes(a, b)]
    return _case(a, b, evidence.threshold, verdict=sequence.verdict, warnings=warnings, **fields)


def unpaired_case(a: Case, b: Case, threshold: float, cases: int) -> ComparedCase:
    times = [[replicate.seconds for replicate in case.replicates] for case in (a, b)]
    assert a.seconds
    assert b.seconds
    estimate = math.log(b.seconds / a.seconds)
    interval = unpaired_interval(times[0], times[1], cases)
    verdict = unpaired_verdict(estimate, interval, threshold)
    reason = (
        f"Saved results settle only changes well over {DRIFT_ALLOWANCE:.0%}. Compare the setups themselves."
        if interval
        else "An imported figure has no interval, so it gets no verdict."
        if a.readings or b.readings
        else f"An interval takes {FEWEST_REPLICATES} processes on each side."
    )
    fields = _figures(estimate, interval) | {"reason": reason if verdict == "undecided" else None}
    return _case(a, b, threshold, verdict=verdict, warnings=list(case_notes(a, b)), **fields)


def unjudged_case(workload: str, params: tuple[Params, Params], threshold: float, **fields: Any) -> ComparedCase:
    b_params = None if params[0] == params[1] else params[1]
    known = {"workload": workload, "params": params[0], "b_params": b_params, "threshold": threshold}
    unknown = {name: None for name, field in ComparedCase.model_fields.items() if field.is_required()}
    return ComparedCase.model_validate(unknown | {"pairs": [], "warnings": []} | known | fields)


def failed_case(a: Case | None, b: Case | None, params: tuple[Params, Params], threshold: float) -> ComparedCase | None:
    """None if neither side failed."""
    problems = {name: case for name, case in (("A", a), ("B", b)) if case and case.status != "ok"}
    if not problems:
        return None
    verdict = "failed" if any(case.status == "failed" for case in problems.values()) else "unsupported"
    reason = " ".join(f"{name}: {case.error}" for name, case in problems.items())
    return unjudged_case(next(iter(problems.values())).workload, params, threshold, verdict=verdict, reason=reason)


def _figures(estimate: float, interval: tuple[float, float] | None) -> dict[str, Any]:
    return {"ratio": math.exp(estimate), "interval": interval and tuple(map(math.exp, interval))}


def _case(a: Case, b: Case, threshold: float, **fields: Any) -> ComparedCase:
    for name, case in (("a", a), ("b", b)):
        fields = {f"{name}_seconds": case.seconds, f"{name}_peak_memory_bytes": case.peak_memory_bytes} | fields
    return unjudged_case(a.workload, (a.params, b.params), threshold, **fields)
