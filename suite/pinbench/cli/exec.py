"""`pinbench exec`."""

from collections.abc import Sequence
from pathlib import Path

from pinbench.builds.options import SetupOptions
from pinbench.builds.resolve import resolve
from pinbench.builds.setup import parse_setups
from pinbench.measure.gpu_check import check_gpus
from pinbench.measure.gpus import chosen_gpus
from pinbench.measure.settings import choose_settings
from pinbench.runtimes.builder import Builder
from pinbench.runtimes.interface import Launch
from pinbench.runtimes.runtime import Runtime
from pinbench.system import progress


def main(*, setup: str, command: Sequence[str], commit: str | None, shared: SetupOptions, runtime: Runtime) -> int:
    resolved = resolve(parse_setups([setup], shared, commit)[0])
    settings = choose_settings(resolved)
    check_gpus(resolved, settings, runtime)
    environment = Builder(runtime, [resolved]).build(resolved).environment
    progress.clear()
    launch = Launch(command, Path.cwd(), {}, settings.variables, settings.cpus, gpus=chosen_gpus(settings))
    return environment.attach(launch)
