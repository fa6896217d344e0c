"""Which cases get their pairs first, so that a short budget decides as many as it can."""

import math

import pytest

from pinbench.request import Request
from pinbench.results.comparison import PairRatios
from pinbench.session import Session, Trial
from pinbench.stats.evidence import Evidence


def order_of_pairs(dear_ratio):
    order = []

    def trial(name, seconds, ratio):
        def take_pair(look):
            order.append(name)
            return PairRatios(typical=math.log(ratio), total=math.log(ratio), seconds=seconds, long=bool(look))

        return Trial(Evidence(0.05), take_pair)

    trials = [trial("dear", 10, dear_ratio), *(trial("cheap", 1, 1) for _ in range(3))]
    Session(Request.parse("compare", ["mxnet@1.4.1", "mxnet@1.5.0"], {"runtime": "local"})).settle(trials)
    return order, [each.evidence.verdict for each in trials]


@pytest.mark.parametrize(("ratio", "verdict", "waits"), [(1, "same", True), (1.1, "slower", False)])
def test_a_dear_case_waits_for_the_cheap_ones_unless_it_looks_changed(ratio, verdict, waits):
    order, verdicts = order_of_pairs(ratio)
    last_cheap = len(order) - order[::-1].index("cheap")

    assert verdicts == [verdict, "same", "same", "same"]
    assert (order[:last_cheap].count("dear") == 1) == waits
