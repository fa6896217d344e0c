"""Runs the trials that have no result yet, and prints the tables."""

import argparse
import itertools
import json
import os
import statistics
from pathlib import Path

from pinbench.system.files import write_atomically
from tests.benchmarks.shootout.contestants import with_asv, with_pinbench
from tests.benchmarks.shootout.trials import AGAINST_ASV, COSTS, COUNTS, all_trials
from tests.benchmarks.shootout.works import all_works
from tests.support import simulation
from tests.support.cli import ROOT

TOOLS = ("pinbench", "asv", "asv-lean")
_TURNS = {"help": 20, "framing": 10, "numpy-identical": 10}
ROWS = {
    "identical builds called `slower` or `faster`": ("identical", lambda _, r: r["verdict"] in ("slower", "faster")),
    "identical builds called `same`": ("identical", lambda _, result: result["verdict"] == "same"),
    "a planted 5% called `slower`": ("slower", lambda _, result: result["verdict"] == "slower"),
    "a 5% step among 64 commits: the right commit": ("step", lambda trial, result: result["named"] == [trial.answer]),
    "a flat history: no change": ("flat", lambda _, result: result["outcome"] == "no-change"),
    "20% broken: the fewest candidates": ("broken", lambda trial, result: result["named"] == [trial.answer]),
    "a periodic 20% called `slower`": ("periodic", lambda _, result: result["verdict"] == "slower"),
    "a periodic 20%: the right commit": ("periodic-step", lambda trial, result: result["named"] == [trial.answer]),
    "10× after a start of 3 s: `slower` in a minute": ("slow-start", lambda _, result: result["verdict"] == "slower"),
    "`run` beside a drifting load: no claim": ("ranking", lambda _, result: not result["claims"]),
    "identical builds in 2 s: status 0": ("hurried", lambda _, result: result["status"] == 0),
    **{f"more {kind}: the right commit": (kind, lambda trial, r: r["named"] == [trial.answer]) for kind in COSTS},
    "identical builds: an alarm on any measure": ("all-measures", lambda _, result: has_alarm(result)),
    "identical builds: an alarm on one not asked for": ("identical", lambda _, result: has_alarm(result, but="time")),
    "PyTorch, identical: an alarm": ("pytorch-identical", lambda _, result: result["verdict"] in ("slower", "faster")),
    "PyTorch, identical: `same`": ("pytorch-identical", lambda _, result: result["verdict"] == "same"),
    "PyTorch, a planted 5%: `slower`": ("pytorch-slower", lambda _, result: result["verdict"] == "slower"),
    "PyTorch, among 64 commits: the right one": ("pytorch-step", lambda trial, r: r["named"] == [trial.answer]),
}


def has_alarm(result, but=None):
    verdicts = (verdict for name, verdict in result.get("verdicts", {}).items() if name != but)
    return not {"same", "undecided"}.issuperset(verdicts)


def median(results, name):
    return statistics.median(result[name] for result in results)


def print_trials(trials, saved):
    print("| | " + " | ".join(TOOLS) + " |")
    for row, (kind, happened) in ROWS.items():
        cells = []
        for results in map(saved.get, TOOLS):
            done = {trial: results[str(trial)] for trial in trials if trial.kind == kind and str(trial) in results}
            figures = [name for name in ("seconds", "builds") if all(name in each for each in done.values())]
            medians = ", ".join(f"{name} {median(done.values(), name):.1f}" for name in figures if done)
            cells.append(f"{sum(happened(*each) for each in done.items())} of {len(done)} ({medians})")
        print(f"| {row} | {' | '.join(cells)} |", flush=True)


def record_noise(trials, results):
    pairs = {"quiet": [], "noisy": []}
    for trial in trials:
        if trial.kind == "identical" and str(trial) in results:
            pairs["noisy" if trial.is_noisy else "quiet"] += results[str(trial)]["pairs"]
    write_atomically(simulation.RECORDED, json.dumps(pairs) + "\n")


def run_works(works, turns):
    path = Path("works.json")
    saved = json.loads(path.read_bytes()) if path.exists() else {}
    for name, tools in works.items():
        for turn, (tool, take) in itertools.product(range(turns or _TURNS.get(name, 3)), tools.items()):
            if len(results := saved.setdefault(name, {}).setdefault(tool, [])) <= turn:
                results.append(take())
                write_atomically(path, json.dumps(saved))
                print(name, tool, results[-1], flush=True)
    for name, tools in saved.items():
        for tool, results in ((tool, results) for tool, results in tools.items() if results):
            figures = dict.fromkeys(figure for result in results for figure in result if figure != "seconds")
            listed = "".join(f"; {figure} {[result.get(figure, 0) for result in results]}" for figure in figures)
            print(f"{name}, {tool}: {median(results, 'seconds'):.3g} s in {len(results)} turns{listed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "results" / "shootout", help="where it resumes from")
    parser.add_argument("--tools", nargs="*", choices=TOOLS, default=TOOLS)
    parser.add_argument("--kinds", nargs="*", choices=COUNTS, default=COUNTS, help="of trial")
    parser.add_argument("--share", type=float, default=1, help="of the trials to run")
    parser.add_argument("--works", nargs="*", help="of those in works.py, or files of --searches; by default, all")
    parser.add_argument("--turns", type=int, help="of each work")
    parser.add_argument(
        "--earlier", metavar="COMMIT", help="a pinbench to take turns with on ResNet-50 and the searches"
    )
    parser.add_argument("--searches", type=os.path.abspath, help="a Markdown table of real regressions: file, OLD, NEW")
    parser.add_argument("--replays", type=int, default=1000)
    parser.add_argument("--record", action="store_true", help="keep the noise of identical builds for the replays")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    saved = {
        tool: json.loads(Path(f"{tool}.json").read_bytes()) if Path(f"{tool}.json").exists() else {} for tool in TOOLS
    }
    for trial in (trial for trial in all_trials(options.share) if trial.kind in options.kinds):
        entered = TOOLS if trial.kind in AGAINST_ASV else TOOLS[:1]
        for tool in (tool for tool in entered if tool in options.tools and str(trial) not in saved[tool]):
            result = with_pinbench(trial, folder) if tool == "pinbench" else with_asv(trial, folder, tool == "asv-lean")
            saved[tool][str(trial)] = result
            write_atomically(folder / f"{tool}.json", json.dumps(saved[tool]))
            print(tool, trial, {name: value for name, value in result.items() if name != "pairs"}, flush=True)
    print_trials(all_trials(1), saved)
    works = all_works(folder, options.earlier, options.searches and Path(options.searches))
    run_works({name: works[name] for name in (works if options.works is None else options.works)}, options.turns)
    if options.record:
        record_noise(all_trials(1), saved["pinbench"])
    for name, noise in simulation.REAL.items() if options.replays else ():
        print(f"{options.replays} replays, {name}: {simulation.replay(noise, options.replays)}", flush=True)


if __name__ == "__main__":
    main()
