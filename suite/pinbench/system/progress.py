"""Progress on standard error. Nothing animates, because a timer thread would disturb the measurement."""

import math
import shutil
import sys
import textwrap
import time
from collections.abc import Callable

from pinbench.system.units import format_wait

PACKAGES, INSTALLING, MEASURING = "packages", "installing", "measuring"
"""Topics. A log gets a line about one at first, and then ever more rarely."""
_FIRST_PAUSE_SECONDS = {PACKAGES: 60.0, INSTALLING: 60.0, MEASURING: 3.0}
_GROWTH, _LONGEST_PAUSE_SECONDS = 3, 180
_ON_A_TERMINAL_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[K"
_BAR_WIDTH = 12
_due: dict[str, tuple[float, float]] = {}
"""For each topic, when its next line may come, and the pause after that."""
_last_state = ""

Message = str | Callable[[], str]


def start_command() -> None:
    _due.clear()


def say(message: str) -> None:
    """A line that stays."""
    if sys.stderr.isatty():
        message = _ERASE_LINE + folded(message, shutil.get_terminal_size().columns)
    print(message, file=sys.stderr, flush=True)


def folded(text: str, width: int) -> str:
    """Between words. A line that holds a command stays whole, so that it can be copied."""
    lines = []
    for line in text.split("\n"):
        is_whole = len(line) <= width or line.startswith(("hint: pinbench", "  |")) or ": pinbench " in line
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        wrapper = textwrap.TextWrapper(width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        lines += [line] if is_whole else wrapper.wrap(line)
    return "\n".join(lines)


def status(message: str, topic: str | None = None) -> None:
    """A line that the next one replaces on a terminal. A log keeps those that have no topic."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(_ERASE_LINE + message[:width], end="", file=sys.stderr, flush=True)
    elif topic is None or _is_due(topic):
        say(message)


def now_and_then(message: Message, topic: str = MEASURING) -> None:
    """A status that may come many times a second."""
    if _is_due(topic):
        status(message if isinstance(message, str) else message())


def bar(done: int, total: int, seconds_left: float | None = None) -> str:
    """What a status starts with, so that a narrow terminal cuts only the details."""
    filled = _BAR_WIDTH * done // max(1, total)
    drawn = f"[{'#' * filled:-<{_BAR_WIDTH}}] " if sys.stderr.isatty() else ""
    is_known = seconds_left is not None and math.isfinite(seconds_left)
    return f"{drawn}{done}/{total}" + (f", about {format_wait(max(1, seconds_left or 0))} left" if is_known else "")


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


def _is_due(topic: str) -> bool:
    when, pause = _due.get(topic, (0, _FIRST_PAUSE_SECONDS[topic]))
    if (now := time.monotonic()) < when:
        return False
    pause = _ON_A_TERMINAL_SECONDS if sys.stderr.isatty() else pause
    _due[topic] = now + pause, min(_LONGEST_PAUSE_SECONDS, _GROWTH * pause)
    return True
