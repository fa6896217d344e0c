"""The platforms that pinbench builds for, and the one that this command does."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pinbench.system.errors import UsageError

Machine = Literal["x86_64", "aarch64"]
CondaSubdir = Literal["linux-64", "linux-aarch64"]


@dataclass(frozen=True)
class Platform:
    machine: Machine
    conda_subdir: CondaSubdir
    for_images: str
    loader: Path
    title: str


X86_64 = Platform("x86_64", "linux-64", "amd64", Path("/lib64/ld-linux-x86-64.so.2"), "Linux on x86-64")
AARCH64 = Platform("aarch64", "linux-aarch64", "arm64", Path("/lib/ld-linux-aarch64.so.1"), "Linux on aarch64")
PLATFORMS: dict[str, Platform] = {each.machine: each for each in (X86_64, AARCH64)}

_ASKED = os.environ.get("PINBENCH_PLATFORM", "").strip().lower() or platform.machine()
_FOUND = next((each for each in PLATFORMS.values() if _ASKED in (each.machine, each.for_images)), None)
PLATFORM = _FOUND or X86_64
"""Whatever builds calls `check_platform` first."""


def check_platform(is_pinned: bool = True) -> None:
    """Software that the user brings runs on any Linux."""
    if platform.system() != "Linux":
        raise UsageError(
            f"pinbench builds and measures on Linux, on x86-64 or aarch64, and this is {platform.system()}. "
            "Run it in a Linux virtual machine, or in WSL 2."
        )
    if is_pinned and not _FOUND:
        raise UsageError(
            f"pinbench builds for Linux on x86_64 or aarch64, and not for {_ASKED}. "
            + (
                "Unset PINBENCH_PLATFORM."
                if platform.machine() != _ASKED
                else "--interpreter measures your own Python."
            )
        )
