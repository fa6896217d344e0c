"""Variations of a stored run, for reports."""

import datetime
import hashlib
import json

from tests.support.cli import FIXTURES

STORED = FIXTURES / "documents"


def night(number, factor=1.0, cpu=None, fingerprint=None, base=None):
    """The run at commit `number`, with every time multiplied."""
    run = json.loads(base or (STORED / "run-1.json").read_bytes())
    when = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(hours=number)
    run["started"], run["setup"] = when.isoformat(), "mxnet@master"
    run["build"]["commit"] = run["build"]["recipe"]["commit"] = hashlib.sha1(str(number).encode()).hexdigest()
    run["build"]["commit_info"] = {"subject": f"Change {number}", "committed": run["started"], "height": number}
    run["hardware"]["cpu"]["model"] = cpu or run["hardware"]["cpu"]["model"]
    for case in run["cases"]:
        for replicate in case["replicates"]:
            replicate["seconds"] *= factor
            replicate["samples"] = [sample * factor for sample in replicate["samples"]]
        case["seconds"] *= factor
        case["interval"] = case["interval"] and [end * factor for end in case["interval"]]
        case["throughput"] /= factor
        case["fingerprint"] = fingerprint or case["fingerprint"]
    return run


def release(number, factor=1.0):
    """The same run, of the release 2.`number`."""
    run, version = night(number, factor), f"2.{number}"
    stored = json.loads((STORED / "run-1.json").read_bytes())
    return run | {"setup": f"mxnet@{version}", "build": stored["build"] | {"version": version}}


def in_one_run(runs):
    """Their processes share seeds, as those of one round do."""
    return json.loads((STORED / "runs-1.json").read_bytes()) | {"runs": runs}


def many_cases(count):
    """A comparison in which every fifth case is slower, and every tenth faster. Names differ only at their ends."""
    comparison = json.loads((STORED / "comparison-1.json").read_bytes())
    model, comparison["cases"], comparison["complete"] = comparison["cases"][0], [], True
    for number in range(count):
        verdict, ratio = {4: ("slower", 1.2 + number / 50), 9: ("slower", 1.3), 7: ("faster", 0.7)}.get(
            number % 10, ("same", 1)
        )
        figures = {"ratio": ratio, "interval": [ratio / 1.04, ratio * 1.04], "b_seconds": model["a_seconds"] * ratio}
        params = {"shape": [1, 32, 64, 256], "layout": "channels-last", "stride": number}
        comparison["cases"].append(model | figures | {"verdict": verdict, "params": params, "more_seconds": None})
    return comparison


def write_nights(folder, runs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, run in enumerate(runs):
        (folder / f"{number:05}.json").write_text(json.dumps(run))
    return folder
