"""`pinbench reproduce`: rebuild a saved run, measure it again, and say whether the software and the figures agree."""

from pinbench.commands.differences import software_differences
from pinbench.commands.replay import trusted_replays
from pinbench.commands.run import Rounds
from pinbench.commands.saved import compare_saved, load_run
from pinbench.commands.verdicts import Rules, hardware_of
from pinbench.measure.record import RunRecord
from pinbench.request import Request
from pinbench.request.values import Thresholds
from pinbench.results.comparison import Comparison, Reproduction
from pinbench.results.run import Run
from pinbench.session import Job, Session

# Two runs of one build on one machine differ by up to this much.
_DEFAULT_THRESHOLD = Thresholds.parse(["10%"])
# That threshold is the allowance for drift, and other hardware is to be expected.
_RULES = Rules(drift=0, if_confounded="undecided")


def prepare(request: Request) -> Job[Comparison]:
    session = Session(request)
    (run,), thresholds = map(load_run, request.results), request.threshold.over(_DEFAULT_THRESHOLD)
    thresholds.check(run.definitions)
    (replay,) = trusted_replays(request, [run])

    def steps() -> Comparison:
        session.check_devices([replay])
        side = session.side(session.builder([replay]), replay)
        earlier = session.resume([side])
        record = RunRecord(side, earlier.b if isinstance(earlier, Comparison) else None)
        record.notes += replay.notes
        session.so_far = lambda: _judged(replay.run, record.document(False), thresholds) if record.has_cases else None
        Rounds(session, [record]).measure()
        return _judged(replay.run, record.document(True), thresholds)

    return Job(
        session, [], steps, f"{len(replay.run.cases)} cases would be measured again, and nothing has been built."
    )


def _judged(a: Run, again: Run, thresholds: Thresholds) -> Comparison:
    b = again.model_copy(update={"setup": a.setup})
    comparison = compare_saved(a, b, thresholds, rules=_RULES)
    verdicts = {case.verdict for case in comparison.cases if case.ratio or case.verdict == "incomparable"}
    is_whole = verdicts == {"same"} and len(comparison.cases) == len(a.cases)
    was_ok = {(case.workload, case.fingerprint) for case in a.cases if case.status == "ok"}
    is_lost = any(case.status != "ok" and (case.workload, case.fingerprint) in was_ok for case in b.cases)
    differs = is_lost or verdicts & {"slower", "faster", "larger", "smaller", "incomparable"}
    software, system_libraries = software_differences(a, b)
    reproduction = Reproduction(
        software=software,
        system_libraries=system_libraries,
        same_hardware=_hardware(a) == _hardware(b),
        figures="differ" if differs else "agree" if is_whole else "undecided",
    )
    return comparison.model_copy(
        update={"complete": b.complete, "reproduction": reproduction, "warnings": comparison.warnings[1:]}
    )


def _hardware(run: Run) -> object:
    gpus = run.hardware.gpus if run.settings.is_gpu else []
    return hardware_of(run), len(run.settings.cpus), [gpu.model for gpu in gpus]
