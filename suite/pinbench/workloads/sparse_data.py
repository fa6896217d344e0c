"""Writing the matrices of the sparse suite: generated ones, and the first rows of a LIBSVM file."""

import bz2
import io
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pinbench.system.errors import UsageError
from pinbench.workloads.sparse import KEPT_ROW

LONGEST_LINE = 1 << 24
_FORM = "A line is a label, then INDEX:VALUE pairs with ascending indices, all separated by spaces."


def write_matrix(folder: Path, pattern: str, rows: int, columns: int, density: float) -> None:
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


def write_libsvm(folder: Path, path: str, most_rows: int) -> None:
    save_matrix(folder, read_rows(Path(path), most_rows))


def read_rows(path: Path, most_rows: int) -> Any:
    """Indices count from 1, unless these rows hold a 0."""
    rows = []
    for number, line in _lines(path, most_rows):
        try:
            rows.append(_parse(line))
        except ValueError as error:
            raise UsageError(f"{path}, line {number}: {str(error)[:200]}\n{_FORM}") from None
    if not any(values.any() for _, values in rows):
        raise UsageError(f"{path} holds no INDEX:VALUE pair that is not zero. {_FORM}")
    indices, values = (np.concatenate(each) for each in zip(*rows, strict=True))
    indices -= min(1, indices.min())
    starts = np.cumsum([0, *(len(each) for each, _ in rows)])
    return csr_array((values, indices, starts), shape=(len(rows), int(indices.max()) + 1))


def _lines(path: Path, most_rows: int) -> list[tuple[int, str]]:
    opener: Any = bz2.open if path.suffix.lower() == ".bz2" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            lines = enumerate(iter(lambda: _line(path, file), ""), 1)
            rows = ((number, line) for number, line in lines if line.partition("#")[0].strip())
            return list(itertools.islice(rows, most_rows))
    except (OSError, EOFError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Give plain text, or a whole .bz2 file.") from None


def _line(path: Path, file: io.TextIOBase) -> str:
    line = file.readline(LONGEST_LINE + 1)
    if len(line) > LONGEST_LINE:
        raise UsageError(f"{path} has a line of over {LONGEST_LINE:,} characters, which is the limit. {_FORM}")
    return line


def _parse(line: str) -> tuple[Any, Any]:
    """A row may have several labels or none, and a query's id."""
    words = line.partition("#")[0].split()
    if ":" not in words[0]:
        list(map(float, words.pop(0).split(",")))  # the labels are only checked
    pairs = [word.partition(":") for word in words[bool(words and words[0].startswith("qid:")) :]]
    try:
        indices = np.array([int(index) for index, _, _ in pairs], "i4")
    except OverflowError:
        raise ValueError("an index is over 2,147,483,647") from None
    with np.errstate(over="ignore"):
        values = np.array([float(value) for _, _, value in pairs], "f4")
    if (indices < 0).any() or (np.diff(indices) <= 0).any():
        raise ValueError("its indices are not sorted and unique, from 0 or 1 up")
    if not np.isfinite(values).all():
        raise ValueError("a value is no finite float32")
    return indices, values
