"""Functions' counts and times, from Chainer's TimerHook."""

from typing import Dict, Tuple

import chainer

from pinbench_worker.work import Work


class _ForwardTimer(chainer.function_hooks.TimerHook):  # type: ignore[misc]
    """A backward pass applies functions of its own, which would be counted twice."""

    def backward_preprocess(self, *_: object) -> None:
        pass

    backward_postprocess = backward_preprocess


def operators(work: Work, iterations: int) -> Dict[str, Tuple[float, float]]:
    timer = _ForwardTimer()
    for _ in range(iterations):
        work.before_sample()
        with timer:
            work.step()
    return {name: (row["occurrence"], row["elapsed_time"]) for name, row in timer.summary().items()}
