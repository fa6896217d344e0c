"""MXNet's benchmark_score.py, and the Speed lines of its training scripts."""

import re
from collections.abc import Sequence

from pinbench.formats.names import network
from pinbench.formats.sheet import Entry, Hints, Sheet
from pinbench.formats.text import NUMBER, Line
from pinbench.results.run import Params, Reading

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
_BATCH = re.compile(r"\bbatch_size=([1-9]\d{0,8})\b")
_DEPTH = re.compile(r"\bnum_layers=([1-9]\d{0,3})\b")
_TRAINED = re.compile(r"\bnetwork='([\w.-]+)'")


def read_scores(lines: Sequence[Line], _: Hints) -> Sheet | None:
    if not any("/sec" in line.text.lower() and _SCORE.search(line.text) for line in lines):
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
            size, name, depth = (each.search(line.text) for each in (_BATCH, _TRAINED, _DEPTH))
            batch = int(size[1]) if size else None
            workload = f"training/logged-{name[1]}{f'-{depth[1]}' if depth else ''}" if name else workload
    return sheet


def _message(line: Line) -> str:
    return line.text.rpartition("root:")[2].strip().lower() or "none"
