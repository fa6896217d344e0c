"""Finding JSON in a file or a paste, and telling which program wrote it."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from pinbench.importers import harnesses
from pinbench.importers.asv_results import read_asv
from pinbench.importers.llama_bench import read_llama_json
from pinbench.importers.sheet import Sheet
from pinbench.importers.text import read_text
from pinbench.system.errors import UsageError

_Document = dict[str, Any]
# The first that has one of its keys in a document wrote it.
_KEYS = {
    "llama-bench": {"avg_ns", "samples_ns", "model_type"},
    "asv": {"commit_hash", "result_columns"},
    "pytest-benchmark": {"machine_info"},
    "Google Benchmark": {"context"},
    "pyperf": {"benchmarks"},
    "hyperfine": {"results"},
}
_READERS: dict[str, Callable[[_Document], Sheet]] = {
    "asv": read_asv,
    "pytest-benchmark": harnesses.read_pytest_benchmark,
    "Google Benchmark": harnesses.read_google_benchmark,
    "pyperf": harnesses.read_pyperf,
    "hyperfine": harnesses.read_hyperfine,
}
# Every result has one of these. A line of JSON that some log holds has none.
_MARKS = ("benchmarks", "results", "machine_info", "commit_hash", "build_commit", "avg_ns", "num_cpus")
_MARK = re.compile(rf'"({"|".join(_MARKS)})"')
_START = re.compile(r'\{\s*"')
_MOST_VALUES, _MOST_FRAGMENTS = 2_000_000, 100
PROGRAMS = ", ".join(sorted(_KEYS, key=str.lower))


def may_hold_json(content: bytes) -> bool:
    """Without decoding it, which a long log is spared. In UTF-16, all but the last byte fit either byte order."""
    return any(f'"{mark}"'.encode(code)[:-1] in content for mark in _MARKS for code in ("utf-8", "utf-16-le"))


def json_text(content: bytes) -> str:
    if content.count(b",") > _MOST_VALUES:
        raise UsageError(f"It has over {_MOST_VALUES:,} values, the limit for JSON. Split it.")
    return read_text(content)


def read_json(text: str) -> Sheet | None:
    try:
        found = [(program, each) for each in _objects(text) if (program := _program(each))]
        return _read([program for program, _ in found], [each for _, each in found]) if found else None
    except RecursionError:
        raise UsageError("It is nested too deeply to be a benchmark's result.") from None


def _objects(text: str) -> Iterator[_Document]:
    """The outermost ones, so llama-bench's list reads like its lines, even with a log between its tests."""
    position, fragments = 0, 0
    while start := _START.search(text, position):
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            position, fragments = max(error.pos, start.end()), fragments + 1
            if _MARK.search(text, start.start(), position) or fragments > _MOST_FRAGMENTS:
                raise UsageError(
                    f"It is not JSON, or is cut short: {error}. Give the file as the program wrote it."
                ) from None
        except ValueError:
            raise UsageError("It holds a number with thousands of digits. Export it again.") from None
        else:
            yield document


def _program(document: _Document) -> str | None:
    is_marked = any(mark in document for mark in _MARKS)
    return next((program for program, keys in _KEYS.items() if is_marked and not keys.isdisjoint(document)), None)


def _read(programs: list[str], documents: list[_Document]) -> Sheet:
    program = programs[0]
    if len(documents) > 1 and set(programs) != {"llama-bench"}:
        names = " and ".join(dict.fromkeys(programs))
        raise UsageError(f"It holds {len(documents)} results, of {names}. Import each on its own.")
    try:
        sheet = _READERS[program](documents[0]) if program in _READERS else read_llama_json(documents)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise UsageError(
            f"It is JSON, and no result of {program}: {'.'.join(map(str, first['loc']))}: {cause}. "
            f"Give a file as one of these wrote it: {PROGRAMS}."
        ) from None
    if not sheet.entries:
        raise UsageError(f"It is a result of {program} with no benchmark in it. Check that any ran.")
    causes = [entry.problem[1] if entry.problem else "" for entry in sheet.entries]
    if all(cause.startswith(harnesses.IS_ZERO) for cause in causes):
        raise UsageError(causes[0])
    return sheet
