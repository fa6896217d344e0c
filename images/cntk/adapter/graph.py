"""Passes and training steps. Their values stay in CNTK's own form until they are checked."""

from typing import Any, Callable, Dict

import cntk as C
import numpy as np

from pinbench_worker.arrays.passes import Network, Passes
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.arrays.training import Steps, Trainer
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Work

from . import profile
from .lowering import Lowered


def prepare(spec: GraphSpec) -> Work:
    if spec["phase"] == "step":
        return Steps(LearnerTrainer, spec)
    reference = Reference(spec)
    return Passes(FunctionNetwork(spec, reference), reference, spec["phase"])


def _value(values: Array) -> Any:
    return C.Value(np.array(values, "f4"))


class FunctionNetwork(Network):
    _outputs: Any
    _gradients: Any

    def __init__(self, spec: GraphSpec, reference: Reference) -> None:
        self._lowered = Lowered(spec, spec["layers"])
        self._model = self._lowered.model
        profile.timed[:] = [self._model]
        self._wanted = dict(self._lowered.trained, **(self._lowered.inputs if spec["input_gradient"] else {}))
        self._kept = None if spec["phase"] == "inference" else {self._model.output}
        if self._kept:
            self._incoming = {self._model.output: _value(reference.target(reference.samples))}

    def feed(self, inputs: Dict[str, Array]) -> None:
        self._arguments = {self._lowered.inputs[name]: _value(values) for name, values in inputs.items()}

    def forward(self) -> None:
        self._state, self._outputs = self._model.forward(self._arguments, None, self._kept, as_numpy=False)

    def backward(self) -> None:
        self._gradients = self._model.backward(self._state, self._incoming, set(self._wanted.values()), as_numpy=False)

    def wait(self) -> int:
        return int(self._outputs[self._model.output].shape[0])

    def spoil(self) -> None:
        self._outputs = self._gradients = None

    def output(self) -> Array:
        return _to_numpy(self._outputs[self._model.output], (-1, *self._model.shape))

    def gradient(self, name: str) -> Array:
        variable = self._wanted[name]
        return _to_numpy(self._gradients[variable], (-1, *variable.shape) if variable.is_input else variable.shape)


def _to_numpy(value: Any, shape: Any) -> Array:
    return np.array(value.data.asarray()).reshape(shape)


class LearnerTrainer(Trainer):
    def __init__(self, spec: GraphSpec, reference: Reference, learning_rate: float) -> None:
        self._lowered = Lowered(spec, spec["layers"][:-1])
        self._logits = self._lowered.model
        self._labels = C.input_variable(self._logits.shape)
        clip = {"gradient_clipping_threshold_per_sample": spec["clip"] or np.inf}
        learner = C.sgd(list(self._lowered.trained.values()), C.learning_parameter_schedule(learning_rate), **clip)
        # cross_entropy_with_softmax gives a wrong gradient over one of several axes.
        loss = C.reduce_mean(C.reduce_log_sum_exp(self._logits, -1) - C.reduce_sum(self._logits * self._labels, -1))
        self._trainer = C.Trainer(self._logits, (loss, None), [learner])
        profile.timed[:] = [self._trainer]
        self._bias_name = spec["layers"][-2]["name"] + "_bias"

    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        given = {self._lowered.inputs[name]: _value(values) for name, values in inputs.items()}
        return {**given, self._labels: _value(labels[..., None] == np.arange(self._logits.shape[-1]))}

    def step(self, batch: Any) -> int:
        self._output = self._trainer.train_minibatch(batch, [self._logits.output])[1][self._logits.output]
        return len(self._output)

    def output(self) -> Array:
        return C.softmax(self._output, axis=-1).eval()

    def weights(self) -> Callable[[str], Array]:
        return lambda name: self._lowered.weights[name].value

    def last_bias(self) -> Array:
        return self.weights()(self._bias_name).copy()
