"""The time and the memory of a report of many results. `nox -s report_scale`."""

import argparse
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.cli import COMMAND
from tests.support.documents import STORED, night, write_nights

SECONDS_FOR_A_THOUSAND, BYTES_FOR_A_THOUSAND = 20, 10**9


def measure(folder, base, count):
    rng = random.Random(0)
    levels = (rng.lognormvariate(0, 0.02) * (1.2 if number > count / 2 else 1) for number in range(count))
    results = write_nights(folder / "results", (night(number, level, base=base) for number, level in enumerate(levels)))
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen([*COMMAND, "report", results, "-o", folder / "r.html"]).pid, 0)
    assert status == 0
    return time.monotonic() - started, usage.ru_maxrss * 1024, (folder / "r.html").stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--like", type=Path, default=STORED / "run-1.json", help="The run that the results vary.")
    base, is_met = parser.parse_args().like.read_bytes(), True
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory, size = measure(Path(folder), base, count)
        given = f"{count:,} results of {len(base) / 1e3:.0f} kB"
        print(f"{given}: {seconds:.1f} s, {memory / 1e6:.0f} MB, a page of {size / 1e6:.1f} MB")
        is_met &= seconds < SECONDS_FOR_A_THOUSAND * count / 1000 and memory < BYTES_FOR_A_THOUSAND * count / 1000
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main())
