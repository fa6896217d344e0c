"""Products of CSR matrices. TensorFlow 1 has only lists of coordinates."""

from typing import Any, NamedTuple, Tuple

import numpy as np

from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.sparse import Algebra, Products, Rows, row_numbers
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Unsupported, Work

from .support import IS_1, devices_of, naming_what_it_lacks, tf, waiter

Csr = NamedTuple("Csr", [("matrix", Any), ("shape", Tuple[int, int])])


def prepare(spec: SparseSpec) -> Work:
    (device,) = devices_of(spec)
    with naming_what_it_lacks(), tf.device(device):
        work = Products(Tensors(device), spec)
        work.step()
        return work


class Tensors(Algebra):
    def __init__(self, device: str) -> None:
        self._wait = waiter([device])

    def csr(self, rows: Rows) -> Any:
        shape = len(rows.starts) - 1, rows.width
        return _stored(tf.SparseTensor(np.stack([row_numbers(rows), rows.columns], 1), rows.values, shape), shape)

    def dense(self, array: Array) -> Any:
        return tf.identity(array)

    def row_sparse(self, array: Array, kept: Array) -> Any:
        """A product would fill an IndexedSlices in, so CSR is the nearest."""
        if IS_1:
            raise Unsupported("TensorFlow 1 has no product of two sparse matrices")
        return _stored(tf.SparseTensor(np.argwhere(array), array[array != 0], array.shape), array.shape)

    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        if not isinstance(left, Csr):
            product = tf.matmul(left, right, transpose_a=transposed)
        elif IS_1:
            product = tf.sparse.sparse_dense_matmul(left.matrix, right, adjoint_a=transposed)
        elif isinstance(right, Csr):
            product = tf.raw_ops.SparseMatrixSparseMatMul(a=left.matrix, b=right.matrix, type=tf.float32)
        else:
            product = tf.raw_ops.SparseMatrixMatMul(a=left.matrix, b=right, transpose_a=transposed)
        self._wait()
        return product

    def to_numpy(self, product: Any) -> Array:
        if product.dtype == tf.variant:
            product = tf.raw_ops.CSRSparseMatrixToDense(sparse_input=product, type=tf.float32)
        return product.numpy()


def _stored(matrix: Any, shape: Tuple[int, int]) -> Csr:
    if not IS_1:
        parts = {"indices": matrix.indices, "values": matrix.values, "dense_shape": matrix.dense_shape}
        matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(**parts)
    return Csr(matrix, shape)
