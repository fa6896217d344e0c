import re

import pinbench
from pinbench.report.cells import speed_up
from pinbench.report.printed.runs import places, print_runs
from pinbench.results.run import OutputPart
from tests.support.cli import FIXTURES


def test_the_table_has_rates_with_their_intervals_and_keeps_text_as_text(capsys):
    run = pinbench.load(FIXTURES / "documents" / "run-1.json")
    case = run.cases[1].model_copy(update={"seconds": 0.5, "interval": (0.4, 0.8), "items": 4, "throughput": 8})

    print_runs(run.model_copy(update={"cases": [case], "warnings": ["[bold]x[/nope] \x1b[2J"]}))

    output = capsys.readouterr().out
    assert re.search(r"batch +resnet-50\n.*\n +4 +8\.00 \(5\.00–10\.0\)", output)
    assert "[bold]x[/nope] �[2J" in output


def test_a_speed_up_is_claimed_only_where_the_rounds_agree_on_it():
    base = pinbench.load(FIXTURES / "documents" / "run-1.json").cases[0]
    drift = (1, 2.5, 1.2, 3, 1, 2)

    def case(factor, items=1, loads=drift, first_seed=0):
        replicates = [
            base.replicates[0].model_copy(update={"seconds": factor * load, "seed": seed})
            for seed, load in enumerate(loads, first_seed)
        ]
        return base.model_copy(update={"seconds": factor * sum(loads) / 6, "replicates": replicates, "items": items})

    proven = [speed_up(each, case(1)) for each in (case(0.5), case(1.15), case(2, items=8))]
    assert proven == ["2.00× faster", "1.15× slower", "4.00× faster"]
    out_of_step, at_another_time = case(1.5, loads=drift[::-1]), case(2, first_seed=100)
    assert [speed_up(each, case(1)) for each in (out_of_step, at_another_time)] == [
        "undecided (1.50)",
        "undecided (2.00)",
    ]
    # The middle one is too noisy to differ from either, which must not make those two equal.
    assert list(places([case(1), out_of_step, case(2), case(40)])) == [1, 1, 2, 4]


def test_a_setup_that_returns_less_is_not_called_faster():
    base = pinbench.load(FIXTURES / "documents" / "run-1.json").cases[0]

    def case(size):
        update = {"returned": {"": OutputPart(kind="numbers", size=size)}}
        return base.model_copy(update={"replicates": [each.model_copy(update=update) for each in base.replicates]})

    assert speed_up(case(0), case(100)) == "incomparable: other output"
