"""From a case's pairs, its failure, or its figures in two saved runs, to its verdict."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pinbench.commands.measures import median_figures
from pinbench.measure.audit import is_busy
from pinbench.measure.outputs import output_difference
from pinbench.request.measures import TIME, Measure, measure_of_unit
from pinbench.request.values import format_value
from pinbench.results.comparison import ComparedCase, MeasureVerdict, Verdict, is_time
from pinbench.results.run import Case, Params, Run
from pinbench.stats.evidence import Evidence
from pinbench.stats.intervals import DRIFT_ALLOWANCE, FEWEST_REPLICATES, rounding_reach, unpaired_interval
from pinbench.stats.sequence import verdict_of
from pinbench.system.units import format_figure, format_ratio

# These choose how the work is done. Any other param may change how much there is of it.
_WAYS_OF_WORKING = {"dtype", "storage", "workers", "series"}
_FAR = 1.5
_TOO_FEW_DIGITS = "The script prints too few digits to tell. Make it print more."
_COMPARE_SETUPS = "Compare the setups themselves, which measures them in pairs on one machine."


def paired_case(a: Case, b: Case, evidence: Evidence, took_turns: bool, measure: Measure) -> ComparedCase:
    fields = of_evidence(evidence, measure) | {"pairing": "turns" if took_turns else "processes"}
    # The two runs' own means are not paired, so on a restless machine they could contradict the ratio.
    if measure == TIME and a.seconds and b.seconds:
        middle, half = math.sqrt(a.seconds * b.seconds), math.exp(evidence.estimate / 2)
        fields |= {"a_seconds": middle / half, "b_seconds": middle * half}
    return judged_case(a, b, evidence.threshold, **fields)


def of_evidence(evidence: Evidence, measure: Measure) -> dict[str, Any]:
    """The fields of a case that its pairs give."""
    fields = figures(evidence.estimate, evidence.interval) | {"verdict": worded(evidence.verdict, measure)}
    if evidence.verdict == "undecided":
        fields |= {"reason": _TOO_FEW_DIGITS} if evidence.is_too_coarse else {"more_seconds": evidence.seconds_needed()}
        fields["alarm"] = "far-slower" if evidence.is_far_slower else None
    if evidence.pairs[0].figures:
        fields["values"] = median_figures(evidence.pairs)
    notes = list(basis_notes(evidence)) if measure == TIME else []
    return fields | {"pairs": evidence.pairs, "basis": evidence.basis, "warnings": notes, "measure": measure}


def worded(verdict: Verdict, measure: Measure) -> Verdict:
    sizes: dict[Verdict, Verdict] = {"slower": "larger", "faster": "smaller"}
    return verdict if is_time(measure.name) else sizes.get(verdict, verdict)


def with_measures(judged: Sequence[ComparedCase], others: Sequence[tuple[ComparedCase, str | None]]) -> ComparedCase:
    """One case from its verdict on each measure. `others` were not asked for, and have the commands that ask."""
    measures = dict(judged[0].measures)
    for case in judged[1:]:
        measures[case.measure] = case.measures[case.measure].model_copy(update={"pairs": case.pairs})
    for case, command in others:
        measures[case.measure] = not_judged(case, command)
    return judged[0].model_copy(update={"measures": measures})


def not_judged(case: ComparedCase, command: str | None) -> MeasureVerdict:
    fields = {"pairs": case.pairs, "is_judged": False, "alarm": None, "more_seconds": None, "command": command}
    return case.measures[case.measure].model_copy(update=fields)


def basis_notes(evidence: Evidence) -> Iterator[str]:
    """Where a change is to be looked for, if it is not in the typical call."""
    if evidence.basis == "typical" or evidence.verdict not in ("slower", "faster"):
        return
    typical = statistics.median(pair.typical for pair in evidence.pairs)
    if abs(evidence.estimate - typical) > max(evidence.delta, abs(typical) / 4):
        unit = "call" if evidence.basis == "total" else "process"
        yield (
            f"The ratio is that of the total time. In the typical {unit} it is {format_ratio(math.exp(typical))}, "
            f"so look for a cost that only some {'calls' if unit == 'call' else 'processes'} have."
        )


def judged_case(a: Case, b: Case, threshold: float, **fields: Any) -> ComparedCase:
    """A side that returns something else is not faster, or the same, at the work."""
    for name, case in (("a", a), ("b", b)):
        fields = {f"{name}_seconds": case.seconds, f"{name}_peak_memory_bytes": case.peak_memory_bytes} | fields
    fields["warnings"] = [*fields.get("warnings", ()), *case_notes(a, b)]
    if a.params == b.params and (difference := output_difference(a.replicates, b.replicates)):
        if fields["verdict"] in ("slower", "larger"):
            fields["warnings"].append(difference)
        else:
            fields |= {"verdict": "incomparable", "reason": difference, "more_seconds": None, "alarm": None}
    return unjudged_case(a.workload, (a.params, b.params), threshold, **fields)


def unjudged_case(
    workload: str,
    params: tuple[Params, Params],
    threshold: float,
    measure: Measure = TIME,
    values: tuple[float, float] | None = None,
    **fields: Any,
) -> ComparedCase:
    """`values` are A's figure and B's, of any measure but time."""
    b_params = None if params[0] == params[1] else params[1]
    known = {"workload": workload, "params": params[0], "b_params": b_params, "threshold": threshold}
    unknown = {name: None for name, field in ComparedCase.model_fields.items() if field.is_required()}
    fields = unknown | {"pairs": [], "warnings": [], "measure": measure.name} | known | fields
    a, b = values or ((fields["a_seconds"], fields["b_seconds"]) if measure == TIME else (None, None))
    shared = {name: value for name, value in fields.items() if name in MeasureVerdict.model_fields and name != "pairs"}
    own = MeasureVerdict(a=a, b=b, unit=measure.unit or "seconds", floor=measure.floor, **shared)
    return ComparedCase.model_validate(fields | {"measures": {measure.name: own}})


def failed_case(
    a: Case | None, b: Case | None, params: tuple[Params, Params], threshold: float, measure: Measure = TIME
) -> ComparedCase | None:
    """None if neither side failed."""
    problems = {name: case for name, case in (("A", a), ("B", b)) if case and case.status != "ok"}
    if not problems:
        return None
    verdict = "failed" if any(case.status == "failed" for case in problems.values()) else "unsupported"
    reason = " ".join(f"{name}: {case.error}" for name, case in problems.items())
    alarm = "lost" if verdict == "unsupported" and "A" not in problems else None
    workload = next(iter(problems.values())).workload
    return unjudged_case(workload, params, threshold, measure, verdict=verdict, reason=reason, alarm=alarm)


def figures(estimate: float, interval: tuple[float, float] | None) -> dict[str, Any]:
    return {"ratio": math.exp(estimate), "interval": interval and tuple(map(math.exp, interval))}


def case_notes(a: Case, b: Case) -> Iterator[str]:
    if a.items and b.items and a.items != b.items:
        yield f"The ratio is for one iteration, which is {a.items:,} items in A and {b.items:,} in B."


class Rules(NamedTuple):
    drift: float = DRIFT_ALLOWANCE
    """How far the machine may have moved between the runs."""
    if_confounded: Verdict = "incomparable"
    """For a ratio that may come from other hardware, or from another amount of work."""


def unpaired_case(runs: tuple[Run, Run], a: Case, b: Case, threshold: float, cases: int, rules: Rules) -> ComparedCase:
    measure = measure_of_unit(a.unit)
    one, other = (case.mean_seconds or case.figure or 0 for case in (a, b))
    if min(one, other) <= 0 or a.unit != b.unit:
        outcome = {"verdict": "same", "ratio": 1, "interval": (1, 1)} if (one, a.unit) == (other, b.unit) else {}
        cause = f"It went from {format_figure(one, a.unit)} to {format_figure(other, b.unit)}, which have no ratio."
        outcome = outcome or {"verdict": "incomparable", "reason": cause}
        return judged_case(a, b, threshold, measure=measure, values=(one, other), **outcome)
    estimate = math.log(other / one)
    times = [[each.figure or 0 for each in case.replicates] if case.unit else case.process_seconds for case in (a, b)]
    interval = unpaired_interval(times[0], times[1], cases)
    printed = ([(x.figure or x.seconds, x.rounding) for x in case.replicates if x.rounding] for case in (a, b))
    reach = sum(map(rounding_reach, printed))
    verdict: Verdict = "undecided"
    if interval:
        drift = math.log1p(rules.drift) + reach
        interval = interval[0] - drift - _load(runs[1], b), interval[1] + drift + _load(runs[0], a)
        verdict = verdict_of(estimate, interval, math.log1p(threshold))
    reason = _why_undecided(a, b, interval is not None, rules) if verdict == "undecided" else None
    reason = _TOO_FEW_DIGITS if reason and reach > math.log1p(threshold) else reason
    is_far_slower = all(times) and min(times[1]) > _FAR * math.exp(_load(runs[1], b) + reach) * max(times[0])
    is_change = verdict in ("slower", "faster") or is_far_slower
    confounder = _other_work(a, b) or ((interval or is_change) and _other_hardware(*runs))
    if confounder := confounder or (is_change and _other_timing(runs, a.workload)):
        verdict, reason = rules.if_confounded, confounder
    elif interval and any(run.imported and not run.hardware.cpu.model for run in runs):
        verdict = "undecided"
        reason = confounder = "The files do not say which machine they are from. Import each with --cpu."
    alarm = "far-slower" if is_far_slower and verdict == "undecided" and not confounder else None
    fields = figures(estimate, interval) | {"a_seconds": a.mean_seconds, "b_seconds": b.mean_seconds}
    fields |= {"measure": measure, "values": (one, other), "verdict": worded(verdict, measure)}
    return judged_case(a, b, threshold, reason=reason, alarm=alarm, **fields)


def hardware_of(run: Run) -> object:
    """What must be equal for two runs' times to say something about their software."""
    cpu = run.hardware.cpu
    return cpu.model, cpu.signature, cpu.features, cpu.cores


def _other_hardware(a: Run, b: Run) -> str | None:
    gpus = [[gpu.model for gpu in run.hardware.gpus[:1]] for run in (a, b) if run.settings.is_gpu]
    if hardware_of(a) == hardware_of(b) and gpus[:1] == gpus[-1:]:
        return None
    return f"The two ran on different hardware, so the ratio says nothing about the software. {_COMPARE_SETUPS}"


def _other_timing(runs: tuple[Run, Run], workload: str) -> str | None:
    if len({run.may_have_skipped_work(workload) for run in runs}) == 1:
        return None
    return f"pinbench 0.1 measured one side, and may have timed less of the work. {_COMPARE_SETUPS}"


def _other_work(a: Case, b: Case) -> str | None:
    differing = [
        f"{name}={format_value(a.params.get(name))} against {format_value(b.params.get(name))}"
        for name in a.params | b.params
        if a.params.get(name) != b.params.get(name) and name not in _WAYS_OF_WORKING
    ]
    if not differing:
        return None
    return f"The two sides did different work: {', '.join(differing)}. Measure both with the same --set."


def _load(run: Run, case: Case) -> float:
    """The log of how much other programs may have slowed it."""
    shares = [replicate.preempted_share for replicate in case.replicates if replicate.preempted_share is not None]
    if shares:
        return -math.log1p(-statistics.fmean(shares))
    load = run.hardware.load
    return math.log1p(load.busy_cpus / (run.hardware.cpu.logical_cpus or 1)) if load and is_busy(run.hardware) else 0


def _why_undecided(a: Case, b: Case, has_interval: bool, rules: Rules) -> str:
    if has_interval and rules.drift:
        return (
            f"A machine drifts by {rules.drift:.0%} between runs, or more under load, so saved results prove only "
            f"larger changes, and `same` only within a wider --threshold. {_COMPARE_SETUPS}"
        )
    if has_interval:
        return "Its processes differ too much to tell. A quieter machine, or a wider --threshold, may settle it."
    if any(case.readings and not case.process_seconds for case in (a, b)):
        return "An imported figure that is not from several processes gets no verdict, since one process may be lucky."
    return f"An interval takes {FEWEST_REPLICATES} processes on each side."
