"""Reading a model on the host: its params, its inputs, its fingerprint, and what is refused."""

import json
import shutil
from pathlib import Path

import pytest

from pinbench.system.errors import UsageError
from tests.support.cli import pinbench
from tests.support.models import gguf_file, hugging_face_folder, onnx_file, tasks_of

WITH_A_PAST = """
<ir_version: 8, opset_import: ["": 13]>
g (int64[batch, steps] position_ids, int64[batch, "past_steps + steps"] mask, float[batch, 4, past_steps, 8] past_keys,
   float[?, 3, height, ?] image) => (float[batch, 4, past_steps, 8] out) { out = Identity(past_keys) }
"""


def shapes(task):
    return {each["name"]: each["shape"] for each in task.spec["inputs"]}


def test_an_onnx_files_open_axes_are_params():
    (task,) = tasks_of(onnx_file(Path("M.ONNX"), format="protobuf"), sequence_length=9)
    assert task.params == {"batch_size": 1, "sequence_length": 9}
    assert shapes(task) == {"input_ids": [1, 9], "attention_mask": [1, 9]}
    assert [(each["low"], each["high"]) for each in task.spec["inputs"]] == [(1, 100), (1, 2)]

    (task,) = tasks_of(onnx_file(Path("past.onnx"), WITH_A_PAST), past_steps=7, steps=1)
    assert shapes(task) == {
        "position_ids": [1, 1],
        "mask": [1, 8],
        "past_keys": [1, 4, 7, 8],
        "image": [1, 3, 224, 224],
    }
    assert (task.spec["inputs"][0]["low"], task.spec["inputs"][0]["counts"]) == (7, True)


@pytest.mark.parametrize("label", ["total_sequence_length", '"past_sequence_length + 1"'])
def test_a_decoders_mask_and_switch_follow_its_past(label):
    text = f"""
    <ir_version: 8, opset_import: ["": 13]>
    g (int64[batch, sequence_length] input_ids, int64[batch, {label}] attention_mask, bool[1] use_cache_branch,
       float[batch, 4, past_sequence_length, 8] past_key, int64[batch] lengths, float[3] scales)
       => (float[3] out) {{ out = Identity(scales) }}
    """
    for past in (0, 512):
        (task,) = tasks_of(onnx_file(Path("m.onnx"), text), past_sequence_length=past, sequence_length=3)
        assert (shapes(task)["attention_mask"], len(task.params)) == ([1, past + 3], 3)
        lowest = {each["name"]: each["low"] for each in task.spec["inputs"]}
        assert (lowest["use_cache_branch"], lowest["lengths"], lowest["scales"]) == (past > 0, 3, 1)


def test_a_fingerprint_follows_the_weights_wherever_they_lie_and_not_the_name():
    def fingerprint(path):
        return tasks_of(path)[0].fingerprint

    assert fingerprint(onnx_file(Path("a.onnx"))) == fingerprint(shutil.copy("a.onnx", "b.onnx"))
    apart = []
    for seed in (0, 1):
        Path(str(seed)).mkdir()
        apart.append(onnx_file(Path(f"{seed}/m.onnx"), seed=seed, save_as_external_data=True, location="weights"))
    assert apart[0].read_bytes() == apart[1].read_bytes()
    assert fingerprint(apart[0]) != fingerprint(apart[1])
    Path("0/weights").write_bytes(b"cut")
    Path("1/weights").unlink()
    for path, cause in zip(apart, ("weights is cut short", "not beside it"), strict=True):
        with pytest.raises(UsageError, match=cause):
            tasks_of(path)


@pytest.mark.parametrize("share", [0, 0.001, 0.01, 0.5, 0.99])
@pytest.mark.parametrize("kind", ["onnx", "gguf", "hf"])
def test_a_file_that_is_cut_short_is_refused_before_anything_is_built(kind, share):
    typed = {"onnx": onnx_file, "gguf": gguf_file, "hf": hugging_face_folder}[kind](Path(f"model.{kind}"))
    path = typed / "model.safetensors" if kind == "hf" else typed
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "is cut short" in pinbench("run", "pytorch", "-w", typed, status=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<!DOCTYPE html><html>" * 9, "starts with b'<!DOCTYPE"),
        (bytes(10**6), "is no"),
        (b"version https://git-lfs.", "LFS"),
    ],
    ids=["page", "zeros", "pointer"],
)
@pytest.mark.parametrize("name", ["m.onnx", "m.gguf"])
def test_a_file_that_is_no_model_is_named_for_what_it_is(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        tasks_of(name)


def test_a_generator_has_two_phases_within_its_positions():
    folder = hugging_face_folder(Path("gpt"))
    for tasks, tokens in ((tasks_of(gguf_file(Path("m.gguf"))), 128), (tasks_of(f"hf:{folder}"), 48)):
        assert [(task.params["phase"], task.workload.expected_items(task.params)) for task in tasks] == [
            ("prefill", tokens),
            ("decode", 16),
        ]
    with pytest.raises(UsageError, match="48 or fewer"):
        tasks_of(folder, tokens=49)


def test_only_a_models_config_and_safetensors_reach_a_worker():
    folder = hugging_face_folder(Path("gpt"))
    for name in ("modeling_gpt.py", "pytorch_model.bin"):
        (folder / name).write_text("code")
    assert {path.name for path in tasks_of(folder)[0].mounts().values()} == {"config.json", "model.safetensors"}

    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "pytorch_model.bin"}}))
    with pytest.raises(UsageError, match="can run code"):
        tasks_of(f"hf:{folder}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-w", "model.onnx"], "mxnet runs no ONNX files. The setup onnxruntime does"),
        (["onnxruntime", "-w", "modle.onnx"], "Did you mean model.onnx?"),
        (["onnxruntime", "-w", "model.onnx", "--set", "batch=2"], "Did you mean batch_size?"),
        (["onnxruntime", "-w", "model.onnx", "--set", "batch_size=0"], "from 1 to"),
        (["pytorch", "-w", "hf:speech"], "no text encoder, image model or text generator"),
        (["pytorch", "-w", "hf:kernel"], "names code to load"),
        (["pytorch", "-w", "hf:./missing"], "no folder"),
        (["pytorch", "-w", "hf:not/a/name"], "OWNER/NAME"),
    ],
)
def test_a_mistake_names_what_exists(arguments, cause):
    onnx_file(Path("model.onnx"))
    hugging_face_folder(Path("speech"), num_mel_bins=80)
    hugging_face_folder(Path("kernel"), attn_implementation="someone/kernel")
    assert cause in pinbench("run", *arguments, status=2).stderr
