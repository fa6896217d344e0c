"""Tables of batch sizes by networks, either way round, that hold rates or times."""

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.importers.sheet import Entry, Hints, Sheet, count_row, network
from pinbench.importers.text import Line, Numbers, is_rule, plain, split_cells
from pinbench.results.run import Reading

_BATCH_HEADING = re.compile(r"batch([ _-]?size)?( ?[\\/] ?\w+)?|bs", re.IGNORECASE)
_NETWORK_HEADING = re.compile(r"(network|model)s?( ?[\\/] ?[\w ]+)?", re.IGNORECASE)
_MAY_BE_HEADER = re.compile(r"(?:[\W_]|<\w+>)*+(?:batch|bs|network|model)", re.IGNORECASE)
_BATCH = re.compile(r"(?:batch(?:[ _-]?size)?|bs)? ?=? ?([1-9]\d{0,8})(?:[.,]0+)?", re.IGNORECASE)
_NO_FIGURE = re.compile(r"[-–—]*|n/?a|nan|null|none|oom|out of memory|failed|error|x", re.IGNORECASE)
_Cells = tuple[Line, list[str]]

RATE = "images/s"
_RATE = re.compile(r"[(\[]?(images?|imgs?|samples)(/| per )s(ec(ond)?)?[)\]]?", re.IGNORECASE)
_UNITS = {"s": "s|secs?|seconds?", "ms": "ms|msecs?|milliseconds?", "µs": "[uµμ]s|[uµμ]secs?|microseconds?|ns"}
_BRACKETED = {unit: re.compile(rf"[(\[]({words})(/\w+)?[)\]]", re.IGNORECASE) for unit, words in _UNITS.items()}
_SPELLED = {unit: re.compile(rf"\bin ({words})\b", re.IGNORECASE) for unit, words in _UNITS.items()}
_IMAGES = r"(?:images?|imgs?|samples?)"
_PER = r"(?: ?/ ?| per )"
_SCALE = r"(?:thousands?|millions?|(?:[x×] ?)?1[, ]?000s?|1e\d|10\^\d)"
# Each would be wrong by a factor, if its cells were taken for images a second or for the time of a batch.
_SCALED = re.compile(
    rf"(?<![\w.-])(?:(?:[km] ?|{_SCALE} (?:of )?){_IMAGES}{_PER}s\w*|{_IMAGES}{_PER}(?:m(?:s|in\w*)?|h(?:r|our)?)\b"
    rf"|(?:{_UNITS['s']}|{_UNITS['ms']}|time|latency){_PER}(?:{_IMAGES}|epoch|\d+ \w+)\b"
    rf"|in (?:thousands|millions|minutes|hours)\b)|[(\[](?:k|{_SCALE}|min(?:ute)?s?|h(?:ours?)?)[)\]]",
    re.IGNORECASE,
)
# After a number it is a figure of its own, such as the speed of a download.
_OTHER_RATE = re.compile(rf"(?<![\w.])(?<!\d )(?:[a-z]+{_PER}s(?:ec(?:ond)?)?|[gt]flops)\b", re.IGNORECASE)
_TIME = re.compile(
    rf"(?<![/\w])(?<!per )({_UNITS['ms']}|secs?|seconds|[µμ]s|microseconds|latency|times?|lower is better)\b",
    re.IGNORECASE,
)


@dataclass
class _Table:
    above: list[str]
    header: _Cells
    separator: str
    rows: list[_Cells]

    @functools.cached_property
    def margin(self) -> int:
        return len(split_cells(self.header[0], self.separator)) - len(self.header[1])

    def cells(self, line: Line) -> list[str]:
        """Without the empty columns to the left of the header."""
        return split_cells(line, self.separator)[self.margin :]

    @functools.cached_property
    def has_batches_down(self) -> bool:
        return bool(_BATCH_HEADING.fullmatch(self.header[1][0]))


def read_grids(lines: Sequence[Line], hints: Hints) -> Sheet | None:
    if not any(map(_header, lines)):
        return None
    sheet = Sheet("table")
    tables = list(_tables(lines, sheet))
    titles: list[str | None] = (
        [each.above[-1] if each.above else None for each in tables] if len(tables) > 1 else [None]
    )
    if len(set(titles)) < len(titles):
        if len(hints.labels) != len(tables):
            raise tables[1].header[0].error(f"Nothing tells these {len(tables)} tables apart. Name them with --labels.")
        titles, hints = list(hints.labels), Hints(unit=hints.unit)
    for table, title in zip(tables, titles, strict=True):
        _read_table(table, title, hints, sheet)
    return sheet


def _tables(lines: Sequence[Line], sheet: Sheet) -> Iterator[_Table]:
    table: _Table | None = None
    above: list[str] = []
    rows = 0
    for line in (line for line in lines if not is_rule(line) and line.text.strip(' \t,;"')):
        if header := _header(line):
            rows = count_row(rows)
            is_repeat = table and not above and header[0] == table.header[1] and not _restarts(table, lines, line)
            if not is_repeat:
                yield from [table] if table else []
                table, above = _Table(above, (line, header[0]), header[1], []), []
            continue
        cells = table.cells(line) if table else []
        if table and (_BATCH.fullmatch(cells[0]) if table.has_batches_down and cells else len(cells) > 1):
            rows = count_row(rows)
            table.rows.append((line, cells))
        elif table and len(cells) > 1 and not table.rows and not cells[0]:
            table.rows.append((line, cells))  # it labels the columns
        else:
            above.append(plain(line.text.strip(' \t,;|#"')).rstrip(":"))
            if table and any(re.fullmatch(r"[\d.,]+", cell) for cell in cells[1:]):
                sheet.warnings.append(f"Line {line.number} has no batch size, and was left out: {line.shown}")
    yield from [table] if table else []


def _restarts(table: _Table, lines: Sequence[Line], header: Line) -> bool:
    """A header may be repeated within one table, as at a page break. Then the next row is a new one."""
    later = range(bisect.bisect(lines, header.number, key=lambda line: line.number), len(lines))
    following = next((lines[at] for at in later if not is_rule(lines[at])), None)
    first = table.cells(following)[:1] if following else []
    return any(cells[:1] == first for _, cells in table.rows)


def _header(line: Line) -> tuple[list[str], str] | None:
    if not _MAY_BE_HEADER.match(line.text):
        return None
    for separator in "|\t;, ":
        cells = split_cells(line, separator)
        cells = cells[next((at for at, cell in enumerate(cells) if cell), 0) :]
        is_across = cells and _NETWORK_HEADING.fullmatch(cells[0]) and any(map(_BATCH.fullmatch, cells[1:]))
        if len(cells) > 1 and (is_across or _BATCH_HEADING.fullmatch(cells[0])):
            return cells, separator
    return None


def _read_table(table: _Table, title: str | None, hints: Hints, sheet: Sheet) -> None:
    sublabels = table.rows.pop(0)[1][1:] if table.rows and not table.rows[0][1][0] else []
    if not table.rows:
        raise table.header[0].error("No row with a batch size follows this header.")
    unit = _table_unit(table.header[0], [*table.header[1], *sublabels], table.above, hints.unit)
    columns = _columns(table, sublabels, hints)
    figures = [cell for _, cells in table.rows for cell in cells[1:] if not _NO_FIGURE.fullmatch(cell)]
    # Beside 282, or between semicolons, 1.439 may well be 1439.
    is_doubtful = table.separator == ";" or (table.separator != "," and any(map(str.isdigit, figures)))
    numbers = Numbers(figures, may_group_with_points=is_doubtful)
    for line, (first, *cells) in table.rows:
        if line.is_unfinished and _is_cut(table, line, cells, len(columns), figures[:-1]):
            sheet.leave_out(line)
            continue
        if table.separator == " " and len(cells) < len(columns):
            raise line.error("It has too few cells, and spaces do not say which is empty. Write - in the empty ones.")
        for position, (heading, label) in columns.items():
            cell = cells[position] if position < len(cells) else ""
            name, size = (heading, first) if table.has_batches_down else (first, heading)
            batch, value = _BATCH.fullmatch(size), numbers.read(line, cell)
            if not batch:
                raise table.header[0].error(f"{size!r} is no batch size. Take that column out.")
            if value is None and not _NO_FIGURE.fullmatch(cell):
                raise line.error(f"{cell!r}, under {heading}, is no number. Leave only the figure in that cell.")
            entry = Entry(
                network(_without_unit(name)),
                {"batch": int(batch[1]), "dtype": "float32"},
                None if value is None else Reading(value=value, unit=unit),
                ", ".join(filter(None, (title, label))) or None,
                int(batch[1]),
            )
            if value is None:
                entry.problem = "unsupported", f"The table gives no figure{f' ({cell})' * bool(cell)}."
            sheet.add(line, entry)


def _is_cut(table: _Table, line: Line, cells: Sequence[str], width: int, others: Sequence[str]) -> bool:
    header, text = table.header[0].text.rstrip(" "), line.text.rstrip(" ")
    is_closed = text.endswith(table.separator) and text.count(table.separator) >= header.count(table.separator)
    if table.separator == "|" and header.endswith("|"):
        return not is_closed
    return not is_closed and (len(cells) < width or line.is_cut(cells[-1], others))


def _columns(table: _Table, sublabels: Sequence[str], hints: Hints) -> dict[int, tuple[str, str | None]]:
    """By position, the heading and the label of each. One with no heading belongs to the heading before it."""
    line, (_, *headings) = table.header
    width = max(len(headings), *(len(cells) - 1 for _, cells in table.rows))
    if hints.labels and width == len(headings) * len(hints.labels) and all(headings):
        headings = [heading for heading in headings for _ in hints.labels]
    groups: dict[str, list[int]] = {}
    heading = ""
    for position in range(width):
        own = headings[position] if position < len(headings) else ""
        heading = own or heading
        if own or any(cell for _, cells in table.rows for cell in cells[position + 1 : position + 2]):
            groups.setdefault(heading, []).append(position)
    columns: dict[int, tuple[str, str | None]] = {}
    for heading, positions in groups.items():
        labels: list[str | None] = [sublabels[each] or None if each < len(sublabels) else None for each in positions]
        if len(set(labels)) < len(labels):
            labels = list(hints.labels)
        if len(set(labels)) != len(positions) or not heading:
            where = next((row for row, cells in table.rows if len(cells) - 1 > len(headings)), line)
            commas = " If they are one number with a decimal comma, save with semicolons." * (table.separator == ",")
            raise where.error(
                f"{len(positions)} columns stand under {heading or 'no heading'}, and nothing says which is which. "
                f"Name them, from left to right, with --labels FIRST,SECOND.{commas}"
            )
        columns |= {position: (heading, label) for position, label in zip(positions, labels, strict=True)}
    return columns


def _without_unit(heading: str) -> str:
    for pattern in (_RATE, *_BRACKETED.values()):
        heading = pattern.sub("", heading)
    return heading


def _table_unit(header: Line, headings: Sequence[str], above: Sequence[str], given: str | None) -> str:
    stated = _stated_units(headings)
    if len(stated) > 1:
        raise header.error(f"Its columns have different units: {', '.join(sorted(stated))}. Import each on its own.")
    said = [*above, *headings]
    for scaled in filter(None, map(_SCALED.search, headings if stated else said)):
        raise header.error(f"This table says {scaled[0]!r}. Convert it to images a second, or to the ms of one batch.")
    others = (
        _OTHER_RATE.search(_without_unit(text)) for text in (headings if stated or _stated_units(above) else said)
    )
    for other in filter(None, others if not given else ()):
        raise header.error(f"This table says {other[0]!r}. Convert it to images a second; if it is so, give --unit /s.")
    speaks_of_time = not stated and any(_TIME.search(text) for text in said)
    spelled = {unit for unit, pattern in _SPELLED.items() if any(map(pattern.search, said))}
    stated = stated or _stated_units(above) or spelled
    if stated == {"µs"}:
        raise header.error("Its times are in a unit under a millisecond. Convert them to ms, and give --unit ms.")
    if given:
        unit = RATE if given == "/s" else given
        if stated and unit not in stated and (RATE not in {unit, *stated} or not speaks_of_time):
            raise header.error(f"This table says {' and '.join(sorted(stated))}, and --unit says {given}.")
        return unit
    if speaks_of_time or stated - {RATE}:
        raise header.error("This table may hold times, and not images a second. Give --unit ms, s or /s.")
    return RATE


def _stated_units(texts: Sequence[str]) -> set[str]:
    return {unit for unit, pattern in {RATE: _RATE, **_BRACKETED}.items() if any(map(pattern.search, texts))}
