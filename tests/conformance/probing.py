"""Running probes on a setup, with the same checks as a measurement."""

import contextlib
import dataclasses
import shlex
import subprocess

from pinbench.measure.gpu_fit import check_gpus
from pinbench.measure.provenance import observe_build
from pinbench.measure.replicate import Sampler
from pinbench.measure.side import PlannedSide, placed
from pinbench.measure.workers import CaseError
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.workloads.selection import select
from tests.support.supervisors import resolved_from


def setups_of(target, device, outside=None, interpreter=None):
    """The newest release of each variant in each major version. With an interpreter, what that one has."""
    options = shlex.join(["--device", device, *(["--targets", outside] if outside else [])])
    if interpreter:
        script = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({target.module!r}))"
        is_there = target.variant_for(device) and not subprocess.call([interpreter, "-c", script])
        return [f"{target.name} {options} --interpreter {shlex.quote(interpreter)}"] if is_there else []
    newest = {
        (release.variant, release.version.partition(".")[0]): f"{target.name}:{release.variant}@{release.version}"
        for release in target.releases
        if device in target.file.variants[release.variant].devices[: 1 if device == "cpu" else None]
        and (target.name != "mxnet" or not release.version.startswith("0."))
    }
    locked = {release.variant for release in target.releases}
    others = [
        f"{target.name}:{name}"
        for name, each in target.file.variants.items()
        if name not in locked and each.unlocked and device in each.devices
    ]
    return [f"{name} {options}" for name in (*newest.values(), *others)]


@contextlib.contextmanager
def opened(setup, runtime, tasks):
    """Its supervisor, its build, and the tasks under its settings."""
    plan, chosen = PlannedSide(resolved_from(setup), select([])), Runtime(runtime)
    check_gpus(plan.resolved, plan.settings, chosen)
    side = plan.side(Builder(chosen, []).build(plan.resolved), timeout_seconds=600)
    side = dataclasses.replace(side, tasks=placed(tasks, plan.resolved.target, plan.settings))
    with side.supervisor() as supervisor:
        yield supervisor, observe_build(supervisor, side.built, None).build, side.tasks


def outcomes(supervisor, tasks):
    """A replicate of two iterations, or else the error, for each. They share a process until one fails."""
    found = []
    while len(found) < len(tasks):
        with supervisor.worker(1) as worker:
            for task in tasks[len(found) :]:
                found.append(_outcome(supervisor, worker, task))
                if status(found[-1]) == "failed":
                    break
    return found


def status(outcome):
    return outcome.status if isinstance(outcome, CaseError) else "ok"


def _outcome(supervisor, worker, task):
    if task.refusal:
        return CaseError(task.refusal, status="unsupported")
    try:
        sampler = Sampler(worker, task, supervisor.gpus)
        sampler.take(1)
        sampler.take(1)
        return sampler.finish()
    except CaseError as error:
        return error


def conforms(supervisor, tasks):
    """Whether each ran. One that is not unsupported must be right, and count its items."""
    found = outcomes(supervisor, tasks)
    failures = [f"{task.label}: {each}" for task, each in zip(tasks, found, strict=True) if status(each) == "failed"]
    assert not failures, "\n".join(failures)
    for task, each in zip(tasks, found, strict=True):
        devices = 1 if "epoch_size" in task.params else len(task.devices)
        assert status(each) != "ok" or each.items == task.workload.expected_items(task.params) * devices, task.label
    return [status(each) == "ok" for each in found]
