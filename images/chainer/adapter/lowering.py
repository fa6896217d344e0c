"""Layer graphs as links."""

from typing import Any, Dict, List

import chainer
import chainer.functions as F
import numpy as np

from pinbench_worker.arrays.program import Program, Tensors, weights_of
from pinbench_worker.arrays.reference import Array, Reference, is_on_gpu
from pinbench_worker.protocol import GraphSpec, Layer, Placement
from pinbench_worker.work import Unsupported

_GATES = {"relu": 1, "lstm": 4, "gru": 3}


def device_of(spec: Placement, number: int = 0) -> Any:
    chainer.global_config.type_check = False
    chainer.global_config.autotune = spec["modes"].get("autotune") == "on"
    if is_on_gpu(spec):
        return chainer.get_device("@cupy:{}".format(number))
    return chainer.get_device("@numpy" if chainer.config.use_ideep == "never" else "@intel64")


def wait_for(device: Any) -> None:
    if device.xp is not np:
        device.device.synchronize()


def to_numpy(array: Any) -> Array:
    return np.array(chainer.backend.CpuDevice().send(array), "f4")


class Lowered(chainer.Link):  # type: ignore[misc]
    def __init__(self, spec: GraphSpec, layers: List[Layer], device: Any) -> None:
        if spec["dtype"] == "bfloat16":
            raise Unsupported("Chainer has no bfloat16")
        super().__init__()
        chainer.global_config.train = chainer.global_config.enable_backprop = spec["phase"] != "inference"
        reference, self._dtype = Reference(spec), np.dtype(spec["dtype"])
        self._stored = np.dtype("f4") if spec["phase"] == "step" else self._dtype
        self._has_tokens = bool(layers[0]["attributes"]["vocabulary"])
        self._weights = list(weights_of(layers))
        for name, layer, _, is_trained in self._weights:
            # Chainer normalises a batch in float32, whatever its type.
            values = np.array(reference.tensor(name), "f4" if layer["op"] == "batch_norm" else self._stored)
            if is_trained:
                with self.init_scope():
                    setattr(self, name, chainer.Parameter(values))
            else:
                self.add_persistent(name, values)
        self.to_device(device)
        self.tensors = {weight.name: getattr(self, weight.name) for weight in self._weights}
        self._program = Program(layers, _OPERATORS)

    def placed(self, values: Array, is_input: bool = True) -> Any:
        array = np.array(values, "i4" if self._has_tokens and is_input else self._dtype)
        return array if self.xp is np else self.device.send(array)

    def forward(self, inputs: Tensors) -> Any:
        weights = self.tensors
        if self._stored != self._dtype:
            cast = (weight.name for weight in self._weights if weight.layer["op"] != "batch_norm")
            weights = dict(weights, **{name: F.cast(weights[name], self._dtype) for name in cast})
        return self._program(inputs, weights)


def _conv(_: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    convolve = F.convolution_2d if len(kernel) == 2 else F.convolution_3d
    return convolve(x, weight, bias, tuple(stride), tuple(pad), groups=groups)


def _pool(_: Layer, x: Any, mode: str, **window: Any) -> Any:
    sizes = [tuple(window[name]) for name in ("kernel", "stride", "pad")]
    return F.max_pooling_2d(x, *sizes, cover_all=False) if mode == "max" else F.average_pooling_2d(x, *sizes)


def _batch_norm(
    _: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    if chainer.config.train:
        return F.batch_normalization(x, scale, shift, eps=epsilon, running_mean=mean, running_var=variance)
    return F.fixed_batch_normalization(x, scale, shift, mean, variance, epsilon)


def _recurrent(layer: Layer, x: Any, input_weight: Any, hidden_weight: Any, bias: Any, cell: str) -> Any:
    """Its second set of biases is zero."""
    xp, hidden = x.xp, layer["shape"][1]
    matrices = [part for weight in (input_weight, hidden_weight) for part in F.split_axis(weight, _GATES[cell], 0)]
    biases = [*F.split_axis(bias, _GATES[cell], 0), *[xp.zeros(hidden, x.dtype)] * _GATES[cell]]
    states = [xp.zeros((1, len(x), hidden), x.dtype)] * (2 if cell == "lstm" else 1)
    run = {"relu": F.n_step_rnn, "lstm": F.n_step_lstm, "gru": F.n_step_gru}[cell]
    options = {"activation": "relu"} if cell == "relu" else {}
    return F.stack(run(1, 0, *states, [matrices], [biases], F.separate(x, 1), **options)[-1], 1)


def _attention(layer: Layer, *inputs: Any, heads: int) -> Any:
    steps, size = layer["shape"][0], layer["shape"][1] // heads
    queries, keys, values = (F.swapaxes(F.reshape(x, (-1, steps, heads, size)), 1, 2) for x in inputs)
    shares = F.softmax(F.matmul(queries * size**-0.5, keys, transb=True), 3)
    return F.reshape(F.swapaxes(F.matmul(shares, values), 1, 2), (-1, *layer["shape"]))


def _layer_norm(_: Layer, x: Any, scale: Any, shift: Any, epsilon: float) -> Any:
    return F.reshape(F.layer_normalization(F.reshape(x, (-1, x.shape[-1])), scale, shift, epsilon), x.shape)


def _moved(view: Any) -> Any:
    """A view alone would move no data."""
    view.array = view.xp.ascontiguousarray(view.array)
    return view


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda _, x, weight, bias: F.linear(x, weight, bias),
    "project": lambda _, x, weight, bias: F.linear(x, weight, bias, n_batch_axes=2),
    "matmul": lambda _, x, weight, transposed: F.matmul(x, weight, transb=transposed),
    "embedding": lambda _, tokens, table: F.embed_id(tokens, table),
    "recurrent": _recurrent,
    "attention": _attention,
    "pool": _pool,
    "global_average": lambda _, x: F.average_pooling_2d(x, x.shape[2:]),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "lrn": lambda _, x, size, alpha, beta, k: F.local_response_normalization(x, size, k, alpha / size, beta),
    "relu": lambda _, x: F.relu(x),
    "sigmoid": lambda _, x: F.sigmoid(x),
    "tanh": lambda _, x: F.tanh(x),
    "exp": lambda _, x: F.exp(x),
    "clip": lambda _, x, low, high: F.clip(x, low, high),
    "dropout": lambda _, x, rate: F.dropout(x, rate),
    "softmax": lambda _, x: F.softmax(x, x.ndim - 1),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y, broadcast: x * y,
    "sum": lambda _, x: F.sum(x, x.ndim - 1),
    "channels_last": lambda _, x: _moved(F.transpose(x, (0, 2, 3, 1))),
    "slice": lambda _, x, begin, end: _moved(x[..., begin:end]),
    "upsample": lambda _, x: F.unpooling_2d(x, 2, cover_all=False),
    "zero_channels": lambda _, x: F.concat([x, x.xp.zeros(x.shape, x.dtype)]),
    "concat": lambda _, *branches: F.concat(branches),
}
