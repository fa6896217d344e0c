"""Training steps, counted and checked."""

import abc
from typing import Any, Callable, Dict, Optional

import numpy as np

from pinbench_worker.arrays.reference import Array, Reference
from pinbench_worker.work import Failure, Work

# So low that the two samples are never learnt: a saturated softmax would fill the gradients with denormal numbers.
_LEARNING_RATE = 1e-5


class Trainer(abc.ABC):
    """A graph in a framework, with plain SGD on the batch's mean cross-entropy."""

    @abc.abstractmethod
    def restart(self, learning_rate: float) -> None:
        """From the seeded weights."""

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
    def last_bias(self) -> Array: ...


class Steps(Work):
    def __init__(self, trainer: Trainer, reference: Reference, epoch_size: Optional[int]) -> None:
        self.trainer = trainer
        self.items: int = 0

        def batch_of(samples: Array) -> Any:
            return trainer.batch(reference.inputs(samples), reference.target(samples))

        whole = batch_of(reference.samples)
        count, left = divmod(epoch_size or len(reference.samples), len(reference.samples))
        self._epoch = [whole] * count + ([batch_of(reference.samples[:left])] if left else [])
        self.step = self._train
        self._errors = self._check_a_step(whole, reference)
        trainer.restart(_LEARNING_RATE)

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

    def _check_a_step(self, batch: Any, reference: Reference) -> Dict[str, float]:
        """At a rate of 1 the weights fall by their gradient, so this checks the update and the devices' sum too."""
        self.trainer.restart(1)
        self.trainer.step(batch)
        output_error, after = reference.output_error(self.trainer.output(), reference.samples), self.trainer.weights()
        return {
            "output": output_error,
            "gradient": reference.gradient_error(lambda name: reference.tensor(name) - after(name)),
        }
