"""Passes through a link."""

from typing import Any, Dict

import chainer

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from .lowering import Lowered, device_of, to_numpy, wait_for
from .training import LinkTrainer


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        return Steps(LinkTrainer, spec)
    reference = Reference(spec)
    return Passes(LinkNetwork(spec, reference), reference, spec["phase"])


class LinkNetwork(Network):
    _output: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._link, self._wants_gradient = Lowered(spec, spec["layers"], device_of(spec)), spec["input_gradient"]
        self.compiling_iterations = int(chainer.config.autotune)
        if spec["phase"] != "inference":
            self._incoming = self._link.placed(reference.target(reference.samples), is_input=False)

    def feed(self, inputs: Dict[str, Array]) -> None:
        self._inputs = {
            name: chainer.Variable(self._link.placed(values), requires_grad=self._wants_gradient)
            for name, values in inputs.items()
        }

    def forward(self) -> None:
        self._output = None  # or two passes' activations would be held at once
        self._output = self._link(self._inputs)

    def backward(self) -> None:
        self._clear_gradients()
        self._output.grad = self._incoming
        self._output.backward()

    def wait(self) -> int:
        wait_for(self._link.device)
        return len(self._output)

    def spoil(self) -> None:
        self._output = None
        self._clear_gradients()

    def output(self) -> Array:
        return to_numpy(self._output.array)

    def gradient(self, name: str) -> Array:
        return to_numpy(dict(self._link.tensors, **self._inputs)[name].grad)

    def _clear_gradients(self) -> None:
        self._link.cleargrads()
        for variable in self._inputs.values():
            variable.cleargrad()
