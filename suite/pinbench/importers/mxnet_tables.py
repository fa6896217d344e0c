"""The tables of MXNet's profiler, and of its sparse benchmarks: sparse_op.py, in seconds, and dot.py, in ms."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pinbench.importers.sheet import Entry, Hints, Sheet, count_row
from pinbench.importers.text import NUMBER, Line, Numbers, is_rule, plain, split_cells
from pinbench.results.run import Operator, Params, Reading

_SECTIONS = ("operator", "mxnet_c_api", "device storage", "custom operator")
_FIGURES = ("calls", "total", "min", "max", "average")
_OTHER_UNIT = re.compile(r"[(\[]([uµμn]?s(?:ecs?)?|(?:micro|nano)?seconds|min(?:ute)?s?)[)\]]", re.IGNORECASE)
_IS_NO_TIMING = "A profile holds no time of one iteration. `pinbench explain` compares its operators."

_PRODUCT = re.compile(r"(?:(mxnet|scipy) sparse dot benchmark: *)?dot\((\w+)(\.T|\^T)?, *(\w+)\)", re.IGNORECASE)
_TIME = re.compile(r"t_(scipy_)?(sparse|dense)(\(ms\))?")
_STORAGES = {"dns": "dense", "default": "dense", "rsp": "row-sparse", "row_sparse": "row-sparse"}
_TEXTS = {"context": r"[cg]pu\(\d+\)", "is_transpose": "true|false", "rhs_rsp": "true|false"}


class _ProfileTable(NamedTuple):
    header: Line
    title: str | None
    section: str | None
    rows: list[tuple[Line, list[str]]]


def read_profiles(lines: Sequence[Line], hints: Hints) -> Sheet | None:
    if not any(map(_profile_separator, lines)):
        return None
    sheet = Sheet("profiler table", facts={"target": "mxnet"})
    sheet.warnings.append("A profile's figures are for all its iterations. Before 1.6, MXNet counts each call twice.")
    tables: list[_ProfileTable] = []
    title = section = separator = None
    count = 0
    for line in (line for line in lines if not is_rule(line) and line.text.strip(" \t,;")):
        text = plain(line.text.strip(' \t,;|#"'))
        if found := _profile_separator(line):
            if unit := _OTHER_UNIT.search(line.text):
                raise line.error(f"The profiler's times are in ms, and these are in {unit[1]}. Convert them.")
            count = count_row(count)
            tables.append(_ProfileTable(line, title, section, []))
            separator, title, section = found, None, None
        elif text.lower() in _SECTIONS:
            section = text
        elif separator and _may_be_profile_row(cells := _profile_cells(line, separator)):
            count = count_row(count)
            tables[-1].rows.append((line, cells))
        elif not re.search(r"warn|^(INFO|Profile Statistics|Note)", text, re.IGNORECASE):
            title = text
    for (_, _, section, rows), series in zip(tables, _profile_names(tables, hints), strict=True):
        numbers = Numbers(cell for _, cells in rows for cell in cells[-len(_FIGURES) :])
        for line, cells in rows:
            _add_profile_row(sheet, line, cells, numbers, section, series)
    return sheet


def _profile_separator(line: Line) -> str | None:
    if "total count" not in line.text.lower():
        return None
    for separator in "|\t;, ":
        cells = [cell.lower() for cell in split_cells(line, separator) if cell]
        if cells[:2] == ["name", "total count"]:
            return separator
    return None


def _profile_cells(line: Line, separator: str) -> list[str]:
    if separator != " ":
        return list(filter(None, split_cells(line, separator)))
    words = line.text.split()
    first = next((at for at, word in enumerate(words) if at and re.fullmatch(r"[\d.,]+", word)), len(words))
    return [" ".join(words[:first]), *words[first:]]


def _may_be_profile_row(cells: Sequence[str]) -> bool:
    numbers = sum(bool(re.fullmatch(r"[\d.,]+( ?\w{1,4})?", cell)) for cell in cells[1:])
    return numbers > min(3, (len(cells) - 1) / 2)


def _profile_names(tables: Sequence[_ProfileTable], hints: Hints) -> list[str | None]:
    """A profile's sections stay together. One that comes again starts the next profile."""
    starts: list[int] = []
    profile_of = []
    for position, table in enumerate(tables):
        if not starts or table.section in [each.section for each in tables[starts[-1] : position]]:
            starts.append(position)
        profile_of.append(len(starts) - 1)
    names: Sequence[str | None] = hints.labels or [tables[start].title for start in starts]
    if len(set(names)) != len(starts):
        raise tables[starts[-1]].header.error(f"The file holds {len(starts)} profiles. Name each with --labels.")
    return [names[number] for number in profile_of]


def _add_profile_row(
    sheet: Sheet, line: Line, cells: list[str], numbers: Numbers, section: str | None, series: str | None
) -> None:
    name, *texts = cells
    values = [value for text in texts if (value := numbers.read(line, text)) is not None]
    is_counter = name.startswith("Memory:")
    if len(values) != len(texts) or len(values) not in ((4, 5) if is_counter else (5,)):
        sheet.refuse(line, "A row has a name, a count, and the total, least, most and average time. Mend it.")
        return
    calls, total, *_ = values
    details = dict(zip(_FIGURES if len(values) == len(_FIGURES) else ("calls", *_FIGURES[2:]), values, strict=True))
    if line.is_unfinished and not is_counter and abs(values[-1] - total / (calls or 1)) > 1.01e-4:
        sheet.warnings.append(f"Line {line.number} is cut off, and its average was left out: {line.shown}")
        del details["average"]
    details.pop("total", None)
    label = f"{section}: {name}" if section and section.lower() != "operator" else name
    reading = Reading(label=label, value=total, unit="kB" if is_counter else "ms", details=dict(details))
    operator = Operator(name=name, count=calls, seconds=total / 1000) if label == name and not is_counter else None
    sheet.add(line, Entry("profile", {}, reading, series, profile=operator, problem=("unsupported", _IS_NO_TIMING)))


def read_sparse_tables(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any(map(_is_sparse_header, lines)):
        return None
    sheet = Sheet("sparse benchmark table", facts={"target": "mxnet"})
    header: list[str] = []
    last_cells: list[str] = []
    product = None
    for line in lines:
        cells = _sparse_cells(line)
        if _is_sparse_header(line):
            header = cells
        elif named := _PRODUCT.search(line.text.lower()):
            product = named
        elif header and _may_be_sparse_row(cells, len(header)):
            patterns = (_TEXTS.get(name, NUMBER) for name in header)
            if len(cells) != len(header) or not all(map(re.fullmatch, patterns, cells)):
                sheet.refuse(line, f"A row has a value for each of {' '.join(header)}. Mend it, or take it out.")
            elif line.is_cut(cells[-1], last_cells):
                sheet.leave_out(line)
            elif not product and "context" in header:
                raise line.error("No line before it names the product. Paste from the line with dot(…) on.")
            else:
                last_cells = cells[-1:]
                _add_sparse_row(sheet, line, dict(zip(header, cells, strict=True)), product)
    return sheet


def _sparse_cells(line: Line) -> list[str]:
    return list(map(plain, line.text.lower().split()))


def _may_be_sparse_row(cells: Sequence[str], width: int) -> bool:
    are_numbers = [bool(re.fullmatch(r"[\d.,]+", cell)) for cell in cells]
    return are_numbers[0] or sum(are_numbers) > width / 2


def _is_sparse_header(line: Line) -> bool:
    if "%" not in line.text or "density" not in line.text.lower():
        return False
    cells = _sparse_cells(line)
    return {"m", "k", "n"} <= set(cells) and cells[0].endswith("density(%)") and any(map(_TIME.fullmatch, cells))


def _add_sparse_row(sheet: Sheet, line: Line, row: dict[str, str], product: re.Match[str] | None) -> None:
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
