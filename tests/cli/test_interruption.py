import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pinbench as api
from pinbench.system.concurrency import machine_lock
from tests.support.cli import (
    ONE_PROCESS,
    SMALL_CASE,
    containers,
    eventually,
    pinbench,
    read_until,
    started,
    worker_processes,
)
from tests.support.marks import DOCKER_IN_MATRIX
from tests.support.plans import SIX


@DOCKER_IN_MATRIX
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), pytest.param(signal.SIGKILL, -9, marks=pytest.mark.matrix)]
)
def test_an_interrupted_run_keeps_its_figures_leaves_nothing_and_resumes(request, runtime, number, status):
    before = worker_processes()
    engine = request.getfixturevalue("engine") if runtime == "docker" else None
    Path("b.py").write_text("def bench_sum():\n    return lambda: sum(range(1000))\n")
    arguments = ("run", SIX, "--runtime", runtime, "-w", "b.py", "-o", "r.json")
    with started(*arguments) as process:
        assert eventually(lambda: Path("r.json").exists() and len(api.load("r.json").cases[0].replicates) >= 4, 300)
        process.send_signal(number)
        assert process.wait() == status

    kept = api.load("r.json")
    assert not kept.complete
    assert len(kept.cases[0].replicates) >= 4
    assert eventually(lambda: worker_processes() <= before)
    assert not engine or eventually(lambda: not containers(engine))

    assert "Resuming" in pinbench(*arguments).stderr
    finished = api.load("r.json")
    assert finished.complete
    assert any("resumed" in warning for warning in finished.warnings)
    assert finished.hardware.load.busy_cpus >= kept.hardware.load.busy_cpus
    assert len(finished.cases[0].replicates) == 6
    assert finished.cases[0].replicates[:4] == kept.cases[0].replicates[:4]


@pytest.mark.integration
def test_an_interrupted_build_leaves_no_cache_entry(empty_cache):
    with started("build", "--runtime", "local") as process:
        read_until(process, "Installing Python")
        assert eventually(lambda: list(empty_cache.glob("staging/*/*/*")))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [*empty_cache.glob("staging/*"), *empty_cache.glob("dependencies/*")] == []


@pytest.mark.integration
def test_a_measurement_waits_for_another_command():
    with machine_lock():
        process = started("run", "--runtime", "local", *SMALL_CASE, *ONE_PROCESS)
        read_until(process, "Waiting")
    assert "Measuring" in process.communicate()[1]
    assert process.returncode == 0


BROKEN_COMMAND = """
import signal, pinbench.cli, pinbench.cli.doctor
signal.signal(signal.SIGINT, signal.SIG_DFL)

def main(**_):
    try:
        {}
    finally:
        raise RuntimeError("a library's own")

pinbench.cli.doctor.doctor = main
pinbench.cli.main()
"""


@pytest.mark.parametrize(("before", "status"), [("pass", 3), ("signal.raise_signal(signal.SIGINT)", 130)])
def test_neither_a_bug_nor_a_wrapped_ctrl_c_has_the_status_of_a_slowdown(before, status):
    done = subprocess.run([sys.executable, "-c", BROKEN_COMMAND.format(before), "doctor"], capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, status == 3)
