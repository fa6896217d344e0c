"""The sparse suite. An iteration multiplies every batch of a matrix's rows, which are already in place."""

import abc
import functools
import json
from pathlib import Path
from typing import Any, Literal

from pinbench.request.values import Grid
from pinbench.results.run import Data, DescribedDefinition, Params
from pinbench.system.errors import UsageError
from pinbench.system.files import file_hash, value_hash
from pinbench.workloads.built_in import BuiltIn, number, shape_of
from pinbench.workloads.generated_data import written
from pinbench.workloads.user.snapshot import DataFiles
from pinbench_worker.protocol import Placement, SparseSpec

Product = Literal["csr × dense", "csrᵀ × dense", "csr × row_sparse"]
_STORAGES: Grid = {"storage": ["sparse", "dense"]}
_ROWS: Grid = {"epoch_size": [2000], **_STORAGES}
MOST_FILES = 100
# A row_sparse operand keeps one row in so many.
KEPT_ROW = 20


class SparseProduct(BuiltIn):
    kind = "sparse"
    product: Product = "csr × dense"
    description: str
    data: Data | None = None

    @property
    def family(self) -> str:
        return "sparse"

    @functools.cached_property
    def identity(self) -> str:
        return value_hash([self.product, self.data.sha256 if self.data else self.description])

    @property
    def definition(self) -> DescribedDefinition:
        return DescribedDefinition(kind="sparse", identity=self.identity, description=self.description, data=self.data)

    @abc.abstractmethod
    def _matrix(self, params: Params) -> Path: ...

    @abc.abstractmethod
    def _sizes(self, params: Params) -> tuple[int, int, int, float]:
        """The matrix's rows and columns, the other operand's columns, and about how many entries are stored."""

    def mounts(self, params: Params) -> dict[str, Path]:
        return {(folder := self._matrix(params)).name: folder}

    def spec(self, params: Params, placement: Placement) -> SparseSpec:
        rows, columns, outputs, _ = self._sizes(params)
        return {
            "kind": "sparse",
            "matrix": self._matrix(params).name,
            "columns": columns,
            "outputs": outputs,
            "batch": number(params, "batch") if "batch" in params else rows,
            "transposed": self.product == "csrᵀ × dense",
            "kept_row": KEPT_ROW if self.product == "csr × row_sparse" else None,
            "dense": params["storage"] == "dense",
            **placement,
        }

    def expected_items(self, params: Params) -> int:
        return self._sizes(params)[0]

    def flops(self, params: Params, items: int) -> float | None:
        """Of the entries that are stored, so a sparse product has fewer."""
        _, columns, outputs, _ = self._sizes(params)
        stored = self._facts(params)["meeting_kept_rows" if self.product == "csr × row_sparse" else "stored"]
        return 2 * outputs * (items * columns if params["storage"] == "dense" else stored) or None

    def memory_bytes(self, params: Params) -> float:
        rows, columns, outputs, stored = self._sizes(params)
        dense = rows * columns if params["storage"] == "dense" else 0
        return 4.0 * (dense + 2 * (rows + columns) * outputs + 12 * stored)

    def _facts(self, params: Params) -> Any:
        return json.loads((self._matrix(params) / "facts.json").read_bytes())


class Generated(SparseProduct):
    """`shape` is [m, k, n]: the sparse matrix is m × k, and the other operand has n columns."""

    def __init__(self, name: str, product: Product, small: Grid) -> None:
        defaults: Grid = {
            "shape": [[512, 50_000, 64]],
            "distribution": ["uniform", "power-law"],
            "density": [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0],
            **_STORAGES,
        }
        super().__init__(f"sparse/{name}", defaults, {"shape": [[256, 10_000, 64]], **small})
        self.product = product
        self.description = f"{product}, on a generated matrix"

    def _matrix(self, params: Params) -> Path:
        rows, columns, _ = shape_of(params)
        arguments = {"pattern": params["distribution"], "rows": rows, "columns": columns, "density": params["density"]}
        return written("sparse_data:write_matrix", f"a {params['distribution']} matrix", **arguments)

    def _sizes(self, params: Params) -> tuple[int, int, int, float]:
        rows, columns, outputs = shape_of(params)
        return rows, columns, outputs, rows * columns * float(str(params["density"]))


class StandIn(SparseProduct):
    def __init__(self, original: str, features: int, per_row: int, batch: int, outputs: int) -> None:
        defaults: Grid = {"batch": [batch], "outputs": [outputs], **_ROWS}
        super().__init__(f"sparse/{original}-stand-in", defaults, {"outputs": [1], "storage": ["sparse"]})
        self._features, self._per_row = features, per_row
        self.description = (
            f"csr × dense, on generated rows that stand in for {original}: {per_row} of {features:,} features in each"
        )

    def _matrix(self, params: Params) -> Path:
        sizes = {"rows": params["epoch_size"], "columns": self._features, "density": self._per_row / self._features}
        return written("sparse_data:write_matrix", f"the rows of {self.name}", pattern="clicks", **sizes)

    def _sizes(self, params: Params) -> tuple[int, int, int, float]:
        rows = number(params, "epoch_size")
        return rows, self._features, number(params, "outputs"), rows * self._per_row


class UsersRows(SparseProduct):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, {"batch": [128], "outputs": [32], **_ROWS}, {"epoch_size": [200], "outputs": [1]})
        self._path = path
        self.description = "csr × dense, on the first rows of a LIBSVM file"
        self.data = Data(name=path.name, sha256=file_hash(path))

    def _matrix(self, params: Params) -> Path:
        rows = params["epoch_size"]
        what = f"the rows of {self._path}"
        return written("sparse_data:write_libsvm", what, [self.identity, rows], path=str(self._path), most_rows=rows)

    def _sizes(self, params: Params) -> tuple[int, int, int, float]:
        facts = self._facts(params)
        return facts["rows"], facts["columns"], number(params, "outputs"), facts["stored"]


def on_users_files(data: DataFiles | None) -> list[UsersRows]:
    if not data:
        raise UsageError("sparse/libsvm reads your own LIBSVM files. Name a file or a folder with --data.")
    if data.path.is_file():
        return [UsersRows("sparse/libsvm", data.path)]
    files = sorted(path for path in data.path.iterdir() if path.is_file() and not path.name.startswith("."))
    if not 1 <= len(files) <= MOST_FILES:
        raise UsageError(f"{data.path} holds {len(files)} files. Give a folder of 1 to {MOST_FILES} LIBSVM files.")
    return [UsersRows(f"sparse/libsvm/{path.name}", path) for path in files]
