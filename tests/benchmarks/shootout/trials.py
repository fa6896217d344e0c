"""The trials, their histories, and the noisy neighbour."""

import contextlib
import os
import random
import subprocess
import sys
import timeit
from dataclasses import dataclass
from functools import cache

from tests.support.planted import BENCH, costly_kernel, kernel, periodic_kernel, planted_history, pytorch_kernel
from tests.support.simulation import broken_commits, fewest_candidates

AGAINST_ASV = {"identical": 80, "slower": 80, "step": 20, "flat": 10, "broken": 10}
COUNTS = AGAINST_ASV | {"periodic": 20, "periodic-step": 20, "slow-start": 20, "ranking": 20, "hurried": 20}
# What a commit has before the culprit and from it on. Calls are of 3 ms, so 33 take 100 ms.
COSTS = {
    "memory": ("table_bytes", 200 * 10**6, 221 * 10**6),
    "growth": ("leaked_bytes", 0, 10_000),
    "first-call": ("at_first_call", 17, 50),
    "import": ("at_import", 17, 34),
}
COUNTS |= dict.fromkeys(COSTS, 20) | {"all-measures": 80}
COUNTS |= {"pytorch-identical": 20, "pytorch-slower": 20, "pytorch-step": 10}
_BUDGETS = {"slow-start": "1m", "hurried": "2s", "pytorch-identical": "3m", "pytorch-slower": "3m"}
_PERIODS = (5, 10, 25, 50, 100)
_SLOW_START = "import time\n\ntime.sleep(3)\n"
COMMITS, COMMITS_WITH_A_COST = 64, 32
WORKLOAD_SECONDS = 0.003
CPU = max(os.sched_getaffinity(0))
_NEIGHBOUR = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    end = time.monotonic() + random.uniform(0.1, 1)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.1, 1))
"""
# Its share of the core rises and falls over about as long as a run takes.
_DRIFTING_NEIGHBOUR = """
import math, os, random, time
parent, period, phase = os.getppid(), random.uniform(10, 40), random.uniform(0, 2 * math.pi)
while os.getppid() == parent:
    share = (1 + math.sin(phase + 2 * math.pi * time.monotonic() / period)) / 2
    end = time.monotonic() + 0.02 * share
    while time.monotonic() < end:
        pass
    time.sleep(0.02 * (1 - share))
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
        return self.kind in ("step", "flat", "broken", "periodic-step", "pytorch-step", *COSTS)

    @property
    def is_of_pytorch(self):
        return self.kind.startswith("pytorch")

    @property
    def commits(self):
        if self.is_search:
            return COMMITS_WITH_A_COST if self.kind in COSTS else COMMITS
        return 3 if self.kind == "ranking" else 2

    @property
    def is_noisy(self):
        return self.number % 2 == 1

    @property
    def culprit(self):
        if self.kind in ("identical", "flat", "ranking", "hurried", "all-measures", "pytorch-identical"):
            return None
        return random.Random(str(self)).randrange(1, self.commits) if self.is_search else 1

    @property
    def bench(self):
        return _SLOW_START * (self.kind == "slow-start") + BENCH

    @property
    def options(self):
        words = ["--with", "conda:pytorch-cpu"] if self.is_of_pytorch else ["--threads", "1"]
        if self.kind in (*COSTS, "all-measures"):
            words += ["--measure", self.kind if self.kind in COSTS else ",".join(["time", *COSTS])]
        return words + ["--budget", _BUDGETS.get(self.kind)] * (self.kind in _BUDGETS)

    @property
    def broken(self):
        return broken_commits(random.Random(f"broken {self}"), COMMITS) if self.kind == "broken" else frozenset()

    @property
    def answer(self):
        """The fewest candidates that can be named."""
        before, after = fewest_candidates(self.culprit, self.broken) if self.culprit else (0, 0)
        return list(range(before + 1, after + 1))

    def history(self, folder):
        """Its path and its commits. Comparisons of one kind share theirs, unless their periods differ."""
        path = folder / (f"{self.kind}-{self.number}" if self.is_search or self.kind == "periodic" else self.kind)
        if not path.exists():
            positions, month = range(self.commits), "2026-06" if self.is_of_pytorch else "2023-08"
            kernels = [self._kernel(bool(self.culprit) and position >= self.culprit) for position in positions]
            planted_history(path.with_suffix(".partial"), kernels, self.broken, month).path.rename(path)
        listed = subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=path, text=True)
        return path, listed.split()

    def _kernel(self, is_slower):
        if self.is_of_pytorch:
            return pytorch_kernel(20 + is_slower)
        if self.kind in COSTS:
            name, *sizes = COSTS[self.kind]
            return costly_kernel(calibrated_rounds(), **{name: sizes[is_slower]})
        if self.kind == "all-measures":  # each is above its floor, where it would always be the same
            return costly_kernel(calibrated_rounds(), 20 * 10**6, 1000, at_import=5, at_first_call=5)
        if self.kind.startswith("periodic"):
            return periodic_kernel(calibrated_rounds(), _PERIODS[self.number // 2 % len(_PERIODS)], 0.2 * is_slower)
        return kernel(calibrated_rounds() * ((10 if self.kind == "slow-start" else 1.05) if is_slower else 1))

    @contextlib.contextmanager
    def conditions(self):
        scripts = [_DRIFTING_NEIGHBOUR] * 2 if self.kind == "ranking" else [_NEIGHBOUR] * self.is_noisy
        with contextlib.ExitStack() as stack:
            for script in scripts:
                command = ["taskset", "-c", str(CPU), sys.executable, "-c", script]
                stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
            yield


def all_trials(share):
    """Kinds are interleaved, so that a run that is cut short has some of each."""
    trials = [Trial(kind, number) for kind, count in COUNTS.items() for number in range(2 * round(count * share / 2))]
    return sorted(trials, key=lambda trial: (trial.number // 2) / COUNTS[trial.kind])
