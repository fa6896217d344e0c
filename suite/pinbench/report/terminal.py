"""Printing to the terminal, at its width. Users' text stays text, and nothing depends on colour."""

import dataclasses
import os
import re
import sys
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pinbench.report import Panel
from pinbench.system.progress import folded

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# In a pipe or a log, no line is folded unless COLUMNS asks for it.
_UNLIMITED_WIDTH = 10_000
_GAP, _INDENT = "   ", "  "
Cells = Sequence[Sequence[str]]


def console() -> Console:
    has_width = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
    return Console(markup=False, highlight=False, emoji=False, width=None if has_width else _UNLIMITED_WIDTH)


def line(text: str = "", style: str = "") -> None:
    screen = console()
    screen.print(Text(folded(_plain(text), screen.width)), style=style, soft_wrap=True)


def table(panel: Panel, most_rows: int | None = None) -> None:
    shown = dataclasses.replace(panel, rows=panel.rows[:most_rows]).filled
    headers, *rows = (
        [" ".join(_plain(cell).splitlines()) for cell in cells]
        for cells in (shown.columns, *(row.cells for row in shown.rows))
    )
    if headers:
        screen = console()
        screen.print(Text("\n".join(_fitted(headers, rows, shown.text_columns, screen.width))), soft_wrap=True)
    if more := len(panel.rows) - len(shown.rows):
        line(f"and {more} more in the result")


def _fitted(headers: Sequence[str], rows: Cells, text_columns: int, width: int) -> list[str]:
    """The first layout that fits: as it is, with folded headers, with each name above its row, or as a list."""
    for wraps in (False, True):
        if max(map(cell_len, lines := _grid(headers, rows, text_columns, wraps))) <= width:
            return lines
    for wraps in (False, True) if len(headers) > 1 else ():
        lines = _grid(headers[1:], [row[1:] for row in rows], text_columns - 1, wraps)
        if max(map(cell_len, lines)) + len(_INDENT) <= width:
            head, body = lines[: len(lines) - len(rows)], lines[len(lines) - len(rows) :]
            named = (
                each for row, own in zip(rows, body, strict=True) for each in (folded(row[0], width), _INDENT + own)
            )
            return [*(_INDENT + each for each in head), *named]
    facts = (
        [row[0], *(f"{_INDENT}{name}: {cell}" for name, cell in zip(headers[1:], row[1:], strict=True) if cell)]
        for row in rows
    )
    return [folded(each, width) for own in facts for each in own]


def _grid(headers: Sequence[str], rows: Cells, text_columns: int, wraps: bool) -> list[str]:
    widths = [max((cell_len(row[at]) for row in rows), default=0) for at in range(len(headers))]
    titles = [
        textwrap.wrap(header, max(1, width), break_long_words=False) if wraps else [header]
        for header, width in zip(headers, widths, strict=True)
    ]
    widths = [max([width, *map(cell_len, own)]) for width, own in zip(widths, titles, strict=True)]
    height = max(map(len, titles))

    def joined(cells: Sequence[str]) -> str:
        spaces = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        padded = (x + y if at < text_columns else y + x for at, (x, y) in enumerate(zip(cells, spaces, strict=True)))
        return _GAP.join(padded).rstrip()

    head = zip(*([""] * (height - len(own)) + own for own in titles), strict=True)
    return [*map(joined, head), "─" * (sum(widths) + len(_GAP) * (len(widths) - 1)), *map(joined, rows)]


def _plain(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("�", text)
