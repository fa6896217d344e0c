"""The commands, their options and their help."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pinbench.builds.options import SETUP_OPTIONS, TARGETS, SetupOptions


class _Peak(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(0.001, 1e12)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        return number if number > 0 else self.fail(f"{value} is no number.", param, ctx)


_SETUPS = click.Argument(["setups"], nargs=-1, metavar="[SETUP]...")
_COMMIT = click.Option(["--commit"], metavar="REF", help="A release or a commit; the same as SETUP@REF.")
_STEPS = click.Option(["--steps"], type=int, metavar="N", help="Take N builds, evenly spread, from @OLD..NEW.")
_RUNTIME = (
    click.Option(["--runtime"], metavar="auto|docker|local", help="auto is Docker where an engine answers."),
    click.Option(["--base-image"], metavar="NAME", help="What images are built on.  [default: debian:12-slim]"),
    click.Option(["--registry"], metavar="NAME", help="Pull builds from this image registry, and push new ones."),
)
_THRESHOLD = click.Option(
    ["--threshold"], multiple=True, metavar="[WORKLOAD=]N%", help="The smallest change that matters.  [default: 2%]"
)
_PROFILE = click.Option(["--profile"], is_flag=True, help="Add each operator's count and time, from an untimed pass.")
_DRY_RUN = click.Option(["--dry-run"], is_flag=True, help="Show the builds and cases, and do nothing.")
_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, alone, on standard output.")
_OUTPUT = click.Option(
    ["-o", "--output"], type=Path, metavar="FILE", help="Where the result goes.  [default: under results/]"
)
_DATA = click.Option(["--data"], metavar="PATH", help="LIBSVM files for -w sparse, or yours at $PINBENCH_DATA.")
_BUDGET = click.Option(["--budget"], metavar="TIME", help="Measuring time for the whole command, such as 10m.")
_TIMEOUT = click.Option(["--timeout"], metavar="TIME", help="The limit for one silent worker.  [default: 5m]")
_YES = click.Option(["--yes"], is_flag=True, help="Build and run what a result holds of others' code, without asking.")
_PEAK = click.Option(
    ["--peak-gflops"], type=_Peak(), metavar="N", help="The hardware's peak in float32, to check rates against."
)
_PLAN = click.Option(["--plan"], type=Path, metavar="FILE", help="A pinbench.toml, or a .config of dlbench.")
_ROWS = click.Option(["--rows"], metavar="1,4-6", help="Only these rows of the plan, as `matrix` numbers them.")
_ON = click.Option(["--on"], metavar="here|slurm", help="Where it builds and measures.  [default: here]")
_MEASURING = (
    click.Option(
        ["-w", "--workload", "workloads"],
        multiple=True,
        metavar="WORKLOAD",
        help="A suite, suite/name, a glob, a .py file or an asv folder; FILE::NAME for part of one.  [default: quick]",
    ),
    click.Option(["--command"], metavar="COMMAND", help="Time this shell command, whole."),
    click.Option(["--metric"], metavar="REGEX", help="Take the command's figure from its output instead."),
    click.Option(["--metric-unit"], metavar="s|ms|us|ns|/s", help="That figure's unit, if the output has none."),
    click.Option(
        ["--embed"], multiple=True, metavar="GLOB", help="Put these files of the workload in the result, like its code."
    ),
    *(_DATA, _BUDGET, _TIMEOUT, _OUTPUT),
    _JSON,
    _DRY_RUN,
)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  pinbench run mxnet@1.5.0",
)
@click.version_option(package_name="pinbench")
def pinbench() -> None:
    """Build a pinned deep-learning framework, and measure it.

    A SETUP is one argument: [NAME=value ...] target[:variant][@ref] [OPTION ...]
    """


def _command(name: str, summary: str, example: str, params: Sequence[click.Parameter]) -> None:
    """Declare a command whose code is `main` in the module cli/NAME.py."""

    def call(**arguments: Any) -> int:
        if SETUP_OPTIONS[0] in params:
            shared = {str(option.name): arguments.pop(str(option.name)) for option in SETUP_OPTIONS}
            arguments["shared"] = SetupOptions(**shared)
        if _RUNTIME[0] in params:
            choice = [arguments.pop(str(option.name)) for option in _RUNTIME]
            arguments["runtime"] = importlib.import_module("pinbench.runtimes.runtime").Runtime(*choice)
        if _MEASURING[0] in params:
            choice = [arguments.pop(name) for name in ("workloads", "command", "metric", "metric_unit", "data")]
            choice += [arguments.pop("profile", False), arguments.get("test", False), arguments.pop("embed")]
            arguments["selection"] = importlib.import_module("pinbench.workloads.selection").select(*choice)
        if _ON in params:
            names = ("shared", "selection", "runtime", "budget", "timeout", "output", "on")
            arguments["how"] = importlib.import_module("pinbench.fleet.commands").Measuring(*map(arguments.pop, names))
        return int(importlib.import_module(f"pinbench.cli.{name}").main(**arguments))

    epilog = f"\b\nExample:\n  {example}"
    pinbench.add_command(click.Command(name, callback=call, params=list(params), help=summary, epilog=epilog))


_command(
    "run",
    "Build and measure each SETUP. The default is MXNet's newest release.",
    "pinbench run mxnet:openblas@1.6.0 -w inference/resnet-50 --set batch=1,32",
    [_SETUPS, _COMMIT, _STEPS, _PLAN, _ROWS, *_MEASURING, _PROFILE, *SETUP_OPTIONS, *_RUNTIME, _ON],
)
_command(
    "compare",
    "Say whether B is slower than A: two setups, measured in pairs, or two result files.",
    "pinbench compare mxnet@1.5.0 mxnet@1.6.0 -w inference/resnet-50 --set batch=1",
    [
        *(click.Argument(["a"]), click.Argument(["b"]), _THRESHOLD),
        click.Option(
            ["--fail-on"],
            default="slower",
            metavar="VERDICTS",
            help="Those that give status 1, or none.  [default: slower]",
        ),
        click.Option(
            ["--accept"], multiple=True, metavar="CASE", help="Its slowdown was intended: 'bench.dot size=9'."
        ),
        click.Option(["--accept-in"], metavar="TEXT", help="Accept each line `pinbench-accept: CASE` of this text."),
        click.Option(["--plan"], type=Path, metavar="FILE", help="Take the cases and thresholds from this plan."),
        *(*_MEASURING, _PROFILE, *SETUP_OPTIONS, *_RUNTIME, _ON),
    ],
)
_command(
    "bisect",
    "Find the releases or commits that changed the speed between two setups that differ in their ref.",
    "pinbench bisect project@v1.0 project@main -w bench.py",
    [
        *(click.Argument(["old"]), click.Argument(["new"]), _THRESHOLD),
        click.Option(["--skip"], multiple=True, metavar="REF", help="Never build this, or any of FIRST..LAST."),
        click.Option(["--first-parent"], is_flag=True, help="Name a merge, and do not search its branch."),
        *(*_MEASURING, *SETUP_OPTIONS, *_RUNTIME, _ON),
    ],
)
_command(
    "explain",
    "Say what differs between two setups or two result files, and which operators gained or lost the time.",
    "pinbench explain mine.json theirs.json --test",
    [
        *(click.Argument(["a"]), click.Argument(["b"])),
        click.Option(["--test"], is_flag=True, help="Measure how much of the gap each difference explains."),
        *(_THRESHOLD, _YES, *_MEASURING, *SETUP_OPTIONS, *_RUNTIME),
    ],
)
_command(
    "reproduce",
    "Rebuild a RESULT from the pins inside it, measure it again, and say whether software and figures agree.",
    "pinbench reproduce theirs.json",
    [
        click.Argument(["result"]),
        click.Option(["--threshold"], multiple=True, metavar="N%", help="How far figures may differ.  [default: 10%]"),
        click.Option(["--repo"], metavar="PATH_OR_URL", help="Where its source is, if not where it says."),
        *(TARGETS, _YES, _DATA, _BUDGET, _TIMEOUT, _OUTPUT, _JSON, _DRY_RUN, *_RUNTIME),
    ],
)
_command(
    "report",
    "Turn any results, or folders of them, into a page, a table or another tool's JSON.",
    "pinbench report results -o report.html",
    [
        click.Argument(["files"], nargs=-1, required=True, type=Path, metavar="FILE..."),
        click.Option(
            ["-o", "--output", "outputs"],
            multiple=True,
            required=True,
            type=Path,
            metavar="OUT",
            help="Its suffix is the format: .html, .md, .csv, .bencher.json, or for github-action-benchmark .json "
            "(times) and .throughput.json. It repeats.",
        ),
        click.Option(
            ["--threshold"],
            multiple=True,
            metavar="[WORKLOAD=]N%",
            help="The smallest change that a history marks.  [default: the plan's, or 2%]",
        ),
    ],
)
_command(
    "matrix",
    "Print a PLAN as the matrix of a GitHub workflow. The default is pinbench.toml.",
    "pinbench matrix pinbench.toml",
    [
        *(click.Argument(["file"], required=False, type=Path, metavar="[PLAN]"), _PLAN),
        click.Option(["--builds"], is_flag=True, help="Print the jobs that build, not those that measure."),
    ],
)
_command(
    "import",
    "Turn a log, a table or an asv result into a run. FILE may be - for a paste.",
    "pinbench import score.log --commit 48749a5 --cpu 'Xeon 8124M' --threads 36",
    [
        click.Argument(["file"]),
        click.Option(["--setup"], metavar="SETUP", help="What was measured: 'KMP_BLOCKTIME=1 mxnet:mkldnn@1.2.0'."),
        click.Option(["--commit"], metavar="REF", help="Its release or commit."),
        click.Option(["--cpu"], metavar="MODEL", help="The CPU that it ran on."),
        click.Option(["--gpu"], metavar="MODEL", help="The GPU that it ran on."),
        click.Option(["--threads"], metavar="N", help="How many threads it had."),
        _PEAK,
        click.Option(["-w", "--workload"], metavar="NAME", help="The name of the work, for a log that has none."),
        click.Option(["--set", "params"], multiple=True, metavar="NAME=VALUE", help="A param of every case."),
        click.Option(["--labels"], metavar="A,B", help="Names for columns or tables that have none."),
        click.Option(["--only"], metavar="SERIES", help="Take one of several columns, tables, libraries or devices."),
        click.Option(["--unit"], type=click.Choice(["/s", "ms", "s"]), help="Of a table's cells.  [default: /s]"),
        *(_OUTPUT, _JSON),
    ],
)
_command(
    "build",
    "Only build each SETUP, and print its image's tag or its folder.",
    "pinbench build mxnet@1.5.0 mxnet@1.6.0",
    [_SETUPS, _COMMIT, _STEPS, _PLAN, _ROWS, _DRY_RUN, *SETUP_OPTIONS, *_RUNTIME],
)
_command(
    "exec",
    "Run a COMMAND inside a build, in the current folder.",
    "pinbench exec mxnet@1.5.0 -- python -c 'import mxnet; print(mxnet.__version__)'",
    [
        click.Argument(["setup"]),
        click.Argument(["command"], nargs=-1, required=True, metavar="-- COMMAND..."),
        *(_COMMIT, *SETUP_OPTIONS, *_RUNTIME),
    ],
)
_command(
    "validate",
    "Check result files against their schema, and audit their figures.",
    "pinbench validate results/*.json",
    [
        click.Argument(["files"], nargs=-1, required=True, type=Path, metavar="FILE..."),
        _PEAK,
        click.Option(["--strict"], is_flag=True, help="Give status 1 if the audit finds anything."),
    ],
)
_command(
    "prune",
    "Remove what has gone unused for longest, until the cache and its images are under a size.",
    "pinbench prune --size 5GB",
    [
        click.Option(["--size"], metavar="SIZE", help="[default: 20GB]"),
        click.Option(["--failures"], is_flag=True, help="Forget the builds that failed, so that they are tried again."),
        click.Option(["--dry-run"], is_flag=True, help="List what would be removed."),
    ],
)
_command(
    "list",
    "List the targets, their releases and the suites; or the cases of each SUITE.",
    "pinbench list sparse",
    [click.Argument(["suites"], nargs=-1, metavar="[SUITE]..."), TARGETS, _JSON],
)
_command(
    "lock",
    "Solve the locks of the frameworks under --targets, or only each target or lock NAME.",
    "pinbench lock --targets my-targets",
    [click.Argument(["names"], nargs=-1, metavar="[NAME]..."), TARGETS],
)
_command("doctor", "Check whether this machine can build, and measure steadily.", "pinbench doctor", _RUNTIME)
