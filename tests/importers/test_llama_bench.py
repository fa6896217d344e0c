import json

import pytest

from pinbench.system.errors import UsageError
from tests.importers.samples import imported, llama_test

TABLE = """\
| model         |     size | params | backend | ngl |               test |             t/s |
| ------------- | -------: | -----: | ------- | --: | -----------------: | --------------: |
| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CUDA    |  99 |              pp512 | 2000.00 ± 12.50 |
| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CUDA    |  99 |              tg128 |    64.00 ± 0.25 |
| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CUDA    |  99 | pp512+tg128 @ d512 |   320.00 ± 1.75 |
"""
BUILD = "\nbuild: abc1234 (5000)\n"
TESTS = [llama_test(), llama_test(n_prompt=0, n_gen=128), llama_test(n_gen=128, n_depth=512)]
PASTED = {
    "an old version": TABLE.replace("pp512 |", "pp 512 |").replace("7B Q4", "7B mostly Q4"),
    "logs between the rows": "$ llama-bench\n" + TABLE.replace("\n", "\nggml: uma: 0 | fp16: 1 | warp size: 32\n"),
    "colours": "".join(f"\x1b[32m{line}\x1b[0m\n" for line in TABLE.splitlines()),
    "Windows": TABLE.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1": TABLE.encode("latin-1"),
    "another code page": TABLE.replace("±", "┬▒"),
    "a web page": "".join(line.strip("| ").replace("|", "\t") + "\n" for line in TABLE.splitlines()).rstrip(),
    "capitals": TABLE.replace("model", "Model").replace("t/s", "T/S").replace("pp", "PP"),
    "decimal commas": TABLE.replace(".", ","),
    "remarks": TABLE.replace("t/s |", "t/s | Notes |").replace("0.25 |", "0.25 | warm |"),
}


def names(run):
    return [(case.workload, case.params, case.items) for case in run.cases]


def test_the_table_gives_tokens_a_second_and_no_interval():
    run = imported("  Device 0: Some GPU, compute capability 8.9\n" + TABLE + BUILD)
    assert [(case.workload, case.seconds, case.interval) for case in run.cases] == [
        ("llama-bench/pp512", 0.256, None),
        ("llama-bench/tg128", 2, None),
        ("llama-bench/pp512+tg128@d512", 2, None),
    ]
    assert (run.build.commit, run.settings.device, run.hardware.gpus[0].model) == ("abc1234", "gpu", "Some GPU")


def test_the_json_its_lines_and_the_table_name_the_same_cases():
    run = imported(json.dumps(TESTS))
    assert (run.cases[0].throughput, run.settings.threads) == (pytest.approx(2000), 8)
    assert run.cases[0].interval == pytest.approx((0.25404, 0.25797), abs=1e-5)
    assert imported("\nloading\n".join(map(json.dumps, TESTS))).cases == run.cases
    assert names(imported(TABLE)) == names(run)


@pytest.mark.parametrize("way", PASTED)
def test_a_table_as_people_paste_it_reads_like_the_clean_one(way):
    assert imported(PASTED[way]).cases == imported(TABLE).cases


def test_a_setting_is_a_param_only_where_it_varies():
    run = imported(json.dumps([llama_test(), llama_test(flash_attn=True)]))
    assert [case.params["fa"] for case in run.cases] == [0, 1]
    assert run.settings.modes == {"backend": "CUDA", "ngl": "99"}


def test_tables_are_named_by_labels_titles_builds_or_places():
    def series(text, *labels):
        return list(dict.fromkeys(case.params.get("series") for case in imported(text, labels).cases))

    builds = TABLE + BUILD + TABLE + BUILD.replace("abc", "def")
    assert series(builds) == ["abc1234", "def1234"]
    assert imported(builds, only="def1234").build.commit == "def1234"
    assert series(builds, "old", "new") == ["old", "new"]
    assert series(f"Before:\n{TABLE}## After\n{TABLE}") == ["Before", "After"]
    assert series(TABLE + TABLE) == ["table 1", "table 2"]
    assert series(TABLE + TABLE.replace("7B", "13B")) == [None]


def test_each_column_of_rates_is_a_series():
    run = imported("| Model | Test | t/s (main) | t/s (PR) | Speedup |\n| m | tg128 | 32.00 | 64.00 | 2.00 |\n")
    assert [(case.params, case.seconds) for case in run.cases] == [
        ({"model": "m", "series": "main"}, 4),
        ({"model": "m", "series": "PR"}, 2),
    ]


def test_a_last_row_that_is_cut_anywhere_gives_no_wrong_figure():
    whole = imported(TABLE).cases
    for end in range(TABLE.rindex("| llama") + 3, len(TABLE)):
        run = imported(TABLE[:end])
        assert [case.seconds for case in run.cases] == [case.seconds for case in whole[: len(run.cases)]]
        assert len(run.cases) == 3 or "cut off" in run.warnings[0]


def test_a_debug_build_and_a_wide_scatter_get_warnings():
    run = imported("warning: debug build, performance may be affected\n" + TABLE.replace("0.25", "30.25"))
    assert ["debug build" in run.warnings[0], "understates the mean time" in run.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("64.00", "1.2k"), "line 4: .* should read like"),
        (TABLE.replace("   tg128", "tg128@pp64"), "line 4: A row has 7 cells"),
        (TABLE.replace("|  99 |   ", "|", 1), "line 3: A row has 7 cells"),
        (json.dumps(TESTS)[:-20], "cut short"),
        (json.dumps([llama_test(n_prompt=0)]), "no tokens"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        imported(text)
