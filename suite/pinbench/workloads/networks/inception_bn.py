"""Inception with batch normalisation. As in MXNet, the stem's pools have no padding."""

from typing import Literal

from pinbench.workloads.graphs.graph import Graph, Layer


def inception_bn() -> Graph:
    net = Graph(3, 224, 224)
    x = net.pool(_unit(net, net.input, 64, 7, 2), "max", 3, 2)
    x = net.pool(_unit(net, _unit(net, x, 64, 1), 192, 3), "max", 3, 2)
    x = _module(net, x, 64, (64, 64), (64, 96), "average", 32)
    x = _module(net, x, 64, (64, 96), (64, 96), "average", 64)
    x = _reduction(net, x, (128, 160), (64, 96))
    x = _module(net, x, 224, (64, 96), (96, 128), "average", 128)
    x = _module(net, x, 192, (96, 128), (96, 128), "average", 128)
    x = _module(net, x, 160, (128, 160), (128, 160), "average", 128)
    x = _module(net, x, 96, (128, 192), (160, 192), "average", 128)
    x = _reduction(net, x, (128, 192), (192, 256))
    x = _module(net, x, 352, (192, 320), (160, 224), "average", 128)
    x = _module(net, x, 352, (192, 320), (192, 224), "max", 128)
    net.softmax(net.dense(net.pool(x, "average", 7), 1000))
    return net


def _module(
    net: Graph,
    x: Layer,
    direct: int,
    single: tuple[int, int],
    double: tuple[int, int],
    pool: Literal["max", "average"],
    pooled: int,
) -> Layer:
    return net.concat(
        _unit(net, x, direct, 1),
        *_towers(net, x, single, double, stride=1),
        _unit(net, net.pool(x, pool, 3, 1, 1), pooled, 1),
    )


def _reduction(net: Graph, x: Layer, single: tuple[int, int], double: tuple[int, int]) -> Layer:
    return net.concat(*_towers(net, x, single, double, stride=2), net.pool(x, "max", 3, 2, 1))


def _towers(net: Graph, x: Layer, single: tuple[int, int], double: tuple[int, int], stride: int) -> tuple[Layer, Layer]:
    """The branches with one 3×3 and with two. Each pair is the filters of the 1×1, then of the 3×3."""
    first = _unit(net, _unit(net, x, single[0], 1), single[1], 3, stride)
    second = _unit(net, _unit(net, x, double[0], 1), double[1], 3)
    return first, _unit(net, second, double[1], 3, stride)


def _unit(net: Graph, x: Layer, filters: int, kernel: int, stride: int = 1) -> Layer:
    return net.relu(net.batch_norm(net.conv(x, filters, kernel, stride, kernel // 2), 1e-5))
