"""SciPy's sparse products, which use one thread and no BLAS, and NumPy's dense ones."""

from typing import Any

import numpy as np
import scipy.sparse

from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.sparse import Algebra, Products, Rows
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Work


def prepare(spec: SparseSpec) -> Work:
    return Products(SciPyArrays(), spec)


class SciPyArrays(Algebra):
    def csr(self, rows: Rows) -> Any:
        return scipy.sparse.csr_array(rows[:3], shape=(len(rows.starts) - 1, rows.width))

    def dense(self, array: Array) -> Any:
        return array

    def row_sparse(self, array: Array, kept: Array) -> Any:
        """SciPy has no such storage, and CSR is the nearest."""
        return scipy.sparse.csr_array(array)

    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        return (left.T if transposed else left) @ right

    def to_numpy(self, product: Any) -> Array:
        return product if isinstance(product, np.ndarray) else product.toarray()
