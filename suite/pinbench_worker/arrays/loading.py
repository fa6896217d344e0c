"""Epochs through a framework's image loader, alone or into a training step, counted and checked."""

import abc
import math
import os
import random
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

import numpy as np

from pinbench_worker.arrays.reference import Array, distance
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import LoaderSpec
from pinbench_worker.work import Failure, Work


class Loader(abc.ABC):
    @abc.abstractmethod
    def epoch(self) -> Iterator[Tuple[Any, Array]]:
        """Each batch once it is ready and as a Trainer takes it, with its labels. The last may be short."""

    @abc.abstractmethod
    def pixels(self, batch: Any) -> Array:
        """As NCHW, in RGB."""


def labelled_files(spec: LoaderSpec) -> List[Tuple[int, str]]:
    """The images of one epoch."""
    labels = (number % spec["count"] for number in range(spec["epoch_size"]))
    return [(label, os.path.join(spec["images"], "{}.jpg".format(label))) for label in labels]


def augmented(file: str, spec: LoaderSpec) -> Array:
    """With Pillow, for a framework that leaves decoding to its user. The bytes are in CHW order."""
    from PIL import Image

    with Image.open(file) as image:
        left, top = (random.randrange(size - spec["crop"] + 1) for size in image.size)
        cropped = image.crop((left, top, left + spec["crop"], top + spec["crop"]))
    return np.array(cropped.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.getrandbits(1) else cropped).transpose(
        2, 0, 1
    )


class Epochs(Work):
    def __init__(self, loader: Loader, spec: LoaderSpec, steps: Optional[Steps]) -> None:
        self._loader, self._spec, self._steps = loader, spec, steps
        self.items: int = 0
        self.step = self._epoch
        self.compile_seconds = steps.compile_seconds if steps else None

    def before_timing(self) -> None:
        self._labels: List[Array] = []
        self._waiting = self._whole = 0.0
        if self._steps:
            self._steps.before_timing()

    def waiting_share(self) -> Optional[float]:
        return self._waiting / self._whole if self._steps else None

    def outputs(self) -> Dict[str, float]:
        spec, seen = self._spec, sorted(int(label) for labels in self._labels for label in labels)
        if seen != sorted(label for label, _ in labelled_files(spec)):
            raise Failure(
                "The loader gave {} images, and not each of the {} once.".format(len(seen), spec["epoch_size"])
            )
        pixels, labels = self._loader.pixels(self._last), self._labels[-1].astype(int)
        colours = (np.load(os.path.join(spec["images"], "colours.npy"))[labels] - spec["mean"]) / spec["deviation"]
        is_cropped = pixels.shape == (len(labels), 3, spec["crop"], spec["crop"])
        error = distance(pixels.mean(axis=(2, 3)), colours, 1) if is_cropped else math.inf
        return dict(self._steps.outputs() if self._steps else {}, image=error)

    def _epoch(self) -> None:
        self._labels = []
        began = asked = time.perf_counter()
        for batch, labels in self._loader.epoch():
            self._waiting += time.perf_counter() - asked
            self._labels.append(labels)
            self._last = batch
            self.items += self._steps.trainer.step(batch) if self._steps else len(labels)
            asked = time.perf_counter()
        self._whole += time.perf_counter() - began
