"""F.sparse_matmul, whose one sparse storage is a list of coordinates."""

from typing import Any

import chainer
import chainer.functions as F

from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.arrays.sparse import Algebra, Products, Rows, row_numbers
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Unsupported, Work

from .lowering import device_of, to_numpy, wait_for


def prepare(spec: SparseSpec) -> Work:
    chainer.global_config.enable_backprop = False
    return Products(Variables(device_of(spec) if is_on_gpu(spec) else chainer.get_device("@numpy")), spec)


class Variables(Algebra):
    def __init__(self, device: Any) -> None:
        self._device = device

    def csr(self, rows: Rows) -> Any:
        parts = map(self.dense, (rows.values, row_numbers(rows).astype("i4"), rows.columns.astype("i4")))
        return chainer.utils.CooMatrix(*parts, (len(rows.starts) - 1, rows.width), order="C")

    def dense(self, array: Array) -> Any:
        return self._device.send(array)

    def row_sparse(self, array: Array, kept: Array) -> Any:
        raise Unsupported("Chainer has no product of two sparse matrices")

    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        multiply = F.sparse_matmul if isinstance(left, chainer.utils.CooMatrix) else F.matmul
        product = multiply(left, right, transa=transposed)
        wait_for(self._device)
        return product

    def to_numpy(self, product: Any) -> Array:
        return to_numpy(product.array)
