"""What runs on a node of a cluster."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.resolve import resolve
from pinbench.builds.setup import parse_setup
from pinbench.results.base import Record
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.runtime import Runtime
from pinbench.system.errors import INTERRUPTED, PinbenchError, is_passing
from pinbench.system.files import write_atomically
from pinbench.system.processes import host_module


class Outcome(Record):
    status: int
    error: str | None = None
    is_passing: bool = False
    """Whether another try may end better."""


def work_on_node(call: Callable[[], int | None], folder: Path, cache: Path, outcome_file: Path, log: Path) -> None:
    # submitit would outlive a cancellation, and give up 90 s before the time limit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, lambda *_: None)
    os.environ["PINBENCH_CACHE"] = str(cache)
    with log.open("ab") as stream:
        os.dup2(stream.fileno(), 2)
    try:
        os.chdir(folder)
        status = call() or 0
        is_cut = status < 0 or status == INTERRUPTED
        outcome = Outcome(status=status, error="The job was killed." if is_cut else None, is_passing=is_cut)
    except KeyboardInterrupt:
        outcome = Outcome(status=INTERRUPTED, error="The job was cancelled, or ran out of time.", is_passing=True)
    except (PinbenchError, OSError) as error:
        outcome = Outcome(status=PinbenchError.exit_status, error=str(error), is_passing=is_passing(error))
    write_atomically(outcome_file, outcome.model_dump_json())


def build_ahead(setup: str, beside: Sequence[str], runtime: Runtime) -> None:
    resolved = {text: resolve(parse_setup(text, SetupOptions())) for text in dict.fromkeys([*beside, setup])}
    Builder(runtime, [resolved[text] for text in beside]).build_ahead(resolved[setup])


def run_command(words: Sequence[str], variables: Mapping[str, str]) -> int:
    command = host_module("pinbench", *words)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, **variables}) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            return process.wait()  # Slurm has signalled it too, and it is saving what it has
