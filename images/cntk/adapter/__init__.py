"""CNTK 2.7, on a CPU."""

import os
from typing import Optional

import cntk

from pinbench_worker.protocol import Identity

cntk.device.try_set_default_device(cntk.device.cpu())
cntk.cntk_py.set_max_num_cputhreads(int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    return {"version": cntk.__version__, "commit": None, "flags": {}}
