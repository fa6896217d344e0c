"""Naming printed figures by their labels.

A name must be the same on both sides and in every run, so it leaves out versions, paths and measured numbers.
"""

import collections
import math
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from pinbench_worker.protocol import Figure

# More of one label are taken for repetitions.
_MOST_NUMBERED = 12
_TOKEN = re.compile(r"[^\s,;:=()\[\]{}|\"'<>*#%]+")
_UNSTEADY = re.compile(r"v?\d+\.\d+\S*|0x\w+|(?=\w*\d)g?[0-9a-f]{7,}|[~.]*/\S+|\d{4}-\d\d-\d\d\w*", re.I)
_NO_PART_OF_A_NAME = re.compile(
    r"\w+://\S+|[-_@]?v?\d+\.\d+\.\d+[^\s,;:)\]]*"
    r"|(?:token|secret|passw(?:or)?d|key)\s*[=:]\s*[^\s\d]\S{7,}|\b(?:hf_|sk-|gh._)[\w-]{16,}"
    r"|(?=(?:[a-z]*\d){3})[a-z\d]{24,}",
    re.I,
)
_CHOSEN_NUMBER = re.compile(r"\d+(?:[x×/]\d+)*|\d+\.\d|0\.0*\d\d?|\d(?:\.\d)?e[-+]?\d+")
_MEASURED = re.compile(r"(\w*_)?(loss|acc|accuracy|err|error|score|result|sum|checksum|ppl|pid|ratio|speedup)", re.I)
_COUNTER = re.compile(r"epoch|step|it|iter|iteration|run|round|trial|rep|repeat|repetition|loop|pass|attempt", re.I)


class Printed(NamedTuple):
    figure: Figure
    label: List[str]
    heading: List[str]


def tokens_of(text: str) -> List[str]:
    """Its words, and the numbers that may have been chosen."""
    tokens = _TOKEN.findall(_NO_PART_OF_A_NAME.sub(" ", text))
    return [each for before, each in zip(["", *tokens], tokens) if words([each]) or not _MEASURED.fullmatch(before)]


def words(tokens: List[str]) -> List[str]:
    kept = (each.strip(".-") for each in tokens if not (_UNSTEADY.fullmatch(each) or _CHOSEN_NUMBER.fullmatch(each)))
    return [each for each in kept if re.search(r"[^\W\d_]", each)]


def by_name(found: List[Printed]) -> Dict[str, Figure]:
    figures: Dict[str, Figure] = {}
    for name, figure in _named(found, has_headings=False):
        while name in figures:
            name += " again"
        figures[name] = figure
    return figures


def _named(found: List[Printed], has_headings: bool) -> Iterator[Tuple[str, Figure]]:
    """Those with the same words are told apart by their numbers, then by the line above, then by their order."""
    groups: Dict[Tuple[Optional[str], ...], List[Printed]] = collections.OrderedDict()
    for each in found:
        groups.setdefault((each.figure["unit"], *words(each.label)), []).append(each)
    units = collections.Counter(key[1:] for key in groups)
    for key, group in groups.items():
        telling, counters = _telling_places([each.label for each in group])
        alike: Dict[Tuple[str, ...], List[Printed]] = collections.OrderedDict()
        for each in group:
            kept = tuple(token.strip(".-") for at, token in enumerate(each.label) if at in telling or words([token]))
            alike.setdefault(kept + ("({})".format(key[0] or "time"),) * (units[key[1:]] > 1), []).append(each)
        for label, lines in alike.items():
            name, same = " ".join(label), [each._replace(label=list(label)) for each in _loops(lines, counters)]
            if not has_headings and len({tuple(each.heading) for each in same}) > 1:
                yield from _named([each._replace(label=[*each.heading, *each.label]) for each in same], True)
            elif 1 < len(same) <= _MOST_NUMBERED:
                yield from (("{} #{} of {}".format(name, at, len(same)), x.figure) for at, x in enumerate(same, 1))
            else:
                yield name, _mean(same)


def _loops(lines: List[Printed], counters: List[int]) -> List[Printed]:
    """One for each stretch in which the counters rise."""
    counts = [[int(each.label[at].partition("/")[0]) for at in counters] for each in lines]
    starts = [at for at in range(len(lines)) if not (at and counters) or counts[at] < counts[at - 1]]
    return [lines[at]._replace(figure=_mean(lines[at:end])) for at, end in zip(starts, [*starts[1:], len(lines)])]


def _telling_places(labels: List[List[str]]) -> Tuple[List[int], List[int]]:
    """Where they have numbers that tell them apart, and where numbers that only count repetitions."""
    places: List[int] = []

    def kinds(places: List[int]) -> int:
        return len({tuple(label[at] for at in places) for label in labels})

    for at in range(min(map(len, labels))):
        if all(_CHOSEN_NUMBER.fullmatch(label[at]) for label in labels) and kinds([*places, at]) > kinds(places):
            places.append(at)
    counters = [at for at in places if _counts(labels[0][at - 1] if at else "", [label[at] for label in labels])]
    return [at for at in places if at not in counters], counters


def _counts(word: str, numbers: List[str]) -> bool:
    """As in `epoch 1`, `epoch 2` and in `1/5`, `2/5`. In `step 1`, `step 8`, `step 64` it is a parameter."""
    counts, totals = zip(*(each.partition("/")[::2] for each in numbers))
    if len(set(totals)) > 1 or not all(map(str.isdecimal, counts)) or not (totals[0] or _COUNTER.fullmatch(word)):
        return False
    values = sorted(set(map(int, counts)))
    strides = [later - earlier for earlier, later in zip(values, values[1:])]
    # A long loop often prints its first and its last turn too.
    steady = strides[1:-1] if len(strides) > 3 else strides
    return len(set(steady)) == 1 and (steady[0] == 1 or len(steady) > 1)


def _mean(lines: List[Printed]) -> Figure:
    figures = [each.figure for each in lines]
    total = math.fsum(figure["value"] for figure in figures)
    rounding = math.fsum(figure["value"] * figure["rounding"] for figure in figures) / total if total else 0
    return Figure(value=total / len(figures), unit=figures[0]["unit"], is_rate=figures[0]["is_rate"], rounding=rounding)
