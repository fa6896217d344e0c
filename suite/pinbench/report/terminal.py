"""Printing to the terminal, where users' text must stay text."""

import dataclasses
import re
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pinbench.report import Panel, grouped
from pinbench.report.cells import some_of

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# In a pipe or a log, no line is folded.
_UNLIMITED_WIDTH = 10_000


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)


def line(text: str = "", style: str = "") -> None:
    console().print(_plain(text), style=style, soft_wrap=True)


def table(panel: Panel, most_rows: int | None = None) -> None:
    shown = dataclasses.replace(panel, rows=panel.rows[:most_rows]).filled
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(shown.columns):
        grid.add_column(_plain(header), justify="left" if index < shown.text_columns else "right", overflow="fold")
    for row in shown.rows:
        grid.add_row(*map(_plain, row.cells))
    console().print(grid)
    if more := len(panel.rows) - len(shown.rows):
        line(f"and {more} more in the result")


def reasons(cases: Iterable[tuple[str, str, str | None]]) -> None:
    """Each reason once, with the cases that it is about. A case is its status, its label and its reason."""
    for (status, reason), own in grouped((case for case in cases if case[2]), lambda case: (case[0], case[2])).items():
        line(f"{status}: {some_of([name for _, name, _ in own])}: {reason}", "" if status == "unsupported" else "red")


def warnings(texts: Iterable[str]) -> None:
    for text in texts:
        line(f"warning: {text}", "yellow")


def _plain(text: str) -> Text:
    return Text(_CONTROL_CHARACTERS.sub("�", text))
