"""Where pinbench's own data and its cache are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parents[1]
WORKER = PACKAGE.parent / "pinbench_worker"
# A wheel carries images/ and schemas/ inside the package; a checkout has them at its root.
_DATA = PACKAGE if (PACKAGE / "images").is_dir() else PACKAGE.parents[1]
IMAGES = _DATA / "images"
SCHEMAS = _DATA / "schemas"


def cache_root() -> Path:
    chosen = os.environ.get("PINBENCH_CACHE")
    return (Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pinbench")).resolve()


def cache_folder(name: str) -> Path:
    folder = cache_root() / name
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)  # builds of the user's own code lie in it
    folder.mkdir(parents=True, exist_ok=True)
    return folder
