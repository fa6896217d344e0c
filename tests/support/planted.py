"""Git histories of a small project, with slowdowns that are real CPU work."""

from tests.support.history import History

BENCH = "import kernel\n\n\ndef bench_kernel():\n    return kernel.run\n"
_KERNEL = """ROUNDS = {rounds}


def run():
    for _ in range(ROUNDS):
        total = 0
        for number in range(100):
            total = (total + number) & 127
    return total
"""
_PERIODIC = """

plain, calls = run, 0


def run():
    global calls
    calls += 1
    for _ in range({extra} * (calls % {period} == 0)):
        plain()
    return plain()
"""
_SETUP = 'from setuptools import setup\n\nsetup(name="kernel", version="1", py_modules=["kernel"])\n'


def kernel(rounds):
    return {"kernel.py": _KERNEL.format(rounds=round(rounds))}


def periodic_kernel(rounds, period, share):
    """One call in each `period` does so much more that the total grows by `share`."""
    return {"kernel.py": kernel(rounds)["kernel.py"] + _PERIODIC.format(extra=round(period * share), period=period)}


def planted_history(path, rounds, broken=(), month="2018-03"):
    """`rounds` is the work at each commit, or its files. The commits are named by their positions."""
    history = History(path, month)
    for position, work in enumerate(rounds):
        files = {"kernel.py": "def run(:\n"} if position in broken else work if isinstance(work, dict) else kernel(work)
        history.commit(str(position), files | {"setup.py": _SETUP, "changes.txt": f"{position}\n"})
    return history
