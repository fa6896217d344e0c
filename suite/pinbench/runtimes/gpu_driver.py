"""NVIDIA's driver, where only the user's LD_LIBRARY_PATH finds it, as on GKE and Colab."""

import os
from pathlib import Path

# The same folder may hold another CUDA or cuDNN, which must not replace the pinned ones.
_PARTS = ("libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libdxcore.so")


def driver_folder() -> Path | None:
    folders = (Path(entry).absolute() for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":") if entry)
    return next((each for each in folders if each.name != "stubs" and os.path.exists(each / "libcuda.so.1")), None)


def driver_files() -> list[Path]:
    folder = driver_folder()
    return sorted(file for part in _PARTS for file in folder.glob(part) if file.exists()) if folder else []


def with_driver(variables: dict[str, str], scratch: Path) -> dict[str, str]:
    """Through links in a folder of their own."""
    if not (files := driver_files()):
        return variables
    (links := scratch / "nvidia-driver").mkdir()
    for file in files:
        (links / file.name).symlink_to(file)
    return variables | {"LD_LIBRARY_PATH": ":".join(filter(None, (variables.get("LD_LIBRARY_PATH"), str(links))))}
