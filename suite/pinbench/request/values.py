"""The values of options, as they are typed and as they are used."""

from __future__ import annotations

import fnmatch
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pinbench.system.errors import UsageError, nearest

if TYPE_CHECKING:  # --help loads this module, and does without pydantic
    from pydantic import JsonValue

    from pinbench.results.comparison import ComparedCase
    from pinbench.results.run import Params

Grid = dict[str, list["JsonValue"]]
"""The values of each param. Every combination is a case."""
Key = tuple[str, "Params"]
"""What names a case: its workload and its params."""

DEFAULT_THRESHOLD = 0.02
MOST_THREADS = 4096
LONGEST_ASSIGNMENT = 10_000
DEEPEST_NESTING = 16
VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|.', re.DOTALL)
_THRESHOLD = re.compile(r"(?:(.+)=)?\s*(\d{1,4}(?:[.,]\d{1,2})?|\.\d{1,2})\s*%", re.DOTALL)
_MARKED_LINE = re.compile(r"^[ \t>*-]*pinbench-accept:[ \t]*`?(.*?)`?[ \t\r]*$", re.IGNORECASE | re.MULTILINE)
_PARAM = re.compile(r"\s+(?=\w+=)")
_SPANS = re.compile(r"\d{1,9}(-\d{1,9})?(,\d{1,9}(-\d{1,9})?)*")


def parse_assignments(assignments: Iterable[str]) -> Grid:
    """The values of each name. A later assignment replaces an earlier one."""
    parsed = {}
    for assignment in assignments:
        if len(assignment) > LONGEST_ASSIGNMENT:
            raise UsageError(f"--set takes at most {LONGEST_ASSIGNMENT:,} characters.")
        name, _, listed = assignment.partition("=")
        texts = [text.strip() for text in _split(listed)]
        if not name.strip() or not all(texts):
            raise UsageError(f"--set takes NAME=VALUE[,VALUE…], such as batch=1,32, not {assignment!r}.")
        parsed[name.strip()] = [_value(text) for text in dict.fromkeys(texts)]
    return parsed


def _split(listed: str) -> list[str]:
    """Split at the commas outside brackets and quotes."""
    texts, depth = [""], 0
    for token in _TOKEN.findall(listed):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if depth > DEEPEST_NESTING:
            raise UsageError(f"A value of --set may nest {DEEPEST_NESTING} deep at most.")
        if token == "," and depth == 0:
            texts.append("")
        else:
            texts[-1] += token
    return texts


def _value(text: str) -> JsonValue:
    try:
        value: JsonValue = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except ValueError:
        if text[0] in '[{"':
            raise UsageError(f"--set: {text!r} starts like JSON but is not. Check its brackets.") from None
        return text
    return value


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return float(text)


def is_named(workload: str, pattern: str) -> bool:
    """By its own name, its suite's or its file's, or a glob."""
    return workload == pattern or any(fnmatch.fnmatchcase(workload, form) for form in (pattern, f"{pattern}[/.:[]*"))


def case_label(workload: str, params: Params) -> str:
    return " ".join([workload, *(f"{name}={format_value(value)}" for name, value in params.items())])


def measure_label(case: str, measure: str) -> str:
    return case if measure == "time" else f"{case} ({measure})"


def format_value(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def parse_flags(assignments: Sequence[str]) -> dict[str, str]:
    for assignment in (each for each in assignments if not VARIABLE.fullmatch(each)):
        raise UsageError(f"--flag takes NAME=value, such as USE_OPENMP=0, not {assignment!r}.")
    return dict(each.split("=", 1) for each in assignments)


def parse_pairs(form: str, assignments: Sequence[str]) -> dict[str, str]:
    for assignment in (each for each in assignments if not all(each.partition("="))):
        raise UsageError(f"{form}, not {assignment!r}.")
    return dict(each.split("=", 1) for each in assignments)


def parse_names(typed: Sequence[str]) -> tuple[str, ...]:
    """Several may be given at once, with commas."""
    return tuple(re.sub(r"[-_.]+", "-", name.strip()).lower() for each in typed for name in each.split(","))


def write_flags(flags: dict[str, str]) -> Iterator[str]:
    return map("=".join, flags.items())


def write_assignments(values: Grid) -> Iterator[str]:
    def written(value: JsonValue) -> str:
        is_word = isinstance(value, str) and re.fullmatch(r'[^\s,"[\]{}]+', value) and _value(value) == value
        return str(value) if is_word else json.dumps(value, separators=(",", ":"))

    return (f"{name}={','.join(map(written, listed))}" for name, listed in values.items())


def parse_place(typed: str) -> str:
    return _choice("--on", ("here", "slurm"), typed or "here")


def parse_verdicts(typed: str) -> frozenset[str]:
    choices = ("slower", "faster", "larger", "smaller", "same", "undecided", "none")
    return frozenset(_choice("--fail-on", choices, each) for each in typed.split(",") if each.strip())


def _choice(option: str, choices: Sequence[str], typed: str) -> str:
    if (word := typed.strip().lower()) not in choices:
        raise UsageError(f"{option} has no {typed!r}. {nearest(word, choices)}")
    return word


def parse_device(typed: str) -> str:
    device = typed.lower().replace(" ", "")
    numbers = device.partition(":")[2].split(",")
    if not re.fullmatch(r"[cg]pu(:[1-9]?[0-9](,[1-9]?[0-9])*)?", device) or len(set(numbers)) < len(numbers):
        raise UsageError(
            f"There is no device {typed!r}. Write cpu or gpu, or different numbers below 100, such as cpu:0,1."
        )
    return device


def is_thread_count(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,4}", text)) and 1 <= int(text) <= MOST_THREADS


def parse_threads(typed: str) -> tuple[int, ...]:
    counts = list(map(str.strip, typed.split(",")))
    if not all(map(is_thread_count, counts)):
        raise UsageError(f"--threads takes whole numbers from 1 to {MOST_THREADS}, such as 4 or 1,2, not {typed!r}.")
    return tuple(dict.fromkeys(map(int, counts)))


def parse_rows(typed: str) -> tuple[range, ...]:
    text = typed.replace(" ", "")
    spans = [list(map(int, span.split("-"))) for span in text.split(",")] if _SPANS.fullmatch(text) else []
    if not (spans and all(1 <= span[0] <= span[-1] for span in spans)):
        raise UsageError(f"--rows takes numbers from 1 to that of the plan's last row, such as 1,4-6, not {typed!r}.")
    return tuple(range(span[0], span[-1] + 1) for span in spans)


def write_rows(spans: Iterable[Sequence[int]]) -> str:
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


@dataclass(frozen=True)
class Thresholds:
    """The smallest change that matters, as a fraction: for a glob of workloads, or with none for all."""

    entries: tuple[tuple[str, float], ...] = ()

    @classmethod
    def parse(cls, typed: Iterable[str]) -> Self:
        entries = []
        for text in typed:
            match = _THRESHOLD.fullmatch(text.strip())
            if not (match and (percent := float(match[2].replace(",", ".")))):
                raise UsageError(f"--threshold takes a percentage above zero, as 2% or WORKLOAD=5%, not {text!r}.")
            entries.append(((match[1] or "").strip(), percent / 100))
        return cls(tuple(entries))

    def texts(self) -> list[str]:
        return [f"{glob}=" * bool(glob) + f"{100 * fraction:g}%" for glob, fraction in self.entries]

    def over(self, defaults: Thresholds) -> Thresholds:
        return Thresholds((*(each for each in defaults.entries if each not in self.entries), *self.entries))

    def of(self, workload: str, default: float | None = None) -> float:
        """A glob beats the figure for all. Of several that apply, the last counts."""
        general = [fraction for glob, fraction in self.entries if not glob]
        own = [fraction for glob, fraction in self.entries if glob and is_named(workload, glob)]
        return [default or DEFAULT_THRESHOLD, *general, *own][-1]

    def check(self, workloads: Iterable[str]) -> None:
        names = list(workloads)
        for glob, _ in self.entries:
            if glob and not any(is_named(name, glob) for name in names):
                raise UsageError(f"--threshold names {glob!r}, which is no chosen workload. {nearest(glob, names)}")


@dataclass(frozen=True)
class Accepted:
    """The slowdowns that were intended. Each is a workload or a glob, then any of its params as tables print them."""

    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, typed: Iterable[str], description: str = "") -> Self:
        lines = [*(line for name in typed for line in name.splitlines()), *_MARKED_LINE.findall(description)]
        return cls(tuple(filter(None, map(str.strip, lines))))

    def check(self, cases: Iterable[Key]) -> None:
        keys = list(cases)
        for name in self.names:
            if not any(_matches(name, *key) for key in keys):
                advice = nearest(name, (case_label(*key) for key in keys))
                raise UsageError(f"--accept names {name!r}, which is no chosen case. {advice}")

    def marked(self, case: ComparedCase) -> ComparedCase:
        is_accepted = any(_matches(name, case.workload, case.params) for name in self.names)
        return case.model_copy(update={"accepted": is_accepted and case.counts_as_slower})


def _matches(name: str, workload: str, params: Params) -> bool:
    glob, *wanted = _PARAM.split(name)
    return name == workload or (
        is_named(workload, glob) and {f"{each}={format_value(params[each])}" for each in params}.issuperset(wanted)
    )
