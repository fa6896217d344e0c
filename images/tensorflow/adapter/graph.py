"""Passes through a tf.function."""

from typing import Any, Dict

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.program import Tensors
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from .lowering import Lowered
from .support import compiling_iterations, devices_of, function, naming_what_it_lacks, tf, waiter
from .training import StrategyTrainer


def prepare(spec: GraphSpec) -> Work:
    with naming_what_it_lacks(spec["dtype"]):
        if spec["phase"] == "step":
            return Steps(StrategyTrainer, spec)
        reference = Reference(spec)
        work = Passes(FunctionNetwork(spec, reference), reference, spec["phase"])
        if work.compile_seconds is None:
            work.iterate()  # a kernel is found missing only when it is called
        return work


class FunctionNetwork(Network):
    _output: Any
    _gradients: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        (self._device,), self._spec = devices_of(spec), spec
        with tf.device(self._device):
            self._lowered = Lowered(spec, spec["layers"])
            if spec["phase"] != "inference":
                self._incoming = self._lowered.placed(reference.target(reference.samples), is_input=False)
        self._call, self._call_both = function(self._lowered.__call__, spec), function(self._both, spec)
        self._wait = waiter([self._device])
        self.compiling_iterations = compiling_iterations(spec)

    def feed(self, inputs: Dict[str, Array]) -> None:
        with tf.device(self._device):
            self._inputs = {name: self._lowered.placed(values) for name, values in inputs.items()}

    def forward(self) -> None:
        with tf.device(self._device):
            if self._spec["phase"] == "inference":
                self._output = self._call(self._inputs)
            else:
                self._tape = None
                self._tape, self._output = self._taped(self._call, self._inputs)

    def backward(self) -> None:
        with tf.device(self._device):
            self._gradients = self._back(self._tape, self._output, self._inputs, self._incoming)

    def both(self) -> None:
        with tf.device(self._device):
            self._output, self._gradients = self._call_both(self._inputs, self._incoming)

    def wait(self) -> int:
        self._wait()
        return int(self._output.shape[0])

    def spoil(self) -> None:
        self._output = self._gradients = None

    def output(self) -> Array:
        return self._lowered.in_the_graphs_order(self._output)

    def gradient(self, name: str) -> Array:
        return self._lowered.in_the_graphs_form(name, self._gradients[name])

    def _both(self, inputs: Tensors, incoming: Any) -> Any:
        tape, output = self._taped(self._lowered, inputs)
        return output, self._back(tape, output, inputs, incoming)

    def _taped(self, call: Any, inputs: Tensors) -> Any:
        with tf.GradientTape() as tape:
            if self._spec["input_gradient"]:
                tape.watch(inputs)
            return tape, call(inputs)

    def _back(self, tape: Any, output: Any, inputs: Tensors, incoming: Any) -> Any:
        wanted = {name: self._lowered.tensors[name] for name in self._lowered.trained}
        return tape.gradient(output, dict(wanted, **inputs) if self._spec["input_gradient"] else wanted, incoming)
