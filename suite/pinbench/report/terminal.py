"""Printing to the terminal, where users' text must stay text."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# In a pipe or a log, no line is folded.
_UNLIMITED_WIDTH = 10_000


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)


def line(text: str = "", style: str = "") -> None:
    console().print(_plain(text), style=style, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left_columns: int = 1) -> None:
    """The columns after the first `left_columns` hold figures, and are aligned to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        grid.add_column(_plain(header), justify="left" if index < left_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(_plain, row))
    console().print(grid)


def filled_columns(columns: Mapping[str, Sequence[str]], left_columns: int = 1) -> None:
    """A table of those that hold anything."""
    shown = {header: cells for header, cells in columns.items() if any(cells)}
    table(list(shown), zip(*shown.values(), strict=True), left_columns)


def _plain(text: str) -> Text:
    return Text(_CONTROL_CHARACTERS.sub("�", text))
