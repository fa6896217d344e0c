"""Linux on aarch64, and what pinbench says elsewhere."""

import json
import platform
from pathlib import Path

import pytest

from pinbench.build.targets import all_targets
from pinbench.measure import machine
from pinbench.results.recipe import Lock
from pinbench.results.run import Settings
from tests.support.cli import FIXTURES, ONE_PROCESS, document, pinbench

ON_ARM = {"PINBENCH_PLATFORM": "aarch64"}
EMULATOR = Path("/proc/sys/fs/binfmt_misc/qemu-aarch64")
GRAVITON_3 = {
    "Features": "fp asimd aes asimdhp sve i8mm bf16",
    "CPU implementer": "0x41",
    "CPU part": "0xd40",
    "CPU variant": "0x1",
    "CPU revision": "1",
}


@pytest.mark.parametrize("target", [each for each in all_targets().values() if each.file.aarch64], ids=lambda x: x.name)
def test_each_lock_for_arm_has_only_files_for_it(target):
    arm = target.file.aarch64
    assert set(arm.keeps) <= {*target.file.variants, *target.file.locks}
    for name in (*arm.locks, *target.file.locks.keys() & arm.keeps):
        text = (target.folder / "locks" / "aarch64" / f"{name}.json").read_text()
        lock = Lock.model_validate_json(text)
        assert {pin.subdir for pin in lock.conda} <= {"linux-aarch64", "noarch"}
        assert all("aarch64" in pin.file or pin.file.endswith("any.whl") for pin in lock.wheels)
        assert "://" not in text


def test_a_target_with_no_build_for_arm_names_those_that_have_one(empty_cache):
    done = pinbench("run", "caffe", status=2, variables=ON_ARM)
    assert "caffe has no build for Linux on aarch64" in done.stderr
    assert "pytorch" in done.stderr
    assert not empty_cache.exists()


def test_other_platforms_are_told_at_once_what_is_supported(monkeypatch, empty_cache):
    assert "x86_64 or aarch64" in pinbench("run", "pypi:six", status=2, variables={"PINBENCH_PLATFORM": "s390x"}).stderr
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    assert "this is Darwin" in pinbench("run", "pypi:six", status=2).stderr
    assert not empty_cache.exists()


def test_a_result_of_another_platform_is_not_rebuilt():
    stored = FIXTURES / "documents" / "run-1.json"
    assert "was built for x86_64" in pinbench("reproduce", stored, status=2, variables=ON_ARM).stderr


@pytest.mark.parametrize(
    ("part", "model", "gflops"), [("0xd40", "Arm Neoverse-V1", 83.2), ("0xfff", "0x41:0xfff", None)]
)
def test_an_arm_core_has_a_name_and_a_peak(monkeypatch, part, model, gflops):
    monkeypatch.setattr(machine, "_first_cpu", lambda: GRAVITON_3 | {"CPU part": part})
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    hardware = machine.observe_hardware()
    hardware = hardware.model_copy(update={"cpu": hardware.cpu.model_copy(update={"max_mhz": 2600})})
    peak = machine.Peak.of(hardware, Settings(device="cpu", threads=1, cpus=[0], variables={}))

    assert model in hardware.cpu.model
    assert {"sve", "i8mm", "bf16"} <= set(hardware.cpu.features)
    assert peak.stated == (gflops and pytest.approx(gflops * 1e9))


@pytest.mark.matrix
@pytest.mark.skipif(not EMULATOR.exists(), reason="it needs Debian's qemu-user-static and libc6-arm64-cross")
def test_a_small_case_is_right_under_an_emulator():
    case = ("-w", "transformers/attention", "--set", "size=small", "--threads", 1, "--runtime", "local", *ONE_PROCESS)
    run = document("run", "onnxruntime", *case, variables=ON_ARM)

    assert run["build"]["recipe"]["platform"] == "aarch64"
    assert run["cases"][0]["replicates"][0]["output_error"] < 1e-4
    assert "emulator" in json.dumps(run["warnings"])
