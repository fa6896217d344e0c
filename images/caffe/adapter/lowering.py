"""Layer graphs as Caffe's definitions. Each layer of a graph is named for the last of Caffe's that it becomes."""

import contextlib
import tempfile
from typing import Any, Dict, Iterator, List, Tuple

import caffe
import numpy as np
from caffe import layers as L

from pinbench_worker.arrays.program import Program, weights_of
from pinbench_worker.arrays.reference import Array, Reference, check_plain
from pinbench_worker.protocol import GraphSpec, Layer
from pinbench_worker.work import Unsupported


def define(spec: GraphSpec, layers: List[Layer]) -> Any:
    check_plain(spec, "Caffe")
    net = caffe.NetSpec()
    for layer in (layer for layer in layers if not layer["inputs"]):
        net[layer["name"]] = L.Input(shape={"dim": dimensions(spec, layer["shape"])})
    if has_tokens(spec):
        net.continues = L.Input(shape={"dim": dimensions(spec, layers[0]["shape"])})
    operators = {op: _named(net, operator) for op, operator in _OPERATORS.items()}
    program = Program(layers, operators, last=layers[-1]["name"], continues=net.tops.get("continues"))
    program(net.tops, dict.fromkeys(weight.name for weight in weights_of(layers)))
    return net


def has_tokens(spec: GraphSpec) -> bool:
    """Such a network has its steps before its batch, as Caffe's LSTM wants."""
    return bool(spec["layers"][0]["attributes"]["vocabulary"])


def dimensions(spec: GraphSpec, shape: List[int]) -> List[int]:
    return [*shape, spec["batch"]] if has_tokens(spec) else [spec["batch"], *shape]


def _named(net: Any, operator: Any) -> Any:
    def add(layer: Layer, *inputs: Any, **options: Any) -> Any:
        net[layer["name"]] = operator(layer, *inputs, **options)
        return net[layer["name"]]

    return add


@contextlib.contextmanager
def saved(message: Any) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w", dir=".") as file:
        file.write(str(message))
        file.flush()
        yield file.name


def seed(net: Any, layers: List[Layer], reference: Reference) -> Dict[str, Any]:
    """Gives each weight's blob."""
    blobs = {}
    for name, layer, role, _ in weights_of(layers):
        suffix, index = _PLACES[role]
        blobs[name] = net.params[layer["name"] + suffix][index]
        blobs[name].data[...] = swapped_gates(layer, reference.tensor(name))
        if role == "mean":
            net.params[layer["name"] + suffix][2].data[...] = 1  # the statistics are stored times this
    return blobs


def swapped_gates(layer: Layer, values: Array) -> Array:
    """Caffe puts an LSTM's candidate last."""
    if layer["op"] != "recurrent":
        return values
    write, keep, third, fourth = np.split(values, 4)
    return np.concatenate([write, keep, fourth, third])


_PLACES: Dict[str, Tuple[str, int]] = {
    "weight": ("", 0),
    "table": ("", 0),
    "input_weight": ("", 0),
    "bias": ("", 1),
    "hidden_weight": ("", 2),
    "scale": ("", 0),
    "shift": ("", 1),
    "mean": ("_statistics", 0),
    "variance": ("_statistics", 1),
}


def _in_place(layer: Layer) -> bool:
    """The backward pass of the last layer would otherwise overwrite the gradient that comes in."""
    return bool(layer["in_place"] and layer["name"] != layer["last"])


def _conv(layer: Layer, x: Any, kernel: Any, stride: Any, pad: Any, groups: int, **weights: Any) -> Any:
    window = {"kernel_size": list(kernel), "stride": list(stride), "pad": list(pad)}
    return L.Convolution(x, num_output=layer["shape"][0], group=groups, bias_term="bias" in weights, **window)


def _pool(layer: Layer, x: Any, mode: str, **window: Any) -> Any:
    sizes = {name + axis: size for name in window for axis, size in zip(("_h", "_w"), window[name])}
    y = L.Pooling(x, pool=caffe.params.Pooling.MAX if mode == "max" else caffe.params.Pooling.AVE, **sizes)
    axes = zip(layer["input_shape"][1:], window["kernel"], window["stride"], window["pad"])
    if not any((size + 2 * pad - kernel) % stride for size, kernel, stride, pad in axes):
        return y
    # Caffe rounds a pool's size up, and cannot be told not to.
    return L.Crop(y, L.DummyData(shape={"dim": [1, 1, *layer["shape"][1:]]}), axis=2)


def _batch_norm(layer: Layer, x: Any, epsilon: float, fixed_scale: bool, **_: Any) -> Any:
    normalised = L.BatchNorm(x, eps=epsilon, in_place=_in_place(layer), name=layer["name"] + "_statistics")
    rates = [{"lr_mult": 0 if fixed_scale else 1}, {"lr_mult": 1}]
    return L.Scale(normalised, bias_term=True, param=rates, in_place=layer["name"] != layer["last"])


def _lstm(layer: Layer, x: Any, cell: str, **_: Any) -> Any:
    if cell != "lstm" or layer["continues"] is None:
        raise Unsupported("this target's adapter has a recurrent layer only for the language model")
    return L.LSTM(x, layer["continues"], recurrent_param={"num_output": layer["shape"][1]})


_OPERATORS: Dict[str, Any] = {
    "conv": _conv,
    "dense": lambda layer, x, **_: L.InnerProduct(x, num_output=layer["shape"][0]),
    "matmul": lambda layer, x, transposed, **_: L.InnerProduct(
        x, num_output=layer["shape"][0], bias_term=False, transpose=not transposed
    ),
    "project": lambda layer, x, **_: L.InnerProduct(x, num_output=layer["shape"][-1], axis=-1),
    "embedding": lambda layer, tokens, table: L.Embed(
        tokens, input_dim=layer["weights"]["table"][0], num_output=layer["shape"][-1], bias_term=False
    ),
    "recurrent": _lstm,
    "pool": _pool,
    "global_average": lambda _, x: L.Pooling(x, pool=caffe.params.Pooling.AVE, global_pooling=True),
    "batch_norm": _batch_norm,
    "lrn": lambda _, x, size, alpha, beta, k: L.LRN(x, local_size=size, alpha=alpha, beta=beta, k=k),
    "relu": lambda layer, x: L.ReLU(x, in_place=_in_place(layer)),
    "sigmoid": lambda layer, x: L.Sigmoid(x, in_place=_in_place(layer)),
    "dropout": lambda _, x, rate: L.Dropout(x, dropout_ratio=rate),
    "softmax": lambda _, x: L.Softmax(x, axis=-1),
    "add": lambda _, x, y: L.Eltwise(x, y),
    "zero_channels": lambda _, x: L.Concat(x, L.Power(x, scale=0)),
    "concat": lambda _, *branches: L.Concat(*branches),
}
