"""A model as the workload: its files, the inputs that it is given, and the framework that runs it."""

import abc
import contextlib
import functools
import mmap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from pinbench.request.values import Grid
from pinbench.results.run import ModelDefinition, Params
from pinbench.system import progress
from pinbench.system.errors import UsageError
from pinbench.system.files import file_hash, share_with_all, value_hash
from pinbench.workloads import WrongOutputError
from pinbench.workloads.built_in import GENERATING, NEW_TOKENS, BuiltIn, number
from pinbench.workloads.user import Export, UnderTest
from pinbench_worker.protocol import ModelInput, ModelSpec, Placement

DEFAULT_TOKENS = 128
_LONGEST_AXIS = 2**20
# Of the logits' spread, between decoding from the cache and reading all at once.
_CACHE_TOLERANCES = {"float32": 0.005, "float16": 0.05, "bfloat16": 0.2, "quantised": 0.2}


@dataclass(frozen=True)
class Engine:
    kind: Literal["onnx_model", "gguf_model", "hf_model"]
    noun: str
    target: str
    """Whose adapter runs it for a package that is no framework."""
    requirements: tuple[str, ...] = ()
    wheel: str | None = None
    conda: tuple[str, ...] = ()
    """Those two install the framework beside such a package. On a CPU the second is taken, if it has any."""


class Model(abc.ABC):
    """Its constructor refuses a file that is damaged, and runs nothing."""

    engine: Engine
    name: str
    description: str
    files: dict[str, Path]
    """All that a worker gets of it, by their names in its folder."""
    entry = ""
    """The one that is loaded, unless that is the folder."""
    revision: str | None = None
    defaults: Grid
    precision = "float32"
    longest: int | None = None
    """How many tokens it has positions for."""

    @abc.abstractmethod
    def inputs(self, params: Params) -> list[ModelInput]: ...

    def batch(self, params: Params) -> int | None:
        return number(params, "batch") if "batch" in params else 1

    @functools.cached_property
    def hashes(self) -> dict[str, str]:
        progress.status(f"Hashing {self.name}")
        return {name: file_hash(path) for name, path in self.files.items()}

    def workloads(self, project: UnderTest) -> list["ModelWorkload"]:
        return [ModelWorkload(self, project.modules)]

    def _token_defaults(self, generates: bool) -> Grid:
        room = (self.longest or _LONGEST_AXIS) - NEW_TOKENS * generates
        phases: Grid = {"phase": list(GENERATING)} if generates else {}
        return {"tokens": [max(1, min(DEFAULT_TOKENS, room))], **phases}


def given(name: str, dtype: str, shape: list[int], low: int, high: int) -> ModelInput:
    return {"name": name, "dtype": dtype, "shape": shape, "low": low, "high": high, "counts": False}


def token_input(params: Params, vocabulary: int) -> ModelInput:
    """From the middle of the vocabulary, since the special tokens are at its ends."""
    shape = [
        number(params, "batch") if "batch" in params else 1,
        number(params, "tokens") + NEW_TOKENS * ("phase" in params),
    ]
    return given("input_ids", "int64", shape, vocabulary // 10, vocabulary // 2 + 1)


@contextlib.contextmanager
def mapped(path: Path, format_name: str) -> Iterator[mmap.mmap]:
    """The block raises EOFError where the file ends too soon, and ValueError where it is of another format."""
    try:
        with path.open("rb") as file:
            if not (start := file.read(64)):
                raise EOFError
            if start.startswith(b"version https://git-lfs"):
                raise UsageError(f"{path} is only Git LFS's pointer to a model. `git lfs pull` brings the model.")
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                yield content
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except EOFError as error:
        needed = f", of at least {error.args[0]:,}" if error.args else ""
        raise UsageError(
            f"{path} is cut short: it has {path.stat().st_size:,} bytes{needed}. Download or export it again."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(
            f"{path} is no {format_name} file: it starts with {start[:16]!r}. Check what was saved."
        ) from None


class ModelWorkload(BuiltIn):
    phases = GENERATING
    is_defined_here = False

    def __init__(self, model: Model, modules: Collection[str]) -> None:
        """`modules` are those under test."""
        super().__init__(model.name, model.defaults, {})
        self._model, self._modules = model, sorted(set(modules) - {"", "python"})
        self.engine, self.kind = model.engine, model.engine.kind

    @functools.cached_property
    def identity(self) -> str:
        """A file's own name is no part of it."""
        model = self._model
        return value_hash([self.kind, model.revision, sorted(model.hashes.values()), NEW_TOKENS])

    @property
    def definition(self) -> ModelDefinition:
        model = self._model
        return ModelDefinition(
            kind="model",
            identity=self.identity,
            description=model.description,
            revision=model.revision,
            files=model.hashes,
        )

    @property
    def originals(self) -> Collection[Path]:
        return self._model.files.values()

    def why_no_adapter(self, target: str) -> str:
        return f"This build runs no {self.engine.noun}. The setup {self.engine.target} does."

    def chosen_values(self, name: str, values: list[JsonValue]) -> list[JsonValue]:
        values, longest = super().chosen_values(name, values), self._model.longest
        room = (longest or 0) - NEW_TOKENS * ("phase" in self.defaults)
        if name == "tokens" and longest and any(isinstance(each, int) and each > room for each in values):
            raise UsageError(f"{self.name} has {longest:,} positions. Set tokens to {room:,} or fewer.")
        return values

    def _rule(self, name: str) -> tuple[str, Callable[[Any], bool]]:
        least = 0 if self.defaults[name] == [0] else 1
        return (
            f"whole numbers from {least} to {_LONGEST_AXIS}",
            lambda x: type(x) is int and least <= x <= _LONGEST_AXIS,
        )

    def mounts(self, params: Params) -> dict[str, Path]:
        return {f"{self._folder}/{name}": path.resolve() for name, path in self._model.files.items()}

    def write_files(self, folder: Path, export: Export | None) -> None:
        for name in self._model.files:
            (folder / self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        share_with_all(folder / self._folder)

    def spec(self, params: Params, placement: Placement) -> ModelSpec:
        model = self._model
        generates = "phase" in params
        return {
            "kind": self.engine.kind,
            "path": f"{self._folder}/{model.entry}",
            "inputs": model.inputs(params),
            "batch": model.batch(params),
            "phase": str(params["phase"]) if generates else None,
            "prompt": number(params, "tokens") if generates else 0,
            "dtype": self._precision(params),
            "modules": self._modules,
            **placement,
        }

    def expected_items(self, params: Params) -> int:
        tokens = {"prefill": params.get("tokens"), "decode": NEW_TOKENS}.get(str(params.get("phase")), 1)
        return (self._model.batch(params) or 0) * int(str(tokens))

    def memory_bytes(self, params: Params) -> float:
        """llama.cpp maps its file, and holds no copy."""
        return 0 if self.kind == "gguf_model" else sum(path.stat().st_size for path in self._model.files.values())

    def output_error(self, params: Params, outputs: Any) -> float | None:
        error, allowed = outputs.get("cache"), _CACHE_TOLERANCES[self._precision(params)]
        if error is not None and not error <= allowed:
            raise WrongOutputError(
                f"Wrong output: decoding from the cache is off by {error:.2g} of the logits' spread from reading the "
                f"same tokens at once, where {allowed:g} is allowed. Its time is not reported. Try another release."
            )
        return None if error is None else float(error)

    def _precision(self, params: Params) -> str:
        return str(params["dtype"]) if "dtype" in self.defaults else self._model.precision

    @property
    def _folder(self) -> str:
        return f"model-{value_hash([self.name, self.identity])}"
