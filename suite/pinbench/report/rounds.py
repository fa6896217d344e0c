"""The differences that one run proves, because its builds took turns in the same rounds."""

import itertools
from collections.abc import Iterator, Sequence

from pinbench.report import grouped
from pinbench.report.cells import is_unsure, speed_up
from pinbench.report.figures import Figure, in_order
from pinbench.report.steps import Change
from pinbench.results.run import Case


def proven_changes(measured: Sequence[tuple[Figure, Case]]) -> Iterator[Change]:
    """Along each setup's builds, and from the fastest setup to each of the others."""
    cases = {id(figure): case for figure, case in measured}

    def proven(before: Figure, after: Figure) -> Change | None:
        words = speed_up(cases[id(after)], cases[id(before)])
        ratio = _seconds_an_item(after, before) / _seconds_an_item(before, after)
        return Change(before, after, ratio, is_proven=True) if words and not is_unsure([words]) else None

    timed = (figure for figure, _ in measured if figure.seconds)
    for alike in grouped(timed, lambda each: (each.label, each.fingerprint, each.summary.machine)).values():
        histories = [in_order(own)[0] for own in grouped(alike, lambda each: each.summary.series).values()]
        for history in histories:
            level = history[0]
            for before, after in itertools.pairwise(history):
                # Changes that are each too small to prove may add up.
                if change := proven(before, after) or proven(level, after):
                    level = after
                    yield change
        newest = [history[-1] for history in histories]
        fastest = min(newest, key=lambda each: (each.seconds or 0) / (each.items or 1))
        yield from filter(None, (proven(fastest, other) for other in newest if other is not fastest))


def _seconds_an_item(figure: Figure, other: Figure) -> float:
    return (figure.seconds or 0) / (figure.items if figure.items and other.items else 1)
