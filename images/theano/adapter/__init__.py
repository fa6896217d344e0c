"""Theano 1.0, on a CPU."""

import os
from typing import Optional

import theano

from pinbench_worker.protocol import Identity

theano.config.openmp = os.environ["OMP_NUM_THREADS"] != "1"


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    if not (theano.config.cxx and theano.config.blas.ldflags):
        raise ImportError("Theano found no g++ or no BLAS, and would run its operators in Python")
    return {"version": theano.__version__, "commit": None, "flags": {"openmp": str(theano.config.openmp)}}
