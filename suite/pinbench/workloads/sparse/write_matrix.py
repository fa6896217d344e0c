"""Write a generated sparse matrix."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pinbench.system.errors import UsageError
from pinbench.workloads.sparse.workloads import KEPT_ROW


def write(folder: Path, pattern: str, rows: int, columns: int, density: float) -> None:
    rng = np.random.default_rng(0)
    budget = max(1, int(rows * columns * density + 1e-6))
    if pattern == "power-law":
        indices = [np.arange(count) for count in _doubling_counts(rows, columns, budget)]
    elif pattern == "uniform":
        counts = (
            rng.multivariate_hypergeometric([columns] * rows, budget) if rows * columns < 1e9 else _even(rows, budget)
        )
        indices = [np.sort(rng.choice(columns, count, replace=False)).astype("i4") for count in counts]
    else:
        indices = [_popular(rng, columns, count) for count in _even(rows, budget)]
    starts = np.cumsum([0, *map(len, indices)])
    values = rng.random(starts[-1], dtype=np.float32)
    if pattern == "power-law":
        values = 1.001 + 1.999 * values
    save_matrix(folder, csr_array((values, np.concatenate(indices), starts), shape=(rows, columns)))


def save_matrix(folder: Path, matrix: Any) -> None:
    np.save(folder / "values.npy", matrix.data.astype("f4", copy=False))
    np.save(folder / "columns.npy", matrix.indices)
    np.save(folder / "starts.npy", matrix.indptr)
    facts = {
        "rows": matrix.shape[0],
        "columns": matrix.shape[1],
        "stored": matrix.nnz,
        "meeting_kept_rows": np.count_nonzero(matrix.indices % KEPT_ROW == 0),
    }
    (folder / "facts.json").write_text(json.dumps({name: int(value) for name, value in facts.items()}))


def _even(rows: int, budget: int) -> Any:
    return np.diff(np.linspace(0, budget, rows + 1).round().astype(int))


def _doubling_counts(rows: int, columns: int, budget: int) -> list[int]:
    """Every row has one entry. Row i is then filled up to 2^(i + 1), until the budget is spent."""
    if budget < 2 * rows:
        raise UsageError(f"A power-law matrix takes two entries a row: a density of at least {2 / columns:.3g}.")
    counts, left = [], budget - rows
    for row in range(rows):
        more = min(left, min(columns, 2 ** min(row + 1, 32)) - 1)
        counts.append(1 + more)
        left -= more
    return counts


def _popular(rng: np.random.Generator, columns: int, count: int) -> Any:
    """As in click data, a few features are in most rows, and most features in hardly any."""
    ranks = np.unique((columns ** rng.random(8 * count)).astype(np.int64))
    scattered = ranks * 7_368_787 % columns
    return np.sort(rng.choice(scattered, count, replace=False))
