"""Reproducible benchmarks of deep-learning frameworks. Only the names in ``__all__`` are public."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pinbench.api import bisect, compare, frame, load, run

__all__ = ["bisect", "compare", "frame", "load", "run"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'pinbench' has no attribute {name!r}")

    from pinbench import api

    return getattr(api, name)
