import pytest

from pinbench.system.errors import UsageError
from tests.importers.samples import TABLE, figures, imported

CLEAN = figures(imported(TABLE))
PAIRS = "Batch,Alexnet,,VGG-16,\n1,10.5,11.5,3.5,4.5\n"
SAVED = {
    "a title and empty rows": "Results, May 2018\n\nBatch,Alexnet,Inception-BN,ResNet 50\n,,,\n"
    "1,120.5,80.25,40.75\n\n32,1450.5,510.25,210.75\n",
    "semicolons and decimal commas": "BATCH SIZE;ALEXNET;inception_bn;resnet50\r\n1;120,5;80,25;40,75\r\n"
    "32;1.450,5;510,25;210,75\r\n",
    "tabs, from the second column on": "\tBatch\tAlexnet\tInception-BN\tResNet-50\n\t1\t120.5\t80.25\t40.75\n"
    "\t32\t1,450.5\t510.25\t210.75\n",
    "bold cells": TABLE.replace("120.5", "**120.5**").replace("Batch", "**Batch**").replace("32", "__32__"),
    "quotes": '"Batch","Alexnet","Inception-BN","ResNet 50"\n"1","120,5","80,25","40,75"\n'
    '"32","1 450,5","510,25","210,75"\n',
    "spaces": "Batch  Alexnet  Inception-BN  ResNet 50\n1      120.5    80.25    40.75\n"
    "32     1450.5   510.25   210.75",
    "the batch last": "Speed by network, batch size\nAlexnet,Inception-BN,ResNet 50,Batch\n-,-,-,-\n"
    "120.5,80.25,40.75,1\n1450.5,510.25,210.75,32",
    "the batch last, after remarks": "| Notes | Alexnet | Inception-BN | ResNet 50 | **Batch size** |\n|-|-|-|-|-|\n"
    "| | 120.5 | 80.25 | 40.75 | 1 |\n| 2 sockets | 1450.5 | 510.25 | 210.75 | 32 |\n",
    "remarks with commas": "Batch,Alexnet,Inception-BN,ResNet 50,Remarks\n1,120.5,80.25,40.75,cold, and noisy\n"
    "32,1450.5,510.25,210.75\n",
    "remarks under any heading": "Batch;Alexnet;Who;Inception-BN;ResNet 50\n1;120,5;me;80,25;40,75\n"
    "32;1450,5;;510,25;210,75\n",
    "a row for each pair": "Model,Throughput (images/s),Batch\nAlexnet,120.5,1\nInception-BN,80.25,1\n"
    "ResNet 50,40.75,1\nAlexnet,1450.5,32\nInception-BN,510.25,32\nResNet 50,210.75,32",
    "a repeated header": TABLE.replace("| 32", TABLE.partition("\n")[0] + "\n| 32"),
}


def test_a_table_is_read_row_by_row():
    assert CLEAN[2:4] == [
        ("inference/resnet-50", 1, "float32", [40.75]),
        ("inference/alexnet", 32, "float32", [1450.5]),
    ]
    assert imported(TABLE).cases[3].throughput == pytest.approx(1450.5)


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(way):
    assert figures(imported(SAVED[way])) == CLEAN


def test_networks_may_run_down_the_side():
    turned = "Model,Batch 1,Batch 32\nAlexnet,120.5,1450.5\nInception-BN,80.25,510.25\nResNet 50,40.75,210.75\n"
    assert sorted(figures(imported(turned))) == sorted(CLEAN)


def test_a_remark_is_kept_and_one_on_the_dtype_gets_a_warning():
    run = imported("Model,Batch 1,Comment\nAlexnet,120.5,in FP16\n")
    assert (run.cases[0].readings[0].details, "remarks on FP16" in run.warnings[0]) == ({"remark": "in FP16"}, True)


def test_a_last_batch_size_that_seems_cut_is_left_out():
    run = imported("Alexnet,Batch\n10.5,32\n20.5,64\n30.5,12")
    assert (len(run.cases), "cut off" in run.warnings[0]) == (2, True)


def test_two_columns_under_one_heading_need_labels():
    for text in (PAIRS, PAIRS.replace(",,VGG-16,", ",VGG-16")):
        with pytest.raises(UsageError, match=r"line \d: \d columns stand under .* --labels"):
            imported(text)
        assert [each[-1] for each in figures(imported(text, ("page", "mine"), only="mine"))] == [[11.5], [4.5]]
    labelled = imported(PAIRS.replace("\n", "\n,old,new,old,new\n", 1))
    assert [case.params["series"] for case in labelled.cases] == ["old", "new"] * 2


def test_tables_are_told_apart_by_their_titles():
    assert {case.params["series"] for case in imported(f"Small:\n{TABLE}\n### Large\n{TABLE}").cases} == {
        "Small",
        "Large",
    }
    with pytest.raises(UsageError, match="tells these 2 tables apart"):
        imported(TABLE + TABLE)


def test_no_row_or_cell_is_dropped_silently():
    run = imported(TABLE.replace("510.25", "OOM") + "| mean | 785.5 | 80.25 | 125.75 |\n")
    assert (run.cases[4].status, run.cases[4].error) == ("unsupported", "The table gives no figure (OOM).")
    assert run.warnings == ["Line 5 has no batch size, and was left out: | mean | 785.5 | 80.25 | 125.75 |"]


def test_times_need_their_unit():
    times = "Latency in ms\n" + TABLE
    with pytest.raises(UsageError, match="--unit"):
        imported(times)
    assert imported(times, unit="ms").cases[0].seconds == pytest.approx(0.1205)


@pytest.mark.parametrize("text", ["Batch,Alexnet\nimages,ms\n1,3.5\n", "Alexnet,Batch\n(ms),images\n3.5,1\n"])
def test_a_row_of_units_counts(text):
    with pytest.raises(UsageError, match="may hold times"):
        imported(text)
    assert figures(imported(text, unit="ms")) == [("inference/alexnet", 1, "float32", [3.5])]


def test_a_bare_vgg_is_neither_depth():
    run = imported("Batch,VGG\n1,5.5\n")
    assert (run.cases[0].fingerprint, "VGG-11 or VGG-16" in run.warnings[0]) == (None, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Batch;Alexnet\n32;1,450\n", "line 2: 1,450 can be read with a decimal comma or"),
        ("Batch;Alexnet\n32;1.450\n", "line 2: 1.450 can be read"),
        ("Batch\tAlexnet\n1\t282\n32\t1.450\n", "line 3: 1.450 can be read"),
        ("Batch  Alexnet  VGG-16\n1               3.5\n2      9.5      4.5\n", "line 2: It has too few cells"),
        ("Batch,Alexnet\n1,100\n1,300\n", "Lines 2 and 3 both give inference/alexnet .* 3.00× apart"),
        ("Latency in ms\nOn one socket\n" + TABLE, "may hold times"),
        ("Batch,Alexnet (sec)\n1,3.5\n", "may hold times"),
        ("Batch,Alexnet (us)\n1,3.5\n", "Convert them to ms"),
        ("Batch,Alexnet (ms),VGG-16 (images/s)\n1,3.5,48\n", "different units: images/s, ms"),
        ("Batch;Alexnet;VGG-16\n32;14,5;3.5\n", "one decimal mark"),
        ("Alexnet,Batch\n14,5,32\n", "line 2: It has more cells than the header"),
        ("Batch,Alexnet,Notes\n32,14,5\n", "line 2: 5, under Notes, may belong to a figure"),
        ("Model,Top-1,Batch\nAlexnet,57.1,32\n", "'Top-1' may be no speed"),
        ("Batch,Alexnet,Precision\n32,14.5,fp16\n", "under Precision, is no number"),
        ("Batch,Alexnet\n32,14,5\n", "line 2: .* save with semicolons"),
        (TABLE.replace("80.25", "80.25 (new)"), "line 3: '80.25 \\(new\\)', under Inception-BN, is no number"),
    ],
)
def test_an_ambiguous_cell_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        imported(text)


def test_a_unit_that_the_table_contradicts_is_refused():
    with pytest.raises(UsageError, match="says ms, and --unit says s"):
        imported("Batch,Alexnet (ms)\n1,3.5\n", unit="s")
    assert imported("Run time of a day, in images/s\n" + TABLE, unit="/s").cases == imported(TABLE).cases


@pytest.mark.parametrize(
    ("words", "unit"),
    [
        ("k images/s", None),
        ("kimg/s", "/s"),
        ("thousands of samples per second", None),
        ("images/min", None),
        ("images/s (x1000)", None),
        ("batches/s", None),
        ("GFLOPS", None),
        ("ms/image", "ms"),
        ("seconds per epoch", "s"),
        ("time in minutes", "s"),
        ("time in microseconds", "ms"),
        ("time in ms", "s"),
    ],
)
def test_a_unit_that_would_be_dropped_is_refused(words, unit):
    for text in (f"Results, {words}\n{TABLE}", f"Batch,Alexnet ({words})\n1,3.5\n"):
        with pytest.raises(UsageError, match=r"Convert|--unit says"):
            imported(text, unit=unit)


def test_a_rate_of_something_else_above_a_table_is_not_its_unit():
    assert imported(f"Downloaded at 3.5 MB/s\n{TABLE}").cases == imported(TABLE).cases
