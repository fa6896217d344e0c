"""Passes and training steps, each one jitted function. A call returns before it has finished, so each is awaited."""

from typing import Any, Callable, Dict

import jax
import jax.numpy as jnp
import numpy as np

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.program import Tensors
from pinbench_worker.arrays.reference import Array, Reference, check_plain
from pinbench_worker.arrays.training import Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from .lowering import Lowered


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        check_plain(spec, "JAX's training")
        return Steps(JitTrainer, spec)
    reference = Reference(spec)
    return Passes(JitNetwork(spec, reference), reference, spec["phase"])


class JitNetwork(Network):
    compiling_iterations = 1
    _output: Any = None
    _gradients: Any = None
    _pull: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._spec, self._lowered = spec, Lowered(spec, spec["layers"])
        self._weights = self._lowered.trained, self._lowered.fixed
        self._is_training = spec["phase"] != "inference"
        if self._is_training:
            self._incoming = self._lowered.placed(reference.target(reference.samples), is_input=False)
        self._forward = jax.jit(self._taped if self._is_training else self._lowered.__call__)
        self._backward, self._both = jax.jit(lambda pull, incoming: pull(incoming)), jax.jit(self._there_and_back)

    def feed(self, inputs: Dict[str, Array]) -> None:
        self._inputs = {name: self._lowered.placed(values) for name, values in inputs.items()}

    def forward(self) -> None:
        self._pending = self._forward(*self._weights, self._inputs)
        self._output, self._pull = self._pending if self._is_training else (self._pending, None)

    def backward(self) -> None:
        self._pending = (self._gradients,) = self._backward(self._pull, self._incoming)

    def both(self) -> None:
        self._pending = self._output, (self._gradients,) = self._both(*self._weights, self._inputs, self._incoming)

    def wait(self) -> int:
        jax.block_until_ready(self._pending)
        return len(self._output)

    def spoil(self) -> None:
        self._output = self._gradients = None

    def output(self) -> Array:
        return self._lowered.in_the_graphs_form(self._output)

    def gradient(self, name: str) -> Array:
        return self._lowered.in_the_graphs_form(self._gradients[name], name)

    def _taped(self, trained: Tensors, fixed: Tensors, inputs: Tensors) -> Any:
        def run(wanted: Tensors) -> Any:
            return self._lowered(wanted, fixed, {name: wanted.get(name, each) for name, each in inputs.items()})

        return jax.vjp(run, dict(trained, **inputs) if self._spec["input_gradient"] else trained)

    def _there_and_back(self, trained: Tensors, fixed: Tensors, inputs: Tensors, incoming: Any) -> Any:
        output, pull = self._taped(trained, fixed, inputs)
        return output, pull(incoming)


class JitTrainer(Trainer):
    compiling_iterations = 1

    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        self._spec, self._rate, self._lowered = spec, learning_rate, Lowered(spec, spec["layers"][:-1])
        self._weights = self._lowered.trained, self._lowered.fixed
        self._step = jax.jit(self._updated, donate_argnums=(0, 1))

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        return {name: self._lowered.placed(values) for name, values in inputs.items()}, jnp.array(labels, jnp.int32)

    def step(self, batch: Any) -> int:
        self._logits, self._weights = jax.block_until_ready(self._step(*self._weights, *batch))
        return len(self._logits)

    def output(self) -> Array:
        return np.array(jax.nn.softmax(self._logits))

    def weights(self) -> Callable[[str], Array]:
        return lambda name: self._lowered.in_the_graphs_form(self._weights[0][name], name)

    def last_bias(self) -> Array:
        return self.weights()(self._spec["layers"][-2]["name"] + "_bias")

    def _updated(self, trained: Tensors, fixed: Tensors, inputs: Tensors, labels: Any) -> Any:
        def loss(weights: Tensors) -> Any:
            logits = self._lowered(weights, fixed, inputs)
            chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)
            return -chosen.mean(), (logits, dict(fixed, **self._lowered.updates))

        (gradients, (logits, statistics)), clip = jax.grad(loss, has_aux=True)(trained), self._spec["clip"]
        steps = {name: jnp.clip(each, -clip, clip) if clip else each for name, each in gradients.items()}
        return logits, ({name: trained[name] - self._rate * steps[name] for name in trained}, statistics)
