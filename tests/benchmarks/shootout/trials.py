"""The trials, their histories, and the noisy neighbour."""

import contextlib
import os
import random
import subprocess
import sys
import timeit
from dataclasses import dataclass
from functools import cache

from tests.support.planted import kernel, planted_history
from tests.support.simulation import broken_commits, fewest_candidates

COUNTS = {"identical": 80, "slower": 80, "step": 20, "flat": 10, "broken": 10}
COMMITS = 64
WORKLOAD_SECONDS = 0.003
CPU = max(os.sched_getaffinity(0))
_NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.1, 1)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.1, 1))
"""


@cache
def calibrated_rounds():
    """As many as take about 3 ms here. A multiple of 20, so that 5% more is a whole number."""
    namespace = {}
    exec(kernel(1)["kernel.py"], namespace)
    # Several seconds, so that a slow spell cannot shrink the workload and flatter the times.
    seconds = min(timeit.repeat(namespace["run"], number=1000, repeat=3000)) / 1000
    return 20 * round(WORKLOAD_SECONDS / seconds / 20)


@dataclass(frozen=True)
class Trial:
    kind: str
    number: int

    @property
    def is_search(self):
        return self.kind not in ("identical", "slower")

    @property
    def is_noisy(self):
        return self.number % 2 == 1

    @property
    def culprit(self):
        if self.kind in ("identical", "flat"):
            return None
        return random.Random(str(self)).randrange(1, COMMITS) if self.is_search else 1

    @property
    def broken(self):
        return broken_commits(random.Random(f"broken {self}"), COMMITS) if self.kind == "broken" else frozenset()

    @property
    def answer(self):
        """The fewest candidates that can be named."""
        before, after = fewest_candidates(self.culprit, self.broken) if self.culprit else (0, 0)
        return list(range(before + 1, after + 1))

    def history(self, folder):
        """Its path and its commits. Comparisons of one kind share theirs."""
        path = folder / (f"{self.kind}-{self.number}" if self.is_search else self.kind)
        if not path.exists():
            positions = range(COMMITS if self.is_search else 2)
            base = calibrated_rounds()
            rounds = [base * (1.05 if self.culprit and position >= self.culprit else 1) for position in positions]
            planted_history(path.with_suffix(".partial"), rounds, self.broken, "2023-08").path.rename(path)
        listed = subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=path, text=True)
        return path, listed.split()

    @contextlib.contextmanager
    def conditions(self):
        if not self.is_noisy:
            yield
            return
        with subprocess.Popen(["taskset", "-c", str(CPU), sys.executable, "-c", _NEIGHBOUR]) as neighbour:
            try:
                yield
            finally:
                neighbour.kill()


def all_trials(share):
    """Kinds are interleaved, so that a run that is cut short has some of each."""
    trials = [Trial(kind, number) for kind, count in COUNTS.items() for number in range(2 * round(count * share / 2))]
    return sorted(trials, key=lambda trial: (trial.number // 2) / COUNTS[trial.kind])
