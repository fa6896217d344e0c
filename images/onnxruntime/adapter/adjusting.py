"""ONNX Runtime counts the machine's cores, whichever the process may use. A count in the code still wins."""

import functools
from typing import Any

_COUNTS = ("intra_op_num_threads", "inter_op_num_threads", "session_thread_pool_size")


def adjust(onnxruntime: Any, threads: int) -> None:
    start = onnxruntime.InferenceSession.__init__

    @functools.wraps(start)
    def start_with_threads(self: Any, path_or_bytes: Any, sess_options: Any = None, *rest: Any, **named: Any) -> None:
        options = onnxruntime.SessionOptions() if sess_options is None else sess_options
        if getattr(options, "use_per_session_threads", True):
            for name in (name for name in _COUNTS if getattr(options, name, 1) <= 0):
                setattr(options, name, threads)
        start(self, path_or_bytes, options, *rest, **named)

    onnxruntime.InferenceSession.__init__ = start_with_threads
