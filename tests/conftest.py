import os
import shutil
import socket
import subprocess
import tempfile

import hypothesis
import psutil
import pytest

from pinbench.runtimes.engine import connect
from pinbench.system.errors import EngineError
from tests.conformance.support_table import SupportTable
from tests.support.cli import eventually
from tests.support.mini_mxnet import make_repository

pytest.register_assert_rewrite("tests.faults.attempt")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--targets", type=os.path.abspath, help="Check the conformance of this folder's targets alone.")
    parser.addoption("--interpreter", type=os.path.abspath, help="Run the GPU tests on this Python's frameworks.")
    parser.addoption("--device", choices=("gpu", "cpu"), default="gpu", help="cpu rehearses the GPU tests.")
    parser.addoption("--support-table", action="store_true", help="Write the table in docs/reference/frameworks.md.")


def pytest_configure(config):
    if config.getoption("support_table") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(SupportTable())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Files run side by side. Tests that use the engine run one after another, since some remove images."""
    for item in items:
        uses_engine = "engine" in item.fixturenames or "docker" in item.name
        if uses_engine:
            item.add_marker(pytest.mark.integration)
        item.add_marker(pytest.mark.xdist_group("engine" if uses_engine else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """A process's tests share a cache, which starts empty unless PINBENCH_CACHE names one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PINBENCH_CACHE", os.environ.get("PINBENCH_CACHE") or str(tmp_path_factory.mktemp("cache")))
        # No test needs a quiet machine, so the test processes do not wait for each other.
        patch.setenv("PINBENCH_LOCK", str(tmp_path_factory.mktemp("lock") / "lock"))
        # Workers run in a folder under this one, which tells them from those of other commands.
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setattr(tempfile, "tempdir", None)
        # No test reaches a real repository.
        patch.setenv("GIT_CONFIG_COUNT", "1")
        patch.setenv("GIT_CONFIG_KEY_0", "url./nonexistent/.insteadOf")
        patch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
        for name in ("COLUMNS", "PINBENCH_RUNTIME", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def engine():
    try:
        return connect().client
    except EngineError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session", params=["local", "docker"])
def runtime(request):
    if request.param == "docker":
        request.getfixturevalue("engine")
    return request.param


@pytest.fixture(scope="session")
def mini_mxnet(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("mini_mxnet"))


@pytest.fixture
def registry(tmp_path, engine):
    if not (shutil.which("docker-registry") or os.environ.get("CI")):
        pytest.skip("Debian's docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    storage = f"storage: {{filesystem: {{rootdirectory: {tmp_path}/registry}}}}"
    (tmp_path / "registry.yml").write_text(f"version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:{address[1]}'}}")
    with subprocess.Popen(
        ["docker-registry", "serve", "registry.yml"], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as server:
        try:
            assert eventually(lambda: psutil.Process(server.pid).net_connections())
            yield f"127.0.0.1:{address[1]}/team"
        finally:
            server.terminate()
