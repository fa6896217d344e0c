"""The one install step: unpack verified files into a layer. It neither downloads nor solves."""

import asyncio
import shutil
import sys
from pathlib import Path

import installer
import installer.destinations
import installer.sources

from pinbench.builds.layers import InstallOrder
from pinbench.system.files import share_with_all


def install(order: InstallOrder, scratch: Path) -> None:
    if order.conda:
        asyncio.run(_link_conda_packages(order, scratch))
    for wheel in order.wheels:
        print(f"unpacking {wheel.name}", flush=True)
        _unpack_wheel(wheel, order)
    for path, destination in order.links.items():
        if not (order.staged / path).exists():
            (order.staged / path).symlink_to(destination)
    share_with_all(order.staged)


async def _link_conda_packages(order: InstallOrder, scratch: Path) -> None:
    import rattler  # a large library, which a layer of wheels never needs

    records = [await rattler.RepoDataRecord.from_package_archive(path) for path in order.conda]
    await rattler.install(
        records,
        order.staged,
        cache_dir=scratch,
        alternative_target_prefix=order.final,
        execute_link_scripts=False,
        show_progress=False,
    )
    # These records name the host's cache folder, which has no place in an image.
    shutil.rmtree(order.staged / "conda-meta")


def _unpack_wheel(wheel: Path, order: InstallOrder) -> None:
    packages = order.staged / "lib" / f"python{order.python}" / "site-packages"
    scheme = {
        "purelib": packages,
        "platlib": packages,
        "scripts": order.staged / "bin",
        "data": order.staged,
        "headers": order.staged / "include",
    }
    destination = installer.destinations.SchemeDictionaryDestination(
        {name: str(path) for name, path in scheme.items()},
        interpreter=str(order.interpreter),
        script_kind="posix",
        overwrite_existing=True,
    )
    with installer.sources.WheelFile.open(wheel) as source:
        installer.install(source, destination, {})


if __name__ == "__main__":
    order_file = Path(sys.argv[1])
    install(InstallOrder.model_validate_json(order_file.read_bytes()), order_file.parent)
