"""For each suite, cases of its kinds of layers and phases that are small enough for any framework."""

from functools import partial

from pinbench.workloads.catalog import built_in
from pinbench.workloads.graphs import Graph, transformers
from pinbench.workloads.graphs import networks as single
from pinbench.workloads.graphs.transformers import Decoder, Transformer, Widths
from pinbench.workloads.graphs.workloads import GraphWorkload, Training
from pinbench.workloads.loading import Loading
from tests.support.supervisors import task


def inference_layers():
    """With windows that are not square, and strides that leave a remainder."""
    net = Graph(3, 22, 27)
    x = net.batch_norm(net.input, 1e-3, fixed_scale=True)
    x = net.lrn(net.relu(net.conv(x, 16, 3, 2, 1)), size=5, alpha=0.5, beta=0.75, k=2)
    x = net.add(x, net.batch_norm(net.conv(x, 16, (1, 3), pad=(0, 1), bias=False), 2e-5))
    x = net.concat(net.pool(x, "max", 3, 2, 1), net.pool(x, "average", 3, 2, 1))
    x = net.relu(net.pool(net.pool(x, "average", 3, 1, 1), "max", 3, 2))
    net.softmax(net.dense(net.dropout(net.relu(net.dense(net.global_average(x), 12)), 0.5), 10))
    return net


def convnet_layers():
    """As in GoogLeNet, a pool reads a pool, whose equal maxima must not each get the gradient."""
    net = Graph(3, 32, 32)
    x = net.pool(net.relu(net.conv(net.input, 16, 7, 4, 2)), "max", 3, 2, 1)
    x = net.concat(net.relu(net.conv(x, 16, 3, pad=1)), net.relu(net.conv(net.pool(x, "max", 3, 1, 1), 8, 1)))
    net.relu(net.dense(net.pool(x, "average", 2), 12))
    return net


def classifier():
    net = Graph(3, 12, 12)
    x = net.relu(net.batch_norm(net.conv(net.batch_norm(net.input, 2e-5, fixed_scale=True), 8, 3, pad=1), 1e-3))
    x = net.add(net.conv(x, 16, 3, 2, 1), net.zero_channels(net.pool(x, "average", 2, 2)))
    x = net.global_average(net.pool(x, "max", 3, 2))
    net.softmax(net.dense(net.elementwise(net.dense(x, 12), "sigmoid"), 10))
    return net


def language_model():
    net = Graph(4, vocabulary=11)
    net.softmax(net.project(net.recurrent(net.embedding(net.input, 8), "lstm", 8), 11))
    return net


def thumbnail():
    net = Graph(3, 224, 224)
    net.softmax(net.dense(net.relu(net.conv(net.input, 8, 16, 16)), 256))
    return net


def passes(name, make_graph, phases, input_gradient=True):
    workload = GraphWorkload(name, make_graph, {"batch": [3], "phase": phases}, None, input_gradient=input_gradient)
    return [task(workload, phase=phase) for phase in phases]


def operator(workload, phase):
    axes = len(workload.defaults["shape"][0])
    return task(workload, shape=[3, 8, 6, 64] if axes == 4 else [3, 16], phase=phase)


INFERENCE = GraphWorkload("inference", inference_layers, {"batch": [1]}, None)
CLASSIFIER = Training("classifier", classifier, 4, 4)
LANGUAGE_MODEL = Training("language-model", language_model, 3, 3, clip=5)
FEEDING = Loading("feeding", {"batch": [4], "epoch_size": [6], "workers": [1]}, {}, Training("fed", thumbnail, 4, 4))
NARROW = Widths(features=64, heads=4, inner=24, vocabulary=50, shared_heads=2)
DECODER = Decoder(
    "decoder", partial(transformers.decoder, widths=NARROW), {"batch": [3], "tokens": [5], "layers": [2]}, None
)
PHASES = ["forward", "backward", "total"]
PROBES = {
    "inference": [task(INFERENCE, batch=1), task(INFERENCE, batch=3)],
    "convnets": passes("convnet", convnet_layers, PHASES, input_gradient=False),
    "layers": [
        *passes("convolution", partial(single.convolution, (8, 9, 9), 16, 3), PHASES),
        *passes("batch-norm", partial(single.batch_norm, (8, 5, 5)), PHASES),
    ],
    "training": [task(CLASSIFIER, epoch_size=6), task(LANGUAGE_MODEL)],
    "sequence": [
        *passes("gemm", partial(single.gemm, 12, 20, False), ["inference"]),
        *passes("gemm-t", partial(single.gemm, 12, 20, True), ["inference"]),
        *passes("speech", partial(single.convolution, (1, 12, 30), 8, (3, 6), 2, bias=False), ["total"]),
        *passes("video", partial(single.convolution, (16, 3, 4, 5), 16, 3, pad=1), ["total"]),
        *passes("rnn", partial(single.recurrent, "relu", 8, 3), ["total"]),
        *passes("lstm", partial(single.recurrent, "lstm", 8, 3), ["inference", "backward"]),
        *passes("gru", partial(single.recurrent, "gru", 8, 3), ["total"]),
        *passes("transformer", partial(single.encoder_block, 5, 8, 2), ["total"]),
    ],
    "transformers": [
        task(Transformer("attention", partial(transformers.attention, 5, NARROW), {"batch": [3]}, None)),
        task(Transformer("bert", partial(transformers.bert, 5, 2, NARROW), {"batch": [3]}, None)),
        task(Transformer("vit", partial(transformers.vit, 1, NARROW, 48), {"batch": [3]}, None)),
        task(DECODER, phase="prefill"),
        task(DECODER, phase="decode"),
    ],
    "sparse": [
        task(workload, shape=[9, 200, 4], density=0.1, storage=storage)
        for workload in built_in("sparse/csr*")
        for storage in ("sparse", "dense")
    ],
    "operators": [operator(workload, "total") for workload in built_in("operators/*")],
    "data": [task(built_in("data/loader")[0], batch=4, epoch_size=10), task(FEEDING)],
}
