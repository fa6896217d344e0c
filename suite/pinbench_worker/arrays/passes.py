"""Forward and backward passes through a layer graph, counted and checked."""

import abc
from typing import Dict

from pinbench_worker.arrays.compiling import compile_seconds
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.work import Work


class Network(abc.ABC):
    """A graph in a framework, with its weights in place."""

    compiling_iterations = 0
    """How many of its first iterations compile."""

    @abc.abstractmethod
    def feed(self, inputs: Dict[str, Array]) -> None: ...

    @abc.abstractmethod
    def forward(self) -> None: ...

    @abc.abstractmethod
    def backward(self) -> None: ...

    def both(self) -> None:
        self.forward()
        self.backward()

    @abc.abstractmethod
    def wait(self) -> int:
        """Until the device has finished. Gives the rows that came out."""

    @abc.abstractmethod
    def spoil(self) -> None:
        """Overwrite the output, and a gradient that the backward pass reaches last."""

    @abc.abstractmethod
    def output(self) -> Array: ...

    @abc.abstractmethod
    def gradient(self, name: str) -> Array:
        """Summed over the batch."""


class Passes(Work):
    def __init__(self, network: Network, reference: Reference, phase: str) -> None:
        self._network, self._reference, self._phase = network, reference, phase
        self.items: int = 0
        self.step = {"backward": self._backward, "total": self._both}.get(phase, self._forward)
        # A backward pass may use up what the forward pass left, so each has its own.
        self.loops = 1 if phase == "backward" else None
        network.feed(reference.inputs(reference.samples))
        self.compile_seconds = compile_seconds(self.iterate, network.compiling_iterations)

    def iterate(self) -> None:
        self.before_sample()
        self.step()

    def before_timing(self) -> None:
        self._network.spoil()

    def before_sample(self) -> None:
        if self._phase == "backward":
            self._network.forward()
            self._network.wait()

    def outputs(self) -> Dict[str, float]:
        network, reference, samples = self._network, self._reference, self._reference.samples
        errors = {"output": reference.output_error(network.output(), samples)}
        if self._phase == "inference" and len(samples) == 1:
            network.feed(reference.inputs(1 - samples))
            self._forward()
            errors["output"] = max(errors["output"], reference.output_error(network.output(), 1 - samples))
            network.feed(reference.inputs(samples))
        if self._phase in ("backward", "total"):
            errors["gradient"] = reference.gradient_error(lambda name: network.gradient(name) / len(samples))
        return errors

    def _forward(self) -> None:
        self._network.forward()
        self.items += self._network.wait()

    def _backward(self) -> None:
        self._network.backward()
        self.items += self._network.wait()

    def _both(self) -> None:
        self._network.both()
        self.items += self._network.wait()
