import dataclasses
import json
import os

import pytest

from pinbench.build.layers import Stack
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import BuildError
from tests.support.cli import containers, pinbench
from tests.support.supervisors import SMALL_NETWORK, resolved_from, supervisor, task


def test_exec_passes_input_output_variables_and_the_status(runtime, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "script.py").write_text(
        "import json, os, sys, mxnet\n"
        "print(json.dumps([mxnet.__version__, sys.stdin.read(), sys.argv[1], os.getenv('A'), os.getenv('B')]))\n"
        "print('to stderr', file=sys.stderr)\n"
        "sys.exit(42)\n"
    )
    command = ("python", "script.py", "$HOME; -x")
    done = pinbench(
        "exec", "A=1 mxnet@1.5.0", "--runtime", runtime, "--", *command, stdin="in", status=42, variables={"B": "2"}
    )
    assert json.loads(done.stdout) == ["1.5.0", "in", "$HOME; -x", "1", None]
    assert "to stderr" in done.stderr


def test_a_measuring_container_is_confined_and_then_gone(engine):
    with supervisor("mxnet --threads 1", "docker", [task(SMALL_NETWORK)]) as bench:
        (container,) = containers(engine)

        def inside(script):
            return container.exec_run(["sh", "-c", script]).output.decode().strip()

        assert inside("id -u") == str(os.getuid() or 65534)
        assert inside("tail -n +2 /proc/net/route") == ""
        assert container.attrs["HostConfig"]["NetworkMode"] == "none"
        assert inside("nproc") == str(len(bench.settings.cpus))
        (weights,) = task(SMALL_NETWORK).mounts()
        assert "Read-only" in inside(f"touch {weights}/x")
    assert not containers(engine)


@pytest.mark.matrix
def test_a_failed_image_build_shows_the_cause_and_the_log(engine):
    resolved, runtime = resolved_from("mxnet"), Runtime("docker")
    stack = Stack.of(Builder(runtime, []).build(resolved).recipe)
    dockerfile = "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\nRUN echo no compiler here && false\n"
    with pytest.raises(BuildError, match=r"(?s)no compiler here.*The whole log is /"):
        runtime.install(dataclasses.replace(stack, digest="0" * 64, dockerfile=dockerfile))
    assert not any("no compiler here" in each["Command"] for each in engine.api.containers(all=True))
