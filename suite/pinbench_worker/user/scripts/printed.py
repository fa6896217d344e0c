"""Finding the figures that a script prints with a unit, and the label of each."""

import math
import re
from typing import Dict, Iterator, List, Optional, Tuple

from pinbench_worker.protocol import Figure
from pinbench_worker.user.metric_figures import NUMBER, Place, read_figure
from pinbench_worker.user.metric_units import TIME, unit_after
from pinbench_worker.user.scripts.printed_names import Printed, by_name, tokens_of, words
from pinbench_worker.work import Failure

_MOST_LINES, _LONGEST_LINE = 50_000, 1000
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_TIMESTAMP = re.compile(r"^\W?(?:\d{4}[-/]\d\d[-/]\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?\w?\W")
_NUMBER = re.compile(r"(?<![\w.])" + NUMBER)
_MAY_HAVE_UNIT = re.compile(
    r"\d\)?[ \xa0]?[^\W\d_]|(?:sec|s\b|/s|time|elapsed|took|taken|duration|latency)\w*\W+\d", re.I
)
_BYTES = re.compile(r" ?(?:([kmgt])(i?)b|bytes|B)\b(?! ?/| per )", re.I)
_OF_MEMORY = re.compile(r"rss|mem|peak|alloc|heap|used|usage|ram\b|leak|gr[eo]w|resident|reserved", re.I)
_PLUS_MINUS = r"\s*(?:±|\+/?-)\s*"
# As in `12.5 ± 0.3 ms` and `Mean +- std dev:`.
_SPREAD_INSIDE = re.compile(
    r"(?<=\d){0}[\d.]+(?:e[-+]?\d+)?\)?|{0}(?:std\w*\.?(?: dev\w*\.?)?|sd\b)".format(_PLUS_MINUS)
)
_LABEL_END = r"\b[\s.:=(\[]*(?:for |of |\w+[)\]][\s:=]*)?$"
_SPREAD = (
    r"\b(?:std\w*|(?:std\.? |standard )?dev|(?:standard )?deviation|sd|sigma|iqr|var|variance|err|error|diff\w*|delta)"
)
_SPREAD_LAST, _SPREAD_ALONE = (re.compile(start + _SPREAD + _LABEL_END, re.I) for start in ("", r"^\W*"))
_NO_RESULT = re.compile(
    r"{}$|\b(?:eta|remaining|timeout|limit|sleep\w*|wait\w*){}".format(_PLUS_MINUS, _LABEL_END), re.I
)
_OF_TIME = re.compile(r"(?:time|elapsed|took|taken|duration|latency)\w*[\s:=]*$", re.I)
_OF_DAY = re.compile(r"(?<![a-z])(?:start|end|current|now|local|date)(?![a-z])|stamp|datetime", re.I)
_VAGUE_UNIT = re.compile(r" ?(?:[dhm]|ps)\b|\s*\w+=", re.I)
_A_VARIABLE = re.compile(r"(?<![\w/])n?s\s*[=:]\s*$", re.I)
_NOISE = re.compile(r"warn|^[IWEF]\d{4} |^\d{4}-\d\d-\d\d[ T][\d:.]+: [IWE] ", re.I)
_SEPARATOR = re.compile(r"[,;|]| (?:vs\.?|and|-+>?) ")
_UNIT_FOLLOWS = r"(?= ?(?:{}|[kmg]i?b\b|\w+/s))".format(TIME)
_THOUSANDS = re.compile(r"(?<![\w.,])(\d{1,3}),(\d{3})(?![\d,.)\]])")
_DECIMAL_COMMA = re.compile(r"(?<![\w.,])(?:0,\d+|\d+,(?:\d\d?|\d{4,}))" + _UNIT_FOLLOWS, re.I)


def printed_figures(output: str) -> Dict[str, Figure]:
    found: List[Printed] = []
    heading: List[str] = []
    # A progress bar's last frame has the figures of all its work.
    lines = [line.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE] for line in _COLOUR.sub("", output).split("\n")]
    if sum(bool(_MAY_HAVE_UNIT.search(line)) for line in lines) > _MOST_LINES:
        raise Failure("It prints over {:,} lines of figures. Make it print fewer.".format(_MOST_LINES))
    lines = [_SPREAD_INSIDE.sub("", _TIMESTAMP.sub("", line)) for line in lines if not _NOISE.search(line)]
    if any(map(_DECIMAL_COMMA.search, lines)):
        for unclear in filter(None, map(_THOUSANDS.search, lines)):
            raise Failure("In {}, the comma may mark decimals or thousands. Print a point.".format(unclear.group()))
    for line in lines:
        figures = list(_in_line(_THOUSANDS.sub(r"\1\2", line))) if _MAY_HAVE_UNIT.search(line) else []
        found += [Printed(figure, label, heading) for figure, label in figures]
        if not figures and re.search(r"\w", line):
            heading = tokens_of(line)
    return by_name(found)


def _in_line(line: str) -> Iterator[Tuple[Figure, List[str]]]:
    """Each with the words and numbers of its label."""
    figures, units, gaps, end = [], [], [], 0
    for number in _NUMBER.finditer(line):
        read = _figure(line, *number.span()) if number.start() >= end else None
        if read:
            gaps.append(line[end : number.start()])
            figures.append(read[0])
            end = read[1]
            units.append(line[number.end() : end])
    leads, trails = _labels_around([*gaps, line[end:]])
    subject = tokens_of(gaps[0].rstrip(":= ").rpartition(":")[0]) if gaps else []
    for at, figure in enumerate(figures):
        lead, is_size = leads[at], figure["unit"] == "bytes"
        # `np.std: 3 ms` times a function, and `mean 3 ms, std 1 ms` has a spread.
        if _NO_RESULT.search(gaps[at]) or (_SPREAD_LAST if at else _SPREAD_ALONE).search(gaps[at]):
            continue
        per = [] if figure["is_rate"] else re.findall(r"(?:/| per ) ?(\w+)", units[at])
        is_followed = at + 1 < len(figures) and not words(leads[at + 1])
        own = [*lead, *(trails[at] if is_followed or not words(lead) else [])]
        own = [*lead, "per", *per] if per and not words(lead) else own
        if is_size and (re.search(r"\b(free|avail)", gaps[at], re.I) or (words(own) and not _OF_MEMORY.search(line))):
            continue
        label = [*((subject or leads[0] * (not words(lead))) if at else []), *own]
        kind = "rate" if figure["is_rate"] else "memory" if is_size else "time"
        yield figure, label + [kind] * (not words(own))


def _labels_around(gaps: List[str]) -> Tuple[List[List[str]], List[List[str]]]:
    """What stands before each figure and belongs to it, and what after, as in `0.5 s eager, 0.1 s compiled`."""
    are_after = not words(tokens_of(gaps[0])) and bool(words(tokens_of(gaps[-1])))
    leads, trails = gaps[:1], []
    for gap in gaps[1:-1]:
        parts = _SEPARATOR.split(gap, maxsplit=1)
        trail, lead = parts if parts[1:] else (gap, "") if are_after else ("", gap)
        leads.append(lead)
        trails.append(trail)
    # A number straight after a figure is another result.
    return list(map(tokens_of, leads)), [tokens_of(re.sub(r"^[\W\d]+", "", each)) for each in (*trails, gaps[-1])]


def _figure(line: str, start: int, end: int) -> Optional[Tuple[Figure, int]]:
    """With where its unit ends."""
    before, caught, after = line[:start], line[start:end], line[end:]
    is_of_time = _OF_TIME.search(before) and not _OF_DAY.search(before[-20:])
    parts = re.match(r"(?: ?{0} ?\d[\d.]*)+ ?{0}".format(TIME), after, re.I)
    if ":" in caught and not (is_of_time and caught.startswith("0")):
        return None
    digits = re.fullmatch(r"\d*\.?(\d*)(?:[eE]([-+]?\d+))?", caught)
    step = 10.0 ** min(300, int(digits.group(2) or 0) - len(digits.group(1))) if digits else 0
    rounding = step / 2 / float(caught) if digits and 0 < float(caught) < math.inf else 0
    size = _BYTES.match(after)
    if size and digits and size.group().strip() != "b":
        factor = (1024 if size.group(2) else 1000) ** " kmgt".index((size.group(1) or " ").lower())
        return Figure(value=float(caught) * factor, unit="bytes", is_rate=False, rounding=rounding), end + size.end()
    try:
        read = read_figure(Place(before, caught, after), None)
    except Failure:
        is_bare = is_of_time and digits and not caught.isdecimal() and not re.match(r" ?[%x×]", after)
        return (
            (Figure(value=float(caught), unit="(no unit)", is_rate=False, rounding=rounding), end) if is_bare else None
        )
    is_in_parts = bool(parts and digits and read.value != float(caught))
    unit, rest = unit_after(after, False)
    if re.match(r" ?[kmg]?hz", after, re.I) or (
        _A_VARIABLE.search(before) and not (unit and unit == read.unit and not _VAGUE_UNIT.match(after))
    ):
        return None
    if unit and not (unit.is_rate or is_in_parts) and _VAGUE_UNIT.match(after):
        return None
    amount = read.value * read.unit.size
    seconds = (1 / amount if amount else 0) if read.unit.is_rate else amount
    is_rate = read.unit.is_rate or read.unit.counted == "it"
    figure = Figure(value=seconds, unit=None, is_rate=is_rate, rounding=0 if is_in_parts else rounding)
    if not math.isfinite(seconds):
        return None
    if parts and is_in_parts:
        return figure, end + parts.end()
    return figure, max(end, len(line) - len(rest)) if unit else end
