"""Keras's recurrent layers, which use cuDNN on a GPU."""

import numpy as np

from pinbench_worker.arrays.program import weights_of
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import Layer

from .support import IS_1, tf

_ROLES = ("input_weight", "hidden_weight", "bias")


class Recurrent:
    def __init__(self, layer: Layer, reference: Reference, dtype: str, is_mixed: bool) -> None:
        self._cell, layers = layer["attributes"]["cell"], tf.keras.layers
        policy = "mixed_" + dtype if is_mixed and dtype != "float32" else dtype
        options = {"return_sequences": True, "dtype": policy, "recurrent_initializer": "zeros"}
        if self._cell == "relu":
            self.layer = layers.SimpleRNN(layer["shape"][1], "relu", **options)
        else:
            self.layer = (layers.LSTM if self._cell == "lstm" else layers.GRU)(layer["shape"][1], **options)
        self.layer.build((None, layer["shape"][0], layer["weights"]["input_weight"][1]))
        seeded = {weight.role: self._swapped(reference.tensor(weight.name)).T for weight in weights_of([layer])}
        if self._cell == "gru":
            seeded["bias"] = np.stack([seeded["bias"], np.zeros_like(seeded["bias"])])
        self.layer.set_weights([seeded[role] for role in _ROLES])
        self.variables = {role: each if IS_1 else each._value for role, each in zip(_ROLES, self.layer.weights)}

    def in_the_graphs_form(self, role: str, values: Array) -> Array:
        return self._swapped(values[0] if (role, self._cell) == ("bias", "gru") else values.T)

    def _swapped(self, values: Array) -> Array:
        """Keras puts a GRU's update gate first."""
        if self._cell != "gru":
            return values
        first, second, third = np.split(values, 3)
        return np.concatenate([second, first, third])
