"""Writes the table of targets by suite, from what the conformance tests found."""

import re

from tests.support.cli import ROOT

PAGE = ROOT / "docs" / "frameworks.md"
_TABLE = re.compile(r"(<!-- support table.*?-->\n).*?(<!-- end -->)", re.DOTALL)


class SupportTable:
    """A pytest plug-in. After any failure it leaves the page as it is."""

    def __init__(self):
        self._rows, self._failed = {}, False

    def pytest_runtest_logreport(self, report):
        self._failed |= report.failed
        for name, value in report.user_properties if report.when == "call" else ():
            if name == "support":
                setup, runtime, cells = value
                self._rows.setdefault(setup, {})[runtime] = cells

    def pytest_sessionfinish(self):
        if self._rows and not self._failed:
            PAGE.write_text(_TABLE.sub(lambda match: match[1] + self._table() + match[2], PAGE.read_text()))

    def _table(self):
        rows = []
        for setup, runtimes in sorted(self._rows.items()):
            cells, *others = runtimes.values()
            assert all(other == cells for other in others), f"{setup} differs between the runtimes"
            rows.append([f"`{setup}`", *cells.values(), ", ".join(sorted(runtimes))])
        header = ["build", *cells, "runtimes"]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
