"""Each seed picks a fault, a command, a runtime and a moment. `nox -s faults` runs them all."""

import concurrent.futures
import contextlib
import os
import random
import shutil
import time

import psutil
import pytest

from pinbench.request.options import DEFAULT_BASE_IMAGE
from tests.faults.attempt import CASES, Job
from tests.faults.index import serving
from tests.faults.machine import new_machine
from tests.support.cli import eventually

INJECTIONS = 208


def host_killed(job):
    assert job.attempt("wait", at_moment=lambda process: process.kill())[0] == -9
    job.assert_finished_processes_are_kept()
    kept = job.measured()
    job.assert_recovers()
    assert all(job.measured()[name][: len(samples)] == samples for name, samples in kept.items())


def host_killed_at_any_time(job):
    def kill(process):
        time.sleep(job.random.uniform(0.5, 2.5))
        process.kill()

    job.attempt(at_start=kill)
    job.assert_recovers()


def host_killed_while_building(job):
    def kill(process):
        assert eventually(lambda: list(job.machine.cache.glob("staging/*/entry")))
        time.sleep(job.random.uniform(0, 0.3))
        process.kill()

    job.runtime = "local"
    shutil.rmtree(job.machine.cache / job.random.choice(["frameworks", "frameworks", "dependencies"]))
    assert job.attempt(at_start=kill)[0] == -9
    job.assert_recovers()
    assert list(job.machine.cache.glob("staging/*")) == []


def supervisor_killed(job):
    def kill(_):
        for process in job.machine.processes():
            with contextlib.suppress(psutil.NoSuchProcess):  # a worker ends with its supervisor
                if process.cmdline()[-1:] == ["pinbench_worker.supervisor"] and "init" not in process.name():
                    process.kill()

    _stopped(job, job.attempt("wait", at_moment=kill), "supervises")


def worker_crashes(job):
    _costs_one_case(job, job.attempt("crash"), "Segmentation fault")


def worker_hangs(job):
    _costs_one_case(job, job.attempt("hang", "--timeout", "3s"), "silent for 3 s")


def worker_exhausts_memory(job):
    _costs_one_case(job, job.attempt("exhaust"), "MemoryError")


def worker_killed_for_memory(job):
    _costs_one_case(job, job.attempt("be killed"), "lack of memory")


def worker_forks(job):
    _costs_nothing(job, job.attempt("fork"))


def worker_prints_a_gigabyte(job):
    _costs_nothing(job, job.attempt("print"))
    assert job.output.stat().st_size < 1 << 20


def engine_restarted(job):
    def restart(_):
        job.machine.engine.stop()
        job.machine.engine.start()

    job.runtime = "docker"
    _stopped(job, job.attempt("wait", at_moment=restart), "engine")


def disk_full(job):
    folder = job.random.choice([job.machine.results, job.machine.cache / "journals"])
    with job.machine.small_disk(folder) as fill:
        status, said = job.attempt("wait", at_moment=lambda _: fill())
        assert (status, "No space left" in said) == (3, True), said
        job.assert_finished_processes_are_kept()
        (folder / "ballast").unlink()
        job.assert_recovers()


def download_spoilt(job):
    spoil, cause = job.random.choice(
        [(lambda sent: sent[: job.random.randrange(len(sent))], "six-"), (lambda sent: sent[::-1], "hash")]
    )
    (wheel,) = job.machine.cache.glob("downloads/*/six-*.whl")
    job.runtime = "local"
    with serving(wheel, spoil) as index:
        shutil.rmtree(wheel.parent)
        shutil.rmtree(job.machine.cache / "frameworks")
        status, said = job.attempt(variables={"PIP_INDEX_URL": index})
    assert (status, cause in said) == (3, True), said
    assert not wheel.exists()
    job.assert_recovers()


def cache_entry_deleted(job):
    entry = job.random.choice(_in_cache(job, "*"))
    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    job.assert_recovers()


def cache_entry_damaged(job):
    file = job.random.choice([path for path in _in_cache(job, "**/*") if path.is_file() and not path.is_symlink()])
    whole = file.read_bytes()
    file.write_bytes(job.random.choice([whole[: len(whole) // 2], bytes(len(whole)), b"raise SystemExit"]))
    job.assert_recovers()


def two_commands_at_once(job):
    other = Job(job.machine, job.random)
    other.output = job.output.with_name("the other.json")
    if job.random.random() < 0.5:
        shutil.rmtree(job.machine.cache / "frameworks", ignore_errors=True)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(Job.attempt, (job, other)))
    for each, outcome in zip((job, other), outcomes, strict=True):
        _costs_nothing(each, outcome)


FAULTS = (
    *(host_killed, host_killed_at_any_time, host_killed_while_building, supervisor_killed),
    *(worker_crashes, worker_hangs, worker_exhausts_memory, worker_killed_for_memory, worker_forks),
    *(worker_prints_a_gigabyte, engine_restarted, disk_full, download_spoilt),
    *(cache_entry_deleted, cache_entry_damaged, two_commands_at_once),
)
QUICK = (host_killed, supervisor_killed, worker_forks, disk_full, download_spoilt, cache_entry_damaged)


def _in_cache(job, pattern):
    kinds = ("downloads", "dependencies", "frameworks", "workloads", "solutions", "indexes", "images")
    kind = job.random.choice([kind for kind in kinds if any(job.machine.cache.glob(f"{kind}/*"))])
    return sorted((job.machine.cache / kind).glob(pattern))


def _costs_nothing(job, outcome):
    assert (outcome[0], set(job.measured())) == (0, set(CASES)), outcome[1]
    job.assert_nothing_is_left()


def _costs_one_case(job, outcome, cause):
    if job.is_in_probe:
        _costs_nothing(job, outcome)  # the next process observes the build
        return
    assert (outcome[0], cause in outcome[1]) == (3, True), outcome[1]
    assert set(job.measured()) >= set(CASES) - {job.moment[0]}
    job.assert_recovers()


def _stopped(job, outcome, cause):
    assert (outcome[0], cause in outcome[1]) == (3, True), outcome[1]
    job.assert_finished_processes_are_kept()
    job.assert_recovers()


@pytest.fixture(scope="module")
def machine(engine):
    if os.getuid() or not shutil.which("dockerd"):
        pytest.skip("It takes root to start an engine, mount a disk and become another user")
    with new_machine(engine.images.get(os.environ.get("PINBENCH_BASE_IMAGE", DEFAULT_BASE_IMAGE))) as machine:
        yield machine


def _seed(seed):
    fault = FAULTS[seed % len(FAULTS)]
    is_quick = seed < len(FAULTS) and fault in QUICK
    return pytest.param(seed, fault, id=f"{seed}-{fault.__name__}", marks=[] if is_quick else pytest.mark.faults)


@pytest.mark.parametrize(("seed", "fault"), [_seed(seed) for seed in range(INJECTIONS)])
def test_nothing_is_lost(machine, seed, fault):
    if not all(any(machine.cache.glob(part)) for part in ("frameworks/*", "dependencies/*", "downloads/*/six-*")):
        shutil.rmtree(machine.cache / "frameworks", ignore_errors=True)
        Job(machine, random.Random(1), "local").assert_recovers()
    fault(Job(machine, random.Random(seed)))
