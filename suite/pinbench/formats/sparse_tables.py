"""The tables of MXNet's sparse benchmarks: sparse_op.py, in seconds, and the later dot.py, in milliseconds."""

import re
from collections.abc import Sequence

from pinbench.formats.cells import plain
from pinbench.formats.sheet import Entry, Hints, Sheet
from pinbench.formats.text import NUMBER, Line
from pinbench.results.run import Params, Reading

_PRODUCT = re.compile(r"(?:(mxnet|scipy) sparse dot benchmark: *)?dot\((\w+)(\.T|\^T)?, *(\w+)\)", re.IGNORECASE)
_TIME = re.compile(r"t_(scipy_)?(sparse|dense)(\(ms\))?")
_STORAGES = {"dns": "dense", "default": "dense", "rsp": "row-sparse", "row_sparse": "row-sparse"}
_TEXTS = {"context": r"[cg]pu\(\d+\)", "is_transpose": "true|false", "rhs_rsp": "true|false"}


def read_sparse_tables(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any(map(_header, lines)):
        return None
    sheet = Sheet("sparse benchmark table", facts={"target": "mxnet"})
    header: list[str] = []
    last_cells: list[str] = []
    product = None
    for line in lines:
        cells = _cells(line)
        if _header(line):
            header = cells
        elif named := _PRODUCT.search(line.text.lower()):
            product = named
        elif header and _may_be_row(cells, len(header)):
            patterns = (_TEXTS.get(name, NUMBER) for name in header)
            if len(cells) != len(header) or not all(map(re.fullmatch, patterns, cells)):
                sheet.refuse(line, f"A row has a value for each of {' '.join(header)}. Mend it, or take it out.")
            elif line.is_cut(cells[-1], last_cells):
                sheet.leave_out(line)
            elif not product and "context" in header:
                raise line.error("No line before it names the product. Paste from the line with dot(…) on.")
            else:
                last_cells = cells[-1:]
                _add_row(sheet, line, dict(zip(header, cells, strict=True)), product)
    return sheet


def _cells(line: Line) -> list[str]:
    return list(map(plain, line.text.lower().split()))


def _may_be_row(cells: Sequence[str], width: int) -> bool:
    are_numbers = [bool(re.fullmatch(r"[\d.,]+", cell)) for cell in cells]
    return are_numbers[0] or sum(are_numbers) > width / 2


def _header(line: Line) -> bool:
    if "%" not in line.text or "density" not in line.text.lower():
        return False
    cells = _cells(line)
    return {"m", "k", "n"} <= set(cells) and cells[0].endswith("density(%)") and any(map(_TIME.fullmatch, cells))


def _add_row(sheet: Sheet, line: Line, row: dict[str, str], product: re.Match[str] | None) -> None:
    m, k, n = (int(float(row[name])) for name in "mkn")
    if "context" in row and product:
        library, left, transposed, right = product.groups()
    else:
        # On real data the scripts call the batch n, and the other operand's width m.
        library, left, transposed, m, n = None, "csr", row.get("is_transpose") == "true", n, m
        right = "rsp" if row.get("rhs_rsp") == "true" else "dns"
    left, right = (_STORAGES.get(storage, storage) for storage in (left, right))
    densities = {name: round(float(row[name]) / 100, 12) for name in row if name.endswith("density(%)")}
    params: Params = {"shape": [m, k, n], **{name.removesuffix("(%)"): each for name, each in densities.items()}}
    stored = 1.0 if left == "dense" else densities.get("density(%)", densities.get("lhs_density(%)", 1))
    stored *= 1.0 if right == "dense" else densities.get("rhs_density(%)", 0)
    device = row.get("context", "").replace("(0)", "").replace("(", ":").rstrip(")")
    ratios = {name: float(cell) for name, cell in row.items() if "/" in name or name == "speedup"}
    for name, cell in row.items():
        if time := _TIME.fullmatch(name):
            series = "scipy" if time[1] or library == "scipy" else f"mxnet {device}".strip()
            sheet.devices |= {series: device} if device else {}
            entry = Entry(
                f"sparse/{left}{'t' * bool(transposed)}-{right}",
                params | {"storage": time[2]},
                Reading(value=float(cell), unit="ms" if time[3] else "s", details=dict(ratios)),
                series,
                flops=2 * m * k * n * (stored if time[2] == "sparse" else 1),
            )
            sheet.add(line, entry)
