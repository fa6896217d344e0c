"""What a framework spends on compiling, apart from its steady state."""

import time
from typing import Any, Callable, Optional


def compile_seconds(iterate: Callable[[], Any], compiling_iterations: int) -> Optional[float]:
    """Runs the iterations in which it compiles, and one more to see what they would have taken without."""
    if not compiling_iterations:
        return None
    seconds = [timed(iterate) for _ in range(compiling_iterations + 1)]
    return max(0, sum(seconds[:-1]) - compiling_iterations * seconds[-1])


def timed(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
