"""A decoder with a key-value cache: reading a prompt, and reading the tokens that follow one by one."""

import abc
from typing import Any, Dict, List, Tuple

import numpy as np

from pinbench_worker.arrays.compiling import compile_seconds
from pinbench_worker.arrays.reference import Array, Reference, output_error
from pinbench_worker.protocol import DecoderSpec, Layer
from pinbench_worker.work import Work


class Decoder(abc.ABC):
    compiling_iterations = 0
    """How many of its first iterations compile."""

    @abc.abstractmethod
    def placed(self, tokens: Array, position: int) -> Any:
        """Rows of tokens that start at this position, in the framework's own form. Only a prompt has several."""

    @abc.abstractmethod
    def read(self, placed: Any) -> int:
        """Adds them to the cache, which starts afresh at position 0. Waits, and gives the rows that came out."""

    @abc.abstractmethod
    def logits(self) -> Array:
        """A row for each, after the last token that was read."""


class Generation(Work):
    """The tokens that follow are given and not sampled, so that every framework does the same work."""

    def __init__(self, decoder: Decoder, tokens: Array, prompt: int, phase: str) -> None:
        self._decoder, self._is_decoding = decoder, phase == "decode"
        self._prompt, self._length = decoder.placed(tokens[:, :prompt], 0), prompt
        self._following = [decoder.placed(tokens[:, at : at + 1], at) for at in range(prompt, tokens.shape[1])]
        self.items: int = 0
        self.step = self._decode if self._is_decoding else self._prefill
        # Decoding fills the cache, so each iteration has a prompt of its own before it.
        self.loops = 1 if self._is_decoding else None
        self.compile_seconds = compile_seconds(self.iterate, decoder.compiling_iterations)

    def iterate(self) -> None:
        self.before_sample()
        self.step()

    def before_sample(self) -> None:
        if self._is_decoding:
            self._decoder.read(self._prompt)

    def checked_logits(self) -> Dict[int, Array]:
        """By how many tokens follow the prompt. A timed prefill's cache is shown right by decoding from it."""
        if self._is_decoding:
            return {len(self._following): self._decoder.logits()}
        found = {0: self._decoder.logits()}
        for count, token in enumerate(self._following, 1):
            self._decoder.read(token)
            found[count] = self._decoder.logits()
        return found

    def _prefill(self) -> None:
        self.items += self._decoder.read(self._prompt) * self._length

    def _decode(self) -> None:
        for token in self._following:
            self.items += self._decoder.read(token)


class GraphGeneration(Generation):
    def __init__(self, decoder: Decoder, spec: DecoderSpec) -> None:
        self._reference = reference = Reference(spec["graph"])
        (tokens,) = reference.inputs(reference.samples).values()
        super().__init__(decoder, tokens.astype("i8"), spec["prompt"], spec["phase"])

    def outputs(self) -> Dict[str, float]:
        expected, samples = self._reference.tensor("output"), self._reference.samples
        checked = self.checked_logits().items()
        return {"output": max(output_error(found, expected[:, count], samples, False) for count, found in checked)}


def attention_layers(spec: DecoderSpec) -> List[Layer]:
    return [layer for layer in spec["graph"]["layers"] if layer["op"] == "causal_attention"]


def cache_shape(spec: DecoderSpec) -> Tuple[int, int, int, int]:
    """Of one layer's keys, or its values: batch, shared heads, steps, size."""
    layer = attention_layers(spec)[0]
    (steps, features), attributes = layer["shape"], layer["attributes"]
    return spec["graph"]["batch"], attributes["shared_heads"], steps, features // attributes["heads"]


def rotations(spec: DecoderSpec) -> Tuple[Array, Array]:
    """The cosines and sines for each position, and for each pair of a head's features."""
    steps, size = cache_shape(spec)[2:]
    rates = attention_layers(spec)[0]["attributes"]["theta"] ** (-np.arange(0, size, 2) / size)
    angles = np.outer(np.arange(steps), rates)
    return np.cos(angles).astype("f4"), np.sin(angles).astype("f4")
