import os

import pytest

from pinbench.measure.machine import cpu_list, read_limits
from pinbench.measure.settings import choose_settings, pick_cpus
from pinbench.results.environment import Limits
from tests.support.supervisors import resolved_from


def settings(text):
    return choose_settings(resolved_from(text))


def test_only_tuning_variables_leave_the_shell(monkeypatch):
    for name in ("KMP_BLOCKTIME", "MXNET_S3_SECRET_KEY", "GITHUB_TOKEN", "EDITOR"):
        monkeypatch.setenv(name, "1")
    variables = settings("MY_SWITCH=on mxnet").variables
    assert (variables["KMP_BLOCKTIME"], variables["MY_SWITCH"]) == ("1", "on")
    assert variables.keys().isdisjoint({"MXNET_S3_SECRET_KEY", "GITHUB_TOKEN", "EDITOR", "PATH"})


def test_the_setup_beats_the_shell(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv("MKL_NUM_THREADS", "7")
    assert settings("mxnet").threads == 7
    for text in ("mxnet --threads 1", "OMP_NUM_THREADS=1 mxnet"):
        chosen = settings(text)
        assert (chosen.threads, chosen.variables["MKL_NUM_THREADS"]) == (1, "1")


def test_the_users_own_affinity_is_left_alone():
    assert settings("OMP_PROC_BIND=true mxnet --threads 1").cpus == sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("text", "quota", "cpus"),
    [
        ("mxnet --threads 1", None, [1003]),
        ("mxnet --threads 2", None, [1002, 1003]),
        ("mxnet --threads 8", None, [1000, 1001, 1002, 1003]),
        ("mxnet", None, [1000, 1001, 1002, 1003]),
        ("mxnet", 2, [1002, 1003]),
        ("OMP_PLACES=cores mxnet --threads 1", None, [1000, 1001, 1002, 1003]),
    ],
)
def test_work_is_pinned_within_a_cpuset(monkeypatch, text, quota, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1000, 1001, 1002, 1003})
    monkeypatch.setattr("pinbench.measure.settings.read_limits", lambda: Limits(cpus=quota, memory_bytes=None))
    assert settings(text).cpus == cpus


@pytest.mark.parametrize(("threads", "cpus"), [(1, [3]), (4, [0, 1, 2, 3]), (5, [0, 1, 2, 3, 7]), (99, list(range(8)))])
def test_cores_are_used_before_their_second_threads(threads, cpus):
    assert pick_cpus(threads, allowed=list(range(8)), cores=[0, 1, 2, 3]) == cpus


def test_cpu_lists():
    assert cpu_list("0-2,8,10-11") == [0, 1, 2, 8, 10, 11]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1024"}, (1.5, 1024)),
        ("0::/a", {"a/cpu.max": "max 100000", "a/memory.max": "max"}, (None, None)),
        (
            "2:cpu,cpuacct:/a\n1:memory:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
                "memory/a/memory.limit_in_bytes": "9223372036854771712",
            },
            (0.5, None),
        ),
    ],
)
def test_cgroup_limits(tmp_path, membership, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits = read_limits(membership, tmp_path)
    assert (limits.cpus, limits.memory_bytes) == expected


def test_each_cpu_context_gets_cores_of_its_own():
    chosen = settings("mxnet --device CPU:0,1 --threads 1")
    assert (chosen.devices, chosen.threads) == (("cpu:0", "cpu:1"), 1)
    assert len(chosen.cpus) == min(2, len(os.sched_getaffinity(0)))
