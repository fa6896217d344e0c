"""Running probes on a setup, with the same checks as a measurement."""

import contextlib
import dataclasses

from pinbench.measure.provenance import check_build
from pinbench.measure.refusals import placed
from pinbench.measure.replicate import Sampler
from pinbench.measure.side import PlannedSide, check_devices
from pinbench.measure.worker import CaseError
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.workloads.selection import select
from tests.support.stations import resolved_from


@contextlib.contextmanager
def opened(setup, runtime, tasks):
    """Its station, its build, and the tasks under its settings."""
    plan, chosen = PlannedSide(resolved_from(setup), select([])), Runtime(runtime)
    check_devices([plan], chosen)
    side = plan.build(Builder(chosen, []), timeout_seconds=600)
    side = dataclasses.replace(side, tasks=placed(tasks, plan.resolved.target, plan.settings))
    with side.station() as station:
        yield station, check_build(station, side.built), side.tasks


def outcomes(station, tasks):
    """A replicate of two iterations, or else the error, for each. They share a process until one fails."""
    found = []
    while len(found) < len(tasks):
        with station.worker(1) as worker:
            for task in tasks[len(found) :]:
                found.append(_outcome(station, worker, task))
                if status(found[-1]) == "failed":
                    break
    return found


def status(outcome):
    return outcome.status if isinstance(outcome, CaseError) else "ok"


def _outcome(station, worker, task):
    if task.refusal:
        return CaseError(task.refusal, status="unsupported")
    try:
        sampler = Sampler(worker, task, station.gpus)
        sampler.take(1)
        sampler.take(1)
        return sampler.finish()
    except CaseError as error:
        return error
