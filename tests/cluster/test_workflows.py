import csv
import json
import re

import pytest

from tests.support.actions import Runner
from tests.support.history import History
from tests.support.plans import SIX, small_plan
from tests.support.planted import BENCH, kernel, planted_history

GATED = {"tests/benchmarks/bench_host.py": BENCH}
HOSTILE = '$(touch owned) `touch owned` "; touch owned; " ${{ secrets.TOKEN }}'


def gate(history, folder, description=HOSTILE):
    runner = Runner(
        history.path, folder, {"github.event.pull_request.body": description, "inputs.options": "--threads 1"}
    )
    runner.workflow("gate.yml")
    assert not list(folder.rglob("owned"))
    return runner


@pytest.fixture(scope="module")
def pull_request(tmp_path_factory):
    """Gives a function that makes HEAD the merge of a branch with so much work, against 200."""
    history = planted_history(tmp_path_factory.mktemp("gated") / "project", [200])
    base = history.commit("base", GATED)

    def merged(rounds):
        history.git("checkout", "--detach", base)
        branch = history.commit(f"Work {rounds} <b>|", kernel(rounds) | {"changes.txt": "proposed"})
        history.git("checkout", "-B", "main", base)
        history.git("merge", "--no-ff", "--message=Merge", branch)
        return history

    return merged


@pytest.mark.integration
def test_the_gate_fails_a_planted_ten_percent_unless_it_is_accepted(pull_request, tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    history = pull_request(220)
    refused = gate(history, tmp_path / "first")
    assert refused.failed == [1], refused.log
    assert re.search(r"kernel.* \| 1\.\d+× slower \|", refused.summary)

    accepted = gate(history, tmp_path / "second", f"{HOSTILE}\r\npinbench-accept: host/kernel\r\n")
    assert (accepted.failed, "slower, accepted" in accepted.summary) == ([], True), accepted.log


@pytest.mark.integration
def test_a_push_only_builds_and_saves_the_cache(pull_request, tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    context = {"github.event_name": "push", "github.event.pull_request.body": ""}
    (runner := Runner(pull_request(220).path, tmp_path / "runner", context)).workflow("gate.yml")

    assert (runner.failed, runner.summary) == ([], ""), runner.log
    assert runner.log.index("/frameworks/") < runner.log.index("actions/cache/save")


@pytest.mark.matrix
def test_the_gate_passes_an_unchanged_head(pull_request, tmp_path, monkeypatch):
    monkeypatch.setenv("PINBENCH_RUNTIME", "local")
    runner = gate(pull_request(200), tmp_path / "runner")
    assert (runner.failed, "same, within 5%" in runner.summary) == ([], True), runner.log


@pytest.mark.matrix
def test_the_nightly_reuses_its_images_and_keeps_a_night_whose_report_failed(registry, engine, tmp_path):
    history = History(tmp_path / "team")
    small_plan(history.path, [SIX], more='budget = "1ms"')
    history.commit("plan")
    context = {"inputs.plan": "", "vars.PINBENCH_REGISTRY": registry, "github.run_id": 1, "github.run_attempt": 1}
    first, second = (Runner(history.path, tmp_path / "runners", dict(context)) for _ in range(2))
    damaged = tmp_path / "runners" / "cache" / "damaged.json"
    damaged.parent.mkdir(parents=True)
    damaged.write_text("{")
    first.workflow("nightly.yml")
    assert (first.failed, "damaged.json is not JSON" in first.log) == ([1], True), first.log
    damaged.unlink()
    (result, _) = damaged.parent.iterdir()
    engine.images.remove(json.loads(result.read_bytes())["runs"][0]["runtime"]["image"])
    second.workflow("nightly.yml")

    assert (second.failed, "Pulled" in second.log, "Building" in second.log) == ([], True, False), second.log
    with (tmp_path / "runners" / "artifacts" / "report" / "report.csv").open() as table:
        assert sorted(row["workload"] for row in csv.DictReader(table)) == ["one"] * 2 + ["two"] * 2
    assert ("History" in first.summary, "History" in second.summary) == (False, True)


@pytest.mark.matrix
def test_the_manual_bisection_names_the_commit(registry, tmp_path):
    history = planted_history(tmp_path / "project", [50])
    history.commit("The benchmark", {"bench.py": BENCH})
    culprit = history.commit(f"Slower {HOSTILE}", kernel(150))
    inputs = {"old": "project@HEAD~1", "new": "project@HEAD", "workload": "bench.py", "threshold": "50%"}
    context = {f"inputs.{name}": value for name, value in inputs.items()} | {"vars.PINBENCH_REGISTRY": registry}
    runner = Runner(history.path, tmp_path / "runner", context)
    runner.workflow("bisect.yml")
    assert (runner.failed, f"`{culprit}` `` Slower {HOSTILE} ``" in runner.summary) == ([], True), runner.log
