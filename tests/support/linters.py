"""actionlint, from conda-forge, since it is not on PyPI."""

import asyncio
import os
import sys

import rattler

from pinbench.build.index import conda_url


async def install(prefix):
    records = await rattler.solve(
        [conda_url()], ["actionlint>=1.7", "shellcheck"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
    os._exit(0)  # rattler's threads may crash a Python that shuts down straight after their work
