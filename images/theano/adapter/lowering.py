"""Layer graphs as Theano's expressions."""

from typing import Any, Dict, List

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.signal.pool import pool_2d

from pinbench_worker.arrays.program import Program, weights_of
from pinbench_worker.arrays.reference import Reference, check_plain
from pinbench_worker.protocol import GraphSpec, Layer
from pinbench_worker.work import Unsupported


class Lowered:
    """Its inputs are shared variables, so that no call copies them."""

    def __init__(self, spec: GraphSpec, layers: List[Layer]) -> None:
        check_plain(spec, "Theano")
        reference = Reference(spec)
        self.inputs = {name: theano.shared(values) for name, values in reference.inputs(reference.samples).items()}
        self.weights = {each.name: theano.shared(np.array(reference.tensor(each.name))) for each in weights_of(layers)}
        self.trained = {each.name: self.weights[each.name] for each in weights_of(layers) if each.is_trained}
        self.updates: List[Any] = []
        program = Program(layers, _OPERATORS, training=spec["phase"] != "inference", updates=self.updates)
        self.output = program(self.inputs, self.weights)


def _conv(layer: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    convolve = T.nnet.conv2d if len(kernel) == 2 else T.nnet.conv3d
    shapes = (None, *layer["input_shape"]), tuple(layer["weights"]["weight"])
    y = convolve(x, weight, *shapes, tuple(pad), tuple(stride), filter_flip=False, num_groups=groups)
    return y if bias is None else y + bias.dimshuffle("x", 0, *"x" * len(kernel))


def _pool(_: Layer, x: Any, mode: str, kernel: Any, stride: Any, pad: Any) -> Any:
    return pool_2d(x, tuple(kernel), True, tuple(stride), tuple(pad), "max" if mode == "max" else "average_inc_pad")


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    if not layer["training"]:
        return T.nnet.bn.batch_normalization_test(x, scale, shift, mean, variance, "spatial", epsilon)
    running = {"running_mean": mean, "running_var": variance}
    y, _, _, *statistics = T.nnet.bn.batch_normalization_train(x, scale, shift, "spatial", epsilon, **running)
    layer["updates"] += zip((mean, variance), statistics)
    return y


def _lrn(layer: Layer, x: Any, size: int, alpha: float, beta: float, k: float) -> Any:
    zeros, channels = T.zeros_like(x[:, : size // 2]), layer["shape"][0]
    squares = T.concatenate([zeros, T.sqr(x), zeros], 1)
    window = T.add(*(squares[:, first : first + channels] for first in range(size)))
    return x / (np.float32(k) + np.float32(alpha / size) * window) ** np.float32(beta)


def _lstm(layer: Layer, x: Any, input_weight: Any, hidden_weight: Any, bias: Any, cell: str) -> Any:
    if cell != "lstm":
        raise Unsupported("this target's adapter has no {} layer".format(cell))
    size = layer["shape"][1]

    def step(given: Any, state: Any, memory: Any) -> Any:
        gates = given + T.dot(state, hidden_weight.T)
        write, keep, candidate, read = (gates[:, part * size : (part + 1) * size] for part in range(4))
        memory = T.nnet.sigmoid(keep) * memory + T.nnet.sigmoid(write) * T.tanh(candidate)
        return T.nnet.sigmoid(read) * T.tanh(memory), memory

    zeros = T.zeros((x.shape[0], size), "float32")
    (states, _), _ = theano.scan(step, T.dot(x.swapaxes(0, 1), input_weight.T) + bias, [zeros, zeros])
    return states.swapaxes(0, 1)


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda _, x, weight, bias: T.dot(x.flatten(2), weight.T) + bias,
    "matmul": lambda _, x, weight, transposed: T.dot(x, weight.T if transposed else weight),
    "project": lambda _, x, weight, bias: T.dot(x, weight.T) + bias,
    "embedding": lambda _, tokens, table: table[tokens.astype("int32")],
    "recurrent": _lstm,
    "pool": _pool,
    "global_average": lambda _, x: x.mean((2, 3), keepdims=True),
    "batch_norm": _batch_norm,
    "lrn": _lrn,
    "relu": lambda _, x: T.nnet.relu(x),
    "sigmoid": lambda _, x: T.nnet.sigmoid(x),
    "dropout": lambda _, x, rate: x,
    "softmax": lambda _, x: T.nnet.softmax(x.reshape((-1, x.shape[-1]))).reshape(x.shape),
    "add": lambda _, x, y: x + y,
    "zero_channels": lambda _, x: T.concatenate([x, T.zeros_like(x)], 1),
    "concat": lambda _, *branches: T.concatenate(branches, 1),
}
