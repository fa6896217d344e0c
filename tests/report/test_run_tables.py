import re

import pinbench
from pinbench.report.cells import speed_up
from pinbench.report.run_tables import print_run
from tests.support.cli import FIXTURES


def test_the_table_has_rates_with_their_intervals_and_keeps_text_as_text(capsys):
    run = pinbench.load(FIXTURES / "documents" / "run-1.json")
    case = run.cases[1].model_copy(update={"seconds": 0.5, "interval": (0.4, 0.8), "items": 4, "throughput": 8})

    print_run(run.model_copy(update={"cases": [case], "warnings": ["[bold]x[/nope] \x1b[2J"]}))

    output = capsys.readouterr().out
    assert re.search(r"batch +resnet-50\n.*\n +4 +8\.00 \(5\.00–10\.0\)", output)
    assert "[bold]x[/nope] �[2J" in output


def test_a_speed_up_says_which_way_it_goes_and_whether_it_is_clear():
    base = pinbench.load(FIXTURES / "documents" / "run-1.json").cases[0]

    def case(seconds, items=1):
        return base.model_copy(update={"seconds": seconds, "interval": (0.9 * seconds, 1.1 * seconds), "items": items})

    cells = [speed_up(each, case(1)) for each in (case(0.5), case(2), case(1.15), case(2, items=8))]
    assert cells == ["2.00× faster", "2.00× slower", "1.15× slower?", "4.00× faster"]
