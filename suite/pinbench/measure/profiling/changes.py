"""What two profiles have in common, whether of time or of memory: the table's rows, and the flame graph."""

import collections
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from pinbench.results.functions import FunctionChange, Profiled, StackFrame
from pinbench_worker.protocol import Frame

Stack = tuple[Hashable, ...]
"""Keys of frames, the outermost first."""

_MOST_FUNCTIONS, _MOST_FRAMES, _DEEPEST = 50, 250, 32
_LONGEST_TEXT = 200
_SMALLEST_SHARE = 0.002


@dataclass(frozen=True)
class Matched:
    """Two sides' profiles, in which one key stands for one function or line."""

    stacks: Sequence[Mapping[Stack, float]]
    """Each side's seconds or bytes."""
    frames: Mapping[Hashable, Frame]
    changed: Collection[Hashable]
    """Those whose own amount changed by more than noise."""
    is_time: bool
    callers: Mapping[Hashable, str] = field(default_factory=dict)

    def profiled(self) -> Profiled:
        a, b = map(own_amounts, self.stacks)
        largest = sorted(self.changed, key=lambda key: -abs(b[key] - a[key]))[:_MOST_FUNCTIONS]
        functions = [self._row(key, a[key], b[key]) for key in largest]
        return Profiled(functions=functions, stacks=self._flame_graph() if functions else [])

    def _row(self, key: Hashable, a: float, b: float) -> FunctionChange:
        amounts = (
            {"a_seconds": _rounded(a), "b_seconds": _rounded(b)}
            if self.is_time
            else {"a_bytes": round(a), "b_bytes": round(b)}
        )
        return FunctionChange.model_validate(self._place(key) | amounts | {"caller": self.callers.get(key)})

    def _place(self, key: Hashable) -> dict[str, object]:
        frame = self.frames[key]
        return {"name": frame["name"][:_LONGEST_TEXT], "file": frame["file"][-_LONGEST_TEXT:], "line": frame["line"]}

    def _flame_graph(self) -> list[StackFrame]:
        whole = [collections.defaultdict[Stack, float](float) for _ in self.stacks]
        own_change = collections.defaultdict[Stack, float](float)
        for side, sign in enumerate((-1, 1)):
            for stack, amount in self.stacks[side].items():
                short = _without_recursion(stack)
                own_change[short] += sign * amount * (stack[-1] in self.changed)
                for depth in range(len(short)):
                    whole[side][short[: depth + 1]] += amount
        widths = {stack: whole[0][stack] + whole[1][stack] for stack in whole[0].keys() | whole[1].keys()}
        least = _SMALLEST_SHARE * sum(width for stack, width in widths.items() if len(stack) == 1)
        # A caller is at least as wide as what it calls, so none is cut from between two that stay.
        widest = sorted((x for x in widths if widths[x] >= least), key=lambda x: (-widths[x], len(x)))[:_MOST_FRAMES]
        rank = {stack: place for place, stack in enumerate(widest)}
        return [
            StackFrame.model_validate(
                self._place(stack[-1])
                | {"depth": len(stack) - 1, "a": _rounded(whole[0][stack]), "b": _rounded(whole[1][stack])}
                | {"own_change": _rounded(own_change[stack])}
            )
            for stack in sorted(widest, key=lambda x: [rank[x[: depth + 1]] for depth in range(len(x))])
        ]


def own_amounts(stacks: Mapping[Stack, float]) -> collections.defaultdict[Hashable, float]:
    amounts = collections.defaultdict[Hashable, float](float)
    for stack, amount in stacks.items():
        amounts[stack[-1]] += amount
    return amounts


def _without_recursion(stack: Stack) -> Stack:
    """A function that is called again goes back to its first place, so that its time is in one box."""
    kept: list[Hashable] = []
    for key in stack:
        kept = [*(kept[: kept.index(key)] if key in kept else kept), key]
    return (*kept[:-1][: _DEEPEST - 1], kept[-1])


def _rounded(amount: float) -> float:
    return float(f"{amount:.4g}")
