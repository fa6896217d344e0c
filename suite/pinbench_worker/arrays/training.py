"""Training steps, counted and checked."""

import abc
import contextlib
from typing import Any, Callable, Dict, Tuple

import numpy as np

from pinbench_worker.arrays.compiling import compile_seconds, timed
from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.protocol import GraphSpec
from pinbench_worker.work import Failure, Unsupported, Work

# So low that the two samples are never learnt: a saturated softmax would fill the gradients with denormal numbers.
_LEARNING_RATE = 1e-5
# Keeps small gradients above zero in float16. A scale that adapts would skip steps, which would then be counted.
LOSS_SCALE = 128


class Trainer(abc.ABC):
    """A graph in a framework, with plain SGD on the batch's mean cross-entropy."""

    compiling_iterations = 0
    """How many of its first steps on a batch compile."""

    @abc.abstractmethod
    def batch(self, inputs: Dict[str, Array], labels: Array) -> Any:
        """In the framework's own form."""

    @abc.abstractmethod
    def step(self, batch: Any) -> int:
        """Returns once the weights are updated. Gives the rows that came out."""

    @abc.abstractmethod
    def output(self) -> Array: ...

    @abc.abstractmethod
    def weights(self) -> Callable[[str], Array]:
        """As they are now, by name."""

    @abc.abstractmethod
    def last_bias(self) -> Array:
        """A copy."""

    def close(self) -> None:  # noqa: B027
        """Before another is made."""


MakeTrainer = Callable[[GraphSpec, Reference, float], Trainer]
"""From a spec, its seeded weights and a learning rate."""


class Steps(Work):
    def __init__(self, make_trainer: MakeTrainer, spec: GraphSpec) -> None:
        devices = len(spec["devices"])
        if 0 < (spec["epoch_size"] or 0) % (spec["batch"] * devices) < devices:
            raise Unsupported("The last batch needs a sample for each device. Choose another epoch_size")
        self._errors, checked_seconds = _check_a_step(make_trainer, {**spec, "batch": spec["checked_batch"]})
        reference = Reference(spec)
        self.trainer, samples = make_trainer(spec, reference, _LEARNING_RATE), reference.samples
        count, left = divmod(spec["epoch_size"] or len(samples), len(samples))
        self._epoch = [_batch(self.trainer, reference, samples)] * count
        self._epoch += [_batch(self.trainer, reference, samples[:left])] if left else []
        self.items: int = 0
        self.step = self._train
        own_seconds = compile_seconds(lambda: self.trainer.step(self._epoch[0]), self.trainer.compiling_iterations)
        if own_seconds is not None:
            # The checked step ran first, and filled the framework's caches.
            self.compile_seconds = max(own_seconds, checked_seconds - timed(lambda: self.trainer.step(self._epoch[0])))

    def before_timing(self) -> None:
        self._bias_before = self.trainer.last_bias()

    def outputs(self) -> Dict[str, float]:
        bias = self.trainer.last_bias()
        if np.array_equal(bias, self._bias_before):
            raise Failure("The timed steps did not change the weights, so their time is not reported.")
        if not np.isfinite(bias).all():
            raise Failure("The timed steps left weights that are no numbers, so their time is not reported.")
        return self._errors

    def _train(self) -> None:
        for batch in self._epoch:
            self.items += self.trainer.step(batch)


def _batch(trainer: Trainer, reference: Reference, samples: Array) -> Any:
    return trainer.batch(reference.inputs(samples), reference.target(samples))


def _check_a_step(make_trainer: MakeTrainer, spec: GraphSpec) -> Tuple[Dict[str, float], float]:
    """Its errors and its time. At a rate of 1 the weights fall by their gradient, summed over the devices."""
    reference = Reference(spec)
    with contextlib.closing(make_trainer(spec, reference, 1)) as trainer:
        batch = _batch(trainer, reference, reference.samples)
        seconds = timed(lambda: trainer.step(batch))
        output_error, after = reference.output_error(trainer.output(), reference.samples), trainer.weights()
        gradient_error = reference.gradient_error(lambda name: reference.tensor(name) - after(name))
    return {"output": output_error, "gradient": gradient_error}, seconds
