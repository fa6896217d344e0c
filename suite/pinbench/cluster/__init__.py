"""Other places to run a request: the rows of a plan, the jobs of a GitHub workflow, and the nodes of Slurm."""

import dataclasses
import functools
import pickle
from collections.abc import Sequence
from pathlib import Path

from pinbench import commands
from pinbench.cluster import plan_run
from pinbench.cluster.plan import Plan
from pinbench.cluster.slurm import open_cluster
from pinbench.commands import check_output, compare, inputs_of
from pinbench.request import Request
from pinbench.request.setup import Setup
from pinbench.results import store
from pinbench.results.store import Document
from pinbench.session import Job
from pinbench.system import progress
from pinbench.system.errors import PinbenchError, UsageError


def prepare(request: Request) -> Job[Document]:
    if request.plan and request.name == "run":
        return plan_run.prepare(request)
    if request.plan:
        check_output(request.output, request.files)
        job: Job[Document] = compare.prepare(*Plan(request.plan).for_comparing(request))
        check_output(request.output, inputs_of(job.sides))
    else:
        job = commands.prepare(request)
    return job if request.on == "here" else dataclasses.replace(job, steps=lambda: _on_slurm(job))


def _on_slurm(job: Job[Document]) -> Document:
    """One node measures, and others build for it."""
    request, made = job.session.request, list[Document]()
    job.session.so_far = lambda: made[0] if made else None
    with open_cluster(request.command_line(), request) as cluster:
        result, foreseen = cluster.folder / "result.json", cluster.folder / "foreseen.pickle"
        call = functools.partial(_on_node, dataclasses.replace(request, on="here", output=result), foreseen)
        measuring, shown = cluster.measure(request.name, call, job.sides, {}), dict[Path, int]()
        try:
            while not measuring.outcome:
                log = measuring.log  # a second try has another
                cluster.poll()
                if not log and (log := measuring.log):
                    progress.say(f"Job {measuring.job_id} measures, on a node of its own.")
                if log and log.exists():
                    shown[log] = _relay(log, shown.get(log, 0))
                if foreseen.exists():
                    cluster.build_ahead(*pickle.loads(foreseen.read_bytes()))
        finally:
            cluster.cancel_all()
            made += [store.load(result)] if result.exists() else []
    if measuring.outcome.error:
        raise (UsageError if measuring.outcome.is_bad_input else PinbenchError)(measuring.outcome.error)
    if not made:
        raise PinbenchError(f"Job {measuring.job_id} left no result. Every node must see PINBENCH_CACHE.")
    return made[0]


def _on_node(request: Request, foreseen: Path) -> None:
    def post(wanted: Sequence[Setup], beside: Sequence[Setup]) -> None:
        foreseen.with_suffix(".partial").write_bytes(pickle.dumps((wanted, beside)))
        foreseen.with_suffix(".partial").replace(foreseen)

    job = prepare(request)
    job.session.foresee = post
    job.run()


def _relay(log: Path, start: int) -> int:
    """Shows its whole lines from there on, and gives where they end."""
    with log.open("rb") as stream:
        stream.seek(start)
        lines = [line for line in stream if line.endswith(b"\n")]
    for line in lines:
        progress.say(line.decode(errors="replace").rstrip())
    return start + sum(map(len, lines))
