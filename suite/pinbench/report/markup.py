"""Markdown's spelling, in which users' text stays text."""

import re
from collections.abc import Iterator

from pinbench.report import Panel

_MAY_BE_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#@$!]|:\S|www\.|GH-|^\s*([-+=]|\d+[.)]\s)", re.IGNORECASE)
_LINE_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def text(typed: str, in_table: bool = False) -> str:
    """Only inside code does GitHub leave everything alone: markup, links, mentions and emoji."""
    typed = _LINE_BREAKS.sub(" ", typed).strip()
    if not _MAY_BE_MARKUP.search(typed):
        return typed
    return code(typed.replace("|", "\\|") if in_table else typed)


def code(typed: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", typed)), default=0))
    padding = " " * ("`" in typed)
    return f"{fence}{padding}{_LINE_BREAKS.sub(' ', typed)}{padding}{fence}"


def table(panel: Panel) -> Iterator[str]:
    if (shown := panel.filled).columns:
        rows = (shown.columns, *(row.cells for row in shown.rows))
        header, *lines = ("| " + " | ".join(text(cell, in_table=True) for cell in row) + " |" for row in rows)
        rule = "|" + "---|" * shown.text_columns + "---:|" * (len(shown.columns) - shown.text_columns)
        yield from ("", header, rule, *lines)


def block(typed: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", typed)), default=0))
    return f"{fence}{language}\n{typed.rstrip()}\n{fence}"
