"""Durations, sizes and ratios as people type and read them."""

import math
import re

from pinbench.system.errors import UsageError

_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_PART = re.compile(r"(\d+\.?\d*|\.\d+) ?(ms|sec|min|s|m|h|$) ?")
_LONGEST_SECONDS = 365 * 24 * 3600


def parse_duration(text: str | float, option: str) -> float:
    typed = str(text).strip().lower()
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(typed))
    if _PART.sub("", typed) or not 0 < seconds <= _LONGEST_SECONDS:
        raise UsageError(f"{option} takes a time above zero, such as 90s, 10m or 1h30m, not {text!r}.")
    return seconds


def significant(value: float) -> str:
    """Three significant digits, and never an exponent for a large number."""
    return f"{value:,.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{significant(seconds / size)} {unit}"
    return f"{significant(seconds * 1e9)} ns"


def parse_size(text: str, option: str) -> int:
    from pydantic import ByteSize, TypeAdapter  # slow to import, and --help loads this module

    # pydantic takes a bare 20 for bytes, and so too a 20 before anything that it cannot read.
    if size := re.fullmatch(r"(\d{1,20}(?:\.\d+)?|\.\d+)\.? ?([kmgt]i?(?=b?$)|(?=b)|(?<=^0))b?", text.strip().lower()):
        return TypeAdapter(ByteSize).validate_python(f"{size[1]}{size[2]}b")
    raise UsageError(f"{option} takes a size with its unit, such as 500MB or 20GB, not {text!r}.")


def format_bytes(size: float) -> str:
    for unit, unit_size in (("GB", 1e9), ("MB", 1e6)):
        if size >= unit_size:
            return f"{significant(size / unit_size)} {unit}"
    return f"{significant(size / 1e3)} kB" if 1e3 <= size < 1e5 else f"{size / 1e3:.0f} kB"


def format_figure(value: float, unit: str | None) -> str:
    """With no unit it is seconds."""
    if unit is None:
        return format_seconds(value) if value > 0 else "0 s"
    if unit.startswith("bytes"):
        return (format_bytes(value) if value >= 1000 else f"{value:.0f} B") + unit.removeprefix("bytes")
    return f"{value:.6g} {unit}"


def ratio_in_words(ratio: float, is_time: bool = True) -> str:
    words = ("faster", "slower") if is_time else ("smaller", "larger")
    return f"{format_ratio(max(ratio, 1 / ratio))}× {words[ratio >= 1]}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.3f}" if 0.9 < ratio < 1.1 else significant(ratio)


def format_wait(seconds: float) -> str:
    """Rounded up, in a form that --budget takes."""
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds > 2 * size:
            return f"{math.ceil(seconds / size)}{unit}"
    return f"{math.ceil(seconds)}s"


def format_elapsed(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def write_duration(seconds: float) -> str:
    """Exactly, in a form that `parse_duration` takes."""
    unit = next((unit for unit in ("h", "m") if not seconds % _SECONDS_IN[unit]), "s")
    return f"{seconds / _SECONDS_IN[unit]:.9f}".rstrip("0").rstrip(".") + unit
