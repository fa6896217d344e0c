"""Models and decoders on real frameworks. ONNX Runtime is quick to install, and the others are in `nox -s matrix`."""

import json
import shutil
from pathlib import Path

import pytest

from pinbench.build.targets import Target, find_target
from pinbench.measure.side import placed
from tests.conformance.probes import PROBES
from tests.conformance.probing import conforms, outcomes
from tests.support.cli import ONE_PROCESS, document, pinbench
from tests.support.models import gguf_file, hugging_face_folder, onnx_file, tasks_of
from tests.support.supervisors import supervisor

LOCAL = ("--runtime", "local", *ONE_PROCESS)
DECODING = PROBES["transformers"][-2:]
# Each leaves the cache as it was before a single token.
SKIPS_THE_UPDATE = {
    "onnxruntime": """
_honest = SharedCache.read
def _read(self, placed):
    before = {name: self._buffers[name].numpy().copy() for name in self._pasts}
    rows = _honest(self, placed)
    for name in before if placed[1][0].shape[1] == 1 else ():
        self._buffers[name].update_inplace(before[name])
    return rows
SharedCache.read = _read
""",
    "jax": """
_honest = StaticCache._read
def _read(self, weights, caches, tokens, positions):
    logits, updated = _honest(self, weights, caches, tokens, positions)
    return logits, caches if len(positions) == 1 else updated
StaticCache._read = _read
""",
    "llama-cpp": """
_honest = Context.read
def _read(self, placed):
    if placed[0]:
        self._model.n_tokens = 128
    return _honest(self, placed) or 1
Context.read = _read
""",
}
COUNTS_THREADS = """
import os
import {module}

before = len(os.listdir("/proc/self/task"))
{work}
print("started:", 1000 + len(os.listdir("/proc/self/task")) - before, "ms")
"""
THREADED = {
    "onnxruntime": "session = onnxruntime.InferenceSession('m.onnx')",
    "llama_cpp": "model = llama_cpp.Llama('m.gguf', verbose=False)\nmodel.eval(list(range(64)))",
}


def on(target, mark):
    return pytest.param(target, marks=getattr(pytest.mark, mark))


@pytest.mark.parametrize("name", [on("onnxruntime", "integration"), on("jax", "matrix"), on("llama-cpp", "matrix")])
def test_a_decoder_that_skips_its_cache_update_fails_the_check(name, tmp_path):
    tasks, module = (
        (tasks_of(gguf_file(Path("m.gguf"))), "gguf_model") if name == "llama-cpp" else (DECODING, "decoder")
    )
    broken = Target(shutil.copytree(find_target(name).folder, tmp_path / name))
    with (broken.adapter / f"{module}.py").open("a") as file:
        file.write(SKIPS_THE_UPDATE[name])
    with supervisor(name, "local", tasks) as honest:
        assert all(conforms(honest, placed(tasks, broken, honest.settings)))
    with supervisor(name, "local", tasks, broken) as skipping:
        assert ["Wrong output" in str(each) for each in outcomes(skipping, tasks)] == [True, True]


@pytest.mark.parametrize("name", [on("onnxruntime", "integration"), on("llama-cpp", "matrix")])
def test_a_users_own_script_starts_no_more_threads_than_it_was_given(name):
    onnx_file(Path("m.onnx")), gguf_file(Path("m.gguf"))
    module = find_target(name).module
    Path("s.py").write_text(COUNTS_THREADS.format(module=module, work=THREADED[module]))
    assert document("run", name, "-w", "s.py::started", "--threads", "1", *LOCAL)["cases"][0]["seconds"] == 1


@pytest.mark.integration
def test_an_onnx_file_with_its_weights_beside_it_is_measured_and_reproduced():
    onnx_file(Path("m.onnx"), save_as_external_data=True, location="weights")
    run = document("run", "onnxruntime", "-w", "m.onnx", "--set", "batch_size=3", *LOCAL, "-o", "r.json")
    assert (run["cases"][0]["items"], run["cases"][0]["replicates"][0]["returned"]["[0]"]["size"]) == (3, 3 * 64)

    again = document("reproduce", "r.json", "--threshold", "900%", *LOCAL)
    assert again["b"]["cases"][0]["fingerprint"] == run["cases"][0]["fingerprint"]
    Path("weights").write_bytes(bytes(100 * 64 * 4))
    assert "no such file is here" in pinbench("reproduce", "r.json", status=2).stderr


@pytest.mark.matrix
def test_a_package_that_a_model_never_imports_gets_no_figure():
    (case,) = document("run", "pypi:six", "-w", onnx_file(Path("m.onnx")), *LOCAL, status=3)["cases"]
    assert (case["status"], "never imports six" in case["error"]) == ("unsupported", True)


@pytest.mark.matrix
def test_a_hugging_face_folder_generates_and_its_own_code_is_never_run():
    run = document("run", "pytorch", "-w", f"hf:{hugging_face_folder(Path('gpt'))}", "--set", "phase=decode", *LOCAL)
    assert (run["cases"][0]["items"], run["cases"][0]["replicates"][0]["output_error"] < 1e-4) == (16, True)

    deeper = hugging_face_folder(Path("deeper"), n_layer=2)
    (case,) = document("run", "pytorch", "-w", deeper, "--set", "phase=prefill", *LOCAL, status=3)["cases"]
    assert "no weights for transformer.h.1" in case["error"]

    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    folder = hugging_face_folder(Path("own"), model_type="own", auto_map=classes)
    (folder / "own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    (case,) = document("run", "pytorch", "-w", folder, "--set", "phase=prefill", *LOCAL, status=3)["cases"]
    assert (case["status"], "never run" in case["error"], Path("ran").exists()) == ("unsupported", True, False)


@pytest.mark.matrix
def test_four_frameworks_are_ranked_on_the_transformers_suite(runtime):
    setups = ("pytorch", "jax", "onnxruntime", "tensorflow")
    printed = pinbench(
        "run", *setups, "-w", "transformers", "--set", "size=small", "--runtime", runtime, "-o", "r.json"
    )
    cases = [case for run in json.loads(Path("r.json").read_bytes())["runs"] for case in run["cases"]]
    assert [case["status"] for case in cases] == ["ok"] * 20
    assert len({case["fingerprint"] for case in cases}) == printed.stdout.count("against the first") == 5
