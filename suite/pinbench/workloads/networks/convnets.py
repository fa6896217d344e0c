"""The networks of convnet-benchmarks. They have no LRN, dropout or softmax."""

from collections.abc import Sequence

from pinbench.workloads.graphs.graph import Graph, Layer
from pinbench.workloads.networks.plain import vgg_features

# The filters of 1×1; 1×1 then 3×3; 1×1 then 5×5; pooling then 1×1. Each list is a stage.
_GOOGLENET = (
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
)


def alexnet_owt() -> Graph:
    net = Graph(3, 224, 224)
    x = net.pool(net.relu(net.conv(net.input, 64, 11, 4, 2)), "max", 3, 2)
    x = net.pool(_same(net, x, 192, 5), "max", 3, 2)
    for filters in (384, 256, 256):
        x = _same(net, x, filters, 3)
    return _with_head(net, net.pool(x, "max", 3, 2), (4096, 4096))


def overfeat() -> Graph:
    net = Graph(3, 231, 231)
    x = net.pool(net.relu(net.conv(net.input, 96, 11, 4)), "max", 2, 2)
    x = net.pool(net.relu(net.conv(x, 256, 5)), "max", 2, 2)
    for filters in (512, 1024, 1024):
        x = _same(net, x, filters, 3)
    return _with_head(net, net.pool(x, "max", 2, 2), (3072, 4096))


def vgg_a() -> Graph:
    net = Graph(3, 224, 224)
    return _with_head(net, vgg_features(net, (1, 1, 2, 2, 2)), (4096, 4096))


def googlenet() -> Graph:
    net = Graph(3, 224, 224)
    x = net.pool(net.relu(net.conv(net.input, 64, 7, 2, 3)), "max", 3, 2, 1)
    x = _same(net, _same(net, x, 64, 1), 192, 3)
    for stage in _GOOGLENET:
        x = net.pool(x, "max", 3, 2, 1)
        for alone, before_3, three, before_5, five, pooled in stage:
            x = net.concat(
                _same(net, x, alone, 1),
                _same(net, _same(net, x, before_3, 1), three, 3),
                _same(net, _same(net, x, before_5, 1), five, 5),
                _same(net, net.pool(x, "max", 3, 1, 1), pooled, 1),
            )
    net.relu(net.dense(net.pool(x, "average", 7), 1000))
    return net


def _same(net: Graph, x: Layer, filters: int, kernel: int) -> Layer:
    return net.relu(net.conv(x, filters, kernel, pad=kernel // 2))


def _with_head(net: Graph, x: Layer, hidden: Sequence[int]) -> Graph:
    for units in hidden:
        x = net.relu(net.dense(x, units))
    net.dense(x, 1000)
    return net
