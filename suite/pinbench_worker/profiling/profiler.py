"""A worker's part: it starts the recordings, and makes one profile of the files that they leave."""

import glob
import json
import os
import tempfile
from typing import Any, Dict, List, Optional, Sequence, Tuple

from pinbench_worker.profiling.allocations import allocating_stacks, kept_by_each_call
from pinbench_worker.profiling.recorders import SUFFIX, VARIABLE, Recording
from pinbench_worker.profiling.samples import read_samples
from pinbench_worker.profiling.sources import Sources
from pinbench_worker.protocol import Frame, Profile, Recorder, Spec
from pinbench_worker.work import Failure, Work

_NO_PYTHON = "It started no Python that could be profiled. One that ignores or replaces PYTHONPATH cannot be."


class Profiler:
    def __init__(self, spec: Spec, work_folder: str) -> None:
        self._work_folder = work_folder
        self._sources = Sources(work_folder, str(spec.get("folder", "")))
        self._recording: Optional[Recording] = None

    def start(self, recorder: Recorder, in_children: bool = False) -> None:
        """With `in_children`, each Python that the work starts records itself."""
        self._recorder, self._folder = recorder, tempfile.mkdtemp(prefix="recording-", dir=self._work_folder)
        if in_children:
            startup = os.path.join(self._work_folder, "pinbench_worker", "startup")
            paths = [each for each in os.environ.get("PYTHONPATH", "").split(":") if each and each != startup]
            os.environ["PYTHONPATH"] = ":".join([startup, *paths])
            os.environ[VARIABLE] = json.dumps([recorder, self._folder])
        else:
            self._recording = Recording(recorder, self._folder)

    def stop(self) -> Profile:
        if self._recording:
            self._recording.stop()
        recordings = []
        for path in glob.glob(os.path.join(glob.escape(self._folder), "*" + SUFFIX)):
            with open(path) as stream:
                recordings.append(json.load(stream))
        for error in filter(None, [each.get("error") for each in recordings] if recordings else [_NO_PYTHON]):
            raise Failure(error)
        if self._recorder["tool"] == "peak":
            return self._of_memory(max(recordings, key=lambda each: sum(size for _, size in each["allocations"])))
        sampled = (each for each in recordings if "samples" in each)
        samples = [sample for each in sampled for sample in read_samples(each, self._recorder, self._sources)]
        pauses = sorted(sample.pause_seconds for sample in samples) or [0]
        profile = _profile([(sample.frames, sample.weight) for sample in samples], 0)
        profile["seconds"] = sum(each["seconds"] for each in recordings)
        profile["pause_seconds"] = max(pauses[int(0.9 * len(pauses))], pauses[-1] / 3)
        return profile

    def growth(self, work: Work) -> Profile:
        return self._of_memory(kept_by_each_call(work))

    def _of_memory(self, recorded: Dict[str, Any]) -> Profile:
        return _profile(*allocating_stacks(recorded, self._sources))


def _profile(stacks: Sequence[Tuple[List[Frame], float]], unseen: float) -> Profile:
    frames = {id(frame): frame for stack, _ in stacks for frame in stack}
    numbers = {key: number for number, key in enumerate(frames)}
    return Profile(
        frames=list(frames.values()),
        stacks=[[numbers[id(frame)] for frame in stack] for stack, _ in stacks],
        amounts=[amount for _, amount in stacks],
        unseen=unseen,
        seconds=0,
        pause_seconds=0,
    )
