"""Reading a plan, in TOML or as a .config of dlbench."""

import tomllib
from collections.abc import Iterable
from pathlib import Path

import pydantic

from pinbench.fleet.dlbench import is_dlbench, read_dlbench
from pinbench.formats.text import decoded
from pinbench.results.plan import Exclusion, Group, PlanFile
from pinbench.system.errors import UsageError, nearest

DEFAULT_PLAN = Path("pinbench.toml")
LARGEST_PLAN_BYTES = 10**6
_TABLES: dict[object, type[pydantic.BaseModel]] = {"group": Group, "exclude": Exclusion}


def read_plan(path: Path) -> PlanFile:
    try:
        with path.open("rb") as stream:
            return parse_plan(stream.read(LARGEST_PLAN_BYTES + 1))
    except OSError as error:
        raise UsageError(f"Cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def parse_plan(content: bytes) -> PlanFile:
    if len(content) > LARGEST_PLAN_BYTES:
        raise UsageError("It is over 1 MB, the limit for a plan.")
    text = decoded(content)
    try:
        keys = read_dlbench(text) if is_dlbench(text) else tomllib.loads(text)
        if not keys:
            raise UsageError('It is empty. Start with a line such as setups = ["mxnet"].')
        if isinstance(version := keys.get("schema_version"), int) and version > 1:
            raise UsageError(f"It has format version {version}, and this pinbench reads up to 1. Upgrade pinbench.")
        return PlanFile.model_validate(keys)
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
        return f"{table}There is no key {key!r}. {_choices(key, known)}"
    if place[0] in _TABLES and not inside:
        return f"{key}: Start each with the line [[{key}]]."
    cause = "It has a character that it may not have" if "pattern" in mistake["type"] else mistake["msg"]
    return f"{table}{key}: {cause}, and it is {repr(mistake['input'])[:80]}."


def _choices(key: str, known: Iterable[str]) -> str:
    advice = nearest(key, known)
    return advice if advice.startswith("Choose") else f"{advice} The keys are {', '.join(known)}."
