"""JAX 0.4 and later."""

from typing import Optional

import jax

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    # The backend is left alone: a user's own workload may still have to configure it.
    return {"version": jax.__version__, "commit": None, "flags": {}}
