"""Histories and noise with a known truth, for the statistics and the search."""

import collections
import contextlib
import functools
import json
import math
import random
from dataclasses import dataclass, field

from pinbench.results.comparison import PairRatios
from pinbench.stats.evidence import Evidence
from pinbench.stats.search import OutOfTimeError, Search
from tests.support.cli import FIXTURES

THRESHOLD = 0.02
FIVE_PERCENT = math.log(1.05)
RECORDED = FIXTURES / "recorded_pairs.json"


def heavy_tails(rng):
    while True:
        yield 0.012 * rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1, 1))


def drifting(rng):
    """The machine slows steadily, so whichever side runs second loses, and its scatter grows."""
    for pair, noise in enumerate(heavy_tails(rng)):
        yield noise * min(2, 1 + pair / 50) + rng.choice([-0.004, 0.004])


def bimodal(rng):
    """A fifth of the processes of either side are 30% slower."""
    while True:
        yield rng.gauss(0, 0.01) + math.log(1.3) * ((rng.random() < 0.2) - (rng.random() < 0.2))


def bursts(rng):
    is_busy = False
    while True:
        is_busy ^= rng.random() < (0.2 if is_busy else 0.05)
        yield rng.gauss(0, 0.15 if is_busy else 0.008)


def recorded(name):
    """Real pairs of identical builds, in stretches as they were taken."""

    def noise(rng):
        values = recorded_pairs(name)
        while True:
            start, sign = rng.randrange(len(values)), rng.choice([-1, 1])
            yield from (sign * value for value in values[start : start + 8])

    return noise


@functools.cache
def recorded_pairs(name):
    return json.loads(RECORDED.read_bytes())[name]


SIMULATED = {noise.__name__: noise for noise in (heavy_tails, drifting, bimodal, bursts)}
REAL = {name: recorded(name) for name in ("quiet", "noisy")}


def simulated_pair(typical, look, rare_cost=0.0):
    """Only a long pair meets the rare cost."""
    total = typical + rare_cost * bool(look)
    return PairRatios(typical=typical, total=total, seconds=0.2 + 2 * (look.seconds if look else 0), long=bool(look))


def compared(noise, log_ratio, cases=1, most_pairs=2000):
    evidence = Evidence(THRESHOLD, cases)
    while evidence.wants_more and len(evidence.pairs) < most_pairs:
        evidence.add(simulated_pair(log_ratio + next(noise), evidence.look))
    return evidence


@dataclass
class SimulatedLine:
    levels: list[float]
    """The log time of each commit."""
    noise: object
    unbuildable: frozenset = frozenset()
    most_pairs: int = 20_000
    rare_costs: list[float] | None = None
    """What a cost on few calls adds to the log time of each commit."""
    pairs: int = 0
    tried: set = field(default_factory=set)

    def built(self):
        return {0, len(self.levels) - 1} | (self.tried - self.unbuildable)

    def broken(self):
        return self.tried & self.unbuildable

    def build(self, position, likely_next=()):
        assert position not in self.tried
        self.tried.add(position)

    def settle(self, a, b, evidence, most_pairs):
        with contextlib.suppress(OutOfTimeError):
            while evidence.wants_more and len(evidence.pairs) < most_pairs:
                evidence.add(self.pair(a, b, evidence.look))

    def pair(self, a, b, look):
        assert {a, b} <= self.built()
        if self.pairs >= self.most_pairs:
            raise OutOfTimeError
        self.pairs += 1
        typical = self.levels[b] - self.levels[a] + next(self.noise)
        return simulated_pair(typical, look, self.rare_costs[b] - self.rare_costs[a] if self.rare_costs else 0)

    def pairs_per_build(self):
        return 10

    def show(self, a, b):
        pass


def levels(steps, commits=64, bias=0.0, rng=None):
    """`steps` gives the log ratio of some commits over their parents."""
    rng = rng or random.Random(0)
    return [sum(size for at, size in steps.items() if at <= commit) + rng.gauss(0, bias) for commit in range(commits)]


def searched(line):
    """The verdict on the two ends, and the search with its steps in order of size."""
    search = Search(line, THRESHOLD)
    last = len(line.levels) - 1
    ends = search.compare(0, last)
    if ends.verdict in ("slower", "faster"):
        search.explain(0, last, ends)
    search.steps.sort(key=lambda step: -abs(step.log_ratio))
    return ends.verdict, search


def broken_commits(rng, commits=64):
    return frozenset(rng.sample(range(1, commits - 1), round(0.2 * commits)))


def fewest_candidates(culprit, unbuildable):
    """The built commits on either side of the step."""
    before, after = culprit - 1, culprit
    while before in unbuildable:
        before -= 1
    while after in unbuildable:
        after += 1
    return before, after


def replay(make_noise, replays):
    """For each target, the share of replays in which it happened."""
    counts = collections.Counter()
    for seed in range(replays):
        rng = random.Random(seed)
        noise = make_noise(rng)
        same, small, large = (compared(noise, size) for size in (0, math.log(1.01), FIVE_PERCENT))
        culprit, unbuildable = rng.randrange(1, 64), broken_commits(rng)
        history = levels({culprit: FIVE_PERCENT})
        found = [searched(SimulatedLine(history, noise, broken))[1].steps for broken in (frozenset(), unbuildable)]
        gaps = [[(step.before, step.after) for step in steps] for steps in found]
        counts.update(
            {
                "false alarm": same.verdict in ("slower", "faster"),
                "1% called slower": small.verdict == "slower",
                "5% called slower": large.verdict == "slower",
                "covered": sum(
                    each.interval[0] <= size <= each.interval[1] for each, size in ((same, 0), (large, FIVE_PERCENT))
                )
                / 2,
                "right commit": gaps[0] == [(culprit - 1, culprit)],
                "no change": searched(SimulatedLine(levels({}), noise))[0] == "same",
                "fewest candidates": gaps[1] == [fewest_candidates(culprit, unbuildable)],
            }
        )
    return {name: count / replays for name, count in counts.items()}
