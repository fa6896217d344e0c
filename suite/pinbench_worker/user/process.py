"""Work whose iteration is a whole process, started in a fresh copy of the user's files."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import Generic, List, Optional

from pinbench_worker.user.built_files import Copied, complete_copy, fresh_copy
from pinbench_worker.work import Failure, Work

_LARGEST_OUTPUT_BYTES = 64 * 1024 * 1024


class Process(Work, Generic[Copied]):
    loops, is_process = 1, True

    def __init__(self, spec: Copied, is_commit_first: bool, keeps_output: bool) -> None:
        """Output that is not kept goes to the worker's log, which holds only its ends."""
        complete_copy(spec, replaces=is_commit_first)
        self.spec, self.step = spec, self._run
        self._output = tempfile.TemporaryFile(dir=os.getcwd()) if keeps_output else None  # noqa: SIM115

    def words(self) -> List[str]:
        raise NotImplementedError

    def before_sample(self) -> None:
        self.fresh = fresh_copy(self.spec)
        if self._output:
            self._output.seek(0)
            self._output.truncate()

    def _run(self) -> None:
        words, began = self.words(), time.perf_counter()
        self.status = subprocess.call(words, cwd=self.fresh["folder"], stdout=self._output, stderr=subprocess.STDOUT)
        self.run_seconds = time.perf_counter() - began

    def printed(self) -> str:
        if not self._output:
            return ""
        self._output.seek(0)
        text = self._output.read(_LARGEST_OUTPUT_BYTES).decode(errors="replace")
        sys.stdout.buffer.write(text[-4000:].encode())
        if self._output.read(1) and not self.status:
            raise Failure("It printed over 64 MB, the limit for reading figures. Make it print less.")
        return text

    def peak_memory_bytes(self) -> Optional[int]:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
