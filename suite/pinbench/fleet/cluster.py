"""Jobs on Slurm: submitting them, noticing how they end, trying them again, and cancelling them."""

import contextlib
import functools
import getpass
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import submitit

from pinbench.fleet.node import Outcome, work_on_node
from pinbench.system import progress
from pinbench.system.errors import PinbenchError, UsageError
from pinbench.system.files import value_hash
from pinbench.system.machine_lock import file_lock
from pinbench.system.paths import cache_folder, cache_root
from pinbench.system.processes import capture, log_tail

ATTEMPTS = 3
_LARGEST_ARRAY = 1000  # Slurm's default
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 15
# A network file system shows a file some time after another machine has written it.
_GRACE_SECONDS = 5
_NEVER_STARTS = ("PartitionTimeLimit", "PartitionConfig", "PartitionNodeLimit", "BadConstraints", "InvalidAccount")


@dataclass(eq=False)
class Work:
    name: str
    call: Callable[[], int | None]
    """Runs on the node, in the current folder. It may give an exit status."""
    sbatch: Mapping[str, object] = field(default_factory=dict)
    attempts: int = 0
    job_id: str | None = None
    log: Path | None = None
    outcome: Outcome | None = None
    outcome_file: Path | None = None
    gone_since: float | None = None


class Cluster:
    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self.folder = folder
        """Shared with the nodes, and closed to other users."""
        self._open: list[Work] = []
        self._pause_seconds = _SHORTEST_POLL_SECONDS
        self._checked_partitions: set[object] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    def submit(self, works: Sequence[Work]) -> None:
        """Those with the same options go as one array."""
        arrays: dict[str, list[Work]] = {}
        for work in works:
            arrays.setdefault(json.dumps(work.sbatch, sort_keys=True), []).append(work)
        for array in arrays.values():
            for start in range(0, len(array), _LARGEST_ARRAY):
                self._submit_array(array[start : start + _LARGEST_ARRAY])

    def cancel(self, work: Work) -> None:
        if work in self._open:
            self._open.remove(work)
            capture(["scancel", str(work.job_id)])

    def poll(self) -> list[Work]:
        """Wait a little, and give the works that have ended for good."""
        time.sleep(self._pause_seconds)
        self._pause_seconds = min(_LONGEST_POLL_SECONDS, 1.1 * self._pause_seconds)
        if (queued := self._queue()) is None:
            return []
        ended = [work for work in self._open if self._has_ended(work, queued)]
        self._open = [work for work in self._open if work not in ended]
        again = [work for work in ended if work.outcome and work.outcome.is_passing and work.attempts < ATTEMPTS]
        for work in again:
            progress.say(f"Job {work.job_id} ({work.name}) did not finish, and is submitted again.")
        self.submit(again)
        running = sum(queued.get(str(work.job_id), "") == "None" for work in self._open)
        progress.when_changed(f"Slurm: {running} running, {len(self._open) - running} waiting")
        return [work for work in ended if work not in again]

    def cancel_all(self) -> None:
        """By name, which also finds one whose submission was cut short."""
        capture(["scancel", "--user", getpass.getuser(), "--name", self._name])
        deadline = time.monotonic() + 60
        while self._queue() and time.monotonic() < deadline:  # they save what they have
            time.sleep(_SHORTEST_POLL_SECONDS)

    def _submit_array(self, works: Sequence[Work]) -> None:
        # Spelt as submitit spells its own, which these then replace.
        options = {name.replace("-", "_"): value for name, value in works[0].sbatch.items() if value is not False}
        self._check_partition(os.environ.get("SBATCH_PARTITION") or options.get("partition"))
        executor = submitit.SlurmExecutor(self.folder / "jobs")
        # Under srun, a task may be bound to one CPU. No time is asked for, so the partition's default holds.
        fixed = {"job_name": self._name, "exclusive": True, "nodes": 1}
        executor.update_parameters(use_srun=False, time=None, wckey=None, additional_parameters=options | fixed)
        calls = []
        for work in works:
            work.attempts, work.outcome, work.gone_since = work.attempts + 1, None, None
            stem = self.folder / "jobs" / uuid.uuid4().hex
            work.outcome_file, work.log = stem.with_suffix(".json"), stem.with_suffix(".log")
            calls.append(
                functools.partial(work_on_node, work.call, Path.cwd(), cache_root(), work.outcome_file, work.log)
            )
        try:
            jobs = executor.submit_array(calls)
        except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
            cause = str(error).strip()
            raise UsageError(f"Slurm refused the job: {cause}\nCheck the plan's [slurm] table, and SBATCH_*.") from None
        for work, job in zip(works, jobs, strict=True):
            work.job_id = job.job_id
        self._open += works
        self._pause_seconds = _SHORTEST_POLL_SECONDS

    def _check_partition(self, partition: object) -> None:
        if partition in self._checked_partitions:
            return
        listed = capture(["sinfo", "--noheader", "--format=%P %h"]).stdout
        for name, sharing in (line.split()[:2] for line in listed.splitlines()):
            is_chosen = name.rstrip("*") in str(partition).split(",") if partition else name.endswith("*")
            if is_chosen and sharing.startswith("FORCE"):
                raise UsageError(
                    f"The partition {name.rstrip('*')} has OverSubscribe={sharing}, so other jobs would share the "
                    "measuring node. Choose another with SBATCH_PARTITION."
                )
        self._checked_partitions.add(partition)

    def _queue(self) -> dict[str, str] | None:
        """Why each job waits, or None if Slurm does not answer. This needs no accounting."""
        who = ("--user", getpass.getuser(), "--name", self._name)
        listed = capture(["squeue", "--noheader", "--array", "--all", *who, "--format=%i %r"])
        if listed.returncode:
            progress.when_changed(f"Slurm does not answer: {listed.stderr.strip()}")
            return None
        return dict(line.split(" ", 1) for line in listed.stdout.splitlines())

    def _has_ended(self, work: Work, queued: Mapping[str, str]) -> bool:
        if (reason := queued.get(str(work.job_id))) in _NEVER_STARTS:
            raise PinbenchError(f"Job {work.job_id} can never start: {reason}. Check the [slurm] table, and SBATCH_*.")
        assert work.outcome_file
        if reason is None and work.outcome_file.exists():
            work.outcome = Outcome.model_validate_json(work.outcome_file.read_bytes())
        elif reason is None:
            work.gone_since = work.gone_since or time.monotonic()
            if time.monotonic() - work.gone_since > _GRACE_SECONDS:
                work.outcome = Outcome(status=PinbenchError.exit_status, error=self._death(work), is_passing=True)
        return work.outcome is not None

    def _death(self, work: Work) -> str:
        logs = [log for log in (work.log, *self.folder.glob(f"jobs/{work.job_id}_*.err")) if log and log.exists()]
        if not logs:
            return f"Job {work.job_id} left no log. Every node must see PINBENCH_CACHE, and this Python."
        return "\n".join([f"Job {work.job_id} died.", *filter(None, (log_tail(log, 4) for log in logs))])


@contextlib.contextmanager
def open_cluster(job: object) -> Iterator[Cluster]:
    """`job` is JSON that is the same for the same command, so that jobs left by a killed one are found."""
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel", "sinfo"))):
        raise UsageError("--on slurm needs Slurm's commands, such as sbatch, on the PATH. Run it on a login node.")
    name = f"pinbench-{value_hash([job, str(Path.cwd())])}"
    cluster = Cluster(name, cache_folder("slurm") / name)
    with file_lock(cluster.folder.with_suffix(".lock"), "The same command is already running."):
        cluster.cancel_all()
        shutil.rmtree(cluster.folder, ignore_errors=True)
        cluster.folder.mkdir(mode=0o700, exist_ok=True)  # a setup may hold a token
        try:
            yield cluster
        finally:
            cluster.cancel_all()
            shutil.rmtree(cluster.folder, ignore_errors=True)
