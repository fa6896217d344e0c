"""A shell command, run in a fresh copy of the user's folder."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from typing import Optional

from pinbench_worker.protocol import CommandSpec
from pinbench_worker.user.built_files import complete_copy
from pinbench_worker.user.metric import read_metric
from pinbench_worker.work import Failure, Work

# Without pipefail, a crash before `| tee` would be timed as a success.
_SHELL = ["bash", "-o", "pipefail"] if shutil.which("bash") else ["sh"]
_LARGEST_OUTPUT_BYTES = 64 * 1024 * 1024


def prepare(spec: CommandSpec) -> Work:
    return Command(spec)


class Command(Work):
    loops = 1

    def __init__(self, spec: CommandSpec) -> None:
        self._spec = spec
        complete_copy(spec, replaces=True)
        # Beside the original, so that its links to the data still lead there.
        self._copy = tempfile.mkdtemp(dir=os.getcwd()) + "-copy"
        self._folder = os.path.join(self._copy, os.path.relpath(spec["folder"], spec["copy"]))
        self._output = tempfile.TemporaryFile(dir=os.getcwd())  # noqa: SIM115
        self.step = self._run
        if spec["metric"]:
            self.items = 0

    def before_sample(self) -> None:
        """A script that finds its last run's files may skip its work."""
        shutil.copytree(self._spec["copy"], self._copy, symlinks=True)
        self._output.seek(0)
        self._output.truncate()

    def _run(self) -> None:
        # With no metric, the output goes to the worker's log, which keeps only its ends.
        output = self._output if self._spec["metric"] else None
        self._status = subprocess.call(
            [*_SHELL, "-c", self._spec["command"]], cwd=self._folder, stdout=output, stderr=subprocess.STDOUT
        )

    def seconds(self, timed: float) -> float:
        shutil.rmtree(self._copy)
        self._output.seek(0)
        text = self._output.read(_LARGEST_OUTPUT_BYTES).decode(errors="replace")
        sys.stdout.buffer.write(text[-4000:].encode())
        if self._status:
            raise Failure("The command exited with status {}.".format(self._status))
        if self._output.read(1):
            raise Failure("The command printed over 64 MB, the limit for --metric. Make it print less.")
        if not self._spec["metric"]:
            return timed
        seconds, is_rate = read_metric(self._spec["metric"], self._spec["unit"], text)
        self.items = (self.items or 0) + 1 if is_rate else None
        return seconds

    def peak_memory_bytes(self) -> Optional[int]:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
