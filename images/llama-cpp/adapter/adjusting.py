"""llama-cpp-python counts the machine's CPUs, whichever the process may use. A count in the code still wins."""

import functools
import inspect
from typing import Any


def adjust(llama_cpp: Any, threads: int) -> None:
    start = llama_cpp.Llama.__init__
    signature = inspect.signature(start)

    @functools.wraps(start)
    def start_with_threads(*arguments: Any, **named: Any) -> None:
        given = signature.bind(*arguments, **named)
        for name in {"n_threads", "n_threads_batch"}.intersection(signature.parameters):
            given.arguments[name] = given.arguments.get(name) or threads
        start(*given.args, **given.kwargs)

    llama_cpp.Llama.__init__ = start_with_threads
