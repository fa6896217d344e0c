"""Reading and writing documents. Both check them."""

import contextlib
import itertools
import json
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pydantic
import pydantic_core

from pinbench.results.bisection import Bisection
from pinbench.results.comparison import Comparison, Explanation
from pinbench.results.run import SCHEMA_VERSION, Run, Runs
from pinbench.system import SCHEMAS
from pinbench.system.errors import InvalidDocumentError, UsageError
from pinbench.system.files import write_atomically

Document = Run | Runs | Comparison | Bisection | Explanation
MODELS: dict[str, type[Document]] = {
    "run": Run,
    "runs": Runs,
    "comparison": Comparison,
    "bisection": Bisection,
    "explanation": Explanation,
}

_HEAD_BYTES, _LARGE_BYTES = 64 * 1024, 1024 * 1024
_MOST_ERRORS = 1000
_LARGE_FIELDS = {"a", "b", "runs", "cases"}
_START = re.compile(rb'{\s*"kind": "[\w-]+",\s*"schema_version"')
_NUMBER_LIST = re.compile(r"\[\n[-+\de.,\s]+\]")


def to_json(document: Document) -> str:
    """Indented, but with each list of samples on one line."""
    return "".join(_pieces(document)) + "\n"


def save(document: Document, *paths: Path, is_draft: bool = False) -> None:
    """A draft is saved after every process, and checking it would take most of that time."""
    if not is_draft:
        _check_sound(document)
    # One disk may be full while another has room.
    with contextlib.ExitStack() as each:
        for path in reversed(paths):
            each.callback(write_atomically, path, itertools.chain(_pieces(document), "\n"))


def _pieces(value: pydantic.BaseModel | list[Any], margin: str = "\n") -> Iterator[str]:
    """Case by case, since the whole text of a large suite would take more memory than its figures."""

    def indented(text: str) -> str:
        return _NUMBER_LIST.sub(lambda match: "".join(match[0].split()), text).replace("\n", margin)

    if isinstance(value, list):
        for at, item in enumerate(value):
            yield f"{',' if at else '['}{margin} "
            yield from _pieces(item, f"{margin} ")
        yield f"{margin}]"
    elif isinstance(value, Document):
        for at, name in enumerate(type(value).model_fields):
            yield "," if at else "{"
            if name in _LARGE_FIELDS and getattr(value, name):
                yield f'{margin} "{name}": '
                yield from _pieces(getattr(value, name), f"{margin} ")
            else:
                yield indented(value.model_dump_json(indent=1, include={name})[1:-2])
        yield f"{margin}}}"
    else:
        yield indented(value.model_dump_json(indent=1))


def _check_sound(document: Document) -> None:
    """The checks of `load`, so that whatever is written can be opened."""
    try:
        _check_in_parts(document)
    except pydantic.ValidationError:
        text = to_json(document)
        if error := _schema_error(json.loads(text)):
            raise error from None
        MODELS[document.kind].model_validate_json(text)


def _check_in_parts(value: pydantic.BaseModel) -> None:
    """A document's fields are checked as JSON with one item of each large list, and against each other as they are."""
    for field in _large_fields(value).values():
        for part in field if isinstance(field, list) else [field]:
            _check_in_parts(part)
    if isinstance(value, Document):
        type(value).model_validate(dict(value))
    type(value).model_validate_json(_shortened(value).model_dump_json(), strict=True)


def _shortened(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_shortened, value[:1]))
    return value.model_copy(update={name: _shortened(field) for name, field in _large_fields(value).items()})


def _large_fields(value: pydantic.BaseModel) -> dict[str, Any]:
    return {name: field for name, field in value if name in _LARGE_FIELDS} if isinstance(value, Document) else {}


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
    """A result of any size. Other files are refused on how they start."""
    try:
        with path.open("rb") as stream:
            content = _read(stream, path)
        is_large, data = len(content) > _LARGE_BYTES, _parsed(content, path)
        del content
        return _checked(data, path, is_large)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the path of a result file.") from None
    except MemoryError:
        raise UsageError(f"{path} does not fit in the memory that is free. Open it on a larger machine.") from None


def _read(stream: BinaryIO, path: Path) -> bytearray:
    content = bytearray(stream.read(_HEAD_BYTES))
    encoding = json.detect_encoding(content)
    while block := stream.read(_HEAD_BYTES):
        if len(content) == _HEAD_BYTES:
            _check_head(content.decode(encoding, errors="ignore"), path)
        if b"\0" * 4 in block:
            raise InvalidDocumentError(f"{path} is not JSON: it holds binary data.")
        content += block
    return content


def _check_head(text: str, path: Path) -> None:
    try:
        head = pydantic_core.from_json(text, allow_partial=True)
    except ValueError as error:
        cause = "is nested too deeply to be a result" if "recursion" in str(error) else f"is not JSON: {error}"
        raise InvalidDocumentError(f"{path} {cause}.") from None
    # A tool that sorts keys puts the kind further down.
    fields = {name for model in MODELS.values() for name in model.model_fields}
    if not (isinstance(head, dict) and head and ("kind" in head or head.keys() <= fields)):
        raise InvalidDocumentError(f'{path} is not a pinbench result: it starts with no "kind".')
    if "kind" in head:
        try:
            MODELS[_kind(head, path)].model_validate(head)
        except pydantic.ValidationError as problems:
            # Cutting a sound document short breaks only the few records that the cut goes through.
            if problems.error_count() > _MOST_ERRORS:
                raise _invalid(problems, path) from None


def _parsed(content: bytearray, path: Path) -> object:
    try:
        return json.loads(content)
    except RecursionError:
        raise InvalidDocumentError(f"{path} is nested too deeply to be a result.") from None
    except ValueError as error:
        raise InvalidDocumentError(f"{path} is not JSON, or is cut short: {error}") from None


def _kind(data: object, path: Path) -> str:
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
    return kind


def _checked(data: Any, path: Path, is_large: bool) -> Document:
    kind = _kind(data, path)
    # Strictly, the model accepts no more than its schema, and it is fifty times faster.
    with contextlib.suppress(ValueError):
        return MODELS[kind].model_validate_json(pydantic_core.to_json(data), strict=True)
    try:
        document = MODELS[kind].model_validate(data)
    except pydantic.ValidationError as problems:
        if not is_large:  # the schema words an error better, but would take minutes to find it
            _check_schema(data, path)
        raise _invalid(problems, path) from None
    _check_schema(data, path)
    return document


def _check_schema(data: Any, path: Path) -> None:
    if error := _schema_error(data):
        raise InvalidDocumentError(f"{path} is invalid at {error.json_path}: {textwrap.shorten(error.message, 200)}")


def _invalid(problems: pydantic.ValidationError, path: Path) -> InvalidDocumentError:
    first = problems.errors(include_url=False, include_input=False)[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    return InvalidDocumentError(f"{path} is invalid at ${place}: {first['msg']}")


def _schema_error(data: Any) -> Any:
    import jsonschema  # slow to import, and a sound document needs none of it

    validator = jsonschema.Draft202012Validator(json.loads((SCHEMAS / f"{data['kind']}.schema.json").read_bytes()))
    return jsonschema.exceptions.best_match(itertools.islice(validator.iter_errors(data), _MOST_ERRORS))
