"""A DataLoader whose worker processes decode with Pillow, as torchvision's do."""

from typing import Any, Iterator, Optional, Tuple

import torch

from pinbench_worker.arrays.loading import Epochs, Loader, augmented, labelled_files
from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import LoaderSpec
from pinbench_worker.work import Work

from .support import to_numpy
from .training import ModuleTrainer


def prepare(spec: LoaderSpec) -> Work:
    steps = spec["training"] and Steps(ModuleTrainer, spec["training"])
    return Epochs(Batches(spec, steps), spec, steps)


class Images:
    def __init__(self, spec: LoaderSpec) -> None:
        self._spec, self._files = spec, labelled_files(spec)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, position: int) -> Tuple[Any, int]:
        label, file = self._files[position]
        pixels = torch.from_numpy(augmented(file, self._spec)).contiguous().float()
        return pixels.sub_(self._spec["mean"]).div_(self._spec["deviation"]), label


class Batches(Loader):
    def __init__(self, spec: LoaderSpec, steps: Optional[Steps]) -> None:
        self._steps = steps
        options = {"num_workers": spec["workers"], "persistent_workers": True, "pin_memory": is_on_gpu(spec)}
        self._loader = torch.utils.data.DataLoader(Images(spec), spec["batch"], **options)

    def epoch(self) -> Iterator[Tuple[Any, Array]]:
        for images, labels in self._loader:
            batch = self._steps.trainer.batch({"images": images}, labels) if self._steps else ([images], labels)
            yield batch, labels.numpy()

    def pixels(self, batch: Any) -> Array:
        return to_numpy(batch[0][0])
