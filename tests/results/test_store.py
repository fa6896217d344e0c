import json

import jsonschema
import pytest

import pinbench
from pinbench.results import store
from pinbench.results.schema import FORMATS, schema_text
from pinbench.system.paths import SCHEMAS
from tests.support.cli import FIXTURES
from tests.support.cli import pinbench as command

STORED = FIXTURES / "documents" / "run-1.json"


@pytest.mark.parametrize("kind", FORMATS)
def test_the_schema_file_is_that_of_the_model(kind):
    assert (SCHEMAS / f"{kind}.schema.json").read_text() == schema_text(kind), "run `nox -s schemas`"


@pytest.mark.parametrize("path", sorted(STORED.parent.glob("*.json")), ids=lambda path: path.name)
def test_a_stored_document_opens_whole(path):
    assert pinbench.load(path).model_dump(mode="json", exclude_unset=True) == json.loads(path.read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "r.json").write_text(STORED.read_text(), encoding=encoding, newline="\r\n")
    assert pinbench.load("r.json") == pinbench.load(STORED)


def test_an_invalid_document_is_never_written(tmp_path):
    run = pinbench.load(STORED)
    broken = run.model_copy(update={"cases": [run.cases[0].model_copy(update={"seconds": -1.0})]})
    with pytest.raises(jsonschema.ValidationError):
        store.save(broken, tmp_path / "r.json")
    assert list(tmp_path.iterdir()) == []


def edited(edit):
    data = json.loads(STORED.read_bytes())
    edit(data)
    return json.dumps(data)


@pytest.mark.parametrize(
    ("make_text", "cause"),
    [
        (lambda: STORED.read_text()[:500], "cut short"),
        (lambda: "[1, 2]", 'no "kind"'),
        (lambda: "[" * 100_000, "nested too deeply"),
        (lambda: " " * (store.LARGEST_BYTES + 1), "over 100 MB"),
        (lambda: edited(lambda run: run.update(schema_version=2)), "Upgrade pinbench"),
        (lambda: edited(lambda run: run["build"].pop("commit")), "$.build: 'commit' is a required"),
        (lambda: edited(lambda run: run["cases"][0].update(seconds="fast")), "$.cases[0].seconds"),
        (lambda: edited(lambda run: run["cases"][0].update(throughput=1e6)), "not items divided by seconds"),
        (lambda: edited(lambda run: run["cases"][0].update(replicates=[])), "not the median of the replicates"),
        (lambda: edited(lambda run: run["cases"][0]["replicates"][0].update(samples=[9])), "median of the samples"),
        (lambda: edited(lambda run: run["cases"][0].update(interval=[1e-9, 9])), "at least six replicates"),
        (lambda: edited(lambda run: run.update(definitions={})), "has no definition"),
    ],
)
def test_validate_names_the_cause_and_goes_on(tmp_path, make_text, cause):
    (tmp_path / "bad.json").write_text(make_text())
    output = command("validate", "bad.json", STORED, status=1).stdout
    assert cause in output
    assert "run-1.json is a valid run" in output


def test_frame_has_a_row_for_each_case():
    run = pinbench.load(STORED)
    table = pinbench.frame([STORED], run)
    assert list(table["batch"]) == [case.params["batch"] for case in run.cases] * 2
    assert list(table["throughput"]) == [case.throughput for case in run.cases] * 2
    assert set(table["commit"]) == {run.build.commit}
    assert "seconds" in pinbench.frame([])
