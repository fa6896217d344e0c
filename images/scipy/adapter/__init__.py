"""NumPy and SciPy, as the baseline of the sparse suite."""

from typing import Optional

import numpy as np
import scipy

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    np.ones((64, 64)) @ np.ones((64, 64))  # MKL loads its kernels when they are first used
    return {"version": scipy.__version__, "commit": None, "flags": {}}
