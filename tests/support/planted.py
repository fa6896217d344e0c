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
_COSTS = """

def spend(calls):
    for _ in range(calls):
        plain()


plain, kept, is_ready, table = run, [], False, b"x" * {table_bytes}
spend({at_import})


def run():
    global is_ready
    if not is_ready:
        is_ready = True
        spend({at_first_call})
    if {leaked_bytes}:
        kept.append(bytes({leaked_bytes}))
    return plain()
"""
_SETUP = 'from setuptools import setup\n\nsetup(name="kernel", version="1", py_modules=["kernel"])\n'


def kernel(rounds):
    return {"kernel.py": _KERNEL.format(rounds=round(rounds))}


def periodic_kernel(rounds, period, share):
    """One call in each `period` does so much more that the total grows by `share`."""
    return {"kernel.py": kernel(rounds)["kernel.py"] + _PERIODIC.format(extra=round(period * share), period=period)}


def costly_kernel(rounds, table_bytes=0, leaked_bytes=0, at_import=0, at_first_call=0):
    """The last two are extra work, counted in calls."""
    costs = {"table_bytes": table_bytes, "leaked_bytes": leaked_bytes, "at_import": at_import}
    return {"kernel.py": kernel(rounds)["kernel.py"] + _COSTS.format(**costs, at_first_call=at_first_call)}


def planted_history(path, rounds, broken=(), month="2018-03"):
    """`rounds` is the work at each commit, or its files. The commits are named by their positions."""
    history = History(path, month)
    for position, work in enumerate(rounds):
        files = {"kernel.py": "def run(:\n"} if position in broken else work if isinstance(work, dict) else kernel(work)
        history.commit(str(position), files | {"setup.py": _SETUP, "changes.txt": f"{position}\n"})
    return history


# With PLANTED set, the first case leaves something behind that slows a later one, and only the last is slower itself.
FRAMING = """import os, tempfile

PLANTED, FOLDER, litter = "PLANTED" in os.environ, tempfile.mkdtemp(), []


def work(times=1):
    return lambda: [sum(range(5000)) for _ in range(times)][0]


def bench_littering():
    if PLANTED:
        litter.append(open(os.path.join(FOLDER, "litter"), "w"))
    return work()


def bench_after_memory():
    return work(1 + 9 * len(litter))


def bench_after_file():
    return work(1 + 9 * len(os.listdir(FOLDER)))


def bench_steady():
    return work()


def bench_guilty():
    return work(10 if PLANTED else 1)
"""

_MODEL = """import torch

torch.manual_seed(0)
torch.set_grad_enabled(False)
block = torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.BatchNorm2d(64), torch.nn.ReLU()).eval()
images = torch.randn(1, 64, 32, 32)


def run():
    for _ in range({blocks}):
        features = block(images)
    return features
"""


def pytorch_kernel(blocks):
    return {"kernel.py": _MODEL.format(blocks=blocks)}
