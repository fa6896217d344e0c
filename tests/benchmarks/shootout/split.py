"""Runs a pinbench command, and says on its last line where each second went."""

import collections
import functools
import importlib
import json
import sys
import time

import psutil

# Time inside one of these counts for the innermost.
PHASES = {
    "compiling": ["runtimes.builder:Builder.recipe"],
    "installing": ["runtimes.builder:Builder.build"],
    "checking builds": ["measure.measurer:Measurer.observe"],
    "starting processes": ["measure.measurer:measure_pair"],
    "warming up": ["measure.replicate:Sampler.warm_up"],
    "timing": ["measure.pairs:_in_turns"],
    "other measures": ["measure.measurer:cold_pair", "measure.measurer:growing_pair"],
    "profiling": ["commands.culprits:Culprits.profile"],
    "saving": ["session:Session.save"],
}
seconds, inside, last = collections.Counter(), ["the rest"], psutil.Process().create_time()


def count():
    global last
    now = time.time()
    seconds["profiling" if "profiling" in inside else inside[-1]] += now - last
    last = now


def counted(phase, function):
    @functools.wraps(function)
    def wrapped(*arguments, **keywords):
        count()
        inside.append(phase)
        try:
            return function(*arguments, **keywords)
        finally:
            count()
            inside.pop()

    return wrapped


def main():
    for phase, places in PHASES.items():
        for module, _, path in (place.partition(":") for place in places):
            *owners, name = path.split(".")
            owner = functools.reduce(getattr, owners, importlib.import_module(f"pinbench.{module}"))
            setattr(owner, name, counted(phase, getattr(owner, name)))
    importlib.import_module("pinbench.cli").exit_status(sys.argv[1:])
    count()
    print(json.dumps({phase: round(spent, 1) for phase, spent in seconds.most_common()}), file=sys.stderr)


if __name__ == "__main__":
    main()
