"""`--on slurm` for a run, a comparison or a bisection: one job measures, and others build for it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar, cast

from pinbench.fleet.builds import build_names, build_work, with_gpus
from pinbench.fleet.cluster import Cluster, Work, open_cluster
from pinbench.fleet.node import run_command
from pinbench.investigate.wishes import WISHES_VARIABLE, Wishes, read_wishes
from pinbench.measure.journal import CUT_SHORT, Keeper
from pinbench.measure.side import PlannedSide
from pinbench.results import store
from pinbench.results.schema import Document
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress
from pinbench.system.errors import PinbenchError, UsageError

Made = TypeVar("Made", bound=Document)
_RESULT_LINE = b"Result: "


class RemoteJob(Generic[Made]):
    can_resume = False

    def __init__(
        self, words: Sequence[str], sides: Sequence[PlannedSide], runtime: Runtime, output: Path | None
    ) -> None:
        """`words` are the command that the node runs."""
        self._words, self._sides, self._runtime = words, sides, runtime
        self._keeper = Keeper(output)
        self._builds: dict[str, Work] = {}
        self._relayed: dict[Path, int] = {}
        self._has_ended = False
        """Whether the command came to its end, which it also does when its budget leaves a case unmeasured."""
        self.document: Made | None = None

    def run(self) -> Made:
        with self._keeper.saving_on_failure(lambda: self.document), open_cluster(self._words) as cluster:
            names = build_names(self._sides)
            self._build(cluster, Wishes(setups=list(names), beside=list(names)))
            while cluster.is_busy:
                cluster.poll()
            result = cluster.folder / "result.json"
            try:
                work = self._measure(cluster, result)
            finally:
                cluster.cancel_all()
                self.document = cast(Made, store.load(result)) if result.exists() else None
            assert work.outcome
            if work.outcome.is_passing or not (self.document and (self._has_ended or _is_complete(self.document))):
                error = UsageError if work.outcome.status == UsageError.exit_status else PinbenchError
                raise error(work.outcome.error or f"Job {work.job_id} failed, as it says above.")
        self._keeper.finish(self.document)
        progress.clear()
        return self.document

    def _measure(self, cluster: Cluster, result: Path) -> Work:
        wishes = cluster.folder / "wishes.json"
        call = functools.partial(run_command, [*self._words, "-o", str(result)], {WISHES_VARIABLE: str(wishes)})
        work = Work(self._words[0], call, with_gpus({}, self._sides))
        cluster.submit([work])
        progress.say(f"Job {work.job_id} measures, on a node of its own.")
        while not work.outcome:
            log = work.log
            cluster.poll()
            self._relay(log)
            wished = read_wishes(wishes)
            for setup in self._builds.keys() - wished.setups:
                cluster.cancel(self._builds.pop(setup))
            self._build(cluster, wished.model_copy(update={"setups": wished.setups[1:]}))
        return work

    def _build(self, cluster: Cluster, wishes: Wishes) -> None:
        new = [setup for setup in wishes.setups if setup not in self._builds]
        self._builds |= {setup: build_work(setup, wishes.beside, self._runtime, {}) for setup in new}
        cluster.submit([self._builds[setup] for setup in new])
        if new:
            progress.say(f"Building {len(new)} ahead, as job {str(self._builds[new[0]].job_id).partition('_')[0]}.")

    def _relay(self, log: Path | None) -> None:
        if not (log and log.exists()):
            return
        with log.open("rb") as stream:
            stream.seek(self._relayed.get(log, 0))
            for line in (line for line in stream if line.endswith(b"\n")):
                self._relayed[log] = self._relayed.get(log, 0) + len(line)
                if line.startswith((_RESULT_LINE, CUT_SHORT.encode())):
                    self._has_ended = line.startswith(_RESULT_LINE)
                if not line.startswith(_RESULT_LINE):
                    progress.say(line.decode(errors="replace").rstrip())


def _is_complete(document: Document) -> bool:
    return all(run.complete for run in document.runs) if document.kind == "runs" else document.complete
