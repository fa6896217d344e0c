"""Whether a table holds rates or times, going by its headings, the text above it, and --unit."""

import re
from collections.abc import Sequence

from pinbench.formats.text import Line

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


def without_unit(heading: str) -> str:
    for pattern in (_RATE, *_BRACKETED.values()):
        heading = pattern.sub("", heading)
    return heading


def table_unit(header: Line, headings: Sequence[str], above: Sequence[str], given: str | None) -> str:
    stated = _stated(headings)
    if len(stated) > 1:
        raise header.error(f"Its columns have different units: {', '.join(sorted(stated))}. Import each on its own.")
    said = [*above, *headings]
    for scaled in filter(None, map(_SCALED.search, headings if stated else said)):
        raise header.error(f"This table says {scaled[0]!r}. Convert it to images a second, or to the ms of one batch.")
    others = (_OTHER_RATE.search(without_unit(text)) for text in (headings if stated or _stated(above) else said))
    for other in filter(None, others if not given else ()):
        raise header.error(f"This table says {other[0]!r}. Convert it to images a second; if it is so, give --unit /s.")
    speaks_of_time = not stated and any(_TIME.search(text) for text in said)
    spelled = {unit for unit, pattern in _SPELLED.items() if any(map(pattern.search, said))}
    stated = stated or _stated(above) or spelled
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


def _stated(texts: Sequence[str]) -> set[str]:
    return {unit for unit, pattern in {RATE: _RATE, **_BRACKETED}.items() if any(map(pattern.search, texts))}
