"""A workload in which one function does more on B, called directly or from a library."""

import random

SETUP = "pypi:six@1.16.0"
FUNCTIONS = ("parse", "scale", "merge", "render", "check")
_FUNCTION = """
def {name}(rounds):
    sum(number & 127 for number in range(rounds + EXTRA * (PLANTED == "{name}")))
"""
_HEAD = 'import os\n\nPLANTED, EXTRA = os.environ.get("PLANTED"), {extra}\n'
# The standard library's pprint walks the value, and calls each object's __repr__ some frames down.
_CALLS = {
    "direct": "def work():\n    for function, rounds in STEPS:\n        function(rounds)\n",
    "library": """import pprint


class Step:
    def __init__(self, function, rounds):
        self.function, self.rounds = function, rounds

    def __repr__(self):
        return str(self.function(self.rounds))


def work():
    return pprint.pformat({"steps": [Step(*each) for each in STEPS]})
""",
}
BENCH = "\n\ndef bench_work():\n    return work\n"


def planted_source(how="direct", share=0.2, seed=0, rounds=50_000):
    """With PLANTED naming one of FUNCTIONS, that one adds `share` to the whole."""
    weights = random.Random(seed).choices(range(1, 10), k=len(FUNCTIONS))
    steps = ", ".join(
        f"({name}, {rounds * each // sum(weights)})" for name, each in zip(FUNCTIONS, weights, strict=True)
    )
    functions = "\n".join(_FUNCTION.format(name=name) for name in FUNCTIONS)
    return f"{_HEAD.format(extra=round(share * rounds))}\n{functions}\n\nSTEPS = [{steps}]\n\n\n{_CALLS[how]}"


def line_of(source, text):
    return source[: source.index(text)].count("\n") + 1
