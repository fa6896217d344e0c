"""A Hugging Face model, through transformers. It imports nothing of this adapter, so that any package can borrow it."""

import os
from typing import Any, List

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

    version, dtype = transformers.__version__, getattr(torch, spec["dtype"])
    if not transformers.is_torch_available():
        raise Unsupported(
            "transformers {} does not take PyTorch {}. --with chooses another".format(version, torch.__version__)
        )
    try:
        config = transformers.AutoConfig.from_pretrained(spec["path"], trust_remote_code=False)
    except (ValueError, KeyError) as error:
        raise Unsupported(
            "transformers {} does not know this model, and code that comes with one is never run: {}".format(
                version, str(error).strip().splitlines()[0][:200]
            )
        ) from None
    # Left open, the number type would be the file's from transformers 5 on, and float32 before.
    is_recent = tuple(map(int, version.split(".")[:2])) >= (4, 56)
    torch.manual_seed(0)  # for weights that the file lacks
    try:
        model = _class_of(transformers, config).from_pretrained(
            spec["path"], trust_remote_code=False, **{"dtype" if is_recent else "torch_dtype": dtype}
        )
    except ImportError as error:
        cause = " ".join(str(error).split())[:150]
        raise Unsupported("{} Add what it needs with --with conda:NAME".format(cause)) from None
    if model.dtype != dtype:
        raise Unsupported("transformers {} loads this model only as {}".format(version, model.dtype))
    return model.eval().to("cuda" if is_on_gpu(spec) else "cpu")


def _class_of(transformers: Any, config: Any) -> Any:
    """With the head that it was saved with. Another head on one side would be other work."""
    if not config.architectures:
        return transformers.AutoModel
    found = getattr(transformers, config.architectures[0], None)
    if not isinstance(found, type) or not hasattr(found, "from_pretrained") or "Auto" in config.architectures[0][:4]:
        raise Unsupported("transformers {} has no {}".format(transformers.__version__, config.architectures[0]))
    return found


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
        self._start = model.config.decoder_start_token_id if model.config.is_encoder_decoder else None

    def placed(self, tokens: Array, position: int) -> Any:
        ids = torch.tensor(tokens, device=self._model.device)
        if self._start is None:
            return position, {"input_ids": ids}
        first = torch.full_like(ids[:, :1], self._start)
        return position, {"decoder_input_ids": ids} if position else {"input_ids": ids, "decoder_input_ids": first}

    def read(self, placed: Any) -> int:
        position, inputs = placed
        kept = {}
        if position:
            if self._result.get("past_key_values") is None:
                raise Failure("The model returned no key-value cache, so decoding cannot be timed.")
            kept["past_key_values"] = self._result.past_key_values
            if self._start is not None:
                kept["encoder_outputs"] = (self._result.encoder_last_hidden_state,)
        self._result: Any = None  # or two prompts' logits would be held at once
        self._result = _called(self._model, use_cache=True, **inputs, **kept)
        return len(self._result.logits)

    def logits(self) -> Array:
        return self._result.logits[:, -1].float().cpu().numpy()

    def uncached(self, tokens: Array) -> Array:
        inputs = self.placed(tokens, 0)[1]
        if self._start is not None:
            ids, first = inputs["input_ids"], inputs["decoder_input_ids"]
            inputs = {
                "input_ids": ids[:, : self._prompt],
                "decoder_input_ids": torch.cat([first, ids[:, self._prompt :]], 1),
            }
        return _called(self._model, use_cache=False, **inputs).logits[:, -1].float().cpu().numpy()
