"""A .config of dlbench, as the keys of a plan."""

import re
from typing import Any

from pinbench.formats.text import Line
from pinbench.system.errors import UsageError, nearest

_NETWORKS = {"fcn5": "fcn5", "alexnet": "alexnet-cifar", "resnet": "resnet-56", "lstm": "lstm"}
_SUCCESSORS = {"torch": "pytorch"}
# They only label a result, where pinbench records what it observes.
_LABELS = ("flag", "cpu_name", "device_name", "cuda", "cudnn", "cuda_driver")
_KEYS = ("tools", "experiments", "host_file", "cpu_count", *_LABELS)
_COLUMNS = "type; network; device ids; GPU count; batch size; epochs; epoch size; learning rate"
_EPOCH_TIMEOUT = "6h"


def is_dlbench(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(tools|experiments)[ \t]*:", text, re.IGNORECASE | re.MULTILINE))


def read_dlbench(text: str) -> dict[str, Any]:
    plan: dict[str, Any] = {"threads": 1, "timeout": _EPOCH_TIMEOUT, "group": []}
    is_inside = False
    for number, whole in enumerate(text.splitlines(), 1):
        line = Line(number, whole.partition("#")[0].strip(), is_unfinished=False)
        if line.text in ("{", "}"):
            is_inside = line.text == "{"
        elif is_inside and line.text.strip("; \t"):
            plan["group"].append(_experiment(line))
        elif line.text and not is_inside:
            plan |= _key(line)
            is_inside = line.text.endswith("{")
    if not (plan.get("setups") and plan["group"]) or is_inside:
        raise UsageError("A .config of dlbench needs a `tools:` line, and experiments between the lines { and }.")
    return plan


def _key(line: Line) -> dict[str, Any]:
    key, _, value = (part.strip() for part in line.text.lower().partition(":"))
    if key not in _KEYS:
        raise line.error(f"There is no key {key!r}. {nearest(key, _KEYS)}")
    if key == "host_file" and value not in ("", "none"):
        raise line.error("pinbench trains on one machine. Set host_file to None.")
    if key == "tools":
        return {"setups": [_SUCCESSORS.get(tool, tool) for tool in re.findall(r"[^,;\s]+", value)]}
    return {"threads": _number(line, value, key)} if key == "cpu_count" else {}


def _experiment(line: Line) -> dict[str, Any]:
    cells = re.sub(r"\s", "", line.text.lower()).rstrip(";").split(";")
    if len(cells) != len(_COLUMNS.split(";")):
        raise line.error(f"An experiment has these eight values: {_COLUMNS}.")
    _, network, ids, count, batch, _, epoch_size, _ = cells
    if network not in _NETWORKS:
        raise line.error(f"There is no network {network!r}. {nearest(network, _NETWORKS)}")
    if ids != "-1" and _number(line, count, "The GPU count") != len(ids.split(",")):
        raise line.error(f"The GPU count is {count}, and the device ids are {ids}. Make them agree.")
    epoch = {} if epoch_size == "-1" else {"epoch_size": _number(line, epoch_size, "The epoch size")}
    return {
        "workloads": f"training/{_NETWORKS[network]}",
        "devices": "cpu" if ids == "-1" else f"gpu:{ids}",
        "set": {"batch": _number(line, batch, "The batch size"), **epoch},
    }


def _number(line: Line, text: str, name: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise line.error(f"{name} takes a whole number above zero, not {text!r}.")
    return int(text)
