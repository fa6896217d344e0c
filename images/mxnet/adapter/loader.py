"""ImageRecordIter, on a RecordIO file that holds exactly one epoch."""

import os
import re
from typing import Any, Iterator, Tuple

import mxnet as mx
import numpy as np

from pinbench_worker.arrays.loading import Epochs, Loader, labelled_files
from pinbench_worker.arrays.reference import Array
from pinbench_worker.printing import printed_by_libraries
from pinbench_worker.protocol import LoaderSpec
from pinbench_worker.work import Unsupported, Work

from .support import dismiss_copying_threads
from .training import steps


def prepare(spec: LoaderSpec) -> Work:
    if not hasattr(mx.io, "ImageRecordIter"):
        raise Unsupported("this build of MXNet has no ImageRecordIter")
    training = spec["training"] and steps(spec["training"])
    # It caps its threads by the number of CPUs, and says so only on standard error.
    with printed_by_libraries() as printed:
        work = Epochs(Records(spec), spec, training)
    dismiss_copying_threads()
    threads = re.search(r"use (\d+) threads for decoding", printed.getvalue())
    if threads and int(threads.group(1)) < spec["workers"]:
        work.warnings = ["MXNet used only {} of the workers, for lack of CPUs.".format(int(threads.group(1)))]
    return work


class Records(Loader):
    def __init__(self, spec: LoaderSpec) -> None:
        self._count, path = spec["count"], _packed(spec)
        self._iterator = mx.io.ImageRecordIter(
            path_imgrec=path,
            # Without an index it decodes many megabytes before it gives the first batch.
            path_imgidx=path + ".idx",
            data_shape=(3, spec["crop"], spec["crop"]),
            batch_size=spec["batch"],
            preprocess_threads=spec["workers"],
            rand_crop=True,
            rand_mirror=True,
            round_batch=False,
            scale=1 / spec["deviation"],
            **dict.fromkeys(("mean_r", "mean_g", "mean_b"), spec["mean"]),
        )

    def epoch(self) -> Iterator[Tuple[Any, Array]]:
        self._iterator.reset()
        position = 0
        for batch in self._iterator:
            # A short last batch is filled with stale rows and says nothing of it, so each record holds its position.
            (images,), numbers = batch.data, batch.label[0].asnumpy()
            fresh = numbers[numbers == np.arange(position, position + len(numbers))]
            position += len(fresh)
            images, labels = images if len(fresh) == len(numbers) else images[: len(fresh)], fresh % self._count
            images.wait_to_read()
            yield mx.io.DataBatch([images], [mx.nd.array(labels)]), labels

    def pixels(self, batch: Any) -> Array:
        return batch.data[0].asnumpy()


def _packed(spec: LoaderSpec) -> str:
    """Later processes find it there."""
    path = "epoch-{}.rec".format(spec["epoch_size"])
    if not os.path.exists(path):
        records = mx.recordio.MXIndexedRecordIO(path + ".idx", path + ".partial", "w")
        for number, (_, file) in enumerate(labelled_files(spec)):
            with open(file, "rb") as image:
                records.write_idx(number, mx.recordio.pack(mx.recordio.IRHeader(0, number, number, 0), image.read()))
        records.close()
        os.rename(path + ".partial", path)
    return path
