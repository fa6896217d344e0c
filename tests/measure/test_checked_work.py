"""Real MXNet against the reference, and ways in which it could look fast by doing less."""

import dataclasses
import shutil

import pytest

from pinbench.build.targets import Target, find_target
from pinbench.measure.replicate import Sampler, measure_replicate
from pinbench.measure.workers import CaseError
from pinbench.workloads.catalog import built_in
from pinbench.workloads.graphs import Graph
from pinbench.workloads.graphs.networks import convolution
from pinbench.workloads.graphs.workloads import GraphWorkload, Training
from tests.support.supervisors import SMALL_NETWORK, every_layer, supervisor, task

SKIPS_WORK_WHEN_WARM = """
_honest, _calls = Bound.{0}, iter([True, True])
Bound.{0} = lambda self: next(_calls, False) and _honest(self)
"""
IGNORES_ITS_INPUT = """
_honest, _calls = Bound.feed, iter([True])
Bound.feed = lambda self, inputs: next(_calls, False) and _honest(self, inputs)
"""
STOPS_UPDATING = """
_honest, _calls = mx.mod.Module.update, iter([True] * {})
mx.mod.Module.update = lambda self: next(_calls, False) and _honest(self)
"""
LOSES_AN_ENTRY = """
_honest = NDArrays.csr
NDArrays.csr = lambda self, rows: _honest(self, rows._replace(values=[0, *rows.values[1:]]))
"""
RUNS_GLUONS_RESNET = """
def _gluon_forward(self):
    if not hasattr(self, "net"):
        self.net = mx.gluon.model_zoo.vision.resnet50_v1()
        self.net.initialize()
        self.net.hybridize()
    self._output = self.net(mx.nd.ones((1, 3, 224, 224)))
    self._spoilt = []
    mx.nd.waitall()
Bound.forward = _gluon_forward
"""


def image_layers():
    net = Graph(4, 8, 6)
    x = net.batch_norm(net.conv(net.input, 8, 3, pad=1, groups=2), 1e-3)
    x = net.zero_channels(net.upsample(net.pool(net.relu(x), "max", 2, 2)))
    x = net.multiply(net.elementwise(x, "tanh"), net.second_input(16, 1, 1))
    net.total(net.channels_last(net.slice(net.elementwise(net.clip(x, -0.5, 0.5), "exp"), 1, 4)))
    return net


def sequence_layers():
    net = Graph(5, vocabulary=11)
    x = net.embedding(net.input, 8)
    for cell in ("relu", "lstm", "gru"):
        x = net.recurrent(x, cell, 8)
    x = net.layer_norm(net.add(x, net.attention(net.project(x, 8), net.project(x, 8), x, heads=2)))
    net.softmax(net.project(net.elementwise(x, "sigmoid"), 11))
    return net


PASSES = GraphWorkload("passes", image_layers, {"batch": [3], "phase": ["backward"]}, None, input_gradient=True)
STEPS = Training("steps", sequence_layers, 3, 3)
SPARSE = task(built_in("sparse/csr-dense")[0], shape=[9, 200, 4], density=0.1)
LOADER = task(built_in("data/loader")[0], batch=4, epoch_size=10)


def adapter_with(folder, code, module="graph"):
    target = Target(shutil.copytree(find_target("mxnet").folder, folder / "mxnet"))
    with (target.adapter / f"{module}.py").open("a") as file:
        file.write(code)
    return target


def checked(tasks, target=None, setup="mxnet"):
    """Three iterations of each, all in one process."""
    with supervisor(f"{setup} --threads 1", "local", tasks, target) as bench, bench.worker(1) as worker:
        replicates = []
        for each in tasks:
            sampler = Sampler(worker, each)
            for _ in range(3):
                sampler.take(1)
            replicates.append(sampler.finish())
        return replicates


def test_mxnet_agrees_with_the_reference_on_every_kind_of_layer():
    tasks = [task(SMALL_NETWORK, batch=1), task(SMALL_NETWORK, batch=3), task(STEPS)]
    tasks.append(task(GraphWorkload("video", lambda: convolution((16, 3, 4, 5), 16, 3), {"batch": [3]}, None)))
    replicates = checked([*tasks, *(task(PASSES, phase=phase) for phase in ("forward", "backward", "total"))])
    assert max(replicate.output_error for replicate in replicates) < 1e-4
    assert [replicate.items for replicate in replicates] == [1] + [3] * 6


def test_a_normalised_network_is_checked_on_two_samples_and_timed_on_its_batch():
    case = task(built_in("training/resnet-56")[0], batch=5)
    assert (case.spec["checked_batch"], checked([case])[0].items) == (2, 5)


def test_every_sparse_product_agrees_in_either_storage():
    params = {"shape": [9, 200, 4], "density": 0.1}
    tasks = [task(each, storage=kind, **params) for each in built_in("sparse/csr*") for kind in ("sparse", "dense")]
    assert [(replicate.items, replicate.output_error < 1e-5) for replicate in checked(tasks)] == [(9, True)] * 6


def test_an_epoch_counts_what_went_through_with_its_short_last_batch():
    (rows,) = built_in("sparse/avazu*")
    tasks = [task(STEPS, epoch_size=7), LOADER, task(rows, epoch_size=130, outputs=1)]
    assert [replicate.items for replicate in checked(tasks)] == [7, 10, 130]


def test_a_loader_that_uses_fewer_workers_says_so():
    (replicate,) = checked([task(LOADER.workload, batch=4, epoch_size=4, workers=3)])
    assert replicate.warnings == ["MXNet used only 1 of the workers, for lack of CPUs."]


def test_two_contexts_train_on_a_batch_each_and_are_set_against_one():
    both = dataclasses.replace(task(STEPS), devices=("cpu:0", "cpu:1"))
    with supervisor("mxnet --device cpu:0,1", "local", [both]) as bench:
        replicate = measure_replicate(bench, both, seed=1)
    assert (replicate.items, replicate.output_error < 1e-4) == (6, True)
    assert replicate.one_device_throughput > 0


def test_a_number_type_is_checked_or_named_as_missing():
    (add,) = built_in("operators/add")
    assert 1e-5 < checked([task(add, dtype="float16")])[0].output_error < 0.01
    with pytest.raises(CaseError, match=r"MXNet 1\.9\.1 cannot run this graph in float16: ") as refusal:
        checked([task(SMALL_NETWORK, dtype="float16")])
    assert refusal.value.status == "unsupported"


@pytest.mark.matrix
def test_a_release_without_recurrent_kernels_says_so():
    with pytest.raises(CaseError, match=r"1\.2\.0 cannot run these recurrent layers.*only LSTM") as refusal:
        checked([task(STEPS)], setup="mxnet:mkldnn@1.2.0")
    assert refusal.value.status == "unsupported"


def test_a_wrong_padding_fails():
    class Unpadded(GraphWorkload):
        def spec(self, params, placement):
            spec = super().spec(params, placement)
            next(layer for layer in spec["layers"] if layer["op"] == "conv")["attributes"]["pad"] = (0, 0)
            return spec

    with pytest.raises(CaseError, match="Wrong output: it is off"):
        checked([task(Unpadded("unpadded", every_layer, {"batch": [2]}, None))])


CHEATS = {
    "an output left from warm-up": (
        task(SMALL_NETWORK, batch=2),
        "graph",
        SKIPS_WORK_WHEN_WARM.format("forward"),
        "Wrong output: it is missing",
    ),
    "a gradient left from warm-up": (
        task(PASSES),
        "graph",
        SKIPS_WORK_WHEN_WARM.format("backward"),
        "Wrong gradient: it is missing",
    ),
    "a batch of one that ignores its input": (task(SMALL_NETWORK), "graph", IGNORES_ITS_INPUT, "Wrong output"),
    "no update": (task(STEPS), "training", STOPS_UPDATING.format(2), "did not change the weights"),
    "a gradient that stops half way": (
        task(STEPS),
        "lowering",
        "_OPERATORS['attention'] = lambda *inputs, heads: mx.sym.BlockGrad(_attention(*inputs, heads=heads))",
        "Wrong gradient: it is off",
    ),
    "a sparse product with an entry lost": (
        SPARSE,
        "sparse",
        LOSES_AN_ENTRY,
        "Wrong output",
    ),
    "a loader that reads five times the epoch": (
        LOADER,
        "loader",
        "_honest = _packed\n_packed = lambda spec: _honest(dict(spec, epoch_size=50))",
        "gave 50 images, and not each of the 10 once",
    ),
}


@pytest.mark.parametrize("name", CHEATS)
def test_doing_other_work_gives_no_time(tmp_path, name):
    case, module, code, message = CHEATS[name]
    with pytest.raises(CaseError, match=message):
        checked([case], adapter_with(tmp_path, code, module))


@pytest.mark.matrix
def test_the_error_that_mxnet_1_2_0_swallows_fails_the_case(tmp_path):
    with pytest.raises(CaseError, match="MXNetError"):
        checked([task(SMALL_NETWORK, batch=2)], adapter_with(tmp_path, RUNS_GLUONS_RESNET), "mxnet:mkldnn@1.2.0")
