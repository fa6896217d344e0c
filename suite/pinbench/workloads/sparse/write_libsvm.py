"""Write the first rows of a LIBSVM file as a sparse matrix."""

import bz2
import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from pinbench.system.errors import UsageError
from pinbench.workloads.sparse.write_matrix import save_matrix

LONGEST_LINE = 1 << 24
_FORM = "A line is a label, then INDEX:VALUE pairs with ascending indices, all separated by spaces."


def write(folder: Path, path: str, most_rows: int) -> None:
    save_matrix(folder, read_rows(Path(path), most_rows))


def read_rows(path: Path, most_rows: int) -> Any:
    """Indices count from 1, unless these rows hold a 0."""
    numbered = _lines(path, most_rows)
    try:
        matrix = _parse(numbered)
    except ValueError:
        number, cause = _first_fault(numbered)
        raise UsageError(f"{path}, line {number}: {cause[:200]}\n{_FORM}") from None
    if not matrix.count_nonzero():
        raise UsageError(f"{path} holds no INDEX:VALUE pair that is not zero. {_FORM}")
    return matrix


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


def _parse(numbered: Sequence[tuple[int, str]]) -> Any:
    text = io.BytesIO("".join(line for _, line in numbered).encode())
    try:
        matrix = load_svmlight_file(text, dtype=np.float32, multilabel=True, zero_based="auto")[0]
    except OverflowError:
        raise ValueError("an index is over 2,147,483,647") from None
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is no finite float32")
    return matrix


def _first_fault(numbered: Sequence[tuple[int, str]]) -> tuple[int, str]:
    """By halving, because the reader does not say where it stopped."""
    first = numbered[: (len(numbered) + 1) // 2]
    try:
        _parse(first)
    except ValueError as error:
        return (first[0][0], str(error)) if len(first) == 1 else _first_fault(first)
    return _first_fault(numbered[len(first) :])
