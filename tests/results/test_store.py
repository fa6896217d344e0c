import json

import jsonschema
import pytest

import pinbench
from generate.schemas import FORMATS, schema_text
from pinbench.results import store
from pinbench.results.run import SourceFile
from pinbench.system import SCHEMAS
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


def test_a_document_that_could_not_be_opened_is_never_written(tmp_path):
    run = pinbench.load(STORED)
    with pytest.raises(ValueError, match="has no definition"):
        store.save(run.model_copy(update={"definitions": {}}), tmp_path / "r.json")
    assert list(tmp_path.iterdir()) == []


def test_a_result_over_100_mb_opens_whole(tmp_path):
    files = {f"{number}.py": SourceFile(sha256="0" * 64, text="x" * 999_999) for number in range(106)}
    run = pinbench.load(STORED).model_copy(update={"sources": {"large": files}})
    store.save(run, tmp_path / "r.json")
    assert (tmp_path / "r.json").stat().st_size > 101 << 20
    assert pinbench.load("r.json") == run


@pytest.mark.parametrize("path", sorted(STORED.parent.glob("*.json")), ids=lambda path: path.name)
def test_a_sound_document_passes_wherever_its_head_ends(monkeypatch, tmp_path, path):
    whole = pinbench.load(path)
    (tmp_path / "sorted.json").write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True), "utf-16")
    for size in range(100, path.stat().st_size, path.stat().st_size // 40):
        monkeypatch.setattr(store, "_HEAD_BYTES", size)
        assert pinbench.load(path) == pinbench.load("sorted.json") == whole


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
        (lambda: " " * 2_000_000, "is not JSON"),
        (lambda: json.dumps({"rows": [1] * 1_000_000}), 'no "kind"'),
        (lambda: edited(lambda run: run.update(schema_version=2)), "Upgrade pinbench"),
        (lambda: edited(lambda run: run["build"].pop("commit")), "$.build: 'commit' is a required"),
        (lambda: edited(lambda run: run["cases"][0].update(seconds="fast")), "$.cases[0].seconds"),
        (lambda: edited(lambda run: run["cases"][0].update(throughput=1e6)), "not items divided by seconds"),
        (lambda: edited(lambda run: run["cases"][0].update(replicates=[])), "not the mean of the replicates"),
        (lambda: edited(lambda run: run["cases"][0]["replicates"][0].update(samples=[9])), "mean of the samples"),
        (lambda: edited(lambda run: run["cases"][0].update(interval=[8, 9])), "does not contain seconds"),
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


@pytest.mark.parametrize("path", sorted(STORED.parent.glob("*.json")), ids=lambda path: path.name)
def test_a_document_that_is_written_in_pieces_is_written_whole(path, tmp_path):
    store.save(document := pinbench.load(path), tmp_path / "saved.json")
    assert "".join((tmp_path / "saved.json").read_text().split()) == "".join(document.model_dump_json().split())


def test_a_fault_in_any_case_keeps_a_document_from_being_saved(tmp_path):
    run = pinbench.load(STORED)
    broken = run.cases[0].model_copy(update={"seconds": -1})
    with pytest.raises(jsonschema.ValidationError):
        store.save(run.model_copy(update={"cases": [*run.cases, broken]}), tmp_path / "saved.json")
    assert not (tmp_path / "saved.json").exists()
