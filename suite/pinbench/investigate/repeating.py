"""The command that a document holds, so that its reader can measure the same again."""

import shlex
from collections.abc import Iterable

from pinbench.builds.setup import Setup
from pinbench.system.privacy import scrub


def command_line(name: str, setups: Iterable[Setup], options: Iterable[str]) -> str:
    return shlex.join(["pinbench", name, *(setup.recorded() for setup in setups), *map(scrub, options)])
