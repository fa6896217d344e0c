"""Figures as programs really print them."""

import pytest

from pinbench_worker.user.metric import read_metric
from pinbench_worker.work import Failure

FIRST, ALL = r"([\d.]+)", r"= (.+)"
RATES = {
    "600 MB/s": 6e8,
    "1.2 GB/s": 1.2e9,
    "5 kB/s": 5e3,
    "900B/s": 900,
    "2 GiB/s": 2 * 2**30,
    "2KiB/sec": 2048,
    "2 gb/s": 2e9,
    "8 Gbit/s": 1e9,
    "8 Mbits/sec": 1e6,
    "8 Mb/s": 1e6,
    "8 Gbps": 1e9,
    "8 kbps": 1e3,
    "8 MBps": 8e6,
    "3 megabytes per second": 3e6,
    "1.2k it/s": 1200,
    "1.20kit/s": 1200,
    "1.2K/s": 1200,
    "1.5Gi/s": 1.5 * 2**30,
    "1.2 M samples/s": 1.2e6,
    "1.2 Msamples/s": 1.2e6,
    "2 MS/s": 2e6,
    "2 Melem/s": 2e6,
    "2 kwidgets/s": 2e3,
    "2B tokens/s": 2e9,
    "2 million training rows per second": 2e6,
    "7 Tokens/s": 7,
    "7 Messages/sec": 7,
    "7 keys/s": 7,
    "7 msgs/s": 7,
    "7 output tokens / s": 7,
    "7 tokens/s/gpu": 7,
    "7 per second": 7,
    "7 [#/sec] (mean)": 7,
    "3 GFLOP/s": 3e9,
    "3 TFLOPS": 3e12,
    "3 gflops": 3e9,
    "3 PFLOPs/s": 3e15,
    "3 TOPS": 3e12,
    "3 Mops/s": 3e6,
    "3 ops/s": 3,
    "3 MLUPS": 3e6,
    "3 kHz": 3e3,
    "3k QPS": 3e3,
    "30 fps": 30,
    "120 items/min": 2,
    "120 requests per minute": 2,
    "7.2k jobs/h": 2,
    "3 ops/ms": 3e3,
    "2.00s/it": 0.5,
}
TIMES = {
    "1m20.000s": 80,
    "0m1,250s": 1.25,
    "2 min 3 s": 123,
    "1min 20s ± 2 s per loop": 80,
    "1h 2m": 3720,
    "1h2m3.5s": 3723.5,
    "1h30": 5400,
    "1 hour, 2 minutes and 3 seconds": 3723,
    "1s 200ms": 1.2,
    "1.5 min": 90,
    "1.5m": 90,
    "2 hours": 7200,
    "250 µs": 250e-6,
    "250 ns/op": 250e-9,
    "1.5e-05 s": 1.5e-5,
    "12,5 ms": 0.0125,
    "0,125 s": 0.125,
    "1.234,5 s": 1234.5,
    "1 234,5 s": 1234.5,
    "1'234.5 s": 1234.5,
    "1,234,567 us": 1.234567,
    "1:20.5": 80.5,
    "01:20": 80,
    "1:20 h": 4800,
    "0:01:20": 80,
    "1 day, 0:00:01": 86401,
    "1-00:00:01": 86401,
}


@pytest.mark.parametrize("pattern", [f"= {FIRST}", ALL])
def test_a_rate_keeps_its_prefix(pattern):
    for unit in (None, "/s"):
        read = {text: read_metric(pattern, unit, f"speed = {text}\n") for text in RATES}
        assert read == {text: (pytest.approx(1 / rate, rel=1e-9, abs=0), True) for text, rate in RATES.items()}


def test_a_time_keeps_all_its_parts():
    read = {text: read_metric(r"= ([^±\n]+)", None, f"wall = {text}\n") for text in TIMES}
    assert read == {text: (pytest.approx(seconds, rel=1e-9, abs=0), False) for text, seconds in TIMES.items()}


@pytest.mark.parametrize("pattern", [FIRST, r"(\d+)", r"([\d.]+) ?s", r"= (\S+)", r"([\d.,]+)\D*$", r"= ([\d:.]+)"])
def test_a_pattern_that_catches_a_part_reads_the_whole_or_is_refused(pattern):
    for text, seconds in TIMES.items():
        if "±" not in text:
            try:
                read, _ = read_metric(pattern, "s", f"wall = {text}\n")
            except Failure:
                continue
            assert read == pytest.approx(seconds, rel=1e-9, abs=0), text


@pytest.mark.parametrize(
    ("output", "pattern", "unit", "seconds"),
    [
        ("real\t1m20.000s", r"([\d.]+)s", None, 80),
        ("real\t1m20.000s", r"real\s+(\d+)m", None, 80),
        ("0.5user 1:20.50elapsed", r"(\S+)elapsed", None, 80.5),
        ("Done in 12.5s.", r"in (\S+)", None, 12.5),
        ("Seconds: 12.5.", FIRST, None, 12.5),
        ("9/9 - 2s 15ms/step", r"(\d+)ms", None, 0.015),
        ("9/9 \x1b[1m2s\x1b[0m 15ms/step", r"(\d+)s", None, 2),
        ("Requests/sec: 12.5k", FIRST, None, 1 / 12500),
        ("Transfer/sec: 2.00MB", FIRST, None, 1 / 2e6),
        ("Bandwidth (GB/s): 2", FIRST, None, 1 / 2e9),
        ("rate (M samples/s): 2", FIRST, None, 1 / 2e6),
        ("Model B samples/s: 2", FIRST, None, 0.5),
        ("GFLOPS: 2", FIRST, None, 1 / 2e9),
        ("{'train_samples_per_second': 4}", FIRST, None, 0.25),
        ("elapsed (min): 2", FIRST, None, 120),
        ("time_ms=8 fps=125", r"ms=(\d+)", None, 0.008),
        ("step time: 0.5 samples/sec: 200", r"time: (\S+)", "s", 0.5),
        ("mean 12 min 10 max 15", r"mean (\d+)", "ms", 0.012),
        ("min: 12", FIRST, "ms", 0.012),
        ("score 1.2k", FIRST, "/s", 1 / 1200),
        ("score 2 Mtokens", FIRST, "/s", 1 / 2e6),
        ("score 2 GPUs", FIRST, "/s", 0.5),
        ("took 1.2 s", FIRST, "ms", 1.2),
        ("epoch 1 250 img/s", r"(\d+) img", None, 0.004),
        ("load 3 s\nstep 5 ms", r"(\d+) ms", None, 0.005),
        ("warm-up 0: 3 s\nwarm-up 1: 5 ms", r"1: (\d+) ms", None, 0.005),
    ],
)
def test_the_unit_is_the_figures_own(output, pattern, unit, seconds):
    assert read_metric(pattern, unit, output)[0] == pytest.approx(seconds, rel=1e-9, abs=0)


def bar(*rates):
    return "".join(f"\r 50%|##  | 5/10 [00:02<00:02, {rate}]" for rate in rates) + "\n"


@pytest.mark.parametrize(
    ("output", "pattern", "seconds"),
    [
        ("80 img/s\n" * 4 + "5 img/s\n", FIRST, (4 / 80 + 1 / 5) / 5),
        ("took 1 ms\n" * 9 + "took 1 s\n", FIRST, 0.1009),
        ("took 0 ms\ntook 4 ms", FIRST, 0.002),
        ("4.00it/s\n2.00s/it", FIRST, 1.125),
        ("1m20s\n40s", FIRST, 60),
        ("\r10 img/s\r1 img/s\r10 img/s\n", FIRST, 0.4),
        (bar("?it/s", "9.00it/s", "8.00it/s", " 2.00s/it"), r", +([^\s\]]+)\]", 2),
        (bar("9.00it/s", "1.00it/s") + bar("3.00s/it", "2.00it/s"), r"([\d.]+)it/s", 0.75),
    ],
)
def test_the_total_counts(output, pattern, seconds):
    assert read_metric(pattern, None, output)[0] == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("output", "pattern", "unit", "cause"),
    [
        ("100 img/s", FIRST, "ms", "Leave out --metric-unit"),
        ("100 ms", FIRST, "/s", "Leave out --metric-unit"),
        ("Time (s): 100", FIRST, "ms", "Leave out --metric-unit"),
        ("500m/s", FIRST, None, "a thousandth or a million"),
        ("5 kb/s", FIRST, None, "bits or bytes"),
        ("tokens/s: 1.2B", FIRST, None, "bytes or billions"),
        ("5 Mapples/s", FIRST, None, "may be a prefix"),
        ("img/s 126 ms/step 8", r"s (\d+)", None, "Print commas"),
        ("took 1 250 ms", r"(\d+) ms", None, "only a part"),
        ("took 1 250 ms", r"took (\d+)", "ms", "only a part"),
        ("took 1:20", r"took (\d+)", "s", "Widen its group"),
        ("took -3 s", r"took (\S+)", None, "Widen its group"),
        ("took nan s", r"took (\S+)", None, "not plainly a number"),
        ("1.250 ms\n900,5 ms", r"(\S+) ms", None, "two ways"),
        ("5 img/s\n0 img/s", FIRST, None, "above zero"),
        ("5 img/s\n3 MB/s", FIRST, None, "both byte and img"),
        ("step 1 took 5 ms\nstep 2 took 3 s", r"(\d+) ms", None, "misses 'step 2 took 3 s'"),
        ("read 900 MB/s\nread 1.1 GB/s", r"([\d.]+) MB/s", None, "Leave the unit out"),
        ("4.00it/s\n2.00s/it", r"([\d.]+)it/s", None, "Leave the unit out"),
        (bar("4.00it/s", "2.00s/it"), r"([\d.]+)it/s", None, "Leave the unit out"),
        (bar("4.00it/s") + bar("2.00s/it"), r"([\d.]+)it/s", None, "Leave the unit out"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cure(output, pattern, unit, cause):
    with pytest.raises(Failure, match=cause):
        read_metric(pattern, unit, output)
