"""Inference through a session."""

from typing import Any, Dict

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported, Work

from .lowering import Model

_NO_GRADIENTS = "ONNX Runtime has no gradients"


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] != "inference":
        raise Unsupported(_NO_GRADIENTS)
    reference = Reference(spec)
    return Passes(SessionNetwork(spec), reference, spec["phase"])


class SessionNetwork(Network):
    _output: Any

    def __init__(self, spec: GraphSpec) -> None:
        model, inputs = Model(spec), [layer for layer in spec["layers"] if not layer["inputs"]]
        self._dtype = "i8" if inputs[0]["attributes"]["vocabulary"] else "f4"
        names = [model.input(layer["name"], self._dtype, [spec["batch"], *layer["shape"]]) for layer in inputs]
        self._session = model.session({model.lowered(names): 1 + len(spec["layers"][-1]["shape"])})

    def feed(self, inputs: Dict[str, Array]) -> None:
        self._inputs = {name: values.astype(self._dtype, order="C") for name, values in inputs.items()}

    def forward(self) -> None:
        (self._output,) = self._session.run(None, self._inputs)

    def backward(self) -> None:
        raise Unsupported(_NO_GRADIENTS)

    def wait(self) -> int:
        return len(self._output)

    def spoil(self) -> None:
        self._output = None

    def output(self) -> Array:
        return self._output

    def gradient(self, name: str) -> Array:
        raise Unsupported(_NO_GRADIENTS)
