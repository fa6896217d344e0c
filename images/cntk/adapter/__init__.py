"""CNTK 2.7, on a CPU."""

import os
from typing import Any, Dict, Optional

import cntk

cntk.device.try_set_default_device(cntk.device.cpu())
cntk.cntk_py.set_max_num_cputhreads(int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))


def identify(package: Optional[str], on_gpu: bool) -> Dict[str, Any]:
    return {"version": cntk.__version__, "commit": None, "flags": {}}
