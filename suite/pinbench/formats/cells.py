"""Tables as people type and save them: Markdown, tabs, semicolons or commas, with either decimal mark."""

import csv
import re
from collections.abc import Iterable

from pinbench.formats.text import NUMBER, Line

_MARKUP = re.compile(r"\*\*|__(?=\w)|(?<=\w)__|`|</?(?:b|strong|em|i)>|^\*(?=\w)|(?<=\w)\*$|\\(?=\W|_)")
_GROUPED = r"[1-9]\d{{0,2}}(?:\{}\d{{3}})+"
_SPACING = re.compile(r"(?<=\d)[ '\u2019\u202f\u2009](?=\d{3}\b)")


def plain(text: str) -> str:
    """Without Markdown's emphasis and escapes."""
    return _MARKUP.sub("", text.strip()).strip()


def is_rule(line: Line) -> bool:
    return set(line.text) <= set("-=:+| \t")


def split_cells(line: Line, separator: str) -> list[str]:
    """Without the empty cells at its end."""
    if separator == "|":
        cells = re.split(r"(?<!\\)\|", line.text.strip().removeprefix("|"))
    elif separator == " ":
        cells = re.split(r" {2,}", line.text.strip())
    elif separator not in line.text and '"' not in line.text:
        cells = [line.text.replace("\0", "")]
    else:
        cells = next(csv.reader([line.text.replace("\0", "")], delimiter=separator, skipinitialspace=True))
    cells = list(map(plain, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


class Numbers:
    """One table has one decimal mark, which any cell that can be read only one way gives away."""

    def __init__(self, cells: Iterable[str], *, may_group_with_points: bool = False) -> None:
        self._may_group_with_points = may_group_with_points
        texts = [_SPACING.sub("", cell) for cell in cells]
        self._marks = [
            mark for mark in ".," if any(_value(text, mark) is not None and _only(text, mark) for text in texts)
        ]

    def read(self, line: Line, cell: str) -> float | None:
        """None if it is no number."""
        text = _SPACING.sub("", cell)
        values = {_value(text, mark) for mark in self._marks or ".,"} - {None}
        if len(values) > 1 and not self._marks and "," not in text and not self._may_group_with_points:
            return _value(text, ".")
        if len(values) > 1 or (values and len(self._marks) > 1):
            raise line.error(
                f"{cell} can be read with a decimal comma or with a decimal point. "
                "Save the table with one decimal mark, and no thousands separators."
            )
        return values.pop() if values else None


def _only(text: str, mark: str) -> bool:
    return _value(text, ",."[".,".index(mark)]) is None


def _value(text: str, mark: str) -> float | None:
    other = ",."[".,".index(mark)]
    whole, found, fraction = text.partition(mark)
    if re.fullmatch(_GROUPED.format(other), whole):
        whole = whole.replace(other, "")
    joined = whole + "." * bool(found) + fraction
    return float(joined) if other not in whole and re.fullmatch(NUMBER, joined) else None
