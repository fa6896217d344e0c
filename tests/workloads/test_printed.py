"""The figures that a script prints, and their names."""

import pytest

from pinbench_worker.user.scripts.printed import printed_figures
from pinbench_worker.work import Failure


def values(text):
    return {name: figure["value"] for name, figure in printed_figures(text).items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.25 sec", {"time": 0.25}),
        ("seconds: 0.5", {"seconds": 0.5}),
        ("lib 0.4.31: median 1.250 ms", {"lib median": 0.00125}),
        ("lib 2.1.0+cu121 at /opt/lib (a1b2c3d4) took 3 s", {"lib at took": 3}),
        ("conv: mean 2 ms, max 3 ms", {"conv mean": 0.002, "conv max": 0.003}),
        ("step 12.5 ms ± 0.3 ms", {"step": 0.0125}),
        ("mean: 4 us, std: 1 us", {"mean": 4e-6}),
        ("1.5 s for parsing", {"for parsing": 1.5}),
        ("throughput: 200 images/s", {"throughput": 0.005}),
        ("total 1m20.5s", {"total": 80.5}),
        ("elapsed: 0:01:02.5", {"elapsed": 62.5}),
        ("peak RSS: 2 MiB", {"peak RSS": 2 * 2**20}),
        ("Elapsed time: 0.53", {"Elapsed time": 0.53}),
        ("\x1b[1mfit\x1b[0m: 2 s\r\n", {"fit": 2}),
        ("load: 9 it/s\rload: 4 it/s", {"load": 0.25}),
        ("batch=1: 2 ms\nbatch=32: 9 ms", {"batch 1": 0.002, "batch 32": 0.009}),
        ("epoch 1 loss 0.69 in 2 s\nepoch 2 loss 0.51 in 4 s", {"epoch loss in": 3}),
        ("run 1 n 5: 1 s\nrun 1 n 6: 2 s\nrun 2 n 5: 3 s\nrun 2 n 6: 4 s", {"run n 5": 2, "run n 6": 3}),
        ("== conv ==\ntime: 1 s\n== dot ==\ntime: 2 s", {"conv time": 1, "dot time": 2}),
        ("took 3 s\ntook 1 s", {"took #1 of 2": 3, "took #2 of 2": 1}),
        ("eager\nrun 1: 5 s\nrun 2: 3 s\njit\nrun 1: 1 s\nrun 2: 2 s", {"eager run": 4, "jit run": 1.5}),
        ("run 1: 5 s\nrun 2: 3 s\nrun 1: 1 s\nrun 2: 2 s", {"run #1 of 2": 4, "run #2 of 2": 1.5}),
        ("Epoch 1/2\nstep 1: 1 s\nstep 2: 2 s\nEpoch 2/2\nstep 1: 3 s\nstep 2: 6 s", {"Epoch step": 3}),
        ("step 1: 9 s\nstep 8: 2 s\nstep 64: 1 s", {"step 1": 9, "step 8": 2, "step 64": 1}),
        ("iter 100: 1 s\niter 200: 2 s\niter 300: 6 s", {"iter": 3}),
        ("scale 1/2: 4 s\nscale 1/4: 1 s", {"scale 1/2": 4, "scale 1/4": 1}),
        ("fit: 1,234 ms", {"fit": 1.234}),
        ("fit: 1,5 ms", {"fit": 0.0015}),
        ("0.5 s eager, 0.1 s compiled", {"eager": 0.5, "compiled": 0.1}),
        ("dot: 0.5 s eager vs 0.1 s compiled", {"dot eager": 0.5, "dot compiled": 0.1}),
        ("B=8 S=128: 2 ms", {"B S": 0.002}),
        ("12:00:01 fit: 2 s\n12:00:03 fit: 1 s", {"fit #1 of 2": 2, "fit #2 of 2": 1}),
        ("lib-2.3.5 fit: 2 s", {"lib fit": 2}),
        ("loss 0.7 took 2 s\nloss 0.5 took 1 s", {"loss took #1 of 2": 2, "loss took #2 of 2": 1}),
        ("10/10 - 2s 15ms/step - loss: 0.3", {"time": 2, "per step": 0.015}),
        ("fit: 12.5 ± 0.3 ms", {"fit": 0.0125}),
        ("Mean +- std dev: 1.2 ms +- 0.1 ms", {"Mean": 0.0012}),
        (
            "np.std: 3 ms\nnp.diff: 4 ms\nlock free queue: 5 ms",
            {"np.std": 0.003, "np.diff": 0.004, "lock free queue": 0.005},
        ),
        ("backend time: 5e-05", {"backend time": 5e-05}),
        ("GET https://example.org/?a=b token=abcdefgh1 took 2 s", {"GET took": 2}),
        (f"a {'x ' * 12}: 1 s\nb {'x ' * 12}: 2 s", {"a" + " x" * 12: 1, "b" + " x" * 12: 2}),
        ("took 2 s\n" * 13, {"took": 2}),
    ],
)
def test_a_figure_is_named_by_its_label(text, expected):
    assert values(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        "0.1234",
        "2026-01-02 12:30:45 started",
        "Start time: 00:30:45",
        "a 3d convolution of opt-125m, with 7 m weights, on yolov5s",
        "speed-up: 2.5x, accuracy 93 %",
        "free memory: 3 GB",
        "downloaded model of 20 MB",
        "timeout: 30 s",
        "std dev: 3 ms",
        "audio at 16000 Hz on a 2.4 GHz CPU",
        "ns=3",
        "UserWarning: this took 3 s",
    ],
)
def test_other_numbers_are_no_figures(text):
    assert values(text) == {}


def test_a_comma_that_may_mean_either_is_refused():
    with pytest.raises(Failure, match="decimals or thousands"):
        values("a: 0,5 ms\nb: 1,234 ms")


def test_a_name_is_the_same_in_other_units_and_versions():
    assert values("lib 1.9: step 900 ms").keys() == values("lib 2.0.0rc1: step 1.1 s").keys() == {"lib step"}


def test_a_figure_knows_its_rounding_and_its_kind():
    figures = printed_figures("a: 0.02 s\nb: 50 it/s\nmemory: 10 MB")
    assert [(each["rounding"], each["is_rate"], each["unit"]) for each in figures.values()] == [
        (0.25, False, None),
        (0.01, True, None),
        (0.05, False, "bytes"),
    ]
