"""The logs of MXNet's benchmark_score.py and training scripts, and of convnet-benchmarks' Torch scripts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pinbench.importers.sheet import Entry, Hints, Sheet, network
from pinbench.importers.text import NUMBER, Line
from pinbench.results.run import Params, Reading
from pinbench.workloads.catalog import LAYERS

# A message starts its line, or follows the logger's prefix. A warning may hold the same words.
_START = r"^(?!.*(?:warn|error))(?:.*(?:[:\]|>-]|\binfo|\broot))?\s*"
_NETWORK = re.compile(rf"{_START}network: *(\S+)", re.IGNORECASE)
_DEVICE = re.compile(rf"{_START}device: *([cg]pu)\((\d+)\)", re.IGNORECASE)
_SCORE_WORDS = ("network:", "device:", "batch size", "/sec")
_MAY_BE_SCORE = re.compile(r"batch size +\d|images?/sec", re.IGNORECASE)
_SCORE = re.compile(
    rf"batch size +([1-9]\d{{0,8}}), +(?:dtype (\w+), +)?images?/sec: +({NUMBER})(?![\d.,]| ?[kmg]\b| \d{{3}}\b)", re.I
)
_SPEED = re.compile(rf"(?:Node\[(\d+)\] )?((?:Epoch|Iter)\[\d+\] Batch \[[\d-]+\])\s+Speed: ({NUMBER}) samples/sec")
_CONTEXTS = re.compile(r"Start training with \[(.*)\]")
_TRAINED_BATCH = re.compile(r"\bbatch_size=([1-9]\d{0,8})\b")
_TRAINED_DEPTH = re.compile(r"\bnum_layers=([1-9]\d{0,3})\b")
_TRAINED_NETWORK = re.compile(r"\bnetwork='([\w.-]+)'")

_GPU_NAME = re.compile(r"Running on device: *(.*\S)")
_MODEL = re.compile(r"ModelType: *(.{1,80}?)\s+Kernels: *\S+\s+Input shape: *([1-9]\d{0,8})x")
_CONFIG = re.compile(r"CONFIG: input = (\S+) \* ker = \d+x(\d+)x(\S+) \(bs = ([1-9]\d{0,8}), stride = (\d+)\)")
_PART = re.compile(r":(updateOutput|updateGradInput|accGradParameters|Forward|Backward|TOTAL)(?:\(\))?:?", re.I)
_CONVNET_NAMES = {
    "alexnet": "alexnet-owt",
    "overfeat[fast]": "overfeat",
    "vgg model-a": "vgg-a",
    "googlenet": "googlenet",
}


def is_score(line: Line) -> bool:
    return "/sec" in line.text.lower() and bool(_SCORE.search(line.text))


def read_scores(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any(map(is_score, lines)):
        return None
    sheet, workload, device = Sheet("benchmark_score log", facts={"target": "mxnet"}), None, None
    rates = [score[3] for line in lines if not line.is_unfinished and (score := _SCORE.search(line.text))]
    for line in lines:
        if not (line.is_unfinished or any(map(line.text.lower().__contains__, _SCORE_WORDS))):
            continue
        score = _SCORE.search(line.text)
        if named := _NETWORK.search(line.text):
            # Until December 2017 the script's one VGG had 11 layers.
            workload = network("vgg-11" if named[1].lower() == "vgg" else named[1])
        elif placed := _DEVICE.search(line.text):
            device = placed[1].lower() + f":{placed[2]}" * (placed[2] != "0")
            sheet.devices[device] = device
        elif score and not line.is_cut(score[3], rates or ["0.000000"]):
            if not workload:
                raise line.error("No line before it names the network. Paste from the `network:` line on.")
            params: Params = {"batch": int(score[1]), "dtype": (score[2] or "float32").lower()}
            reading = Reading(value=float(score[3]), unit="images/s")
            sheet.add(line, Entry(workload, params, reading, device, int(score[1])))
        elif _MAY_BE_SCORE.search(line.text) or (line.is_unfinished and "batch size".startswith(_message(line))):
            sheet.refuse(line, "It should read `batch size N, image/sec: RATE`. Mend it, or take it out.")
    return sheet


def read_speeds(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any("Speed:" in line.text and _SPEED.search(line.text) for line in lines):
        return None
    sheet, workload, batch = Sheet("training log", facts={"target": "mxnet"}), "training/unnamed", None
    last: dict[str | None, tuple[str, str]] = {}
    for line in lines:
        if contexts := _CONTEXTS.search(line.text):
            found = re.findall(r"([cg]pu)\((\d+)\)", contexts[1])
            sheet.devices |= {None: f"{found[0][0]}:{','.join(number for _, number in found)}"} if found else {}
        elif speed := _SPEED.search(line.text):
            node, step, rate = speed.groups()
            if not float(rate):
                raise line.error("A speed of zero gives no time for this step, so the run has no total. Mend it.")
            # Old logs print each speed once for each metric.
            if last.get(node) != (step, rate):
                reading = Reading(label=step, value=float(rate), unit="samples/s")
                params: Params = {"total_batch": batch} if batch else {}
                sheet.add(line, Entry(workload, params, reading, node and f"node {node}", batch or 1))
            last[node] = step, rate
        elif "Speed:" in line.text or (
            line.is_unfinished and re.search(r"Node\[[^=]*$|(Epoch|Iter)\[[^=]*$", line.text)
        ):
            sheet.refuse(line, "It should read `Epoch[N] Batch [N] Speed: RATE samples/sec`. Mend it, or take it out.")
        elif "Namespace(" in line.text:
            if sheet.entries:
                raise line.error("A second training run starts here. Import each on its own.")
            size, name, depth = (each.search(line.text) for each in (_TRAINED_BATCH, _TRAINED_NETWORK, _TRAINED_DEPTH))
            batch = int(size[1]) if size else None
            workload = f"training/logged-{name[1]}{f'-{depth[1]}' if depth else ''}" if name else workload
    return sheet


def _message(line: Line) -> str:
    return line.text.rpartition("root:")[2].strip().lower() or "none"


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
        if device := _GPU_NAME.search(line.text):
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
        return _Block(line, f"convnets/{_CONVNET_NAMES.get(model[1].lower(), model[1].lower())}", int(model[2]))
    if config := _CONFIG.search(line.text):
        return _Block(line, _layer_workload(config[1], config[2], config[3], config[5]), int(config[4]))
    return None


def _layer_workload(shape: str, filters: str, kernel: str, stride: str) -> str:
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
