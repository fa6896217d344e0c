"""Writes the table of targets by suite, from what the conformance tests found."""

import re

from tests.support.cli import ROOT

PAGE = ROOT / "docs" / "reference" / "frameworks.md"
_TABLE = re.compile(r"(<!-- support table.*?-->\n)(.*?)(<!-- end -->)", re.DOTALL)


class SupportTable:
    """A pytest plug-in. It replaces the rows of the builds that passed, and leaves the others."""

    def __init__(self):
        self._found = {}

    def pytest_runtest_logreport(self, report):
        for name, value in report.user_properties if report.when == "call" else ():
            if name == "support":
                setup, runtime, cells = value
                self._found.setdefault(setup, {})[runtime] = cells

    def pytest_sessionfinish(self):
        if self._found:
            PAGE.write_text(_TABLE.sub(lambda match: match[1] + self._table(match[2]) + match[3], PAGE.read_text()))

    def _table(self, before):
        rows = {line.split("`")[1]: line for line in before.splitlines()[2:]}
        for setup, runtimes in self._found.items():
            cells, *others = runtimes.values()
            assert all(other == cells for other in others), f"{setup} differs between the runtimes"
            rows[setup] = _row([f"`{setup}`", *cells.values(), ", ".join(sorted(runtimes))])
        header = ["build", *cells, "runtimes"]
        return "\n".join([_row(header), _row(["---"] * len(header)), *sorted(rows.values()), ""])


def _row(cells):
    return f"| {' | '.join(cells)} |"
