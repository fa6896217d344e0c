"""Whether a table holds rates or times, going by its headings, the text above it, and --unit."""

import re
from collections.abc import Sequence

from pinbench.formats.text import Line

RATE = "images/s"
_RATE = re.compile(r"[(\[]?(images?|imgs?|samples)(/| per )s(ec(ond)?)?[)\]]?", re.IGNORECASE)
_UNITS = {"s": "s|secs?|seconds?", "ms": "ms|msecs?|milliseconds?", "µs": "[uµμ]s|[uµμ]secs?|microseconds?|ns"}
_BRACKETED = {unit: re.compile(rf"[(\[]({words})(/\w+)?[)\]]", re.IGNORECASE) for unit, words in _UNITS.items()}
_TIME = re.compile(
    rf"(?<![/\w])(?<!per )({_UNITS['ms']}|secs?|seconds|[µμ]s|microseconds|latency|times?|lower is better)\b",
    re.IGNORECASE,
)


def without_unit(heading: str) -> str:
    for pattern in (_RATE, *_BRACKETED.values()):
        heading = pattern.sub("", heading)
    return heading


def table_unit(header: Line, headings: Sequence[str], above: Sequence[str], given: str | None) -> str:
    stated = _stated(headings)
    if len(stated) > 1:
        raise header.error(f"Its columns have different units: {', '.join(sorted(stated))}. Import each on its own.")
    said = [*above, *headings]
    speaks_of_time = not stated and any(_TIME.search(text) for text in said)
    stated = stated or _stated(above)
    if stated == {"µs"}:
        raise header.error("Its times are in a unit under a millisecond. Convert them to ms, and give --unit ms.")
    if given:
        unit = RATE if given == "/s" else given
        if stated and unit not in stated and not speaks_of_time:
            raise header.error(f"This table says {' and '.join(sorted(stated))}, and --unit says {given}.")
        return unit
    if speaks_of_time or stated - {RATE}:
        raise header.error("This table may hold times, and not images a second. Give --unit ms, s or /s.")
    return RATE


def _stated(texts: Sequence[str]) -> set[str]:
    return {unit for unit, pattern in {RATE: _RATE, **_BRACKETED}.items() if any(map(pattern.search, texts))}
