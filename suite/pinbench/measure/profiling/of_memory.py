"""The lines whose memory differs between two sides."""

import collections
from collections.abc import Hashable, Sequence

from pinbench.measure.profiling.changes import Matched, Stack, own_amounts
from pinbench_worker.protocol import Frame, Profile

_LEAST_SHARE = 0.01


def matched_lines(profiles: Sequence[Profile], least_bytes: float) -> Matched:
    rewritten = _rewritten_lines(profiles)

    def key_of(frame: Frame) -> Hashable:
        return frame["function"], None if _line(frame) in rewritten else frame["statement"]

    stacks = [collections.defaultdict[Stack, float](float) for _ in profiles]
    frames: dict[Hashable, Frame] = {}
    for own, profile in zip(stacks, profiles, strict=True):
        # The last frame of a key stands for it: B's, and among those the one that holds the most.
        for size, numbers in sorted(zip(profile["amounts"], profile["stacks"], strict=True)):
            keyed = [(key_of(frame), frame) for frame in map(profile["frames"].__getitem__, numbers)]
            own[tuple(key for key, _ in keyed)] += size
            frames.update(keyed)
    a, b = map(own_amounts, stacks)
    least = max(least_bytes, _LEAST_SHARE * max(sum(a.values()), sum(b.values())))
    changed = {
        key
        for key in frames
        if max(b[key] - a[key] - profiles[0]["unseen"], a[key] - b[key] - profiles[1]["unseen"]) > least
    }
    return Matched(stacks, frames, changed, is_time=False)


def _line(frame: Frame) -> tuple[str, int]:
    return frame["function"], frame["statement"]


def _rewritten_lines(profiles: Sequence[Profile]) -> set[tuple[str, int]]:
    """Lines are matched by their text. Where a function has lost some and gained some, those are taken as one."""
    a, b = (set(map(_line, profile["frames"])) for profile in profiles)
    functions = {function for function, _ in a - b} & {function for function, _ in b - a}
    return {line for line in a ^ b if line[0] in functions}
