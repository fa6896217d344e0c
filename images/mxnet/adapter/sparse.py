"""mx.nd.dot on each kind of storage."""

from typing import Any

import mxnet as mx

from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.sparse import Algebra, Products, Rows
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Work

from .support import contexts, dismiss_copying_threads


def prepare(spec: SparseSpec) -> Work:
    work = Products(NDArrays(contexts(spec)[0]), spec)
    dismiss_copying_threads()
    return work


class NDArrays(Algebra):
    def __init__(self, context: Any) -> None:
        self._context = context

    def csr(self, rows: Rows) -> Any:
        return mx.nd.sparse.csr_matrix(rows[:3], shape=(len(rows.starts) - 1, rows.width), ctx=self._context)

    def dense(self, array: Array) -> Any:
        return mx.nd.array(array, self._context)

    def row_sparse(self, array: Array, kept: Array) -> Any:
        return mx.nd.sparse.row_sparse_array((array[kept], kept), shape=array.shape, ctx=self._context)

    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        product = mx.nd.dot(left, right, transpose_a=transposed)
        product.wait_to_read()
        return product

    def to_numpy(self, product: Any) -> Array:
        return product.asnumpy()
