"""Reading and writing documents. Both check them against their schema."""

import contextlib
import functools
import json
import os
import re
import textwrap
from pathlib import Path

import jsonschema
import pydantic
import pydantic_core

from pinbench.results.run import SCHEMA_VERSION
from pinbench.results.schema import MODELS, Document
from pinbench.system.errors import InvalidDocumentError, UsageError
from pinbench.system.files import write_atomically
from pinbench.system.paths import SCHEMAS

LARGEST_BYTES = 100 * 1024 * 1024
_START = re.compile(rb'{\s*"kind": "[\w-]+",\s*"schema_version"')
_NUMBER_LIST = re.compile(r"\[\n[-+\de.,\s]+\]")


def to_json(document: Document) -> str:
    """Indented, but with each list of samples on one line."""
    return _NUMBER_LIST.sub(lambda match: "".join(match[0].split()), document.model_dump_json(indent=1)) + "\n"


def save(document: Document, *paths: Path, is_draft: bool = False) -> None:
    """A draft is saved after every process, and checking it would take most of that time."""
    text = to_json(document)
    if not is_draft:
        _validator(document.kind).validate(json.loads(text))
    # One disk may be full while another has room.
    with contextlib.ExitStack() as each:
        for path in reversed(paths):
            each.callback(write_atomically, path, text)


def is_document(path: Path) -> bool:
    """Whether pinbench wrote this file, going by how it starts."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_START.match(stream.read(80)))


def check_writable(path: Path) -> None:
    """Before the work is done, not after."""
    nearest_existing = next(place for place in (path.absolute(), *path.absolute().parents) if os.path.exists(place))
    if path.exists():
        if not path.is_file():
            raise UsageError(f"Cannot write the result to {path}, which is not a plain file. Give -o a file's name.")
        nearest_existing = path.resolve().parent
    if not (nearest_existing.is_dir() and os.access(nearest_existing, os.W_OK | os.X_OK)):
        raise UsageError(f"Cannot write {path}: {nearest_existing} is not a writable folder. Choose another with -o.")


def load(path: Path) -> Document:
    data = _read_json(path)
    kind = data.get("kind") if isinstance(data, dict) else None
    if not isinstance(data, dict) or not isinstance(kind, str):
        raise InvalidDocumentError(f'{path} is not a pinbench result: it has no "kind".')
    version = data.get("schema_version")
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InvalidDocumentError(
            f"{path} has format version {version}, and this pinbench reads up to {SCHEMA_VERSION}. Upgrade pinbench."
        )
    if kind not in MODELS:
        raise InvalidDocumentError(f"{path} has the kind {kind!r}; pinbench reads {', '.join(MODELS)}.")
    # Strictly, the model accepts no more than its schema, and it is fifty times faster.
    with contextlib.suppress(ValueError):
        return MODELS[kind].model_validate_json(pydantic_core.to_json(data), strict=True)
    error = jsonschema.exceptions.best_match(_validator(kind).iter_errors(data))
    if error:
        raise InvalidDocumentError(f"{path} is invalid at {error.json_path}: {textwrap.shorten(error.message, 200)}")
    try:
        return MODELS[kind].model_validate(data)
    except pydantic.ValidationError as problems:
        first = problems.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        raise InvalidDocumentError(f"{path} is invalid at ${place}: {first['msg']}") from None


def _read_json(path: Path) -> object:
    try:
        with path.open("rb") as stream:
            content = stream.read(LARGEST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the path of a result file.") from None
    if len(content) > LARGEST_BYTES:
        raise InvalidDocumentError(f"{path} is over {LARGEST_BYTES >> 20} MB, the limit for a result.")
    try:
        return json.loads(content)
    except RecursionError:
        raise InvalidDocumentError(f"{path} is nested too deeply to be a result.") from None
    except ValueError as error:
        raise InvalidDocumentError(f"{path} is not JSON, or is cut short: {error}") from None


@functools.cache
def _validator(kind: str) -> jsonschema.Draft202012Validator:
    return jsonschema.Draft202012Validator(json.loads((SCHEMAS / f"{kind}.schema.json").read_bytes()))
