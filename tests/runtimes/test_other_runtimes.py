"""Podman, Apptainer, and engines that will not do. Run these as a user who isn't root, too."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from pinbench.runtimes import engine_checks
from pinbench.runtimes.containers import DockerEnvironment
from pinbench.runtimes.engine import connect
from tests.support.cli import COMMAND, ONE_PROCESS, document, pinbench
from tests.support.history import History

SIX = "pypi:six@1.16.0"
CONFINED = """import getpass, os, socket

def bench_confined():
    assert len(os.sched_getaffinity(0)) == 1 and getpass.getuser() == "pinbench"
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    assert not os.access(os.environ["PINBENCH_DATA"], os.W_OK) and not os.path.exists({outside!r})
    return int
"""
SETUP = "from setuptools import *\nsetup(name='answer', version='1', ext_modules=[Extension('answer', ['answer.c'])])\n"
EXTENSION = """#include <Python.h>
static PyObject *get(PyObject *self, PyObject *none) { return PyLong_FromLong(42); }
static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer", NULL, -1, methods};
PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
"""


@pytest.fixture(params=["docker", *(pytest.param(name, marks=pytest.mark.matrix) for name in ("podman", "apptainer"))])
def container(request):
    """The options that choose it. PINBENCH_TEST_SIF names Apptainer's base image."""
    if request.param == "docker":
        request.getfixturevalue("engine")
    elif not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    sif = os.environ.get("PINBENCH_TEST_SIF") if request.param == "apptainer" else None
    return "--runtime", request.param, *(("--base-image", sif) if sif else ())


def test_a_worker_is_pinned_and_has_a_name_but_no_network_and_none_of_the_users_files(container, tmp_path):
    (data := tmp_path / "a,b:c").mkdir(0o777)
    (outside := tmp_path / "private.txt").touch()
    Path("b.py").write_text(CONFINED.replace("{outside!r}", f"bytes.fromhex({bytes(outside).hex()!r})"))
    run = document("run", SIX, "-w", "b.py", "--data", data, "--threads", 1, *container, *ONE_PROCESS)

    assert run["runtime"]["kind"] == container[1].replace("podman", "docker")
    assert run["runtime"]["base_image"]


@pytest.mark.matrix
def test_a_project_is_compiled_and_measured(container, tmp_path):
    history = History(tmp_path / "project")
    # Another source for each, or all but the first would find the wheel in the cache.
    history.commit("first", {"setup.py": SETUP, "answer.c": f"// {container[1]} {uuid.uuid4()}\n{EXTENSION}"})
    Path("b.py").write_text(
        "import answer\ndef bench_answer():\n    assert answer.get() == 42\n    return answer.get\n"
    )
    run = document("run", "project@HEAD --python 3.11", "--repo", history.path, "-w", "b.py", *container, *ONE_PROCESS)

    assert run["cases"][0]["status"] == "ok"
    assert run["build"]["recipe"]["wheel"]["file"].endswith(f"linux_{os.uname().machine}.whl")


@pytest.mark.matrix
def test_a_command_is_pinned_and_gives_its_status(container, tmp_path):
    tmp_path.chmod(0o755)
    script = 'grep -q "Cpus_allowed_list:.[0-9]*$" /proc/self/status && test "$A" = \'$(x), "y"\' && exit 42'
    pinbench("exec", f"A='$(x), \"y\"' {SIX} --threads 1", *container, "--", "sh", "-c", script, status=42)


@pytest.mark.skipif(os.getuid() != 0, reason="a mount namespace needs root")
def test_an_engine_that_cannot_see_the_work_folder_leads_to_a_local_run(engine, tmp_path):
    def with_private_tmp(*words):
        mounting = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$TMPDIR" && exec "$@"', "sh"]
        variables = os.environ | {"TMPDIR": str(private)}
        return subprocess.run([*mounting, *COMMAND, *words], env=variables, capture_output=True, text=True)

    (private := tmp_path / "tmp").mkdir()
    words = ("run", SIX, "--command", "true", "--json", *ONE_PROCESS)
    fallen_back, refused = with_private_tmp(*words), with_private_tmp(*words, "--runtime", "docker")

    assert json.loads(fallen_back.stdout)["runtime"]["kind"] == "local"
    assert "Runtime: local, because Docker answers, but it cannot see the work folder" in fallen_back.stderr
    assert (refused.returncode, "cannot see the work folder" in refused.stderr) == (3, True)
    assert "install Docker Engine or Podman" in " ".join(with_private_tmp("doctor").stdout.split())


def test_an_engine_on_another_kernel_is_named(engine, tmp_path, monkeypatch):
    class OtherKernel(type(tmp_path)):
        def read_text(self):
            return "another"

    base = DockerEnvironment(connect(), os.environ["PINBENCH_BASE_IMAGE"])
    assert engine_checks.why_unusable(base) is None
    monkeypatch.setattr(engine_checks, "_KERNEL", OtherKernel(engine_checks._KERNEL))
    assert "virtual machine" in engine_checks.why_unusable(base)


@pytest.mark.parametrize("name", ["podman", "apptainer"])
def test_a_runtime_that_is_not_installed_is_named(name):
    done = pinbench("build", SIX, "--runtime", name, status=3, variables={"PATH": "/nowhere"})
    assert f"{name.title()} is not on the PATH" in done.stderr
