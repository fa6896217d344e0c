"""Reading a time or a rate from a script's output. What could be read two ways is refused."""

import math
import re
from typing import Dict, List, Match, Optional, Tuple

from pinbench_worker.user.metric_figures import NUMBER, Figure, Place, read_figure
from pinbench_worker.work import Failure

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_NO_LETTERS = re.compile("[^A-Za-z]+")
_CONTEXT = 120
# tqdm's `[00:12<00:03, 2.50it/s]`, up to the rate.
_BAR = re.compile(r"\[[\d:]+(<[\d:?]+)?, *$")
_BAR_END = re.compile(r"[^]\r\n]{0,1000}\] *(\r?\n|\Z)")
_FIGURE = re.compile(r"(?<![\w.])(?:\d+[hm] ?)*{} ?([^\W\d_]+(?: ?[^\W\d_]*/[^\W\d_]+)?)".format(NUMBER))


def read_metric(pattern: str, unit: Optional[str], output: str) -> Tuple[float, bool]:
    """Seconds, and whether they are the inverse of a rate.

    Of several matches the mean time counts, so a rate is the work over the time that it took.
    """
    output = _COLOUR.sub("", output)
    matches = [match for match in re.finditer(pattern, output, re.MULTILINE) if match.group(1)]
    if not matches:
        raise Failure("--metric {!r} matches nothing that the command printed.".format(pattern))
    counted = _without_redrawn_bars(matches)
    places = list(map(_place, counted))
    known = {place: read_figure(place, unit) for place in dict.fromkeys(places)}
    _check_alike(known)
    if any(match.end() > match.end(1) for match in matches):
        _check_none_missed(matches, skips_frames=any(map(_is_last_frame, counted)))
    # A pattern may catch both parts of 1m20s, which is still one figure.
    distinct = {match.start(1) + known[place].offset: place for match, place in zip(counted, places)}
    seconds = math.fsum(_seconds(known[place], place) for place in distinct.values()) / len(distinct)
    if not 0 < seconds < math.inf:
        raise _no_figure(places[0])
    # tqdm turns it/s into s/it when the work is slow.
    return seconds, any(figure.unit.is_rate or figure.unit.counted == "it" for figure in known.values())


def _seconds(figure: Figure, place: Place) -> float:
    amount = figure.value * figure.unit.size
    if figure.unit.is_rate and not 0 < amount < math.inf:
        raise _no_figure(place)
    return 1 / amount if figure.unit.is_rate else amount


def _no_figure(place: Place) -> Failure:
    return Failure("--metric needs a figure above zero, not {!r}. Print more digits.".format(place.line.strip()))


def _place(match: Match[str]) -> Place:
    start, end = match.span(1)
    before, after = _around(match.string, start, end)
    return Place(before, match.group(1), after, match.start() < start, match.end() > end)


def _around(text: str, start: int, end: int) -> Tuple[str, str]:
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    return before.rpartition("\n")[2].rpartition("\r")[2], after.partition("\n")[0].partition("\r")[0]


def _without_redrawn_bars(matches: List[Match[str]]) -> List[Match[str]]:
    """A progress bar's last frame has the rate of all its work. The others have only that of a moment."""
    if "\r" not in matches[0].string or not any(map(_is_last_frame, matches)):
        return matches
    return [match for match in matches if _is_last_frame(match) or not _BAR.search(_place(match).before)]


def _is_last_frame(match: Match[str], group: int = 1) -> bool:
    start, end = match.span(group)
    return bool(_BAR.search(match.string, max(0, start - 40), start) and _BAR_END.match(match.string, end))


def _check_alike(figures: Dict[Place, Figure]) -> None:
    units = {figure.unit for figure in figures.values()}
    if any(each.is_rate for each in units) and not all(each.is_rate or each.counted for each in units):
        raise Failure("--metric matches both times and rates. Make it match one kind of line.")
    counted = sorted({each.counted for each in units if each.counted})
    if len(counted) > 1:
        raise Failure("--metric matches figures for both {} and {}. Make it match one kind.".format(*counted))
    numbers = {place.caught.strip() for place in figures}
    if any(re.fullmatch(r"[\d.]+,\d+", each) and not re.search(r",\d{3},", each) for each in numbers):
        for each in (each for each in numbers if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", each)):
            raise Failure("Among decimal commas, {} can be read in two ways. Print numbers like 1234.5.".format(each))


def _check_none_missed(matches: List[Match[str]], skips_frames: bool) -> None:
    """A pattern that spells out `ms` would skip just the slow lines, which a program prints in `s`."""
    output, pattern = matches[0].string, matches[0].re
    starts = {match.start(1) for match in matches}
    examples: Dict[Tuple[str, str], str] = {}
    others = []
    for figure in _FIGURE.finditer(output):
        if starts.isdisjoint(range(*figure.span())):
            others.append(figure)
        elif len(examples) < 100:
            examples.setdefault(_wording(figure), figure.group())
    spellings = {match.group(1) for match in map(_FIGURE.match, examples.values()) if match}
    for other in (each for each in others if each.group(1) not in spellings and _wording(each) in examples):
        before, after = _around(output, *other.span())
        if skips_frames and _BAR.search(before) and not _is_last_frame(other, 0):
            continue
        example = examples[_wording(other)]
        found = pattern.finditer(before + example + after)
        if any(0 <= each.start(1) - len(before) < len(example) for each in found):
            try:
                read_figure(Place(before, other.group(), after), None)
            except Failure:
                continue
            raise Failure(
                "--metric matches {!r} and misses {!r}, which differs only in its unit. "
                "Leave the unit out of the pattern.".format(example, (before + other.group() + after).strip())
            )


def _wording(figure: Match[str]) -> Tuple[str, str]:
    before, after = _around(figure.string, *figure.span())
    return _NO_LETTERS.sub("", before), _NO_LETTERS.sub("", after)
