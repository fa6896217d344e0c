"""Saying each thing once: numbered notes on a table's cells, and what all its rows share."""

import re
from collections.abc import Iterable, Sequence

from pinbench.report import terminal
from pinbench.system.units import parse_duration

_AMOUNT = re.compile(r"(?<=differ by )\d+%|(?<=at least )\d+%|(?<=About )\d+[smh]\b")
_STYLES = {"warning": "yellow", "failed": "red", "incomparable": "red"}
_PARAM = re.compile(r" \w+=[^ ]+(?= \w+=|$)")


class Notes:
    """Texts that differ only in an amount are one note, which gives their range."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str, str], list[str]] = {}

    def marks(self, kind: str, texts: Iterable[str | None]) -> str:
        """What goes after the cell that they are about."""
        numbers = set()
        for text in filter(None, texts):
            self._texts.setdefault(key := (kind, _AMOUNT.sub("", text, count=1)), []).append(text)
            numbers.add(list(self._texts).index(key) + 1)
        return "".join(f" [{number}]" for number in sorted(numbers))

    def print(self) -> None:
        if self._texts:
            terminal.line()
        for number, ((kind, _), texts) in enumerate(self._texts.items(), 1):
            terminal.line(f"[{number}] {kind}: {_merged(texts)}", _STYLES.get(kind, ""))


def _merged(texts: Sequence[str]) -> str:
    found = {match[0] for match in map(_AMOUNT.search, texts) if match}
    amounts = sorted(found, key=lambda each: int(each[:-1]) if each.endswith("%") else parse_duration(each, ""))
    return _AMOUNT.sub(f"{amounts[0]} to {amounts[-1]}", texts[0], count=1) if amounts[1:] else texts[0]


def without_shared_params(labels: Sequence[str]) -> list[str]:
    """Says those that every case has, and gives the labels without them."""
    own = [_PARAM.findall(label) for label in labels]
    shared = [param for param in own[0] if all(param in each for each in own)] if len(set(labels)) > 1 else []
    if shared:
        terminal.line(f"Every case has{''.join(shared)}.")
    return [_PARAM.sub(lambda found: "" if found[0] in shared else found[0], label) for label in labels]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
