"""Whether the harness distorts a figure: ResNet-50 at batch 1, in pairs. `nox -s overhead`."""

import argparse
import math
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from functools import partial

import psutil

from pinbench.measure.pairs import measure_pair, take_turns, turn, turn_log_ratios
from pinbench.measure.replicate import warm_sampler
from pinbench.system.concurrency import machine_lock
from pinbench.workloads import Task
from pinbench.workloads.catalog import built_in
from tests.support.cli import COMMAND, FIXTURES, ONE_PROCESS
from tests.support.medians import median_interval
from tests.support.supervisors import environment_of, supervisor

TASK = Task(built_in("inference/resnet-50")[0], {"batch": 1, "dtype": "float32"})
ALLOWED_DISTORTION = 0.02
ALLOWED_MEGABYTES = 300


def against_bare_loop(bench, environment, rng, task=TASK, script=(FIXTURES / "bare_resnet.py",)):
    bare_samples = []
    with (
        subprocess.Popen(
            [*environment.python, *script],
            env=environment.variables | bench.settings.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=partial(os.sched_setaffinity, 0, bench.settings.cpus),
            bufsize=0,
        ) as bare,
    ):

        def bare_turn():
            bare.send_signal(signal.SIGCONT)
            bare.stdin.write(b"\n")
            bare_samples.append(float(bare.stdout.readline()))
            bare.send_signal(signal.SIGSTOP)

        try:
            for _ in range(4):
                bare_turn()
            with warm_sampler(bench, task, rng.randrange(2**32)) as sampler:
                sampler.worker.suspend()
                bare_samples.clear()
                take_turns(bare_turn, partial(turn, sampler, 1), rng)
                return statistics.median(turn_log_ratios(bare_samples, sampler.samples))
        finally:
            bare.kill()


def host_peak_megabytes(runtime):
    """Of the host process alone, on the largest network and from an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "run", "-w", "inference/vgg-16", "--set", "batch=1", "--runtime", runtime, *ONE_PROCESS]
        variables = os.environ | {"PINBENCH_CACHE": folder}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        host = psutil.Popen(command, cwd=folder, env=variables, **quiet)
        kilobytes = 0
        while host.poll() is None:
            with open(f"/proc/{host.pid}/status") as status:
                kilobytes = next((int(line.split()[1]) for line in status if "VmHWM" in line), kilobytes)
            time.sleep(0.02)
    assert host.returncode == 0
    return kilobytes * 1024 / 1e6


def report(name, log_ratios, allowed=ALLOWED_DISTORTION):
    ratio = math.exp(statistics.median(log_ratios))
    low, high = map(math.exp, median_interval(log_ratios))
    print(f"{name}: {ratio:.3f} (95% interval {low:.3f} to {high:.3f}; {len(log_ratios)} pairs)", flush=True)
    return abs(ratio - 1) <= allowed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--setup", default="mxnet --threads 1")
    parser.add_argument("--runtime", default="docker", help="that is set against local")
    parser.add_argument("--only-runtime", action="store_true", help="leave out the bare loop and the host's memory")
    options = parser.parse_args()
    rng, pairs = random.Random(0), range(options.pairs)
    with (
        machine_lock(),
        supervisor(options.setup, "local", [TASK]) as local,
        supervisor(options.setup, options.runtime, [TASK]) as other,
    ):
        ratios = [measure_pair([local, other], [TASK, TASK], rng).ratios.typical for _ in pairs]
        met = [report(f"{options.runtime} over local", ratios)]
        if options.only_runtime:
            return int(not all(met))
        environment = environment_of(options.setup, "local")
        met.append(report("pinbench over a bare loop", [against_bare_loop(local, environment, rng) for _ in pairs]))
    for runtime in ("local", options.runtime):
        megabytes = host_peak_megabytes(runtime)
        print(f"the host's peak memory, {runtime}: {megabytes:.0f} MB")
        met.append(megabytes < ALLOWED_MEGABYTES)
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
