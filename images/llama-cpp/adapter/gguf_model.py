"""A user's GGUF file, with llama-cpp-python's default settings."""

import contextlib
import io
from typing import Any

import llama_cpp
import numpy as np

from pinbench_worker.arrays.decoding import Decoder
from pinbench_worker.arrays.models import ModelGeneration
from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.protocol import ModelSpec
from pinbench_worker.work import Failure, Unsupported, Work

_LEAST_CONTEXT = 512


def prepare(spec: ModelSpec) -> Work:
    if is_on_gpu(spec):
        raise Unsupported("llama.cpp runs this work only on the CPU")
    decoder = Context(spec)
    return ModelGeneration(spec, decoder, decoder.uncached)


class Context(Decoder):
    def __init__(self, spec: ModelSpec) -> None:
        length = max(_LEAST_CONTEXT, spec["inputs"][0]["shape"][1])
        try:
            self._model = llama_cpp.Llama(spec["path"], n_ctx=length, verbose=False)
        except ValueError:
            raise _why_not(spec["path"]) from None

    def placed(self, tokens: Array, position: int) -> Any:
        return position, tokens[0].tolist()

    def read(self, placed: Any) -> int:
        position, tokens = placed
        if not position:
            self._model.reset()
        self._model.eval(tokens)
        self._logits = llama_cpp.llama_get_logits_ith(self._model.ctx, -1)  # which waits
        return int(self._model.n_tokens == position + len(tokens))

    def logits(self) -> Array:
        return np.ctypeslib.as_array(self._logits, (1, self._model.n_vocab())).copy()

    def uncached(self, tokens: Array) -> Array:
        self.read(self.placed(tokens, 0))
        return self.logits()


def _why_not(path: str) -> Exception:
    """The cause is only in its log."""
    with contextlib.redirect_stderr(io.StringIO()) as log, contextlib.suppress(ValueError):
        llama_cpp.Llama(path, verbose=True)
    cause = next((line for line in log.getvalue().splitlines() if "error" in line), "its log does not say why")
    message = "llama-cpp-python {} cannot load the model: {}".format(llama_cpp.__version__, cause)
    return Unsupported(message) if "unknown" in cause or "invalid ggml type" in cause else Failure(message)
