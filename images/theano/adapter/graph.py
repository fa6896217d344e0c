"""Passes and training steps, each as one function that is compiled at its first call."""

import functools
from typing import Any, Callable, Dict, List

import theano
import theano.tensor as T

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported, Work

from . import profile
from .lowering import Lowered


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        return Steps(UpdatesTrainer, spec)
    if spec["phase"] == "backward":
        raise Unsupported("Theano compiles both passes as one. Use phase=total")
    pools = {layer["name"]: layer for layer in spec["layers"] if layer["attributes"].get("mode") == "max"}
    if spec["phase"] == "total" and any(layer["inputs"][0] in pools for layer in pools.values()):
        raise Unsupported("Theano gives each of several equal maxima the whole gradient, and a pool of a pool has many")
    reference = Reference(spec)
    return Passes(FunctionNetwork(spec, reference), reference, spec["phase"])


def _lazy_function(outputs: List[Any], updates: List[Any]) -> Callable[[], Any]:
    @functools.lru_cache()
    def function() -> Any:
        borrowed = [theano.Out(output, borrow=True) for output in outputs]
        return theano.function([], borrowed, updates=updates, profile=profile.new_statistics())

    return lambda: function()()


class FunctionNetwork(Network):
    compiling_iterations = 1
    _results: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._lowered = lowered = Lowered(spec, spec["layers"])
        self._wanted = dict(lowered.trained, **(lowered.inputs if spec["input_gradient"] else {}))
        outputs = [lowered.output]
        if spec["phase"] == "total":
            incoming = theano.shared(reference.target(reference.samples))
            known = {lowered.output: T.patternbroadcast(incoming, lowered.output.broadcastable)}
            outputs += T.grad(None, list(self._wanted.values()), known_grads=known)
        self._call = _lazy_function(outputs, lowered.updates)

    def feed(self, inputs: Dict[str, Array]) -> None:
        for name, values in inputs.items():
            self._lowered.inputs[name].set_value(values)

    def forward(self) -> None:
        self._results = self._call()

    def backward(self) -> None:
        """The one function has done it."""

    def wait(self) -> int:
        return len(self._results[0])

    def spoil(self) -> None:
        self._results = None

    def output(self) -> Array:
        return self._results[0].copy()

    def gradient(self, name: str) -> Array:
        return self._results[1 + list(self._wanted).index(name)]


class UpdatesTrainer(Trainer):
    compiling_iterations = 1

    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        self._lowered = lowered = Lowered(spec, spec["layers"][:-1])
        self._labels = theano.shared(reference.target(reference.samples).astype("i4"))
        weights = list(lowered.trained.values())
        probabilities = T.nnet.softmax(lowered.output.reshape((-1, lowered.output.shape[-1])))
        gradients = T.grad(T.nnet.categorical_crossentropy(probabilities, self._labels.flatten()).mean(), weights)
        if spec["clip"]:
            gradients = [T.clip(gradient, -spec["clip"], spec["clip"]) for gradient in gradients]
        rate = T.constant(learning_rate, dtype="float32")
        updates = [(weight, weight - rate * gradient) for weight, gradient in zip(weights, gradients)]
        self._call = _lazy_function([probabilities.reshape(lowered.output.shape)], updates + lowered.updates)
        self._bias_name = spec["layers"][-2]["name"] + "_bias"

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        return [*((self._lowered.inputs[name], inputs[name]) for name in inputs), (self._labels, labels.astype("i4"))]

    def step(self, batch: Any) -> int:
        for variable, values in batch:
            variable.set_value(values, borrow=True)
        (self._output,) = self._call()
        return len(self._output)

    def output(self) -> Array:
        return self._output

    def weights(self) -> Callable[[str], Array]:
        return lambda name: self._lowered.weights[name].get_value()

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name)
