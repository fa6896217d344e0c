"""Inception v3, with no auxiliary head."""

from typing import Literal

from pinbench.workloads.graphs.graph import Graph, Layer, Size

_ROW, _COLUMN = (1, 7), (7, 1)


def inception_v3() -> Graph:
    net = Graph(3, 299, 299)
    x = _unit(net, _unit(net, net.input, 32, 3, stride=2), 32, 3)
    x = net.pool(_tower(net, x, (64, 3)), "max", 3, 2)
    x = net.pool(_unit(net, _unit(net, x, 80, 1), 192, 3), "max", 3, 2)
    for pooled in (32, 64, 64):
        x = _module_35(net, x, pooled)
    x = _reduction(net, x, first=([], 384), second=([(64, 1), (96, 3)], 96))
    for width in (128, 160, 160, 192):
        x = _module_17(net, x, width)
    x = _reduction(net, x, first=([(192, 1)], 320), second=([(192, 1), (192, _ROW), (192, _COLUMN)], 192))
    x = _module_8(net, _module_8(net, x, "average"), "max")
    net.softmax(net.dense(net.pool(x, "average", 8), 1000))
    return net


def _module_35(net: Graph, x: Layer, pooled: int) -> Layer:
    return net.concat(
        _tower(net, x, (64, 1)),
        _tower(net, x, (48, 1), (64, 5)),
        _tower(net, x, (64, 1), (96, 3), (96, 3)),
        _tower(net, net.pool(x, "average", 3, 1, 1), (pooled, 1)),
    )


def _module_17(net: Graph, x: Layer, width: int) -> Layer:
    return net.concat(
        _tower(net, x, (192, 1)),
        _tower(net, x, (width, 1), (width, _ROW), (192, _COLUMN)),
        _tower(net, x, (width, 1), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW)),
        _tower(net, net.pool(x, "average", 3, 1, 1), (192, 1)),
    )


def _module_8(net: Graph, x: Layer, pool: Literal["max", "average"]) -> Layer:
    direct = _tower(net, x, (320, 1))
    forks = _tower(net, x, (384, 1)), _tower(net, x, (448, 1), (384, 3))
    split = [_tower(net, fork, (384, kernel)) for fork in forks for kernel in ((1, 3), (3, 1))]
    return net.concat(direct, *split, _tower(net, net.pool(x, pool, 3, 1, 1), (192, 1)))


def _reduction(
    net: Graph,
    x: Layer,
    first: tuple[list[tuple[int, Size]], int],
    second: tuple[list[tuple[int, Size]], int],
) -> Layer:
    """Each branch is a tower, and the filters of the strided 3×3 that ends it."""
    branches = [_unit(net, _tower(net, x, *tower), filters, 3, stride=2) for tower, filters in (first, second)]
    return net.concat(*branches, net.pool(x, "max", 3, 2))


def _tower(net: Graph, x: Layer, *units: tuple[int, Size]) -> Layer:
    """Units given as filters and kernel, padded to keep the size."""
    for filters, kernel in units:
        pad = kernel // 2 if isinstance(kernel, int) else (kernel[0] // 2, kernel[1] // 2)
        x = _unit(net, x, filters, kernel, pad=pad)
    return x


def _unit(net: Graph, x: Layer, filters: int, kernel: Size, stride: int = 1, pad: Size = 0) -> Layer:
    return net.relu(net.batch_norm(net.conv(x, filters, kernel, stride, pad, bias=False), 1e-3, fixed_scale=True))
