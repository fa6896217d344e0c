"""The suite of single operators. The first shape of each is its small size."""

from collections.abc import Callable

from pinbench.workloads.graphs.graph import Graph, Layer
from pinbench.workloads.graphs.workloads import Operator

_IMAGES = ((1, 32, 56, 56), (32, 64, 56, 56), (32, 512, 7, 7))
_ROWS = ((64, 1024), (1, 1024), (4096, 4096))
_BUFFERS = ((1, 32, 64, 256), (8, 64, 56, 56))
_SLICES = 8


def _blocked(net: Graph, x: Layer) -> Layer:
    """The cheapest layer whose output MKL-DNN keeps in its blocked layout."""
    return net.conv(x, x.shape[0], 1, bias=False)


def _blocked_slices(net: Graph, x: Layer) -> None:
    """Narrow ones, as from a circular buffer. They are joined so that all are checked."""
    blocked, width = _blocked(net, x), x.shape[-1] // (4 * _SLICES)
    net.concat(*(net.slice(blocked, part * width, (part + 1) * width) for part in range(_SLICES)))


_ON_IMAGES: dict[str, Callable[[Graph, Layer], object]] = {
    "blocked-conv": lambda net, x: net.conv(_blocked(net, x), x.shape[0], 3, pad=1),
    "blocked-concat": lambda net, x: net.concat(*[_blocked(net, x)] * 4),
    "depthwise-conv": lambda net, x: net.conv(x, x.shape[0], 3, pad=1, groups=x.shape[0]),
    "max-pool": lambda net, x: net.pool(x, "max", 3, 2, 1),
    "average-pool": lambda net, x: net.pool(x, "average", 3, 2, 1),
    "global-average": Graph.global_average,
    "batch-norm": lambda net, x: net.batch_norm(x, 2e-5),
    "relu": Graph.relu,
    "sigmoid": lambda net, x: net.elementwise(x, "sigmoid"),
    "tanh": lambda net, x: net.elementwise(x, "tanh"),
    "exp": lambda net, x: net.elementwise(x, "exp"),
    "clip": lambda net, x: net.clip(x, -0.5, 0.5),
    "add": lambda net, x: net.add(x, net.second_input(*x.shape)),
    "broadcast-multiply": lambda net, x: net.multiply(x, net.second_input(x.shape[0], 1, 1)),
    "sum": Graph.total,
    "transpose": Graph.channels_last,
    "slice": lambda net, x: net.slice(x, 0, x.shape[-1] // 2),
    "concat": lambda net, x: net.concat(x, net.second_input(*x.shape)),
    "upsample": Graph.upsample,
}
_ON_ROWS: dict[str, Callable[[Graph, Layer], object]] = {
    "dense": lambda net, x: net.dense(x, x.shape[0]),
    "softmax": Graph.softmax,
    "layer-norm": Graph.layer_norm,
}
OPERATORS = [
    Operator("operators/blocked-slice", _blocked_slices, _BUFFERS),
    *(Operator(f"operators/{name}", add_layers, _IMAGES) for name, add_layers in _ON_IMAGES.items()),
    *(Operator(f"operators/{name}", add_layers, _ROWS) for name, add_layers in _ON_ROWS.items()),
]
