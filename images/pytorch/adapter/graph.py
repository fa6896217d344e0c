"""Passes through a module."""

from typing import Any, Dict

import torch

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from .lowering import Lowered
from .parallel import DistributedTrainer
from .support import (
    compiled,
    compiling_iterations,
    device_of,
    naming_what_it_lacks,
    to_numpy,
    wait_for,
    without_gradients,
)
from .training import ModuleTrainer


def prepare(spec: GraphSpec) -> Work:
    with naming_what_it_lacks():
        if spec["phase"] == "step":
            return Steps(ModuleTrainer if len(spec["devices"]) == 1 else DistributedTrainer, spec)
        reference = Reference(spec)
        work = Passes(ModuleNetwork(spec, reference), reference, spec["phase"])
        if spec["dtype"] != "float32":
            work.iterate()  # a kernel is found missing only when it is called
        return work


class ModuleNetwork(Network):
    _output: Any
    _gradients: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._spec, self._device = spec, device_of(spec)
        self._module = Lowered(spec, spec["layers"], self._device, getattr(torch, spec["dtype"]))
        self._call = compiled(self._module, spec) if spec["modes"]["execution"] == "compiled" else self._module
        self.compiling_iterations = compiling_iterations(spec)
        if self._module.training:
            self._incoming = self._module.placed(reference.target(reference.samples), is_weight=True)
        else:
            self._call = without_gradients(self._call, spec)

    def feed(self, inputs: Dict[str, Array]) -> None:
        wants_gradient = self._spec["input_gradient"] and self._module.training
        self._inputs = [self._module.placed(values).requires_grad_(wants_gradient) for values in inputs.values()]
        self._named = dict(self._module.tensors, **dict(zip(inputs, self._inputs)))
        self._wanted = [name for name, tensor in self._named.items() if tensor.requires_grad]
        wait_for(self._device)

    def forward(self) -> None:
        self._output = None  # or two passes' activations would be held at once
        self._output = self._call(*self._inputs)

    def backward(self) -> None:
        self._gradients = torch.autograd.grad(
            self._output, [self._named[name] for name in self._wanted], self._incoming
        )

    def wait(self) -> int:
        wait_for(self._device)
        return len(self._output)

    def spoil(self) -> None:
        self._output = self._gradients = None

    def output(self) -> Array:
        return to_numpy(self._output)

    def gradient(self, name: str) -> Array:
        return to_numpy(self._gradients[self._wanted.index(name)])
