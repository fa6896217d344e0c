"""Model files that are small enough for any test, written with their formats' own libraries."""

import json
import struct

import gguf
import numpy as np
import onnx
import onnx.parser

from pinbench.workloads import expand
from pinbench.workloads.selection import select

_ENCODER = """
<ir_version: 8, opset_import: ["": 13]>
encoder (int64[batch_size, sequence_length] input_ids, int64[batch_size, sequence_length] attention_mask)
    => (float[batch_size, 64] pooled) {
    embedded = Gather(table, input_ids)
    mask = Cast<to = 1>(attention_mask)
    last = Constant<value = int64[1] {2}>()
    column = Unsqueeze(mask, last)
    masked = Mul(embedded, column)
    pooled = ReduceMean<axes = [1], keepdims = 0>(masked)
}
"""


def onnx_file(path, text=_ENCODER, seed=0, **saving):
    model = onnx.parser.parse_model(text)
    table = np.random.default_rng(seed).standard_normal((100, 64), "f4")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, path, **saving)
    return path


def gguf_file(path, features=64, layers=2, vocabulary=320):
    """Llama's shape, with random weights."""
    writer, rng, inner = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0), 3 * features
    writer.add_context_length(512)
    writer.add_embedding_length(features)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(features // 32)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    words = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list([*words, *(f"w{number}" for number in range(vocabulary - len(words)))])
    shapes = {"token_embd": (vocabulary, features), "output_norm": (features,), "output": (vocabulary, features)}
    for layer in range(layers):
        own = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (features, features))
        own |= dict.fromkeys(("attn_norm", "ffn_norm"), (features,)) | {"ffn_down": (features, inner)}
        own |= dict.fromkeys(("ffn_gate", "ffn_up"), (inner, features))
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in own.items()}
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, "f4") / shape[-1] ** 0.5 if shape[1:] else np.ones(shape)
        writer.add_tensor(f"{name}.weight", values.astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def hugging_face_folder(folder, **config):
    """A GPT-2 of one layer, with random weights."""
    folder.mkdir()
    sizes = {"vocab_size": 100, "n_positions": 64, "n_embd": 32, "n_layer": 1, "n_head": 2}
    named = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "bos_token_id": 0, "eos_token_id": 0}
    (folder / "config.json").write_text(json.dumps(sizes | named | config))
    layers = {"attn.c_attn": [32, 96], "attn.c_proj": [32, 32], "mlp.c_fc": [32, 128], "mlp.c_proj": [128, 32]}
    layers = {f"h.0.{name}": shape for name, shape in (layers | {"ln_1": [32], "ln_2": [32]}).items()} | {"ln_f": [32]}
    shapes = {f"{name}.weight": shape for name, shape in (layers | {"wte": [100, 32], "wpe": [64, 32]}).items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in layers.items()}
    entries, content, rng = {"__metadata__": {"format": "pt"}}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        start, content = len(content), content + (0.3 * rng.standard_normal(shape, "f4")).tobytes()
        entries[f"transformer.{name}"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(content)]}
    header = json.dumps(entries).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + content)
    return folder


def tasks_of(*typed, **chosen):
    return expand(select(list(map(str, typed))).workloads(()), {name: [value] for name, value in chosen.items()})
