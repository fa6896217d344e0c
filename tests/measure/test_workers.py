import itertools
import math
import random
import statistics
import subprocess
import sys

import psutil
import pytest

from pinbench.measure.pace import TURNS
from pinbench.measure.pairs import measure_pair, take_turns, turn_log_ratios
from pinbench.measure.replicate import Sampler, measure_replicate, warm_sampler
from pinbench.measure.workers import CaseError
from tests.support.cli import eventually, worker_processes
from tests.support.supervisors import SCRIPTED_TARGET, scripted, supervisor


@pytest.fixture(scope="module")
def bench(runtime):
    with supervisor("mxnet --threads 1", runtime, [], SCRIPTED_TARGET, timeout_seconds=5) as opened:
        yield opened


@pytest.mark.parametrize(
    ("step", "status", "cause"),
    [
        ("segfault", "failed", "crashed: Segmentation fault"),
        ("killed", "failed", "lack of memory"),
        ("hang", "failed", "silent for 5 s.*--timeout"),
        ("fork-and-die", "failed", "exited with status 7"),
        ("raise", "failed", "RuntimeError: no such kernel"),
        ("bfloat16", "unsupported", "has no bfloat16"),
    ],
)
def test_a_fault_costs_one_case_and_leaves_no_process(bench, step, status, cause):
    before = worker_processes()
    with pytest.raises(CaseError, match=cause) as caught:
        measure_replicate(bench, scripted(step), seed=1)

    assert caught.value.status == status
    assert eventually(lambda: worker_processes() <= before)
    assert measure_replicate(bench, scripted("sum"), seed=1).items == 3


def test_a_timed_process_shares_no_placement_of_its_code_with_the_others(bench):
    before = worker_processes()
    with warm_sampler(bench, scripted("sum"), seed=1):
        (pid,) = worker_processes() - before
        code = [each for each in psutil.Process(pid).memory_maps(grouped=False) if each.perms == "r-xp"]
    assert sum(each.anonymous for each in code) > 0.9 * sum(each.rss for each in code) > 1e6


def test_a_failure_keeps_what_the_worker_printed(bench):
    with pytest.raises(CaseError) as caught:
        measure_replicate(bench, scripted("raise"), seed=1)
    assert "about to fail" in caught.value.log
    assert "Traceback" in caught.value.log


def test_printing_neither_reaches_the_protocol_nor_fills_memory(bench):
    with bench.worker(1) as worker:
        sampler = Sampler(worker, scripted("chatter"))
        sampler.take(200)
        assert min(sampler.samples) > 1e-9
        assert 100_000 < len(worker.end()) < 1_000_000


def test_short_iterations_are_looped_and_still_counted(bench):
    replicate = measure_replicate(bench, scripted("nothing"), seed=1)
    assert replicate.loops > 10
    assert replicate.items == 3


def test_a_suspended_worker_is_stopped_until_it_is_resumed(bench):
    before = worker_processes()
    with bench.worker(1) as worker:
        sampler = Sampler(worker, scripted("sum"))
        (process,) = map(psutil.Process, worker_processes() - before)
        worker.suspend()
        assert process.status() == psutil.STATUS_STOPPED
        worker.resume()
        sampler.take(1)
        assert len(sampler.samples) == 1
        assert process.cpu_affinity() == bench.settings.cpus


def test_the_seed_varies_the_hash_seed_and_the_environment_size(bench):
    seen = []
    for seed in (1, 2):
        with bench.worker(seed) as worker:
            variables = worker.orders.observe(modules=[], cores={})["variables"]
            seen.append((variables["PYTHONHASHSEED"], len(str(variables))))
    assert seen[0][0] != seen[1][0]
    assert seen[0][1] != seen[1][1]


def test_a_pair_gives_b_over_a(bench):
    before = worker_processes()
    pair = measure_pair([bench, bench], [scripted("nothing"), scripted("sum")], random.Random(0))

    assert pair.ratios.typical > math.log(10)
    assert all(len(replicate.samples) >= TURNS for replicate in pair.replicates)
    assert worker_processes() <= before


def test_turns_are_adjacent_and_in_both_orders_so_drift_cancels():
    order, samples = [], {"a": [], "b": []}
    slowdown = (1.01**step for step in itertools.count())

    def side(name, seconds):
        return lambda: order.append(name) or samples[name].append(seconds * next(slowdown))

    take_turns(side("a", 1.0), side("b", 1.5), random.Random(0))

    assert math.exp(statistics.median(turn_log_ratios(samples["a"], samples["b"]))) == pytest.approx(1.5, rel=0.011)
    assert set(zip(order[::2], order[1::2], strict=True)) == {("a", "b"), ("b", "a")}


def test_time_lost_to_another_program_is_told_from_time_given_to_helpers(bench):
    def sampled(step):
        with warm_sampler(bench, scripted(step), 0) as sampler:
            sampler.take(10)
            return sampler

    spin = [sys.executable, "-c", "while True: pass"]
    rivals = [subprocess.Popen(["taskset", "-c", str(cpu), *spin]) for cpu in bench.settings.cpus]
    try:
        alone, with_thread, with_child = map(sampled, ("long-sum", "thread", "child"))
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert 0 < sum(alone.undisturbed) < sum(alone.samples)
    assert with_thread.undisturbed is with_child.undisturbed is None
