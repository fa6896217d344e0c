"""Tables of batch sizes by networks, either way round or a row for each pair, that hold rates or times."""

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pinbench.importers.anonymous import without_homes
from pinbench.importers.llama_bench import llama_header
from pinbench.importers.logs import is_score
from pinbench.importers.sheet import REMARKS, Entry, Hints, Sheet, count_row, network
from pinbench.importers.text import Line, Numbers, is_rule, plain, split_cells
from pinbench.results.run import Params, Reading

_BATCH_HEADING = re.compile(r"batch([ _-]?size)?( ?[\\/] ?\w+)?|bs", re.IGNORECASE)
_NETWORK_HEADING = re.compile(r"(network|model)s?( ?[\\/] ?[\w ]+)?", re.IGNORECASE)
_MAY_BE_HEADER = re.compile(r"(?:[\W_]|<\w+>)*+(?:batch|bs|network|model)", re.IGNORECASE)
_MAY_HOLD_KEY = re.compile(
    r"(?:batch(?:[ _-]?size)?|bs|networks?|models?)(?:</\w+>|[*_`\"]){0,3}(?: ?(?:$|[|\t;,])|  )", re.IGNORECASE
)
_SPEED_HEADING = re.compile(r"throughput|speed\b(?!.?up)|rate|fps", re.IGNORECASE)
# Such a column says what was measured, so it is no remark.
_CIRCUMSTANCE = re.compile(r"d(ata)? ?type|precision|units?|device|phase|mode", re.IGNORECASE)
_OTHER_DTYPE = re.compile(r"\b(?:(?:fp|b?float|bf)(?:16|64)|u?int[48]|fp8|half)\b", re.IGNORECASE)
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


@dataclass(frozen=True)
class _Layout:
    separator: str
    margin: int
    """The empty columns to the left of the header."""
    key: int
    """The column that names the rows."""

    def cells(self, line: Line) -> list[str]:
        """The one that names the row comes first."""
        cells = split_cells(line, self.separator)[self.margin :]
        if not self.key or not cells:
            return cells
        return [cells[self.key] if self.key < len(cells) else "", *cells[: self.key], *cells[self.key + 1 :]]


@dataclass
class _Table:
    above: list[str]
    header: _Cells
    layout: _Layout
    rows: list[_Cells]
    remarks: dict[int, list[str]] = field(default_factory=dict)
    """By line."""

    @property
    def separator(self) -> str:
        return self.layout.separator

    def take_column(self, position: int) -> dict[int, str]:
        """By line."""
        lines = [self.header, *self.rows]
        return {line.number: cells.pop(position) for line, cells in lines if position < len(cells)}

    @functools.cached_property
    def has_batches_down(self) -> bool:
        return bool(_BATCH_HEADING.fullmatch(self.header[1][0]))


def read_grids(lines: Sequence[Line], hints: Hints) -> Sheet | None:
    if not any(_header(lines, line) for line in lines):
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
        if layout := _header(lines, line):
            rows, headings = count_row(rows), layout.cells(line)
            is_repeat = table and not above and headings == table.header[1] and not _restarts(table, lines, line)
            if not is_repeat:
                yield from [table] if table else []
                table, above = _Table(above, (line, headings), layout, []), []
            continue
        cells = table.layout.cells(line) if table else []
        if table and (_BATCH.fullmatch(cells[0]) if table.has_batches_down and cells else len(cells) > 1):
            rows = count_row(rows)
            table.rows.append((line, cells))
        elif table and len(cells) > 1 and not table.rows and not cells[0]:
            table.rows.append((line, cells))  # it labels the columns
        elif table and not table.rows and any(units := list(map(_unit_cell, cells))):
            headings = table.header[1]
            headings[1 : len(units)] = map(str.__add__, headings[1:], units[1:])
        else:
            above.append(plain(line.text.strip(' \t,;|#"')).rstrip(":"))
            if table and any(re.fullmatch(r"[\d.,]+", cell) for cell in cells[1:]):
                sheet.warnings.append(f"Line {line.number} has no batch size, and was left out: {line.shown}")
    yield from [table] if table else []


def _unit_cell(cell: str) -> str:
    """What a row of units adds to the heading above it."""
    bracketed = f" ({cell.strip('()[]')})"
    return bracketed if _stated_units([bracketed]) else ""


def _restarts(table: _Table, lines: Sequence[Line], header: Line) -> bool:
    """A header may be repeated within one table, as at a page break. Then the next row is a new one."""
    following = _following(lines, header)
    first = table.layout.cells(following)[:1] if following else []
    return any(cells[:1] == first for _, cells in table.rows)


def _following(lines: Sequence[Line], line: Line) -> Line | None:
    later = range(bisect.bisect(lines, line.number, key=lambda each: each.number), len(lines))
    return next((lines[at] for at in later if not is_rule(lines[at]) and lines[at].text.strip(' \t,;"-')), None)


def _header(lines: Sequence[Line], line: Line) -> _Layout | None:
    """A title may end in ", batch size" too, so a header that starts otherwise needs a row below it."""
    layout = _layout(line)
    if not layout or not layout.key:
        return layout
    following = _following(lines, line)
    cells = layout.cells(following) if following and not _layout(following) else []
    is_row = any(_is_figure(cell) or _BATCH.fullmatch(cell) or _unit_cell(cell) for cell in cells)
    return layout if len(cells) > 1 and (is_row or not cells[0]) else None


def _is_figure(cell: str) -> bool:
    return bool(re.match(r"[-+~≈<>(]? ?[.,]?\d", cell))


def _layout(line: Line) -> _Layout | None:
    if not (_MAY_BE_HEADER.match(line.text) or _MAY_HOLD_KEY.search(line.text)) or llama_header(line) or is_score(line):
        return None
    for separator in "|\t;, ":
        cells = split_cells(line, separator)
        margin = next((at for at, cell in enumerate(cells) if cell), 0)
        cells = cells[margin:]
        keys = [at for at, cell in enumerate(cells) if _BATCH_HEADING.fullmatch(cell)]
        if any(map(_BATCH.fullmatch, cells)):  # then the batch sizes run across, or it is no header
            first = int(bool(REMARKS.fullmatch(cells[0])))
            keys = [first] if first in keys or _NETWORK_HEADING.fullmatch(cells[first]) else []
        if len(cells) > 1 and keys:
            return _Layout(separator, margin, keys[0])
    return None


def _take_remarks(table: _Table, sheet: Sheet) -> None:
    """A column holds remarks if its heading says so, or if it has words and no figure."""
    headings = table.header[1]
    for position in reversed(range(1, max(len(cells) for _, cells in [table.header, *table.rows]))):
        heading = headings[position] if position < len(headings) else ""
        texts = [cells[position] for _, cells in table.rows if cells[0] and position < len(cells)]
        if not REMARKS.fullmatch(heading):
            if any(map(_is_figure, texts)) or all(map(_NO_FIGURE.fullmatch, texts)) or _CIRCUMSTANCE.fullmatch(heading):
                continue
            column = f"The column {heading!r}" if heading else "A column with no heading"
            sheet.warnings.append(f"{column} holds no figure, and was taken for remarks.")
        taken = table.take_column(position)
        for line, remark in ((line, taken[line.number]) for line, _ in table.rows if taken.get(line.number)):
            if table.separator in ", " and re.fullmatch(r"[\d.]+", remark):
                raise line.error(f"{remark}, under {heading}, may belong to a figure. Save the table with semicolons.")
            if dtype := _OTHER_DTYPE.search(remark):
                sheet.warnings.append(
                    f"Line {line.number} remarks on {dtype[0]}. A table's figures count as float32 without --set dtype."
                )
            table.remarks.setdefault(line.number, []).insert(0, remark)


def _take_networks(table: _Table) -> dict[int, str]:
    """By line, where each row names both its network and its batch size."""
    places = [at for at, heading in enumerate(table.header[1]) if at and _NETWORK_HEADING.fullmatch(heading)]
    return table.take_column(places[0]) if places and table.has_batches_down else {}


def _check_speeds(header: Line, headings: Sequence[str]) -> None:
    """Beside a column of networks, another may as well hold their accuracy or size."""
    for heading in headings:
        if not (_stated_units([heading]) or _TIME.search(heading) or _SPEED_HEADING.match(heading)):
            raise header.error(f"{heading!r} may be no speed. Take that column out, or put (images/s) in its heading.")


def _read_table(table: _Table, title: str | None, hints: Hints, sheet: Sheet) -> None:
    networks = _take_networks(table)
    _take_remarks(table, sheet)
    sublabels = table.rows.pop(0)[1][1:] if table.rows and not table.rows[0][1][0] else []
    if not table.rows:
        raise table.header[0].error("No row with a batch size follows this header.")
    if any(re.fullmatch(r"[\d.,]+", label) for label in sublabels) and table.layout.key:
        raise table.header[0].error("The row below this header has figures and no batch size. Mend it.")
    for line, cells in table.rows:
        if table.layout.key and len(cells) > len(table.header[1]) and any(cells[len(table.header[1]) :]):
            raise line.error("It has more cells than the header. If it has decimal commas, save with semicolons.")
    unit = _table_unit(table.header[0], [*table.header[1], *sublabels], table.above, hints.unit)
    columns = _columns(table, sublabels, hints)
    if networks:
        _check_speeds(table.header[0], [heading for heading, _ in columns.values()])
    figures = [cell for _, cells in table.rows for cell in cells[1:] if not _NO_FIGURE.fullmatch(cell)]
    # Beside 282, or between semicolons, 1.439 may well be 1439.
    is_doubtful = table.separator == ";" or (table.separator != "," and any(map(str.isdigit, figures)))
    numbers = Numbers(figures, may_group_with_points=is_doubtful)
    for line, (first, *cells) in table.rows:
        if line.is_unfinished and _is_cut(table, line, [first, *cells], len(columns), figures[:-1]):
            sheet.leave_out(line)
            continue
        if table.separator == " " and len(cells) < len(columns):
            raise line.error("It has too few cells, and spaces do not say which is empty. Write - in the empty ones.")
        remarks = table.remarks.get(line.number)
        details: Params = {"remark": without_homes(", ".join(remarks))} if remarks else {}
        for position, (heading, label) in columns.items():
            cell = cells[position] if position < len(cells) else ""
            name, size = (heading, first) if table.has_batches_down else (first, heading)
            if networks:
                name, column = networks.get(line.number, ""), _without_unit(heading).strip() * (len(columns) > 1)
                label = ", ".join(filter(None, (column, label)))
            if networks and not name:
                raise line.error("It names no network. Write one in each row.")
            batch, value = _BATCH.fullmatch(size), numbers.read(line, cell)
            if not batch:
                raise table.header[0].error(f"{size!r} is no batch size. Take that column out.")
            if value is None and not _NO_FIGURE.fullmatch(cell):
                raise line.error(f"{cell!r}, under {heading}, is no number. Leave only the figure in that cell.")
            entry = Entry(
                network(_without_unit(name)),
                {"batch": int(batch[1]), "dtype": "float32"},
                None if value is None else Reading(value=value, unit=unit, details=details),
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
    if not is_closed and table.layout.key and table.has_batches_down and text.endswith(cells[0]):
        return _may_be_cut_batch([int(size[1]) for _, row in table.rows if (size := _BATCH.fullmatch(row[0]))])
    return not is_closed and (len(cells) <= width or line.is_cut(cells[-1], others))


def _may_be_cut_batch(sizes: Sequence[int]) -> bool:
    """The last of them, if it breaks the pattern of the others, as 12 does after 32 and 64."""
    *before, last = sizes
    are_powers = all(size.bit_count() == 1 for size in before)
    is_regular = len(set(before)) < len(before) and last == before[-1]
    return bool(before) and not is_regular and (last <= before[-1] or (are_powers and last.bit_count() > 1))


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
