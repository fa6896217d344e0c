"""Operators' counts and times, from the trace of TensorFlow's own profiler."""

import collections
import glob
import os
import tempfile
from typing import Dict, Iterator, List, Tuple

from pinbench_worker.work import Unsupported, Work

from .support import IS_1, tf


def before_preparing() -> None:
    if tf.config.experimental.list_physical_devices("GPU"):
        raise Unsupported("TensorFlow's trace gives only the time of launching an operator on a GPU")


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    times: Dict[str, List[float]] = collections.defaultdict(list)
    for _ in range(iterations):
        work.before_sample()
        for name, picoseconds in (_events_of_1 if IS_1 else _events)(work):
            node, _, operator = name.partition("#")[0].rpartition(":")
            if node and not node.endswith(":") and operator.isidentifier():  # NODE:OPERATOR, not Class::Method
                times[operator].append(picoseconds / 1e12)
    return {name: (len(seconds), sum(seconds)) for name, seconds in times.items()}


def _events(work: Work) -> Iterator[Tuple[str, int]]:
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    with tempfile.TemporaryDirectory(dir=".") as folder:
        with tf.profiler.experimental.Profile(folder):
            work.step()
        with open(glob.glob(os.path.join(folder, "**", "*.xplane.pb"), recursive=True)[0], "rb") as file:
            planes = xplane_pb2.XSpace.FromString(file.read()).planes
    for plane in planes:
        for event in (event for line in plane.lines for event in line.events):
            yield plane.event_metadata[event.metadata_id].name, event.duration_ps


def _events_of_1(work: Work) -> Iterator[Tuple[str, int]]:
    from tensorflow.core.protobuf import trace_events_pb2
    from tensorflow.python.eager import profiler

    profiler.start()
    work.step()
    for event in trace_events_pb2.Trace.FromString(profiler.stop()).trace_events:
        yield event.args["long name"], event.duration_ps
