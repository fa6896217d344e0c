"""A plan file, which users write: its keys, and reading it, in TOML or as a .config of dlbench."""

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import charset_normalizer
import pydantic
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, StringConstraints

from pinbench.importers.text import Line
from pinbench.request.values import MOST_THREADS
from pinbench.results import Record
from pinbench.system.errors import UsageError, nearest

Text = Annotated[str, StringConstraints(min_length=1, pattern=r"^[^\x00-\x1f]*$")]
Threads = Annotated[int, Field(ge=1, le=MOST_THREADS)]

DEFAULT_PLAN = Path("pinbench.toml")
LARGEST_PLAN_BYTES = 10**6

_NETWORKS = {"fcn5": "fcn5", "alexnet": "alexnet-cifar", "resnet": "resnet-56", "lstm": "lstm"}
_SUCCESSORS = {"torch": "pytorch"}
# They only label a result, where pinbench records what it observes.
_LABELS = ("flag", "cpu_name", "device_name", "cuda", "cudnn", "cuda_driver")
_KEYS = ("tools", "experiments", "host_file", "cpu_count", *_LABELS)
_COLUMNS = "type; network; device ids; GPU count; batch size; epochs; epoch size; learning rate"
_EPOCH_TIMEOUT = "6h"


def _fit_for_set(values: list[JsonValue]) -> list[JsonValue]:
    json.dumps(values, allow_nan=False)
    return values


def _one_or_several(item: Any) -> BeforeValidator:
    either = item | list[item]
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value], json_schema_input_type=either)


Texts = Annotated[list[Text], _one_or_several(Text), Field(min_length=1)]
ThreadCounts = Annotated[list[Threads], _one_or_several(Threads), Field(min_length=1)]
Values = Annotated[
    list[JsonValue], _one_or_several(str | int | float | bool), Field(min_length=1), AfterValidator(_fit_for_set)
]


class _Strict(Record):
    model_config = ConfigDict(strict=True)


class Exclusion(_Strict):
    """Leaves out the cases that match every key of it."""

    setups: Texts | None = None
    """Globs of setups, as the plan spells them."""
    workloads: Texts | None = None
    """Suites, names or globs."""
    devices: Texts | None = None
    threads: ThreadCounts | None = None
    set: dict[Text, Values] = {}


class Group(_Strict):
    """Every setup, on every device, with every thread count, on every workload."""

    setups: Texts | None = None
    workloads: Texts | None = None
    devices: Texts | None = None
    threads: ThreadCounts | None = None
    set: dict[Text, Values] = {}
    """The values of params and settings. A name counts wherever it is known."""
    data: Text | None = None
    budget: Text | None = None
    """Measuring time for each row."""
    timeout: Text | None = None
    runner: Texts | None = None
    """The labels of the GitHub runner for rows on CPUs."""
    gpu_runner: Texts | None = None
    slurm: dict[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z_-]*$")], Text | int | bool] = {}
    """Long options of sbatch."""


class PlanFile(Group):
    """Its own keys are the defaults of its groups. With no groups, it is one."""

    schema_version: Literal[1] = 1
    threshold: Texts | None = None
    """As --threshold takes them."""
    group: list[Group] = []
    exclude: list[Exclusion] = []


_TABLES: dict[object, type[pydantic.BaseModel]] = {"group": Group, "exclude": Exclusion}


def read_plan(path: Path) -> PlanFile:
    try:
        with path.open("rb") as stream:
            return _parse(stream.read(LARGEST_PLAN_BYTES + 1), is_config=path.suffix.lower() == ".config")
    except OSError as error:
        raise UsageError(f"Cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _parse(content: bytes, is_config: bool) -> PlanFile:
    if len(content) > LARGEST_PLAN_BYTES:
        raise UsageError("It is over 1 MB, the limit for a plan.")
    try:
        text = str(charset_normalizer.from_bytes(content).best() or "") if is_config else content.decode("utf-8-sig")
        keys = _read_dlbench(text) if _is_dlbench(text) else tomllib.loads(text)
        if not keys:
            raise UsageError('It is empty. Start with a line such as setups = ["mxnet"].')
        if isinstance(version := keys.get("schema_version"), int) and version > 1:
            raise UsageError(f"It has format version {version}, and this pinbench reads up to 1. Upgrade pinbench.")
        return PlanFile.model_validate(keys)
    except UnicodeDecodeError:
        raise UsageError("It is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError("It is nested too deeply to be a plan.") from None
    except pydantic.ValidationError as error:
        raise UsageError(_first_mistake(error)) from None
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"It is not TOML: {error}. Text goes in quotes.") from None


def _first_mistake(error: pydantic.ValidationError) -> str:
    mistake = error.errors()[0]
    place = mistake["loc"]
    inside = 2 if place[0] in _TABLES and len(place) > 2 else 0
    table = f"[[{place[0]}]] number {int(place[1]) + 1}: " if inside else ""
    key = ".".join(map(str, place[inside : inside + 1 + (place[inside] in ("set", "slurm"))]))
    if mistake["type"] == "extra_forbidden":
        known = (_TABLES[place[0]] if inside else PlanFile).model_fields
        advice = nearest(key, known)
        listed = "" if advice.startswith("Choose") else f" The keys are {', '.join(known)}."
        return f"{table}There is no key {key!r}. {advice}{listed}"
    if place[0] in _TABLES and not inside:
        return f"{key}: Start each with the line [[{key}]]."
    cause = "It has a character that it may not have" if "pattern" in mistake["type"] else mistake["msg"]
    return f"{table}{key}: {cause}, and it is {repr(mistake['input'])[:80]}."


def _is_dlbench(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(tools|experiments)[ \t]*:", text, re.IGNORECASE | re.MULTILINE))


def _read_dlbench(text: str) -> dict[str, Any]:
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
