"""A MultithreadIterator that decodes with Pillow."""

from typing import Any, Iterator, Optional, Tuple

import chainer

from pinbench_worker.arrays.loading import Epochs, Loader, augmented, labelled_files
from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import LoaderSpec
from pinbench_worker.work import Work

from .lowering import to_numpy
from .training import LinkTrainer


def prepare(spec: LoaderSpec) -> Work:
    steps = spec["training"] and Steps(LinkTrainer, spec["training"])
    return Epochs(Batches(spec, steps), spec, steps)


class Batches(Loader):
    def __init__(self, spec: LoaderSpec, steps: Optional[Steps]) -> None:
        self._spec, self._steps = spec, steps
        images = chainer.datasets.TransformDataset(labelled_files(spec), self._example)
        options = {"repeat": False, "shuffle": False, "n_threads": spec["workers"]}
        self._iterator = chainer.iterators.MultithreadIterator(images, spec["batch"], **options)

    def epoch(self) -> Iterator[Tuple[Any, Array]]:
        self._iterator.reset()
        for images, labels in map(chainer.dataset.concat_examples, self._iterator):
            yield self._steps.trainer.batch({"images": images}, labels) if self._steps else [(images,)], labels

    def pixels(self, batch: Any) -> Array:
        return to_numpy(batch[0][0])

    def _example(self, labelled: Tuple[int, str]) -> Tuple[Array, int]:
        pixels = augmented(labelled[1], self._spec).astype("f4", order="C")
        pixels -= self._spec["mean"]
        pixels /= self._spec["deviation"]
        return pixels, labelled[0]
