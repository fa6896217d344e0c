"""One checked iteration of every built-in workload, at its largest default case. `nox -s full_size`."""

import argparse
import sys
import time

from pinbench.measure.replicate import Sampler
from pinbench.measure.side import PlannedSide, placed
from pinbench.measure.workers import CaseError
from pinbench.workloads import expand
from pinbench.workloads.catalog import SUITES, built_in
from pinbench.workloads.selection import select
from tests.support.supervisors import resolved_from, supervisor


def largest_cases(workload, size):
    """One for each storage, which is another code path. Of equals, the last, whose phase holds the others."""
    groups = {}
    for task in expand([workload], {"size": [size]}):
        groups.setdefault(task.params.get("storage"), []).insert(0, task)
    return [max(tasks, key=lambda task: workload.memory_bytes(task.params)) for tasks in groups.values()]


def outcome(setup, task):
    if task.refusal:
        return f"refused: {task.refusal}"
    with supervisor(setup, "local", [task], timeout_seconds=3600) as bench, bench.worker(0) as worker:
        try:
            sampler = Sampler(worker, task)
            sampler.take(1)
            replicate = sampler.finish()
        except CaseError as error:
            return f"{error.status}: {error}"
    memory = (
        f"{replicate.peak_memory_bytes / 1e9:.1f} GB of {task.workload.memory_bytes(task.params) / 1e9:.1f} foreseen"
    )
    return f"ok: error {replicate.output_error:.1e}, {memory}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[name for name in SUITES if name != "quick"])
    parser.add_argument("--setup", default="mxnet")
    parser.add_argument("--size", default="full")
    options = parser.parse_args()
    tasks = [
        task
        for name in options.workloads
        for workload in built_in(name)
        for task in largest_cases(workload, options.size)
    ]
    failures = 0
    plan = PlannedSide(resolved_from(options.setup), select([]))
    for task in placed(tasks, plan.resolved.target, plan.settings):
        started = time.monotonic()
        said = outcome(options.setup, task)
        print(f"{task.label}: {said} ({time.monotonic() - started:.0f} s)", flush=True)
        failures += said.startswith("failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
