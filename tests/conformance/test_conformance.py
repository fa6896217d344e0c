"""What every target must do. `nox -s conformance`."""

import pytest

from pinbench.measure.settings import offered_modes
from pinbench.workloads.catalog import built_in
from pinbench.workloads.graphs.workloads import GraphWorkload
from tests.conformance.probes import PROBES
from tests.conformance.probing import conforms, opened
from tests.support.models import gguf_file, onnx_file, tasks_of
from tests.support.supervisors import resolved_from

ALL = [task for tasks in PROBES.values() for task in tasks]
NETWORKS = ("inference", "training")
REQUIRED = {
    "mxnet:mkldnn": tuple(PROBES.keys() - {"transformers"}),
    **dict.fromkeys(("pytorch:mkl", "tensorflow:onednn@2"), tuple(PROBES)),
    **dict.fromkeys(("pytorch", "tensorflow", "chainer", "cntk", "caffe", "theano", "tinygrad"), NETWORKS),
    "mxnet": ("inference",),
    "jax": (*NETWORKS, "convnets", "layers", "sequence", "transformers", "operators"),
    "onnxruntime": ("inference", "transformers", "files"),
    "llama-cpp": ("files",),
    "scipy": ("sparse",),
}


@pytest.mark.matrix
def test_a_build_is_right_wherever_it_runs(cpu_setup, runtime, record_property, tmp_path):
    files = tasks_of(onnx_file(tmp_path / "m.onnx"), gguf_file(tmp_path / "m.gguf"))
    with opened(cpu_setup, runtime, [*ALL, *files]) as (supervisor, build, tasks):
        ran = iter(conforms(supervisor, tasks))
        support = {suite: [next(ran) for _ in probes] for suite, probes in PROBES.items()}
        support["files"] = [any(ran)]
        if all(support["inference"]) and can_profile(cpu_setup):
            with supervisor.worker(0) as worker:
                operators = worker.orders.profile(spec=tasks[0].spec)
            assert sum(seconds for _, seconds in operators.values()) > 0

    assert any(map(any, support.values()))
    for suite in next((suites for name, suites in REQUIRED.items() if cpu_setup.startswith(name)), ()):
        assert all(support[suite]), suite
    assert [library.name for library in build.libraries if library.system] == ["libc"]
    cells = {suite: "yes" if all(each) else "part" if any(each) else "no" for suite, each in support.items()}
    del cells["files"]
    record_property("support", (cpu_setup.split()[0], runtime, cells))


def can_profile(setup):
    return (resolved_from(setup).target.adapter / "profile.py").exists() and not setup.startswith("mxnet:mklml")


@pytest.mark.matrix
def test_other_modes_and_two_devices_are_right_too(cpu_setup):
    modes = offered_modes(resolved_from(cpu_setup))
    others = [f"--set {name}={value}" for name, values in modes.items() for value in values[1:]]
    for options in (*others, "--device cpu:0,1"):
        with opened(f"{cpu_setup} {options}", "local", [PROBES[suite][0] for suite in NETWORKS]) as (
            supervisor,
            _,
            tasks,
        ):
            ran = conforms(supervisor, tasks)
        assert ran[1] or not cpu_setup.startswith(("mxnet:mkldnn", "pytorch", "tensorflow:onednn@2")), options


@pytest.mark.parametrize("suite", ["inference", "convnets", "layers", "training", "sequence", "transformers"])
def test_the_probes_have_each_kind_of_layer_that_their_suite_has(suite):
    def kinds(workloads):
        layers = (layer for each in workloads if isinstance(each, GraphWorkload) for layer in each.graph.layers)
        return {
            (layer.op, len(layer.shape), *(layer.attributes.get(name) for name in ("cell", "mode", "transposed")))
            for layer in layers
        }

    assert kinds(built_in(f"{suite}/*")) <= kinds(task.workload for task in PROBES[suite])
