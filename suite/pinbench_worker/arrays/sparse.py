"""Products of a sparse matrix's batches of rows, counted and checked."""

import abc
import math
import os
from typing import Any, Dict, List, NamedTuple

import numpy as np

from pinbench_worker.arrays.reference import Array, distance
from pinbench_worker.protocol import SparseSpec
from pinbench_worker.work import Work

# The right operand repeats after so many values, because drawing a billion would take longer than the work.
_PERIOD = 100_003

Rows = NamedTuple("Rows", [("values", Array), ("columns", Array), ("starts", Array), ("width", int)])


class Algebra(abc.ABC):
    """A framework's matrices."""

    @abc.abstractmethod
    def csr(self, rows: Rows) -> Any: ...

    @abc.abstractmethod
    def dense(self, array: Array) -> Any: ...

    @abc.abstractmethod
    def row_sparse(self, array: Array, kept: Array) -> Any:
        """The array's other rows are zero."""

    @abc.abstractmethod
    def multiply(self, left: Any, right: Any, transposed: bool) -> Any:
        """Returns when the product is there."""

    @abc.abstractmethod
    def to_numpy(self, product: Any) -> Array: ...


class Products(Work):
    def __init__(self, algebra: Algebra, spec: SparseSpec) -> None:
        self._algebra, self._transposed = algebra, spec["transposed"]
        self._batches = _batches(spec)
        self._left = [algebra.dense(_filled(rows)) if spec["dense"] else algebra.csr(rows) for rows in self._batches]
        self._heights = [left.shape[0] for left in self._left]
        rng = np.random.RandomState(0)
        height = self._heights[0] if self._transposed else spec["columns"]
        right = np.resize(rng.uniform(-1, 1, _PERIOD).astype("f4"), (height, spec["outputs"]))
        if spec["kept_row"]:
            right[np.arange(height) % spec["kept_row"] > 0] = 0
        is_row_sparse = spec["kept_row"] and not spec["dense"]
        kept = np.arange(0, height, spec["kept_row"] or height)
        self._right = algebra.row_sparse(right, kept) if is_row_sparse else algebra.dense(right)
        # Freivalds's check: (A B) v must be A (B v), which costs little.
        self._probe = rng.uniform(1, 2, spec["outputs"]).astype("f4")
        self._probed = right @ self._probe
        self._products: List[Any] = []
        self.items: int = 0
        self.step = self._multiply

    def before_timing(self) -> None:
        self._products = []

    def outputs(self) -> Dict[str, float]:
        expected = np.concatenate([self._expected(rows) for rows in self._batches])
        found = [value for each in self._products for value in self._algebra.to_numpy(each) @ self._probe]
        if len(found) != len(expected):
            return {"output": math.inf}
        return {"output": distance(np.array(found), expected, np.sqrt(np.mean(expected**2)))}

    def _multiply(self) -> None:
        self._products = []
        for left, height in zip(self._left, self._heights):
            self._products.append(self._algebra.multiply(left, self._right, self._transposed))
            self.items += height

    def _expected(self, rows: Rows) -> Array:
        numbers = row_numbers(rows)
        if self._transposed:
            return np.bincount(rows.columns, rows.values * self._probed[numbers], rows.width)
        return np.bincount(numbers, rows.values * self._probed[rows.columns], len(rows.starts) - 1)


def _batches(spec: SparseSpec) -> List[Rows]:
    """The last may be short."""
    values, columns, starts = (np.load(os.path.join(spec["matrix"], name + ".npy")) for name in Rows._fields[:3])
    edges = [starts[first : first + spec["batch"] + 1] for first in range(0, len(starts) - 1, spec["batch"])]
    return [Rows(values[at[0] : at[-1]], columns[at[0] : at[-1]], at - at[0], spec["columns"]) for at in edges]


def row_numbers(rows: Rows) -> Array:
    return np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))


def _filled(rows: Rows) -> Array:
    # Not np.zeros, whose untouched pages would all be one page of zeros, always in the cache.
    array = np.full((len(rows.starts) - 1, rows.width), 0, "f4")
    array[row_numbers(rows), rows.columns] = rows.values
    return array
