"""The model that -w names, or that a result was measured on."""

import contextlib
import itertools
import os
from pathlib import Path

from pinbench.results.run import ModelDefinition
from pinbench.system.errors import UsageError
from pinbench.workloads import Workload
from pinbench.workloads.models import Model
from pinbench.workloads.models.gguf_file import GgufFile
from pinbench.workloads.models.hugging_face import PREFIX, HuggingFaceModel
from pinbench.workloads.models.onnx_file import OnnxFile
from pinbench.workloads.user import MOST_FILES, UnderTest, is_tooling, walk
from pinbench.workloads.user.code_files import Lister
from pinbench.workloads.user.snapshot import DataFiles

_READERS: dict[str, type[OnnxFile | GgufFile]] = {".onnx": OnnxFile, ".gguf": GgufFile}
MODEL_SUFFIXES = tuple(_READERS)


def named_model(typed: str) -> Model | None:
    return HuggingFaceModel(typed[len(PREFIX) :].strip()) if typed.lower().startswith(PREFIX) else None


def model_in(path: Path) -> Model | None:
    if path.is_dir():
        is_model = (path / "config.json").is_file() and any(path.glob("model*.safetensors"))
        return HuggingFaceModel(os.path.abspath(path)) if is_model else None
    reader = _READERS.get(path.suffix.lower())
    return reader(path) if reader else None


class StoredModel:
    """A result holds only its hashes. One of Hugging Face's is downloaded once the user has agreed."""

    def __init__(self, name: str, definition: ModelDefinition, data: DataFiles | None) -> None:
        self._name, self._definition = name, definition
        self._model = None if definition.revision else self._nearby(data)

    @property
    def originals(self) -> list[Path]:
        return list(self._model.files.values()) if self._model else []

    def workloads(self, project: UnderTest, list_cases: Lister) -> list[Workload]:
        model = self._model or HuggingFaceModel(f"{self._name.removeprefix(PREFIX)}@{self._definition.revision}")
        model.name = self._name
        return [*model.workloads(project)]

    def _nearby(self, data: DataFiles | None) -> Model:
        entry, is_folder = next(iter(self._definition.files), ""), self._name.startswith(PREFIX)
        top = data.path if data else Path.cwd()
        files = itertools.islice(walk(top, lambda path: not is_tooling(path)), 5 * MOST_FILES)
        for file in [top] if top.is_file() else (file for file in files if file.name == entry):
            with contextlib.suppress(UsageError):  # another model, which pinbench cannot run
                model = model_in(file.parent if is_folder else file)
                if model and sorted(model.hashes.values()) == sorted(self._definition.files.values()):
                    return model
        raise UsageError(
            f"The result holds only the SHA-256 of the model {self._name!r}, and no such file is here. "
            "Put it in the current folder or below, or give it with --data."
        )
