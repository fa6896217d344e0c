"""A GGUF file's header. It is read without a table of quantisations, so that tomorrow's are not refused."""

import itertools
import math
import mmap
import re
import struct
from pathlib import Path
from typing import Any

from pinbench.results.run import Params
from pinbench.system.errors import UsageError
from pinbench.workloads.models import Engine, Model, mapped, token_input
from pinbench_worker.protocol import ModelInput

_SCALARS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)


class _Header:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self._at = content, 0
        magic, version = self._read("4sI")
        if magic != b"GGUF" or not 2 <= version < 2**16:
            raise ValueError
        tensors, entries = self._read("QQ")
        self.metadata = {self._value(_STRING): self._value(*self._read("I")) for _ in range(entries)}
        self.shapes: dict[str, tuple[int, ...]] = {}
        places = []
        for _ in range(tensors):
            name = self._value(_STRING)
            self.shapes[name] = self._read("Q" * min(self._read("I")[0], 8))
            kind, offset = self._read("IQ")
            places.append((offset, kind, math.prod(self.shapes[name])))
        if places and (needed := self._at + _least_end(sorted(places))) > len(content):
            raise EOFError(needed)

    def _read(self, layout: str) -> tuple[Any, ...]:
        start, self._at = self._at, self._at + struct.calcsize(f"<{layout}")
        if self._at > len(self._content):
            raise EOFError(self._at) if self._content[:4] == b"GGUF" else ValueError
        return struct.unpack_from(f"<{layout}", self._content, start)

    def _value(self, kind: int) -> Any:
        """An array gives its length."""
        if kind == _STRING:
            return self._read(f"{self._length()}s")[0].decode(errors="replace")
        if kind != _ARRAY:
            return self._read(_SCALARS[kind])[0]
        (inner,), count = self._read("I"), self._length()
        if inner in _SCALARS:
            self._read(f"{count * struct.calcsize(_SCALARS[inner])}x")
        else:
            for _ in range(count):
                self._value(inner)
        return count

    def _length(self) -> int:
        length: int = self._read("Q")[0]
        if (needed := self._at + length) > len(self._content):
            raise EOFError(needed)
        return length


def _least_end(places: list[tuple[int, int, int]]) -> int:
    """The last tensor's bytes for each value are those of the largest other of its kind, less any padding."""
    offset, kind, values = places[-1]
    others = [(x[2], after[0] - x[0]) for x, after in itertools.pairwise(places) if x[1] == kind and x[2]]
    other_values, other_bytes = max(others, default=(8, 1 + 64))
    return offset + values * max(0, other_bytes - 64) // other_values


class GgufFile(Model):
    engine = Engine("gguf_model", "GGUF files", "llama-cpp")
    precision = "quantised"

    def __init__(self, path: Path) -> None:
        split = _PART.search(path.name)
        count = int(split[2]) if split else 1
        parts = [path.with_name(_PART.sub(f"-{at + 1:05}-of-{count:05}", path.name)) for at in range(max(1, count))]
        self.name, self.entry, self.files = _PART.sub("", path.name), parts[0].name, {part.name: part for part in parts}
        headers = []
        for part in parts:
            with mapped(part, "GGUF") as content:
                headers.append(_Header(content))
        metadata, shapes = headers[0].metadata, {name: each for x in headers for name, each in x.shapes.items()}
        architecture = metadata.get("general.architecture")
        if len(shapes.get("token_embd.weight", ())) != 2 or metadata.get(f"{architecture}.attention.causal") is False:
            raise UsageError(
                f"{path} ({architecture}) is no model that generates text. Run it from a bench_* function."
            )
        self._vocabulary = shapes["token_embd.weight"][1]
        longest = metadata.get(f"{architecture}.context_length")
        self.longest = longest if isinstance(longest, int) else None
        self.defaults = self._token_defaults(generates=True)
        self.description = f"Text generation: {architecture}, {sum(map(math.prod, shapes.values())):,} parameters"

    def inputs(self, params: Params) -> list[ModelInput]:
        return [token_input(params, self._vocabulary)]
