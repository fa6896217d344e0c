"""The data suite. An iteration is one epoch through the loader."""

import functools
from pathlib import Path

import numpy as np

from pinbench.request.values import Grid
from pinbench.results.run import DescribedDefinition, Params
from pinbench.system.files import value_hash
from pinbench.workloads.built_in import BuiltIn, number
from pinbench.workloads.generated_data import written
from pinbench.workloads.graphs.workloads import Training
from pinbench_worker.protocol import LoaderSpec, Placement

_IMAGES = {"count": 256, "width": 340, "height": 256}
_AUGMENTATION = {"crop": 224, "mean": 128, "deviation": 64}
# The batches that a loader may hold.
_PREFETCHED = 20
# A framework may pack an epoch into one file, which has to stay in the page cache.
_JPEG_BYTES = 50_000
_JPEG_QUALITY = 90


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

    def spec(self, params: Params, placement: Placement) -> LoaderSpec:
        return {
            "kind": "loader",
            "images": _images().name,
            "count": _IMAGES["count"],
            "height": _IMAGES["height"],
            "width": _IMAGES["width"],
            "crop": _AUGMENTATION["crop"],
            "mean": _AUGMENTATION["mean"],
            "deviation": _AUGMENTATION["deviation"],
            "batch": number(params, "batch"),
            "epoch_size": number(params, "epoch_size"),
            "workers": number(params, "workers"),
            "training": self._consumer.graph_spec(_step(params), placement) if self._consumer else None,
            **placement,
        }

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
    return written("loading:write_images", "the JPEG images", None, **_IMAGES)


def _step(params: Params) -> Params:
    return {"batch": params["batch"], "dtype": "float32"}


def write_images(folder: Path, count: int, width: int, height: int) -> None:
    """Each has a mean colour of its own, which any large crop of it keeps."""
    from PIL import Image  # only the child that writes them needs it

    rng = np.random.default_rng(0)
    colours = rng.integers(70, 186, (count, 3))
    for index, colour in enumerate(colours):
        # Detail at two scales makes the files about as large as photographs.
        blotches = rng.normal(0, 18, (height // 4, width // 4, 3)).repeat(4, axis=0).repeat(4, axis=1)
        pixels = colour + blotches + rng.normal(0, 4, (height, width, 1))
        Image.fromarray(pixels.round().clip(0, 255).astype("u1")).save(folder / f"{index}.jpg", quality=_JPEG_QUALITY)
    np.save(folder / "colours.npy", colours)
