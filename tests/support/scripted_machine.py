"""A measurer that builds nothing and starts no process. A function of the side gives its time."""

import math

from pinbench import load
from pinbench.measure.measurer import Measurer
from pinbench.measure.pairs import Pair
from pinbench.measure.provenance import Observation
from pinbench.measure.starts import PairError
from pinbench.measure.workers import CaseError
from pinbench.results.comparison import PairRatios
from pinbench.results.run import Replicate
from pinbench.runtimes.builder import Built
from pinbench.runtimes.local import LocalEnvironment
from pinbench.system.errors import BuildError
from tests.support.documents import STORED

BUILD = load(STORED / "run-1.json").build


def use_scripted_machine(monkeypatch, seconds_of, builds=lambda resolved: True, figure_of=lambda side, task: 1):
    """`seconds_of(side, task, is_long)` may raise CaseError. `figure_of` is for the other measures.

    Gives the list of the timed pairs that are taken.
    """
    taken = []

    class Scripted(Measurer):
        def build(self, builder, resolved):
            if not builds(resolved):
                raise BuildError(f"Could not compile {resolved.setup.build_name}")
            name = str(resolved.recipe.digest if resolved.recipe else resolved.fixed_setup.build_name)
            return Built(resolved, LocalEnvironment(name, [], {}), resolved.recipe or BUILD.recipe, None, frozenset())

        def open(self, side):
            return None

        def observe(self, side, task):
            return Observation(BUILD, side.settings, True, None)

        def alone(self, side, task, seed):
            return replicate(seconds_of(side, task, True), seed)

        def pair(self, sides, tasks, look, company):
            if (measure := tasks[0].measure).process != "timed":
                figures = tuple(figure_of(side, task) for side, task in zip(sides, tasks, strict=True))
                logs = dict.fromkeys(("typical", "total"), measure.log_ratio(*figures))
                return Pair((), PairRatios(**logs, seconds=1, long=bool(look), figures=figures))
            typical, total = ([timed(sides, tasks, at, is_long) for at in (0, 1)] for is_long in (False, bool(look)))
            logs = {"typical": math.log(typical[1] / typical[0]), "total": math.log(total[1] / total[0])}
            taken.append(PairRatios(**logs, seconds=1, long=bool(look), a_seconds=total[0]))
            return Pair(tuple(replicate(each, len(taken)) for each in total), taken[-1], took_turns=True)

        def profile(self, side, task):
            raise CaseError("this target has no profiler")

        def record_time(self, sides, tasks, pairs=()):
            raise PairError(0, CaseError("this machine has no profiler"))

        record_memory = record_time

    def timed(sides, tasks, at, is_long):
        try:
            return seconds_of(sides[at], tasks[at], is_long)
        except CaseError as error:
            raise PairError(at, error) from None

    monkeypatch.setattr("pinbench.session.Measurer", Scripted)
    return taken


def replicate(seconds, seed):
    unknown = dict.fromkeys(("items", "peak_memory_bytes", "output_error"))
    return Replicate(seconds=seconds, samples=[seconds], loops=1, warmup=[], settled=True, seed=seed, **unknown)
