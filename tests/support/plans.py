"""A plan whose rows are quick to measure."""

import collections
from pathlib import Path

SIX = "pypi:six@1.16.0"
BENCH = "def bench_{name}(size=10):\n    return lambda: sum(range(size))\n"


def small_plan(folder, setups=(SIX, f"A=1 {SIX}"), more=""):
    """Gives its path, and the cases that it should measure."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    for name in ("one", "two"):
        (folder / f"{name}.py").write_text(BENCH.format(name=name))
    (folder / "pinbench.toml").write_text(f'setups = {list(setups)}\nworkloads = ["one.py", "two.py"]\n{more}')
    return folder / "pinbench.toml", {(setup, name): 1 for setup in setups for name in ("one", "two")}


def measured(document):
    return collections.Counter(
        (run.setup, case.workload) for run in document.runs for case in run.cases if case.seconds
    )
