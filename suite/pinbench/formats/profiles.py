"""The tables of MXNet's profiler, as it prints them or as they are retyped."""

import re
from collections.abc import Sequence

from pinbench.formats.cells import Numbers, is_rule, plain, split_cells
from pinbench.formats.sheet import Entry, Hints, Sheet, count_row
from pinbench.formats.text import Line
from pinbench.results.run import Operator, Reading

_SECTIONS = ("operator", "mxnet_c_api", "device storage", "custom operator")
_FIGURES = ("calls", "total", "min", "max", "average")
_OTHER_UNIT = re.compile(r"[(\[]([uµμn]?s(?:ecs?)?|(?:micro|nano)?seconds|min(?:ute)?s?)[)\]]", re.IGNORECASE)
_IS_NO_TIMING = "A profile holds no time of one iteration. `pinbench explain` compares its operators."


def read_profiles(lines: Sequence[Line], hints: Hints) -> Sheet | None:
    if not any(map(_separator, lines)):
        return None
    sheet = Sheet("profiler table", facts={"target": "mxnet"})
    sheet.warnings.append("A profile's figures are for all its iterations. Before 1.6, MXNet counts each call twice.")
    tables: list[tuple[Line, str | None, str | None, list[tuple[Line, list[str]]]]] = []
    title = section = separator = None
    count = 0
    for line in (line for line in lines if not is_rule(line) and line.text.strip(" \t,;")):
        text = plain(line.text.strip(' \t,;|#"'))
        if found := _separator(line):
            if unit := _OTHER_UNIT.search(line.text):
                raise line.error(f"The profiler's times are in ms, and these are in {unit[1]}. Convert them.")
            count = count_row(count)
            tables.append((line, title, section, []))
            separator, title, section = found, None, None
        elif text.lower() in _SECTIONS:
            section = text
        elif separator and _may_be_row(cells := _cells(line, separator)):
            count = count_row(count)
            tables[-1][3].append((line, cells))
        elif not re.search(r"warn|^(INFO|Profile Statistics|Note)", text, re.IGNORECASE):
            title = text
    for (_, _, section, rows), series in zip(tables, _series(tables, hints), strict=True):
        numbers = Numbers(cell for _, cells in rows for cell in cells[-len(_FIGURES) :])
        for line, cells in rows:
            _add(sheet, line, cells, numbers, section, series)
    return sheet


def _separator(line: Line) -> str | None:
    if "total count" not in line.text.lower():
        return None
    for separator in "|\t;, ":
        cells = [cell.lower() for cell in split_cells(line, separator) if cell]
        if cells[:2] == ["name", "total count"]:
            return separator
    return None


def _cells(line: Line, separator: str) -> list[str]:
    if separator != " ":
        return list(filter(None, split_cells(line, separator)))
    words = line.text.split()
    first = next((at for at, word in enumerate(words) if at and re.fullmatch(r"[\d.,]+", word)), len(words))
    return [" ".join(words[:first]), *words[first:]]


def _may_be_row(cells: Sequence[str]) -> bool:
    numbers = sum(bool(re.fullmatch(r"[\d.,]+( ?\w{1,4})?", cell)) for cell in cells[1:])
    return numbers > min(3, (len(cells) - 1) / 2)


def _series(tables: Sequence[tuple[Line, str | None, str | None, object]], hints: Hints) -> list[str | None]:
    """A profile's sections stay together. One that comes again starts the next profile."""
    starts: list[int] = []
    profile_of = []
    for position, (_, _, section, _) in enumerate(tables):
        if not starts or section in [each[2] for each in tables[starts[-1] : position]]:
            starts.append(position)
        profile_of.append(len(starts) - 1)
    names: Sequence[str | None] = hints.labels or [tables[start][1] for start in starts]
    if len(set(names)) != len(starts):
        raise tables[starts[-1]][0].error(f"The file holds {len(starts)} profiles. Name each with --labels.")
    return [names[number] for number in profile_of]


def _add(sheet: Sheet, line: Line, cells: list[str], numbers: Numbers, section: str | None, series: str | None) -> None:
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
