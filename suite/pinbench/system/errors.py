"""The errors that a user sees, each with its exit status."""

import difflib
from collections.abc import Iterable

INTERRUPTED = 130
NO_ROOM = r"No space left on device|Disk quota exceeded"
NO_NETWORK = r"Network is unreachable|Could not resolve|name resolution|Name or service not known|resolve host"
FULL_DISK = "The disk is full. `pinbench prune` frees some of it."


class PinbenchError(Exception):
    """A failure whose message names the cause and the next step."""

    exit_status = 3


class UsageError(PinbenchError, ValueError):
    exit_status = 2


class InvalidDocumentError(UsageError):
    """A file that is not a result of pinbench."""


class BuildError(PinbenchError):
    pass


class TransientBuildError(BuildError):
    """The network, the disk or the memory failed, which says nothing about what was being built."""


class EngineError(PinbenchError):
    """The Docker engine is missing, or refused."""


def is_transient(error: Exception) -> bool:
    """Whether the machine was at fault, so that the same work may succeed later."""
    return isinstance(error, TransientBuildError) or not isinstance(error, BuildError | UsageError)


def nearest(typed: str, valid: Iterable[str]) -> str:
    """A sentence that offers the closest of the valid names, or all of them if there are few."""
    names = list(dict.fromkeys(valid))
    lowered = {name.lower(): name for name in names}
    close = [lowered[name] for name in difflib.get_close_matches(typed.lower(), lowered, n=3, cutoff=0.5)]
    if close:
        return f"Did you mean {' or '.join(close)}?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
