"""A log or a table as lines and cells, however it was saved, and without what terminals and CI services add."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import charset_normalizer

from pinbench.system.errors import UsageError

LONGEST_LINE, MOST_LINES = 10_000, 1_000_000
_SAMPLE_BYTES = 64 * 1024
NUMBER = r"\d{1,15}(?:\.\d{0,20})?(?:[eE][-+]?\d{1,2})?"
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]")
_STAMP = (
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?\]?:? ?"
)
_TIMESTAMP = re.compile(rf"\s*{_STAMP}")

_MARKUP = re.compile(r"\*\*|__(?=\w)|(?<=\w)__|`|</?(?:b|strong|em|i)>|^\*(?=\w)|(?<=\w)\*$|\\(?=\W|_)")
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = r"[1-9]\d{{0,2}}(?:\{}\d{{3}})+"
_SPACING = re.compile(r"(?<=\d)[ '\u2019\u202f\u2009](?=\d{3}\b)")


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str
    is_unfinished: bool
    """Whether the file ends in it, with no line break."""

    def error(self, cause: str) -> UsageError:
        return UsageError(f"line {self.number}: {cause}\n  {self.shown}")

    @property
    def shown(self) -> str:
        return "".join(filter(str.isprintable, " ".join(self.text.split())))[:120]

    def is_cut(self, last: str, others: Sequence[str]) -> bool:
        """Whether its last number has fewer decimals than all those that it is printed like."""
        ends_with_it = self.is_unfinished and self.text.rstrip().endswith(last)
        return ends_with_it and _decimals(last) < min(map(_decimals, others), default=0)


def read_lines(content: bytes) -> list[Line]:
    """Without the empty ones. The limits are checked first, since that is quick and takes no memory."""
    encoding = _encoding(content)
    if not encoding:
        return []
    for number, part in _parts(content, encoding):
        if number > MOST_LINES:
            raise UsageError(f"It has over {MOST_LINES:,} lines, which is the limit. Cut out the part that counts.")
        if len(part) > LONGEST_LINE:
            raise UsageError(f"line {number} has over {LONGEST_LINE:,} characters, which is the limit. Take it out.")
    lines = (_line(number, part) for number, part in _parts(content, encoding) if not part.isspace())
    return [line for line in lines if line.text.strip()]


def read_text(content: bytes) -> str:
    """For JSON, whose lines may be of any length."""
    text = _COLOUR.sub("", content.decode(_encoding(content) or "utf-8", errors="replace"))
    return re.sub(rf"(?m)^(?:{_STAMP})+", "", text.replace("\ufeff", "").replace("\xa0", " "))


def _encoding(content: bytes) -> str | None:
    """Guessing is slow, so it is done on a sample, from where the text stops being ASCII."""
    other = None if content.isascii() else re.search(rb"[\x80-\xff]", content)
    start = other.start() // _SAMPLE_BYTES * _SAMPLE_BYTES if other else 0
    sample = content[start : start + 2 * _SAMPLE_BYTES]
    if len(sample) == 2 * _SAMPLE_BYTES and b"\0" not in sample:
        sample = sample[: sample.rfind(b"\n") + 1 or None]  # not within a character
    guess = charset_normalizer.from_bytes(sample).best()
    return guess.encoding if guess is not None else None


def _parts(content: bytes, encoding: str) -> Iterator[tuple[int, str]]:
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")
    return enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1)


def _line(number: int, part: str) -> Line:
    text = _COLOUR.sub("", part.rstrip("\n")).replace("\ufeff", "").replace("\xa0", " ")
    start = 0
    while stamp := _TIMESTAMP.match(text, start):
        start = stamp.end()
    return Line(number, text[start:], is_unfinished=not part.endswith("\n"))


def _decimals(number: str) -> int:
    return len(re.split("[.,]", number)[-1]) if re.search("[.,]", number) else 0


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
            mark
            for mark, other in _OTHER_MARK.items()
            if any(_value(text, mark) is not None and _value(text, other) is None for text in texts)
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


def _value(text: str, mark: str) -> float | None:
    other = _OTHER_MARK[mark]
    whole, found, fraction = text.partition(mark)
    if re.fullmatch(_GROUPED.format(other), whole):
        whole = whole.replace(other, "")
    joined = whole + "." * bool(found) + fraction
    return float(joined) if other not in whole and re.fullmatch(NUMBER, joined) else None
