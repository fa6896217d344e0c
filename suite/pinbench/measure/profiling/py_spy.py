"""py-spy is one program that needs no Python, so it goes into the workers' folder and changes no build."""

import zipfile
from pathlib import Path

from pinbench.build.index import fetch
from pinbench.results.recipe import Pin
from pinbench.system.platforms import PLATFORM
from pinbench_worker.protocol import PY_SPY

_TAGS, _SHA256 = {
    "x86_64": (
        "manylinux1_x86_64.manylinux_2_5_x86_64",
        "8a4277225f470d394a85cca0cdd944bef87f0097b6f20150a6dd3ac2e92806b8",
    ),
    "aarch64": (
        "manylinux2014_aarch64.manylinux_2_17_aarch64",
        "bbcec46930d464b3bfc142d6d02ade4dd8ad5627823263b3eff0280e80c7c132",
    ),
}[PLATFORM.machine]
_WHEEL = Pin(name="py-spy", version="0.4.3", file=f"py_spy-0.4.3-py2.py3-none-{_TAGS}.whl", sha256=_SHA256)


def install_py_spy(workers_folder: Path) -> None:
    if not (program := workers_folder / PY_SPY).exists():
        with zipfile.ZipFile(fetch([_WHEEL])[0]) as wheel:
            program.write_bytes(wheel.read(f"py_spy-{_WHEEL.version}.data/scripts/py-spy"))
        program.chmod(0o755)
