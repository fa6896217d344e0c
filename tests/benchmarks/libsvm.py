"""Whether reading LIBSVM grows no faster than the file. `nox -s libsvm`."""

import bz2
import random
import tempfile
import time
import tracemalloc
from pathlib import Path

from pinbench.workloads.sparse_data import read_rows

ROWS = (20_000, 200_000)


def cost(path, rows):
    """Seconds, the least of three; and the peak of allocated bytes, apart because tracing is slow."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        assert read_rows(path, rows).shape[0] == rows
        times.append(time.perf_counter() - started)
    tracemalloc.start()
    read_rows(path, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def main():
    rng = random.Random(0)
    lines = [" ".join(["1", *(f"{i}:1" for i in sorted(rng.sample(range(1, 10**6), 15)))]) for _ in range(max(ROWS))]
    with tempfile.TemporaryDirectory() as folder:
        for name, encode in (("rows.t", bytes), ("rows.t.bz2", bz2.compress)):
            costs = []
            for rows in ROWS:
                (Path(folder) / name).write_bytes(encode("\n".join(lines[:rows]).encode()))
                costs.append(cost(Path(folder) / name, rows))
                print(f"{name}, {rows:,} rows: {costs[-1][0]:.2f} s, {costs[-1][1] / 1e6:.0f} MB")
            seconds, memory = (large / small for small, large in zip(*costs, strict=True))
            print(f"ten times the rows: {seconds:.1f}× the time, {memory:.1f}× the memory")


if __name__ == "__main__":
    main()
