"""Progress on standard error. Nothing animates, because a timer thread would disturb the measurement."""

import shutil
import sys
import time
from collections.abc import Callable

_ERASE_LINE = "\r\x1b[K"
_next_line = 0.0
_last_state = ""


def say(message: str) -> None:
    """A line that stays."""
    print(_ERASE_LINE + message if sys.stderr.isatty() else message, file=sys.stderr, flush=True)


def status(message: str) -> None:
    """A line that the next one replaces on a terminal. A log keeps them all."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(_ERASE_LINE + message[:width], end="", file=sys.stderr, flush=True)
    else:
        say(message)


def now_and_then(message: str | Callable[[], str]) -> None:
    """A status that may come many times a second. A terminal gets ten a second, and a log one in five seconds."""
    global _next_line
    if time.monotonic() >= _next_line:
        _next_line = time.monotonic() + (0.1 if sys.stderr.isatty() else 5)
        status(message if isinstance(message, str) else message())


def when_changed(message: str) -> None:
    """A status that is often the same as the last one."""
    global _last_state
    if message != _last_state:
        _last_state = message
        status(message)


def interval_seconds() -> float:
    """How often a long step should show that it is alive."""
    return 1 if sys.stderr.isatty() else 60


def clear() -> None:
    if sys.stderr.isatty():
        status("")
