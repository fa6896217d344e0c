"""A tf.data pipeline that decodes only the crop."""

from typing import Any, Iterator, Tuple

from pinbench_worker.arrays.loading import Epochs, Loader, labelled_files
from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.training import Steps
from pinbench_worker.protocol import LoaderSpec
from pinbench_worker.work import Work

from .support import devices_of, tf
from .training import StrategyTrainer

_PREFETCHED = 2


def prepare(spec: LoaderSpec) -> Work:
    devices_of(spec)
    steps = spec["training"] and Steps(StrategyTrainer, spec["training"])
    return Epochs(Pipeline(spec), spec, steps)


class Pipeline(Loader):
    def __init__(self, spec: LoaderSpec) -> None:
        self._spec = spec
        labels, files = map(list, zip(*labelled_files(spec)))
        images = tf.data.Dataset.from_tensor_slices((files, labels)).map(self._augmented, spec["workers"])
        self._dataset = images.batch(spec["batch"]).prefetch(_PREFETCHED)

    def epoch(self) -> Iterator[Tuple[Any, Array]]:
        for images, labels in self._dataset:
            yield [(images, labels)], labels.numpy()

    def pixels(self, batch: Any) -> Array:
        return batch[0][0].numpy().transpose(0, 3, 1, 2)

    def _augmented(self, file: Any, label: Any) -> Any:
        spec, crop = self._spec, self._spec["crop"]
        corner = [tf.random.uniform((), 0, spec[side] - crop + 1, tf.int32) for side in ("height", "width")]
        image = tf.io.decode_and_crop_jpeg(tf.io.read_file(file), [*corner, crop, crop], channels=3)
        image = tf.image.random_flip_left_right(tf.ensure_shape(image, (crop, crop, 3)))
        return (tf.cast(image, tf.float32) - spec["mean"]) / spec["deviation"], label
