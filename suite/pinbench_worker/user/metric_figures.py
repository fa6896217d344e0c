"""One printed figure: a number with its unit, or a duration in several parts."""

import re
from typing import List, Match, NamedTuple, Optional, Tuple

from pinbench_worker.user.metric_units import (
    TIME,
    UnclearUnit,
    Unit,
    multiplier_after,
    seconds_in,
    unit_after,
    unit_before,
)
from pinbench_worker.work import Failure

_GROUPING = "'\u2019_\xa0\u202f\u2009"
NUMBER = r"(?:\d+(?:[.,:{}]\d+)*|\.\d+)(?:\.?[eE][-+]?\d+)?".format(_GROUPING)
_CAUGHT = re.compile(r"(?:\d+-(?=\d+:)|\d{1,3}(?: \d{3})* (?=\d{3}(?!\d)))?" + NUMBER)
_DIGITS = re.compile(r"\d+")
_PLAIN = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_PART = re.compile(r"(?<![\d.,:])(\d+(?:[.,]\d+)?) ?({})".format(TIME), re.I)
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)(?![\d:])")
_MORE_BEFORE = re.compile(r"(\d[.,:{}]?|\d\.?[eE][-+]?|(?<![\w-])[-\u2212]|(?<![\w.])\.)$".format(_GROUPING))
_MORE_AFTER = re.compile(r"[.,:{}]?\d|[eE][-+]?\d| ?[x×*] ?10(\^|\*\*)".format(_GROUPING))
_THOUSANDS = re.compile(r"(?<![^\s:=])[1-9]\d{0,2} $")
_COUNTER = re.compile(r"(?:epoch|step|iter|iteration|batch|size|run|round|trial|rank|gpu|loop)\W*$", re.I)


class Place(NamedTuple):
    """What a pattern's group caught, within its line."""

    before: str
    caught: str
    after: str
    is_start_fixed: bool = False
    """Whether the pattern itself says what comes before the group."""
    is_end_fixed: bool = False

    @property
    def line(self) -> str:
        return self.before + self.caught + self.after


class Figure(NamedTuple):
    value: float
    unit: Unit
    offset: int = 0
    """Where it starts, counted from the start of the group."""


def read_figure(place: Place, stated: Optional[str]) -> Figure:
    """`stated` is --metric-unit, which serves where the line has no unit."""
    number = _CAUGHT.search(place.caught)
    if not number:
        raise _not_a_number(place.caught)
    start, end = (len(place.before) + each for each in number.span())
    line, last = place.line, len(place.before) + len(place.caught.rstrip())
    duration = _in_parts(line, start, last) or _on_a_clock(line, start, last)
    if duration:
        figure = Figure(duration[0], Unit(False, 1.0), duration[1] - len(place.before))
    elif re.search(r"\d", line[end:last]):
        raise _not_a_number(place.caught)
    else:
        place = place._replace(before=line[:start], caught=number.group(), after=line[end:])
        _check_whole(place)
        try:
            figure = Figure(_number(place.caught), _unit(place, stated))
        except UnclearUnit as doubt:
            raise Failure("--metric cannot read {!r}: {}.".format(line.strip(), doubt)) from None
    if stated and (stated == "/s") != figure.unit.is_rate and (figure.unit.is_rate or not figure.unit.counted):
        raise _contradiction(place, stated)
    return figure


def _in_parts(line: str, start: int, last: int) -> Optional[Tuple[float, int]]:
    """As in 1m20.5s and `2 min 3 s`. Whichever part was caught, all count. Gives its seconds and its start."""
    runs: List[List[Match[str]]] = []
    for part in _PART.finditer(line):
        if runs and _goes_on(runs[-1][-1], part):
            runs[-1].append(part)
        else:
            runs.append([part])
    for run in runs:
        if (
            len(run) > 1
            and run[0].start() <= start < run[-1].end()
            and not re.search(r"\d", line[run[-1].end() : last])
        ):
            return _seconds_of(run), run[0].start()
    for run in runs:
        # As in 1h30 and 1m20.
        tail = re.match(r"[0-5]?\d(?:\.\d+)?(?![\w.])", line[run[-1].end() :])
        size = seconds_in(run[-1].group(2))
        if tail and size in (60, 3600) and run[0].start() <= start < run[-1].end() + tail.end():
            return _seconds_of(run) + float(tail.group()) * size / 60, run[0].start()
    return None


def _seconds_of(parts: List[Match[str]]) -> float:
    return sum(float(part.group(1).replace(",", ".")) * seconds_in(part.group(2)) for part in parts)


def _goes_on(first: Match[str], second: Match[str]) -> bool:
    line, larger, smaller = first.string, seconds_in(first.group(2)), seconds_in(second.group(2))
    between, is_per = line[first.end() : second.start()], re.match(r" ?/| per ", line[second.end() :])
    if not first.group(1).isdigit() or smaller >= larger or (first.group(2) == "M" and between):
        return False
    if larger >= 60:
        return bool(re.fullmatch(r":|,? *(and )?", between))
    # Keras prints `2s 15ms/step`, which is two figures.
    return between in ("", " ") and not is_per and _seconds_of([second]) < larger


def _on_a_clock(line: str, start: int, last: int) -> Optional[Tuple[float, int]]:
    """As in 1:20.5, 0:01:20 and `1 day, 2:03:04`."""
    for clock in _CLOCK.finditer(line):
        digits = clock.start(2 if clock.group(2) else 3)
        is_whole = clock.start() <= start <= digits and (clock.end() <= last or start < digits)
        if is_whole and not re.search(r"\d", line[clock.end() : last]):
            days, hours, minutes, seconds = (float(each.replace(",", ".")) for each in clock.groups("0"))
            unit = re.match(r" ?({})".format(TIME), line[clock.end() :], re.I)
            size = seconds_in(unit.group(1)) if unit else 1
            if size < 1:
                return None
            if not clock.group(2) and (size == 3600 or clock.group(1)):
                hours, minutes, seconds = minutes, seconds, 0
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, clock.start()
    return None


def _check_whole(place: Place) -> None:
    before, caught, after = place[:3]
    if _MORE_BEFORE.search(before[-5:]) or _MORE_AFTER.match(after):
        raise Failure(
            "--metric catches only {!r} of the number in {!r}. Widen its group.".format(caught, place.line.strip())
        )
    thousands = _THOUSANDS.search(before, max(0, len(before) - 4))
    may_follow = thousands and re.match(r"\d{3}(?!\d)", caught) and not _COUNTER.search(before[: thousands.start()])
    may_lead = re.fullmatch(r"[1-9]\d{0,2}", caught) and re.match(r" \d{3}(?!\d)", after)
    if (may_follow and not place.is_start_fixed) or (may_lead and not place.is_end_fixed):
        raise Failure(
            "--metric catches {!r}, which may be only a part of a number in {!r}. Widen its group, "
            "or put the other number in the pattern, outside the group.".format(caught, place.line.strip())
        )


def _number(caught: str) -> float:
    return float(caught if _PLAIN.fullmatch(caught) else _with_a_point(caught))


def _with_a_point(caught: str) -> str:
    text = re.sub(r"[ {}](?=\d{{3}}(?!\d))".format(_GROUPING), "", caught)
    if re.fullmatch(r"[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})", text):
        text = text.replace(".", "").replace(",", ".")
    elif not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise _not_a_number(caught)
    return text


def _unit(place: Place, stated: Optional[str]) -> Unit:
    """As in `12 ms`, or failing that in `images/sec: 126`. Without their digits lines repeat, and are read once."""
    given = None if stated is None else Unit(True, 1.0) if stated == "/s" else Unit(False, seconds_in(stated))
    after, rest = unit_after(_DIGITS.sub("0", place.after), bool(stated))
    # Where a number follows, the unit may be the label of that one: `ms: 12 fps: 80`, `mean 12 min 10`.
    follows = re.match(r"[])]?\s*([:=]?)\s*\d", rest) if place.after[:1].isspace() else None
    if after and not follows:
        return after
    label = unit_before(_DIGITS.sub("0", place.before), bool(stated))
    if after and follows and not place.after.lstrip().startswith(("min ", "min:", "min=")):
        if not label and not (follows.group(1) and after.is_rate):
            return after
        if label and not follows.group(1):
            possible = {each[:2]: each for each in (label, after) if not given or each.is_rate == given.is_rate}
            if len(possible) != 1:
                raise UnclearUnit("the unit before it or the one after may be its own. Print commas between figures")
            return possible.popitem()[1]
    unit = label or given
    if not unit:
        raise Failure(
            "Cannot tell whether {!r} gives a time or a rate. Say so with --metric-unit: s, ms, us, ns or /s.".format(
                place.line.strip()
            )
        )
    if stated and given and not (unit.is_rate or given.is_rate) and unit.size != given.size:
        raise _contradiction(place, stated)
    return unit._replace(size=unit.size * multiplier_after(place.after, unit))


def _not_a_number(caught: str) -> Failure:
    return Failure("--metric catches {!r}, which is not plainly a number. Print one like 1234.5.".format(caught))


def _contradiction(place: Place, stated: str) -> Failure:
    return Failure(
        "--metric-unit says {}, and {!r} has another unit. Leave out --metric-unit.".format(stated, place.line.strip())
    )
