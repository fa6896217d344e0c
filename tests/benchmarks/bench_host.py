"""What a pull request to pinbench is gated on: the statistics that run between any two pairs."""

import random

from pinbench.stats.sequence import RatioSequence


def bench_verdict(pairs=40):
    rng = random.Random(0)
    ratios = [rng.gauss(0, 0.02) for _ in range(pairs)]

    def verdict():
        sequence = RatioSequence(0.02, 1)
        for ratio in ratios:
            sequence.add(ratio)
        return sequence.estimate

    return verdict
