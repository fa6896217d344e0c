"""Layer graphs as functions. Images have their channels last, as TensorFlow's kernels want."""

from typing import Any, Callable, Dict, List, Sequence

import numpy as np

from pinbench_worker.arrays.program import Program, Tensors, Weight, has_images, weights_of
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import GraphSpec, Layer

from .recurrent import Recurrent
from .support import tf, to_numpy

_MOMENTUM = 0.9


class Lowered:
    def __init__(self, spec: GraphSpec, layers: List[Layer], **more_operators: Any) -> None:
        reference, self._dtype = Reference(spec), tf.as_dtype(spec["dtype"])
        self._is_channels_last, self._is_mixed = has_images(layers), spec["phase"] == "step"
        self._stored = tf.float32 if self._is_mixed else self._dtype
        self._has_tokens = bool(layers[0]["attributes"]["vocabulary"])
        self._weights = {weight.name: weight for weight in weights_of(layers)}
        self._cells = {
            layer["name"]: Recurrent(layer, reference, spec["dtype"], self._is_mixed)
            for layer in layers
            if layer["op"] == "recurrent"
        }
        is_training = spec["phase"] != "inference"
        # Only as constants are they folded, and laid out once for oneDNN. A matrix gains nothing by that.
        is_frozen = not is_training and spec["modes"]["execution"] != "eager"
        self.tensors = {name: self._stored_weight(each, reference, is_frozen) for name, each in self._weights.items()}
        self.trained = [name for name, weight in self._weights.items() if weight.is_trained]
        facts = {"training": is_training, "cells": self._cells, "last": self._is_channels_last}
        self._program = Program(layers, dict(_OPERATORS, **more_operators), **facts)

    def __call__(self, inputs: Tensors) -> Any:
        given = inputs if self._has_tokens else {name: tf.cast(x, self._dtype) for name, x in inputs.items()}
        return self._program(given, {name: self._used(name) for name in self.tensors})

    def placed(self, values: Array, is_input: bool = True) -> Any:
        moved = np.moveaxis(values, 1, -1) if self._is_channels_last and values.ndim > 3 else values
        dtype = tf.int32 if self._has_tokens and is_input else self._stored
        return tf.identity(tf.cast(np.ascontiguousarray(moved), dtype))

    def in_the_graphs_order(self, tensor: Any) -> Array:
        values = to_numpy(tensor)
        return np.moveaxis(values, -1, 1) if self._is_channels_last and values.ndim > 3 else values

    def in_the_graphs_form(self, name: str, tensor: Any) -> Array:
        """Of a weight or an input, or of its gradient."""
        if name not in self._weights:
            return self.in_the_graphs_order(tensor)
        weight = self._weights[name]
        if weight.layer["op"] == "recurrent":
            return self._cells[weight.layer["name"]].in_the_graphs_form(weight.role, to_numpy(tensor))
        return to_numpy(tensor).transpose(np.argsort(_axes(weight)))

    def _stored_weight(self, weight: Weight, reference: Reference, is_frozen: bool) -> Any:
        if weight.layer["op"] == "recurrent":
            return self._cells[weight.layer["name"]].variables[weight.role]
        dtype = tf.float32 if weight.layer["op"] == "batch_norm" else self._stored
        values = np.ascontiguousarray(reference.tensor(weight.name).transpose(_axes(weight)), dtype.as_numpy_dtype)
        if is_frozen and values.ndim != 2:
            return values
        if weight.role in ("mean", "variance"):
            each_its_own = {"synchronization": tf.VariableSynchronization.ON_READ}
            return tf.Variable(values, False, aggregation=tf.VariableAggregation.MEAN, **each_its_own)
        return tf.Variable(values, weight.is_trained)

    def _used(self, name: str) -> Any:
        tensor, op = self.tensors[name], self._weights[name].layer["op"]
        is_cast = self._stored != self._dtype and op not in ("batch_norm", "recurrent")
        return tf.cast(tensor, self._dtype) if is_cast else tensor


def _axes(weight: Weight) -> Sequence[int]:
    """TensorFlow's order of its axes."""
    layer, count = weight.layer, len(weight.layer["weights"][weight.role])
    if weight.role != "weight" or layer["op"] == "matmul":
        return range(count)
    return [*range(2, count), *((0, 1) if _is_depthwise(layer) else (1, 0))]


def _is_depthwise(layer: Layer) -> bool:
    return bool(layer["op"] == "conv" and 1 < layer["attributes"]["groups"] == layer["shape"][0])


def _padded(layer: Layer, x: Any, kernel: Any, stride: Any, pad: Any, fill: float = 0) -> Any:
    """The input and its padding. SAME is uneven wherever a stride leaves a remainder."""
    if not any(pad):
        return x, "VALID"
    is_average = layer["attributes"].get("mode") == "average"  # SAME would not count the zeros
    if not is_average and all(
        out == -(-size // step) and max((out - 1) * step + window - size, 0) // 2 == before
        for size, out, window, step, before in zip(layer["input_shape"][1:], layer["shape"][1:], kernel, stride, pad)
    ):
        return x, "SAME"
    return tf.pad(x, [(0, 0), *((size, size) for size in pad), (0, 0)], constant_values=fill), "VALID"


def _conv(layer: Layer, x: Any, weight: Any, kernel: Any, stride: Any, pad: Any, groups: int, bias: Any = None) -> Any:
    x, padding = _padded(layer, x, kernel, stride, pad)
    convolve = tf.nn.depthwise_conv2d if _is_depthwise(layer) else tf.nn.conv2d if len(kernel) == 2 else tf.nn.conv3d
    if groups == 1 or _is_depthwise(layer):
        y = convolve(x, weight, [1, *stride, 1], padding)
    else:
        parts = zip(tf.split(x, groups, -1), tf.split(weight, groups, -1))
        y = tf.concat([convolve(part, kernels, [1, *stride, 1], padding) for part, kernels in parts], -1)
    return y if bias is None else tf.nn.bias_add(y, bias)


def _pool(layer: Layer, x: Any, mode: str, kernel: Any, stride: Any, pad: Any) -> Any:
    x, padding = _padded(layer, x, kernel, stride, pad, -np.inf if mode == "max" else 0)
    return (tf.nn.max_pool2d if mode == "max" else tf.nn.avg_pool2d)(x, kernel, stride, padding)


def _dense(layer: Layer, x: Any, weight: Any, bias: Any) -> Any:
    shape = layer["input_shape"]
    if len(shape) > 1:
        is_reordered = layer["last"] and np.prod(shape[1:]) > 1
        x = tf.reshape(tf.transpose(x, (0, 3, 1, 2)) if is_reordered else x, (-1, int(np.prod(shape))))
    return tf.nn.bias_add(tf.matmul(x, weight), bias)


def _project(layer: Layer, x: Any, weight: Any, bias: Any = None) -> Any:
    rows = tf.matmul(tf.reshape(x, (-1, layer["input_shape"][-1])), weight)
    shape = (-1, *x.shape.as_list()[1:-1], layer["shape"][-1])
    return tf.reshape(rows if bias is None else tf.nn.bias_add(rows, bias), shape)


def _patch_sequence(layer: Layer, x: Any, table: Any) -> Any:
    steps, features = layer["shape"]
    return tf.concat([tf.tile(table[None], (tf.shape(x)[0], 1, 1)), tf.reshape(x, (-1, steps - 1, features))], 1)


def _gelu(_: Layer, x: Any) -> Any:
    return tf.nn.gelu(x) if hasattr(tf.nn, "gelu") else 0.5 * x * (1 + tf.math.erf(x * 0.5**0.5))


def _rms_norm(_: Layer, x: Any, scale: Any, epsilon: float) -> Any:
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + epsilon) * scale


def _batch_norm(
    layer: Layer, x: Any, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float, fixed_scale: bool
) -> Any:
    normalise = tf.compat.v1.nn.fused_batch_norm
    if not layer["training"]:
        return normalise(x, scale, shift, mean, variance, epsilon, is_training=False)[0]
    y, *statistics = normalise(x, scale, shift, epsilon=epsilon)
    for running, seen in zip((mean, variance), statistics):
        running.assign_sub((running - seen) * (1 - _MOMENTUM))
    return y


def _layer_norm(_: Layer, x: Any, scale: Any, shift: Any, epsilon: float) -> Any:
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), shift, scale, epsilon)


def _attention(layer: Layer, *inputs: Any, heads: int) -> Any:
    steps, size = layer["shape"][0], layer["shape"][1] // heads
    queries, keys, values = (tf.transpose(tf.reshape(x, (-1, steps, heads, size)), (0, 2, 1, 3)) for x in inputs)
    shares = tf.nn.softmax(tf.matmul(queries * size**-0.5, keys, transpose_b=True))
    return tf.reshape(tf.transpose(tf.matmul(shares, values), (0, 2, 1, 3)), (-1, *layer["shape"]))


def _channels(layer: Layer) -> int:
    return -1 if layer["last"] else 1


def _slice(layer: Layer, x: Any, begin: int, end: int) -> Any:
    return x[..., begin:end, :] if layer["last"] else x[..., begin:end]


def _sum(layer: Layer, x: Any) -> Any:
    return tf.transpose(tf.reduce_sum(x, 2), (0, 2, 1)) if layer["last"] else tf.reduce_sum(x, -1)


_OPERATORS: Dict[str, Callable[..., Any]] = {
    "conv": _conv,
    "dense": _dense,
    "project": _project,
    "matmul": lambda _, x, weight, transposed: tf.matmul(x, weight, transpose_b=transposed),
    "embedding": lambda _, tokens, table: tf.gather(table, tokens),
    "recurrent": lambda layer, x, **_: layer["cells"][layer["name"]].layer(x, training=layer["training"]),
    "attention": _attention,
    "positions": lambda _, x, table: x + table,
    "patch_sequence": _patch_sequence,
    "first_step": lambda _, x: x[:, 0],
    "rms_norm": _rms_norm,
    "gelu": _gelu,
    "silu": lambda _, x: x * tf.sigmoid(x),
    "pool": _pool,
    "global_average": lambda _, x: tf.reduce_mean(x, (1, 2), keepdims=True),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "lrn": lambda _, x, size, alpha, beta, k: tf.nn.lrn(x, size // 2, k, alpha / size, beta),
    "relu": lambda _, x: tf.nn.relu(x),
    "sigmoid": lambda _, x: tf.sigmoid(x),
    "tanh": lambda _, x: tf.tanh(x),
    "exp": lambda _, x: tf.exp(x),
    "clip": lambda _, x, low, high: tf.clip_by_value(x, low, high),
    "dropout": lambda layer, x, rate: tf.nn.dropout(x, rate) if layer["training"] else x,
    "softmax": lambda _, x: tf.nn.softmax(x),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y, broadcast: x * y,
    "sum": _sum,
    # The same permutation in either order of storage.
    "channels_last": lambda _, x: tf.transpose(x, (0, 2, 3, 1)),
    "slice": _slice,
    "upsample": lambda layer, x: tf.image.resize(x, layer["shape"][1:], "nearest"),
    "zero_channels": lambda layer, x: tf.concat([x, tf.zeros_like(x)], _channels(layer)),
    "concat": lambda layer, *branches: tf.concat(branches, _channels(layer)),
}
