"""The density at which sparse storage stops winning."""

import itertools
from collections.abc import Sequence

from pinbench.report import Point


def crossover_in_words(points: Sequence[Point]) -> str:
    """Of one build, the sparsest first. Each has a density in percent, and the speed-up of sparse."""
    standings = [(f"{point['x']:g}%", _standing(point)) for point in points]
    wins = len(list(itertools.takewhile(lambda each: each[1] == "faster", standings)))
    rest = ", ".join(
        f"{standing} at {' and '.join(density for density, _ in own)}"
        for standing, own in itertools.groupby(standings[wins:], key=lambda each: each[1])
    )
    if not wins:
        said = f"sparse does not win at the lowest density measured: it is {rest}"
    elif not rest:
        said = f"sparse still wins at a density of {standings[-1][0]}, the highest measured"
    else:
        (last, _), (first, standing) = standings[wins - 1 : wins + 1]
        verb = "stops winning" if standing == "slower" else "stops clearly winning"
        said = f"sparse {verb} between the densities {last} and {first}: it is {rest}"
    return said + (
        ". Some of these figures have no interval, so that may be noise." if _lack_intervals(points) else "."
    )


def _standing(point: Point) -> str:
    low, high = (float(point[end] or point["value"] or 1) for end in ("low", "high"))
    return "faster" if low > 1 else "slower" if high < 1 else "within the noise"


def _lack_intervals(points: Sequence[Point]) -> bool:
    return not all(point["low"] for point in points)
