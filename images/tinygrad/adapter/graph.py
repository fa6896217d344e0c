"""Passes and training steps. tinygrad computes only what is realised, so every result is."""

from typing import Any, Callable, Dict

from tinygrad import Tensor

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Unsupported, Work

from .lowering import Lowered, compiling_iterations, jitted, placed, wait


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        return Steps(JitTrainer, spec)
    if spec["phase"] == "backward":
        raise Unsupported("tinygrad schedules both passes as one. Use phase=total")
    reference = Reference(spec)
    return Passes(JitNetwork(spec, reference), reference, spec["phase"])


class JitNetwork(Network):
    _results: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._spec, self._lowered = spec, Lowered(spec, spec["layers"])
        self._names = [*self._lowered.trained, *reference.input_names * spec["input_gradient"]]
        self._incoming = placed(reference.target(reference.samples)) if spec["phase"] == "total" else None
        self._call, self.compiling_iterations = jitted(self._pass, spec), compiling_iterations(spec)

    def feed(self, inputs: Dict[str, Array]) -> None:
        self._inputs = {name: placed(values) for name, values in inputs.items()}

    def forward(self) -> None:
        self._results = self._call(**self._inputs)

    def backward(self) -> None:
        """The one schedule has done it."""

    def wait(self) -> int:
        wait()
        return len(self._results[0])

    def spoil(self) -> None:
        self._results = None

    def output(self) -> Array:
        return self._results[0].numpy()

    def gradient(self, name: str) -> Array:
        return self._results[1 + self._names.index(name)].numpy()

    def _pass(self, **inputs: Any) -> Any:
        results = [self._lowered(inputs)]
        if self._incoming is not None:
            tensors = dict(self._lowered.weights, **inputs)
            results += results[0].gradient(*(tensors[name] for name in self._names), gradient=self._incoming)
        # A view alone would move no data.
        results = [result.clone() for result in results]
        Tensor.realize(*results, *self._lowered.updates)
        return results


class JitTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        self._spec, self._rate = spec, learning_rate
        self._lowered, self._input_name = Lowered(spec, spec["layers"][:-1]), reference.input_names[0]
        self._calls: Dict[int, Any] = {}
        self.compiling_iterations = compiling_iterations(spec)

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        """A TinyJit is for one shape."""
        call = self._calls.setdefault(len(labels), jitted(self._step, self._spec))
        return call, placed(inputs[self._input_name]), placed(labels.astype("i4"))

    def step(self, batch: Any) -> int:
        call, *tensors = batch
        self._logits = call(*tensors)
        wait()
        return len(self._logits)

    def output(self) -> Array:
        return self._logits.softmax().numpy()

    def weights(self) -> Callable[[str], Array]:
        return lambda name: self._lowered.weights[name].numpy()

    def last_bias(self) -> Array:
        return self.weights()(self._spec["layers"][-2]["name"] + "_bias")

    def _step(self, inputs: Any, labels: Any) -> Any:
        logits, weights, clip = self._lowered({self._input_name: inputs}), self._lowered.trained, self._spec["clip"]
        gradients = logits.sparse_categorical_crossentropy(labels).gradient(*weights.values())
        # Realised first, so that no update can reach a weight that is still to be read.
        logits, *gradients = (each.clone() for each in (logits, *gradients))
        Tensor.realize(logits, *gradients, *self._lowered.updates)
        for weight, gradient in zip(weights.values(), gradients):
            weight.assign(weight - self._rate * (gradient.clip(-clip, clip) if clip else gradient))
        Tensor.realize(*weights.values())
        return logits
