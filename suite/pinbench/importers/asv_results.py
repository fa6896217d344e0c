"""asv's result files, of versions 1 and 2."""

import itertools
import math
from typing import Any

from pydantic import BaseModel, JsonValue

from pinbench.importers.sheet import Entry, Sheet, stated
from pinbench.results.run import Reading
from pinbench.system.errors import UsageError
from pinbench.workloads import MOST_CASES
from pinbench.workloads.user.bench_file import as_param

# The files hold no units, so a benchmark's kind is told by its name.
_UNITS = {"time": "s", "mem": "bytes", "peakmem": "bytes"}
_SINGLE = ("params", "version", "started_at", "duration", "profile", "samples")


class _File(BaseModel):
    version: int
    commit_hash: str
    params: dict[str, str | None] = {}
    python: str | None = None
    requirements: dict[str, str | None] = {}
    env_vars: dict[str, str | None] = {}
    result_columns: list[str] = []
    results: dict[str, Any]


class _Row(BaseModel, extra="allow"):
    result: list[float | None] | float | None = None
    params: list[list[str]] | None = None
    version: str | None = None


def read_asv(document: dict[str, Any]) -> Sheet:
    file = _File.model_validate(document)
    if len(file.results) > MOST_CASES:
        raise UsageError(f"It has over {MOST_CASES:,} cases, which is the limit. Split it.")
    rows = {name: _row(each, file.result_columns) for name, each in file.results.items()}
    if file.version > 2:
        raise UsageError(f"It has asv's format version {file.version}, and pinbench reads 1 and 2.")
    facts = {"commit": file.commit_hash, "python": file.python}
    facts |= {"cpu": file.params.get("cpu"), "architecture": file.params.get("arch")}
    sheet = Sheet(
        "result file of asv",
        facts=stated(facts),
        packages=stated(file.requirements),
        variables=stated(file.env_vars),
    )
    for name, row in rows.items():
        _add(sheet, name, row)
    return sheet


def _row(stored: Any, columns: list[str]) -> _Row:
    """In version 2 a row may be shorter than the columns."""
    if columns and isinstance(stored, list):
        stored = dict(zip(columns, stored, strict=False))
    return _Row.model_validate(stored if isinstance(stored, dict) else {"result": stored})


def _add(sheet: Sheet, name: str, row: _Row) -> None:
    count = math.prod(map(len, row.params or []))
    if len(sheet.entries) + count > MOST_CASES:
        raise UsageError(f"With {name} it has over {MOST_CASES:,} cases, which is the limit. Split it.")
    values = row.result if isinstance(row.result, list) else [row.result] * (count if row.result is None else 1)
    if len(values) != count:
        raise UsageError(f"{name} has {len(values)} results for {count} combinations of its params.")
    function = name.rpartition(".")[2].lower()
    unit = next((unit for prefix, unit in _UNITS.items() if function.startswith(prefix)), "unknown")
    for position, (value, combination) in enumerate(zip(values, itertools.product(*row.params or []), strict=True)):
        params = {f"param{number}": as_param(text) for number, text in enumerate(combination, 1)}
        entry = Entry(name, params, None, identity=row.version)
        if value is None:
            entry.problem = "failed", "asv recorded a failure."
        elif not math.isfinite(value):
            entry.problem = "unsupported", "asv skipped it."
        else:
            entry.reading = Reading(value=value, unit=unit, details=_details(row, position))
            if unit != "s" or value <= 0:
                entry.problem = "unsupported", f"Its figure, {value:g} ({unit}), is no time."
        sheet.entries.append(entry)


def _details(row: _Row, position: int) -> dict[str, JsonValue]:
    columns = {name: each for name, each in (row.model_extra or {}).items() if name not in _SINGLE}
    own = {name: each[position] for name, each in columns.items() if isinstance(each, list) and position < len(each)}
    return {name: each for name, each in own.items() if isinstance(each, int | float) and math.isfinite(each)}
