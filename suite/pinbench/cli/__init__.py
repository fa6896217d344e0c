"""The command line. Each command's code is imported only when it runs."""

import errno
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from pinbench.cli.commands import pinbench
from pinbench.system import progress
from pinbench.system.errors import INTERRUPTED, PinbenchError, UsageError

_signals_seen: list[int] = []


def _interrupt(number: int, _: object) -> NoReturn:
    _signals_seen.append(number)
    raise KeyboardInterrupt


def main() -> NoReturn:
    if os.name != "posix":
        progress.say("error: pinbench runs on Linux, on x86-64 or aarch64. On Windows, run it in WSL 2.")
        sys.exit(UsageError.exit_status)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    sys.exit(exit_status(sys.argv[1:]))


def exit_status(words: Sequence[str]) -> int:
    progress.start_command()
    try:
        return int(pinbench.main(list(words), prog_name="pinbench", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        progress.say("Interrupted.")
        return INTERRUPTED
    except PinbenchError as error:
        progress.say(f"error: {error}")
        return error.exit_status
    except OSError as error:
        advice = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check that path"
        progress.say(f"error: {error}. {advice}; PINBENCH_CACHE chooses the cache's folder.")
        return PinbenchError.exit_status
    except Exception:
        # A library may turn the KeyboardInterrupt into an error of its own.
        if _signals_seen:
            progress.say("Interrupted.")
            return INTERRUPTED
        # Python would exit with 1, which a gate reads as a slowdown.
        sys.excepthook(*sys.exc_info())
        progress.say("error: This is a bug in pinbench. Report it, with the command and the lines above.")
        return PinbenchError.exit_status
