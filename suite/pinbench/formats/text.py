"""A log or a table as lines, without what terminals, CI services and editors add."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import charset_normalizer

from pinbench.system.errors import UsageError

LONGEST_LINE = 10_000
NUMBER = r"\d{1,15}(?:\.\d{0,20})?(?:[eE][-+]?\d{1,2})?"
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]")
_TIMESTAMP = re.compile(
    r"\s*\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?\]?:? ?"
)


@dataclass(frozen=True)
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


def decoded(content: bytes) -> str:
    return str(charset_normalizer.from_bytes(content).best() or "")


def read_lines(content: bytes) -> list[Line]:
    parts = decoded(content).splitlines(keepends=True)
    return [line for number, part in enumerate(parts, 1) if (line := _line(number, part)).text.strip()]


def _line(number: int, part: str) -> Line:
    if len(part) > LONGEST_LINE:
        raise UsageError(f"line {number} has over {LONGEST_LINE:,} characters, which is the limit. Take it out.")
    text = _COLOUR.sub("", part.rstrip("\r\n")).replace("\ufeff", "").replace("\xa0", " ")
    while stamp := _TIMESTAMP.match(text):
        text = text[stamp.end() :]
    return Line(number, text, is_unfinished=not part.endswith(("\n", "\r")))


def _decimals(number: str) -> int:
    return len(re.split("[.,]", number)[-1]) if re.search("[.,]", number) else 0
