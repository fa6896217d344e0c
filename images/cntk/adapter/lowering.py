"""Layer graphs as CNTK functions."""

from typing import Any, Dict, List, Sequence

import cntk as C
import numpy as np

from pinbench_worker.arrays.program import Program, weights_of
from pinbench_worker.arrays.reference import Reference, check_plain
from pinbench_worker.protocol import GraphSpec, Layer
from pinbench_worker.work import Unsupported


class Lowered:
    def __init__(self, spec: GraphSpec, layers: List[Layer]) -> None:
        check_plain(spec, "CNTK")
        reference = Reference(spec)
        self.inputs = {
            layer["name"]: C.input_variable(tuple(layer["shape"]), needs_gradient=spec["input_gradient"])
            for layer in layers
            if not layer["inputs"]
        }
        self.weights = {}
        for name, _, role, _ in weights_of(layers):
            values = np.array(reference.tensor(name))
            self.weights[name] = C.constant(values) if role in ("mean", "variance") else C.parameter(init=values)
        self.trained = {each.name: self.weights[each.name] for each in weights_of(layers) if each.is_trained}
        self.model = Program(layers, _OPERATORS)(self.inputs, self.weights)


def _padded(layer: Layer, x: Any, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int]) -> Any:
    """The input, and for each axis whether CNTK pads it. It centres the windows, so only some padding is its own."""
    is_own = layer["attributes"].get("mode") != "average" and all(
        not before or (window == 2 * before + 1 and (size - 1) % step < 2)
        for size, window, step, before in zip(layer["input_shape"][1:], kernel, stride, pad)
    )
    if is_own or not any(pad):
        return x, [False, *map(bool, pad)]
    fill = float(np.finfo("f4").min) if layer["attributes"].get("mode") == "max" else 0
    return C.pad(x, [(0, 0), *((size, size) for size in pad)], constant_value=fill), [False] * (len(pad) + 1)


def _conv(layer: Layer, x: Any, weight: Any, groups: int, bias: Any = None, **window: Any) -> Any:
    x, padding = _padded(layer, x, **window)
    y = C.convolution(weight, x, tuple(window["stride"]), auto_padding=padding, groups=groups)
    return y if bias is None else y + C.reshape(bias, (-1, *[1] * len(window["kernel"])))


def _pool(layer: Layer, x: Any, mode: str, **window: Any) -> Any:
    x, padding = _padded(layer, x, **window)
    kind = C.MAX_POOLING if mode == "max" else C.AVG_POOLING
    return C.pooling(x, kind, tuple(window["kernel"]), tuple(window["stride"]), padding)


def _batch_norm(
    _: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    options = {"spatial": True, "epsilon": epsilon, "running_count": C.constant(1.0)}
    return C.batch_normalization(x, scale, shift, mean, variance, **options)


def _lrn(_: Layer, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
    squares = C.pad(C.square(x), [(size // 2, size // 2), (0, 0), (0, 0)])
    window = C.plus(*(C.slice(squares, 0, first, first + x.shape[0]) for first in range(size)))
    return x * C.exp(-beta * C.log(k + alpha / size * window))


def _lstm(layer: Layer, x: Any, input_weight: Any, hidden_weight: Any, bias: Any, cell: str) -> Any:
    if cell != "lstm":
        raise Unsupported("this target's adapter has no {} layer".format(cell))
    size = layer["shape"][1]
    recurring = C.transpose(hidden_weight, (1, 0))

    @C.Function
    def step(state, memory, given):  # type: ignore[no-untyped-def]
        gates = given + C.times(state, recurring)
        write, keep, candidate, read = (C.slice(gates, 0, part * size, (part + 1) * size) for part in range(4))
        memory = C.sigmoid(keep) * memory + C.sigmoid(write) * C.tanh(candidate)
        return C.sigmoid(read) * C.tanh(memory), memory

    state = C.layers.Recurrence(step)(C.times(C.to_sequence(x), C.transpose(input_weight, (1, 0))) + bias)
    return C.reshape(C.sequence.unpack(state, 0, no_mask_output=True), tuple(layer["shape"]))


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda _, x, weight, bias: C.times_transpose(C.reshape(x, -1), weight) + bias,
    "matmul": lambda _, x, weight, transposed: (C.times_transpose if transposed else C.times)(x, weight),
    "project": lambda _, x, weight, bias: C.times(x, C.transpose(weight, (1, 0))) + bias,
    "embedding": lambda _, tokens, table: C.times(C.one_hot(tokens, table.shape[0]), table),
    "recurrent": _lstm,
    "pool": _pool,
    "global_average": lambda _, x: C.pooling(x, C.AVG_POOLING, x.shape[1:]),
    "batch_norm": _batch_norm,
    "lrn": _lrn,
    "relu": lambda _, x: C.relu(x),
    "sigmoid": lambda _, x: C.sigmoid(x),
    "dropout": lambda _, x, rate: C.dropout(x, rate),
    "softmax": lambda _, x: C.softmax(x, -1),
    "add": lambda _, x, y: x + y,
    "zero_channels": lambda _, x: C.pad(x, [(0, x.shape[0]), (0, 0), (0, 0)]),
    "concat": lambda _, *branches: C.splice(*branches, axis=0),
}
