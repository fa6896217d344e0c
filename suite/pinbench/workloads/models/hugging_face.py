"""A model of Hugging Face's, by name or in a folder. Only its config and its safetensors reach a worker."""

import json
import re
from pathlib import Path
from typing import Any

from pinbench.results.run import Params
from pinbench.system import progress
from pinbench.system.errors import TransientBuildError, UsageError
from pinbench.system.privacy import without_credentials
from pinbench.workloads.built_in import number
from pinbench.workloads.models import Engine, Model, given, mapped, token_input
from pinbench.workloads.user import children
from pinbench_worker.protocol import ModelInput

PREFIX = "hf:"
_CONFIG, _WHOLE, _INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_GENERATES = re.compile(r"(ForCausalLM|LMHeadModel|ForConditionalGeneration|MTModel)$")
_OF_OTHER_INPUTS = ("num_mel_bins", "conv_kernel", "vision_config", "audio_config", "encoder", "num_frames")
_OTHER_FORMATS = "For a .onnx or .gguf file, download it and give its path."
# transformers would fetch and load the kernel that such a value names.
_NAMES_A_KERNEL = re.compile(r'"\w*implementation\w*": (\{[^}]*)?"[^"]*/')
_LARGEST_JSON_BYTES = 10**8
_IMAGE_SIDE = 224


class HuggingFaceModel(Model):
    engine = Engine(
        "hf_model",
        "Hugging Face models",
        "pytorch",
        ("transformers", "safetensors"),
        "torch",
        ("pytorch", "libblas * *mkl"),
    )

    def __init__(self, typed: str) -> None:
        """A folder, NAME, or NAME@REVISION."""
        folder = Path(typed).expanduser()
        if typed and folder.is_dir():
            self.name = PREFIX + folder.resolve().name
        elif not typed or typed.startswith((".", "/", "~")):
            raise UsageError(f"There is no folder {typed!r}. Write {PREFIX}FOLDER, or {PREFIX}OWNER/NAME.")
        else:
            name, _, revision = typed.partition("@")
            folder = _downloaded(name, revision or None)
            self.name, self.revision = PREFIX + name, folder.name
        self.files = {name: folder / name for name in (_CONFIG, *_weights(self.name, folder))}
        self._config = config = _json(folder / _CONFIG)
        architecture = str((config.get("architectures") or [config.get("model_type") or config.get("architecture")])[0])
        if _NAMES_A_KERNEL.search(json.dumps(config)):
            raise UsageError(
                f"{self.name}'s config names code to load, which is never run. Remove its *_implementation."
            )
        self._vocabulary = self._count("vocab_size")
        self._channels = self._count("num_channels") or 3 * ("pretrained_cfg" in config)
        generates = bool(_GENERATES.search(architecture))
        is_other = any(key in config for key in _OF_OTHER_INPUTS) or (
            config.get("is_encoder_decoder") and not generates
        )
        if is_other or bool(self._vocabulary) == bool(self._channels):
            raise UsageError(
                f"{self.name} ({architecture}) is no text encoder, image model or text generator, and pinbench makes "
                "inputs only for those. Run it from a bench_* function."
            )
        if self._vocabulary:
            self.longest = self._count("max_position_embeddings") or self._count("n_positions") or None
            own, task = self._token_defaults(generates), "Text generation" if generates else "A text encoder"
        else:
            own, task = (
                dict(zip(("height", "width"), ([side] for side in self._image_size()), strict=True)),
                "An image model",
            )
        self.defaults = {"batch": [1], **own, "dtype": ["float32"]}
        self.description = f"{task}: {architecture}"

    def inputs(self, params: Params) -> list[ModelInput]:
        if self._vocabulary:
            return [token_input(params, self._vocabulary)]
        shape = [number(params, "batch"), self._channels, number(params, "height"), number(params, "width")]
        return [given("pixel_values", "float32", shape, -1, 1)]

    def _count(self, key: str) -> int:
        value = self._config.get(key)
        return value if type(value) is int and value > 0 else 0

    def _image_size(self) -> list[int]:
        size = self._config.get("image_size") or self._config.get("pretrained_cfg", {}).get("input_size") or _IMAGE_SIDE
        return [size] * 2 if isinstance(size, int) else list(size[-2:])


def _downloaded(name: str, revision: str | None) -> Path:
    """Into Hugging Face's own cache, with the user's token and mirror. The folder is named after the revision."""
    import huggingface_hub  # slow to load
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    progress.status(f"Getting {name} from Hugging Face")
    disable_progress_bars()
    patterns = [_CONFIG, _WHOLE, _INDEX, "model-*.safetensors"]
    try:
        return Path(huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns))
    except errors.RevisionNotFoundError:
        raise UsageError(f"{name} has no revision {revision!r}. Leave out @{revision} for its newest.") from None
    except errors.GatedRepoError:
        raise UsageError(f"{name} is gated. Accept its terms on Hugging Face, and set HF_TOKEN.") from None
    except Exception as error:  # those of its HTTP library share no base class with its own
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(error, errors.HFValidationError) or getattr(response, "status_code", None) in (401, 403, 404):
            raise UsageError(
                f"Hugging Face has no model {name!r}{f' at {revision!r}' * bool(revision)} that you may read, and "
                f"there is no such folder here. A name is OWNER/NAME, as in {PREFIX}distilbert/distilgpt2. "
                f"A private one needs HF_TOKEN.{_known_models()}"
            ) from None
        raise TransientBuildError(
            f"Could not download {name}: {without_credentials(str(error))}\nCheck the network. HF_ENDPOINT chooses a "
            f"mirror, and {PREFIX}FOLDER takes a model that you have."
        ) from None


def _known_models() -> str:
    from huggingface_hub import constants

    folders = sorted(Path(constants.HF_HUB_CACHE).glob("models--*/snapshots"))[:10]
    names = [each.parent.name.removeprefix("models--").replace("--", "/") for each in folders]
    return f" This machine has {', '.join(names)}." * bool(names)


def _weights(name: str, folder: Path) -> list[str]:
    if not (folder / _CONFIG).is_file():
        found = ", ".join(path.name for path in children(folder)[:10])
        raise UsageError(f"{name} has no {_CONFIG}{f', but {found}' * bool(found)}. {_OTHER_FORMATS}")
    if (folder / _WHOLE).exists():
        shards, index = [_WHOLE], []
    elif (folder / _INDEX).exists():
        shards, index = sorted(set(map(str, _json(folder / _INDEX).get("weight_map", {}).values()))), [_INDEX]
    else:
        shards = index = []
    if not shards or not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in shards):
        raise UsageError(
            f"{name} has no weights as safetensors. A pickle such as pytorch_model.bin can run code, so it is never "
            f"loaded. If you trust it, save it again with save_pretrained, and give {PREFIX}FOLDER. {_OTHER_FORMATS}"
        )
    for shard in shards:
        _check_whole(folder / shard)
    return [*index, *shards]


def _check_whole(path: Path) -> None:
    with mapped(path, "safetensors") as content:
        start = 8 + int.from_bytes(content[:8], "little")
        if start > _LARGEST_JSON_BYTES:
            raise ValueError
        if start > len(content):
            raise EOFError(start)
        ends = (each["data_offsets"][1] for key, each in json.loads(content[8:start]).items() if key != "__metadata__")
        if (needed := start + max(ends)) > len(content):
            raise EOFError(needed)


def _json(path: Path) -> dict[str, Any]:
    with mapped(path, "JSON") as content:
        return dict(json.loads(content[:_LARGEST_JSON_BYTES]))
