"""torch.mm on CSR tensors."""

from typing import Any

import torch

from pinbench_worker.arrays.reference import Array
from pinbench_worker.arrays.sparse import Algebra, Products, Rows
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Work

from .support import device_of, naming_what_it_lacks, to_numpy, wait_for


def prepare(spec: SparseSpec) -> Work:
    with naming_what_it_lacks():
        work = Products(Tensors(device_of(spec)), spec)
        work.step()
        return work


class Tensors(Algebra):
    def __init__(self, device: Any) -> None:
        self._device = device

    def csr(self, rows: Rows) -> Any:
        starts, columns = (torch.tensor(indices, dtype=torch.int32) for indices in (rows.starts, rows.columns))
        shape = len(starts) - 1, rows.width
        return torch.sparse_csr_tensor(starts, columns, torch.tensor(rows.values), shape, device=self._device)

    def dense(self, array: Array) -> Any:
        return torch.as_tensor(array, device=self._device)

    def row_sparse(self, array: Array, kept: Array) -> Any:
        """No product takes PyTorch's own row-sparse tensors, and CSR is the nearest."""
        stored = torch.as_tensor(array).to_sparse_csr()
        return self.csr(Rows(stored.values(), stored.col_indices(), stored.crow_indices(), array.shape[1]))

    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        product = torch.mm(left.t() if transposed else left, right)
        wait_for(self._device)
        return product

    def to_numpy(self, product: Any) -> Array:
        return to_numpy(product.to_dense())
