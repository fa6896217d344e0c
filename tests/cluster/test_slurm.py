import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import pinbench as api
from tests.support import guides, slurm
from tests.support.cli import ROOT, document, eventually, pinbench, read_until, started
from tests.support.plans import SIX, measured, small_plan
from tests.support.planted import BENCH, planted_history

pytestmark = pytest.mark.integration
NO_ENGINE = "unix:///nonexistent/docker.sock"


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    if not (shutil.which("slurmctld", path=slurm.SEARCH_PATH) and os.getuid() == 0):
        assert not (os.environ.get("CI") and os.getuid() == 0), "Slurm is not installed"
        pytest.skip("A cluster needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with slurm.two_nodes() as configuration, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", configuration)
        patch.setenv("DOCKER_HOST", NO_ENGINE)
        yield


def measuring_job():
    """The process of a job that has a worker."""
    for process in psutil.process_iter(["cmdline"]):
        if "pinbench_worker.worker" in (process.info["cmdline"] or ()):
            for parent in process.parents():
                if (
                    "submitit.core._submit" in parent.cmdline()
                    and parent.environ()["SLURM_CONF"] == os.environ["SLURM_CONF"]
                ):
                    return parent
    return None


@pytest.mark.matrix
def test_a_plan_with_a_job_killed_midway_has_every_case_once():
    path, cases = small_plan("plan")
    with started("run", "--plan", path, "--on", "slurm", "-o", "r.json") as process:
        eventually(measuring_job, 300).kill()
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert said.count("is submitted again") == 1

    whole, jobs = api.load("r.json"), slurm.finished_jobs()
    assert measured(whole) == cases
    assert {(run.runtime.kind, len(run.cases[0].replicates)) for run in whole.runs} == {("local", 6)}
    assert {(job["NodeList"], job["OverSubscribe"]) for job in jobs} == {(node, "NO") for node in slurm.NODES}
    assert any("ArrayJobId" in job for job in jobs)


@pytest.mark.matrix
def test_ctrl_c_cancels_the_jobs_and_keeps_their_figures():
    path, _ = small_plan("plan", [f"A={number} {SIX}" for number in range(4)])
    with started("run", "--plan", path, "--on", "slurm", "-o", "r.json") as process:
        read_until(process, "has ended")
        assert slurm.queue()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, slurm.queue()) == (130, [])
    assert measured(api.load("r.json"))


def test_a_comparison_keeps_its_verdict_and_its_status():
    Path("b.py").write_text("def bench_sum(size=1000):\n    return lambda: sum(range(size))\n")
    sides = SIX, f"{SIX} --set size=3000"
    comparison = document("compare", *sides, "-w", "b.py", "--threshold", "50%", "--on", "slurm", status=1)
    assert comparison["cases"][0]["verdict"] == "slower"


@pytest.mark.parametrize(("partition", "cause"), [("shared", "OverSubscribe=FORCE"), ("none", "nvalid partition")])
def test_a_partition_that_will_not_do_is_named(partition, cause):
    path, _ = small_plan("plan", more=f'[slurm]\npartition = "{partition}"')
    assert cause in pinbench("run", "--plan", path, "--on", "slurm", status=2).stderr


@pytest.mark.matrix
def test_a_bisection_has_other_nodes_build_ahead(tmp_path):
    history = planted_history(tmp_path / "project", [50] * 11 + [100] * 6)
    Path("bench.py").write_text(BENCH)
    ends = (f"project@{history.commits[name]}" for name in ("0", "16"))
    options = ("--repo", history.path, "-w", "bench.py", "--threads", 1, "--threshold", "30%", "-o", "r.json")
    said = pinbench("bisect", *ends, *options, "--on", "slurm").stderr

    bisection = api.load("r.json")
    assert [culprit.candidates for culprit in bisection.culprits] == [[history.commits["11"]]]
    assert " ahead." in said
    assert not subprocess.check_output(["squeue", "--noheader"])


@pytest.mark.matrix
def test_the_guide_gives_the_output_that_it_shows():
    guides.check(ROOT / "docs" / "guides" / "cluster.md")
