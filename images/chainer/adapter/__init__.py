"""Chainer 7, on NumPy, iDeep or CuPy."""

from typing import Optional

import chainer
import numpy as np

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    # Libraries load, and show themselves, only when they are used.
    arrays = np.ones((1, 8, 4, 4), "f4"), np.ones((8, 8, 1, 1), "f4")
    chainer.functions.convolution_2d(*(chainer.cuda.to_gpu(array) if on_gpu else array for array in arrays))
    return {"version": chainer.__version__, "commit": None, "flags": {}}
