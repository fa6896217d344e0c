"""A shell command."""

import shutil
from typing import List

from pinbench_worker.protocol import CommandSpec, FirstUse, Spans
from pinbench_worker.user.metric import read_metric
from pinbench_worker.user.process import Process
from pinbench_worker.work import Cases, Failure, Work

# Without pipefail, a crash before `| tee` would be timed as a success.
_SHELL = ["bash", "-o", "pipefail"] if shutil.which("bash") else ["sh"]


def prepare(cases: Cases, is_plain: bool) -> Work:
    return Command(cases.chosen(), is_plain)


class Command(Process[CommandSpec]):
    def __init__(self, spec: CommandSpec, is_cold: bool) -> None:
        super().__init__(spec, is_commit_first=True, keeps_output=bool(spec["metric"]), is_cold=is_cold)
        self.items = 0 if spec["metric"] else None

    def words(self) -> List[str]:
        return [*_SHELL, "-c", self.spec["command"]]

    def seconds(self, timed: float) -> float:
        text = self.printed()
        if self.status:
            raise Failure("The command exited with status {}.".format(self.status))
        if not self.spec["metric"]:
            return timed
        seconds, is_rate = read_metric(self.spec["metric"], self.spec["unit"], text)
        self.items = (self.items or 0) + 1 if is_rate else None
        return seconds

    def first_use(self, in_worker: FirstUse) -> FirstUse:
        return FirstUse(timed=Spans(imports=0, first_call=self.run_seconds), undisturbed=None)
