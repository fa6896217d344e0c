"""A network as a list of layers: the one definition that every framework lowers.

Shapes leave out the batch, images are NCHW, sequences are (steps, features), and every output size rounds down.
"""

import collections
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

Shape = tuple[int, ...]
Size = int | Shape
Cell = Literal["relu", "lstm", "gru"]
GATES = {"relu": 1, "lstm": 4, "gru": 3}
RUNNING_STATISTICS = ("mean", "variance")


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    inputs: tuple[str, ...]
    shape: Shape
    attributes: dict[str, Any]
    weights: dict[str, Shape]
    macs: int
    """Multiply-adds for one sample, in convolutions and matrix products."""

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for role, shape in self.weights.items() if role not in RUNNING_STATISTICS)


class Graph:
    """Each method appends a layer and returns it. The last layer is the output."""

    def __init__(self, *input_shape: int, vocabulary: int | None = None) -> None:
        """With a vocabulary, the input holds the numbers of tokens."""
        self.layers: list[Layer] = []
        self.input = self._append("input", [], input_shape, vocabulary=vocabulary)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def layer_counts(self) -> dict[str, int]:
        return dict(collections.Counter(layer.op for layer in self.layers if layer.inputs))

    def to_json(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(layer) for layer in self.layers]

    def second_input(self, *shape: int) -> Layer:
        return self._append("input", [], shape, vocabulary=None)

    def conv(
        self,
        x: Layer,
        filters: int,
        kernel: Size,
        stride: Size = 1,
        pad: Size = 0,
        *,
        bias: bool = True,
        groups: int = 1,
    ) -> Layer:
        window = _window(x, kernel, stride, pad)
        weights = {"weight": (filters, x.shape[0] // groups, *window["kernel"])}
        if bias:
            weights["bias"] = (filters,)
        size = _output_size(x, window)
        macs = math.prod((*weights["weight"], *size))
        return self._append("conv", [x], (filters, *size), weights, macs, groups=groups, **window)

    def pool(self, x: Layer, mode: Literal["max", "average"], kernel: Size, stride: Size = 1, pad: Size = 0) -> Layer:
        """An average counts the padding as zeros."""
        window = _window(x, kernel, stride, pad)
        return self._append("pool", [x], (x.shape[0], *_output_size(x, window)), {}, 0, mode=mode, **window)

    def global_average(self, x: Layer) -> Layer:
        return self._append("global_average", [x], (x.shape[0], 1, 1))

    def dense(self, x: Layer, units: int) -> Layer:
        """Flattens its input in NCHW order."""
        weight = (units, math.prod(x.shape))
        return self._append("dense", [x], (units,), {"weight": weight, "bias": (units,)}, math.prod(weight))

    def project(self, x: Layer, units: int, *, bias: bool = True) -> Layer:
        """A dense layer at every step of a sequence."""
        weights: dict[str, Shape] = {"weight": (units, x.shape[-1])} | ({"bias": (units,)} if bias else {})
        return self._append("project", [x], (*x.shape[:-1], units), weights, units * math.prod(x.shape))

    def matmul(self, x: Layer, units: int, *, transposed: bool) -> Layer:
        """x @ weight, or x @ weight.T."""
        (size,) = x.shape
        weights: dict[str, Shape] = {"weight": (units, size) if transposed else (size, units)}
        return self._append("matmul", [x], (units,), weights, size * units, transposed=transposed)

    def embedding(self, tokens: Layer, size: int) -> Layer:
        return self._append(
            "embedding", [tokens], (*tokens.shape, size), {"table": (tokens.attributes["vocabulary"], size)}
        )

    def recurrent(self, x: Layer, cell: Cell, hidden: int) -> Layer:
        """From a zero state, with one bias a gate. The gates are i, f, g, o for an LSTM, and r, z, n for a GRU."""
        (steps, features), rows = x.shape, GATES[cell] * hidden
        weights = {"input_weight": (rows, features), "hidden_weight": (rows, hidden), "bias": (rows,)}
        return self._append("recurrent", [x], (steps, hidden), weights, steps * rows * (features + hidden), cell=cell)

    def attention(self, queries: Layer, keys: Layer, values: Layer, heads: int) -> Layer:
        """Scaled dot products, with no mask."""
        steps, features = queries.shape
        return self._append(
            "attention", [queries, keys, values], queries.shape, {}, 2 * steps**2 * features, heads=heads
        )

    def causal_attention(self, queries: Layer, keys: Layer, values: Layer, heads: int, theta: float) -> Layer:
        """Each step sees itself and those before. Queries and keys are rotated by their position, half against half.

        Narrower keys and values have fewer heads, each of which serves a run of the queries' heads.
        """
        steps, features = queries.shape
        attributes = {"heads": heads, "shared_heads": heads * keys.shape[1] // features, "theta": theta}
        macs = steps * (steps + 1) * features
        return self._append("causal_attention", [queries, keys, values], queries.shape, {}, macs, **attributes)

    def positions(self, x: Layer) -> Layer:
        """Adds a learnt vector to each step."""
        return self._append("positions", [x], x.shape, {"table": x.shape})

    def patch_sequence(self, x: Layer) -> Layer:
        """An image's pixels as steps, row by row, after one learnt step."""
        channels, pixels = x.shape[0], math.prod(x.shape[1:])
        return self._append("patch_sequence", [x], (1 + pixels, channels), {"table": (1, channels)})

    def first_step(self, x: Layer) -> Layer:
        return self._append("first_step", [x], x.shape[1:])

    def last_steps(self, x: Layer, count: int) -> Layer:
        return self._append("last_steps", [x], (count, *x.shape[1:]), count=count)

    def rms_norm(self, x: Layer, epsilon: float = 1e-5) -> Layer:
        return self._append("rms_norm", [x], x.shape, {"scale": x.shape[-1:]}, epsilon=epsilon)

    def layer_norm(self, x: Layer, epsilon: float = 1e-5) -> Layer:
        return self._append(
            "layer_norm", [x], x.shape, dict.fromkeys(("scale", "shift"), x.shape[-1:]), epsilon=epsilon
        )

    def batch_norm(self, x: Layer, epsilon: float, *, fixed_scale: bool = False) -> Layer:
        weights = dict.fromkeys(("scale", "shift", *RUNNING_STATISTICS), x.shape[:1])
        return self._append("batch_norm", [x], x.shape, weights, epsilon=epsilon, fixed_scale=fixed_scale)

    def lrn(self, x: Layer, size: int, alpha: float, beta: float, k: float) -> Layer:
        """x / (k + alpha × the mean of x² over `size` neighbouring channels) ^ beta."""
        return self._append("lrn", [x], x.shape, size=size, alpha=alpha, beta=beta, k=k)

    def relu(self, x: Layer) -> Layer:
        return self._append("relu", [x], x.shape)

    def elementwise(self, x: Layer, op: Literal["sigmoid", "tanh", "exp", "gelu", "silu"]) -> Layer:
        """GELU is the exact one."""
        return self._append(op, [x], x.shape)

    def clip(self, x: Layer, low: float, high: float) -> Layer:
        return self._append("clip", [x], x.shape, low=low, high=high)

    def dropout(self, x: Layer, rate: float) -> Layer:
        return self._append("dropout", [x], x.shape, rate=rate)

    def softmax(self, x: Layer) -> Layer:
        """Over the last axis."""
        return self._append("softmax", [x], x.shape)

    def add(self, x: Layer, y: Layer) -> Layer:
        return self._append("add", [x, y], x.shape)

    def multiply(self, x: Layer, y: Layer) -> Layer:
        """Axes of y that have length 1 are broadcast."""
        return self._append("multiply", [x, y], x.shape, broadcast=x.shape != y.shape)

    def total(self, x: Layer) -> Layer:
        """The sum over the last axis."""
        return self._append("sum", [x], x.shape[:-1])

    def channels_last(self, x: Layer) -> Layer:
        return self._append("channels_last", [x], (*x.shape[1:], x.shape[0]))

    def slice(self, x: Layer, begin: int, end: int) -> Layer:
        """Of the last axis."""
        return self._append("slice", [x], (*x.shape[:-1], end - begin), begin=begin, end=end)

    def upsample(self, x: Layer) -> Layer:
        """Each pixel becomes two by two."""
        return self._append("upsample", [x], (x.shape[0], 2 * x.shape[1], 2 * x.shape[2]))

    def zero_channels(self, x: Layer) -> Layer:
        """Appends as many channels of zeros as there are channels."""
        return self._append("zero_channels", [x], (2 * x.shape[0], *x.shape[1:]))

    def concat(self, *branches: Layer) -> Layer:
        channels = sum(branch.shape[0] for branch in branches)
        return self._append("concat", list(branches), (channels, *branches[0].shape[1:]))

    def _append(
        self,
        op: str,
        inputs: list[Layer],
        shape: Shape,
        weights: dict[str, Shape] | None = None,
        macs: int = 0,
        **attributes: Any,
    ) -> Layer:
        names = tuple(layer.name for layer in inputs)
        self.layers.append(Layer(f"{op}{len(self.layers)}", op, names, shape, attributes, weights or {}, macs))
        return self.layers[-1]


def _window(x: Layer, kernel: Size, stride: Size, pad: Size) -> dict[str, Shape]:
    sizes = {"kernel": kernel, "stride": stride, "pad": pad}
    return {name: (size,) * (len(x.shape) - 1) if isinstance(size, int) else size for name, size in sizes.items()}


def _output_size(x: Layer, window: dict[str, Shape]) -> Shape:
    return tuple(
        (size + 2 * pad - kernel) // stride + 1
        for size, kernel, stride, pad in zip(x.shape[1:], *window.values(), strict=True)
    )
