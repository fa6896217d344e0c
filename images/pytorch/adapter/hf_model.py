"""A Hugging Face model, through transformers. It imports nothing of this adapter, so that any package can borrow it."""

import os
from typing import Any, Dict, List, Tuple

import torch

from pinbench_worker.arrays.decoding import Decoder
from pinbench_worker.arrays.models import ModelCalls, ModelGeneration, seeded_inputs
from pinbench_worker.arrays.reference import Array, is_on_gpu
from pinbench_worker.protocol import ModelSpec
from pinbench_worker.work import Failure, Unsupported, Work

_inference = getattr(torch, "inference_mode", torch.no_grad)


def prepare(spec: ModelSpec) -> Work:
    model = _load(spec)
    if spec["phase"]:
        decoder = Cached(model, spec["prompt"])
        return ModelGeneration(spec, decoder, decoder.uncached)
    inputs = {name: torch.tensor(values, device=model.device) for name, values in seeded_inputs(spec).items()}
    inputs = {name: each.to(model.dtype) if each.is_floating_point() else each for name, each in inputs.items()}
    return ModelCalls(spec, lambda: _called(model, **inputs), _arrays)


def _load(spec: ModelSpec) -> Any:
    os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    import transformers

    if not transformers.is_torch_available():
        raise Unsupported(
            "transformers {} does not take PyTorch {}. --with chooses another".format(
                transformers.__version__, torch.__version__
            )
        )
    try:
        model, missing = _read(_class_of(transformers, spec["path"]), transformers.__version__, spec)
        if missing and not spec["phase"]:  # an encoder whose config names a head that was not saved
            model, missing = _read(transformers.AutoModel, transformers.__version__, spec)
    except ImportError as error:
        cause = " ".join(str(error).split())[:120]
        raise Unsupported("{}... Add what it needs with --with conda:NAME".format(cause)) from None
    if missing and all(name.startswith("pooler.") for name in missing):
        model.pooler = None
    elif missing:
        raise Failure(
            "transformers found no weights for {} in the file, and would make them up.".format(", ".join(missing[:3]))
        )
    return model.eval().to("cuda" if is_on_gpu(spec) else "cpu")


def _class_of(transformers: Any, path: str) -> Any:
    """With the head that it was saved with."""
    try:
        config = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)
    except (ValueError, KeyError) as error:
        raise Unsupported(
            "transformers {} does not know this model, and code that comes with one is never run: {}".format(
                transformers.__version__, str(error).strip().splitlines()[0][:200]
            )
        ) from None
    if not config.architectures:
        return (
            transformers.AutoModelForImageClassification
            if config.model_type == "timm_wrapper"
            else transformers.AutoModel
        )
    found = getattr(transformers, config.architectures[0], None)
    if not (isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)):
        raise Unsupported("transformers {} has no {}".format(transformers.__version__, config.architectures[0]))
    return found


def _read(model_class: Any, version: str, spec: ModelSpec) -> Tuple[Any, List[str]]:
    """With the names of the weights that the file lacks."""
    # Left open, the number type would be the file's from transformers 5 on, and float32 before.
    dtype, is_recent = getattr(torch, spec["dtype"]), tuple(map(int, version.split(".")[:2])) >= (4, 56)
    model, loading = model_class.from_pretrained(
        spec["path"],
        trust_remote_code=False,
        output_loading_info=True,
        **{"dtype" if is_recent else "torch_dtype": dtype},
    )
    if model.dtype != dtype:
        raise Unsupported("transformers {} loads this model only as {}".format(version, model.dtype))
    names: Dict[int, List[str]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad:
            names.setdefault(id(tensor), []).append(name)
    # A tied weight is saved under one of its names.
    return model, [each[0] for each in names.values() if set(each) <= set(loading["missing_keys"])]


def _called(model: Any, **inputs: Any) -> Any:
    with _inference():
        result = model(**inputs, return_dict=True)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result


def _arrays(result: Any) -> List[Array]:
    return [each.float().cpu().numpy() for each in result.values() if torch.is_tensor(each)]


class Cached(Decoder):
    """For an encoder-decoder, the prompt is the encoder's, and its prefill ends with the decoder's first step."""

    def __init__(self, model: Any, prompt: int) -> None:
        self._model, self._prompt = model, prompt
        self._kept: Dict[str, Any] = {}
        self._start = model.config.decoder_start_token_id if model.config.is_encoder_decoder else None

    def placed(self, tokens: Array, position: int) -> Any:
        ids = torch.tensor(tokens, device=self._model.device)
        if self._start is None:
            return position, {"input_ids": ids}
        first = torch.full_like(ids[:, :1], self._start)
        return position, {"decoder_input_ids": ids} if position else {"input_ids": ids, "decoder_input_ids": first}

    def read(self, placed: Any) -> int:
        position, inputs = placed
        if position:
            if any(each is None for each in self._kept.values()):
                raise Failure("The model returned no key-value cache, so decoding cannot be timed.")
        else:
            self._kept = {}
        result = _called(self._model, use_cache=True, **inputs, **self._kept)
        # A copy, so that a prompt's other logits are freed in its own time.
        self._logits = result.logits[:, -1] if position else result.logits[:, -1].clone()
        name = "cache" if "cache" in result else "past_key_values"  # transformers 5 renamed it
        self._kept = {name: result.get(name)}
        if self._start is not None:
            self._kept["encoder_outputs"] = (result.encoder_last_hidden_state,)
        return len(self._logits)

    def logits(self) -> Array:
        return self._logits.float().cpu().numpy()

    def uncached(self, tokens: Array) -> Array:
        inputs = self.placed(tokens, 0)[1]
        if self._start is not None:
            ids, first = inputs["input_ids"], inputs["decoder_input_ids"]
            inputs = {
                "input_ids": ids[:, : self._prompt],
                "decoder_input_ids": torch.cat([first, ids[:, self._prompt :]], 1),
            }
        return _called(self._model, use_cache=False, **inputs).logits[:, -1].float().cpu().numpy()
