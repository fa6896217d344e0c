"""An ONNX file's inputs and its other files. The host reads only those fields, and so needs no ONNX library."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pinbench.results.run import Params
from pinbench.system.errors import UsageError
from pinbench.workloads.built_in import number
from pinbench.workloads.models import DEFAULT_TOKENS, Engine, Model, given, mapped
from pinbench_worker.protocol import ModelInput

_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_ROUGH_OPERATORS = re.compile(r"Quant|Integer|^QLinear|NBits|^QAttention")
_RESERVED = ("size", "shape", "dtype", "phase", "storage", "distribution", "density")
_IMAGE_SIDE, _SMALL_VOCABULARY = 224, 100
_DEEPEST = 32
Span = tuple[int, int]
Axis = int | tuple[int | str, ...]
"""A fixed length, or a sum of params and numbers."""


class _Message:
    """Protobuf's wire format: for each field's number, its whole numbers and the spans of its nested values."""

    def __init__(self, content: mmap.mmap, span: Span) -> None:
        self._content, (self._at, end) = content, span
        self._numbers: dict[int, int] = {}
        self._spans: dict[int, list[Span]] = {}
        while self._at < end:
            field, wire = divmod(self._varint(), 8)
            if not field:
                raise ValueError
            if wire == 0:
                self._numbers[field] = self._varint()
                continue
            size = self._varint() if wire == 2 else {1: 8, 5: 4}[wire]
            self._spans.setdefault(field, []).append((self._at, self._at + size))
            self._at += size
        if self._at > end:
            raise EOFError(self._at) if span[0] == 0 and 1 in self._numbers else ValueError

    def number(self, field: int) -> int | None:
        return self._numbers.get(field)

    def text(self, field: int) -> str:
        return "".join(self._content[start:end].decode() for start, end in self._spans.get(field, ()))

    def all(self, *path: int) -> Iterator["_Message"]:
        for span in self._spans.get(path[0], ()):
            inner = _Message(self._content, span)
            yield from inner.all(*path[1:]) if path[1:] else [inner]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            if self._at >= len(self._content):
                raise EOFError
            byte, self._at = self._content[self._at], self._at + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: str
    axes: list[Axis]


class OnnxFile(Model):
    engine = Engine("onnx_model", "ONNX files", "onnxruntime", wheel="onnxruntime")

    def __init__(self, path: Path) -> None:
        self.name = self.entry = path.name
        self.defaults, self.files = {}, {path.name: path}
        with mapped(path, "ONNX") as content:
            model = _Message(content, (0, len(content)))
            if model.number(1) is None:
                raise ValueError
            graphs = list(model.all(7))
            if not graphs or (not any(model.all(8)) and (model.number(1) or 0) > 2):  # its operator sets come last
                raise EOFError
            weights = {tensor.text(8) for tensor in graphs[0].all(5)}
            self._inputs = [self._input(each) for each in graphs[0].all(11) if each.text(1) not in weights]
            graphs = list(_with_inner(graphs[0], _DEEPEST))
            operators = [node.text(4) for graph in graphs for node in graph.all(1)]
            for tensor in (each for graph in graphs for each in (*graph.all(5), *graph.all(1, 5, 5))):
                self._add_external(path, {entry.text(1): entry.text(2) for entry in tensor.all(13)})
        self._tie_mask_to_tokens()
        self.precision = "quantised" if any(map(_ROUGH_OPERATORS.search, operators)) else "float32"
        self.description = f"An ONNX graph of {len(operators):,} nodes, with the inputs " + ", ".join(
            f"{each.name} ({each.dtype})" for each in self._inputs[:8]
        )

    def inputs(self, params: Params) -> list[ModelInput]:
        shapes = {each.name: [_length(axis, params) for axis in each.axes] for each in self._inputs}
        past = _length(self._past, params) if self._past else 0
        steps = next((shape[1] for shape in shapes.values() if shape[1:]), 1)
        return [_filled(each, shapes[each.name], past, steps) for each in self._inputs]

    def batch(self, params: Params) -> int | None:
        """A first axis that is fixed at more than 1 may be anything."""
        first = next((each.axes[0] for each in self._inputs if each.axes), None)
        return _length(first, params) if first == 1 or isinstance(first, tuple) else None

    @property
    def _past(self) -> Axis | None:
        """How many steps a decoder's cache holds."""
        axes = (axis for each in self._inputs if "past" in each.name for axis in each.axes if isinstance(axis, tuple))
        return next((axis for axis in axes if "past" in str(axis[0]).lower()), None)

    def _tie_mask_to_tokens(self) -> None:
        """A decoder's mask covers its past and its tokens, whatever the exporter has called that axis."""
        named, past = {each.name: each for each in self._inputs}, self._past
        mask, tokens = named.get("attention_mask"), named.get("input_ids")
        if isinstance(past, tuple) and mask and tokens and len(mask.axes) == len(tokens.axes) == 2:
            steps = tokens.axes[1]
            if isinstance(mask.axes[1], tuple):
                mask.axes[1] = (*past, *([steps] if isinstance(steps, int) else steps))
            used = {term for each in self._inputs for axis in each.axes if isinstance(axis, tuple) for term in axis}
            self.defaults = {name: values for name, values in self.defaults.items() if name in used}

    def _input(self, value: _Message) -> _Input:
        name, tensor = value.text(1), next(value.all(2, 1), None)
        dtype = _DTYPES.get(tensor.number(1) or 0) if tensor else None
        if not (tensor and dtype and any(tensor.all(2))):
            raise UsageError(
                f"The input {name!r} of {self.name} is no array of numbers with a known number of axes, so pinbench "
                "cannot make it. Feed the model from a bench_* function."
            )
        dimensions = list(tensor.all(2, 1))
        is_image = "float" in dtype and len(dimensions) == 4 and "past" not in name
        return _Input(name, dtype, [self._axis(each, name, at, is_image) for at, each in enumerate(dimensions)])

    def _axis(self, dimension: _Message, input_name: str, at: int, is_image: bool) -> Axis:
        """Each open one becomes a param, under the name that the model gives it."""
        fixed, label = dimension.number(1), dimension.text(2)
        if fixed and fixed < 2**63:  # some exporters write -1 or 0
            return fixed
        if not re.search("[A-Za-z]", label) or label.lower() == "none" or label.startswith("unk__"):
            label = f"{input_name}_{at}" if at else "batch"
        terms: list[int | str] = []
        for term in map(str.strip, label.split("+")):
            name = re.sub(r"\W+", "_", term, flags=re.ASCII).strip("_")
            name = f"axis_{name}" if name in _RESERVED or not name[:1].isalpha() else name
            terms.append(int(term) if term.isdecimal() else name)
            if not term.isdecimal():
                self.defaults.setdefault(name, [_default_length(name.lower(), at, is_image)])
        return tuple(terms)

    def _add_external(self, model: Path, entry: dict[str, str]) -> None:
        if (location := entry.get("location")) is None:
            return
        place = PurePosixPath(location)
        if place.is_absolute() or ".." in place.parts:
            raise UsageError(f"{model} takes weights from {location!r}, outside its folder. Export it again.")
        path, needed = model.parent / place, int(entry.get("offset", 0)) + int(entry.get("length", 0))
        if not path.is_file():
            raise UsageError(f"{model} keeps its weights in {location}, which is not beside it. Put it there.")
        if (size := path.stat().st_size) < needed:
            raise UsageError(f"{path} is cut short: it has {size:,} bytes, of at least {needed:,}. Download it again.")
        self.files[str(place)] = path


def _with_inner(graph: _Message, depth: int) -> Iterator[_Message]:
    yield graph
    for inner in graph.all(1, 5, 6) if depth else ():
        yield from _with_inner(inner, depth - 1)


def _default_length(name: str, at: int, is_image: bool) -> int:
    if "past" in name:
        return 0
    if at == 0 or "batch" in name:
        return 1
    if is_image:
        return 3 if "chan" in name or name == "c" else _IMAGE_SIDE
    return DEFAULT_TOKENS


def _length(axis: Axis, params: Params) -> int:
    return axis if isinstance(axis, int) else sum(x if isinstance(x, int) else number(params, x) for x in axis)


def _filled(wanted: _Input, shape: list[int], past: int, steps: int) -> ModelInput:
    """A file does not say what its inputs mean, so their names must."""
    name, is_float = wanted.name.lower(), "float" in wanted.dtype

    def all_of(value: int) -> ModelInput:
        return given(wanted.name, wanted.dtype, shape, value, value + (not is_float))

    if "mask" in name or (is_float and re.search("scale|speed|temperature", name)):
        return all_of(1)
    if is_float:
        return given(wanted.name, wanted.dtype, shape, -1, 1)
    if "position" in name and shape:
        return {**all_of(past), "counts": True}
    if "len" in name:
        return all_of(steps)
    if wanted.dtype == "bool" or re.search("type|segment|^sid$|speaker", name):
        return all_of(int(name.startswith("use_cache") and past > 0))
    return given(wanted.name, wanted.dtype, shape, 1, _SMALL_VOCABULARY)
