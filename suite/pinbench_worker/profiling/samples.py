"""From py-spy's file to the stacks of the work: one for each moment that was sampled, in their order."""

import collections
import json
import os
import random
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from pinbench_worker.profiling.sources import TIMED_CALL, Place, Sources, clocked_lines, is_importing
from pinbench_worker.protocol import Frame, Recorder

Stack = Tuple[Place, ...]
"""The outermost frame first."""

Sample = NamedTuple("Sample", [("frames", List[Frame]), ("weight", float), ("pause_seconds", float)])

_NATIVE = re.compile(r"\.so(\.|$)")
_CLONE = re.compile(r"(\.(part|isra|constprop|cold|lto_priv|llvm|\d+))+$")
_PYTHON = re.compile(r"\.py$|^<.*>$")
# Time in these is that of their caller: Python itself, what its standard library links, and inlined headers.
_RUNTIME = re.compile(
    r"/(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|ffi|z|bz2|lzma|crypto|ssl|sqlite3|expat|mpdec)|ld)[-.][^/]*$"
    r"|/(lib)?python[\d.]+[^/]*$|/python$|/(lib-dynload|include|Include|Modules|Objects|sysdeps|nptl|malloc)/"
    r"|/(new|del)_op\w*\.cc$|^\["
)
_WAITING = re.compile(r"/(threading|queue|selectors|concurrent/futures/thread|multiprocessing/(pool|connection))\.py$")
_UNTIMED = ("before_timing", "before_sample", "seconds", "__init__", "are_active", "is_all_foreign")
_RECORDERS = "/pinbench_worker/profiling/recorders.py"
_DORMANT_SHARE = 0.98
_FIXED_COST_IN_FRAMES, _LEAST_WEIGHT = 10, 0.1


def read_samples(recorded: Dict[str, Any], recorder: Recorder, sources: Sources) -> List[Sample]:
    main, *others = _threads(recorded, recorder, sources)
    main = [stack for stack in main if not any(each.path.endswith(_RECORDERS) for each in stack)]
    # A sample costs a fixed amount, and more for each frame of each thread.
    fixed = _FIXED_COST_IN_FRAMES + sum(len(stack) for thread in others for stack in thread) / (len(main) or 1)
    frame_seconds = recorded["paused_seconds"] / (sum(fixed + len(stack) for stack in main) or 1)
    samples = []
    for stack, frames in _counted(main, others, recorder, sources):
        pause = frame_seconds * (fixed + len(stack))
        # The samples that come due during a pause meet the same stack again, so deep stacks get too many.
        weight = 1 if recorder["tool"] == "native" else max(_LEAST_WEIGHT, 1 - pause * len(main) / recorded["seconds"])
        samples.append(Sample(frames, weight, pause))
    return samples


def _counted(
    main: List[Stack], others: List[List[Stack]], recorder: Recorder, sources: Sources
) -> Iterator[Tuple[Stack, List[Frame]]]:
    """No frames for a moment of a whole run that does not count. With native ones, only the last Python one is kept."""
    busy = [stack for thread in others if not _is_dormant(thread) for stack in thread if not _is_waiting(stack)]
    script = next((each.path for stack in main for each in stack if sources.is_users(each.path)), "")
    counted = [(stack, _counts(stack, recorder["region"], script, sources)) for stack in main]
    waits = sum(bool(counts) and _is_waiting(stack) for stack, counts in counted)
    # While the main thread waits for the others, the time is theirs.
    helping: List[Optional[Stack]] = [*busy, *[None] * (waits - len(busy))]
    random.Random(0).shuffle(helping)
    frames: Dict[Place, Frame] = {}

    def frame_of(place: Place) -> Frame:
        if place not in frames:
            frames[place] = sources.native(place) if _is_native(place, recorder, sources) else sources.function(place)
        return frames[place]

    for stack, counts in counted:
        if counts:
            shown = _shown((_is_waiting(stack) and helping.pop()) or stack, recorder, sources)
            has_python = shown and not _is_native(shown[0], recorder, sources)
            yield stack, [*[TIMED_CALL] * (not has_python), *map(frame_of, shown)]
        elif counts is not None:
            yield stack, []


def _threads(recorded: Dict[str, Any], recorder: Recorder, sources: Sources) -> List[List[Stack]]:
    """The main thread first."""
    with open(recorded["samples"], encoding="utf-8") as stream:
        speedscope = json.load(stream)
    places = [_place(each, recorded["started_in"]) for each in speedscope["shared"]["frames"]]
    is_native = [_is_native(place, recorder, sources) for place in places]
    # From Python 3.11 on, a name starts with its class. A compiler adds endings to the parts of a function.
    places = [
        place._replace(name=_CLONE.sub("", place.name) if native else place.name.rpartition(".")[2])
        for place, native in zip(places, is_native)
    ]

    def stack_of(numbers: List[int]) -> Stack:
        """Native frames that Python code runs inside are left out."""
        last = max((at for at, number in enumerate(numbers) if not is_native[number]), default=len(numbers))
        return tuple(places[number] for at, number in enumerate(numbers) if at > last or not is_native[number])

    threads = [list(filter(None, map(stack_of, each["samples"]))) for each in speedscope["profiles"]]
    threads = sorted(filter(None, threads), key=lambda each: (each[0][0].name == "_bootstrap", -len(each)))
    return threads or [[]]


def _place(frame: Dict[str, Any], started_in: str) -> Place:
    name, path = frame["name"], frame["file"] or ""
    whole = os.path.normpath(os.path.join(started_in, path))
    path = "" if path == "?" else whole if os.path.isfile(whole) else path
    return Place("" if name.startswith("0x") else name, path, frame["line"] or 0)


def _is_native(place: Place, recorder: Recorder, sources: Sources) -> bool:
    if recorder["tool"] != "native" or _PYTHON.search(place.path):
        return False
    return bool(_NATIVE.search(place.path)) or not sources.is_users(place.path)


def _is_waiting(stack: Stack) -> bool:
    return bool(_WAITING.search(next((each.path for each in reversed(stack) if _PYTHON.search(each.path)), "")))


def _is_dormant(thread: Sequence[Stack]) -> bool:
    """As one that sleeps in a loop is."""
    return max(collections.Counter(thread).values()) >= _DORMANT_SHARE * len(thread)


def _counts(stack: Stack, region: str, script: str, sources: Sources) -> Optional[bool]:
    """None for a moment outside the time that was taken."""
    if region == "iterations":
        names = [each.name for each in stack if sources.is_harness(each)]
        return ("time" in names and not any(name in _UNTIMED for name in names[names.index("time") :][1:2])) or None
    if region == "clocked" and clocked_lines(script):
        return any(each.path == script and each.line in clocked_lines(script) for each in stack)
    return region == "all" or any(map(is_importing, stack)) == (region == "imports")


def _shown(stack: Stack, recorder: Recorder, sources: Sources) -> List[Place]:
    """From where the harness hands over to the work. An import's own time is that of the file which asks for it."""
    own = [at for at, each in enumerate(stack) if sources.is_harness(each)]
    loops = [at for at in own if stack[at].name == "time" and recorder["region"] == "iterations"]
    inner = stack[(loops or own or [0])[0] :]
    kept = [each for each in inner if not (sources.is_harness(each) or is_importing(each))]
    if recorder["tool"] != "native":
        return kept
    python = [each for each in kept if not _is_native(each, recorder, sources)]
    native = [each for each in kept[len(python) :] if not _RUNTIME.search(each.path)]
    named = [each for each in native if each.name and each.path == native[-1].path]
    return [*python[-1:], *(native if native and native[-1].name else named or native)[-1:]]
