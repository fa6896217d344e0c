"""The figures that a script prints with a unit, each named by its label.

A name must be the same on both sides and in every run, so it leaves out versions, paths and measured numbers.
"""

import collections
import math
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from pinbench_worker.protocol import Figure
from pinbench_worker.user.metric_figures import NUMBER, Place, read_figure
from pinbench_worker.user.metric_units import TIME, unit_after
from pinbench_worker.work import Failure

_MOST_LINES, _LONGEST_LINE, _MOST_WORDS = 50_000, 1000, 12
# More of one label are taken for repetitions.
_MOST_NUMBERED = 12
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_NUMBER = re.compile(r"(?<![\w.])" + NUMBER)
_MAY_HAVE_UNIT = re.compile(r"\d[ \xa0]?[^\W\d_]|(?:sec|s\b|/s|time|elapsed|took|taken|duration|latency)\w*\W+\d", re.I)
_BYTES = re.compile(r" ?(?:([kmgt])(i?)b|bytes|B)\b(?! ?/| per )", re.I)
_OF_MEMORY = re.compile(r"rss|mem|peak|alloc|heap|used|usage|ram\b|leak|gr[eo]w|resident|reserved", re.I)
_NO_RESULT = re.compile(
    r"(?:±|\+/?-|\b(?:std\w*|dev|deviation|sd|sigma|iqr|var|variance|err|error|eta|remaining|timeout|limit|sleep\w*|"
    r"wait\w*|diff\w*|delta)\b[\s.:=(\[]*(?:for |of |\w+[)\]][\s:=]*)?|\b(?:free|avail).*)\s*$",
    re.I,
)
_OF_TIME = re.compile(r"(?:time|elapsed|took|taken|duration|latency)\w*[\s:=]*$", re.I)
_OF_DAY = re.compile(r"start|end|current|now|local|date|stamp", re.I)
_VAGUE_UNIT = re.compile(r" ?(?:[dhm]|ps)\b|\s*\w+=", re.I)
_NOISE = re.compile(r"warn|^[IWEF]\d{4} |^\d{4}-\d\d-\d\d[ T][\d:.]+: [IWE] ", re.I)
_TOKEN = re.compile(r"[^\s,;:=()\[\]{}|\"'<>*#%]+")
_UNSTEADY = re.compile(r"v?\d+\.\d+\S*|0x\w+|(?=\w*\d)g?[0-9a-f]{7,}|[~.]*/\S+|\d{4}-\d\d-\d\d\w*", re.I)
_CHOSEN_NUMBER = re.compile(r"\d+(?:[x×/]\d+)*|\d+\.\d|0\.0*\d\d?|\d(?:\.\d)?e[-+]?\d+")
_COUNTER = re.compile(r"epoch|step|it|iter|iteration|run|round|trial|rep|repeat|repetition|loop|pass|attempt", re.I)


class _Printed(NamedTuple):
    figure: Figure
    label: List[str]
    heading: List[str]


def printed_figures(output: str) -> Dict[str, Figure]:
    found: List[_Printed] = []
    heading: List[str] = []
    # A progress bar's last frame has the figures of all its work.
    lines = [line.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE] for line in _COLOUR.sub("", output).split("\n")]
    if sum(bool(_MAY_HAVE_UNIT.search(line)) for line in lines) > _MOST_LINES:
        raise Failure("It prints over {:,} lines of figures. Make it print fewer.".format(_MOST_LINES))
    for line in (line for line in lines if not _NOISE.search(line)):
        figures = list(_in_line(line)) if _MAY_HAVE_UNIT.search(line) else []
        found += [_Printed(figure, label, heading) for figure, label in figures]
        if not figures and re.search(r"\w", line):
            heading = _TOKEN.findall(line)
    return {name: _mean([each.figure for each in group]) for name, group in _named(found, 0)}


def _in_line(line: str) -> Iterator[Tuple[Figure, List[str]]]:
    """Each with the words and numbers of its label."""
    spans: List[Tuple[int, int, Optional[Figure]]] = []
    for number in _NUMBER.finditer(line):
        start = spans[-1][1] if spans else 0
        read = _figure(line, *number.span()) if number.start() >= start else None
        if read:
            spans.append(
                (number.start(), read[1], None if _NO_RESULT.search(line[start : number.start()]) else read[0])
            )
    subject = line[: spans[0][0]].rstrip(":= ").rpartition(":")[0] if spans else ""
    for at, (start, end, figure) in enumerate(spans):
        own = line[spans[at - 1][1] if at else 0 : start]
        if not _words(_TOKEN.findall(own)) and at + 1 == len(spans):
            own += " " + line[end:]
        if figure and (figure["unit"] != "bytes" or _OF_MEMORY.search(line) or not _words(_TOKEN.findall(own))):
            label = _TOKEN.findall(
                (subject or line[: spans[0][0]] * (not _words(_TOKEN.findall(own)))) * bool(at) + " " + own
            )
            kind = "rate" if figure["is_rate"] else "memory" if figure["unit"] == "bytes" else "time"
            yield figure, label + [kind] * (not _words(label) or (bool(at) and not _words(_TOKEN.findall(own))))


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
        is_bare = is_of_time and digits and "." in caught and not re.match(r" ?[%x×]", after)
        return (
            (Figure(value=float(caught), unit="(no unit)", is_rate=False, rounding=rounding), end) if is_bare else None
        )
    is_in_parts = bool(parts and digits and read.value != float(caught))
    unit, rest = unit_after(after, False)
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


def _words(tokens: List[str]) -> List[str]:
    kept = (each.strip(".-") for each in tokens if not (_UNSTEADY.fullmatch(each) or _CHOSEN_NUMBER.fullmatch(each)))
    return [each for each in kept if re.search(r"[^\W\d_]", each)]


def _named(found: List[_Printed], attempt: int) -> Iterator[Tuple[str, List[_Printed]]]:
    """Those with the same words are told apart by their numbers, then by the line above, then by their order."""
    groups: Dict[Tuple[Optional[str], ...], List[_Printed]] = collections.OrderedDict()
    for each in found:
        groups.setdefault((each.figure["unit"], *_words(each.label)), []).append(each)
    units = collections.Counter(key[1:] for key in groups)
    for key, group in groups.items():
        telling, is_counted = _telling_places(group)
        alike: Dict[str, List[_Printed]] = collections.OrderedDict()
        for each in group:
            tokens = [token for at, token in enumerate(each.label) if at in telling or _words([token])]
            name = " ".join(token.strip(".-") for token in tokens[-_MOST_WORDS:])
            alike.setdefault(name + " ({})".format(key[0] or "time") * (units[key[1:]] > 1), []).append(each)
        for name, same in alike.items():
            if len(same) == 1 or is_counted:
                yield name, same
            elif not attempt and len({tuple(each.heading) for each in same}) > 1:
                yield from _named([each._replace(label=[*each.heading, *each.label]) for each in same], 1)
            elif len(same) <= _MOST_NUMBERED:
                yield from (("{} #{}".format(name, at), [each]) for at, each in enumerate(same, 1))
            else:
                yield name, same


def _telling_places(group: List[_Printed]) -> Tuple[List[int], bool]:
    """Where their labels have numbers that tell them apart, and whether one of those only counts repetitions."""
    labels = [each.label for each in group]
    places: List[int] = []

    def kinds(places: List[int]) -> int:
        return len({tuple(label[at] for at in places) for label in labels})

    for at in range(min(map(len, labels))):
        if all(_CHOSEN_NUMBER.fullmatch(label[at]) for label in labels) and kinds([*places, at]) > kinds(places):
            places.append(at)
    counters = [at for at in places if (at and _COUNTER.fullmatch(labels[0][at - 1])) or "/" in labels[0][at]]
    return [at for at in places if at not in counters], bool(counters)


def _mean(figures: List[Figure]) -> Figure:
    total = math.fsum(figure["value"] for figure in figures)
    rounding = math.fsum(figure["value"] * figure["rounding"] for figure in figures) / total if total else 0
    return Figure(value=total / len(figures), unit=figures[0]["unit"], is_rate=figures[0]["is_rate"], rounding=rounding)
