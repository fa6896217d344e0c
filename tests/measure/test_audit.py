import pytest

from pinbench.measure.audit import run_warnings
from pinbench.measure.machine import Peak, observe_hardware
from pinbench.measure.provenance import with_printed_facts
from pinbench.measure.record import measured_case
from pinbench.results.environment import Build
from pinbench.results.run import Replicate, Settings
from pinbench.workloads import Task
from pinbench.workloads.catalog import built_in

RESNET = Task(built_in("inference/resnet-50")[0], {"batch": 1})


@pytest.fixture(scope="module")
def hardware():
    observed = observe_hardware()
    cpu = observed.cpu.model_copy(update={"features": ["avx2", "fma"], "max_mhz": 3500, "governor": None})
    return observed.model_copy(update={"cpu": cpu, "load": None, "limits": None})


def replicate(seconds, samples=None):
    return Replicate(
        seconds=seconds,
        samples=samples or [seconds],
        loops=1,
        warmup=[],
        settled=True,
        items=1,
        peak_memory_bytes=1,
        output_error=0,
        seed=0,
    )


def warnings_for(hardware, replicates):
    return " ".join(
        measured_case(
            RESNET, replicates, Peak.of(hardware, Settings(device="cpu", threads=2, cpus=[0, 1], variables={}))
        ).warnings
    )


def test_a_case_is_the_mean_of_its_processes():
    case = measured_case(
        RESNET, [replicate(seconds) for seconds in (0.09, 0.09, 0.09, 0.09, 0.09, 0.15)], Peak(1e11, 1e15)
    )
    assert (case.seconds, *case.interval, case.throughput) == pytest.approx((0.1, 0.07733, 0.1293, 10), rel=1e-3)
    assert (case.gflops, case.peak_share) == pytest.approx((81.78368512, 0.8178368512))


def test_a_rate_beyond_the_hardware_is_flagged(hardware):
    assert "cannot pass 224" in warnings_for(hardware, [replicate(1 / 507)] * 6)
    assert warnings_for(hardware, [replicate(1 / 9.6)] * 6) == ""


def test_few_scattered_or_drifting_processes_are_flagged(hardware):
    assert "No interval" in warnings_for(hardware, [replicate(1)] * 5)
    assert "differ by 50%" in warnings_for(hardware, [replicate(1)] * 5 + [replicate(1.5)])
    assert "20% slower" in warnings_for(hardware, [replicate(1.05, [1, 1, 1, 1.1, 1.2, 1.2])] * 6)


@pytest.mark.parametrize(
    ("core", "threads", "expected"),
    [("Barcelona", 2, ["OPENBLAS_CORETYPE=Haswell"]), ("Haswell", 2, []), ("Zen", 3, ["3 threads share 2 CPUs"])],
)
def test_slow_kernels_and_too_many_threads_are_flagged(hardware, core, threads, expected):
    build = Build(
        target="mxnet",
        variant=None,
        version=None,
        commit=None,
        pinned=True,
        flags={},
        python=None,
        libraries=with_printed_facts([], f"Core: {core}\n"),
        packages={},
        recipe=None,
    )
    warnings = run_warnings(build, hardware, Settings(device="cpu", threads=threads, cpus=[0, 1], variables={}))
    assert len(warnings) == len(expected)
    assert all(text in warning for text, warning in zip(expected, warnings, strict=True))
