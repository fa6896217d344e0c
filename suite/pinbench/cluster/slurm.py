"""Jobs on Slurm: submitting them in order, noticing how they end, trying them again, and cancelling them."""

import contextlib
import dataclasses
import functools
import getpass
import json
import os
import shutil
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.build.resolve import Resolved, resolve
from pinbench.build.targets import PROJECT
from pinbench.measure.side import PlannedSide
from pinbench.report import grouped
from pinbench.request import Request
from pinbench.request.setup import ENV, Setup
from pinbench.results import Record
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.cache import cache_folder, cache_root
from pinbench.system.concurrency import file_lock
from pinbench.system.errors import PinbenchError, UsageError, is_transient
from pinbench.system.files import value_hash, write_atomically
from pinbench.system.processes import capture, log_tail

ATTEMPTS = 3
_LARGEST_ARRAY = 1000  # Slurm's default
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 15
# A network file system shows a file some time after another machine has written it.
_GRACE_SECONDS = 5
_NEVER_STARTS = ("PartitionTimeLimit", "PartitionConfig", "BadConstraints", "InvalidAccount")


class Outcome(Record):
    error: str | None = None
    is_bad_input: bool = False
    is_transient: bool = False
    """Whether another try may end better."""


def _work_on_node(call: Callable[[], object], folder: Path, cache: Path, outcome_file: Path, log: Path) -> None:
    # submitit would outlive a cancellation, and give up 90 s before the time limit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, lambda *_: None)
    os.environ["PINBENCH_CACHE"] = str(cache)
    with log.open("ab") as stream:
        os.dup2(stream.fileno(), 2)
    try:
        os.chdir(folder)
        call()
        outcome = Outcome()
    except KeyboardInterrupt:
        outcome = Outcome(error="The job was cancelled, or ran out of time.", is_transient=True)
    except (PinbenchError, OSError) as error:
        is_bad_input = isinstance(error, UsageError)
        outcome = Outcome(error=str(error), is_bad_input=is_bad_input, is_transient=is_transient(error))
    write_atomically(outcome_file, outcome.model_dump_json())


def _build_on_node(setup: Setup, beside: Sequence[Setup], request: Request) -> None:
    resolved = {str(each): resolve(each) for each in (*beside, setup)}
    Builder(Runtime.of(request), [resolved[str(each)] for each in beside]).build_ahead(resolved[str(setup)])


@dataclass(eq=False)
class SlurmJob:
    name: str
    call: Callable[[], object]
    """Runs on the node, in the current folder."""
    sbatch: Mapping[str, object] = field(default_factory=dict)
    after: Sequence["SlurmJob"] = ()
    """It is submitted once these have ended."""
    attempts: int = 0
    job_id: str | None = None
    log: Path | None = None
    outcome: Outcome | None = None
    outcome_file: Path | None = None
    gone_since: float | None = None


class Cluster:
    def __init__(self, name: str, folder: Path, request: Request) -> None:
        self._name, self._request = name, request
        self.folder = folder
        """Shared with the nodes, and closed to other users."""
        self._held: list[SlurmJob] = []
        self._open: list[SlurmJob] = []
        self._builds: dict[tuple[str, ...], SlurmJob] = {}
        self._ahead: dict[str, SlurmJob] = {}
        self._pause_seconds = _SHORTEST_POLL_SECONDS
        self._checked_partitions: set[object] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._open or self._held)

    def measure(
        self, name: str, call: Callable[[], object], sides: Sequence[PlannedSide], sbatch: Mapping[str, object]
    ) -> SlurmJob:
        """A job that follows those which build its sides. Jobs that differ only in their settings share them."""
        bare = (_without_settings(side.resolved) for side in sides if side.resolved.origin)
        setups = list({str(each): each for each in bare}.values())
        builds = [self._build(setup, setups, sbatch) for setup in setups]
        self._held.append(job := SlurmJob(name, call, _with_gpus(sbatch, sides), builds))
        return job

    def build_ahead(self, wanted: Sequence[Setup], beside: Sequence[Setup]) -> None:
        """The measuring node builds the first itself. Builds that are no longer wanted are cancelled."""
        for job in map(self._ahead.pop, self._ahead.keys() - set(map(str, wanted))):
            if job in self._open:
                self._open.remove(job)
                self._builds = {key: each for key, each in self._builds.items() if each is not job}
                capture(["scancel", str(job.job_id)])
        if new := {str(each): self._build(each, beside, {}) for each in wanted[1:] if str(each) not in self._ahead}:
            self._ahead |= new
            progress.say(f"Building {len(new)} ahead.")

    def _build(self, setup: Setup, beside: Sequence[Setup], sbatch: Mapping[str, object]) -> SlurmJob:
        if (key := tuple(map(str, (setup, *beside)))) not in self._builds:
            call = functools.partial(_build_on_node, setup, beside, self._request)
            self._builds[key] = SlurmJob(f"building {setup.recorded()}", call, sbatch)
            self._held.append(self._builds[key])
        return self._builds[key]

    def _submit(self, jobs: Sequence[SlurmJob]) -> None:
        """Those with the same options go as one array."""
        for array in grouped(jobs, lambda job: json.dumps(job.sbatch, sort_keys=True)).values():
            for start in range(0, len(array), _LARGEST_ARRAY):
                self._submit_array(array[start : start + _LARGEST_ARRAY])

    def poll(self) -> list[SlurmJob]:
        """Submit what is ready, wait a little, and give the jobs that have ended for good."""
        ready = [job for job in self._held if all(each.outcome for each in job.after)]
        self._held = [job for job in self._held if job not in ready]
        self._submit(ready)
        time.sleep(self._pause_seconds)
        self._pause_seconds = min(_LONGEST_POLL_SECONDS, 1.1 * self._pause_seconds)
        if (queued := self._queue()) is None:
            return []
        ended = [job for job in self._open if self._has_ended(job, queued)]
        self._open = [job for job in self._open if job not in ended]
        again = [job for job in ended if job.outcome and job.outcome.is_transient and job.attempts < ATTEMPTS]
        for job in again:
            progress.say(f"Job {job.job_id} ({job.name}) did not finish, and is submitted again.")
        self._submit(again)
        running = sum(queued.get(str(job.job_id), "") == "None" for job in self._open)
        progress.when_changed(f"Slurm: {running} running, {len(self._open) - running} waiting")
        return [job for job in ended if job not in again]

    def cancel_all(self) -> None:
        """By name, which also finds one whose submission was cut short."""
        capture(["scancel", "--user", getpass.getuser(), "--name", self._name])
        deadline = time.monotonic() + 60
        while self._queue() and time.monotonic() < deadline:  # they save what they have
            time.sleep(_SHORTEST_POLL_SECONDS)

    def _submit_array(self, jobs: Sequence[SlurmJob]) -> None:
        import submitit  # only a cluster needs it

        # Spelt as submitit spells its own, which these then replace.
        options = {name.replace("-", "_"): value for name, value in jobs[0].sbatch.items() if value is not False}
        self._check_partition(os.environ.get("SBATCH_PARTITION") or options.get("partition"))
        executor = submitit.SlurmExecutor(self.folder / "jobs")
        # Under srun, a task may be bound to one CPU. No time is asked for, so the partition's default holds.
        fixed = {"job_name": self._name, "exclusive": True, "nodes": 1}
        executor.update_parameters(use_srun=False, time=None, wckey=None, additional_parameters=options | fixed)
        calls = []
        for job in jobs:
            job.attempts, job.outcome, job.gone_since = job.attempts + 1, None, None
            stem = self.folder / "jobs" / uuid.uuid4().hex
            job.outcome_file, job.log = stem.with_suffix(".json"), stem.with_suffix(".log")
            calls.append(
                functools.partial(_work_on_node, job.call, Path.cwd(), cache_root(), job.outcome_file, job.log)
            )
        try:
            submitted = executor.submit_array(calls)
        except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
            cause = str(error).strip()
            raise UsageError(f"Slurm refused the job: {cause}\nCheck the plan's [slurm] table, and SBATCH_*.") from None
        for job, each in zip(jobs, submitted, strict=True):
            job.job_id = each.job_id
        self._open += jobs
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

    def _has_ended(self, job: SlurmJob, queued: Mapping[str, str]) -> bool:
        if (reason := queued.get(str(job.job_id))) in _NEVER_STARTS:
            raise PinbenchError(f"Job {job.job_id} can never start: {reason}. Check the [slurm] table, and SBATCH_*.")
        if reason == "PartitionNodeLimit":
            progress.when_changed(f"Waiting for Slurm ({reason}): the partition's nodes may be down. See `sinfo -R`.")
        assert job.outcome_file
        if reason is None and job.outcome_file.exists():
            job.outcome = Outcome.model_validate_json(job.outcome_file.read_bytes())
        elif reason is None:
            job.gone_since = job.gone_since or time.monotonic()
            if time.monotonic() - job.gone_since > _GRACE_SECONDS:
                job.outcome = Outcome(error=self._death(job), is_transient=True)
        return job.outcome is not None

    def _death(self, job: SlurmJob) -> str:
        logs = [log for log in (job.log, *self.folder.glob(f"jobs/{job.job_id}_*.err")) if log and log.exists()]
        if not logs:
            return f"Job {job.job_id} left no log. Every node must see PINBENCH_CACHE, and this Python."
        return "\n".join([f"Job {job.job_id} died.", *filter(None, (log_tail(log, 4) for log in logs))])


@contextlib.contextmanager
def open_cluster(job: object, request: Request) -> Iterator[Cluster]:
    """`job` is JSON that is the same for the same command, so that jobs left by a killed one are found."""
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel", "sinfo"))):
        raise UsageError("--on slurm needs Slurm's commands, such as sbatch, on the PATH. Run it on a login node.")
    name = f"pinbench-{value_hash([job, str(Path.cwd())])}"
    cluster = Cluster(name, cache_folder("slurm") / name, request)
    with file_lock(cluster.folder.with_suffix(".lock"), "The same command is already running."):
        cluster.cancel_all()
        shutil.rmtree(cluster.folder, ignore_errors=True)
        cluster.folder.mkdir(mode=0o700, exist_ok=True)  # a setup may hold a token
        try:
            yield cluster
        finally:
            cluster.cancel_all()
            shutil.rmtree(cluster.folder, ignore_errors=True)


def _without_settings(resolved: Resolved) -> Setup:
    setup = resolved.fixed_setup
    options = dataclasses.replace(setup.options, device=None, threads=(), set={})
    variant = setup.variant if setup.target in (PROJECT, ENV) else resolved.variant
    return dataclasses.replace(setup, variables={}, variant=variant, options=options).standalone()


def _with_gpus(sbatch: Mapping[str, object], sides: Sequence[PlannedSide]) -> dict[str, object]:
    """gpu:1 is the second of the job's cards, so it takes two."""
    devices = [device for side in sides if side.settings.is_gpu for device in side.settings.devices]
    count = max((int(device.partition(":")[2] or 0) + 1 for device in devices), default=0)
    is_asked = any(name.startswith(("gres", "gpus")) for name in sbatch)
    return {**sbatch, "gres": f"gpu:{count}"} if count and not is_asked else dict(sbatch)
