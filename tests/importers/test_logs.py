import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.system.errors import UsageError
from pinbench.workloads.catalog import built_in
from tests.importers import samples
from tests.importers.samples import figures, imported
from tests.support.supervisors import task

LOGS = {name: getattr(samples, name) for name in ("SCORES", "SPEEDS", "PROFILE", "SPARSE_OP", "SPARSE_DOT", "CONVNETS")}
NOISE = {
    "timestamps": lambda text: "".join(f"2018-05-01T10:00:00.1234567Z {line}" for line in text.splitlines(True)),
    "colours": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()),
    "warnings": lambda text: text.replace("\n", "\nmodule.py:67: UserWarning: 2 shapes differ\n"),
    "warnings that look like facts": lambda text: text.replace("\n", "\nWARNING: no network: timeout\n"),
    "no logger's prefix": lambda text: text.replace("INFO:root:", ""),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last line break": str.rstrip,
}


def test_a_score_log_is_the_built_in_work_and_states_nothing_else():
    run = imported(samples.SCORES)
    assert figures(run)[1:] == [
        ("inference/alexnet", 32, "float32", [64.5]),
        ("inference/vgg-11", 1, "float32", [4.25]),
    ]
    assert (run.cases[1].seconds, run.cases[1].interval) == (32 / 64.5, None)
    assert run.cases[0].fingerprint == task(*built_in("inference/alexnet")).fingerprint
    assert (run.started, run.build.commit, run.hardware.cpu.model, run.settings.threads) == (None,) * 4


def test_a_log_of_two_devices_keeps_them_apart():
    both = samples.SCORES + samples.SCORES.replace("cpu", "gpu")
    assert {case.params["series"] for case in imported(both).cases} == {"cpu", "gpu"}
    on_gpu = imported(both, only="GPU")
    assert (on_gpu.settings.device, figures(on_gpu)) == ("gpu", figures(imported(samples.SCORES)))


def test_options_never_make_two_cases_one():
    with pytest.raises(UsageError, match="holds both inference/alexnet and inference/vgg-11"):
        imported(samples.SCORES, workload="inference/resnet-50")
    with pytest.raises(UsageError, match="gives batch as 1, 32"):
        imported(samples.SCORES, params={"batch": 64})
    assert imported(samples.SCORES, params={"dtype": "float16"}).cases[0].params["dtype"] == "float16"


def test_a_repeated_case_says_that_it_is_a_mean():
    case = imported(samples.SCORES + samples.SCORES.replace("20.0", "22.0")).cases[0]
    assert (20 < case.throughput < 22, "mean of 2 figures, up to 10% apart" in case.warnings[0]) == (True, True)


def test_a_last_score_is_whole_if_it_has_the_decimals_of_the_others():
    assert imported(samples.SCORES.replace("0000\n", "\n").rstrip()).cases == imported(samples.SCORES).cases


def test_a_speed_counts_once_however_many_metrics_repeat_it():
    run = imported(samples.SPEEDS)
    assert (figures(run), run.settings.device) == ([("training/unnamed", [100, 50])], "gpu:0,1")


def test_a_training_logs_speed_is_its_work_over_its_time():
    speeds = [80, 80, 5, 80, 80]
    log = "".join(f"Epoch[0] Batch [{at}]\tSpeed: {speed}.00 samples/sec\n" for at, speed in enumerate(speeds))
    assert imported(log).cases[0].throughput == pytest.approx(20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_figures_far_down_a_long_log_keep_their_line_numbers(encoding):
    log = "a line of no interest\n\n" * 10_000 + "größer €€€€€€€€\n" * 10_000 + samples.SCORES
    assert imported(log.encode(encoding)).cases == imported(samples.SCORES).cases
    with pytest.raises(UsageError, match="line 30004: It should read"):
        imported(log.replace("64.500000", "64,5").encode(encoding))


def test_a_profiles_counters_are_no_times():
    (case,) = imported(samples.PROFILE).cases
    assert [(each.name, each.count, each.seconds) for each in case.profile] == [
        ("_zeros", 4, 0.05),
        ("Concat", 10, 0.02),
    ]
    assert (case.seconds, case.readings[0].unit) == (None, "kB")
    before, _ = imported(samples.RETYPED_PROFILES).cases
    assert (before.params, [each.name for each in before.profile]) == ({"series": "Before"}, ["slice", "_zeros"])


def test_the_sparse_scripts_have_their_own_units():
    forward, _, backward, _ = imported(samples.SPARSE_OP).cases
    assert (forward.params, forward.seconds) == (
        {"shape": [500, 100000, 100], "density": 0.05, "storage": "sparse"},
        0.01,
    )
    assert (forward.gflops, backward.workload) == (pytest.approx(50), "sparse/csrt-dense")
    assert [case.seconds for case in imported(samples.SPARSE_DOT).cases] == pytest.approx([0.0021, 0.01])


def test_a_convnet_log_gives_each_phase_once():
    assert [(name, phase, values) for name, _, phase, _, values in figures(imported(samples.CONVNETS))] == [
        *(("convnets/vgg-a", phase, [time]) for phase, time in (("forward", 100), ("backward", 230), ("total", 330))),
        ("layers/l5", "forward", [5]),
        ("layers/l5", "backward", [13.25]),
    ]


def test_asv_results_keep_failures_skips_and_sizes_apart_from_times():
    results = {
        "a.time_x": [[0.5, None, float("nan"), 2.0], [["1", "2"], ["'u'", "'v'"]], "hash", [7, 7, 7, 8]],
        "a.mem_x": [[728]],
    }
    columns = ["result", "params", "version", "stats_repeat"]
    cases = imported(
        json.dumps({"version": 2, "commit_hash": "abc", "result_columns": columns, "results": results})
    ).cases
    assert [case.status for case in cases] == ["ok", "failed", "unsupported", "ok", "unsupported"]
    assert (cases[3].params, cases[3].seconds) == ({"param1": 2, "param2": "v"}, 2)
    assert (cases[3].readings[0].details, cases[4].readings[0].unit) == ({"stats_repeat": 8}, "bytes")
    assert imported('{"version": 1, "commit_hash": "abc", "results": {"a.time_x": 0.25}}').cases[0].seconds == 0.25


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("log", LOGS)
def test_a_log_as_it_is_really_saved_reads_like_the_clean_one(log, noise):
    assert imported(NOISE[noise](LOGS[log])).cases == imported(LOGS[log]).cases


@pytest.mark.parametrize("text", [*LOGS.values(), samples.TABLE], ids=[*LOGS, "TABLE"])
def test_a_last_line_that_is_cut_anywhere_gives_no_wrong_figure(text):
    def values(run):
        return {(case.workload, each.label, each.value) for case in run.cases for each in case.readings}

    whole, start = values(imported(text)), text.rstrip().rindex("\n") + 1
    for end in range(start + 1, len(text)):
        run = imported(text[:end])
        assert values(run) <= whole, text[start:end]
        has_figure = any(character.isdigit() for character in text[start:end].partition("]")[2] or text[start:end][12:])
        is_named = any("cut off" in each for each in run.warnings)
        assert values(run) == whole or not has_figure or is_named, text[start:end]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (samples.SCORES.replace("64.500000", "64,5"), r"line 4: It should read"),
        (samples.SCORES.partition("\n")[2], "line 2: No line before it names the network"),
        (samples.SPARSE_OP.replace("0.02000", ""), "line 3: A row has a value for each"),
        (samples.SCORES + samples.SPEEDS, "Import each on its own"),
        ('{"results": ' + "[" * 100_000, "nested too deeply"),
        ('{"kind": "run"}', "own results need no import"),
        ("x" * 20_000, "line 1 has over 10,000 characters"),
        ("", "no figure"),
        (samples.SCORES + samples.SCORES.replace("20.0", "2.0"), "Lines 3 and 10 both give inference/alexnet"),
        (samples.CONVNETS + samples.CONVNETS.replace("Some", "Another"), "line 13: A run on a second GPU"),
        (samples.SPEEDS + "Namespace(batch_size=32)\n" + samples.SPEEDS, "line 5: A second training run"),
        (samples.SPARSE_OP.replace("\n5.0", "\n[1,0]<stdout>: 5.0"), "line 3: A row has a value for each"),
        (samples.RETYPED_PROFILES.replace("50|10|15|12.5", "50 ms|10 ms|15 ms|12.5 ms"), "line 5: A row has a name"),
        (samples.SCORES.replace("64.500000", "1.2k"), "line 4: It should read"),
        (samples.SPEEDS.replace("50.00", "1.2k"), "line 4: It should read"),
        (samples.SPEEDS.replace("50.00", "0.00"), "line 4: A speed of zero"),
        (samples.PROFILE.replace("(ms)", "(us)"), "these are in us"),
    ],
    ids=range(17),
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        imported(text)


@given(st.sampled_from([*LOGS.values(), samples.TABLE, samples.RETYPED_PROFILES]), st.data())
def test_a_damaged_file_gives_a_run_or_a_message(text, data):
    start = data.draw(st.integers(0, len(text)))
    damaged = (
        text[:start] + data.draw(st.text('0e.,|;\t\n -"x', max_size=4)) + text[start + data.draw(st.integers(0, 30)) :]
    )
    try:
        outcome = imported(damaged).cases
    except UsageError as error:
        outcome = str(error)
    assert outcome
