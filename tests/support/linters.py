"""actionlint, from conda-forge, since it is not on PyPI."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import rattler

from pinbench.build.index import conda_url

ROOT = Path(__file__).resolve().parents[2]


def actionlint():
    """Its command, from where `nox -s lint` keeps it. It is installed there if it is missing."""
    prefix = ROOT / ".nox" / "linters"
    if not (prefix / "bin" / "actionlint").exists():
        subprocess.run([sys.executable, "-m", "tests.support.linters", prefix], cwd=ROOT, check=True)
    return [prefix / "bin" / "actionlint", "-shellcheck", prefix / "bin" / "shellcheck"]


async def install(prefix):
    records = await rattler.solve(
        [conda_url()], ["actionlint>=1.7", "shellcheck"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
    os._exit(0)  # rattler's threads may crash a Python that shuts down straight after their work
