"""llama.cpp, through llama-cpp-python. It runs GGUF files, and no built-in suite."""

import re
from typing import Optional

import llama_cpp

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    features = re.findall(r"(\w+) = (\d+)", llama_cpp.llama_print_system_info().decode())
    return {"version": llama_cpp.__version__, "commit": None, "flags": dict(features)}
