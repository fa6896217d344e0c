"""What the login node does, with a stand-in for Slurm whose jobs end at once and do nothing."""

import pickle
import subprocess
from pathlib import Path

import pytest

import pinbench as api
from pinbench.cluster import slurm
from pinbench.system.errors import PinbenchError


@pytest.fixture
def arrays(monkeypatch):
    submitted = []

    def submit(cluster, jobs):
        submitted.append([job.name for job in jobs])
        for job in jobs:
            pickle.loads(pickle.dumps(job.call))
            job.job_id, job.log, job.outcome_file = "7", Path("job.log"), Path("outcome.json")
            job.outcome_file.write_text("{}")
        cluster._open += jobs

    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    monkeypatch.setattr(slurm, "capture", lambda words: subprocess.CompletedProcess(words, 0, "", ""))
    monkeypatch.setattr(slurm, "_SHORTEST_POLL_SECONDS", 0)
    monkeypatch.setattr(slurm.Cluster, "_submit_array", submit)
    return submitted


def test_builds_come_first_and_a_result_that_never_arrives_is_named(arrays, capsys):
    with pytest.raises(PinbenchError, match="Job 7 left no result"):
        api.run("mxnet@1.5.0", "A=1 mxnet@1.5.0", "mxnet@1.6.0", on="slurm", runtime="local")
    assert ([len(array) for array in arrays], arrays[-1]) == ([2, 1], ["run"])
    assert capsys.readouterr().err.count("Job 7 measures") == 1
