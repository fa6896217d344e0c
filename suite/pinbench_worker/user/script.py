"""A script's whole run, in a process of its own, and the figures that it prints."""

import json
import os
import signal
import sys
from typing import Any, Dict, List, Tuple

from pinbench_worker.protocol import FirstUse, Listed, ScriptSpec
from pinbench_worker.user.process import Process
from pinbench_worker.user.scripts.printed import printed_figures
from pinbench_worker.work import Cases, Failure, Work

_START = "import sys; sys.path[0] = sys.argv[1]; from pinbench_worker.user.scripts.whole_run import main; main()"
_MOST_CASES = 200


def list_benchmarks(spec: ScriptSpec) -> List[Listed]:
    """Its timers, or else its figures."""
    script = Script(spec, "list")
    script.before_sample()
    script.step()
    script.seconds(0)
    found: List[Tuple[str, Any, Any]] = [(name, None, number) for number, name in script.report["timers"]]
    found = found or [(name, figure["unit"], None) for name, figure in script.figures.items()]
    if len(found) > _MOST_CASES:
        raise Failure(
            "It has {} different timers or figures, and the limit is {}. Make it measure fewer, or choose its figure "
            "with --command and --metric.".format(len(found), _MOST_CASES)
        )
    return [
        Listed(name=name, params={}, files=[], is_figure=timer is None, unit=unit, timer=timer)
        for name, unit, timer in found
    ]


def prepare(cases: Cases, is_plain: bool) -> Work:
    return Script(cases.chosen(), "cold" if is_plain else "time")


class Script(Process[ScriptSpec]):
    def __init__(self, spec: ScriptSpec, purpose: str) -> None:
        super().__init__(spec, is_commit_first=False, keeps_output=True, is_cold=purpose == "cold")
        self._purpose, self._report_path = purpose, os.path.abspath("script.json")
        self.report: Dict[str, Any] = {}

    def words(self) -> List[str]:
        return [sys.executable, "-c", _START, os.getcwd(), self._purpose, self._report_path, json.dumps(self.fresh)]

    def seconds(self, timed: float) -> float:
        text = self.printed()
        if os.path.exists(self._report_path):
            with open(self._report_path) as stream:
                self.report = json.load(stream)
            os.unlink(self._report_path)
        if self.status or not self.report:
            raise Failure(self.report.get("error") or self._ending(text))
        self.figures = printed_figures(text)
        return timed

    def first_use(self, in_worker: FirstUse) -> FirstUse:
        use: FirstUse = self.report["first_use"]
        return use

    def _ending(self, text: str) -> str:
        if self.status < 0:
            advice = ", most likely for lack of memory" * (self.status == -signal.SIGKILL)
            return "{} was ended by {}{}.".format(self.spec["file"], signal.Signals(-self.status).name, advice)
        lines = text.strip().splitlines()
        last = " Its last line: {}".format(lines[-1][:300]) if lines else ""
        advice = "\nGive its arguments with it: -w '{} ARGUMENTS'.".format(self.spec["file"]) * (
            "usage:" in text.lower()
        )
        return "{} exited with status {}.{}{}".format(self.spec["file"], self.status, last, advice)
