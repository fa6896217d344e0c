"""What every layer needs from the operating system, and where pinbench's own files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
WORKER = PACKAGE.parent / "pinbench_worker"
# A wheel carries images/ and schemas/ inside the package; a checkout has them at its root.
_DATA = PACKAGE if (PACKAGE / "images").is_dir() else PACKAGE.parents[1]
IMAGES = _DATA / "images"
SCHEMAS = _DATA / "schemas"
