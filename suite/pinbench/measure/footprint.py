"""Pairs of processes for what is not the steady time: a cold start's imports, first call and peak, and a leak."""

import contextlib
import random
import threading
from collections.abc import Iterator, Sequence

from pinbench.measure.gpus import used_gpu_bytes
from pinbench.measure.replicate import check_not_refused
from pinbench.measure.starts import blaming
from pinbench.measure.workers import Supervisor
from pinbench.request.measures import DEVICE_MEMORY, FIRST_CALL, GROWTH, IMPORT, MEMORY
from pinbench.workloads import Task
from pinbench_worker.protocol import ColdStart, Kept

Readings = dict[str, tuple[float, float]]
"""A's figure and B's, by measure."""

EARLY_GROWTH = "early growth"
"""Over the calls that a brief pair makes. A long one shows whether later calls agree."""
_GPU_PAUSE_SECONDS = 0.02
# The kernel counts whole pages, and a few come and go in any process.
_RESIDENT_NOISE_BYTES = 128 * 1024


def cold_pair(supervisors: Sequence[Supervisor], tasks: Sequence[Task], rng: random.Random) -> Readings:
    seed, starts, on_cards = rng.randrange(2**32), dict[int, ColdStart](), dict[int, list[int]]()
    for side in rng.sample([0, 1], 2):
        with blaming(side), _watching(supervisors[side].gpus) as on_cards[side]:
            starts[side] = _cold_start(supervisors[side], tasks[side], seed)
    a, b = starts[0], starts[1]
    one, other = (
        (a["undisturbed"], b["undisturbed"]) if a["undisturbed"] and b["undisturbed"] else (a["timed"], b["timed"])
    )
    return {
        MEMORY.name: (a["peak_memory_bytes"], b["peak_memory_bytes"]),
        DEVICE_MEMORY.name: (max(on_cards[0]) - on_cards[0][0], max(on_cards[1]) - on_cards[1][0]),
        FIRST_CALL.name: (one["first_call"], other["first_call"]),
        IMPORT.name: (one["imports"], other["imports"]),
    }


def _cold_start(supervisor: Supervisor, task: Task, seed: int) -> ColdStart:
    check_not_refused(task)
    with supervisor.worker(seed) as worker:
        worker.watch_memory(with_worker=task.spec["kind"] not in ("command", "script"))
        start = worker.orders.start_cold(spec=task.spec)
        start["peak_memory_bytes"] = max(start["peak_memory_bytes"], worker.watched_peak_bytes())
        return start


@contextlib.contextmanager
def _watching(gpus: Sequence[str]) -> Iterator[list[int]]:
    """What the cards have in use, from before the block to its end. The driver knows no container's processes."""
    used, ended = [sum(map(used_gpu_bytes, gpus))], threading.Event()

    def watch() -> None:
        while gpus and not ended.wait(_GPU_PAUSE_SECONDS):
            used.append(sum(map(used_gpu_bytes, gpus)))

    (thread := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield used
    finally:
        ended.set()
        thread.join()


def growing_pair(
    supervisors: Sequence[Supervisor], tasks: Sequence[Task], rng: random.Random, is_brief: bool
) -> Readings:
    seed, kept = rng.randrange(2**32), dict[int, list[Kept]]()
    for side in rng.sample([0, 1], 2):
        with blaming(side), supervisors[side].worker(seed) as worker:
            check_not_refused(tasks[side])
            worker.orders.prepare(spec=tasks[side].spec)
            kept[side] = worker.orders.grow(is_brief=is_brief)
    # Over the same calls, or a cache that is still filling on the slower side would pass for a leak.
    whole = min(map(len, kept.values()))
    early = min(sum(not each["is_late"] for each in side) for side in kept.values())
    stretches = {GROWTH.name: whole, EARLY_GROWTH: early}
    return {name: (growth(kept[0][:count]), growth(kept[1][:count])) for name, count in stretches.items()}


def growth(kept: Sequence[Kept]) -> float:
    """Bytes a call, from what is kept after 1, 2, 4 and so on. A cost that comes once is in only one doubling."""
    rates = []
    for at in (len(kept) - 2, len(kept) - 1):
        allocated = kept[at]["allocated"] - kept[at - 1]["allocated"]
        resident = kept[at]["resident"] - kept[at - 1]["resident"]
        rates.append(max(0, allocated, resident * (resident > _RESIDENT_NOISE_BYTES)) / 2 ** (at - 1))
    return float(min(rates))
