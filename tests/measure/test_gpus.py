"""Choosing, refusing and recording cards. tests/conformance has the tests that need real ones."""

import ctypes
import dataclasses
import sys
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest

import pinbench as api
from pinbench.build.targets import all_targets, find_target
from pinbench.cli import exit_status
from pinbench.measure import gpus
from pinbench.measure.gpu_fit import cuda_of, misfit
from pinbench.measure.side import PlannedSide
from pinbench.runtimes import Launch
from pinbench.workloads import WrongOutputError
from pinbench.workloads.selection import select
from pinbench_worker.user.waiting import awaited
from pinbench_worker.work import Failure
from tests.support.fake_driver import cuda_library, install_cards
from tests.support.supervisors import SMALL_NETWORK, environment_of, resolved_from, task

AMPERE, HOPPER = (8, 6), (9, 0)
SEES_ITS_CARDS = """import os


def bench_cards():
    assert (os.environ["CUDA_VISIBLE_DEVICES"], os.environ.get("NVIDIA_TF32_OVERRIDE")) == ("GPU-11aa", None)
    return int
"""


def plan(setup):
    return PlannedSide(resolved_from(setup), select([]))


@pytest.mark.parametrize(("vendor", "cause"), [("0x8086", "has no NVIDIA GPU"), ("0x10de", "no working driver")])
def test_a_missing_card_is_told_from_a_missing_driver(monkeypatch, tmp_path, empty_cache, vendor, cause):
    def no_library():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    (device := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
    (device / "vendor").write_text(vendor)
    (device / "class").write_text("0x030200")
    monkeypatch.setattr(gpus, "PCI_DEVICES", device.parent)
    monkeypatch.setattr(pynvml, "nvmlInit", no_library)
    for measure in (lambda: api.run("pytorch:cudnn"), lambda: api.compare("mxnet", "mxnet --device gpu")):
        with pytest.raises(ValueError, match=cause):
            measure()
    assert not empty_cache.exists()


@pytest.mark.parametrize(
    ("device", "cause"),
    [("gpu:1", "holds no code for the Card 1, whose compute capability is 9.0"), ("gpu:0,2", "There is no gpu:2")],
)
def test_a_card_that_cannot_serve_is_refused_before_any_download(monkeypatch, empty_cache, device, cause):
    install_cards(monkeypatch, AMPERE, HOPPER)
    with pytest.raises(ValueError, match=cause):
        api.run(device=device, runtime="local")
    assert not empty_cache.exists()


@pytest.mark.parametrize(
    ("setup", "card", "cuda", "cause"),
    [
        ("pytorch:cudnn@2.13.0", HOPPER, 12040, "needs CUDA 13.0, and the driver 550.54 ends with CUDA 12.4.* 580"),
        ("pytorch:cudnn@2.13.0", (7, 0), 13000, "too new for the Card 0, .* starts at 7.5"),
        ("pytorch:cudnn@1.13.1", HOPPER, 13000, "holds no code for the Card 0"),
        ("tensorflow:cudnn@2.22.0", AMPERE, 11080, "needs CUDA 12.9"),
        ("tensorflow:cudnn@1.15.2", (7, 0), 9020, "needs CUDA 10.0"),
    ],
)
def test_a_driver_or_card_that_a_lock_cannot_use_is_refused(monkeypatch, empty_cache, setup, card, cuda, cause):
    install_cards(monkeypatch, card, cuda=cuda)
    with pytest.raises(ValueError, match=cause):
        api.run(setup, runtime="local")
    assert not empty_cache.exists()


def test_every_gpu_lock_says_its_cuda_and_a_driver_serves_its_whole_major_version(monkeypatch):
    install_cards(monkeypatch, AMPERE, cuda=12000)
    tensorflow, (card,) = find_target("tensorflow"), gpus.describe_gpus([])
    assert misfit(tensorflow.lock("tensorflow-2-cudnn"), None, card) is None
    for target in all_targets().values():
        for release in target.releases:
            assert bool(cuda_of(target.lock(release.lock))) == (release.variant in ("cuda", "cudnn")), release


@pytest.fixture
def driver_elsewhere(tmp_path, monkeypatch):
    (folder := tmp_path / "nvidia").mkdir()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "libcudnn.so.8"):
        (folder / name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{folder}")
    return folder


def test_a_driver_that_only_the_library_path_finds_reaches_the_worker_alone(monkeypatch, driver_elsewhere):
    install_cards(monkeypatch, AMPERE)
    command = 'test "$(ls "${LD_LIBRARY_PATH##*:}" | xargs)" = "libcuda.so.1 libnvidia-ml.so.1"'
    (case,) = api.run("pypi:six@1.16.0", device="gpu", command=command, runtime="local", budget="1ms").cases
    assert case.status == "ok", case.error


def test_doctor_names_each_condition_of_a_card(monkeypatch, driver_elsewhere, capsys):
    install_cards(monkeypatch, HOPPER, compute_mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS, slices=["MIG-a"])
    exit_status(["doctor", "--runtime", "local"])
    said = " ".join(capsys.readouterr().out.split())
    for words in (
        "for CUDA up to 12.4",
        f"finds the driver in {driver_elsewhere}",
        "nvidia-smi -c DEFAULT",
        "CUDA_VISIBLE_DEVICES: MIG-a",
        "pytorch:cudnn@2.13.0 needs CUDA 13.0",
        "pytorch:cudnn@1.13.1 holds no code",
    ):
        assert words in said
    assert "tensorflow:cudnn@2.22.0" not in said


@pytest.mark.parametrize(
    ("visible", "expected"), [("2,0", ["GPU-00aa", "GPU-22aa"]), ("GPU-11, 2", ["GPU-22aa", "GPU-11aa"])]
)
def test_cards_are_counted_among_those_that_a_scheduler_allows(monkeypatch, visible, expected):
    install_cards(monkeypatch, AMPERE, AMPERE, AMPERE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.chosen_gpus(plan("pytorch --device gpu:1,0").settings) == expected


def test_numbers_that_cuda_may_read_otherwise_are_refused_among_different_cards(monkeypatch):
    install_cards(monkeypatch, AMPERE, HOPPER)
    monkeypatch.delenv("CUDA_DEVICE_ORDER")
    settings = plan("pytorch --device gpu").settings
    assert gpus.chosen_gpus(settings) == ["GPU-00aa"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(ValueError, match="CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        gpus.chosen_gpus(settings)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda _: "One model")
    assert gpus.chosen_gpus(settings) == ["GPU-11aa"]


def test_a_slice_is_never_recorded_as_its_whole_card(monkeypatch):
    install_cards(monkeypatch, HOPPER, slices=["MIG-a", "MIG-b"])
    settings = plan("pytorch --device gpu").settings
    with pytest.raises(ValueError, match=r"CUDA_VISIBLE_DEVICES: MIG-a, MIG-b\."):
        gpus.chosen_gpus(settings)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-b")
    assert gpus.chosen_gpus(settings) == ["MIG-b"]


def test_an_exclusive_card_leaves_no_room_for_the_other_side(monkeypatch):
    install_cards(monkeypatch, AMPERE)
    assert gpus.gpu_memory_share("GPU-00aa") == 1 / 16
    install_cards(monkeypatch, AMPERE, compute_mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
    assert gpus.gpu_memory_share("GPU-00aa") == 1


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("CUDA_VISIBLE_DEVICES=0 pytorch", "--device gpu"),
        ("CUDA_VISIBLE_DEVICES=1 pytorch:cudnn", "--device gpu"),
        ("NVIDIA_TF32_OVERRIDE=0 pytorch:cudnn --set tf32=on", "disagree"),
    ],
)
def test_a_variable_that_would_belie_the_record_is_refused(setup, cause):
    with pytest.raises(ValueError, match=cause):
        plan(setup)


@pytest.mark.parametrize("options", [{"runtime": "local"}, {"interpreter": sys.executable}])
@pytest.mark.integration
def test_a_run_on_the_cpu_sees_no_card(monkeypatch, options):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    setup = "pypi:six@1.16.0" if "runtime" in options else "pypi:pytest"
    (case,) = api.run(setup, command='test "${CUDA_VISIBLE_DEVICES-all}" = ""', budget="1ms", **options).cases
    assert case.status == "ok"


def test_an_image_sees_no_card_on_the_cpu(engine, tmp_path):
    environment, launch = environment_of("mxnet", "docker"), Launch(["true"], tmp_path, {}, {}, [0])
    with environment._container(launch, launch.command) as container:
        assert "CUDA_VISIBLE_DEVICES=" in container.attrs["Config"]["Env"]


@pytest.fixture
def queued(monkeypatch):
    """The unfinished kernels of three cards, of which the second is not in use."""
    kernels = [[], None, []]
    library = cuda_library(kernels)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-00aa,GPU-11aa,GPU-22aa")
    monkeypatch.setattr(ctypes, "CDLL", lambda *_: library)
    yield kernels
    assert library.held == ([], [])


@pytest.mark.parametrize("is_torch", [True, False])
def test_work_on_two_cards_is_awaited_on_both_and_no_other(monkeypatch, queued, is_torch):
    if is_torch:
        cuda = SimpleNamespace(
            is_initialized=lambda: True, device_count=lambda: 3, synchronize=lambda card=0: queued[card].clear()
        )
        internals = SimpleNamespace(_cuda_hasPrimaryContext=lambda card: queued[card] is not None)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=internals))
    awaited(lambda: [queued[card].append("kernel") for card in (0, 2)])()
    assert queued == [[], None, []]


def test_a_kernel_that_failed_fails_its_case(queued):
    with pytest.raises(Failure, match="CUDA error 700"):
        awaited(lambda: queued[2].append("faulty"))()


def test_a_gpu_variant_and_its_device_imply_each_other():
    assert plan("pytorch --device gpu").resolved.variant == "cudnn"
    assert (plan("pytorch:cudnn").settings.device, plan("tinygrad").settings.device) == ("gpu", "cpu")


def test_tf32_is_off_unless_it_is_asked_for():
    default, asked = plan("pytorch:cudnn").settings, plan("pytorch:cudnn --set tf32=true").settings
    assert (default.modes["tf32"], default.variables["NVIDIA_TF32_OVERRIDE"]) == ("off", "0")
    assert (asked.modes["tf32"], asked.variables.get("NVIDIA_TF32_OVERRIDE")) == ("on", None)
    assert dataclasses.replace(task(SMALL_NETWORK), modes=asked.modes).output_error({"output": 0.003}) == 0.003
    with pytest.raises(WrongOutputError):
        dataclasses.replace(task(SMALL_NETWORK), modes=default.modes).output_error({"output": 0.003})


def test_a_result_records_its_card(monkeypatch):
    install_cards(monkeypatch, AMPERE, HOPPER, throttling=pynvml.nvmlClocksEventReasonSwPowerCap)
    Path("cards.py").write_text(SEES_ITS_CARDS)
    run = api.run("pypi:six@1.16.0", device="gpu:1", workload="cards.py", runtime="local", budget="1ms")

    (gpu,), (case,) = run.hardware.gpus, run.cases
    assert (gpu.model, gpu.driver, gpu.other_processes, gpu.power_limit_watts) == ("Card 1", "550.54", 1, None)
    assert (case.status, case.replicates[0].gpus[0].mhz, run.peak_gflops) == ("ok", 1200, 15_000)
    assert any("throttled (power)" in warning for warning in case.warnings)
    assert any("were using the Card 1" in warning for warning in run.warnings)


def test_a_cpu_build_never_stands_in_for_a_gpu(monkeypatch):
    install_cards(monkeypatch, AMPERE)
    environment = environment_of("mxnet", "local")
    monkeypatch.setenv("PYTHONUSERBASE", environment.variables["PYTHONUSERBASE"])
    with pytest.raises(Exception, match=r"(?s)does not import.*(GPU|CUDA)"):
        api.run(interpreter=environment.python[0], device="gpu", workload="operators/relu", set="size=small")


def test_the_device_request_reaches_the_engine(engine, tmp_path):
    environment, launch = environment_of("mxnet", "docker"), Launch(["true"], tmp_path, {}, {}, [0], gpus=["GPU-11aa"])
    with environment._container(launch, launch.command) as container:
        (request,) = container.attrs["HostConfig"]["DeviceRequests"]
    assert (request["DeviceIDs"], request["Capabilities"]) == (["GPU-11aa"], [["gpu"]])


def test_an_engine_that_cannot_pass_the_card_through_is_named_before_any_download(engine, monkeypatch, empty_cache):
    install_cards(monkeypatch, AMPERE)
    before = set(engine.containers.list(all=True))
    with pytest.raises(ValueError, match="needs the NVIDIA Container Toolkit"):
        api.run("mxnet:cudnn", runtime="docker")
    assert not empty_cache.exists()
    assert set(engine.containers.list(all=True)) <= before
