"""Following a page of the manual as its reader would: saving its files, and typing its commands."""

import re
from pathlib import Path

from tests.support.cli import in_bash

_STEP = re.compile(
    r"`(?P<file>[\w./-]+)`:\n\n```(?!console|sh)\w*\n(?P<text>.*?)```|```console\n(?P<typed>.*?)```", re.S
)
# What differs from run to run: hashes, figures with their units, the numbers of notes, and the width of a table.
_VARYING = re.compile(r" ?\[\d+]|\b[0-9a-f]{7,40}\b|\d[\d,.]*(?: ?(?:[nµm]?s|[kMG]?B|m)\b)?|─+")


def follow(page):
    """Gives each command, the output that the page shows, and its real output."""
    variables = {f"GIT_{role}_{part}": "pinbench" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    for step in _STEP.finditer(page.read_text()):
        if step["file"]:
            Path(step["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(step["file"]).write_text(step["text"])
        for typed in re.split(r"^\$ ", step["typed"] or "", flags=re.MULTILINE)[1:]:
            command, _, shown = typed.partition("\n")
            done = in_bash(command, variables)
            assert done.returncode in (0, 1), f"{command}\n{done.stdout}"
            yield command, shown, done.stdout


def is_shown_truly(shown, real):
    """Whether its lines all come, in their order. … stands for what is left out."""
    rest = _plain(real)
    for piece in filter(None, map(_plain, re.split(r"[…\n]", shown))):
        if (at := rest.find(piece)) < 0:
            return False
        rest = rest[at + len(piece) :]
    return True


def check(page):
    steps = list(follow(page))
    assert any(shown for _, shown, _ in steps)
    for command, shown, real in steps:
        assert is_shown_truly(shown, real), f"$ {command}\n{real}"


def _plain(text):
    return " ".join(_VARYING.sub(lambda found: "#" * ("[" not in found[0]), text).split())
