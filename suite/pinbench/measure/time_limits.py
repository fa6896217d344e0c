"""--budget and --timeout."""

import math
from dataclasses import dataclass
from typing import Self

from pinbench.system.units import parse_duration

DEFAULT_TIMEOUT = "5m"


@dataclass(frozen=True)
class TimeLimits:
    budget_seconds: float
    timeout_seconds: float
    words: tuple[str, ...] = ()
    """The options that choose the same again."""

    @classmethod
    def parse(cls, budget: str | float | None, timeout: str | float | None, default_seconds: float = math.inf) -> Self:
        given = {"--budget": budget, "--timeout": timeout}
        return cls(
            default_seconds if budget is None else parse_duration(budget, "--budget"),
            parse_duration(DEFAULT_TIMEOUT if timeout is None else timeout, "--timeout"),
            tuple(word for name, value in given.items() if value is not None for word in (name, str(value))),
        )
