import signal

import pytest

import pinbench as api
from tests.support.cli import ONE_PROCESS, pinbench, read_until, started
from tests.support.plans import SIX, measured, small_plan


@pytest.mark.integration
def test_a_killed_plan_resumes_and_an_edited_workload_is_measured_again(tmp_path):
    path, cases = small_plan("a földer", more='threshold = "two=7%"\nbudget = "1ms"')
    command = ("run", "--plan", path, "--runtime", "local", "-o", "r.json")
    with started(*command) as process:
        read_until(process, "Row 4")
        process.send_signal(signal.SIGKILL)
    first = api.load("r.json")
    assert first.unfinished

    (path.parent / "two.py").write_text("def bench_two():\n    return dict\n")
    assert "2 of 4 rows are done" in pinbench(*command).stderr
    whole = api.load("r.json")
    assert (measured(whole), whole.unfinished, whole.thresholds) == (cases, [], {"one": 0.02, "two": 0.07})
    assert whole.runs[0] == first.runs[0]
    assert [run.cases[0].params for run in whole.runs[2:]] == [{}, {}]


def test_a_row_that_cannot_run_here_costs_only_itself():
    path, _ = small_plan("plan", [SIX, f"{SIX} --device gpu:99"])
    whole = api.run(plan=path, rows="1-2", runtime="local", budget=ONE_PROCESS[1])
    assert (measured(whole), [failure.setup for failure in whole.failures]) == (
        {(SIX, "one"): 1},
        [f"{SIX} --device gpu:99 -w one.py"],
    )
