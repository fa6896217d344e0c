"""A reproduction on the terminal."""

from pinbench.report import terminal
from pinbench.report.comparison_tables import print_comparison
from pinbench.report.explanation_tables import print_differences
from pinbench.results.comparison import Comparison

_FIGURES = {
    "agree": "The figures agree.",
    "differ": "The figures differ. `pinbench explain --test` on the two runs looks for the cause.",
    "undecided": "The figures neither agree nor differ for certain. A quieter machine or a wider --threshold may tell.",
}


def print_reproduction(comparison: Comparison) -> None:
    found = comparison.reproduction
    assert found
    print_comparison(comparison)
    terminal.line("\nA is the result, and B was rebuilt from it here.")
    if found.software:
        terminal.line("The software is not identical:", "bold")
        print_differences(found.software)
    else:
        hashed = sum(bool(library.sha256 and not library.system) for library in comparison.b.build.libraries)
        terminal.line(f"The software is identical: its packages, and the hashes of {hashed} libraries.", "bold")
    if found.system_libraries:
        names = ", ".join(difference.field.partition(".")[2] for difference in found.system_libraries)
        terminal.line(f"What no lock pins is not: {names}. --runtime docker with the same --base-image makes it so.")
    if found.same_hardware:
        terminal.line(_FIGURES[found.figures], "bold")
    else:
        terminal.line("This is other hardware, so the ratios compare the two machines.", "bold")
