"""The commands, their options and their help."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.shell_completion import add_completion_class

from pinbench.cli.completion import complete
from pinbench.cli.shells import SHELLS
from pinbench.request import Request
from pinbench.request.options import JSON, OF_COMMAND, OUTPUT, PLAN, RUNTIME, TARGETS, Option

_SUMMARIES = {
    "init": "Find this repository's benchmarks, and write its plan and a workflow that gates its pull requests.",
    "run": "Build and measure each SETUP. The default is MXNet's newest release.",
    "compare": "Say whether B is slower than A: two setups, measured in pairs, or two result files.",
    "bisect": "Find the packages, releases or commits that changed the speed between two refs or two environments.",
    "explain": "Say what differs between two setups or two result files, and which operators gained or lost the time.",
    "reproduce": "Rebuild a RESULT from the pins inside it, measure it again, "
    "and say whether software and figures agree.",
    "report": "Turn any results, or folders of them, into a page, a table or another tool's JSON.",
    "matrix": "Print a PLAN as the matrix of a GitHub workflow. The default is pinbench.toml.",
    "import": "Turn a log, a table, or the JSON of asv, pytest-benchmark, pyperf, hyperfine, Google Benchmark or "
    "llama-bench into a run. FILE may be - for a paste.",
    "build": "Only build each SETUP, and print its image's tag or its folder.",
    "exec": "Run a COMMAND inside a build, in the current folder.",
    "validate": "Check result files against their schema, and audit their figures.",
    "prune": "Remove what has gone unused for longest, until the cache and its images are under a size.",
    "list": "List the targets, their releases and the suites; or the cases of each SUITE.",
    "lock": "Solve the locks of the frameworks under --targets, or only each target or lock NAME.",
    "doctor": "Check whether this machine can build, and measure steadily.",
}
_EXAMPLES = {
    "init": "pinbench init --action OWNER/REPO@COMMIT",
    "run": "pinbench run mxnet:openblas@1.6.0 -w inference/resnet-50 --set batch=1,32",
    "compare": "pinbench compare mxnet@1.5.0 mxnet@1.6.0 -w inference/alexnet --set batch=1",
    "bisect": "pinbench bisect project@v1.0 project@main -w bench.py",
    "explain": "pinbench explain mine.json theirs.json --test",
    "reproduce": "pinbench reproduce theirs.json",
    "report": "pinbench report results -o report.html",
    "matrix": "pinbench matrix pinbench.toml",
    "import": "pinbench import score.log --commit 48749a5 --cpu 'Xeon 8124M' --threads 36",
    "build": "pinbench build mxnet@1.5.0 mxnet@1.6.0",
    "exec": "pinbench exec mxnet@1.5.0 -- python -c 'import mxnet; print(mxnet)'",
    "validate": "pinbench validate results/*.json",
    "prune": "pinbench prune --size 5GB",
    "list": "pinbench list sparse",
    "lock": "pinbench lock --targets my-targets",
    "doctor": "pinbench doctor",
}


class _Peak(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(0.001, 1e12)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        return number if number > 0 else self.fail(f"{value} is no number.", param, ctx)


for _shell in SHELLS:
    add_completion_class(_shell)
_argument = partial(click.Argument, shell_complete=complete)
_SETUPS = _argument(["setups"], nargs=-1, metavar="[SETUP]...")
_FILES = _argument(["files"], nargs=-1, required=True, type=Path, metavar="FILE...")
_PEAK = Option("--peak-gflops N", "The hardware's peak in float32, to check rates against.", type=_Peak())


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="\b\nExample:\n  pinbench run mxnet@1.5.0",
)
@click.version_option(package_name="pinbench")
def pinbench() -> None:
    """Build a pinned deep-learning framework, and measure it.

    A SETUP is one argument: [NAME=value ...] target[:variant][@ref] [OPTION ...]
    """


def _command(name: str, code: str, *own: click.Parameter | str) -> None:
    """`code` is MODULE.FUNCTION in this package. A command that has a request gets that, and others their options.

    A string in `own` is the name of an argument.
    """
    params = [_argument([each]) if isinstance(each, str) else each for each in own]

    def call(**given: Any) -> int:
        module, function = code.split(".")
        perform = getattr(importlib.import_module(f"pinbench.cli.{module}"), function)
        if name not in OF_COMMAND:
            return int(perform(**given))
        typed = [given.pop(str(each.name)) for each in params]
        sides, rest = (typed[:1], typed[1:]) if name == "exec" else (typed[0] if _SETUPS in params else typed, [])
        return int(perform(Request.parse(name, sides, given), *rest))

    listed, epilog = [*params, *OF_COMMAND.get(name, ())], f"\b\nExample:\n  {_EXAMPLES[name]}"
    for option in (each for each in listed if isinstance(each, Option)):
        option.completer = complete
    pinbench.add_command(click.Command(name, callback=call, params=listed, help=_SUMMARIES[name], epilog=epilog))


_command(
    "init",
    "initializing.init",
    Option("--action OWNER/REPO@REF", "pinbench's repository on GitHub.  [default: where it was installed from]"),
    Option("--force", "Overwrite a plan or a workflow that has other content."),
    Option("--dry-run", "Show the files, and write nothing."),
)
_command("run", "measuring.measure", _SETUPS)
_command("compare", "measuring.measure", "a", "b")
_command("bisect", "measuring.measure", "old", "new")
_command("explain", "measuring.measure", "a", "b")
_command("reproduce", "measuring.measure", "result")
_command(
    "report",
    "documents.report",
    _FILES,
    Option(
        "-o --output OUT",
        "Its suffix is the format: .html, .md, .csv, .bencher.json, or for github-action-benchmark .json "
        "(times) and .throughput.json. It repeats.",
        key="outputs",
        multiple=True,
        required=True,
        type=Path,
    ),
    Option(
        "--threshold [WORKLOAD=]N%",
        "The smallest change that a history marks.  [default: the plan's, or 2%]",
        multiple=True,
    ),
)
_command(
    "matrix",
    "listing.matrix",
    _argument(["file"], required=False, type=Path, metavar="[PLAN]"),
    PLAN,
    Option("--builds", "Print the jobs that build, not those that measure."),
)
_command(
    "import",
    "documents.import_file",
    "file",
    Option("--setup SETUP", "What was measured: 'KMP_BLOCKTIME=1 mxnet:mkldnn@1.2.0'."),
    Option("--commit REF", "Its release or commit."),
    Option("--cpu MODEL", "The CPU that it ran on."),
    Option("--gpu MODEL", "The GPU that it ran on."),
    Option("--threads N", "How many threads it had."),
    _PEAK,
    Option("-w --workload NAME", "The name of the work, for a log that has none."),
    Option("--set NAME=VALUE", "A param of every case.", key="params", multiple=True),
    Option("--labels A,B", "Names for columns or tables that have none."),
    Option("--only SERIES", "Take one of several columns, tables, libraries or devices."),
    Option("--unit", "Of a table's cells.  [default: /s]", type=click.Choice(["/s", "ms", "s"])),
    *(OUTPUT, JSON),
)
_command("build", "building.build", _SETUPS)
_command("exec", "building.execute", "setup", _argument(["command"], nargs=-1, required=True, metavar="-- COMMAND..."))
_command(
    "validate", "documents.validate", _FILES, _PEAK, Option("--strict", "Give status 1 if the audit finds anything.")
)
_command(
    "prune",
    "building.prune",
    Option("--size SIZE", "[default: 20GB]"),
    Option("--failures", "Forget the builds that failed, so that they are tried again."),
    Option("--dry-run", "List what would be removed."),
)
_command("list", "listing.list_suites", _argument(["suites"], nargs=-1, metavar="[SUITE]..."), TARGETS, JSON)
_command("lock", "building.lock", _argument(["names"], nargs=-1, metavar="[NAME]..."), TARGETS)
_command("doctor", "doctor.doctor", *RUNTIME)
