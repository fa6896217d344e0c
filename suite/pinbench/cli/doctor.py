"""`pinbench doctor`."""

import os
import shutil
from collections.abc import Callable

import requests

from pinbench.builds.indexes import NETWORK_ADVICE, conda_url, http, pypi_url
from pinbench.measure.audit import machine_warnings
from pinbench.measure.hardware import observe_hardware
from pinbench.measure.settings import tuning_variables
from pinbench.report import terminal
from pinbench.runtimes.images import find_image
from pinbench.runtimes.runtime import Runtime, check_platform
from pinbench.system.cache import scratch_folder
from pinbench.system.errors import PinbenchError
from pinbench.system.paths import cache_root
from pinbench.system.privacy import without_credentials

_NEEDED_BYTES = 3 * 10**9
_ANSWER_SECONDS = 5


def main(*, runtime: Runtime) -> int:
    passed = [
        _check("machine", _machine),
        _check("runtime", lambda: _runtime(runtime)),
        _check("cache", _cache),
        _check("PyPI", lambda: _reachable(f"{pypi_url().rstrip('/')}/numpy/")),
        _check("conda-forge", lambda: _reachable(f"{conda_url()}noarch/repodata.json")),
    ]
    for name, value in tuning_variables(os.environ).items():
        terminal.line(f"note     {name}={value} is set in this shell. It is passed on, and recorded.")
    for warning in machine_warnings(observe_hardware()):
        terminal.line(f"warning  {warning}", "yellow")
    return 0 if all(passed) else 1


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        terminal.line(f"ok       {name}: {check()}")
    except (PinbenchError, OSError) as error:
        terminal.line(f"problem  {name}: {error}", "red")
        return False
    return True


def _machine() -> str:
    check_platform()
    hardware = observe_hardware()
    gpus = ", ".join(gpu.model for gpu in hardware.gpus) or "no GPU"
    return (
        f"{hardware.cpu.model}, {hardware.cpu.cores} cores, {(hardware.memory_bytes or 0) / 2**30:.0f} GiB, "
        f"{gpus}, virtualization: {hardware.virtualization}"
    )


def _runtime(runtime: Runtime) -> str:
    if not runtime.client:
        return "local, with the same locks as Docker"
    state = "is here" if find_image(runtime.client, runtime.base_image) else "will be pulled"
    return f"Docker {runtime.client.version()['Version']}; the base image {runtime.base_image} {state}"


def _cache() -> str:
    with scratch_folder() as folder:
        free = shutil.disk_usage(folder).free
    if free < _NEEDED_BYTES:
        raise PinbenchError(f"{cache_root()} has only {free / 1e9:.1f} GB free. Free some, or set PINBENCH_CACHE.")
    return f"{cache_root()}, {free / 1e9:.0f} GB free"


def _reachable(url: str) -> str:
    try:
        http().head(url, timeout=_ANSWER_SECONDS, allow_redirects=True).raise_for_status()
    except requests.RequestException as error:
        raise PinbenchError(f"{without_credentials(str(error))}\n{NETWORK_ADVICE}") from None
    return "reachable"
