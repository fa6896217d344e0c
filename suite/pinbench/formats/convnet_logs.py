"""The logs of convnet-benchmarks' Torch scripts, for whole networks and for single layers. They give milliseconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pinbench.formats.sheet import Entry, Hints, Sheet
from pinbench.formats.text import NUMBER, Line
from pinbench.results.run import Params, Reading
from pinbench.workloads.suites.layers import LAYERS

_DEVICE = re.compile(r"Running on device: *(.*\S)")
_MODEL = re.compile(r"ModelType: *(.{1,80}?)\s+Kernels: *\S+\s+Input shape: *([1-9]\d{0,8})x")
_CONFIG = re.compile(r"CONFIG: input = (\S+) \* ker = \d+x(\d+)x(\S+) \(bs = ([1-9]\d{0,8}), stride = (\d+)\)")
_PART = re.compile(r":(updateOutput|updateGradInput|accGradParameters|Forward|Backward|TOTAL)(?:\(\))?:?", re.I)
_NETWORKS = {"alexnet": "alexnet-owt", "overfeat[fast]": "overfeat", "vgg model-a": "vgg-a", "googlenet": "googlenet"}


@dataclass
class _Block:
    line: Line
    workload: str
    batch: int
    libraries: dict[str, dict[str, float]] = field(default_factory=dict)


def read_convnet_log(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any(map(_block, lines)):
        return None
    sheet = Sheet("convnet-benchmarks log")
    blocks: list[_Block] = []
    for line in lines:
        if device := _DEVICE.search(line.text):
            if sheet.facts.setdefault("gpu", device[1]) != device[1]:
                raise line.error("A run on a second GPU starts here. Import each on its own.")
            sheet.devices[None] = "gpu"
        elif block := _block(line):
            blocks.append(block)
        elif part := _PART.search(line.text):
            figure = line.text[part.end() :].strip()
            if not blocks or not re.fullmatch(NUMBER, figure) or line.is_cut(figure, ["0.00"]):
                sheet.refuse(line, "It should follow a ModelType or CONFIG line, and end in a time. Mend it.")
            else:
                blocks[-1].libraries.setdefault(line.text[: part.start()].strip(), {})[part[1].lower()] = float(figure)
        elif re.search("ModelType|CONFIG:", line.text) or (line.is_unfinished and ":" in line.text):
            sheet.refuse(line, "It should name the model and its input's shape. Mend it.")
    for block in blocks:
        if not block.libraries:
            sheet.warnings.append(f"No time follows line {block.line.number}: {block.line.shown}")
        for library, parts in block.libraries.items():
            _add_phases(sheet, block, library, parts)
    return sheet


def _block(line: Line) -> _Block | None:
    if model := _MODEL.search(line.text):
        return _Block(line, f"convnets/{_NETWORKS.get(model[1].lower(), model[1].lower())}", int(model[2]))
    if config := _CONFIG.search(line.text):
        return _Block(line, _layer(config[1], config[2], config[3], config[5]), int(config[4]))
    return None


def _layer(shape: str, filters: str, kernel: str, stride: str) -> str:
    for workload in LAYERS:
        first, last = workload.graph.layers
        sizes = [first.shape, last.shape[:1], last.attributes.get("kernel", ()), last.attributes.get("stride", ())[:1]]
        if ["x".join(map(str, each)) for each in sizes] == [shape, filters, kernel, stride]:
            return workload.name
    return f"layers/{shape}-{filters}x{kernel}-stride-{stride}"


def _add_phases(sheet: Sheet, block: _Block, library: str, parts: dict[str, float]) -> None:
    halves = {name: parts[name] for name in ("updategradinput", "accgradparameters") if name in parts}
    summed = round(sum(halves.values()), 6) if len(halves) == 2 else None
    phases = {
        "forward": parts.get("forward", parts.get("updateoutput")),
        "backward": parts.get("backward", summed),
        "total": parts.get("total"),
    }
    if halves and phases["backward"] is None:
        sheet.warnings.append(f"{block.workload} on {library} has only half of its backward pass, which was left out.")
    for phase, milliseconds in phases.items():
        if milliseconds is not None:
            reading = Reading(value=milliseconds, unit="ms", details=dict(halves) if phase == "backward" else {})
            params: Params = {"batch": block.batch, "phase": phase, "dtype": "float32"}
            sheet.add(block.line, Entry(block.workload, params, reading, library, block.batch))
