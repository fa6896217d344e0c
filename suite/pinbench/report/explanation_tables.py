"""An explanation on the terminal."""

from collections.abc import Sequence

from pinbench.report import terminal
from pinbench.report.cells import notable
from pinbench.report.comparison_tables import print_sides, print_verdicts, ratio_with_interval, short
from pinbench.report.profile_tables import print_changes
from pinbench.results.comparison import Difference
from pinbench.results.explanation import Cause, Explanation, Remainder
from pinbench.system.units import ratio_in_words
from pinbench.workloads.workload import case_label

_MOST_DIFFERENCES = 30


def print_explanation(explanation: Explanation) -> None:
    print_sides(explanation.a, explanation.b)
    print_verdicts(explanation.cases)
    if explanation.differences:
        terminal.line("\nWhat differs, the likely causes first", "bold")
        print_differences(explanation.differences)
    else:
        terminal.line("\nNothing that was recorded differs.")
    terminal.line()
    print_changes(explanation.operators)
    for remainder in explanation.unexplained:
        own = (remainder.workload, remainder.params)
        _print_causes([each for each in explanation.causes if (each.workload, each.params) == own], remainder)
    if explanation.unexplained and explanation.untestable:
        terminal.line(f"No experiment on one machine can carry {', '.join(explanation.untestable)}.")
    for warning in explanation.warnings:
        terminal.line(f"warning: {warning}", "yellow")


def print_differences(differences: Sequence[Difference]) -> None:
    rows = ([each.field, short(each.a), short(each.b)] for each in differences[:_MOST_DIFFERENCES])
    terminal.table(["", "A", "B"], rows, left_columns=3)
    if len(differences) > _MOST_DIFFERENCES:
        terminal.line(f"and {len(differences) - _MOST_DIFFERENCES} more in the result")


def _print_causes(causes: Sequence[Cause], remainder: Remainder) -> None:
    terminal.line(
        f"Carried from A to B on this machine: {case_label(remainder.workload, notable(remainder.params))}", "bold"
    )
    rows = [*map(cause_cells, causes), remainder_cells(remainder)]
    terminal.table(["difference", "effect", "ratio (99% interval)", "share of the gap"], rows, left_columns=2)
    for cause in (cause for cause in causes if cause.reason):
        terminal.line(f"untested: {cause.factor}: {cause.reason}")
    terminal.line()


def cause_cells(cause: Cause) -> list[str]:
    return [_factor(cause), _effect(cause), ratio_with_interval(cause.ratio, cause.interval), _share(cause)]


def remainder_cells(remainder: Remainder) -> list[str]:
    is_left = not remainder.interval or not remainder.interval[0] <= 1 <= remainder.interval[1]
    left = ratio_in_words(remainder.ratio) if is_left else "within the noise"
    return ["unexplained", left, ratio_with_interval(remainder.ratio, remainder.interval), _percent(remainder.share)]


def _factor(cause: Cause) -> str:
    if " + ".join(cause.given) == cause.factor:
        return f"{cause.factor}, beyond their own effects"
    together = " together" * (" + " in cause.factor)
    return cause.factor + together + f", on top of {' + '.join(cause.given)}" * bool(cause.given)


def _effect(cause: Cause) -> str:
    if cause.ratio and cause.verdict in ("slower", "faster"):
        return ratio_in_words(cause.ratio)
    return "none alone" if cause.verdict == "same" else cause.verdict


def _share(cause: Cause) -> str:
    if cause.share is None or cause.verdict == "same":
        return ""
    return _percent(cause.share) + (
        " ({} to {})".format(*map(_percent, cause.share_interval)) if cause.share_interval else ""
    )


def _percent(share: float) -> str:
    return f"{share:z.0%}"
