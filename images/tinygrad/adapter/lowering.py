"""Layer graphs as tinygrad's lazy tensors."""

from typing import Any, Dict, List

import numpy as np
from tinygrad import Device, Tensor, TinyJit, dtypes

from pinbench_worker.arrays.program import Program, Tensors, weights_of
from pinbench_worker.arrays.reference import Array, Reference, check_plain
from pinbench_worker.protocol import GraphSpec, Layer

_MOMENTUM = 0.9


class Lowered:
    def __init__(self, spec: GraphSpec, layers: List[Layer]) -> None:
        check_plain(spec, "tinygrad")
        reference = Reference(spec)
        self.weights = {each.name: placed(reference.tensor(each.name)) for each in weights_of(layers)}
        self.trained = {each.name: self.weights[each.name] for each in weights_of(layers) if each.is_trained}
        self.updates: List[Any] = []
        """The running statistics that the last call changed, which have to be realised with its output."""
        self._program = Program(layers, _OPERATORS, training=spec["phase"] != "inference", updates=self.updates)

    def __call__(self, inputs: Tensors) -> Any:
        self.updates.clear()
        return self._program(inputs, self.weights)


def placed(values: Array) -> Any:
    return Tensor(np.array(values)).realize()


def jitted(function: Any, spec: GraphSpec) -> Any:
    return TinyJit(function) if spec["modes"]["execution"] == "compiled" else function


def compiling_iterations(spec: GraphSpec) -> int:
    """TinyJit compiles kernels in its first call, records them in its second, and joins them in its third."""
    return 3 if spec["modes"]["execution"] == "compiled" else 1


def wait() -> None:
    Device[Device.DEFAULT].synchronize()


def _conv(_: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    return x.conv2d(weight, bias, groups, tuple(stride), padding=tuple(pad))


def _pool(_: Layer, x: Any, mode: str, kernel: Any, stride: Any, pad: Any) -> Any:
    """Left lazy, a convolution before it would be computed again for each window that holds its pixel."""
    x = x.contiguous()
    return (x.max_pool2d if mode == "max" else x.avg_pool2d)(tuple(kernel), tuple(stride), padding=tuple(pad))


def _concat(_: Layer, *branches: Any) -> Any:
    """tinygrad pads each branch and adds them. Left lazy, every branch would be computed for every channel."""
    return Tensor.cat(*(branch.contiguous() for branch in branches), dim=1)


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    if layer["training"]:
        running, mean = (mean, variance), x.mean((0, 2, 3))
        variance = (x - mean.detach().reshape(1, -1, 1, 1)).square().mean((0, 2, 3))
        for kept, seen in zip(running, (mean, variance)):
            layer["updates"].append(kept.assign(_MOMENTUM * kept + (1 - _MOMENTUM) * seen.detach()))
    return x.batchnorm(scale, shift, mean, (variance + epsilon).rsqrt())


def _lrn(_: Layer, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
    squares = x.square().flatten(2).unsqueeze(1).avg_pool2d((size, 1), 1, padding=(size // 2, 0))
    return x * (k + alpha * squares.reshape(x.shape)) ** -beta


def _recurrent(layer: Layer, x: Any, input_weight: Any, hidden_weight: Any, bias: Any, cell: str) -> Any:
    """tinygrad has no fused layer, so the steps are unrolled."""
    projected = x.linear(input_weight.T, bias).contiguous()
    state = memory = Tensor.zeros(x.shape[0], layer["shape"][1])
    states = []
    for step in range(layer["shape"][0]):
        given, kept = projected[:, step], state.linear(hidden_weight.T)
        if cell == "relu":
            state = (given + kept).relu()
        elif cell == "lstm":
            write, keep, candidate, read = (given + kept).chunk(4, 1)
            memory = (keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()).contiguous()
            state = read.sigmoid() * memory.tanh()
        else:
            reset, keep, _ = (given + kept).sigmoid().chunk(3, 1)
            state = (given.chunk(3, 1)[2] + reset * kept.chunk(3, 1)[2]).tanh().lerp(state, keep)
        state = state.contiguous()
        states.append(state)
    return Tensor.stack(*states, dim=1)


def _attention(_: Layer, *inputs: Any, heads: int) -> Any:
    queries, keys, values = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in inputs)
    return queries.scaled_dot_product_attention(keys, values).transpose(1, 2).flatten(2)


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda _, x, weight, bias: x.flatten(1).linear(weight.T, bias),
    "project": lambda _, x, weight, bias: x.linear(weight.T, bias),
    "matmul": lambda _, x, weight, transposed: x @ (weight.T if transposed else weight),
    "embedding": lambda _, tokens, table: table[tokens.cast(dtypes.int32)],
    "recurrent": _recurrent,
    "attention": _attention,
    "pool": _pool,
    "global_average": lambda _, x: x.mean((2, 3), keepdim=True),
    "batch_norm": _batch_norm,
    "layer_norm": lambda _, x, scale, shift, epsilon: x.layernorm(eps=epsilon) * scale + shift,
    "lrn": _lrn,
    "relu": lambda _, x: x.relu(),
    "sigmoid": lambda _, x: x.sigmoid(),
    "tanh": lambda _, x: x.tanh(),
    "exp": lambda _, x: x.exp(),
    "clip": lambda _, x, low, high: x.clip(low, high),
    "dropout": lambda _, x, rate: x.dropout(rate),
    "softmax": lambda _, x: x.softmax(),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y, broadcast: x * y,
    "sum": lambda _, x: x.sum(-1),
    "channels_last": lambda _, x: x.permute(0, 2, 3, 1),
    "slice": lambda _, x, begin, end: x[..., begin:end],
    "upsample": lambda _, x: x.repeat_interleave(2, 2).repeat_interleave(2, 3),
    "zero_channels": lambda _, x: x.pad((None, (0, x.shape[1]), None, None)),
    "concat": _concat,
}
