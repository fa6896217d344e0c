"""The data suite. An iteration is one epoch through the loader."""

import functools
from pathlib import Path

from pinbench.results.run import DescribedDefinition, Params
from pinbench.system.files import value_hash
from pinbench.workloads.built_in import BuiltIn, number
from pinbench.workloads.graphs.workloads import Training
from pinbench.workloads.suites.networks import RESNET_50_STEP
from pinbench.workloads.workload import Grid, Spec
from pinbench.workloads.written import written

_IMAGES = {"count": 256, "width": 340, "height": 256}
_AUGMENTATION = {"crop": 224, "mean": 128, "deviation": 64}
# The batches that a loader may hold.
_PREFETCHED = 20
# A framework may pack an epoch into one file, which has to stay in the page cache.
_JPEG_BYTES = 50_000


class Loading(BuiltIn):
    kind = "loader"
    prefetches = True

    def __init__(self, name: str, defaults: Grid, small: Grid, consumer: Training | None = None) -> None:
        super().__init__(name, defaults, small)
        self._consumer = consumer

    @functools.cached_property
    def identity(self) -> str:
        return value_hash([_IMAGES, _AUGMENTATION, self._consumer and self._consumer.identity])

    @property
    def definition(self) -> DescribedDefinition:
        description = "Decode generated JPEG images, crop and mirror them at random, normalise and batch them"
        description += f", and feed them to {self._consumer.name}" if self._consumer else ""
        return DescribedDefinition(kind="loader", identity=self.identity, description=description, data=None)

    def mounts(self, params: Params) -> dict[str, Path]:
        return {_images().name: _images()} | (self._consumer.mounts(_step(params)) if self._consumer else {})

    def spec(self, params: Params) -> Spec:
        training = self._consumer and self._consumer.spec(_step(params))
        return {"kind": "loader", "images": _images().name, "training": training, **_IMAGES, **_AUGMENTATION, **params}

    def tolerance(self, what: str, params: Params) -> float:
        return self._consumer.tolerance(what, params) if self._consumer else super().tolerance(what, params)

    def expected_items(self, params: Params) -> int:
        return number(params, "epoch_size")

    def flops(self, params: Params, items: int) -> float | None:
        return self._consumer.flops(_step(params), items) if self._consumer else None

    def fewest_flops(self, params: Params, items: int) -> float | None:
        return self._consumer.fewest_flops(_step(params), items) if self._consumer else None

    def memory_bytes(self, params: Params) -> float:
        batches = 4.0 * _PREFETCHED * number(params, "batch") * 3 * _AUGMENTATION["crop"] ** 2
        packed = _JPEG_BYTES * number(params, "epoch_size")
        return batches + packed + (self._consumer.memory_bytes(_step(params)) if self._consumer else 0)


def _images() -> Path:
    return written("loading.write_images", "the JPEG images", None, **_IMAGES)


def _step(params: Params) -> Params:
    return {"batch": params["batch"], "dtype": "float32"}


DATA = [
    Loading(
        "data/loader",
        {"batch": [32], "epoch_size": [1000], "workers": [1, 2, 4]},
        {"epoch_size": [100], "workers": [1, 2]},
    ),
    Loading(
        "data/feeding",
        {"batch": [32], "epoch_size": [96], "workers": [2]},
        {"batch": [2], "epoch_size": [2], "workers": [1]},
        RESNET_50_STEP,
    ),
]
