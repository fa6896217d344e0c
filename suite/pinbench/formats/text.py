"""A log or a table as lines, without what terminals, CI services and editors add."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import charset_normalizer

from pinbench.system.errors import UsageError

LONGEST_LINE, MOST_LINES = 10_000, 1_000_000
_SAMPLE_BYTES = 64 * 1024
NUMBER = r"\d{1,15}(?:\.\d{0,20})?(?:[eE][-+]?\d{1,2})?"
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]")
_TIMESTAMP = re.compile(
    r"\s*\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?\]?:? ?"
)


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


def decoded(content: bytes) -> str:
    return str(charset_normalizer.from_bytes(content).best() or "")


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
