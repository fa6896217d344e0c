"""Imported runs, through the commands that take them."""

import shlex
from pathlib import Path

import pinbench as api
from pinbench.report.figures import run_origin
from tests.importers import samples
from tests.support.cli import document, pinbench


def test_two_eras_logs_get_no_verdict_and_their_vggs_are_incomparable():
    Path("old.log").write_text(samples.SCORES)
    pinbench("import", "old.log", "--cpu", "Old Xeon", "-o", "a.json")
    facts = ("--setup", "KMP_BLOCKTIME=1 mxnet:mkldnn", "--commit", "48749a5", "--cpu", "New Xeon", "--threads", 36)
    run = document("import", "-", *facts, "-o", "b.json", stdin=samples.LATER_SCORES.replace("20.0", "900.0"))
    assert (run["build"]["commit"], run["settings"]["threads"], run["imported"]["file"]) == ("48749a5", 36, None)

    explanation = document("explain", "a.json", "b.json", status=3)
    alexnet, _, vgg = explanation["cases"]
    assert (alexnet["verdict"], round(1 / alexnet["ratio"])) == ("undecided", 45)
    assert (vgg["verdict"], "VGG-11 against VGG-16" in vgg["reason"]) == ("incomparable", True)
    differences = {each["field"]: (each["a"], each["b"]) for each in explanation["differences"]}
    assert differences["definitions.inference/vgg-11.layers.conv"] == (8, 13)
    assert list(differences)[-1] == "hardware.cpu.model"
    assert "imported from a log" in pinbench("reproduce", "a.json", status=2).stderr


def test_two_imported_profiles_put_the_changed_operator_first():
    for name in ("before", "after"):
        pinbench("import", "-", "--only", name, "-o", f"{name}.json", stdin=samples.RETYPED_PROFILES)
    first = document("explain", "before.json", "after.json")["operators"][0]
    assert (first["name"], first["a_seconds"], first["b_seconds"]) == ("slice", 0.0905, 0.0105)


def test_the_audit_flags_a_rate_beyond_the_peak():
    pinbench("import", "-", "-o", "r.json", stdin=samples.SPARSE_OP)
    assert "Give it with --peak-gflops" in pinbench("validate", "r.json").stdout
    findings = pinbench("validate", "r.json", "--peak-gflops", 147, "--strict", status=1).stdout.splitlines()
    (beyond,) = (line for line in findings if "cannot pass" in line)
    assert "csr-dense" in beyond
    assert "storage=dense: This rate needs 500 GFLOP/s" in beyond


def test_a_file_over_the_limit_is_refused():
    with Path("large.log").open("wb") as file:
        file.truncate(101 << 20)
    assert "over 100 MB" in pinbench("import", "large.log", status=2).stderr


def test_a_reports_command_for_an_import_gives_the_same_figures():
    Path("t.md").write_text(samples.TABLE)
    run = document("import", "t.md", "--unit", "ms", "--set", "dtype=float16", "--setup", "A=1 mxnet", "-o", "r.json")
    (command,) = run_origin(api.load("r.json"), "r.json").commands
    again = document(*shlex.split(command)[1:])
    assert (again["cases"], again["setup"]) == (run["cases"], "A=1 mxnet")
    Path("t.md").write_text(samples.SCORES)
    assert run_origin(api.load("r.json"), "r.json").commands == ()
