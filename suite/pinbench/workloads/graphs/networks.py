"""The built-in networks, each as a layer graph.

AlexNet and VGG are as MXNet's benchmark_score.py defines them. AlexNet-OWT, OverFeat, VGG-A and GoogLeNet are those of
convnet-benchmarks, and have no LRN, dropout or softmax. Those from fcn5 to the language model are dlbench's, as its
MXNet scripts define them.
"""

from collections.abc import Sequence
from typing import Literal

from pinbench.workloads.graphs import Cell, Graph, Layer, Shape, Size

_RESNET_EPSILON, _DLBENCH_EPSILON = 2e-5, 1e-3
_ROW, _COLUMN = (1, 7), (7, 1)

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


def alexnet() -> Graph:
    net = Graph(3, 224, 224)
    x = net.input
    for filters, kernel, stride, pad in ((96, 11, 4, 0), (256, 5, 1, 2)):
        x = net.relu(net.conv(x, filters, kernel, stride, pad))
        x = net.pool(net.lrn(x, size=5, alpha=1e-4, beta=0.75, k=2), "max", 3, 2)
    for filters in (384, 384, 256):
        x = _padded_conv_relu(net, x, filters, 3)
    return _with_dropout_head(net, net.pool(x, "max", 3, 2))


def vgg(convs_per_stage: tuple[int, ...]) -> Graph:
    net = Graph(3, 224, 224)
    return _with_dropout_head(net, _vgg_features(net, convs_per_stage))


def _vgg_features(net: Graph, convs_per_stage: tuple[int, ...]) -> Layer:
    x = net.input
    for filters, convs in zip((64, 128, 256, 512, 512), convs_per_stage, strict=True):
        for _ in range(convs):
            x = _padded_conv_relu(net, x, filters, 3)
        x = net.pool(x, "max", 2, 2)
    return x


def _with_dropout_head(net: Graph, x: Layer) -> Graph:
    for _ in range(2):
        x = net.dropout(net.relu(net.dense(x, 4096)), 0.5)
    net.softmax(net.dense(x, 1000))
    return net


def resnet(units_per_stage: tuple[int, ...]) -> Graph:
    """Pre-activation (v2), with bottleneck units."""
    net = Graph(3, 224, 224)
    x = net.batch_norm(net.input, _RESNET_EPSILON, fixed_scale=True)
    x = net.pool(_norm_relu(net, net.conv(x, 64, 7, 2, 3, bias=False)), "max", 3, 2, 1)
    for stage, units in enumerate(units_per_stage):
        for unit in range(units):
            x = _bottleneck(net, x, width=256 << stage, stride=2 if stage and not unit else 1)
    net.softmax(net.dense(net.global_average(_norm_relu(net, x)), 1000))
    return net


def _bottleneck(net: Graph, x: Layer, width: int, stride: int) -> Layer:
    activated = _norm_relu(net, x)
    y = _norm_relu(net, net.conv(activated, width // 4, 1, bias=False))
    y = _norm_relu(net, net.conv(y, width // 4, 3, stride, 1, bias=False))
    y = net.conv(y, width, 1, bias=False)
    return net.add(y, x if x.shape == y.shape else net.conv(activated, width, 1, stride, bias=False))


def _norm_relu(net: Graph, x: Layer) -> Layer:
    return net.relu(net.batch_norm(x, _RESNET_EPSILON))


def inception_bn() -> Graph:
    """As in MXNet, the stem's pools have no padding."""
    net = Graph(3, 224, 224)
    x = net.pool(_bn_unit(net, net.input, 64, 7, 2), "max", 3, 2)
    x = net.pool(_bn_unit(net, _bn_unit(net, x, 64, 1), 192, 3), "max", 3, 2)
    x = _bn_module(net, x, 64, (64, 64), (64, 96), "average", 32)
    x = _bn_module(net, x, 64, (64, 96), (64, 96), "average", 64)
    x = _bn_reduction(net, x, (128, 160), (64, 96))
    x = _bn_module(net, x, 224, (64, 96), (96, 128), "average", 128)
    x = _bn_module(net, x, 192, (96, 128), (96, 128), "average", 128)
    x = _bn_module(net, x, 160, (128, 160), (128, 160), "average", 128)
    x = _bn_module(net, x, 96, (128, 192), (160, 192), "average", 128)
    x = _bn_reduction(net, x, (128, 192), (192, 256))
    x = _bn_module(net, x, 352, (192, 320), (160, 224), "average", 128)
    x = _bn_module(net, x, 352, (192, 320), (192, 224), "max", 128)
    net.softmax(net.dense(net.pool(x, "average", 7), 1000))
    return net


def _bn_module(
    net: Graph,
    x: Layer,
    direct: int,
    single: tuple[int, int],
    double: tuple[int, int],
    pool: Literal["max", "average"],
    pooled: int,
) -> Layer:
    return net.concat(
        _bn_unit(net, x, direct, 1),
        *_bn_towers(net, x, single, double, stride=1),
        _bn_unit(net, net.pool(x, pool, 3, 1, 1), pooled, 1),
    )


def _bn_reduction(net: Graph, x: Layer, single: tuple[int, int], double: tuple[int, int]) -> Layer:
    return net.concat(*_bn_towers(net, x, single, double, stride=2), net.pool(x, "max", 3, 2, 1))


def _bn_towers(
    net: Graph, x: Layer, single: tuple[int, int], double: tuple[int, int], stride: int
) -> tuple[Layer, Layer]:
    """The branches with one 3×3 and with two. Each pair is the filters of the 1×1, then of the 3×3."""
    first = _bn_unit(net, _bn_unit(net, x, single[0], 1), single[1], 3, stride)
    second = _bn_unit(net, _bn_unit(net, x, double[0], 1), double[1], 3)
    return first, _bn_unit(net, second, double[1], 3, stride)


def _bn_unit(net: Graph, x: Layer, filters: int, kernel: int, stride: int = 1) -> Layer:
    return net.relu(net.batch_norm(net.conv(x, filters, kernel, stride, kernel // 2), 1e-5))


def inception_v3() -> Graph:
    """With no auxiliary head."""
    net = Graph(3, 299, 299)
    x = _v3_unit(net, _v3_unit(net, net.input, 32, 3, stride=2), 32, 3)
    x = net.pool(_tower(net, x, (64, 3)), "max", 3, 2)
    x = net.pool(_v3_unit(net, _v3_unit(net, x, 80, 1), 192, 3), "max", 3, 2)
    for pooled in (32, 64, 64):
        x = _module_35(net, x, pooled)
    x = _v3_reduction(net, x, first=([], 384), second=([(64, 1), (96, 3)], 96))
    for width in (128, 160, 160, 192):
        x = _module_17(net, x, width)
    x = _v3_reduction(net, x, first=([(192, 1)], 320), second=([(192, 1), (192, _ROW), (192, _COLUMN)], 192))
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


def _v3_reduction(
    net: Graph,
    x: Layer,
    first: tuple[list[tuple[int, Size]], int],
    second: tuple[list[tuple[int, Size]], int],
) -> Layer:
    """Each branch is a tower, and the filters of the strided 3×3 that ends it."""
    branches = [_v3_unit(net, _tower(net, x, *tower), filters, 3, stride=2) for tower, filters in (first, second)]
    return net.concat(*branches, net.pool(x, "max", 3, 2))


def _tower(net: Graph, x: Layer, *units: tuple[int, Size]) -> Layer:
    """Units given as filters and kernel, padded to keep the size."""
    for filters, kernel in units:
        pad = kernel // 2 if isinstance(kernel, int) else (kernel[0] // 2, kernel[1] // 2)
        x = _v3_unit(net, x, filters, kernel, pad=pad)
    return x


def _v3_unit(net: Graph, x: Layer, filters: int, kernel: Size, stride: int = 1, pad: Size = 0) -> Layer:
    return net.relu(net.batch_norm(net.conv(x, filters, kernel, stride, pad, bias=False), 1e-3, fixed_scale=True))


def alexnet_owt() -> Graph:
    net = Graph(3, 224, 224)
    x = net.pool(net.relu(net.conv(net.input, 64, 11, 4, 2)), "max", 3, 2)
    x = net.pool(_padded_conv_relu(net, x, 192, 5), "max", 3, 2)
    for filters in (384, 256, 256):
        x = _padded_conv_relu(net, x, filters, 3)
    return _with_plain_head(net, net.pool(x, "max", 3, 2), (4096, 4096))


def overfeat() -> Graph:
    net = Graph(3, 231, 231)
    x = net.pool(net.relu(net.conv(net.input, 96, 11, 4)), "max", 2, 2)
    x = net.pool(net.relu(net.conv(x, 256, 5)), "max", 2, 2)
    for filters in (512, 1024, 1024):
        x = _padded_conv_relu(net, x, filters, 3)
    return _with_plain_head(net, net.pool(x, "max", 2, 2), (3072, 4096))


def vgg_a() -> Graph:
    net = Graph(3, 224, 224)
    return _with_plain_head(net, _vgg_features(net, (1, 1, 2, 2, 2)), (4096, 4096))


def googlenet() -> Graph:
    net = Graph(3, 224, 224)
    x = net.pool(net.relu(net.conv(net.input, 64, 7, 2, 3)), "max", 3, 2, 1)
    x = _padded_conv_relu(net, _padded_conv_relu(net, x, 64, 1), 192, 3)
    for stage in _GOOGLENET:
        x = net.pool(x, "max", 3, 2, 1)
        for alone, before_3, three, before_5, five, pooled in stage:
            x = net.concat(
                _padded_conv_relu(net, x, alone, 1),
                _padded_conv_relu(net, _padded_conv_relu(net, x, before_3, 1), three, 3),
                _padded_conv_relu(net, _padded_conv_relu(net, x, before_5, 1), five, 5),
                _padded_conv_relu(net, net.pool(x, "max", 3, 1, 1), pooled, 1),
            )
    net.relu(net.dense(net.pool(x, "average", 7), 1000))
    return net


def _padded_conv_relu(net: Graph, x: Layer, filters: int, kernel: int) -> Layer:
    return net.relu(net.conv(x, filters, kernel, pad=kernel // 2))


def _with_plain_head(net: Graph, x: Layer, hidden: Sequence[int]) -> Graph:
    for units in hidden:
        x = net.relu(net.dense(x, units))
    net.dense(x, 1000)
    return net


def fcn5() -> Graph:
    net = Graph(784)
    x = net.input
    for units in (2048, 4096, 1024):
        x = net.elementwise(net.dense(x, units), "sigmoid")
    net.softmax(net.dense(x, 10))
    return net


def cifar_alexnet() -> Graph:
    net = Graph(3, 32, 32)
    x = net.relu(net.pool(net.conv(net.input, 32, 5, pad=2), "max", 3, 2))
    x = net.pool(net.relu(net.conv(x, 32, 5, pad=2)), "max", 3, 2)
    x = net.pool(net.relu(net.conv(x, 64, 5, pad=2)), "average", 3, 2)
    net.softmax(net.dense(x, 10))
    return net


def resnet_56() -> Graph:
    net = Graph(3, 32, 32)
    x = net.relu(_normalised_conv(net, net.batch_norm(net.input, _DLBENCH_EPSILON), 16))
    for filters in (16,) * 9 + (32,) * 9 + (64,) * 9:
        is_wider = filters > x.shape[0]
        y = _normalised_conv(net, net.relu(_normalised_conv(net, x, filters, 2 if is_wider else 1)), filters)
        x = net.add(y, net.zero_channels(net.pool(x, "average", 2, 2)) if is_wider else x)
    net.softmax(net.dense(net.pool(x, "average", 8), 10))
    return net


def language_model() -> Graph:
    net = Graph(32, vocabulary=10_000)
    x = net.embedding(net.input, 256)
    for _ in range(2):
        x = net.recurrent(x, "lstm", 256)
    net.softmax(net.project(x, 10_000))
    return net


def _normalised_conv(net: Graph, x: Layer, filters: int, stride: int = 1) -> Layer:
    return net.batch_norm(net.conv(x, filters, 3, stride, 1), _DLBENCH_EPSILON)


def convolution(shape: Shape, filters: int, kernel: Size, stride: int = 1, pad: int = 0, bias: bool = True) -> Graph:
    net = Graph(*shape)
    net.conv(net.input, filters, kernel, stride, pad, bias=bias)
    return net


def batch_norm(shape: Shape) -> Graph:
    net = Graph(*shape)
    net.batch_norm(net.input, 2e-5)
    return net


def gemm(m: int, k: int, transposed: bool) -> Graph:
    """A column-major A(M, K) × B(K, N) is this product in rows, with N as the batch."""
    net = Graph(k)
    net.matmul(net.input, m, transposed=transposed)
    return net


def recurrent(cell: Cell, hidden: int, steps: int) -> Graph:
    net = Graph(steps, hidden)
    net.recurrent(net.input, cell, hidden)
    return net


def encoder_block(steps: int = 128, features: int = 768, heads: int = 12) -> Graph:
    net = Graph(steps, features)
    queries, keys, values = (net.project(net.input, features) for _ in range(3))
    attended = net.project(net.attention(queries, keys, values, heads), features)
    x = net.layer_norm(net.add(net.input, attended))
    net.layer_norm(net.add(x, net.project(net.relu(net.project(x, 4 * features)), features)))
    return net
