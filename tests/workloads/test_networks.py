import dataclasses

import numpy as np
import pytest

from pinbench.workloads import Task
from pinbench.workloads.built_in import TOLERANCES
from pinbench.workloads.catalog import NETWORKS, built_in
from pinbench.workloads.graphs import Graph
from pinbench.workloads.graphs.reference import apply, evaluate
from pinbench.workloads.graphs.tensors import seeded_weights, two_samples
from pinbench_worker.arrays.reference import output_error

TOLERANCE = TOLERANCES["output"]["float32"]
SIZES = {
    "inference/alexnet": (5, 50_844_008, 1_009_945_728),
    "inference/vgg-11": (8, 132_863_336, 7_609_090_048),
    "inference/vgg-16": (13, 138_357_544, 15_470_264_320),
    "inference/inception-bn": (69, 11_295_240, 1_987_204_096),
    "inference/inception-v3": (94, 23_834_568, 5_713_216_096),
    "inference/resnet-50": (53, 25_549_486, 4_089_184_256),
    "inference/resnet-152": (155, 60_185_262, 11_513_626_624),
    "convnets/alexnet-owt": (5, 61_100_840, 714_188_480),
    "convnets/overfeat": (5, 145_920_872, 2_801_403_904),
    "convnets/vgg-a": (8, 132_863_336, 7_609_090_048),
    "convnets/googlenet": (57, 6_998_552, 1_582_671_872),
    "training/fcn5": (0, 14_205_962, 14_198_784),
    "training/alexnet-cifar": (3, 85_098, 10_732_160),
    "training/resnet-56": (55, 855_056, 125_485_696),
    "training/lstm": (0, 6_180_624, 32 * 3_608_576),
    "training/resnet-50": (53, 25_549_486, 4_089_184_256),
}


def logit_error(found, expected):
    return output_error(np.array([found]), np.array([expected]), np.array([0]), are_probabilities=True)


@pytest.mark.parametrize("name", SIZES)
def test_convolutions_parameters_and_macs(name):
    graph = built_in(name)[0].graph
    assert (graph.layer_counts.get("conv", 0), graph.parameters, graph.macs) == SIZES[name]


def test_the_macs_of_the_single_layers():
    macs = [workload.graph.macs for workload in built_in("layers/l?")]
    assert macs == [485_223_552, 2_080_899_072, 764_411_904, 80_281_600, 160_579_584]


def test_a_backward_pass_counts_the_first_input_gradient_only_where_it_is_computed():
    (layer,), (network,) = built_in("layers/l4"), built_in("convnets/alexnet-owt")
    assert layer.flops({"phase": "backward"}, 3) == 3 * 4 * 80_281_600
    assert network.flops({"phase": "total"}, 1) == 2 * (3 * 714_188_480 - 64 * 3 * 11 * 11 * 55 * 55)


def test_a_fingerprint_follows_the_work_and_not_the_suite():
    def fingerprint(name, batch):
        return Task(built_in(name)[0], {"batch": batch}).fingerprint

    assert fingerprint("quick/alexnet", 1) == fingerprint("inference/alexnet", 1)
    assert fingerprint("inference/vgg-11", 1) != fingerprint("inference/vgg-16", 1)
    assert fingerprint("inference/vgg-11", 1) != fingerprint("inference/vgg-11", 2)


def test_the_reference_on_numbers_worked_out_on_paper():
    net = Graph(1, 3, 3)
    x = np.arange(9, dtype="f4").reshape(1, 1, 3, 3)
    kernel = {"weight": np.array([[[[1, 0], [0, -2]]]], "f4"), "bias": np.array([1], "f4")}

    assert apply(net.conv(net.input, 1, 2), [x], kernel).ravel().tolist() == [-7, -8, -10, -11]
    assert apply(net.pool(net.input, "max", 2, 2, 1), [-x], {}).ravel().tolist() == [0, -1, -3, -4]
    assert apply(net.pool(net.input, "average", 2, 2, 1), [x], {}).ravel().tolist() == [0, 0.75, 2.25, 6]


@pytest.fixture(scope="module")
def resnet():
    layers, weights, sizes = NETWORKS["resnet-50"]().layers, {}, []

    def remember(layer, x):
        sizes.append(np.sqrt(np.mean(x**2)))
        return weights.setdefault(layer.name, seeded_weights(layer, x))

    samples = {layers[0].name: two_samples(layers[0])}
    return layers, weights, samples, evaluate(layers, samples, remember), sizes


def test_activations_stay_near_one_and_the_samples_differ(resnet):
    *_, expected, sizes = resnet
    assert 0.3 < min(sizes) < max(sizes) < 4
    assert logit_error(expected[0], expected[1]) > 1000 * TOLERANCE


@pytest.mark.parametrize("op", ["relu", "batch_norm", "add"])
@pytest.mark.parametrize("position", [0, 8, -1])
def test_a_dropped_layer_is_far_beyond_the_tolerance(resnet, op, position):
    layers, weights, samples, expected, _ = resnet
    dropped = [layer for layer in layers if layer.op == op][position]
    nothing = {"op": "dropout", "inputs": dropped.inputs[:1], "weights": {}, "attributes": {"rate": 0}}
    changed = [dataclasses.replace(layer, **nothing) if layer is dropped else layer for layer in layers]

    output = evaluate(changed, samples, lambda layer, _: weights[layer.name])

    assert logit_error(output, expected) > 10 * TOLERANCE


@pytest.mark.parametrize("output", [[np.nan, 0.5], [0, 1], [-1, 2], [0.5]])
def test_what_is_no_set_of_probabilities_is_infinitely_wrong(output):
    assert logit_error(output, [0.25, 0.75]) == np.inf
